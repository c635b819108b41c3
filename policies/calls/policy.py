"""Execution policies: a queue, and how calls on it treat distant operands and the caller's time."""

import operator
from typing import Any, NoReturn, Self, SupportsIndex, cast

from ..backends.host.queue import HostQueue, host_queue
from ..execution.call import Call
from ..execution.executor import Executor
from ..execution.journals import Console
from ..execution.plan import HOST_WORK, Miss
from ..execution.queue import Queue
from ..execution.stream import Stream
from ..memory.place import Device
from ..operands.reading import Reading, is_future, waiting
from ..support import lazy
from ..support.caches import Table
from ..support.errors import TrackedTensorError
from .dispatch import UNUSUAL, Algorithm, Arguments, PlanningError, not_a_policy
from .future import Future
from .host_work import HostWork, after_producers


@lazy.traceable
def _variant_of(policy: "Policy", strict: bool, nowait: bool) -> "Policy":
    if strict is policy._is_strict and nowait is policy._is_nowait:
        return policy
    return policy._variants.get((strict, nowait)) or policy._variants.setdefault(
        (strict, nowait), policy._new_variant(strict, nowait)
    )


class Policy(Executor):
    """Says where and how an algorithm runs. Get one from `dpl.seq`, `dpl.par`, `dpl.device_policy()` and the like."""

    __slots__ = ("_is_nowait", "_plans", "_stream", "_variants")
    _is_nowait: bool
    _stream: Stream
    _variants: dict[Any, "Policy"]
    _recording = False, False
    """Whether its plans are for a round, and whether they are gated there."""

    def __init__(self, queue: Queue[Any], strict: bool = False, nowait: bool = False) -> None:
        super().__init__(queue, strict)
        plans = queue.plans.setdefault(strict, Table())
        for name, value in (("_is_nowait", nowait), ("_stream", queue.stream), ("_plans", plans), ("_variants", {})):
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
        return cast(Self, _variant_of(self, True, self._is_nowait))

    @property
    def nowait(self) -> "NowaitPolicy":
        """This policy, but with every call returning a `Future` at once."""
        return cast(NowaitPolicy, _variant_of(self, self._is_strict, True))

    _variant = _variant_of

    def _new_variant(self, strict: bool, nowait: bool) -> "Policy":
        return (NowaitPolicy if nowait else Policy)(self._queue, strict, nowait)

    def with_threads(self, count: SupportsIndex) -> Self:
        """Return this parallel host policy with a fixed number of threads."""
        return cast(Self, _with_threads(self, count))

    def wait(self) -> None:
        """Wait for all work on the queue, and raise the first error of a `nowait` call that nobody has collected."""
        self._stream.wait()

    def _run(self, work: Any, state: tuple[Any, ...]) -> Any:
        """Take a call whose plan has been found."""
        if not self._is_nowait:
            self._stream.run(work, state)
            return work.finish(self, *state)
        call = Call(self._stream, work, state)
        if work.form is not None:
            call.pending_result = work.form, work.gaps(*state)
        self._stream.submit(call)
        return Future(call, self)

    def _call(self, algorithm: Algorithm, args: tuple[Any, ...], kwargs: Arguments) -> Any:
        try:
            if type(outcome := algorithm.start(self, args, kwargs)) is not Miss:
                return outcome
            return self._call_frozen(algorithm, algorithm.bound(args, kwargs), outcome)
        except PlanningError as wrapper:
            error = cast(Exception, wrapper.__cause__)
        except TrackedTensorError as met:
            error = met.with_traceback(None)
        if isinstance(error, TrackedTensorError):
            return algorithm.hand_to_pytorch(self, args, kwargs, error.tensor, error.label)
        if self._is_nowait:
            return Future(self._stream.failed(error), self)
        raise error

    def _call_frozen(self, algorithm: Algorithm, given: Arguments, why: Miss) -> Any:
        """Plans are tried again if the arguments were unusual, and once more with the results of their futures."""
        arguments = algorithm.frozen(reading := Reading(), given)
        if why is UNUSUAL and type(why := algorithm.start(self, (self,), arguments)) is not Miss:
            return why
        if self._is_nowait:
            blocking = self._variant(self._is_strict, False)

            def run() -> Any:
                return algorithm.call(blocking, **algorithm.frozen(after_producers(), arguments))

            self._queue.place.check_usable()
            return self._submit(HostWork(run, reading.touched, self._stream, algorithm.gives_view))
        self._stream.drain()
        if why is not HOST_WORK:
            arguments = algorithm.frozen(waiting(), arguments)
            has_futures = any(is_future(leaf) for leaf, _ in reading.touched)
            if has_futures and type(outcome := algorithm.start(self, (self,), arguments)) is not Miss:
                return outcome
        with Console():
            return algorithm.run_at_once(Executor(self._queue, self._is_strict), arguments)

    def _submit(self, work: HostWork) -> Future[Any]:
        call = Call(self._stream, work, ())
        self._stream.submit_host_work(call, self._stream.is_users and work.is_within_reach(self._queue.place))
        return Future(call, self)

    def _followed(self, future: Future[Any]) -> "Policy":
        """Return where `auto` runs a call whose first input is one of its pending futures."""
        return self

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


@lazy.traceable
def _with_threads(policy: Policy, count: SupportsIndex) -> Policy:
    if not (isinstance(policy._queue, HostQueue) and policy._queue.is_parallel):
        raise ValueError(f"{policy} has no thread count to set. Use dpl.par.with_threads(n).")
    if operator.index(count) < 1:
        raise ValueError(f"A policy needs at least one thread, not {count}.")
    return type(policy)(host_queue(policy._queue.name, operator.index(count)), policy._is_strict, policy._is_nowait)


def _host_policy(name: str, threads: int | None = None, strict: bool = False, nowait: bool = False) -> Policy:
    return (NowaitPolicy if nowait else Policy)(host_queue(name, threads), strict, nowait)


seq, unseq, par, par_unseq = (_host_policy(name) for name in ("seq", "unseq", "par", "par_unseq"))


def require_policy(policy: Any) -> Policy:
    if not isinstance(policy, Policy):
        raise not_a_policy(policy)
    return policy
