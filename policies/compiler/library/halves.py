"""float16 by integer arithmetic, which every device has. In registers a float16 is a float32 of equal value."""

from typing import Any

import numpy as np

from .. import machine
from . import bfloats

_INFINITY = 0x7F800000
_SMALLEST_NORMAL = 0x38800000
_EXPONENT_GAP = (127 - 15) << 23


def narrow_to_odd(double: Any) -> Any:
    """Return a float32 that rounds to the same 16-bit float as `double`: an inexact one gets its last bit set."""
    single = np.float32(double)
    bits = machine.bitcast(single, np.uint32)
    toward_zero = bits - (abs(single) > abs(double))
    return machine.bitcast(machine.select((single == double) | (double != double), bits, toward_zero | 1), np.float32)


def round_to_half(single: Any) -> Any:
    magnitude = abs(single)
    # Adding 2**13 times its leading bit pushes a number's extra bits off the end, rounding to even.
    leading = np.maximum(machine.bitcast(magnitude, np.uint32) & _INFINITY, _SMALLEST_NORMAL)
    lever = machine.bitcast(np.minimum(leading, 0x47800000) + (13 << 23), np.float32)
    rounded = (magnitude + lever) - lever
    return np.copysign(machine.select(rounded > 65504, np.float32(np.inf), rounded), single)


def to_bits(single: Any) -> Any:
    bits = machine.bitcast(single, np.uint32)
    magnitude = bits & 0x7FFFFFFF
    subnormal = machine.bitcast(abs(single) + 0.5, np.uint32) & 0x3FF
    special = 0x7C00 | ((magnitude >> 13) & 0x3FF)
    normal = machine.select(magnitude >= _INFINITY, special, (magnitude - _EXPONENT_GAP) >> 13)
    return np.uint16(machine.select(magnitude < _SMALLEST_NORMAL, subnormal, normal) | ((bits >> 16) & 0x8000))


def from_bits(half: Any) -> Any:
    magnitude = np.uint32(half & 0x7FFF)
    subnormal = machine.bitcast(np.float32(magnitude) * 2.0**-24, np.uint32)
    normal = machine.select(magnitude >= 0x7C00, (magnitude << 13) | _INFINITY, (magnitude << 13) + _EXPONENT_GAP)
    bits = machine.select(magnitude < 0x400, subnormal, normal) | (np.uint32(half & 0x8000) << 16)
    return machine.bitcast(bits, np.float32)


def bits_of(half: Any) -> Any:
    """For a float16 or a bfloat16."""
    return to_bits(np.float32(half)) if half.dtype == np.float16 else bfloats.to_bits(np.float32(half))


def nextafter(half: Any, toward: Any) -> Any:
    """For a float16 or a bfloat16. The result is in a float32."""
    if half == toward or half != half or toward != toward:
        return np.float32(toward if half == half else half)
    bits = bits_of(half) + 1 if (half < toward) == (half > 0) else bits_of(half) - 1
    if half == 0:
        bits = bits_of(toward) & 0x8000 | 1
    return from_bits(bits) if half.dtype == np.float16 else bfloats.from_bits(bits)
