"""The interface of a back end: a queue compiles jobs whose operands it can reach, and launches them on its stream."""

import abc
import functools
import time
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

from ..compiler import types
from ..compiler.cache import cached
from ..compiler.diagnostics import Failure
from ..compiler.types import Instance, Layout
from ..memory.buffer import Buffer
from ..memory.checks import check_pointers
from ..memory.place import HOST, Place
from ..operands.slots import Slot, specialise
from ..support import tracing
from ..support.caches import note_new_kernel, remembered
from ..support.sizes import surely
from . import tiling
from .jobs import Copy, Job, JobInfo, job_info
from .journals import with_numbers
from .steps import Immediate, Steps
from .stream import Stream

Kernel = TypeVar("Kernel")
DENSE = Layout()


class Binary(NamedTuple):
    """A compiled kernel as it is cached on disk."""

    code: Any
    failures: list[Failure]

    def error(self, status: int, leaves: Any) -> BaseException:
        failure = self.failures[status - 1]
        return (with_numbers(failure, self.failures, leaves) if failure.template else failure).instance(leaves)


def compiled(name: str, key: tuple[Any, ...], build: Callable[[], Binary]) -> Binary:
    def timed() -> Binary:
        began = time.perf_counter()
        binary = build()
        tracing.record_compile(name, time.perf_counter() - began)
        return binary

    return cached(key, timed)


def known_strides(buffer: Buffer) -> tuple[int | None, ...]:
    itemsize = buffer.dtype.itemsize
    return tuple(itemsize if surely(each == itemsize) else 0 if surely(each == 0) else None for each in buffer.strides)


@remembered
def _specialised(info: JobInfo, *layouts: Layout) -> Instance:
    return specialise(info.type, {slot.position: layout for slot, layout in zip(info.memory, layouts, strict=True)})


class Queue(abc.ABC, Generic[Kernel]):
    """It must launch the jobs of `for_each`, `reduce` and `scan`, and those that its replacements make."""

    place: Place
    native: Any = None
    is_team = False
    """Whether this stands for the queues of a distributed policy, and cuts each job into pieces for them."""
    widens = True
    """Whether float32 sums may be carried in float64."""
    folds_in_order = False
    """Whether folds must go strictly from left to right."""
    replacements: str | None = None
    """The module with this back end's own versions of derived primitives."""
    kernels: dict[Any, Kernel]
    """Shared by the queues that can run each other's kernels."""

    plans: dict[Any, Any]
    """Shared by the queues that can run each other's plans."""
    stream: Stream
    standing_work: tuple[Any, ...] = ()
    """Other libraries' pending work that every call must follow."""

    @functools.cached_property
    def grain(self) -> int:
        """The neighbouring elements that one item of a generic primitive works on."""
        return 1 << 14 if self.place.device.kind == "cpu" else 16

    @functools.cached_property
    def parallel_items(self) -> int:
        """Enough items to keep the device busy. It decides the bits, so it ignores the number of threads."""
        return 256 if self.place.device.kind == "cpu" else 1 << 17

    @functools.cached_property
    def worth_a_launch(self) -> int:
        """The elements whose sorting outweighs the cost of launching its kernels."""
        return 1 << 16 if self.place.device.kind == "cpu" else 1 << 23

    @abc.abstractmethod
    def launch(self, steps: Steps, job: Job) -> tuple[Any, ...] | None:
        """Send a job's steps to `steps`. Return the parts of its result, if it has one: for a fold, the final carry.

        If its size is late and turns out to be 0, the result is the seed.
        """

    @abc.abstractmethod
    def build(self, info: JobInfo, kind: Instance, prologue: Instance | None) -> Kernel:
        """Compile and load the kernel for a job's specialised type."""

    def run(self, job: Job) -> Any:
        """Run a job at once, to its end."""
        if self.place is not HOST:
            check_pointers(self.place, (job.leaves[slot.position] for slot in job.info.used))  # type: ignore[arg-type]
        for wait in self.standing_work:
            wait()
        return self.submit(Immediate(self.stream), job)

    def submit(self, steps: Steps, job: Job) -> tuple[Any, ...] | None:
        """Launch a job, in tiles if it is a map that gains from them."""
        walk = job if self.folds_in_order else tiling.walk_of(job)
        return self.launch(steps, walk if isinstance(walk, Job) else self.in_tiles(walk))

    def in_tiles(self, walk: tiling.Walk) -> Job:
        return tiling.in_tiles(walk, self.grain < self.parallel_items)

    def layout(self, buffer: Buffer, slot: Slot) -> Layout:
        if type(slot.type) is not types.Stream:
            return Layout(len(buffer.shape), buffer.is_aligned)
        if buffer.is_dense:
            return Layout(0, buffer.is_aligned)
        return Layout(len(buffer.shape), buffer.is_aligned, known_strides=known_strides(buffer))

    def specialised(self, job: Job) -> Instance:
        info, leaves = job.info, job.leaves
        return _specialised(info, *[self.layout(leaves[slot.position], slot) for slot in info.memory])

    def kernel_for(self, info: JobInfo, kind: Instance, prologue: Instance | None) -> Kernel:
        kernel = self.kernels.get((kind, prologue))
        if kernel is None:
            note_new_kernel()
            kernel = self.kernels[kind, prologue] = self.build(info, kind, prologue)
        return kernel

    def rearrange(self, source: Buffer, target: Buffer) -> None:
        """Copy between two reachable buffers of any strides."""
        info = job_info(Copy.of(types.Stream(source.dtype), types.Stream(target.dtype)))
        self.run(Job(info, [source.flat(), target.flat()], source.size))
