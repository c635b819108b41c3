"""Events, and waits that Ctrl-C can end. The driver's own waits are deaf to it, so a thread that it reaches polls."""

import ctypes
import time
from collections.abc import Callable
from typing import Any

from ...support.threads import can_be_interrupted, checkpoint
from . import driver

NOT_READY = 600
_SECONDS_WITHOUT_SLEEP = 0.02
_LONGEST_SLEEP = 0.01
_QUICK_LOOKS = range(64)


def handle(native: Any) -> ctypes.c_void_p:
    return ctypes.c_void_p(int(native))


class Event:
    """The driver's event is used again once nothing refers to this."""

    __slots__ = ("_idle", "handle")

    def __init__(self, native: ctypes.c_void_p, idle: list[ctypes.c_void_p]) -> None:
        self.handle, self._idle = native, idle

    def __del__(self) -> None:
        if hasattr(self, "_idle"):  # Ctrl-C may have come before it was initialised.
            self._idle.append(self.handle)


def for_event(event: Event, seconds: float | None = None) -> int:
    """Return the driver's status, which is NOT_READY if `seconds` pass first."""
    library = driver.library()
    if seconds == 0:
        return library.cuEventQuery(event.handle)
    if seconds is None and not can_be_interrupted():
        return library.cuEventSynchronize(event.handle)
    began = time.perf_counter()
    while (status := library.cuEventQuery(event.handle)) == NOT_READY:
        waited = time.perf_counter() - began
        if seconds is not None and waited > seconds:
            break
        if waited > _SECONDS_WITHOUT_SLEEP:
            checkpoint()
            time.sleep(min(waited / 200, _LONGEST_SLEEP))
    return status


def for_stream(stream: ctypes.c_void_p, new_event: Callable[[], Event], doing: str) -> None:
    """Wait for what is on a stream now. Other threads may keep it busy for ever, so a long wait is on an event."""
    library = driver.library()
    query = library.cuStreamQuery
    for _ in _QUICK_LOOKS:
        if (status := query(stream)) != NOT_READY:
            break
    else:
        event = new_event()
        # An event cannot be recorded on another context's stream.
        is_marked = not library.cuEventRecord(event.handle, stream)
        status = for_event(event) if is_marked else library.cuStreamSynchronize(stream)
    if status:
        driver.require(status, doing)
