"""Several results from each element: `produce(element, j)` for each `j` below the element's count.

A CPU walks through equal pieces of the work. On a GPU each result finds its own element, so that neighbouring threads
store side by side.
"""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..compiler import machine
from ..compiler.types import INT64, PY_INT, UINT64, Node, Static, Tuple, Type
from ..execution.executor import Executor
from ..operands import analysis, ranges
from ..operands.capture import Captured
from ..operands.closures import closure, node, tabulated
from ..operands.folds import convert
from ..operands.pins import pinned
from ..operands.ranges import Range
from ..support.sizes import divide_up
from . import basic, workspace
from .balancing import cut_at, segment_of
from .basic import Folding
from .replaceable import is_fine_grained, launch
from .selecting import offsets_in_place, select

_TOO_MANY = 1 << 61
"""Sums of counts stop here, so that they cannot overflow."""
_LANDMARK_BITS = 6
_WARP, _ROWS = 32, 4
_BATCH_ON_A_GPU, _BATCH_ON_A_CPU = 1 << 26, 1 << 22
_FEWEST_SLOW_STEPS = 16


def _checked_count(count: Any) -> Any:
    if count < 0:
        raise ValueError("`counts` has a negative number.")
    return np.int64(np.minimum(np.uint64(count), _TOO_MANY))


def _capped_sum(left: Any, right: Any) -> Any:
    return np.minimum(left + right, _TOO_MANY)


def _halves(count: Any) -> Any:
    return np.uint64(count) >> 32, np.uint64(count) & 0xFFFFFFFF


class _Producer(Node):
    source: Any
    produce: Any

    def load(self, segment: int) -> Any:
        """For the compiler to see what results are. A constant `j` would hide those that other values give."""
        return self.produce(self.source.load(segment), np.int64(segment))


def _walk(work: Any, step: int, grain: int, sink: Any, at: Any) -> int:
    """Store the results of one piece from position `at` on or, if that is None, in their own places. Count them."""
    producer, offsets, segments, total = work
    segment, position = cut_at(offsets, segments, total, step)
    stop = cut_at(offsets, segments, total, step + grain)[1]
    first = cursor = position if at is None else at
    begin = int(offsets.load(segment))
    while position < stop:
        end = int(offsets.load(segment + 1))
        if position < end:
            element = producer.source.load(segment)
            for j in range(position - begin, min(end, stop) - begin):
                result = producer.produce(element, np.int64(j))
                if result is not None:
                    sink.store(cursor, result)
                    cursor += 1
        segment, position, begin = segment + 1, end, end
    return cursor - first


def _store_piece(work: Any, sink: Any, grain: int, piece: int) -> None:
    _walk(work, piece * grain, grain, sink, None)


def _pack_piece(work: Any, packed: Any, counts: Any, first_step: int, grain: int, piece: int) -> None:
    counts.store(piece, _walk(work, first_step + piece * grain, grain, packed, piece * grain))


def _unpack_piece(packed: Any, offsets: Any, pieces: int, sink: Any, total: int, grain: int, piece: int) -> None:
    start = int(offsets.load(piece))
    for k in range((total if piece + 1 == pieces else int(offsets.load(piece + 1))) - start):
        sink.store(start + k, packed.load(piece * grain + k))


def _landmark(offsets: Any, segments: int, start: int, number: Any) -> Any:
    return np.int64(segment_of(offsets, 0, segments - 1, start + (int(number) << _LANDMARK_BITS)))


def _result_at(work: Any, landmarks: Any, start: int, i: Any) -> Any:
    producer, offsets = work[:2]
    near, position = int(i) >> _LANDMARK_BITS, start + int(i)
    segment = segment_of(offsets, int(landmarks.load(near)), int(landmarks.load(near + 1)), position)
    return producer.produce(producer.source.load(segment), position - offsets.load(segment))


def _store_rows(work: Any, landmarks: Any, sink: Any, item: Any) -> None:
    """A few results to a thread, each in a row that its warp stores at once. The later ones find the cache warm."""
    first = (int(item) & -_WARP) * _ROWS + (int(item) & (_WARP - 1))
    for i in range(first, min(first + _ROWS * _WARP, work[-1]), _WARP):
        sink.store(i, _result_at(work, landmarks, 0, i))


