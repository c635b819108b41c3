"""One CUDA context: its memory, and copies to, from and within it."""

import ctypes
import functools
import sys
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ...memory import dlpack
from ...memory.buffer import Buffer
from ...memory.place import Device, DevicePlace
from ...memory.transfer import PeerRefusedError
from ...support.errors import DeviceError
from . import driver, waiting
from .driver import check, require
from .station import Station
from .tuning import Limits

if TYPE_CHECKING:
    from .queue import CudaQueue

LEGACY_STREAM, PER_THREAD_STREAM = 1, 2
_LEGACY_HANDLE = waiting.handle(LEGACY_STREAM)
_PEER_ALREADY_ENABLED = 704
_PEER_REFUSALS = ("PEER_ACCESS_UNSUPPORTED", "PEER_ACCESS_NOT_ENABLED", "NOT_SUPPORTED", "NOT_PERMITTED")


def _fields_of(dtype: Any) -> list[Any]:
    try:
        return dtype.descr
    except ValueError:  # Fields that overlap or are out of order have no such description.
        return [("", dtype.str)]


class CudaPlace(DevicePlace):
    """As a context manager it makes its context current, and then restores the caller's."""

    wants_pinned = True

    def __init__(self, device: Device, name: str, handle: Any) -> None:
        super().__init__(device, name, ("cuda", int(handle), name))
        self.api, self.handle, self.ordinal = driver.api(), handle, device._native
        self._library, self._address = driver.library(), int(handle)
        self.kernels: dict[Any, Any] = {}
        self.stations: list[Station] = []
        self.abandoned: dict[Station, BaseException] = {}
        """Where an interrupted call has left a kernel running, and the interrupt, whose frames hold the operands."""

    def __enter__(self) -> None:
        check(self.api.cuCtxPushCurrent(self.handle), "entering a context")

    def __exit__(self, *error: object) -> None:
        self.api.cuCtxPopCurrent()

    def is_current(self) -> bool:
        current = ctypes.c_void_p()
        self._library.cuCtxGetCurrent(ctypes.byref(current))
        return current.value == self._address

    def check_usable(self) -> None:
        if self.is_inherited or self.abandoned:
            super().check_usable()
            self._outlast_abandoned()

    def _outlast_abandoned(self) -> None:
        while self.abandoned:
            with self:
                for station in list(self.abandoned):
                    station.outlast()

    def borrow_station(self) -> Station:
        """The borrower appends it to `stations` when done."""
        if self.abandoned:
            self._outlast_abandoned()
        try:
            return self.stations.pop()
        except IndexError:
            return Station(self)

    @functools.cached_property
    def limits(self) -> Limits:
        names = ("COMPUTE_CAPABILITY_MAJOR", "COMPUTE_CAPABILITY_MINOR", "MULTIPROCESSOR_COUNT")
        major, minor, *others = (
            check(self.api.cuDeviceGetAttribute(attribute, self.ordinal), "describing a device")
            for name in (
                *names,
                "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR",
                "MAX_THREADS_PER_MULTIPROCESSOR",
                "L2_CACHE_SIZE",
            )
            for attribute in [getattr(self.api.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")]
        )
        return Limits(10 * major + minor, *others)

    @functools.cached_property
    def queue(self) -> "CudaQueue":
        from .queue import CudaQueue

        return CudaQueue(self)

    def allocate(self, nbytes: int, kind: str) -> tuple[int, Any]:
        api = self.api
        with self:
            if kind == "device":
                outcome = api.cuMemAlloc(nbytes)
            elif kind == "host":
                outcome = api.cuMemHostAlloc(nbytes, api.CU_MEMHOSTALLOC_PORTABLE | api.CU_MEMHOSTALLOC_DEVICEMAP)
            elif nbytes > api.cuMemGetInfo()[1]:
                raise MemoryError  # The driver would overcommit, and thrash.
            else:
                outcome = api.cuMemAllocManaged(nbytes, api.CUmemAttach_flags.CU_MEM_ATTACH_GLOBAL)
        address = int(check(outcome, "allocating"))
        return address, address

    def free(self, handle: Any, kind: str) -> None:
        with self:
            check((self.api.cuMemFreeHost if kind == "host" else self.api.cuMemFree)(handle), "freeing")

    def _finish(self, doing: str, enqueue: Any, *arguments: Any) -> None:
        """Run a stream operation on a stream of its own, so that it overlaps other threads' work."""
        with self:
            station = self.borrow_station()
            try:
                check(enqueue(*arguments, station.stream), doing)
            finally:
                outcome = self.api.cuStreamSynchronize(station.stream)
                self.stations.append(station)
            check(outcome, doing)

    def copy(self, source: Buffer, target: Buffer) -> None:
        self._finish("copying", self.api.cuMemcpyAsync, target.address, source.address, source.nbytes)

    def fill(self, target: Buffer, byte: int) -> None:
        if target.kind == "host":  # Without a station, since making one allocates such memory.
            ctypes.memset(target.address, byte, target.nbytes)
        else:
            self._finish("filling memory", self.api.cuMemsetD8Async, target.address, byte, target.nbytes)

    def recognises(self, address: int) -> bool:
        from .runtime import place_of_address

        found = place_of_address(address)
        return found is not None and found[0] is self

    def kind_at(self, address: int, nbytes: int) -> str | None:
        from .runtime import place_of_address

        found = place_of_address(address)
        return found[1] if found and found[0] is self and self.recognises(address + nbytes - 1) else None

    def enable_peer(self, source: DevicePlace) -> str | None:
        assert isinstance(source, CudaPlace)
        if source.ordinal == self.ordinal:
            return None
        if not check(self.api.cuDeviceCanAccessPeer(self.ordinal, source.ordinal), "asking about peer access"):
            return f"{self} has no peer access to {source}"
        with self:
            (status,) = self.api.cuCtxEnablePeerAccess(source.handle, 0)
        return None if status in (0, _PEER_ALREADY_ENABLED) else f"peer access could not be enabled ({status.name})"

    def copy_from_peer(self, source: Buffer, target: Buffer) -> None:
        assert isinstance(source.place, CudaPlace)
        ends = (target.address, self.handle, source.address, source.place.handle)
        try:
            self._finish("copying from a peer", self.api.cuMemcpyPeerAsync, *ends, source.nbytes)
        except DeviceError as error:
            if any(refusal in str(error) for refusal in _PEER_REFUSALS):
                raise PeerRefusedError(str(error)) from error
            raise

    def wait_for_stream(self, stream: int) -> None:
        with self:
            station = self.borrow_station()
            try:
                require(waiting.for_stream(waiting.handle(stream), station.marker), "waiting for a stream")
            finally:
                self.stations.append(station)

    def wait_for_default_stream(self) -> None:
        """It is never destroyed, and is the same in every thread, so its work need not be marked ahead of time."""
        if not self.is_current() or self._library.cuStreamQuery(_LEGACY_HANDLE):
            self.wait_for_stream(LEGACY_STREAM)

    def work_on(self, stream: int) -> Callable[[], None] | None:
        """Return a wait for what is on a stream now, or None if it is idle.

        The wait is on an event, because by then the stream may be gone, or mean another thread's.
        """
        api = self.api
        with self:
            outcome = api.cuStreamQuery(stream)
            if outcome[0] != waiting.NOT_READY:
                check(outcome, "asking about a stream")
                return None
            event = check(api.cuEventCreate(api.CUevent_flags.CU_EVENT_DISABLE_TIMING), "creating an event")

            def wait() -> None:
                with self:
                    require(waiting.for_event(waiting.handle(event)), "waiting for a stream")

            weakref.finalize(wait, self._destroy_event, event).atexit = False
            if api.cuEventRecord(event, stream)[0]:  # The stream is another context's.
                check(api.cuStreamSynchronize(stream), "waiting for a stream")
        return wait

    def _destroy_event(self, event: Any) -> None:
        if not self.is_inherited:
            self.api.cuEventDestroy(event)

    def borrowers_work(self) -> list[Callable[[], None]]:
        streams = {LEGACY_STREAM}
        if (cupy := sys.modules.get("cupy")) is not None:
            streams.add(cupy.cuda.get_current_stream(self.ordinal).ptr or LEGACY_STREAM)
        if (torch := sys.modules.get("torch")) is not None and torch.cuda.is_initialized():
            streams.add(torch.cuda.current_stream(self.ordinal).cuda_stream or LEGACY_STREAM)
        return [wait for wait in map(self.work_on, streams) if wait is not None]

    def wait_for_other_libraries(self) -> None:
        with self:
            check(self.api.cuCtxSynchronize(), "waiting for other libraries")

    def interface(self, buffer: Buffer) -> dict[str, Any]:
        return {
            "version": 3,
            "shape": buffer.shape,
            "typestr": buffer.dtype.str,
            "descr": _fields_of(buffer.dtype),
            "data": (buffer.address if buffer.size else 0, not buffer.writable),
            "strides": None if buffer.is_dense else buffer.strides,
            "stream": None,
        }

    def dlpack_device(self, kind: str) -> tuple[int, int]:
        if kind == "host":
            return dlpack.CUDA_HOST, 0
        return dlpack.CUDA if kind == "device" else dlpack.CUDA_MANAGED, self.ordinal
