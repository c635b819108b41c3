"""Writes an output that is larger than the cache straight to memory, which saves reading its old contents first.

Such stores must cover whole, aligned cache lines, and are fastest in bursts. So the sink's arrays are swapped for
small buffers, a chunk is stored there as it would be anywhere, and the lines that it completes are sent on. Each
buffer begins with the last line of the chunk before, so the output's alignment changes nothing else.
"""

import itertools
from typing import Any

from ...compiler import machine
from ...compiler.builder import Builder, Intrinsic, compose, index, tuple_of
from ...compiler.constants import literal
from ...compiler.ir import Constant, Operand, Value
from ...compiler.memory_access import advance
from ...compiler.objects import python_bool, python_int
from ...compiler.types import ADDRESS, POINTER, Node
from .jit import has_feature
from .native import CACHE_LINE, call_c, dense_streams, replace_streams

_LINE = f"uint64x{CACHE_LINE // 8}"
_MOST_ARRAYS = 8
"""A core combines the stores of only a few lines at a time, and each array makes a kernel slower to compile."""
_WRITTEN_FIELDS = ("base", "ranges")
"""Those by which a sink reaches the arrays that it writes, and not its indices or guides."""


@Intrinsic
def _copy_line(builder: Builder, source: Value, target: Value, bypassing: Value) -> None:
    line = builder.emit("load", _LINE, source.parts[0])
    builder.append("bypass" if bypassing.known else "store", (), (target.parts[0], line))


@Intrinsic
def _fence(builder: Builder) -> None:
    builder.append("fence")


def _send(buffer: Any, target: Any, nbytes: int, is_first: bool, is_last: bool) -> None:
    done = -(machine.cast(target, 0) & (CACHE_LINE - 1))
    if is_first and done:
        done = min(done + CACHE_LINE, nbytes)
        call_c("memmove", target, buffer, done)
    while done + CACHE_LINE <= nbytes:
        _copy_line(advance(buffer, done), advance(target, done), True)
        done += CACHE_LINE
    if is_last:
        call_c("memmove", advance(target, done), advance(buffer, done), nbytes - done)
        _fence()
    else:
        _copy_line(advance(buffer, nbytes - CACHE_LINE), advance(buffer, -CACHE_LINE), False)


def _bytes(builder: Builder, array: Value, count: Value) -> Operand:
    return builder.compute("mul", count.parts[0], index(array.type.dtype.itemsize))


@Intrinsic
def _diverted(builder: Builder, sink: Value, buffers: Value, is_on: Value, first: Value) -> Value:
    remaining = iter(buffers.parts)

    def divert(array: Value) -> Value:
        if array.type.layout.rank:
            return array
        origin = builder.offset(next(remaining), builder.compute("neg", _bytes(builder, array, first)))
        return Value(array.type, (builder.select(is_on.parts[0], origin, array.parts[0]),))

    return replace_streams(sink, divert, _WRITTEN_FIELDS) if buffers.parts else sink


@Intrinsic
def _send_each(builder: Builder, sink: Value, buffers: Value, first: Value, count: Value, *ends: Value) -> None:
    for array, buffer in zip(dense_streams(sink, _WRITTEN_FIELDS), buffers.items, strict=True):
        target = Value(ADDRESS, (builder.offset(array.parts[0], _bytes(builder, array, first)),))
        builder.call(_send, buffer, target, python_int(_bytes(builder, array, count)), *ends)


class Spool(Node):
    """Stands before a sink that is written in runs of neighbours, a chunk at a time and in order.

    Every chunk of a run but its last must be full.
    """

    sink: Any
    buffers: Any
    is_on: bool

    def sink_from(self, first: int) -> Any:
        """Return what to store the chunk that begins at `first` in."""
        return _diverted(self.sink, self.buffers, self.is_on, first)

    def send(self, first: int, count: int, is_first: bool, is_last: bool) -> None:
        if self.is_on:
            _send_each(self.sink, self.buffers, first, count, is_first, is_last)


@Intrinsic
def spool_for(builder: Builder, sink: Value, source: Value, chunk: Value, is_wanted: Value) -> Value:
    """Return a `Spool` that lasts until the calling function returns. A chunk has at least 64 elements."""
    arrays = dense_streams(sink, _WRITTEN_FIELDS)
    # Other processors notice by themselves when whole lines are overwritten.
    suits = 0 < len(arrays) <= _MOST_ARRAYS and not any(array.type.layout.cell for array in arrays)
    if not suits or is_wanted.known is False or not has_feature("sse2"):
        return compose(Spool.of(), [sink, tuple_of([]), literal(False)])
    is_on: Operand = is_wanted.parts[0]
    # Work in place has read its lines anyway.
    for pair in itertools.product(arrays, dense_streams(source)):
        addresses = (builder.cast(array.parts[0], "int64") for array in pair)
        is_on = builder.compute("and", is_on, builder.compute("ne", *addresses))
    buffers = []
    for array in arrays:
        nbytes = _bytes(builder, array, chunk)
        assert isinstance(nbytes, Constant)
        memory = builder.emit("stack", POINTER, detail=CACHE_LINE + nbytes.number)
        buffers.append(Value(ADDRESS, (builder.offset(memory, index(CACHE_LINE)),)))
    return compose(Spool.of(), [sink, tuple_of(buffers), python_bool(is_on)])
