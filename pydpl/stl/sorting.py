"""C++'s sorts. Without `comp` the order is `np.sort`'s, which is `<` with NaN last."""

from ..algorithms import sorting
from ..algorithms.signatures import deferrable
from ..policies.calls.policy import Policy
from .adapt import Comparison, ending_at
from .iterators import Iterator, Position, distance, span, take


@deferrable
def sort(policy: Policy, first: Position, last: Position, comp: Comparison = None) -> None:
    """Sort in place.

    >>> x = np.array([1, 3, 2])
    >>> sort(dpl.par, dpl.stl.begin(x), dpl.stl.end(x), lambda a, b: a > b)
    >>> x
    array([3, 2, 1])
    """
    return sorting.sort(policy, span(first, last), comp=comp)


@deferrable
def stable_sort(policy: Policy, first: Position, last: Position, comp: Comparison = None) -> None:
    """Sort in place, keeping equal elements in order."""
    return sorting.stable_sort(policy, span(first, last), comp=comp)


@deferrable
def sort_by_key(
    policy: Policy, keys_first: Position, keys_last: Position, values_first: Position, comp: Comparison = None
) -> None:
    """Sort the keys in place, and move the values with them."""
    keys = span(keys_first, keys_last)
    return sorting.sort_by_key(policy, keys, take(values_first, len(keys)), comp=comp)


@deferrable
def stable_sort_by_key(
    policy: Policy, keys_first: Position, keys_last: Position, values_first: Position, comp: Comparison = None
) -> None:
    """`sort_by_key`, keeping equal keys in order."""
    keys = span(keys_first, keys_last)
    return sorting.stable_sort_by_key(policy, keys, take(values_first, len(keys)), comp=comp)


@deferrable
def partial_sort(policy: Policy, first: Position, middle: Position, last: Position, comp: Comparison = None) -> None:
    """Put the least elements before `middle`, sorted."""
    return sorting.partial_sort(policy, span(first, last), distance(first, middle), comp=comp)


@deferrable
def partial_sort_copy(
    policy: Policy,
    first: Position,
    last: Position,
    result_first: Position,
    result_last: Position,
    comp: Comparison = None,
) -> Iterator:
    """Write as many of the least elements as fit, sorted, and return their end."""
    x = span(first, last)
    out = span(result_first, result_last)[: len(x)]
    return ending_at(result_first, sorting.partial_sort_copy(policy, x, len(out), comp=comp, out=out))


@deferrable
def nth_element(policy: Policy, first: Position, nth: Position, last: Position, comp: Comparison = None) -> None:
    """Put at `nth` the element that a sort would, and partition around it. With `nth == last` nothing changes."""
    x, k = span(first, last), distance(first, nth)
    return sorting.nth_element(policy, *((x[:0], 0) if k == len(x) else (x, k)), comp=comp)
