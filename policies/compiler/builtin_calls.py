"""Calls of the functions of Python, `math`, `operator` and NumPy."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from . import (
    array_calls,
    arrays,
    classes,
    foreign_calls,
    iteration,
    library,
    machine,
    mappings,
    messages,
    objects,
    time_units,
    ufuncs,
)
from .builder import Builder, Intrinsic, compose, tuple_of
from .constants import evaluated, literal, named_type
from .conversion import as_index, convert, narrowed
from .diagnostics import RefusalError, exception_named
from .ir import Value
from .promotion import HALVES, NoCommonTypeError, promote, smallest_float
from .types import (
    FLOAT64,
    INT32,
    NONE,
    PROGRESSION,
    PY_COMPLEX,
    PY_FLOAT,
    PY_INT,
    PY_UINT,
    Builtin,
    Huge,
    Maybe,
    Namespace,
    Scalar,
    Slice,
    Static,
    Tuple,
    Unchecked,
    map_scalars,
    scalar_type,
)

Lowering = Callable[..., Value]
_UFUNC_OF_MATH = {
    **{name: name for name in ("sqrt", "cbrt", "exp", "exp2", "expm1", "log2", "log10", "log1p", "fabs", "fmod")},
    **{name: name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "erf", "erfc", "gamma", "lgamma")},
    **{name: name for name in ("degrees", "radians", "copysign", "nextafter", "isnan", "isinf", "isfinite")},
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    **{"pow": "power", "remainder": "ieee_remainder"},
}
_CMATH = ("exp", "log", "log10", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh", "isnan", "isinf", "isfinite")
_LIMITS = ("min", "max", "bits", "eps", "tiny", "smallest_normal", "smallest_subnormal")
_USERS_ARITHMETIC = ("abs", "pow", "sum", "math.prod")
"""When pydpl's own code calls one of these, or one of `operator`'s, it is a function that a user passed."""
_UNARY_OPERATORS = ("neg", "pos", "invert", "inv", "abs", "not_", "truth")


def _with_arity(name: str, arity: int, lower: Lowering) -> Lowering:
    """Give `lower(builder, name, *operands)` a signature, by which calls are checked and tuples unpacked."""
    if arity == 1:
        return lambda builder, a, /: lower(builder, name, a)
    return lambda builder, a, b, /: lower(builder, name, a, b)


def _real(builder: Builder, value: Value) -> Value:
    """Return an argument of a `math` function: a float as it is, an integer as a float64."""
    (value,) = ufuncs.numbers(builder, "math", [ufuncs.huge_as_float(value)])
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


def _hypot(builder: Builder, first: Value, /, *others: Value) -> Value:
    x, *more = (first.items or [literal(0.0)]) if isinstance(first.type, Tuple) and not others else (first, *others)
    return functools.reduce(functools.partial(_math, builder, "hypot"), more, x) if more else _math(builder, "fabs", x)


def _int(builder: Builder, x: Value = literal(0), /) -> Value:  # noqa: B008
    if isinstance(x.type, Huge):
        return x
    (x,) = ufuncs.numbers(builder, "int", [x])
    if isinstance(x.type, Unchecked):
        return x if builder.is_exact else narrowed(builder, x)
    if x.type.kind == "f":
        return builder.call(library.integers.whole_part, x)
    return convert(builder, x, PY_UINT if x.type.name == "uint64" else PY_INT)


def _index(builder: Builder, x: Value, /) -> Value:
    as_index(builder, x, "an index")
    return _int(builder, x)


def _rounded(builder: Builder, name: str, x: Value) -> Value:
    (x,) = ufuncs.numbers(builder, name, [x])
    return _int(builder, ufuncs.ufunc(builder, name, x) if x.type.kind in "fc" else x)


def _round_to_digits(builder: Builder, x: Value, decimals: Value = literal(0)) -> Value:  # noqa: B008
    (x,) = ufuncs.numbers(builder, "round", [x])
    if x.type.kind not in "iuf":
        raise RefusalError(f"`round` is not defined for {x.type}")
    digits = objects.python_int(as_index(builder, decimals, "the number of digits"))
    implementation = library.floats if x.type.kind == "f" else library.integers
    return builder.call(implementation.round_to_digits, convert(builder, x, Scalar(x.type.name)), digits)


def _round(builder: Builder, number: Value, ndigits: Value | None = None) -> Value:
    if ndigits is None or ndigits.type is NONE:
        return _rounded(builder, "rint", number)
    (number,) = ufuncs.numbers(builder, "round", [number])
    if not number.type.weak or number.type.kind == "c":
        return _round_to_digits(builder, number, ndigits)
    digits = objects.python_int(as_index(builder, ndigits, "the number of digits"))
    if number.type.kind == "f":
        return builder.call(library.decimals.round_float, number, digits)
    number = _int(builder, number)
    return number if (digits.known or 0) > 0 else builder.call(library.decimals.round_integer, number, digits)


def _integers(builder: Builder, name: str, *arguments: Value) -> Value:
    values = ufuncs.numbers(builder, name, arguments)
    if any(value.type.kind not in "biu" for value in values):
        raise RefusalError(f"`{name}` takes integers, not {' and '.join(str(value.type) for value in values)}")
    operands = [_int(builder, value) for value in values]
    if name in ("gcd", "lcm", "bit_length", "bit_count"):
        return builder.call(getattr(library.magnitudes, name), *operands)
    plain = [narrowed(builder, each) if name == "isqrt" else convert(builder, each, PY_INT) for each in operands]
    return _int(builder, builder.call(getattr(library.integers, name), *plain))


def _divisors(name: str) -> Lowering:
    def lower(builder: Builder, a: Value, b: Value, /, *more: Value) -> Value:
        return functools.reduce(functools.partial(_integers, builder, name), (b, *more), a)

    return lower


def _pow(builder: Builder, base: Value, exp: Value, mod: Value | None = None) -> Value:
    if mod is None or mod.type is NONE:
        return objects.operate(builder, "pow", base, exp)
    operands = ufuncs.numbers(builder, "pow", [base, exp, mod])
    if any(each.type.kind not in "iu" for each in operands):
        raise RefusalError("`pow` with a modulus takes integers")
    return builder.call(library.magnitudes.modular_power, *(_int(builder, each) for each in operands))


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
    return convert(builder, chosen, Scalar(chosen.type.name))


def _clip(builder: Builder, a: Value, /, *limits: Value, **named: Value) -> Value:
    """As in NumPy, a Python integer that lies beyond the end of `a`'s type is no limit."""
    a, *given = objects.spread([a, *limits], 3)
    ends = dict(zip(("min", "max"), given, strict=False)) | {
        key.removeprefix("a_"): each for key, each in named.items()
    }
    if len(ends) != len(given) + len(named) or not ends.keys() <= {"min", "max"}:
        raise RefusalError("`np.clip` takes a number and its two limits")
    (a,) = ufuncs.numbers(builder, "clip", [a])
    for end, limit in ends.items():
        if a.type.kind in "fc":
            ends[end] = ufuncs.huge_as_float(limit)
        elif a.type.kind in "iu" and not a.type.weak and ufuncs.is_python_integer(limit):
            own = literal(int(getattr(np.iinfo(a.type.dtype), end)))
            beyond = objects.operate(builder, "lt" if end == "min" else "gt", limit, own)
            ends[end] = builder.call(library.sequences.choose, beyond, own, limit)
    return builder.call(library.sequences.clip, a, *(ends.get(end, Value(NONE)) for end in ("min", "max")))


