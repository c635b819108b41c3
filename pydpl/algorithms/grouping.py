"""Folds of values whose keys come in any order. Each key's values are folded in input order."""

import operator
from typing import Any

import numpy as np

from ..policies import primitives
from ..policies.calls import results
from ..policies.calls.policy import Policy
from ..policies.compiler.types import NONE, Scalar
from ..policies.execution.executor import Executor
from ..policies.operands import ranges
from ..policies.operands.capture import Captured, capture_function
from ..policies.operands.closures import closure
from ..policies.operands.ranges import Range
from ..policies.primitives import Folding, workspace
from ..policies.primitives.indexed import checked_index
from .operands import Element, Operand, Operator, folded_output, not_negative, require_memory, same_length, with_home
from .signatures import Count, Out, Values, algorithm


def as_integers(given: Range, name: str, kinds: str = "iu") -> Range:
    """An empty list is taken too, though NumPy makes it float64."""
    element = ranges.stored_type(given.element)
    if isinstance(element, Scalar) and element.kind in kinds:
        return given.flat()
    if given.size:
        raise TypeError(f"`{name}` must be integers, not {element}.")
    return ranges.counting(0)


def _not_negative_index(index: Any) -> Any:
    if index < 0:
        raise IndexError("An index is negative.")
    return np.uint64(index)


def size_for(policy: Executor, indices: Range) -> int:
    """Wait for the largest index, and return one more."""
    policy._refuse_planning()
    unsigned = ranges.mapped(indices, closure(_not_negative_index))
    return int(primitives.reduce(policy, unsigned, Folding(policy, unsigned.element, max))) + 1 if indices.size else 0


def _total_or(empty: Any, found: Any) -> Any:
    is_seen, total = found
    if is_seen:
        return total
    if empty is None:
        raise ValueError(
            "No value has one of the indices. That needs `init`, unless `op` is the built-in add or multiply."
        )
    return empty


@algorithm()
def reduce_by_index(
    policy: Policy,
    indices: Operand,
    values: Operand,
    op: Operator = operator.add,
    *,
    size: Count | None = None,
    init: Element = None,
    dtype: Any = None,
    out: Out | None = None,
) -> Values:
    """Return, for each index from 0 to `size`, the `reduce` of the values that have it, in their order.

    An index with no values reduces as an empty range does. `size` defaults to the length of `out`, and else to the
    largest index + 1, which takes another pass and a wait. An index outside that range raises IndexError.

    >>> reduce_by_index(dpl.par, [2, 0, 2], [1, 2, 3])
    array([2, 0, 4])
    """
    given, items = ranges.as_input(indices, "indices"), ranges.as_input(values, "values")
    same_length(indices=given, values=items)
    like, labels = with_home(given, items, capture_function(op, "op")), as_integers(given, "indices")
    if size is not None:
        bins = not_negative(size, "size")
    else:
        bins = size_for(policy, labels) if out is None else results.given_output(policy, out, None, items).range.size
    if out is None:
        require_memory(policy, Folding(policy, items.element, op, init, dtype).types.result, bins, like)
    folding, output = folded_output(policy, items, op, init, dtype, out, (bins,), like)
    types = folding.types
    workspace.check_output(policy, types.result, output.range)
    if not bins:
        primitives.visit(policy, ranges.mapped(labels, closure(checked_index, 0)))
        return output.result()
    if types.identity == 0:
        folding.start_from_identity("A sum")
    seed = folding.seed if folding.has_init else None if types.identity is None else folding.identity()
    finishing = closure(_total_or, NONE if seed is None else Captured(types.accumulator, seed))
    with primitives.reducing(policy, folding, output.range, labels, items.flat()) as (folding, sink, labels, items):
        sink = ranges.mapped_output(sink, finishing)
        primitives.fold_by_index(policy, labels, items, bins, folding, sink)
    return output.result()
