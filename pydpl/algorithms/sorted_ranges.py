"""Algorithms on ranges that are already sorted. `key`, `comp` and `reverse` are as for `sort`.

Input that is not sorted gives an unspecified result or ValueError, and never an access out of bounds.
The bisections collect distributed operands, unless they work along an axis other than the first.
"""

from typing import Annotated, Any, NamedTuple

from ..policies import primitives
from ..policies.calls import results
from ..policies.calls.policy import Policy
from ..policies.compiler import machine
from ..policies.compiler.comparisons import without_rounding
from ..policies.compiler.promotion import NoCommonTypeError, join
from ..policies.compiler.types import INT64, Node, Static, Tuple, Type
from ..policies.execution.executor import Executor
from ..policies.operands import order as orders
from ..policies.operands import ranges
from ..policies.operands.analysis import result_of
from ..policies.operands.arguments import read_keys
from ..policies.operands.capture import Captured
from ..policies.operands.closures import closure
from ..policies.operands.forms import as_bool
from ..policies.operands.order import make_order
from ..policies.operands.ranges import Range
from ..policies.primitives import Folding, workspace
from ..policies.support.sizes import between, is_late
from . import lines
from .operands import (
    Comparison,
    Key,
    Operand,
    axis_of,
    in_place,
    new_like,
    numbered,
    position_in,
    stored,
    two_inputs,
    with_home,
)
from .selecting import compacted, require_room
from .signatures import Count, Elements, Numbers, Out, algorithm

_Keys = Annotated[Any, read_keys]


class _Keeps(NamedTuple):
    """Which elements a set operation keeps."""

    left_only: bool = False
    common: bool = False
    right_only: bool = False


def _converted(element: Any, value: Any) -> Any:
    return without_rounding(value, element)


def _exactly_as(element: Type, source: Range) -> Range:
    return source if source.element is element else ranges.mapped(source, closure(_converted, Static(element)))


def _prepared(
    policy: Executor, x: Operand, y: Operand, order: Captured, out: Operand | None
) -> tuple[Range, Range, Type, Captured]:
    """Return the inputs in their common type, that type, and the order, all settled. The first has the new home."""
    (left, right), outputs = two_inputs(x, y), [] if out is None else [ranges.as_output(out)]
    try:
        element = ranges.stored_type(join(left.element, right.element))
    except NoCommonTypeError as mismatch:
        raise TypeError(f"`x` and `y` cannot be combined: {mismatch}.") from None
    left, right = (
        workspace.within_reach(policy, _exactly_as(element, each), *outputs)
        for each in (with_home(left, right, order), right)
    )
    return left, right, element, workspace.within_reach(policy, order, *outputs)


@algorithm()
def merge(
    policy: Policy,
    x: Operand,
    y: Operand,
    *,
    key: Key = None,
    comp: Comparison = None,
    reverse: bool = False,
    out: Out | None = None,
) -> Elements:
    """Return the elements of two sorted ranges, sorted. Of equal ones, those of `x` come first. Linear work.

    >>> merge(dpl.par, [1, 4], [2, 3, 5])
    array([1, 2, 3, 4, 5])
    """
    left, right, element, order = _prepared(policy, x, y, make_order(key, comp, reverse), out)
    size = left.size + right.size
    output = (
        new_like(policy, left, element, (size,)) if out is None else results.given_output(policy, out, size, element)
    )
    with workspace.written_locally(policy, element, output.range) as sink:
        primitives.merge(policy, left, right, sink, order)
    return output.result()


@algorithm("x")
def inplace_merge(
    policy: Policy, x: Operand, middle: Count, *, key: Key = None, comp: Comparison = None, reverse: bool = False
) -> None:
    """Merge the sorted parts before and from `middle`, stably, in linear work and through one scratch copy.

    >>> x = np.array([1, 4, 2, 3])
    >>> inplace_merge(dpl.par, x, 2)
    >>> x
    array([1, 2, 3, 4])
    """
    data = in_place(x)
    middle, merged = position_in(data.size, middle, "middle"), workspace.scratch(policy, data.element, data.size)
    workspace.check_output(policy, data.element, data)
    primitives.merge(policy, data[:middle], data[middle:], merged, make_order(key, comp, reverse))
    primitives.copy(policy, merged, data)


