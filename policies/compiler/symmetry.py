"""Proves what an operator is by evaluating its IR on symbols. It only succeeds for code with no branches."""

from collections.abc import Sequence
from typing import Any

from .ir import Constant, Operand, Routine

_COMMUTATIVE = ("add", "mul", "and", "or", "xor", "eq", "ne")
_PURE = (*_COMMUTATIVE, "sub", "neg", "div", "rem", "shl", "shr", "lt", "le", "select", "cast", "bitcast", "math")


class _UnprovableError(Exception):
    pass


class _Terms:
    """Numbers each distinct expression, so that equal expressions get equal numbers."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[Any, ...], int] = {}

    def of(self, operation: str, operands: Sequence[int] = (), detail: Any = None) -> int:
        ordered = sorted(operands) if operation in _COMMUTATIVE else operands
        return self._numbers.setdefault((operation, detail, *ordered), len(self._numbers))

    def evaluate(self, routine: Routine, arguments: Sequence[int]) -> list[int]:
        known: dict[Operand, int] = dict(zip(routine.parameters, arguments, strict=True))
        block = 0
        while not routine.loops:
            for operation, results, operands, detail in routine.blocks[block]:
                terms = [self.of("constant", (), o) if isinstance(o, Constant) else known[o] for o in operands]
                if operation == "return":
                    return terms
                if operation == "jump":
                    block = detail[0]
                elif operation == "copy":
                    known[results[0]] = terms[0]
                elif operation == "call":
                    known.update(zip(results, self.evaluate(detail, terms), strict=True))
                elif operation in _PURE:
                    known[results[0]] = self.of(operation, terms, (detail, results[0].machine))
                else:
                    raise _UnprovableError
        raise _UnprovableError


def classify(operator: Routine, width: int) -> tuple[bool, bool]:
    """Return whether an operator commutes, and whether it is addition, part by part.

    Its last parameters are the `width` parts of the left operand and then those of the right.
    """
    terms = _Terms()
    symbols = [terms.of("parameter", (), at) for at in range(len(operator.parameters))]
    captured, left, right = symbols[: -2 * width], symbols[-2 * width : -width], symbols[-width:]
    try:
        forward = terms.evaluate(operator, captured + left + right)
        backward = terms.evaluate(operator, captured + right + left)
    except _UnprovableError:
        return False, False
    machines = [part.machine for part in operator.parameters[-width:]]
    sums = [terms.of("add", pair, (None, machine)) for machine, *pair in zip(machines, left, right, strict=True)]
    return forward == backward, forward == sums
