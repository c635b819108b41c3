"""Ranges that have several axes: coordinates, broadcasting, and the strides that a shape gives a range's arrays."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from ..compiler.builder import Builder, Intrinsic, index
from ..compiler.ir import Operand, Value
from ..compiler.objects import python_int
from ..compiler.types import PROGRESSION, PY_INT, Instance, Node, Tuple, Type
from ..memory.buffer import Buffer, dense_strides
from ..support.caches import remembered
from ..support.integers import integers
from ..support.sizes import surely
from . import ranges
from .closures import node
from .coordinates import Coordinates, is_a
from .ranges import Range
from .slots import part_offsets, slots_of

Shape = tuple[int, ...]


def indices(shape: Shape) -> Range:
    size = math.prod(shape)
    return Range(
        Coordinates.of(PROGRESSION, Tuple((PY_INT,) * len(shape))), [integers(size), *shape], size, shape, None
    )


def _coordinates_in(kind: Type, first: int) -> Iterator[tuple[int, int]]:
    if is_a(kind, Coordinates):
        yield first, len(kind.field("shape").items)  # type: ignore[attr-defined]
    elif isinstance(kind, Instance | Tuple):
        for number, item in enumerate(kind.items):
            if isinstance(kind, Tuple) or kind.cls.field_names[number] in kind.cls.streamed:
                yield from _coordinates_in(item, first)
            first += len(part_offsets(item)) - 1


@remembered
def coordinates_in(kind: Type) -> tuple[tuple[int, int], ...]:
    """Return the first leaf and the rank of each streamed `Coordinates`. Its shape is the leaves after that one."""
    return tuple(_coordinates_in(kind, 0))


def unflattened(buffer: Buffer, shape: Shape) -> Buffer | None:
    """Return a buffer's elements in a shape of the same size, or None if no strides describe that."""
    if type(buffer) is not Buffer:  # A distributed array has no strides.
        return buffer if buffer.shape == shape else None
    if len(buffer.shape) == 1:
        return buffer.view(0, shape, dense_strides(shape, buffer.strides[0]))
    axes, covered, strides = list(zip(buffer.shape, buffer.strides, strict=True)), 1, []
    for extent in shape[::-1]:
        if len(axes) > 1 and covered == axes[-1][0]:
            axes, covered = axes[:-1], 1
        strides.append(axes[-1][1] * covered)
        covered *= extent
    return buffer.view(0, shape, tuple(strides[::-1])) if len(axes) == 1 else None


def conformed(kind: Type, leaves: list[Any], shape: Shape) -> list[Any] | None:
    """Return a range's leaves such that each streamed array has one axis or this shape, and its coordinates are those
    of this shape. None means that they cannot be."""
    for first, rank in coordinates_in(kind):
        positions, own = leaves[first], leaves[first + 1 : first + 1 + rank]
        if not (surely(positions.start == 0) and surely(positions.step == 1) and tuple(own) == shape):
            return None
    leaves = list(leaves)
    for slot in slots_of(kind):
        leaf = leaves[slot.position]
        if slot.streamed and isinstance(leaf, Buffer) and len(leaf.shape) > 1:
            leaves[slot.position] = unflattened(leaf, shape)
            if leaves[slot.position] is None:
                return None
    return leaves


def broadcast_shape(shapes: Sequence[Shape]) -> Shape:
    common = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, extent in enumerate(shape, len(common) - len(shape)):
            if extent != common[axis] and extent != 1:
                if common[axis] != 1:
                    raise ValueError(f"The shapes {', '.join(map(str, shapes))} do not broadcast together.")
                common[axis] = extent
    return tuple(common)


@Intrinsic
def _dot(builder: Builder, position: Value, steps: Value) -> Value:
    total: Operand = index(0)
    for pair in zip(position.parts, steps.parts, strict=True):
        total = builder.compute("add", total, builder.compute("mul", *pair))
    return python_int(total)


class Stretched(Node):
    """A range broadcast to a larger shape. A step along an axis of that moves `steps` elements in `base`."""

    base: Any
    steps: Any
    coordinates: Any
    streamed = ("coordinates",)

    def load(self, i: int) -> Any:
        return self.base.load(_dot(self.coordinates.load(i), self.steps))


def _stretched_strides(own: Shape, strides: Shape, shape: Shape) -> Shape:
    added = len(shape) - len(own)
    kept = (
        stride if extent == wanted else 0 for extent, wanted, stride in zip(own, shape[added:], strides, strict=True)
    )
    return (*[0] * added, *kept)


def stretched(source: Range, shape: Shape) -> Range:
    """Broadcast a range. Its arrays get strides of 0, so that what is made of arrays alone stays streamed."""
    leaves, size = list(source.leaves), math.prod(shape)
    if len(source.shape) == len(shape) and source.shape == shape:
        return source
    for slot in slots_of(source.type):
        if not slot.streamed:
            continue
        leaf = leaves[slot.position]
        if type(leaf) is not Buffer or (whole := unflattened(leaf, source.shape)) is None:
            steps = _stretched_strides(source.shape, dense_strides(source.shape, 1), shape)
            return Range(*node(Stretched, source, steps, indices(shape)), size, shape, source.home)
        leaves[slot.position] = whole.view(0, shape, _stretched_strides(source.shape, whole.strides, shape)).flat()
    return Range(source.type, leaves, size, shape, source.home)


def broadcast(sources: Sequence[Range]) -> Range:
    shape = broadcast_shape([each.shape for each in sources])
    return ranges.zipped([stretched(each, shape) for each in sources])
