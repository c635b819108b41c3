"""Derived primitives are written here on `for_each`, `reduce` and `scan`. A back end may replace any of them."""

import functools
import math
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from ..execution.executor import Executor
from ..memory.buffer import Buffer
from ..operands import ranges
from ..operands.closures import tabulated
from ..support.lazy import imported
from . import basic

P = ParamSpec("P")
R = TypeVar("R")
Primitive = Callable[Concatenate[Executor, P], R]


@functools.cache
def _replacement(module: str | None, name: str) -> Any:
    return module and getattr(imported(module), name, None)


def replaceable(generic: Primitive[P, R]) -> Primitive[P, R]:
    """Try the function of the same name in the queue's `replacements` first. It may return NotImplemented."""

    @functools.wraps(generic)
    def call(policy: Executor, /, *args: P.args, **kwargs: P.kwargs) -> R:
        replacement = _replacement(policy._queue.replacements, generic.__name__)
        outcome = NotImplemented if replacement is None else replacement(policy, *args, **kwargs)
        return generic(policy, *args, **kwargs) if outcome is NotImplemented else outcome

    return call


def launch(policy: Executor, items: int, function: Callable[..., None], *arguments: Any) -> None:
    """Call `function(*arguments, item)` for each item, in parallel."""
    basic.visit(policy, tabulated(items, function, *arguments))


@replaceable
def clear(policy: Executor, buffer: Buffer) -> None:
    """Set every byte of a dense buffer to zero."""
    word = np.dtype(f"u{math.gcd(buffer.dtype.itemsize, 8)}")
    count = buffer.size * (buffer.dtype.itemsize // word.itemsize)
    basic.fill(policy, ranges.of_buffer(buffer.view(0, (count,), (word.itemsize,), word)), 0)


def is_fine_grained(policy: Executor) -> bool:
    """Whether work is divided as for a GPU: into very many items, of a few elements each."""
    return policy._queue.grain < policy._queue.parallel_items
