"""Coordinates inside kernels. Every range is accessed by flat index; these spare a kernel dividing that up."""

import itertools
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


def is_a(kind: Any, cls: type[Node]) -> bool:
    return isinstance(kind, Instance) and kind.cls is cls


def field_of(owner: Value, name: str) -> Value:
    return owner.items[owner.type.cls.field_names.index(name)]


def with_field(owner: Value, name: str, value: Value) -> Value:
    fields = zip(owner.type.cls.field_names, owner.items, strict=True)
    return compose(owner.type, [value if each == name else item for each, item in fields])


def replace_streamed(
    operand: Value, replace: Callable[[Value], Value], through: Container[str] | None = None, also: Any = None
) -> Value:
    """Change each array, range of integers or of coordinates that is accessed at the operand's own index.

    If `through` is given, only those fields are followed. Nodes of the class `also` are changed whole.
    """
    match operand.type:
        case Stream() | Progression():
            return replace(operand)
        case Instance(cls=cls) if cls in (Coordinates, also):
            return replace(operand)
        case Instance(cls=cls):
            followed = [name in cls.streamed and (through is None or name in through) for name in cls.field_names]
        case Tuple():
            followed = [True] * len(operand.items)
        case _:
            return operand
    pairs = zip(operand.items, followed, strict=True)
    items = [replace_streamed(item, replace, through, also) if is_it else item for item, is_it in pairs]
    return compose(operand.type, items)


def strides_of(stream: Value) -> list[Operand]:
    layout = stream.type.layout
    pairs = itertools.zip_longest(stream.parts[1 + layout.rank :], layout.known_strides)
    return [given if known is None else index(known) for given, known in pairs]


def address_at(builder: Builder, stream: Value, shape: Sequence[Operand], position: Sequence[Operand]) -> Operand:
    """The last axis is added first, so that what neighbouring rows and planes share is worked out once."""
    pointer, strides = stream.parts[0], strides_of(stream)
    if len(strides) < len(position):
        strides = strides or [index(stream.type.dtype.itemsize)]
        for extent in shape[:0:-1]:
            strides.insert(0, builder.compute("mul", strides[0], extent))
    for step, stride in zip(position[::-1], strides[::-1], strict=True):
        pointer = builder.offset(pointer, builder.compute("mul", step, stride))
    return pointer


@Intrinsic
def pinned(builder: Builder, operand: Value, shape: Value, position: Value) -> Value:
    """Return a stand-in for the operand at these coordinates. It must have been `conformed` to the shape."""

    def pin(leaf: Value) -> Value:
        if is_a(leaf.type, Coordinates):
            return compose(Repeated.of(), [as_tuple(position.parts)])
        if (
            not isinstance(leaf.type, Stream)
            or leaf.type.layout.rank not in (0, 1, len(position.parts))
            or not position.parts
        ):
            return leaf
        cell = leaf.type.placed(Layout(aligned=leaf.type.layout.aligned, cell=True), leaf.type.slots)
        return Value(cell, (address_at(builder, leaf, shape.parts, position.parts),))

    return replace_streamed(operand, pin)
