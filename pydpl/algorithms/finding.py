"""Finds and tests stop early: their work is in proportion to the position that decides. Counts read everything."""

import operator
from typing import Any

from ..policies import primitives
from ..policies.calls.policy import Policy
from ..policies.compiler.types import BOOL
from ..policies.execution.executor import Executor
from ..policies.operands import ranges
from ..policies.operands.capture import Captured, capture_function
from ..policies.operands.closures import closure, tabulated
from ..policies.operands.forms import after_wait, as_bool, position_or_none
from ..policies.operands.ranges import Range
from ..policies.primitives import Folding, workspace
from ..policies.support.sizes import as_integer, between, larger, possibly, smaller, surely
from .operands import Element, Equality, Operand, Predicate, equal_to, negated, neighbours, pairwise, unequal
from .signatures import Count, algorithm


def _finds_none(policy: Executor, tests: Range) -> Any:
    return primitives.first_true(policy, tests) == tests.size


def _tested(x: Operand, pred: Captured) -> Range:
    return ranges.mapped(ranges.as_input(x), pred)


def _find(policy: Executor, x: Operand, pred: Captured) -> int | None:
    return primitives.find_first(policy, _tested(x, pred))


@algorithm()
def find(policy: Policy, x: Operand, value: Element) -> int | None:
    """Return the first position of `value`, or None. Stops early.

    >>> find(dpl.par, [5, 7, 7], 7)
    1
    """
    return _find(policy, x, equal_to(value))


@algorithm()
def find_if(policy: Policy, x: Operand, pred: Predicate) -> int | None:
    """Return the first position whose element passes `pred`, or None. Stops early.

    >>> find_if(dpl.par, [5, 7, 8], lambda v: v % 2 == 0)
    2
    """
    return _find(policy, x, capture_function(pred, "pred"))


@algorithm()
def find_if_not(policy: Policy, x: Operand, pred: Predicate) -> int | None:
    """Return the first position whose element fails `pred`, or None. Stops early.

    >>> find_if_not(dpl.par, [5, 7, 8], lambda v: v < 9) is None
    True
    """
    return _find(policy, x, negated(capture_function(pred, "pred")))


@algorithm()
def any_of(policy: Policy, x: Operand, pred: Predicate) -> bool:
    """Return whether some element passes `pred`. Stops at the first that does.

    >>> any_of(dpl.par, [1, 2], lambda v: v > 1)
    True
    """
    return as_bool(1 - _finds_none(policy, _tested(x, capture_function(pred, "pred"))))


@algorithm()
def none_of(policy: Policy, x: Operand, pred: Predicate) -> bool:
    """Return whether no element passes `pred`. Stops at the first that does.

    >>> none_of(dpl.par, [1, 2], lambda v: v > 2)
    True
    """
    return as_bool(_finds_none(policy, _tested(x, capture_function(pred, "pred"))))


@algorithm()
def all_of(policy: Policy, x: Operand, pred: Predicate) -> bool:
    """Return whether every element passes `pred`. Stops at the first that fails.

    >>> all_of(dpl.par, [1, 2], lambda v: v > 1)
    False
    """
    return as_bool(_finds_none(policy, _tested(x, negated(capture_function(pred, "pred")))))


def _count(policy: Executor, x: Operand, pred: Captured) -> int:
    passes = ranges.mapped(ranges.as_input(x), negated(negated(pred)))
    return between(primitives.fold(policy, passes, Folding(policy, BOOL, operator.add))[0], 0, passes.size)


@algorithm()
def count(policy: Policy, x: Operand, value: Element) -> int:
    """Return how many elements equal `value`. n reads, in any order.

    >>> count(dpl.par, [5, 7, 7], 7)
    2
    """
    return _count(policy, x, equal_to(value))


@algorithm()
def count_if(policy: Policy, x: Operand, pred: Predicate) -> int:
    """Return how many elements pass `pred`. n reads, in any order.

    >>> count_if(dpl.par, [5, 7, 8], lambda v: v > 5)
    2
    """
    return _count(policy, x, capture_function(pred, "pred"))


def first_pair(policy: Executor, source: Range, test: Captured) -> int:
    """Return the first position that passes `test` together with the next one, or else the number of such pairs."""
    return primitives.first_true(policy, pairwise(*neighbours(source), test))


@algorithm()
def adjacent_find(policy: Policy, x: Operand, eq: Equality = operator.eq) -> int | None:
    """Return the first `i` for which `eq(x[i], x[i + 1])`, or None. Stops early.

    >>> adjacent_find(dpl.par, [5, 7, 7])
    1
    """
    return primitives.find_first(policy, pairwise(*neighbours(ranges.as_input(x)), capture_function(eq, "eq")))


def _rises(pred: Any, previous: Any, current: Any) -> bool:
    return bool(pred(current)) & (not pred(previous))


@algorithm()
def is_partitioned(policy: Policy, x: Operand, pred: Predicate) -> bool:
    """Return whether all elements that pass `pred` come before all that fail. Stops at the first that does not.

    >>> is_partitioned(dpl.par, [2, 4, 1], lambda v: v % 2 == 0)
    True
    """
    rises = pairwise(*neighbours(ranges.as_input(x)), closure(_rises, capture_function(pred, "pred")))
    return as_bool(_finds_none(policy, rises))


