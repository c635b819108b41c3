"""Turns what the algorithms return into what C++ returns. Under `nowait`, futures go in and futures come out."""

from collections.abc import Callable
from typing import Any

from ..policies.asynchrony.future import then
from .iterators import Iterator

Function = Callable[..., Any]


def ending_at(result: Iterator, written: Any) -> Any:
    """Return the iterator past an output that was written from `result` on."""
    return then(written, lambda output: result + len(output))


def returning(value: Any, outcome: Any) -> Any:
    """Return `value` once `outcome` is there."""
    return then(outcome, lambda _: value)


def position_or(last: Iterator, first: Iterator, position: Any) -> Any:
    return then(position, lambda found: last if found is None else first + found)


def on_pairs(f: Function) -> Function:
    if not callable(f):
        raise TypeError(f"Expected a function of two arguments, not {type(f).__name__}.")
    return lambda pair: f(pair[0], pair[1])
