"""The host's kernels for `select`, as a stage of the pipeline, and `find_first`."""

from typing import Any

import numpy as np

from ...compiler import machine
from ...compiler.types import Node
from .cells import stack_table
from .compaction import sift
from .native import fetch_add, fetch_max
from .pipeline import run_pipeline
from .spool import spool_for
from .thread_pool import NEXT_BLOCK

_GLANCE = 256
_PAST_ANY_BLOCK = 1 << 40


@machine.independent
def _copy_rows(table: Any, row: int, count: int, sink: Any, first: int) -> None:
    for k in range(count):
        sink.store(first + k, table.load(row + k))


def _copy_chunk(table: Any, offset: int, chunk: int, length: int, spool: Any, start: int) -> None:
    first, count = start + offset, min(chunk, length - offset)
    if count > 0:
        _copy_rows(table, offset, count, spool.sink_from(first), first)
        spool.send(first, count, offset == 0, offset + count == length)


class _Selecting(Node):
    """A stage of the pipeline. A table fills no faster than it is emptied, a chunk at a time."""

    job: Any
    tuning: Any
    kept: Any
    kept_spool: Any
    dropped: Any
    dropped_spool: Any

    def read(self, start: int, offset: int, count: int, total: Any) -> Any:
        row = int(total) if offset else 0
        first, chunk = start + offset, self.tuning.chunk
        ahead = first + self.tuning.lead
        return np.int64(sift(self.job, first, count, chunk, self.kept, row, self.dropped, offset - row, ahead))

    def write(self, start: int, offset: int, length: int, total: Any, carry: Any) -> None:
        job, count, first = self.job, int(total), int(carry)
        _copy_chunk(self.kept, offset, self.tuning.chunk, min(count, job.kept_room - first), self.kept_spool, first)
        if self.dropped is not None:
            first = job.first_position() + start - first
            count = min(length - count, job.dropped_room - first)
            _copy_chunk(self.dropped, offset, self.tuning.chunk, count, self.dropped_spool, first)


_SELECTING = _Selecting.of()


def select_block(
    job: Any,
    size: int,
    memory: Any,
    workers: int,
    pace: Any,
    tuning: Any,
    shape: Any,
    team: Any,
    block: int,
    worker: int,
) -> None:
    element, keeps_dropped, chunk = shape[0], shape[1], tuning.chunk
    is_large, patience = pace
    kept = stack_table(tuning.block_size, element)
    dropped = stack_table(tuning.block_size, element) if keeps_dropped else None
    kept_spool = spool_for(job.kept, job.source, chunk, is_large)
    dropped_spool = spool_for(job.dropped, job.source, chunk, is_large)
    stage = machine.instance(_SELECTING, job, tuning, kept, kept_spool, dropped, dropped_spool)
    run_pipeline(stage, job, size, memory, workers, patience, tuning, team, block, worker)


def _any_between(job: Any, start: int, stop: int) -> bool:
    found = False
    for i in range(start, stop):
        found |= job.load(i)
    return found


def find_first_block(
    job: Any,
    size: int,
    memory: Any,
    workers: int,
    pace: Any,
    tuning: Any,
    is_harmless: bool,
    team: Any,
    block: int,
    worker: int,
) -> None:
    """Blocks start in order, so after a find no further one is needed. A harmless test runs ahead, in SIMD."""
    block_size = tuning.block_size
    stop = min(block * block_size + block_size, size)
    for start in range(block * block_size, stop, _GLANCE):
        if is_harmless and not _any_between(job, start, min(start + _GLANCE, stop)):
            continue
        for i in range(start, min(start + _GLANCE, stop)):
            if job.load(i):
                fetch_max(memory, 1, size - i)
                if stop < size:
                    fetch_add(team, NEXT_BLOCK, _PAST_ANY_BLOCK)
                return
