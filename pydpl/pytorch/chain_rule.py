"""The code that a backward pass runs at each position.

That of a scan is one more scan, from the other end. Let `y[i] = op(y[i - 1], x[i])`. Given the gradient `c` that
reaches `y[i]` from later elements, element `i` passes a gradient back to `y[i - 1]` that is an affine function of `c`.
The scan composes those functions. Its output is each `c`, which is turned into the inputs' gradients as it is stored.

Where the Jacobian of `op` in its left argument has few entries, as for `a * h + b`, a function is held as those entries
and its constant term. That is the chain rule exactly as a loop would apply it, ties in `maximum` included. Otherwise a
stretch of elements is held as its total, the `y` before it, and the constant term. Since `op` is associative, the
stretch acts as `op(before, total)` does, and so no Jacobian is formed.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..policies.compiler.builder import Builder, Intrinsic, constant, tuple_of
from ..policies.compiler.conversion import convert
from ..policies.compiler.differentiation import Derivative, Gradient, Shadow, plus, scaled
from ..policies.compiler.ir import Operand, Value
from ..policies.compiler.tape import ALWAYS, guarded
from ..policies.compiler.types import BOOL, NONE, Array, Scalar, Type, map_scalars


class Settings(NamedTuple):
    accumulator: Type
    given: tuple[int, ...]
    """The parts of the result that have a gradient."""
    wanted: tuple[bool, ...]
    """For each tensor of the source, whether its gradient is."""
    is_exclusive: bool = False
    is_sum: bool = False


class _Here(NamedTuple):
    """What the kernels read at one position."""

    elements: Value
    shadows: Value
    """For each row whose gradient is wanted, the row in which that is added up."""
    gradients: Value


def _floats(parts: Sequence[Operand]) -> Value:
    return tuple_of([Value(Scalar(part.machine), (part,)) for part in parts])


def _float_parts(machines: Sequence[str]) -> list[int]:
    return [at for at, each in enumerate(machines) if each.startswith("float")]


def widened(element: Type) -> Type:
    """Gradients of 16-bit floats are not rounded until they are stored."""
    return map_scalars(element, lambda each: Scalar(each.parts[0]) if each.kind == "f" else each)


class _Pass:
    """Emits the code for one position. `state` is what the backward scan combines."""

    def __init__(self, builder: Builder, kernel: Value) -> None:
        self.builder, (self._reader, self._op, settings, *_) = builder, kernel.items
        self.settings: Settings = settings.type.value
        self._accumulator = self.settings.accumulator
        self._machines = self._accumulator.parts

    @functools.cached_property
    def _pattern(self) -> tuple[list[int], list[tuple[int, int]] | None]:
        """The parts that gradients reach, and the entries of a stretch's Jacobian, if those are to be held."""
        if self.settings.is_sum:
            return list(self.settings.given), []
        example, count = self.builder.fresh(self._accumulator), len(self._machines)
        derivative = self._of_op(example, example)
        floats = set(_float_parts(self._machines))
        reached = {part: derivative.sources(part) & floats for part in floats}
        for _ in range(count.bit_length()):
            reached = {part: found.union(*(reached[each] for each in found)) for part, found in reached.items()}
        live = sorted({*self.settings.given}.union(*(reached[part] for part in self.settings.given)))
        entries = [(part, source) for part in live for source in sorted(reached[part])]
        return live, entries if len(entries) <= 2 * count + 16 else None

    def _of_op(self, left: Value, right: Value) -> Derivative:
        return Derivative(self.builder, self._op, [left, right], self._accumulator)

    def _dense(self, parts: Sequence[int], gradients: Sequence[Gradient]) -> list[Gradient]:
        found = dict(zip(parts, gradients, strict=True))
        return [found.get(at) and self.builder.cast(found[at], each) for at, each in enumerate(self._machines)]  # type: ignore[arg-type]

    def _live(self, gradients: Sequence[Gradient]) -> list[Operand]:
        return [gradients[at] or constant(self._machines[at], 0) for at in self._pattern[0]]

    def _sums(self, one: Sequence[Gradient], other: Sequence[Gradient]) -> list[Gradient]:
        return [plus(self.builder, *pair) for pair in zip(one, other, strict=False)]

    def _element(self, here: _Here) -> Value:
        return convert(self.builder, self.builder.call(self._reader, here.elements), self._accumulator)

    def own_gradients(self, here: _Here) -> list[Gradient]:
        return self._dense(self.settings.given, here.gradients.parts)

    def _unless(self, condition: Operand, derivative: Derivative, emit: Callable[[], list[Gradient]]) -> list[Gradient]:
        """What `emit` returns does not matter under the condition, but it must not raise there."""
        return guarded(self.builder, self.builder.negate(condition) if derivative.can_fail else ALWAYS, emit)

    def state_of(self, here: _Here, before: Value, is_bare: Operand) -> Value:
        builder, (live, entries), own = self.builder, self._pattern, self.own_gradients(here)
        if self.settings.is_sum:
            return _floats(self._live(own))
        element = self._element(here)
        derivative = self._of_op(before, element)

        def pull(gradients: list[Gradient]) -> list[Gradient]:
            return self._unless(is_bare, derivative, lambda: derivative.pull(gradients, live))

        back = _floats(self._live(own if self.settings.is_exclusive else pull(own)))
        if entries is None:
            return tuple_of([back, Value(BOOL, (ALWAYS,)), element, before])
        rows = {part: pull(self._dense([part], [constant(self._machines[part], 1)])) for part in live}
        jacobian = [rows[part][source] or constant(self._machines[source], 0) for part, source in entries]
        return _floats([*back.parts, *map(builder.cast, jacobian, (self._machines[source] for _, source in entries))])

    def combined(self, later: Value, earlier: Value) -> Value:
        builder, (live, entries) = self.builder, self._pattern
        if entries is None:
            return self._combined_stretches(later, earlier)
        factors = dict(zip(entries, earlier.parts[len(live) :], strict=True))

        def times_earlier(row: dict[int, Operand], source: int, *more: Operand) -> Operand:
            terms = (
                scaled(builder, each, factors[part, source]) for part, each in row.items() if (part, source) in factors
            )
            return plus(builder, *more, *terms) or constant(self._machines[source], 0)

        carried, rows = dict(zip(live, later.parts, strict=False)), {part: dict[int, Operand]() for part in live}
        for (part, source), entry in zip(entries, later.parts[len(live) :], strict=True):
            rows[part][source] = entry
        back = [times_earlier(carried, part, own) for part, own in zip(live, earlier.parts, strict=False)]
        return _floats([*back, *(times_earlier(rows[part], source) for part, source in entries)])

    def _combined_stretches(self, later: Value, earlier: Value) -> Value:
        """A stretch that includes the scan's `init`, which is all zeros, has no total."""
        builder, live = self.builder, self._pattern[0]
        (carried, has_total, rest, _), (own, _, total, before) = later.items, earlier.items
        passed = self._of_op(before, total).pull(self._dense(live, carried.parts), live)
        back = _floats(self._live(self._sums(self._dense(live, own.parts), passed)))
        whole = guarded(
            builder, has_total.parts[0], lambda: convert(builder, builder.call(self._op, total, rest), total.type).parts
        )
        return tuple_of([back, has_total, Value(total.type, tuple(filter(None, whole))), before])

    def through_op(self, here: _Here, before: Value, is_bare: Operand, state: Value) -> tuple[Value, Value]:
        """Return the gradients of the source's tensors, and of `before`."""
        builder, live, count = self.builder, self._pattern[0], len(self._machines)
        own, carried = self.own_gradients(here), self._dense(live, state.parts[: len(live)])
        of_result = carried if self.settings.is_exclusive else self._sums(own, carried)
        of_before = of_element = of_result
        if not self.settings.is_sum:
            derivative = self._of_op(before, self._element(here))
            floats = _float_parts(self._machines * 2)
            found = self._unless(is_bare, derivative, lambda: derivative.pull(of_result, floats))
            of_before, of_element = found[:count], found[count : 2 * count]
        if self.settings.is_exclusive:
            of_before = self._sums(own, of_before)
        choices = zip(self._filled(self._sums(own, carried)), self._filled(of_element), strict=True)
        reached = [bare or other for bare, other in zip(of_result, of_element, strict=True)]
        chosen = [is_it and builder.select(is_bare, *pair) for is_it, pair in zip(reached, choices, strict=True)]
        return self.through_source(here, chosen), Value(widened(self._accumulator), self._filled(of_before))

    def _filled(self, gradients: Sequence[Gradient]) -> tuple[Operand, ...]:
        return tuple(each or constant(machine, 0) for each, machine in zip(gradients, self._machines, strict=False))

    def through_source(self, here: _Here, gradients: Sequence[Gradient]) -> Value:
        """Return the gradient of each wanted tensor that is not a row. Those of rows are added up in memory.

        A flag comes last, because an element cannot be an empty tuple.
        """
        builder, targets, shadows, spans, start = self.builder, iter(here.shadows.items), {}, [], 0
        for element, is_wanted in zip(here.elements.items, self.settings.wanted, strict=False):
            if is_wanted and isinstance(element.type, Array):
                target = next(targets)
                builder.routine.reads.update(target.type.slots)
                builder.routine.writes.update(target.type.slots)
                shadows[start] = Shadow(element.parts[0], target.parts[0], Scalar(target.type.dtype.name).parts[0])
            elif is_wanted:
                spans.append((widened(element.type), range(start, start + len(element.parts))))
            start += len(element.parts)
        wanted = [*shadows, *(at for _, span in spans for at in span)]
        found = Derivative(builder, self._reader, [here.elements], self._accumulator).pull(gradients, wanted, shadows)
        machines = here.elements.type.parts
        values = [Value(kind, tuple(found[at] or constant(machines[at], 0) for at in span)) for kind, span in spans]
        return tuple_of([*values, Value(BOOL, (ALWAYS,))])


