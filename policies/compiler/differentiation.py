"""Reverse-mode differentiation of a user's function, on its IR.

The function is emitted as a tape, which is then walked from its end. A gradient that is surely zero is None, and costs
nothing. One that turns out to be zero gives zeros, whatever it multiplies, so that the infinities and NaNs of a value
that was not used cannot spread.

Nothing is stored for a loop. To go back over a round, it is run again from the last of a few checkpoints, which are
held in registers. Where a round needs only its own number, as in a sum, the optimiser removes that repetition.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from .builder import Builder, index
from .conversion import convert
from .dependence import Positions, is_float, rule_of
from .diagnostics import RefusalError
from .ir import Constant, Instruction, Operand, Routine, Value, Variable, size_of
from .library import derivatives
from .tape import Analyses, Rounds, Step, Tape, Values, guarded, held, repeat, zero
from .types import Scalar, Type

Gradient = Operand | None
_CHECKPOINT_STRIDES = (256, 16, 1)


class Shadow(NamedTuple):
    """Where the gradients of a row's elements are added up. It has the row's layout, in floats of `machine`."""

    row: Operand
    start: Operand
    machine: str


def plus(builder: Builder, *terms: Gradient) -> Gradient:
    total = None
    for term in filter(None, terms):
        total = term if total is None else builder.compute("add", total, builder.cast(term, total.machine))
    return total


def unless_zero(builder: Builder, gradient: Operand, product: Operand) -> Operand:
    return builder.select(builder.compute("eq", gradient, zero(gradient)), zero(product), product)


def scaled(builder: Builder, gradient: Operand, factor: Operand) -> Operand:
    return unless_zero(builder, gradient, builder.compute("mul", builder.cast(gradient, factor.machine), factor))


class Derivative:
    """Of `function(*arguments)` converted to the type `result`. Arguments and results are counted by their parts."""

    def __init__(self, builder: Builder, function: Value, arguments: Sequence[Value], result: Type) -> None:
        self._builder, self._analyses, self._routine = builder, Analyses(), Routine()
        self._operands = [part for each in (*arguments, function) for part in each.parts]
        builder.program.is_differentiating = True
        inner = Builder(builder.program, self._routine, builder.where)
        *values, callee = (inner.fresh(each.type) for each in (*arguments, function))
        self._routine.parameters = [part for each in (*values, callee) for part in each.parts]  # type: ignore[misc]
        self._routine.result = inner.fresh(result)
        inner.assign(self._routine.result.parts, convert(inner, inner.call(callee, *values), result).parts)
        inner.append("return", (), self._routine.result.parts)
        builder.routine.reads |= self._routine.reads
        self.can_fail = self._routine.can_fail
        builder.routine.can_fail |= self.can_fail
        builder.routine.loops |= self._routine.loops

    def sources(self, part: int) -> Positions:
        """Return the parts of the arguments that a part of the result varies with."""
        return self._analyses.dependence(self._routine).returned[part]

    def require(self, wanted: Iterable[int]) -> None:
        """Refuse a function that cannot be differentiated in these parts."""
        self._analyses.dependence(self._routine).require_differentiable(frozenset(wanted))

    def pull(
        self, gradients: Sequence[Gradient], wanted: Iterable[int], shadows: Mapping[int, Shadow] | None = None
    ) -> list[Gradient]:
        """Return the gradients of the arguments, given those of the result. Those not `wanted` are None."""
        active = {position: [shadows[position]] if position in (shadows or ()) else [] for position in wanted}  # type: ignore[index]
        self.require(active)
        tape = Tape(self._builder, self._analyses, self._routine, {}, checks=True)
        return _pull(tape, self._operands, active, gradients)


_Active = Mapping[int, Sequence[Shadow]]
"""The parameters whose gradients are wanted, each with the rows that it may point into."""


def _pull(tape: Tape, operands: Sequence[Operand], active: _Active, gradients: Sequence[Gradient]) -> list[Gradient]:
    parameters = held(tape.builder, operands)  # One operand may be passed twice.
    returned = tape.whole(parameters)
    found = _Sweep(tape, active).run(zip(returned, gradients, strict=False))
    return [found.get(each) if position in active else None for position, each in enumerate(parameters)]


class _Sweep:
    """Walks one tape from its end."""

    def __init__(self, tape: Tape, active: _Active) -> None:
        self._tape, self._builder, self._active = tape, tape.builder, active
        self._dependence = tape.analyses.dependence(tape.routine)
        self._found: Values = {}

    def run(self, seeds: Iterable[tuple[Operand, Gradient]]) -> Values:
        self._add(seeds)
        for step in reversed(self._tape.steps):
            self._add(self._through_rounds(step) if isinstance(step, Rounds) else self._through_step(step))
        return self._found

    def _add(self, gradients: Iterable[tuple[Operand, Gradient]]) -> None:
        for operand, gradient in gradients:
            if gradient is not None and isinstance(operand, Variable):
                own = self._builder.cast(gradient, operand.machine) if is_float(operand) else gradient
                self._found[operand] = plus(self._builder, self._found.get(operand), own) or own

    def _varies(self, *originals: Operand) -> bool:
        return not self._dependence.of(originals).isdisjoint(self._active)

    def _shadows(self, original: Operand) -> list[Shadow]:
        return [each for position in sorted(self._dependence.of([original])) for each in self._active.get(position, ())]

    def _through_step(self, step: Step) -> Iterable[tuple[Operand, Gradient]]:
        guard, instruction, original = step
        gradients = [
            self._found.pop(result, None) if self._varies(source) else None
            for result, source in zip(instruction.results, original.results, strict=True)
        ]
        if not any(gradients):
            return ()
        if rule_of(instruction) is derivatives.unchanged:
            found = gradients
        elif instruction.operation in ("call", "math", "load"):
            found = guarded(self._builder, guard, lambda: self._through_call(instruction, original, gradients))
        else:
            found = _through_arithmetic(self._builder, instruction, next(filter(None, gradients)))
        return zip(instruction.operands, found, strict=False)

    def _through_call(
        self, instruction: Instruction, original: Instruction, gradients: list[Gradient]
    ) -> list[Gradient]:
        builder, analyses = self._builder, self._tape.analyses
        if instruction.operation == "load":
            return _add_to_row(builder, self._shadows(original.operands[0]), instruction, gradients[0])
        if rule_of(instruction):
            return _by_rule(builder, instruction, gradients)
        active = {k: self._shadows(each) for k, each in enumerate(original.operands) if self._varies(each)}
        return _pull(
            Tape(builder, analyses, original.detail, {}, checks=False), instruction.operands, active, gradients
        )

    def _through_rounds(self, rounds: Rounds) -> Iterable[tuple[Operand, Gradient]]:
        builder, tape = self._builder, self._tape
        carried = [each for each in rounds.after if is_float(each) and self._varies(each)]
        final = [self._found.pop(rounds.after[each], None) for each in carried]
        if not any(final):
            return ()
        instructions = (each for block in sorted(tape.flow.loops[rounds.first]) for each in tape.routine.blocks[block])
        read = dict.fromkeys(operand for each in instructions for operand in each.operands if operand in rounds.before)
        fixed = [each for each in read if each not in rounds.after and is_float(each) and self._varies(each)]
        changing = held(builder, [gradient or zero(each) for each, gradient in zip(carried, final, strict=True)])
        totals = held(builder, list(map(zero, fixed)))

        def back_over_one(state: Values) -> None:
            state = state | dict(zip(fixed, held(builder, [rounds.before[each] for each in fixed]), strict=True))
            once = tape.one_round(rounds.first, rounds.before | state)
            seeds = zip((once.values[each] for each in carried), changing, strict=True)
            found = _Sweep(once, self._active).run(seeds)
            sums = [plus(builder, total, found.get(state[each])) for each, total in zip(fixed, totals, strict=True)]
            earlier = [found.get(state[each]) or zero(each) for each in carried]
            builder.assign([*changing, *totals], [*earlier, *filter(None, sums)])

        start = {each: rounds.before[each] for each in rounds.after}
        self._backwards(rounds, start, rounds.times, _CHECKPOINT_STRIDES, back_over_one)
        return zip((rounds.before[each] for each in (*carried, *fixed)), (*changing, *totals), strict=True)

    def _backwards(
        self, rounds: Rounds, start: Values, times: Operand, strides: Sequence[int], visit: Callable[[Values], None]
    ) -> None:
        """Visit the state before each of so many rounds from `start`, last first."""
        builder = self._builder
        (left,) = held(builder, [times])

        def last_stride() -> None:
            skipped = builder.compute("and", builder.compute("sub", left, index(1)), index(-strides[0]))
            state = self._advanced(rounds, start, skipped)
            if len(strides) == 1:
                visit(state)
            else:
                self._backwards(rounds, state, builder.compute("sub", left, skipped), strides[1:], visit)
            builder.assign([left], [skipped])

        repeat(builder, lambda: builder.compute("lt", index(0), left), last_stride)

    def _advanced(self, rounds: Rounds, start: Values, times: Operand) -> Values:
        builder = self._builder
        done, *variables = held(builder, [index(0), *start.values()])
        state = dict(zip(start, variables, strict=True))

        def advance() -> None:
            values = self._tape.one_round(rounds.first, rounds.before | state).values
            builder.assign([done, *variables], [builder.compute("add", done, index(1)), *(values[k] for k in state)])

        repeat(builder, lambda: builder.compute("lt", done, times), advance)
        return state


def _through_arithmetic(builder: Builder, instruction: Instruction, g: Operand) -> list[Gradient]:
    operation, (result,), operands, _ = instruction
    match operation:
        case "add" | "cast" | "bitcast":
            return [g, g]
        case "sub":
            return [g, builder.compute("neg", g)]
        case "neg":
            return [builder.compute("neg", g)]
        case "mul":
            return [scaled(builder, g, operands[1]), scaled(builder, g, operands[0])]
        case "div":
            quotient = builder.compute("div", g, operands[1])
            of_divisor = builder.compute("neg", builder.compute("mul", quotient, result))
            return [unless_zero(builder, g, quotient), unless_zero(builder, g, of_divisor)]
    assert operation == "select", operation
    return [None, builder.select(operands[0], g, zero(g)), builder.select(operands[0], zero(g), g)]


def _with_variables(template: Value, operands: Iterable[Operand]) -> Value:
    """A routine is passed, and returns, only the parts that are not constants."""
    remaining = iter(operands)
    return Value(template.type, tuple(p if isinstance(p, Constant) else next(remaining) for p in template.parts))


def _by_rule(builder: Builder, instruction: Instruction, gradients: Sequence[Gradient]) -> list[Gradient]:
    operation, results, operands, callee = instruction
    if operation == "math":
        returned = Value(Scalar(results[0].machine), results)
        templates: Sequence[Value] = [builder.fresh(returned.type) for _ in operands]
    else:
        returned, templates = callee.result, callee.origin[1]
    remaining, given = iter(operands), iter(gradients)
    arguments = [_with_variables(each, remaining) for each in templates]
    parts = tuple(None if isinstance(part, Constant) else next(given) for part in returned.parts)
    g = Value(returned.type, tuple(part or zero(like) for part, like in zip(parts, returned.parts, strict=True)))
    is_needed: Operand = Constant("bool", False)
    for each in filter(None, gradients):
        is_needed = builder.compute("or", is_needed, builder.compute("ne", each, zero(each)))
    found = builder.call(rule_of(instruction), g, _with_variables(returned, results), *arguments).items
    return [
        builder.select(is_needed, part, zero(part))
        for template, gradient in zip(templates, found, strict=False)
        for like, part in zip(template.parts, gradient.parts, strict=False)
        if isinstance(like, Variable)
    ]


def _add_to_row(builder: Builder, shadows: Sequence[Shadow], load: Instruction, gradient: Gradient) -> list[Gradient]:
    if len(set(shadows)) > 1:
        raise RefusalError("a gradient is needed, but a variable holds now one row and now another. Use `.copy()`")
    row, start, machine = shadows[0]
    nbytes = builder.compute("sub", *(builder.emit("cast", "int64", each) for each in (load.operands[0], row)))
    widening = index(size_of(machine) // size_of(load.results[0].machine))
    at = builder.offset(start, builder.compute("mul", nbytes, widening))
    total = plus(builder, builder.emit("load", machine, at, detail=True), gradient)
    builder.append("store", (), (at, total or zero(at)), True)
    return []
