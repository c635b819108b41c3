"""C++'s reductions and scans."""

import operator
from collections.abc import Callable
from typing import Any

from .. import views
from ..algorithms import folds
from ..policies.policy import Policy
from .adapt import Function, ending_at, on_pairs
from .iterators import Iterator, span, take


def reduce(policy: Policy, first: Iterator, last: Iterator, init: Any = None, op: Function = operator.add) -> Any:
    """Return `init` and the elements combined by `op`."""
    return folds.reduce(policy, span(first, last), op, init=init)


def transform_reduce(policy: Policy, first: Iterator, last: Iterator, *rest: Any) -> Any:
    """`rest` is `init, reduce_op, unary_op`; or `first2, init`, optionally with `reduce_op, binary_op`."""
    x = span(first, last)
    match rest:
        case (Iterator() as first2, init):
            return transform_reduce(policy, first, last, first2, init, operator.add, operator.mul)
        case (Iterator() as first2, init, op, f):
            return folds.transform_reduce(policy, views.zip(x, take(first2, len(x))), on_pairs(f), op, init=init)
        case (init, op, f):
            return folds.transform_reduce(policy, x, f, op, init=init)
    raise TypeError(f"transform_reduce was given {len(rest)} arguments after `last`. {transform_reduce.__doc__}")


def _scan(scan: Callable[..., Any], policy: Policy, x: Any, result: Iterator, *functions: Function, init: Any) -> Any:
    return ending_at(result, scan(policy, x, *functions, init=init, out=take(result, len(x))))


def inclusive_scan(
    policy: Policy, first: Iterator, last: Iterator, result: Iterator, op: Function = operator.add, init: Any = None
) -> Any:
    """Write the prefixes that include each element, and return the end of the output.

    >>> x, y = np.arange(4), np.zeros(4, int)
    >>> inclusive_scan(dpl.par, dpl.stl.begin(x), dpl.stl.end(x), dpl.stl.begin(y)) == dpl.stl.end(y), y
    (True, array([0, 1, 3, 6]))
    """
    return _scan(folds.inclusive_scan, policy, span(first, last), result, op, init=init)


def exclusive_scan(
    policy: Policy, first: Iterator, last: Iterator, result: Iterator, init: Any, op: Function = operator.add
) -> Any:
    """Write the prefixes that end before each element, and return the end of the output."""
    return _scan(folds.exclusive_scan, policy, span(first, last), result, op, init=init)


def transform_inclusive_scan(
    policy: Policy, first: Iterator, last: Iterator, result: Iterator, op: Function, f: Function, init: Any = None
) -> Any:
    """`inclusive_scan` of `f` of each element."""
    return _scan(folds.transform_inclusive_scan, policy, span(first, last), result, f, op, init=init)


def transform_exclusive_scan(
    policy: Policy, first: Iterator, last: Iterator, result: Iterator, init: Any, op: Function, f: Function
) -> Any:
    """`exclusive_scan` of `f` of each element."""
    return _scan(folds.transform_exclusive_scan, policy, span(first, last), result, f, op, init=init)