def _set_operation(
    policy: Executor, x: Operand, y: Operand, keeps: _Keeps, order: Captured, out: Operand | None
) -> Any:
    left, right, element, order = _prepared(policy, x, y, order, out)
    size, store = primitives.combine_sets(policy, left, right, order, keeps)
    output = (
        new_like(policy, left, element, (size,)) if out is None else results.given_output(policy, out, None, element)
    )
    require_room(policy, output.range, size)
    with workspace.written_locally(policy, element, output.range.part(0, size)) as sink:
        store(sink)
    return output.result(None if out is None and not is_late(size) else size, compacted)


@algorithm()
def set_union(
    policy: Policy,
    x: Operand,
    y: Operand,
    *,
    key: Key = None,
    comp: Comparison = None,
    reverse: bool = False,
    out: Out | None = None,
) -> Elements:
    """Return what is in either, sorted: of m equal elements in `x` and n in `y`, the m and the last n - m. Linear work.

    >>> set_union(dpl.par, [1, 2, 2], [2, 3])
    array([1, 2, 2, 3])
    """
    return _set_operation(
        policy, x, y, _Keeps(left_only=True, common=True, right_only=True), make_order(key, comp, reverse), out
    )


@algorithm()
def set_intersection(
    policy: Policy,
    x: Operand,
    y: Operand,
    *,
    key: Key = None,
    comp: Comparison = None,
    reverse: bool = False,
    out: Out | None = None,
) -> Elements:
    """Return what is in both, sorted: of m equal elements in `x` and n in `y`, the first min(m, n) of `x`. Linear work.

    >>> set_intersection(dpl.par, [1, 2, 2], [2, 3])
    array([2])
    """
    return _set_operation(policy, x, y, _Keeps(common=True), make_order(key, comp, reverse), out)


@algorithm()
def set_difference(
    policy: Policy,
    x: Operand,
    y: Operand,
    *,
    key: Key = None,
    comp: Comparison = None,
    reverse: bool = False,
    out: Out | None = None,
) -> Elements:
    """Return what is in `x` alone, sorted: of m equal elements in `x` and n in `y`, the last m - n. Linear work.

    >>> set_difference(dpl.par, [1, 2, 2], [2, 3])
    array([1, 2])
    """
    return _set_operation(policy, x, y, _Keeps(left_only=True), make_order(key, comp, reverse), out)


@algorithm()
def set_symmetric_difference(
    policy: Policy,
    x: Operand,
    y: Operand,
    *,
    key: Key = None,
    comp: Comparison = None,
    reverse: bool = False,
    out: Out | None = None,
) -> Elements:
    """Return what is in one alone, sorted: of m and n equal elements, the last |m - n| of the more. Linear work.

    >>> set_symmetric_difference(dpl.par, [1, 2, 2], [2, 3])
    array([1, 2, 3])
    """
    return _set_operation(policy, x, y, _Keeps(left_only=True, right_only=True), make_order(key, comp, reverse), out)


@algorithm()
def includes(
    policy: Policy, x: Operand, y: Operand, *, key: Key = None, comp: Comparison = None, reverse: bool = False
) -> bool:
    """Return whether sorted `x` has every element of sorted `y`, at least as often. Linear work.

    >>> includes(dpl.par, [1, 2, 2], [2, 2])
    True
    """
    left, right = (workspace.within_reach(policy, each) for each in two_inputs(x, y))
    order = workspace.within_reach(policy, make_order(key, comp, reverse))
    return as_bool(primitives.combine_sets(policy, left, right, order, _Keeps(right_only=True))[0] == 0)


def _lower(data: Any, size: int, order: Any, value: Any) -> Any:
    return orders.lower_bound(data, 0, size, order, value)


def _upper(data: Any, size: int, order: Any, value: Any) -> Any:
    return orders.upper_bound(data, 0, size, order, value)


def _is_present(data: Any, size: int, order: Any, value: Any) -> bool:
    at = _lower(data, size, order, value)
    return at < size and not order.key_before(value, order.key_of(data.load(at)))


def _is_one_key(values: Any, order: Captured, data: Range) -> bool:
    """A tuple of numbers is one key where keys are tuples, and else a range of them."""
    if type(values) is Captured:
        return True
    if isinstance(values, tuple) and ranges.is_numbers(values):
        return isinstance(result_of(orders.key_of, order.type, data.element), Tuple)
    return ranges.is_numbers(values) and not isinstance(values, tuple)


class _Line(Node):
    data: Any
    first: int
    step: int

    def load(self, i: int) -> Any:
        return self.data.load(self.first + i * self.step)


