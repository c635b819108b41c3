"""`key` is a function of an element, `comp` a strict "comes before" on keys, and `reverse` keeps ties in order.

Keys of up to 64 bits are sorted by radix in linear time; others, and any with `comp`, by merging in n log n. The host
gives plain numbers to NumPy's SIMD quicksort, on processors where that is faster.
"""

import math
from typing import Any

import numpy as np

from ..policies import primitives
from ..policies.calls import results
from ..policies.calls.policy import Policy
from ..policies.compiler import machine
from ..policies.compiler.types import INT64, NEVER, UINT32
from ..policies.execution.executor import Executor
from ..policies.operands import ranges
from ..policies.operands.analysis import result_of
from ..policies.operands.capture import Captured
from ..policies.operands.closures import closure, tabulated
from ..policies.operands.order import by_first_field, comes_before, key_of, sorting_order
from ..policies.operands.ranges import Range
from ..policies.primitives import workspace
from ..policies.support.sizes import possibly, smaller, surely
from . import lines
from .operands import (
    Comparison,
    Key,
    Operand,
    axis_of,
    in_place,
    new_like,
    not_negative,
    position_in,
    same_length,
    stored,
    with_home,
)
from .signatures import Count, Elements, ElementsAndNumbers, Numbers, Out, algorithm, both


def _sort(policy: Executor, data: Range, order: Captured, axis: Any = None) -> None:
    order, axis = workspace.within_reach(policy, order, data), lines.among_several(data, axis)
    with workspace.changed_locally(policy, data if axis is None else lines.moved_last(data, [axis])) as local:
        if axis is None:
            primitives.sort(policy, local, order)
        else:
            primitives.sort_rows(policy, local, data.shape[axis], order)


def _sort_into(policy: Executor, source: Range, sink: Range, order: Captured, axis: Any) -> None:
    if (axis := lines.among_several(source, axis)) is None:
        return primitives.sort_into(policy, source, sink, order)
    rows, sorted_rows = (lines.moved_last(each, [axis], source.shape) for each in (source, sink))
    return primitives.sort_rows_into(policy, rows, sorted_rows, source.shape[axis], order)


@algorithm("x")
def stable_sort(
    policy: Policy,
    x: Operand,
    *,
    key: Key = None,
    comp: Comparison = None,
    reverse: bool = False,
    axis: Count | None = None,
) -> None:
    """Sort in place, keeping equal elements in order: all of `x` in C order, or each line along `axis`.

    At most n log n work, and one scratch copy. A failure leaves a permutation.

    >>> x = np.array([-2, 1, 2, -1])
    >>> stable_sort(dpl.par, x, key=abs)
    >>> x
    array([ 1, -1, -2,  2])
    """
    data = in_place(x)
    _sort(policy, data, sorting_order(key, comp, reverse), axis)


@algorithm("x")
def sort(
    policy: Policy,
    x: Operand,
    *,
    key: Key = None,
    comp: Comparison = None,
    reverse: bool = False,
    axis: Count | None = None,
) -> None:
    """As `stable_sort`, at no greater cost, but with no promise about the order of equal elements.

    >>> x = np.array([3.0, np.nan, 1.0])
    >>> sort(dpl.par, x)
    >>> x
    array([ 1.,  3., nan])
    """
    stable_sort(policy, x, key=key, comp=comp, reverse=reverse, axis=axis)


@algorithm("keys", "values")
def stable_sort_by_key(
    policy: Policy, keys: Operand, values: Operand, *, key: Key = None, comp: Comparison = None, reverse: bool = False
) -> None:
    """Sort `keys` in place and move `values` with them, keeping equal keys in order. Costs as `stable_sort`.

    >>> keys, values = np.array([2, 1, 2]), np.array([7, 8, 9])
    >>> stable_sort_by_key(dpl.par, keys, values)
    >>> keys, values
    (array([1, 2, 2]), array([8, 7, 9]))
    """
    sorted_by, carried = in_place(keys, "keys"), in_place(values, "values")
    same_length(keys=sorted_by, values=carried)
    _sort(policy, ranges.zipped([sorted_by, carried]), by_first_field(sorting_order(key, comp, reverse)))


