"""Cuts a range into pieces, each of which one member works on.

A *guide* is a `Spread` that says who owns each position of a range: one of its arrays or, for a view over rows of an
array, such as a stencil, one with no buffers that is worked out from that array's.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..policies.compiler.types import NONE, Composite, Instance, Stream, Tuple, Type
from ..policies.execution.executor import Executor
from ..policies.operands.ranges import Range
from ..policies.operands.row_nodes import Rows
from ..policies.operands.shaped import Stretched
from ..policies.operands.slots import leaves_of_field, part_offsets
from ..policies.operands.windows import Windows
from ..policies.support.caches import remembered
from ..policies.support.sizes import divide_up
from .spread import Part, Spread, even_sizes
from .team import Piece, Team, team_of


@remembered
def leaf_count(kind: Type) -> int:
    return len(part_offsets(kind)) - 1


@remembered
def members_of(kind: Type) -> tuple[tuple[Type, int, bool], ...]:
    """Return each item's type and first leaf, and whether it is streamed if the whole is."""
    if not isinstance(kind, Composite):
        return ()
    starts = itertools.accumulate(map(leaf_count, kind.items), initial=0)
    names = kind.cls.field_names if isinstance(kind, Instance) else [None] * len(kind.items)
    streamed = [isinstance(kind, Tuple) or (name is not None and name in kind.cls.streamed) for name in names]  # type: ignore[attr-defined]
    return tuple(zip(kind.items, starts, streamed, strict=False))


class OverRows(NamedTuple):
    """A view whose row i reads rows i - `before` to i + `after` of a base. The ranges are of the view's leaves."""

    coordinates: range
    """Its flat positions, and then its shape."""
    base: range
    base_type: Type
    base_width: int
    """The elements in a row of the base."""
    before: int = 0
    after: int = 0
    extent: int | None = None
    """The leaf that has the number of the base's rows, if one does."""
    wraps: bool = False


def over_rows(kind: Any, leaves: Sequence[Any]) -> OverRows | None:
    cls = getattr(kind, "cls", None)
    if cls is Windows:
        grid, first = kind.field("grid"), leaves_of_field(kind, "grid").start
        base, shape = (
            range(first + (at := leaves_of_field(grid, name)).start, first + at.stop) for name in ("base", "shape")
        )
        if not shape:
            return None
        radius, mode = grid.field("radius").items[0].value, grid.field("mode")
        before, after = (0, 2 * radius) if mode is NONE else (radius, radius)
        width = math.prod(leaves[shape.start + 1 : shape.stop])
        centres = leaves_of_field(kind, "centres")
        return OverRows(centres, base, grid.field("base"), width, before, after, shape.start, mode.value == "wrap")
    if cls is Stretched and (steps := leaves_of_field(kind, "steps")) and leaves[steps.start]:
        coordinates, base = (leaves_of_field(kind, name) for name in ("coordinates", "base"))
        return OverRows(coordinates, base, kind.field("base"), leaves[steps.start])
    return None


def is_rows(kind: Type) -> bool:
    return isinstance(kind, Instance) and issubclass(kind.cls, Rows)


def guides_in(kind: Any, leaves: Sequence[Any]) -> Iterator[Spread]:
    """The first says who works on each position. The others only add cuts."""
    if isinstance(kind, Stream):
        if isinstance(leaves[0], Spread):
            yield leaves[0]
    elif is_rows(kind):
        if isinstance(array := leaves[0], Spread):
            lines = math.prod(array.shape[1 : -kind.field("rank").value])
            parts = [Part(part.member, part.rows * lines, None) for part in array.parts]
            yield Spread(array.team, parts, array.dtype, label=array.label).sliced(leaves[1])
    elif (view := over_rows(kind, leaves)) is not None:
        yield from _guides_over(view, leaves)
    else:
        for item, first, is_streamed in members_of(kind):
            if is_streamed:
                yield from guides_in(item, leaves[first : first + leaf_count(item)])


def _guides_over(view: OverRows, leaves: Sequence[Any]) -> Iterator[Spread]:
    base = next(guides_in(view.base_type, leaves[view.base.start : view.base.stop]), None)
    positions, rows, *row_shape = leaves[view.coordinates.start : view.coordinates.stop]
    if base is None or not view.base_width:
        return
    owners, radius = tuple([part.member for part in base.parts]), (view.before + view.after) // 2
    # Cutting off the rows that reach into a neighbour lets all the others be read where they are.
    for margin in {0: None, radius: None}:
        parts = _parts_over(
            owners, tuple(base.starts), view.base_width, radius - view.before, margin, rows, math.prod(row_shape)
        )
        yield Spread(base.team, parts, base.dtype, label=base.label).sliced(positions)


@functools.lru_cache(maxsize=64)
def _parts_over(
    owners: tuple[int, ...], starts: tuple[int, ...], base_width: int, shift: int, margin: int, rows: int, width: int
) -> list[Part]:
    parts = []
    for member, pair in zip(owners, itertools.pairwise(divide_up(each, base_width) for each in starts), strict=True):
        low, high = pair
        edges = (low, low + margin, high - margin, high) if margin and high - low > 2 * margin else pair
        clipped = [min(max(edge - shift, 0), rows) for edge in edges]
        parts += [Part(member, (stop - start) * width, None) for start, stop in itertools.pairwise(clipped)]
    return parts


def guides_of(operand: Range) -> list[Spread]:
    return list(guides_in(operand.type, operand.leaves))


def cut(team: Team, size: int, guides: Sequence[Spread]) -> Sequence[Piece]:
    """Cut wherever any guide is cut. The first one's owners do the work. No piece is empty."""
    if not guides:
        return [piece for piece in one_each(even_sizes(size, team.size)) if piece.size]
    return _cut(tuple([part.member for part in guides[0].parts]), *dict.fromkeys(tuple(each.starts) for each in guides))


@functools.lru_cache(maxsize=64)
def _cut(owners: tuple[int, ...], *starts: tuple[int, ...]) -> tuple[Piece, ...]:
    pieces, index = [], 0
    for start, stop in itertools.pairwise(sorted(set().union(*starts))):
        while starts[0][index + 1] <= start:
            index += 1
        pieces.append(Piece(owners[index], start, stop))
    return tuple(pieces)


def one_each(sizes: Sequence[int]) -> list[Piece]:
    """Return a piece for each member, in their order. Some may be empty."""
    stops = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [Piece(member, start, stop) for member, (start, stop) in enumerate(stops)]


def pieces_of(policy: Executor, operand: Range) -> Sequence[Piece]:
    return cut(team_of(policy), operand.size, guides_of(operand))


def segments_of(policy: Executor, operand: Range) -> Sequence[Piece]:
    """Cut only where the first array is cut."""
    return cut(team_of(policy), operand.size, guides_of(operand)[:1])


def rows_of(policy: Executor, operand: Range, *, in_any_order: bool = False) -> list[Piece]:
    """Cut the first axis so that members have the rows that they own, if that can be done.

    There is a piece for each member, in their order, unless they may be `in_any_order`.
    """
    guide, rows = next(guides_in(operand.type, operand.leaves), None), operand.shape[0]
    if guide is None:
        return one_each(even_sizes(rows, team_of(policy).size))
    if not in_any_order:
        return one_each(guide.rows_for(operand.shape))
    starts = itertools.pairwise(divide_up(each, operand.size // rows) for each in guide.starts)
    return [Piece(part.member, *pair) for part, pair in zip(guide.parts, starts, strict=True)]
