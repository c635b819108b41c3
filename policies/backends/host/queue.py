"""Runs jobs on the host."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...compiler import ir
from ...compiler.types import ADDRESS, PY_INT, Instance, Layout, Static, Stream
from ...execution.jobs import Job, JobInfo
from ...execution.prologue import Arguments, entry_of
from ...execution.queue import DENSE, Binary, Queue, compiled, known_strides
from ...execution.steps import NO_BOX, Box, Steps
from ...memory.buffer import Buffer, address_of
from ...memory.place import HOST
from ...operands.slots import Slot, words_of
from ...support import settings
from ...support.caches import Table, remembered
from ...support.sizes import at_most
from . import jit, thread_pool
from .interruption import interruptible
from .recipes import divide, recipe_for
from .stream import HostStream

# Declared parameters would double the cost of a call.
_KernelFunction = ctypes.CFUNCTYPE(ctypes.c_int)
_FEW_CELL_BYTES = 256
_RESULT_OFFSET = 8


class _Kernel(NamedTuple):
    name: str
    binary: Binary
    address: int
    alone: Any
    """The kernel, to be called with its arguments, and null words for the team, the block and the worker."""
    run_blocks: Callable[..., int]
    is_unordered: bool
    pack: Callable[..., bytes]
    memory: Any
    """Its code is unloaded once nothing refers to this."""


@functools.cache
def _shared(cls: type, *by: Any) -> Any:
    return cls()


@remembered
def _parts(kind: Instance, parameters: tuple[Any, ...]) -> tuple[str, ...]:
    return tuple(part for each in (kind, PY_INT, *parameters) for part in each.parts)


class HostQueue(Queue[_Kernel]):
    place = HOST
    replacements = f"{__package__}.replacements"

    def __init__(self, name: str, threads: int | None) -> None:
        self.name, self.threads, self.stream = name, threads, HostStream()
        self.is_parallel = name.startswith("par")
        self.folds_in_order = name == "seq"
        self.widens = not self.folds_in_order
        self.kernels, self.plans = _shared(Table, self.widens), _shared(dict, name, threads)

    def __repr__(self) -> str:
        return f"dpl.{self.name}" + (f".with_threads({self.threads})" if self.threads else "")

    def layout(self, buffer: Buffer, slot: Slot) -> Layout:
        # Loads here never assume alignment, so one kernel serves both.
        if type(slot.type) is not Stream:
            return Layout(len(buffer.shape))
        return DENSE if buffer.is_dense else Layout(len(buffer.shape), known_strides=known_strides(buffer))

    def build(self, info: JobInfo, kind: Instance, prologue: Instance | None) -> _Kernel:
        recipe = recipe_for(info, self.folds_in_order)
        packed = (kind, PY_INT, *recipe.parameters)

        def compile_kernel() -> Binary:
            entry = entry_of(recipe.function, packed, prologue, ADDRESS, PY_INT, PY_INT)
            return jit.compile_entry(interruptible(entry), 3)

        key = ("host", jit.target(), Static(recipe.function), packed, prologue)
        binary = compiled(info.primitive, key, compile_kernel)
        (address, memory), parts = (
            jit.load(binary),
            _parts(kind, recipe.parameters) + (prologue.parts if prologue else ()),
        )
        run = thread_pool.Pace().run_blocks if recipe.fewest_blocks else thread_pool.run_blocks
        is_unordered = info.primitive == "for_each" and info.independent
        return _Kernel(
            info.primitive, binary, address, _KernelFunction(address), run, is_unordered, ir.packing(parts).pack, memory
        )

    def workers(self, most: int) -> int:
        return min(most, self.threads or settings.thread_count()) if self.is_parallel and most > 1 else 1

    def launch(self, steps: Steps, job: Job) -> tuple[Any, ...] | None:
        kind, recipe = self.specialised(job), recipe_for(job.info, self.folds_in_order)
        division = divide(job.info, recipe, at_most(job.size), self.threads if self.is_parallel else 1)
        box = NO_BOX if recipe.result is None else _zeroed(steps, division.cells * 8 * (1 + len(recipe.result.parts)))
        words = [*words_of(kind, job.leaves), job.size, *[box.address] * (box is not NO_BOX), *division.arguments]
        arguments = Arguments(words, _parts(kind, recipe.parameters), ())
        kernel = self.kernel_for(job.info, kind, arguments.prologue)
        packed = steps.packed(kernel.pack, arguments.packed(None))
        how = (division.blocks, division.workers, box.owner)
        steps.launch(job, kernel.binary, NO_BOX, kernel, packed, *how, is_brief=division.is_tiny)
        if recipe.result is None:
            return None
        return box.cells(recipe.result.parts, range(_RESULT_OFFSET, 8 + 8 * len(recipe.result.parts), 8))


def _zeroed(steps: Steps, nbytes: int) -> Box:
    if type(nbytes) is int and nbytes <= _FEW_CELL_BYTES:
        address = steps.address_of(ctypes.addressof, memory := steps.allocated(ctypes.c_char * nbytes))
    else:
        address = steps.address_of(address_of, memory := steps.allocated(np.zeros, nbytes, np.uint8))
    return Box(address, address, memory)


host_queue = functools.cache(HostQueue)
