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
from ..support.sizes import at_most, between, either, larger, smaller, surely
from . import selecting, workspace
from .basic import calculated, copy
from .replaceable import replaceable
from .selecting import select
from .sorting import sort, sort_into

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
    sample = workspace.scratch(policy, data.element, _SAMPLE)
    sort_into(policy, tabulated(_SAMPLE, _sampled, data, data.size, salt), sample, order)
    return sample


def _rank_in_sample(rank: int, size: int, deviations: int) -> int:
    share = rank / size
    spread = deviations * (1 + math.sqrt(_SAMPLE * share * (1 - share)))
    return max(0, min(int(share * _SAMPLE + spread + 0.5), _SAMPLE - 1))


def _stands(order: Any, relation: str, pivot: Any, element: Any) -> bool:
    if relation == "before":
        return order.before(element, pivot.load(0))
    is_not_after = not order.before(pivot.load(0), element)
    return is_not_after if relation == "not after" else is_not_after & (not order.before(element, pivot.load(0)))


def relative_to(order: Captured, relation: Static, sample: Range, rank: int) -> Captured:
    return closure(_stands, order, relation, sample.part(rank, 1))


def _few_enough_to_sort(policy: Executor, size: int) -> int:
    """Narrowing down takes several launches, which soon cost more than sorting the little that is left."""
    return larger(_SORT_UP_TO, smaller(policy._queue.worth_a_launch, at_most(size) // 8))


def _start(k: int, lower: int, upper: int, size: int) -> int:
    """Of the part, between two cuts or beside them, that has position `k`."""
    return 0 if k < lower else lower if k < upper else upper


def _length(k: int, lower: int, upper: int, size: int) -> int:
    return lower if k < lower else upper - lower if k < upper else size - upper


@replaceable
def place_nth(policy: Executor, data: Range, k: int, order: Captured) -> None:
    """Put at `k` the element that a sort would, with none that comes after it on its left, and the reverse."""
    deviations, attempt, few = 3, 0, _few_enough_to_sort(policy, data.size)
    while surely(data.size > few):  # A plan learns nothing of the size, so it narrows down once.
        size, attempt = data.size, attempt + 1
        sample = _sorted_sample(policy, data, order, attempt)
        low, high = (calculated(policy, _SAMPLE - 1, _rank_in_sample, k, size, side * deviations) for side in (-1, 1))
        lower = partition(policy, data, relative_to(order, BEFORE, sample, low))
        rest = data.part(lower, between(size - lower, 0, size)).when(k >= lower)
        upper = lower + partition(policy, rest, relative_to(order, NOT_AFTER, sample, high))
        if surely((low == high) & (lower <= k) & (k < upper)):
            return  # Everything between is equal to the one pivot.
        start, length = (calculated(policy, size, each, k, lower, upper, size) for each in (_start, _length))
        if surely(length == size) and not deviations:
            inconsistent()
        # Two pivots may enclose everything when there are few distinct keys. One pivot always makes progress.
        deviations = 0 if surely(2 * length > size) else 3
        data, k = data.part(start, length), k - start
    sort(policy, data, order)


@replaceable
def smallest(policy: Executor, source: Range, k: int, order: Captured) -> Range:
    """Return scratch memory with the first `k` elements of a stable sort. `source` is within reach."""
    source = source.part(0, 0) if surely(k == 0) else source
    size, nothing = source.size, ranges.discarded(0)
    chosen = workspace.scratch(policy, source.element, size)
    if not surely(size > larger(_SORT_UP_TO, 2 * k)):
        sort_into(policy, source, chosen, order)
        return chosen.part(0, k)
    sample, rank = (
        _sorted_sample(policy, source, order, 1),
        calculated(policy, _SAMPLE - 1, _rank_in_sample, k, size, 4),
    )
    ahead, tied = (judged_by(relative_to(order, each, sample, rank), source) for each in (BEFORE, EQUAL))
    count = select(policy, ahead, chosen, nothing)
    lacking = larger(k - count, 0)
    is_unlucky = select(policy, tied.when(lacking > 0), chosen.part(count, lacking), nothing) < lacking
    copy(policy, source.when(is_unlucky), chosen.when(is_unlucky))
    sort(policy, chosen.part(0, between(either(is_unlucky, size, count + lacking), k, size)), order)
    return chosen.part(0, k)
