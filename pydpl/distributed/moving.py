"""Brings the stretches of one array that pieces need to the members that work on them, and sends written ones back."""

import bisect
import functools
import itertools
from collections.abc import Sequence

from ..policies.memory import ordering
from ..policies.memory.buffer import Buffer
from ..policies.memory.copies import deliver
from ..policies.memory.place import HOST, Place
from ..policies.memory.pool import allocate
from ..policies.support.errors import AccessError
from .spread import Spread
from .team import Piece, Team
from .transport import Move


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
    for part, target in zip(spread.parts, cut_like(whole, spread), strict=True):
        receivers = transport.own_members[:1] if part.buffer is None else transport.processes
        moves += [
            Move(part.member, part.buffer, receiver, target if receiver in transport.own_members else None)
            for receiver in (receivers if target.size else ())
        ]
    transport.move(moves)
    whole.writable = spread.writable
    return whole


def cut_like(whole: Buffer, spread: Spread) -> list[Buffer]:
    rows = itertools.accumulate((part.rows for part in spread.parts), initial=0)
    return [whole.sliced(range(*pair)) for pair in itertools.pairwise(rows)]


def packed(spread: Spread) -> Spread:
    """Return a flat copy, each part of which is where the original is."""

    def pack(buffer: Buffer) -> Buffer:
        deliver(buffer, copy := allocate(buffer.place, (buffer.size,), buffer.dtype, buffer.kind))
        return copy

    return spread.flattened(pack)


@functools.lru_cache(maxsize=64)
def _concerning(
    rank: int, owners: tuple[int, ...], starts: tuple[int, ...], pieces: tuple[Piece, ...]
) -> tuple[list[int], bool]:
    """Return the pieces that a rank works on or holds elements of, and whether any rank needs a stand-in."""
    numbers, has_moves, size = [], False, starts[-1]
    for number, (member, start, stop) in enumerate(pieces):
        holders = []
        while start < stop:
            holders.append(owners[index := bisect.bisect_right(starts, start % size) - 1])
            start += starts[index + 1] - start % size
        has_moves |= holders not in ([], [member])
        numbers += [number] * (member == rank or rank in holders)
    return numbers, has_moves


class Traffic:
    """The moves of some arrays' stretches. A stretch that is out of a member's reach has a stand-in there."""

    def __init__(self, team: Team) -> None:
        self._team = team
        self.is_repeatable = True
        """Whether every copy that the pieces read is filled by `fetch`."""
        self._fetched: list[list[Move]] = []
        self._outward: list[Move] | None = None
        self._homeward: list[Move] | None = None
        self._unpackings: list[tuple[Spread, Spread]] = []
        self._plain_outputs: list[tuple[Buffer, Sequence[Piece]]] = []

    def near(self, array: Buffer, pieces: Sequence[Piece], is_read: bool, is_written: bool) -> dict[int, Buffer]:
        """Return the flat stretch for each piece of this process. A piece may wrap round the array's ends."""
        team = self._team
        if not isinstance(array, Spread):
            if is_written and team.transport.spans_processes:
                self._plain_outputs.append((array, pieces))
            views = {k: _stretch(array, piece) for k, piece in enumerate(pieces) if piece.member in team.policies}
            self.is_repeatable &= all(each.owner is array.owner for each in views.values())
            return views
        if array.width > 1 and any(piece.start % array.width or piece.stop % array.width for piece in pieces):
            original, array, self.is_repeatable = array, packed(array), False
            self._unpackings += [(array, original)] * is_written
        numbers: Sequence[int] = range(len(pieces))
        has_moves, found, moves = False, {}, list[Move]()
        if team.transport.spans_processes:
            owners = tuple([part.member for part in array.parts])
            numbers, has_moves = _concerning(team.transport.own_members[0], owners, tuple(array.starts), tuple(pieces))
        for number in numbers:
            if (buffer := self._near(array, pieces[number], moves)) is not None:
                found[number] = buffer
        if is_read and (has_moves or moves):
            self._outward = (self._outward or []) + moves
        if is_written and (has_moves or moves):
            self._homeward = (self._homeward or []) + [move.backwards() for move in moves]
        return found

    def _near(self, spread: Spread, piece: Piece, moves: list[Move]) -> Buffer | None:
        parts = list(spread.within(piece.start, piece.stop))
        if len(parts) == 1 and self._team.reaches(piece.member, parts[0]):
            return parts[0].buffer and parts[0].buffer.flat()
        policy, stand_in, start = self._team.policies.get(piece.member), None, 0
        if policy is not None:
            stand_in = allocate(policy._queue.place, (piece.size,), spread.dtype).labelled(spread.label)
        for part in parts:
            target = stand_in and stand_in.sliced(range(start, start + part.rows * spread.width))
            moves.append(Move(part.member, part.buffer, piece.member, target))
            start += part.rows * spread.width
        return stand_in

    def fetch(self) -> None:
        """Fill the stand-ins that have been asked for since the last time."""
        if self._outward is not None:
            moves, self._outward = self._outward, None
            self._fetched.append(moves)
            self._team.transport.move(moves)

    def fetch_again(self) -> None:
        for moves in self._fetched:
            self._team.transport.move(moves)

    @property
    def has_fetched(self) -> bool:
        return bool(self._fetched)

    @property
    def has_to_send_back(self) -> bool:
        return self._homeward is not None or bool(self._unpackings or self._plain_outputs)

    def send_back(self) -> None:
        transport = self._team.transport
        if self._homeward is not None:
            transport.move(self._homeward)
        for copy, original in self._unpackings:
            for pair in zip(copy.held(), original.held(), strict=True):
                deliver(*pair)
        if self._plain_outputs:
            transport.move([move for each in self._plain_outputs for move in self._to_every_rank(*each)])

    def _to_every_rank(self, array: Buffer, pieces: Sequence[Piece]) -> list[Move]:
        """Each rank has its own copy of a plain output, and has written only its own pieces of it."""
        transport, moves = self._team.transport, list[Move]()
        (rank,) = transport.own_members
        for member, start, stop in pieces:
            part = array.sliced(range(start, stop))
            if member == rank:
                moves += [Move(rank, part, other, None) for other in transport.processes if other != rank]
            else:
                moves.append(Move(member, None, rank, part))
        return moves


def _stretch(array: Buffer, piece: Piece) -> Buffer:
    """Return a view of a plain array, or a copy if it has several strides or the piece wraps, and so is only read."""
    _, start, stop = piece
    if len(array.shape) == 1 and start >= 0 and stop <= array.size:
        return array.sliced(range(start, stop))
    boxes: list[Buffer] = []
    while start < stop:
        first = start % array.size
        boxes += array.boxes(first, end := min(array.size, first + stop - start))
        start += end - first
    return boxes[0].flat() if len(boxes) == 1 else _joined(array.place, array, boxes)


def _joined(place: Place, like: Buffer, boxes: list[Buffer]) -> Buffer:
    ordering.wait_for_access(like, writing=False)
    copy, start = allocate(place, (sum(box.size for box in boxes),), like.dtype, like.kind).labelled(like.label), 0
    for box in boxes:
        deliver(box, copy.sliced(range(start, start := start + box.size)))
    return copy
