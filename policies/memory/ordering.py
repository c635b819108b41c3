"""Orders calls by the memory that they touch.

Each unfinished `nowait` call is listed with all that it may read or write. Whatever is about to touch memory
first waits for the earlier calls that it conflicts with. Waits only ever point back in time, so none is circular.
"""

import contextvars
import itertools
import math
import os
import threading
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from ..calls.future import Uncollected
from .buffer import Buffer
from .overlap import overlap

Access = tuple[Buffer, bool]
"""A buffer, and whether it is written."""


class Call(Protocol):
    def run(self) -> Any: ...

    def accesses(self) -> Sequence[Access]:
        """Asked anew each time, because the memory behind a future is known only once the future is done."""

    def inherited(self, error: BaseException) -> Uncollected | None:
        """If the error is that of a future among the arguments, return its record."""


class Entry:
    """A call's place in the order. It holds the call, and so its operands, until the call is over."""

    def __init__(self, call: Call) -> None:
        self.number = -1
        self._call: Call | None = call
        self.finished = threading.Event()

    def enter(self) -> None:
        with _numbering:
            self.number = next(_numbers)
            pending[self.number] = self

    def run(self) -> Any:
        return self._call and self._call.run()

    def accesses(self) -> Sequence[Access]:
        call = self._call
        return () if call is None else call.accesses()

    def inherited(self, error: BaseException) -> Uncollected | None:
        return None if self._call is None else self._call.inherited(error)

    def leave(self) -> None:
        pending.pop(self.number, None)
        self._call = None
        self.finished.set()


_numbers = itertools.count()
_numbering = threading.RLock()
pending: dict[int, Entry] = {}
"""In the order made. While it is empty, ordering costs nothing."""
running: contextvars.ContextVar[float] = contextvars.ContextVar("running", default=math.inf)
"""The number of the call that this thread is working on. A blocking call comes after them all."""
os.register_at_fork(after_in_child=pending.clear)
os.register_at_fork(after_in_child=_numbering._at_fork_reinit)  # type: ignore[attr-defined]


def _conflicts(accesses: Sequence[Access]) -> Iterator[Entry]:
    """Lazy, because waiting for one call may reveal the memory of the next."""
    own = running.get()
    for entry in list(pending.values()):
        if entry.number >= own:
            return
        if any(
            (writes or other_writes) and overlap(buffer, other)
            for other, other_writes in entry.accesses()
            for buffer, writes in accesses
        ):
            yield entry


def has_conflicts(accesses: Sequence[Access]) -> bool:
    return any(_conflicts(accesses))


def wait_for_conflicts(accesses: Sequence[Access]) -> None:
    for entry in _conflicts(accesses):
        entry.finished.wait()


def wait_for_access(buffer: Buffer, *, writing: bool) -> None:
    """Wait until a buffer may be read or written: for pydpl's pending calls, and for its owner's."""
    buffer.place.check_usable()
    if pending:
        wait_for_conflicts([(buffer, writing)])
    buffer.wait()
