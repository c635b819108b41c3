"""Folds rows in SIMD lanes. A block of a row shrinks twice to an eighth, in loops that LLVM vectorises across runs."""

from typing import Any

from ...compiler import machine
from ...execution.executor import Executor
from ...execution.jobs import Reduce
from ...operands.lines import row_from
from ...primitives.runs import RUN, fold_strided
from ...primitives.serial import fold_range
from ...primitives.sweeps import ByLines, Sweep, sweep_by_lines
from .cells import stack_table

_BLOCK = 4096
_SHORTEST_ROW = 8 * RUN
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
        return fold_range(job, start, stop, job.seed, False)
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


def run_sweep(policy: Executor, sweep: Sweep) -> Any:
    if sweep.sink is not None or policy._queue.folds_in_order or sweep.grid.inner != 1 or sweep.chunk < _SHORTEST_ROW:
        return NotImplemented
    return sweep_by_lines(policy, sweep, _RowsInLanes)
