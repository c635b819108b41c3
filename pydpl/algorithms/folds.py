"""The operator of a reduce or scan must be associative. It need not commute or have an identity.

`init` is applied once, leftmost. `dtype` sets the accumulator's type, and `axis` folds each line along one axis.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from ..policies import primitives
from ..policies.calls.policy import Policy
from ..policies.execution.executor import Executor
from ..policies.operands import ranges
from ..policies.operands.ranges import Range
from ..policies.primitives import Folding
from .operands import Element, Operand, Operator, axis_of, folded_output, transformed
from .signatures import Computed, Count, Elements, Out, Total, algorithm


def _grid(shape: tuple[int, ...], axis: int) -> tuple["primitives.Grid", tuple[int, ...]]:
    """Return the shape as seen from an axis, and the shape without that axis."""
    axis = axis_of(shape, axis)
    outer, inner = shape[:axis], shape[axis + 1 :]
    return primitives.Grid(math.prod(outer), shape[axis], math.prod(inner)), outer + inner


def _reduce(policy: Executor, source: Range, op: Operator, init: Any, dtype: Any, axis: Any, out: Any) -> Any:
    grid, shape = (None, ()) if axis is None else _grid(source.shape, axis)
    if out is None and not shape:
        return primitives.reduce(policy, source, Folding(policy, source.element, op, init, dtype))
    folding, output = folded_output(policy, source, op, init, dtype, out, shape, source)
    if grid is not None and shape:
        primitives.reduce_axis(policy, source, grid, folding, output.range)
    else:
        primitives.check_store(policy, folding.types.result, output.range)
        primitives.fill(policy, output.range, primitives.reduce(policy, source, folding))
    return output.result()


def _scan(
    policy: Executor, source: Range, op: Operator, init: Any, dtype: Any, axis: Any, out: Any, exclusive: bool
) -> Any:
    shape = (source.size,) if axis is None else source.shape
    folding, output = folded_output(policy, source, op, init, dtype, out, shape, source)
    if axis is None:
        primitives.scan(policy, source, folding, output.range, exclusive=exclusive)
    else:
        primitives.scan_axis(policy, source, _grid(shape, axis)[0], folding, output.range, exclusive)
    return output.result()


@algorithm()
def reduce(
    policy: Policy,
    x: Operand,
    op: Operator = operator.add,
    *,
    init: Element = None,
    dtype: Any = None,
    axis: Count | None = None,
    out: Out | None = None,
) -> Total:
    """Return `init` and the elements combined by `op`, with the earlier operand always on the left. n reads.

    An empty `x` gives `init`; without one, 0 or 1 for the built-in add or multiply, else ValueError.

    >>> int(reduce(dpl.par, [3, 9, 4], max))
    9
    >>> reduce(dpl.par, [[1, 2], [3, 4]], axis=0, init=10)
    array([14, 16])
    """
    return _reduce(policy, ranges.as_input(x), op, init, dtype, axis, out)


@algorithm()
def transform_reduce(
    policy: Policy,
    x: Operand,
    f: Callable[..., Any],
    op: Operator = operator.add,
    *,
    init: Element = None,
    dtype: Any = None,
    axis: Count | None = None,
    out: Out | None = None,
) -> Computed:
    """Return the `reduce` of `f` of each element, in order. n reads, and no temporary array.

    >>> int(transform_reduce(dpl.par, ([1, 2], [3, 4]), lambda a, b: a * b))
    11
    """
    return _reduce(policy, transformed(x, f), op, init, dtype, axis, out)


@algorithm()
def inclusive_scan(
    policy: Policy,
    x: Operand,
    op: Operator = operator.add,
    *,
    init: Element = None,
    dtype: Any = None,
    axis: Count | None = None,
    out: Out | None = None,
) -> Elements:
    """Return, for each position, the `reduce` of the elements up to and including it. n reads and n writes.

    The earlier operand is always on the left. A new result is flat unless `axis` is given.

    >>> inclusive_scan(dpl.par, [1, 2, 3])
    array([1, 3, 6])
    """
    return _scan(policy, ranges.as_input(x), op, init, dtype, axis, out, False)


@algorithm()
def exclusive_scan(
    policy: Policy,
    x: Operand,
    op: Operator = operator.add,
    *,
    init: Element = None,
    dtype: Any = None,
    axis: Count | None = None,
    out: Out | None = None,
) -> Elements:
    """Return, for each position, the `reduce` of `init` and the elements before it, in order. n reads and n writes.

    `init` may be left out only for the built-in add and multiply.

    >>> exclusive_scan(dpl.par, [1, 2, 3], init=10)
    array([10, 11, 13])
    """
    return _scan(policy, ranges.as_input(x), op, init, dtype, axis, out, True)


@algorithm()
def transform_inclusive_scan(
    policy: Policy,
    x: Operand,
    f: Callable[..., Any],
    op: Operator = operator.add,
    *,
    init: Element = None,
    dtype: Any = None,
    axis: Count | None = None,
    out: Out | None = None,
) -> Computed:
    """Return the `inclusive_scan` of `f` of each element, in order. n reads, n writes and no temporary array.

    >>> transform_inclusive_scan(dpl.par, b"a\\nb\\n", lambda byte: byte == 10)
    array([0, 1, 1, 2])
    """
    return _scan(policy, transformed(x, f), op, init, dtype, axis, out, False)


@algorithm()
def transform_exclusive_scan(
    policy: Policy,
    x: Operand,
    f: Callable[..., Any],
    op: Operator = operator.add,
    *,
    init: Element = None,
    dtype: Any = None,
    axis: Count | None = None,
    out: Out | None = None,
) -> Computed:
    """Return the `exclusive_scan` of `f` of each element, in order. n reads, n writes and no temporary array.

    >>> transform_exclusive_scan(dpl.par, [1, 2, 3], lambda v: v * v)
    array([0, 1, 5])
    """
    return _scan(policy, transformed(x, f), op, init, dtype, axis, out, True)
