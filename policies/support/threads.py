"""Python threads: those that share one call's work, and the workers that run a stream's steps on the host.

Only the main thread hears Ctrl-C. It passes that on by cancelling its helpers, which notice at their next `checkpoint`.
"""

import collections
import contextvars
import itertools
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from .tracing import log

MOST_THREADS = 4
"""Enough to upload, compute and download at once. More only contend for the GIL."""
LISTENING_SECONDS = 0.05
"""The longest that a thread waits between two checkpoints."""
_SECONDS_BEFORE_PROGRESS = 2.0
_IDLE_SECONDS = 0.05

_helper: contextvars.ContextVar["_Helper | None"] = contextvars.ContextVar("helper", default=None)
_workers: weakref.WeakSet["Worker"] = weakref.WeakSet()
_this_thread = threading.local()


def checkpoint() -> None:
    """Raise KeyboardInterrupt, once, in a helper that has been cancelled. Entering it also runs signal handlers."""
    if (helper := _helper.get()) is not None and helper.is_cancelled and not helper.has_heard:
        helper.has_heard = True
        raise KeyboardInterrupt


def can_be_interrupted() -> bool:
    return _helper.get() is not None or threading.current_thread() is threading.main_thread()


def wait_until_released(lock: threading.Lock, seconds: float | None = None) -> bool:
    """Return False if `seconds` pass first."""
    deadline = None if seconds is None else time.monotonic() + seconds
    while lock.locked():
        left = LISTENING_SECONDS if deadline is None else min(deadline - time.monotonic(), LISTENING_SECONDS)
        if left <= 0:
            return False
        # In one call of C, so that no interrupt can come between taking the lock and giving it back.
        for _ in map(type(lock).release, itertools.compress([lock], map(lock.acquire, [True], [left]))):
            return True
        checkpoint()
    return True


class _Helper:
    def __init__(self, task: Callable[[], None]) -> None:
        self.task = task
        self.error: BaseException | None = None
        self.is_cancelled = self.has_heard = self.has_started = False
        self.unfinished = threading.Lock()
        self.unfinished.acquire()

    def start(self) -> bool:
        try:
            threading.Thread(target=contextvars.copy_context().run, args=(self._run,), name="pydpl-helper").start()
        except RuntimeError:  # The interpreter is shutting down, or is out of threads.
            return False
        return True

    def _run(self) -> None:
        _helper.set(self)
        self.has_started = True
        try:
            checkpoint()
            self.task()
        except BaseException as error:
            self.error = error
        self.unfinished.release()


def run_together(tasks: Sequence[Callable[[], None]]) -> None:
    """Run the first task on this thread, and each other on one of its own.

    An error on this thread cancels the others. Either way they have ended when this returns or raises.
    """
    helpers = [_Helper(task) for task in tasks[1:]]
    try:
        started = [each for each in helpers if each.start()]
        for task in [*tasks[:1], *(each.task for each in helpers if each not in started)]:
            task()
        for each in started:
            wait_until_released(each.unfinished)
    except BaseException:
        repeat_until_uninterrupted(lambda: _cancel(helpers))
        raise
    for each in helpers:
        if each.error is not None:
            raise each.error


def _cancel(helpers: list[_Helper]) -> None:
    for each in helpers:
        each.is_cancelled = True
    for each in helpers:
        if each.has_started:
            wait_until_released(each.unfinished)


def repeat_until_uninterrupted(step: Callable[[], None]) -> None:
    while True:
        try:
            return step()
        except KeyboardInterrupt:
            continue


class AbandonedError(Exception):
    """Another chunk has failed."""


class Turns:
    """Lets chunks through one at a time, in order."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._next = 0
        self.abandoned = False

    def wait_for(self, chunk: int) -> None:
        with self._changed:
            while not self._changed.wait_for(lambda: self._next == chunk or self.abandoned, LISTENING_SECONDS):
                checkpoint()
        if self.abandoned:
            raise AbandonedError

    def advance(self) -> None:
        with self._changed:
            self._next += 1
            self._changed.notify_all()

    def abandon(self) -> None:
        with self._changed:
            self.abandoned = True
            self._changed.notify_all()


def run_chunks(
    work: Callable[[int], None], count: int, turns: Turns | None = None, most_threads: int = MOST_THREADS
) -> None:
    """Call `work` on each chunk's number, starting them in order. The first error stops the rest and is raised."""
    if count <= 1:
        for chunk in range(count):
            work(chunk)
        return
    turns, tickets, errors = turns or Turns(), itertools.count(), list[Exception]()
    progress = _Progress(count)

    def serve(report: Callable[[int], None] = lambda chunk: None) -> None:
        try:
            while not turns.abandoned and (chunk := next(tickets)) < count:
                checkpoint()
                work(chunk)
                report(chunk + 1)
        except AbandonedError:
            pass
        except Exception as error:
            errors.append(error)
            turns.abandon()
        except BaseException:
            turns.abandon()
            raise

    try:
        run_together([lambda: serve(progress.reach), *[serve] * (min(count, most_threads) - 1)])
    finally:
        progress.close()
    if errors:
        raise errors[0]


class _Progress:
    """A bar on the terminal, which appears only once the work has proved slow."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._due = time.monotonic() + _SECONDS_BEFORE_PROGRESS
        self._bar: Any = None

    def reach(self, done: int) -> None:
        if self._bar is not None:
            self._bar.update(done - self._bar.n)
        elif time.monotonic() >= self._due and sys.stderr is not None and sys.stderr.isatty():
            from tqdm import tqdm

            self._bar = tqdm(desc="pydpl", total=self._count, initial=done, unit="chunk", leave=False)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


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
