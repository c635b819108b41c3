"""Complex arithmetic over pairs of floats. Operands share one type, complex64 or complex128."""

import math
from typing import Any

import numpy as np

from .. import machine
from ..machine import make_complex


def add(a: Any, b: Any) -> Any:
    return make_complex(a.real + b.real, a.imag + b.imag)


def subtract(a: Any, b: Any) -> Any:
    return make_complex(a.real - b.real, a.imag - b.imag)


def multiply(a: Any, b: Any) -> Any:
    return make_complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def divide(a: Any, b: Any) -> Any:
    """Smith's method, which does not overflow on the way."""
    if abs(b.real) >= abs(b.imag):
        if b.real == 0:
            return make_complex(a.real / abs(b.real), a.imag / abs(b.imag))
        ratio = b.imag / b.real
        scale = 1 / (b.real + b.imag * ratio)
        return make_complex((a.real + a.imag * ratio) * scale, (a.imag - a.real * ratio) * scale)
    ratio = b.real / b.imag
    scale = 1 / (b.imag + b.real * ratio)
    return make_complex((a.real * ratio + a.imag) * scale, (a.imag * ratio - a.real) * scale)


def reciprocal(a: Any) -> Any:
    return 1 / a


def power(base: Any, exponent: Any) -> Any:
    if exponent.imag == 0 and abs(exponent.real) < 100 and exponent.real == np.floor(exponent.real):
        count = int(abs(exponent.real))
        result = make_complex(machine.like(base.real, 1), 0)
        while count:
            if count & 1:
                result *= base
            base *= base
            count >>= 1
        return 1 / result if exponent.real < 0 else result
    return base if base == 0 and exponent.real > 0 else exp(exponent * log(base))


def negative(a: Any) -> Any:
    return make_complex(-a.real, -a.imag)


def conjugate(a: Any) -> Any:
    return make_complex(a.real, -a.imag)


def absolute(a: Any) -> Any:
    return np.hypot(a.real, a.imag)


def sign(a: Any) -> Any:
    return a if a == 0 else make_complex(a.real / abs(a), a.imag / abs(a))


def rint(a: Any) -> Any:
    return make_complex(np.rint(a.real), np.rint(a.imag))


def equal(a: Any, b: Any) -> Any:
    return (a.real == b.real) & (a.imag == b.imag)


def not_equal(a: Any, b: Any) -> Any:
    return ~equal(a, b)


def less(a: Any, b: Any) -> Any:
    return ((a.real < b.real) & (a.imag == a.imag) & (b.imag == b.imag)) | ((a.real == b.real) & (a.imag < b.imag))


def less_equal(a: Any, b: Any) -> Any:
    return less(a, b) | equal(a, b)


def minimum(a: Any, b: Any) -> Any:
    return machine.select(less_equal(a, b) | isnan(a), a, b)


def maximum(a: Any, b: Any) -> Any:
    return machine.select(less_equal(b, a) | isnan(a), a, b)


def isnan(a: Any) -> Any:
    return np.isnan(a.real) | np.isnan(a.imag)


def isinf(a: Any) -> Any:
    return np.isinf(a.real) | np.isinf(a.imag)


def isfinite(a: Any) -> Any:
    return np.isfinite(a.real) & np.isfinite(a.imag)


def angle(a: Any) -> Any:
    return np.arctan2(a.imag, a.real)


def exp(a: Any) -> Any:
    scale = np.exp(a.real)
    return make_complex(scale * np.cos(a.imag), machine.select(a.imag == 0, a.imag, scale * np.sin(a.imag)))


def log(a: Any) -> Any:
    return make_complex(np.log(abs(a)), angle(a))


def exp2(a: Any) -> Any:
    return exp(a * math.log(2))


def log2(a: Any) -> Any:
    return log(a) / math.log(2)


def log10(a: Any) -> Any:
    return log(a) / math.log(10)


def log1p(a: Any) -> Any:
    return log(a + 1)


def tanh(a: Any) -> Any:
    # Past this the quotient is 1 to the last bit, and soon its terms overflow.
    return make_complex(np.sign(a.real), 0) if abs(a.real) > 20 else sinh(a) / cosh(a)


def tan(a: Any) -> Any:
    turned = tanh(make_complex(-a.imag, a.real))
    return make_complex(turned.imag, -turned.real)


def fmin(a: Any, b: Any) -> Any:
    return machine.select(less_equal(a, b) | isnan(b), a, b)


def fmax(a: Any, b: Any) -> Any:
    return machine.select(less_equal(b, a) | isnan(b), a, b)


def sqrt(a: Any) -> Any:
    if a == 0:
        return make_complex(abs(a.real), a.imag)
    large = np.sqrt(abs(a.real) / 2 + abs(a) / 2)
    small = abs(a.imag) / (2 * large)
    if a.real >= 0:
        return make_complex(large, np.copysign(small, a.imag))
    return make_complex(small, np.copysign(large, a.imag))


def sin(a: Any) -> Any:
    return make_complex(np.sin(a.real) * np.cosh(a.imag), np.cos(a.real) * np.sinh(a.imag))


def cos(a: Any) -> Any:
    return make_complex(np.cos(a.real) * np.cosh(a.imag), -np.sin(a.real) * np.sinh(a.imag))


def sinh(a: Any) -> Any:
    return make_complex(np.sinh(a.real) * np.cos(a.imag), np.cosh(a.real) * np.sin(a.imag))


def cosh(a: Any) -> Any:
    return make_complex(np.cosh(a.real) * np.cos(a.imag), np.sinh(a.real) * np.sin(a.imag))