def _slice(builder: Builder, *bounds: Value) -> Value:
    return compose(Slice(()), [Value(NONE), *bounds] if len(bounds) == 1 else bounds)


def _limits(builder: Builder, name: str, dtype: Value) -> Value:
    limits = evaluated(getattr(np, name), named_type(dtype).dtype)
    names = tuple(each for each in _LIMITS if hasattr(limits, each))
    return compose(Namespace((), names, f"np.{name}"), [literal(getattr(limits, each)) for each in names])


def _float(builder: Builder, x: Value = literal(0.0), /) -> Value:  # noqa: B008
    if messages.is_text(x):
        return literal(evaluated(float, x.type.value))
    return convert(builder, ufuncs.numbers(builder, "float", [ufuncs.huge_as_float(x)])[0], PY_FLOAT)


def _ord(builder: Builder, character: Value, /) -> Value:
    if isinstance(character.type, Tuple) and character.type.items == (PY_INT,):
        return character.items[0]  # A constant of `bytes` is a tuple here.
    return literal(evaluated(ord, objects.static_value(character, "the argument of `ord`")))


def _get(builder: Builder, paths: Value, element: Value, /) -> Value:
    """`operator.itemgetter` or `attrgetter`: each path is a tuple of indices or names, applied in turn."""
    follow = functools.partial(objects.subscript, builder)
    found = [functools.reduce(follow, map(objects.usable, path.items), element) for path in paths.items]
    return found[0] if len(found) == 1 else tuple_of(found)


