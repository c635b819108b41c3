"""`merge` and `combine_sets`. The output is cut into equal pieces first, by bisecting both inputs at once.

A piece takes exactly the elements between its two cuts, and cuts that cross are an error. So whatever the
comparison answers, nothing is read out of bounds, and no element is lost or doubled.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..compiler import machine
from ..compiler.types import INT64, Node, Static, Tuple
from ..execution.executor import Executor
from ..operands import ranges
from ..operands.capture import Captured
from ..operands.closures import closure, node, tabulated
from ..operands.order import inconsistent, lower_bound, upper_bound
from ..operands.ranges import Range
from ..support.sizes import divide_up, larger
from . import basic, workspace
from .replaceable import is_fine_grained, launch, replaceable
from .selecting import offsets_in_place, select

_LANDMARK_BITS = 5


class Merge(Node):
    """Each `period` of the sink is the merge of `width` elements of `left` and the rest from `right`.

    Positions run through both: one at or past a period's `width` is `right`'s, less `right_shift`. A plain
    merge has one period. In a pass of a merge sort `left` and `right` are one range, with no shift.
    """

    left: Any
    right: Any
    sink: Any
    order: Any
    size: int
    width: int
    period: int
    right_shift: int
    primitive = "merge"

    def from_left(self, position: int) -> Any:
        return self.left.load(position)

    def from_right(self, position: int) -> Any:
        return self.right.load(position - self.right_shift)

    def put(self, position: int, element: Any) -> None:
        self.sink.store(position, element)

    def before(self, one: Any, other: Any) -> bool:
        return self.order.before(one, other)

    def bounds(self, position: int) -> tuple[int, int, int]:
        """Return where the period around an output position starts, changes input, and ends."""
        start = position - machine.remainder(position, self.period)
        return start, min(start + self.width, self.size), min(start + self.period, self.size)

    def refuse(self) -> None:
        inconsistent()

    def run(self, i: int) -> None:
        """Does all that is done for an element, for the compiler to see which arrays that touches."""
        one, other = self.from_left(i), self.from_right(i)
        self.put(i, other if self.before(other, one) else one)


def _cut(job: Any, start: int, middle: int, end: int, position: int) -> tuple[int, int]:
    """Return how far each input has been consumed when the output reaches `position`."""
    low, high = max(start, position - (end - middle)), min(position, middle)
    while low < high:
        trial = (low + high) >> 1
        is_past = job.before(job.from_right(middle + position - trial - 1), job.from_left(trial))
        low, high = machine.select(is_past, (low, trial), (trial + 1, high))
    return low, middle + position - low


def merge_between(job: Any, i: int, i_end: int, j: int, j_end: int, position: int) -> None:
    while i < i_end and j < j_end:
        # No branch, because on random data a processor would mispredict every other one.
        for _ in range(min(i_end - i, j_end - j)):
            one, other = job.from_left(i), job.from_right(j)
            takes_right = job.before(other, one)
            job.put(position, machine.select(takes_right, other, one))
            i, j, position = i + (not takes_right), j + takes_right, position + 1
    for k in range(i_end - i):
        job.put(position + k, job.from_left(i + k))
    for k in range(j_end - j):
        job.put(position + k, job.from_right(j + k))


def _merge_piece(job: Any, grain: int, piece: int) -> None:
    start, middle, end = job.bounds(piece * grain)
    i, j = _cut(job, start, middle, end, piece * grain)
    i_end, j_end = _cut(job, start, middle, end, min(piece * grain + grain, end))
    if i_end < i or j_end < j:
        job.refuse()
    merge_between(job, i, i_end, j, j_end, piece * grain)


@replaceable
def run_merge(policy: Executor, job: Captured, size: int) -> None:
    """Run a `Merge`. Its period is its whole size, or twice the length of a sort's runs."""
    grain = policy._queue.grain
    launch(policy, divide_up(size, grain), _merge_piece, job, grain)


def merge(policy: Executor, left: Range, right: Range, sink: Range, order: Captured) -> None:
    """Merge two sorted ranges of one element type. Of equal elements, `left`'s come first."""
    size = sink.size
    run_merge(policy, node(Merge, left, right, sink, order, size, left.size, larger(size, 1), left.size), size)


def _balanced_cut(job: Any, cuts: Any, grain: int, piece: int) -> None:
    """Cut as a merge would, but within a run of equal keys advance both inputs together, as a set operation does."""
    order, lefts, rights = job.order, job.width, job.size - job.width
    i, j = _cut(job, 0, lefts, job.size, min(piece * grain, job.size))
    j -= lefts
    if j < rights and i > 0 and not job.before(job.left.load(i - 1), job.right.load(j)):
        key = order.key_of(job.right.load(j))
        i_first, j_first = lower_bound(job.left, 0, i, order, key), lower_bound(job.right, 0, j, order, key)
        taken = i - i_first + j - j_first
        i_last = upper_bound(job.left, i, min(lefts, i_first + taken), order, key)
        j_last = upper_bound(job.right, j, min(rights, j_first + taken), order, key)
        pairs = min(taken >> 1, i_last - i_first, j_last - j_first)
        i, j = i_first + pairs, j_first + pairs
        if i == i_last:
            j = min(j_first + taken - pairs, j_last)
        elif j == j_last:
            i = min(i_first + taken - pairs, i_last)
    cuts.store(piece, (i, j))


