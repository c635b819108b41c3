"""A CUDA stream: launches, events and graphs."""

import ctypes
import functools
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ...compiler import ir
from ...compiler.types import POINTER
from ...execution.call import Work
from ...execution.stream import MOST_BYTES_KEPT, Stream
from ...memory.buffer import NDArray, address_of
from ...memory.pool import allocate
from ...support import settings, tracing
from . import driver, waiting
from .driver import check, require
from .place import LEGACY_STREAM, CudaPlace, MarkedWork
from .waiting import NOT_READY, Event

T = TypeVar("T")
CONFIGURATION_PARTS = (*["uint32"] * 7, POINTER, POINTER, "uint64")
"""The driver's `CUlaunchConfig`, which is packed in one go with the kernel's arguments."""
_CONFIGURATION_BYTES = ir.packing(CONFIGURATION_PARTS).size
BYTES_BEFORE_SLOTS = 16
"""For the count of finished blocks."""
_LAST_EPOCH = 2**22 - 1
"""What fits above the payload of a slot's word."""


class NativeStream:
    """A CUDA stream that a policy has made. CuPy, PyTorch and cuda-core take it by `ptr` or `__cuda_stream__`."""

    def __init__(self, place: CudaPlace) -> None:
        self.ptr = self.handle = self.cuda_stream = place.new_stream()
        self._place = place
        weakref.finalize(self, _destroy, place, place.api.cuStreamDestroy, self.ptr).atexit = False

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.ptr

    def __int__(self) -> int:
        return self.ptr

    def synchronize(self) -> None:
        self._place.wait_for_stream(self.ptr)

    def __repr__(self) -> str:
        return f"<CUDA stream {self.ptr:#x} on {self._place}>"


def _destroy(place: CudaPlace, destroy: Callable[[Any], Any], handle: Any) -> None:
    if not place.is_inherited:
        destroy(handle)


class _Slots:
    """Where a kernel's blocks leave values for each other (slots.cuh). Each launch has an epoch of its own there."""

    def __init__(self, place: CudaPlace, nbytes: int) -> None:
        needed = BYTES_BEFORE_SLOTS + nbytes
        self.is_kept = needed <= MOST_BYTES_KEPT and not settings.memory_limit()
        self.memory = allocate(place, (1 << (needed - 1).bit_length() if self.is_kept else needed,), np.dtype(np.uint8))
        self.address, self.room = self.memory.address + BYTES_BEFORE_SLOTS, self.memory.size - BYTES_BEFORE_SLOTS
        self.epoch = 0


