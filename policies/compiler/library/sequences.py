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
def keep_better(beats: Any, key: Any, best: Any, item: Any) -> Any:
    """A step of `min` or `max`. The best so far is None, or has its rank with it."""
    rank = item if key is None else key(item)
    return ((item, rank) if best is None or beats(rank, best[1]) else best), False


@machine.exact
def extreme(best: Any, is_needed: bool, default: Any) -> Any:
    if best is not None:
        return best[0]
    if is_needed:
        raise ValueError("min() or max() of an empty sequence")
    return default


@machine.exact
def accumulate(combine: Any, total: Any, item: Any) -> Any:
    return combine(total, item), False


@machine.exact
def seek_truth(wanted: bool, _: bool, item: Any) -> tuple[bool, bool]:
    return bool(item), bool(item) == wanted


@machine.exact
def _items_at(sequences: Any, position: int) -> Any:
    return (sequences[0][position], *_items_at(sequences[1:], position)) if sequences else ()


class Zip(Node):
    """`zip` of sequences that are not all tuples."""

    sequences: Any
    length: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, position: int) -> Any:
        return _items_at(self.sequences, position)


class Enumerated(Node):
    items: Any
    start: int

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, position: int) -> Any:
        return self.start + position, self.items[position]


def _combinations(sequences: Any) -> int:
    return len(sequences[0]) * _combinations(sequences[1:]) if sequences else 1


def _combination(sequences: Any, position: int) -> Any:
    if not sequences:
        return ()
    earlier, last = divmod(position, len(sequences[-1]))
    return (*_combination(sequences[:-1], earlier), sequences[-1][last])


class Product(Node):
    """`itertools.product`."""

    sequences: Any

    def __len__(self) -> int:
        return _combinations(self.sequences)

    def __getitem__(self, position: int) -> Any:
        return _combination(self.sequences, position)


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
def fold(step: Any, items: Any, state: Any) -> Any:
    """`step` returns the next state, and whether to stop."""
    for item in items:
        state, is_done = step(state, item)
        if is_done:
            break
    return state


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


@machine.exact
def position_of(items: Any, wanted: Any) -> int:
    for position in range(len(items)):
        if items[position] == wanted:
            return position
    raise ValueError("the value is not in the list")
