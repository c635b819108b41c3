"""C++'s sorts. Without `comp` the order is `np.sort`'s, which is `<` with NaN last."""

from typing import Any

from ..algorithms import sorting
from ..policies.policy import Policy
from .adapt import Comparison, ending_at
from .iterators import Iterator, distance, span, take


def sort(policy: Policy, first: Iterator, last: Iterator, comp: Comparison = None) -> Any:
    """Sort in place.

    >>> x = np.array([1, 3, 2])
    >>> sort(dpl.par, dpl.stl.begin(x), dpl.stl.end(x), lambda a, b: a > b)
    >>> x
    array([3, 2, 1])
    """
    return sorting.sort(policy, span(first, last), comp=comp)


def stable_sort(policy: Policy, first: Iterator, last: Iterator, comp: Comparison = None) -> Any:
    """Sort in place, keeping equal elements in order."""
    return sorting.stable_sort(policy, span(first, last), comp=comp)


def sort_by_key(
    policy: Policy, keys_first: Iterator, keys_last: Iterator, values_first: Iterator, comp: Comparison = None
) -> Any:
    """Sort the keys in place, and move the values with them."""
    keys = span(keys_first, keys_last)
    return sorting.sort_by_key(policy, keys, take(values_first, len(keys)), comp=comp)


def stable_sort_by_key(
    policy: Policy, keys_first: Iterator, keys_last: Iterator, values_first: Iterator, comp: Comparison = None
) -> Any:
    """`sort_by_key`, keeping equal keys in order."""
    keys = span(keys_first, keys_last)
    return sorting.stable_sort_by_key(policy, keys, take(values_first, len(keys)), comp=comp)


def partial_sort(policy: Policy, first: Iterator, middle: Iterator, last: Iterator, comp: Comparison = None) -> Any:
    """Put the least elements before `middle`, sorted."""
    return sorting.partial_sort(policy, span(first, last), distance(first, middle), comp=comp)


def partial_sort_copy(
    policy: Policy,
    first: Iterator,
    last: Iterator,
    result_first: Iterator,
    result_last: Iterator,
    comp: Comparison = None,
) -> Any:
    """Write as many of the least elements as fit, sorted, and return their end."""
    x = span(first, last)
    out = span(result_first, result_last)[: len(x)]
    return ending_at(result_first, sorting.partial_sort_copy(policy, x, len(out), comp=comp, out=out))


def nth_element(policy: Policy, first: Iterator, nth: Iterator, last: Iterator, comp: Comparison = None) -> Any:
    """Put at `nth` the element that a sort would, and partition around it. With `nth == last` nothing changes."""
    x, k = span(first, last), distance(first, nth)
    return sorting.nth_element(policy, *((x[:0], 0) if k == len(x) else (x, k)), comp=comp)
