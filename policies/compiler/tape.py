"""Emits a routine again as a *tape*: steps in a straight line, whose values are all still there at its end.

Branches become guards, which are flags that say whether a block runs, and assignments become selects. A loop becomes
one step that keeps its first state and its number of full rounds, followed by the steps of its last, partial round.
"""

import dataclasses
import functools
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from .builder import Builder, constant, index
from .control_flow import ControlFlow
from .dependence import Dependence, is_float
from .ir import Constant, Instruction, Operand, Routine, Variable

ALWAYS, NEVER = Constant("bool", True), Constant("bool", False)
Values = dict[Operand, Operand]
"""What stands for each of the routine's variables on a tape."""
_HARMLESS = ("add", "sub", "mul", "neg", "and", "or", "xor", "eq", "ne", "lt", "le", "select", "bitcast", "offset")
"""These can be worked out where their block does not run."""


class Step(NamedTuple):
    guard: Operand
    instruction: Instruction
    original: Instruction


class Rounds(NamedTuple):
    """The full rounds of a loop."""

    first: int
    times: Operand
    before: Values
    after: Values
    """Of the variables that it changes."""


def zero(like: Operand) -> Constant:
    return constant(like.machine, 0)


def held(builder: Builder, operands: Sequence[Operand]) -> list[Operand]:
    return [builder.emit("copy", each.machine, each) for each in operands]


def guarded(builder: Builder, guard: Operand, emit: Callable[[], Sequence[Operand | None]]) -> list[Operand | None]:
    """Emit code that runs only if `guard` is true, and return its results, which otherwise are zeros."""
    if guard == ALWAYS:
        return list(emit())
    taken, skipped, joined = (builder.new_block() for _ in range(3))
    builder.append("branch", (), [guard], (taken, skipped))
    builder.block = taken
    results = [(each, each and builder.variable(each.machine)) for each in emit()]
    for block in (builder.block, skipped):
        builder.block = block
        for result, merged in results:
            if result and merged:
                builder.append("copy", [merged], [zero(merged) if block == skipped else result])
        builder.append("jump", detail=(joined,))
    builder.block = joined
    return [merged for _, merged in results]


def repeat(builder: Builder, goes_on: Callable[[], Operand], body: Callable[[], None]) -> tuple[()]:
    """Emit a `while` loop, which has no results."""
    first, inside, after = (builder.new_block() for _ in range(3))
    builder.append("jump", detail=(first,))
    builder.block = first
    builder.append("branch", (), [goes_on()], (inside, after))
    builder.block = inside
    body()
    builder.append("jump", detail=(first,))
    builder.routine.back_edges.add(builder.block)
    builder.routine.loops, builder.block = True, after
    return ()


class Analyses:
    """What has been found out about routines, each once."""

    def __init__(self) -> None:
        self.flow = functools.cache(ControlFlow)
        self.dependence: Callable[[Routine], Dependence] = functools.cache(
            lambda routine: Dependence(routine, self.dependence)
        )
        self.unchecked = functools.cache(self._unchecked)

    def _unchecked(self, routine: Routine) -> Routine:
        """Return a copy for arguments that have passed its checks. Unlike the routine, an unused call of it can go."""

        def changed(each: Instruction) -> Instruction:
            if each.operation == "fail":
                return Instruction("return", (), tuple(map(zero, routine.returned)))
            return each._replace(detail=self.unchecked(each.detail)) if each.operation == "call" else each

        if not routine.can_fail:
            return routine
        blocks = [[changed(each) for each in block if each.operation != "require"] for block in routine.blocks]
        return dataclasses.replace(routine, blocks=blocks, can_fail=False)


