"""Host memory through which kernels report to the call that launched them."""

import ctypes
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .place import SyclPlace

CONTENTS_OFFSET = 64
"""The status has a cache line to itself."""
_USUAL_BYTES = 32 << 10
_CANCELLED = -1


class Mailbox:
    """A status, which is a failure's number or 0, and `contents` at `address`. `with` lends it to one call."""

    def __init__(self, place: "SyclPlace", nbytes: int) -> None:
        self._idle = place.idle_mailboxes if nbytes <= _USUAL_BYTES else None
        nbytes = max(nbytes, _USUAL_BYTES)
        start, (self.usm,) = place.allocate(CONTENTS_OFFSET + nbytes, "host")
        self.status, self.address = ctypes.c_int.from_address(start), start + CONTENTS_OFFSET
        self.contents = (ctypes.c_char * nbytes).from_address(self.address)

    def __enter__(self) -> "Mailbox":
        self.status.value = 0
        return self

    def __exit__(self, *error: object) -> None:
        if self._idle is not None:
            self._idle.append(self)

    def cancel(self) -> None:
        """Ask the work-items that have not started to do nothing. Others may still write here, so it is not reused."""
        self.status.value, self._idle = _CANCELLED, None


def mailbox(place: "SyclPlace", nbytes: int) -> Mailbox:
    try:
        return place.idle_mailboxes.pop() if nbytes <= _USUAL_BYTES else Mailbox(place, nbytes)
    except IndexError:
        return Mailbox(place, nbytes)
