"""C++'s algorithms that write each element on its own."""

from typing import Any

from .. import views
from ..algorithms import maps
from ..policies.policy import Policy
from .adapt import Function, ending_at, on_pairs, returning
from .iterators import Iterator, span, take


def for_each(policy: Policy, first: Iterator, last: Iterator, f: Function) -> Any:
    """Call `f` on each element. In place of assigning through a reference, `f` returns the new value."""
    return maps.for_each(policy, span(first, last), f)


def for_each_n(policy: Policy, first: Iterator, n: int, f: Function) -> Any:
    """`for_each` on `n` elements. Returns their end."""
    last = first + max(n, 0)
    return returning(last, for_each(policy, first, last, f))


def transform(policy: Policy, first: Iterator, last: Iterator, *rest: Any) -> Any:
    """`rest` is `result, unary_op` or `first2, result, binary_op`. Returns the end of the output."""
    x = span(first, last)
    match rest:
        case (result, f):
            return ending_at(result, maps.transform(policy, x, f, out=take(result, len(x))))
        case (first2, result, f):
            pairs = views.zip(x, take(first2, len(x)))
            return ending_at(result, maps.transform(policy, pairs, on_pairs(f), out=take(result, len(x))))
    raise TypeError(f"transform was given {len(rest)} arguments after `last`. {transform.__doc__}")


def copy(policy: Policy, first: Iterator, last: Iterator, result: Iterator) -> Any:
    """Returns the end of the output."""
    x = span(first, last)
    return ending_at(result, maps.copy(policy, x, out=take(result, len(x))))


move = copy


def copy_n(policy: Policy, first: Iterator, n: int, result: Iterator) -> Any:
    """Returns the end of the output."""
    return copy(policy, first, first + max(n, 0), result)


def fill(policy: Policy, first: Iterator, last: Iterator, value: Any) -> Any:
    """Set each element to `value`."""
    return maps.fill(policy, span(first, last), value)


def fill_n(policy: Policy, first: Iterator, n: int, value: Any) -> Any:
    """`fill` `n` elements. Returns their end."""
    last = first + max(n, 0)
    return returning(last, fill(policy, first, last, value))
