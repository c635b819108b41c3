"""Comparisons by value, between numbers that no one machine type holds. An operation is "eq", "ne", "lt" or "le"."""

import sys

from . import library
from .builder import Builder, Intrinsic, constant
from .conversion import certain, convert, fits, narrowed, present
from .ir import Constant, Operand, Value
from .promotion import promote
from .types import FLOAT32, FLOAT64, INT8, UINT64, UNCHECKED_INT, Huge, Scalar, Tuple, Unchecked

_DIGITS = {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}


def of_integers(builder: Builder, operation: str, left: Value, right: Value) -> Operand:
    """Compare whatever the widths and signs."""
    if "uint64" not in (left.type.name, right.type.name):
        left, right = narrowed(builder, left), narrowed(builder, right)
    if any(isinstance(side.type, Unchecked) for side in (left, right)):
        return _by_sign_and_bits(builder, operation, left, right)
    types = [INT8 if side.type.kind == "b" else Scalar(side.type.name) for side in (left, right)]
    for own, side in enumerate((left, right)):
        if side.type.kind == "b" or (side.known is not None and fits(builder, side.parts[0], types[1 - own]).number):  # type: ignore[union-attr]
            types[own] = types[1 - own]
    common = promote(*types)
    if common.kind == "f":
        return _by_sign_and_bits(builder, operation, left, right)
    return builder.compute(operation, *(builder.cast(side.parts[0], common.name) for side in (left, right)))


def _by_sign_and_bits(builder: Builder, operation: str, *sides: Value) -> Operand:
    (left, _, left_is_negative), (right, _, right_is_negative) = (
        convert(builder, certain(builder, side), UNCHECKED_INT).parts for side in sides
    )
    by_sign = left_is_negative if operation in ("lt", "le") else Constant("bool", operation == "ne")
    signs_differ = builder.compute("xor", left_is_negative, right_is_negative)
    return builder.select(signs_differ, by_sign, builder.compute(operation, left, right))


def of_integer_and_float(builder: Builder, operation: str, left: Value, right: Value) -> Operand:
    """Compare the integer's nearest float. If that is a tie, the way in which it was rounded decides."""
    is_first = isinstance(left.type, Huge) or left.type.kind != "f"
    whole, real = (left, right) if is_first else (right, left)
    is_single = real.type.parts == ("float32",) and not isinstance(whole.type, Huge)
    working = FLOAT32 if is_single else FLOAT64
    nearest, excess = _rounded(builder, whole, working)
    pairs = (nearest, convert(builder, real, working).parts[0]), (excess, Constant("int8", 0))
    by_value, by_excess = (builder.compute(operation, *(pair if is_first else pair[::-1])) for pair in pairs)
    if excess == Constant("int8", 0):
        return by_value
    return builder.select(builder.compute("eq", *pairs[0]), by_excess, by_value)


@Intrinsic
def without_rounding(builder: Builder, value: Value, target: Value) -> Value:
    """Convert to a type, raising if that rounds an integer, which would then be compared wrongly."""
    result = convert(builder, value, target.type.value)
    _require_same(builder, present(builder, value), result)
    return result


def _require_same(builder: Builder, before: Value, after: Value) -> None:
    if isinstance(before.type, Tuple):
        for pair in zip(before.items, after.items, strict=True):
            _require_same(builder, *pair)
    elif before.type.kind in "iu" and after.type.kind in "fc":
        is_exact = builder.compute(
            "eq", _rounded(builder, before, Scalar(after.parts[0].machine))[1], Constant("int8", 0)
        )
        message = f"{after.type}, the inputs' common type, cannot hold an integer exactly. Convert them to one type"
        builder.require(is_exact, "OverflowError", message)


def _rounded(builder: Builder, whole: Value, working: Scalar) -> tuple[Operand, Operand]:
    """Return the nearest float, and the sign of the integer minus that."""
    if isinstance(whole.type, Huge):
        number = whole.type.value
        near = float(max(-sys.float_info.max, min(number, sys.float_info.max)))
        return Constant("float64", near), constant("int8", (number > near) - (number < near))
    nearest = convert(builder, whole, working)
    is_plain = not isinstance(whole.type, Unchecked)
    if is_plain and builder.bounds_of(whole.parts[0]).magnitude <= 2 ** _DIGITS[working.name]:
        return nearest.parts[0], Constant("int8", 0)
    bits = Value(UINT64, (builder.cast(whole.parts[0], "uint64"),))
    return nearest.parts[0], builder.call(library.integers.rounding_excess, bits, nearest).parts[0]
