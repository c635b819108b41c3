"""The result of a `nowait` call."""

import functools
import numbers
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, Generic, SupportsIndex, TypeVar

import numpy as np

from ..execution.call import Call
from ..support.tracing import log
from .parts import part_of

if TYPE_CHECKING:
    pass

T = TypeVar("T", covariant=True)


class Future(Generic[T]):
    """What a call under `policy.nowait` returns. It may be awaited, or passed to a later call in place of its result.

    >>> total = dpl.reduce(dpl.par.nowait, [1, 2, 3])
    >>> int(total.result()), total.done()
    (6, True)
    """

    __slots__ = ("__weakref__", "_call", "_policy", "_pydpl_call")

    def __init__(self, call: Call, policy: Any) -> None:
        self._call, self._policy = call, policy
        self._pydpl_call: Any = call
        """What later calls take its result from."""

    def done(self) -> bool:
        """Whether the call has finished, with a result or an error. Never waits."""
        return self._call.has_ended()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        """Wait for the call and return its error, if it had one. Raises TimeoutError after `timeout` seconds."""
        if not self._call.wait(timeout):
            raise TimeoutError
        self._call.collect()
        return self._call.error

    def result(self, timeout: float | None = None) -> T:
        """Wait for the call and return its result or raise its error. Raises TimeoutError after `timeout` seconds."""
        self.exception(timeout)
        result: T = self._pydpl_call.value()
        return result

    def add_done_callback(self, callback: Callable[["Future[T]"], object]) -> None:
        """Call `callback(self)` when done: at once if it already is, else on a thread of pydpl's. Errors are logged."""
        if self.done() or not self._call.stream.call_back(self._call, functools.partial(callback, self)):
            try:
                callback(self)
            except Exception:
                log.exception("A future's callback raised")

    def __await__(self) -> Generator[Any, None, T]:
        import asyncio
        import concurrent.futures

        if not self.done():
            finished: concurrent.futures.Future[None] = concurrent.futures.Future()
            finished.set_running_or_notify_cancel()
            self.add_done_callback(lambda _: finished.set_result(None))
            yield from asyncio.wrap_future(finished).__await__()
        return self.result()

    def __getitem__(self, key: "SupportsIndex | slice | Future[Any]") -> "Future[Any]":
        """Return a future for a field of a tuple, an element, or a slice, which is a view. Never waits."""
        part: Future[Any] = part_of(self._policy, self, key)
        return part

    __iter__ = None

    def __bool__(self) -> bool:
        """Wait for the result. If that is a number or None, return its truth, and else True."""
        result = self.result()
        return bool(result) if result is None or isinstance(result, numbers.Number | np.generic) else True

    def __float__(self) -> float:
        return float(self.result())  # type: ignore[arg-type]

    def __int__(self) -> int:
        return int(self.result())  # type: ignore[call-overload]

    def __repr__(self) -> str:
        return f"<dpl.Future {'pending' if not self.done() else 'failed' if self._call.error else 'done'}>"


class Converted:
    """Stands for a call whose result goes through a function on the host."""

    pending_result = None

    def __init__(self, call: Any, convert: Callable[[Any], Any]) -> None:
        self.call, self.convert = call, convert

    def __getattr__(self, name: str) -> Any:
        return getattr(self.call, name)

    @functools.cached_property
    def result(self) -> Any:
        return self.convert(self.call.result)

    def value(self) -> Any:
        self.call.value()
        return self.result


def then(outcome: Any, convert: Callable[[Any], Any]) -> Any:
    """Return `convert(outcome)` or, for a future, a future of `convert` of its result."""
    if not isinstance(outcome, Future):
        return convert(outcome)
    derived: Future[Any] = Future(outcome._call, outcome._policy)
    derived._pydpl_call = Converted(outcome._pydpl_call, convert)
    return derived
