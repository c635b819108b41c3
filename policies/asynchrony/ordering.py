"""Orders calls by the memory that they touch.

Each unfinished `nowait` call is listed with all that it may read or write. Whatever is about to touch memory
first waits for the earlier calls that it conflicts with. Waits only ever point back in time, so none is circular.
"""

import contextvars
import itertools
import math
import os
import threading
from collections.abc import Callable, Sequence

from ..memory.buffer import Buffer
from ..memory.overlap import overlap

Access = tuple[Buffer, bool]
"""A buffer, and whether it is written."""


class Entry:
    def __init__(self, accesses: Callable[[], Sequence[Access]]) -> None:
        self.number = next(_numbers)
        self.accesses = accesses
        """A function, because the memory behind a future is known only once the future is done."""
        self.finished = threading.Event()


_numbers = itertools.count()
pending: dict[int, Entry] = {}
"""In the order made. While it is empty, ordering costs nothing."""
running: contextvars.ContextVar[float] = contextvars.ContextVar("running", default=math.inf)
"""The number of the call that this thread is working on. A blocking call comes after them all."""
os.register_at_fork(after_in_child=pending.clear)


def wait_for_conflicts(accesses: Sequence[Access]) -> None:
    own = running.get()
    for entry in list(pending.values()):
        if entry.number < own and any(
            (writes or other_writes) and overlap(buffer, other)
            for other, other_writes in entry.accesses()
            for buffer, writes in accesses
        ):
            entry.finished.wait()


def settle(buffer: Buffer, *, writing: bool) -> None:
    """Wait until a buffer may be read or written: for pydpl's pending calls, and for its owner's."""
    buffer.place.check_usable()
    if pending:
        wait_for_conflicts([(buffer, writing)])
    buffer.wait()
