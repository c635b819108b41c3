"""Finds and tests stop early: their work is in proportion to the position that decides. Counts read everything."""

import operator
from typing import Any, cast

from ..policies import primitives
from ..policies.calls.policy import Policy
from ..policies.compiler.types import BOOL
from ..policies.operands import ranges
from ..policies.operands.capture import Captured, capture_function
from ..policies.operands.closures import closure, tabulated
from ..policies.operands.ranges import Range
from ..policies.primitives import Folding, workspace
from ..policies.replay.recording import then
from .operands import Equality, Operand, Predicate, equal_to, negated, pairwise, unequal
from .signatures import Count, algorithm


def _is_none(found: int | None) -> bool:
    return found is None


def _find(policy: Policy, x: Operand, pred: Captured) -> int | None:
    return primitives.find_first(policy, ranges.mapped(ranges.as_input(x), pred))


@algorithm(replayable=True)
def find(policy: Policy, x: Operand, value: Any) -> int | None:
    """Return the first position of `value`, or None. Stops early.

    >>> find(dpl.par, [5, 7, 7], 7)
    1
    """
    return _find(policy, x, equal_to(value))


@algorithm(replayable=True)
def find_if(policy: Policy, x: Operand, pred: Predicate) -> int | None:
    """Return the first position whose element passes `pred`, or None. Stops early.

    >>> find_if(dpl.par, [5, 7, 8], lambda v: v % 2 == 0)
    2
    """
    return _find(policy, x, capture_function(pred, "pred"))


@algorithm(replayable=True)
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
    return find_if(policy, x, pred) is not None


@algorithm()
def none_of(policy: Policy, x: Operand, pred: Predicate) -> bool:
    """Return whether no element passes `pred`. Stops at the first that does.

    >>> none_of(dpl.par, [1, 2], lambda v: v > 2)
    True
    """
    return not any_of(policy, x, pred)


@algorithm()
def all_of(policy: Policy, x: Operand, pred: Predicate) -> bool:
    """Return whether every element passes `pred`. Stops at the first that fails.

    >>> all_of(dpl.par, [1, 2], lambda v: v > 1)
    False
    """
    return find_if_not(policy, x, pred) is None


def _count(policy: Policy, x: Operand, pred: Captured) -> int:
    passes = ranges.mapped(ranges.as_input(x), negated(negated(pred)))
    return then(int, primitives.reduce(policy, passes, Folding(policy, BOOL, operator.add)))


@algorithm(replayable=True)
def count(policy: Policy, x: Operand, value: Any) -> int:
    """Return how many elements equal `value`. n reads, in any order.

    >>> count(dpl.par, [5, 7, 7], 7)
    2
    """
    return _count(policy, x, equal_to(value))


@algorithm(replayable=True)
def count_if(policy: Policy, x: Operand, pred: Predicate) -> int:
    """Return how many elements pass `pred`. n reads, in any order.

    >>> count_if(dpl.par, [5, 7, 8], lambda v: v > 5)
    2
    """
    return _count(policy, x, capture_function(pred, "pred"))


def first_pair(policy: Policy, source: Range, test: Captured) -> int | None:
    """Return the first position that passes `test` together with the next one."""
    return primitives.find_first(policy, pairwise(source[:-1], source[1:], test))


@algorithm(replayable=True)
def adjacent_find(policy: Policy, x: Operand, eq: Equality = operator.eq) -> int | None:
    """Return the first `i` for which `eq(x[i], x[i + 1])`, or None. Stops early.

    >>> adjacent_find(dpl.par, [5, 7, 7])
    1
    """
    return first_pair(policy, ranges.as_input(x), capture_function(eq, "eq"))


def _rises(pred: Any, previous: Any, current: Any) -> bool:
    return bool(pred(current)) & (not pred(previous))


@algorithm(replayable=True)
def is_partitioned(policy: Policy, x: Operand, pred: Predicate) -> bool:
    """Return whether all elements that pass `pred` come before all that fail. Stops at the first that does not.

    >>> is_partitioned(dpl.par, [2, 4, 1], lambda v: v % 2 == 0)
    True
    """
    return then(_is_none, first_pair(policy, ranges.as_input(x), closure(_rises, capture_function(pred, "pred"))))


def first_difference(policy: Policy, left: Range, right: Range, differs: Captured) -> int | None:
    """Search as far as the shorter range goes."""
    common = min(left.size, right.size)
    return primitives.find_first(policy, pairwise(left[:common], right[:common], differs)) if common else None


