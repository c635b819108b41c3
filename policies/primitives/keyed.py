"""Reduce and scan within runs of keys. `differ(previous, current)` says where a run starts."""

from typing import Any

from ..compiler.types import INT64
from ..execution.executor import Executor
from ..operands import ranges
from ..operands.capture import Captured
from ..operands.closures import closure
from ..operands.ranges import Range
from ..support.sizes import between, smaller
from . import basic, workspace
from .basic import Folding
from .replaceable import replaceable
from .segments import reduce_segments, scan_by_heads
from .selecting import select


def _starts_run(keys: Any, differ: Any, pair: Any) -> bool:
    i, key = pair
    return bool(i == 0 or differ(keys.load(i - 1), key))


def _later_start(differ: Any, triple: Any) -> Any:
    previous, current, position = triple
    return differ(previous, current), position


def find_runs(policy: Executor, keys: Range, differ: Captured) -> tuple[Range, Range]:
    """Return the first key of each run, and the runs' offsets, in one pass over the keys."""
    keys, offsets = workspace.within_reach(policy, keys), workspace.scratch(policy, INT64, keys.size + 1)
    later = keys[1:]
    neighbours = ranges.zipped([keys.part(0, later.size), later, ranges.counting(later.size, 1)])
    judged = ranges.mapped(neighbours, closure(_later_start, differ))
    count = between(smaller(keys.size, 1) + select(policy, judged, offsets[1:], ranges.discarded(0)), 0, keys.size)
    basic.fill(policy, offsets.part(0, 1), 0)
    basic.fill(policy, offsets.part(count, 1), Captured(INT64, [keys.size]))
    return workspace.scratch_copy(policy, ranges.permuted(keys, offsets.part(0, count))), offsets.part(0, count + 1)


@replaceable
def reduce_by_keys(
    policy: Executor, keys: Range, differ: Captured, values: Range, folding: Folding, firsts: Range, totals: Range
) -> int:
    """Return the number of runs, and store each one's first key and total if the outputs, within reach, have room."""
    found, offsets = find_runs(policy, keys, differ)
    fits = found.size <= smaller(firsts.size, totals.size)
    stored = found.when(fits)
    reduce_segments(policy, values, offsets, folding, totals.part(0, stored.size))
    basic.copy(policy, stored, firsts.part(0, stored.size))
    return found.size


@replaceable
def scan_by_keys(
    policy: Executor, keys: Range, differ: Captured, values: Range, folding: Folding, sink: Range, exclusive: bool
) -> None:
    heads = ranges.mapped(ranges.zipped([ranges.counting(keys.size), keys]), closure(_starts_run, keys, differ))
    scan_by_heads(policy, heads, values, folding, sink, exclusive)
