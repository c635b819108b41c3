"""Submission threads. One runs a queue's `nowait` calls in order, and ends when there are none."""

import atexit
import collections
import os
import threading
import traceback
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from .. import tracing
from . import ordering
from .future import Future, Uncollected

_IDLE_SECONDS = 0.05
_MOST_UNCOLLECTED = 64
_lanes: weakref.WeakSet["Lane"] = weakref.WeakSet()


class Lane:
    """Runs functions one after another on a thread that exists only while there is work."""

    def __init__(self) -> None:
        self._reset()
        _lanes.add(self)

    def _reset(self) -> None:
        self.lock = threading.Condition()
        self._work: collections.deque[Callable[[], object]] = collections.deque()
        self._thread: threading.Thread | None = None
        self.last: ordering.Entry | None = None
        self.errors: collections.deque[Uncollected] = collections.deque()

    def put(self, work: Callable[[], object]) -> None:
        with self.lock:
            self._work.append(work)
            self.lock.notify()
            if self._thread is not None:
                return
            # Not a daemon, so that the interpreter finishes pending work before it tears anything down.
            self._thread = threading.Thread(target=self._serve, name="pydpl-submission", daemon=False)
            try:
                self._thread.start()
                return
            except RuntimeError:  # The interpreter is shutting down, or is out of threads.
                self._thread = threading.current_thread()
        self._serve()

    def _serve(self) -> None:
        while True:
            with self.lock:
                if not self.lock.wait_for(lambda: self._work, _IDLE_SECONDS):
                    self._thread = None
                    return
                work = self._work.popleft()
            try:
                work()
            except BaseException:
                tracing.log.exception("A future's callback raised")
            del work

    def submit(self, call: Callable[[], Any], accesses: Callable[[], Sequence[ordering.Access]]) -> Future[Any]:
        future: Future[Any] = Future()
        context = tracing.detached_context()
        # Under the lock, so that the order of the numbers is the order of the work.
        with self.lock:
            entry = self.last = ordering.Entry(accesses)
            ordering.pending[entry.number] = entry
            self.put(lambda: context.run(self._run, call, entry, future))
        return future

    def _run(self, call: Callable[[], Any], entry: ordering.Entry, future: Future[Any]) -> None:
        ordering.running.set(entry.number)
        try:
            future._outcome.set_result(call())
        except BaseException as error:
            # Its frames would keep the operands alive for as long as the error is.
            traceback.clear_frames(error.__traceback__)
            future._uncollected = Uncollected(error)
            with self.lock:
                self.errors = collections.deque(each for each in self.errors if each.error is not None)
                self.errors.append(future._uncollected)
                if len(self.errors) > _MOST_UNCOLLECTED:
                    self.errors.popleft()
            future._outcome.set_exception(error)
        finally:
            ordering.pending.pop(entry.number, None)
            entry.accesses = tuple
            entry.finished.set()

    def drain(self) -> None:
        """Wait for the calls submitted so far, unless this thread is running one of them."""
        last = self.last
        if last is not None and last.number < ordering.running.get():
            last.finished.wait()

    def raise_uncollected(self) -> None:
        while True:
            with self.lock:
                if not self.errors:
                    return
                error = self.errors.popleft().collect()
            if error is not None:
                raise error


callbacks = Lane()
"""Users' callbacks run here, not on a queue's thread, so that they may make calls and wait for them."""


@atexit.register
def _log_uncollected() -> None:
    for lane in list(_lanes):
        lane.drain()
        for each in list(lane.errors):
            each.log()


def _forget_parents_work() -> None:
    for lane in list(_lanes):
        for each in lane.errors:
            each.collect()
        lane._reset()


os.register_at_fork(after_in_child=_forget_parents_work)
