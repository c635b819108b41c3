"""Runs jobs on a CUDA stream."""

import functools
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from ...compiler import ir
from ...compiler.types import INT64, NONE, POINTER, Instance, Layout, Type
from ...execution.jobs import Job, JobInfo
from ...execution.prologue import Arguments
from ...execution.queue import Binary, Queue, compiled
from ...execution.steps import NO_BOX, Steps
from ...execution.tiling import Walk
from ...memory.buffer import Buffer
from ...memory.mailboxes import CONTENTS_OFFSET
from ...operands.slots import Slot, words_of
from ...support.errors import CompileError
from ...support.sizes import at_most, divide_up, is_late, larger, smaller, surely
from ...support.threads import Worker
from . import driver, source, tiles, waiting
from .driver import check
from .place import CudaPlace
from .stream import CONFIGURATION_PARTS, CudaStream
from .tuning import MOST_SHARED_BINS, Shape, carveout

_unloader = Worker("pydpl-unloader")
_VECTORED = Layout(vector=True)
_VECTORED_BACKWARDS = Layout(1, vector=True)
_MOST_BLOCKS = 2**31 - 1
_MOST_LATE_WAVES = 8
"""Blocks that have nothing to do still take time to start, so a map of late size loops instead."""
_SWEEPING = ("reduce", "reduce_segments", "find_first", "tally")
"""Their blocks each work through many tiles."""
_SLOT_WORDS = {"radix_pass": 256, "merge": 6}
"""What a block publishes, where that is no carry: a word for each digit, and a `Piece`. A word holds 32 bits."""
_LAUNCH_PARTS = (POINTER, "uint32", POINTER, POINTER, "int64")
"""`Launch` in prelude.cuh."""


class _Kernel(NamedTuple):
    name: str
    binary: Binary
    function: Any
    shape: Shape
    threads: int
    shared_bytes: int
    pack_into: Callable[..., None]


def _unload(place: CudaPlace, module: Any) -> None:
    if not place.is_inherited:
        with place:
            place.api.cuModuleUnload(module)


def _result_type(info: JobInfo) -> Type:
    if "seed" in info.type.cls.field_names:
        return info.fold_type("carry")
    return INT64 if info.primitive == "find_first" else NONE


