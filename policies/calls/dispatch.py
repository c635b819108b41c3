"""Takes a call to its plan.

The first call of a kind is read by a `Transcript`, whose lines become a *reader*: straight-line code that checks the
arguments of a later call, fetches their addresses and lengths, and starts a plan with those. Arguments that no reader
can follow, such as lists and objects, are frozen first, and the frozen ones are read instead.

Programs repeat themselves, so the first reader to be tried is the one that came after the last one the time before.
"""

import functools
import inspect
import types
from collections.abc import Callable, Collection, Mapping
from typing import Any, ParamSpec, TypeVar

from ..execution.executor import Executor
from ..execution.plan import MISSED, NEEDS_RESULTS, Miss, Planner
from ..operands.arguments import frozen, role_of
from ..operands.capture import Captured
from ..operands.ranges import Snapshot
from ..operands.reading import Reading, UnusualError
from ..operands.transcript import Transcript
from ..support import lazy
from ..support.errors import DistributedOperandError, TrackedTensorError
from ..support.script import NotKnownError, function_of, indented

P = ParamSpec("P")
R = TypeVar("R")
Arguments = dict[str, Any]
Reader = Callable[[tuple[Any, ...], Arguments, Any], Any]

UNUSUAL = Miss()
_pytorch = lazy.LazyModule("pydpl.pytorch.calls")
_MOST_ENTRIES = 4096
_MOST_ALIKE = 32
"""Of the readers that share a hint, and of the plans that share a signature."""


class PlanningError(Exception):
    """The algorithm has raised its `__cause__` before any of it ran."""


def not_a_policy(given: Any) -> TypeError:
    return TypeError(f"Expected a policy, such as dpl.par or dpl.device_policy(), not {type(given).__name__}.")


def _hint(argument: Any) -> Any:
    """Something cheap that tells most calls of one algorithm apart."""
    cls = type(argument)
    if cls is types.FunctionType:
        return argument.__code__
    if cls is Snapshot:
        return _hint(argument.contents)
    return argument.type if cls is Captured else len(argument) if cls is tuple else cls


