"""Calls of the functions of Python, `math`, `operator` and NumPy."""

import builtins
import functools
import inspect
from collections.abc import Callable
from typing import Any

from . import library, machine, objects, ufuncs
from .builder import Builder, compose, index, tuple_of
from .constants import literal
from .conversion import as_index, convert, present, truth
from .diagnostics import RefusalError
from .ir import Value
from .promotion import promote
from .types import (
    FLOAT32,
    FLOAT64,
    NONE,
    PROGRESSION,
    PY_COMPLEX,
    PY_FLOAT,
    PY_INT,
    PY_UINT,
    Builtin,
    Raisable,
    Scalar,
    Slice,
    Static,
    Tuple,
)

Lowering = Callable[..., Value]
_UFUNC_OF_MATH = {
    **{name: name for name in ("sqrt", "cbrt", "exp", "exp2", "expm1", "log2", "log10", "log1p", "fabs", "fmod")},
    **{name: name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "erf", "erfc", "gamma", "lgamma")},
    **{name: name for name in ("degrees", "radians", "copysign", "nextafter", "isnan", "isinf", "isfinite")},
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    **{"pow": "power", "remainder": "ieee_remainder"},
}
_UNARY_OPERATORS = ("neg", "pos", "invert", "inv", "abs", "not_", "truth")


def _with_arity(name: str, arity: int, lower: Lowering) -> Lowering:
    """Give `lower(builder, name, *operands)` a signature, by which calls are checked and tuples unpacked."""
    if arity == 1:
        return lambda builder, a, /: lower(builder, name, a)
    return lambda builder, a, b, /: lower(builder, name, a, b)


def _real(builder: Builder, value: Value) -> Value:
    """Return an argument of a `math` function: a float as it is, an integer as a float64."""
    (value,) = ufuncs.numbers(builder, "math", [value])
    if value.type.kind in "cmM":
        raise RefusalError(f"`math` functions take real numbers, not {value.type}")
    return value if value.type.kind == "f" else convert(builder, value, PY_FLOAT if value.type.weak else FLOAT64)


def _weak_like(result: Value, *arguments: Value) -> Value:
    if result.type.kind == "b" or all(argument.type.weak for argument in arguments):
        return Value(Scalar(result.type.name, True), result.parts)
    return result


def _math(builder: Builder, name: str, *arguments: Value) -> Value:
    reals = [_real(builder, argument) for argument in arguments]
    return _weak_like(ufuncs.ufunc(builder, name, *reals), *reals)


def _log(builder: Builder, x: Value, base: Value | None = None, /) -> Value:
    return _math(builder, "log", x) if base is None else builder.call(library.floats.logarithm, x, base)


def _hypot(builder: Builder, x: Value, y: Value, /, *more: Value) -> Value:
    return functools.reduce(functools.partial(_math, builder, "hypot"), (y, *more), x)


def _int(builder: Builder, x: Value = literal(0), /) -> Value:  # noqa: B008
    (x,) = ufuncs.numbers(builder, "int", [x])
    if x.type.kind == "f":
        return builder.call(library.integers.whole_part, x)
    return convert(builder, x, PY_UINT if x.type.name == "uint64" else PY_INT)


def _rounded(builder: Builder, name: str, x: Value) -> Value:
    (x,) = ufuncs.numbers(builder, name, [x])
    return _int(builder, ufuncs.ufunc(builder, name, x) if x.type.kind in "fc" else x)


def _round_to_digits(builder: Builder, x: Value, decimals: Value = literal(0)) -> Value:  # noqa: B008
    (x,) = ufuncs.numbers(builder, "round", [x])
    if x.type.kind not in "iuf":
        raise RefusalError(f"`round` is not defined for {x.type}")
    digits = objects.python_int(as_index(builder, decimals, "the number of digits"))
    implementation = library.floats if x.type.kind == "f" else library.integers
    return builder.call(implementation.round_to_digits, Value(Scalar(x.type.name), x.parts), digits)


def _round(builder: Builder, number: Value, ndigits: Value | None = None) -> Value:
    if ndigits is None or ndigits.type is NONE:
        return _rounded(builder, "rint", number)
    return _weak_like(_round_to_digits(builder, number, ndigits), present(builder, number))


def _integers(builder: Builder, name: str, *arguments: Value) -> Value:
    operands = [objects.python_int(as_index(builder, each, f"an argument of `{name}`")) for each in arguments]
    return _int(builder, builder.call(getattr(library.integers, name), *operands))


def _items(builder: Builder, name: str, sequence: Value) -> list[Value]:
    sequence = present(builder, sequence)
    if not isinstance(sequence.type, Tuple):
        raise RefusalError(f"`{name}` takes a tuple here, not {sequence.type}")
    return sequence.items


