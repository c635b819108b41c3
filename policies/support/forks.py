"""Tells a forked child from its parent, and makes a fork wait for work that the child could never finish."""

import contextlib
import os
import threading
from collections.abc import Iterator
from typing import Any

count = 0
"""The number of forks that led to this process since pydpl was imported."""
compiling: Any = threading.RLock()
"""One compile at a time: threads that need the same kernel wait for it, and a fork never splits one in two."""

# An import may in turn be waiting for the thread that forks.
_MOST_SECONDS_HELD_OFF = 10
_changed = threading.Condition()
_holders: list[int] = []


@contextlib.contextmanager
def held_off() -> Iterator[None]:
    """For an import, whose lock would stay taken in the child. Several threads may be inside at once."""
    thread = threading.get_ident()
    with _changed:
        _holders.append(thread)
    try:
        yield
    finally:
        with _changed:
            _holders.remove(thread)
            _changed.notify_all()


def _prepare() -> None:
    compiling.acquire()  # First, because a compile may import.
    _changed.acquire()
    _changed.wait_for(lambda: set(_holders) <= {threading.get_ident()}, _MOST_SECONDS_HELD_OFF)


def _resume_parent() -> None:
    _changed.release()
    compiling.release()


def _start_child() -> None:
    global count, _changed
    count += 1
    _changed = threading.Condition()
    _holders[:] = [thread for thread in _holders if thread == threading.get_ident()]
    compiling._at_fork_reinit()


os.register_at_fork(before=_prepare, after_in_parent=_resume_parent, after_in_child=_start_child)
