"""The functions, each for float32 and float64, in the Python that pydpl compiles.

Each is made into a scalar function and into vector ones, which do the same operations and so give the same bits.
The only branches are on `any_lane`.
"""

import math
from typing import Any

import numpy as np

from ....compiler import machine
from ....compiler.machine import like, select, shift_left, shift_right
from . import coefficients as fitted
from .operations import any_lane, bits_of, fma, for_width, fraction_bits, from_bits, look_up, polynomial

# As in `coefficients.py`, each name has a value for float32, then one for float64.
_ROUNDER = (1.5 * 2.0**23, 1.5 * 2.0**52)
"""Adding it rounds a number to a whole one, which is then in the lowest bits of the sum."""
_TABLE_BITS = (5, 4)
_BIAS = (127, 1023)
_SMALLEST_NORMAL = (2.0**-126, 2.0**-1022)
_EXP_IS_NORMAL = (87.0, 708.0)
_EXP_IS_OUT_OF_RANGE = (104.0, 746.0)
_LARGEST_ANGLE = (2.0**18, 2.0**44)
_LARGEST_SUMMAND = (2.0**120, 2.0**1000)
_TANH_IS_ONE = 20.0
_LOG2_E = 1 / math.log(2)


def _nearest_multiple(x: Any, reciprocal: Any, bias: int = 0) -> tuple[Any, Any]:
    """Return the whole number nearest to `x * reciprocal`: as a float, and plus `bias` in an integer's lowest bits."""
    rounder = for_width(x, _ROUNDER) + bias
    shifted = fma(x, reciprocal, rounder)
    return shifted - rounder, bits_of(shifted)


def _less_multiple(x: Any, count: Any, step: Any) -> Any:
    """Return `x - count * sum(step)`."""
    rest = fma(count, -step[0], x)
    return rest if len(step) == 1 else _less_multiple(rest, count, step[1:])


def _doubled(x: Any, times: Any) -> Any:
    """Return `x * 2**times` if that is normal. Only the lowest bits of `times` matter."""
    return from_bits(bits_of(x) + shift_left(times, fraction_bits(x)))


def _exp_by_table(x: Any, correction: Any = None) -> tuple[Any, Any]:
    """Return a fraction and a power of two whose product is `exp(x + correction)`, to little over half an ulp."""
    count, bits = _nearest_multiple(x, _LOG2_E * (1 << for_width(x, _TABLE_BITS)))
    first, second = for_width(x, fitted.TABLE_STEP)
    rest = fma(count, -first, x)
    rest = fma(count, -second, rest) if correction is None else rest + fma(count, -second, correction)
    growth = rest + fma(rest * rest, polynomial(rest, fitted.SHORT_EXP), look_up(bits, fitted.POWER_ERRORS))
    power = look_up(bits, fitted.POWERS)
    return fma(power, growth, power), shift_right(bits, for_width(x, _TABLE_BITS))


def _expm1_by_octaves(x: Any) -> tuple[Any, Any]:
    """Return a growth and a power of two such that `exp(x)` is `(1 + growth) * 2**power`."""
    count, power = _nearest_multiple(x, _LOG2_E)
    rest = _less_multiple(x, count, for_width(x, fitted.OCTAVE))
    return fma(rest * rest, polynomial(rest, fitted.LONG_EXP), rest), power


def _exp_in_pieces(x: Any) -> tuple[Any, Any]:
    if x.dtype == np.float64:
        return _exp_by_table(x)
    growth, power = _expm1_by_octaves(x)
    return 1 + growth, power


def _extreme_exp(x: Any, fraction: Any, power: Any) -> Any:
    """Put the pieces of `exp(x)` together, whether that is normal, subnormal, infinite or NaN."""
    half = select(x < 0, like(power, -64), like(power, 64))
    beyond = select(x < 0, like(x, 0), x * math.inf)
    first = select(abs(x) < for_width(x, _EXP_IS_OUT_OF_RANGE), _doubled(fraction, power - half), beyond)
    return first * _doubled(like(x, 1), half)


def exp(x: Any) -> Any:
    fraction, power = _exp_in_pieces(x)
    if any_lane(~(abs(x) < for_width(x, _EXP_IS_NORMAL))):
        return _extreme_exp(x, fraction, power)
    return _doubled(fraction, power)


