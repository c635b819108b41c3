"""Walks n-d operands a line at a time, so that an index is divided up once for each line, not for each element.

Along a line every array has one stride, and a kernel knows when that is 0 or the element's size. A stencil's line is
split into its ends and its interior, where no window reaches past the line and so nothing is checked.
"""

from collections.abc import Callable, Sequence
from typing import Any

from ..compiler.builder import Builder, Intrinsic, compose, index, tuple_of
from ..compiler.constants import literal
from ..compiler.ir import Operand, Value
from ..compiler.objects import python_int
from ..compiler.types import NONE, PROGRESSION, Layout, Literal, Node, Stream
from .coordinates import (
    Coordinates,
    address_at,
    as_tuple,
    field_of,
    is_a,
    ravelled,
    replace_streamed,
    strides_of,
    unravelled,
    with_field,
)
from .windows import Windows


@Intrinsic
def moved(builder: Builder, position: Value, axis: Value, distance: Value) -> Value:
    parts = list(position.parts)
    parts[axis.known] = builder.compute("add", parts[axis.known], distance.parts[0])
    return as_tuple(parts)


class Line(Node):
    """The coordinates along one axis, from those at index 0."""

    origin: Any
    axis: int

    def load(self, i: int) -> Any:
        return moved(self.origin, self.axis, i)


def _line_of_coordinates(origin: Sequence[Operand], axis: int) -> Value:
    return compose(Line.of(), [as_tuple(origin), Value(Literal(axis))])


def _line_in_memory(stream: Value, origin: Operand, stride: Operand) -> Value:
    kind, is_aligned = stream.type, stream.type.layout.aligned
    if stride in (index(0), index(kind.dtype.itemsize)):
        return Value(kind.placed(Layout(0, is_aligned, cell=stride == index(0)), kind.slots), (origin,))
    return Value(kind.placed(Layout(1, is_aligned), kind.slots), (origin, index(0), stride))


def _is_crooked(leaf: Value) -> bool:
    if isinstance(leaf.type, Stream):
        return leaf.type.layout.rank > 1 or 0 in leaf.type.layout.known_strides
    return is_a(leaf.type, Coordinates) and bool(field_of(leaf, "shape").parts)


@Intrinsic
def has_rows(builder: Builder, operand: Value) -> Value:
    found = []
    replace_streamed(operand, lambda leaf: found.append(_is_crooked(leaf)) or leaf)  # type: ignore[func-returns-value]
    return literal(any(found))


@Intrinsic
def row_from(builder: Builder, operand: Value, start: Value, stop: Value) -> Value:
    """Return a stand-in for the operand along its last axes, and the index up to which it holds."""
    compute, first, end = builder.compute, start.parts[0], stop.parts[0]

    def origin_of(flat: Operand, shape: Sequence[Operand], is_in_order: Operand) -> list[Operand]:
        nonlocal end
        *outer, last = unravelled(builder, flat, shape)
        row_end = compute("add", first, builder.select(is_in_order, compute("sub", shape[-1], last), index(1)))
        end = builder.select(compute("lt", row_end, end), row_end, end)
        return [*outer, compute("sub", last, first)]

    def straighten(leaf: Value) -> Value:
        if not _is_crooked(leaf):
            return leaf
        if isinstance(leaf.type, Stream):
            origin = origin_of(first, leaf.parts[1 : 1 + leaf.type.layout.rank], literal(True).parts[0])
            return _line_in_memory(leaf, address_at(builder, leaf, (), origin), strides_of(leaf)[-1])
        (position, step, _), shape = field_of(leaf, "positions").parts, field_of(leaf, "shape").parts
        origin = origin_of(compute("add", position, compute("mul", first, step)), shape, compute("eq", step, index(1)))
        return _line_of_coordinates(origin, len(shape) - 1)

    row = replace_streamed(operand, straighten)
    return tuple_of([row, python_int(end)])


