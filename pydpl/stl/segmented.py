"""oneDPL's folds over runs of equal keys."""

import operator
from typing import Any

from ..algorithms import runs
from ..algorithms.signatures import deferrable
from ..policies.calls.policy import Policy
from .adapt import Function, both_ending_at, ending_at
from .iterators import Iterator, Position, span, take, take_at_most


@deferrable
def reduce_by_segment(
    policy: Policy,
    keys_first: Position,
    keys_last: Position,
    values_first: Position,
    keys_result: Position,
    values_result: Position,
    pred: Function = operator.eq,
    op: Function = operator.add,
) -> tuple[Iterator, Iterator]:
    """Write the first key of each run and the reduction of its values, and return the ends of both outputs."""
    keys = span(keys_first, keys_last)
    out = (take_at_most(keys_result, len(keys)), take_at_most(values_result, len(keys)))
    written = runs.reduce_by_segment(policy, keys, take(values_first, len(keys)), op, eq=pred, out=out)
    return both_ending_at((keys_result, values_result), written)


@deferrable
def inclusive_scan_by_segment(
    policy: Policy,
    keys_first: Position,
    keys_last: Position,
    values_first: Position,
    result: Position,
    pred: Function = operator.eq,
    op: Function = operator.add,
) -> Iterator:
    """Write the inclusive scan of each run's values, and return the end of the output."""
    keys = span(keys_first, keys_last)
    values, out = take(values_first, len(keys)), take(result, len(keys))
    return ending_at(result, runs.inclusive_scan_by_segment(policy, keys, values, op, eq=pred, out=out))


@deferrable
def exclusive_scan_by_segment(
    policy: Policy,
    keys_first: Position,
    keys_last: Position,
    values_first: Position,
    result: Position,
    init: Any = None,
    pred: Function = operator.eq,
    op: Function = operator.add,
) -> Iterator:
    """Write the exclusive scan of each run's values, each from `init`, and return the end of the output."""
    keys = span(keys_first, keys_last)
    values, out = take(values_first, len(keys)), take(result, len(keys))
    return ending_at(result, runs.exclusive_scan_by_segment(policy, keys, values, op, eq=pred, init=init, out=out))


# oneDPL has these under Thrust's names too. Unlike `dpl.reduce_by_key`, they do not sort.
reduce_by_key = reduce_by_segment
inclusive_scan_by_key = inclusive_scan_by_segment
exclusive_scan_by_key = exclusive_scan_by_segment
