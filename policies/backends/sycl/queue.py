"""What all SYCL queues share: loading kernels, and launching them."""

import abc
import ctypes
import functools
import inspect
import struct
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...compiler.types import Instance, Type
from ...execution.jobs import Job, JobInfo
from ...execution.queue import Binary, Queue, compiled
from ...memory.buffer import Buffer
from ...memory.checks import check_pointers
from ...memory.pool import allocate
from ...operands.slots import Packer
from ...support import tracing
from ...support.errors import DeviceError
from . import soft_float, source
from .building import build_kernel
from .mailbox import Mailbox, mailbox
from .place import SyclPlace
from .traits import BACKENDS
from .waiting import wait_for, wait_for_queue

_BYTE = np.dtype(np.uint8)
# OpenCL promises 1024 bytes for all of a kernel's arguments.
_MOST_BYTES_BY_VALUE = 960
# So few elements, with no loop in the work for each, are waited for in the cheapest way, which is deaf to Ctrl-C.
_SURELY_BRIEF = 1 << 21


class Kernel(NamedTuple):
    binary: Binary
    native: Any
    packer: Packer


class Launch(NamedTuple):
    groups: int
    lanes: int
    integers: tuple[int, ...]
    """The kernel's last arguments."""


class Schedule(NamedTuple):
    """How to run a job, and any other that differs only in its numbers and addresses."""

    kernel: Kernel
    launches: Sequence[Launch]
    arguments: Callable[[int], Sequence[int]]
    """Given the address of the working memory, what is packed after the job."""
    working_bytes: int = 0
    result: struct.Struct = struct.Struct("")


