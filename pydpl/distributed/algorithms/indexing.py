"""`gather` and `scatter`. Each index travels to the owner of the element that it names."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...algorithms import moves
from ...algorithms.operands import Operand, output_for, same_length
from ...policies import primitives
from ...policies.calls import results
from ...policies.compiler.types import INT64, Tuple
from ...policies.execution.executor import Executor
from ...policies.operands import ranges
from ...policies.operands.closures import closure, field
from ...policies.operands.nodes import checked
from ...policies.operands.order import by_first_field, make_order
from ...policies.operands.ranges import Range
from ...policies.operands.slots import slots_of
from ...policies.primitives import workspace
from ...policies.support.errors import DistributedOperandError
from ..operands import streamed_spreads
from ..placement import Placement, brought, joined, local_policy, pieces_of, scratch_like, segments_of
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
    return exchanged(policy, element, pieces, runs, team.each(pieces, cuts), receivers)[1]


def _scatter(policy: Executor, source: Range, indices: Range, target: Range) -> None:
    team, owners = team_of(policy), pieces_of(policy, target)
    received = _routed(policy, indices, source, owners, target.size)
    slots = [slot for slot in slots_of(target.type) if slot.streamed]
    placement, arrays = Placement(team, slots, target.leaves, owners), [slot.position for slot in slots]
    placement.fetch(arrays)

    def store(k: int) -> None:
        part = Range(target.type, placement.leaves[k], owners[k].size, (owners[k].size,), None)
        sink = ranges.permuted(part, ranges.mapped(received[k], closure(_index_from, owners[k].start)))
        primitives.for_each(local_policy(policy, owners[k]), ranges.mapped(received[k], field(1)), sink)

    team.each(owners, store)
    placement.send_back(arrays)


def _is_all_distributed(operand: Range) -> bool:
    return len(streamed_spreads(operand)) == len(operand.leaves) > 0


def scatter(policy: Executor, x: Operand, indices: Operand, out: Operand) -> Any:
    source, positions, target = ranges.as_input(x), ranges.as_input(indices, "indices"), ranges.as_output(out)
    same_length(x=source, indices=positions)
    if not _is_all_distributed(target):
        raise DistributedOperandError("`x`", team_of(policy))
    workspace.check_output(policy, ranges.stored_type(source.element), target)
    ranges.permuted(target, positions)  # Raises for indices that are not integers.
    if positions.size:
        _scatter(policy, source, positions, target)
    return results.Output(policy, target, out).result()


def _answer(table: Any, start: int, pair: Any) -> Any:
    return pair[1], table.load(pair[0] - start)


def gather(policy: Executor, x: Operand, indices: Operand, out: Operand | None = None) -> Any:
    table, positions = ranges.as_input(x), ranges.as_input(indices, "indices")
    if not streamed_spreads(table) or not positions.size:
        return moves.gather(policy, x, indices, out=out)
    team, element, owners = team_of(policy), ranges.stored_type(table.element), pieces_of(policy, table)
    wanted = ranges.permuted(table, positions)
    wanted.home = next(iter(streamed_spreads(positions)), table.home)
    output = output_for(policy, wanted, out)
    workspace.check_output(policy, element, output.range)
    asked = _routed(policy, positions, ranges.counting(positions.size), owners, table.size)
    local = brought(policy, table, owners)

    def answer(k: int) -> Range:
        pairs = ranges.mapped(asked[k], closure(_answer, local[k], owners[k].start))
        return workspace.scratch_copy(local_policy(policy, owners[k]), pairs)

    answers = team.each(owners, answer)
    sizes = team.shared("the answers", {k: each.size for k, each in answers.items()})
    parts = [(owner.member, sizes[k], answers.get(k)) for k, owner in enumerate(owners)]
    pairs = joined(policy, Tuple((INT64, element)), parts)
    sink = output.range if _is_all_distributed(output.range) else scratch_like(policy, element, positions)
    _scatter(policy, ranges.mapped(pairs, field(1)), ranges.mapped(pairs, field(0)), sink)
    if sink is not output.range:
        primitives.copy(policy, sink, output.range)
    return output.result()
