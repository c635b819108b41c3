"""Which parameters each variable of a routine varies with, and what keeps the routine from being differentiated.

Floats vary with what they are computed from, and a pointer carries that to what is loaded through it. Comparing and
rounding end it. The bits of a float still vary with it, so that making a float of them again can be refused.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from . import journals
from .diagnostics import RefusalError
from .ir import Instruction, Operand, Routine
from .library import derivatives

Positions = frozenset[int]
_WRITES = ("store", "atomic")
_PLAIN = ("copy", "add", "sub", "mul", "neg", "div", "rem", "and", "or", "xor", "shl", "shr", "cast", "bitcast", "load")
_WRITING = (
    "it writes to a captured array, which the backward pass would do again. Return the value instead, or make the "
    "call under torch.no_grad()"
)


class Obstacle(NamedTuple):
    reason: str
    lines: tuple[Any, ...]
    parameters: Positions | None
    """It matters if one of these needs a gradient, or, if None, in any case."""


def is_float(operand: Operand) -> bool:
    return operand.machine.startswith("float")


def callee_of(instruction: Instruction) -> Any:
    """Return the C function's name or the library's function that an instruction calls, or else None."""
    if instruction.operation == "call":
        return instruction.detail.origin and instruction.detail.origin[0]
    return instruction.detail if instruction.operation == "math" else None


def rule_of(instruction: Instruction) -> derivatives.Rule | None:
    rules = derivatives.OF_C_FUNCTIONS if instruction.operation == "math" else derivatives.OF_LIBRARY
    return rules.get(callee_of(instruction))


class Dependence:
    """Order is ignored: a variable varies with whatever any assignment to it does."""

    def __init__(self, routine: Routine, of_callee: Callable[[Routine], "Dependence"]) -> None:
        self._of_callee = of_callee
        self._found: dict[Operand, Positions] = {each: frozenset([k]) for k, each in enumerate(routine.parameters)}
        is_growing = True
        while is_growing:
            is_growing = False
            for instruction in routine.instructions():
                for result, positions in zip(instruction.results, self._of_results(instruction), strict=True):
                    if result.machine != "bool" and not positions <= self.of([result]):
                        self._found[result], is_growing = positions | self.of([result]), True
        returns = [each.operands for each in routine.instructions() if each.operation == "return"]
        self.returned = [self.of(column) for column in zip(*returns, strict=True)]
        self.obstacles = [
            obstacle._replace(lines=(*obstacle.lines, routine.lines.get((number, position))))
            for number, block in enumerate(routine.blocks)
            for position, instruction in enumerate(block)
            for obstacle in self._obstacles_in(instruction)
        ]

    def of(self, operands: Iterable[Operand]) -> Positions:
        return frozenset[int]().union(*(self._found.get(each, ()) for each in operands))

    def _of_results(self, instruction: Instruction) -> list[Positions]:
        operation, results, operands, detail = instruction
        if callee_of(instruction) in derivatives.FLAT:
            operands = ()
        elif operation == "call" and rule_of(instruction) is None:
            return [self.of(operands[k] for k in each) for each in self._of_callee(detail).returned]
        elif operation == "offset":
            operands = operands[:1]
        elif operation == "cast" and is_float(operands[0]) and not is_float(results[0]):
            operands = ()
        return [self.of(operands)] * len(results)

    def _obstacles_in(self, instruction: Instruction) -> list[Obstacle]:
        operation, results, operands, detail = instruction
        if operation in _WRITES:
            return [Obstacle(_WRITING, (), None)]
        callee = callee_of(instruction)
        if rule_of(instruction) or callee in derivatives.FLAT or getattr(callee, "__module__", "") == journals.__name__:
            return []
        if operation == "call":
            return [
                each._replace(parameters=each.parameters and self.of(operands[k] for k in each.parameters))
                for each in self._of_callee(detail).obstacles
            ]
        if not any(map(is_float, results)) or not (positions := self.of(operands)) or operation == "select":
            return []
        if operation in ("cast", "bitcast") and not is_float(operands[0]):
            return [Obstacle("it makes a float from another's bits, which has no derivative", (), positions)]
        return [] if operation in _PLAIN else [Obstacle("it calls a function with no known derivative", (), positions)]

    def require_differentiable(self, wanted: Positions) -> None:
        for reason, lines, parameters in self.obstacles:
            if parameters is None or parameters & wanted:
                raise RefusalError(f"a gradient is needed, but {reason}", *dict.fromkeys(filter(None, lines)))