@Intrinsic
def of_map(builder: Builder, kernel: Value, here: Value) -> Value:
    emitter, position = _Pass(builder, kernel), _Here(*here.items)
    return emitter.through_source(position, emitter.own_gradients(position))


@Intrinsic
def state_of(builder: Builder, kernel: Value, here: Value, before: Value, is_bare: Value) -> Value:
    return _Pass(builder, kernel).state_of(_Here(*here.items), before, is_bare.parts[0])


@Intrinsic
def combined(builder: Builder, kernel: Value, later: Value, earlier: Value) -> Value:
    return _Pass(builder, kernel).combined(later, earlier)


@Intrinsic
def through_op(builder: Builder, kernel: Value, here: Value, before: Value, is_bare: Value, state: Value) -> Value:
    return tuple_of(_Pass(builder, kernel).through_op(_Here(*here.items), before, is_bare.parts[0], state))


@Intrinsic
def as_accumulator(builder: Builder, kernel: Value, element: Value) -> Value:
    return convert(builder, element, kernel.items[2].type.value.accumulator)


@Intrinsic
def require_derivatives(builder: Builder, kernel: Value, elements: Value) -> None:
    reader, op, settings = kernel.items
    accumulator, _, wanted, *_ = settings.type.value
    flags = (is_wanted for each, is_wanted in zip(elements.items, wanted, strict=False) for _ in each.parts)
    Derivative(builder, reader, [elements], accumulator).require(at for at, flag in enumerate(flags) if flag)
    if op.type is not NONE:
        pair = [builder.fresh(accumulator)] * 2
        Derivative(builder, op, pair, accumulator).require(_float_parts(accumulator.parts * 2))
