"""The plans of a recording's calls, joined into one piece of work that a stream can repeat."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import primitives
from ..execution.executor import Executor
from ..execution.plan import Miss, Plan
from ..interop import tensors
from ..interop.foreign import as_buffer, is_array
from ..memory.buffer import Buffer
from ..memory.place import HOST
from ..memory.pool import allocate
from ..operands import ranges
from ..operands.arguments import Operand
from ..operands.capture import Captured
from ..operands.reading import Reading, Stored, is_future
from ..support import tracing
from ..support.caches import Table
from ..support.script import NotKnownError
from . import results
from .array import Array
from .dispatch import Algorithm, Arguments, PlanningError
from .future import Converted, Future
from .staleness import Varying


class _Step:
    """One call of a round. To the calls after it, it is the producer of a pending result."""

    has_result = False

    def __init__(self, plan: Plan, state: tuple[Any, ...]) -> None:
        self.plan, self.state, self.gate = plan, state, 0
        self.pending_result = plan.form and (plan.form, plan.gaps(*state))

    def value(self) -> Any:
        return self.plan.finish(None, *self.state)


class _Collector:
    """Stands for a policy while the calls are planned."""

    _is_nowait = True

    def __init__(self, policy: Any, is_gated: bool) -> None:
        self._queue, self._stream, self._is_strict = policy._queue, policy._stream, policy._is_strict
        self._recording = True, is_gated
        self._plans = self._queue.plans.setdefault((self._is_strict, *self._recording), Table())

    def _run(self, plan: Plan, state: tuple[Any, ...]) -> _Step:
        return _Step(plan, state)

    def step(self, algorithm: Algorithm, arguments: Arguments) -> _Step:
        try:
            step: Any = algorithm.start(self, (self,), arguments)
        except PlanningError:
            raise NotKnownError from None  # The call raises it again when its turn comes.
        if type(step) is Miss or (step.plan.makes_arrays and step.plan.form is None):
            raise NotKnownError
        if step.plan.needs_python and self._stream.is_synchronous:
            raise NotKnownError
        return step


def _copies(policy: Executor, x: Operand) -> Any:
    if isinstance(items := ranges.contents_of(x), tuple):
        return tuple(_copies(policy, item) for item in items)
    source = ranges.as_input(x)
    output = results.new_output(policy, source.element, source.shape, source.home)
    primitives.copy(policy, source, output.range)
    return output.result()


def _do_nothing(policy: Executor) -> None:
    primitives.visit(policy, ranges.counting(1))


_COPIES, _NOTHING = Algorithm(_copies, (), False), Algorithm(_do_nothing, (), False)


def _owners_work(buffers: Sequence[Buffer]) -> list[Callable[[], Any]]:
    """Return functions that find what other libraries have queued on these arrays by then."""
    finders: dict[Any, Callable[[], Any]] = {}
    for buffer in buffers:
        device = buffer.place.device
        if buffer.library in ("cupy", "torch") and device.backend == "cuda":
            finders[buffer.library] = functools.partial(tensors.stream_finder(buffer.library), device._native)
        elif buffer.library in ("dpnp", "usm_ndarray"):
            finders[buffer.pending] = functools.partial(getattr, buffer, "pending")
        elif buffer.place is not HOST:
            array = buffer.owner if is_array(buffer.owner) else Array(buffer)
            finders[id(buffer.owner)] = functools.partial(_pending_work_on, array)
    return list(finders.values())


def _pending_work_on(array: Any) -> Any:
    return as_buffer(array, "a recorded operand").pending


def _with_stored_numbers(calls: Sequence[Any], varying: Sequence[Varying], address: int) -> dict[Any, Arguments]:
    arguments = {call: dict(call.arguments) for call in calls}
    for slot, (call, name, position, code) in enumerate(varying):
        kind, leaves = arguments[call][name]
        arguments[call][name] = Captured(
            kind, [*leaves[:position], Stored(code, address + 8 * slot), *leaves[position + 1 :]]
        )
    return arguments


class Run(NamedTuple):
    """The state of one run of a round."""

    times: int
    numbers: bytes
    """The varying ones, packed."""
    copies: dict[Any, _Step]
    owners: tuple[Any, ...]
    result: Callable[[Callable[[Any], Any]], Any]
    """Takes the function from a recorded call to its value."""


class Round:
    """A `Work`. Making one raises NotKnownError if some call needs the host between its steps.

    If any call can fail, each is gated by the one before, and the first by the last. So a failure stops all that
    follows, in this round and in later ones, and the round cannot be used again.
    """

    has_prerequisites = writes_operands = True
    is_brief = gives_view = has_producers = is_gated = False
    form = None

    def __init__(self, policy: Any, calls: Sequence[Any], varying: Sequence[Varying], is_gated: bool) -> None:
        self._collector, self._stream = _Collector(policy, is_gated), policy._stream
        self._steps: dict[Any, _Step] = {}
        reading = Reading(self._in_this_round)
        self._numbers = allocate(self._stream.place, (8 * len(varying),), np.dtype(np.uint8))
        self._uploaded = b""
        arguments = _with_stored_numbers(calls, varying, self._numbers.address)
        for call in calls:
            self._steps[call] = self._collector.step(call.algorithm, call.algorithm.frozen(reading, arguments[call]))
        self.can_fail = any(step.plan.can_fail for step in self._steps.values())
        self._last_status = self._close_ring() if is_gated else 0
        self._accesses = [each for step in self._steps.values() for each in step.plan.accesses(*step.state)]
        self._finders = _owners_work([leaf for leaf, _ in reading.touched if not is_future(leaf)])
        self._notifying = [step for step in self._steps.values() if step.plan.has_notices]
        self._repeat: Callable[[int], None] | None = None
        self._has_run = False

    @staticmethod
    def of(policy: Any, calls: Sequence[Any], varying: Sequence[Varying]) -> "Round":
        plain = Round(policy, calls, varying, False)
        return Round(policy, calls, varying, True) if plain.can_fail and not policy._stream.is_synchronous else plain

    def _in_this_round(self, future: Any) -> Any:
        if (step := self._steps.get(call := future._pydpl_call)) is not None:
            return Future(step, None)  # type: ignore[arg-type]
        if type(call) is Converted or not (future.done() and call.has_result):
            raise NotKnownError
        return call.result

    def _close_ring(self) -> int:
        # A kernel that was its own gate could stop while some of its blocks wait for others.
        if sum(bool(step.plan.status(*step.state)) for step in self._steps.values()) < 2:
            self._steps[None] = self._collector.step(_NOTHING, {})
        statuses = [step.plan.status(*step.state) for step in self._steps.values()]
        gate: int = next(filter(None, reversed(statuses)))
        for step, status in zip(self._steps.values(), statuses, strict=True):
            step.gate, gate = gate, status or gate
        return gate

    def run(self, times: int, numbers: bytes, copied: Iterable[Any], result: Any) -> Run:
        """`copied` are the calls whose arrays the user gets, which must outlast the next run."""
        for step in self._notifying:
            step.plan.notify(*step.state)
        copies = {
            call: self._collector.step(_COPIES, {"x": Future(step, None)})  # type: ignore[arg-type]
            for call in copied
            if (step := self._steps[call]).plan.form is not None and step.plan.form.has_arrays
        }
        return Run(
            times, numbers, copies, (*(find() for find in self._finders), *self._collector._queue.standing_work), result
        )

    def _all_steps(self, run: Run) -> list[_Step]:
        return [*self._steps.values(), *run.copies.values()]

    def prerequisites(self, run: Run) -> tuple[Sequence[Any], Sequence[Any]]:
        return (), run.owners

    def follows_only(self, stream: Any, run: Run) -> bool:
        return all(map(stream.own_work.__contains__, run.owners))

    def accesses(self, run: Run) -> list[Any]:
        return self._accesses + [each for step in run.copies.values() for each in step.plan.accesses(*step.state)]

    def _enqueue_once(self, stream: Any) -> None:
        for step in self._steps.values():
            step.plan.enqueue(stream, step.gate, *step.state)

    def enqueue(self, stream: Any, gate: int, run: Run) -> None:
        if run.numbers != self._uploaded:
            stream.upload(self._numbers.address, np.frombuffer(run.numbers, np.uint8))
            self._uploaded = run.numbers
        if tracing.listeners() or not (self._has_run or run.times > 1):  # A round that runs once is not worth a graph.
            stream.looping(self._enqueue_once)(run.times)
        else:
            self._repeat = self._repeat or stream.repeater(self._enqueue_once)
            self._repeat(run.times)
        self._has_run = True
        for step in run.copies.values():
            step.plan.enqueue(stream, self._last_status, *step.state)

    def mailboxes(self, run: Run) -> list[Any]:
        return [mailbox for step in self._all_steps(run) for mailbox in step.plan.mailboxes(*step.state)]

    def failure(self, run: Run) -> BaseException | None:
        errors = (step.plan.failure(*step.state) for step in self._steps.values() if step.plan.can_fail)
        return next((error for error in errors if error is not None), None)

    def finish(self, policy: Any, run: Run) -> Any:
        return run.result(functools.cache(lambda call: (run.copies.get(call) or self._steps[call]).value()))
