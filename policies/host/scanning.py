"""The host's scan, as a stage of the pipeline.

Reading scans each chunk on its own, and notes the chain of the chunks before it. Writing puts what comes before the
chunk to the left of each of those prefixes. Only the chains are of the carry's type.
"""

from typing import Any

from ..compiler import machine
from ..compiler.types import Node
from .cells import stack_table
from .lanes import combine_lanes, lanes_of, load_lanes, scan_lanes, store_lanes
from .native import prefetch
from .pipeline import run_pipeline
from .spool import spool_for


def _scan_rows(fold: Any, table: Any, first: int, count: int, source: Any, ahead: int) -> Any:
    """Scan part of a table in place, and return its last prefix. Meanwhile as much of `source` is prefetched."""
    width, done = lanes_of(fold), 1
    if width > 1 and count >= width:
        prefixes, before = scan_lanes(fold, load_lanes(table, first, width))
        store_lanes(table, first, prefixes)
        prefetch(source, ahead, width)
        done = count & -width
        for vector in range(1, count // width):
            prefetch(source, ahead + vector * width, width)
            prefixes, total = scan_lanes(fold, load_lanes(table, first + vector * width, width))
            store_lanes(table, first + vector * width, combine_lanes(fold, before, prefixes))
            before = combine_lanes(fold, before, total)
    prefix = table.load(first + done - 1)
    for row in range(first + done, first + count):
        prefix = fold.combine(prefix, table.load(row))
        table.store(row, prefix)
    return prefix


class _Scanning(Node):
    job: Any
    tuning: Any
    prefixes: Any
    chunks_before: Any
    spool: Any

    def read(self, start: int, offset: int, count: int, total: Any) -> Any:
        fold = self.job.fold
        for k in range(count):
            self.prefixes.store(offset + k, self.job.load(start + offset + k))
        self.chunks_before.store(offset // self.tuning.chunk, total)
        ahead = start + offset + self.tuning.lead
        own = fold.widen(_scan_rows(fold, self.prefixes, offset, count, self.job.source, ahead))
        return fold.chain(total, own) if offset else own

    def write(self, start: int, offset: int, length: int, total: Any, carry: Any) -> None:
        job, fold, chunk = self.job, self.job.fold, self.tuning.chunk
        has_carry = job.seeded | (start > 0)
        if job.exclusive:
            if not offset:
                job.store(start, fold.narrow(carry))
            start, length, has_carry = start + 1, length - 1, True
        if offset:
            within = self.chunks_before.load(offset // chunk)
            carry = fold.chain(carry, within) if has_carry else within
        first, count = start + offset, min(chunk, length - offset)
        if count:
            sink, before, has_before = self.spool.sink_from(first), fold.narrow(carry), has_carry | (offset > 0)
            for k in range(count):
                prefix = self.prefixes.load(offset + k)
                sink.store(first + k, fold.combine(before, prefix) if has_before else prefix)
            self.spool.send(first, count, offset == 0, offset + count == length)


_SCANNING = _Scanning.of()


def scan_block(
    job: Any, size: int, memory: Any, workers: int, is_large: bool, tuning: Any, team: Any, block: int, worker: int
) -> None:
    prefixes = stack_table(tuning.block_size, job.fold.accumulator)
    chunks_before = stack_table(tuning.block_size // tuning.chunk, job.fold.carry)
    spool = spool_for(job.sink, job.source, tuning.chunk, is_large & tuning.independent)
    stage = machine.instance(_SCANNING, job, tuning, prefixes, chunks_before, spool)
    run_pipeline(stage, job, size, memory, workers, tuning, team, block, worker)
