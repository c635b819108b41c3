"""Folds of sliding windows."""

import math
import operator
from typing import Any

from ..policies import primitives
from ..policies.calls.policy import Policy
from ..policies.operands import ranges
from ..policies.primitives import workspace
from ..policies.support.sizes import as_integer, larger, possibly
from .operands import Operand, Operator, axis_of, folded_output
from .signatures import Count, Elements, Out, algorithm


def positive_width(width: Any) -> int:
    size: int = as_integer(width)
    if size < 1:
        raise ValueError(f"`width` is {width}, but a window needs at least one element.")
    return size


@algorithm()
def window_reduce(
    policy: Policy,
    x: Operand,
    width: Count,
    op: Operator = operator.add,
    *,
    dtype: Any = None,
    axis: Count | None = None,
    out: Out | None = None,
) -> Elements:
    """Return the `reduce` of `x[i:i + width]` for each `i` at which a whole window fits, in order.

    The cost does not grow with `width`. Nothing is ever subtracted, so a NaN or a huge value affects only the
    windows that have it. The result is flat unless `axis` is given.

    >>> window_reduce(dpl.par, [3, 1, 4, 1, 5], 3, max)
    array([4, 4, 5])
    """
    source, width = ranges.as_input(x), positive_width(width)
    shape, along = ((source.size,), 0) if axis is None else (source.shape, axis_of(source.shape, axis))
    outer, inner = shape[:along], shape[along + 1 :]
    grid = primitives.Grid(math.prod(outer), shape[along], math.prod(inner))
    shape = (*outer, larger(grid.length - width + 1, 0), *inner)
    folding, output = folded_output(policy, source, op, None, dtype, out, shape, source)
    workspace.check_output(policy, folding.types.result, output.range)
    if possibly(output.range.size > 0):
        with primitives.reducing(policy, folding, output.range, source) as (folding, sink, source):
            primitives.fold_windows(policy, source, grid, width, folding, sink)
    return output.result()
