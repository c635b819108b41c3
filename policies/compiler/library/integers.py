"""Integer operations that C leaves undefined or rounds another way. Operands share one NumPy type."""

from typing import Any

import numpy as np

from .. import machine
from ..types import PY_INT


def floor_divide(a: Any, b: Any) -> Any:
    if b == 0:
        return b
    if not machine.is_signed(a):
        return machine.divide(a, b)
    if b == -1:
        return -a
    quotient = machine.divide(a, b)
    return quotient - ((quotient * b != a) & ((a ^ b) < 0))


def fmod(a: Any, b: Any) -> Any:
    if b == 0 or (machine.is_signed(a) and b == -1):
        return machine.like(a, 0)
    return machine.remainder(a, b)


def remainder(a: Any, b: Any) -> Any:
    rest = fmod(a, b)
    if not machine.is_signed(a):
        return rest
    return machine.select((rest != 0) & ((rest ^ b) < 0), rest + b, rest)


def power(base: Any, exponent: Any) -> Any:
    if machine.is_signed(exponent) and exponent < 0:
        raise ValueError("Integers to negative integer powers are not allowed.")
    result = machine.like(base, 1)
    while exponent:
        if exponent & 1:
            result *= base
        base *= base
        exponent = machine.shift_right(exponent, 1)
    return result


def _shifts_everything_out(count: Any) -> Any:
    return machine.cast(count, np.uint64) >= machine.bit_width(count)


def left_shift(a: Any, count: Any) -> Any:
    shifted = machine.shift_left(a, count & (machine.bit_width(a) - 1))
    return machine.select(_shifts_everything_out(count), machine.like(a, 0), shifted)


def right_shift(a: Any, count: Any) -> Any:
    last = machine.like(a, machine.bit_width(a) - 1)
    if machine.is_signed(a):
        return machine.shift_right(a, machine.select(_shifts_everything_out(count), last, count))
    return machine.select(_shifts_everything_out(count), machine.like(a, 0), machine.shift_right(a, count & last))


def invert(a: Any) -> Any:
    return a ^ machine.like(a, -1)


def absolute(a: Any) -> Any:
    return machine.select(a < 0, -a, a)


def sign(a: Any) -> Any:
    return machine.cast(a > 0, a) - machine.cast(a < 0, a)


def minimum(a: Any, b: Any) -> Any:
    return machine.select(a < b, a, b)


def maximum(a: Any, b: Any) -> Any:
    return machine.select(b < a, a, b)


def reciprocal(a: Any) -> Any:
    return machine.select(absolute(a) == 1, a, machine.like(a, 0))


def gcd(a: Any, b: Any) -> Any:
    while b:
        a, b = b, fmod(a, b)
    return absolute(a)


def lcm(a: Any, b: Any) -> Any:
    return absolute(floor_divide(a, gcd(a, b))) * absolute(b)


def bit_count(a: Any) -> Any:
    bits = machine.cast(absolute(machine.cast(a, np.int64)) if machine.is_signed(a) else a, np.uint64)
    bits -= (bits >> 1) & 0x5555555555555555
    bits = (bits & 0x3333333333333333) + ((bits >> 2) & 0x3333333333333333)
    return np.uint8((((bits + (bits >> 4)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101) >> 56)


def isqrt(a: Any) -> Any:
    if a < 0:
        raise ValueError("isqrt() argument must be nonnegative")
    square = machine.cast(a, np.uint64)
    root = np.uint64(0)
    for bit in range(31, -1, -1):
        trial = root | (1 << bit)
        root = machine.select(trial * trial <= square, trial, root)
    return machine.cast(root, PY_INT)


def _add_modulo(a: Any, b: Any, modulus: Any) -> Any:
    return machine.select(a >= modulus - b, a - (modulus - b), a + b)


def _multiply_modulo(a: Any, b: Any, modulus: Any) -> Any:
    if modulus <= 2**32:
        return a * b % modulus
    product = np.uint64(0)
    while b:
        if b & 1:
            product = _add_modulo(product, a, modulus)
        a, b = _add_modulo(a, a, modulus), b >> 1
    return product


def modular_power(factor: Any, exponent: Any, span: Any) -> Any:
    """On uint64s, with `factor` below `span`."""
    result = 1 % span
    while exponent:
        if exponent & 1:
            result = _multiply_modulo(result, factor, span)
        factor, exponent = _multiply_modulo(factor, factor, span), exponent >> 1
    return result


def _exact_product(a: int, b: int) -> int:
    if b and a > (2**63 - 1) // b:
        raise OverflowError("the result does not fit in 64 bits")
    return a * b


def perm(n: int, k: int) -> int:
    if n < 0 or k < 0:
        raise ValueError("factorials are not defined for negative values")
    if k > n:
        return 0
    result = 1
    for taken in range(k):
        result = _exact_product(result, n - taken)
    return result


def factorial(n: int) -> int:
    return perm(n, n)


def comb(n: int, k: int) -> int:
    if n < 0 or k < 0:
        raise ValueError("comb() is not defined for negative values")
    result = int(k <= n)
    for taken in range(min(k, n - k)):
        # Dividing first keeps every step no larger than the result.
        shared = int(gcd(np.int64(result), np.int64(taken + 1)))
        result = _exact_product(result // shared, (n - taken) // ((taken + 1) // shared))
    return result


def round_to_digits(a: Any, digits: Any) -> Any:
    if digits >= 0:
        return a
    scale = 10.0 ** -machine.cast(digits, PY_INT)
    return a.dtype.type(np.rint(np.float64(a) / scale) * scale)


def truncate(real: Any, target: Any) -> Any:
    """Convert a float as x86 does: what does not fit becomes the lowest signed value."""
    top = machine.like(real, 1 << (machine.bit_width(target) - 2)) * 2
    lowest = machine.like(target, -1 << (machine.bit_width(target) - 1))
    if machine.is_signed(target):
        inside = abs(real) < top
        return machine.select(inside, machine.cast(machine.select(inside, real, machine.like(real, 0)), target), lowest)
    if real >= top:
        return machine.cast(truncate(real - top, np.int64), target) ^ lowest
    return machine.cast(truncate(real, np.int64), target)


def whole_part(real: Any) -> Any:
    """Python's `int` of a float."""
    real = real.dtype.type(real)  # A Python float would be rounded to the limits' type.
    if not (real >= np.float32(-(2.0**63))) & (real < np.float32(2.0**63)):
        if real != real:
            raise ValueError("cannot convert float NaN to integer")
        raise OverflowError("cannot convert float to a 64-bit integer: it is too large")
    return machine.cast(real, PY_INT)


def rounding_excess(bits: Any, nearest: Any) -> Any:
    """Return the sign of an integer minus its nearest float, given the integer's low 64 bits."""
    size = machine.cast(machine.select(abs(nearest) < 2.0**64, abs(nearest), machine.like(nearest, 0)), np.uint64)
    return np.int8(sign(np.int64(bits - machine.select(nearest < 0, -size, size))))


def swap_bytes(bits: Any) -> Any:
    swapped = machine.like(bits, 0)
    for _ in range(machine.bit_width(bits) // 8):
        swapped = (swapped << 8) | (bits & 0xFF)
        bits >>= 8
    return swapped
