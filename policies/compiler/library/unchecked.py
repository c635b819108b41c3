"""Python's integer arithmetic where a result may leave 64 bits. See `types.Unchecked` for the three parts.

No function here raises for an overflow. It leaves a doubt, which a mask can clear and any other use reports.
"""

from typing import Any

import numpy as np

from .. import machine


def _made(bits: Any, doubt: Any, negative: Any, fits: Any) -> Any:
    fits &= ~negative | (np.int64(bits) < 0)
    return bits, np.maximum(doubt, np.uint8(~fits)), negative


def _from_top(bits: Any, top: Any, doubt: Any) -> Any:
    """`top` is the rest of the number, above its low 64 bits."""
    return _made(bits, doubt, top < 0, (top == 0) | (top == -1))


def add(a: Any, b: Any) -> Any:
    bits = a.bits + b.bits
    top = np.int32(bits < a.bits) - np.int32(a.negative) - np.int32(b.negative)
    return _from_top(bits, top, np.maximum(a.doubt, b.doubt))


def subtract(a: Any, b: Any) -> Any:
    top = np.int32(b.negative) - np.int32(a.negative) - np.int32(a.bits < b.bits)
    return _from_top(a.bits - b.bits, top, np.maximum(a.doubt, b.doubt))


def _magnitude(bits: Any, negative: Any) -> Any:
    return machine.select(negative, -bits, bits)


def _product(a: Any, a_is_negative: Any, b: Any, b_is_negative: Any, doubt: Any) -> Any:
    left, right = _magnitude(a, a_is_negative), _magnitude(b, b_is_negative)
    # A product that wrapped is off by 2**64 or more, which even a float32 estimate shows.
    fits = np.float32(left) * np.float32(right) - np.float32(left * right) < np.float32(2.0**62)
    return _made(a * b, doubt, (a_is_negative ^ b_is_negative) & (a * b != 0), fits)


def multiply(a: Any, b: Any) -> Any:
    return _product(a.bits, a.negative, b.bits, b.negative, np.maximum(a.doubt, b.doubt))


def _as_int64(result: Any, doubt: Any, is_lost: Any) -> Any:
    return np.uint64(result), np.maximum(doubt, np.uint8(is_lost)), result < 0


def int64_add(a: Any, b: Any) -> Any:
    left, right = np.int64(a.bits), np.int64(b.bits)
    total = left + right
    return _as_int64(total, np.maximum(a.doubt, b.doubt), (left ^ total) & (right ^ total) < 0)


def int64_subtract(a: Any, b: Any) -> Any:
    left, right = np.int64(a.bits), np.int64(b.bits)
    return _as_int64(left - right, np.maximum(a.doubt, b.doubt), (left ^ right) & (left ^ left - right) < 0)


def _roughly(whole: Any) -> Any:
    """By pieces, because few compilers vectorise the conversion of an int64. Where they cancel, the sums are exact."""
    high, middle, low = np.int32(whole >> 42), np.int32(whole >> 21) & 0x1FFFFF, np.int32(whole) & 0x1FFFFF
    return (np.float32(high) * np.float32(2**21) + np.float32(middle)) * np.float32(2**21) + np.float32(low)


def int64_multiply(a: Any, b: Any) -> Any:
    left, right = np.int64(a.bits), np.int64(b.bits)
    product, estimate = left * right, _roughly(left) * _roughly(right)
    # Up to well past the limit, a product that has wrapped has the wrong sign.
    is_lost = (abs(estimate) > np.float32(1.5 * 2.0**63)) | ((left ^ right ^ product < 0) & (product != 0))
    return _as_int64(product, np.maximum(a.doubt, b.doubt), is_lost)


def int64_scaled(a: Any, factor: int, low: int, high: int) -> Any:
    """Multiply by a constant. The product fits if `a` is from `low` to `high`."""
    value = np.int64(a.bits)
    return _as_int64(value * factor, a.doubt, (value < low) | (value > high))


def power(base: Any, exponent: Any) -> Any:
    bits, doubt, negative = np.uint64(1), np.uint8(0), np.False_
    factor, factor_doubt, factor_is_negative = base
    remaining = exponent.bits
    while remaining:
        if remaining & 1:
            bits, doubt, negative = _product(
                bits, negative, factor, factor_is_negative, np.maximum(doubt, factor_doubt)
            )
        factor, factor_doubt, factor_is_negative = _product(
            factor, factor_is_negative, factor, factor_is_negative, factor_doubt
        )
        remaining >>= 1
    return bits, doubt, negative