def expm1(x: Any) -> Any:
    growth, power = _expm1_by_octaves(x)
    scale = _doubled(like(x, 1), power)
    result = np.copysign(fma(scale, growth, scale - 1), x)
    if any_lane(is_extreme := ~(abs(x) < for_width(x, _EXP_IS_NORMAL))):
        return select(is_extreme, _extreme_exp(x, 1 + growth, power) - 1, result)
    return result


def tanh(x: Any) -> Any:
    """From half of `expm1(2 * x)`. The larger `x`, the less that matters, so one piece of log(2) is enough."""
    size = select(abs(x) > _TANH_IS_ONE, like(x, _TANH_IS_ONE), abs(x))
    count, exponent = _nearest_multiple(size, 2 * _LOG2_E, for_width(x, _BIAS))
    rest = fma(count, -0.5 * for_width(x, fitted.OCTAVE)[0], size)
    scale = from_bits(shift_left(exponent, fraction_bits(x)))
    half = fma(scale, fma(rest * rest, polynomial(rest, fitted.HALF_EXP), rest), fma(scale, 0.5, -0.5))
    return np.copysign(half / (half + 1), x)


def erf(x: Any) -> Any:
    limit = like(x, for_width(x, fitted.ERF_IS_ONE))
    size = select(abs(x) > limit, limit, abs(x))
    fraction, power = _exp_in_pieces(polynomial(size - 1, fitted.FAR_ERF))
    near = fma(size, polynomial(size * size, fitted.NEAR_ERF), size)
    return np.copysign(select(size >= 1, 1 - _doubled(fraction, power), near), x)


def _split(x: Any) -> tuple[Any, Any, Any]:
    """Return the fraction and exponent of a normal `x > 0`, and which interval of the tables the fraction is in.

    The fraction is from about 0.75 to 1.5. The number 1 is inside an interval, so nothing cancels near it.
    """
    width, table_bits = fraction_bits(x), for_width(x, _TABLE_BITS)
    below_one = ((1 << table_bits) + 1) << (width - table_bits - 1)
    moved = bits_of(x) + below_one
    fraction = from_bits((moved & ((1 << width) - 1)) + ((for_width(x, _BIAS) << width) - below_one))
    rounder = like(x, for_width(x, _ROUNDER))
    exponent = from_bits(shift_right(moved, width) | bits_of(rounder)) - (rounder + for_width(x, _BIAS))
    return fraction, exponent, shift_right(moved, width - table_bits)


def _split_any(x: Any) -> tuple[Any, Any, Any]:
    """As `_split`, for a subnormal too."""
    is_subnormal = x < for_width(x, _SMALLEST_NORMAL)
    fraction, exponent, interval = _split(x * select(is_subnormal, like(x, 1 << 60), like(x, 1)))
    return fraction, select(is_subnormal, exponent - 60, exponent), interval


def _is_positive_normal(x: Any) -> Any:
    lowest = bits_of(like(x, for_width(x, _SMALLEST_NORMAL)))
    return bits_of(x) - lowest < bits_of(like(x, math.inf)) - lowest


def _log_of_middle(exponent: Any, interval: Any) -> tuple[Any, Any]:
    """Return the logarithm of the middle of an interval, times `2**exponent`, as an exact part and a small one."""
    first, second = for_width(exponent, fitted.LOG_2)
    exact = fma(exponent, first, look_up(interval, fitted.LOGS))
    return exact, fma(exponent, second, look_up(interval, fitted.LOG_ERRORS))


def _log_from(rest: Any, exponent: Any, interval: Any) -> Any:
    """Return the logarithm of `1 + rest` times the middle of an interval."""
    exact, small = _log_of_middle(exponent, interval)
    return exact + (rest + fma(rest * rest, polynomial(rest, fitted.SHORT_LOG), small))


def _log_of_pieces(fraction: Any, exponent: Any, interval: Any) -> Any:
    return _log_from(fma(fraction, look_up(interval, fitted.RECIPROCALS), -1), exponent, interval)


def _or_special_log(x: Any, ordinary: Any) -> Any:
    special = select(x == 0, like(x, -math.inf), select(x < 0, like(x, math.nan), x))
    return select((x > 0) & (x < math.inf), ordinary, special)


def _any_log(x: Any) -> Any:
    return _or_special_log(x, _log_of_pieces(*_split_any(x)))


