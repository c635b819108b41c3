"""Waits that Ctrl-C can end. The driver's own cannot be interrupted, so the main thread polls instead."""

import threading
import time
from collections.abc import Callable
from typing import Any

NOT_READY = 600
_SECONDS_WITHOUT_SLEEP = 0.02
_LONGEST_SLEEP = 0.01
_QUICK_LOOKS = range(32)


def _hears_signals() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def for_event(api: Any, event: Any, seconds: float | None = None) -> tuple[Any, ...]:
    """Return the driver's outcome, which is NOT_READY if `seconds` pass first."""
    if seconds is None and not _hears_signals():
        return api.cuEventSynchronize(event)
    began = time.perf_counter()
    while (outcome := api.cuEventQuery(event))[0] == NOT_READY:
        waited = time.perf_counter() - began
        if seconds is not None and waited > seconds:
            break
        if waited > _SECONDS_WITHOUT_SLEEP:
            time.sleep(min(waited / 200, _LONGEST_SLEEP))
    return outcome


def for_stream(api: Any, stream: Any, event: Any) -> tuple[Any, ...]:
    """Wait for what is on a stream now. Other threads may keep it busy for ever, so a long wait is on `event`."""
    if _hears_signals():
        query: Callable[[Any], tuple[Any, ...]] = api.cuStreamQuery
        for _ in _QUICK_LOOKS:
            if (outcome := query(stream))[0] != NOT_READY:
                return outcome
        # An event cannot be recorded on another context's stream.
        if not api.cuEventRecord(event, stream)[0]:
            return for_event(api, event)
    return api.cuStreamSynchronize(stream)
