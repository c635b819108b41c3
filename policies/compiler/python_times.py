"""The times of Python and pandas, as NumPy's."""

import datetime
from typing import Any, NamedTuple

import numpy as np

from .types import AWARE, NAIVE

CLASSES = (datetime.date, datetime.timedelta)
NOT_A_TIME = np.datetime64("NaT", "Y")
"""In the coarsest unit, so that it takes the unit of whatever it meets."""
_SECOND, _MICROSECOND = datetime.timedelta(seconds=1), datetime.timedelta(microseconds=1)


class Time(NamedTuple):
    value: Any
    """A NumPy scalar, in UTC if it had a time zone."""
    zone: str
    """As for `Scalar`."""


def in_numpy(time: Any) -> Time:
    if time != time:  # pandas' NaT has no unit of its own, and goes with any zone.
        return Time(NOT_A_TIME, "")
    offset = time.utcoffset() if isinstance(time, datetime.datetime) else None
    zone = NAIVE if offset is None else AWARE
    if hasattr(time, "asm8"):  # pandas has nanoseconds.
        return Time(time.asm8, zone)
    if isinstance(time, datetime.timedelta):
        return Time(_span(time), zone)
    return Time(
        np.datetime64(time) if offset is None else np.datetime64(time.replace(tzinfo=None)) - _span(offset), zone
    )


def _span(span: datetime.timedelta) -> Any:
    if abs(span // _MICROSECOND) < 2**63:
        return np.timedelta64(span // _MICROSECOND, "us")
    if span.microseconds:
        raise OverflowError(f"{span!r} is out of bounds for timedelta64[us]. Use a whole number of seconds.")
    return np.timedelta64(span // _SECOND, "s")


def as_numpy(value: Any) -> Any:
    """Return a time as a NumPy scalar, and anything else as it is."""
    return in_numpy(value).value if isinstance(value, CLASSES) else value
