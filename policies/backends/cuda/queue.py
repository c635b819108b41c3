"""Runs jobs on a CUDA stream."""

import struct
import weakref
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ...compiler import ir
from ...compiler.types import INT64, NONE, Instance, Layout, Type
from ...execution.jobs import Job, JobInfo
from ...execution.queue import Binary, Queue, compiled
from ...memory.buffer import Buffer
from ...memory.checks import check_pointers
from ...operands.slots import Packer, Slot
from ...support.errors import CompileError
from ...support.sizes import divide_up
from . import driver, source, waiting
from .driver import check
from .place import CudaPlace
from .station import Launch
from .tuning import MOST_SHARED_BINS, Shape

_VECTORED = Layout(vector=True)
_MOST_BLOCKS = 2**31 - 1
_SWEEPING = ("reduce", "reduce_rows", "find_first", "tally")
"""Their blocks each work through many tiles."""
_SLOT_WORDS = {"radix_pass": 256, "merge": 6}
"""What a block publishes, where that is no carry: a word for each digit, and a `Piece`. A word holds 32 bits."""


class Stream:
    """A CUDA stream that a policy has made. CuPy, PyTorch and cuda-core take it by `ptr` or `__cuda_stream__`."""

    def __init__(self, place: CudaPlace) -> None:
        with place:
            flags = place.api.CUstream_flags.CU_STREAM_NON_BLOCKING
            self.ptr = self.handle = self.cuda_stream = int(check(place.api.cuStreamCreate(flags), "creating a stream"))
        self._place = place
        weakref.finalize(self, _destroy, place, self.ptr).atexit = False

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.ptr

    def __int__(self) -> int:
        return self.ptr

    def synchronize(self) -> None:
        self._place.wait_for_stream(self.ptr)

    def __repr__(self) -> str:
        return f"<CUDA stream {self.ptr:#x} on {self._place}>"


def _destroy(place: CudaPlace, stream: int) -> None:
    if not place.is_inherited:
        place.api.cuStreamDestroy(stream)


class _Kernel(NamedTuple):
    binary: Binary
    function: Any
    shape: Shape
    shared_bytes: int
    packer: Packer
    carry: struct.Struct


class CudaQueue(Queue[_Kernel]):
    place: CudaPlace
    replacements = f"{__package__}.replacements"

    def __init__(self, place: CudaPlace, native: Any = None, handle: int | None = None) -> None:
        super().__init__()
        self.place, self.kernels, self.limits = place, place.kernels, place.limits
        self.native = Stream(place) if native is None else native
        self.stream = waiting.handle(self.native.ptr if handle is None else handle)

    def __repr__(self) -> str:
        return f"dpl.device_policy({self.place.name!r})"

    def wait(self) -> None:
        self.place.check_usable()
        self.place.wait_for_stream(self.stream.value or 0)

    def layout(self, buffer: Buffer, slot: Slot) -> Layout:
        if slot.streamed and buffer.address % 16 == 0 and buffer.is_dense:
            return _VECTORED
        return super().layout(buffer, slot)

    def build(self, info: JobInfo, kind: Instance) -> _Kernel:
        api, limits = self.place.api, self.limits

        def compile_kernel() -> Binary:
            text, shape, shared_bytes, failures = source.generate(info, kind, limits)
            return Binary((driver.compile_source(text, limits.architecture), shape, shared_bytes), failures)

        binary = compiled(info.primitive, ("cuda", driver.compiler_version(), limits, kind), compile_kernel)
        code, shape, shared_bytes = binary.code
        with self.place:
            module = check(api.cuModuleLoadData(code), "loading a kernel")
            function = check(api.cuModuleGetFunction(module, b"kernel"), "loading a kernel")
            if shared_bytes:
                attributes = api.CUfunction_attribute
                api.cuFuncSetAttribute(function, attributes.CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, 100)
                attribute = attributes.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                if api.cuFuncSetAttribute(function, attribute, shared_bytes)[0]:
                    raise CompileError(f"The elements are too large for the shared memory of {self.place}.")
        result: Type = INT64 if info.primitive == "find_first" else NONE
        if "fold" in kind.cls.field_names:
            result = info.fold_type("carry")
        return _Kernel(binary, waiting.handle(function), shape, shared_bytes, Packer(kind), ir.packing(result.parts))

    def _launch_of(self, kernel: _Kernel, job: Job) -> Launch:
        primitive, shape, shared_bytes = job.info.primitive, kernel.shape, kernel.shared_bytes
        blocks = divide_up(job.size, shape.tile)
        if primitive in _SWEEPING:
            blocks = min(blocks, shape.blocks_per_multiprocessor * self.limits.multiprocessors)
        if primitive == "tally":
            # A block's own counts have 32 bits.
            blocks, bins = max(blocks, job.size >> 31), job.leaves[-1].size
            shared_bytes = 4 * bins * (bins <= MOST_SHARED_BINS)
        if primitive == "merge":
            blocks += divide_up(blocks, shape.threads - 1)  # Those that plan the tiles.
        words = _SLOT_WORDS.get(primitive) or divide_up(kernel.carry.size, 4)
        slot_bytes = 8 * words * (blocks + 2 * (blocks // 32) + 1)
        configuration = (kernel.function, min(blocks, _MOST_BLOCKS), 1, 1, shape.threads, 1, 1, shared_bytes)
        return Launch(primitive, configuration, self.stream, job.size, slot_bytes, kernel.carry)

    def _finish(self, kernel: _Kernel, job: Job, launch: Launch, arguments: bytes) -> Any:
        place = self.place
        if not place.is_current():
            with place:
                return self._finish(kernel, job, launch, arguments)
        status, carry = place.borrow_station().run(launch, arguments)
        if status:
            raise kernel.binary.error(status, job)
        return carry or None

    def prepare(self, job: Job, varying: Mapping[int, int]) -> Callable[[list[Any]], Any]:
        kernel = self.kernel_for(job)
        launch, pick, pack = (
            self._launch_of(kernel, job),
            kernel.packer.picker(job.leaves, varying),
            kernel.packer.struct.pack,
        )
        return lambda values: self._finish(kernel, job, launch, pack(*pick(values)))

    def run(self, job: Job) -> Any:
        kernel = self.kernel_for(job)
        check_pointers(self.place, (job.leaves[slot.position] for slot in job.info.used))
        return self._finish(kernel, job, self._launch_of(kernel, job), kernel.packer.pack(job.leaves))

    for_each = reduce = scan = select = find_first = merge = sort_tiles = tally = radix_pass = run
    fold_segments = scan_runs = reduce_runs = reduce_rows = run
