"""Reduce and scan within runs, in one pass.

A scan of operands out of reach is left to the generic version, which streams them. A reduce brings them over whole.
"""

from typing import Any

from ...compiler.types import INT64, NONE, Static, Tuple, Type
from ...execution.executor import Executor
from ...operands import ranges
from ...operands.capture import Captured, capture
from ...operands.closures import closure, node
from ...operands.ranges import Range
from ...primitives import Folding, workspace
from ...primitives.segments import WithinSegments, initial
from ...primitives.single_pass import counted, run
from ...support.sizes import smaller
from .jobs import ReduceRuns, RowHeads, ScanRuns


def _common_fields(
    keys: Range, differ: Captured | Type, heads: Captured | Type, values: Range, folding: Folding
) -> list[Any]:
    types = folding.types
    value, carry = Tuple((INT64, types.accumulator)), Tuple((INT64, types.carry))
    fold = node(WithinSegments, folding.operator, Static(value), Static(carry), Static(False))
    init = initial(folding) if folding.has_init else NONE
    return [False, Captured(carry, [0, *folding.seed]), ranges.zipped([keys, values]), fold, keys, differ, heads, init]


def _no_keys(values: Range) -> Range:
    return ranges.repeated(capture(False), values.size)


def _scan(
    policy: Executor,
    runs: tuple[Range, Captured | Type, Captured | Type],
    values: Range,
    folding: Folding,
    sink: Range,
    exclusive: bool,
) -> Any:
    if not all(workspace.is_local(policy, each) for each in (runs[0], values, sink)):
        return NotImplemented
    if exclusive:
        folding.start_from_identity("An exclusive scan")
    run(policy, node(ScanRuns, *_common_fields(*runs, values, folding), sink, Static(exclusive)), values.size)
    return None


def scan_by_keys(
    policy: Executor, keys: Range, differ: Captured, values: Range, folding: Folding, sink: Range, exclusive: bool
) -> Any:
    return _scan(policy, (keys, differ, NONE), values, folding, sink, exclusive)


def _is_head(previous: Any, current: Any) -> Any:
    return current


def scan_by_heads(policy: Executor, heads: Range, values: Range, folding: Folding, sink: Range, exclusive: bool) -> Any:
    return _scan(policy, (heads, closure(_is_head), NONE), values, folding, sink, exclusive)


def scan_rows(policy: Executor, values: Range, length: int, folding: Folding, sink: Range, exclusive: bool) -> Any:
    return _scan(policy, (_no_keys(values), NONE, node(RowHeads, length)), values, folding, sink, exclusive)


def reduce_by_keys(
    policy: Executor, keys: Range, differ: Captured, values: Range, folding: Folding, firsts: Range, totals: Range
) -> int:
    keys, values = workspace.within_reach(policy, keys), workspace.within_reach(policy, values)
    room = smaller(firsts.size, totals.size)
    job = node(ReduceRuns, *_common_fields(keys, differ, NONE, values, folding), firsts, totals, room)
    return counted(policy, job, values.size)
