"""Straight-line code that recognises the next call as one more of the last replayed one.

Between NumPy's own small calls, the loops that read any call's arguments would take longer than the kernel. So
they are unrolled for one call, with its dense NumPy vectors compared in place. All else goes to the usual readers.
"""

import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from ..calls.freezing import RANGES
from ..compiler.code import inner_code
from . import signature
from .shortcut import UNSUITED, Shortcut

Express = Callable[[tuple[Any, ...], dict[str, Any]], Any]
"""Takes (args, kwargs), and returns the call's result or UNSUITED."""

_FUNCTION = """
def express(args, kwargs):
    try:
        if len(args) != {positional} or len(kwargs) != {keywords} or args[0]._queue is not queue:
            return UNSUITED
        key = [args[0]._is_strict]{reads}
        if tuple(key) not in expected_keys:
            return UNSUITED
    except Exception:
        return UNSUITED
    return shortcut.run([{values}], [{sources}], kwargs)
"""
_VECTOR = """
        if type(array{n} := {argument}) is not ndarray or array{n}.dtype is not dtype{n} or len(array{n}) != size{n}:
            return UNSUITED
        address{n}, rank, flags = header_at(ALL_MEMORY, id(array{n}))
        if rank != 1 or flags & {flags} != flags{n} or address{n} % {alignment} != offset{n}:
            return UNSUITED"""
_OTHER = """
        read{n}({argument}, key, sources{n} := [])
        values{n} = sources{n} and values_of(sources{n}, key)"""
_FLAGS = signature.CONTIGUOUS | signature.WRITABLE
_SHARED: dict[str, Any] = {"ndarray": np.ndarray, "UNSUITED": UNSUITED} | {
    name: getattr(signature, name) for name in ("ALL_MEMORY", "header_at", "values_of")
}


@functools.cache
def _compiled(source: str) -> types.CodeType:
    return next(inner_code(compile(source, "<pydpl express>", "exec")))


def _is_dense_vector(argument: Any) -> bool:
    """Not of records, whose dtype stays the same object when its fields are renamed."""
    is_vector = type(argument) is np.ndarray and argument.ndim == 1
    return is_vector and argument.flags.c_contiguous and argument.dtype.names is None


def express_for(
    shortcut: Shortcut, readers: dict[str, signature.Reader], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Express | None:
    """Return it for calls like this one, which the shortcut is for, unless it has no dense NumPy vector."""
    given = [(f"args[{at}]", name, each) for at, (name, each) in enumerate(zip(readers, args, strict=False)) if at]
    given += [(f"kwargs[{name!r}]", name, each) for name, each in kwargs.items()]
    names: dict[str, Any] = _SHARED | {"queue": args[0]._queue, "shortcut": shortcut}
    reads, values, sources, key = [], [], [], [args[0]._is_strict]
    for n, (text, name, argument) in enumerate(given):
        if name in RANGES and _is_dense_vector(argument):
            address, _, flags = signature.header_at(signature.ALL_MEMORY, id(argument))
            names |= {f"dtype{n}": argument.dtype, f"size{n}": len(argument), f"flags{n}": flags & _FLAGS}
            names[f"offset{n}"] = address % signature.ALIGNMENT
            reads.append(_VECTOR.format(n=n, argument=text, flags=_FLAGS, alignment=signature.ALIGNMENT))
            values.append(f"address{n}")
            sources.append(f"array{n}")
        else:
            names[f"read{n}"] = readers[name]
            found: list[Any] = []
            readers[name](argument, key, found)
            signature.values_of(found, key)
            reads.append(_OTHER.format(n=n, argument=text))
            values.append(f"*values{n}")
            sources.append(f"*sources{n}")
    if all(each.startswith("*") for each in values):
        return None
    names["expected_keys"] = {tuple(key)}  # A set, because a dtype is equal to much that has another hash.
    source = _FUNCTION.format(
        positional=len(args),
        keywords=len(kwargs),
        reads="".join(reads),
        values=", ".join(values),
        sources=", ".join(sources),
    )
    # A copy of the code, because the interpreter tunes each to one set of globals.
    return types.FunctionType(_compiled(source).replace(), names)
