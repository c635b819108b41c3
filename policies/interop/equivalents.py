"""Other libraries' callables and times, as the plain ones that mean the same to a kernel."""

import datetime
import functools
import operator
import sys
import types
from typing import Any

import numpy as np

from ..compiler import python_times
from ..compiler.constants import Equivalent
from ..compiler.types import Builtin, Scalar, Static, Tuple, Type, Unsupported

_CACHED = type(functools.cache(abs))
_KNOWN = {"datetime": ("datetime", "date", "timedelta"), "pandas": ("Timestamp", "Timedelta")}
_TORCH_OPERATORS = {
    **{name: name for name in ("add", "multiply", "maximum", "minimum", "fmax", "fmin", "logaddexp", "gcd", "lcm")},
    **{f"{kind}_{name}": f"{kind}_{name}" for kind in ("logical", "bitwise") for name in ("and", "or", "xor")},
    "mul": "multiply",
}
"""PyTorch's associative operators, and the NumPy ufuncs that they stand for."""
_NUMBA_NUMBERS = ("Boolean", "Integer", "Float", "Complex")


def plain_equivalent(value: Any) -> Any:
    """Return what stands for `value` in a kernel, or None if it is no such object."""
    if isinstance(value, python_times.CLASSES):
        return python_times.in_numpy(value)
    if isinstance(value, datetime.timezone) or type(value).__module__.partition(".")[0] == "zoneinfo":
        return Equivalent(Static(value))
    if (name := _known_name(value)) is not None:
        return Equivalent(Builtin(name))
    if isinstance(value, types.BuiltinFunctionType) and value.__module__ == "torch":
        return vars(np).get(_TORCH_OPERATORS.get(value.__name__, ""))
    if isinstance(value, staticmethod | _CACHED):
        return value.__wrapped__
    if isinstance(value, np.vectorize):
        return value.pyfunc if value.otypes is None and value.signature is None else None
    if isinstance(value, types.MethodWrapperType | types.BuiltinMethodType):
        return _as_operator(value)
    package = (value if isinstance(value, type) else type(value)).__module__
    return _of_numba(value) if package.startswith("numba") else None


def _known_name(value: Any) -> str | None:
    """Return the name by which the compiler knows one of these libraries' classes."""
    known = ((module, name) for module, names in _KNOWN.items() if module in sys.modules for name in names)
    return next(
        (f"{module}.{name}" for module, name in known if getattr(sys.modules[module], name, None) is value), None
    )


def _as_operator(method: Any) -> Any:
    """For the like of `table.__getitem__`."""
    function = getattr(operator, method.__name__, None) if method.__name__.startswith("__") else None
    return function and functools.partial(function, method.__self__)


def _of_numba(value: Any) -> Any:
    if isinstance(value, type):
        return range if value.__name__ == "prange" else None
    if type(value).__name__ in _NUMBA_NUMBERS:
        return np.dtype(value.name).type
    # A function from `vectorize` holds one like `njit`'s.
    dispatcher = value if hasattr(value, "py_func") else getattr(value, "_dispatcher", None)
    function = getattr(dispatcher, "py_func", None)
    if getattr(dispatcher, "locals", None):
        reason = f"`{value.__name__}` declares its variables' types to Numba, and a kernel cannot. Cast them instead"
        return Equivalent(Unsupported(reason))
    # Signatures that were declared are the only ones that it will ever have. The others are only its history.
    if function is None or (getattr(value, "_can_compile", True) and not getattr(value, "_frozen", False)):
        return function
    signatures = [each.signature for each in dispatcher.overloads.values()]  # type: ignore[union-attr]
    rows = tuple(tuple(map(_declared_type, (each.return_type, *each.args))) for each in signatures)
    castings = ("no", "safe", "unsafe") if dispatcher is value else ("no", "safe")
    call: Any = operator.call
    declared = Equivalent(Builtin("numba.declared")), Equivalent(Static((rows, castings)))
    return functools.partial(call, *declared, function) if rows else function


def _declared_type(declared: Any) -> Type | None:
    if type(declared).__name__ in _NUMBA_NUMBERS:
        return Scalar(np.dtype(declared.name).name)
    items = (
        [_declared_type(each) for each in declared.types] if type(declared).__name__ in ("Tuple", "UniTuple") else []
    )
    return Tuple(tuple(filter(None, items))) if items and all(items) else None
