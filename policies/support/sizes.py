"""Lengths and addresses as expressions, so that one plan serves many of them.

While a call is planned its integers are `Size`s, which do arithmetic as integers do. Branching on one records a guard.
Some depend on a *cell*: a number that a kernel leaves on the device. Those are *late*. Kernels can be given them, but
the planner knows only their bounds, and branching on one raises NotKnownError unless the bounds decide.

Every function here takes plain integers too, and to type checkers a `Size` is an `int`.
"""

import ctypes
import functools
import operator
import struct
import sys
from collections.abc import Callable
from typing import Any

from .script import ARGUMENT, DEVICE, NotKnownError, Operation, Script, Variable

ALL_MEMORY = memoryview((ctypes.c_char * sys.maxsize).from_address(0)).toreadonly()


class Size:
    """A constant plus multiples of variables."""

    __slots__ = ("constant", "stage", "terms")
    __array_ufunc__ = None

    def __init__(self, terms: dict[Variable, int], constant: int = 0) -> None:
        self.terms, self.constant = terms, constant
        self.stage = max(variable.stage for variable in terms)

    @property
    def script(self) -> Script:
        return next(iter(self.terms)).script

    @property
    def example(self) -> int:
        if self.stage != ARGUMENT:
            raise NotKnownError
        return self.constant + sum(factor * variable.example for variable, factor in self.terms.items())

    def _pydpl_source(self, script: Script) -> str:
        parts = sorted(each.text if factor == 1 else f"{factor} * {each.text}" for each, factor in self.terms.items())
        parts += [str(self.constant)] * bool(self.constant)
        return parts[0] if [*self.terms.values(), self.constant] == [1, 0] else f"({' + '.join(parts)})"

    def __add__(self, other: Any) -> Any:
        if type(other) is not Size:
            return Size(self.terms, self.constant + operator.index(other))
        terms = {each: self.terms.get(each, 0) + other.terms.get(each, 0) for each in self.terms | other.terms}
        return _sum_of(terms, self.constant + other.constant)

    def __mul__(self, other: Any) -> Any:
        if type(other) is not Size:
            factor = operator.index(other)
            return _sum_of({each: own * factor for each, own in self.terms.items()}, self.constant * factor)
        product = _applied(_PRODUCT, self, other)
        next(iter(product.terms)).alignment = self._alignment() * other._alignment()
        return product

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def _alignment(self) -> int:
        """Return the greatest power of two that surely divides it."""
        bits = functools.reduce(operator.or_, (each.alignment * factor for each, factor in self.terms.items()))
        return (bits | self.constant) & -(bits | self.constant)

    def __floordiv__(self, other: Any) -> Any:
        """A late dividend is not negative, and a late divisor is positive."""
        return self if type(other) is int and other == 1 else _applied(_QUOTIENT, self, other)

    def __rfloordiv__(self, other: Any) -> Any:
        return _applied(_QUOTIENT, other, self)

    def __mod__(self, other: Any) -> Any:
        if type(other) is Size:
            return _applied(_REMAINDER, self, other)
        terms = {each: factor for each, factor in self.terms.items() if each.alignment * factor % other}
        return _applied(_REMAINDER, _sum_of(terms, self.constant % other), other)

    def __rmod__(self, other: Any) -> Any:
        return _applied(_REMAINDER, other, self)

    def __and__(self, other: Any) -> Any:
        return _applied(_AND, self, other)

    def __or__(self, other: Any) -> Any:
        return _applied(_OR, self, other)

    __rand__, __ror__ = __and__, __or__

    def __rshift__(self, other: Any) -> Any:
        return _applied(_SHIFT, self, other)

    def __rrshift__(self, other: Any) -> Any:
        return _applied(_SHIFT, other, self)

    def bit_length(self) -> Any:
        return _applied(_BIT_LENGTH, self)

    def __lt__(self, other: Any) -> Any:
        return _compared(_LESS, self, other)

    def __gt__(self, other: Any) -> Any:
        return _compared(_LESS, other, self)

    def __le__(self, other: Any) -> Any:
        return _compared(_AT_MOST, self, other)

    def __ge__(self, other: Any) -> Any:
        return _compared(_AT_MOST, other, self)

    def __eq__(self, other: Any) -> Any:
        return _compared(_EQUAL, self, other) if isinstance(other, int | Size) else NotImplemented

    def __ne__(self, other: Any) -> Any:
        return _compared(_UNEQUAL, self, other) if isinstance(other, int | Size) else NotImplemented

    __hash__ = None  # type: ignore[assignment]

    def __bool__(self) -> bool:
        if self.stage != DEVICE:
            return self.script.guard(self.script.source(self), bool(self.example))
        low, high = bounds(self)
        if low == high or low > 0 or high < 0:
            return bool(low)
        raise NotKnownError

    def __index__(self) -> int:
        """The plan then holds for this value alone. An address is refused, or planning could touch the memory."""
        if any(variable.is_address for variable in self.terms):
            raise NotKnownError
        bool(self == self.example)
        return self.example

    def __repr__(self) -> str:
        return str(self.example)

    def __format__(self, specification: str) -> str:
        return format(self.example, specification)