class CudaQueue(Queue[_Kernel]):
    place: CudaPlace
    replacements = f"{__package__}.replacements"

    def __init__(self, place: CudaPlace, native: Any = None, handle: int | None = None) -> None:
        self.place, self.kernels, self.plans, self.limits = place, place.kernels, place.plans, place.limits
        self.stream = stream = CudaStream(place, native, handle)
        self.native = stream.native

    def __repr__(self) -> str:
        return f"dpl.device_policy({self.place.name!r})"

    def layout(self, buffer: Buffer, slot: Slot) -> Layout:
        if slot.streamed and buffer.is_dense and surely(buffer.address % 16 == 0):
            return _VECTORED
        is_backwards = slot.streamed and len(buffer.shape) == 1 and buffer.strides[0] == -buffer.dtype.itemsize
        if is_backwards and surely((buffer.address + buffer.dtype.itemsize) % 16 == 0):
            return _VECTORED_BACKWARDS
        return super().layout(buffer, slot)

    def in_tiles(self, walk: Walk) -> Job:
        return tiles.in_tiles(walk, self.limits)

    def build(self, info: JobInfo, kind: Instance, prologue: Instance | None) -> _Kernel:
        limits = self.limits

        def compile_kernel() -> Binary:
            text, shape, shared_bytes, failures = source.generate(info, kind, prologue, limits)
            return Binary((driver.compile_source(text, limits.architecture), shape, shared_bytes), failures)

        binary = compiled(info.primitive, ("cuda", driver.compiler_version(), limits, kind, prologue), compile_kernel)
        code, shape, shared_bytes = binary.code
        pack_into = ir.packing(
            (*CONFIGURATION_PARTS, *_LAUNCH_PARTS, *kind.parts, *(prologue.parts if prologue else ()))
        ).pack_into
        function = self.load(code, shared_bytes, carveout(info.primitive, limits, shape, shared_bytes))
        return _Kernel(info.primitive, binary, function, shape, shape.threads, shared_bytes, pack_into)

    def load(self, code: bytes, shared_bytes: int, percentage: int = 100) -> Any:
        api = self.place.api
        with self.place:
            module = check(api.cuModuleLoadData(code), "loading a kernel")
            function = check(api.cuModuleGetFunction(module, b"kernel"), "loading a kernel")
            if shared_bytes:
                attributes = api.CUfunction_attribute
                api.cuFuncSetAttribute(
                    function, attributes.CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, percentage
                )
                attribute = attributes.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                if api.cuFuncSetAttribute(function, attribute, shared_bytes)[0]:
                    raise CompileError(
                        f"The elements are too large for the shared memory of {self.place}: one tile needs "
                        f"{shared_bytes:,} bytes. Use smaller elements or their indices, or a host policy."
                    )
        handle = waiting.handle(function)
        # Unloading waits for the device, so it is not done by whichever thread drops the kernel.
        weakref.finalize(handle, _unloader.put, functools.partial(_unload, self.place, module)).atexit = False
        return handle

    def _grid(self, kernel: _Kernel, job: Job) -> tuple[int, int]:
        """Return the number of blocks, and the shared memory of each."""
        primitive, shape, size, limits = job.info.primitive, kernel.shape, at_most(job.size), self.limits
        blocks = job.leaves[-1] if job.info.type.cls.field_names[-1] == "blocks" else divide_up(size, shape.tile)
        if primitive in _SWEEPING:
            blocks = smaller(blocks, shape.blocks_per_multiprocessor * limits.multiprocessors)
        if primitive == "tally":
            bins = job.leaves[-1].size
            return larger(blocks, size >> 31), 4 * bins * (bins <= MOST_SHARED_BINS)  # A block's counts have 32 bits.
        if primitive == "rank_sort":
            return blocks, 32 * blocks * job.info.type.field("key_type").value.dtype.itemsize
        if primitive == "merge":
            blocks += divide_up(blocks, shape.threads - 1)  # Those that plan the tiles.
        if primitive == "for_each":
            few = _MOST_LATE_WAVES * limits.multiprocessors * limits.threads // shape.threads
            blocks = smaller(blocks, few if is_late(job.size) else _MOST_BLOCKS)
        return blocks, kernel.shared_bytes

    def launch(self, steps: Steps, job: Job) -> tuple[Any, ...] | None:
        kind, result, gates = self.specialised(job), _result_type(job.info).parts, [box.address for box in steps.gates]
        arguments = Arguments([job.size, *words_of(kind, job.leaves)], ("int64", *kind.parts), gates)
        kernel = self.kernel_for(job.info, kind, arguments.prologue)
        result_bytes, result = ir.packing(result).size, result if job.has_result else ()
        box = steps.mailbox(result_bytes) if result or gates or kernel.binary.failures else NO_BOX
        blocks, shared_bytes = self._grid(kernel, job)
        words = _SLOT_WORDS.get(job.info.primitive) or divide_up(result_bytes, 4)
        slot_bytes = 8 * words * (blocks + 2 * (blocks // 32) + 1)
        if kernel.shape.may_claim_tiles and is_late(job.size):
            blocks = smaller(blocks, kernel.shape.blocks_per_multiprocessor * self.limits.multiprocessors)
        launch = (kernel, blocks, shared_bytes, slot_bytes, box.address, box.host_address)
        steps.launch(job, kernel.binary, box, *launch, *arguments.packed(box.address))
        return box.cells(result, [CONTENTS_OFFSET + offset for offset in ir.offsets(result)]) or None
