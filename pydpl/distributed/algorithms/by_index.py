"""`reduce_by_index`. The values are sorted by index across the team, so even one very common index is shared out.

If there are few indices, each member first folds its own values, and only those totals are sorted.
"""

import operator
from typing import Any

from ...algorithms import grouping
from ...algorithms.operands import Operand, folded_output, not_negative, require_memory, same_length, unequal
from ...policies import primitives
from ...policies.compiler.types import BOOL, Tuple
from ...policies.execution.executor import Executor
from ...policies.operands import ranges
from ...policies.operands.capture import Captured
from ...policies.operands.closures import closure, field
from ...policies.operands.order import by_first_field, make_order
from ...policies.operands.ranges import Range
from ...policies.primitives import Folding, workspace
from ...policies.primitives.indexed import checked_index
from ..cutting import segments_of
from ..placement import brought, joined, local_policy, scratch_like
from ..replacements import run_boundaries
from ..team import team_of
from .indexing import is_all_distributed, scatter_to_owners
from .locally import as_dtype
from .ordering import sorted_scratch
from .selection import flagged, split


def _if_seen(bins: int, row: Any) -> Any:
    position, (is_seen, total) = row
    return bool(is_seen), (position % bins, total)


def _folded_by_members(policy: Executor, pairs: Range, bins: int, folding: Folding) -> Range:
    """Return pairs of an index and the fold of one piece's values for it. `folding` has no `init`."""
    pieces, element = segments_of(policy, pairs), Tuple((BOOL, folding.types.accumulator))
    local = brought(policy, pairs, pieces)

    def fold(k: int) -> Range:
        executor = local_policy(policy, pieces[k])
        labels, items = (ranges.mapped(local[k], field(position)) for position in (0, 1))
        table = workspace.scratch(executor, element, bins)
        with primitives.reducing(executor, folding, table, labels, items) as (reachable, sink, labels, items):
            primitives.fold_by_index(executor, labels, items, bins, reachable, sink)
        return table

    found = team_of(policy).each(pieces, fold)
    tables = joined(policy, element, [(piece.member, bins, found.get(k)) for k, piece in enumerate(pieces)])
    return split(policy, ranges.mapped(ranges.zipped([ranges.counting(tables.size), tables]), closure(_if_seen, bins)))[
        0
    ]


def reduce_by_index(
    policy: Executor,
    indices: Operand,
    values: Operand,
    op: Any = operator.add,
    size: Any = None,
    init: Any = None,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    given, items = ranges.as_input(indices, "indices"), ranges.as_input(values, "values")
    same_length(indices=given, values=items)
    labels = grouping.as_integers(given, "indices")
    if size is not None:
        bins = not_negative(size, "size")
    else:
        bins = grouping.size_for(policy, labels) if out is None else ranges.as_output(out).size
    if out is None and bins > items.size:
        share = Range(labels.type, [], 0, (), None)
        require_memory(
            policy, Folding(policy, items.element, op, init, dtype).types.result, bins // team_of(policy).size, share
        )
    folding, output = folded_output(policy, items, op, init, dtype, out, (bins,), given)
    types = folding.types
    workspace.check_output(policy, types.result, output.range)
    pairs = ranges.zipped([ranges.mapped(labels, closure(checked_index, bins)), items.flat()])
    if 0 < bins * team_of(policy).size <= pairs.size:
        pairs = _folded_by_members(
            policy, pairs, bins, Folding(policy, items.element, op, None, as_dtype(types.result))
        )
    pairs = sorted_scratch(policy, pairs, by_first_field(make_order()))
    labels, items = (ranges.mapped(pairs, field(position)) for position in (0, 1))
    boundaries, prefixes = (
        run_boundaries(policy, labels, unequal(operator.eq)),
        scratch_like(policy, types.result, labels),
    )
    primitives.scan_by_heads(policy, boundaries[:-1], items, folding, prefixes, False)
    totals = split(policy, flagged(boundaries[1:], ranges.zipped([labels, prefixes])))[0]
    sink = output.range if is_all_distributed(output.range) else scratch_like(policy, types.result, output.range)
    if totals.size < bins:
        seed = folding.seed if folding.has_init else None if types.identity is None else folding.identity()
        if seed is None:
            raise ValueError(
                "No value has one of the indices. That needs `init`, unless `op` is the built-in add or multiply."
            )
        primitives.for_each(
            policy, primitives.converted(ranges.repeated(Captured(types.accumulator, seed), bins), types.result), sink
        )
    if totals.size:
        scatter_to_owners(policy, ranges.mapped(totals, field(1)), ranges.mapped(totals, field(0)), sink)
    if sink is not output.range:
        primitives.copy(policy, sink, output.range)
    return output.result()
