"""Runs jobs on the host."""

import ctypes
import functools
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ...compiler import ir
from ...compiler.program import Program
from ...compiler.types import ADDRESS, PY_INT, Instance, Layout, Static, Stream
from ...execution.jobs import Job, JobInfo
from ...execution.queue import DENSE, Binary, Queue, compiled
from ...memory.buffer import Buffer, address_of
from ...memory.place import HOST
from ...operands.slots import LAST_VALUE, Packer, Slot
from ...support import settings, tracing
from . import jit, thread_pool
from .interruption import interruptible
from .recipes import Division, Recipe, divide, recipe_for

# Declared parameters would double the cost of a call.
_KernelFunction = ctypes.CFUNCTYPE(ctypes.c_int)


class _Kernel(NamedTuple):
    binary: Binary
    address: int
    alone: Any
    """The kernel, to be called with its arguments, and null words for the team, the block and the worker."""
    packer: Packer
    recipe: Recipe
    carry: Any


_kernels: dict[bool, dict[Any, _Kernel]] = {True: {}, False: {}}


class HostQueue(Queue[_Kernel]):
    place = HOST
    replacements = f"{__package__}.replacements"

    def __init__(self, name: str, threads: int | None) -> None:
        super().__init__()
        self.name, self.threads = name, threads
        self.is_parallel = name.startswith("par")
        self.folds_in_order = name == "seq"
        self.widens = not self.folds_in_order
        self.kernels = _kernels[self.widens]

    def __repr__(self) -> str:
        return f"dpl.{self.name}" + (f".with_threads({self.threads})" if self.threads else "")

    def layout(self, buffer: Buffer, slot: Slot) -> Layout:
        # Loads here never assume alignment, so one kernel serves both.
        return DENSE if type(slot.type) is Stream and buffer.is_dense else Layout(len(buffer.shape))

    def build(self, info: JobInfo, kind: Instance) -> _Kernel:
        recipe = recipe_for(info, self.folds_in_order)
        function, packed = recipe.function, (PY_INT, *recipe.parameters)

        def compile_kernel() -> Binary:
            entry = Program().entry(function, kind, *packed, ADDRESS, PY_INT, PY_INT)
            return jit.compile_entry(interruptible(entry), 3)

        binary = compiled(info.primitive, ("host", jit.target(), Static(function), kind, packed), compile_kernel)
        address = jit.load(binary)
        carry = None if recipe.result is None else ir.cell_packing(recipe.result.parts)
        return _Kernel(binary, address, _KernelFunction(address), Packer(kind, packed), recipe, carry)

    def workers(self, most: int) -> int:
        return min(most, self.threads or settings.thread_count()) if self.is_parallel and most > 1 else 1

    def for_each(self, job: Job) -> None:
        kernel = self.kernel_for(job)
        division = divide(job.info, kernel.recipe, job.size, self.workers)
        self._launch(kernel, job, kernel.packer.pack(job.leaves, job.size, *division.arguments), division)

    def reduce(self, job: Job) -> tuple[Any, ...]:
        kernel = self.kernel_for(job)
        division = divide(job.info, kernel.recipe, job.size, self.workers)
        cells = np.zeros(division.cells * (8 + kernel.carry.size), np.uint8)
        arguments = kernel.packer.pack(job.leaves, job.size, address_of(cells), *division.arguments)
        self._launch(kernel, job, arguments, division)
        carry: tuple[Any, ...] = kernel.carry.unpack_from(cells, 8)
        return carry

    scan = select = find_first = reduce

    def prepare(self, job: Job, varying: Mapping[int, int]) -> Callable[[list[Any]], Any]:
        general, kernel = super().prepare(job, varying), self.kernel_for(job)
        # With every thread that it could use, because their number is read at each call.
        division = divide(job.info, kernel.recipe, job.size, lambda most: max(most, 1) if self.is_parallel else 1)
        if division.blocks > 1 or division.workers > 1:
            return general
        function, carry, listeners, addressof = kernel.alone, kernel.carry, tracing.listeners, ctypes.addressof
        more = (job.size, *[LAST_VALUE] * (carry is not None), *division.arguments)
        pick, pack = kernel.packer.picker(job.leaves, varying, *more), kernel.packer.struct.pack
        new_cells = ctypes.c_char * (division.cells * (8 + carry.size) if carry else 0)
        has_outcome = carry is not None and job.info.primitive != "scan"

        def launch(values: list[Any]) -> Any:
            if listeners():
                return general(values)
            values.append(addressof(cells := new_cells()))
            if status := function(pack(*pick(values)), None, None, None):
                raise kernel.binary.error(status, job)
            return carry.unpack_from(cells, 8) if has_outcome else None

        return launch

    def _launch(self, kernel: _Kernel, job: Job, arguments: bytes, division: Division) -> None:
        began = time.perf_counter()
        if division.blocks == 1:
            status = kernel.alone(arguments, None, None, None)
        else:
            status = thread_pool.run_blocks(kernel.address, arguments, division.blocks, division.workers)
        if tracing.listeners():
            tracing.record_kernel(job.info.primitive, HOST.device, time.perf_counter() - began)
        if status:
            raise kernel.binary.error(status, job)


host_queue = functools.cache(HostQueue)
