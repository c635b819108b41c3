"""What one launch or copy needs to itself. Stations are lent out, so calls from several threads share nothing."""

import ctypes
import struct
from typing import TYPE_CHECKING, Any

import numpy as np

from ..memory.buffer import Buffer
from ..memory.pool import allocate
from .driver import check

if TYPE_CHECKING:
    from .place import CudaPlace

_LAUNCH = struct.Struct("qQQQQQI0Q")
"""`Launch` in prelude.cuh."""
_CONTROL_BYTES = 16
_MAILBOX_BYTES = _ARGUMENT_BYTES = 4096
_RESULT_OFFSET = 16
_LAST_EPOCH = 2**22 - 1
"""What fits above the payload of a slot's word."""
_MOST_SCRATCH_KEPT = 4 << 20
_BYTE = np.dtype(np.uint8)


class Station:
    """Its place's context must be current while it is used."""

    def __init__(self, place: "CudaPlace") -> None:
        api = self.api = place.api
        self.place = place
        self.stream = check(api.cuStreamCreate(api.CUstream_flags.CU_STREAM_NON_BLOCKING), "creating a stream")
        self.events = [check(api.cuEventCreate(0), "creating an event") for _ in range(2)]
        self._mailbox = allocate(place, (_MAILBOX_BYTES,), _BYTE, "host")
        self._mail = self._mailbox.as_numpy().data
        self._status = ctypes.c_int.from_address(self._mailbox.address)
        self._status.value = 0
        self._arguments = (ctypes.c_char * _ARGUMENT_BYTES)()
        self._pointers = (ctypes.c_void_p * 1)(ctypes.addressof(self._arguments))
        self._scratch: Buffer | None = None
        self._epoch = 0

    def _scratch_address(self, slot_bytes: int, stream: Any) -> int:
        needed = _CONTROL_BYTES + slot_bytes
        if self._scratch is None or self._scratch.size < needed or self._epoch == _LAST_EPOCH:
            self._scratch = None
            scratch = allocate(
                self.place, (needed if needed > _MOST_SCRATCH_KEPT else 1 << needed.bit_length(),), _BYTE
            )
            check(self.api.cuMemsetD8Async(scratch.address, 0, scratch.size, stream), "clearing memory")
            self._scratch, self._epoch = scratch, 0
        self._epoch += 1
        return self._scratch.address

    def launch(
        self,
        function: Any,
        grid: tuple[int, int, int],
        stream: Any,
        job: bytes,
        size: int,
        slot_bytes: int,
        timed: bool,
    ) -> int:
        """Run a kernel on (blocks, threads, shared bytes) to its end. Return the number of its failure, or 0."""
        api, mailbox, scratch = self.api, self._mailbox.address, self._scratch_address(slot_bytes, stream)
        header = _LAUNCH.pack(
            size, scratch, scratch + 4, scratch + _CONTROL_BYTES, mailbox, mailbox + _RESULT_OFFSET, self._epoch
        )
        self._arguments.raw = header + job
        blocks, threads, shared = grid
        try:
            if timed:
                check(api.cuEventRecord(self.events[0], stream), "timing a kernel")
            arguments = ctypes.addressof(self._pointers)
            check(api.cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, shared, stream, arguments, 0), "launching")
            if timed:
                check(api.cuEventRecord(self.events[1], stream), "timing a kernel")
        finally:
            # Even when interrupted: the operands must outlive the kernel.
            outcome = api.cuStreamSynchronize(stream)
            status = self._status.value
            if status or slot_bytes > _MOST_SCRATCH_KEPT:
                self._status.value, self._scratch = 0, None
        check(outcome, "running a kernel")
        return status

    def seconds(self) -> float:
        return float(check(self.api.cuEventElapsedTime(*self.events), "timing a kernel")) / 1e3

    def result(self, packing: struct.Struct) -> tuple[Any, ...]:
        return packing.unpack_from(self._mail, _RESULT_OFFSET)