def first_difference(policy: Executor, left: Range, right: Range, differs: Captured) -> int:
    """Search as far as the shorter range goes, and return its length if nothing differs."""
    common = smaller(left.size, right.size)
    if surely(common == 0):
        return 0
    return primitives.first_true(policy, pairwise(left.part(0, common), right.part(0, common), differs))


@algorithm()
def mismatch(policy: Policy, x: Operand, y: Operand, eq: Equality = operator.eq) -> int | None:
    """Return the first position at which `x` and `y` differ or only one of them ends, or None. Stops early.

    >>> mismatch(dpl.par, [1, 2, 3], [1, 2, 4])
    2
    """
    left, right = ranges.as_input(x), ranges.as_input(y, "y")
    return position_or_none(first_difference(policy, left, right, unequal(eq)), larger(left.size, right.size))


@algorithm()
def equal(policy: Policy, x: Operand, y: Operand, eq: Equality = operator.eq) -> bool:
    """Return whether `x` and `y` have one length, and equal elements at each position. Stops at a difference.

    >>> equal(dpl.par, [1, 2], [1.0, 2.0])
    True
    """
    left, right = ranges.as_input(x), ranges.as_input(y, "y")
    have_one_length = left.size == right.size
    return as_bool(
        have_one_length & (first_difference(policy, left.when(have_one_length), right, unequal(eq)) == left.size)
    )


def _is_among(wanted: Any, size: int, eq: Any, element: Any) -> bool:
    found = False
    for k in range(size):
        found |= bool(eq(element, wanted.load(k)))
    return found


@algorithm()
def find_first_of(policy: Policy, x: Operand, y: Operand, eq: Equality = operator.eq) -> int | None:
    """Return the first position whose element equals one of `y`, or None. `len(y)` tests for each, stopping early.

    >>> find_first_of(dpl.par, [5, 7, 8], [8, 7])
    1
    """
    source, wanted = ranges.as_input(x), workspace.within_reach(policy, ranges.as_input(y, "y"))
    is_wanted = closure(_is_among, wanted, wanted.size, capture_function(eq, "eq"))
    return _find(policy, source, is_wanted) if possibly((source.size > 0) & (wanted.size > 0)) else None


def _matches_at(text: Any, pattern: Any, size: int, eq: Any, start: int) -> bool:
    for k in range(size):  # noqa: SIM110 (kernels have no generators)
        if not eq(text.load(start + k), pattern.load(k)):
            return False
    return True


def _matches(policy: Executor, x: Operand, y: Operand, eq: Equality) -> tuple[Range, int]:
    """Return whether `y` occurs at each position of `x` that leaves it room, and its length."""
    text, pattern = (workspace.within_reach(policy, each) for each in (ranges.as_input(x), ranges.as_input(y, "y")))
    starts = larger(0, text.size - pattern.size + 1)
    return tabulated(starts, _matches_at, text, pattern, pattern.size, capture_function(eq, "eq")), pattern.size


@algorithm()
def search(policy: Policy, x: Operand, y: Operand, eq: Equality = operator.eq) -> int | None:
    """Return where `y` first occurs within `x`, or None; 0 if `y` is empty. Stops early; at worst n x `len(y)` tests.

    >>> search(dpl.par, b"abcabc", b"bc")
    1
    """
    matches, length = _matches(policy, x, y, eq)
    if surely(length == 0):
        return 0
    return primitives.find_first(policy, matches) if possibly(matches.size > 0) else None


@algorithm()
def find_end(policy: Policy, x: Operand, y: Operand, eq: Equality = operator.eq) -> int | None:
    """Return where `y` last occurs within `x`; None if nowhere, or if `y` is empty. Costs as `search`, from the end.

    >>> find_end(dpl.par, b"abcabc", b"bc")
    4
    """
    matches, length = _matches(policy, x, y, eq)
    matches = matches.when(length > 0)
    if surely(matches.size == 0):
        return None
    return after_wait(_from_the_end, primitives.first_true(policy, matches[::-1]), matches.size)


def _from_the_end(distance: int, size: int) -> int | None:
    return size - 1 - distance if distance < size else None


def _starts_long_run(text: Any, count: int, value: Any, eq: Any, start: int) -> bool:
    """Only a run's first element looks along it, so each element is tested a few times at most."""
    if not eq(text.load(start), value) or (start > 0 and eq(text.load(start - 1), value)):
        return False
    if not eq(text.load(start + count - 1), value):
        return False
    for k in range(1, count - 1):  # noqa: SIM110 (kernels have no generators)
        if not eq(text.load(start + k), value):
            return False
    return True


@algorithm()
def search_n(policy: Policy, x: Operand, count: Count, value: Element, eq: Equality = operator.eq) -> int | None:
    """Return where `count` neighbours first all equal `value`, or None; 0 if `count` is not positive.

    Linear work, stopping early.

    >>> search_n(dpl.par, [7, 1, 7, 7], 2, 7)
    2
    """
    text, count = workspace.within_reach(policy, ranges.as_input(x)), as_integer(count)
    if count <= 0 or surely(count > text.size):
        return 0 if count <= 0 else None
    arguments = (text, count, ranges.as_element(value, "value"), capture_function(eq, "eq"))
    return primitives.find_first(policy, tabulated(larger(text.size - count + 1, 0), _starts_long_run, *arguments))