def log(x: Any) -> Any:
    return _any_log(x) if any_lane(~_is_positive_normal(x)) else _log_of_pieces(*_split(x))


def log1p(x: Any) -> Any:
    rounded = 1 + x
    _, exponent, interval = _split(rounded)
    power = bits_of(exponent + for_width(x, _ROUNDER))
    scale = from_bits(bits_of(look_up(interval, fitted.RECIPROCALS)) - shift_left(power, fraction_bits(x)))
    result = np.copysign(_log_from(fma(x, scale, scale - 1), exponent, interval), x)
    if any_lane(is_extreme := ~((x > -1) & (x < for_width(x, _LARGEST_SUMMAND)))):
        return select(is_extreme, _any_log(rounded), result)
    return result


def _long_log(fraction: Any, exponent: Any, interval: Any) -> tuple[Any, Any]:
    """Return a logarithm and the error in it. What each large step rounds away is gathered in `small`."""
    reciprocal = look_up(interval, fitted.RECIPROCALS)
    ratio = fraction * reciprocal
    lost = fma(fraction, reciprocal, -ratio)
    rest = ratio - 1
    square, half = rest * rest, -0.5 * rest
    lost = fma(-rest, lost, lost)
    exact, small = _log_of_middle(exponent, interval)
    small += fma(lost, square, lost)
    linear = exact + rest
    small += (exact - linear) + rest
    quadratic = fma(half, rest, linear)
    small = fma(square * rest, polynomial(rest, fitted.LONG_LOG), small) + fma(half, rest, linear - quadratic)
    total = quadratic + small
    return total, (quadratic - total) + small


def _power_in_pieces(y: Any, logarithm: Any, error: Any) -> tuple[Any, Any]:
    product = y * logarithm
    return _exp_by_table(product, fma(y, error, fma(y, logarithm, -product)))


def _any_pow(x: Any, y: Any) -> Any:
    size = abs(x)
    logarithm, error = _long_log(*_split_any(size))
    result = _extreme_exp(y * _or_special_log(size, logarithm), *_power_in_pieces(y, logarithm, error))
    is_whole, half = np.trunc(y) == y, 0.5 * y
    result = select(is_whole & (np.trunc(half) != half), np.copysign(result, x), result)
    # Which of two NaNs an instruction keeps is up to LLVM, so neither is kept.
    result = select(((x < 0) & (size < math.inf) & ~is_whole) | (result != result), like(x, math.nan), result)
    return select((y == 0) | (x == 1) | ((size == 1) & (abs(y) == math.inf)), like(x, 1), result)


def pow(x: Any, y: Any) -> Any:
    if any_lane(~_is_positive_normal(x)):
        return _any_pow(x, y)
    logarithm, error = _long_log(*_split(x))
    if any_lane(~(abs(y * logarithm) < for_width(x, _EXP_IS_NORMAL))):
        return _any_pow(x, y)
    return _doubled(*_power_in_pieces(y, logarithm, error))


def _sine_after(size: Any, right_angles: int) -> Any:
    """Return the sine of `size >= 0` plus some right angles."""
    count, quadrant = _nearest_multiple(size, 2 / math.pi)
    rest = _less_multiple(size, count, for_width(size, fitted.RIGHT_ANGLE))
    square, quadrant = rest * rest, quadrant + right_angles
    sine = fma(rest * square, polynomial(square, fitted.SINE), rest)
    cosine = fma(square, polynomial(square, fitted.COSINE), 1)
    sign = shift_left(quadrant & 2, machine.bit_width(size) - 2)
    return from_bits(bits_of(select((quadrant & 1) == 0, sine, cosine)) ^ sign)


@machine.rare
def _by_c_library(function: Any, x: Any) -> Any:
    """It reduces a huge angle with as many digits of pi as that takes."""
    return function(x)


def sin(x: Any) -> Any:
    result = from_bits(bits_of(_sine_after(abs(x), 0)) ^ (bits_of(x) & bits_of(like(x, -0.0))))
    if any_lane(is_huge := abs(x) > for_width(x, _LARGEST_ANGLE)):
        return select(is_huge, _by_c_library(np.sin, x), result)
    return result


def cos(x: Any) -> Any:
    result = _sine_after(abs(x), 1)
    if any_lane(is_huge := abs(x) > for_width(x, _LARGEST_ANGLE)):
        return select(is_huge, _by_c_library(np.cos, x), result)
    return result