@algorithm("keys", "values")
def sort_by_key(
    policy: Policy, keys: Operand, values: Operand, *, key: Key = None, comp: Comparison = None, reverse: bool = False
) -> None:
    """As `stable_sort_by_key`, at the same cost, but with no promise about the order of equal keys.

    >>> keys, values = np.array([2, 1]), np.array([7, 8])
    >>> sort_by_key(dpl.par, keys, values)
    >>> values
    array([8, 7])
    """
    stable_sort_by_key(policy, keys, values, key=key, comp=comp, reverse=reverse)


@algorithm()
def sorted(
    policy: Policy,
    x: Operand,
    *,
    key: Key = None,
    comp: Comparison = None,
    reverse: bool = False,
    axis: Count | None = None,
    out: Out | None = None,
) -> Elements:
    """Return a stably sorted copy: flat, or in the shape of `x` with each line along `axis` sorted.

    Costs a `stable_sort`, and at most a copy besides.

    >>> sorted(dpl.par, [3, 1, 2], reverse=True)
    array([3, 2, 1])
    """
    source, order = ranges.as_input(x), sorting_order(key, comp, reverse)
    element = ranges.stored_type(source.element)
    output = _output(policy, with_home(source, order), element, axis, out)
    result_of(key_of, order.type, element)
    if possibly(source.size > 1):
        result_of(comes_before, order.type, element, element)  # Refused now, if at all, before `out` is written.
    sink = output.range
    order = workspace.within_reach(policy, order, sink)
    if out is not None:
        workspace.check_output(policy, element, sink)
    _sort_into(policy, source, sink, order, axis)
    return output.result()


def _output(policy: Executor, source: Range, element: Any, axis: Count | None, out: Operand | None) -> results.Output:
    if axis is not None:
        axis_of(source.shape, axis)
    if out is not None:
        return results.given_output(policy, out, source.size, element)
    return new_like(policy, source, element, (source.size,) if axis is None else source.shape)


def _position_of(pair: Any) -> Any:
    return np.int64(pair[1])


@algorithm()
def argsort(
    policy: Policy,
    x: Operand,
    *,
    key: Key = None,
    comp: Comparison = None,
    reverse: bool = False,
    axis: Count | None = None,
    out: Out | None = None,
) -> Numbers:
    """Return the int64 positions that would sort `x` stably: flat, or along `axis`. Costs as `stable_sort_by_key`.

    >>> argsort(dpl.par, [30, 10, 10])
    array([1, 2, 0])
    """
    source, order = ranges.as_input(x), sorting_order(key, comp, reverse)
    output = _output(policy, with_home(source, order), INT64, axis, out)
    workspace.check_output(policy, INT64, output.range)
    # Narrow positions make each pass of the sort shorter.
    positions = primitives.converted(ranges.counting(source.size), UINT32 if surely(source.size < 2**32) else INT64)
    keys, by_key = ranges.mapped(source, closure(key_of, order)), by_first_field(sorting_order(None, comp, reverse))
    if keys.element is NEVER:  # The key always raises.
        primitives.visit(policy, keys)
        return output.result()
    if (along := lines.among_several(source, axis)) is not None:
        positions = ranges.mapped(positions, lines.position_along(lines.grid_of(source.shape, along)))
    pairs = ranges.zipped([primitives.converted(keys, ranges.stored_type(keys.element)), positions])
    sink = ranges.mapped_output(output.range, closure(_position_of))
    _sort_into(policy, pairs, sink, workspace.within_reach(policy, by_key, output.range), axis)
    return output.result()


@algorithm("x")
def nth_element(
    policy: Policy, x: Operand, k: Count, *, key: Key = None, comp: Comparison = None, reverse: bool = False
) -> None:
    """Put at `k` the element that a sort would, with no later one before it and no earlier one after it.

    Linear expected work, with one scratch copy.

    >>> x = np.array([9, 1, 5, 3, 7])
    >>> nth_element(dpl.par, x, 2)
    >>> int(x[2])
    5
    """
    data = in_place(x)
    k = position_in(data.size - 1, k, "k") if possibly(data.size > 0) or k else 0
    order = workspace.within_reach(policy, sorting_order(key, comp, reverse), data)
    with workspace.changed_locally(policy, data) as local:
        if possibly(data.size > 0):
            primitives.place_nth(policy, local, k, order)


