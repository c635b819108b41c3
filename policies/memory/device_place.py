"""What a back end supplies to hold and move data on a device."""

import abc
import ctypes
import functools
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..support import forks
from ..support.errors import DeviceError
from ..support.lazy import backend
from .buffer import Buffer
from .mailboxes import Mailboxes
from .place import Device, Place
from .pool import Pool

if TYPE_CHECKING:
    from ..execution.queue import Queue


class DevicePlace(Place, abc.ABC):
    """Every method returns when its work is done."""

    wants_pinned: bool
    """Whether a large copy is faster through pinned memory, even counting the extra pass."""
    shares_during_kernels = True
    """Whether the host may touch the driver's shared memory while a kernel, even an unrelated one, is running."""
    largest_allocation = sys.maxsize
    """In bytes, however much is free."""

    def __init__(self, device: Device, name: str, context: Any) -> None:
        self.device, self.name, self.context = device, name, context
        self.pool, self.mailboxes = Pool(self), Mailboxes(self)
        self._forks = forks.count
        self._peer_refusals: dict[DevicePlace, str | None] = {}
        self._peer_lock = threading.Lock()

    def reaches(self, buffer: Buffer) -> bool:
        return buffer.place is self or (buffer.kind != "device" and buffer.place.context == self.context)

    @property
    def is_inherited(self) -> bool:
        return forks.count != self._forks

    def check_usable(self) -> None:
        if self.is_inherited:
            raise forked_error(self.name)

    @functools.cached_property
    def queue(self) -> "Queue[Any]":
        """A queue for pydpl's own rearranging of data."""
        return backend(self.device.backend).new_queue(self)

    @abc.abstractmethod
    def allocate(self, nbytes: int, kind: str) -> tuple[int, Any]:
        """Return the address of new memory and a handle for `free`, or raise MemoryError."""

    @abc.abstractmethod
    def free(self, handle: Any, kind: str) -> None: ...

    @abc.abstractmethod
    def allocate_for_mailboxes(self, nbytes: int) -> tuple[int, int]:
        """Return the addresses at which kernels and the host find new memory, which is never freed."""

    def clear_mailboxes(self, address: int, host_address: int, nbytes: int) -> None:
        ctypes.memset(host_address, 0, nbytes)

    @abc.abstractmethod
    def copy(self, source: Buffer, target: Buffer) -> None:
        """Copy between dense buffers, each of which is reachable or is ordinary host memory."""

    @abc.abstractmethod
    def fill(self, target: Buffer, byte: int) -> None: ...

    @abc.abstractmethod
    def recognises(self, address: int) -> bool:
        """Ask the driver whether an address belongs to this context."""

    @abc.abstractmethod
    def kind_at(self, address: int, nbytes: int) -> str | None:
        """Ask the driver what kind of memory these bytes are. None means that they are not all this context's."""

    def peer_refusal(self, source: "DevicePlace") -> str | None:
        """Return why the driver cannot copy from `source`, a place of the same back end, or None if it can."""
        self.check_usable()
        with self._peer_lock:
            if source not in self._peer_refusals:
                self._peer_refusals[source] = self.enable_peer(source)
            return self._peer_refusals[source]

    def remember_peer_refusal(self, source: "DevicePlace", reason: str) -> None:
        self._peer_refusals[source] = reason

    @abc.abstractmethod
    def enable_peer(self, source: "DevicePlace") -> str | None:
        """Ask for peer access, which is done once for each pair. Return why it was not given, or None."""

    @abc.abstractmethod
    def copy_from_peer(self, source: Buffer, target: Buffer) -> None: ...

    @abc.abstractmethod
    def borrowers_work(self) -> list[Callable[[], None]]:
        """Return waits for what other libraries have queued on their current queues, in this thread."""

    @abc.abstractmethod
    def wait_for_other_libraries(self) -> None:
        """Wait for all the work that others may have queued on exported memory."""

    @abc.abstractmethod
    def interface(self, buffer: Buffer) -> dict[str, Any]:
        """Describe a buffer in this back end's array interface."""

    @abc.abstractmethod
    def dlpack_device(self, kind: str) -> tuple[int, int]: ...


def forked_error(what: str) -> DeviceError:
    return DeviceError(
        f"{what} was started before this process was forked, and its driver does not survive a fork. "
        'Use a host policy here, or start processes with multiprocessing.get_context("spawn").'
    )
