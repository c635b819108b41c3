"""Other libraries' callables and times, as the plain ones that mean the same to a kernel."""

import datetime
import functools
import operator
import types
from typing import Any

import numpy as np

_CACHED = type(functools.cache(abs))


def plain_equivalent(value: Any) -> Any:
    """Return what stands for `value` in a kernel, or None if it is no such object."""
    if isinstance(value, datetime.date | datetime.timedelta):
        return _as_numpy_time(value)
    if isinstance(value, staticmethod | _CACHED):
        return value.__wrapped__
    if isinstance(value, np.vectorize):
        return value.pyfunc if value.otypes is None and value.signature is None else None
    if isinstance(value, types.MethodWrapperType | types.BuiltinMethodType):
        return _as_operator(value)
    package = (value if isinstance(value, type) else type(value)).__module__
    return _of_numba(value) if package.startswith("numba") else None


def _as_numpy_time(value: Any) -> Any:
    if hasattr(value, "asm8"):  # pandas has nanoseconds, and NaT.
        return value.asm8
    if isinstance(value, datetime.timedelta):
        return np.timedelta64(value)
    has_zone = isinstance(value, datetime.datetime) and value.utcoffset() is not None
    return np.datetime64(value.astimezone(datetime.UTC).replace(tzinfo=None) if has_zone else value)


def _as_operator(method: Any) -> Any:
    """For the like of `table.__getitem__`."""
    function = getattr(operator, method.__name__, None) if method.__name__.startswith("__") else None
    return function and functools.partial(function, method.__self__)


def _of_numba(value: Any) -> Any:
    if isinstance(value, type):
        return range if value.__name__ == "prange" else None
    if type(value).__name__ in ("Boolean", "Integer", "Float", "Complex"):
        return np.dtype(value.name).type
    # A function from `vectorize` holds one like `njit`'s.
    return getattr(value, "py_func", None) or getattr(getattr(value, "_dispatcher", None), "py_func", None)