@algorithm(replayable=True)
def mismatch(policy: Policy, x: Operand, y: Operand, eq: Equality = operator.eq) -> int | None:
    """Return the first position at which `x` and `y` differ or only one of them ends, or None. Stops early.

    >>> mismatch(dpl.par, [1, 2, 3], [1, 2, 4])
    2
    """
    left, right = ranges.as_input(x), ranges.as_input(y, "y")
    found = first_difference(policy, left, right, unequal(eq))
    end = None if left.size == right.size else min(left.size, right.size)
    return then(lambda found: end if found is None else found, found)


@algorithm(replayable=True)
def equal(policy: Policy, x: Operand, y: Operand, eq: Equality = operator.eq) -> bool:
    """Return whether `x` and `y` have one length, and equal elements at each position. Stops at a difference.

    >>> equal(dpl.par, [1, 2], [1.0, 2.0])
    True
    """
    left, right = ranges.as_input(x), ranges.as_input(y, "y")
    return left.size == right.size and then(_is_none, mismatch(policy, left, right, eq))


def _is_among(wanted: Any, size: int, eq: Any, element: Any) -> bool:
    found = False
    for k in range(size):
        found |= bool(eq(element, wanted.load(k)))
    return found


@algorithm(replayable=True)
def find_first_of(policy: Policy, x: Operand, y: Operand, eq: Equality = operator.eq) -> int | None:
    """Return the first position whose element equals one of `y`, or None. `len(y)` tests for each, stopping early.

    >>> find_first_of(dpl.par, [5, 7, 8], [8, 7])
    1
    """
    source, wanted = ranges.as_input(x), workspace.within_reach(policy, ranges.as_input(y, "y"))
    is_wanted = closure(_is_among, wanted, wanted.size, capture_function(eq, "eq"))
    return _find(policy, source, is_wanted) if source.size and wanted.size else None


def _matches_at(text: Any, pattern: Any, size: int, eq: Any, start: int) -> bool:
    for k in range(size):  # noqa: SIM110 (kernels have no generators)
        if not eq(text.load(start + k), pattern.load(k)):
            return False
    return True


def _matches(policy: Policy, x: Operand, y: Operand, eq: Equality) -> tuple[Range, int]:
    """Return whether `y` occurs at each position of `x` that leaves it room, and its length."""
    text, pattern = (workspace.within_reach(policy, each) for each in (ranges.as_input(x), ranges.as_input(y, "y")))
    starts = max(0, text.size - pattern.size + 1)
    return tabulated(starts, _matches_at, text, pattern, pattern.size, capture_function(eq, "eq")), pattern.size


@algorithm(replayable=True)
def search(policy: Policy, x: Operand, y: Operand, eq: Equality = operator.eq) -> int | None:
    """Return where `y` first occurs within `x`, or None; 0 if `y` is empty. Stops early; at worst n x `len(y)` tests.

    >>> search(dpl.par, b"abcabc", b"bc")
    1
    """
    matches, length = _matches(policy, x, y, eq)
    if not length:
        return 0
    return primitives.find_first(policy, matches) if matches.size else None


@algorithm()
def find_end(policy: Policy, x: Operand, y: Operand, eq: Equality = operator.eq) -> int | None:
    """Return where `y` last occurs within `x`; None if nowhere, or if `y` is empty. Costs as `search`, from the end.

    >>> find_end(dpl.par, b"abcabc", b"bc")
    4
    """
    matches, length = _matches(policy, x, y, eq)
    found = primitives.find_first(policy, matches[::-1]) if length and matches.size else None
    return None if found is None else matches.size - 1 - found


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


@algorithm(replayable=True)
def search_n(policy: Policy, x: Operand, count: Count, value: Any, eq: Equality = operator.eq) -> int | None:
    """Return where `count` neighbours first all equal `value`, or None; 0 if `count` is not positive.

    Linear work, stopping early.

    >>> search_n(dpl.par, [7, 1, 7, 7], 2, 7)
    2
    """
    text, count = workspace.within_reach(policy, ranges.as_input(x)), operator.index(cast(int, count))
    if count <= 0 or count > text.size:
        return 0 if count <= 0 else None
    arguments = (text, count, ranges.as_element(value, "value"), capture_function(eq, "eq"))
    return primitives.find_first(policy, tabulated(text.size - count + 1, _starts_long_run, *arguments))
