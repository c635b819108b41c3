"""What the functions of `functions.py` are written with. Everything here can be done to all lanes of a vector."""

from collections.abc import Sequence

import numpy as np

from ....compiler.builder import Builder, Intrinsic, constant
from ....compiler.constants import literal
from ....compiler.ir import Operand, Value
from ....compiler.types import FLOAT64, Scalar

_LONGEST_CHAIN = 5


def _fused(builder: Builder, *operands: Operand) -> Operand:
    return builder.emit("math", operands[0].machine, *operands, detail="fma")


@Intrinsic
def fma(builder: Builder, *terms: Value) -> Value:
    """Return `a * b + c`, rounded once."""
    working = next(term.type for term in terms if not term.type.weak)
    return Value(working, (_fused(builder, *(builder.cast(term.parts[0], working.name) for term in terms)),))


@Intrinsic
def for_width(builder: Builder, x: Value, choices: Value) -> Value:
    """Return the first choice if `x` is a float32, and the second if it is a float64."""
    return choices.items[x.type is FLOAT64]


def _horner(builder: Builder, x: Operand, coefficients: Sequence[Operand]) -> Operand:
    first, *others = coefficients
    return _fused(builder, _horner(builder, x, others), x, first) if others else first


@Intrinsic
def polynomial(builder: Builder, x: Value, choices: Value) -> Value:
    """`choices` has the coefficients for each width. A long one is worked out in two halves that can overlap."""
    (variable,) = x.parts
    coefficients = [builder.cast(each, x.type.name) for each in builder.call(for_width, x, choices).parts]
    if len(coefficients) > _LONGEST_CHAIN:
        square = builder.compute("mul", variable, variable)
        # The first term stays outside, so that only one rounding is as large as the result's.
        coefficients[1:] = [_horner(builder, square, coefficients[first::2]) for first in (1, 2)]
    return Value(x.type, (_horner(builder, variable, coefficients),))


@Intrinsic
def look_up(builder: Builder, position: Value, choices: Value) -> Value:
    """Return the entry of a table that the lowest bits of `position` number. It is a float of the same width."""
    entry = Scalar(position.type.name.replace("uint", "float"))
    table = tuple(constant(entry.name, each.known) for each in choices.items[entry is FLOAT64].items)
    return Value(entry, (builder.emit("look_up", entry.name, *position.parts, detail=table),))


@Intrinsic
def bits_of(builder: Builder, x: Value) -> Value:
    bits = Scalar(x.type.name.replace("float", "uint"))
    return Value(bits, (builder.emit("bitcast", bits.name, *x.parts),))


@Intrinsic
def from_bits(builder: Builder, bits: Value) -> Value:
    number = Scalar(bits.type.name.replace("uint", "float"))
    return Value(number, (builder.emit("bitcast", number.name, *bits.parts),))


@Intrinsic
def fraction_bits(builder: Builder, x: Value) -> Value:
    return literal(int(np.finfo(x.type.dtype).nmant))


@Intrinsic
def any_lane(builder: Builder, condition: Value) -> Value:
    """Marks a branch that all lanes take if one does. It is rare, and leaves the results of the others as they are."""
    return condition
