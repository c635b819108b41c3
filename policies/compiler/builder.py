"""Appends instructions to a routine, folding constants so that dead branches are never typed."""

import functools
import inspect
import operator
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..support.caches import remembered
from . import bounds
from .bounds import Bounds
from .code import Location
from .diagnostics import Failure
from .ir import Constant, Instruction, Operand, Routine, Value, Variable, size_of
from .types import NEVER, POINTER, Composite, Fixed, Static, Tuple, Type

if TYPE_CHECKING:
    from .heap import Heap
    from .program import Program

_COMPARISONS = {"eq": operator.eq, "ne": operator.ne, "lt": operator.lt, "le": operator.le}
_EXACT: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": lambda value, count: value << (count % 64),
    "shr": lambda value, count: value >> (count % 64),
}
_WHOLE = {"bool", *(f"{sign}int{width}" for sign in ("", "u") for width in (8, 16, 32, 64))}


class UnreachableError(Exception):
    """The code being compiled has certainly raised, so the rest of its block is skipped."""


def constant(machine: str, number: Any) -> Constant:
    """Return `number` as the machine type would hold it."""
    if machine == "bool":
        return Constant(machine, bool(number))
    if machine.startswith("float"):
        with np.errstate(over="ignore"):
            return Constant(machine, float(np.dtype(machine).type(number)))
    span = 1 << 8 * size_of(machine)
    lowest = -span // 2 if machine.startswith("int") else 0
    return Constant(machine, (int(number) - lowest) % span + lowest)


@functools.lru_cache(maxsize=1024, typed=True)
def index(number: int) -> Constant:
    return Constant("int64", number)


def compose(template: Composite, items: Sequence[Value]) -> Value:
    """Return a value of `template`'s class that holds `items`."""
    return Value(template.with_items(tuple(item.type for item in items)), tuple(p for i in items for p in i.parts))


def tuple_of(items: Sequence[Value]) -> Value:
    return compose(Tuple(()), items)


@remembered
def _has_fixed(kind: Type) -> bool:
    return isinstance(kind, Fixed) or (isinstance(kind, Composite) and any(map(_has_fixed, kind.items)))


def resolved(value: Value) -> Value:
    """Return a value with each `Fixed` in it replaced by its constant."""
    if not _has_fixed(value.type):
        return value
    return value.type.value if isinstance(value.type, Fixed) else compose(value.type, list(map(resolved, value.items)))


def zero_of(wanted: Type) -> Value:
    return Value(wanted, tuple(constant(machine, 0) for machine in wanted.parts))


