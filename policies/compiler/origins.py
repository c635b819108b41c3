"""What a number is computed from. That tells what would have to be a constant for it to be one."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from .diagnostics import RefusalError
from .ir import Constant, Instruction, Operand, Routine, Variable

_READS = ("load", "get", "atomic")


class SizeNeededError(RefusalError):
    """A size must be a constant, and is not. It is one if `operands` are.

    On its way out, those are replaced by the parameters that they come from, and those by the caller's arguments.
    If they end as captured numbers and lengths, the function is compiled again for their values (operands/pins.py).
    """

    def __init__(self, reason: str, operands: Iterable[Operand]) -> None:
        super().__init__(reason)
        self.operands = set(operands)
        self.positions: set[int] = set()
        """Among the parameters of the routine that it has just left."""


def origins(
    routine: Routine,
    operands: Iterable[Operand],
    stops: Collection[Operand] = (),
    through: Collection[str] | None = None,
) -> set[Operand | None]:
    """Return the parameters and `stops` that the operands are computed from, and None for anything read from memory."""
    definitions: dict[Operand, list[Instruction]] = defaultdict(list)
    for instruction in routine.instructions():
        for result in instruction.results:
            definitions[result].append(instruction)
    found: set[Operand | None] = set()
    pending, seen = list(operands), set[Operand]()
    while pending:
        if isinstance(operand := pending.pop(), Constant) or operand in seen:
            continue
        seen.add(operand)
        if operand in stops or operand not in definitions:
            found.add(operand)
            continue
        for each in definitions[operand]:
            if through is not None and each.operation not in through:
                continue
            sources = _through_call(each, operand, through) if each.operation == "call" else each.operands
            if each.operation in _READS or None in sources:
                found.add(None)
            pending += [source for source in sources if source is not None and each.operation not in _READS]
    return found


def _through_call(call: Instruction, result: Variable, through: Collection[str] | None) -> list[Operand | None]:
    callee: Routine = call.detail
    arguments: dict[Operand | None, Operand] = dict(zip(callee.parameters, call.operands, strict=True))
    return [arguments.get(each) for each in origins(callee, [callee.returned[call.results.index(result)]], (), through)]


def parameters_behind(routine: Routine, operands: Iterable[Operand]) -> set[int]:
    """Return the positions of the parameters that the operands are computed from."""
    return _positions(routine, origins(routine, operands))


def same_as_parameters(routine: Routine, operands: Iterable[Operand]) -> set[int]:
    """As `parameters_behind`, for operands that are only passed on."""
    return _positions(routine, origins(routine, operands, through=("copy", "call")))


def _positions(routine: Routine, found: Collection[Operand | None]) -> set[int]:
    return {position for position, parameter in enumerate(routine.parameters) if parameter in found}
