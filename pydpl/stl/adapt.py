"""Turns what the algorithms return into what C++ returns. Under `nowait`, futures go in and futures come out."""

import operator
from collections.abc import Callable
from typing import Any

from ..policies.calls.future import Future, then
from .iterators import Position, as_iterator

Function = Callable[..., Any]
Comparison = Function | None


def ending_at(result: Position, written: Any) -> Any:
    """Return the iterator past an output that was written from `result` on."""
    start = as_iterator(result)
    return then(written, lambda output: start + len(output))


def both_ending_at(results: tuple[Position, Position], written: Any) -> Any:
    one, other = map(as_iterator, results)
    return then(written, lambda outputs: (one + len(outputs[0]), other + len(outputs[1])))


def returning(value: Any, outcome: Any) -> Any:
    """Return `value` once `outcome` is there."""
    return then(outcome, lambda _: value)


def position_or(last: Position, first: Position, position: Any) -> Any:
    start, stop = as_iterator(first), as_iterator(last)
    return then(position, lambda found: stop if found is None else start + found)


def not_below_zero(n: Any) -> int:
    """In C++ a negative count means none."""
    return max(operator.index(n.result() if isinstance(n, Future) else n), 0)


def on_pairs(f: Function) -> Function:
    if not callable(f):
        raise TypeError(f"Expected a function of two arguments, not {type(f).__name__}.")
    return lambda pair: f(pair[0], pair[1])
