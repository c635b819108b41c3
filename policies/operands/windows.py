"""Stencils: ranges whose elements are windows on a grid."""

import math
from typing import Any

from ..compiler import machine
from ..compiler.builder import Builder, Intrinsic, index
from ..compiler.constants import literal
from ..compiler.conversion import as_index, convert, present
from ..compiler.diagnostics import RefusalError
from ..compiler.ir import Constant, Operand, Value
from ..compiler.objects import attribute, python_bool, python_int
from ..compiler.promotion import can_store
from ..compiler.types import NONE, Composite, Literal, Node, Scalar, Static, Tuple, Type, scalars, strong
from ..support.caches import remembered
from ..support.sizes import computed, larger, possibly
from . import folds, shaped
from .capture import Captured
from .closures import node
from .coordinates import as_tuple, is_a, pinned, ravelled
from .ranges import Range, stored_type
from .shaped import Shape

MODES = ("edge", "wrap", "reflect", "symmetric")
CONSTANT = "constant"


def _inward(mode: Any, is_wide: bool, at: int, extent: int) -> int:
    """Return the position whose value a padded axis has at `at`. Unless it `is_wide`, `at` is within one turn."""
    if mode in ("edge", "constant"):
        return max(0, min(at, extent - 1))
    if mode == "wrap":
        if is_wide:
            return at % extent
        return machine.select(at < 0, at + extent, machine.select(at < extent, at, at - extent))
    shift = 1 if mode == "symmetric" else 0
    period = 2 * (extent - 1 + shift)
    at = at % max(period, 1) if is_wide else machine.select(at < 0, -at - shift, at)
    return machine.select(at < extent, at, period - shift - at)


def _offsets(builder: Builder, key: Value, radius: list[int]) -> list[Operand]:
    key = present(builder, key)
    keys = key.items if isinstance(key.type, Tuple) else [key]
    if len(keys) != len(radius):
        raise RefusalError(f"a window on {len(radius)} axes needs an offset for each, but is given {len(keys)}")
    offsets = [as_index(builder, each, "an offset into a window") for each in keys]
    for offset, most in zip(offsets, radius, strict=True):
        if builder.bounds_of(offset).magnitude > most:
            from_first = builder.cast(builder.compute("add", offset, index(most)), "uint64")
            is_near = builder.compute("le", from_first, Constant("uint64", 2 * most))
            builder.require(is_near, "IndexError", f"an offset is past the stencil's radius of {most}")
    return offsets


@Intrinsic
def _neighbour(builder: Builder, grid: Value, centre: Value, key: Value) -> Value:
    base, is_conformed, shape, radii, mode, is_wide, constant, padded_axes = grid.items
    radius = [each.value for each in radii.type.items]
    position, is_inside = [], literal(True).parts[0]
    for axis, offset in enumerate(_offsets(builder, key, radius)):
        at, extent = builder.compute("add", centre.parts[axis], offset), shape.parts[axis]
        if mode.type is NONE:
            at = builder.compute("add", at, index(radius[axis]))
        elif padded_axes.type.value & 1 << axis and offset != index(0):
            within = builder.compute("lt", builder.cast(at, "uint64"), builder.cast(extent, "uint64"))
            is_inside = builder.compute("and", is_inside, within)
            at = builder.call(_inward, mode, literal(is_wide.type.value), python_int(at), python_int(extent)).parts[0]
        position.append(at)
    source = builder.call(pinned, base, shape, as_tuple(position)) if is_conformed.type.value else base
    value = builder.call(attribute(builder, source, "load"), python_int(ravelled(builder, position, shape.parts)))
    if constant.type is NONE:
        return value
    choices = (convert(builder, each, strong(value.type)) for each in (value, constant))
    return builder.call(machine.select, python_bool(is_inside), *choices)


class Grid(Node):
    """A range with a shape, and what lies round it."""

    base: Any
    is_conformed: bool
    shape: Any
    radius: Any
    mode: Any
    is_wide: bool
    """Whether a radius is so large that the padding may repeat the array."""
    constant: Any
    padded_axes: int
    """A bit for each axis that a window may reach out of. A kernel clears those where it knows better."""


class Window(Node):
    """What a stencil's function is given."""

    grid: Any
    centre: Any
    not_an_element = "A stencil's windows cannot be stored or compared. Make numbers of them with `views.transform`."

    def __getitem__(self, key: Any) -> Any:
        return _neighbour(self.grid, self.centre, key)


_WINDOW = Window.of()


class Windows(Node):
    centres: Any
    grid: Any
    streamed = ("centres",)

    def load(self, i: int) -> Any:
        return machine.instance(_WINDOW, self.grid, self.centres.load(i))


@remembered
def has_windows(kind: Type) -> bool:
    return is_a(kind, Windows) or (isinstance(kind, Composite) and any(map(has_windows, kind.items)))


def radius_for(shape: Shape, radius: int | Shape) -> Shape:
    if isinstance(radius, int):
        return (radius,) * len(shape)
    if len(radius) != len(shape):
        raise ValueError(f"`radius` has {len(radius)} numbers, but the array has the shape {shape}.")
    return radius


def stencil_shape(shape: Shape, radius: int | Shape, mode: str | None) -> Shape:
    pairs = zip(shape, radius_for(shape, radius), strict=True)
    return shape if mode else tuple(larger(extent - 2 * each, 0) for extent, each in pairs)


def _can_pad(given: Type, element: Type) -> bool:
    if isinstance(given, Tuple):
        is_alike = isinstance(element, Tuple) and len(given.items) == len(element.items)
        return is_alike and all(map(_can_pad, given.items, element.items))  # type: ignore[attr-defined]
    assert isinstance(given, Scalar)
    return all(can_store(given, each) or {given.kind, each.kind} <= set("biuf") for each in scalars(element))


def _finite(number: float) -> float:
    if not math.isfinite(number):
        raise ValueError(f"`boundary` is {number}, which an array of integers cannot hold.")
    return number


def _cast(constant: Captured, element: Type) -> Captured:
    """As in `np.pad`, a real number becomes any real type."""
    given, leaves = constant
    if not _can_pad(given, element):
        raise TypeError(f"`boundary` is {given}, which cannot stand for an element of {element}.")
    if isinstance(element, Scalar) and element.kind in "bfc":
        return constant  # That cast cannot fail, and costs a kernel less than it would cost each call here.
    if isinstance(given, Scalar) and given.kind == "f" and any(each.kind in "iu" for each in scalars(element)):
        leaves = [computed(_finite, *leaves)]
    return Captured(element, folds.encode(Captured(given, leaves), element))


def stencil(source: Range, radius: int | Shape, mode: str | None, constant: Captured | None) -> Range:
    shape, radius = source.shape, radius_for(source.shape, radius)
    is_wide = mode in MODES[1:] and any(possibly(each >= extent) for extent, each in zip(shape, radius, strict=True))
    outside: Any = NONE
    if constant is not None:
        element = stored_type(source.element)
        outside = _cast(constant, element)
    leaves = shaped.conformed(source.type, source.leaves, shape)
    base, centres = Captured(source.type, leaves or source.leaves), shaped.indices(stencil_shape(shape, radius, mode))
    grid = node(
        Grid,
        *(base, Static(leaves is not None), shape, tuple(map(Literal, radius))),
        *(
            Static(mode),
            Static(is_wide),
            outside,
            Literal(sum(1 << axis for axis, each in enumerate(radius) if each and mode)),
        ),
    )
    return Range(*node(Windows, centres, grid), centres.size, centres.shape, source.home)
