"""C++'s algorithms that write each element on its own."""

from typing import Any

from .. import views
from ..algorithms import maps, replacing
from ..algorithms.signatures import Count, deferrable
from ..policies.calls.policy import Policy
from .adapt import Function, ending_at, not_below_zero, on_pairs, returning
from .iterators import Iterator, Position, as_iterator, span, take


@deferrable
def for_each(policy: Policy, first: Position, last: Position, f: Function) -> None:
    """Call `f` on each element. In place of assigning through a reference, `f` returns the new value."""
    return maps.for_each(policy, span(first, last), f)


@deferrable
def for_each_n(policy: Policy, first: Position, n: Count, f: Function) -> Iterator:
    """`for_each` on `n` elements. Returns their end."""
    last = as_iterator(first) + not_below_zero(n)
    return returning(last, for_each(policy, first, last, f))


@deferrable
def transform(policy: Policy, first: Position, last: Position, *rest: Any) -> Iterator:
    """Write a function of each element, or of each pair, and return the end of the output.

    `rest` is `result, unary_op` or `first2, result, binary_op`.
    """
    x = span(first, last)
    match rest:
        case (result, f):
            return ending_at(result, maps.transform(policy, x, f, out=take(result, len(x))))
        case (first2, result, f):
            pairs = views.zip(x, take(first2, len(x)))
            return ending_at(result, maps.transform(policy, pairs, on_pairs(f), out=take(result, len(x))))
    raise TypeError(f"transform was given {len(rest)} arguments after `last`. {transform.__doc__}")


@deferrable
def copy(policy: Policy, first: Position, last: Position, result: Position) -> Iterator:
    """Write the elements, and return the end of the output."""
    x = span(first, last)
    return ending_at(result, maps.copy(policy, x, out=take(result, len(x))))


move = copy


@deferrable
def copy_n(policy: Policy, first: Position, n: Count, result: Position) -> Iterator:
    """`copy` `n` elements. Returns the end of the output."""
    return copy(policy, first, as_iterator(first) + not_below_zero(n), result)


@deferrable
def fill(policy: Policy, first: Position, last: Position, value: Any) -> None:
    """Set each element to `value`."""
    return maps.fill(policy, span(first, last), value)


@deferrable
def fill_n(policy: Policy, first: Position, n: Count, value: Any) -> Iterator:
    """`fill` `n` elements. Returns their end."""
    last = as_iterator(first) + not_below_zero(n)
    return returning(last, fill(policy, first, last, value))


@deferrable
def generate(policy: Policy, first: Position, last: Position, g: Function) -> None:
    """Set each element to `g()`. To give different values, `g` can count its calls with `dpl.atomic.fetch_add`."""
    if not callable(g):
        raise TypeError(f"`g` must be a function of no arguments, not {type(g).__name__}.")
    return maps.generate(policy, span(first, last), lambda _: g())


@deferrable
def generate_n(policy: Policy, first: Position, n: Count, g: Function) -> Iterator:
    """`generate` `n` elements. Returns their end."""
    last = as_iterator(first) + not_below_zero(n)
    return returning(last, generate(policy, first, last, g))


@deferrable
def transform_if(policy: Policy, first: Position, last: Position, *rest: Any) -> Iterator:
    """`transform`, but where the predicate fails the output is left alone.

    `rest` is `result, unary_op, unary_pred` or `first2, result, binary_op, binary_pred`.
    """
    x = span(first, last)
    match rest:
        case (first2, result, f, pred):
            x, f, pred = views.zip(x, take(first2, len(x))), on_pairs(f), on_pairs(pred)
        case (result, f, pred):
            pass
        case _:
            raise TypeError(f"transform_if was given {len(rest)} arguments after `last`. {transform_if.__doc__}")
    return ending_at(result, replacing.transform_if(policy, x, f, pred, out=take(result, len(x))))


@deferrable
def replace(policy: Policy, first: Position, last: Position, old: Any, new: Any) -> None:
    """Set each element that equals `old` to `new`."""
    return replacing.replace(policy, span(first, last), old, new)


@deferrable
def replace_if(policy: Policy, first: Position, last: Position, pred: Function, new: Any) -> None:
    """Set each element that passes `pred` to `new`."""
    return replacing.replace_if(policy, span(first, last), pred, new)


@deferrable
def replace_copy(policy: Policy, first: Position, last: Position, result: Position, old: Any, new: Any) -> Iterator:
    """Write the elements, with `new` for each that equals `old`. Returns the end of the output."""
    x = span(first, last)
    return ending_at(result, replacing.replace_copy(policy, x, old, new, out=take(result, len(x))))


@deferrable
def replace_copy_if(
    policy: Policy, first: Position, last: Position, result: Position, pred: Function, new: Any
) -> Iterator:
    """Write the elements, with `new` for each that passes `pred`. Returns the end of the output."""
    x = span(first, last)
    return ending_at(result, replacing.replace_copy_if(policy, x, pred, new, out=take(result, len(x))))
