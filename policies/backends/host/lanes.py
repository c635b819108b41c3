"""Runs an operator on the lanes of vectors, for scans, which LLVM cannot vectorise by itself.

Only an operator that is plain arithmetic qualifies: it cannot fail, loop or touch memory. So nobody can tell that
both sides of its branches are worked out, or that some lanes' results are thrown away.

Shuffles between the halves of a register are slow, so each half works on a run of its own.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from ...compiler.builder import Builder, Intrinsic
from ...compiler.constants import literal
from ...compiler.ir import Constant, Operand, Routine, Value, size_of
from ...compiler.memory_access import cells_of_row
from ...compiler.types import Type

_HALF_BYTES = 16
_MOST_OPERATIONS = 200
"""A larger operator would run out of registers, and take long to compile."""
_COMPARISONS = ("eq", "ne", "lt", "le")
_ARITHMETIC = ("add", "sub", "mul", "neg", "and", "or", "xor", "shl", "shr", "select", "cast", "bitcast")


class Lanes(Type):
    """Neighbouring elements of two runs, with a vector for each of their parts."""

    element: Type
    width: int

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(f"{part}x{self.width}" for part in self.element.parts)


class _UnsuitableError(Exception):
    pass


def shuffle(builder: Builder, first: Operand, second: Operand, lanes: Sequence[int]) -> Operand:
    machine = f"{first.machine.partition('x')[0]}x{len(lanes)}"
    return builder.emit("shuffle", machine, first, second, detail=tuple(lanes))


class _Widening:
    """Emits a routine's instructions again, on vectors. Operands that are scalars stand for every lane."""

    def __init__(self, builder: Builder, width: int) -> None:
        self.builder, self.width, self.operations = builder, width, 0

    def vector(self, operand: Operand) -> Operand:
        if "x" in operand.machine:
            return operand
        if isinstance(operand, Constant):
            return Constant(f"{operand.machine}x{self.width}", operand.number)
        single = self.builder.emit("bitcast", f"{operand.machine}x1", operand)
        return shuffle(self.builder, single, single, [0] * self.width)

    def emit(self, operation: str, machine: str, *operands: Operand) -> Operand:
        self.operations += 1
        is_float_division = operation == "div" and machine.startswith("float")
        if not (operation in _ARITHMETIC + _COMPARISONS or is_float_division) or self.operations > _MOST_OPERATIONS:
            raise _UnsuitableError
        if any(each.machine == "pointer" for each in operands):
            raise _UnsuitableError
        return self.builder.emit(operation, f"{machine.partition('x')[0]}x{self.width}", *map(self.vector, operands))

    def call(self, routine: Routine, arguments: Sequence[Operand]) -> list[Operand]:
        if routine.loops or routine.can_fail:
            raise _UnsuitableError
        return self._run_from(routine, 0, dict(zip(routine.parameters, arguments, strict=True)))

    def _run_from(self, routine: Routine, block: int, known: dict[Operand, Operand]) -> list[Operand]:
        *body, end = routine.blocks[block]
        for operation, results, operands, detail in body:
            values = [known.get(operand, operand) for operand in operands]
            if operation == "call":
                known.update(zip(results, self.call(detail, values), strict=True))
            elif results:
                known[results[0]] = (
                    values[0] if operation == "copy" else self.emit(operation, results[0].machine, *values)
                )
            else:
                raise _UnsuitableError
        values = [known.get(operand, operand) for operand in end.operands]
        if end.operation == "return":
            return values
        outcomes = [self._run_from(routine, target, dict(known)) for target in end.detail]
        if end.operation == "jump":
            return outcomes[0]
        if not outcomes[0]:
            raise _UnsuitableError  # With nothing to select, the paths would go uncounted.
        return [self.emit("select", pair[0].machine, values[0], *pair) for pair in zip(*outcomes, strict=True)]


