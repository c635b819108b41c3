"""Gives each piece of a range, or of a job, to the member that works on it, as plain leaves within its reach.

A streamed array is cut as the pieces are. A view over rows, such as a stencil, gets the rows that its piece reads, and
a permutation gets the elements that its indices name. Any other distributed array is collected.
"""

import math
from collections.abc import Collection, Sequence
from typing import Any

from ..policies.calls.policy import seq
from ..policies.compiler.types import PY_INT, Instance, Memory, Progression, Static, Stream, Type, is_element
from ..policies.execution.executor import Executor
from ..policies.memory.buffer import Buffer, dense_strides
from ..policies.operands.analysis import element_of
from ..policies.operands.nodes import Permuted
from ..policies.operands.ranges import Range
from ..policies.operands.row_nodes import has_long_rows
from ..policies.operands.shaped import coordinates_in, unflattened
from ..policies.operands.slots import Slot, slots_of
from ..policies.operands.windows import Windows
from ..policies.primitives import workspace
from ..policies.support.errors import DistributedOperandError
from .cutting import OverRows, cut, guides_in, is_rows, leaf_count, members_of, over_rows, segments_of
from .ghosts import tables_with_ghosts
from .moving import Traffic, collected
from .operands import with_leaves
from .spread import Part, Spread
from .team import Piece, Team, team_of

_Local = tuple[Any, dict[int, list[Any]]]
"""A type, and its leaves for each piece of this process."""


