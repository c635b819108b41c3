"""`scatter`. Each index travels to the owner of the element that it names."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...algorithms.operands import Operand, same_length
from ...policies import primitives
from ...policies.calls import results
from ...policies.execution.executor import Executor
from ...policies.operands import ranges
from ...policies.operands.closures import closure, field
from ...policies.operands.nodes import checked
from ...policies.operands.order import by_first_field, make_order
from ...policies.operands.ranges import Range
from ...policies.primitives import workspace
from ...policies.support.errors import DistributedOperandError
from ..cutting import pieces_of, segments_of
from ..operands import streamed_spreads
from ..placement import brought, local_policy, opened
from ..team import Piece, team_of
from .sampling import bounds_in, exchanged


def _addressed(size: int, pair: Any) -> Any:
    return np.int64(checked(pair[0], size)), pair[1]


def _index_from(start: int, pair: Any) -> Any:
    return pair[0] - start


def _routed(policy: Executor, indices: Range, payload: Range, owners: Sequence[Piece], size: int) -> dict[int, Range]:
    """Return, for each of `owners` in this process, the pairs of (index, payload) whose index is its own."""
    team, pairs = team_of(policy), ranges.mapped(ranges.zipped([indices, payload]), closure(_addressed, size))
    pieces, ascending = segments_of(policy, pairs), make_order()
    local, starts = brought(policy, pairs, pieces), np.array([*(owner.start for owner in owners), size])
    runs: dict[int, Range] = {}

    def cuts(k: int) -> list[int]:
        executor = local_policy(policy, pieces[k])
        runs[k] = workspace.scratch_copy(executor, local[k])
        primitives.sort(executor, runs[k], by_first_field(ascending))
        return bounds_in(executor, ranges.of_buffer(runs[k].leaves[0]), ranges.as_input(starts), ascending)[0].tolist()

    element, receivers = ranges.stored_type(pairs.element), [owner.member for owner in owners]
    _, buckets = exchanged(policy, element, pieces, runs, team.each(pieces, cuts), receivers)
    return {j: bucket.elements for j, bucket in buckets.items()}


def scatter_to_owners(policy: Executor, source: Range, indices: Range, target: Range) -> None:
    team, owners = team_of(policy), pieces_of(policy, target)
    received = _routed(policy, indices, source, owners, target.size)
    placement = opened(policy, target, owners, is_read=True)
    parts = placement.ranges()

    def store(k: int) -> None:
        sink = ranges.permuted(parts[k], ranges.mapped(received[k], closure(_index_from, owners[k].start)))
        primitives.for_each(local_policy(policy, owners[k]), ranges.mapped(received[k], field(1)), sink)

    team.each(owners, store)
    placement.traffic.send_back()


def is_all_distributed(operand: Range) -> bool:
    return len(streamed_spreads(operand)) == len(operand.leaves) > 0


def scatter(policy: Executor, x: Operand, indices: Operand, out: Operand) -> Any:
    source, positions, target = ranges.as_input(x), ranges.as_input(indices, "indices"), ranges.as_output(out)
    same_length(x=source, indices=positions)
    if not is_all_distributed(target):
        raise DistributedOperandError("`x`", team_of(policy))
    workspace.check_output(policy, ranges.stored_type(source.element), target)
    ranges.permuted(target, positions)  # Raises for indices that are not integers.
    if positions.size:
        scatter_to_owners(policy, source, positions, target)
    return results.Output(policy, target, out).result()
