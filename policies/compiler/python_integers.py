"""Operators between Python's integers. Each gives Python's answer, or raises OverflowError.

Where the operands' bounds show that the result fits, an operator is one machine operation. Otherwise its result
is `Unchecked`, and the check waits until the value is used, so that `(h * K) & MASK` gives Python's answer too.
"""

import operator
from collections.abc import Callable

from . import bounds, library
from .bounds import Bounds
from .builder import Builder
from .constants import literal
from .conversion import certain, convert, narrowed
from .ir import Constant, Value, Variable
from .types import (
    BOOL,
    PY_FLOAT,
    PY_INT,
    PY_UINT,
    UINT8,
    UINT64,
    UNCHECKED_INT,
    UNCHECKED_UINT,
    Huge,
    Scalar,
    Tuple,
    Unchecked,
)

_IN_PYTHON: dict[str, Callable[[int, int], int]] = {
    **{"add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "power": operator.pow},
    **{"floor_divide": operator.floordiv, "remainder": operator.mod},
    **{"left_shift": operator.lshift, "right_shift": operator.rshift},
    **{"bitwise_and": operator.and_, "bitwise_or": operator.or_, "bitwise_xor": operator.xor},
}
OPERATORS = {*_IN_PYTHON, "negative", "positive", "invert", "absolute", "divide"}
_NEGATIVE_COUNT = {
    **dict.fromkeys(("left_shift", "right_shift"), "negative shift count"),
    "power": "Integers to negative integer powers are not allowed.",
}
_SIGNED, _UNSIGNED = bounds.of_machine("int64"), bounds.of_machine("uint64")
_EITHER = bounds.hull(_SIGNED, _UNSIGNED)
_EXACT_AS_FLOAT = Bounds(-(2**53), 2**53)
_PARTS = Tuple((UINT64, UINT8, BOOL), ("bits", "doubt", "negative"))

OnMachine = Callable[[Builder, str, list[Value]], Value]


def operate(builder: Builder, name: str, values: list[Value], on_machine: OnMachine) -> Value:
    """Apply the operator behind `np.<name>`. `on_machine` applies that ufunc itself, which wraps."""
    values = [convert(builder, each, PY_INT) if getattr(each.type, "kind", "") == "b" else each for each in values]
    match name:
        case "positive":
            return values[0]
        case "negative" | "invert":
            name, values = "subtract", [literal(-(name == "invert")), *values]
        case "absolute":
            value = certain(builder, values[0])
            result = builder.call(library.unchecked.absolute, _in_parts(builder, value))
            return _typed(builder, result, Bounds(0, _bounds_of(builder, value).magnitude), values)
        case "divide":
            return _quotient(builder, *(certain(builder, each) for each in values))
    if (folded := _folded(name, *map(_known, values))) is not None:
        return folded
    name, left, right = _prepared(builder, name, *values)
    operands = _bounds_of(builder, left), _bounds_of(builder, right)
    result_bounds = bounds.after(name, *operands)
    for machine in ("int64", "uint64"):
        if all(each.within(bounds.of_machine(machine)) for each in (*operands, result_bounds)):
            firm = [Value(Scalar(machine), (builder.cast(each.parts[0], machine),)) for each in (left, right)]
            result = Value(Scalar(machine, True), on_machine(builder, name, firm).parts)
            return _typed(builder, _in_parts(builder, result), result_bounds, [left, right])
    if name in ("add", "subtract", "multiply") and all(_is_int64(builder, each) for each in (left, right)):
        result = _in_int64(builder, name, left, right)
    else:
        result = builder.call(getattr(library.unchecked, name), _in_parts(builder, left), _in_parts(builder, right))
    return _typed(builder, result, result_bounds, [left, right])


def _is_int64(builder: Builder, value: Value) -> bool:
    return value.type is PY_INT or (value.type is UNCHECKED_INT and value.parts[0] in builder.in_int64)


def _in_int64(builder: Builder, name: str, left: Value, right: Value) -> Value:
    """The commonest operators have cheaper checks where no operand needs a 65th bit."""
    factor, other = (left, right) if left.known is not None else (right, left)
    if name == "multiply" and factor.known:
        low, high = _SIGNED[:2] if factor.known > 0 else _SIGNED[1::-1]
        room = literal(-(-low // factor.known)), literal(min(high // factor.known, _SIGNED.high))
        result = builder.call(library.unchecked.int64_scaled, _in_parts(builder, other), factor, *room)
    else:
        operands = (_in_parts(builder, each) for each in (left, right))
        result = builder.call(getattr(library.unchecked, f"int64_{name}"), *operands)
    if isinstance(result.parts[0], Variable):
        builder.in_int64.add(result.parts[0])
    return result


def _known(value: Value) -> int | None:
    number: int | None = value.type.value if isinstance(value.type, Huge) else value.known
    return number


def _folded(name: str, left: int | None, right: int | None) -> Value | None:
    if left is None or right is None or (name in _NEGATIVE_COUNT and not 0 <= right <= 64):
        return None
    if right == 0 and name in ("floor_divide", "remainder"):
        return None
    result = literal(_IN_PYTHON[name](left, right))
    return None if isinstance(result.type, Huge) else result


def _prepared(builder: Builder, name: str, left: Value, right: Value) -> tuple[str, Value, Value]:
    """Check the operands that must be known in full, and choose a cheaper operator where there is one."""
    number = _known(right)
    if name == "remainder" and number is not None and 0 < number <= 2**64 and number.bit_count() == 1:
        return "bitwise_and", left, literal(number - 1)
    if name == "power" and number == 2:
        return "multiply", left, left
    if name in (*_NEGATIVE_COUNT, "floor_divide", "remainder"):
        right = certain(builder, right)
    if name in _NEGATIVE_COUNT and _bounds_of(builder, right).low < 0:
        builder.require(builder.negate(_in_parts(builder, right).parts[2]), "ValueError", _NEGATIVE_COUNT[name])
    if name == "floor_divide":
        # Narrowing here keeps a bisection's `(low + high) // 2` in plain integers.
        left = narrowed(builder, left) if left.type is UNCHECKED_INT else certain(builder, left)
    return name, left, right


def _bounds_of(builder: Builder, value: Value) -> Bounds:
    if isinstance(value.type, Huge | Unchecked):
        return _EITHER if value.parts[1:2] == (Constant("uint8", 0),) else bounds.UNBOUNDED
    return builder.bounds_of(value.parts[0])


def _in_parts(builder: Builder, value: Value) -> Value:
    return Value(_PARTS, convert(builder, value, UNCHECKED_INT).parts)


def _typed(builder: Builder, parts: Value, known: Bounds, operands: list[Value]) -> Value:
    """Give a result the plainest type that holds it. What comes of a uint64 stays one, unless int64 is surely right."""
    is_unsigned = any(getattr(each.type, "kind", "") == "u" for each in operands)
    is_unsigned &= known.low >= 0 or known.high > _SIGNED.high
    result = Value(UNCHECKED_UINT if is_unsigned else UNCHECKED_INT, parts.parts)
    if not known.within(_UNSIGNED if is_unsigned else _SIGNED):
        return result
    plain = PY_UINT if is_unsigned else PY_INT
    return Value(plain, (builder.bounded(builder.cast(certain(builder, result).parts[0], plain.name), known),))


def _quotient(builder: Builder, top: Value, bottom: Value) -> Value:
    only_scales = abs(bottom.known or 0).bit_count() == 1
    if only_scales or all(_bounds_of(builder, each).within(_EXACT_AS_FLOAT) for each in (top, bottom)):
        reals = (convert(builder, each, PY_FLOAT).parts[0] for each in (top, bottom))
        return Value(PY_FLOAT, (builder.compute("div", *reals),))
    parts = (_in_parts(builder, each) for each in (top, bottom))
    return Value(PY_FLOAT, builder.call(library.unchecked.divide, *parts).parts)