class Algorithm:
    """`body` takes an `Executor` and frozen arguments. `call` is what users call."""

    def __init__(self, body: Callable[..., Any], written: Collection[str], gives_view: bool) -> None:
        self.body, self.written, self.gives_view = body, frozenset((*written, "out")), gives_view

        @functools.wraps(body)
        def call(*args: Any, **kwargs: Any) -> Any:
            try:
                policy = args[0]
                last = policy._plans.get(self)
            except (IndexError, AttributeError):
                return self._call_by_keyword(args, kwargs)
            if last is None and policy._follows_data:
                policy = policy._chosen_for(self, args, kwargs)
                last = policy._plans.get(self)
            if last is not None and type(result := (reader := last.following)(args, kwargs, policy)) is not Miss:
                if reader is not last:
                    policy._plans[self] = reader
                return result
            return policy._call(self, args, kwargs)

        self.call = lazy.traceable(call)

    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.body)

    @functools.cached_property
    def roles(self) -> dict[str, Any]:
        return {name: role_of(each.annotation) for name, each in list(self._signature.parameters.items())[1:]}

    @functools.cached_property
    def _positional(self) -> list[str]:
        return [name for name in self.roles if self._signature.parameters[name].kind.name != "KEYWORD_ONLY"]

    @functools.cached_property
    def _required(self) -> set[str]:
        return {name for name in self.roles if self._signature.parameters[name].default is inspect.Parameter.empty}

    def _call_by_keyword(self, args: tuple[Any, ...], kwargs: Arguments) -> Any:
        if args:
            raise not_a_policy(args[0])
        self._signature.bind(**kwargs)
        return self.call(kwargs.pop("policy"), **kwargs)

    def bound(self, args: tuple[Any, ...], kwargs: Arguments) -> Arguments:
        """Return the arguments after the policy, in the order of the parameters."""
        given = dict(zip(self._positional, args[1:], strict=False), **kwargs)
        if len(given) != len(args) - 1 + len(kwargs) or not self._required <= given.keys() <= self.roles.keys():
            self._signature.bind(*args, **kwargs)
        return {name: given[name] for name in self.roles if name in given} if kwargs else given

    def frozen(self, reading: Reading, arguments: Mapping[str, Any]) -> Arguments:
        return frozen(reading, self.roles, self.written, {name: ("", each) for name, each in arguments.items()})

    def run_at_once(self, executor: Executor, arguments: Arguments) -> Any:
        """Take each step as the body comes to it. The arguments are frozen, and have no futures."""
        try:
            return self.body(executor, **arguments)
        except DistributedOperandError as error:  # It is raised before anything is written.
            team = error.team
        return team.public._run_collected(executor, self, arguments)

    def hand_to_pytorch(self, policy: Any, args: tuple[Any, ...], kwargs: Arguments, tensor: Any, label: str) -> Any:
        """Make a call that has met a tensor which PyTorch differentiates, traces or captures."""
        return _pytorch.take(self, policy, self.bound(args, kwargs), tensor, label)

    def start(self, policy: Any, args: tuple[Any, ...], kwargs: Arguments, may_plan: bool = True) -> Any:
        """Hand the call's plan to `policy._run`, or return the `Miss` that says why it has none."""
        table = policy._plans
        readers = table.get(key := (self, *map(_hint, args[1:]), *kwargs, *map(_hint, kwargs.values())), {})
        for reader in tuple(readers.values()):
            if (result := reader(args, kwargs, policy)) is not MISSED:
                if type(result) is not Miss:
                    table.get(self, reader).following, table[self] = reader, reader
                return result
        if not may_plan:
            return MISSED
        if len(table) > _MOST_ENTRIES:
            table.clear()
        return self._start_unread(policy, args, kwargs, table.setdefault(key, {}))

    def _start_unread(self, policy: Any, args: tuple[Any, ...], kwargs: Arguments, readers: dict[Any, Reader]) -> Any:
        queue, given = policy._queue, self.bound(args, kwargs)
        transcript: Any = queue.transcript() if queue.is_team else Transcript(queue.place)
        where = {name: f"kwargs[{name!r}]" if name in kwargs else f"args[{k}]" for k, name in enumerate(given, 1)}
        transcript.require("args", f"len({{0}}) == {len(args)} and len(kwargs) == {len(kwargs)}")
        starts: list[Callable[..., Any]] = []
        tracked: tuple[Any, ...] = ()
        try:
            arguments = frozen(
                transcript, self.roles, self.written, {name: (where[name], given[name]) for name in given}
            )
        except UnusualError:
            arguments, ending = None, [f"return {transcript.script.source(UNUSUAL)}"]
        except TrackedTensorError as met:
            if met.at is None:
                raise
            arguments, tracked = None, (met.tensor, met.label)
            handing_over = transcript.script.source(self.hand_to_pytorch)
            ending = [f"return {handing_over}(policy, args, kwargs, {met.at}, {met.label!r})"]
        signature = (self, *transcript.lines, *transcript.facts)
        if arguments is not None:
            starts = policy._plans.setdefault(signature, starts)
            values = "".join(f", {name}" for name in transcript.values)
            ending = ["for start in starts:", f"    if (result := start(policy{values})) is not MISSED: return result"]
        codes = [each for each in transcript.script.constants.values() if type(each) is types.CodeType]
        if (identity := (signature, *codes)) not in readers:
            if len(readers) >= _MOST_ALIKE:
                readers.pop(next(iter(readers)), None)
            lines = [
                "try:",
                *indented(transcript.lines),
                "except Exception:",
                "    return MISSED",
                *ending,
                "return MISSED",
            ]
            constants = transcript.script.constants | {"starts": starts, "MISSED": MISSED}
            readers[identity] = reader = function_of(["args", "kwargs", "policy"], lines, constants)
            reader.following = reader  # type: ignore[attr-defined]
        if arguments is None:
            return self.hand_to_pytorch(policy, args, kwargs, *tracked) if tracked else UNUSUAL
        examples = [each.example for each in transcript.values.values()]
        for start in tuple(starts):
            if (result := start(policy, *examples)) is not MISSED:
                return result
        start = (
            transcript.start_for(self.body, arguments)
            if queue.is_team
            else self._planned(policy, transcript, arguments)
        )
        starts[:] = start, *starts[: _MOST_ALIKE - 1]
        result = start(policy, *examples)
        return NEEDS_RESULTS if result is MISSED else result  # Another thread has changed what the call reads.

    def _planned(self, policy: Any, transcript: Transcript, arguments: Arguments) -> Callable[..., Any]:
        queue = policy._queue
        planner = Planner(transcript, queue, *policy._recording)
        if transcript.has_unknown_future:
            return planner.as_host_work()
        try:
            queue.place.check_usable()
            result = self.body(Executor(queue, policy._is_strict, planner), **arguments)
            return planner.finished(result, policy._plans.setdefault("forms", {}))
        except NotKnownError:
            return planner.as_host_work()
        except Exception as error:
            if transcript.producers:  # If one of them fails, that is the error to raise.
                return lambda *values: NEEDS_RESULTS
            raise PlanningError from error


def algorithm(*written: str, gives_view: bool = False) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Make a function of an executor work under every policy.

    The annotations of its parameters give their roles. `written` names those that it changes in place, besides `out`.
    It may be run while a call is planned, so it treats lengths as sizes (see support/sizes.py).
    """
    return lambda body: Algorithm(body, written, gives_view).call
