"""The loops over rows and small arrays that are too long to spell out, and what their reductions combine."""

from typing import Any

import numpy as np

from .. import machine

_RUN = 512
"""A long sum is the sum of the totals of runs, which keeps its error small."""


def visit(action: Any, count: int, is_backwards: bool) -> None:
    for step in range(count):
        action(count - 1 - step if is_backwards else step)


def unless_none(function: Any, value: Any) -> Any:
    return None if value is None else function(value)


def fold(combine: Any, term: Any, count: int, empty: Any) -> Any:
    if count == 0:
        if empty is None:
            raise ValueError("an empty array has no least or greatest element")
        return empty
    total = term(0)
    for position in range(1, count):
        total = combine(total, term(position))
    return total


def total_of_lanes(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any, g: Any, h: Any) -> Any:
    return ((a + e) + (c + g)) + ((b + f) + (d + h))


def add_up(combine: Any, term: Any, count: int, zero: Any) -> Any:
    """A `fold` for floats, in eight lanes whose additions need not wait for each other."""
    total, whole = zero, count & -8
    for first in range(0, whole, _RUN):
        a = b = c = d = e = f = g = h = zero
        for group in range(min(whole - first, _RUN) >> 3):
            at = first + 8 * group
            a, b, c, d = a + term(at), b + term(at + 1), c + term(at + 2), d + term(at + 3)
            e, f, g, h = e + term(at + 4), f + term(at + 5), g + term(at + 6), h + term(at + 7)
        total += total_of_lanes(a, b, c, d, e, f, g, h)
    for position in range(whole, count):
        total += term(position)
    return total


def converted(kind: Any, value: Any, position: int) -> Any:
    return kind(value)


def numbered(value: Any, position: int) -> Any:
    return value, np.int64(position)


def first_best(beats: Any, best: Any, other: Any) -> Any:
    """Of two `numbered` values. As in NumPy, the first NaN beats all."""
    wins = (best[0] == best[0]) & (beats(other[0], best[0]) | (other[0] != other[0]))
    return np.where(wins, other[0], best[0]), np.where(wins, other[1], best[1])


def _span(address: int, itemsize: int, shape: Any, strides: Any) -> tuple[int, int]:
    low, high = address, address + itemsize
    for axis in range(len(shape)):
        reach = (shape[axis] - 1) * strides[axis]
        low, high = low + min(reach, 0), high + max(reach, 0)
    return low, high


def safe_directions(target: Any, source: Any, is_pointwise: bool) -> tuple[bool, bool]:
    """Whether writing one array from the front, and from the back, leaves each element of another until it is read."""
    (low, high), (source_low, source_high) = _span(*target), _span(*source)
    if high <= source_low or source_high <= low or 0 in target[2]:
        return True, True
    if not is_pointwise or target[1:] != source[1:]:
        return False, False
    ahead = source[0] - target[0]
    if len(target[2]) > 1 or ahead == 0:
        return ahead == 0, ahead == 0
    return (ahead > 0) == (target[3][0] > 0), (ahead > 0) != (target[3][0] > 0)


def assign(is_direct: bool, direct: Any, copy_out: Any, copy_back: Any) -> None:
    if is_direct:
        direct()
    else:
        copy_out()
        copy_back()


def apply(function: Any, *arguments: Any) -> Any:
    return function(*arguments)


def cumsum(vector: Any) -> Any:
    totals = np.array(vector, vector[:0].sum().dtype)
    for position in range(1, len(totals)):
        totals[position] += totals[position - 1]
    return totals


def _comes_before(one: Any, other: Any) -> Any:
    """NaNs come last."""
    return (one < other) | ((other != other) & (one == one))


def _sort_together(keys: Any, others: Any) -> None:
    """An insertion sort that does every comparison, so that its indices do not depend on the keys. It is stable."""
    for end in range(1, len(keys)):
        for at in range(end, 0, -1):
            is_wrong = _comes_before(keys[at], keys[at - 1])
            _swap_if(is_wrong, keys, at)
            if others is not None:
                _swap_if(is_wrong, others, at)


def _swap_if(condition: Any, items: Any, at: int) -> None:
    earlier, later = items[at - 1], items[at]
    items[at - 1], items[at] = machine.select(condition, later, earlier), machine.select(condition, earlier, later)


def sort_in_place(items: Any) -> None:
    _sort_together(items, None)


def sort(vector: Any) -> Any:
    copy = vector.copy()
    _sort_together(copy, None)
    return copy


def argsort(vector: Any) -> Any:
    order = np.arange(len(vector)).copy()
    _sort_together(vector.copy(), order)
    return order


def median(vector: Any) -> Any:
    ordered, count = sort(vector), len(vector)
    middle = ordered[(count - 1) // 2 : count // 2 + 1].mean()
    return np.where(ordered[-1] != ordered[-1], ordered[-1], middle)


def assign_chosen(array: Any, key: Any, value: Any) -> None:
    """`array[key] = value`, for a mask and a number, or for a vector of positions."""
    if key.dtype.kind == "b":
        array[...] = np.where(key, array.dtype.type(value).item(), array)
    else:
        values = np.full((len(key), *array.shape[1:]), value)
        for number in range(len(key)):
            array[key[number]] = values[number]
