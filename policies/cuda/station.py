"""What one launch or copy needs to itself. Stations are lent out, so calls from several threads share nothing."""

import ctypes
import struct
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import tracing
from ..memory.buffer import Buffer
from ..memory.pool import allocate
from . import waiting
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
_GRACE_SECONDS = 0.25
_BYTE = np.dtype(np.uint8)


class Launch(NamedTuple):
    """All of a launch but its arguments."""

    name: str
    function: Any
    blocks: int
    threads: int
    shared_bytes: int
    stream: Any
    size: int
    slot_bytes: int
    result: struct.Struct


class Station:
    """Its place's context must be current while it is used."""

    def __init__(self, place: "CudaPlace") -> None:
        api = self.api = place.api
        self.place = place
        self.stream = check(api.cuStreamCreate(api.CUstream_flags.CU_STREAM_NON_BLOCKING), "creating a stream")
        self.marker = check(api.cuEventCreate(api.CUevent_flags.CU_EVENT_DISABLE_TIMING), "creating an event")
        self._timers = [check(api.cuEventCreate(0), "creating an event") for _ in range(2)]
        self._mailbox = allocate(place, (_MAILBOX_BYTES,), _BYTE, "host")
        self._mail = self._mailbox.as_numpy().data
        self._status = ctypes.c_int.from_address(self._mailbox.address)
        self._status.value = 0
        self._arguments = (ctypes.c_char * _ARGUMENT_BYTES)()
        self._pointers = (ctypes.c_void_p * 1)(ctypes.addressof(self._arguments))
        self._parameters = ctypes.addressof(self._pointers)
        self._scratch: Buffer | None = None
        self._addresses: tuple[int, ...] = ()
        self._room = -1
        self._epoch = 0

    def _renew_scratch(self, slot_bytes: int, stream: Any) -> None:
        self._drop_scratch()
        needed = _CONTROL_BYTES + slot_bytes
        try:
            scratch = allocate(
                self.place, (needed if needed > _MOST_SCRATCH_KEPT else 1 << needed.bit_length(),), _BYTE
            )
        except MemoryError:
            self.place.stations.append(self)
            raise
        check(self.api.cuMemsetD8Async(scratch.address, 0, scratch.size, stream), "clearing memory")
        first, mailbox = scratch.address, self._mailbox.address
        self._addresses = first, first + 4, first + _CONTROL_BYTES, mailbox, mailbox + _RESULT_OFFSET
        self._scratch, self._room, self._epoch = scratch, scratch.size - _CONTROL_BYTES, 0

    def _drop_scratch(self) -> None:
        self._status.value, self._scratch, self._room = 0, None, -1

    def run(self, launch: Launch, job: bytes) -> tuple[int, tuple[Any, ...]]:
        """Run a kernel to its end, and go back to the place. Return the number of its failure or 0, and its result."""
        name, function, blocks, threads, shared_bytes, stream, size, slot_bytes, result = launch
        if slot_bytes > self._room or self._epoch == _LAST_EPOCH:
            self._renew_scratch(slot_bytes, stream)
        self._epoch += 1
        self._arguments.raw = _LAUNCH.pack(size, *self._addresses, self._epoch) + job
        api, is_timed = self.api, tracing.listeners()
        try:
            if is_timed:
                check(api.cuEventRecord(self._timers[0], stream), "timing a kernel")
            outcome = api.cuLaunchKernel(
                function, blocks, 1, 1, threads, 1, 1, shared_bytes, stream, self._parameters, 0
            )
            check(outcome, "launching")
            if is_timed:
                check(api.cuEventRecord(self._timers[1], stream), "timing a kernel")
            check(waiting.for_stream(api, stream, self.marker), "running a kernel")
        except BaseException as error:
            self._abandon(stream, error)
            raise
        if is_timed:
            milliseconds = check(api.cuEventElapsedTime(*self._timers), "timing a kernel")
            tracing.record_kernel(name, self.place.device, milliseconds / 1e3)
        status, parts = self._status.value, result.unpack_from(self._mail, _RESULT_OFFSET)
        if status or slot_bytes > _MOST_SCRATCH_KEPT:
            self._drop_scratch()
        self.place.stations.append(self)
        return status, parts

    def _abandon(self, stream: Any, error: BaseException) -> None:
        """A kernel cannot be stopped. One that does not end soon keeps its operands, and its place waits for it."""
        self.api.cuEventRecord(self.marker, stream)
        self.place.abandoned[self] = error
        self.outlast(_GRACE_SECONDS)

    def outlast(self, seconds: float | None = None) -> None:
        """Wait for an abandoned kernel to end, and then go back to the place."""
        has_ended = waiting.for_event(self.api, self.marker, seconds)[0] != waiting.NOT_READY
        if has_ended and self.place.abandoned.pop(self, None) is not None:
            self._drop_scratch()
            self.place.stations.append(self)
