"""Extremes, and tests of an order. `key`, `comp` and `reverse` are as for `sort`.

With `axis`, an extreme is sought in each line along it, which gives an int64 array. An empty axis raises ValueError.
"""

from typing import Any

import numpy as np

from ..policies import primitives
from ..policies.calls.policy import Policy
from ..policies.compiler import machine
from ..policies.compiler.types import INT64, UINT32, Static, Stream, Tuple, Type
from ..policies.execution.executor import Executor
from ..policies.operands import ranges
from ..policies.operands.analysis import result_of
from ..policies.operands.capture import Captured, capture_function
from ..policies.operands.closures import closure, tabulated
from ..policies.operands.forms import after_wait, as_bool
from ..policies.operands.order import has_comparison, is_unordered, key_of, make_order
from ..policies.operands.ranges import Range, stored_type
from ..policies.primitives import Folding, workspace
from ..policies.support.sizes import between, larger, smaller, surely
from . import lines
from .finding import first_difference, first_pair
from .lines import OrAlongAxis
from .operands import Comparison, Key, Operand, Predicate, axis_of, new_like, twice, with_home
from .signatures import Count, algorithm

_WORTH_A_SECOND_LAUNCH = 1 << 14


def _beats(order: Any, is_maximum: bool, nan_wins: bool, one: Any, other: Any) -> bool:
    wins = order.key_before(other, one) if is_maximum else order.key_before(one, other)
    if nan_wins:
        return (wins | is_unordered(one)) & (not is_unordered(other))
    return wins


def _better(order: Any, is_maximum: bool, nan_wins: bool, last_of_ties: bool, left: Any, right: Any) -> Any:
    """Of two (key, position). Ties go by position, so this commutes."""
    left_wins = _beats(order, is_maximum, nan_wins, left[0], right[0])
    right_wins = _beats(order, is_maximum, nan_wins, right[0], left[0])
    right_wins_tie = right[1] > left[1] if last_of_ties else right[1] < left[1]
    return machine.select(right_wins | ((not left_wins) & right_wins_tie), right, left)


def _both_better(order: Any, nan_wins: bool, last_maximum: bool, left: Any, right: Any) -> Any:
    least = _better(order, False, nan_wins, False, left[0], right[0])
    return least, _better(order, True, nan_wins, last_maximum, left[1], right[1])


def _candidate(order: Any, pair: Any) -> Any:
    return order.key_of(pair[1]), pair[0]


def _none_if_empty(size: int, found: Any) -> Any:
    return found if size else None


def _unless_empty(source: Range, found: Any) -> Any:
    return found if surely(source.size > 0) else after_wait(_none_if_empty, source.size, found)


def _equals_or_is_nan(extreme: Any, element: Any) -> Any:
    return (element == extreme) | (element != element)


def _suits_two_passes(policy: Executor, source: Range, order: Captured) -> bool:
    """A CPU finds a plain number's value, and then its position, sooner than it can carry positions along."""
    if primitives.is_fine_grained(policy) or not surely(source.size >= _WORTH_A_SECOND_LAUNCH):
        return False
    is_real = isinstance(source.type, Stream) and source.type.dtype.kind in "iuf"
    is_default = order.type is make_order().type
    return is_real and is_default and workspace.is_local(policy, source)


def _candidates(source: Range, order: Captured, position: Type) -> tuple[Range, Tuple]:
    """Return pairs of (key, position), and their type."""
    pairs = ranges.zipped([primitives.converted(ranges.counting(source.size), position), source])
    key = stored_type(result_of(key_of, order.type, source.element))
    return ranges.mapped(pairs, closure(_candidate, order)), Tuple((key, position))


def _contest(
    policy: Executor, source: Range, order: Captured, is_maximum: bool | None, last_maximum: bool = False
) -> tuple[Range, Folding]:
    """Return the candidates, and the fold that picks the extreme one. With `is_maximum` None, both."""
    (candidates, element), nan_wins = _candidates(source, order, INT64), Static(not has_comparison(order))
    if is_maximum is not None:
        better = closure(_better, order, Static(is_maximum), nan_wins, Static(False))
        return candidates, Folding(policy, element, better).commuting()
    both_better = closure(_both_better, order, nan_wins, Static(last_maximum))
    folding = Folding(policy, Tuple((element, element)), both_better).commuting()
    return ranges.mapped(candidates, closure(twice)), folding


