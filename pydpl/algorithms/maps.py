"""Each element is visited, mapped or written on its own, in any order."""

from collections.abc import Callable
from typing import Any

from ..policies import primitives
from ..policies.calls.policy import Policy
from ..policies.compiler.types import NEVER, NONE, Maybe
from ..policies.execution.executor import Executor
from ..policies.operands import ranges
from ..policies.operands.ranges import Range
from .operands import Element, Operand, stored, transformed
from .signatures import ByFunction, Elements, Out, algorithm


def materialise(policy: Executor, source: Range, out: Operand | None) -> Any:
    return stored(policy, source, source, out)


@algorithm("x")
def for_each(policy: Policy, x: Operand, f: Callable[..., Any]) -> None:
    """Call `f` once on each element. What it returns, unless None, is stored back in `x`.

    Only `seq` promises an order. Costs n reads, and a write for each value returned.

    >>> x = np.array([1, -2, 3])
    >>> for_each(dpl.par, x, lambda v: 0 if v < 0 else None)
    >>> x
    array([1, 0, 3])
    """
    elements = ranges.as_input(x)
    source = transformed(elements, f)
    if source.element in (NONE, NEVER):
        primitives.visit(policy, source)
    elif issubclass(ranges.class_of(x), list) or not ranges.supports(elements.type, "store"):
        raise TypeError("`f` returns a value, but `x` cannot be written. Return None, or use transform.")
    else:
        primitives.for_each(policy, source, elements, skipping_none=isinstance(source.element, Maybe))


@algorithm()
def transform(policy: Policy, x: Operand, f: Callable[..., Any], *, out: Out | None = None) -> ByFunction:
    """Return `f` of each element, in the shape of `x`. `f` runs once for each: n reads and n writes.

    >>> transform(dpl.par, ([1, 2], [10, 20]), lambda a, b: a + b)
    array([11, 22])
    """
    return materialise(policy, transformed(x, f), out)


@algorithm()
def copy(policy: Policy, x: Operand, *, out: Out | None = None) -> Elements:
    """Return the elements of `x`, in order and in its shape. n reads and n writes.

    Between two places they take the shortest route.

    >>> copy(dpl.par, dpl.views.iota(3))
    array([0, 1, 2])
    """
    return materialise(policy, ranges.as_input(x), out)


@algorithm("x")
def fill(policy: Policy, x: Operand, value: Element) -> None:
    """Set every element to `value`: n writes.

    >>> x = np.empty(3)
    >>> fill(dpl.par, x, 7)
    >>> x
    array([7., 7., 7.])
    """
    primitives.fill(policy, ranges.as_output(x, "x"), value)


@algorithm("x")
def generate(policy: Policy, x: Operand, f: Callable[[Any], Any]) -> None:
    """Set each element to `f` of its position, an int64. `f` runs once for each, in any order: n writes.

    >>> x = np.empty(4, int)
    >>> generate(dpl.par, x, lambda i: i * i)
    >>> x
    array([0, 1, 4, 9])
    """
    sink = ranges.as_output(x, "x")
    primitives.for_each(policy, transformed(ranges.counting(sink.size), f), sink)
