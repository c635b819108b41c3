"""Waits that Ctrl-C can end.

dpctl's waits are deaf to signals. Polling would not do instead: on a CPU device the thread that waits is one of
those that run the kernel. So a wait that may be long is made on another thread.
"""

import sys
import threading
import time
import types
from collections.abc import Callable
from typing import Any

from ...support.threads import Worker, wait_until_released

_SPIN_SECONDS = 50e-6
_idle_workers: list[Worker] = []
# Reentrant, because the garbage collector may release memory, which waits too.
_turns = [threading.RLock() for _ in range(31)]


def has_ended(event: Any) -> bool:
    return bool(event.execution_status.name == "complete")


def wait_for(event: Any, seconds: float | None = None) -> bool:
    """Return False if `seconds` pass first."""
    give_up = time.perf_counter() + _SPIN_SECONDS
    while not has_ended(event):
        if seconds == 0:
            return False
        if time.perf_counter() > give_up:
            return _wait_on_another_thread(event, seconds)
    return True


def work_on(queue: Any) -> Callable[[], None]:
    """As a bound method, so that the waits of two arrays on one queue are equal, and a call makes just one."""
    return types.MethodType(wait_for_queue, queue)


def wait_for_queue(queue: Any) -> None:
    """Intel's CPU runtime can deadlock on a barrier in an out-of-order queue, and when two threads wait for one."""
    if queue.is_in_order:
        wait_for(queue.submit_barrier())
        return
    # What dpnp has queued from this thread comes first, as those waits can be interrupted.
    if (dpnp_orders := getattr(sys.modules.get("dpctl.utils"), "SequentialOrderManager", None)) is not None:
        for event in dpnp_orders[queue].submitted_events:
            wait_for(event)
    with _turns[hash(queue) % len(_turns)]:
        queue.wait()


def _wait_on_another_thread(event: Any, seconds: float | None) -> bool:
    try:
        worker = _idle_workers.pop()
    except IndexError:
        worker = Worker("pydpl-sycl-wait")
    unfinished = threading.Lock()
    unfinished.acquire()

    def wait() -> None:
        event.wait()
        _idle_workers.append(worker)
        unfinished.release()

    worker.put(wait)
    return wait_until_released(unfinished, seconds)
