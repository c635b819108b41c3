"""Python's built-in functions that are simplest to state in Python."""

from typing import Any

import numpy as np

from .. import machine


def range_length(start: int, stop: int, step: int) -> int:
    if step == 1:
        return machine.select(start < stop, stop - start, 0)
    if step == 0:
        raise ValueError("range() arg 3 must not be zero")
    if step > 0:
        return (stop - start - 1) // step + 1 if start < stop else 0
    return (start - stop - 1) // -step + 1 if stop < start else 0


def range_contains(start: int, step: int, length: int, value: Any) -> bool:
    if value.dtype.kind == "f" and not (abs(value) < 2.0**63 and value == np.floor(value)):
        return False
    steps, rest = divmod(int(value) - start, step)
    return rest == 0 and 0 <= steps < length


def choose(condition: Any, chosen: Any, otherwise: Any) -> Any:
    return chosen if condition else otherwise


def clip(value: Any, low: Any = None, high: Any = None) -> Any:
    if low is not None:
        value = np.maximum(value, low)
    return value if high is None else np.minimum(value, high)


def fold(combine: Any, items: Any, start: Any) -> Any:
    for item in items:
        start = combine(start, item)
    return start


def contains(items: Any, wanted: Any) -> bool:
    for item in items:  # noqa: SIM110 (kernels have no generators)
        if item == wanted:
            return True
    return False


def item_if(items: Any, position: int, wanted: bool) -> Any:
    return items[position] if wanted else None
