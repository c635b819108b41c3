"""The lines of an array along an axis, for the algorithms that take `axis=`."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Generic, SupportsIndex, TypeVar

from ..policies import primitives
from ..policies.calls.future import Future
from ..policies.compiler import machine
from ..policies.operands import ranges
from ..policies.operands.arguments import read_count
from ..policies.operands.capture import Captured
from ..policies.operands.closures import closure, tabulated
from ..policies.operands.ranges import Range, Snapshot
from ..policies.support.script import NotKnownError
from .operands import axis_of

Axes = Annotated[SupportsIndex | tuple[SupportsIndex, ...] | Future[Any] | None, read_count]
Shape = tuple[int, ...]
Found = TypeVar("Found", covariant=True)


class OrAlongAxis(Generic[Found]):
    """A result that, along an axis, is an array of them."""


def axes_of(shape: Shape, axis: Any) -> Sequence[int]:
    """Return the axes that a reduction's `axis` names, in ascending order."""
    if axis is None:
        return range(len(shape))
    axes = sorted(axis_of(shape, each) for each in (axis if isinstance(axis, tuple) else (axis,)))
    if len(set(axes)) < len(axes):
        raise ValueError(f"`axis` is {axis}, which names an axis twice.")
    return axes


def grid_of(shape: Shape, axis: int) -> "primitives.Grid":
    return primitives.Grid(math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]))


def without(shape: Shape, axis: int) -> Shape:
    return shape[:axis] + shape[axis + 1 :]


def among_several(data: Range, axis: Any) -> int | None:
    """Return the number of the axis, or None if there is at most one line along it, or no axis is given."""
    axis = None if axis is None else axis_of(data.shape, axis)
    return None if axis is None or data.shape[axis] == data.size or not data.size else axis


def _position_along(length: int, inner: int, i: Any) -> Any:
    return machine.remainder(i if inner == 1 else machine.divide(i, inner), length)


def position_along(grid: "primitives.Grid") -> Captured:
    """Return the function from an element's position in the grid to that in its line."""
    return closure(_position_along, grid.length, grid.inner)


def grids_of(shape: Shape, axes: Sequence[int]) -> list["primitives.Grid"]:
    """Return a grid for each group of adjacent axes, from the last. Each is of what the earlier ones leave."""
    grids: list[primitives.Grid] = []
    for axis in reversed(axes):
        inner = math.prod(extent for at, extent in enumerate(shape) if at > axis and at not in axes)
        length = shape[axis] * (grids.pop().length if axis + 1 in axes else 1)
        grids.append(primitives.Grid(math.prod(shape[:axis]), length, inner))
    return grids or [primitives.Grid(1, 1, math.prod(shape))]


def _in_c_order(extents: Any, strides: Any, i: int) -> int:
    if len(extents) == 1:
        return i * strides[0]
    before, step = machine.divide(i, extents[-1]), machine.remainder(i, extents[-1])
    return _in_c_order(extents[:-1], strides[:-1], before) + step * strides[-1]


def moved_last(data: Range, axes: Sequence[int], shape: Shape | None = None) -> Range:
    """Return the elements in the order that puts those along some axes together."""
    shape = data.shape if shape is None else shape
    if all(extent == 1 for at, extent in enumerate(shape) if at > axes[0] and at not in axes):
        return data
    order = [*(at for at in range(len(shape)) if at not in axes), *axes]
    extents, strides = tuple(shape[at] for at in order), tuple(math.prod(shape[at + 1 :]) for at in order)
    return ranges.permuted(data, tabulated(data.size, _in_c_order, extents, strides))


def _has_arrays(init: Any) -> bool:
    return type(init) is Snapshot or (isinstance(init, tuple) and any(map(_has_arrays, init)))


def _per_line(init: Any, shapes: Sequence[Shape]) -> Range:
    if isinstance(init, tuple) and type(init) is not Captured:
        return ranges.zipped([_per_line(item, shapes) for item in init], getattr(init, "_fields", None))
    if type(init) is not Snapshot:
        return ranges.repeated(ranges.as_element(init, "init"), math.prod(shapes[0] if shapes else ()))
    starts = ranges.as_input(init, "init")
    if not starts.shape:
        raise NotKnownError  # It is a future's, and once that is done it is read as a number.
    if not shapes:
        raise TypeError("`init` must be a number or a tuple of numbers. It may be an array only along an `axis`.")
    if not any(len(shape) == len(starts.shape) and shape == starts.shape for shape in shapes):
        raise ValueError(
            f"`init` has shape {starts.shape}, but the other axes have shape {shapes[0]}. "
            "Pass one start for each line, or a number."
        )
    return starts


def starts_of(init: Any, *shapes: Shape) -> tuple[Any, Range | None]:
    """Return an element of the type of `init` and, if that is an array of one of these shapes, its elements."""
    if not _has_arrays(init):
        return init, None
    starts = _per_line(init, shapes)
    return Captured(starts.element, [0] * len(starts.element.parts)), starts
