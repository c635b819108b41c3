"""Waits that Ctrl-C can end, and the kernels that it leaves behind.

dpctl's waits are deaf to signals. Polling would not do instead: on a CPU device the thread that waits is one of
those that run the kernel. So a wait that may be long is made on another thread.
"""

import sys
import threading
import time
from typing import Any

from ...support.worker import Worker

_SPIN_SECONDS = 50e-6
# An exception that another thread sends to this one arrives only between waits.
_LISTENING_SECONDS = 0.05
_idle_workers: list[Worker] = []
# Reentrant, because the garbage collector may release memory, which waits too.
_turns = [threading.RLock() for _ in range(31)]


def has_ended(event: Any) -> bool:
    return bool(event.execution_status.name == "complete")


def wait_for(event: Any) -> None:
    give_up = time.perf_counter() + _SPIN_SECONDS
    while not has_ended(event):
        if time.perf_counter() > give_up:
            return _wait_on_another_thread(event)


def wait_for_queue(queue: Any) -> None:
    """Intel's CPU runtime can deadlock on a barrier in an out-of-order queue, and when two threads wait for one."""
    if queue.is_in_order:
        return wait_for(queue.submit_barrier())
    # What dpnp has queued from this thread comes first, as those waits can be interrupted.
    if (dpnp_orders := getattr(sys.modules.get("dpctl.utils"), "SequentialOrderManager", None)) is not None:
        for event in dpnp_orders[queue].submitted_events:
            wait_for(event)
    with _turns[hash(queue) % len(_turns)]:
        queue.wait()


def _wait_on_another_thread(event: Any) -> None:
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
    while not unfinished.acquire(timeout=_LISTENING_SECONDS):
        pass


class Abandoned:
    """Kernels that run on after their calls were interrupted, each with the memory that it uses."""

    def __init__(self) -> None:
        self.running: dict[Any, Any] = {}

    def add(self, event: Any, memory: Any, patience: float = 0.3) -> None:
        """Most end soon, and then nothing is written after the call."""
        self.running[event] = memory
        give_up = time.perf_counter() + patience
        while not has_ended(event):
            if time.perf_counter() > give_up:
                return
            time.sleep(0.001)
        self.running.pop(event, None)

    def outlast(self) -> None:
        for event in list(self.running):
            wait_for(event)
            self.running.pop(event, None)
