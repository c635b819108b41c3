"""The host's scan, as a stage of the pipeline.

A chunk is two runs. Reading scans each run on its own, and notes the chain of the runs before it. Writing puts what
comes before a run to the left of each of those prefixes. Only the chains are of the carry's type.
"""

from typing import Any

from ...compiler import machine
from ...compiler.types import Node
from ...operands.lines import by_rows
from .cells import load_rows, stack_table
from .lanes import combine_lanes, lanes_of, load_lanes, scan_lanes, spread_last, store_lanes
from .native import prefetch
from .pipeline import run_pipeline
from .spool import spool_for


def _store_after(sink: Any, start: int, stop: int, fold: Any, before: Any, prefixes: Any, shift: int) -> None:
    left, is_there = before
    for k in range(stop - start):
        prefix = prefixes.load(start + shift + k)
        sink.store(start + k, fold.combine(left, prefix) if is_there else prefix)


def _extend_run(source: Any, start: int, stop: int, fold: Any, prefixes: Any, shift: int) -> None:
    prefix = prefixes.load(start + shift - 1)
    for k in range(stop - start):
        prefix = fold.combine(prefix, fold.narrow(source.load(start + k)))
        prefixes.store(start + shift + k, prefix)


class _Scanning(Node):
    job: Any
    tuning: Any
    prefixes: Any
    runs_before: Any
    spool: Any

    @property
    def run(self) -> int:
        return self.tuning.chunk // 2

    def scan_runs(self, offset: int, count: int, ahead: int) -> None:
        """This goes on into rows that hold nothing, from which nothing reaches an earlier row."""
        fold, table, width = self.job.fold, self.prefixes, lanes_of(self.job.fold)
        prefixes = scan_lanes(fold, load_lanes(table, (offset, offset + self.run), width))
        store_lanes(table, (offset, offset + self.run), prefixes)
        before = spread_last(prefixes)
        prefetch(self.job.source, ahead, 2 * width)
        for step in range(1, (min(count, self.run) + width - 1) // width):
            rows = offset + step * width, offset + self.run + step * width
            prefetch(self.job.source, ahead + 2 * step * width, 2 * width)
            prefixes = scan_lanes(fold, load_lanes(table, rows, width))
            store_lanes(table, rows, combine_lanes(fold, before, prefixes))
            before = combine_lanes(fold, before, spread_last(prefixes))

    def read(self, start: int, offset: int, count: int, total: Any) -> Any:
        fold = self.job.fold
        if lanes_of(fold):
            load_rows(self.prefixes, offset, self.job, start + offset, count)
            self.scan_runs(offset, count, start + offset + self.tuning.lead)
        else:
            prefetch(self.job.source, start + offset + self.tuning.lead, self.tuning.chunk)
        row = offset
        while row < offset + count:
            if not lanes_of(fold):
                first, stop = start + row, start + min(row + self.run, offset + count)
                self.prefixes.store(row, fold.narrow(self.job.source.load(first)))
                by_rows(_extend_run, self.job.source, first + 1, stop, fold, self.prefixes, -start)
            self.runs_before.store(row // self.run, total)
            own = fold.widen(self.prefixes.load(min(row + self.run, offset + count) - 1))
            total, row = fold.chain(total, own) if row else own, row + self.run
        return total

    def write_run(self, row: int, count: int, carry: Any, has_carry: bool, sink: Any, first: int) -> None:
        fold = self.job.fold
        if row:
            within = self.runs_before.load(row // self.run)
            carry = fold.chain(carry, within) if has_carry else within
        before = fold.narrow(carry), has_carry | (row > 0)
        by_rows(_store_after, sink, first, first + count, fold, before, self.prefixes, row - first)

    def write(self, start: int, offset: int, length: int, total: Any, carry: Any) -> None:
        job, has_carry = self.job, self.job.seeded | (start > 0)
        if job.exclusive:
            if not offset:
                job.store(start, job.fold.narrow(carry))
            start, length, has_carry = start + 1, length - 1, True
        row, end, sink = offset, min(offset + self.tuning.chunk, length), self.spool.sink_from(start + offset)
        while row < end:
            self.write_run(row, min(self.run, end - row), carry, has_carry, sink, start + row)
            row += self.run
        if offset < end:
            self.spool.send(start + offset, end - offset, offset == 0, end == length)


_SCANNING = _Scanning.of()


def scan_block(
    job: Any, size: int, memory: Any, workers: int, pace: Any, tuning: Any, team: Any, block: int, worker: int
) -> None:
    is_large, patience = pace
    prefixes = stack_table(tuning.block_size, job.fold.accumulator)
    runs_before = stack_table(2 * tuning.block_size // tuning.chunk, job.fold.carry)
    spool = spool_for(job.sink, job.source, tuning.chunk, is_large & tuning.independent)
    stage = machine.instance(_SCANNING, job, tuning, prefixes, runs_before, spool)
    run_pipeline(stage, job, size, memory, workers, patience, tuning, team, block, worker)
