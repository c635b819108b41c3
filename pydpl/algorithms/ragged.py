"""Segments given by CSR offsets: m segments have m + 1 ascending offsets, and segment i is `x[o[i]:o[i + 1]]`.

These collect distributed operands.
"""

import operator
from typing import Any, NamedTuple

import numpy as np

from ..policies import primitives
from ..policies.calls.policy import Policy
from ..policies.compiler.types import INT64, Scalar, Tuple
from ..policies.operands import ranges
from ..policies.operands.closures import closure
from ..policies.operands.order import sorting_order
from ..policies.operands.ranges import Range
from ..policies.primitives import Folding, workspace
from .operands import (
    Comparison,
    Key,
    Operand,
    Operator,
    folded_output,
    in_place,
    pairwise,
    with_home,
)
from .signatures import Elements, Out, algorithm


class _Segments(NamedTuple):
    offsets: Range
    """Checked, as int64, within reach, and safe from the output."""
    span: range
    has_empty: bool


def _negated_bounds(start: Any, stop: Any) -> Any:
    """All three are wanted at their greatest. A descent counts as 1, since the difference may overflow."""
    return np.int64(start > stop) - np.int64(start < stop), ~min(start, stop), max(start, stop)


def _segments(policy: Policy, given: Operand, size: int, *outputs: Range) -> _Segments:
    offsets = ranges.as_input(given, "offsets")
    if not offsets.size:
        raise ValueError("`offsets` is empty, but m segments have m + 1 offsets.")
    if not isinstance(offsets.element, Scalar) or offsets.element.kind not in "iu":
        raise TypeError(f"`offsets` must be integers, not {offsets.element}.")
    offsets = workspace.within_reach(policy, primitives.converted(offsets, INT64), *outputs)
    starts, stops = (offsets[:-1], offsets[1:]) if offsets.size > 1 else (offsets, offsets)
    bounds = pairwise(starts, stops, closure(_negated_bounds))
    worst_step, low, high = map(int, primitives.reduce(policy, bounds, Folding(policy, Tuple((INT64,) * 3), max)))
    if worst_step > 0:
        raise ValueError("`offsets` must ascend, but one is less than the one before it.")
    if ~low < 0 or high > size:
        raise ValueError(f"`offsets` run from {~low} to {high}, but must be from 0 to the length of `x`, {size}.")
    return _Segments(offsets, range(~low, high), worst_step == 0 and offsets.size > 1)


@algorithm()
def segmented_reduce(
    policy: Policy,
    x: Operand,
    offsets: Operand,
    op: Operator = operator.add,
    *,
    init: Any = None,
    dtype: Any = None,
    out: Out | None = None,
) -> Elements:
    """Return the `reduce` of each segment, in order, each starting from `init`. n reads, whatever the lengths.

    An empty segment reduces as an empty range does.

    >>> segmented_reduce(dpl.par, [1, 2, 3], [0, 2, 2, 3])
    array([3, 0, 3])
    """
    source, offsets = ranges.as_input(x), ranges.as_input(offsets, "offsets")
    segments, like = _segments(policy, offsets, source.size), with_home(source, offsets)
    folding, output = folded_output(policy, source, op, init, dtype, out, (segments.offsets.size - 1,), like)
    primitives.reduce_segments(policy, source, *segments, folding, output.range)
    return output.result()


@algorithm()
def segmented_scan(
    policy: Policy,
    x: Operand,
    offsets: Operand,
    op: Operator = operator.add,
    *,
    init: Any = None,
    dtype: Any = None,
    exclusive: bool = False,
    out: Out | None = None,
) -> Elements:
    """Return the scan of each segment, in order, each starting from `init`. One pass, and a byte for each element.

    Positions that are in no segment are left alone in `out`, and are copied from `x` to a new result.

    >>> segmented_scan(dpl.par, [1, 2, 3], [0, 2, 3])
    array([1, 3, 3])
    """
    source, offsets = ranges.as_input(x), ranges.as_input(offsets, "offsets")
    bounds, span, _ = _segments(policy, offsets, source.size)
    folding, output = folded_output(policy, source, op, init, dtype, out, (source.size,), with_home(source, offsets))
    heads, inside = primitives.heads_of(policy, bounds, span.start, len(span)), slice(span.start, span.stop)
    primitives.scan_by_heads(policy, heads, source[inside], folding, output.range[inside], bool(exclusive))
    if out is None and len(span) < source.size:
        for outside in (slice(span.start), slice(span.stop, None)):
            primitives.copy(policy, primitives.converted(source[outside], folding.types.result), output.range[outside])
    return output.result()


@algorithm("x")
def segmented_sort(
    policy: Policy, x: Operand, offsets: Operand, *, key: Key = None, comp: Comparison = None, reverse: bool = False
) -> None:
    """Sort each segment in place, keeping equal elements in order. At most n log n work, whatever the lengths.

    >>> x = np.array([3, 1, 2, 0])
    >>> segmented_sort(dpl.par, x, [0, 2, 4])
    >>> x
    array([1, 3, 0, 2])
    """
    data = in_place(x)
    bounds = _segments(policy, offsets, data.size, data).offsets
    order = workspace.within_reach(policy, sorting_order(key, comp, reverse), data)
    with workspace.changed_locally(policy, data) as local:
        primitives.sort_segments(policy, local, bounds, order)