@algorithm("x")
def partial_sort(
    policy: Policy, x: Operand, k: Count, *, key: Key = None, comp: Comparison = None, reverse: bool = False
) -> None:
    """Put the first `k` elements of a sort at the front, in order, and the rest behind in any order.

    Costs an `nth_element` and a sort of `k`.

    >>> x = np.array([9, 1, 5, 3, 7])
    >>> partial_sort(dpl.par, x, 2)
    >>> x[:2]
    array([1, 3])
    """
    data = in_place(x)
    k, order = position_in(data.size, k, "k"), workspace.within_reach(policy, sorting_order(key, comp, reverse), data)
    with workspace.changed_locally(policy, data) as local:
        if k > 0 and surely(k < data.size):
            primitives.place_nth(policy, local, k, order)
        primitives.sort(policy, local[:k] if surely(k < data.size) or k == 0 else local, order)


def _smallest(policy: Executor, source: Range, k: Count, order: Captured) -> Range:
    source, order = workspace.within_reach(policy, source), workspace.within_reach(policy, order)
    return primitives.smallest(policy, source, smaller(not_negative(k, "k"), source.size), order)


@algorithm()
def partial_sort_copy(
    policy: Policy,
    x: Operand,
    k: Count,
    *,
    key: Key = None,
    comp: Comparison = None,
    reverse: bool = False,
    out: Out | None = None,
) -> Elements:
    """Return the first `min(k, n)` elements of a stable sort. Linear expected work, and a sort of about `k`.

    >>> partial_sort_copy(dpl.par, [9, 1, 5, 3], 2)
    array([1, 3])
    """
    source, order = ranges.as_input(x), sorting_order(key, comp, reverse)
    return stored(policy, _smallest(policy, source, k, order), with_home(source, order), out)


def _at_rank(source: Any, found: Any, length: int, inner: int, k: int, i: int) -> Any:
    """Return element `i` of the result, and its position."""
    row, column = machine.divide(i, inner), machine.remainder(i, inner)
    plane, rank = machine.divide(row, k), machine.remainder(row, k)
    position = found.load((plane * inner + column) * k + rank)
    return source.load((plane * length + int(position)) * inner + column), position


def _first_of_lines(policy: Executor, source: Range, axis: int, k: int, order: Captured, on_keys: Captured) -> Range:
    source, order, on_keys = (workspace.within_reach(policy, each) for each in (source, order, on_keys))  # type: ignore[type-var,assignment]
    grid, keys = lines.grid_of(source.shape, axis), ranges.mapped(source, closure(key_of, order))
    if keys.element is NEVER:  # The key always raises.
        primitives.visit(policy, keys)
    if not source.size or not k or keys.element is NEVER:
        found = workspace.scratch_copy(policy, ranges.repeated(Captured(INT64, [0]), grid.outer * k * grid.inner))
    else:
        keys = primitives.converted(keys, ranges.stored_type(keys.element))
        found = primitives.first_of_lines(policy, keys, grid, k, on_keys)
    return tabulated(found.size, _at_rank, source, found, grid.length, grid.inner, k)


@algorithm()
def top_k(
    policy: Policy,
    x: Operand,
    k: Count,
    *,
    key: Key = None,
    comp: Comparison = None,
    reverse: bool = False,
    axis: Count | None = None,
) -> ElementsAndNumbers:
    """Return the values and the positions of the first `min(k, n)` elements of a stable descending sort.

    With `axis`, those of each line along it. Linear expected work, and a sort of about `k`.

    >>> top_k(dpl.par, [5, 9, 1, 9], 3)
    (array([9, 9, 5]), array([1, 3, 0]))
    >>> top_k(dpl.par, [[5, 9, 1], [7, 2, 8]], 2, axis=1)[1].tolist()
    [[1, 0], [2, 0]]
    """
    source, order = ranges.as_input(x), sorting_order(key, comp, not reverse)
    shape, k = None, not_negative(k, "k")
    if axis is not None:
        axis = axis_of(source.shape, axis)
        k = smaller(k, source.shape[axis])
        shape = (*source.shape[:axis], k, *source.shape[axis + 1 :])
    if axis is None or math.prod(lines.without(source.shape, axis)) == 1:
        best = _smallest(policy, ranges.zipped([source, ranges.counting(source.size)]), k, by_first_field(order))
    else:
        best = _first_of_lines(policy, source, axis, k, order, sorting_order(None, comp, not reverse))
    home, shape = with_home(source, order), best.shape if shape is None else shape
    values, positions = (new_like(policy, home, each, shape) for each in (ranges.stored_type(source.element), INT64))
    primitives.for_each(policy, best, ranges.zipped([values.range, positions.range]))
    return both(values.result(), positions.result())
