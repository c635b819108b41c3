"""Lets a kernel whose only failures are overflows of Python's integers run on, and report them at its end.

A loop that may leave early is not vectorised. Running on is safe here: a value that has overflowed is still a value
of its type, the kernel checks nothing else that it could upset, and it has no user's loop that could go on for ever.
"""

from .diagnostics import Failure
from .ir import Constant, Instruction, Routine, Variable, callees_first, failures_of

_MASK = "uint32"
_NONE_SO_FAR = Constant(_MASK, 0)
_FAILED = Variable(_MASK, "failed")
"""A bit for each failure."""


def reported_late(entry: Routine) -> Routine:
    """Change `entry`, and all that it calls, if that is allowed."""
    routines, failures = callees_first([entry]), failures_of([entry])
    if not 0 < len(failures) <= 32 or any(each.exception != "OverflowError" for each in failures):
        return entry
    if any(
        each.user_loops or each.prints or "fail" in (step.operation for step in each.instructions())
        for each in routines
    ):
        return entry
    bits = {failure: Constant(_MASK, 1 << number) for number, failure in enumerate(failures)}
    failing = [each for each in routines if each.can_fail]
    for routine in failing:
        _Rewriter(bits, failing, routine is entry).rewrite(routine)
    return entry


class _Rewriter:
    def __init__(self, bits: dict[Failure, Constant], failing: list[Routine], is_entry: bool) -> None:
        self._bits, self._failing, self._is_entry = bits, failing, is_entry
        self._variables = 0

    def rewrite(self, routine: Routine) -> None:
        routine.blocks = [[new for old in block for new in self._replacing(old)] for block in routine.blocks]
        routine.blocks[0].insert(0, Instruction("copy", (_FAILED,), (_NONE_SO_FAR,)))
        if not self._is_entry:
            routine.can_fail, routine.result = False, routine.result._replace(parts=(*routine.result.parts, _FAILED))

    def _variable(self, machine: str = _MASK) -> Variable:
        self._variables += 1
        return Variable(machine, f"failed{self._variables}")

    def _replacing(self, instruction: Instruction) -> list[Instruction]:
        operation, results, operands, detail = instruction
        new, joined = self._variable(), self._variable()
        noting = [Instruction("or", (joined,), (_FAILED, new)), Instruction("copy", (_FAILED,), (joined,))]
        if operation == "require":
            return [Instruction("select", (new,), (operands[0], _NONE_SO_FAR, self._bits[detail])), *noting]
        if operation == "call" and detail in self._failing:
            return [instruction._replace(results=(*results, new)), *noting]
        if operation == "return" and self._is_entry:
            return [*(step for each in self._bits.items() for step in self._reporting(*each)), instruction]
        return [instruction._replace(operands=(*operands, _FAILED)) if operation == "return" else instruction]

    def _reporting(self, failure: Failure, bit: Constant) -> list[Instruction]:
        own, is_clear = self._variable(), self._variable("bool")
        return [
            Instruction("and", (own,), (_FAILED, bit)),
            Instruction("eq", (is_clear,), (own, _NONE_SO_FAR)),
            Instruction("require", (), (is_clear,), failure),
        ]
