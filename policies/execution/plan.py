"""A plan: the steps of one algorithm for arguments of one signature, as straight-line Python.

An algorithm's body runs once, with variables for addresses and lengths, and its primitives write steps here. Every
branch that it took on a variable has become a guard. Blocking, `nowait` and recorded calls all run the same plan.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..compiler.journals import Cells
from ..compiler.types import ExceptionClass
from ..memory import ordering
from ..memory.buffer import Buffer
from ..memory.checks import check_pointers
from ..memory.place import HOST, Place
from ..operands.forms import Form, stand_in_for, structure_of
from ..operands.transcript import Transcript
from ..support import forks, settings
from ..support.script import (
    ALLOCATED,
    ARGUMENT,
    NotKnownError,
    Variable,
    function_of,
    indented,
    variables_in,
    without_unused,
)
from ..support.sizes import address_in, at_most, cell, divide_up, is_late, is_symbolic, larger
from .jobs import Job
from .queue import Queue
from .steps import NO_BOX, Box, Steps

_SCRATCH_ALIGNMENT = 256
_LEADING_PARAMETERS = {"enqueue": ("stream", "gate"), "finish": ("policy",), "follows_only": ("stream",)}


class Miss:
    """What generated code returns when it does not run the call."""


MISSED, HOST_WORK, NEEDS_RESULTS = Miss(), Miss(), Miss()
"""The code is not for this call; the call is one step of host work; it must first wait for its futures' results."""


class Plan:
    """`start(policy, *values)` checks the guards, allocates, and hands the call to the policy.

    The other functions are those of a `Work`. Each is compiled when it is first used.
    """

    start: Callable[..., Any]
    form: Form | None = None
    has_producers = has_notices = is_gated = False
    is_brief = has_prerequisites = writes_operands = gives_view = can_fail = needs_python = makes_arrays = False

    def __init__(self, state: Sequence[str], bodies: dict[str, list[str]], constants: dict[str, Any]) -> None:
        self._state, self._bodies, self._constants = state, bodies, constants

    def __getattr__(self, name: str) -> Any:
        if name not in self._bodies:
            raise AttributeError(name)
        parameters = [*_LEADING_PARAMETERS.get(name, ()), *self._state]
        return vars(self).setdefault(name, function_of(parameters, self._bodies[name], self._constants))


