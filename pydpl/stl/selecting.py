"""C++'s algorithms that keep some of the elements. An output needs room only for what is written."""

import operator
from collections.abc import Callable
from typing import Any

from ..algorithms import selecting
from ..algorithms.signatures import deferrable
from ..policies.calls.policy import Policy
from .adapt import Function, both_ending_at, ending_at, position_or
from .iterators import Iterator, Position, span, take_at_most


def _select(select: Callable[..., Any], policy: Policy, x: Any, result: Position, test: Any) -> Any:
    return ending_at(result, select(policy, x, test, out=take_at_most(result, len(x))))


@deferrable
def copy_if(policy: Policy, first: Position, last: Position, result: Position, pred: Function) -> Iterator:
    """Write the elements that pass `pred`, and return the end of the output.

    >>> first, y = dpl.stl.counting_iterator(0), np.zeros(3, int)
    >>> copy_if(dpl.par, first, first + 5, dpl.stl.begin(y), lambda v: v % 2) - dpl.stl.begin(y), y
    (2, array([1, 3, 0]))
    """
    return _select(selecting.copy_if, policy, span(first, last), result, pred)


@deferrable
def remove_copy(policy: Policy, first: Position, last: Position, result: Position, value: Any) -> Iterator:
    """Write the elements that do not equal `value`, and return the end of the output."""
    return _select(selecting.remove_copy, policy, span(first, last), result, value)


@deferrable
def remove_copy_if(policy: Policy, first: Position, last: Position, result: Position, pred: Function) -> Iterator:
    """Write the elements that fail `pred`, and return the end of the output."""
    return _select(selecting.remove_copy_if, policy, span(first, last), result, pred)


@deferrable
def unique_copy(
    policy: Policy, first: Position, last: Position, result: Position, pred: Function = operator.eq
) -> Iterator:
    """Write the first of each run of equal neighbours, and return the end of the output."""
    return _select(selecting.unique_copy, policy, span(first, last), result, pred)


@deferrable
def remove(policy: Policy, first: Position, last: Position, value: Any) -> Iterator:
    """Move the elements that do not equal `value` to the front, and return their end."""
    return ending_at(first, selecting.remove(policy, span(first, last), value))


@deferrable
def remove_if(policy: Policy, first: Position, last: Position, pred: Function) -> Iterator:
    """Move the elements that fail `pred` to the front, and return their end."""
    return ending_at(first, selecting.remove_if(policy, span(first, last), pred))


@deferrable
def unique(policy: Policy, first: Position, last: Position, pred: Function = operator.eq) -> Iterator:
    """Move the first of each run of equal neighbours to the front, and return their end."""
    return ending_at(first, selecting.unique(policy, span(first, last), pred))


@deferrable
def partition(policy: Policy, first: Position, last: Position, pred: Function) -> Iterator:
    """Move the elements that pass `pred` to the front, and return their end."""
    return position_or(last, first, selecting.partition(policy, span(first, last), pred))


@deferrable
def stable_partition(policy: Policy, first: Position, last: Position, pred: Function) -> Iterator:
    """`partition`, keeping the order within each part."""
    return position_or(last, first, selecting.stable_partition(policy, span(first, last), pred))


@deferrable
def partition_copy(
    policy: Policy, first: Position, last: Position, out_true: Position, out_false: Position, pred: Function
) -> tuple[Iterator, Iterator]:
    """Write the elements that pass `pred` and those that fail, and return the ends of both outputs."""
    x = span(first, last)
    out = (take_at_most(out_true, len(x)), take_at_most(out_false, len(x)))
    return both_ending_at((out_true, out_false), selecting.partition_copy(policy, x, pred, out=out))
