"""Cuts sorted runs at chosen elements, and sends each stretch to the member that is to have it."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...policies.calls.policy import seq
from ...policies.compiler.types import Type
from ...policies.execution.executor import Executor
from ...policies.memory.buffer import Buffer, NDArray
from ...policies.operands import ranges
from ...policies.operands.capture import Captured
from ...policies.operands.closures import closure
from ...policies.operands.order import lower_bound, upper_bound
from ...policies.operands.ranges import Range
from ...policies.primitives import workspace
from ..cutting import segments_of
from ..placement import brought, joined
from ..team import Piece, team_of


def columns_of(policy: Executor, source: Range) -> list[NDArray]:
    """Return a few elements on the host, as an array for each field."""
    return [workspace.downloaded(ranges.of_buffer(leaf)) for leaf in workspace.scratch_copy(policy, source).leaves]


def table_of(element: Type, columns: Sequence[NDArray]) -> Range:
    """The reverse of `columns_of`."""
    size = len(columns[0])
    return Range(workspace.scratch(seq, element, 0).type, [*map(Buffer.of_numpy, columns)], size, (size,), None)


def _bounds(run: Any, size: int, order: Any, element: Any) -> Any:
    key = order.key_of(element)
    return np.int64(lower_bound(run, 0, size, order, key)), np.int64(upper_bound(run, 0, size, order, key))


def bounds_in(policy: Executor, run: Range, elements: Range, order: Captured) -> list[NDArray]:
    """Return where the equals of each of some elements on the host start in a sorted run, and where they stop."""
    return columns_of(Executor(policy._queue), ranges.mapped(elements, closure(_bounds, run, run.size, order)))


def exchanged(
    policy: Executor,
    element: Type,
    pieces: Sequence[Piece],
    runs: Mapping[int, Range],
    cuts: dict[int, list[int]],
    receivers: Sequence[int],
) -> tuple[list[Piece], dict[int, Range]]:
    """Send what is between cuts j and j + 1 of each piece's run to receiver j, keeping the order of the pieces.

    Return the receivers' buckets, as pieces laid end to end, and the contents of those in this process.
    """
    everyones = team_of(policy).shared("the cuts", cuts, 8 * len(receivers))
    parts, buckets, start = [], [], 0
    for j, receiver in enumerate(receivers):
        stretches = [(k, own[j], own[j + 1]) for k, own in enumerate(everyones) if own[j] < own[j + 1]]
        parts += [
            (pieces[k].member, high - low, runs[k][low:high] if k in runs else None) for k, low, high in stretches
        ]
        buckets.append(Piece(receiver, start, start := start + sum(high - low for _, low, high in stretches)))
    return buckets, brought(policy, joined(policy, element, parts), buckets)


def first_elements(policy: Executor, source: Range, pieces: Sequence[Piece]) -> list[NDArray]:
    """Return the first element of each piece, in every process, as an array for each field."""
    team, heads = team_of(policy), [Piece(member, start, start + 1) for member, start, _ in pieces]
    firsts = brought(policy, source, heads)
    found = team.shared("the splitters", team.each(heads, lambda k: columns_of(team.local(heads[k].member), firsts[k])))
    return [np.concatenate(column) for column in zip(*found, strict=True)]


def bounds_across(policy: Executor, run: Range, elements: Range, order: Captured) -> NDArray:
    """As `bounds_in`, for a run that is distributed."""
    team, pieces = team_of(policy), segments_of(policy, run)
    local = brought(policy, run, pieces)
    found = team.each(pieces, lambda k: np.array(bounds_in(team.local(pieces[k].member), local[k], elements, order)))
    return sum(team.shared("the cuts", found, 16 * elements.size), np.zeros((2, elements.size), int))


def regrouped_by_value(policy: Executor, left: Range, right: Range, order: Captured) -> list[list[Piece]]:
    """Cut two sorted ranges of one type before the equals of the first element of each of `left`'s segments."""
    owners = segments_of(policy, left)
    splitters = table_of(ranges.stored_type(left.element), first_elements(policy, left, owners))

    def regrouped(source: Range) -> list[Piece]:
        cuts = np.maximum.accumulate(bounds_across(policy, source, splitters, order)[0])[1:].tolist()
        stretches = itertools.pairwise([0, *cuts, source.size])
        return [Piece(owner.member, *stretch) for owner, stretch in zip(owners, stretches, strict=True)]

    return [regrouped(left), regrouped(right)]
