"""What one launch or copy needs to itself. Stations are lent out, so calls from several threads share nothing."""

import ctypes
import struct
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...memory.buffer import Buffer
from ...memory.pool import allocate
from ...support import tracing
from . import driver, waiting
from .driver import check, require
from .waiting import handle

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
    configuration: tuple[Any, ...]
    """What cuLaunchKernel takes before the stream."""
    stream: ctypes.c_void_p
    size: int
    slot_bytes: int
    result: struct.Struct


class Station:
    """Its place's context must be current while it is used."""

    def __init__(self, place: "CudaPlace") -> None:
        api = self.api = place.api
        self.place, self._library = place, driver.library()
        self.stream = check(api.cuStreamCreate(api.CUstream_flags.CU_STREAM_NON_BLOCKING), "creating a stream")
        untimed = api.CUevent_flags.CU_EVENT_DISABLE_TIMING
        self.marker = handle(check(api.cuEventCreate(untimed), "creating an event"))
        self._timers = [handle(check(api.cuEventCreate(0), "creating an event")) for _ in range(2)]
        self._mailbox = allocate(place, (_MAILBOX_BYTES,), _BYTE, "host")
        self._mail = self._mailbox.as_numpy().data
        self._status = ctypes.c_int.from_address(self._mailbox.address)
        self._status.value = 0
        self._arguments = (ctypes.c_char * _ARGUMENT_BYTES)()
        self._pointers = (ctypes.c_void_p * 1)(ctypes.addressof(self._arguments))
        self._scratch: Buffer | None = None
        self._addresses: tuple[int, ...] = ()
        self._room = -1
        self._epoch = 0

    def _renew_scratch(self, slot_bytes: int) -> None:
        self._drop_scratch()
        needed = _CONTROL_BYTES + slot_bytes
        try:
            scratch = allocate(
                self.place, (needed if needed > _MOST_SCRATCH_KEPT else 1 << needed.bit_length(),), _BYTE
            )
        except MemoryError:
            self.place.stations.append(self)
            raise
        first, mailbox = scratch.address, self._mailbox.address
        self._addresses = first, first + 4, first + _CONTROL_BYTES, mailbox, mailbox + _RESULT_OFFSET
        self._scratch, self._room, self._epoch = scratch, scratch.size - _CONTROL_BYTES, 0

    def _drop_scratch(self) -> None:
        self._status.value, self._scratch, self._room = 0, None, -1

    def run(self, launch: Launch, job: bytes) -> tuple[int, tuple[Any, ...]]:
        """Run a kernel to its end, and go back to the place. Return the number of its failure or 0, and its result."""
        name, configuration, stream, size, slot_bytes, result = launch
        if slot_bytes > self._room or self._epoch == _LAST_EPOCH:
            self._renew_scratch(slot_bytes)
        self._epoch += 1
        self._arguments.raw = _LAUNCH.pack(size, *self._addresses, self._epoch) + job
        library, is_timed = self._library, tracing.listeners()
        try:
            if is_timed:
                library.cuEventRecord(self._timers[0], stream)
            if self._epoch == 1:
                clearing = self._addresses[0], 0, _CONTROL_BYTES + self._room, stream.value or 0
                check(self.api.cuMemsetD8Async(*clearing), "clearing memory")
            require(library.cuLaunchKernel(*configuration, stream, self._pointers, None), "launching")
            if is_timed:
                library.cuEventRecord(self._timers[1], stream)
            require(waiting.for_stream(stream, self.marker), "running a kernel")
        except BaseException as error:
            self._abandon(stream, error)
            raise
        if is_timed:
            milliseconds = check(self.api.cuEventElapsedTime(*(each.value for each in self._timers)), "timing a kernel")
            tracing.record_kernel(name, self.place.device, milliseconds / 1e3)
        status, parts = self._status.value, result.unpack_from(self._mail, _RESULT_OFFSET)
        if status or slot_bytes > _MOST_SCRATCH_KEPT:
            self._drop_scratch()
        self.place.stations.append(self)
        return status, parts

    def _abandon(self, stream: ctypes.c_void_p, error: BaseException) -> None:
        """A kernel cannot be stopped. One that does not end soon keeps its operands, and its place waits for it."""
        self._library.cuEventRecord(self.marker, stream)
        self.place.abandoned[self] = error
        self.outlast(_GRACE_SECONDS)

    def outlast(self, seconds: float | None = None) -> None:
        """Wait for an abandoned kernel to end, and then go back to the place."""
        has_ended = waiting.for_event(self.marker, seconds) != waiting.NOT_READY
        if has_ended and self.place.abandoned.pop(self, None) is not None:
            self._drop_scratch()
            self.place.stations.append(self)
