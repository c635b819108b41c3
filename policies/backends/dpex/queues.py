"""SYCL queues whose kernels numba-dpex compiles. Places, schedules and launching are the SYCL back end's."""

import functools
from collections.abc import Callable
from typing import Any

from ...compiler import ir
from ...compiler.types import ADDRESS, PY_INT, Instance, Type
from ...execution.jobs import Job, JobInfo
from ...execution.prologue import entry_of
from ...execution.queue import Binary, compiled
from ...execution.steps import Steps
from ...memory.mailboxes import CONTENTS_OFFSET
from ...primitives import chunked
from ...support.caches import Table
from ...support.errors import CompileError
from ...support.sizes import at_most, divide_up, larger, smaller
from ..sycl.building import load_kernel
from ..sycl.cpu_queue import CpuQueue
from ..sycl.gpu_queue import GpuQueue
from ..sycl.place import SyclPlace
from ..sycl.queue import Kernel, Schedule, SyclQueue, packing_of
from . import kernel


@functools.cache
def _kernels(place: SyclPlace, schedule: type) -> dict[Any, Any]:
    return Table()


class DpexQueue(SyclQueue):
    def __init__(self, plain: SyclQueue) -> None:
        super().__init__(plain.stream)
        self.kernels = _kernels(self.place, type(self))
        self._plain = plain  # Kept, so that a later policy on the same SYCL queue finds the same stream.

    def __repr__(self) -> str:
        return f"dpl.device_policy({self.place.name!r}, compiler='dpex')"

    def _build_items(
        self, info: JobInfo, kind: Instance, prologue: Instance | None, function: Callable[..., None], *more: Type
    ) -> Kernel:
        stops_early = self.place.device.kind == "cpu" or info.primitive != "for_each"

        def build() -> Binary:
            entry = entry_of(function, (kind, *more), prologue, PY_INT, PY_INT)
            if not self.place.has_float64:
                _refuse_float64(entry, self.place)
            return kernel.compile_entry(entry, stops_early)

        key = ("dpex", kernel.target(), self.place.has_float64, stops_early, function.__name__, kind, prologue)
        binary, pack = compiled(info.primitive, key, build), packing_of((kind, *more), prologue).pack
        # A numba-dpex kernel takes no struct.
        return self._load(Kernel(info.primitive, binary, None, pack, False, kernel.flattened_status))

    def _load(self, loaded: Kernel, *switches: str) -> Kernel:
        name, spirv = loaded.binary.code
        return loaded._replace(native=load_kernel(self.place, spirv, name))


def _refuse_float64(entry: ir.Routine, place: SyclPlace) -> None:
    instructions = (each for routine in ir.callees_first([entry]) for each in routine.instructions())
    if any(part.machine == "float64" for each in instructions for part in (*each.operands, *each.results)):
        raise CompileError(
            f"{place} has no float64, and this kernel uses it: for an array, a Python float or the carry of a sum. "
            "Leave `compiler` out: pydpl's own compiler emulates the last two."
        )


class DpexCpuQueue(DpexQueue, CpuQueue):
    """The plain queue's schedule, and so its bits."""


class DpexGpuQueue(DpexQueue, GpuQueue):
    """The work-group kernels are OpenCL C, so here each lane folds a chunk by itself."""

    lanes = 64
    smallest_chunk = 256
    most_chunks = 8192

    def build(self, info: JobInfo, kind: Instance, prologue: Instance | None) -> Kernel:
        if info.primitive == "for_each":
            return super().build(info, kind, prologue)
        return self._build_items(info, kind, prologue, chunked.fold_item, PY_INT, PY_INT, ADDRESS)

    def _schedule_fold(self, steps: Steps, job: Job, most_lanes: int) -> Schedule:
        size, parts = job.size, len(job.info.fold_type("carry").parts)
        chunks = smaller(divide_up(at_most(size), self.smallest_chunk), self.most_chunks)
        chunk, lanes = larger(self.smallest_chunk, divide_up(size, self.most_chunks)), min(self.lanes, most_lanes)
        groups, box = divide_up(chunks, lanes), steps.mailbox((1 + chunks) * 8 * parts)
        launches = [(groups, lanes, chunked.FOLD_CHUNKS), (1, 1, chunked.CHAIN_TOTALS)]
        if job.info.primitive == "scan":
            launches.append((groups, lanes, chunked.SCAN_CHUNKS))
        offsets = range(CONTENTS_OFFSET, CONTENTS_OFFSET + 8 * parts, 8)
        return Schedule([size, chunk, box.address + CONTENTS_OFFSET], launches, box, offsets)