class Builder:
    def __init__(self, program: "Program", routine: Routine, where: Location | None) -> None:
        self.program = program
        self.routine = routine
        self.block = 0
        self.where = where
        """The user's line on whose behalf code is being emitted."""
        self.is_exact = False
        """Whether Python's integers follow Python here. In pydpl's own code they are indices, and wrap unchecked."""
        self.is_kernel = where is None
        """Whether this is an algorithm's own code, in which an element that is an array is only a tuple."""
        self.heap: Heap
        """The arrays that the function has made. Kernel code makes none, and has no heap."""
        self.in_int64: set[Operand] = set()
        """The bits of the `Unchecked` integers that are in doubt unless they fit an int64."""
        self._variables = 0
        self._bounds: dict[Operand, Bounds] = {}

    def bounds_of(self, integer: Operand) -> Bounds:
        if isinstance(integer, Constant):
            return Bounds(int(integer.number), int(integer.number))
        return self._bounds.get(integer) or bounds.of_machine(integer.machine)

    def bounded(self, integer: Operand, known: Bounds) -> Operand:
        """Record bounds that hold wherever `integer` is used, and return it."""
        if known.within(bounds.of_machine(integer.machine)):
            self._bounds[integer] = known
        return integer

    def variable(self, machine: str) -> Variable:
        self._variables += 1
        return Variable(machine, f"v{self._variables}")

    def fresh(self, wanted: Type) -> Value:
        return Value(wanted, tuple(map(self.variable, wanted.parts)))

    def new_block(self) -> int:
        self.routine.blocks.append([])
        return len(self.routine.blocks) - 1

    def append(
        self, operation: str, results: Sequence[Variable] = (), operands: Sequence[Operand] = (), detail: Any = None
    ) -> None:
        block = self.routine.blocks[self.block]
        self.routine.lines[self.block, len(block)] = self.where
        block.append(Instruction(operation, tuple(results), tuple(operands), detail))

    def emit(self, operation: str, machine: str, *operands: Operand, detail: Any = None) -> Variable:
        result = self.variable(machine)
        self.append(operation, [result], operands, detail)
        return result

    def compute(self, operation: str, *operands: Operand) -> Operand:
        """Emit arithmetic, logic or a comparison on operands of one machine type."""
        machine = operands[0].machine
        numbers = [each.number for each in operands if isinstance(each, Constant)]
        if operation in _COMPARISONS:
            if len(numbers) == 2:
                return Constant("bool", _COMPARISONS[operation](*numbers))
            return self.emit(operation, "bool", *operands)
        if len(numbers) == len(operands) and operation in _EXACT:
            return constant(machine, _EXACT[operation](*numbers))
        if machine == "bool" and numbers and operation in ("and", "or"):
            other = next(each for each in operands if isinstance(each, Variable))
            return other if numbers[0] == (operation == "and") else Constant("bool", numbers[0])
        return self.emit(operation, machine, *operands)

    def any_of(self, conditions: Iterable[Operand]) -> Operand:
        found: Operand = Constant("bool", False)
        for condition in conditions:
            found = self.compute("or", found, condition)
        return found

    def negate(self, condition: Operand) -> Operand:
        return self.compute("xor", condition, Constant("bool", True))

    def select(self, condition: Operand, chosen: Operand, otherwise: Operand) -> Operand:
        if isinstance(condition, Constant):
            return chosen if condition.number else otherwise
        return self.emit("select", chosen.machine, condition, chosen, otherwise)

    def cast(self, operand: Operand, machine: str) -> Operand:
        if operand.machine == machine:
            return operand
        if machine == "bool":
            return self.compute("ne", operand, constant(operand.machine, 0))
        if isinstance(operand, Constant) and operand.number - operand.number == 0:
            return constant(machine, operand.number)
        result = self.emit("cast", machine, operand)
        return self.bounded(result, self.bounds_of(operand)) if {operand.machine, machine} <= _WHOLE else result

    def offset(self, pointer: Operand, nbytes: Operand) -> Operand:
        return pointer if nbytes == index(0) else self.emit("offset", POINTER, pointer, nbytes)

    def assign(self, targets: Sequence[Operand], sources: Sequence[Operand]) -> None:
        """Assign all at once, as Python's `a, b = b, a` does."""
        pairs = [(t, s) for t, s in zip(targets, sources, strict=True) if isinstance(t, Variable) and t != s]
        held = [self.emit("copy", s.machine, s) if s in targets and isinstance(s, Variable) else s for _, s in pairs]
        for (target, _), source in zip(pairs, held, strict=True):
            self.append("copy", [target], [source])

    def require(self, condition: Operand, exception: str, message: str) -> None:
        if condition != Constant("bool", True):
            self.routine.can_fail = True
            self.append("require", (), [condition], Failure(exception, (message,), self.where))

    def fail(
        self, exception: str | int, arguments: tuple[Any, ...], keywords: tuple[Any, ...] = ()
    ) -> UnreachableError:
        self.routine.can_fail = True
        self.append("fail", detail=Failure(exception, arguments, self.where, keywords))
        return UnreachableError()

    def note_written(self, slots: Collection[int]) -> None:
        self.routine.writes.update(slots)
        if not self.is_kernel:
            self.heap.note_written(slots)

    def invoke(self, callee: Routine, operands: Sequence[Operand]) -> Value:
        routine = self.routine
        routine.reads |= callee.reads
        self.note_written(callee.writes)
        routine.can_fail |= callee.can_fail
        routine.loops |= callee.loops
        routine.is_lazy |= callee.is_lazy
        parts = [self.variable(part.machine) if isinstance(part, Variable) else part for part in callee.result.parts]
        self.append("call", [part for part in parts if isinstance(part, Variable)], operands, callee)
        if callee.result_type is NEVER:
            raise self.fail("AssertionError", ("a function that always raises has returned",))
        return Value(callee.result_type, tuple(parts))

    def call(self, function: Any, *arguments: Value, keywords: Mapping[str, Value] | None = None) -> Value:
        """Call a compiled value, or one of pydpl's own Python functions."""
        callee = function if isinstance(function, Value) else Value(Static(function))
        return self.program.call(self, callee, list(arguments), dict(keywords or {}))


class Intrinsic:
    """A function for kernels whose Python body runs at compile time: it takes a `Builder` and emits IR."""

    def __init__(self, lower: Callable[..., Value | None]) -> None:
        self.lower = lower
        self.signature = inspect.signature(lower)
        self.__module__, self.__qualname__, self.__name__ = lower.__module__, lower.__qualname__, lower.__name__
        self.__doc__ = lower.__doc__
        self.__signature__ = self.signature.replace(parameters=list(self.signature.parameters.values())[1:])

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        raise TypeError(f"{self.__name__} can only be called inside a function that an algorithm runs.")
