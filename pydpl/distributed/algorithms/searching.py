"""Searches and tests that look at more than one element at a time."""

import operator
from collections.abc import Callable
from typing import Any

from ...algorithms import extremes, finding, sorted_ranges
from ...algorithms.operands import Operand
from ...policies.execution.executor import Executor
from ...policies.operands import ranges
from ...policies.operands.closures import closure
from ...policies.operands.order import make_order
from ...policies.operands.ranges import Range
from ...policies.support.errors import DistributedOperandError
from ..cutting import pieces_of
from ..placement import brought, local_policy, whole
from ..team import Piece, team_of
from .sampling import regrouped_by_value


def _matches(policy: Executor, text: Range, length: int, search: Callable[[Executor, Range], int | None]) -> list[int]:
    """Search within each piece, and in a window around each cut for a match of `length` that crosses it."""
    team, pieces = team_of(policy), pieces_of(policy, text)
    windows = list(pieces)
    for member, start, stop in pieces[:-1] if 1 < length <= text.size else ():
        windows.append(Piece(member, max(start, stop - length + 1), min(text.size, stop + length - 1)))
    local = brought(policy, text, windows)
    found = team.shared("a search", team.each(windows, lambda k: search(local_policy(policy, windows[k]), local[k])), 8)
    return [window.start + at for window, at in zip(windows, found, strict=True) if at is not None]


def search(policy: Executor, x: Operand, y: Operand, eq: Any = operator.eq) -> int | None:
    pattern = whole(policy, ranges.as_input(y, "y"))
    if not pattern.size:
        return 0
    found = _matches(policy, ranges.as_input(x), pattern.size, lambda p, text: finding.search(p, text, pattern, eq))
    return min(found, default=None)


def find_end(policy: Executor, x: Operand, y: Operand, eq: Any = operator.eq) -> int | None:
    pattern = whole(policy, ranges.as_input(y, "y"))
    found = _matches(policy, ranges.as_input(x), pattern.size, lambda p, text: finding.find_end(p, text, pattern, eq))
    return max(found, default=None)


def search_n(policy: Executor, x: Operand, count: int, value: Any, eq: Any = operator.eq) -> int | None:
    if operator.index(count) <= 0:
        return 0
    found = _matches(policy, ranges.as_input(x), count, lambda p, text: finding.search_n(p, text, count, value, eq))
    return min(found, default=None)


def _precedes(order: Any, parent: Any, child: Any) -> bool:
    return order.before(parent, child)


def is_heap_until(policy: Executor, x: Operand, **order: Any) -> int:
    heap, exceeds = ranges.as_input(x), closure(_precedes, make_order(**order))
    found = {first: finding.first_difference(policy, heap, heap[first::2], exceeds) for first in (1, 2)}
    return min(heap.size, *(first + 2 * parent for first, parent in found.items()))


def is_heap(policy: Executor, x: Operand, **order: Any) -> bool:
    return is_heap_until(policy, x, **order) == ranges.as_input(x).size


def partition_point(policy: Executor, x: Operand, pred: Any) -> int:
    team, data = team_of(policy), ranges.as_input(x)
    pieces = pieces_of(policy, data)
    local = brought(policy, data, pieces)
    points = team.each(pieces, lambda k: extremes.partition_point(local_policy(policy, pieces[k]), local[k], pred))
    return sum(team.shared("a partition point", points, 8))


def includes(policy: Executor, x: Operand, y: Operand, **order: Any) -> bool:
    """Both are cut at the same values, so that equal elements meet in one member."""
    team, left, right = team_of(policy), ranges.as_input(x), ranges.as_input(y, "y")
    if not right.size or right.size > left.size:
        return not right.size
    if left.element is not right.element:
        raise DistributedOperandError("`y`", team_of(policy))
    lefts, rights = regrouped_by_value(policy, left, right, make_order(**order))
    held, wanted = brought(policy, left, lefts), brought(policy, right, rights)
    verdicts = team.each(
        lefts, lambda k: sorted_ranges.includes(local_policy(policy, lefts[k]), held[k], wanted[k], **order)
    )
    return all(team.shared("a test of inclusion", verdicts, 1))