def _first_best(order: Any, is_maximum: bool, nan_wins: bool, left: Any, right: Any) -> Any:
    return machine.select(_beats(order, is_maximum, nan_wins, right[0], left[0]), right, left)


def _contest_in_order(policy: Executor, source: Range, order: Captured, is_maximum: bool) -> tuple[Range, Folding]:
    """A GPU keeps a line's order at little cost, and then no positions need comparing."""
    candidates, element = _candidates(source, order, UINT32 if source.size < 2**32 else INT64)
    first_best = closure(_first_best, order, Static(is_maximum), Static(not has_comparison(order)))
    return candidates, Folding(policy, element, first_best)


def _extreme(
    policy: Executor, source: Range, order: Captured, is_maximum: bool | None, last_maximum: bool = False
) -> Any:
    if surely(source.size == 0):
        return None
    if is_maximum is not None and _suits_two_passes(policy, source, order):
        extreme = Folding(policy, source.element, np.maximum if is_maximum else np.minimum)
        is_extreme = closure(_equals_or_is_nan, primitives.reduce(policy, source, extreme))
        return primitives.first_true(policy, ranges.mapped(source, is_extreme))
    parts = primitives.fold(policy, *_contest(policy, source, order, is_maximum, last_maximum))
    if is_maximum is not None:
        return _unless_empty(source, between(parts[-1], 0, source.size))
    return _unless_empty(source, tuple(between(parts[at], 0, source.size) for at in (len(parts) // 2 - 1, -1)))


def _places_of(position_along: Any, are_two: bool, best: Any) -> Any:
    return (position_along(best[0][1]), position_along(best[1][1])) if are_two else position_along(best[1])


def _extremes(policy: Executor, x: Operand, order: Captured, is_maximum: bool | None, axis: Any) -> Any:
    source = ranges.as_input(x)
    if axis is None:
        return _extreme(policy, source, order, is_maximum)
    axis = axis_of(source.shape, axis)
    primitives.require(policy, source.shape[axis] > 0, ValueError, "An empty axis has no least or greatest element.")
    if len(source.shape) == 1:
        return _extreme(policy, source, order, is_maximum)
    grid, element = lines.grid_of(source.shape, axis), Tuple((INT64, INT64)) if is_maximum is None else INT64
    output = new_like(policy, with_home(source, order), element, lines.without(source.shape, axis))
    sink = ranges.mapped_output(
        output.range, closure(_places_of, lines.position_along(grid), Static(is_maximum is None))
    )
    if is_maximum is not None and primitives.is_fine_grained(policy):
        candidates, folding = _contest_in_order(policy, source, order, is_maximum)
    else:
        candidates, folding = _contest(policy, source, order, is_maximum)
    primitives.reduce_axis(policy, candidates, grid, folding, sink)
    return output.result()


@algorithm()
def min_element(
    policy: Policy,
    x: Operand,
    *,
    key: Key = None,
    comp: Comparison = None,
    reverse: bool = False,
    axis: Count | None = None,
) -> OrAlongAxis[int | None]:
    """Return the position of the least element: the first of ties, or the first NaN; None if empty. Linear work.

    >>> min_element(dpl.par, [3, 1, 1])
    1
    """
    return _extremes(policy, x, make_order(key, comp, reverse), False, axis)


@algorithm()
def max_element(
    policy: Policy,
    x: Operand,
    *,
    key: Key = None,
    comp: Comparison = None,
    reverse: bool = False,
    axis: Count | None = None,
) -> OrAlongAxis[int | None]:
    """Return the position of the greatest element: the first of ties, or the first NaN; None if empty. Linear work.

    >>> max_element(dpl.par, [3, -5, 5], key=abs)
    1
    >>> max_element(dpl.par, [[3, 1], [2, 5]], axis=0)
    array([0, 1])
    """
    return _extremes(policy, x, make_order(key, comp, reverse), True, axis)


@algorithm()
def minmax_element(
    policy: Policy,
    x: Operand,
    *,
    key: Key = None,
    comp: Comparison = None,
    reverse: bool = False,
    axis: Count | None = None,
) -> OrAlongAxis[tuple[int, int] | None]:
    """Return `min_element` and `max_element`, each the first of ties; None if empty. n reads in all.

    >>> minmax_element(dpl.par, [3, 1, 3])
    (1, 0)
    """
    return _extremes(policy, x, make_order(key, comp, reverse), None, axis)


@algorithm()
def first_least_and_last_greatest(policy: Policy, x: Operand, comp: Comparison) -> tuple[int, int] | None:
    """`minmax_element` with C++'s rule for ties."""
    return _extreme(policy, ranges.as_input(x), make_order(None, comp), None, last_maximum=True)


def _descends(order: Any, previous: Any, current: Any) -> bool:
    return order.before(current, previous)


@algorithm()
def is_sorted_until(
    policy: Policy, x: Operand, *, key: Key = None, comp: Comparison = None, reverse: bool = False
) -> int:
    """Return the length of the longest sorted prefix. Stops there.

    >>> is_sorted_until(dpl.par, [1, 2, 2, 0])
    3
    """
    source = ranges.as_input(x)
    return smaller(first_pair(policy, source, closure(_descends, make_order(key, comp, reverse))) + 1, source.size)


@algorithm()
def is_sorted(policy: Policy, x: Operand, *, key: Key = None, comp: Comparison = None, reverse: bool = False) -> bool:
    """Return whether no element comes before its predecessor. Stops at the first that does.

    >>> is_sorted(dpl.par, [3, 2, 2], reverse=True)
    True
    """
    source = ranges.as_input(x)
    return as_bool(source.size == is_sorted_until(policy, source, key=key, comp=comp, reverse=reverse))


def _exceeds_parent(heap: Any, order: Any, i: int) -> bool:
    return order.before(heap.load(i >> 1), heap.load(i + 1))


@algorithm()
def is_heap_until(
    policy: Policy, x: Operand, *, key: Key = None, comp: Comparison = None, reverse: bool = False
) -> int:
    """Return the length of the longest prefix that is a max-heap, as in C++. Stops there.

    >>> is_heap_until(dpl.par, [9, 5, 8, 6])
    3
    """
    heap = workspace.within_reach(policy, ranges.as_input(x))
    children = tabulated(larger(0, heap.size - 1), _exceeds_parent, heap, make_order(key, comp, reverse))
    return smaller(primitives.first_true(policy, children) + 1, heap.size)


@algorithm()
def is_heap(policy: Policy, x: Operand, *, key: Key = None, comp: Comparison = None, reverse: bool = False) -> bool:
    """Return whether no element `i` comes after its parent `(i - 1) // 2`. Stops at the first that does.

    >>> is_heap(dpl.par, [9, 5, 8])
    True
    """
    heap = ranges.as_input(x)
    return as_bool(heap.size == is_heap_until(policy, heap, key=key, comp=comp, reverse=reverse))


def _differs(order: Any, one: Any, other: Any) -> bool:
    return order.before(one, other) | order.before(other, one)


@algorithm()
def lexicographical_compare(
    policy: Policy, x: Operand, y: Operand, *, key: Key = None, comp: Comparison = None, reverse: bool = False
) -> bool:
    """Return whether `x` comes before `y` as words do in a dictionary. Stops at the first difference.

    >>> lexicographical_compare(dpl.par, b"abc", b"abd")
    True
    """
    left, right, order = ranges.as_input(x), ranges.as_input(y, "y"), make_order(key, comp, reverse)
    at = first_difference(policy, left, right, closure(_differs, order))
    differs = at < smaller(left.size, right.size)
    later, earlier = (each.part(at, 1 * differs) for each in (right, left))
    is_before = first_difference(policy, later, earlier, closure(_descends, order)) < differs
    return as_bool(is_before | ((1 - differs) & (left.size < right.size)))


def _bisect(data: Any, size: int, pred: Any, _: int) -> int:
    low, high = 0, size
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if pred(data.load(middle)) else (low, middle)
    return low


@algorithm()
def partition_point(policy: Policy, x: Operand, pred: Predicate) -> int:
    """Return the position of the first element that fails `pred`, in a partitioned `x`. log n tests.

    >>> partition_point(dpl.par, [2, 4, 1], lambda v: v % 2 == 0)
    2
    """
    data = ranges.as_input(x)
    point = tabulated(1, _bisect, data, data.size, capture_function(pred, "pred"))
    return between(primitives.fold(policy, point, Folding(policy, INT64, max))[0], 0, data.size)
