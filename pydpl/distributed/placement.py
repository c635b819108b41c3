"""Cuts operands into pieces, and brings each piece to the member that works on it."""

import itertools
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from ..policies.calls.policy import seq
from ..policies.compiler.types import Type
from ..policies.execution.executor import Executor
from ..policies.memory.buffer import Buffer
from ..policies.memory.place import HOST
from ..policies.memory.pool import allocate
from ..policies.operands.ranges import Range
from ..policies.operands.slots import Slot, slots_of
from ..policies.primitives import workspace
from ..policies.support.errors import AccessError
from .operands import streamed_spreads, with_leaves
from .spread import Part, Spread, even_sizes
from .team import Piece, Team, team_of
from .transport import Move


def cut(team: Team, size: int, spreads: Sequence[Spread]) -> list[Piece]:
    """Cut wherever any array is cut. The first array's owners do the work. No piece is empty."""
    if not spreads:
        stops = itertools.pairwise(itertools.accumulate(even_sizes(size, team.size), initial=0))
        return [Piece(member, start, stop) for member, (start, stop) in enumerate(stops) if start < stop]
    cuts = sorted({start for spread in spreads for start in spread.starts})
    return [Piece(next(spreads[0].within(start, stop)).member, start, stop) for start, stop in itertools.pairwise(cuts)]


def pieces_of(policy: Executor, operand: Range) -> list[Piece]:
    return cut(team_of(policy), operand.size, streamed_spreads(operand))


def segments_of(policy: Executor, operand: Range) -> list[Piece]:
    """Cut only where the first array is cut."""
    return cut(team_of(policy), operand.size, streamed_spreads(operand)[:1])


def collected(spread: Spread, strict: bool = False) -> Buffer:
    """Return a copy of the whole array, in the host memory of every process."""
    if strict:
        raise AccessError(
            f"{spread.label} is distributed, and this call needs all of it in one place, the host. "
            "Collect it with np.asarray, or leave out `.strict` to have that done."
        )
    transport = spread.team.transport
    whole = allocate(HOST, spread.shape, spread.dtype)
    whole.label, moves = spread.label, []
    for start, part in zip(spread.starts, spread.parts, strict=False):
        target = whole.sliced(range(start, start + part.size))
        receivers = transport.own_members[:1] if part.buffer is None else transport.processes
        moves += [
            Move(part.member, part.buffer, receiver, target if receiver in transport.own_members else None)
            for receiver in (receivers if part.size else ())
        ]
    transport.move(moves)
    whole.writable = spread.writable
    return whole


def whole(policy: Executor, operand: Range) -> Range:
    """Return a range of which every member needs all, such as a pattern."""
    plain: Range = with_leaves(
        operand, lambda _, leaf: collected(leaf, policy._is_strict) if isinstance(leaf, Spread) else leaf
    )
    plain.home = None
    return plain


def with_tables_collected(slots: Iterable[Slot], leaves: list[Any], strict: bool) -> list[Any]:
    """Any element of an array that is not streamed may be wanted anywhere."""
    leaves = list(leaves)
    for slot in slots:
        if not slot.streamed and isinstance(leaf := leaves[slot.position], Spread):
            leaves[slot.position] = collected(leaf, strict)
    return leaves


class Placement:
    """The leaves of each piece of this process. Parts that are out of a member's reach have a stand-in there."""

    def __init__(self, team: Team, slots: Iterable[Slot], leaves: list[Any], pieces: Sequence[Piece]) -> None:
        self._team = team
        self._moves: dict[int, list[Move]] = {}
        self.leaves = {number: list(leaves) for number, piece in enumerate(pieces) if piece.member in team.policies}
        for slot in slots:
            for number, piece in enumerate(pieces if slot.streamed else ()):
                leaf = leaves[slot.position]
                if isinstance(leaf, Spread):
                    leaf = self._near(slot.position, leaf, piece)
                elif isinstance(leaf, range):
                    leaf = leaf[piece.start : piece.stop]
                else:
                    leaf = leaf.sliced(range(piece.start, piece.stop))
                if number in self.leaves:
                    self.leaves[number][slot.position] = leaf

    def _near(self, position: int, spread: Spread, piece: Piece) -> Buffer | None:
        parts = list(spread.within(piece.start, piece.stop))
        if len(parts) == 1 and self._team.reaches(piece.member, parts[0]):
            return parts[0].buffer
        policy, stand_in, start = self._team.policies.get(piece.member), None, 0
        if policy is not None:
            stand_in = allocate(policy._queue.place, (piece.size,), spread.dtype).labelled(spread.label)
        for part in parts:
            target = stand_in and stand_in.sliced(range(start, start + part.size))
            self._moves.setdefault(position, []).append(Move(part.member, part.buffer, piece.member, target))
            start += part.size
        return stand_in

    def _moves_of(self, positions: Collection[int]) -> list[Move]:
        return [move for position, moves in self._moves.items() if position in positions for move in moves]

    def fetch(self, positions: Collection[int]) -> None:
        """Fill the stand-ins of these leaves."""
        if moves := self._moves_of(positions):
            self._team.transport.move(moves)

    def send_back(self, positions: Collection[int]) -> None:
        if moves := self._moves_of(positions):
            self._team.transport.move([move.backwards() for move in moves])


def brought(policy: Executor, source: Range, pieces: Sequence[Piece]) -> dict[int, Range]:
    """Return each piece of this process as a plain range, to be read by its member."""
    slots = slots_of(source.type)
    placement = Placement(
        team_of(policy), slots, with_tables_collected(slots, source.leaves, policy._is_strict), pieces
    )
    placement.fetch(range(len(source.leaves)))
    return {
        number: Range(source.type, leaves, pieces[number].size, (pieces[number].size,), None)
        for number, leaves in placement.leaves.items()
    }


def local_policy(policy: Executor, piece: Piece) -> Executor:
    return team_of(policy).local(piece.member, policy._is_strict)


def joined(policy: Executor, element: Type, parts: Sequence[tuple[int, int, Range | None]]) -> Range:
    """Lay scratch ranges end to end. Each comes with its member and size, and is None in other processes."""
    team, model = team_of(policy), workspace.scratch(seq, element, 0)
    leaves = [
        Spread(
            team,
            [Part(member, size, None if local is None else local.leaves[position]) for member, size, local in parts],
            leaf.dtype,
            True,
            "a partial result",
        )
        for position, leaf in enumerate(model.leaves)
    ]
    return Range(model.type, leaves, leaves[0].size, leaves[0].shape, leaves[0])


def scratch_like(policy: Executor, element: Type, like: Range, extra: int = 0) -> Range:
    """Return distributed scratch memory that is cut as `like` is, with `extra` more elements at the end."""
    team, parts = team_of(policy), []
    for member, start, stop in segments_of(policy, like) or [Piece(0, 0, 0)]:
        size = stop - start + (extra if stop == like.size else 0)
        is_own = member in team.policies
        parts.append((member, size, workspace.scratch(team.local(member), element, size) if is_own else None))
    return joined(policy, element, parts)
