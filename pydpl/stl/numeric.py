"""C++'s reductions, scans and other numeric algorithms."""

import operator
from collections.abc import Callable
from typing import Any

from .. import views
from ..algorithms import folds, histograms, moves
from ..algorithms.signatures import deferrable
from ..policies.calls.policy import Policy
from .adapt import Function, ending_at, on_pairs
from .iterators import Iterator, Position, distance, span, take


@deferrable
def reduce(policy: Policy, first: Position, last: Position, init: Any = None, op: Function = operator.add) -> Any:
    """Return `init` and the elements combined by `op`."""
    return folds.reduce(policy, span(first, last), op, init=init)


@deferrable
def transform_reduce(policy: Policy, first: Position, last: Position, *rest: Any) -> Any:
    """Return the `reduce` of a function of each element, or of each pair: by default, the inner product.

    `rest` is `init, reduce_op, unary_op`; or `first2, init`, optionally with `reduce_op, binary_op`.
    """
    x = span(first, last)
    match rest:
        case (first2, init):
            return transform_reduce(policy, first, last, first2, init, operator.add, operator.mul)
        case (first2, init, op, f):
            return folds.transform_reduce(policy, views.zip(x, take(first2, len(x))), on_pairs(f), op, init=init)
        case (init, op, f):
            return folds.transform_reduce(policy, x, f, op, init=init)
    raise TypeError(f"transform_reduce was given {len(rest)} arguments after `last`. {transform_reduce.__doc__}")


def _scan(scan: Callable[..., Any], policy: Policy, x: Any, result: Position, *functions: Function, init: Any) -> Any:
    return ending_at(result, scan(policy, x, *functions, init=init, out=take(result, len(x))))


@deferrable
def inclusive_scan(
    policy: Policy, first: Position, last: Position, result: Position, op: Function = operator.add, init: Any = None
) -> Iterator:
    """Write the prefixes that include each element, and return the end of the output.

    >>> x, y = np.arange(4), np.zeros(4, int)
    >>> inclusive_scan(dpl.par, dpl.stl.begin(x), dpl.stl.end(x), dpl.stl.begin(y)) == dpl.stl.end(y), y
    (True, array([0, 1, 3, 6]))
    """
    return _scan(folds.inclusive_scan, policy, span(first, last), result, op, init=init)


@deferrable
def exclusive_scan(
    policy: Policy, first: Position, last: Position, result: Position, init: Any, op: Function = operator.add
) -> Iterator:
    """Write the prefixes that end before each element, and return the end of the output."""
    return _scan(folds.exclusive_scan, policy, span(first, last), result, op, init=init)


@deferrable
def transform_inclusive_scan(
    policy: Policy, first: Position, last: Position, result: Position, op: Function, f: Function, init: Any = None
) -> Iterator:
    """`inclusive_scan` of `f` of each element."""
    return _scan(folds.transform_inclusive_scan, policy, span(first, last), result, f, op, init=init)


@deferrable
def transform_exclusive_scan(
    policy: Policy, first: Position, last: Position, result: Position, init: Any, op: Function, f: Function
) -> Iterator:
    """`exclusive_scan` of `f` of each element."""
    return _scan(folds.transform_exclusive_scan, policy, span(first, last), result, f, op, init=init)


@deferrable
def adjacent_difference(
    policy: Policy, first: Position, last: Position, result: Position, op: Function = operator.sub
) -> Iterator:
    """Write the first element, and then `op` of each and the one before it. Returns the end of the output."""
    x = span(first, last)
    return ending_at(result, moves.adjacent_difference(policy, x, op, out=take(result, len(x))))


@deferrable
def histogram(policy: Policy, first: Position, last: Position, *rest: Any) -> Iterator:
    """Write the count of each bin, and return the end of the output. No bin includes its upper edge.

    `rest` is `num_bins, low, high, result` or `boundary_first, boundary_last, result`.
    """
    bins: Any
    limits: Any
    match rest:
        case (bins, low, high, result):
            if not low < high:
                raise ValueError(f"The bins run from {low} to {high}, but the first must be less than the second.")
            count, limits = operator.index(bins), (low, high)
        case (boundary_first, boundary_last, result):
            bins, count, limits = span(boundary_first, boundary_last), distance(boundary_first, boundary_last) - 1, None
        case _:
            raise TypeError(f"histogram was given {len(rest)} arguments after `last`. {histogram.__doc__}")
    out = take(result, max(count, 0))
    return ending_at(result, histograms.count_in_bins(policy, span(first, last), bins, limits, None, out, False))
