"""Runs of equal keys. A run may span any number of segments: it is folded by a scan that restarts at each run."""

import operator
from typing import Any

from ...algorithms.operands import Operand, binary, folded_output, pairwise, same_length, two_outputs
from ...policies import derived, ranges, results
from ...policies.order import by_first_field, make_order, precedes
from ...policies.own import field, own
from ...policies.policy import Policy
from ...policies.primitives import Folding
from ...policies.ranges import Range
from ..placement import scratch_like
from .ordering import sorted_scratch
from .selection import check_out, delivered, flagged, run_boundaries, split


def _keyed(keys: Operand, values: Operand) -> tuple[Range, Range]:
    labels, items = ranges.as_input(keys, "keys"), ranges.as_input(values, "values")
    same_length(keys=labels, values=items)
    return labels, items


def _reduce_runs(policy: Policy, keys: Range, values: Range, like: Range, op: Any, eq: Any, out: Any) -> Any:
    folding = Folding(policy, values.element, op, None, None, None if out[1] is None else ranges.as_output(out[1]))
    check_out(policy, results.stored_type(keys.element), out[0])
    check_out(policy, folding.types.result, out[1])
    boundaries, prefixes = run_boundaries(policy, keys, eq), scratch_like(policy, folding.types.result, keys)
    derived.scan_by_heads(policy, boundaries[:-1], values, folding, prefixes, False)
    firsts = split(policy, flagged(boundaries[:-1], keys))[0]
    totals = split(policy, flagged(boundaries[1:], prefixes))[0]
    return delivered(policy, firsts, like, out[0]), delivered(policy, totals, like, out[1], cut_as=firsts)


def reduce_by_segment(
    policy: Policy, keys: Operand, values: Operand, op: Any = operator.add, eq: Any = operator.eq, out: Any = None
) -> Any:
    labels, items = _keyed(keys, values)
    outs = two_outputs(out, "the keys and the values")
    return _reduce_runs(policy, labels, items, ranges.zipped([labels, items]), op, eq, outs)


def _in_one_class(previous: Any, current: Any) -> bool:
    return not precedes(previous, current)


def reduce_by_key(policy: Policy, keys: Operand, values: Operand, op: Any = operator.add) -> Any:
    both = ranges.zipped(_keyed(keys, values))
    pairs = sorted_scratch(policy, both, by_first_field(make_order()))
    labels, items = (ranges.mapped(pairs, field(position)) for position in (0, 1))
    return _reduce_runs(policy, labels, items, both, op, own(_in_one_class), (None, None))


def unique_by_key(policy: Policy, keys: Operand, values: Operand, eq: Any = operator.eq) -> Any:
    labels, items = _keyed(keys, values)
    judged = flagged(run_boundaries(policy, labels, eq)[:-1], ranges.zipped([labels, items]))
    return delivered(policy, split(policy, judged)[0], judged, None)


def run_length_encode(policy: Policy, x: Operand, eq: Any = operator.eq) -> Any:
    source = ranges.as_input(x)
    boundaries = run_boundaries(policy, source, eq)
    firsts = split(policy, flagged(boundaries[:-1], source))[0]
    offsets = split(policy, flagged(boundaries, ranges.counting(range(source.size + 1))))[0]
    lengths = pairwise(offsets[1:], offsets[:-1], binary(operator.sub))
    return delivered(policy, firsts, source, None), delivered(policy, lengths, source, None, cut_as=firsts)


def _scan_runs(
    policy: Policy,
    exclusive: bool,
    keys: Operand,
    values: Operand,
    op: Any = operator.add,
    eq: Any = operator.eq,
    init: Any = None,
    out: Operand | None = None,
) -> Any:
    labels, items = _keyed(keys, values)
    folding, output = folded_output(policy, items, op, init, None, out, (items.size,), ranges.zipped([labels, items]))
    derived.scan_by_heads(policy, run_boundaries(policy, labels, eq)[:-1], items, folding, output.range, exclusive)
    return output.result()


def inclusive_scan_by_segment(policy: Policy, **arguments: Any) -> Any:
    return _scan_runs(policy, False, **arguments)


def exclusive_scan_by_segment(policy: Policy, **arguments: Any) -> Any:
    return _scan_runs(policy, True, **arguments)
