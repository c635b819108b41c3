"""One SYCL device within one context: its memory, and copies to, from and within it."""

import contextlib
import ctypes
import functools
import mmap
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...memory import dlpack
from ...memory.buffer import Buffer
from ...memory.device_place import DevicePlace
from ...memory.place import HOST, Device
from ...memory.transfer import CHUNK_BYTES, PeerRefusedError
from ...support.caches import Table
from ...support.errors import DeviceError
from .traits import Traits, traits_of
from .waiting import wait_for_queue, work_on

_BYTE = np.dtype(np.uint8)
_HUGE_PAGE = 2 << 20


class _Bytes:
    def __init__(self, address: int, nbytes: int, syclobj: Any) -> None:
        self.__sycl_usm_array_interface__ = {
            **{"version": 1, "data": (address, False), "shape": (nbytes,)},
            **{"strides": None, "typestr": "|u1", "syclobj": syclobj},
        }


class SyclPlace(DevicePlace):
    def __init__(self, dpctl: Any, device: Device, name: str, context: Any, traits: Traits | None = None) -> None:
        super().__init__(device, name, context)
        self.dpctl, self.traits = dpctl, traits or traits_of(device._native)
        self.has_float64 = self.traits.has_float64
        self.largest_allocation = device._native.max_mem_alloc_size
        self.wants_pinned = device.kind == "gpu"
        self.kernels: dict[Any, Any] = Table()
        self.built: dict[Any, Any] = {}
        self.spare_queues: list[Any] = []
        self.plans: dict[Any, Any] = {}
        self._slabs: list[Any] = []
        self._status_words: dict[int, Any] = {}
        self.handle = self._in_order_queue()
        """Names the device and the context to dpctl, which takes a queue for that. Nothing is submitted to it."""
        self._idle_copiers: list[Any] = []

    def _in_order_queue(self) -> Any:
        return self.dpctl.SyclQueue(self.context, self.device._native, property="in_order")

    @contextlib.contextmanager
    def _copier(self) -> Iterator[Any]:
        """Lend a queue to one copy, so that different threads' overlap.

        One out-of-order queue would not do: Intel's CPU runtime can deadlock when several threads wait on that.
        """
        try:
            queue = self._idle_copiers.pop()
        except IndexError:
            queue = self._in_order_queue()
        yield queue
        self._idle_copiers.append(queue)

    def usm(self, address: int, nbytes: int, queue: Any = None) -> Any:
        """Return dpctl's view of memory of this context. For any other address it raises ValueError."""
        return self.dpctl.memory.as_usm_memory(_Bytes(address, nbytes, queue or self.handle))

    def allocate(self, nbytes: int, kind: str) -> tuple[int, Any]:
        memory = self.dpctl.memory
        try:
            block = getattr(memory, f"MemoryUSM{kind.title()}")(nbytes, alignment=256, queue=self.handle)
        except (memory.USMAllocationError, OverflowError) as error:
            raise MemoryError from error
        address = block.__sycl_usm_array_interface__["data"][0]
        if self.device.kind == "cpu" and nbytes >= _HUGE_PAGE:
            # As NumPy does for its own large arrays: fewer faults when new, and fewer TLB misses after.
            start = address + -address % mmap.PAGESIZE
            ctypes.CDLL(None).madvise(
                ctypes.c_void_p(start), ctypes.c_size_t(address + nbytes - start), mmap.MADV_HUGEPAGE
            )
        return address, [block]

    def allocate_for_mailboxes(self, nbytes: int) -> tuple[int, int]:
        address, handle = self.allocate(nbytes, "host")
        self._slabs.append(handle)
        return address, address

    def status_word(self, address: int) -> Any:
        """Return the start of a mailbox as a kernel's argument."""
        if address not in self._status_words:
            self._status_words[address] = self.usm(address, 4)
        return self._status_words[address]

    @functools.cached_property
    def unused_status(self) -> Any:
        """For kernels that never write theirs."""
        address, _ = self.allocate_for_mailboxes(4)
        self.clear_mailboxes(address, address, 4)
        return self.status_word(address)

    def free(self, handle: Any, kind: str) -> None:
        handle.clear()

    def _endpoint(self, buffer: Buffer) -> Any:
        if buffer.place is HOST:
            return buffer.view(0, (buffer.nbytes,), (1,), _BYTE).as_numpy()
        return self.usm(buffer.address, buffer.nbytes)

    def copy(self, source: Buffer, target: Buffer) -> None:
        if self.device.kind == "cpu" and source.nbytes <= CHUNK_BYTES:
            # The runtime's copy needs a core that no kernel is using, so it could wait for ever.
            ctypes.memmove(target.address, source.address, source.nbytes)
            return
        try:
            with self._copier() as queue:
                queue.memcpy(self._endpoint(target), self._endpoint(source), source.nbytes)
        except (RuntimeError, ValueError) as error:
            raise DeviceError(f"A copy on {self} failed: {error}") from error

    def fill(self, target: Buffer, byte: int) -> None:
        if self.device.kind == "cpu":  # dpctl would hold the GIL until a running kernel leaves a core free.
            ctypes.memset(target.address, byte, target.nbytes)
            return
        with self._copier() as queue:
            self.usm(target.address, target.nbytes, queue).memset(byte)

    def recognises(self, address: int) -> bool:
        try:
            return bool(self.usm(address, 1).get_usm_type(self.context) != "unknown")
        except ValueError:
            return False

    def device_at(self, address: int) -> Any:
        """Return which of the context's devices has an address. dpctl aborts unless the context recognises it."""
        return self.dpctl.memory.as_usm_memory(_Bytes(address, 1, self.context)).sycl_device

    def kind_at(self, address: int, nbytes: int) -> str | None:
        is_own = self.recognises(address) and self.recognises(address + nbytes - 1)
        return self.usm(address, 1).get_usm_type() if is_own else None

    def enable_peer(self, source: DevicePlace) -> str | None:
        if source.context != self.context:
            return "a SYCL copy cannot cross from one context to another"
        sender, receiver = source.device._native, self.device._native
        try:
            if not sender.can_access_peer(receiver):
                return f"{source} has no peer access to {self}"
            sender.enable_peer_access(receiver)
        except (AttributeError, ValueError, RuntimeError) as error:
            return f"peer access could not be enabled ({error})"
        return None

    def copy_from_peer(self, source: Buffer, target: Buffer) -> None:
        assert isinstance(source.place, SyclPlace)
        try:
            # On the sender's queue: on the receiver's, a copy between sub-devices never returns.
            source.place.copy(source, target)
        except DeviceError as error:
            raise PeerRefusedError(str(error)) from error

    def borrowers_work(self) -> list[Callable[[], None]]:
        return [work_on(self.exported_queue)]

    def wait_for_other_libraries(self) -> None:
        """Those that take pydpl's arrays adopt the queue that the interface names."""
        wait_for_queue(self.exported_queue)

    @functools.cached_property
    def exported_queue(self) -> Any:
        """dpnp's default queue here: it combines only arrays of one queue, and puts those from DLPack on this."""
        return self.dpctl.get_device_cached_queue((self.context, self.device._native))

    def interface(self, buffer: Buffer) -> dict[str, Any]:
        size = buffer.dtype.itemsize
        if any(stride % size for stride in buffer.strides):
            raise BufferError("The SYCL interface counts strides in elements, and this array's are no whole number.")
        lowest = buffer.bounds()[0]
        return {
            "version": 1,
            "shape": buffer.shape,
            "typestr": buffer.dtype.str,
            "data": (lowest, not buffer.writable),
            "offset": (buffer.address - lowest) // size,
            "strides": None if buffer.is_dense else tuple(stride // size for stride in buffer.strides),
            "syclobj": self.exported_queue,
        }

    def dlpack_device(self, kind: str) -> tuple[int, int]:
        native, everything = self.device._native, self.dpctl.get_devices()
        if native not in everything or self.context != self.dpctl.SyclQueue(native).sycl_context:
            raise BufferError("DLPack can only name a root device's default context. Use __sycl_usm_array_interface__.")
        return dlpack.ONE_API, everything.index(native)