class Placement:
    """`reads` are the leaves whose contents are needed, which by default are all, and `writes` those to send back."""

    def __init__(
        self,
        team: Team,
        kind: Type,
        leaves: list[Any],
        pieces: Sequence[Piece],
        strict: bool,
        reads: Collection[int] | None = None,
        writes: Collection[int] = (),
    ) -> None:
        self._team, self.given, self._strict, self._pieces = team, leaves, strict, pieces
        self._reads, self._writes = range(len(leaves)) if reads is None else reads, writes
        for slot in slots_of(kind) if writes else ():
            if slot.position in writes and not slot.captured and not can_be_written(kind, slot, leaves[slot.position]):
                raise DistributedOperandError(leaves[slot.position].label, team)
        self.traffic = Traffic(team)
        self.type, self.leaves = self._streamed(kind, 0, pieces)
        self.traffic.fetch()

    def ranges(self) -> dict[int, Range]:
        return _ranges((self.type, self.leaves), self._pieces)

    def _own(self, pieces: Sequence[Piece]) -> list[int]:
        return [number for number, piece in enumerate(pieces) if piece.member in self._team.policies]

    def _whole(self, kind: Type, first: int, pieces: Sequence[Piece]) -> _Local:
        return kind, dict.fromkeys(self._own(pieces), self._whole_but(kind, first, range(0)))

    def _whole_but(self, kind: Type, first: int, spared: range) -> list[Any]:
        leaves = self.given[first : first + leaf_count(kind)]
        for slot in slots_of(kind):
            if slot.position not in spared and isinstance(leaf := leaves[slot.position], Spread):
                leaves[slot.position] = _collected_as(slot.type, leaf, self._strict)
                self.traffic.is_repeatable = False
        return leaves

    def _streamed(self, kind: Any, first: int, pieces: Sequence[Piece]) -> _Local:
        if isinstance(kind, Stream):
            found = self.traffic.near(self.given[first], pieces, first in self._reads, first in self._writes)
            return kind, {number: [buffer] for number, buffer in found.items()}
        if isinstance(kind, Progression):
            return kind, {k: [self.given[first][pieces[k].start : pieces[k].stop]] for k in self._own(pieces)}
        if not slots_of(kind) or not members_of(kind):
            return self._whole(kind, first, pieces)
        leaves = self.given[first : first + leaf_count(kind)]
        if (view := over_rows(kind, leaves)) is not None and _can_be_cut_into_blocks(view, leaves):
            return self._over_rows(kind, first, view, pieces)
        if is_rows(kind) and isinstance(leaves[0], Spread):
            return self._rows(kind, first, pieces)
        if getattr(kind, "cls", None) is Permuted and (local := self._permuted(kind, first, pieces)) is not None:
            return local
        items, joined = [], {number: list[Any]() for number in self._own(pieces)}
        for item, start, is_streamed in members_of(kind):
            item, parts = (self._streamed if is_streamed else self._whole)(item, first + start, pieces)
            items.append(item)
            for number, part in parts.items():
                joined[number] += part
        return kind if tuple(items) == kind.items else kind.with_items(tuple(items)), joined

    def _over_rows(self, kind: Instance, first: int, view: OverRows, pieces: Sequence[Piece]) -> _Local:
        """To a piece, the block of rows that it reads is the whole base. It is cut off only where the base ends."""
        leaves = self._whole_but(kind, first, view.base)
        positions, rows, *row_shape = leaves[view.coordinates.start : view.coordinates.stop]
        width, blocks, lows = math.prod(row_shape), [], []
        base_rows = rows if view.extent is None else leaves[view.extent]
        for member, start, stop in pieces:
            span = _rows_under(positions[start:stop], width)
            low, high = (span.start - view.before, span.stop + view.after) if span else (0, 0)
            low, high = (low, high) if view.wraps else (max(low, 0), min(high, base_rows))
            blocks.append(Piece(member, low * view.base_width, high * view.base_width))
            lows.append((low, high - low))
        base_type, bases = self._streamed(view.base_type, first + view.base.start, blocks)
        found = {}
        for number, base in bases.items():
            (low, count), own = lows[number], positions[pieces[number].start : pieces[number].stop]
            local = found[number] = list(leaves)
            local[view.coordinates.start] = _shifted(own, low * width)
            local[view.coordinates.start + 1] = max(count - (base_rows - rows), 0)
            if view.extent is not None:
                local[view.extent] = count
            local[view.base.start : view.base.stop] = base
        return _with_base(kind, base_type), found

    def _rows(self, kind: Any, first: int, pieces: Sequence[Piece]) -> _Local:
        (array, positions), rank = self.given[first : first + 2], kind.field("rank").value
        lines = math.prod(array.shape[1:-rank])
        spans = [_rows_under(positions[start:stop], lines) for _, start, stop in pieces]
        blocks = [
            Piece(each.member, span.start * array.width, span.stop * array.width)
            for each, span in zip(pieces, spans, strict=True)
        ]
        found: dict[int, list[Any]] = {}
        for k, block in self.traffic.near(array, blocks, first in self._reads, first in self._writes).items():
            own = _shifted(positions[pieces[k].start : pieces[k].stop], spans[k].start * lines)
            found[k] = [unflattened(block, (len(spans[k]), *array.shape[1:])), own]
        # A kernel is much faster for knowing that the numbers of a row are adjacent.
        if all(block.is_dense for block, _ in found.values()):
            strides = dense_strides(array.shape, array.dtype.itemsize)
            known = kind.field("array").known or (None,) * (2 * len(strides))
            count = len(strides) if None not in known[1 : len(strides)] else 1
            if all(block.strides[-count:] == strides[-count:] for block, _ in found.values()):
                kind = _with_field(kind, "array", kind.field("array").knowing((*known[:-count], *strides[-count:])))
        return kind, found

    def _permuted(self, kind: Instance, first: int, pieces: Sequence[Piece]) -> _Local | None:
        team, (base_type, _, indices_type), count = self._team, kind.items, leaf_count(kind.items[0])
        *base, size = self.given[first : first + count + 1]
        guides = list(guides_in(base_type, base))
        if not guides or not size or has_long_rows(base_type) or not is_element(element := element_of(base_type)):
            return None
        owners = list(cut(team, size, guides))
        owners += [
            Piece(member, size, size) for member in sorted({*range(team.size)} - {each.member for each in owners})
        ]
        indices, held = (
            self._streamed(indices_type, first + count + 1, pieces),
            self._streamed(base_type, first, owners),
        )
        self.traffic.fetch()
        self.traffic.is_repeatable = False
        wanted: dict[int, list[Range]] = {}
        for number, part in _ranges(indices, pieces).items():
            wanted.setdefault(pieces[number].member, []).append(part)
        tables = tables_with_ghosts(team, element, owners, _ranges(held, owners), wanted)
        leaves = {k: [*tables[pieces[k].member].leaves, size, *own] for k, own in indices[1].items()}
        return Permuted.of(next(iter(tables.values())).type, PY_INT, indices[0]), leaves


