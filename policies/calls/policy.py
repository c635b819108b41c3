"""Execution policies: a queue, and how calls on it treat distant operands and the caller's time."""

import functools
import inspect
import operator
from collections.abc import Callable, Collection
from typing import Any, NoReturn, ParamSpec, Self, SupportsIndex, TypeVar

from ..backends.host.queue import HostQueue, host_queue
from ..execution.executor import Executor
from ..execution.queue import Queue
from ..memory import ordering
from ..memory.place import Device
from ..replay.dispatch import replaying
from ..support.errors import DistributedOperandError
from . import future
from .freezing import FrozenCall, ready

P = ParamSpec("P")
R = TypeVar("R")


class Policy(Executor):
    """Says where and how an algorithm runs. Get one from `dpl.seq`, `dpl.par`, `dpl.device_policy()` and the like."""

    __slots__ = ("_is_nowait",)
    _is_nowait: bool

    def __init__(self, queue: Queue[Any], strict: bool = False, nowait: bool = False) -> None:
        for name, value in (("_queue", queue), ("_is_strict", strict), ("_is_nowait", nowait)):
            object.__setattr__(self, name, value)

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError("Policies are immutable. `strict`, `nowait` and `with_threads` return new ones.")

    __delattr__ = __setattr__

    @property
    def device(self) -> Device:
        """The device that it runs on."""
        return self._queue.place.device

    @property
    def queue(self) -> Any:
        """The native queue: a `dpctl.SyclQueue`, a CUDA stream, or None on the host."""
        return self._queue.native

    @property
    def strict(self) -> Self:
        """This policy, but raising `AccessError` for an operand that it would have to copy to its device."""
        return type(self)(self._queue, True, self._is_nowait)

    @property
    def nowait(self) -> "NowaitPolicy":
        """This policy, but with every call returning a `Future` at once."""
        return NowaitPolicy(self._queue, self._is_strict, True)

    def with_threads(self, count: SupportsIndex) -> Self:
        """Return this parallel host policy with a fixed number of threads."""
        if not (isinstance(self._queue, HostQueue) and self._queue.is_parallel):
            raise ValueError(f"{self} has no thread count to set. Use dpl.par.with_threads(n).")
        if operator.index(count) < 1:
            raise ValueError(f"A policy needs at least one thread, not {count}.")
        return type(self)(host_queue(self._queue.name, operator.index(count)), self._is_strict, self._is_nowait)

    def wait(self) -> None:
        """Wait for all work on the queue, and raise the first error of a `nowait` call that nobody has collected."""
        self._queue.lane.drain()
        self._queue.lane.callbacks.flush()
        self._queue.wait()
        self._queue.lane.raise_uncollected()

    def _schedule(self, function: Callable[..., Any], arguments: dict[str, Any], written: Collection[str]) -> Any:
        """A distributed policy takes the call over here."""
        if not self._is_nowait:
            self._queue.lane.drain()
            return _run(function, written, policy=self, **ready(arguments))
        self._queue.place.check_usable()
        blocking = functools.partial(_run, function, written, policy=Policy(self._queue, self._is_strict))
        return self._queue.lane.submit(FrozenCall(blocking, arguments, written))

    def _refuse(self, error: Exception) -> Any:
        """Fail a call that could not be scheduled. Under MPI the other ranks must hear of it."""
        raise error

    def _key(self) -> tuple[Any, ...]:
        return self._queue, self._is_strict, self._is_nowait

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Policy) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        return f"{self._queue!r}{'.strict' * self._is_strict}{'.nowait' * self._is_nowait}"

    def __reduce__(self) -> tuple[Any, ...]:
        if not isinstance(self._queue, HostQueue):
            raise TypeError(f"{self} belongs to this process. Send its `device.id`, and call device_policy there.")
        return _host_policy, (self._queue.name, self._queue.threads, self._is_strict, self._is_nowait)

    def __copy__(self, memo: Any = None) -> "Policy":
        return self

    __deepcopy__ = __copy__


class NowaitPolicy(Policy):
    """What `policy.nowait` returns. Its calls return a `Future`."""

    __slots__ = ()


def _host_policy(name: str, threads: int | None = None, strict: bool = False, nowait: bool = False) -> Policy:
    return (NowaitPolicy if nowait else Policy)(host_queue(name, threads), strict, nowait)


seq, unseq, par, par_unseq = (_host_policy(name) for name in ("seq", "unseq", "par", "par_unseq"))


def require_policy(policy: Any) -> Policy:
    if not isinstance(policy, Policy):
        raise TypeError(f"Expected a policy, such as dpl.par or dpl.device_policy(), not {type(policy).__name__}.")
    return policy


def schedule(function: Callable[..., R], arguments: dict[str, Any], written: Collection[str] = ()) -> Any:
    """Call `function(**arguments)` after the earlier calls on its `policy`: now, or later if that is `nowait`."""
    return require_policy(arguments.pop("policy"))._schedule(function, arguments, written)


def _run(function: Callable[..., Any], written: Collection[str], /, **arguments: Any) -> Any:
    try:
        return function(**arguments)
    except DistributedOperandError as error:
        rerun = error.rerun
    return rerun(function, arguments, written)


def algorithm(*written: str, replayable: bool = False) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Make a blocking function of a `policy` work under `nowait` and take futures.

    `written` names the parameters that it changes in place. Ranges and functions are known by their names.

    `replayable` lets a warm call that is one kernel skip the function. It promises that the function touches its
    operands only through `binding.run`, gets new results from `recording.made`, does not look at the numbers in its
    functions and elements, and does all that depends on a kernel's outcome through `recording.then`.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        signature = inspect.signature(function)
        futures = future.alive.data  # type: ignore[attr-defined]

        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            if args and type(policy := args[0]) is Policy and not (policy._is_nowait or futures or ordering.pending):
                try:
                    return function(*args, **kwargs)
                except DistributedOperandError:
                    pass  # Raised before any write. The slow way deals with it.
            try:
                arguments = dict(signature.bind(*args, **kwargs).arguments)
            except TypeError as error:
                if args and isinstance(policy := args[0], Policy):
                    return policy._refuse(error)
                if args:
                    require_policy(args[0])
                raise
            outcome: R = schedule(function, arguments, written)
            return outcome

        return functools.wraps(function)(replaying(call, list(signature.parameters), Policy)) if replayable else call

    return decorate