def _shifted_right(bits: Any, negative: Any, count: Any) -> Any:
    return machine.select(negative, ~(~bits >> count), bits >> count)


def left_shift(a: Any, count: Any) -> Any:
    bits = a.bits << count.bits
    return _made(bits, a.doubt, a.negative, _shifted_right(bits, a.negative, count.bits) == a.bits)


def right_shift(a: Any, count: Any) -> Any:
    spread = np.minimum(a.doubt + np.uint8(np.minimum(count.bits, 64)), 65)
    return _shifted_right(a.bits, a.negative, count.bits), machine.select(a.doubt == 0, a.doubt, spread), a.negative


def _clears(mask: Any, doubt: Any) -> Any:
    """Whether a mask keeps only bits that are free of this doubt."""
    return (mask.doubt == 0) & ~mask.negative & (mask.bits >> np.uint64(65 - doubt) == 0)


def bitwise_and(a: Any, b: Any) -> Any:
    is_certain = _clears(a, b.doubt) | _clears(b, a.doubt)
    doubt = machine.select(is_certain, np.uint8(0), np.maximum(a.doubt, b.doubt))
    return a.bits & b.bits, doubt, a.negative & b.negative


def bitwise_or(a: Any, b: Any) -> Any:
    return _made(a.bits | b.bits, np.maximum(a.doubt, b.doubt), a.negative | b.negative, np.True_)


def bitwise_xor(a: Any, b: Any) -> Any:
    return _made(a.bits ^ b.bits, np.maximum(a.doubt, b.doubt), a.negative ^ b.negative, np.True_)


def absolute(a: Any) -> Any:
    return _magnitude(a.bits, a.negative), a.doubt, np.False_


def floor_divide(a: Any, b: Any) -> Any:
    quotient, rest = divmod(_magnitude(a.bits, a.negative), _magnitude(b.bits, b.negative))
    negative = (a.negative ^ b.negative) & (a.bits != 0) & (b.bits != 0)
    return _made(machine.select(negative, -quotient - (rest != 0), quotient), np.uint8(0), negative, np.True_)


def remainder(a: Any, b: Any) -> Any:
    """A remainder by a power of two is a mask, and so needs only the low bits of `a`."""
    span = _magnitude(b.bits, b.negative)
    is_mask = ~b.negative & (span & (span - 1) == 0) & ((span - 1) >> np.uint64(65 - a.doubt) == 0)
    rest = _magnitude(a.bits, a.negative) % span
    rest = machine.select((a.negative ^ b.negative) & (rest != 0), span - rest, rest)
    return _magnitude(rest, b.negative), machine.select(is_mask, np.uint8(0), a.doubt), b.negative & (rest != 0)


def _normalised(bits: Any, shift: Any, width: int) -> Any:
    """Move the highest bit that is set to the top, and add the distance to `shift`."""
    is_low = bits >> (64 - width) == 0
    bits, shift = machine.select(is_low, (bits << width, shift + width), (bits, shift))
    return (bits, shift) if width == 1 else _normalised(bits, shift, width >> 1)


def _digit(rest: Any, divisor: Any) -> Any:
    """Return `divmod(rest << 28, divisor)`. Floats give the quotient, unless it is close to a whole number."""
    estimate = np.float64(rest) / np.float64(divisor) * 2.0**28
    digit = machine.cast(estimate + 0.25, np.uint64)
    rest = (rest << 28) - digit * divisor
    is_over = (estimate - np.float64(digit) < 0.25) & (np.int64(rest) < 0)
    return machine.select(is_over, (digit - 1, rest + divisor), (digit, rest))


@machine.rare
def _long_division(top: Any, bottom: Any) -> Any:
    """It has no loop, which would make every kernel that divides look unbounded."""
    (top, up), (bottom, down) = _normalised(top, 0, 32), _normalised(bottom, 0, 32)
    high, rest = _digit(top, bottom)
    low, rest = _digit(rest, bottom)
    scale = machine.bitcast(machine.shift_left(1023 - 56 + down - up, 52), np.float64)
    # Of at least 56 bits, the last only says whether anything is left over, which settles a tie.
    return np.float64((high << 28) + low | (rest != 0)) * scale


def divide(a: Any, b: Any) -> Any:
    """Round the exact quotient once, as Python does."""
    top, bottom = _magnitude(a.bits, a.negative), _magnitude(b.bits, b.negative)
    quotient = np.float64(top) / np.float64(bottom)
    if ((top | bottom) > 2**53) & (bottom != 0):
        quotient = _long_division(top, bottom)
    return machine.select(a.negative ^ b.negative, -quotient, quotient)
