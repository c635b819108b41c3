"""Runs jobs on a SYCL queue."""

import ctypes
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import tracing
from ..compiler import ir
from ..compiler.types import ADDRESS, PY_INT, Instance, Type
from ..errors import CompileError, DeviceError
from ..generic import chunked, waves
from ..jobs import Job, Plan
from ..memory.checks import check_pointers
from ..memory.overlap import overlap
from ..memory.pool import allocate
from ..queue import Binary, Queue, compiled
from ..rounding import divide_up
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
    scans_in_waves: bool


# A CPU runs a work-item with a long loop fastest, and only if it is alone in its group.
_SCHEDULES = {"cpu": _Schedule(1, 8192, 256, 1024, True), "gpu": _Schedule(64, 256, 8192, 1 << 30, False)}
# A wave of four-byte elements is then 8 MiB, which stays in a last-level cache until the next launch.
_LARGEST_WAVE_CHUNK = 32768
_NARROWEST_WAVE = 64
# A smaller output may still be in the cache when it is next read.
_SMALLEST_PAST_CACHE = 32 << 20
# A core combines the non-temporal stores of only a few lines at a time.
_MOST_STREAMS_PAST_CACHE = 2


class _Kernel(NamedTuple):
    binary: Binary
    native: Any
    packer: Packer


def _gains_past_cache(job: Job) -> bool:
    """Non-temporal stores pay where they fill whole lines of a large output. Reading those lines too is very slow."""
    outputs = [job.leaves[slot.position] for slot in job.plan.written]
    if sum(each.nbytes for each in outputs) < _SMALLEST_PAST_CACHE or len(outputs) > _MOST_STREAMS_PAST_CACHE:
        return False
    inputs = [job.leaves[slot.position] for slot in job.plan.used if slot.position in job.plan.reads]
    return job.plan.independent and all(
        output.is_dense and not any(overlap(output, each) for each in inputs) for output in outputs
    )


class SyclQueue(Queue[_Kernel]):
    place: SyclPlace

    def __init__(self, place: SyclPlace, native: Any = None) -> None:
        super().__init__()
        self.place, self.kernels, self.schedule = place, place.kernels, _SCHEDULES[place.device.kind]
        self.widens = place.device._native.has_aspect_fp64
        self.wave_width = max(_NARROWEST_WAVE, 4 * place.device._native.max_compute_units)
        properties = ["in_order", "enable_profiling"]
        self.native = native or place.dpctl.SyclQueue(place.context, place.device._native, property=properties)

    def __repr__(self) -> str:
        return f"dpl.device_policy({self.place.name!r})"

    def wait(self) -> None:
        self.place.check_usable()
        self.native.wait()

    def build(self, plan: Plan, kind: Instance) -> _Kernel:
        function: Callable[..., None]
        more: tuple[Type, ...]
        if plan.primitive == "for_each":
            function, more = chunked.for_each_item, (PY_INT, PY_INT)
        elif plan.primitive == "scan" and self.schedule.scans_in_waves:
            function, more = waves.scan_item, (PY_INT, PY_INT, ADDRESS, PY_INT, PY_INT)
        else:
            function, more = chunked.fold_item, (PY_INT, PY_INT, ADDRESS, PY_INT)
        key = ("opencl", function.__name__, kind)
        binary = compiled(plan.primitive, key, lambda: source.generate(function, (kind, *more)))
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
        chunk = divide_up(job.size, schedule.most_map_items)
        if schedule.group == 1 and not job.plan.loops:
            chunk = max(chunk, schedule.smallest_chunk)
        self._launch(kernel, job, [(divide_up(job.size, chunk), (chunk,))])

    def reduce(self, job: Job) -> tuple[Any, ...]:
        chunk = self._fold_chunk(job)
        chunks = divide_up(job.size, chunk)
        phases = [(chunks, chunked.FOLD_CHUNKS), (1, chunked.CHAIN_TOTALS)]
        if job.plan.primitive == "scan":
            phases = [*phases * (chunks > 1), (chunks, chunked.SCAN_CHUNKS)]
        return self._fold(self.kernel_for(job), job, chunk, 1 + chunks, phases)

    def scan(self, job: Job) -> tuple[Any, ...]:
        if not self.schedule.scans_in_waves:
            return self.reduce(job)
        kernel = self.kernel_for(job)
        if _gains_past_cache(job):
            text = source.PAST_CACHE + kernel.binary.code
            kernel = self.kernels.get(text) or self.kernels.setdefault(text, kernel._replace(native=self._load(text)))
        chunk = min(self._fold_chunk(job), _LARGEST_WAVE_CHUNK) // waves.PIECE * waves.PIECE
        chunks = divide_up(job.size, chunk)
        launches = [(items, self.wave_width, wave) for items, wave in waves.launches(chunks, self.wave_width)]
        return self._fold(kernel, job, chunk, waves.FIRST_TOTAL + chunks, launches)

    def _fold_chunk(self, job: Job) -> int:
        schedule = self.schedule
        return max(schedule.smallest_chunk // (16 if job.plan.loops else 1), divide_up(job.size, schedule.most_chunks))

    def _fold(
        self, kernel: _Kernel, job: Job, chunk: int, cells: int, launches: Sequence[tuple[int, ...]]
    ) -> tuple[Any, ...]:
        """Run launches of (work-items, *further arguments) over working memory, and return its first cell."""
        cell = ir.cell_packing(job.plan.fold_type("carry").parts)
        memory = allocate(self.place, (cells * cell.size,), _BYTE, "shared")
        self._launch(kernel, job, [(items, (chunk, memory.address, *more)) for items, *more in launches])
        return cell.unpack(ctypes.string_at(memory.address, cell.size))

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
