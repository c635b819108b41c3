"""The result of a `nowait` call."""

import os
import weakref
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from ..support.errors import DeviceError
from ..support.tracing import log
from ..support.worker import Worker

if TYPE_CHECKING:
    import concurrent.futures

T = TypeVar("T", covariant=True)

alive: weakref.WeakSet["Future[Any]"] = weakref.WeakSet()


def _promise() -> "concurrent.futures.Future[Any]":
    """Return one that cannot be cancelled. A program with no `nowait` call never pays for the import."""
    import concurrent.futures

    promise: concurrent.futures.Future[Any] = concurrent.futures.Future()
    promise.set_running_or_notify_cancel()
    return promise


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


class Future(Generic[T]):
    """What a call under `policy.nowait` returns. It may be awaited, or passed to a later call in place of its result.

    >>> total = dpl.reduce(dpl.par.nowait, [1, 2, 3])
    >>> int(total.result()), total.done()
    (6, True)
    """

    def __init__(self, callbacks: Worker) -> None:
        self._callbacks = callbacks
        self._outcome: concurrent.futures.Future[T] = _promise()
        self._uncollected: Uncollected | None = None
        alive.add(self)

    def done(self) -> bool:
        """Whether the call has finished, with a result or an error. Never waits."""
        return self._outcome.done()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        """Wait for the call and return its error, if it had one. Raises TimeoutError after `timeout` seconds."""
        error = self._outcome.exception(timeout)
        if self._uncollected is not None:
            self._uncollected.collect()
        return error

    def result(self, timeout: float | None = None) -> T:
        """Wait for the call and return its result or raise its error. Raises TimeoutError after `timeout` seconds."""
        self.exception(timeout)
        return self._outcome.result()

    def add_done_callback(self, callback: Callable[["Future[T]"], object]) -> None:
        """Call `callback(self)` when done: at once if it already is, else on a thread of pydpl's. Errors are logged."""
        if not self.done():
            self._outcome.add_done_callback(lambda _: self._callbacks.put(lambda: callback(self)))
            return
        try:
            callback(self)
        except Exception:
            log.exception("A future's callback raised")

    def __await__(self) -> Generator[Any, None, T]:
        import asyncio

        if not self.done():
            finished = _promise()
            self._outcome.add_done_callback(lambda _: finished.set_result(None))
            yield from asyncio.wrap_future(finished).__await__()
        return self.result()

    def __repr__(self) -> str:
        return f"<dpl.Future {'pending' if not self.done() else 'failed' if self._outcome.exception() else 'done'}>"

    def _pydpl_value(self) -> T:
        return self.result()


def then(outcome: Any, finish: Callable[[Any], Any]) -> Any:
    """Return `finish(outcome)` or, for a future, a future of `finish` of its result. `finish` must be quick."""
    if not isinstance(outcome, Future):
        return finish(outcome)
    derived: Future[Any] = Future(outcome._callbacks)

    def settle(done: "concurrent.futures.Future[Any]") -> None:
        derived._uncollected = outcome._uncollected
        try:
            derived._outcome.set_result(finish(done.result()))
        except BaseException as error:
            derived._outcome.set_exception(error)

    outcome._outcome.add_done_callback(settle)
    return derived


def _fail_parents_futures() -> None:
    """No thread of a forked child would ever finish them."""
    for future in list(alive):
        # Not `done()`, whose lock a thread of the parent may have held.
        if future._outcome._state != "FINISHED":
            future._outcome = _promise()
            future._outcome.set_exception(DeviceError("This call was still pending when the process was forked."))


os.register_at_fork(after_in_child=_fail_parents_futures)
