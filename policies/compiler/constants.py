"""Python objects that mean the same in every call: literals, NumPy's and Python's functions, and pydpl's own."""

import builtins
import dataclasses
import functools
import sys
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..support.dtypes import is_bfloat16
from .builder import Intrinsic, compose, constant, tuple_of
from .diagnostics import RefusalError
from .ir import Value
from .python_times import Time
from .types import (
    NONE,
    PY_BOOL,
    PY_COMPLEX,
    PY_FLOAT,
    PY_INT,
    PY_UINT,
    Builtin,
    Huge,
    Scalar,
    Slice,
    Static,
    Type,
    scalar_type,
)

_PREFIXES = {"builtins": "", "_operator": "operator.", "math": "math.", "math.integer": "math.", "cmath": "cmath."}
_PREFIXES |= {"itertools": "itertools."}


ABSENT = Value(NONE)
"""The default of a parameter that may be left out."""


class Equivalent(NamedTuple):
    """Stands for a captured object that a kernel knows by this type alone."""

    type: Type


def number_of(value: Any) -> tuple[Scalar, tuple[Any, ...]] | None:
    """Return the type of a Python or NumPy number and its machine parts, or None for anything else."""
    if isinstance(value, np.generic):
        if not is_supported(value.dtype):
            return None
        scalar = scalar_type(value.dtype)
        if scalar.kind == "c":
            return scalar, (float(value.real), float(value.imag))
        return scalar, (int(value.view(np.int64)) if scalar.kind in "mM" else value.item(),)
    if isinstance(value, bool):
        return PY_BOOL, (value,)
    if isinstance(value, int):
        if not -(2**63) <= value < 2**64:
            raise OverflowError(f"The Python integer {value} does not fit in 64 bits. Use a float for it.")
        return PY_INT if value < 2**63 else PY_UINT, (int(value),)
    if isinstance(value, float):
        return PY_FLOAT, (float(value),)
    if isinstance(value, complex):
        return PY_COMPLEX, (value.real, value.imag)
    if isinstance(value, Time):
        return Scalar(value.value.dtype.name, False, value.zone), (int(value.value.view(np.int64)),)
    return None


def is_supported(dtype: np.dtype[Any]) -> bool:
    # `isbuiltin` is 2 for another package's dtype, such as float8_e5m2, whose kind is "f".
    return (dtype.kind in "biufcmM" and dtype.char not in "gG" and dtype.isbuiltin != 2) or is_bfloat16(dtype)


def static_type(value: Any) -> Type | None:
    """Return the type that stands for `value` itself, or None if it is data or a user's own."""
    if value is None:
        return NONE
    if isinstance(value, str | Intrinsic):
        return Static(value)
    if isinstance(value, Equivalent):
        return value.type
    if isinstance(value, np.dtype):
        return Static(scalar_type(value)) if is_supported(value) else None
    if isinstance(value, type | np.ufunc | types.BuiltinFunctionType) or _module_of(value) in ("numpy", "numpy.linalg"):
        return _builtin_type(value) if callable(value) else None
    if isinstance(value, types.FunctionType) and value.__name__ in ("isna", "notna"):
        return Builtin(f"pandas.{value.__name__}") if str(value.__module__).partition(".")[0] == "pandas" else None
    if value is dataclasses.replace:
        return Builtin("tuple._replace")
    return _dpnp_type(value) if type(value).__module__.startswith("dpnp.") and callable(value) else None


@functools.cache
def _dpnp_type(function: Any) -> Type | None:
    """dpnp's element-wise functions, which numba-dpex has in NumPy's place, mean NumPy's of the same name."""
    namesakes = (vars(np).get(name) for name, each in vars(sys.modules["dpnp"]).items() if each is function)
    return next((_builtin_type(each) for each in namesakes if isinstance(each, np.ufunc)), None)


def _module_of(value: Any) -> Any:
    return getattr(value, "__module__", None) if callable(value) else None


@functools.lru_cache(maxsize=1024)
def _builtin_type(value: Any) -> Type | None:
    name = getattr(value, "__name__", "")
    if isinstance(value, type) and issubclass(value, np.generic):
        try:
            return static_type(np.dtype(value))
        except TypeError:
            return None
    if isinstance(value, type) and "_pydpl_constructor" in vars(value):
        return Static(vars(value)["_pydpl_constructor"])
    for label, module in (("np", np), ("np.linalg", np.linalg)):
        if vars(module).get(name) is value:
            return Builtin(f"{label}.{name}")
    prefix = _PREFIXES.get(_module_of(value))
    if prefix is None or (not prefix and getattr(builtins, name, None) is not value):
        return None
    return Builtin(prefix + name)


def literal(value: Any) -> Value:
    """Return a constant of a user's function, or a global of one of pydpl's own."""
    if type(value) is int and not -(2**63) <= value < 2**64:
        return Value(Huge(value))
    if (number := number_of(value)) is not None:
        scalar, parts = number
        return Value(scalar, tuple(map(constant, scalar.parts, parts)))
    if isinstance(value, slice):
        return compose(Slice(()), [literal(value.start), literal(value.stop), literal(value.step)])
    if isinstance(value, tuple | frozenset | bytes):
        return tuple_of([literal(item) for item in value])
    if (known := static_type(value)) is not None:
        return Value(known)
    if value is Ellipsis or isinstance(value, types.FunctionType | types.ModuleType | types.CodeType | Type):
        return Value(Static(value))
    raise RefusalError(f"a constant of type {type(value).__name__} is not supported")


def named_type(dtype: Value) -> Scalar:
    """Return the type that a NumPy function would take this argument for."""
    if not isinstance(dtype.type, Builtin | Static):
        raise RefusalError(f"a dtype must be a constant, not {dtype.type}")
    named = dtype.type.fields[0]
    if isinstance(named, Scalar):
        return named
    if not is_supported(found := evaluated(np.dtype, named)):
        raise RefusalError(f"kernels cannot use the dtype {found}")
    return scalar_type(found)


def evaluated(function: Callable[..., Any], *constants: Any) -> Any:
    try:
        return function(*constants)
    except (TypeError, ValueError) as mismatch:
        raise RefusalError(f"`{function.__name__}` cannot take these arguments: {mismatch}") from None
