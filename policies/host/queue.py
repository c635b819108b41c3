"""Runs jobs on the host."""

import ctypes
import functools
import time
from typing import Any, NamedTuple

import numpy as np

from .. import settings, tracing
from ..compiler import ir
from ..compiler.program import Program
from ..compiler.types import ADDRESS, INT32, INT64, PY_INT, Instance, Layout, Literal, Static, Stream, Tuple, Type
from ..jobs import Job, Plan
from ..memory.buffer import Buffer, address_of
from ..memory.place import HOST
from ..queue import DENSE, Binary, Queue, compiled
from ..rounding import divide_up
from ..slots import Packer, Slot
from . import jit, kernels, searching, team

_BLOCK_BYTES = 64 << 10
"""Of accumulators. A block must stay in the second-level cache between its two readings."""
_SLOW_BLOCK = 512
_MAP_GRAIN = 1 << 15
_ELEMENTS_PER_THREAD = 1 << 15
"""Fewer than this are done sooner than a thread wakes."""
_KernelFunction = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)


class _Kernel(NamedTuple):
    binary: Binary
    address: int
    function: Any
    packer: Packer
    block_size: int
    carry: Any


def _block_size(plan: Plan, element: Type) -> int:
    """It depends on the job's type alone, and so do the bits of a fold."""
    width = max(4, sum(map(ir.size_of, element.parts)))
    return _SLOW_BLOCK if plan.loops else max(_SLOW_BLOCK, _BLOCK_BYTES >> (width - 1).bit_length())


def _recipe(plan: Plan, in_order: bool) -> tuple[Any, int, Type, tuple[Type, ...]]:
    """Return a job's kernel, the size of its blocks, the type of its result, and the kernel's further constants."""
    if plan.primitive == "find_first":
        is_harmless = not (plan.loops or plan.can_fail or plan.writes)
        return searching.find_first_block, _block_size(plan, INT32), INT64, (Static(is_harmless),)
    if plan.primitive == "select":
        shape = Tuple((Static(plan.selected_type), Static(plan.keeps_dropped)))
        return searching.select_block, _block_size(plan, plan.selected_type), INT64, (shape,)
    function = kernels.serial_block if in_order else getattr(kernels, f"{plan.primitive}_block")
    return function, _block_size(plan, plan.fold_type("accumulator")), plan.fold_type("carry"), ()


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

    def build(self, plan: Plan, kind: Instance) -> _Kernel:
        packed: tuple[Type, ...]
        if plan.primitive == "for_each":
            function: Any = kernels.map_block
            size, carry = 0, None
            packed = (PY_INT, PY_INT, Static(plan.independent))
        else:
            function, size, result, constants = _recipe(plan, self.folds_in_order)
            carry, packed = ir.cell_packing(result.parts), (PY_INT, ADDRESS, PY_INT, Literal(size), *constants)
        binary = compiled(
            plan.primitive,
            ("host", jit.target(), Static(function), kind, packed),
            lambda: jit.compile_entry(Program().entry(function, kind, *packed, ADDRESS, PY_INT, PY_INT), 3),
        )
        address = jit.load(binary)
        return _Kernel(binary, address, _KernelFunction(address), Packer(kind, packed), size, carry)

    def workers(self, most: int) -> int:
        return min(most, self.threads or settings.thread_count()) if self.is_parallel and most > 1 else 1

    def _workers(self, job: Job) -> int:
        return self.workers(job.size if job.plan.loops else job.size // _ELEMENTS_PER_THREAD)

    def for_each(self, job: Job) -> None:
        kernel, workers = self.kernel_for(job), self._workers(job)
        # Where an element may take any time, small blocks keep threads evenly loaded and Ctrl-C prompt.
        grain = max(1, min(job.size // (256 * workers), 64)) if job.plan.loops else _MAP_GRAIN
        self._launch(kernel, job, kernel.packer.pack(job.leaves, job.size, grain), divide_up(job.size, grain), workers)

    def reduce(self, job: Job) -> tuple[Any, ...]:
        kernel = self.kernel_for(job)
        blocks = divide_up(job.size, kernel.block_size)
        workers = 1 if blocks == 1 else min(blocks, self._workers(job))
        cells = 1 if job.plan.primitive == "find_first" else 1 + workers + blocks
        memory = np.zeros(cells * (8 + kernel.carry.size), np.uint8)
        self._launch(
            kernel, job, kernel.packer.pack(job.leaves, job.size, address_of(memory), workers), blocks, workers
        )
        return kernel.carry.unpack_from(memory.data, 8)

    scan = select = find_first = reduce

    def _launch(self, kernel: _Kernel, job: Job, arguments: bytes, blocks: int, workers: int) -> None:
        began = time.perf_counter()
        if blocks == 1:
            status = kernel.function(arguments, None, 0, 0)
        else:
            status = team.run_blocks(kernel.address, arguments, blocks, workers)
        if tracing.listeners():
            tracing.record_kernel(job.plan.primitive, HOST.device, time.perf_counter() - began)
        if status:
            raise kernel.binary.error(status, job)


host_queue = functools.cache(HostQueue)