class Tape:
    """Without `checks`, the routine has been run on these values before, and so is known not to fail."""

    def __init__(self, builder: Builder, analyses: Analyses, routine: Routine, values: Values, checks: bool) -> None:
        self.builder, self.analyses, self.routine, self.values = builder, analyses, routine, dict(values)
        self.flow, self.checks = analyses.flow(routine), checks
        self.steps: list[Step | Rounds] = []
        self._returned: Sequence[Operand] = ()

    def whole(self, arguments: Sequence[Operand]) -> Sequence[Operand]:
        """Emit all of the routine, and return what it returns."""
        self.values.update(zip(self.routine.parameters, arguments, strict=True))
        self._region(0, self.flow.order, ALWAYS, ())
        return self._returned

    def one_round(self, first: int, values: Values) -> "Tape":
        """Return a tape for a full round of a loop, which has run before."""
        tape = Tape(self.builder, self.analyses, self.routine, values, checks=False)
        tape._region(first, self.flow.loops[first], ALWAYS, [first])
        return tape

    def _region(self, first: int, blocks: Collection[int], guard: Operand, ends: Collection[int]) -> dict[int, Operand]:
        """Emit the paths from `first` that return, fail or come to one of `ends`. Return the guards of those ends."""
        flow, builder = self.flow, self.builder
        last = (block for block in blocks if self._is_final(block) or set(flow.successors[block]) & {*ends})
        live, guards = flow.leading_to(last, first, blocks), {first: guard}
        wanted = live - {first} | {*ends}
        for block in flow.order:
            if block not in live or (guard := guards.pop(block, NEVER)) == NEVER:
                continue
            if block in flow.loops and block != first:
                self._full_rounds(block, guard)
                reached = self._region(block, flow.loops[block], guard, flow.exits(block) & wanted)
            else:
                reached = self._block(block, guard, wanted)
            for target, flag in reached.items():
                guards[target] = builder.compute("or", guards.get(target, NEVER), flag)
        return guards

    def _is_final(self, block: int) -> bool:
        operation = self.routine.blocks[block][-1].operation
        return operation == "return" or (operation == "fail" and self.checks)

    def _block(self, block: int, guard: Operand, wanted: Collection[int]) -> dict[int, Operand]:
        builder = self.builder
        for original in self.routine.blocks[block]:
            operation, results, _, detail = original
            operands = tuple(self._value(each) for each in original.operands)
            if operation == "branch" and all(target in wanted for target in detail) and detail[0] != detail[1]:
                conditions = operands[0], builder.negate(operands[0])
                return {to: builder.compute("and", guard, each) for to, each in zip(detail, conditions, strict=True)}
            if operation in ("branch", "jump"):
                return {target: guard for target in detail if target in wanted}
            if operation == "return":
                self._returned = operands
            elif operation == "copy" and (guard == ALWAYS or results[0] not in self.values):
                self.values[results[0]] = operands[0]
            elif operation == "copy":
                self._step(
                    guard, Instruction("select", results, (guard, operands[0], self.values[results[0]])), original
                )
            elif operation == "fail":
                self._step(guard, Instruction("require", (), (NEVER,), detail), original)
            elif self.checks or operation != "require":
                detail = self.analyses.unchecked(detail) if operation == "call" and not self.checks else detail
                self._step(guard, Instruction(operation, results, operands, detail), original)
        return {}

    def _value(self, operand: Operand) -> Operand:
        return self.values.get(operand) or zero(operand) if isinstance(operand, Variable) else operand

    def _step(self, guard: Operand, instruction: Instruction, original: Instruction) -> None:
        builder, (operation, results, operands, detail) = self.builder, instruction

        def emit() -> list[Variable]:
            fresh = [builder.variable(each.machine) for each in results]
            builder.append(operation, fresh, operands, detail)
            return fresh

        is_harmless = operation in _HARMLESS or (operation == "div" and is_float(results[0]))
        made = tuple(filter(None, guarded(builder, ALWAYS if is_harmless else guard, emit)))
        self.values.update(zip(results, made, strict=True))
        self.steps.append(Step(guard, instruction._replace(results=made), original))  # type: ignore[arg-type]

    def _full_rounds(self, first: int, guard: Operand) -> None:
        builder, blocks = self.builder, self.flow.loops[first]
        assigned = (each for block in sorted(blocks) for step in self.routine.blocks[block] for each in step.results)
        changing: list[Operand] = [each for each in dict.fromkeys(assigned) if each in self.values]
        times, *state = held(builder, [index(0), *(self.values[each] for each in changing)])
        after = dict(zip(changing, state, strict=True))
        trial = Tape(builder, self.analyses, self.routine, self.values | after, self.checks)

        def repeats() -> Operand:
            return trial._region(first, blocks, ALWAYS, self.flow.exits(first) | {first}).get(first, NEVER)

        def count() -> None:
            following = builder.compute("add", times, index(1))
            builder.assign([times, *state], [following, *(trial.values[each] for each in changing)])

        guarded(builder, guard, lambda: repeat(builder, repeats, count))
        self.steps.append(Rounds(first, times, dict(self.values), after))
        self.values |= after