def _sum_of(terms: dict[Variable, int], constant: int) -> Any:
    terms = {variable: factor for variable, factor in terms.items() if factor}
    return Size(terms, constant) if terms else constant


def size_of(variable: Variable) -> Any:
    return Size({variable: 1})


def address_in(variable: Variable, alignment: int = 1) -> Any:
    variable.is_address, variable.alignment = True, alignment
    return size_of(variable)


def is_symbolic(value: Any) -> bool:
    return type(value) is Size or type(value) is Variable


def is_late(value: Any) -> bool:
    return is_symbolic(value) and value.stage == DEVICE


def split_late(size: Size) -> tuple[Any, dict[Variable, int]]:
    """Return the part that the host knows, and the late variables with their factors."""
    early = {variable: factor for variable, factor in size.terms.items() if variable.stage != DEVICE}
    return _sum_of(early, size.constant), {each: factor for each, factor in size.terms.items() if each not in early}


def _symbols_in(value: Any) -> list[Any]:
    if type(value) in (tuple, list):
        return [symbol for item in value for symbol in _symbols_in(item)]
    return [value] if is_symbolic(value) else []


def _example_of(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(_example_of, value))
    return value.example if is_symbolic(value) else value


def apply(operation: Operation, *operands: Any, stage: int = ARGUMENT) -> Any:
    """Return an operation's result or, if there are variables among the operands, a variable for it."""
    if not (symbols := _symbols_in(operands)):
        return operation.function(*operands)
    script, stage = symbols[0].script, max(stage, *(symbol.stage for symbol in symbols))
    if operation.template is None:
        text = script.call(operation.function, *operands)
    else:
        text = f"({operation.template.format(*map(script.source, operands))})"
    example = operation.function(*_example_of(operands)) if stage == ARGUMENT else None
    variable = script.define(text, stage, example, inline=operation in _COMPARISONS)
    variable.operation, variable.operands = operation, operands
    return variable


def computed(function: Callable[..., Any], *arguments: Any) -> Any:
    """Return `function(*arguments)`, for a pure function that only the host can run. A plan runs it at each call."""
    if any(map(is_late, _symbols_in(arguments))):
        raise NotKnownError
    return apply(Operation(function), *arguments)


def _applied(operation: Operation, *operands: Any) -> Any:
    result = apply(operation, *operands)
    return size_of(result) if type(result) is Variable else result


def _compared(operation: Operation, left: Any, right: Any) -> Any:
    difference = left - right
    if type(difference) is not Size:
        return operation.function(difference, 0)
    # Late terms that both sides share must cancel, or their bounds would decide nothing.
    return _applied(operation, *((difference, 0) if is_late(left) or is_late(right) else (left, right)))


def smaller(one: Any, other: Any) -> Any:
    if type(difference := one - other) is not Size:
        return one if difference < 0 else other
    return _applied(_SMALLER, one, other)


def larger(one: Any, other: Any) -> Any:
    if type(difference := one - other) is not Size:
        return other if difference < 0 else one
    return _applied(_LARGER, one, other)


def either(condition: Any, chosen: Any, otherwise: Any) -> Any:
    """Choose by a condition that is 0 or 1, without a guard."""
    return otherwise + condition * (chosen - otherwise)


def divide_up(count: int, divisor: int) -> int:
    return (count + (divisor - 1)) // divisor


