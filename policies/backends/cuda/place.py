"""One CUDA context: its memory, and copies to, from and within it."""

import ctypes
import dataclasses
import functools
import sys
from collections.abc import Callable
from typing import Any

from ...memory import dlpack
from ...memory.buffer import Buffer
from ...memory.device_place import DevicePlace
from ...memory.place import Device
from ...memory.transfer import PeerRefusedError
from ...support.caches import Table
from ...support.errors import DeviceError
from . import driver, waiting
from .driver import check, require
from .tuning import Limits
from .waiting import Event

LEGACY_STREAM, PER_THREAD_STREAM = 1, 2
_LEGACY_HANDLE = waiting.handle(LEGACY_STREAM)
_OneWord = ctypes.c_uint64 * 1
_PEER_ALREADY_ENABLED = 704
_PEER_REFUSALS = ("PEER_ACCESS_UNSUPPORTED", "PEER_ACCESS_NOT_ENABLED", "NOT_SUPPORTED", "NOT_PERMITTED")


def _fields_of(dtype: Any) -> list[Any]:
    try:
        return dtype.descr
    except ValueError:  # Fields that overlap or are out of order have no such description.
        return [("", dtype.str)]


@dataclasses.dataclass(frozen=True)
class MarkedWork:
    """A wait for what was on a stream. By then the stream may be gone, or another thread's, so it is on an event."""

    event: Event

    def __call__(self) -> None:
        require(waiting.for_event(self.event), "waiting for a stream")


class CudaPlace(DevicePlace):
    """As a context manager it makes its context current, and then restores the caller's."""

    wants_pinned = True

    def __init__(self, device: Device, name: str, handle: Any, locate: Callable[[int], Any]) -> None:
        """`locate` gives an address's place and kind of memory, or None."""
        super().__init__(device, name, ("cuda", int(handle), name))
        self.api, self.handle, self.ordinal = driver.api(), handle, device._native
        self.shares_during_kernels = bool(driver.attribute_of(self.ordinal, "CONCURRENT_MANAGED_ACCESS"))
        self._library, self._address = driver.library(), int(handle)
        self.kernels: dict[Any, Any] = Table()
        self.plans: dict[Any, Any] = {}
        self._locate, self._get_current = locate, driver.library(holds_interpreter=True).cuCtxGetCurrent
        self._idle_copiers: list[int] = []
        self._idle_events: tuple[list[Any], list[Any]] = [], []
        """Without timing, and with."""

    def __enter__(self) -> None:
        require(self._library.cuCtxPushCurrent_v2(ctypes.c_void_p(self._address)), "entering a context")

    def __exit__(self, *error: object) -> None:
        self._library.cuCtxPopCurrent_v2(None)

    def is_current(self) -> bool:
        self._get_current(current := _OneWord())
        return current[0] == self._address

    def new_stream(self) -> int:
        with self:
            return int(
                check(self.api.cuStreamCreate(self.api.CUstream_flags.CU_STREAM_NON_BLOCKING), "creating a stream")
            )

    def new_event(self, is_timed: bool = False) -> Event:
        idle = self._idle_events[is_timed]
        try:
            return Event(idle.pop(), idle)
        except IndexError:
            flags = 0 if is_timed else self.api.CUevent_flags.CU_EVENT_DISABLE_TIMING
            with self:
                return Event(waiting.handle(check(self.api.cuEventCreate(flags), "creating an event")), idle)

    @functools.cached_property
    def limits(self) -> Limits:
        value_of = functools.partial(driver.attribute_of, self.ordinal)
        of_one_block = value_of("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN") + value_of("RESERVED_SHARED_MEMORY_PER_BLOCK")
        return Limits(
            driver.architecture_of(self.ordinal),
            value_of("MULTIPROCESSOR_COUNT"),
            min(value_of("MAX_SHARED_MEMORY_PER_MULTIPROCESSOR"), of_one_block),
            value_of("MAX_THREADS_PER_MULTIPROCESSOR"),
            value_of("L2_CACHE_SIZE"),
        )

    def _is_pinned(self, kind: str) -> bool:
        """The host may use a view of shared memory at any time, so where managed memory forbids that, it is pinned."""
        return kind == "host" or (kind == "shared" and not self.shares_during_kernels)

    def allocate(self, nbytes: int, kind: str) -> tuple[int, Any]:
        api = self.api
        with self:
            if kind == "device":
                outcome = api.cuMemAlloc(nbytes)
            elif self._is_pinned(kind):
                outcome = api.cuMemHostAlloc(nbytes, api.CU_MEMHOSTALLOC_PORTABLE | api.CU_MEMHOSTALLOC_DEVICEMAP)
            elif nbytes > api.cuMemGetInfo()[1]:
                raise MemoryError  # The driver would overcommit, and thrash.
            else:
                outcome = api.cuMemAllocManaged(nbytes, api.CUmemAttach_flags.CU_MEM_ATTACH_GLOBAL)
        address = int(check(outcome, "allocating"))
        return address, address

    def free(self, handle: Any, kind: str) -> None:
        with self:
            check((self.api.cuMemFreeHost if self._is_pinned(kind) else self.api.cuMemFree)(handle), "freeing")

    def allocate_for_mailboxes(self, nbytes: int) -> tuple[int, int]:
        return self.allocate(nbytes, "device")[0], self.allocate(nbytes, "host")[0]

    def clear_mailboxes(self, address: int, host_address: int, nbytes: int) -> None:
        super().clear_mailboxes(address, host_address, nbytes)
        self._finish("filling memory", self.api.cuMemsetD8Async, address, 0, nbytes)

    def _finish(self, doing: str, enqueue: Any, *arguments: Any) -> None:
        """Run a stream operation on a stream of its own, so that it overlaps other threads' work."""
        try:
            stream = self._idle_copiers.pop()
        except IndexError:
            stream = self.new_stream()
        with self:
            try:
                check(enqueue(*arguments, stream), doing)
            finally:
                outcome = self.api.cuStreamSynchronize(stream)
                self._idle_copiers.append(stream)
            check(outcome, doing)

    def copy(self, source: Buffer, target: Buffer) -> None:
        self._finish("copying", self.api.cuMemcpyAsync, target.address, source.address, source.nbytes)

    def fill(self, target: Buffer, byte: int) -> None:
        if target.kind == "host":
            ctypes.memset(target.address, byte, target.nbytes)
        else:
            self._finish("filling memory", self.api.cuMemsetD8Async, target.address, byte, target.nbytes)

    def recognises(self, address: int) -> bool:
        found = self._locate(address)
        return found is not None and found[0] is self

    def kind_at(self, address: int, nbytes: int) -> str | None:
        found = self._locate(address)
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
            waiting.for_stream(waiting.handle(stream), self.new_event, "waiting for a stream")

    def wait_for_default_stream(self) -> None:
        """It is never destroyed, and is the same in every thread, so its work need not be marked ahead of time."""
        if not self.is_current() or self._library.cuStreamQuery(_LEGACY_HANDLE):
            self.wait_for_stream(LEGACY_STREAM)

    def work_on(self, stream: int) -> MarkedWork | None:
        """Return a wait for what is on a stream now, or None if it is idle."""
        library, handle = self._library, waiting.handle(stream)
        with self:
            if (status := library.cuStreamQuery(handle)) == waiting.NOT_READY:
                if not library.cuEventRecord((event := self.new_event()).handle, handle):
                    return MarkedWork(event)
                status = library.cuStreamSynchronize(handle)  # The stream is another context's.
        require(status, "asking about a stream")
        return None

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
