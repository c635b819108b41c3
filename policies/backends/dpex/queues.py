"""SYCL queues whose kernels numba-dpex compiles. Places, schedules and launching are the SYCL back end's."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...compiler import ir
from ...compiler.program import Program
from ...compiler.types import ADDRESS, PY_INT, Instance, Type
from ...execution.jobs import Job, JobInfo
from ...execution.queue import Binary, compiled
from ...memory.buffer import Buffer
from ...operands.slots import Packer
from ...primitives import chunked
from ...support.errors import CompileError
from ...support.sizes import divide_up
from ..sycl.building import load_kernel
from ..sycl.cpu_queue import CpuQueue
from ..sycl.gpu_queue import GpuQueue
from ..sycl.mailbox import Mailbox
from ..sycl.place import SyclPlace
from ..sycl.queue import Kernel, Launch, Schedule, SyclQueue
from . import kernel


@functools.cache
def _kernels(place: SyclPlace, schedule: type) -> dict[Any, Any]:
    return {}


class DpexQueue(SyclQueue):
    def __init__(self, plain: SyclQueue) -> None:
        super().__init__(plain.place, plain.native)
        self.kernels, self.lane = _kernels(self.place, type(self)), plain.lane
        self._is_adopted = plain._is_adopted
        self._plain = plain  # Kept, so that a later policy on the same SYCL queue finds the same lane.

    def __repr__(self) -> str:
        return f"dpl.device_policy({self.place.name!r}, compiler='dpex')"

    def _build_items(self, info: JobInfo, kind: Instance, function: Callable[..., None], *more: Type) -> Kernel:
        stops_early = self.place.device.kind == "cpu"

        def build() -> Binary:
            entry = Program().entry(function, kind, *more, PY_INT, PY_INT)
            if not self.place.has_float64:
                _refuse_float64(entry, self.place)
            return kernel.compile_entry(entry, stops_early)

        key = ("dpex", kernel.target(), self.place.has_float64, stops_early, function.__name__, kind)
        return self._load(compiled(info.primitive, key, build), Packer(kind, more))

    def _load(self, binary: Binary, packer: Packer, *switches: str) -> Kernel:
        name, spirv = binary.code
        return Kernel(binary, load_kernel(self.place, spirv, name), packer)

    def _fits_by_value(self, packer: Packer) -> bool:
        return False  # A numba-dpex kernel takes no struct.

    def _arguments(self, packed: Any, box: Mailbox, integers: Sequence[int]) -> list[Any]:
        return [packed, *kernel.flattened_status(box.usm), *map(ctypes.c_longlong, integers)]


def _refuse_float64(entry: ir.Routine, place: SyclPlace) -> None:
    instructions = (each for routine in ir.callees_first([entry]) for each in routine.instructions())
    if any(part.machine == "float64" for each in instructions for part in (*each.operands, *each.results)):
        raise CompileError(
            f"{place} has no float64, and this kernel uses it: for an array, a Python float or the carry of a sum. "
            "Leave `compiler` out: pydpl's own compiler emulates the last two."
        )


class DpexCpuQueue(DpexQueue, CpuQueue):
    """The plain queue's schedule, and so its bits."""


def _fold_item(job: Any, size: int, chunk: int, memory: Any, phase: int, item: int) -> None:
    if item * chunk < size:  # The last group may have lanes to spare.
        chunked.fold_item(job, size, chunk, memory, phase, item)


class DpexGpuQueue(DpexQueue, GpuQueue):
    """The work-group kernels are OpenCL C, so here each lane folds a chunk by itself."""

    lanes = 64
    smallest_chunk = 256
    most_chunks = 8192

    def build(self, info: JobInfo, kind: Instance) -> Kernel:
        if info.primitive == "for_each":
            return super().build(info, kind)
        return self._build_items(info, kind, _fold_item, PY_INT, PY_INT, ADDRESS)

    def _schedule_fold(self, job: Job, kernel: Kernel, most_lanes: int) -> Schedule:
        size, cell = job.size, ir.cell_packing(job.info.fold_type("carry").parts)
        chunk = max(self.smallest_chunk, divide_up(size, self.most_chunks))
        chunks, lanes = divide_up(size, chunk), min(self.lanes, most_lanes)
        groups = divide_up(chunks, lanes)
        launches = [Launch(groups, lanes, (chunked.FOLD_CHUNKS,)), Launch(1, 1, (chunked.CHAIN_TOTALS,))]
        if job.info.primitive == "scan":
            launches.append(Launch(groups, lanes, (chunked.SCAN_CHUNKS,)))
        return Schedule(kernel, launches, lambda cells: (size, chunk, cells), (1 + chunks) * cell.size, cell)

    def _outcome(self, box: Mailbox, working: Buffer | None, nbytes: int) -> Any:
        total = np.empty(nbytes, np.uint8)
        if working is not None:
            self.place.copy(working.view(0, total.shape, (1,)), Buffer.of_numpy(total))
        return total.data
