"""Runs jobs on the host."""

import ctypes
import functools
import time
from typing import Any, NamedTuple

from .. import settings, tracing
from ..compiler import ir
from ..compiler.program import Program
from ..compiler.types import ADDRESS, PY_INT, Instance, Layout, Literal, Static, Stream, Type
from ..jobs import Job, Plan
from ..memory.buffer import Buffer
from ..memory.place import HOST
from ..queue import DENSE, Binary, Queue, compiled
from ..slots import Packer, Slot
from . import jit, kernels, team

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


def block_size(plan: Plan) -> int:
    """The elements in a block of a reduce or scan. It depends on the job's type alone, and so do the bits."""
    if plan.loops:
        return _SLOW_BLOCK
    width = max(4, sum(map(ir.size_of, plan.fold_type("accumulator").parts)))
    return max(_SLOW_BLOCK, _BLOCK_BYTES >> (width - 1).bit_length())


_kernels: dict[bool, dict[Any, _Kernel]] = {True: {}, False: {}}


class HostQueue(Queue[_Kernel]):
    place = HOST

    def __init__(self, name: str, threads: int | None) -> None:
        super().__init__()
        self.name, self.threads = name, threads
        self.is_parallel = name.startswith("par")
        self.widens = name != "seq"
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
            function = getattr(kernels, f"{plan.primitive}_block" if self.widens else "serial_block")
            size, carry = block_size(plan), ir.cell_packing(plan.fold_type("carry").parts)
            packed = (PY_INT, ADDRESS, PY_INT, Literal(size))
        binary = compiled(
            plan.primitive,
            ("host", jit.target(), Static(function), kind, packed),
            lambda: jit.compile_entry(Program().entry(function, kind, *packed, ADDRESS, PY_INT, PY_INT), 3),
        )
        address = jit.load(binary)
        return _Kernel(binary, address, _KernelFunction(address), Packer(kind, packed), size, carry)

    def _workers(self, job: Job) -> int:
        most = job.size if job.plan.loops else job.size // _ELEMENTS_PER_THREAD
        return min(most, self.threads or settings.thread_count()) if self.is_parallel and most > 1 else 1

    def for_each(self, job: Job) -> None:
        kernel, workers = self.kernel_for(job), self._workers(job)
        # Where an element may take any time, small blocks keep threads evenly loaded and Ctrl-C prompt.
        grain = max(1, min(job.size // (256 * workers), 64)) if job.plan.loops else _MAP_GRAIN
        self._launch(kernel, job, kernel.packer.pack(job.leaves, job.size, grain), -(-job.size // grain), workers)

    def reduce(self, job: Job) -> tuple[Any, ...]:
        kernel = self.kernel_for(job)
        blocks = -(-job.size // kernel.block_size)
        workers = 1 if blocks == 1 else min(blocks, self._workers(job))
        cells = 1 + workers + blocks if self.widens else 1
        memory = (ctypes.c_char * (1 << (cells * (8 + kernel.carry.size)).bit_length()))()
        self._launch(
            kernel, job, kernel.packer.pack(job.leaves, job.size, ctypes.addressof(memory), workers), blocks, workers
        )
        return kernel.carry.unpack_from(memory, 8)

    scan = reduce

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
