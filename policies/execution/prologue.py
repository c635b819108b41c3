"""What a kernel does first: it looks whether an earlier step has failed, and works out its late arguments.

A late argument depends on cells, so the host cannot pass it. The kernel is compiled with its expression instead, and
is passed the cells' addresses and the expression's other operands. The rest of the kernel sees an ordinary argument.

Each launch that can fail, or that comes after one, has a status word. It is 0, the number of the kernel's own
failure, or, if the kernel did nothing, minus the number of launches since the one that failed.
"""

import operator
from collections.abc import Sequence
from typing import Any

from ..compiler import ir, objects
from ..compiler.builder import Builder, Intrinsic, tuple_of
from ..compiler.constants import static_type
from ..compiler.conversion import convert
from ..compiler.ir import Routine, Value
from ..compiler.late_failures import reported_late
from ..compiler.memory_access import peek, poke
from ..compiler.program import Program
from ..compiler.types import ADDRESS, INT32, INT64, POINTER, Instance, Literal, Node, Scalar, Static, Tuple, Type
from ..operands import folds
from ..support.script import NotKnownError, Variable
from ..support.sizes import BETWEEN, CELL, Size, is_late, split_late


def _read(address: Any, scalar: Any) -> Any:
    return peek((address, 1, scalar), 0)


def _first_failure(gates: Any) -> Any:
    word = _read(gates[0], INT32)
    return word if len(gates) == 1 or word else _first_failure(gates[1:])


class Prologue(Node):
    """Each tree is a tuple of a function and its operands, and gives the argument at its position among all parts."""

    positions: Any
    trees: Any
    gates: Any
    """The addresses of the status words that must be 0."""
    status: Any

    def proceeds(self) -> bool:
        if not len(self.gates):
            return True
        word = _first_failure(self.gates)
        if word and not _read(self.status, INT32):
            poke((self.status, 1, INT32), 0, min(word, 0) - 1)
        return not word

    def late_values(self) -> Any:
        return _evaluate_all(self.trees)


def _evaluated(builder: Builder, tree: Value) -> Value:
    if not isinstance(tree.type, Tuple):
        return tree
    function, *operands = tree.items
    return builder.call(function, *(_evaluated(builder, each) for each in operands))


@Intrinsic
def _evaluate_all(builder: Builder, trees: Value) -> Value:
    return tuple_of([_evaluated(builder, tree) for tree in trees.items])


@Intrinsic
def _as_int64(builder: Builder, function: Value, *operands: Value) -> Value:
    return convert(builder, builder.call(function, *operands), INT64)


@Intrinsic
def _call_completed(builder: Builder, function: Value, packed: Value, prologue: Value, rest: Value) -> None:
    parts, (positions, trees, _, _) = list(packed.parts), prologue.items
    for position, tree in zip(positions.type.items, trees.items, strict=True):
        (late,), early = _evaluated(builder, tree).parts, parts[position.value]
        is_pointer = early.machine == POINTER
        parts[position.value] = builder.offset(early, late) if is_pointer else builder.cast(late, early.machine)
    builder.call(function, *map(objects.usable, Value(packed.type, tuple(parts)).items), *rest.items)


def _after_prologue(function: Any, packed: Any, prologue: Any, *rest: Any) -> None:
    if prologue.proceeds():
        _call_completed(function, packed, prologue, rest)


def entry_of(function: Any, packed: Sequence[Type], prologue: Instance | None, *rest: Type) -> Routine:
    """Compile `function(*packed, *rest)`. A prologue's parameters come between the two."""
    if prologue is None:
        return reported_late(Program().entry(function, *packed, *rest))
    return reported_late(Program().entry(_after_prologue, Static(function), Tuple(tuple(packed)), prologue, *rest))


class Arguments:
    """Splits a launch's words, one for each of `parts`, into what the host packs and a prologue, if it needs one."""

    def __init__(self, words: Sequence[Any], parts: Sequence[str], gates: Sequence[Any]) -> None:
        self.words, self._operands, self._gates = list(words), list[Any](), gates
        positions, trees = [], []
        for position, word in enumerate(words):
            if is_late(word):
                self.words[position] = split_late(word)[0] if parts[position] == POINTER else 0
                trees.append(self._tree(word - self.words[position] if parts[position] == POINTER else word))
                positions.append(Literal(position))
        self.prologue: Instance | None = None
        if trees or gates:
            fields = (Tuple(tuple(positions)), Tuple(tuple(trees)), Tuple((ADDRESS,) * len(gates)))
            self.prologue = Prologue.of(*fields, ADDRESS if gates else Static(None))

    def packed(self, status: Any) -> list[Any]:
        """Return the words, and then the prologue's, given the address of the launch's own status word."""
        return [*self.words, *self._operands, *self._gates, *[status] * bool(self._gates)]

    def _tree(self, value: Any) -> Type:
        if not is_late(value):
            self._operands.append(value)
            return INT64
        return self._sum(value) if type(value) is Size else self._operation(value)

    def _sum(self, size: Size) -> Type:
        early, late = split_late(size)
        total = self._tree(early)
        for variable, factor in late.items():
            term = _integer_operation(operator.mul, self._tree(factor), self._operation(variable))
            total = _integer_operation(operator.add, total, term)
        return total

    def _operation(self, variable: Variable) -> Type:
        operation, operands = variable.operation, variable.operands
        if operation is CELL:
            self._operands.append(operands[1])
            return Tuple((Static(_read), ADDRESS, Static(Scalar(ir.machine_of(operands[0])))))
        if operation is BETWEEN or operation is folds.CONVERSION:
            target = INT64 if operation is BETWEEN else operands[2]
            return Tuple((Static(folds.convert), self._tree(operands[0]), Static(target)))
        if operation is None or operation.bounds is None:
            raise NotKnownError
        return _integer_operation(operation.function, *map(self._tree, operands))


def _integer_operation(function: Any, *operands: Type) -> Type:
    return Tuple((Static(_as_int64), static_type(function) or Static(function), *operands))