_LINE = _Line.of()


def _in_own_line(search: Any, data: Any, order: Any, length: int, inner: int, count: int, pair: Any) -> Any:
    plane, column = machine.divide(int(pair[0]), count * inner), machine.remainder(int(pair[0]), inner)
    return search(machine.instance(_LINE, data, plane * length * inner + column, inner), length, order, pair[1])


def _bisect_lines(data: Range, axis: int, values: Any, search: Any, order: Captured) -> Range:
    grid, others = lines.grid_of(data.shape, axis), lines.without(data.shape, axis)
    if _is_one_key(values, order, data):
        wanted, count = ranges.repeated(ranges.as_element(values, "values"), grid.outer * grid.inner), 1
        wanted.shape = others
    else:
        wanted = ranges.as_input(values, "values")
        if len(wanted.shape) != len(data.shape) or lines.without(wanted.shape, axis) != others:
            raise ValueError(
                f"`x` has shape {data.shape} and `values` has {wanted.shape}, but they may differ only along `axis`."
            )
        count = wanted.shape[axis]
    find = closure(_in_own_line, Static(search), data, order, grid.length, grid.inner, count)
    return ranges.mapped(numbered(wanted), find)


def _bisect(policy: Executor, x: Operand, values: Any, search: Any, order: Captured, axis: Any, out: Any) -> Any:
    data = ranges.as_input(x)
    axis = None if axis is None else axis_of(data.shape, axis)
    if axis is not None and not (len(data.shape) == 1 and _is_one_key(values, order, data)):
        found = _bisect_lines(data, axis, values, search, order)
        return stored(policy, found, with_home(data, found), out)
    find = closure(search, data, data.size, order)
    if out is None and _is_one_key(values, order, data):
        answer = ranges.mapped(ranges.repeated(ranges.as_element(values, "values"), 1), find)
        position = between(
            primitives.fold(policy, primitives.converted(answer, INT64), Folding(policy, INT64, max))[0], 0, data.size
        )
        return as_bool(position != 0) if search is _is_present else position
    if type(values) is Captured:
        raise TypeError("A lone key gives a number, so there is no use for `out`. Pass the keys as an array.")
    wanted = ranges.as_input(values, "values")
    return stored(policy, ranges.mapped(wanted, find), with_home(data, wanted, order), out)


@algorithm()
def lower_bound(
    policy: Policy,
    x: Operand,
    values: _Keys,
    *,
    key: Key = None,
    comp: Comparison = None,
    reverse: bool = False,
    axis: Count | None = None,
    out: Out | None = None,
) -> Numbers:
    """Return, for each of `values` in turn, the first position of sorted `x` where it could be inserted. log n each.

    As in `bisect`, `key` applies to `x` alone. A lone key gives an `int`. With `axis`, each line of `values` is
    sought in the same line of `x`, and a lone key in every line.

    >>> lower_bound(dpl.par, [1, 2, 2, 5], [2, 9])
    array([1, 4])
    >>> lower_bound(dpl.par, [[1, 5], [2, 3]], [[4], [4]], axis=1).tolist()
    [[1], [2]]
    """
    return _bisect(policy, x, values, _lower, make_order(key, comp, reverse), axis, out)


@algorithm()
def upper_bound(
    policy: Policy,
    x: Operand,
    values: _Keys,
    *,
    key: Key = None,
    comp: Comparison = None,
    reverse: bool = False,
    axis: Count | None = None,
    out: Out | None = None,
) -> Numbers:
    """Return, for each of `values` in turn, the last position of sorted `x` where it could be inserted. log n each.

    >>> upper_bound(dpl.par, [1, 2, 2, 5], [2, 0])
    array([3, 0])
    """
    return _bisect(policy, x, values, _upper, make_order(key, comp, reverse), axis, out)


@algorithm()
def binary_search(
    policy: Policy,
    x: Operand,
    values: _Keys,
    *,
    key: Key = None,
    comp: Comparison = None,
    reverse: bool = False,
    axis: Count | None = None,
    out: Out | None = None,
) -> Numbers:
    """Return, for each of `values` in turn, whether it is in sorted `x`. log n each.

    >>> binary_search(dpl.par, [1, 2, 2, 5], [2, 3])
    array([ True, False])
    """
    return _bisect(policy, x, values, _is_present, make_order(key, comp, reverse), axis, out)
