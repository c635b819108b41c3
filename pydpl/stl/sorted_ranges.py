"""C++'s algorithms on sorted ranges. Those that write return the end of their output."""

from collections.abc import Callable
from typing import Any

from ..algorithms import sorted_ranges
from ..algorithms.signatures import deferrable
from ..policies.calls.policy import Policy
from .adapt import Comparison, ending_at
from .iterators import Iterator, Position, distance, span, take, take_at_most


@deferrable
def merge(
    policy: Policy,
    first1: Position,
    last1: Position,
    first2: Position,
    last2: Position,
    result: Position,
    comp: Comparison = None,
) -> Iterator:
    """Write both ranges as one. Of equal elements, those of the first come first."""
    x, y = span(first1, last1), span(first2, last2)
    return ending_at(result, sorted_ranges.merge(policy, x, y, comp=comp, out=take(result, len(x) + len(y))))


@deferrable
def inplace_merge(policy: Policy, first: Position, middle: Position, last: Position, comp: Comparison = None) -> None:
    """Merge the parts before and from `middle`, stably."""
    return sorted_ranges.inplace_merge(policy, span(first, last), distance(first, middle), comp=comp)


@deferrable
def includes(
    policy: Policy, first1: Position, last1: Position, first2: Position, last2: Position, comp: Comparison = None
) -> bool:
    """Return whether the first range has every element of the second, at least as often."""
    return sorted_ranges.includes(policy, span(first1, last1), span(first2, last2), comp=comp)


def _combine(combine: Callable[..., Any], policy: Policy, x: Any, y: Any, result: Position, comp: Comparison) -> Any:
    return ending_at(result, combine(policy, x, y, comp=comp, out=take_at_most(result, len(x) + len(y))))


@deferrable
def set_union(
    policy: Policy,
    first1: Position,
    last1: Position,
    first2: Position,
    last2: Position,
    result: Position,
    comp: Comparison = None,
) -> Iterator:
    """Write what is in either range."""
    return _combine(sorted_ranges.set_union, policy, span(first1, last1), span(first2, last2), result, comp)


@deferrable
def set_intersection(
    policy: Policy,
    first1: Position,
    last1: Position,
    first2: Position,
    last2: Position,
    result: Position,
    comp: Comparison = None,
) -> Iterator:
    """Write what is in both ranges."""
    return _combine(sorted_ranges.set_intersection, policy, span(first1, last1), span(first2, last2), result, comp)


@deferrable
def set_difference(
    policy: Policy,
    first1: Position,
    last1: Position,
    first2: Position,
    last2: Position,
    result: Position,
    comp: Comparison = None,
) -> Iterator:
    """Write what is in the first range alone."""
    return _combine(sorted_ranges.set_difference, policy, span(first1, last1), span(first2, last2), result, comp)


@deferrable
def set_symmetric_difference(
    policy: Policy,
    first1: Position,
    last1: Position,
    first2: Position,
    last2: Position,
    result: Position,
    comp: Comparison = None,
) -> Iterator:
    """Write what is in one range alone."""
    return _combine(
        sorted_ranges.set_symmetric_difference, policy, span(first1, last1), span(first2, last2), result, comp
    )


def _bisect(search: Callable[..., Any], policy: Policy, x: Any, values: Any, result: Position, comp: Comparison) -> Any:
    return ending_at(result, search(policy, x, values, comp=comp, out=take(result, len(values))))


@deferrable
def lower_bound(
    policy: Policy,
    first: Position,
    last: Position,
    value_first: Position,
    value_last: Position,
    result: Position,
    comp: Comparison = None,
) -> Iterator:
    """Write, for each value, the first index at which it could be inserted."""
    return _bisect(sorted_ranges.lower_bound, policy, span(first, last), span(value_first, value_last), result, comp)


@deferrable
def upper_bound(
    policy: Policy,
    first: Position,
    last: Position,
    value_first: Position,
    value_last: Position,
    result: Position,
    comp: Comparison = None,
) -> Iterator:
    """Write, for each value, the last index at which it could be inserted."""
    return _bisect(sorted_ranges.upper_bound, policy, span(first, last), span(value_first, value_last), result, comp)


@deferrable
def binary_search(
    policy: Policy,
    first: Position,
    last: Position,
    value_first: Position,
    value_last: Position,
    result: Position,
    comp: Comparison = None,
) -> Iterator:
    """Write, for each value, whether it is in the range."""
    return _bisect(sorted_ranges.binary_search, policy, span(first, last), span(value_first, value_last), result, comp)
