"""C++'s algorithms that only read. A search that finds nothing returns `last`."""

import operator
from typing import Any

from ..algorithms import extremes, finding
from ..algorithms.signatures import Count, deferrable
from ..policies.calls.future import then
from ..policies.calls.policy import Policy
from .adapt import Comparison, Function, position_or
from .iterators import Iterator, Position, as_iterator, span, take


@deferrable
def all_of(policy: Policy, first: Position, last: Position, pred: Function) -> bool:
    """Return whether every element passes `pred`."""
    return finding.all_of(policy, span(first, last), pred)


@deferrable
def any_of(policy: Policy, first: Position, last: Position, pred: Function) -> bool:
    """Return whether some element passes `pred`."""
    return finding.any_of(policy, span(first, last), pred)


@deferrable
def none_of(policy: Policy, first: Position, last: Position, pred: Function) -> bool:
    """Return whether no element passes `pred`."""
    return finding.none_of(policy, span(first, last), pred)


@deferrable
def count(policy: Policy, first: Position, last: Position, value: Any) -> int:
    """Return how many elements equal `value`."""
    return finding.count(policy, span(first, last), value)


@deferrable
def count_if(policy: Policy, first: Position, last: Position, pred: Function) -> int:
    """Return how many elements pass `pred`."""
    return finding.count_if(policy, span(first, last), pred)


@deferrable
def find(policy: Policy, first: Position, last: Position, value: Any) -> Iterator:
    """Return the first element that equals `value`.

    >>> first = dpl.stl.begin([5, 7, 7])
    >>> find(dpl.par, first, first + 3, 7) - first, find(dpl.par, first, first + 3, 8) - first
    (1, 3)
    """
    return position_or(last, first, finding.find(policy, span(first, last), value))


@deferrable
def find_if(policy: Policy, first: Position, last: Position, pred: Function) -> Iterator:
    """Return the first element that passes `pred`."""
    return position_or(last, first, finding.find_if(policy, span(first, last), pred))


@deferrable
def find_if_not(policy: Policy, first: Position, last: Position, pred: Function) -> Iterator:
    """Return the first element that fails `pred`."""
    return position_or(last, first, finding.find_if_not(policy, span(first, last), pred))


@deferrable
def adjacent_find(policy: Policy, first: Position, last: Position, pred: Function = operator.eq) -> Iterator:
    """Return the first element that equals the next."""
    return position_or(last, first, finding.adjacent_find(policy, span(first, last), pred))


@deferrable
def find_first_of(
    policy: Policy, first: Position, last: Position, s_first: Position, s_last: Position, pred: Function = operator.eq
) -> Iterator:
    """Return the first element that equals one of the second range."""
    return position_or(last, first, finding.find_first_of(policy, span(first, last), span(s_first, s_last), pred))


@deferrable
def search(
    policy: Policy, first: Position, last: Position, s_first: Position, s_last: Position, pred: Function = operator.eq
) -> Iterator:
    """Return where the second range first occurs; `first` if that is empty."""
    return position_or(last, first, finding.search(policy, span(first, last), span(s_first, s_last), pred))


@deferrable
def find_end(
    policy: Policy, first: Position, last: Position, s_first: Position, s_last: Position, pred: Function = operator.eq
) -> Iterator:
    """Return where the second range last occurs; `last` if that is empty."""
    return position_or(last, first, finding.find_end(policy, span(first, last), span(s_first, s_last), pred))


@deferrable
def search_n(
    policy: Policy, first: Position, last: Position, count: Count, value: Any, pred: Function = operator.eq
) -> Iterator:
    """Return where `count` neighbours first all equal `value`."""
    return position_or(last, first, finding.search_n(policy, span(first, last), count, value, pred))


def _second_range(size: int, first2: Position, rest: tuple[Any, ...]) -> tuple[Any, Function]:
    """Without `last2`, the second range is as long as the first."""
    ends, pred = (rest[:-1], rest[-1]) if rest and callable(rest[-1]) else (rest, operator.eq)
    if len(ends) > 1:
        raise TypeError("After `first2` there may be `last2`, a function `pred`, or both in that order.")
    return span(first2, ends[0]) if ends else take(first2, size), pred


@deferrable
def equal(policy: Policy, first1: Position, last1: Position, first2: Position, *rest: Any) -> bool:
    """Return whether two ranges are equal. `rest` is `last2`, `pred`, both or neither."""
    x = span(first1, last1)
    return finding.equal(policy, x, *_second_range(len(x), first2, rest))


@deferrable
def mismatch(
    policy: Policy, first1: Position, last1: Position, first2: Position, *rest: Any
) -> tuple[Iterator, Iterator]:
    """Return the pair of iterators at which two ranges first differ, or one ends. `rest` is as for `equal`."""
    x, firsts = span(first1, last1), (as_iterator(first1), as_iterator(first2))
    found = finding.mismatch(policy, x, *_second_range(len(x), first2, rest))
    return then(found, lambda at: tuple(first + (len(x) if at is None else at) for first in firsts))


@deferrable
def lexicographical_compare(
    policy: Policy, first1: Position, last1: Position, first2: Position, last2: Position, comp: Comparison = None
) -> bool:
    """Return whether the first range comes before the second, as words do in a dictionary."""
    return extremes.lexicographical_compare(policy, span(first1, last1), span(first2, last2), comp=comp)


@deferrable
def min_element(policy: Policy, first: Position, last: Position, comp: Comparison = None) -> Iterator:
    """Return the first of the least elements."""
    return position_or(last, first, extremes.min_element(policy, span(first, last), comp=comp))


@deferrable
def max_element(policy: Policy, first: Position, last: Position, comp: Comparison = None) -> Iterator:
    """Return the first of the greatest elements."""
    return position_or(last, first, extremes.max_element(policy, span(first, last), comp=comp))


@deferrable
def minmax_element(
    policy: Policy, first: Position, last: Position, comp: Comparison = None
) -> tuple[Iterator, Iterator]:
    """Return the first of the least elements and, as in C++, the last of the greatest."""
    found, start = extremes.first_least_and_last_greatest(policy, span(first, last), comp), as_iterator(first)
    return then(found, lambda positions: tuple(start + at for at in positions or (0, 0)))


@deferrable
def is_partitioned(policy: Policy, first: Position, last: Position, pred: Function) -> bool:
    """Return whether all elements that pass `pred` come before all that fail."""
    return finding.is_partitioned(policy, span(first, last), pred)


@deferrable
def is_sorted(policy: Policy, first: Position, last: Position, comp: Comparison = None) -> bool:
    """Return whether no element comes before its predecessor."""
    return extremes.is_sorted(policy, span(first, last), comp=comp)


@deferrable
def is_sorted_until(policy: Policy, first: Position, last: Position, comp: Comparison = None) -> Iterator:
    """Return the end of the longest sorted prefix."""
    return position_or(last, first, extremes.is_sorted_until(policy, span(first, last), comp=comp))


@deferrable
def is_heap(policy: Policy, first: Position, last: Position, comp: Comparison = None) -> bool:
    """Return whether the range is a max-heap."""
    return extremes.is_heap(policy, span(first, last), comp=comp)


@deferrable
def is_heap_until(policy: Policy, first: Position, last: Position, comp: Comparison = None) -> Iterator:
    """Return the end of the longest prefix that is a max-heap."""
    return position_or(last, first, extremes.is_heap_until(policy, span(first, last), comp=comp))
