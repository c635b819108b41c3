"""Small blocks of memory in which a kernel leaves its status and its result, for later kernels and for the host."""

import ctypes
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .device_place import DevicePlace

CONTENTS_OFFSET = 64
"""The status comes first, and has a cache line to itself."""
_SMALLEST = 256
_SLAB_BYTES = 64 << 10


class Mailbox:
    """A launch's own, for as long as anything refers to it. Its status starts as 0.

    Kernels find it at `address`. The host finds it at `host_address`, which on a GPU is a copy that kernels keep up.
    """

    __slots__ = ("_home", "_words", "address", "host_address", "is_spoilt", "status")

    def __init__(self, home: "_Shelf", words: tuple[int, int, ctypes.c_int]) -> None:
        self.address, self.host_address, self.status = self._words = words
        self.is_spoilt = False
        """Whether its status has to be cleared before it is used again."""
        self._home = home

    def __del__(self) -> None:
        if hasattr(self, "_home"):  # Ctrl-C may have come before it was initialised.
            self._home[self.is_spoilt].append(self._words)


_Shelf = tuple[list[tuple[int, int, ctypes.c_int]], list[tuple[int, int, ctypes.c_int]]]
"""The idle mailboxes of one size: those that are ready, and those that are spoilt."""


class Mailboxes:
    """They are cut from slabs, which are never freed, because freeing device memory waits for the device."""

    def __init__(self, place: "DevicePlace") -> None:
        self._place = place
        self._shelves: dict[int, _Shelf] = {}

    def take(self, nbytes: int) -> Mailbox:
        size = _SMALLEST if nbytes <= _SMALLEST - CONTENTS_OFFSET else 1 << (nbytes + CONTENTS_OFFSET - 1).bit_length()
        shelf = self._shelves.get(size) or self._shelves.setdefault(size, ([], []))
        while True:
            try:
                return Mailbox(shelf, shelf[0].pop())
            except IndexError:
                self._restock(shelf, size)

    def _restock(self, shelf: _Shelf, size: int) -> None:
        try:
            address, host_address, status = words = shelf[1].pop()
        except IndexError:
            address, host_address = self._place.allocate_for_mailboxes(nbytes := max(size, _SLAB_BYTES))
            self._place.clear_mailboxes(address, host_address, nbytes)
            starts = range(0, nbytes, size)
            shelf[0].extend(
                (address + at, host_address + at, ctypes.c_int.from_address(host_address + at)) for at in starts
            )
        else:
            self._place.clear_mailboxes(address, host_address, ctypes.sizeof(status))
            shelf[0].append(words)
