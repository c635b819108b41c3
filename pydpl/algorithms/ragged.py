"""Segments given by CSR offsets: m segments have m + 1 ascending offsets, and segment i is `x[o[i]:o[i + 1]]`."""

import operator
from typing import Any

from ..policies import primitives
from ..policies.calls.policy import Policy
from ..policies.compiler.types import INT64, Scalar
from ..policies.execution.executor import Executor
from ..policies.operands import ranges
from ..policies.operands.order import sorting_order
from ..policies.operands.ranges import Range
from ..policies.primitives import workspace
from ..policies.support.sizes import larger, possibly
from .operands import (
    Comparison,
    Element,
    Key,
    Operand,
    Operator,
    folded_output,
    in_place,
    with_home,
)
from .signatures import Elements, Out, algorithm


def _no_offsets() -> ValueError:
    return ValueError("`offsets` is empty, but m segments have m + 1 offsets.")


def _offsets(policy: Executor, given: Range, *outputs: Range) -> Range:
    """Return them as int64, within reach, and safe from the outputs."""
    primitives.require(policy, given.size > 0, _no_offsets)
    if not isinstance(given.element, Scalar) or given.element.kind not in "iu":
        raise TypeError(f"`offsets` must be integers, not {given.element}.")
    return workspace.within_reach(policy, primitives.converted(given, INT64), *outputs)


@algorithm()
def segmented_reduce(
    policy: Policy,
    x: Operand,
    offsets: Operand,
    op: Operator = operator.add,
    *,
    init: Element = None,
    dtype: Any = None,
    out: Out | None = None,
) -> Elements:
    """Return the `reduce` of each segment, in order, each starting from `init`. n reads, whatever the lengths.

    An empty segment reduces as an empty range does.

    >>> segmented_reduce(dpl.par, [1, 2, 3], [0, 2, 2, 3])
    array([3, 0, 3])
    """
    source, offsets = ranges.as_input(x), ranges.as_input(offsets, "offsets")
    like, offsets = with_home(source, offsets), _offsets(policy, offsets)
    folding, output = folded_output(policy, source, op, init, dtype, out, (larger(offsets.size - 1, 0),), like)
    primitives.reduce_ragged(policy, source, offsets, folding, output.range)
    return output.result()


@algorithm()
def segmented_scan(
    policy: Policy,
    x: Operand,
    offsets: Operand,
    op: Operator = operator.add,
    *,
    init: Element = None,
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
    bounds = _offsets(policy, offsets)
    span = primitives.span_of(policy, bounds, source.size)
    folding, output = folded_output(policy, source, op, init, dtype, out, (source.size,), with_home(source, offsets))
    heads = primitives.heads_of(policy, bounds, span)
    primitives.scan_by_heads(policy, heads, span.of(source), folding, span.of(output.range), bool(exclusive))
    if out is None and possibly(span.length < source.size):
        for outside in (slice(span.start), slice(span.start + span.length, None)):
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
    bounds = _offsets(policy, ranges.as_input(offsets, "offsets"), data)
    span = primitives.span_of(policy, bounds, data.size)
    order = workspace.within_reach(policy, sorting_order(key, comp, reverse), data)
    with workspace.changed_locally(policy, data) as local:
        primitives.sort_segments(policy, local, bounds, span, order)
