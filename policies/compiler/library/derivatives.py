"""Derivatives of the C functions, and of the library functions whose own code would give wrong ones.

A rule takes the gradient `g` of a result, the result `y`, and the arguments. It returns a gradient for each argument,
or for the leading ones. At kinks they are PyTorch's. The gradient of a complex number is those of its two parts.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import machine
from . import bfloats, complexes, decimals, floats, halves, linear, sequences

Rule = Callable[..., tuple[Any, ...]]
_LN_2, _LN_10, _TWO_BY_ROOT_PI = math.log(2), math.log(10), 2 / math.sqrt(math.pi)


def _only_if(condition: Any, gradient: Any) -> Any:
    return machine.select(condition, gradient, machine.blank(gradient))


def unchanged(g: Any, y: Any, x: Any) -> Any:
    return (g,)


def _digamma(x: Any) -> Any:
    """By reflection and recurrence up to 10, and from there by the asymptotic series."""
    total = machine.blank(x)
    if x <= 0:
        total, x = -math.pi / np.tan(math.pi * (x - np.floor(x))), 1 - x
    while x < 10:
        total, x = total - 1 / x, x + 1
    z = 1 / (x * x)
    tail = z * (1 / 12 - z * (1 / 120 - z * (1 / 252 - z * (1 / 240 - z * (1 / 132 - z * (691 / 32760 - z / 12))))))
    return total + np.log(x) - 0.5 / x - tail


def _power(g: Any, y: Any, base: Any, exponent: Any) -> Any:
    of_base = _only_if(exponent != 0, g * exponent * base ** (exponent - 1))
    return of_base, _only_if((base != 0) | (exponent < 0), g * y * np.log(base))


def _maximum(g: Any, y: Any, a: Any, b: Any) -> Any:
    share = machine.select(a == b, g / 2, g)
    return _only_if(~(a < b), share), _only_if(~(a > b), share)


def _to_first_if(condition: Any, g: Any) -> Any:
    return _only_if(condition, g), _only_if(~condition, g)


def _shared_out(g: Any, a: Any, b: Any, scale: Any) -> Any:
    """For the logarithm of a sum of powers. Equal infinities get half each."""
    smaller = machine.select(a == b, machine.like(a, 1), np.exp(-abs(a - b) * scale))
    most = g / (1 + smaller)
    return machine.select(a > b, (most, most * smaller), (most * smaller, most))


def _clip(g: Any, y: Any, value: Any, low: Any, high: Any) -> Any:
    """A value that equals a limit gets all of the gradient."""
    is_low = False if low is None else value < low
    is_high = False if high is None else y < value or (is_low and y < low)
    return _only_if(not (is_low or is_high), g), _only_if(is_low and not is_high, g), _only_if(is_high, g)


def _complex_power(g: Any, y: Any, base: Any, exponent: Any) -> Any:
    of_base = _only_if(exponent != 0, g * np.conjugate(exponent * base ** (exponent - 1)))
    return of_base, _only_if(base != 0, g * np.conjugate(y * np.log(base)))


OF_C_FUNCTIONS: dict[str, Rule] = {
    "sqrt": lambda g, y, x: (g / (2 * y),),
    "cbrt": lambda g, y, x: (g / (3 * y * y),),
    "exp": lambda g, y, x: (g * y,),
    "exp2": lambda g, y, x: (g * y * _LN_2,),
    "expm1": lambda g, y, x: (g * (y + 1),),
    "log": lambda g, y, x: (g / x,),
    "log2": lambda g, y, x: (g / (x * _LN_2),),
    "log10": lambda g, y, x: (g / (x * _LN_10),),
    "log1p": lambda g, y, x: (g / (x + 1),),
    "fabs": lambda g, y, x: (g * np.sign(x),),
    "sin": lambda g, y, x: (g * np.cos(x),),
    "cos": lambda g, y, x: (-g * np.sin(x),),
    "tan": lambda g, y, x: (g * (1 + y * y),),
    "sinh": lambda g, y, x: (g * np.cosh(x),),
    "cosh": lambda g, y, x: (g * np.sinh(x),),
    "tanh": lambda g, y, x: (g * (1 - y * y),),
    "asin": lambda g, y, x: (g / np.sqrt(1 - x * x),),
    "acos": lambda g, y, x: (-g / np.sqrt(1 - x * x),),
    "atan": lambda g, y, x: (g / (1 + x * x),),
    "asinh": lambda g, y, x: (g / np.sqrt(x * x + 1),),
    "acosh": lambda g, y, x: (g / np.sqrt(x * x - 1),),
    "atanh": lambda g, y, x: (g / (1 - x * x),),
    "erf": lambda g, y, x: (g * _TWO_BY_ROOT_PI * np.exp(-x * x),),
    "erfc": lambda g, y, x: (-g * _TWO_BY_ROOT_PI * np.exp(-x * x),),
    "lgamma": lambda g, y, x: (g * _digamma(x),),
    "tgamma": lambda g, y, x: (g * y * _digamma(x),),
    "pow": _power,
    "atan2": lambda g, y, a, b: _only_if((a != 0) | (b != 0), (g * b / (a * a + b * b), -g * a / (a * a + b * b))),
    "hypot": lambda g, y, a, b: _only_if(y != 0, (g * (a / y), g * (b / y))),
    "fmod": lambda g, y, a, b: (g, -g * np.rint((a - y) / b)),
    "remainder": lambda g, y, a, b: (g, -g * np.rint((a - y) / b)),
    "copysign": lambda g, y, a, b: (g * np.sign(a) * np.sign(y),),
    "nextafter": lambda g, y, a, b: (g,),
}

OF_LIBRARY: dict[Any, Rule] = {
    floats.maximum: _maximum,
    floats.minimum: lambda g, y, a, b: _maximum(g, y, b, a),
    floats.fmax: lambda g, y, a, b: _to_first_if((a >= b) | (b != b), g),
    floats.fmin: lambda g, y, a, b: _to_first_if((a <= b) | (b != b), g),
    floats.logaddexp: lambda g, y, a, b: _shared_out(g, a, b, 1),
    floats.logaddexp2: lambda g, y, a, b: _shared_out(g, a, b, _LN_2),
    floats.remainder: OF_C_FUNCTIONS["fmod"],
    floats.modf: lambda g, y, x: (g[0],),
    floats.sinc: lambda g, y, x: (_only_if(x != 0, g * (np.cos(math.pi * x) - y) / x),),
    linear.length_from: lambda g, y, x: (_only_if(y != 0, g / (2 * y)),),
    sequences.clip: _clip,
    complexes.exp: lambda g, y, z: (g * np.conjugate(y),),
    complexes.sqrt: lambda g, y, z: (g / np.conjugate(2 * y),),
    complexes.power: _complex_power,
    complexes.sign: lambda g, y, z: (_only_if(z != 0, 1j * y * ((g * np.conjugate(y)).imag / abs(z))),),
    **dict.fromkeys((halves.narrow_to_odd, halves.round_to_half, bfloats.round_to_half), unchanged),
    **dict.fromkeys((halves.from_bits, bfloats.from_bits), unchanged),
    halves.nextafter: OF_C_FUNCTIONS["nextafter"],
}

FLAT = {
    *("floor", "ceil", "trunc", "rint"),
    *(floats.floor_divide, floats.round_to_digits, floats.spacing, floats.ulp, decimals.round_float),
}
"""The functions, of either kind, whose derivative is 0 wherever they have one."""
