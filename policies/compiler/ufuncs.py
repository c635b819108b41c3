"""Operations on scalars, by their NumPy names: which type each works in, and what carries it out."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from . import library, memory_access
from .builder import Builder, constant
from .conversion import convert, fits, is_calendar, present, truth
from .diagnostics import RefusalError
from .ir import Constant, Value
from .promotion import NoCommonTypeError, promote, smallest_float
from .types import BOOL, FLOAT16, FLOAT32, FLOAT64, INT8, INT64, PY_BOOL, PY_FLOAT, PY_INT, UINT64, Array, Huge, Scalar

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
        raise builder.fail("OverflowError", (f"Python integer {value.type.value} does not fit in 64 bits",))
    zero_dimensional = isinstance(value.type, Array) and value.type.layout.rank == 0
    return memory_access.only_element(builder, value) if zero_dimensional else value


def _not_defined(name: str, values: Sequence[Value]) -> RefusalError:
    return RefusalError(f"`{name}` is not defined for {' and '.join(str(value.type) for value in values)}")


def ufunc(builder: Builder, name: str, *arguments: Value) -> Value:
    """Apply `np.<name>`. The result is never a Python number."""
    values = numbers(builder, name, arguments)
    if all(value.type.weak for value in values):
        common = functools.reduce(promote, (value.type for value in values))
        values = [convert(builder, value, Scalar(common.name)) for value in values]
    try:
        return _apply(builder, _ALIASES.get(name, name), values)
    except NoCommonTypeError:
        raise _not_defined(name, values) from None


def python_operator(builder: Builder, name: str, *arguments: Value) -> Value:
    """Apply the operator behind `np.<name>`. Between Python numbers it follows Python, in 64 bits."""
    values = numbers(builder, name, arguments)
    if not all(value.type.weak for value in values):
        return ufunc(builder, name, *values)
    if name not in _BITWISE:
        values = [convert(builder, value, PY_INT) if value.type is PY_BOOL else value for value in values]
    if name == "power" and values[1].type is PY_INT and (values[1].known or 0) < 0:
        values[1] = convert(builder, values[1], PY_FLOAT)
    if name in ("left_shift", "right_shift") and values[1].type is PY_INT:
        count = values[1].parts[0]
        builder.require(builder.compute("le", constant("int64", 0), count), "ValueError", "negative shift count")
    if not (name in _COMPARISONS or name in _MIRRORED) or any(value.type.kind in "fc" for value in values):
        common = functools.reduce(promote, (value.type for value in values))
        values = [convert(builder, value, common) for value in values]
    result = _apply(builder, name, [Value(Scalar(value.type.name), value.parts) for value in values])
    return Value(Scalar(result.type.name, True), result.parts)


def _apply(builder: Builder, name: str, values: list[Value]) -> Value:
    kinds = {value.type.kind for value in values}
    if name in _MIRRORED:
        return _apply(builder, _MIRRORED[name], values[::-1])
    if name in _LOGICAL:
        return Value(BOOL, (builder.compute(_LOGICAL[name], *(truth(builder, value) for value in values)),))
    if name == "logical_not":
        return Value(BOOL, (builder.negate(truth(builder, values[0])),))
    if kinds & {"m", "M"}:
        return _on_times(builder, name, values)
    if name in _COMPARISONS and kinds <= {"b", "i", "u"}:
        return _compare_integers(builder, _COMPARISONS[name], *values)
    working = _working_type(name, [value.type for value in values])
    if name == "power" and values[1].known == 2:
        name, values = "square", values[:1]
    values = [convert(builder, value, working) for value in values]
    if working is not FLOAT16:
        return _carry_out(builder, name, values)
    if name == "nextafter":
        singles = [Value(FLOAT32, value.parts) for value in values]
        return Value(FLOAT16, builder.call(library.halves.nextafter, *singles).parts)
    result = _carry_out(builder, name, [Value(FLOAT32, value.parts) for value in values])
    return convert(builder, result, FLOAT16) if result.type is FLOAT32 else result


def _working_type(name: str, types: list[Scalar]) -> Scalar:
    if name in _FLOAT_ONLY and not any(each.weak and each.kind in "fc" for each in types):
        types = [smallest_float(each) for each in types]
    common = functools.reduce(promote, types)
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


def _compare_integers(builder: Builder, operation: str, left: Value, right: Value) -> Value:
    """Compare by value, whatever the widths and signs."""
    types = [INT8 if side.type.kind == "b" else Scalar(side.type.name) for side in (left, right)]
    for own, side in enumerate((left, right)):
        if side.type.kind == "b" or (side.known is not None and fits(builder, side.parts[0], types[1 - own]).number):  # type: ignore[union-attr]
            types[own] = types[1 - own]
    common = promote(*types)
    working = UINT64 if common.kind == "f" else common
    outcome = builder.compute(operation, *(builder.cast(side.parts[0], working.name) for side in (left, right)))
    if common.kind == "f":
        signed = left if left.type.kind == "i" else right
        negative = builder.compute("lt", signed.parts[0], constant(signed.type.name, 0))
        if_negative = operation == "ne" or (operation != "eq" and signed is left)
        outcome = builder.select(negative, Constant("bool", if_negative), outcome)
    return Value(BOOL, (outcome,))


def _on_times(builder: Builder, name: str, values: list[Value]) -> Value:
    kinds = "".join(value.type.kind if value.type.kind in "mMfc" else "i" for value in values)
    if name == "multiply" and kinds in ("im", "fm"):
        return _on_times(builder, name, values[::-1])
    if kinds in ("mi", "mf") and name in ("multiply", "divide", "floor_divide"):
        scale = library.times.scale_up if name == "multiply" else library.times.scale_down
        factor = convert(builder, values[1], INT64 if kinds == "mi" else FLOAT64)
        return Value(values[0].type, builder.call(scale, Value(INT64, values[0].parts), factor).parts)
    ordering = name in _COMPARISONS or name in ("minimum", "maximum", "fmin", "fmax")
    allowed = {
        "add": ("mm", "mM", "Mm", "mi", "im", "Mi", "iM"),
        "subtract": ("mm", "MM", "Mm", "mi", "im", "Mi"),
        **dict.fromkeys(("divide", "floor_divide", "remainder"), ("mm",)),
        **dict.fromkeys(("negative", "absolute"), ("m",)),
        **dict.fromkeys(("isnat", "isnan", "isfinite"), ("m", "M")),
    }.get(name, ("mm", "MM", "mi", "im") if ordering else ())
    if kinds not in allowed:
        raise _not_defined(name, values)
    times = [value.type for value in values if value.type.kind in "mM"]
    # A date in months is also a date in days, but a span of months is no span of days.
    as_kind = "m" if any(each.kind == "m" and is_calendar(each) for each in times) else "M"
    span = functools.reduce(promote, (_as_kind(each, as_kind) for each in times))
    ticks = [
        Value(INT64, convert(builder, value, _as_kind(span, "M" if value.type.kind == "M" else "m")).parts)
        for value in values
    ]
    result = builder.call(getattr(library.times, "isnat" if name == "isnan" else name), *ticks)
    if result.type is not INT64 or name == "floor_divide":
        return result
    return Value(_as_kind(span, "M" if "M" in kinds and (name, kinds) != ("subtract", "MM") else "m"), result.parts)


def _as_kind(time: Any, kind: str) -> Scalar:
    return Scalar({"m": "timedelta64", "M": "datetime64"}[kind] + time.name.partition("64")[2])
