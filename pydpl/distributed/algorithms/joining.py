"""`expand` and `join`."""

import itertools
from typing import Any

import numpy as np

from ...algorithms import expanding
from ...algorithms.operands import Operand, stored, two_inputs
from ...policies.compiler.types import INT64, Tuple
from ...policies.execution.executor import Executor
from ...policies.operands import ranges
from ...policies.operands.closures import closure, field
from ...policies.operands.order import by_first_field, make_order
from ...policies.operands.ranges import Range
from ...policies.primitives import workspace
from ...policies.support.errors import DistributedOperandError
from ..cutting import rows_of, segments_of
from ..operands import Arguments
from ..placement import brought, joined, local_policy
from ..team import Piece, team_of
from .locally import assembled, on_pieces
from .ordering import sorted_scratch
from .sampling import bounds_across, first_elements, table_of
from .selection import delivered


def expand(policy: Executor, x: Operand, counts: Any, f: Any = None, out: Any = None) -> Any:
    """Each member keeps what it makes of its own elements."""
    source = ranges.as_input(x).flat()
    numbers = expanding.counts_for(source, counts)
    pieces = rows_of(policy, ranges.zipped([source, numbers]))

    def work(k: int, local: Executor, own: Arguments) -> Any:
        return expanding.expand(local, **own)

    found = on_pieces(policy, pieces, {"x": source, "counts": numbers, "f": f}, (), lambda *_: (pieces, ()), work)
    sizes = team_of(policy).shared("the lengths", {k: _length(each) for k, each in found.items()}, 8)
    result = assembled(policy, found, sizes)
    if out is None and (source.home is None or source.home.library == "distributed"):
        return result
    if _has_axes(result):  # The elements are arrays.
        raise DistributedOperandError("`x`", team_of(policy))
    return delivered(policy, ranges.as_input(result), source, out)


def _has_axes(result: Any) -> bool:
    return any(map(_has_axes, result)) if isinstance(result, tuple) else result.ndim > 1


def _length(result: Any) -> int:
    return _length(result[0]) if isinstance(result, tuple) else len(result)


def _sorted_with_positions(policy: Executor, keys: Range) -> tuple[Range, Range]:
    pairs = sorted_scratch(policy, ranges.zipped([keys, ranges.counting(keys.size)]), by_first_field(make_order()))
    return ranges.mapped(pairs, field(0)), ranges.mapped(pairs, field(1))


def _facing(policy: Executor, left: Range, right: Range) -> tuple[list[Piece], list[Piece]]:
    """Cut sorted keys so that each piece of the left faces all its partners, and no more than one segment of others.

    The cuts are on both sides of the equals of each segment's first key, and between the left's segments.
    """
    order, owners, cuts = make_order(), segments_of(policy, left), {(0, 0), (left.size, right.size)}
    for side in (left, right):
        if pieces := segments_of(policy, side)[1:]:
            splitters = table_of(ranges.stored_type(side.element), first_elements(policy, side, pieces))
            bounds = (bounds_across(policy, each, splitters, order).ravel().tolist() for each in (left, right))
            cuts.update(zip(*bounds, strict=True))
    lefts, rights = [], []
    for (start, low), (stop, high) in itertools.pairwise(sorted(cuts)):
        for member, first, end in owners:
            if max(start, first) < min(stop, end):
                lefts.append(Piece(member, max(start, first), min(stop, end)))
                rights.append(Piece(member, low, high))
    return lefts, rights


def _original_positions(lefts: Any, rights: Any, pair: Any) -> Any:
    return lefts.load(pair[0]), rights.load(pair[1]) if pair[1] >= 0 else np.int64(-1)


def join(policy: Executor, left: Operand, right: Operand, how: str = "inner") -> Any:
    """Both sides are sorted, and joined piece by piece. A last sort puts the pairs in order, and shares them out."""
    team, element = team_of(policy), Tuple((INT64, INT64))
    expanding.keeps_lone_keys(how)
    given = two_inputs(left, right, ("left", "right"))
    sides = [_sorted_with_positions(policy, each.flat()) for each in expanding.comparable_keys(*given)]
    pieces = _facing(policy, sides[0][0], sides[1][0])
    lefts, rights = (brought(policy, ranges.zipped(side), cut) for side, cut in zip(sides, pieces, strict=True))

    def work(k: int) -> Range:
        local, halves = local_policy(policy, pieces[0][k]), (lefts.pop(k), rights.pop(k))
        pairs = expanding.join(local, *(ranges.mapped(each, field(0)) for each in halves), how=how)
        renumbered = closure(_original_positions, *(ranges.mapped(each, field(1)) for each in halves))
        return workspace.scratch_copy(local, ranges.mapped(ranges.as_input(pairs), renumbered))

    found = team.each(pieces[0], work)
    sizes = team.shared("the lengths", {k: each.size for k, each in found.items()}, 8)
    pairs = joined(policy, element, [(pieces[0][k].member, size, found.get(k)) for k, size in enumerate(sizes)])
    return stored(policy, sorted_scratch(policy, pairs, make_order()), given[0])
