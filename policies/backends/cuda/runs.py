"""Reduce and scan within runs, in one pass.

A scan of operands out of reach is left to the generic version, which streams them. A reduce brings them over whole.
"""

from typing import Any

from ...compiler.types import INT64, NONE, Static, Tuple, Type
from ...execution.executor import Executor
from ...operands import ranges
from ...operands.capture import Captured, capture
from ...operands.closures import closure, node
from ...operands.folds import Fold
from ...operands.ranges import Range
from ...primitives import Folding, workspace
from ...primitives.segments import initial
from ...primitives.single_pass import run
from . import tuning
from .jobs import ReduceRows, ReduceRuns, ScanRuns
from .queue import CudaQueue


class CountingRuns(Fold):
    """Folds pairs of (runs started, the fold by `op` since the last start)."""

    def combine(self, left: Any, right: Any) -> Any:
        return left[0] + right[0], right[1] if right[0] else self.op.combine(left[1], right[1])

    def chain(self, left: Any, right: Any) -> Any:
        return left[0] + right[0], right[1] if right[0] else self.op.chain(left[1], right[1])


def _common_fields(keys: Range, differ: Captured | Type, length: int, values: Range, folding: Folding) -> list[Any]:
    types = folding.types
    value, carry = Tuple((INT64, types.accumulator)), Tuple((INT64, types.carry))
    fold = node(CountingRuns, folding.operator, Static(value), Static(carry), Static(False))
    init = initial(folding) if folding.has_init else NONE
    return [False, Captured(carry, [0, *folding.seed]), ranges.zipped([keys, values]), fold, keys, differ, length, init]


def _no_keys(values: Range) -> Range:
    return ranges.repeated(capture(False), values.size)


def _scan(
    policy: Executor,
    runs: tuple[Range, Captured | Type, int],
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
    return _scan(policy, (keys, differ, 0), values, folding, sink, exclusive)


def _is_head(previous: Any, current: Any) -> Any:
    return current


def scan_by_heads(policy: Executor, heads: Range, values: Range, folding: Folding, sink: Range, exclusive: bool) -> Any:
    return _scan(policy, (heads, closure(_is_head), 0), values, folding, sink, exclusive)


def scan_rows(policy: Executor, values: Range, length: int, folding: Folding, sink: Range, exclusive: bool) -> Any:
    return _scan(policy, (_no_keys(values), NONE, length), values, folding, sink, exclusive)


def reduce_by_keys(
    policy: Executor, keys: Range, differ: Captured, values: Range, folding: Folding, firsts: Range, totals: Range
) -> int:
    keys, values = workspace.within_reach(policy, keys), workspace.within_reach(policy, values)
    room = min(firsts.size, totals.size)
    job = node(ReduceRuns, *_common_fields(keys, differ, 0, values, folding), firsts, totals, room)
    return (run(policy, job, values.size) or (0,))[0]


def reduce_rows(policy: Executor, values: Range, length: int, folding: Folding, sink: Range) -> None:
    assert isinstance(policy._queue, CudaQueue)
    values = workspace.within_reach(policy, values)
    with workspace.written_locally(policy, folding.types.result, sink) as local:
        if tuning.suits_a_warp_to_a_row(policy._queue.limits, sink.size, length):
            seed = Captured(folding.types.carry, folding.seed)
            job = node(ReduceRows, folding.has_init, seed, values, folding.operator, length, local)
        else:
            fields = _common_fields(_no_keys(values), NONE, length, values, folding)
            job = node(ReduceRuns, *fields, ranges.discarded(0), local, local.size)
        run(policy, job, values.size)