def can_be_written(kind: Type, slot: Slot, array: Buffer) -> bool:
    """Whether each piece of a range writes a stretch of this array that no other piece does."""
    if slot.streamed:
        return isinstance(array, Spread) or len(array.shape) == 1
    return isinstance(array, Spread) and _rank_of_rows(kind, slot.position) == len(array.shape) - 1


def _rank_of_rows(kind: Any, position: int) -> int | None:
    """Return that of the streamed rows whose array is at a position, if there are any."""
    if is_rows(kind):
        return kind.field("rank").value
    inside = ((item, position - first) for item, first, is_streamed in members_of(kind) if is_streamed)
    return next((_rank_of_rows(item, at) for item, at in inside if 0 <= at < leaf_count(item)), None)


def _rows_under(positions: range, width: int) -> range:
    ends = (positions[0], positions[-1]) if positions else ()
    return range(min(ends) // width, max(ends) // width + 1) if ends else range(0)


def _shifted(positions: range, distance: int) -> range:
    return range(positions.start - distance, positions.stop - distance, positions.step)


def _ranges(local: _Local, pieces: Sequence[Piece]) -> dict[int, Range]:
    return {k: Range(local[0], leaves, pieces[k].size, (pieces[k].size,), None) for k, leaves in local[1].items()}


def _collected_as(kind: Type, spread: Spread, strict: bool) -> Buffer:
    return collected(spread, strict).flat() if isinstance(kind, Stream) else collected(spread, strict)


def _can_be_cut_into_blocks(view: OverRows, leaves: list[Any]) -> bool:
    """Only arrays can be made to wrap round."""
    base = leaves[view.base.start : view.base.stop]
    is_arrays = all(isinstance(slot.type, Stream) for slot in slots_of(view.base_type) if slot.streamed)
    return (
        view.base_width > 0
        and (not view.wraps or (is_arrays and not _has_own_tables(view.base_type)))
        and any(isinstance(leaf, Buffer) for leaf in base)
    )


def _has_own_tables(kind: Type) -> bool:
    return any(not (slot.streamed or slot.captured) for slot in slots_of(kind))


def _with_field(kind: Instance, name: str, item: Type) -> Instance:
    return kind.with_items(tuple(item if each == name else kind.field(each) for each in kind.cls.field_names))


def _with_base(kind: Instance, base: Type) -> Instance:
    if kind.cls is not Windows:
        return _with_field(kind, "base", base)
    grid = _with_field(kind.field("grid"), "base", base)
    # A conformed base is handed its coordinates, which here would be those within the block.
    return _with_field(kind, "grid", _with_field(grid, "is_conformed", Static(False)) if coordinates_in(base) else grid)


def whole(policy: Executor, operand: Range) -> Range:
    """Return a range of which every member needs all, such as a pattern."""
    plain: Range = with_leaves(
        operand,
        lambda slot, leaf: _collected_as(slot.type, leaf, policy._is_strict) if isinstance(leaf, Spread) else leaf,
    )
    plain.home = None
    return plain


def brought(policy: Executor, source: Range, pieces: Sequence[Piece]) -> dict[int, Range]:
    """Return each piece of this process as a plain range, to be read by its member."""
    return Placement(team_of(policy), source.type, source.leaves, pieces, policy._is_strict).ranges()


def opened(policy: Executor, sink: Range, pieces: Sequence[Piece], *, is_read: bool) -> Placement:
    """Return the placement of a range that is to be written, and then sent back."""
    arrays = [slot.position for slot in slots_of(sink.type) if not slot.captured and isinstance(slot.type, Memory)]
    reads = None if is_read or not workspace.is_plain(sink.type) else ()
    return Placement(team_of(policy), sink.type, sink.leaves, pieces, policy._is_strict, reads, arrays)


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
            writable=True,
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
