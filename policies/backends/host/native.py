"""Intrinsics that only the host has. `word` counts 8-byte words from an address."""

from collections.abc import Callable, Container

from ...compiler.builder import Builder, Intrinsic, index
from ...compiler.ir import Operand, Value
from ...compiler.objects import python_int
from ...compiler.types import ADDRESS, POINTER, Stream
from ...operands.coordinates import replace_streamed
from ...operands.lines import addresses_in_order
from .jit import has_feature

CACHE_LINE = 64
REALTIME, MONOTONIC = 0, 1
"""Clocks, as `clock_gettime` numbers them."""


def _at(builder: Builder, memory: Value, word: Value) -> Operand:
    return builder.offset(memory.parts[0], builder.compute("mul", word.parts[0], index(8)))


def _atomic(name: str) -> Intrinsic:
    def lower(builder: Builder, memory: Value, word: Value, *operands: Value) -> Value:
        parts = [_at(builder, memory, word), *(operand.parts[0] for operand in operands)]
        return python_int(builder.emit("atomic", "int64", *parts, detail=name))

    lower.__qualname__ = name
    return Intrinsic(lower)


acquire = _atomic("acquire")
# Each of these both acquires and releases.
fetch_add, fetch_max, exchange, compare_exchange = map(_atomic, ("add", "max", "exchange", "compare_exchange"))


@Intrinsic
def release(builder: Builder, memory: Value, word: Value, value: Value) -> None:
    builder.append("atomic", (), (_at(builder, memory, word), value.parts[0]), "release")


@Intrinsic
def stack_words(builder: Builder, count: Value) -> Value:
    """Return memory that lasts until the calling function returns."""
    return Value(ADDRESS, (builder.emit("stack", POINTER, detail=8 * count.known),))


@Intrinsic
def as_address(builder: Builder, number: Value) -> Value:
    return Value(ADDRESS, (builder.emit("cast", POINTER, number.parts[0]),))


@Intrinsic
def call_c(builder: Builder, function: Value, *arguments: Value) -> Value:
    """Call a C function that returns an int, by name or by address."""
    operands = [argument.parts[0] for argument in arguments]
    if function.type is ADDRESS:
        status = builder.emit("indirect", "int32", function.parts[0], *operands)
    else:
        status = builder.emit("foreign", "int32", *operands, detail=function.type.value)
    return python_int(builder.cast(status, "int64"))


def replace_streams(operand: Value, replace: Callable[[Value], Value], through: Container[str] | None = None) -> Value:
    """Change each array that is accessed at the operand's own index; if `through` is given, by way of those fields."""
    return replace_streamed(operand, lambda leaf: replace(leaf) if isinstance(leaf.type, Stream) else leaf, through)


def streams(operand: Value, through: Container[str] | None = None) -> list[Value]:
    found: list[Value] = []

    def note(stream: Value) -> Value:
        found.append(stream)
        return stream

    replace_streams(operand, note, through)
    return found


def dense_streams(operand: Value, through: Container[str] | None = None) -> list[Value]:
    return [stream for stream in streams(operand, through) if not stream.type.layout.rank]


def _locality() -> int:
    """On Intel's processors a prefetch to the first level holds one of the few buffers that stores need too."""
    return 3 if has_feature("sse4a") else 2


@Intrinsic
def prefetch(builder: Builder, operand: Value, start: Value, count: Value) -> None:
    """Start fetching a constant `count` of a range's elements into the cache. Past its end that is harmless."""
    for first, size in addresses_in_order(builder, operand, start.parts[0]):
        for line in range(0, count.known * size, CACHE_LINE):
            builder.append("prefetch", (), (builder.offset(first, index(line)),), _locality())
