"""`dpl.record`: a body of calls that is planned once, and then runs without Python between its kernels."""

import functools
import operator
import struct
import threading
import traceback
from collections.abc import Callable, Iterator, Sized
from typing import TYPE_CHECKING, Any, Generic, NoReturn, SupportsIndex, TypeVar, overload

import numpy as np

from ..execution.call import Call
from ..operands.arguments import read_function
from ..operands.ranges import tuple_like
from ..operands.reading import Reading, is_future
from ..support.script import NotKnownError
from . import staleness
from .auto import AutoPolicy, chosen_for
from .dispatch import Algorithm, Arguments
from .future import Converted, Future
from .host_work import HostWork
from .policy import NowaitPolicy, Policy, require_policy
from .rounds import Round

if TYPE_CHECKING:
    import typing_extensions

    T = typing_extensions.TypeVar("T", default=Any)
else:
    T = TypeVar("T")

_NoFuture = Sized | complex | np.generic | None
_PACKAGE = __name__.partition(".")[0]
_MOST_IDLE_ROUNDS = 4


class _RecordedCall:
    """`given` are the arguments as the body passed them, and `arguments` are those, frozen."""

    pending_result, has_result, error = None, False, None
    tape: Any = None
    """What a team keeps, to make the call again."""

    def __init__(self, algorithm: Algorithm, given: Arguments, policy: Policy, choose: Any) -> None:
        self.algorithm, self.given, self.policy = algorithm, given, policy
        self.choose: Callable[[], Policy] | None = choose
        """Under `auto`, finds where the call would run now."""
        self.freeze()
        operands = [leaf for leaf, is_written in self.touched if is_written or algorithm.gives_view]
        outs = given.get("out") if isinstance(given.get("out"), tuple) else ()
        is_in_place = algorithm.gives_view or any(given.get(name) is not None for name in algorithm.written)
        self.makes_arrays: bool = (
            not is_in_place
            or any(each is None for each in outs or ())
            or any(getattr(leaf._pydpl_call, "makes_arrays", False) for leaf in operands if is_future(leaf))
        )
        """Whether the arrays in its result, if there are any, belong to the recording."""

    def freeze(self) -> None:
        reading = Reading()
        self.arguments, self.touched = self.algorithm.frozen(reading, self.given), reading.touched

    def frozen_now(self) -> Arguments:
        return self.algorithm.frozen(Reading(), self.given)

    def has_ended(self) -> bool:
        return False

    def wait(self, seconds: float | None = None) -> NoReturn:
        frames = (
            each
            for each in traceback.walk_stack(None)
            if each[0].f_globals.get("__name__", "").partition(".")[0] != _PACKAGE
        )
        frame, line = next(frames)
        raise RuntimeError(
            f'File "{frame.f_code.co_filename}", line {line}, waits for a recorded call, but nothing runs while '
            "a body is recorded. Pass the future to a later call, or return it and use the value that a run gives."
        )

    value = wait

    @property
    def stream(self) -> NoReturn:
        self.wait()


class _Recorder(NowaitPolicy):
    """What the body is given. `target` is blocking."""

    __slots__ = ("_calls", "_target")
    _calls: list[_RecordedCall]
    _target: Policy

    def __init__(self, target: Policy, calls: list[_RecordedCall]) -> None:
        super().__init__(target._queue, target._is_strict, True)
        for name, value in (("_plans", {}), ("_target", target), ("_calls", calls)):
            object.__setattr__(self, name, value)

    @property
    def device(self) -> Any:
        return self._target.device

    def _new_variant(self, strict: bool, nowait: bool) -> Policy:
        return _Recorder(self._target._variant(strict, False), self._calls)

    def with_threads(self, count: SupportsIndex) -> Any:
        return _Recorder(self._target.with_threads(count), self._calls)

    def wait(self) -> NoReturn:
        _RecordedCall.wait(self)  # type: ignore[arg-type]

    def _followed(self, future: Any) -> Policy:
        policy: Policy = future._call.policy
        return policy

    def _call(self, algorithm: Algorithm, args: tuple[Any, ...], kwargs: Arguments) -> Any:
        policy, choose = self._target, None
        if isinstance(policy, AutoPolicy):
            choose = functools.partial(chosen_for, algorithm, args, kwargs)
            policy = choose()._variant(policy._is_strict, False)
        self._calls.append(call := _RecordedCall(algorithm, algorithm.bound(args, kwargs), policy, choose))
        return Future(call, self)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        return f"<{self._target!r}, recording>"