def _extreme(comparison: str) -> Lowering:
    def lower(builder: Builder, first: Value, /, *others: Value, key: Value | None = None) -> Value:
        def rank(item: Value) -> Value:
            return item if key is None or key.type is NONE else builder.call(key, item)

        best, *rest = (first, *others) if others else _items(builder, "min/max", first)
        for item in rest:
            wins = objects.operate(builder, comparison, rank(item), rank(best))
            best = builder.call(library.sequences.choose, wins, item, best)
        return best

    return lower


def _total(operator_name: str, first: int) -> Lowering:
    def lower(builder: Builder, items: Value, /, start: Value | None = None) -> Value:
        start = literal(first) if start is None else start
        if not isinstance(items.type, Tuple):
            return builder.call(library.sequences.fold, Value(Builtin(f"operator.{operator_name}")), items, start)
        return functools.reduce(functools.partial(objects.operate, builder, operator_name), items.items, start)

    return lower


def _quantifier(builder: Builder, name: str, items: Value) -> Value:
    truths = [truth(builder, item) for item in _items(builder, name, items)]
    combine = functools.partial(builder.compute, "and" if name == "all" else "or")
    return objects.python_bool(functools.reduce(combine, truths, literal(name == "all").parts[0]))


def _complex(builder: Builder, real: Value, imag: Value | None = None) -> Value:
    if imag is None:
        return convert(builder, real, PY_COMPLEX)
    return Value(PY_COMPLEX, (*convert(builder, real, PY_FLOAT).parts, *convert(builder, imag, PY_FLOAT).parts))


def _cmath(builder: Builder, name: str, z: Value) -> Value:
    (z,) = ufuncs.numbers(builder, name, [z])
    working = convert(builder, z, Scalar(promote(z.type, PY_COMPLEX).name))
    return _weak_like(builder.call(getattr(library.complexes, name), working), z)


def _divmod(builder: Builder, a: Value, b: Value, /) -> Value:
    return tuple_of([objects.operate(builder, name, a, b) for name in ("floordiv", "mod")])


def _where(builder: Builder, condition: Value, x: Value, y: Value, /) -> Value:
    chosen = builder.call(library.sequences.choose, condition, *ufuncs.numbers(builder, "where", [x, y]))
    return Value(Scalar(chosen.type.name), chosen.parts)


def _reversed(builder: Builder, sequence: Value, /) -> Value:
    if isinstance(sequence.type, Tuple):
        return tuple_of(sequence.items[::-1])
    if sequence.type is not PROGRESSION:
        raise RefusalError(f"`reversed` takes a range or a tuple, not {sequence.type}")
    start, step, count = sequence.parts
    last = builder.compute("add", start, builder.compute("mul", step, builder.compute("sub", count, index(1))))
    return Value(sequence.type, (last, builder.compute("neg", step), count))


def _enumerate(builder: Builder, items: Value, start: Value = literal(0)) -> Value:  # noqa: B008
    numbered = enumerate(_items(builder, "enumerate", items))
    return tuple_of([tuple_of([objects.operate(builder, "add", start, literal(n)), item]) for n, item in numbered])


def _zip(builder: Builder, *sequences: Value, strict: Value | None = None) -> Value:
    rows = [_items(builder, "zip", sequence) for sequence in sequences]
    if strict is not None and strict.known and len({len(row) for row in rows}) > 1:
        raise builder.fail("ValueError", ("zip() arguments differ in length",))
    return tuple_of([tuple_of(row) for row in zip(*rows, strict=False)])


def _slice(builder: Builder, *bounds: Value) -> Value:
    return compose(Slice(()), [Value(NONE), *bounds] if len(bounds) == 1 else bounds)


def _view(builder: Builder, value: Value, dtype: Value, /) -> Value:
    target = objects.static_value(dtype, "the type to view as")
    if not {value.type.kind, target.kind} <= set("iufmM") or "float16" in (value.type.name, target.name):
        raise RefusalError(f"viewing {value.type} as {target} is not supported")
    if value.type.dtype.itemsize != target.dtype.itemsize:
        raise RefusalError(f"{value.type} and {target} differ in size, so one cannot be viewed as the other")
    same_class = (value.type.kind == "f") == (target.kind == "f")
    return builder.call(machine.cast if same_class else machine.bitcast, value, dtype)


def _item(builder: Builder, value: Value, /) -> Value:
    if value.type.kind in "iu":
        return _int(builder, value)
    return convert(
        builder, value, {"b": Scalar("bool", True), "f": PY_FLOAT, "c": PY_COMPLEX}.get(value.type.kind, NONE)
    )


def _in_library(function: Callable[..., Any], prepare: Lowering | None = None) -> Lowering:
    def lower(builder: Builder, first: Value, /, *others: Value, **keywords: Value) -> Value:
        return builder.call(function, prepare(builder, first) if prepare else first, *others, keywords=keywords)

    return lower


def _firm_real(builder: Builder, value: Value) -> Value:
    real = _real(builder, value)
    return convert(builder, real, FLOAT32 if real.type.name == "float16" else Scalar(real.type.name))


