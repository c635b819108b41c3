"""Stable sorts of each segment of plain arrays that are within reach."""

from typing import Any

import numpy as np

from .. import primitives, ranges, workspace
from ..capture import Captured
from ..compiler.types import INT64, scalar_type
from ..order import by_first_field, make_order, upper_bound
from ..own import tabulated
from ..policy import Policy
from ..primitives import converted
from ..ranges import Range
from .replaceable import launch, replaceable
from .selecting import offsets_in_place, select
from .sorting import sort, sort_serially

_FEW_SEGMENTS = 8


def _sort_if_short(data: Any, spare: Any, order: Any, offsets: Any, longest: int, segment: int) -> None:
    start, stop = int(offsets.load(segment)), int(offsets.load(segment + 1))
    if stop - start <= longest:
        sort_serially(data, spare, order, start, stop)


@replaceable
def sort_short_segments(policy: Policy, data: Range, offsets: Range, order: Captured) -> int:
    """Sort the segments that one thread or work-group can, and return the greatest length of those."""
    longest = 4 * policy._queue.grain
    spare = workspace.scratch(policy, data.element, data.size)
    launch(policy, offsets.size - 1, _sort_if_short, data, spare, order, offsets, longest)
    return longest


def _if_long(offsets: Any, longest_short: int, segment: int) -> Any:
    start, stop = offsets.load(segment), offsets.load(segment + 1)
    return bool(stop - start > longest_short), (int(start), int(stop - start))


def _rank(firsts: Any, count: int, order: Any, i: int) -> Any:
    return upper_bound(firsts, 1, count, order, i) - 1


def _position(starts: Any, firsts: Any, count: int, order: Any, i: int) -> Any:
    rank = _rank(firsts, count, order, i)
    return starts.load(rank) + i - firsts.load(rank)


def _sort_together(policy: Policy, data: Range, starts: Range, lengths: Range, order: Captured) -> None:
    """Sort many long segments as one: by key, and then, stably, by segment."""
    count, ascending = starts.size, make_order()
    size = offsets_in_place(policy, lengths)
    members = ranges.permuted(data, tabulated(size, _position, starts, lengths, count, ascending))
    rank_type = scalar_type(np.min_scalar_type(count))
    ranks = workspace.scratch_copy(policy, converted(tabulated(size, _rank, lengths, count, ascending), rank_type))
    elements = workspace.scratch_copy(policy, members)
    sort(policy, ranges.zipped([elements, ranks]), by_first_field(order))
    sort(policy, ranges.zipped([ranks, elements]), by_first_field(ascending))
    primitives.copy(policy, elements, members)


def sort_segments(policy: Policy, data: Range, offsets: Range, order: Captured) -> None:
    """`offsets` are valid and within reach."""
    segments = offsets.size - 1
    longest_short = sort_short_segments(policy, data, offsets, order) if segments > _FEW_SEGMENTS else 1
    room = min(segments, data.size // (longest_short + 1))
    if not room:
        return
    starts, lengths = (workspace.scratch(policy, INT64, room) for _ in range(2))
    judged = tabulated(segments, _if_long, offsets, longest_short)
    count = select(policy, judged, ranges.zipped([starts, lengths]), ranges.discarded(0))
    if not count:
        return
    extents = list(zip(*(workspace.downloaded(each[:count]).tolist() for each in (starts, lengths)), strict=True))
    average = sum(length for _, length in extents) // count
    if count > _FEW_SEGMENTS and average < policy._queue.worth_a_launch:
        _sort_together(policy, data, starts[:count], lengths[:count], order)
        return
    for start, length in extents:
        sort(policy, data[start : start + length], order)


@replaceable
def sort_rows(policy: Policy, data: Range, length: int, order: Captured) -> None:
    """Sort each `length` elements."""
    sort_segments(policy, data, ranges.counting(range(0, data.size + 1, length)), order)
