"""Runs jobs on a CPU device, which is fastest when each work-item has a long loop and is alone in its group."""

from typing import Any

from ..compiler import ir
from ..compiler.types import ADDRESS, PY_INT, Instance
from ..generic import chunked, waves
from ..jobs import Job, Plan
from ..memory.overlap import overlap
from ..rounding import divide_up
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
    outputs = [job.leaves[slot.position] for slot in job.plan.written]
    if sum(each.nbytes for each in outputs) < _SMALLEST_PAST_CACHE or len(outputs) > _MOST_STREAMS_PAST_CACHE:
        return False
    inputs = [job.leaves[slot.position] for slot in job.plan.used if slot.position in job.plan.reads]
    return job.plan.independent and all(
        output.is_dense and not any(overlap(output, each) for each in inputs) for output in outputs
    )


class CpuQueue(SyclQueue):
    works_in_mailbox = True
    smallest_chunk = 8192

    def __init__(self, place: SyclPlace, native: Any = None) -> None:
        super().__init__(place, native)
        self.wave_width = max(_NARROWEST_WAVE, 4 * place.device._native.max_compute_units)

    def build(self, plan: Plan, kind: Instance) -> Kernel:
        if plan.primitive == "for_each":
            return self._build_items(plan, kind, chunked.for_each_item, PY_INT)
        if plan.primitive == "reduce":
            return self._build_items(plan, kind, chunked.fold_item, PY_INT, PY_INT, ADDRESS)
        return self._build_items(plan, kind, waves.scan_item, PY_INT, PY_INT, ADDRESS, PY_INT)

    def schedule(self, job: Job) -> Schedule:
        kernel, size, plan = self.kernel_for(job), job.size, job.plan
        if plan.primitive == "for_each":
            chunk = max(divide_up(size, _MOST_MAP_CHUNKS), 1 if plan.loops else self.smallest_chunk)
            return Schedule(kernel, [Launch(divide_up(size, chunk), 1, (chunk,))], lambda memory: (size,))
        chunk = max(divide_up(size, _MOST_FOLD_CHUNKS), self.smallest_chunk // (16 if plan.loops else 1))
        more: tuple[int, ...] = ()
        if plan.primitive == "reduce":
            chunks = divide_up(size, chunk)
            steps = (
                [(1, chunked.FOLD_ALL)] if chunks == 1 else [(chunks, chunked.FOLD_CHUNKS), (1, chunked.CHAIN_TOTALS)]
            )
        else:
            kernel = self._past_cache(kernel) if _gains_past_cache(job) else kernel
            chunk = min(chunk, _LARGEST_WAVE_CHUNK) // waves.PIECE * waves.PIECE
            chunks, more = divide_up(size, chunk), (self.wave_width,)
            steps = waves.launches(chunks, self.wave_width)
        cell = ir.cell_packing(plan.fold_type("carry").parts)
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
