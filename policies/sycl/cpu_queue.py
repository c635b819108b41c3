"""Runs jobs on a CPU device, which is fastest when each work-item has a long loop and is alone in its group."""

from collections.abc import Sequence
from typing import Any

from ..compiler import ir
from ..compiler.types import ADDRESS, PY_INT, Instance
from ..generic import chunked, waves
from ..jobs import Job, Plan
from ..memory.overlap import overlap
from ..rounding import divide_up
from .mailbox import mailbox
from .place import SyclPlace
from .queue import Kernel, Launch, SyclQueue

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

    def for_each(self, job: Job) -> None:
        kernel = self.kernel_for(job)
        chunk = max(divide_up(job.size, _MOST_MAP_CHUNKS), 1 if job.plan.loops else self.smallest_chunk)
        with mailbox(self.place) as box:
            self._launch(kernel, job, (job.size,), box, [Launch(divide_up(job.size, chunk), 1, (chunk,))])

    def reduce(self, job: Job) -> tuple[Any, ...]:
        chunk = self._fold_chunk(job)
        chunks = divide_up(job.size, chunk)
        phases = [(chunks, chunked.FOLD_CHUNKS), (1, chunked.CHAIN_TOTALS)]
        return self._fold(self.kernel_for(job), job, chunk, 1 + chunks, phases)

    def scan(self, job: Job) -> tuple[Any, ...]:
        kernel = self.kernel_for(job)
        if _gains_past_cache(job):
            key = ("PAST_CACHE", kernel.binary.code)
            if key not in self.kernels:
                self.kernels[key] = self._load(kernel.binary, kernel.packer, "PAST_CACHE")
            kernel = self.kernels[key]
        chunk = min(self._fold_chunk(job), _LARGEST_WAVE_CHUNK) // waves.PIECE * waves.PIECE
        chunks, width = divide_up(job.size, chunk), self.wave_width
        return self._fold(kernel, job, chunk, waves.FIRST_TOTAL + chunks, waves.launches(chunks, width), width)

    def _fold_chunk(self, job: Job) -> int:
        return max(self.smallest_chunk // (16 if job.plan.loops else 1), divide_up(job.size, _MOST_FOLD_CHUNKS))

    def _fold(
        self, kernel: Kernel, job: Job, chunk: int, cells: int, steps: Sequence[tuple[int, int]], *more: int
    ) -> tuple[Any, ...]:
        """Run steps of (work-items, phase or wave) over working memory, and return its first cell."""
        cell = ir.cell_packing(job.plan.fold_type("carry").parts)
        launches = [Launch(items, 1, (step,)) for items, step in steps]
        with mailbox(self.place, cells * cell.size) as box:
            self._launch(kernel, job, (job.size, chunk, box.address, *more), box, launches)
            return cell.unpack(box.read(cell.size))
