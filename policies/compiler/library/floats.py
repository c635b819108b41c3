"""Float operations that are not one C function. Operands share one type, float32 or float64."""

import math
from typing import Any

import numpy as np

from .. import machine


def _divmod(a: Any, b: Any) -> Any:
    rest = np.fmod(a, b)
    if b == 0:
        return a / b, rest
    exact = (a - rest) / b
    if rest == 0:
        rest = np.copysign(rest, b)
    elif (b < 0) != (rest < 0):
        rest += b
        exact -= 1
    if exact == 0:
        return np.copysign(exact, a / b), rest
    # The division above is off by an ulp at most, so snap to the nearest whole number.
    quotient = np.floor(exact)
    return machine.select(exact - quotient > 0.5, quotient + 1, quotient), rest


def floor_divide(a: Any, b: Any) -> Any:
    return _divmod(a, b)[0]


def remainder(a: Any, b: Any) -> Any:
    return _divmod(a, b)[1]


def minimum(a: Any, b: Any) -> Any:
    return machine.select((a < b) | (a != a), a, b)


def maximum(a: Any, b: Any) -> Any:
    return machine.select((a > b) | (a != a), a, b)


def fmin(a: Any, b: Any) -> Any:
    return machine.select((a < b) | (b != b), a, b)


def fmax(a: Any, b: Any) -> Any:
    return machine.select((a > b) | (b != b), a, b)


def sign(a: Any) -> Any:
    return machine.select(a != a, a, machine.cast(a > 0, a) - machine.cast(a < 0, a))


def heaviside(a: Any, at_zero: Any) -> Any:
    return machine.select(a == 0, at_zero, machine.select(a != a, a, machine.cast(a > 0, a)))


def isnan(a: Any) -> Any:
    return a != a


def isinf(a: Any) -> Any:
    return abs(a) == math.inf


def isfinite(a: Any) -> Any:
    return abs(a) < math.inf


def signbit(a: Any) -> Any:
    return np.copysign(machine.like(a, 1), a) < 0


def reciprocal(a: Any) -> Any:
    return 1 / a


def degrees(a: Any) -> Any:
    return a * (machine.like(a, 180) / math.pi)


def radians(a: Any) -> Any:
    return a * (machine.like(a, math.pi) / 180)


def logaddexp(a: Any, b: Any) -> Any:
    if a == b:
        return a + 0.6931471805599453
    return maximum(a, b) + np.log1p(np.exp(-abs(a - b)))


def logaddexp2(a: Any, b: Any) -> Any:
    if a == b:
        return a + 1
    return maximum(a, b) + 1.4426950408889634 * np.log1p(np.exp2(-abs(a - b)))


def round_to_digits(a: Any, digits: Any) -> Any:
    scale = 10.0
    for _ in range(min(abs(int(digits)), 400) - 1):
        scale *= 10
    if digits == 0:
        return np.rint(a)
    return np.rint(a * scale) / scale if digits > 0 else np.rint(a / scale) * scale


def logarithm(a: Any, base: Any) -> Any:
    return math.log(a) / math.log(base)


def modf(a: Any) -> Any:
    whole = np.trunc(a)
    return np.copysign(machine.select(isinf(a), machine.like(a, 0), a - whole), a), whole


def _two_to(power: int) -> Any:
    """From its bits, because a device without float64 has no `exp2` of that width."""
    bits = machine.shift_left(power + 1023, 52) if power > -1023 else machine.shift_left(1, power + 1074)
    return machine.bitcast(bits, np.float64)


def ldexp(a: Any, exponent: Any) -> Any:
    # Three factors reach every result, and the exact ones come first, so that only the last rounds.
    count = max(-2200, min(int(exponent), 2200))
    last = max(-1074, min(count, 1023))
    first = (count - last) // 2
    return a.dtype.type(np.float64(a) * _two_to(first) * _two_to(count - last - first) * _two_to(last))


def frexp(a: Any) -> Any:
    if a == 0 or not isfinite(a):
        return a, 0
    exponent = int(machine.cast(np.floor(np.log2(abs(a))), np.int64)) + 1
    fraction = ldexp(a, -exponent)
    # Near a power of two the logarithm may be off either way.
    if abs(fraction) >= 1:
        return fraction / 2, exponent + 1
    return (fraction * 2, exponent - 1) if abs(fraction) < 0.5 else (fraction, exponent)


def isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> bool:
    a, b = a * 1.0, b * 1.0
    gap = abs(a - b)
    return bool(a == b or (gap < math.inf and (gap <= rel_tol * max(abs(a), abs(b)) or gap <= abs_tol)))


def is_close_to(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    """`np.isclose`, which unlike `math.isclose` measures against `b` alone."""
    reference = b * 1.0
    near = (abs(a - reference) <= atol + rtol * abs(reference)) & np.isfinite(b)
    return near | (a == b) | (np.isnan(a) & np.isnan(b) & equal_nan)


def nan_to_num(a: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if a.dtype.kind != "f":
        return a
    if a == math.inf:
        return a.dtype.type(np.finfo(a.dtype).max if posinf is None else posinf)
    if a == -math.inf:
        return a.dtype.type(np.finfo(a.dtype).min if neginf is None else neginf)
    return a.dtype.type(nan if a != a else a)


def isposinf(a: Any) -> Any:
    return np.equal(a, math.inf)


def isneginf(a: Any) -> Any:
    return np.equal(a, -math.inf)


def sinc(a: Any) -> Any:
    angle = math.pi * a
    return np.sin(angle) / angle if angle else angle + 1


def spacing(a: Any) -> Any:
    return np.nextafter(a, -math.inf if a < 0 else math.inf) - a


def ulp(a: Any) -> Any:
    size = abs(a)
    if not isfinite(size):
        return size
    above = np.nextafter(size, math.inf)
    return above - size if isfinite(above) else size - np.nextafter(size, 0)


def fsum(items: Any) -> Any:
    """Neumaier's compensated sum, which is as accurate as a sum carried in twice the precision."""
    total = lost = 0.0
    for item in items:
        term = float(item)
        rounded = total + term
        lost += (total - rounded) + term if abs(total) >= abs(term) else (term - rounded) + total
        total = rounded
    return total + lost if math.isfinite(total) else total


def is_integer(a: Any) -> bool:
    return bool(np.isfinite(a) and a == np.floor(a))
