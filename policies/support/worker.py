"""A thread that runs functions one after another, and exists only while there is work."""

import collections
import os
import threading
import weakref
from collections.abc import Callable

from .tracing import log

_IDLE_SECONDS = 0.05
_workers: weakref.WeakSet["Worker"] = weakref.WeakSet()
_this_thread = threading.local()


class Worker:
    def __init__(self, name: str) -> None:
        self._name = name
        self._reset()
        _workers.add(self)

    def _reset(self) -> None:
        self.lock = threading.Condition()
        self._work: collections.deque[Callable[[], object]] = collections.deque()
        self._server: threading.Thread | None = None

    def put(self, work: Callable[[], object]) -> None:
        """Ctrl-C at any point here leaves the work either queued, with a thread to do it, or not queued."""
        with self.lock:
            is_served = self._server is not None or self._start_server()
            self.lock.notify()
            self._work.append(work)
            if is_served:
                return
            self._server = threading.current_thread()
        self._serve(0)

    def _start_server(self) -> bool:
        # Not a daemon, so that the interpreter finishes pending work before it tears anything down.
        thread = threading.Thread(target=self._serve_as_own_thread, name=self._name, daemon=False)
        try:
            thread.start()
        except RuntimeError:  # The interpreter is shutting down, or is out of threads.
            return False
        self._server = thread
        return True

    def flush(self) -> None:
        """Wait for the work put so far. Workers never wait for each other this way, which could be circular."""
        if self._server is not None and not getattr(_this_thread, "is_worker", False):
            reached = threading.Event()
            self.put(reached.set)
            reached.wait()

    def _serve_as_own_thread(self) -> None:
        _this_thread.is_worker = True
        with self.lock:
            if self._server is not threading.current_thread():
                return
        self._serve(_IDLE_SECONDS)

    def _serve(self, patience: float) -> None:
        while True:
            with self.lock:
                if not self.lock.wait_for(lambda: self._work, patience):
                    self._server = None
                    return
                work = self._work.popleft()
            try:
                work()
            except BaseException:
                log.exception("A future's callback raised")
            del work


def _forget_parents_work() -> None:
    for worker in list(_workers):
        worker._reset()


os.register_at_fork(after_in_child=_forget_parents_work)
