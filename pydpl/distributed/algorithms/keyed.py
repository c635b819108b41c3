"""Runs of equal keys. A run may span any number of segments: it is folded by a scan that restarts at each run."""

import operator
from typing import Any

from ...algorithms.operands import Operand, binary, pairwise, two_outputs, unequal
from ...algorithms.runs import folding_of_runs, in_one_class, keyed
from ...policies import primitives
from ...policies.execution.executor import Executor
from ...policies.operands import ranges
from ...policies.operands.closures import closure, field
from ...policies.operands.order import by_first_field, make_order
from ...policies.operands.ranges import Range
from ...policies.primitives import Folding
from ..placement import scratch_like
from ..replacements import run_boundaries
from .ordering import sorted_scratch
from .selection import check_out, delivered, flagged, split


def _reduce_runs(policy: Executor, keys: Range, values: Range, like: Range, folding: Folding, eq: Any, out: Any) -> Any:
    check_out(policy, ranges.stored_type(keys.element), out[0])
    check_out(policy, folding.types.result, out[1])
    boundaries, prefixes = run_boundaries(policy, keys, unequal(eq)), scratch_like(policy, folding.types.result, keys)
    primitives.scan_by_heads(policy, boundaries[:-1], values, folding, prefixes, False)
    firsts = split(policy, flagged(boundaries[:-1], keys))[0]
    totals = split(policy, flagged(boundaries[1:], prefixes))[0]
    return delivered(policy, firsts, like, out[0]), delivered(policy, totals, like, out[1], cut_as=firsts)


def reduce_by_segment(
    policy: Executor,
    keys: Operand,
    values: Operand,
    op: Any = operator.add,
    eq: Any = operator.eq,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    labels, items, both = keyed(keys, values)
    outs = two_outputs(out, "the keys and the values")
    return _reduce_runs(policy, labels, items, both, folding_of_runs(policy, items, op, dtype, outs[1]), eq, outs)


def reduce_by_key(policy: Executor, keys: Operand, values: Operand, op: Any = operator.add, dtype: Any = None) -> Any:
    both = keyed(keys, values)[2]
    pairs = sorted_scratch(policy, both, by_first_field(make_order()))
    labels, items = (ranges.mapped(pairs, field(position)) for position in (0, 1))
    folding = folding_of_runs(policy, items, op, dtype, None)
    return _reduce_runs(policy, labels, items, both, folding, closure(in_one_class), (None, None))


def unique_by_key(policy: Executor, keys: Operand, values: Operand, eq: Any = operator.eq) -> Any:
    labels, _, both = keyed(keys, values)
    judged = flagged(run_boundaries(policy, labels, unequal(eq))[:-1], both)
    return delivered(policy, split(policy, judged)[0], judged, None)


def run_length_encode(policy: Executor, x: Operand, eq: Any = operator.eq) -> Any:
    source = ranges.as_input(x)
    boundaries = run_boundaries(policy, source, unequal(eq))
    firsts = split(policy, flagged(boundaries[:-1], source))[0]
    offsets = split(policy, flagged(boundaries, ranges.counting(source.size + 1)))[0]
    lengths = pairwise(offsets[1:], offsets[:-1], binary(operator.sub))
    return delivered(policy, firsts, source, None), delivered(policy, lengths, source, None, cut_as=firsts)
