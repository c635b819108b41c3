"""Runs of equal keys. `eq(previous, current)` only ever sees neighbours."""

import operator
from collections.abc import Callable
from typing import Any

from ..policies import derived, primitives, ranges, results, workspace
from ..policies.capture import capture_function
from ..policies.compiler.types import INT64
from ..policies.order import by_first_field, make_order, precedes
from ..policies.own import field, own
from ..policies.policy import Policy, algorithm
from ..policies.primitives import Folding
from ..policies.ranges import Range
from .operands import (
    Operand,
    binary,
    folded_output,
    later_run_heads,
    new_like,
    pairwise,
    run_heads,
    same_length,
    stored,
    two_outputs,
    with_home,
)
from .selecting import require_room, select_run_heads

Operator = Callable[[Any, Any], Any]


def _keyed(keys: Operand, values: Operand, **functions: Operator) -> tuple[Range, Range, Range]:
    """Return the keys, the values, and the two together, which decides where results live."""
    labels, items = ranges.as_input(keys, "keys"), ranges.as_input(values, "values")
    same_length(keys=labels, values=items)
    captured = (capture_function(function, name) for name, function in functions.items())
    return labels, items, with_home(ranges.zipped([labels, items]), *captured)


def _runs(policy: Policy, keys: Range, eq: Any) -> tuple[Range, Range]:
    """Return the first key of each run, and the runs' offsets, in one pass over the keys."""
    keys, offsets = workspace.settled(policy, keys), workspace.scratch(policy, INT64, keys.size + 1)
    judged = ranges.zipped([later_run_heads(keys, eq), ranges.counting(range(1, keys.size))])
    count = min(keys.size, 1) + derived.select(policy, judged, offsets[1:], ranges.discarded(0))
    primitives.fill(policy, offsets[:1], 0)
    primitives.fill(policy, offsets[count : count + 1], keys.size)
    return workspace.scratch_copy(policy, ranges.permuted(keys, offsets[:count])), offsets[: count + 1]


def _reduce_runs(policy: Policy, keys: Range, values: Range, like: Range, op: Operator, eq: Any, out: Any) -> Any:
    given = [each if each is None else results.given_output(each, 0, at_least=True) for each in out]
    folding = Folding(policy, values.element, op, None, None, None if given[1] is None else given[1].range)
    types = (results.stored_type(keys.element), folding.types.result)
    for output, element in zip(given, types, strict=True):
        if output is not None:
            workspace.check_output(policy, element, output.range)
    firsts, offsets = _runs(policy, keys, eq)
    count = firsts.size
    outputs = [
        output or new_like(policy, like, element, (count,)) for output, element in zip(given, types, strict=True)
    ]
    for output in outputs:
        require_room(output.range, count)
    derived.reduce_segments(policy, values, offsets, range(values.size), False, folding, outputs[1].range[:count])
    primitives.copy(policy, firsts, outputs[0].range[:count])
    return tuple(output.result(None if each is None else count) for output, each in zip(outputs, out, strict=True))


@algorithm()
def reduce_by_segment(
    policy: Policy,
    keys: Operand,
    values: Operand,
    op: Operator = operator.add,
    *,
    eq: Operator = operator.eq,
    out: tuple[Any, Any] | None = None,
) -> Any:
    """Return the first key of each run, and the `reduce` of its values, in order. Reads keys and values once.

    >>> reduce_by_segment(dpl.par, [7, 7, 2], [1, 2, 3])
    (array([7, 2]), array([3, 3]))
    """
    return _reduce_runs(
        policy, *_keyed(keys, values, op=op, eq=eq), op, eq, two_outputs(out, "the keys and the values")
    )


def _in_one_class(previous: Any, current: Any) -> bool:
    return not precedes(previous, current)


@algorithm()
def reduce_by_key(policy: Policy, keys: Operand, values: Operand, op: Operator = operator.add) -> Any:
    """Return the distinct keys, sorted, and the `reduce` of the values of each, in their order. NaNs are one key.

    Costs a `stable_sort_by_key` of copies, and a `reduce_by_segment`.

    >>> reduce_by_key(dpl.par, [7, 2, 7], [1, 2, 3])
    (array([2, 7]), array([2, 4]))
    """
    labels, items, like = _keyed(keys, values, op=op)
    labels, items = workspace.scratch_copy(policy, labels), workspace.scratch_copy(policy, items)
    derived.sort(policy, ranges.zipped([labels, items]), by_first_field(make_order()))
    return _reduce_runs(policy, labels, items, like, op, own(_in_one_class), (None, None))


@algorithm()
def unique_by_key(policy: Policy, keys: Operand, values: Operand, *, eq: Operator = operator.eq) -> Any:
    """Return the first key and the first value of each run, in order. One pass.

    >>> unique_by_key(dpl.par, [7, 7, 2], [1, 2, 3])
    (array([7, 2]), array([1, 3]))
    """
    both = _keyed(keys, values, eq=eq)[2]
    return select_run_heads(policy, both, field(0), eq, None)


@algorithm()
def run_length_encode(policy: Policy, x: Operand, *, eq: Operator = operator.eq) -> Any:
    """Return the first element and the int64 length of each run, in order. One pass.

    >>> run_length_encode(dpl.par, [7, 7, 2])
    (array([7, 2]), array([2, 1]))
    """
    source = with_home(ranges.as_input(x), capture_function(eq, "eq"))
    firsts, offsets = _runs(policy, source, eq)
    lengths = pairwise(offsets[1:], offsets[:-1], binary(operator.sub))
    return stored(policy, firsts, source), stored(policy, lengths, source)


def _scan_runs(
    policy: Policy, keys: Operand, values: Operand, op: Operator, eq: Operator, init: Any, out: Any, exclusive: bool
) -> Any:
    labels, items, like = _keyed(keys, values, op=op, eq=eq)
    folding, output = folded_output(policy, items, op, init, None, out, (items.size,), like)
    derived.scan_by_heads(policy, run_heads(labels, eq), items, folding, output.range, exclusive)
    return output.result()


@algorithm()
def inclusive_scan_by_segment(
    policy: Policy,
    keys: Operand,
    values: Operand,
    op: Operator = operator.add,
    *,
    eq: Operator = operator.eq,
    init: Any = None,
    out: Operand | None = None,
) -> Any:
    """Return the `inclusive_scan` of the values of each run, in order, each starting from `init`. One pass.

    >>> inclusive_scan_by_segment(dpl.par, [7, 7, 2], [1, 2, 3])
    array([1, 3, 3])
    """
    return _scan_runs(policy, keys, values, op, eq, init, out, False)


@algorithm()
def exclusive_scan_by_segment(
    policy: Policy,
    keys: Operand,
    values: Operand,
    op: Operator = operator.add,
    *,
    eq: Operator = operator.eq,
    init: Any = None,
    out: Operand | None = None,
) -> Any:
    """Return the `exclusive_scan` of the values of each run, in order, each starting from `init`. One pass.

    >>> exclusive_scan_by_segment(dpl.par, [7, 7, 2], [1, 2, 3], init=10)
    array([10, 11, 10])
    """
    return _scan_runs(policy, keys, values, op, eq, init, out, True)
