"""A run is a stretch of neighbours with equal keys. `eq(previous, current)` only ever sees neighbours."""

import operator
from typing import Any

from ..policies import primitives
from ..policies.calls.policy import Policy
from ..policies.execution.executor import Executor
from ..policies.operands import ranges
from ..policies.operands.capture import capture_function
from ..policies.operands.closures import field
from ..policies.operands.order import precedes
from ..policies.operands.ranges import Range
from ..policies.primitives import Folding, workspace
from .operands import (
    Element,
    Equality,
    Operand,
    Operator,
    binary,
    folded_output,
    pairwise,
    same_length,
    stored,
    two_outputs,
    unequal,
    with_home,
)
from .selecting import Selection, select_run_heads
from .signatures import ElementsAndNumbers, KeysAndValues, Out, Values, algorithm, both


def keyed(keys: Operand, values: Operand, **functions: Operator) -> tuple[Range, Range, Range]:
    """Return the keys, the values, and the two together, which decides where results live."""
    labels, items = ranges.as_input(keys, "keys"), ranges.as_input(values, "values")
    same_length(keys=labels, values=items)
    captured = (capture_function(function, name) for name, function in functions.items())
    return labels, items, with_home(ranges.zipped([labels, items]), *captured)


def folding_of_runs(policy: Executor, values: Range, op: Operator, dtype: Any, out: Operand | None) -> Folding:
    return Folding(policy, values.element, op, None, dtype, None if out is None else ranges.as_output(out))


def _reduce_runs(policy: Executor, keys: Range, values: Range, like: Range, folding: Folding, eq: Any, out: Any) -> Any:
    firsts, totals = (
        Selection(policy, like, keys.element, out[0]),
        Selection(policy, like, folding.types.result, out[1]),
    )
    for given, selection, element in ((out[0], firsts, keys.element), (out[1], totals, folding.types.result)):
        if given is not None:
            workspace.check_output(policy, ranges.stored_type(element), selection.sink)
    count = primitives.reduce_by_keys(policy, keys, unequal(eq), values, folding, firsts.sink, totals.sink)
    return firsts.result(count), totals.result(count)


@algorithm()
def reduce_by_segment(
    policy: Policy,
    keys: Operand,
    values: Operand,
    op: Operator = operator.add,
    *,
    eq: Equality = operator.eq,
    dtype: Any = None,
    out: Out | None = None,
) -> KeysAndValues:
    """Return the first key of each run, and the `reduce` of its values, in order. Reads keys and values once.

    >>> reduce_by_segment(dpl.par, [7, 7, 2], [1, 2, 3])
    (array([7, 2]), array([3, 3]))
    """
    labels, items, like = keyed(keys, values, op=op, eq=eq)
    outs = two_outputs(out, "the keys and the values")
    return _reduce_runs(policy, labels, items, like, folding_of_runs(policy, items, op, dtype, outs[1]), eq, outs)


def in_one_class(previous: Any, current: Any) -> bool:
    return not precedes(previous, current)


@algorithm()
def reduce_by_key(
    policy: Policy, keys: Operand, values: Operand, op: Operator = operator.add, *, dtype: Any = None
) -> KeysAndValues:
    """Return the distinct keys, sorted, and the `reduce` of the values of each, in their order. NaNs are one key.

    Integers and times that lie close together, and on a CPU any keys that repeat often, are folded in tables. Others
    cost a `stable_sort_by_key` of copies, and a `reduce_by_segment`.

    >>> reduce_by_key(dpl.par, [7, 2, 7], [1, 2, 3])
    (array([2, 7]), array([2, 4]))
    """
    labels, items, like = keyed(keys, values, op=op)
    folding = folding_of_runs(policy, items, op, dtype, None)
    firsts, totals = (Selection(policy, like, each, None) for each in (labels.element, folding.types.result))
    folding.leaves = workspace.within_reach(policy, folding.operator).leaves
    count = primitives.fold_by_key(policy, labels, items, folding, firsts.sink, totals.sink)
    return both(firsts.result(count), totals.result(count))


@algorithm()
def unique_by_key(policy: Policy, keys: Operand, values: Operand, *, eq: Equality = operator.eq) -> KeysAndValues:
    """Return the first key and the first value of each run, in order. One pass.

    >>> unique_by_key(dpl.par, [7, 7, 2], [1, 2, 3])
    (array([7, 2]), array([1, 3]))
    """
    both = keyed(keys, values, eq=eq)[2]
    return select_run_heads(policy, both, field(0), eq, None)


@algorithm()
def run_length_encode(policy: Policy, x: Operand, *, eq: Equality = operator.eq) -> ElementsAndNumbers:
    """Return the first element and the int64 length of each run, in order. One pass.

    >>> run_length_encode(dpl.par, [7, 7, 2])
    (array([7, 2]), array([2, 1]))
    """
    source = with_home(ranges.as_input(x), capture_function(eq, "eq"))
    firsts, offsets = primitives.find_runs(policy, source, unequal(eq))
    lengths = pairwise(offsets.part(1, firsts.size), offsets.part(0, firsts.size), binary(operator.sub))
    return both(stored(policy, firsts, source), stored(policy, lengths, source))


def _scan_runs(
    policy: Executor,
    keys: Operand,
    values: Operand,
    op: Operator,
    eq: Equality,
    init: Any,
    dtype: Any,
    out: Any,
    exclusive: bool,
) -> Any:
    labels, items, like = keyed(keys, values, op=op, eq=eq)
    folding, output = folded_output(policy, items, op, init, dtype, out, (items.size,), like)
    primitives.scan_by_keys(policy, labels, unequal(eq), items, folding, output.range, exclusive)
    return output.result()


@algorithm()
def inclusive_scan_by_segment(
    policy: Policy,
    keys: Operand,
    values: Operand,
    op: Operator = operator.add,
    *,
    eq: Equality = operator.eq,
    init: Element = None,
    dtype: Any = None,
    out: Out | None = None,
) -> Values:
    """Return the `inclusive_scan` of the values of each run, in order, each starting from `init`. One pass.

    >>> inclusive_scan_by_segment(dpl.par, [7, 7, 2], [1, 2, 3])
    array([1, 3, 3])
    """
    return _scan_runs(policy, keys, values, op, eq, init, dtype, out, False)


@algorithm()
def exclusive_scan_by_segment(
    policy: Policy,
    keys: Operand,
    values: Operand,
    op: Operator = operator.add,
    *,
    eq: Equality = operator.eq,
    init: Element = None,
    dtype: Any = None,
    out: Out | None = None,
) -> Values:
    """Return the `exclusive_scan` of the values of each run, in order, each starting from `init`. One pass.

    >>> exclusive_scan_by_segment(dpl.par, [7, 7, 2], [1, 2, 3], init=10)
    array([10, 11, 10])
    """
    return _scan_runs(policy, keys, values, op, eq, init, dtype, out, True)
