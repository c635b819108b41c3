"""Runs jobs on a SYCL queue."""

import ctypes
import time
from typing import Any, NamedTuple

import numpy as np

from .. import tracing
from ..compiler import ir
from ..compiler.types import ADDRESS, PY_INT, Instance, Type
from ..errors import CompileError, DeviceError
from ..generic import chunked
from ..jobs import Job, Plan
from ..memory.checks import check_pointers
from ..memory.pool import allocate
from ..queue import Binary, Queue, compiled
from ..slots import Packer
from . import source
from .place import SyclPlace

_MAILBOX_BYTES = 64
_BYTE = np.dtype(np.uint8)


class _Schedule(NamedTuple):
    """How a kind of device likes its work."""

    group: int
    smallest_chunk: int
    most_chunks: int
    most_map_items: int


# A CPU runs a work-item with a long loop fastest, and only if it is alone in its group.
_SCHEDULES = {"cpu": _Schedule(1, 8192, 256, 1024), "gpu": _Schedule(64, 256, 8192, 1 << 30)}


class _Kernel(NamedTuple):
    binary: Binary
    native: Any
    packer: Packer


class SyclQueue(Queue[_Kernel]):
    place: SyclPlace

    def __init__(self, place: SyclPlace, native: Any = None) -> None:
        super().__init__()
        self.place, self.kernels, self.schedule = place, place.kernels, _SCHEDULES[place.device.kind]
        self.widens = place.device._native.has_aspect_fp64
        properties = ["in_order", "enable_profiling"]
        self.native = native or place.dpctl.SyclQueue(place.context, place.device._native, property=properties)

    def __repr__(self) -> str:
        return f"dpl.device_policy({self.place.name!r})"

    def wait(self) -> None:
        self.place.check_usable()
        self.native.wait()

    def build(self, plan: Plan, kind: Instance) -> _Kernel:
        is_map = plan.primitive == "for_each"
        function = chunked.for_each_item if is_map else chunked.fold_item
        more: tuple[Type, ...] = (PY_INT, PY_INT) if is_map else (PY_INT, PY_INT, ADDRESS, PY_INT)
        binary = compiled(plan.primitive, ("opencl", kind), lambda: source.generate(function, (kind, *more)))
        return _Kernel(binary, self._load(binary.code), Packer(kind, more))

    def _load(self, text: str) -> Any:
        programs = self.place.dpctl.program
        create = getattr(programs, "create_kernel_bundle_from_source", None) or programs.create_program_from_source
        try:
            bundle = create(self.place.copier, text, "-cl-fp32-correctly-rounded-divide-sqrt")
        except Exception as error:
            raise CompileError(
                f"{self.place} could not build the kernel. It must be an OpenCL device, and have float64 "
                "if the function or the data use that."
            ) from error
        # dpctl would hand out a missing kernel, and crash on its launch.
        if not bundle.has_sycl_kernel(source.KERNEL_NAME):
            raise DeviceError(f"{self.place} built a program without its kernel.")
        return bundle.get_sycl_kernel(source.KERNEL_NAME)

    def for_each(self, job: Job) -> None:
        kernel, schedule = self.kernel_for(job), self.schedule
        chunk = -(-job.size // schedule.most_map_items)
        if schedule.group == 1 and not job.plan.loops:
            chunk = max(chunk, schedule.smallest_chunk)
        self._launch(kernel, job, [(-(-job.size // chunk), (chunk,))])

    def reduce(self, job: Job) -> tuple[Any, ...]:
        kernel, schedule = self.kernel_for(job), self.schedule
        chunk = max(schedule.smallest_chunk // (16 if job.plan.loops else 1), -(-job.size // schedule.most_chunks))
        chunks = -(-job.size // chunk)
        cell = ir.cell_packing(job.plan.fold_type("carry").parts)
        memory = allocate(self.place, ((1 + chunks) * cell.size,), _BYTE, "shared")
        phases = [(chunks, chunked.FOLD_CHUNKS), (1, chunked.CHAIN_TOTALS)]
        if job.plan.primitive == "scan":
            phases = [*phases * (chunks > 1), (chunks, chunked.SCAN_CHUNKS)]
        self._launch(kernel, job, [(items, (chunk, memory.address, phase)) for items, phase in phases])
        return cell.unpack(ctypes.string_at(memory.address, cell.size))

    scan = reduce

    def _launch(self, kernel: _Kernel, job: Job, steps: list[tuple[int, tuple[int, ...]]]) -> None:
        """Run steps of (work-items, further arguments) in turn, stopping at the first that fails."""
        place, group = self.place, self.schedule.group
        check_pointers(place, (job.leaves[slot.position] for slot in job.plan.used))
        mailbox = allocate(place, (_MAILBOX_BYTES,), _BYTE, "shared")
        status = ctypes.c_int.from_address(mailbox.address)
        status.value, seconds, is_timed = 0, 0.0, bool(tracing.listeners())
        if not self.native.is_in_order:
            self.native.wait()  # For what its owner has submitted.
        for items, more in steps:
            packed = place.dpctl.RawKernelArg(kernel.packer.pack(job.leaves, job.size, *more))
            arguments = [packed, ctypes.c_longlong(items), mailbox.owner.block.handle[0]]
            began = time.perf_counter()
            try:
                event = self.native.submit(kernel.native, arguments, [items + -items % group], [group])
            except place.dpctl.SyclKernelSubmitError as error:
                raise DeviceError(f"{place} refused a kernel: {error}") from error
            if is_timed and self.native.has_enable_profiling:
                seconds += (event.profiling_info_end - event.profiling_info_start) / 1e9
            else:
                seconds += time.perf_counter() - began
            if status.value:
                break
        tracing.record_kernel(job.plan.primitive, place.device, seconds)
        if status.value:
            raise kernel.binary.error(status.value, job)