def _judged_at(work: Any, landmarks: Any, start: int, element: Any, i: Any) -> Any:
    result = _result_at(work, landmarks, start, i)
    if result is None:
        return False, machine.blank(element)
    return True, convert(result, element)


class Expansion:
    """Making one waits for `total`, the sum of the counts. `source` and `produce` are within reach."""

    def __init__(self, policy: Executor, source: Range, counts: Range, produce: Captured) -> None:
        policy._refuse_planning()
        self._policy, self._offsets = policy, workspace.scratch(policy, INT64, counts.size + 1)
        producer = pinned(node(_Producer, source, produce), analysis.load, PY_INT)
        self.element: Type = analysis.element_of(producer.type)
        """What `produce` returns."""
        self._is_slow = analysis.effects_of(analysis.load, producer.type, PY_INT).loops
        adding = Folding(policy, INT64, closure(_capped_sum), Captured(INT64, [0])).commuting()
        checked = ranges.mapped(counts, closure(_checked_count))
        self.total: int = basic.scan(policy, checked, adding, self._offsets[1:], has_total=True)[0]
        basic.fill(policy, self._offsets[:1], 0)
        self._work = (producer, self._offsets, counts.size, self.total)
        self._steps = counts.size + self.total
        self.overflows = self.total == _TOO_MANY
        if self.overflows:
            halves = ranges.mapped(counts, closure(_halves))
            high, low = basic.fold(policy, halves, Folding(policy, Tuple((UINT64, UINT64)), operator.add))
            self.total = (high << 32) + low

    def _grain(self) -> int:
        queue = self._policy._queue
        share = max(_FEWEST_SLOW_STEPS, self._steps // queue.parallel_items)
        return min(queue.grain, share) if self._is_slow else queue.grain

    def _landmarks(self, start: int, count: int) -> Range:
        """Return the elements of evenly spaced results, between which the others need only a short search."""
        found = tabulated((count >> _LANDMARK_BITS) + 2, _landmark, self._offsets, self._offsets.size - 1, start)
        return workspace.scratch_copy(self._policy, found)

    def store(self, sink: Range) -> None:
        """For a function that never returns None. `sink` has `total` elements."""
        policy, total = self._policy, self.total
        if not total:
            return
        with workspace.written_locally(policy, ranges.stored_type(self.element), sink) as local:
            if is_fine_grained(policy):
                items = divide_up(total, _WARP * _ROWS) * _WARP
                launch(policy, items, _store_rows, self._work, self._landmarks(0, total), local)
            else:
                launch(policy, divide_up(self._steps, self._grain()), _store_piece, self._work, local, self._grain())

    def kept(self, element: Type) -> Iterator[Range]:
        """Yield the results that are not None, a batch at a time, each in new scratch memory."""
        return self._selected(element) if is_fine_grained(self._policy) else self._packed(element)

    def _selected(self, element: Type) -> Iterator[Range]:
        policy = self._policy
        for start in range(0, self.total, _BATCH_ON_A_GPU):
            count = min(_BATCH_ON_A_GPU, self.total - start)
            judged = tabulated(count, _judged_at, self._work, self._landmarks(start, count), start, Static(element))
            room = workspace.scratch(policy, element, count)
            found = room[: select(policy, judged, room, ranges.discarded(0))]
            yield found if count == self.total else workspace.scratch_copy(policy, found)

    def _packed(self, element: Type) -> Iterator[Range]:
        policy, grain = self._policy, self._grain()
        most = divide_up(min(self._steps, _BATCH_ON_A_CPU), grain)
        packed = workspace.scratch(policy, element, most * grain)
        for step in range(0, self._steps, max(1, most * grain)):
            pieces = min(most, divide_up(self._steps - step, grain))
            counts = workspace.scratch(policy, INT64, pieces)
            launch(policy, pieces, _pack_piece, self._work, packed, counts, step, grain)
            found = workspace.scratch(policy, element, offsets_in_place(policy, counts, packed.size))
            launch(policy, pieces, _unpack_piece, packed, counts, pieces, found, found.size, grain)
            yield found
