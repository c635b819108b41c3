"""A quick look at the commonest functions: those that refer only to numbers, arrays, modules and other such functions.

It gives a *key*, which is the same only for values of one captured type, and the leaves in the order of `capture`,
with NumPy's arrays left as they are. It builds no types: whoever has seen a key once remembers what it stands for.
"""

import builtins
import functools
import types
from typing import Any

import numpy as np

from ..compiler.code import Usage, code_of
from ..compiler.constants import number_of, static_type
from ..interop.foreign import as_buffer

WHOLE = Usage(whole=True)
MISSING = object()
_DEEPEST = 6
_IN_PLACE_PROTOCOLS = ("__cuda_array_interface__", "__sycl_usm_array_interface__")
_FIXED = frozenset((types.BuiltinFunctionType, np.ufunc, type, type(None)))
_fixed_types: dict[Any, Any] = {}
_Function, _Array = types.FunctionType, np.ndarray


class UnusualError(Exception):
    """It takes more than a glance. The key and the leaves are left half filled."""


@functools.lru_cache(maxsize=256)
def is_used_in_place(cls: type) -> bool:
    """Whether importing such an array copies nothing, so that it is cheap to do twice."""
    is_array = any(hasattr(cls, name) for name in _IN_PLACE_PROTOCOLS)
    return is_array and not (hasattr(cls, "_pydpl_range") or hasattr(cls, "_pydpl_value"))


def glance(value: Any, key: list[Any], leaves: list[Any], usage: Usage = WHOLE, depth: int = 0) -> None:
    cls = type(value)
    if cls is _Function and depth < _DEEPEST:
        code = code_of(value.__code__)
        key.append(code)
        for name in code.globals:
            if (outside := value.__globals__.get(name, MISSING)) is MISSING:
                outside = getattr(builtins, name, MISSING)
            glance(outside, key, leaves, code.globals[name], depth + 1)
        if value.__closure__:
            for name, cell in zip(value.__code__.co_freevars, value.__closure__):  # noqa: B905 (`strict` is slow)
                try:
                    outside = cell.cell_contents
                except ValueError:
                    raise UnusualError from None
                glance(outside, key, leaves, code.variables.get(name, WHOLE), depth + 1)
        if value.__defaults__:
            _glance_at_all(value.__defaults__[::-1], key, leaves, depth)
        if value.__kwdefaults__:
            raise UnusualError
    elif cls is float or cls is bool or (cls is int and -(2**63) <= value < 2**63):
        key.append(cls)
        leaves.append(value)
    elif cls is _Array and value.dtype.kind != "V":
        key += value.dtype, value.ndim
        leaves.append(value)
    elif cls in _FIXED and (known := _fixed_types.get(value)) is not None:
        key.append(known)
    elif cls is types.ModuleType and not usage.whole:
        key.append(cls)
        for name, inner in usage.attributes.items():
            glance(getattr(value, name, MISSING), key, leaves, inner, depth + 1)
    elif cls is tuple and depth < _DEEPEST:
        _glance_at_all(value, key, leaves, depth)
    else:
        _glance_at_rarer(value, key, leaves)


def _glance_at_all(items: tuple[Any, ...], key: list[Any], leaves: list[Any], depth: int) -> None:
    key.append((depth, len(items)))
    for item in items:
        glance(item, key, leaves, WHOLE, depth + 1)


def _glance_at_rarer(value: Any, key: list[Any], leaves: list[Any]) -> None:
    cls: Any = type(value)
    if is_used_in_place(cls):
        try:
            buffer = as_buffer(value, "a captured array")
        except TypeError:
            raise UnusualError from None
        if buffer.dtype.kind == "V":
            raise UnusualError
        key += buffer.dtype, len(buffer.shape)
        leaves.append(buffer)
    elif (number := number_of(value)) is not None:
        key.append(number[0])
        leaves += number[1]
    elif (known := static_type(value)) is not None:
        key.append(known)
        if cls in _FIXED:
            _fixed_types[value] = known
    else:
        raise UnusualError
