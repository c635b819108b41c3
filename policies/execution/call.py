"""A call that has been handed to a stream and that nobody is waiting for."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from ..memory.ordering import Access
from ..support.threads import wait_until_released
from ..support.tracing import log

if TYPE_CHECKING:
    from .stream import Stream


class Work(Protocol):
    """What a stream runs: a plan, or something that looks like one. `state` is what differs from call to call."""

    is_brief: bool
    has_prerequisites: bool
    has_producers: bool
    is_gated: bool
    """Whether the kernels of one of its producers can fail."""
    can_fail: bool
    writes_operands: bool
    gives_view: bool
    """Whether its result lies in memory that it only reads."""

    def prerequisites(self, *state: Any) -> tuple[Sequence["Call"], Sequence[Any]]:
        """Return the calls whose results it uses, and other libraries' pending work on its operands."""

    def follows_only(self, stream: "Stream", *state: Any) -> bool:
        """Whether all of those are on the stream already, and none has failed."""

    def accesses(self, *state: Any) -> Sequence[Access]: ...

    def enqueue(self, stream: Any, gate: int, *state: Any) -> None: ...

    def mailboxes(self, *state: Any) -> Sequence[Any]: ...

    def failure(self, *state: Any) -> BaseException | None:
        """Once the kernels have ended, return the error of the one that failed."""

    def finish(self, policy: Any, *state: Any) -> Any:
        """Then return the result. `policy` is the caller's if the call blocks, and else None."""


class Uncollected:
    """An error that nobody has seen yet. It is raised by one future or `wait`, or else logged."""

    def __init__(self, error: BaseException) -> None:
        self.error: BaseException | None = error

    def collect(self) -> BaseException | None:
        error, self.error = self.error, None
        return error

    def log(self) -> None:
        if (error := self.collect()) is not None:
            log.error("A nowait call failed, and nobody collected its error: %r", error, exc_info=error)

    __del__ = log


class Call:
    """It holds its operands until it is done."""

    number = -1
    is_done = has_result = is_abandoned = False
    result: Any = None
    error: BaseException | None = None
    uncollected: Uncollected | None = None
    event: Any = None
    """Marks the end of its kernels, once they are enqueued."""
    unstarted: "threading.Lock | None" = None
    """Held while it waits for its stream's worker."""
    pending_result: tuple[Any, tuple[Any, ...]] | None = None
    """The form of its result and what fills the gaps, for as long as later calls are to use those."""
    producers: Sequence["Call"] = ()
    held: Sequence[Any] = ()
    callbacks: Sequence[Callable[[], object]] = ()

    def __init__(self, stream: "Stream", work: Any, state: tuple[Any, ...]) -> None:
        self.stream, self.work, self.state = stream, work, state

    def accesses(self) -> Sequence[Access]:
        work, state = self.work, self.state
        return () if work is None else work.accesses(*state)

    @property
    def is_enqueued(self) -> bool:
        return self.unstarted is None or not self.unstarted.locked()

    def fail(self, error: BaseException, producers: Sequence["Call"] = ()) -> None:
        """An error that it has from a producer is collected together with that one's."""
        self.pending_result = None
        self.uncollected = next((each.uncollected for each in producers if each.error is error), None)
        self.uncollected = self.uncollected or Uncollected(error)
        cause: BaseException | None = error
        while cause is not None:  # Their frames, and those of their callers, would keep the operands alive.
            cause.__traceback__, cause = None, cause.__context__
        self.error = error

    def wait(self, seconds: float | None = None) -> bool:
        """Return False if `seconds` pass first."""
        if self.is_done:
            return True
        began = time.monotonic()
        if self.unstarted is not None and not wait_until_released(self.unstarted, seconds):
            return False
        left = None if seconds is None else max(0, seconds - (time.monotonic() - began))
        return self.is_done or self.stream.wait_for_call(self, left)

    def has_ended(self) -> bool:
        return self.is_done or (self.event is not None and self.is_enqueued and self.wait(0))

    def value(self) -> Any:
        """Return its result or raise its error, which does not count as collecting that."""
        if not self.has_result and self.error is None:
            self.wait()
        if self.error is not None:
            raise self.error
        return self.result

    def collect(self) -> None:
        """The program has the outcome now, and may hand it to other libraries."""
        self.pending_result = None
        if self.uncollected is not None:
            self.uncollected.collect()