def lanewise(builder: Builder, routine: Routine, arguments: Sequence[Operand], width: int) -> list[Operand]:
    """Call a routine that qualifies on vectors, and on scalars that stand for every lane."""
    widening = _Widening(builder, width)
    return list(map(widening.vector, widening.call(routine, arguments)))


def _combine(fold: Any, left: Any, right: Any) -> Any:
    return fold.combine(left, right)


def _combined(builder: Builder, fold: Value, left: Value, right: Value) -> Value:
    lanes = left.type
    operator = builder.program.entry(_combine, fold.type, lanes.element, lanes.element)
    return Value(lanes, tuple(lanewise(builder, operator, fold.parts + left.parts + right.parts, lanes.width)))


combine_lanes = Intrinsic(_combined)


@Intrinsic
def lanes_of(builder: Builder, fold: Value) -> Value:
    """Return how many elements of each run the operator can work on at once, or 0 if it does not qualify."""
    element = fold.type.field("accumulator").value
    lanes = Lanes(element, 2 * _HALF_BYTES // max(map(size_of, element.parts)))
    if lanes.width <= 4 and "bool" in element.parts:
        return literal(0)  # Two flags to a half take more work to move than the lanes save.
    trial = Builder(builder.program, Routine(), None)
    try:
        _combined(trial, trial.fresh(fold.type), trial.fresh(lanes), trial.fresh(lanes))
    except _UnsuitableError:
        return literal(0)
    return literal(lanes.width // 2)


def _shuffled(builder: Builder, first: Value, second: Value, lanes: Sequence[int]) -> Value:
    pairs = zip(first.parts, second.parts, strict=True)
    return Value(first.type, tuple(shuffle(builder, *pair, lanes) for pair in pairs))


@Intrinsic
def scan_lanes(builder: Builder, fold: Value, values: Value) -> Value:
    """Sklansky's scan: in groups that double, the upper half takes in the last lane of the lower."""
    width, half = values.type.width, 1
    while 2 * half < width:
        last_of_lower = _shuffled(builder, values, values, [(lane & -2 * half) + half - 1 for lane in range(width)])
        combined = _combined(builder, fold, last_of_lower, values)
        values = _shuffled(builder, values, combined, [lane + width * bool(lane & half) for lane in range(width)])
        half *= 2
    return values


@Intrinsic
def spread_last(builder: Builder, values: Value) -> Value:
    """Fill each half with its last lane."""
    width = values.type.width
    return _shuffled(builder, values, values, [lane | (width // 2 - 1) for lane in range(width)])


def _halves(builder: Builder, table: Value, rows: Value) -> Iterator[tuple[Operand, Operand, str]]:
    """For each part, yield its addresses in two rows of a `Table`, and its type there."""
    for (low, stored), (high, _) in zip(
        *(cells_of_row(builder, table.items[0], row) for row in rows.items), strict=True
    ):
        yield low, high, stored


@Intrinsic
def load_lanes(builder: Builder, table: Value, rows: Value, count: Value) -> Value:
    """Read `count` rows from each of two on."""
    lanes, parts = Lanes(table.items[0].items[2].type.value, 2 * count.known), []
    for (*addresses, stored), machine in zip(_halves(builder, table, rows), lanes.parts, strict=True):
        low, high = (builder.emit("load", f"{stored}x{count.known}", at) for at in addresses)
        part = shuffle(builder, low, high, range(lanes.width))
        parts.append(part if part.machine == machine else builder.emit("ne", machine, part, Constant(part.machine, 0)))
    return Value(lanes, tuple(parts))


@Intrinsic
def store_lanes(builder: Builder, table: Value, rows: Value, values: Value) -> None:
    width = values.type.width
    for (low, high, stored), part in zip(_halves(builder, table, rows), values.parts, strict=True):
        part = builder.cast(part, f"{stored}x{width}")
        for at, lanes in ((low, range(width // 2)), (high, range(width // 2, width))):
            builder.append("store", (), (at, shuffle(builder, part, part, lanes)))
