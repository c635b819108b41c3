"""Runs jobs on a CPU device, which is fastest when each work-item has a long loop and is alone in its group."""

from ...compiler.types import ADDRESS, PY_INT, Instance
from ...execution.jobs import Job, JobInfo
from ...execution.steps import Steps
from ...memory.mailboxes import CONTENTS_OFFSET
from ...memory.overlap import overlap
from ...primitives import chunked, waves
from ...support.sizes import at_most, computed, divide_up, is_late, larger, smaller, surely
from .queue import Kernel, Schedule, SyclQueue
from .stream import SyclStream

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
    if len(outputs) > _MOST_STREAMS_PAST_CACHE or not surely(
        sum(each.nbytes for each in outputs) >= _SMALLEST_PAST_CACHE
    ):
        return False
    inputs = [job.leaves[slot.position] for slot in job.info.used if slot.position in job.info.reads]
    return job.info.independent and all(
        output.is_dense and not any(overlap(output, each) for each in inputs) for output in outputs
    )


class CpuQueue(SyclQueue):
    smallest_chunk = 8192

    def __init__(self, stream: SyclStream) -> None:
        super().__init__(stream)
        self.wave_width = max(_NARROWEST_WAVE, 4 * self.place.device._native.max_compute_units)

    def build(self, info: JobInfo, kind: Instance, prologue: Instance | None) -> Kernel:
        if info.primitive == "for_each":
            item = chunked.independent_item if info.independent else chunked.for_each_item
            return self._build_items(info, kind, prologue, item, PY_INT)
        if info.primitive == "reduce":
            return self._build_items(info, kind, prologue, chunked.fold_item, PY_INT, PY_INT, ADDRESS)
        return self._build_items(info, kind, prologue, waves.scan_item, PY_INT, PY_INT, ADDRESS, PY_INT)

    def schedule(self, steps: Steps, job: Job, kind: Instance) -> Schedule:
        size, most, info = job.size, at_most(job.size), job.info
        if info.primitive == "for_each":
            chunk = larger(divide_up(most, _MOST_MAP_CHUNKS), 1 if info.loops else self.smallest_chunk)
            return Schedule([size], [(divide_up(most, chunk), 1, chunk)])
        smallest = self.smallest_chunk // (16 if info.loops else 1)
        chunk = larger(divide_up(size, _MOST_FOLD_CHUNKS), smallest)
        if info.primitive == "scan":
            chunk = smaller(chunk, _LARGEST_WAVE_CHUNK) // waves.PIECE * waves.PIECE
        chunks = divide_up(size, chunk)
        if is_late(size):  # Rounding a scan's chunk down takes at most half of it.
            few = larger(2 * _MOST_FOLD_CHUNKS, divide_up(most, _LARGEST_WAVE_CHUNK))
            chunks = smaller(divide_up(most, smallest // 2), few if info.primitive == "scan" else _MOST_FOLD_CHUNKS)
        parts = len(info.fold_type("carry").parts)
        box = steps.mailbox((waves.FIRST_TOTAL + chunks) * 8 * parts)
        words, offsets = (
            [size, chunk, box.address + CONTENTS_OFFSET],
            range(CONTENTS_OFFSET, CONTENTS_OFFSET + 8 * parts, 8),
        )
        if info.primitive == "reduce":
            launches = [(chunks, 1, chunked.FOLD_CHUNKS), (1, 1, chunked.CHAIN_TOTALS)]
            return Schedule(words, launches if chunks > 1 else launches[:1], box, offsets)
        launches = computed(_wave_launches, chunks, self.wave_width)
        return Schedule([*words, self.wave_width], launches, box, offsets, ("PAST_CACHE",) * _gains_past_cache(job))


def _wave_launches(chunks: int, width: int) -> list[tuple[int, int, int]]:
    return [(items, 1, wave) for items, wave in waves.launches(chunks, width)]