class CudaStream(Stream):
    place: CudaPlace
    is_synchronous = False

    def __init__(self, place: CudaPlace, native: Any = None, number: int | None = None) -> None:
        super().__init__(place, native is not None)
        self.native = NativeStream(place) if native is None else native
        self._number = self.native.ptr if number is None else number
        self._handle, self._library = waiting.handle(self._number), driver.library()
        self._launch, self._record, self._is_current = (
            self._library.cuLaunchKernelEx,
            self._library.cuEventRecord,
            place.is_current,
        )
        self._packed = (ctypes.c_char * (_CONFIGURATION_BYTES + driver.MOST_ARGUMENT_BYTES))()
        self._pointers = (ctypes.c_void_p * 1)(ctypes.addressof(self._packed) + _CONFIGURATION_BYTES)
        self.own_work = (None, self._number, *[0, place.wait_for_default_stream] * (self._number == LEGACY_STREAM))
        self._slots: _Slots | None = None
        self._wait_for_all = functools.partial(waiting.for_stream, self._handle, place.new_event, "running a kernel")

    def within(self, function: Callable[..., T], *arguments: Any) -> T:
        if self._is_current():
            return function(*arguments)
        with self.place:
            return function(*arguments)

    def launch(self, kernel: Any, blocks: int, shared_bytes: int, slot_bytes: int, *words: Any) -> None:
        address = epoch = 0
        if slot_bytes:
            slots = self._slots
            if slots is None or slot_bytes > slots.room or slots.epoch == _LAST_EPOCH:
                slots = self._new_slots(slot_bytes)
            if not slots.is_kept:
                self.in_use.append(slots)
            address, slots.epoch = slots.address, (epoch := slots.epoch + 1)
        packed = self._packed
        kernel.pack_into(
            packed, 0, blocks, 1, 1, kernel.threads, 1, 1, shared_bytes, self._number, 0, 0, address, epoch, *words
        )
        traces = tracing.listeners()
        began = traces and self._timer()
        if status := self._launch(packed, kernel.function, self._pointers, None):
            require(status, "launching")
        if traces:
            self.in_use.append(functools.partial(self._report, traces, kernel.name, began, self._timer()))

    def _new_slots(self, nbytes: int) -> _Slots:
        self.in_use.append(self._slots)
        self._slots = None
        slots = _Slots(self.place, nbytes)
        self.clear(slots.memory.address, slots.memory.size)
        self._slots, self.has_large_memory = slots, self.has_large_memory or not slots.is_kept
        return slots

    def release_large_memory(self) -> None:
        super().release_large_memory()
        if (slots := self._slots) is not None and not slots.is_kept:
            self._slots = None

    def _timer(self) -> Event:
        event = self.place.new_event(is_timed=True)
        self._library.cuEventRecord(event.handle, self._handle)
        return event

    def _report(self, traces: Any, name: str, began: Any, ended: Event) -> None:
        status, milliseconds = self.place.api.cuEventElapsedTime(began.handle.value, ended.handle.value)
        if not status:
            tracing.record_kernel(name, self.place.device, milliseconds / 1e3, traces)

    def clear(self, address: int, nbytes: int) -> None:
        arguments = ctypes.c_uint64(address), 0, ctypes.c_size_t(nbytes), self._handle
        require(self._library.cuMemsetD8Async(*arguments), "clearing memory")

    def upload(self, address: int, table: NDArray) -> None:
        check(self.place.api.cuMemcpyAsync(address, address_of(table), table.nbytes, self._number), "copying")

    def mark(self) -> Event:
        event = self.place.new_event()
        if status := self._record(event.handle, self._handle):
            require(status, "marking a stream")
        return event

    def follow(self, event: Event) -> None:
        require(self._library.cuStreamWaitEvent(self._handle, event.handle, 0), "ordering two streams")

    def follow_owner(self, pending: Any) -> bool:
        """A plan gives the stream of a CuPy or PyTorch array by its handle."""
        if type(pending) is MarkedWork:
            self.within(self.follow, pending.event)
            return True
        if type(pending) is not int and pending != self.place.wait_for_default_stream:
            return False
        if (other := (type(pending) is int and pending) or LEGACY_STREAM) != self._number:
            self.within(self._follow_stream, other)
        return True

    def _follow_stream(self, other: int) -> None:
        if self._library.cuStreamQuery(waiting.handle(other)) and (work := self.place.work_on(other)) is not None:
            self.follow(work.event)

    def wait_for_event(self, event: Event, seconds: float | None) -> bool:
        if (status := waiting.for_event(event, seconds)) != NOT_READY:
            require(status, "running a kernel")
        return status != NOT_READY

    def finish_in_background(self) -> None:
        """While any thread captures a graph, a look at an event would spoil that, unless the looker is exempt."""
        api = self.place.api
        api.cuThreadExchangeStreamCaptureMode(api.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
        self.finish_ended()

    def end_of_blocking_call(self, work: Work) -> Callable[[], Any]:
        return self._wait_for_all

    def wait_for_native(self) -> None:
        self.place.check_usable()
        self.place.wait_for_stream(self._number)

    def repeater(self, enqueue: Callable[[Any], None]) -> Callable[[int], None]:
        """The steps become a graph. That freezes their epochs, so it has slots of its own, and clears them first."""
        api, capturing = self.place.api, CudaStream(self.place)
        check(
            api.cuStreamBeginCapture(capturing._number, api.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED),
            "recording",
        )
        try:
            enqueue(capturing)
        finally:
            outcome = api.cuStreamEndCapture(capturing._number)
        graph = check(outcome, "recording")
        try:
            executable = check(api.cuGraphInstantiate(graph, 0), "making a graph")
        finally:
            api.cuGraphDestroy(graph)
        weakref.finalize(capturing, _destroy, self.place, api.cuGraphExecDestroy, executable).atexit = False
        handle, launch = waiting.handle(executable), self._library.cuGraphLaunch

        def repeat(times: int) -> None:
            self.in_use.append(capturing)
            for _ in range(times):
                if status := launch(handle, self._handle):
                    require(status, "launching a graph")

        return repeat
