"""The rows of an array, as kernels load and store them."""

import math
from typing import Any

from ..compiler import memory_access, objects
from ..compiler.builder import Builder, Intrinsic, index
from ..compiler.conversion import present
from ..compiler.diagnostics import RefusalError, ShapeError
from ..compiler.geometry import constants, geometry_of, moved_by, view
from ..compiler.ir import Operand, Value
from ..compiler.origins import SizeNeededError
from ..compiler.types import (
    MOST_ELEMENTS,
    Instance,
    LongRow,
    Node,
    Scalar,
    Tuple,
    Type,
    array_element,
    scalar_type,
)
from ..support.caches import remembered

TOO_LONG = (
    f"Only maps and gathers can store rows of more than {MOST_ELEMENTS} numbers. To combine such rows, pass the array "
    "itself with `axis=`. To select or sort them, find their positions, and gather those"
)


def _part(builder: Builder, array: Value, position: list[Operand]) -> Value:
    _, shape, strides = geometry_of(array)
    return view(array, moved_by(builder, array, position), shape[len(position) :], strides[len(position) :])


@Intrinsic
def _row(builder: Builder, array: Value, rank: Value, flat: Value) -> Value:
    shape, position, rest = geometry_of(array).shape, [], flat.parts[0]
    for extent in shape[1 : len(shape) - rank.known][::-1]:
        position.append(builder.emit("rem", "int64", rest, extent))
        rest = builder.emit("div", "int64", rest, extent)
    return _part(builder, array, [rest, *position[::-1]])


def _parts_of(builder: Builder, row: Value) -> list[Operand]:
    if not (shape := geometry_of(row).shape):
        return list(memory_access.only_element(builder, row).parts)
    count: int = shape[0].number  # type: ignore[union-attr]
    return [part for k in range(count) for part in _parts_of(builder, _part(builder, row, [index(k)]))]


@Intrinsic
def _as_element(builder: Builder, row: Value) -> Value:
    shape, element = geometry_of(row).shape, scalar_type(row.type.dtype)
    known = constants(shape)
    if known is None or not 0 < math.prod(known) <= MOST_ELEMENTS:
        return Value(LongRow(element, known or (None,) * len(shape), row.type), row.parts) if builder.is_kernel else row
    return Value(array_element(element, known), tuple(_parts_of(builder, row)))


@Intrinsic
def _assign(builder: Builder, row: Value, value: Value) -> None:
    value, shape = present(builder, value), geometry_of(row).shape
    if not shape:
        memory_access.write(builder, row.type, row.parts[0], _stored(builder, row, value))
    elif not builder.is_kernel:
        objects.arrays.assign(builder, row, value, is_exact=True)
    elif isinstance(value.type, Tuple | Scalar) and (known := constants(shape)) is not None:
        items = value.items if isinstance(value.type, Tuple) else [value] * known[0]
        is_ragged = isinstance(value.type, Tuple) and len(shape) > 1 and isinstance(items[0].type, Scalar)
        if len(items) != known[0] or is_ragged:
            problem = f"`out` has rows of shape {known}, but the elements are {value.type}"
            raise RefusalError(problem, error=ShapeError)
        for k, item in enumerate(items):
            builder.call(_assign, _part(builder, row, [index(k)]), item)
    else:
        raise RefusalError(TOO_LONG if constants(shape) is None else f"{value.type} cannot be stored in this row")


def _stored(builder: Builder, cell: Value, value: Value) -> Value:
    if isinstance(value.type, Tuple):
        raise RefusalError("the elements have more axes than the rows of `out`", error=ShapeError)
    return memory_access.convert_for_store(builder, value, scalar_type(cell.type.dtype))


@Intrinsic
def _require_shapes(builder: Builder, element: Value) -> None:
    if isinstance(element.type, LongRow) and None in element.type.shape:
        raise SizeNeededError(TOO_LONG, geometry_of(Value(element.type.row, element.parts)).shape)
    for item in element.items if isinstance(element.type, Tuple) else ():
        builder.call(_require_shapes, item)


def load_with_shapes(source: Any, i: int) -> Any:
    """For finding the shape of a new array. A kernel takes the length of a long row as an argument."""
    element = source.load(i)
    _require_shapes(element)
    return element


class Rows(Node):
    """Each element holds the numbers along the last `rank` axes of `array`."""

    array: Any
    rank: Any
    positions: Any
    streamed = ("positions",)

    def row(self, i: int) -> Any:
        return _row(self.array, self.rank, self.positions.load(i))

    def load(self, i: int) -> Any:
        return _as_element(self.row(i))

    def store(self, i: int, value: Any) -> None:
        _assign(self.row(i), value)


class RowViews(Rows):
    """For a user's function, which takes a row as NumPy would give it: of any length, and not a copy."""

    def load(self, i: int) -> Any:
        return self.row(i)


def _passes_on(kind: Instance, name: str) -> bool:
    """Whether what a field loads is, or is part of, what the node loads."""
    return name in ("base", "ranges") and not {"function", "guide"} & set(kind.cls.field_names)


@remembered
def as_views(kind: Type) -> Type:
    if isinstance(kind, Tuple):
        return kind.with_items(tuple(map(as_views, kind.items)))
    if not isinstance(kind, Instance):
        return kind
    fields = zip(kind.cls.field_names, kind.items, strict=True)
    items = [as_views(item) if _passes_on(kind, name) else item for name, item in fields]
    return (RowViews if kind.cls is Rows else kind.cls).of(*items)


def row_type(rows: Instance) -> Type | None:
    """Return the element type of `Rows` that are short, and None for long ones."""
    array, rank = rows.field("array"), rows.field("rank").value
    shape = array.known[array.layout.rank - rank : array.layout.rank]
    is_short = shape and None not in shape and 0 < math.prod(shape) <= MOST_ELEMENTS
    return array_element(scalar_type(array.dtype), shape) if is_short else None


@remembered
def has_long_rows(sink: Type) -> bool:
    if isinstance(sink, Instance):
        if issubclass(sink.cls, Rows):
            return row_type(sink) is None
        return any(has_long_rows(sink.field(name)) for name in ("base", "ranges") if name in sink.cls.field_names)
    return isinstance(sink, Tuple) and any(map(has_long_rows, sink.items))