def _view(builder: Builder, value: Value, dtype: Value, /) -> Value:
    target, value = named_type(dtype), narrowed(builder, value)
    if not {value.type.kind, target.kind} <= set("iufmM") or value.type in HALVES or target in HALVES:
        raise RefusalError(f"viewing {value.type} as {target} is not supported")
    if value.type.dtype.itemsize != target.dtype.itemsize:
        raise RefusalError(f"{value.type} and {target} differ in size, so one cannot be viewed as the other")
    same_class = (value.type.kind == "f") == (target.kind == "f")
    return builder.call(machine.cast if same_class else machine.bitcast, value, Value(Static(target)))


def _item(builder: Builder, value: Value, /) -> Value:
    if value.type.kind in "iu":
        return _int(builder, value)
    return convert(
        builder, value, {"b": Scalar("bool", True), "f": PY_FLOAT, "c": PY_COMPLEX}.get(value.type.kind, NONE)
    )


def _type(builder: Builder, x: Value, /) -> Value:
    (x,) = ufuncs.numbers(builder, "type", [x])
    return Value(Builtin("int") if x.type.weak and x.type.kind in "iu" else Static(x.type))


def _spread_for(function: Callable[..., Any], *arguments: Value) -> list[Value]:
    return objects.spread(list(arguments), function.__code__.co_argcount - len(function.__defaults__ or ()))


def _in_library(function: Callable[..., Any], prepare: Lowering | None = None) -> Lowering:
    def lower(builder: Builder, x: Value, /, *more: Value, **keywords: Value) -> Value:
        first, *others = _spread_for(function, x, *more)
        return builder.call(function, prepare(builder, first) if prepare else first, *others, keywords=keywords)

    return lower


def _math_in_library(function: Callable[..., Any]) -> Lowering:
    def lower(builder: Builder, x: Value, /, *more: Value) -> Value:
        first, *others = _spread_for(function, x, *more)
        real = _real(builder, first)
        result = builder.call(function, Value(Scalar(real.type.name), real.parts), *others)
        return Value(
            map_scalars(result.type, lambda each: Scalar(each.name, each.weak or real.type.weak)), result.parts
        )

    return lower


def _ufunc_real(builder: Builder, value: Value) -> Value:
    (value,) = ufuncs.numbers(builder, "this function", [value])
    return _real(builder, convert(builder, value, Scalar(smallest_float(value.type).name)))


def _frexp(builder: Builder, x: Value, /) -> Value:
    fraction, exponent = builder.call(library.floats.frexp, _ufunc_real(builder, x)).items
    return tuple_of([fraction, convert(builder, exponent, INT32)])


def _part(builder: Builder, name: str, value: Value) -> Value:
    return objects.attribute(builder, value, name)


