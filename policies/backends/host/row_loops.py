"""Walks arrays that have several strides row by row, so that an index is divided up once a row, not once an element."""

from collections.abc import Callable
from typing import Any

from ...compiler.builder import Builder, Intrinsic, tuple_of
from ...compiler.constants import literal
from ...compiler.ir import Value
from ...compiler.objects import python_int
from .native import replace_streams, streams


@Intrinsic
def has_rows(builder: Builder, operand: Value) -> Value:
    return literal(any(stream.type.layout.rank > 1 for stream in streams(operand)))


@Intrinsic
def _straightened(builder: Builder, operand: Value, start: Value, stop: Value) -> Value:
    """Return the operand with one stride to each array, and the position up to which that stands for it."""
    first, end = start.parts[0], stop.parts[0]

    def straighten(stream: Value) -> Value:
        nonlocal end
        rank = stream.type.layout.rank
        if rank < 2:
            return stream
        pointer, extents, strides = stream.parts[0], stream.parts[1 : 1 + rank], stream.parts[1 + rank :]
        row = builder.emit("div", "int64", first, extents[-1])
        row_start = builder.compute("mul", row, extents[-1])
        row_end = builder.compute("add", row_start, extents[-1])
        end = builder.select(builder.compute("lt", row_end, end), row_end, end)
        for axis in reversed(range(rank - 1)):
            step = builder.emit("rem", "int64", row, extents[axis]) if axis else row
            pointer = builder.offset(pointer, builder.compute("mul", step, strides[axis]))
            row = builder.emit("div", "int64", row, extents[axis])
        origin = builder.offset(pointer, builder.compute("neg", builder.compute("mul", row_start, strides[-1])))
        line = stream.type.placed(stream.type.layout._replace(rank=1), stream.type.slots)
        return Value(line, (origin, row_end, strides[-1]))

    straight = replace_streams(operand, straighten)
    return tuple_of([straight, python_int(end)])


def by_rows(action: Callable[..., None], operand: Any, start: int, stop: int, *arguments: Any) -> None:
    """Do what `action(operand, start, stop, *arguments)` does, which is to touch `operand` only between those."""
    if not has_rows(operand):
        action(operand, start, stop, *arguments)
        return
    while start < stop:
        straight, end = _straightened(operand, start, stop)
        action(straight, start, end, *arguments)
        start = end
