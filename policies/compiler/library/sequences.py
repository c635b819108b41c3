"""Python's built-in functions that are simplest to state in Python."""

import math
from typing import Any

import numpy as np

from .. import machine
from ..types import Node


def any_range_length(start: int, stop: int, step: int) -> int:
    """For bounds that may be 2**63 or more apart. No loop lives to tell a longer range from the longest."""
    if step > 0 and start < stop and stop - start < 0:
        return _steps_within(stop - start, step)
    if step < 0 and stop < start and start - stop < 0:
        return _steps_within(start - stop, -step)
    return range_length(start, stop, step)


def _steps_within(wrapped_span: int, step: int) -> int:
    return (
        int(np.int64(min(np.uint64(np.int64(wrapped_span - 1)) // np.uint64(np.int64(step)), np.uint64(2**63 - 2)))) + 1
    )


def range_length(start: int, stop: int, step: int) -> int:
    if step == 1:
        return machine.select(start < stop, stop - start, 0)
    if step == 0:
        raise ValueError("range() arg 3 must not be zero")
    if step > 0:
        return (stop - start - 1) // step + 1 if start < stop else 0
    return (start - stop - 1) // -step + 1 if stop < start else 0


def _clamped(bound: int, extent: int, lowest: int) -> int:
    return max(lowest, min(bound + extent if bound < 0 else bound, extent + lowest))


def slice_span(extent: int, start: int | None, stop: int | None, step: int | None = None) -> tuple[int, int, int]:
    """Return the start, step and length of a slice."""
    stride = 1 if step is None else step
    if stride == 0:
        raise ValueError("slice step cannot be zero")
    low, high = (0, extent) if stride > 0 else (extent - 1, -1)
    first = low if start is None else _clamped(start, extent, -(stride < 0))
    last = high if stop is None else _clamped(stop, extent, -(stride < 0))
    return first, stride, range_length(first, last, stride)


@machine.exact
def extreme(beats: Any, items: Any, key: Any) -> Any:
    if len(items) == 0:
        raise ValueError("min() or max() of an empty sequence")
    best = items[0]
    for item in items:
        if beats(item, best) if key is None else beats(key(item), key(best)):
            best = item
    return best


def has_truth(items: Any, wanted: bool) -> bool:
    for item in items:  # noqa: SIM110 (kernels have no generators)
        if bool(item) == wanted:
            return True
    return False


class Zip(Node):
    """`zip` of two sequences that are not both tuples. `enumerate` is one with a range."""

    left: Any
    right: Any

    def __len__(self) -> int:
        return min(len(self.left), len(self.right))

    def __getitem__(self, position: int) -> Any:
        return self.left[position], self.right[position]


def range_contains(start: int, step: int, length: int, value: Any) -> bool:
    if value.dtype.kind == "f" and value != np.floor(value):
        return False
    if not -(2**63) <= value < 2**63:
        return False
    number = np.int64(value)
    if number < start if step > 0 else number > start:
        return False
    # Unsigned, because the two may be 2**63 or more apart.
    steps, rest = divmod(np.uint64(number - start if step > 0 else start - number), np.uint64(abs(np.int64(step))))
    return bool(rest == 0 and steps < length)


def itself(value: Any) -> Any:
    return value


@machine.exact
def choose(condition: Any, chosen: Any, otherwise: Any) -> Any:
    return chosen if condition else otherwise


@machine.exact
def equality(wanted: bool, left: Any, right: Any) -> Any:
    """`==` if `wanted`, else `!=`, for values that are None on some paths."""
    if left is None or right is None:
        return (left is None and right is None) == wanted
    return left == right if wanted else left != right


def clip(value: Any, low: Any, high: Any) -> Any:
    if low is not None:
        value = np.maximum(value, low)
    return value if high is None else np.minimum(value, high)


@machine.exact
def fold(combine: Any, items: Any, start: Any) -> Any:
    for item in items:
        start = combine(start, item)
    return start


@machine.exact
def sumprod(left: Any, right: Any) -> Any:
    if len(left) != len(right):
        raise ValueError("Inputs are not the same length")
    total = 0
    for a, b in zip(left, right):  # noqa: B905
        total += a * b
    return total


def dist(left: Any, right: Any) -> Any:
    if len(left) != len(right):
        raise ValueError("both points must have the same number of dimensions")
    total = 0.0
    for a, b in zip(left, right):  # noqa: B905
        total = math.hypot(total, a * 1.0 - b * 1.0)
    return total


@machine.exact
def contains(items: Any, wanted: Any) -> bool:
    for item in items:  # noqa: SIM110 (kernels have no generators)
        if item == wanted:
            return True
    return False


@machine.exact
def item_if(items: Any, position: int, wanted: bool) -> Any:
    return items[position] if wanted else None