class SyclQueue(Queue[Any]):
    place: SyclPlace
    works_in_mailbox = False
    """Whether host memory is as good as the device's own, for working memory."""

    def __init__(self, place: SyclPlace, native: Any = None) -> None:
        super().__init__()
        if (backend := place.device._native.backend.name) not in BACKENDS:
            raise DeviceError(
                f"{place} belongs to SYCL's {backend} back end, for which dpctl builds no kernels. "
                'Use an OpenCL or Level Zero device, or "cuda:0" for an NVIDIA GPU.'
            )
        self.place, self.kernels = place, place.kernels
        self.native = native or self._new_native()
        self._is_adopted, self._is_in_order = native is not None, self.native.is_in_order

    def _new_native(self) -> Any:
        """Reuse the queue of a policy that is gone, because Intel's CPU runtime keeps 11 KB of each for ever."""
        place, properties = self.place, ["in_order", "enable_profiling"]
        try:
            native = place.spare_queues.pop()
        except IndexError:
            native = place.dpctl.SyclQueue(place.context, place.device._native, property=properties)
        weakref.finalize(self, place.spare_queues.append, native).atexit = False
        return native

    def __repr__(self) -> str:
        return f"dpl.device_policy({self.place.name!r})"

    def wait(self) -> None:
        self.place.check_usable()
        wait_for_queue(self.native)

    def _build_items(self, info: JobInfo, kind: Instance, function: Callable[..., None], *more: Type) -> Kernel:
        """Build a kernel in which each work-item calls `function(job, *more, an integer of the launch, item)`."""
        has_float64 = self.place.has_float64
        return self._build(
            info, kind, more, function.__name__, lambda: source.of_items(function, (kind, *more), has_float64)
        )

    def _build(
        self, info: JobInfo, kind: Instance, more: Sequence[Type], variant: Any, write: Callable[[], Binary]
    ) -> Kernel:
        if not self.place.has_float64:
            soft_float.refuse_wide_arrays(info, kind, self.place.name)
        binary = compiled(info.primitive, ("opencl", variant, self.place.traits, kind), write)
        return self._load(binary, Packer(kind, more))

    def _load(self, binary: Binary, packer: Packer, *switches: str) -> Kernel:
        if not self._fits_by_value(packer):
            switches += ("ARGUMENTS_IN_MEMORY",)
        if self.place.device.kind == "cpu":
            switches += ("STOPS_EARLY",)  # On a GPU, each item would have to read the status across the bus.
        text = source.defines(dict.fromkeys(switches, 1)) + binary.code
        return Kernel(binary, build_kernel(self.place, text), packer)

    def _fits_by_value(self, packer: Packer) -> bool:
        return packer.struct.size <= _MOST_BYTES_BY_VALUE and hasattr(self.place.dpctl, "RawKernelArg")

    def _arguments(self, packed: Any, box: Mailbox, integers: Sequence[int]) -> list[Any]:
        return [packed, box.usm, *map(ctypes.c_longlong, integers)]

    @abc.abstractmethod
    def schedule(self, job: Job) -> Schedule: ...

    def run(self, job: Job) -> Any:
        check_pointers(self.place, (job.leaves[slot.position] for slot in job.info.used))
        schedule = self.schedule(job)
        return self._execute(job, schedule, functools.partial(schedule.kernel.packer.pack, job.leaves))

    for_each = reduce = scan = run

    def prepare(self, job: Job, varying: Mapping[int, int]) -> Callable[[list[Any]], Any]:
        schedule = self.schedule(job)
        pick, pack = schedule.kernel.packer.picker(job.leaves, varying), schedule.kernel.packer.struct.pack
        return lambda values: self._execute(job, schedule, functools.partial(pack, *pick(values)))

    def _execute(self, job: Job, schedule: Schedule, pack: Callable[..., bytes]) -> Any:
        place, result = self.place, schedule.result
        in_mailbox = self.works_in_mailbox or not schedule.working_bytes
        with mailbox(place, schedule.working_bytes if in_mailbox else result.size) as box:
            working = None if in_mailbox else allocate(place, (schedule.working_bytes,), _BYTE)
            packed = pack(*schedule.arguments(box.address if working is None else working.address))
            if self._fits_by_value(schedule.kernel.packer):
                argument = place.dpctl.RawKernelArg(packed)
            else:
                in_memory = allocate(place, (len(packed),), _BYTE)
                place.copy(Buffer.of_numpy(np.frombuffer(bytearray(packed), _BYTE)), in_memory)
                argument = ctypes.c_ulonglong(in_memory.address)
            self._launch(job, schedule, argument, box)
            return result.unpack_from(self._outcome(box, working, result.size)) if result.size else None

    def _outcome(self, box: Mailbox, working: Buffer | None, nbytes: int) -> Any:
        """Return memory that starts with the `nbytes` of a kernel's result."""
        return box.contents

    def _launch(self, job: Job, schedule: Schedule, packed: Any, box: Mailbox) -> None:
        """Make the launches in turn, until one fails."""
        place, native, kernel, launches = self.place, self.native, schedule.kernel, schedule.launches
        if not self._is_in_order:
            self.wait()  # For what its owner has submitted.
        is_brief = job.size <= _SURELY_BRIEF and not (job.info.loops or self._is_adopted)
        wait = place.dpctl.SyclEvent.wait if is_brief else wait_for
        # A kernel must not run on what a failed one has left.
        waits_for_each, events, began = kernel.binary.failures or not self._is_in_order, [], time.perf_counter()
        try:
            for groups, lanes, integers in launches:
                arguments = self._arguments(packed, box, integers)
                events.append(native.submit_async(kernel.native, arguments, [groups * lanes], [lanes]))
                if waits_for_each or len(events) == len(launches):
                    wait(events[-1])
                    if box.status.value:
                        break
        except BaseException as error:
            box.cancel()
            # This frame leads to its callers', which between them hold all the memory that the kernels use.
            place.abandoned.add(native.submit_barrier(), inspect.currentframe())
            if isinstance(error, place.dpctl.SyclKernelSubmitError):
                raise DeviceError(f"{place} refused a kernel: {error}") from error
            raise
        if tracing.listeners():
            seconds = time.perf_counter() - began
            if native.has_enable_profiling:
                seconds = sum(event.profiling_info_end - event.profiling_info_start for event in events) / 1e9
            tracing.record_kernel(job.info.primitive, place.device, seconds)
        if box.status.value:
            raise kernel.binary.error(box.status.value, job)
