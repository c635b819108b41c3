"""Calls of what `interop.equivalents` names: the classes of times, `pd.isna`, and functions with Numba's signatures."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from . import library, objects, python_times, ufuncs
from .builder import Builder
from .constants import literal
from .conversion import convert, present
from .diagnostics import RefusalError
from .ir import Constant, Value
from .types import INT64, NAIVE, NONE, Maybe, Scalar, Static, Type, map_scalars

_MICROSECONDS = {"days": 86_400 * 10**6, "seconds": 10**6, "microseconds": 1, "milliseconds": 1000}
_MICROSECONDS |= {"minutes": 60 * 10**6, "hours": 3600 * 10**6, "weeks": 7 * 86_400 * 10**6}
"""By the parameters of `timedelta`, in order."""


def refuse_clock(*arguments: Any) -> None:
    if any(isinstance(each, str) and each.strip().lower() in ("now", "today") for each in arguments):
        raise RefusalError("a kernel cannot read the clock. Read it outside the function, into a variable")


def _constant(value: Value) -> Any:
    if isinstance(value.type, Static):
        return value.type.value
    if value.known is None or not isinstance(value.type, Scalar) or value.type.kind in "mM":
        raise RefusalError("a time can only be made of literals here. Make it outside the function, in a variable")
    return value.known


def _time(name: str, builder: Builder, /, *arguments: Value, **keywords: Value) -> Value:
    module, _, cls = name.partition(".")
    given, named = list(map(_constant, arguments)), {key: _constant(each) for key, each in keywords.items()}
    refuse_clock(*given, *named.values())
    try:
        made = getattr(importlib.import_module(module), cls)(*given, **named)
    except (TypeError, ValueError, LookupError) as mismatch:
        raise RefusalError(f"`{cls}` cannot take these arguments: {mismatch}") from None
    return literal(python_times.in_numpy(made))


def _timedelta(builder: Builder, /, *arguments: Value, **keywords: Value) -> Value:
    """Integers need not be literals."""
    amounts = dict(zip(_MICROSECONDS, arguments, strict=False)) | keywords
    is_well_formed = len(amounts) == len(arguments) + len(keywords) and amounts.keys() <= _MICROSECONDS.keys()
    is_whole = all(isinstance(each.type, Scalar) and each.type.kind in "iu" for each in amounts.values())
    if not (is_well_formed and is_whole) or all(each.known is not None for each in amounts.values()):
        return _time("datetime.timedelta", builder, *arguments, **keywords)
    total = literal(0)
    for name, amount in amounts.items():
        total = builder.call(library.times.with_more, total, amount, literal(_MICROSECONDS[name]))
    return Value(Scalar("timedelta64[us]", False, NAIVE), convert(builder, total, INT64).parts)


def _is_missing(builder: Builder, value: Value, /) -> Value:
    if value.type is NONE:
        return literal(True)
    absent = builder.negate(value.parts[0]) if isinstance(value.type, Maybe) else Constant("bool", False)
    (number,) = ufuncs.numbers(builder, "isna", value.items if isinstance(value.type, Maybe) else [value])
    return objects.python_bool(builder.compute("or", absent, objects.operate(builder, "ne", number, number).parts[0]))


def _fit(given: Value, declared: Type | None, casting: Any) -> bool:
    if not (isinstance(declared, Scalar) and isinstance(given.type, Scalar)):
        return isinstance(declared, Scalar) == isinstance(given.type, Scalar)
    return bool(np.can_cast(given.type.dtype, declared.dtype, casting))


def _declared(builder: Builder, signatures: Value, function: Value, /, *given: Value) -> Value:
    """Call a function by the one of its signatures that Numba would choose.

    Each lists the result's type and then the parameters', with None for what is neither a number nor a tuple of them.
    """
    rows, castings = signatures.type.value
    arguments = [present(builder, each) for each in objects.spread(list(given), len(rows[0]) - 1)]
    for casting in castings:
        fitting = [
            row
            for row in rows
            if len(row) == len(arguments) + 1
            and all(_fit(*pair, casting) for pair in zip(arguments, row[1:], strict=True))
        ]
        if fitting:
            break
    # A dispatcher ranks those that fit by rules of its own. A ufunc takes the first.
    if not fitting or (len(fitting) > 1 and "unsafe" in castings):
        raise RefusalError(
            f"{function.type} has no one Numba signature for ({', '.join(str(each.type) for each in arguments)}). "
            "Convert the arguments to the types of one"
        )
    result, *parameters = fitting[0]
    arguments = [_as_numba_holds(builder, *pair) for pair in zip(arguments, parameters, strict=True)]
    returned = builder.call(function, *arguments)
    return returned if result is None else convert(builder, returned, result)


def _as_numba_holds(builder: Builder, value: Value, declared: Type | None) -> Value:
    """Numba computes on narrow integers in 64 bits."""
    if declared is None:
        return value
    value = convert(builder, value, declared)
    return convert(
        builder,
        value,
        map_scalars(declared, lambda each: INT64 if each.kind in "iu" and each.dtype.itemsize < 8 else each),
    )


CALLS: dict[str, Callable[..., Value]] = {
    **{
        name: functools.partial(_time, name)
        for name in ("datetime.datetime", "datetime.date", "pandas.Timestamp", "pandas.Timedelta")
    },
    "datetime.timedelta": _timedelta,
    "pandas.isna": _is_missing,
    "pandas.notna": lambda builder, value, /: objects.operate(builder, "not_", _is_missing(builder, value)),
    "numba.declared": _declared,
}
