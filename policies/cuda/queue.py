"""Runs jobs on a CUDA stream."""

import struct
import weakref
from typing import Any, NamedTuple

from .. import tracing
from ..compiler import ir
from ..compiler.types import Instance, Layout
from ..errors import CompileError
from ..jobs import Job, Plan
from ..memory.buffer import Buffer
from ..memory.checks import check_pointers
from ..queue import Binary, Queue, compiled
from ..slots import Packer, Slot
from . import driver, source
from .driver import check
from .place import CudaPlace
from .tuning import Shape

_VECTORED = Layout(vector=True)
_MOST_BLOCKS = 2**31 - 1
_NOTHING = struct.Struct("")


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
    packer: Packer
    carry: struct.Struct


class CudaQueue(Queue[_Kernel]):
    place: CudaPlace

    def __init__(self, place: CudaPlace, native: Any = None, handle: int | None = None) -> None:
        super().__init__()
        self.place, self.kernels = place, place.kernels
        self.native = Stream(place) if native is None else native
        self.stream = place.api.CUstream(self.native.ptr if handle is None else handle)

    def __repr__(self) -> str:
        return f"dpl.device_policy({self.place.name!r})"

    def wait(self) -> None:
        self.place.check_usable()
        self.place.wait_for_stream(int(self.stream))

    def layout(self, buffer: Buffer, slot: Slot) -> Layout:
        if slot.streamed and buffer.address % 16 == 0 and buffer.is_dense:
            return _VECTORED
        return super().layout(buffer, slot)

    def build(self, plan: Plan, kind: Instance) -> _Kernel:
        api, limits = self.place.api, self.place.limits

        def compile_kernel() -> Binary:
            text, shape, failures = source.generate(plan, kind, limits)
            return Binary((driver.compile_source(text, limits.architecture), shape), failures)

        binary = compiled(plan.primitive, ("cuda", driver.compiler_version(), limits, kind), compile_kernel)
        code, shape = binary.code
        with self.place:
            module = check(api.cuModuleLoadData(code), "loading a kernel")
            function = check(api.cuModuleGetFunction(module, b"kernel"), "loading a kernel")
            if shape.shared_bytes:
                attributes = api.CUfunction_attribute
                api.cuFuncSetAttribute(function, attributes.CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, 100)
                attribute = attributes.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                if api.cuFuncSetAttribute(function, attribute, shape.shared_bytes)[0]:
                    raise CompileError(f"The elements are too large for the shared memory of {self.place}.")
        carry = _NOTHING if plan.primitive == "for_each" else ir.packing(plan.fold_type("carry").parts)
        return _Kernel(binary, function, shape, Packer(kind), carry)

    def for_each(self, job: Job) -> None:
        kernel = self.kernel_for(job)
        self._launch(kernel, job, min(-(-job.size // kernel.shape.tile), _MOST_BLOCKS), 0)

    def reduce(self, job: Job) -> tuple[Any, ...]:
        kernel = self.kernel_for(job)
        resident = kernel.shape.blocks_per_multiprocessor * self.place.limits.multiprocessors
        blocks = min(-(-job.size // kernel.shape.tile), resident)
        return self._launch(kernel, job, blocks, blocks)

    def scan(self, job: Job) -> tuple[Any, ...]:
        kernel = self.kernel_for(job)
        tiles = -(-job.size // kernel.shape.tile)
        return self._launch(kernel, job, tiles, tiles + 2 * (tiles // 32))

    def _launch(self, kernel: _Kernel, job: Job, blocks: int, slots: int) -> tuple[Any, ...]:
        place, timed = self.place, bool(tracing.listeners())
        check_pointers(place, (job.leaves[slot.position] for slot in job.plan.used))
        grid = (blocks, kernel.shape.threads, kernel.shape.shared_bytes)
        slot_bytes = slots * 8 * -(-kernel.carry.size // 4)
        arguments = kernel.packer.pack(job.leaves)
        with place:
            station = place.borrow_station()
            try:
                status = station.launch(kernel.function, grid, self.stream, arguments, job.size, slot_bytes, timed)
                if timed:
                    tracing.record_kernel(job.plan.primitive, place.device, station.seconds())
                carry = station.result(kernel.carry)
            finally:
                place.stations.append(station)
        if status:
            raise kernel.binary.error(status, job)
        return carry