def _combine_piece(job: Any, keeps: Any, cuts: Any, offsets: Any, writes: bool, piece: int) -> None:
    left_only, common, right_only = keeps
    first, last = cuts.load(piece), cuts.load(piece + 1)
    i, j, i_end, j_end = int(first[0]), int(first[1]), int(last[0]), int(last[1])
    if i_end < i or j_end < j:
        job.refuse()
    position = int(offsets.load(piece)) if writes else 0
    limit = int(offsets.load(piece + 1)) if writes else 0
    while i < i_end and j < j_end:
        one, other = job.left.load(i), job.right.load(j)
        is_less = job.before(one, other)
        is_greater = job.before(other, one) & (not is_less)
        # Stored whether it is kept or not, which saves a branch: the next one that is kept replaces it.
        if writes and position < limit:
            job.put(position, machine.select(is_greater, other, one))
        position += (is_less & left_only) | (is_greater & right_only) | (common & (is_less == is_greater))
        i, j = i + (not is_greater), j + (not is_less)
    lefts, rights = (i_end - i) * left_only, (j_end - j) * right_only
    if not writes:
        offsets.store(piece, position + lefts + rights)
        return
    for k in range(min(lefts, limit - position)):
        job.put(position + k, job.left.load(i + k))
    for k in range(min(rights, limit - position)):
        job.put(position + k, job.right.load(j + k))


def _landmark(left: Any, right: Any, order: Any, sizes: Any, number: Any) -> Any:
    i = int(number) << _LANDMARK_BITS
    return np.int64(lower_bound(right, 0, sizes[1], order, order.key_of(left.load(i))) if i < sizes[0] else sizes[1])


def _judged_by_partner(left: Any, right: Any, order: Any, rights: int, landmarks: Any, wanted: bool, pair: Any) -> Any:
    """The k-th of some equal elements on the left has a partner if there are more than k of them on the right."""
    i, key = int(pair[0]), order.key_of(pair[1])
    j = lower_bound(
        right, int(landmarks.load(i >> _LANDMARK_BITS)), int(landmarks.load((i >> _LANDMARK_BITS) + 1)), order, key
    )
    has_partner = j < rights and not order.before(pair[1], right.load(j))
    if has_partner and i > 0 and not order.before(left.load(i - 1), pair[1]):
        reach = 2
        while reach <= i and not order.before(left.load(i - reach), pair[1]):
            reach *= 2
        j += i - lower_bound(left, max(i - reach, 0), i, order, key)
        has_partner = j < rights and not order.before(pair[1], right.load(j))
    return has_partner == wanted, pair[1]


def _select_from_left(
    policy: Executor, left: Range, right: Range, order: Captured, with_partner: bool
) -> tuple[int, Callable[[Range], None]]:
    """Neighbouring threads read side by side, which those that walk through pieces do not."""
    spaced = tabulated((left.size >> _LANDMARK_BITS) + 2, _landmark, left, right, order, (left.size, right.size))
    judging = closure(
        _judged_by_partner, left, right, order, right.size, workspace.scratch_copy(policy, spaced), with_partner
    )
    judged = ranges.mapped(ranges.zipped([ranges.counting(left.size), left.flat()]), judging)
    kept = workspace.scratch(policy, left.element, left.size)
    count = select(policy, judged, kept, ranges.discarded(0))
    return count, lambda sink: basic.copy(policy, kept.part(0, sink.size), sink)


def combine_sets(
    policy: Executor, left: Range, right: Range, order: Captured, keeps: tuple[bool, bool, bool]
) -> tuple[int, Callable[[Range], None]]:
    """Return the length of a set operation on two sorted ranges, and a function that stores it.

    `keeps` says what to do with elements in the left only, in both (the left's is kept), and in the right only.
    """
    if is_fine_grained(policy) and not keeps[2]:
        return _select_from_left(policy, left, right, order, keeps[1])
    size, grain = left.size + right.size, 2 * policy._queue.grain
    pieces, most = divide_up(size, grain), left.size * (keeps[0] or keeps[1]) + right.size * keeps[2]
    cuts, offsets = (workspace.scratch(policy, kind, pieces + 1) for kind in (Tuple((INT64, INT64)), INT64))

    def job(sink: Any) -> Captured:
        return node(Merge, left, right, sink, order, size, left.size, larger(size, 1), left.size)

    def store(sink: Range) -> None:
        launch(policy, pieces, _combine_piece, job(sink), keeps, cuts, offsets, Static(True))

    launch(policy, pieces + 1, _balanced_cut, job(Static(None)), cuts, grain)
    launch(policy, pieces, _combine_piece, job(Static(None)), keeps, cuts, offsets, Static(False))
    basic.fill(policy, offsets.part(pieces, 1), 0)
    return offsets_in_place(policy, offsets, most), store
