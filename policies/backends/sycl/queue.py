"""What all SYCL queues share: loading kernels, and launching them."""

import abc
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ...compiler import ir
from ...compiler.types import Instance, Type
from ...execution.jobs import Job, JobInfo
from ...execution.prologue import Arguments
from ...execution.queue import Binary, Queue, compiled
from ...execution.steps import NO_BOX, Box, Steps
from ...operands.slots import words_of
from ...support.sizes import surely
from . import soft_float, source
from .building import build_kernel
from .place import SyclPlace
from .stream import SyclStream
from .waiting import work_on

# OpenCL promises 1024 bytes for all of a kernel's arguments.
_MOST_BYTES_BY_VALUE = 960
_SURELY_BRIEF = 1 << 21


class Kernel(NamedTuple):
    name: str
    binary: Binary
    native: Any
    pack: Callable[..., bytes]
    fits_by_value: bool
    status_arguments: Callable[[Any], list[Any]] = lambda status: [status]


class Schedule(NamedTuple):
    """How to run a job."""

    words: Sequence[Any]
    """What is packed after the job, each of eight bytes. The host's part of an address is never late."""
    launches: Any
    """For each: the number of groups, their lanes, and the kernel's last arguments."""
    box: Box = NO_BOX
    result_offsets: Sequence[int] = ()
    switches: tuple[str, ...] = ()


class SyclQueue(Queue[Any]):
    place: SyclPlace
    stream: SyclStream

    def __init__(self, stream: SyclStream) -> None:
        self.stream, self.place, self.native = stream, stream.place, stream.native
        self.kernels, self.plans = self.place.kernels, self.place.plans.setdefault((type(self), stream.is_in_order), {})

    @property
    def standing_work(self) -> tuple[Any, ...]:  # type: ignore[override]
        """On an out-of-order queue, a kernel does not come after what the queue's owner has submitted."""
        return () if self.stream.is_in_order else (work_on(self.native),)

    def __repr__(self) -> str:
        return f"dpl.device_policy({self.place.name!r})"

    def _build_items(
        self, info: JobInfo, kind: Instance, prologue: Instance | None, function: Callable[..., None], *more: Type
    ) -> Kernel:
        """Build a kernel in which each work-item calls `function(job, *more, an integer of the launch, item)`."""

        def write() -> Binary:
            return source.of_items(function, (kind, *more), prologue, self.place.has_float64)

        return self._build(info, (kind, *more), prologue, function.__name__, write)

    def _build(
        self, info: JobInfo, packed: Sequence[Any], prologue: Instance | None, variant: Any, write: Callable[[], Binary]
    ) -> Kernel:
        if not self.place.has_float64:
            soft_float.refuse_wide_arrays(info, packed[0], self.place.name)
        binary = compiled(info.primitive, ("opencl", variant, self.place.traits, packed[0], prologue), write)
        packing = packing_of(packed, prologue)
        fits_by_value = packing.size <= _MOST_BYTES_BY_VALUE and hasattr(self.place.dpctl, "RawKernelArg")
        return self._load(Kernel(info.primitive, binary, None, packing.pack, fits_by_value))

    def _load(self, kernel: Kernel, *switches: str) -> Kernel:
        if not kernel.fits_by_value:
            switches += ("ARGUMENTS_IN_MEMORY",)
        # A fold's later launches must not run on what a failed one has left. A GPU reads the status across the bus.
        if self.place.device.kind == "cpu" or (kernel.name != "for_each" and kernel.binary.failures):
            switches += ("STOPS_EARLY",)
        switches += ("ALONE_IN_GROUP",) * (self.place.device.kind == "cpu")
        text = source.defines(dict.fromkeys(switches, 1)) + kernel.binary.code
        return kernel._replace(native=build_kernel(self.place, text))

    @abc.abstractmethod
    def schedule(self, steps: Steps, job: Job, kind: Instance) -> Schedule: ...

    def launch(self, steps: Steps, job: Job) -> tuple[Any, ...] | None:
        kind, gates = self.specialised(job), [box.address for box in steps.gates]
        schedule = self.schedule(steps, job, kind)
        words = [*words_of(kind, job.leaves), *schedule.words]
        arguments = Arguments(words, (*kind.parts, *["int64"] * len(schedule.words)), gates)
        kernel, box = self.kernel_for(job.info, kind, arguments.prologue), schedule.box
        if schedule.switches:
            if (key := (*schedule.switches, kind, arguments.prologue)) not in self.kernels:
                self.kernels[key] = self._load(kernel, *schedule.switches)
            kernel = self.kernels[key]
        is_brief = not job.info.loops and surely(job.size <= _SURELY_BRIEF)
        if box is NO_BOX and (gates or kernel.binary.failures or not is_brief):
            box = steps.mailbox(0)
        packed = steps.packed(kernel.pack, arguments.packed(box.address))
        steps.launch(job, kernel.binary, box, kernel, schedule.launches, box.owner, packed, is_brief=is_brief)
        return (
            box.cells(job.info.fold_type("carry").parts, schedule.result_offsets) if schedule.result_offsets else None
        )


def packing_of(packed: Sequence[Type], prologue: Instance | None) -> Any:
    return ir.packing([part for each in (*packed, prologue) if each is not None for part in each.parts])
