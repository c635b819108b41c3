"""The operator of a reduce or scan must be associative. It need not commute or have an identity.

`init` is applied once, leftmost. `dtype` sets the accumulator's type, and `axis` folds each line along one axis.
Then `init` may be an array with a start for each line. A scan with `reverse` runs from the end.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from ..policies import primitives
from ..policies.calls.policy import Policy
from ..policies.execution.executor import Executor
from ..policies.operands import ranges
from ..policies.operands.arguments import Start
from ..policies.operands.ranges import Range
from ..policies.operands.rows import as_start
from ..policies.primitives import Folding
from . import lines
from .lines import Axes
from .operands import Operand, Operator, axis_of, folded_output, transformed, with_home
from .signatures import ByFunction, Count, Elements, Out, Total, TotalByFunction, algorithm


def _reduce(
    policy: Executor, source: Range, op: Operator, init: Any, dtype: Any, axis: Any, keepdims: bool, out: Any
) -> Any:
    axes = lines.axes_of(source.shape, axis)
    others = tuple(extent for at, extent in enumerate(source.shape) if at not in axes)
    shape = tuple(1 if at in axes else extent for at, extent in enumerate(source.shape)) if keepdims else others
    init, starts = lines.starts_of(as_start(init, source), *(() if axis is None else (others, shape)))
    is_whole = not others and starts is None
    if out is None and is_whole and not keepdims:
        return primitives.reduce(policy, source, Folding(policy, source.element, op, init, dtype))
    folding, output = folded_output(policy, source, op, init, dtype, out, shape, _with_starts(source, starts))
    if is_whole:
        primitives.check_store(policy, folding.types.result, output.range)
        primitives.fill(policy, output.range, primitives.reduce(policy, source, folding))
        return output.result()
    grids = lines.grids_of(source.shape, axes)
    if len(grids) > 1 and policy._queue.folds_in_order:
        source = lines.moved_last(source, axes)
        grids = [primitives.Grid(math.prod(others), math.prod(grid.length for grid in grids), 1)]
    primitives.reduce_axes(policy, source, grids, folding, output.range, starts)
    return output.result()


def _with_starts(source: Range, starts: Range | None) -> Range:
    return source if starts is None else with_home(source, starts)


def _scan(
    policy: Executor,
    source: Range,
    op: Operator,
    init: Any,
    dtype: Any,
    axis: Any,
    reverse: bool,
    out: Any,
    exclusive: bool,
) -> Any:
    shape, axis = ((source.size,), None) if axis is None else (source.shape, axis_of(source.shape, axis))
    init, starts = lines.starts_of(as_start(init, source), *(() if axis is None else [lines.without(shape, axis)]))
    folding, output = folded_output(policy, source, op, init, dtype, out, shape, _with_starts(source, starts))
    sink = output.range
    if reverse:  # This turns every axis round, and the order of the lines does not matter.
        source, sink, starts = source[::-1], sink[::-1], None if starts is None else starts[::-1]
    if axis is None:
        primitives.scan(policy, source, folding, sink, exclusive=exclusive)
    else:
        primitives.scan_axis(policy, source, lines.grid_of(shape, axis), folding, sink, exclusive, starts)
    return output.result()


@algorithm()
def reduce(
    policy: Policy,
    x: Operand,
    op: Operator = operator.add,
    *,
    init: Start = None,
    dtype: Any = None,
    axis: Axes = None,
    keepdims: bool = False,
    out: Out | None = None,
) -> Total:
    """Return `init` and the elements combined by `op`, with the earlier operand always on the left. n reads.

    An empty `x` gives `init`; without one, 0 or 1 for the built-in add or multiply, else ValueError. `axis` may be
    a tuple, whose elements fold in C order. With `keepdims` the folded axes stay, with a length of 1.

    >>> int(reduce(dpl.par, [3, 9, 4], max))
    9
    >>> reduce(dpl.par, [[1, 2], [3, 4]], axis=0, init=10)
    array([14, 16])
    """
    return _reduce(policy, ranges.as_input(x), op, init, dtype, axis, keepdims, out)


@algorithm()
def transform_reduce(
    policy: Policy,
    x: Operand,
    f: Callable[..., Any],
    op: Operator = operator.add,
    *,
    init: Start = None,
    dtype: Any = None,
    axis: Axes = None,
    keepdims: bool = False,
    out: Out | None = None,
) -> TotalByFunction:
    """Return the `reduce` of `f` of each element, in order. n reads, and no temporary array.

    >>> int(transform_reduce(dpl.par, ([1, 2], [3, 4]), lambda a, b: a * b))
    11
    """
    return _reduce(policy, transformed(x, f), op, init, dtype, axis, keepdims, out)


@algorithm()
def inclusive_scan(
    policy: Policy,
    x: Operand,
    op: Operator = operator.add,
    *,
    init: Start = None,
    dtype: Any = None,
    axis: Count | None = None,
    reverse: bool = False,
    out: Out | None = None,
) -> Elements:
    """Return, for each position, the `reduce` of the elements up to and including it. n reads and n writes.

    The earlier operand is always on the left. A new result is flat unless `axis` is given.

    >>> inclusive_scan(dpl.par, [1, 2, 3])
    array([1, 3, 6])
    >>> inclusive_scan(dpl.par, [1, 2, 3], reverse=True)
    array([6, 5, 3])
    """
    return _scan(policy, ranges.as_input(x), op, init, dtype, axis, reverse, out, False)


@algorithm()
def exclusive_scan(
    policy: Policy,
    x: Operand,
    op: Operator = operator.add,
    *,
    init: Start = None,
    dtype: Any = None,
    axis: Count | None = None,
    reverse: bool = False,
    out: Out | None = None,
) -> Elements:
    """Return, for each position, the `reduce` of `init` and the elements before it, in order. n reads and n writes.

    `init` may be left out only for the built-in add and multiply.

    >>> exclusive_scan(dpl.par, [1, 2, 3], init=10)
    array([10, 11, 13])
    """
    return _scan(policy, ranges.as_input(x), op, init, dtype, axis, reverse, out, True)


@algorithm()
def transform_inclusive_scan(
    policy: Policy,
    x: Operand,
    f: Callable[..., Any],
    op: Operator = operator.add,
    *,
    init: Start = None,
    dtype: Any = None,
    axis: Count | None = None,
    reverse: bool = False,
    out: Out | None = None,
) -> ByFunction:
    """Return the `inclusive_scan` of `f` of each element, in order. n reads, n writes and no temporary array.

    >>> transform_inclusive_scan(dpl.par, b"a\\nb\\n", lambda byte: byte == 10)
    array([0, 1, 1, 2])
    """
    return _scan(policy, transformed(x, f), op, init, dtype, axis, reverse, out, False)


@algorithm()
def transform_exclusive_scan(
    policy: Policy,
    x: Operand,
    f: Callable[..., Any],
    op: Operator = operator.add,
    *,
    init: Start = None,
    dtype: Any = None,
    axis: Count | None = None,
    reverse: bool = False,
    out: Out | None = None,
) -> ByFunction:
    """Return the `exclusive_scan` of `f` of each element, in order. n reads, n writes and no temporary array.

    >>> transform_exclusive_scan(dpl.par, [1, 2, 3], lambda v: v * v)
    array([0, 1, 5])
    """
    return _scan(policy, transformed(x, f), op, init, dtype, axis, reverse, out, True)
