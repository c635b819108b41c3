"""Folds by index, in tables in shared memory, and folds of ragged segments."""

from typing import Any

from ...compiler import ir
from ...compiler.types import NONE, Instance
from ...execution import binding
from ...execution.executor import Executor
from ...execution.jobs import Job, job_info
from ...operands.capture import Captured
from ...primitives import Folding
from ...primitives.indexed import ONE_BUCKET, Division
from ...support.sizes import divide_up, larger, smaller
from . import tuning
from .queue import CudaQueue

_SHORTEST_CHUNK = 512


def _launch(policy: Executor, job: Captured, size: int) -> None:
    assert isinstance(job.type, Instance)
    binding.run(policy, Job(job_info(job.type), job.leaves, size, has_result=False))


def _sweeps(bins: int, bits: int) -> int:
    """Return the passes of a radix sort that put so many indices in buckets."""
    return next(count for count in range(9) if bins <= 1 << bits + 8 * count)


def divide_by_index(policy: Executor, size: int, bins: int, folding: Folding, has_opening: bool) -> Any:
    """Smaller tables leave room for more warps, so it is the smallest that takes no more passes than the largest."""
    assert isinstance(policy._queue, CudaQueue)
    limits, cell_bytes = policy._queue.limits, ir.packing(folding.types.carry.parts).size
    if not (choices := tuning.table_bits(limits, cell_bytes)):
        return NotImplemented
    sweeps = _sweeps(bins, choices[-1])
    has_copies = folding.types.commutes and bool(32 * bins <= 1 << choices[-1])
    bits = next(each for each in choices if _sweeps(32 * bins if has_copies else bins, each) == sweeps)
    shape, shortest = tuning.table_shape(limits, cell_bytes, bits, has_opening), max(_SHORTEST_CHUNK, 1 << bits)
    warps = limits.multiprocessors * shape.blocks_per_multiprocessor * shape.threads // 32
    grain = larger(shortest, divide_up(size, warps * _SHORTEST_CHUNK) * _SHORTEST_CHUNK)
    chunks = smaller(divide_up(size, shortest), warps)
    return Division(
        bits if sweeps else ONE_BUCKET, grain, chunks, 1 << bits if sweeps else bins, sweeps > 0, (bits, has_copies)
    )


def fold_chunks(policy: Executor, tables: Captured, chunks: int) -> Any:
    assert isinstance(tables.type, Instance)
    if tables.type.field("shared") is NONE:
        return NotImplemented
    rows = tuning.table_rows(ir.packing(tables.type.field("seed").parts).size, tables.type.field("shared").value[0])
    return _launch(policy, tables, chunks * 32 * rows)  # So that each chunk gets a warp.


def fold_pieces(policy: Executor, segments: Captured, steps: int, folding: Folding) -> None:
    _launch(policy, segments, steps)
