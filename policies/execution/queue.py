"""The interface of a back end: a queue runs jobs whose operands it can reach."""

import abc
import functools
import time
from collections.abc import Callable, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

from ..calls.submission import Lane
from ..compiler.cache import cached
from ..compiler.diagnostics import Failure
from ..compiler.types import Instance, Layout, Stream
from ..memory.buffer import Buffer
from ..memory.place import Place
from ..operands.slots import Slot, specialise, substituted
from ..support import tracing
from .jobs import Copy, Job, JobInfo, job_info

Kernel = TypeVar("Kernel")
DENSE = Layout()


class Binary(NamedTuple):
    """A compiled kernel as it is cached on disk."""

    code: Any
    failures: list[Failure]

    def error(self, status: int, job: Job) -> BaseException:
        return self.failures[status - 1].instance(job.leaves)


def compiled(name: str, key: tuple[Any, ...], build: Callable[[], Binary]) -> Binary:
    def timed() -> Binary:
        began = time.perf_counter()
        binary = build()
        tracing.record_compile(name, time.perf_counter() - began)
        return binary

    return cached(key, timed)


class Queue(abc.ABC, Generic[Kernel]):
    """Each primitive returns when its work is done. `reduce` and `scan` give the parts of the final carry."""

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

    def __init__(self) -> None:
        self.lane = Lane()
        self.shortcuts: dict[Any, Any] = {}
        self.misses: dict[Any, int] = {}
        """By a call's key: the ways to replay it, and how often there was none."""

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
    def for_each(self, job: Job) -> None: ...

    @abc.abstractmethod
    def reduce(self, job: Job) -> tuple[Any, ...]: ...

    @abc.abstractmethod
    def scan(self, job: Job) -> tuple[Any, ...]: ...

    @abc.abstractmethod
    def build(self, info: JobInfo, kind: Instance) -> Kernel:
        """Compile and load the kernel for a job's specialised type."""

    def wait(self) -> None:
        """Wait for what other code has put on the native queue."""

    def layout(self, buffer: Buffer, slot: Slot) -> Layout:
        if type(slot.type) is not Stream:
            return Layout(len(buffer.shape), buffer.is_aligned)
        return Layout(0 if buffer.is_dense else len(buffer.shape), buffer.is_aligned)

    def kernel_for(self, job: Job) -> Kernel:
        info, leaves, layout = job.info, job.leaves, self.layout
        key = (info, *[layout(leaves[slot.position], slot) for slot in info.memory])
        kernel = self.kernels.get(key)
        if kernel is None:
            layouts = {slot.position: layout for slot, layout in zip(info.memory, key[1:], strict=True)}
            kernel = self.kernels[key] = self.build(info, specialise(info.type, layouts))  # type: ignore[arg-type]
        return kernel

    def prepare(self, job: Job, varying: Mapping[int, int]) -> Callable[[list[Any]], Any]:
        """Return a function of some values that runs the job again, and gives what its primitive does, if not a scan.

        The leaf at each position in `varying` takes the value at that index: a number, or a buffer's address, which
        stays the same modulo 16. The operands are bound and checked. A back end may do more of its work ahead.
        """
        primitive = getattr(self, job.info.primitive)
        return lambda values: primitive(Job(job.info, substituted(job.leaves, varying, values), job.size))

    def rearrange(self, source: Buffer, target: Buffer) -> None:
        """Copy between two reachable buffers of any strides."""
        info = job_info(Copy.of(Stream(source.dtype), Stream(target.dtype)))
        self.for_each(Job(info, [source.flat(), target.flat()], source.size))
