"""Maps that change only the elements that pass a test."""

from collections.abc import Callable
from typing import Any

from ..policies import primitives
from ..policies.calls import results
from ..policies.calls.policy import Policy
from ..policies.execution.executor import Executor
from ..policies.operands import ranges
from ..policies.operands.capture import Captured, capture_function
from ..policies.operands.closures import closure
from .maps import materialise
from .operands import Element, Operand, Predicate, equal_to, in_place
from .signatures import Elements, GivenOut, Out, algorithm


def _mapped_if(f: Any, pred: Any, element: Any) -> Any:
    return f(element) if pred(element) else None


@algorithm()
def transform_if(policy: Policy, x: Operand, f: Callable[..., Any], pred: Predicate, *, out: Out) -> GivenOut:
    """Store `f` of each element that passes `pred` at its position in `out`, and return `out`.

    The rest of `out` is left alone. `pred` runs once for each element, and `f` once for each that passes.

    >>> transform_if(dpl.par, [1, 2, 3], lambda v: v * 10, lambda v: v != 2, out=np.zeros(3, int))
    array([10,  0, 30])
    """
    source = ranges.mapped(
        ranges.as_input(x), closure(_mapped_if, capture_function(f, "f"), capture_function(pred, "pred"))
    )
    output = results.given_output(policy, out, source.size, source)
    primitives.for_each(policy, source, output.range, skipping_none=True)
    return output.result()


def _replaced_if(pred: Any, new: Any, element: Any) -> Any:
    return new if pred(element) else element


def _replace_copy(policy: Executor, x: Operand, pred: Captured, new: Any, out: Operand | None) -> Any:
    return materialise(
        policy, ranges.mapped(ranges.as_input(x), closure(_replaced_if, pred, ranges.as_element(new, "new"))), out
    )


@algorithm()
def replace_copy(policy: Policy, x: Operand, old: Element, new: Element, *, out: Out | None = None) -> Elements:
    """Return the elements in order, with `new` for each that equals `old`. n reads and n writes.

    >>> replace_copy(dpl.par, [1, 2, 1], 1, 9)
    array([9, 2, 9])
    """
    return _replace_copy(policy, x, equal_to(old, "old"), new, out)


@algorithm()
def replace_copy_if(policy: Policy, x: Operand, pred: Predicate, new: Element, *, out: Out | None = None) -> Elements:
    """Return the elements in order, with `new` for each that passes `pred`. n reads and n writes.

    >>> replace_copy_if(dpl.par, [1, -2, 3], lambda v: v < 0, 0)
    array([1, 0, 3])
    """
    return _replace_copy(policy, x, capture_function(pred, "pred"), new, out)


def _replace(policy: Executor, x: Operand, pred: Captured, new: Any) -> None:
    data = in_place(x)
    primitives.for_each(
        policy, ranges.mapped(data, closure(_replaced_if, pred, primitives.storable(new, data, "new"))), data
    )


@algorithm("x")
def replace(policy: Policy, x: Operand, old: Element, new: Element) -> None:
    """Set each element that equals `old` to `new`, in any order. n reads and n writes.

    >>> x = np.array([1, 2, 1])
    >>> replace(dpl.par, x, 1, 9)
    >>> x
    array([9, 2, 9])
    """
    _replace(policy, x, equal_to(old, "old"), new)


@algorithm("x")
def replace_if(policy: Policy, x: Operand, pred: Predicate, new: Element) -> None:
    """Set each element that passes `pred` to `new`, in any order. n reads and n writes.

    >>> x = np.array([1, -2, 3])
    >>> replace_if(dpl.par, x, lambda v: v < 0, 0)
    >>> x
    array([1, 0, 3])
    """
    _replace(policy, x, capture_function(pred, "pred"), new)