def as_integer(value: Any) -> Any:
    """`operator.index`, which leaves a size as it is."""
    return value if type(value) is Size else operator.index(value)


def bounds(value: Any) -> tuple[Any, Any]:
    """Return the least and the most that an integer can be, neither of which is late."""
    if not is_late(value):
        return value, value
    early, late = split_late(value)
    low = high = early
    for variable, factor in late.items():
        assert variable.operation is not None and variable.operation.bounds is not None
        ends = variable.operation.bounds(*variable.operands)
        low, high = low + factor * ends[factor < 0], high + factor * ends[factor > 0]
    return low, high


def at_least(value: Any) -> Any:
    return bounds(value)[0]


def at_most(value: Any) -> Any:
    return bounds(value)[1]


def surely(condition: Any) -> bool:
    """Whether a condition holds whatever the kernels find."""
    return bool(at_least(condition))


def possibly(condition: Any) -> bool:
    return bool(at_most(condition))


def between(value: Any, least: Any, most: Any) -> Any:
    """Return an integer that a kernel has found, and that is known to lie within these bounds, as a size."""
    return _applied(BETWEEN, value, at_least(least), at_most(most)) if is_late(value) else as_integer(value)


@functools.cache
def _unpacker(code: str) -> Any:
    return struct.Struct(code).unpack_from


def _read_cell(code: str, address: int, host_address: int, owner: Any) -> Any:
    return _unpacker(code)(ALL_MEMORY, host_address)[0]


def cell(code: str, address: Any, host_address: Any, owner: Any) -> Any:
    """Return the number, of a `struct` code, that kernels find at one address and the host at the other."""
    return apply(CELL, code, address, host_address, owner, stage=DEVICE)


def _same(value: Any, least: int, most: int) -> int:
    return int(value)


def _rising(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], tuple[Any, Any]]:
    return lambda one, other: (function(at_least(one), at_least(other)), function(at_most(one), at_most(other)))


def _product_bounds(one: Any, other: Any) -> tuple[Any, Any]:
    corners = [a * b for a in bounds(one) for b in bounds(other)]
    return functools.reduce(smaller, corners), functools.reduce(larger, corners)


def _could_be_zero(difference: Any) -> Any:
    return (at_least(difference) <= 0) & (at_most(difference) >= 0)


def _must_be_zero(difference: Any) -> Any:
    return (at_least(difference) == 0) & (at_most(difference) == 0)


CELL = Operation(_read_cell)
BETWEEN = Operation(_same, "{0}", lambda value, least, most: (least, most))
_SMALLER = Operation(min, "{0} if {0} < {1} else {1}", _rising(smaller))
_LARGER = Operation(max, "{1} if {0} < {1} else {0}", _rising(larger))
_PRODUCT = Operation(operator.mul, "{0} * {1}", _product_bounds)
_QUOTIENT = Operation(operator.floordiv, "{0} // {1}", lambda a, b: (0, at_most(a) // larger(at_least(b), 1)))
_REMAINDER = Operation(operator.mod, "{0} % {1}", lambda a, b: (0, at_most(b) - 1))
_AND = Operation(operator.and_, "{0} & {1}", lambda a, b: (0, smaller(at_most(a), at_most(b))))
_OR = Operation(operator.or_, "{0} | {1}", lambda a, b: (larger(at_least(a), at_least(b)), at_most(a) + at_most(b)))
_SHIFT = Operation(operator.rshift, "{0} >> {1}", lambda a, b: (0, at_most(a)))
_BIT_LENGTH = Operation(int.bit_length)
_LESS = Operation(operator.lt, "{0} < {1}", lambda a, zero: (at_most(a) < 0, at_least(a) < 0))
_AT_MOST = Operation(operator.le, "{0} <= {1}", lambda a, zero: (at_most(a) <= 0, at_least(a) <= 0))
_EQUAL = Operation(operator.eq, "{0} == {1}", lambda a, zero: (_must_be_zero(a), _could_be_zero(a)))
_UNEQUAL = Operation(operator.ne, "{0} != {1}", lambda a, zero: (1 - _could_be_zero(a), 1 - _must_be_zero(a)))
_COMPARISONS = (_LESS, _AT_MOST, _EQUAL, _UNEQUAL)
