"""datetime64 and timedelta64 arithmetic, on int64 ticks of one unit. NaT is the lowest, and behaves as NaN does."""

from typing import Any

import numpy as np

from .. import machine

NAT = np.int64(-(2**63))
_LATEST = 2**63 - 1
# Counted from March of the year 0, so that a leap day is the last of its year.
_MONTHS_BEFORE_1970 = 1969 * 12 + 10
_DAYS_BEFORE_1970 = 719_468
_DAYS_IN_400_YEARS = 146_097


def isnat(a: Any) -> Any:
    return a == NAT


def isfinite(a: Any) -> Any:
    return a != NAT


def _either_nat(a: Any, b: Any) -> Any:
    return (a == NAT) | (b == NAT)


def _overflow() -> None:
    raise OverflowError("a time is out of bounds for its unit. Use a coarser one, as with astype('datetime64[s]')")


def _side(ticks: Any, factor: Any) -> Any:
    """Return 1 or -1 if the product is above or below every time, and otherwise 0."""
    if factor == 1:
        return np.int64(0)
    most = _LATEST // factor
    return np.int64(ticks > most) - ((ticks < -most) & (ticks != NAT))


def rescale(ticks: Any, numerator: Any, denominator: Any) -> Any:
    if _side(ticks, numerator):
        _overflow()
    return machine.select(ticks == NAT, NAT, ticks * numerator // denominator)


def comparable(a: Any, a_factor: Any, b: Any, b_factor: Any) -> Any:
    """Return ticks that compare as the two products do, even if one of those overflows."""
    a_side, b_side = _side(a, a_factor), _side(b, b_factor)
    if a_factor != 1 and b_factor != 1 and a_side * b_side > 0:
        _overflow()
    ticks = machine.select(a_side != b_side, (a_side, b_side), (a * a_factor, b * b_factor))
    return machine.select(_either_nat(a, b), (NAT, NAT), ticks)


def require_room(a: Any, b: Any, sign: Any) -> None:
    """Raise if `a + sign * b` overflows."""
    total = a + sign * b
    if ~_either_nat(a, b) & (((a ^ total) & (sign * b ^ total) < 0) | (total == NAT)):
        _overflow()


@machine.exact
def with_more(total: int, amount: Any, unit: int) -> int:
    return total + int(amount) * unit


def days_of_months(months: Any) -> Any:
    """Return the first day of a month, both counted from 1970."""
    year, month = divmod(months + _MONTHS_BEFORE_1970, 12)
    days = year * 365 + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5
    return machine.select(months == NAT, NAT, days - _DAYS_BEFORE_1970)


def months_of_days(days: Any) -> Any:
    era, day = divmod(days + _DAYS_BEFORE_1970, _DAYS_IN_400_YEARS)
    year = (day - day // 1460 + day // 36524 - day // 146096) // 365
    month = (5 * (day - (year * 365 + year // 4 - year // 100)) + 2) // 153
    return machine.select(days == NAT, NAT, (era * 400 + year) * 12 + month - _MONTHS_BEFORE_1970)


def add(a: Any, b: Any) -> Any:
    return machine.select(_either_nat(a, b), NAT, a + b)


def subtract(a: Any, b: Any) -> Any:
    return machine.select(_either_nat(a, b), NAT, a - b)


def negative(a: Any) -> Any:
    return -a


def absolute(a: Any) -> Any:
    return abs(a)


def minimum(a: Any, b: Any) -> Any:
    return np.minimum(a, b)


def maximum(a: Any, b: Any) -> Any:
    return machine.select(_either_nat(a, b), NAT, np.maximum(a, b))


def fmin(a: Any, b: Any) -> Any:
    return machine.select(_either_nat(a, b), np.maximum(a, b), np.minimum(a, b))


def fmax(a: Any, b: Any) -> Any:
    return np.maximum(a, b)


def equal(a: Any, b: Any) -> Any:
    return (a == b) & (a != NAT)


def not_equal(a: Any, b: Any) -> Any:
    return ~equal(a, b)


def less(a: Any, b: Any) -> Any:
    return (a < b) & (a != NAT)


def less_equal(a: Any, b: Any) -> Any:
    return (a <= b) & (a != NAT)


def divide(a: Any, b: Any) -> Any:
    return machine.select(_either_nat(a, b), np.float64(np.nan), a / b)


def floor_divide(a: Any, b: Any) -> Any:
    return machine.select(_either_nat(a, b), np.int64(0), a // b)


def remainder(a: Any, b: Any) -> Any:
    return machine.select(_either_nat(a, b) | (b == 0), NAT, a % b)


def scale_up(ticks: Any, factor: Any) -> Any:
    return machine.select(ticks == NAT, NAT, np.int64(ticks * factor))


def scale_down(ticks: Any, divisor: Any) -> Any:
    if ticks == NAT or divisor == 0:
        return NAT
    if divisor.dtype == np.float64:
        return np.int64(ticks / divisor)
    return machine.divide(ticks, divisor)
