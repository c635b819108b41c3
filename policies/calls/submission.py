"""Each queue's `nowait` calls: run in order on a submission thread, with their errors kept until collected."""

import atexit
import collections
import os
import traceback
import weakref
from typing import Any

from ..memory import ordering
from ..support import tracing
from ..support.worker import Worker
from .future import Future, Uncollected

_MOST_UNCOLLECTED = 64
_lanes: weakref.WeakSet["Lane"] = weakref.WeakSet()


class Lane:
    def __init__(self) -> None:
        self._calls = Worker("pydpl-submission")
        # Apart from the calls, so that a callback may make calls and wait for them.
        self.callbacks = Worker("pydpl-callbacks")
        self.last: ordering.Entry | None = None
        self.errors: collections.deque[Uncollected] = collections.deque()
        _lanes.add(self)

    def submit(self, call: ordering.Call) -> Future[Any]:
        future: Future[Any] = Future(self.callbacks)
        context = tracing.detached_context()
        # Under the lock, so that the order of the numbers is the order of the work.
        with self._calls.lock:
            entry = ordering.Entry(call)
            try:
                entry.enter()
                self._calls.put(lambda: context.run(self._run, entry, future))
                self.last = entry
            except BaseException:  # Ctrl-C. Nothing may be left waiting for a call that will never run.
                entry.leave()
                raise
        return future

    def _run(self, entry: ordering.Entry, future: Future[Any]) -> None:
        """Only the entry refers to the call: an error's traceback keeps this frame, and must not keep the operands."""
        ordering.running.set(entry.number)
        try:
            future._outcome.set_result(entry.run())
        except BaseException as error:
            future._uncollected = entry.inherited(error)
            if future._uncollected is None:
                traceback.clear_frames(error.__traceback__)
                future._uncollected = Uncollected(error)
            self._remember(future._uncollected)
            future._outcome.set_exception(error)
        finally:
            entry.leave()

    def _remember(self, uncollected: Uncollected) -> None:
        with self._calls.lock:
            self.errors = collections.deque(each for each in self.errors if each.error is not None)
            self.errors.append(uncollected)
            if len(self.errors) > _MOST_UNCOLLECTED:
                self.errors.popleft()

    def drain(self) -> None:
        """Wait for the calls submitted so far, unless this thread is running one of them."""
        last = self.last
        if last is not None and last.number < ordering.running.get():
            last.finished.wait()

    def raise_uncollected(self) -> None:
        while True:
            with self._calls.lock:
                if not self.errors:
                    return
                error = self.errors.popleft().collect()
            if error is not None:
                raise error


@atexit.register
def _log_uncollected() -> None:
    for lane in list(_lanes):
        lane.drain()
        for each in list(lane.errors):
            each.log()


def _forget_parents_calls() -> None:
    for lane in list(_lanes):
        lane.last = None
        while lane.errors:
            lane.errors.pop().collect()


os.register_at_fork(after_in_child=_forget_parents_calls)