def _futures_in(value: Any) -> Iterator[Future[Any]]:
    if isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _futures_in(item)
    elif is_future(value):
        yield value


def _value_of(call: Any, value_of_recorded: Callable[[Any], Any]) -> Any:
    if type(call) is Converted:
        return call.convert(_value_of(call.call, value_of_recorded))
    return value_of_recorded(call) if type(call) is _RecordedCall else call.value()


def _with_values(value: Any, value_of_recorded: Callable[[Any], Any]) -> Any:
    if is_future(value):
        return _value_of(value._pydpl_call, value_of_recorded)
    if isinstance(value, dict):
        return {key: _with_values(item, value_of_recorded) for key, item in value.items()}
    if not isinstance(value, tuple | list):
        return value
    items = [_with_values(item, value_of_recorded) for item in value]
    return items if isinstance(value, list) else tuple_like(value, items)


def _replay(calls: list[tuple[_RecordedCall, Arguments]], returned: Any, times: int) -> Any:
    """Make the calls one by one, for a body that no round can hold."""
    values: dict[Any, Any] = {}
    read = functools.partial(Reading, lambda future: _value_of(future._pydpl_call, values.__getitem__))
    if len({call.policy for call, _ in calls}) == 1 and (queue := calls[0][0].policy._queue).is_team:
        queue.repeat(calls, times, values, read)  # type: ignore[attr-defined]
    else:
        for _ in range(times):
            for call, arguments in calls:
                values[call] = call.algorithm.call(call.policy, **call.algorithm.frozen(read(), arguments))
    return _with_values(returned, values.__getitem__)


