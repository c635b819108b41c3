"""`round(x, digits)` of Python's numbers, which rounds the exact value. NumPy's rounds a product that was rounded."""

import math
from typing import Any

import numpy as np

from .. import machine
from .floats import ldexp


@machine.exact
def round_integer(a: Any, digits: int) -> Any:
    if digits >= 0:
        return a
    if digits < -19:
        return a - a
    scale = 10**-digits
    quotient, rest = divmod(a, scale)
    is_up = rest > scale - rest or (rest == scale - rest and quotient % 2 == 1)
    return a + (scale - rest) if is_up else a - rest


def _halves(a: Any) -> Any:
    """Split a float in two, whose products with other such halves are exact."""
    spread = a * (2.0**27 + 1)
    high = spread - (spread - a)
    return high, a - high


def _exact_product(a: Any, b: Any) -> Any:
    """Return the rounded product, and what the rounding left out."""
    (a_high, a_low), (b_high, b_low), product = _halves(a), _halves(b), a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _times(a: Any, high: Any, low: Any) -> Any:
    """Multiply by `high + low`. The result is also such a pair, with twice a float's precision."""
    product, error = _exact_product(a, high)
    return _pair(product, error + a * low)


def _over(a: Any, high: Any, low: Any) -> Any:
    quotient = a / high
    product, error = _exact_product(quotient, high)
    return _pair(quotient, (a - product - error - quotient * low) / high)


def _pair(large: Any, small: Any) -> Any:
    total = large + small
    return total, small - (total - large)


def round_float(x: float, digits: int) -> float:
    if digits > 323 or not math.isfinite(x):
        return x
    if digits < -308:
        return 0.0 * x
    # Of a power of ten, the twos only move the exponent. The fives are exact as far as any tie can need them.
    high, low = 1.0, 0.0
    for _ in range(max(digits, -digits)):
        high, low = _times(5.0, high, low)
    moved = ldexp(np.float64(abs(x)), digits)
    scaled, error = _times(moved, high, low) if digits >= 0 else _over(moved, high, low)
    if not scaled < 2.0**53:
        return x
    whole = np.rint(scaled)
    if abs(scaled - whole) == 0.5 and error != 0:
        whole = scaled + np.copysign(0.5, error)
    rounded = ldexp((_over(whole, high, low) if digits >= 0 else _times(whole, high, low))[0], -digits)
    if rounded == math.inf:
        raise OverflowError("rounded value too large to represent")
    return float(np.copysign(rounded, x))
