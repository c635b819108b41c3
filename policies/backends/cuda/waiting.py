"""Waits that Ctrl-C can end. The driver's own cannot be interrupted, so a thread that it reaches polls instead.

Streams and events are given as `handle`s, and the results are the driver's status codes.
"""

import ctypes
import time
from typing import Any

from ...support.threads import can_be_interrupted
from . import driver

NOT_READY = 600
_SECONDS_WITHOUT_SLEEP = 0.02
_LONGEST_SLEEP = 0.01
_QUICK_LOOKS = range(64)


def handle(native: Any) -> ctypes.c_void_p:
    return ctypes.c_void_p(int(native))


def for_event(event: ctypes.c_void_p, seconds: float | None = None) -> int:
    """Gives NOT_READY if `seconds` pass first."""
    library = driver.library()
    if seconds is None and not can_be_interrupted():
        return library.cuEventSynchronize(event)
    began = time.perf_counter()
    while (status := library.cuEventQuery(event)) == NOT_READY:
        waited = time.perf_counter() - began
        if seconds is not None and waited > seconds:
            break
        if waited > _SECONDS_WITHOUT_SLEEP:
            time.sleep(min(waited / 200, _LONGEST_SLEEP))
    return status


def for_stream(stream: ctypes.c_void_p, event: ctypes.c_void_p) -> int:
    """Wait for what is on a stream now. Other threads may keep it busy for ever, so a long wait is on `event`."""
    library = driver.library()
    if can_be_interrupted():
        for _ in _QUICK_LOOKS:
            if (status := library.cuStreamQuery(stream)) != NOT_READY:
                return status
        # An event cannot be recorded on another context's stream.
        if not library.cuEventRecord(event, stream):
            return for_event(event)
    return library.cuStreamSynchronize(stream)
