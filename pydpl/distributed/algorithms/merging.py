"""Merges and set operations. Both ranges are cut at the first element of every segment of either.

So the two halves of a piece each lie within one segment, and the owner of the larger half works on them. Equal
elements are divided by their rank among equals, which keeps the pieces even however many there are.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from ...algorithms import sorted_ranges
from ...algorithms.operands import Operand, new_like
from ...policies import primitives
from ...policies.calls import results
from ...policies.execution.executor import Executor
from ...policies.operands.capture import Captured
from ...policies.operands.order import make_order
from ...policies.operands.ranges import Range
from ...policies.primitives import workspace
from ..cutting import segments_of
from ..placement import brought, joined, local_policy
from ..team import Piece, team_of
from .sampling import bounds_across, first_elements, table_of
from .selection import check_out, delivered


def _cuts(policy: Executor, sides: tuple[Range, Range], order: Captured, pairs_equals: bool) -> list[list[int]]:
    """Return ascending pairs of positions. Unless it `pairs_equals`, all the left's equals come before the right's."""
    cuts = [(0, 0), (sides[0].size, sides[1].size)]
    for own, other in ((0, 1), (1, 0)):
        if len(pieces := segments_of(policy, sides[own])[1:]) == 0:
            continue
        splitters = table_of(sides[own].element, first_elements(policy, sides[own], pieces))
        starts, (low, high) = (
            np.array([each.start for each in pieces]),
            bounds_across(policy, sides[other], splitters, order),
        )
        if pairs_equals:
            across = np.clip(low + starts - bounds_across(policy, sides[own], splitters, order)[0], low, high)
        else:
            across = high if own else low
        cuts += zip(*((across, starts) if own else (starts, across)), strict=True)
    # Both ascend already, unless the ranges are not sorted.
    return np.maximum.accumulate(sorted(set(cuts)), axis=0).tolist()


def _combined(
    plain: Callable[..., Any], policy: Executor, x: Operand, y: Operand, out: Any = None, **order: Any
) -> Any:
    team, is_merge = team_of(policy), plain is sorted_ranges.merge
    left, right, element, settled = sorted_ranges._prepared(policy, x, y, make_order(**order), None)
    check_out(policy, element, out)
    size = left.size + right.size
    if is_merge:
        output = new_like(policy, left, element, (size,)) if out is None else results.given_output(policy, out, size)
    segments = [segments_of(policy, side) for side in (left, right)]
    lefts, rights = list[Piece](), list[Piece]()
    for low, high in itertools.pairwise(_cuts(policy, (left, right), settled, not is_merge)):
        larger = int(high[1] - low[1] > high[0] - low[0])
        member = next((each.member for each in segments[larger] if each.stop > low[larger]), 0)
        lefts.append(Piece(member, low[0], high[0]))
        rights.append(Piece(member, low[1], high[1]))
    halves = brought(policy, left, lefts), brought(policy, right, rights)

    def combine(k: int) -> Range:
        local = local_policy(policy, lefts[k])
        room = workspace.scratch(local, element, lefts[k].size + rights[k].size)
        kept: Range = plain(local, halves[0].pop(k), halves[1].pop(k), out=room, **order)
        return kept

    found = team.each(lefts, combine)
    sizes = team.shared("the lengths", {k: each.size for k, each in found.items()}, 8)
    result = joined(policy, element, [(lefts[k].member, size, found.get(k)) for k, size in enumerate(sizes)])
    if not is_merge:
        return delivered(policy, result, left, out)
    primitives.copy(policy, result, output.range)
    return output.result()


merge, set_union, set_intersection, set_difference, set_symmetric_difference = (
    functools.partial(_combined, getattr(sorted_ranges, name))
    for name in ("merge", "set_union", "set_intersection", "set_difference", "set_symmetric_difference")
)
