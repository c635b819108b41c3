"""The host's sweeps along an axis (primitives/sweeps.py).

A row is folded in SIMD lanes: a block of it shrinks twice to an eighth, in loops that LLVM vectorises across runs.
"""

import copy
from typing import Any

from ...compiler import machine
from ...execution.executor import Executor
from ...execution.jobs import Reduce
from ...operands.lines import has_rows, row_from
from ...operands.ranges import Range
from ...primitives import Folding, scan, workspace
from ...primitives.runs import RUN, fold_in_runs, fold_strided
from ...primitives.serial import fold_range
from ...primitives.sweeps import ByBlocks, ByLines, Sweep, is_in_place, sweep_by_blocks, sweep_by_lines
from ...support.sizes import smaller
from .cells import stack_table
from .native import prefetch
from .queue import HostQueue

_BLOCK = 4096
_LONGEST_SHORT_ROW = 16
_WIDEST_TO_PREFETCH, _PREFETCHED_AT_ONCE, _ROWS_AHEAD = 1024, 64, 4
_WORTH_ALL_THREADS = 1 << 19
_REDUCE = Reduce.of()


@machine.independent
def _shrink(fold: Any, source: Any, start: int, runs: int, totals: Any) -> None:
    """A run is of neighbours, unless the operator commutes. Then each lane takes its own, with no shuffling."""
    for run in range(runs):
        if fold.commutes:
            totals.store(run, fold_strided(fold, source, start + run, RUN, runs))
        else:
            totals.store(run, fold_strided(fold, source, start + run * RUN, RUN, 1))


def _fold_block(job: Any, start: int, stop: int) -> Any:
    fold, runs = job.fold, (stop - start) // RUN
    if runs < RUN:
        return fold_in_runs(job, start, stop, job.seed, False)
    eighths, rest = stack_table(_BLOCK // RUN, fold.accumulator), stack_table(_BLOCK // RUN // RUN, fold.accumulator)
    _shrink(fold, job, start, runs, eighths)
    _shrink(fold, eighths, 0, runs // RUN, rest)
    total = rest.load(0)
    for i in range(1, runs // RUN):
        total = fold.combine(total, rest.load(i))
    for i in range(runs & -RUN, runs):
        total = fold.combine(total, eighths.load(i))
    return fold_range(job, start + runs * RUN, stop, fold.widen(total), True)


class _RowsInLanes(ByLines):
    def work_on(self, line: Any, start: int, stop: int, carry: Any, has_carry: bool) -> Any:
        while start < stop:
            row, end = row_from(self.source, start, min(stop, start + _BLOCK))
            total = _fold_block(machine.instance(_REDUCE, False, carry, row, self.fold), start, end)
            carry, has_carry, start = self.fold.chain(carry, total) if has_carry else total, True, end
        return carry


class _ShortRows(ByLines):
    """Whole rows, for which a loop would take longer to start than to run."""

    def run(self, item: int, piece: int) -> None:
        at = piece * self.length
        row, end = row_from(self.source, at, at + self.length)
        if has_rows(self.source) and end < at + self.length:
            return self.put_total(
                piece, self.work_on(self, at, at + self.length, self.start_of(piece, 0, 0), self.has_start(0))
            )
        total = self.fold.widen(self.fold_from(row, at, 1, self.fold.narrow(row.load(at))))
        self.put_total(piece, total if self.seeds is None else self.fold.chain(self.seeds.load(piece), total))

    def fold_from(self, row: Any, at: int, k: int, total: Any) -> Any:
        """By recursion, which unrolls it."""
        if k == _LONGEST_SHORT_ROW or k == self.length:
            return total
        return self.fold_from(row, at, k + 1, self.fold.combine(total, self.fold.narrow(row.load(at + k))))


class _PrefetchedBlocks(ByBlocks):
    """The processor's own prefetching starts afresh, and slowly, on each row of a narrow block."""

    def look_ahead(self, at: int, columns: int, count: int) -> None:
        if columns < self.inner and columns <= _WIDEST_TO_PREFETCH:
            for row in range(_ROWS_AHEAD, _ROWS_AHEAD + count):
                for column in range(0, columns, _PREFETCHED_AT_ONCE):
                    prefetch((self.source, self.sink), at + row * self.inner + column, _PREFETCHED_AT_ONCE)


def chunk_for(policy: Executor, sweep: Sweep) -> Any:
    return NotImplemented if _queue_of(policy).is_parallel else sweep.grid.length


def _queue_of(policy: Executor) -> HostQueue:
    assert isinstance(policy._queue, HostQueue)
    return policy._queue


def run_sweep(policy: Executor, sweep: Sweep) -> None:
    queue = _queue_of(policy)
    if sweep.grid.inner != 1:
        sweep_by_blocks(policy, sweep, queue.workers(queue.parallel_items), _PrefetchedBlocks)
    elif sweep.sink is not None or queue.folds_in_order:
        sweep_by_lines(policy, sweep)
    else:
        is_short = sweep.grid.length <= smaller(sweep.chunk, _LONGEST_SHORT_ROW)
        sweep_by_lines(policy, sweep, _ShortRows if is_short else _RowsInLanes)


def scan_rows(policy: Executor, values: Range, length: int, folding: Folding, sink: Range, exclusive: bool) -> Any:
    """A few long rows are each scanned by all the threads, which is faster than as segments."""
    if length < _WORTH_ALL_THREADS or not (workspace.is_local(policy, values) and workspace.is_local(policy, sink)):
        return NotImplemented
    values = values if is_in_place(values, sink) else workspace.isolated(policy, values, sink)
    folding = copy.copy(folding)
    folding.leaves = workspace.isolated(policy, folding.operator, sink).leaves
    for row in range(values.size // length):
        scan(policy, values.part(row * length, length), folding, sink.part(row * length, length), exclusive=exclusive)
    return None