_CALLS: dict[str, Lowering] = {
    **array_calls.CALLS,
    **foreign_calls.CALLS,
    **iteration.CALLS,
    **mappings.CALLS,
    **{f"np.{name}": _with_arity(name, 1, ufuncs.ufunc) for name in ufuncs.UNARY},
    **{f"np.{name}": _with_arity(name, 2, ufuncs.ufunc) for name in ufuncs.BINARY},
    **{f"math.{name}": _with_arity(to, 1 + (to in ufuncs.BINARY), _math) for name, to in _UFUNC_OF_MATH.items()},
    **{f"math.{name}": _with_arity(name, 1, _rounded) for name in ("floor", "ceil", "trunc")},
    **{f"math.{name}": _divisors(name) for name in ("gcd", "lcm")},
    **{f"math.{name}": _with_arity(name, 1, _integers) for name in ("isqrt", "factorial")},
    **{f"math.{name}": _with_arity(name, 2, _integers) for name in ("comb", "perm")},
    **{f"math.{name}": _in_library(getattr(library.sequences, name)) for name in ("dist", "sumprod")},
    **{
        f"np.{name}": _in_library(getattr(library.floats, name))
        for name in ("nan_to_num", "isposinf", "isneginf", "sinc")
    },
    **{f"np.{name}": _in_library(getattr(library.floats, name), _ufunc_real) for name in ("modf", "ldexp")},
    **{f"math.{name}": _math_in_library(getattr(library.floats, name)) for name in ("modf", "frexp", "ldexp", "ulp")},
    **{f"cmath.{name}": _with_arity(name, 1, _cmath) for name in _CMATH},
    **{
        f"operator.{name}": _with_arity(name, 1 if name in _UNARY_OPERATORS else 2, objects.operate)
        for name in (
            *objects.UFUNC_OF_OPERATOR,
            *objects.IN_PLACE,
            "matmul",
            "not_",
            "truth",
            "getitem",
            "contains",
            "is_",
            "is_not",
        )
    },
    **dict.fromkeys(("np.round", "np.around"), _round_to_digits),
    **dict.fromkeys(("divmod", "np.divmod"), _divmod),
    **dict.fromkeys(("np.angle", "cmath.phase"), _with_arity("angle", 1, _cmath)),
    **{f"np.{name}": _with_arity(name, 1, _part) for name in ("real", "imag")},
    "abs": _with_arity("abs", 1, objects.operate),
    "bool": _with_arity("truth", 1, objects.operate),
    "complex": _complex,
    "float": _float,
    "int": _int,
    "len": objects.length,
    "ord": _ord,
    "pow": _pow,
    "range": objects.make_range,
    "round": _round,
    "slice": _slice,
    "format": messages.formatted,
    "str": messages.as_text,
    "repr": messages.represented,
    "str.format": messages.filled,
    "tuple._replace": classes.replace,
    "getter": _get,
    **{f"np.{name}": _with_arity(name, 1, _limits) for name in ("iinfo", "finfo")},
    "type": _type,
    "math.hypot": _hypot,
    "math.isclose": _in_library(library.floats.isclose),
    "math.log": _log,
    "np.clip": _clip,
    "np.fix": _with_arity("trunc", 1, ufuncs.ufunc),
    "np.frexp": _frexp,
    "np.isclose": _in_library(library.floats.is_close_to),
    "np.spacing": _in_library(library.floats.spacing, _ufunc_real),
    "np.where": _where,
    "operator.call": lambda builder, function, /, *arguments: builder.call(function, *arguments),
    "operator.index": _index,
    "scalar.astype": lambda builder, x, dtype, /: convert(builder, x, Scalar(named_type(dtype).name)),
    "scalar.bit_count": _with_arity("bit_count", 1, _integers),
    "scalar.bit_length": _with_arity("bit_length", 1, _integers),
    "scalar.is_integer": _in_library(library.floats.is_integer),
    "scalar.item": _item,
    "scalar.view": _view,
}