def _part(builder: Builder, name: str, value: Value) -> Value:
    return objects.attribute(builder, value, name)


_CALLS: dict[str, Lowering] = {
    **{f"np.{name}": _with_arity(name, 1, ufuncs.ufunc) for name in ufuncs.UNARY},
    **{f"np.{name}": _with_arity(name, 2, ufuncs.ufunc) for name in ufuncs.BINARY},
    **{f"math.{name}": _with_arity(to, 1 + (to in ufuncs.BINARY), _math) for name, to in _UFUNC_OF_MATH.items()},
    **{f"math.{name}": _with_arity(name, 1, _rounded) for name in ("floor", "ceil", "trunc")},
    **{f"math.{name}": _with_arity(name, 1 + (name != "isqrt"), _integers) for name in ("gcd", "lcm", "isqrt")},
    **{f"math.{name}": _in_library(getattr(library.floats, name), _firm_real) for name in ("modf", "frexp", "ldexp")},
    **{f"cmath.{name}": _with_arity(name, 1, _cmath) for name in ("exp", "log", "sqrt", "sin", "cos", "sinh", "cosh")},
    **{
        f"operator.{name}": _with_arity(name, 1 if name in _UNARY_OPERATORS else 2, objects.operate)
        for name in (*objects.UFUNC_OF_OPERATOR, "not_", "truth", "getitem", "contains", "is_", "is_not")
    },
    **{
        f"operator.i{name.rstrip('_')}": _with_arity(name, 2, objects.operate)
        for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift", "and_", "or_", "xor")
    },
    **dict.fromkeys(("np.round", "np.around"), _round_to_digits),
    **dict.fromkeys(("divmod", "np.divmod"), _divmod),
    **dict.fromkeys(("np.angle", "cmath.phase"), _with_arity("angle", 1, _cmath)),
    **{name: _with_arity(name, 1, _quantifier) for name in ("all", "any")},
    **{f"np.{name}": _with_arity(name, 1, _part) for name in ("real", "imag")},
    "abs": _with_arity("abs", 1, objects.operate),
    "bool": _with_arity("truth", 1, objects.operate),
    "complex": _complex,
    "enumerate": _enumerate,
    "float": lambda builder, x, /: convert(builder, x, PY_FLOAT),
    "int": _int,
    "len": objects.length,
    "max": _extreme("gt"),
    "min": _extreme("lt"),
    "pow": _with_arity("pow", 2, objects.operate),
    "range": objects.make_range,
    "reversed": _reversed,
    "round": _round,
    "slice": _slice,
    "str": lambda builder, x, /: literal(objects.describe(x)),
    "sum": _total("add", 0),
    "tuple": lambda builder, items, /: tuple_of(_items(builder, "tuple", items)),
    "type": lambda builder, x, /: Value(Static(ufuncs.numbers(builder, "type", [x])[0].type)),
    "zip": _zip,
    "math.hypot": _hypot,
    "math.isclose": _in_library(library.floats.isclose),
    "math.log": _log,
    "math.prod": _total("mul", 1),
    "np.clip": _in_library(library.sequences.clip),
    "np.ldexp": _in_library(library.floats.ldexp, _firm_real),
    "np.modf": _in_library(library.floats.modf, _firm_real),
    "np.where": _where,
    "operator.index": lambda builder, x, /: objects.python_int(as_index(builder, x, "an index")),
    "scalar.astype": lambda builder, x, dtype, /: builder.call(dtype, x),
    "scalar.bit_count": lambda builder, x, /: _int(builder, ufuncs.ufunc(builder, "bitwise_count", x)),
    "scalar.bit_length": _with_arity("bit_length", 1, _integers),
    "scalar.is_integer": _in_library(library.floats.is_integer),
    "scalar.item": _item,
    "scalar.view": _view,
}


def raisable(exception: str | int, arguments: list[Value]) -> Value:
    texts = [objects.describe(each) if each.known is None else each.known for each in arguments]
    return Value(Raisable(exception, tuple(texts)))


def is_exception(name: str) -> bool:
    cls = getattr(builtins, name, None)
    return isinstance(cls, type) and issubclass(cls, BaseException)


@functools.cache
def _signature(name: str) -> tuple[inspect.Signature, int]:
    signature = inspect.signature(_CALLS[name])
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    required = sum(p.default is p.empty and p.kind in positional for p in signature.parameters.values())
    return signature, required - 1


def call_builtin(builder: Builder, name: str, arguments: list[Value], keywords: dict[str, Value]) -> Value:
    if is_exception(name):
        return raisable(name, arguments)
    if name not in _CALLS:
        raise RefusalError(f"`{name}` is not among the functions that a kernel can call")
    signature, required = _signature(name)
    arguments = objects.spread(arguments, required)
    try:
        signature.bind(builder, *arguments, **keywords)
    except TypeError as mismatch:
        raise RefusalError(f"`{name}` cannot take these arguments: {mismatch}") from None
    return _CALLS[name](builder, *arguments, **keywords)