class Recording(Generic[T]):
    """What `record` returns."""

    def __init__(self, policy: Policy, body: Callable[[Any], Any]) -> None:
        self._policy, self._body, self._lock = policy, body, threading.Lock()
        self._record()

    def _record(self) -> None:
        calls: list[_RecordedCall] = []
        returned = self._body(_Recorder(self._policy._variant(self._policy._is_strict, False), calls))
        self._calls, self._returned = list(calls), returned
        self._copied = {
            call for future in _futures_in(returned) if getattr(call := future._call, "makes_arrays", False)
        }
        kernels = [
            id(each)
            for call in calls
            for name, each in call.given.items()
            if call.algorithm.roles[name] is read_function
        ]
        self._names_hold = staleness.watch_names(self._body, kernels)
        first = calls[0].policy if calls else self._policy
        self._runner = first._variant(self._policy._is_strict, self._policy._is_nowait)
        self._look_at_arguments()

    def _look_at_arguments(self) -> None:
        self._seen = {call: call.frozen_now() for call in self._calls}
        # A variable that the body rebound after a call has a value at that call which only the body can tell.
        self._current = {call for call in self._calls if staleness.are_alike(call.arguments, self._seen[call])}
        may_vary = self._current if self._runner._queue.place.has_float64 else ()
        self._numbers_now, self._varying = staleness.watch_arguments(self._calls, may_vary)
        self._pack = struct.Struct("".join(each.code for each in self._varying)).pack
        self._idle: list[Round] = []
        self._running: list[tuple[Call, Round]] = []

    def _refresh(self) -> tuple[Any, ...]:
        """Catch up with what the program has changed, and return the varying numbers."""
        if not self._names_hold() or self._has_moved():
            self._record()
        if (numbers := self._numbers_now()) is not False:
            return numbers
        changed = [call for call, seen in self._seen.items() if not staleness.are_alike(call.frozen_now(), seen)]
        if not self._current.issuperset(changed):
            self._record()
        elif changed:
            for call in changed:
                call.freeze()
            self._look_at_arguments()
        return tuple(call.arguments[name].leaves[position] for call, name, position, _ in self._varying)

    def _has_moved(self) -> bool:
        """Whether `auto` would now choose another stream."""
        return (
            bool(self._calls)
            and (choose := self._calls[0].choose) is not None
            and choose()._queue is not self._runner._queue
        )

    def __call__(self, times: SupportsIndex = 1) -> T:
        """Run the recorded calls `times` over, and return what the body did, with values in place of its futures."""
        if (times := operator.index(times)) < 1:
            raise ValueError(f"`times` must be at least 1, but it is {times}.")
        with self._lock:
            numbers = self._refresh()
            policy, returned, idle = self._runner, self._returned, self._idle
            try:
                chosen = self._take_round()
                state = (
                    chosen.run(times, self._pack(*numbers), self._copied, functools.partial(_with_values, returned)),
                )
            except NotKnownError:
                varying = {each.call for each in self._varying}
                calls = [(call, call.frozen_now() if call in varying else call.arguments) for call in self._calls]
                return self._run_as_host_work(policy, functools.partial(_replay, calls, returned, times))
            if policy._is_nowait:
                future = policy._run(chosen, state)
                self._running.append((future._call, chosen))
                return future
        result = policy._run(chosen, state)
        idle.append(chosen)
        return result

    def _take_round(self) -> Round:
        """A round holds the results of its run, so two runs that are in flight need two."""
        while self._running and self._running[0][0].has_ended():
            call, ended = self._running.pop(0)
            if call.has_result and len(self._idle) < _MOST_IDLE_ROUNDS:
                self._idle.append(ended)
        if self._idle:
            return self._idle.pop()
        policies = {call.policy for call in self._calls}
        if len(policies) != 1 or (policy := policies.pop())._queue.is_team:
            raise NotKnownError
        return Round.of(policy, self._calls, self._varying)

    def _run_as_host_work(self, policy: Policy, replay: Callable[[], Any]) -> Any:
        if not policy._is_nowait:
            return replay()
        touched = [each for call in self._calls for each in call.touched]
        outside = [each for each in touched if not (is_future(each[0]) and type(each[0]._call) is _RecordedCall)]
        return policy._submit(HostWork(replay, outside, policy._stream))

    def __repr__(self) -> str:
        return f"<dpl recording of {len(self._calls)} calls under {self._policy!r}>"


@overload
def record(policy: NowaitPolicy, body: Callable[[NowaitPolicy], Future[T] | _NoFuture]) -> Recording[Future[T]]: ...
@overload
def record(policy: Policy, body: Callable[[NowaitPolicy], Future[T] | _NoFuture]) -> Recording[T]: ...
def record(policy: Policy, body: Callable[[Any], Any]) -> Recording[Any]:
    """Call `body(p)` once, running nothing, and return `step`, which runs the calls that it made with `p`.

    Those calls return futures. `step(times=1)` runs them all, `times` over, waits once, and returns what `body` did,
    with the last round's values in place of the futures. Under `nowait` it returns a future of that.

    Every run reads the arrays, and what the functions capture, as they are then. If a variable that `body` names has
    been rebound, `body` is recorded again first. Waiting for a future inside `body` raises RuntimeError.

    >>> x = np.ones(3, int)
    >>> def double(p):
    ...     dpl.transform(p, x, lambda v: 2 * v, out=x)
    ...     return dpl.reduce(p, x)
    >>> int(record(dpl.par, double)(times=10))
    3072
    """
    if not callable(body):
        raise TypeError(f"`body` must be a function of a policy, not {type(body).__name__}.")
    return Recording(require_policy(policy), body)