_TEXT = ("str", "repr", "format", "str.format")
_ELEMENTWISE = {name for name in _CALLS if name.startswith("np.")} - {*array_calls.CALLS, "np.iinfo", "np.finfo"}
MAKE_ARRAYS = {*array_calls.CALLS, *mappings.CALLS, "list", "sorted"}


def _is_for_each_element(builder: Builder, argument: Value) -> bool:
    kind = argument.type.items[0] if isinstance(argument.type, Maybe) else argument.type
    is_tuple = isinstance(kind, Tuple) and kind.record is None
    return not builder.is_kernel and (is_tuple or objects.is_array(kind) or kind is PROGRESSION)


@Intrinsic
def _with_keywords(builder: Builder, function: Value, names: Value, *arguments: Value) -> Value:
    split = len(arguments) - len(names.items)
    keywords = {name.type.value: each for name, each in zip(names.items, arguments[split:], strict=True)}
    return builder.call(function, *arguments[:split], keywords=keywords)


def _for_each_element(builder: Builder, name: str, arguments: list[Value], keywords: dict[str, Value]) -> Value:
    function = arrays.partial(_with_keywords, Value(Builtin(name)), literal(tuple(keywords)))
    given = (*arguments, *keywords.values())
    operands = [arrays.as_array(builder, each) if _is_for_each_element(builder, each) else each for each in given]
    return arrays.elementwise(builder, function, *operands)


def construct(builder: Builder, target: Scalar, arguments: list[Value]) -> Value:
    """Call one of NumPy's scalar types."""
    if not arguments:
        return literal(target.dtype.type())
    first, *rest = arguments
    if not rest and _is_for_each_element(builder, first):
        return array_calls.astype(builder, first, Value(Static(target)))
    if target.kind in "mM" and all(map(messages.is_text, rest)):
        texts = [each.type.value for each in arguments if messages.is_text(each)]
        if messages.is_text(first):
            foreign_calls.refuse_clock(*texts)
            dtype = evaluated(target.dtype.type, *texts).dtype
            return literal(time_units.cast(evaluated(target.dtype.type, texts[0]), dtype))
        target = scalar_type(evaluated(target.dtype.type, 0, *texts).dtype) if rest else target
    elif rest:
        raise RefusalError(f"`{target}` takes one argument")
    elif messages.is_text(first):
        return literal(evaluated(target.dtype.type, first.type.value))
    first = ufuncs.huge_as_float(first) if target.kind in "fc" else first
    (first,) = ufuncs.numbers(builder, str(target), [first])
    return first if first.type.name.startswith(f"{target.name}[") else convert(builder, first, target)


@functools.cache
def _signature(name: str) -> tuple[inspect.Signature, int]:
    signature = inspect.signature(_CALLS[name])
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    required = sum(p.default is p.empty and p.kind in positional for p in signature.parameters.values())
    return signature, required - 1


def call_builtin(builder: Builder, name: str, arguments: list[Value], keywords: dict[str, Value]) -> Value:
    if name in _TEXT or exception_named(name):
        arguments = [objects.shown(builder, each) for each in arguments]
    if exception_named(name):
        return messages.raisable(name, arguments, keywords)
    if name not in _CALLS:
        raise RefusalError(f"`{name}` is not among the functions that a kernel can call")
    signature, required = _signature(name)
    arguments = objects.spread(arguments, required)
    try:
        signature.bind(builder, *arguments, **keywords)
    except TypeError as mismatch:
        raise RefusalError(f"`{name}` cannot take these arguments: {mismatch}") from None
    if name in _ELEMENTWISE and any(_is_for_each_element(builder, each) for each in (*arguments, *keywords.values())):
        return _for_each_element(builder, name, arguments, keywords)
    was_exact = builder.is_exact
    builder.is_exact |= name.startswith("operator.") or name in _USERS_ARITHMETIC
    try:
        return _CALLS[name](builder, *arguments, **keywords)
    except NoCommonTypeError as mismatch:
        raise RefusalError(f"`{name}` cannot take these arguments: {mismatch}") from None
    finally:
        builder.is_exact = was_exact
