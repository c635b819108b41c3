"""Cuts sorted runs at chosen elements, and sends each stretch to the member that is to have it."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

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
from ..cutting import one_each, segments_of
from ..placement import brought
from ..team import Piece, team_of
from ..transport import moves_of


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


class Bucket(NamedTuple):
    """What a receiver is sent: a sorted stretch from each piece."""

    elements: Range
    starts: list[int]
    """Of the stretches, and then the end of the last."""


def exchanged(
    policy: Executor,
    element: Type,
    pieces: Sequence[Piece],
    runs: Mapping[int, Range],
    cuts: dict[int, list[int]],
    receivers: Sequence[int],
) -> tuple[list[Piece], dict[int, Bucket]]:
    """Send what is between cuts j and j + 1 of each piece's run to receiver j, keeping the order of the pieces.

    Return the receivers' buckets, as pieces laid end to end, and the contents of those in this process.
    """
    team = team_of(policy)
    own = [j for j, receiver in enumerate(receivers) if receiver in team.policies]
    # Only the pairs that this process takes part in, so that its work does not grow with the square of the team.
    pairs = [(k, j) for k in range(len(pieces)) for j in (range(len(receivers)) if k in runs else own)]
    sent = {k: ranges.as_input(np.diff(each).astype(np.int64)) for k, each in cuts.items()}
    counts = {j: np.zeros(len(pieces), np.int64) for j in own}

    def move(
        source: Callable[[int, int], Range], target: Callable[[int, int], Range], chosen: list[tuple[int, int]]
    ) -> None:
        ends = ((k, source(k, j) if k in runs else None, j, target(k, j) if j in counts else None) for k, j in chosen)
        team.transport.move(
            [each for k, origin, j, sink in ends for each in moves_of(pieces[k].member, origin, receivers[j], sink)]
        )

    move(lambda k, j: sent[k].part(j, 1), lambda k, j: ranges.as_input(counts[j][k : k + 1]), pairs)
    starts = {j: [0, *np.cumsum(each).tolist()] for j, each in counts.items()}
    buckets = {j: workspace.scratch(team.local(receivers[j]), element, each[-1]) for j, each in starts.items()}
    move(
        lambda k, j: runs[k][cuts[k][j] : cuts[k][j + 1]],
        lambda k, j: buckets[j][starts[j][k] : starts[j][k + 1]],
        [(k, j) for k, j in pairs if (cuts[k][j] < cuts[k][j + 1] if k in runs else counts[j][k])],
    )
    sizes = team.shared("the buckets", {j: bucket.size for j, bucket in buckets.items()})
    laid_out = [piece._replace(member=receivers[piece.member]) for piece in one_each(sizes)]
    return laid_out, {j: Bucket(buckets[j], starts[j]) for j in own}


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
