"""Runs jobs on a CPU device, which is fastest when each work-item has a long loop and is alone in its group."""

from typing import Any

from ...compiler import ir
from ...compiler.types import ADDRESS, PY_INT, Instance
from ...execution.jobs import Job, JobInfo
from ...memory.overlap import overlap
from ...primitives import chunked, waves
from ...support.sizes import divide_up
from .place import SyclPlace
from .queue import Kernel, Launch, Schedule, SyclQueue

_MOST_MAP_CHUNKS = 1024
_MOST_FOLD_CHUNKS = 256
# A wave of four-byte elements is then 8 MiB, which stays in a last-level cache until the next launch.
_LARGEST_WAVE_CHUNK = 32768
_NARROWEST_WAVE = 64
# A smaller output may still be in the cache when it is next read.
_SMALLEST_PAST_CACHE = 32 << 20
# A core combines the non-temporal stores of only a few lines at a time.
_MOST_STREAMS_PAST_CACHE = 2


def _gains_past_cache(job: Job) -> bool:
    """Non-temporal stores pay where they fill whole lines of a large output. Reading those lines too is very slow."""
    outputs = [job.leaves[slot.position] for slot in job.info.written]
    if sum(each.nbytes for each in outputs) < _SMALLEST_PAST_CACHE or len(outputs) > _MOST_STREAMS_PAST_CACHE:
        return False
    inputs = [job.leaves[slot.position] for slot in job.info.used if slot.position in job.info.reads]
    return job.info.independent and all(
        output.is_dense and not any(overlap(output, each) for each in inputs) for output in outputs
    )


class CpuQueue(SyclQueue):
    works_in_mailbox = True
    smallest_chunk = 8192

    def __init__(self, place: SyclPlace, native: Any = None) -> None:
        super().__init__(place, native)
        self.wave_width = max(_NARROWEST_WAVE, 4 * place.device._native.max_compute_units)

    def build(self, info: JobInfo, kind: Instance) -> Kernel:
        if info.primitive == "for_each":
            item = chunked.independent_item if info.independent else chunked.for_each_item
            return self._build_items(info, kind, item, PY_INT)
        if info.primitive == "reduce":
            return self._build_items(info, kind, chunked.fold_item, PY_INT, PY_INT, ADDRESS)
        return self._build_items(info, kind, waves.scan_item, PY_INT, PY_INT, ADDRESS, PY_INT)

    def schedule(self, job: Job) -> Schedule:
        kernel, size, info = self.kernel_for(job), job.size, job.info
        if info.primitive == "for_each":
            chunk = max(divide_up(size, _MOST_MAP_CHUNKS), 1 if info.loops else self.smallest_chunk)
            return Schedule(kernel, [Launch(divide_up(size, chunk), 1, (chunk,))], lambda memory: (size,))
        chunk = max(divide_up(size, _MOST_FOLD_CHUNKS), self.smallest_chunk // (16 if info.loops else 1))
        more: tuple[int, ...] = ()
        if info.primitive == "reduce":
            chunks = divide_up(size, chunk)
            steps = (
                [(1, chunked.FOLD_ALL)] if chunks == 1 else [(chunks, chunked.FOLD_CHUNKS), (1, chunked.CHAIN_TOTALS)]
            )
        else:
            kernel = self._past_cache(kernel) if _gains_past_cache(job) else kernel
            chunk = min(chunk, _LARGEST_WAVE_CHUNK) // waves.PIECE * waves.PIECE
            chunks, more = divide_up(size, chunk), (self.wave_width,)
            steps = waves.launches(chunks, self.wave_width)
        cell = ir.cell_packing(info.fold_type("carry").parts)
        launches, working_bytes = (
            [Launch(items, 1, (step,)) for items, step in steps],
            (waves.FIRST_TOTAL + chunks) * cell.size,
        )
        return Schedule(kernel, launches, lambda memory: (size, chunk, memory, *more), working_bytes, cell)

    def _past_cache(self, kernel: Kernel) -> Kernel:
        key = ("PAST_CACHE", kernel.binary.code)
        if key not in self.kernels:
            self.kernels[key] = self._load(kernel.binary, kernel.packer, "PAST_CACHE")
        return self.kernels[key]
