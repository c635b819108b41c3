"""Operations on scalars, by their NumPy names: which type each works in, and what carries it out."""

import functools
from collections.abc import Callable, Sequence

from . import bounds, comparisons, library, memory_access, python_integers, times
from .builder import Builder, constant
from .constants import literal
from .conversion import certain, convert, present, truth
from .diagnostics import RefusalError
from .ir import Constant, Value
from .promotion import HALVES, NoCommonTypeError, promote, smallest_float
from .types import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT8,
    INT64,
    PY_BOOL,
    PY_FLOAT,
    PY_INT,
    Array,
    Huge,
    Scalar,
    Unchecked,
    checked,
)

_COMPARISONS = {"equal": "eq", "not_equal": "ne", "less": "lt", "less_equal": "le"}
_MIRRORED = {"greater": "less", "greater_equal": "less_equal"}
_LOGICAL = {"logical_and": "and", "logical_or": "or", "logical_xor": "xor"}
_BITWISE = {"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor"}
_ARITHMETIC = {"add": "add", "subtract": "sub", "multiply": "mul", "negative": "neg", **_COMPARISONS}
_INSTRUCTIONS = {
    "b": {"add": "or", "multiply": "and", "minimum": "and", "maximum": "or", **_BITWISE},
    "i": {**_ARITHMETIC, **_BITWISE},
    "f": {**_ARITHMETIC, "divide": "div"},
}
_ROUNDINGS = ("floor", "ceil", "trunc")
_C_UNARY = {
    **{name: name for name in ("sqrt", "cbrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "fabs")},
    **{name: name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "erf", "erfc", "lgamma", "rint")},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "gamma": "tgamma",
}
_C_BINARY = {"arctan2": "atan2", "ieee_remainder": "remainder", **{n: n for n in ("hypot", "copysign", "nextafter")}}
_C_FUNCTIONS = {
    **_C_UNARY,
    **_C_BINARY,
    **{n: n for n in _ROUNDINGS},
    "absolute": "fabs",
    "power": "pow",
    "fmod": "fmod",
}
_FLOAT_ONLY = {*_C_UNARY, *_C_BINARY, "degrees", "radians", "logaddexp", "logaddexp2", "heaviside", "signbit"}
_BOOL_AS_INT8 = {"floor_divide", "remainder", "fmod", "power", "left_shift", "right_shift", "square", "bit_count"}
_BOOL_AS_INT8 |= {"reciprocal", "conjugate"}
_WRAPPING = {"add", "subtract", "multiply", "negative", "invert", "square", "power", "left_shift"}
_TESTS = {"isnan": False, "isinf": False, "isfinite": True}
_ALIASES = {"deg2rad": "radians", "rad2deg": "degrees", "bitwise_count": "bit_count", "true_divide": "divide"}
_LIBRARIES = {"i": library.integers, "f": library.floats, "c": library.complexes}

BINARY = {
    *(*_COMPARISONS, *_MIRRORED, *_LOGICAL, *_BITWISE, *_C_BINARY, "add", "subtract", "multiply", "divide"),
    *("floor_divide", "remainder", "fmod", "power", "float_power", "left_shift", "right_shift", "gcd", "lcm"),
    *("minimum", "maximum", "fmin", "fmax", "logaddexp", "logaddexp2", "heaviside", "true_divide"),
}
UNARY = {
    *(*_C_UNARY, *_ROUNDINGS, *_TESTS, "negative", "positive", "absolute", "invert", "logical_not", "sign", "square"),
    *("reciprocal", "conjugate", "signbit", "isnat", "degrees", "radians", "deg2rad", "rad2deg", "bitwise_count"),
}


def numbers(builder: Builder, name: str, arguments: Sequence[Value]) -> list[Value]:
    values = [_as_number(builder, argument) for argument in arguments]
    if not all(isinstance(value.type, Scalar) for value in values):
        raise _not_defined(name, values)
    return values


def _as_number(builder: Builder, value: Value) -> Value:
    value = present(builder, value)
    if isinstance(value.type, Huge):
        return certain(builder, value)
    zero_dimensional = isinstance(value.type, Array) and value.type.layout.rank == 0
    return memory_access.only_element(builder, value) if zero_dimensional else value


def _not_defined(name: str, values: Sequence[Value]) -> RefusalError:
    return RefusalError(f"`{name}` is not defined for {' and '.join(str(value.type) for value in values)}")


def ufunc(builder: Builder, name: str, *arguments: Value) -> Value:
    """Apply `np.<name>`. The result is never a Python number."""
    values = numbers(builder, name, arguments)
    if all(value.type.weak for value in values) and name not in (*_COMPARISONS, *_MIRRORED):
        common = Scalar(functools.reduce(promote, (value.type for value in values)).name)
        if common.kind in "iu" and (name in _FLOAT_ONLY or name in ("divide", "true_divide", "float_power")):
            common = FLOAT64
        elif common.kind == "u" and name in _WRAPPING:
            common = INT64
        values = [convert(builder, value, common) for value in values]
    try:
        return _apply(builder, _ALIASES.get(name, name), values)
    except NoCommonTypeError:
        raise _not_defined(name, values) from None


def python_operator(builder: Builder, name: str, *arguments: Value) -> Value:
    """Apply the operator behind `np.<name>`. Between Python numbers it follows Python."""
    if name in _MIRRORED:
        return python_operator(builder, _MIRRORED[name], *arguments[::-1])
    values = list(arguments)
    if name == "power" and values[1].type is PY_INT and (values[1].known or 0) < 0 and _is_python(values[0]):
        values[1] = convert(builder, values[1], PY_FLOAT)
    is_exact = builder.is_exact or any(isinstance(value.type, Unchecked) for value in values)
    if is_exact and (result := _exactly(builder, name, values)) is not None:
        return result
    if name == "divide" or any(_kind(value) in "fc" for value in values):
        values = list(map(huge_as_float, values))
    values = numbers(builder, name, values)
    if not all(value.type.weak for value in values):
        return ufunc(builder, name, *values)
    if name not in _BITWISE:
        values = [convert(builder, value, PY_INT) if value.type is PY_BOOL else value for value in values]
    if name in ("left_shift", "right_shift") and values[1].type is PY_INT:
        count = values[1].parts[0]
        builder.require(builder.compute("le", constant("int64", 0), count), "ValueError", "negative shift count")
    if name not in _COMPARISONS or any(value.type.kind in "fc" for value in values):
        common = checked(functools.reduce(promote, (value.type for value in values)))
        values = [Value(Scalar(each.type.name), each.parts) for each in (convert(builder, v, common) for v in values)]
    result = _apply(builder, name, values)
    return Value(Scalar(result.type.name, True), result.parts)


def huge_as_float(value: Value) -> Value:
    return literal(float(value.type.value)) if isinstance(value.type, Huge) else value


def _kind(value: Value) -> str:
    return "i" if isinstance(value.type, Huge) else getattr(value.type, "kind", "?")


def _is_python(value: Value) -> bool:
    return isinstance(value.type, Huge) or (isinstance(value.type, Scalar) and value.type.weak)


def is_python_integer(value: Value) -> bool:
    return _is_python(value) and _kind(value) in "biu"


def _exactly(builder: Builder, name: str, values: list[Value]) -> Value | None:
    """Apply an operator for which the machine's would wrap or round, or return None if this is not one."""
    kinds, is_python = set(map(_kind, values)), all(map(_is_python, values))
    if name in _COMPARISONS and kinds in ({"i", "f"}, {"u", "f"}) and (is_python or builder.where is None):
        outcome = comparisons.of_integer_and_float(builder, _COMPARISONS[name], *values)
        return Value(PY_BOOL if is_python else BOOL, (outcome,))
    if not all(map(is_python_integer, values)) or name not in python_integers.OPERATORS:
        return None
    is_logical = name in _BITWISE and kinds == {"b"}
    if is_logical or (name == "divide" and any(isinstance(value.type, Huge) for value in values)):
        return None
    return python_integers.operate(builder, name, values, _apply)


def _apply(builder: Builder, name: str, values: list[Value]) -> Value:
    kinds = {value.type.kind for value in values}
    if name in _MIRRORED:
        return _apply(builder, _MIRRORED[name], values[::-1])
    if name in _LOGICAL:
        return Value(BOOL, (builder.compute(_LOGICAL[name], *(truth(builder, value) for value in values)),))
    if name == "logical_not":
        return Value(BOOL, (builder.negate(truth(builder, values[0])),))
    if kinds & {"m", "M"}:
        if (result := times.apply(builder, name, values)) is None:
            raise _not_defined(name, values)
        return result
    if name in _COMPARISONS and kinds <= {"b", "i", "u"}:
        return Value(BOOL, (comparisons.of_integers(builder, _COMPARISONS[name], *values),))
    working = _working_type(name, [value.type for value in values])
    if name == "power" and values[1].known == 2:
        name, values = "square", values[:1]
    values = [convert(builder, value, working) for value in values]
    if working.kind in "iu" and name in ("remainder", "bitwise_and"):
        result = _carry_out(builder, name, values)
        builder.bounded(result.parts[0], bounds.after(name, *(builder.bounds_of(each.parts[0]) for each in values)))
        return result
    if working not in HALVES:
        return _carry_out(builder, name, values)
    if name == "nextafter":
        return Value(working, builder.call(library.halves.nextafter, *values).parts)
    result = _carry_out(builder, name, [Value(FLOAT32, value.parts) for value in values])
    return convert(builder, result, working) if result.type is FLOAT32 else result


def _working_type(name: str, types: list[Scalar]) -> Scalar:
    if name in _FLOAT_ONLY and not any(each.weak and each.kind in "fc" for each in types):
        types = [smallest_float(each) for each in types]
    common = Scalar(functools.reduce(promote, types).name)
    if common.kind == "u" and BOOL in types and any(each.weak for each in types):
        common = INT64  # NumPy takes any Python integer beside a bool for its default one.
    if name == "float_power":
        return promote(common, FLOAT64)
    if name == "divide" and common.kind in "biu":
        return FLOAT64
    return INT8 if common is BOOL and name in _BOOL_AS_INT8 else common


def _carry_out(builder: Builder, name: str, values: list[Value]) -> Value:
    working = values[0].type
    kind = "i" if working.kind == "u" else working.kind
    parts = [value.parts[0] for value in values]
    if name == "square":
        name, values, parts = "multiply", values * 2, parts * 2
    elif name == "float_power":
        name = "power"
    elif name in ("fmin", "fmax") and kind in "bi":
        name = "minimum" if name == "fmin" else "maximum"
    if operation := _INSTRUCTIONS.get(kind, {}).get(name):
        return Value(BOOL if name in _COMPARISONS else working, (builder.compute(operation, *parts),))
    if kind == "f" and name in _C_FUNCTIONS:
        return Value(working, (builder.emit("math", working.name, *parts, detail=_C_FUNCTIONS[name]),))
    if kind == "b" and name == "invert":
        return Value(BOOL, (builder.negate(parts[0]),))
    if kind in "bi" and name in _TESTS:
        return Value(BOOL, (Constant("bool", _TESTS[name]),))
    if (kind, name) == ("b", "absolute") or (name in _ROUNDINGS and kind in "bi"):
        return values[0]
    if (name == "positive" and kind != "b") or (name == "conjugate" and kind != "c"):
        return values[0]
    implementation = getattr(_LIBRARIES.get(kind), name, None)
    if implementation is None:
        raise _not_defined(name, values)
    return _folded(name, values) or builder.call(implementation, *values)


_FOLDABLE: dict[str, Callable[[int, int], int]] = {"floor_divide": int.__floordiv__, "remainder": int.__mod__}


def _folded(name: str, values: list[Value]) -> Value | None:
    if name in _FOLDABLE and all(type(value.known) is int for value in values) and values[1].known:
        working = values[0].type
        return Value(working, (constant(working.name, _FOLDABLE[name](values[0].known, values[1].known)),))
    return None
