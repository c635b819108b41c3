"""Finds elements by rank in linear expected time, with pivots from a sorted sample."""

import math
from typing import Any

import numpy as np

from ..compiler.types import NEVER, Static
from ..execution.executor import Executor
from ..operands import ranges
from ..operands.capture import Captured
from ..operands.closures import closure, tabulated
from ..operands.order import inconsistent
from ..operands.ranges import Range
from . import selecting, workspace
from .replaceable import replaceable
from .selecting import select
from .sorting import sort

_SAMPLE = 2048
_SORT_UP_TO = 4 * _SAMPLE
BEFORE, NOT_AFTER, EQUAL = (Static(name) for name in ("before", "not after", "equal"))


def _judge(pred: Any, element: Any) -> Any:
    return bool(pred(element)), element


def judged_by(pred: Captured, source: Range) -> Range:
    """Return pairs of (passes, element) for `select`, with one load of each element."""
    judged = ranges.mapped(source, closure(_judge, pred))
    # A predicate that always raises leaves the pairs without a type.
    return ranges.zipped([ranges.mapped(source, pred), source]) if judged.element is NEVER else judged


def partition(policy: Executor, data: Range, pred: Captured) -> int:
    """Move the elements that pass to the front, stably, and return their number. A failure changes nothing."""
    return selecting.partition(policy, judged_by(pred, data), data)


def _sampled(data: Any, size: int, salt: int, i: int) -> Any:
    """One element from each stretch, at a place that no pattern in the data can line up with."""
    stretch = size // _SAMPLE
    mixed = np.uint64(i + salt * _SAMPLE + 1) * 0x9E3779B97F4A7C15
    return data.load(i * stretch + int((mixed ^ (mixed >> 29)) * 0xBF58476D1CE4E5B9 >> 1) % stretch)


def _sorted_sample(policy: Executor, data: Range, order: Captured, salt: int) -> Range:
    sample = workspace.scratch_copy(policy, tabulated(_SAMPLE, _sampled, data, data.size, salt))
    sort(policy, sample, order)
    return sample


def _rank_in_sample(rank: int, size: int, deviations: float) -> int:
    share = rank / size
    spread = deviations * (1 + math.sqrt(_SAMPLE * share * (1 - share)))
    return max(0, min(round(share * _SAMPLE + spread), _SAMPLE - 1))


def _stands(order: Any, relation: str, pivot: Any, element: Any) -> bool:
    if relation == "before":
        return order.before(element, pivot.load(0))
    is_not_after = not order.before(pivot.load(0), element)
    return is_not_after if relation == "not after" else is_not_after & (not order.before(element, pivot.load(0)))


def relative_to(order: Captured, relation: Static, sample: Range, rank: int) -> Captured:
    return closure(_stands, order, relation, sample[rank : rank + 1])


def _few_enough_to_sort(policy: Executor, size: int) -> int:
    """Narrowing down takes several launches, which soon cost more than sorting the little that is left."""
    return max(_SORT_UP_TO, min(policy._queue.worth_a_launch, size // 8))


@replaceable
def place_nth(policy: Executor, data: Range, k: int, order: Captured) -> None:
    """Put at `k` the element that a sort would, with none that comes after it on its left, and the reverse."""
    deviations, attempt, few = 3, 0, _few_enough_to_sort(policy, data.size)
    while data.size > few:
        size, attempt = data.size, attempt + 1
        sample = _sorted_sample(policy, data, order, attempt)
        low, high = (_rank_in_sample(k, size, side * deviations) for side in (-1, 1))
        start = partition(policy, data, relative_to(order, BEFORE, sample, low))
        if k < start:
            start, stop = 0, start
        else:
            stop = start + partition(policy, data[start:], relative_to(order, NOT_AFTER, sample, high))
            if k >= stop:
                start, stop = stop, size
            elif low == high:
                return  # Everything between is equal to the one pivot.
        if stop - start == size and not deviations:
            inconsistent()
        # Two pivots may enclose everything when there are few distinct keys. One pivot always makes progress.
        deviations = 0 if 2 * (stop - start) > size else 3
        data, k = data[start:stop], k - start
    sort(policy, data, order)


def smallest(policy: Executor, source: Range, k: int, order: Captured) -> Range:
    """Return scratch memory with the first `k` elements of a stable sort. `source` is within reach."""
    deviations, attempt, few = 3, 0, _few_enough_to_sort(policy, source.size)
    while source.size > max(few, 2 * k) and k:
        size, attempt = source.size, attempt + 1
        sample, rank = _sorted_sample(policy, source, order, attempt), _rank_in_sample(k, size, deviations)
        room = min(size, max(k, 2 * (rank + 16) * (size // _SAMPLE + 1)))
        chosen, nothing = workspace.scratch(policy, source.element, room), ranges.discarded(0)
        ahead, tied = (judged_by(relative_to(order, each, sample, rank), source) for each in (BEFORE, EQUAL))
        count = select(policy, ahead, chosen, nothing)
        if count == size:
            inconsistent()
        if k <= count <= room:
            source = chosen[:count]
        elif count < k and count + select(policy, tied, chosen[count:k], nothing) >= k:
            source = chosen[:k]
        elif rank == _SAMPLE - 1:
            break
        else:
            deviations *= 4
    candidates = workspace.scratch_copy(policy, source if k else source[:0])
    sort(policy, candidates, order)
    return candidates[:k]
