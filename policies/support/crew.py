"""Works through chunks on a few threads, so that one chunk's copies overlap another's.

A thread holds staging memory for one chunk at a time, which bounds the total.
"""

import itertools
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from .threads import run_together

MOST_THREADS = 4
"""Enough to upload, compute and download at once. More only contend for the GIL."""
_SECONDS_BEFORE_PROGRESS = 2.0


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
            # In short waits, because only the main thread is woken to be interrupted.
            while not self._changed.wait_for(lambda: self._next == chunk or self.abandoned, 0.1):
                pass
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
