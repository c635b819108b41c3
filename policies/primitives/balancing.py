"""Divides ragged work evenly, whatever the lengths of its segments.

Going through ragged data takes a step for each item and a step for each segment's end. `cut_at` says where any
number of steps leads, so equal numbers of steps make equal pieces of work (the merge path). One huge segment then
costs what many small ones do, and so do many empty ones.
"""

from typing import Any

from ..compiler import machine


def not_ascending() -> None:
    raise ValueError("`offsets` must ascend, but one is less than the one before it.")


def check_ends(first: int, last: int, size: int) -> None:
    if first > last:
        not_ascending()
    if first < 0 or last > size:
        raise ValueError("`offsets` must be from 0 to the length of `x`.")


def cut_at(offsets: Any, segments: int, size: int, step: int) -> tuple[int, int]:
    """Return the segments that have ended after so many steps, and the position of the next item.

    A segment ends along with its last item, so a piece that ends a segment which began earlier has items of it.
    The position is within the `size` items even if the offsets are wrong.
    """
    first, last = int(offsets.load(0)), int(offsets.load(segments))
    check_ends(first, last, size)
    if step >= segments + last - first:
        return segments, last
    low, high = 0, segments
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = machine.select(offsets.load(middle) <= first + step - middle, (middle, high), (low, middle))
    position = first + step - low
    if position < first or position > last:
        not_ascending()
    return low + (step > 0 and offsets.load(high) == position), position


def segment_of(offsets: Any, low: int, high: int, position: int) -> int:
    """Return the segment that has an item, given that it is from `low` to `high`, both included."""
    while low < high:
        middle = (low + high + 1) >> 1
        low, high = machine.select(offsets.load(middle) <= position, (middle, high), (low, middle - 1))
    return low
