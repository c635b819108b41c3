"""Where the elements of an array lie: in memory, counted in bytes, or in a function's own, counted in elements."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from .builder import Builder, index
from .ir import Constant, Operand, Value
from .types import Array, Local


class Geometry(NamedTuple):
    first: Operand
    """A pointer to the first element, or its position in its home."""
    shape: tuple[Operand, ...]
    strides: tuple[Operand, ...]


def geometry_of(array: Value) -> Geometry:
    kind, parts = array.type, array.parts
    if isinstance(kind, Local):
        unknown = iter(parts)
        parts = tuple(next(unknown) if each is None else index(each) for each in kind.known)
    elif known := getattr(kind, "known", ()):
        parts = (
            parts[0],
            *(part if each is None else index(each) for part, each in zip(parts[1:], known, strict=True)),
        )
    rank = len(parts) // 2
    return Geometry(parts[0], parts[1 : 1 + rank], parts[1 + rank :])


def view(array: Value, first: Operand, shape: Sequence[Operand], strides: Sequence[Operand]) -> Value:
    """Return another view of an array's elements. Its type keeps whatever is a constant."""
    kind, parts = array.type, (first, *shape, *strides)
    known = tuple(part.number if isinstance(part, Constant) else None for part in parts)
    if isinstance(kind, Array):
        return Value(kind.placed(kind.layout._replace(rank=len(shape)), kind.slots).knowing(known[1:]), parts)
    lists = max(0, kind.lists + len(shape) - kind.rank) if shape else int(kind.lists >= kind.rank)
    made = Local(kind.home, kind.element, known, lists if kind.lists else 0)
    return Value(made, tuple(part for part in parts if not isinstance(part, Constant)))


def moved_by(builder: Builder, array: Value, position: Sequence[Operand]) -> Operand:
    """Return where the element, or the row, at these indices starts."""
    first, _, strides = geometry_of(array)
    for step, stride in zip(position, strides, strict=False):
        if step != index(0):
            distance = builder.compute("mul", step, stride)
            is_local = isinstance(array.type, Local)
            first = builder.compute("add", first, distance) if is_local else builder.offset(first, distance)
    return first


def dense(shape: Sequence[int]) -> tuple[int, ...]:
    """Return the strides of elements that are adjacent, in C order."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def constants(operands: Sequence[Operand]) -> tuple[int, ...] | None:
    known = tuple(each.number for each in operands if isinstance(each, Constant))
    return known if len(known) == len(operands) else None
