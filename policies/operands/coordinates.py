"""Coordinates inside kernels. Every range is accessed by flat index; these spare a kernel dividing that up."""

from collections.abc import Callable, Container, Sequence
from typing import Any

from ..compiler.builder import Builder, Intrinsic, compose, index, tuple_of
from ..compiler.ir import Operand, Value
from ..compiler.types import INT64, Instance, Layout, Node, Progression, Stream, Tuple
from .nodes import Repeated


def unravelled(builder: Builder, flat: Operand, shape: Sequence[Operand]) -> list[Operand]:
    found = []
    for extent in shape[:0:-1]:
        found.append(builder.emit("rem", "int64", flat, extent))
        flat = builder.emit("div", "int64", flat, extent)
    return [flat, *found[::-1]][: len(shape)]


def ravelled(builder: Builder, position: Sequence[Operand], shape: Sequence[Operand]) -> Operand:
    flat: Operand = position[0] if position else index(0)
    for step, extent in zip(position[1:], shape[1:], strict=True):
        flat = builder.compute("add", builder.compute("mul", flat, extent), step)
    return flat


def as_tuple(position: Sequence[Operand]) -> Value:
    return tuple_of([Value(INT64, (each,)) for each in position])


@Intrinsic
def unravel(builder: Builder, flat: Value, shape: Value) -> Value:
    return as_tuple(unravelled(builder, flat.parts[0], shape.parts))


class Coordinates(Node):
    """The coordinates in `shape` of each flat position."""

    positions: Any
    shape: Any
    streamed = ("positions",)

    def load(self, i: int) -> Any:
        return unravel(self.positions.load(i), self.shape)


def is_coordinates(kind: Any) -> bool:
    return isinstance(kind, Instance) and kind.cls is Coordinates


def replace_streamed(operand: Value, replace: Callable[[Value], Value], through: Container[str] | None = None) -> Value:
    """Change each array, range of integers or of coordinates that is accessed at the operand's own index.

    If `through` is given, only those fields are followed.
    """
    match operand.type:
        case Stream() | Progression():
            return replace(operand)
        case Instance(cls=cls) if cls is Coordinates:
            return replace(operand)
        case Instance(cls=cls):
            followed = [name in cls.streamed and (through is None or name in through) for name in cls.field_names]
        case Tuple():
            followed = [True] * len(operand.items)
        case _:
            return operand
    pairs = zip(operand.items, followed, strict=True)
    return compose(operand.type, [replace_streamed(item, replace, through) if is_it else item for item, is_it in pairs])


def address_at(builder: Builder, stream: Value, position: Sequence[Operand]) -> Operand:
    pointer = stream.parts[0]
    for step, stride in zip(position, stream.parts[1 + stream.type.layout.rank :], strict=True):
        pointer = builder.offset(pointer, builder.compute("mul", step, stride))
    return pointer


@Intrinsic
def pinned(builder: Builder, operand: Value, position: Value) -> Value:
    """Return a stand-in for the operand at these coordinates. It must have been `conformed` to their shape."""

    def pin(leaf: Value) -> Value:
        if is_coordinates(leaf.type):
            return compose(Repeated.of(), [as_tuple(position.parts)])
        if not isinstance(leaf.type, Stream) or not 1 < leaf.type.layout.rank == len(position.parts):
            return leaf
        cell = leaf.type.placed(Layout(aligned=leaf.type.layout.aligned, cell=True), leaf.type.slots)
        return Value(cell, (address_at(builder, leaf, position.parts),))

    return replace_streamed(operand, pin)