class Planner(Steps):
    def __init__(self, transcript: Transcript, queue: Queue[Any], is_recorded: bool, is_gated: bool) -> None:
        self.script, self._transcript, self._queue = transcript.script, transcript, queue
        self.is_recorded, self._is_synchronous = is_recorded, queue.stream.is_synchronous
        if self._is_synchronous:
            self.gates = []
        elif is_recorded:  # Each call of a recording that can fail is gated by the one before.
            self.gates = [Box(address_in(Variable(self.script, "gate", ALLOCATED)), 0, None)] * is_gated
        else:
            self.gates = [Box(address, 0, owner) for address, owner in transcript.gates]
        self.launches, self.makes_arrays = 0, False
        self.blocking_policy = Variable(self.script, "policy", ALLOCATED)
        """For what works out the result: the caller's policy, or None if the call does not block."""
        self._steps: list[str] = []
        self._checks: list[str] = []
        self._notices: dict[str, None] = {}
        self._boxes: list[Box] = []
        self._used: dict[str, tuple[Buffer, bool]] = {}
        self._owners: dict[str, Any] = {}
        self._places: set[Place] = {queue.place}
        self._scratch = Variable(self.script, self.script.new_name(), ALLOCATED)
        self._scratch_addresses: set[Variable] = set()
        self._scratch_bytes, self._scratch_peaks = 0, list[int]()
        self._is_brief, self._can_fail, self._needs_python = True, False, False

    def allocated(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self.script.allocated(self.script.call(function, *arguments))

    def part_of(self, variable: Variable, step: str) -> Variable:
        return self.script.allocated(variable.text + step)

    def address_of(self, function: Callable[[Any], int], memory: Any) -> Any:
        return address_in(self.allocated(function, memory), 16)

    def packed(self, pack: Callable[..., bytes], words: Sequence[Any]) -> Any:
        return Variable(self.script, self.script.call(pack, *words), ALLOCATED)

    def mailbox(self, nbytes: int) -> Box:
        owner = self.allocated(self._queue.place.mailboxes.take, at_most(nbytes))  # type: ignore[attr-defined]
        address, host_address = (address_in(self.part_of(owner, name)) for name in (".address", ".host_address"))
        return Box(address, host_address, owner)

    def scratch(self, nbytes: int) -> Any:
        """Binding takes the address to be apart from every other, and it orders nothing."""
        variable = self.script.allocated(f"{self._scratch.text}.address + {self.script.source(self._scratch_bytes)}")
        self._scratch_addresses.add(variable)
        self._scratch_bytes += divide_up(at_most(nbytes), _SCRATCH_ALIGNMENT) * _SCRATCH_ALIGNMENT
        return address_in(variable, 16)

    @contextlib.contextmanager
    def reusing_scratch(self) -> Iterator[None]:
        """The scratch memory that is taken in here is free again afterwards."""
        before = self._scratch_bytes
        yield
        self._scratch_peaks.append(self._scratch_bytes)
        self._scratch_bytes = before

    def before_each_run(self, function: Callable[[Any], None], operand: Variable) -> None:
        """Have the calling thread call a function on one of the caller's operands, even where the plan is recorded."""
        if operand.stage == ARGUMENT:
            self._notices[self.script.call(function, operand)] = None

    def touch(self, buffer: Buffer, is_written: bool) -> None:
        """Note that a step uses this memory."""
        terms = getattr(buffer.address, "terms", None)
        if terms is None or not self._scratch_addresses.isdisjoint(terms):
            return
        access = self.script.source(ordering.access(buffer, is_written))
        self._used[access] = buffer, is_written
        self._places.add(buffer.place)
        if buffer.pending is not None:
            self._owners[self.script.source(buffer.pending)] = buffer.pending

    def launch(self, job: Job, binary: Any, box: Box, *arguments: Any, is_brief: bool = False) -> None:
        source = self.script.source
        self.script.constant(job.info)  # Its failures name lines of functions that nothing else may remember.
        launch = f"stream.launch({', '.join(map(source, arguments))})"
        needed = (slot.position for slot in job.info.slots if type(slot.type) in (ExceptionClass, Cells))
        leaves = {position: job.leaves[position] for position in needed}
        error = f"{source(binary.error)}(status, {source(leaves)})" if job.error is None else source(job.error)
        self._is_brief &= is_brief
        self._can_fail |= bool(binary.failures)
        if self._is_synchronous:
            self._steps.append(f"if status := {launch}: raise {error}")
            return
        self._steps.append(launch)
        if binary.failures:
            self._checks.append(f"if (status := {source(box.owner)}.status.value) > 0: return {error}")
        if binary.failures or self.gates:
            self.gates, self.launches = [box], self.launches + 1
        if box is not NO_BOX:
            self._boxes.append(box)

    def step(self, method: str, target: Buffer, *arguments: Any) -> None:
        self.touch(target, True)
        self._needs_python |= self._is_synchronous
        self._steps.append(f"stream.{method}({', '.join(map(self.script.source, (target.address, *arguments)))})")

    def last_status(self) -> Any:
        """Return the status word of the last launch that has one, as a cell."""
        return cell("i", self.gates[0].address, self.gates[0].host_address, self.gates[0].owner)

    @contextlib.contextmanager
    def despite_failure(self) -> Iterator[None]:
        """Steps planned in here run even after one has failed. They must not fail themselves."""
        gates, self.gates = self.gates, []
        yield
        self.gates = gates

    @contextlib.contextmanager
    def wrapped_by(self, function: Callable[[Callable[[], None]], None]) -> Iterator[None]:
        """Steps planned in here are taken by `function`, which is given a function that takes them."""
        first = len(self._steps)
        yield
        self._steps[first:] = ["def steps():", *indented(self._steps[first:]), f"{self.script.source(function)}(steps)"]
        self._needs_python = True

    def _fallback(self) -> str:
        has_futures = self._transcript.producers or self._transcript.has_unknown_future
        return self.script.source(NEEDS_RESULTS if has_futures else HOST_WORK)

    def _guarded(self, used: set[str]) -> list[str]:
        if (
            self._places != {HOST} and any(place.device.kind == "gpu" for place in self._places)
        ) or not self._is_synchronous:
            # A forked child has no device, nor a GPU's pinned or shared memory.
            self.script.guard(f"({self.script.source(forks)}.count == {forks.count})", True)
        lines = without_unused(self.script.lines[ARGUMENT], used)
        return ["try:", *indented(lines), "except Exception:", "    return MISSED"] if lines else []

    def _start(self, lines: list[str]) -> Callable[..., Any]:
        self.script.constants["MISSED"] = MISSED
        return function_of(["policy", *self._transcript.values], lines, self.script.constants)

    def as_host_work(self) -> Callable[..., Any]:
        """Return the `start` of a call that could not be planned."""
        return self._start([*self._guarded(set()), f"return {self._fallback()}"])

    def _pending_result(self, result: Any, forms: dict[Any, Form]) -> tuple[Form | None, list[Any]]:
        gaps = [part for box in self.gates if not self.is_recorded for part in (box.address, box.owner)]
        try:
            key = structure_of(stand_in_for(result), gaps), bool(self.gates) and not self.is_recorded, self._queue.place
        except NotKnownError:
            return None, []
        return forms.setdefault(key, Form(*key)) if len(self.gates) < 2 else None, gaps

    def _allocations(self) -> list[str]:
        script, place = self.script, self._queue.place
        lines = list(script.lines[ALLOCATED])
        if self._scratch_addresses:
            nbytes = functools.reduce(larger, self._scratch_peaks, self._scratch_bytes)
            lines.insert(0, f"{self._scratch.text} = policy._stream.scratch({script.source(nbytes)})")
        if place is not HOST:
            given = [each for each, _ in self._used.values() if not any(map(is_late, (each.address, *each.shape)))]
            lines.append(f"if {script.source(settings.debug)}(): {script.call(check_pointers, place, given)}")
        return lines

    def finished(self, result: Any, forms: dict[Any, Form]) -> Callable[..., Any]:
        """Return the `start` of the plan, whose body has returned `result`. Equal forms are shared through `forms`."""
        source, producers = self.script.source, self._transcript.producers
        form, gaps = self._pending_result(result, forms)
        owners = source(tuple(self._owners.values()))
        if self._queue.standing_work:
            owners += f" + {self.script.allocated('policy._queue.standing_work').text}"
        follows = [f"{each.text}.stream is stream and {each.text}.error is None" for each in producers]
        follows += [f"{each} in stream.own_work" for each in self._owners] + ["False"] * bool(self._queue.standing_work)
        bodies = {
            "follows_only": [f"return {' and '.join(follows) or True}"],
            "enqueue": self._steps,
            "notify": [*self._notices],
            "failure": self._checks,
            "finish": [f"return {source(result)}"],
            "accesses": [f"return [{', '.join(self._used)}]"],
            "prerequisites": [f"return {source(tuple(producers))}, {owners}"],
            "mailboxes": [f"return {source([box.owner for box in self._boxes])}"],
            "gaps": [f"return {source(tuple(gaps))}"],
            "status": [f"return {source(self.gates[0].address if self.launches else 0)}"],
        }
        used = variables_in(line for body in bodies.values() for line in body)
        held = [name for name, each in self._transcript.values.items() if name in used or type(each.example) is not int]
        allocations = self._allocations()
        made = [line.partition(" = ")[0] for line in allocations if not line.startswith("if ")]
        state = list(dict.fromkeys([*held, *sorted(used), *made]))
        plan = Plan(state, bodies, self.script.constants)
        plan.form, plan.is_brief, plan.can_fail = form, self._is_brief, self._can_fail
        plan.has_prerequisites, plan.needs_python = bool(producers) or owners != "()", self._needs_python
        plan.has_producers, plan.is_gated = bool(producers), bool(self._transcript.gates)
        plan.has_notices = bool(self._notices)
        plan.gives_view, plan.makes_arrays = not self._steps, self.makes_arrays
        plan.writes_operands = any(is_written and _is_given(buffer) for buffer, is_written in self._used.values())
        call = f"{source(plan)}, ({''.join(f'{name}, ' for name in state)})"
        lines = self._guarded(used | variables_in(allocations))
        if allocations:
            lines += ["try:", *indented(allocations), "except Exception:", f"    return {self._fallback()}"]
        lines += [] if self.is_recorded else self._notices
        if not self._is_synchronous:
            return self._start([*lines, f"return policy._run({call})"])
        # The commonest call of all, a small blocking one on the host, cannot afford the way through the stream.
        has_to_wait = "True" if plan.has_prerequisites else source(ordering.busy)
        lines += [f"if policy._is_nowait: return policy._run({call})", "stream = policy._stream"]
        return self._start([*lines, f"if {has_to_wait}: stream.wait_for_turn({call})", *self._steps, *bodies["finish"]])


def _is_given(buffer: Buffer) -> bool:
    address: Any = buffer.address
    return is_symbolic(address) and any(each.is_address and each.stage == ARGUMENT for each in address.terms)
