"""Stable sorts of each segment of plain arrays that are within reach."""

import contextlib
from typing import Any

import numpy as np

from ..compiler.types import INT64, UINT8, UINT32, Scalar, Static
from ..execution.executor import Executor
from ..operands import ranges
from ..operands.analysis import result_of
from ..operands.capture import Captured, may_write
from ..operands.closures import tabulated
from ..operands.order import by_first_field, has_comparison, key_of, lower_bound, make_order, radix_bytes, upper_bound
from ..operands.ranges import Range
from ..support.sizes import divide_up, is_late, possibly, smaller, surely
from . import workspace
from .basic import converted, copy
from .ragged import span_of
from .replaceable import is_fine_grained, launch, replaceable
from .restoring import put_back
from .segments import Span
from .selecting import offsets_in_place, select
from .sorting import DIGITS, radix_sort_serially, sort, sort_serially

_FEW_SEGMENTS = 8
_FEWEST_PER_KEY_BYTE = 16
"""In a shorter segment, clearing the counters of a radix sort costs more than merging."""


def pure_key_bytes(data: Range, order: Captured) -> int:
    """Return the width of the keys, or 0 if segments cannot be sorted by their bits."""
    # A key with a state of its own could raise halfway through a radix pass, which would lose elements.
    if has_comparison(order) or may_write(order.type):
        return 0
    return radix_bytes(result_of(key_of, order.type, data.element)) or 0


def _sort_those_starting_in(
    data: Any, spare: Any, order: Any, offsets: Any, ascending: Any, table: Any, limits: Any, grain: int, chunk: int
) -> None:
    """Sort the short segments that start in a chunk. `table` is None where keys cannot be sorted by radix."""
    segments, fewest_for_radix, longest = limits
    for segment in range(lower_bound(offsets, 0, segments, ascending, chunk * grain), segments):
        start, stop = int(offsets.load(segment)), int(offsets.load(segment + 1))
        if start >= chunk * grain + grain or stop - start > longest:
            return
        if table is not None and stop - start >= fewest_for_radix:
            radix_sort_serially(data, spare, order, start, stop, table, chunk * DIGITS)
        else:
            sort_serially(data, spare, order, start, stop)


@replaceable
def sort_short_segments(policy: Executor, data: Range, offsets: Range, span: Span, order: Captured) -> int:
    """Sort the segments that one thread or work-group can, and return the greatest length of those."""
    grain = policy._queue.grain
    longest, chunks = 4 * grain, divide_up(data.size, grain)
    key_bytes = 0 if is_fine_grained(policy) else pure_key_bytes(data, order)
    table = workspace.scratch(policy, INT64, chunks * DIGITS) if key_bytes else Static(None)
    spare = workspace.scratch(policy, data.element, data.size)
    limits = (offsets.size - 1, _FEWEST_PER_KEY_BYTE * key_bytes, longest)
    launch(policy, chunks, _sort_those_starting_in, data, spare, order, offsets, make_order(), table, limits, grain)
    return longest


def _if_long(offsets: Any, longest_short: int, segment: int) -> Any:
    start, stop = offsets.load(segment), offsets.load(segment + 1)
    return bool(stop - start > longest_short), (int(start), int(stop - start))


def _rank(firsts: Any, count: int, order: Any, i: int) -> Any:
    return upper_bound(firsts, 1, count, order, i) - 1


def _position(starts: Any, firsts: Any, count: int, order: Any, i: int) -> Any:
    rank = _rank(firsts, count, order, i)
    return starts.load(rank) + i - firsts.load(rank)


def _sort_together(policy: Executor, data: Range, starts: Range, lengths: Range, order: Captured) -> None:
    """Sort many long segments as one: by key, and then, stably, by segment."""
    count, ascending = starts.size, make_order()
    size = offsets_in_place(policy, lengths, data.size)
    members = ranges.permuted(data, tabulated(size, _position, starts, lengths, count, ascending))
    narrow = (each for each in (UINT8, Scalar("uint16"), UINT32) if surely(count <= np.iinfo(each.dtype).max))
    rank_type = next(narrow, INT64)
    ranks = workspace.scratch_copy(policy, converted(tabulated(size, _rank, lengths, count, ascending), rank_type))
    elements = workspace.scratch_copy(policy, members)
    sort(policy, ranges.zipped([elements, ranks]), by_first_field(order))
    sort(policy, ranges.zipped([ranks, elements]), by_first_field(ascending))
    put_back(policy, (elements, members))


def _are_better_apart(policy: Executor, count: int, size: int) -> bool:
    return count <= _FEW_SEGMENTS or size // count >= policy._queue.worth_a_launch


def _sort_long_segments(policy: Executor, data: Range, offsets: Range, longest_short: int, order: Captured) -> None:
    segments = offsets.size - 1
    room = smaller(segments, data.size // (longest_short + 1))
    if surely(room == 0):
        return
    starts, lengths = (workspace.scratch(policy, INT64, room) for _ in range(2))
    judged = tabulated(segments, _if_long, offsets, longest_short)
    count = smaller(select(policy, judged, ranges.zipped([starts, lengths]), ranges.discarded(0)), room)
    starts, lengths = starts.part(0, count), lengths.part(0, count)
    if not is_late(count):
        extents = list(zip(*(workspace.downloaded(each).tolist() for each in (starts, lengths)), strict=True))
        if _are_better_apart(policy, count, sum(length for _, length in extents)):
            for start, length in extents:
                sort(policy, data.part(start, length), order)
            return
    _sort_together(policy, data, starts, lengths, order)


def sort_segments(policy: Executor, data: Range, offsets: Range, span: Span, order: Captured) -> None:
    """`offsets` are valid and within reach."""
    planner, is_few = policy._planner, surely(offsets.size <= _FEW_SEGMENTS + 1)
    if is_few and planner is not None and possibly(data.size >= policy._queue.worth_a_launch):
        for segment in range(offsets.size - 1):
            with planner.reusing_scratch():
                sort(policy, span_of(policy, offsets.part(segment, 2), data.size).of(data), order)
        return
    longest_short = 1 if is_few and planner is None else sort_short_segments(policy, data, offsets, span, order)
    _sort_long_segments(policy, data, offsets, longest_short, order)


@replaceable
def sort_rows(policy: Executor, data: Range, length: int, order: Captured) -> None:
    """Sort each `length` elements."""
    rows = data.size // length
    if _are_better_apart(policy, rows, data.size):
        for row in range(rows):
            with policy._planner.reusing_scratch() if policy._planner else contextlib.nullcontext():
                sort(policy, data.part(row * length, length), order)
    elif length > sort_short_segments(policy, data, ranges.counting(rows + 1, 0, length), Span(0, data.size), order):
        lengths = workspace.scratch_copy(policy, ranges.repeated(Captured(INT64, [length]), rows))
        _sort_together(policy, data, ranges.counting(rows, 0, length), lengths, order)


@replaceable
def sort_rows_into(policy: Executor, source: Range, sink: Range, length: int, order: Captured) -> None:
    """Store any input, which is not empty, in any output, with each `length` elements sorted."""
    element = ranges.stored_type(source.element)
    is_direct = workspace.is_local(policy, sink) and workspace.is_plain(sink.type) and sink.element is element
    local = sink.flat() if is_direct else workspace.scratch(policy, element, source.size)
    copy(policy, source, local)
    sort_rows(policy, local, length, order)
    if not is_direct:
        copy(policy, local, sink)