@Intrinsic
def along(builder: Builder, operand: Value, shape: Value, origin: Value, axis: Value) -> Value:
    """Return the line of an operand that starts at `origin`. The operand must have been `conformed` to the shape."""
    compute, flat = builder.compute, ravelled(builder, origin.parts, shape.parts)
    step: Operand = index(1)
    for extent in shape.parts[axis.known + 1 :]:
        step = compute("mul", step, extent)

    def straighten(leaf: Value) -> Value:
        if is_a(leaf.type, Coordinates):
            return _line_of_coordinates(origin.parts, axis.known)
        if leaf.type is PROGRESSION:
            first, own, count = leaf.parts
            return Value(
                leaf.type, (compute("add", first, compute("mul", flat, own)), compute("mul", own, step), count)
            )
        if leaf.type.layout.rank > 1:
            return _line_in_memory(leaf, address_at(builder, leaf, (), origin.parts), strides_of(leaf)[axis.known])
        stride = strides_of(leaf)[0] if leaf.type.layout.rank else index(leaf.type.dtype.itemsize)
        pointer = builder.offset(leaf.parts[0], compute("mul", flat, stride))
        return _line_in_memory(leaf, pointer, compute("mul", stride, step))

    return replace_streamed(operand, straighten)


def _is_line_of_windows(leaf: Value) -> bool:
    return is_a(leaf.type, Windows) and is_a(field_of(leaf, "centres").type, Line)


@Intrinsic
def interior(builder: Builder, line: Value, start: Value, stop: Value) -> Value:
    """Return a stand-in for a line with no checks along it, and the indices between which it holds.

    Where the line has no checks anyway, the stand-in is None.
    """
    compute, low, high = builder.compute, start.parts[0], stop.parts[0]

    def unchecked(windows: Value) -> Value:
        nonlocal low, high
        if not _is_line_of_windows(windows):
            return windows
        (origin, along_axis), grid = field_of(windows, "centres").items, field_of(windows, "grid")
        axis, padded = along_axis.type.value, field_of(grid, "padded_axes").type.value
        if not padded & 1 << axis:
            return windows
        radius, at = index(field_of(grid, "radius").type.items[axis].value), origin.parts[axis]
        first = compute("sub", radius, at)
        end = compute("sub", compute("sub", field_of(grid, "shape").parts[axis], radius), at)
        low = builder.select(compute("lt", low, first), first, low)
        high = builder.select(compute("lt", end, high), end, high)
        return with_field(windows, "grid", with_field(grid, "padded_axes", Value(Literal(padded ^ 1 << axis))))

    inner = replace_streamed(line, unchecked, also=Windows)
    return tuple_of([literal(None) if inner.type is line.type else inner, python_int(low), python_int(high)])


def addresses_in_order(builder: Builder, operand: Value, at: Operand) -> list[tuple[Operand, int]]:
    """Return the address at an index, and the element's size, of each array that is read or written as it lies.

    Of a stencil's grid that is the last row that a window reaches, since earlier windows have read the others.
    """
    compute, found = builder.compute, []

    def note(leaf: Value) -> Value:
        if isinstance(leaf.type, Stream) and not (leaf.type.layout.rank or leaf.type.layout.cell):
            size = leaf.type.dtype.itemsize
            found.append((builder.offset(leaf.parts[0], compute("mul", at, index(size))), size))
        elif _is_line_of_windows(leaf):
            (origin, axis), grid = field_of(leaf, "centres").items, field_of(leaf, "grid")
            radius, shift = field_of(grid, "radius").type.items, field_of(grid, "mode").type is NONE
            reach = (index(each.value * (shift + (not number))) for number, each in enumerate(radius))
            front = as_tuple([compute("add", *pair) for pair in zip(origin.parts, reach, strict=True)])
            if field_of(grid, "is_conformed").type.value:
                line = builder.call(
                    along, field_of(grid, "base"), field_of(grid, "shape"), front, literal(axis.type.value)
                )
                replace_streamed(line, note, also=Windows)
        return leaf

    replace_streamed(operand, note, also=Windows)
    return found


def on_line(action: Callable[..., None], line: Any, start: int, stop: int, *arguments: Any) -> None:
    inner, low, high = interior(line, start, stop)
    if inner is None:
        action(line, start, stop, *arguments)
        return
    while start < stop:
        if start == low and low < high:
            action(inner, low, high, *arguments)
            start = high
        else:
            end = min(low, stop) if start < low else stop
            action(line, start, end, *arguments)
            start = end


def by_rows(action: Callable[..., None], operand: Any, start: int, stop: int, *arguments: Any) -> None:
    """Do what `action(operand, start, stop, *arguments)` does, which is to touch `operand` only between those."""
    if not has_rows(operand):
        action(operand, start, stop, *arguments)
        return
    while start < stop:
        row, end = row_from(operand, start, stop)
        on_line(action, row, start, end, *arguments)
        start = end
