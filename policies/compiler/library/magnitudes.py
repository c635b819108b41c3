"""Functions of Python's integers that are worked out on their magnitudes, which a uint64 always holds."""

from typing import Any

import numpy as np

from .. import machine
from . import integers


@machine.exact
def _of(a: Any) -> Any:
    return np.uint64(abs(a))


@machine.exact
def _like(magnitude: Any, a: Any, b: Any) -> Any:
    """Return a Python integer that is stored as a uint64 only if `a` or `b` is."""
    return int(magnitude) if a.dtype.kind == "u" or b.dtype.kind == "u" else int(np.int64(int(magnitude)))


@machine.exact
def gcd(a: Any, b: Any) -> Any:
    return _like(integers.gcd(_of(a), _of(b)), a, b)


@machine.exact
def lcm(a: Any, b: Any) -> Any:
    return _like(_of(a) // integers.gcd(_of(a), _of(b)), a, b) * abs(b)


def bit_count(a: Any) -> Any:
    return int(integers.bit_count(_of(a)))


def bit_length(a: Any) -> Any:
    bits = _of(a)
    for distance in range(6):
        bits |= bits >> (1 << distance)
    return int(integers.bit_count(bits))


@machine.exact
def modular_power(base: Any, exponent: Any, modulus: Any) -> Any:
    if exponent < 0 or modulus <= 0:
        raise ValueError("pow() with a modulus needs an exponent of 0 or more, and a positive modulus")
    result = integers.modular_power(np.uint64(base % modulus), np.uint64(exponent), np.uint64(modulus))
    return _like(result, modulus, modulus)
