"""C++'s algorithms that change where elements are."""

from ..algorithms import moves
from ..algorithms.signatures import Count, deferrable
from ..policies.calls.policy import Policy
from .adapt import ending_at, not_below_zero, returning
from .iterators import Iterator, Position, as_iterator, distance, span, take


@deferrable
def swap_ranges(policy: Policy, first1: Position, last1: Position, first2: Position) -> Iterator:
    """Exchange the elements of two ranges, and return the end of the second."""
    x = span(first1, last1)
    return returning(as_iterator(first2) + len(x), moves.swap_ranges(policy, x, take(first2, len(x))))


@deferrable
def reverse(policy: Policy, first: Position, last: Position) -> None:
    """Reverse the elements in place."""
    return moves.reverse(policy, span(first, last))


@deferrable
def reverse_copy(policy: Policy, first: Position, last: Position, result: Position) -> Iterator:
    """Write the elements from last to first, and return the end of the output."""
    x = span(first, last)
    return ending_at(result, moves.reverse_copy(policy, x, out=take(result, len(x))))


@deferrable
def rotate(policy: Policy, first: Position, middle: Position, last: Position) -> Iterator:
    """Move `middle` to the front, and return where the first element went."""
    moved_first = as_iterator(first) + distance(middle, last)
    return returning(moved_first, moves.rotate(policy, span(first, last), distance(first, middle)))


@deferrable
def rotate_copy(policy: Policy, first: Position, middle: Position, last: Position, result: Position) -> Iterator:
    """Write the elements from `middle` on and then those before it, and return the end of the output."""
    x = span(first, last)
    return ending_at(result, moves.rotate_copy(policy, x, distance(first, middle), out=take(result, len(x))))


@deferrable
def shift_left(policy: Policy, first: Position, last: Position, n: Count) -> Iterator:
    """Move the elements `n` places toward the front, and return the end of those that remain."""
    x, n = span(first, last), not_below_zero(n)
    return returning(as_iterator(last) - min(n, len(x)), moves.shift_left(policy, x, n))


@deferrable
def shift_right(policy: Policy, first: Position, last: Position, n: Count) -> Iterator:
    """Move the elements `n` places toward the back, and return the start of those that remain."""
    x, n = span(first, last), not_below_zero(n)
    return returning(as_iterator(first) + min(n, len(x)), moves.shift_right(policy, x, n))
