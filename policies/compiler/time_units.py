"""Changes the unit of a time: exactly, or with an error. NumPy's casts wrap around and drop the rest silently."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

_DAY = 86_400 * 10**18
_TICKS = {"Y": 12, "M": 1, "W": 7 * _DAY, "D": _DAY, "h": _DAY // 24, "m": _DAY // 1440}
_TICKS |= {unit: 1000**power for power, unit in enumerate(("as", "fs", "ps", "ns", "us", "ms", "s"))}
"""In months for the calendar's units, and in attoseconds for the others."""


def is_calendar(dtype: np.dtype[Any]) -> bool:
    return np.datetime_data(dtype)[0] in ("Y", "M")


def is_generic(dtype: np.dtype[Any]) -> bool:
    return np.datetime_data(dtype)[0] == "generic"


def ratio(source: np.dtype[Any], target: np.dtype[Any]) -> tuple[int, int]:
    """Return a tick of `source` as a fraction of one of `target`. Both or neither must be the calendar's."""
    above, below = (count * _TICKS[unit] for unit, count in map(np.datetime_data, (source, target)))
    return above // math.gcd(above, below), below // math.gcd(above, below)


def converted(times: Any, dtype: np.dtype[Any]) -> Any:
    """Cast a NumPy array or scalar. If it holds times and gets another unit, each must stay the same time."""
    result = times.astype(dtype)
    if times.dtype.kind not in "mM" or result.dtype.kind not in "mM" or is_generic(times.dtype):
        return result
    changed = (result.astype(times.dtype) != times) & ~np.isnat(times)
    if not changed.any():
        return result
    first = np.asarray(times)[changed][0]
    if np.can_cast(times.dtype, dtype, "safe"):
        raise OverflowError(f"{first} is out of bounds for {dtype}. Use a coarser unit.")
    raise ValueError(f"{first} is not a whole number of the units of {dtype}. Round it, or use a finer unit.")


def cast(times: Any, dtype: np.dtype[Any]) -> Any:
    """As `astype`, which cuts a time to a coarser unit. In a finer one it raises where NumPy would wrap."""
    return converted(times, dtype) if np.can_cast(times.dtype, dtype, "safe") else times.astype(dtype)


def in_one_unit(times: Sequence[Any]) -> list[Any]:
    """Convert NumPy arrays or scalars to their finest unit or, if one overflows that, to another that holds all."""
    dtypes = {each.dtype for each in times}
    finest = functools.reduce(np.promote_types, dtypes)
    try:
        return [converted(each, finest) for each in times]
    except OverflowError:
        # The finest first, so that a result is as fine as it can be.
        for dtype in sorted(dtypes - {finest}, key=lambda each: sum(np.can_cast(each, other) for other in dtypes)):
            try:
                return [converted(each, dtype) for each in times]
            except (OverflowError, ValueError):
                continue
        raise


def even_edges(element: np.dtype[Any], bins: int, low: Any, high: Any) -> Any:
    """Return the edges of equal bins of times. One that lies between two ticks moves up to the next."""
    if not all(getattr(each, "dtype", np.dtype(int)).kind == element.kind for each in (low, high)):
        raise TypeError(f"`range` must be two times like the elements, which are {element}.")
    low, high, _ = in_one_unit([low, high, np.zeros((), element)[()]])
    if not low <= high:
        raise ValueError(f"The bins would run from {low} to {high}. Pass a `range` that ascends, with no NaT.")
    first, last = int(low.astype(np.int64)), int(high.astype(np.int64))
    # As in NumPy, a lone value is put in the middle.
    inner = [first - (first - last) * k // bins if first < last else first + (2 * k > bins) for k in range(1, bins)]
    return np.array([first, *inner, max([last, *inner[-1:]])], np.int64).view(low.dtype)
