"""Intrinsics that treat a 0-d array's element as the unsigned integer of the same size."""

from . import memory_access
from .builder import Builder, Intrinsic, constant
from .ir import Operand, Value
from .types import UINT32, Scalar


def _bits_type(element: Value) -> Scalar:
    return Scalar(f"uint{8 * element.type.dtype.itemsize}")


def _bytes_into_word(builder: Builder, element: Value) -> Operand:
    return builder.compute("and", builder.cast(element.parts[0], "int64"), constant("int64", 3))


def _word_address(builder: Builder, element: Value) -> Operand:
    if element.type.dtype.itemsize >= 4:
        return element.parts[0]
    return builder.offset(element.parts[0], builder.compute("neg", _bytes_into_word(builder, element)))


@Intrinsic
def position_in_word(builder: Builder, element: Value) -> Value:
    """Return the number of the element's lowest bit in the aligned 32 bits around it."""
    nbytes = builder.cast(_bytes_into_word(builder, element), "uint32")
    return Value(UINT32, (builder.compute("mul", nbytes, constant("uint32", 8)),))


@Intrinsic
def load_word(builder: Builder, element: Value) -> Value:
    return Value(UINT32, (builder.emit("load", "uint32", _word_address(builder, element), detail=True),))


@Intrinsic
def swap_word(builder: Builder, element: Value, expected: Value, wanted: Value) -> Value:
    operands = _word_address(builder, element), *expected.parts, *wanted.parts
    return Value(expected.type, (builder.emit("atomic", expected.type.name, *operands, detail="compare_exchange"),))


@Intrinsic
def load_bits(builder: Builder, element: Value) -> Value:
    bits = _bits_type(element)
    return Value(bits, (builder.emit("load", bits.name, element.parts[0], detail=True),))


@Intrinsic
def decode(builder: Builder, element: Value, bits: Value) -> Value:
    return memory_access.from_stored(builder, element.type.dtype, bits.parts)


@Intrinsic
def encode(builder: Builder, element: Value, value: Value) -> Value:
    bits = _bits_type(element)
    (stored,) = memory_access.to_stored(builder, element.type.dtype, value)
    return Value(bits, (memory_access.reinterpreted(builder, stored, bits.name),))
