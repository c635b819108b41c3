"""Argument handling that the families share."""

from collections.abc import Iterable
from typing import Any

from ..policies import ranges, results
from ..policies.capture import capture_function
from ..policies.compiler.types import Type
from ..policies.policy import Policy
from ..policies.ranges import Range
from ..policies.results import Output

Operand = Any
"""An array of any library, a list, a range, a view, or a tuple of those."""


def transformed(x: Operand, f: Any, name: str = "f") -> Range:
    return ranges.mapped(ranges.as_input(x), capture_function(f, name))


def new_like(
    policy: Policy, source: Range, element: Type, shape: tuple[int, ...], captured: Iterable[Any] = ()
) -> Output:
    return results.new_output(element, shape, source.home or results.home_of([source], captured), policy._queue.place)


def output_for(policy: Policy, source: Range, out: Operand | None) -> Output:
    """Return `out`, or a new array for the elements of `source`."""
    if out is not None:
        return results.given_output(out, source.size)
    return new_like(policy, source, results.stored_type(source.element), source.shape)
