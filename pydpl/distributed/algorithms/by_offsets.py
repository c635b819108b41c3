"""Segments by CSR offsets, which are called rows here. A row goes to the member that owns its first element.

A row that reaches further past a cut than a member's share is *long*. The whole team works on each of those, of which
there are fewer than members.
"""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...algorithms import extremes, folds, ragged
from ...algorithms.operands import Operand, folded_output, in_place
from ...policies import primitives
from ...policies.execution.executor import Executor
from ...policies.operands import ranges
from ...policies.operands.closures import closure
from ...policies.operands.order import lower_bound, make_order
from ...policies.operands.ranges import Range
from ...policies.primitives import workspace
from ...policies.support.sizes import divide_up
from ..cutting import segments_of
from ..operands import Arguments
from ..overlap import isolated
from ..placement import brought
from ..team import Piece, team_of
from . import ordering
from .locally import as_dtype, on_pieces
from .sampling import columns_of

_LEAST, _GREATEST = -(2**63), 2**63 - 1


class _Block(NamedTuple):
    """Neighbouring rows, and their elements."""

    rows: Piece
    elements: Piece


def _around(offsets: Any, count: int, ascending: Any, position: Any) -> Any:
    at = lower_bound(offsets, 0, count, ascending, position)
    return np.int64(at), offsets.load(max(at - 1, 0)), offsets.load(min(at, count - 1))


def _rows_from(policy: Executor, offsets: Range, positions: Sequence[int]) -> list[tuple[int, int, int]]:
    """Return, for each position, the number of the first offset that is not below it, the offset before, and itself."""
    team, pieces = team_of(policy), segments_of(policy, offsets)
    local, sought = brought(policy, offsets, pieces), ranges.as_input(np.array(positions))

    def look(k: int) -> list[list[int]]:
        found = ranges.mapped(sought, closure(_around, local[k], local[k].size, make_order()))
        return [column.tolist() for column in columns_of(Executor(team.local(pieces[k].member)._queue), found)]

    counts, befores, afters = np.array(team.shared("the rows at the cuts", team.each(pieces, look))).swapaxes(0, 1)
    last_below = len(pieces) - 1 - np.argmax(counts[::-1] > 0, axis=0)
    first_above = np.argmax(counts < np.array([each.size for each in pieces])[:, None], axis=0)
    each = range(len(positions))
    return list(
        zip(counts.sum(0).tolist(), befores[last_below, each].tolist(), afters[first_above, each].tolist(), strict=True)
    )


def _divided(
    policy: Executor, source: Range, offsets: Range, is_checked_later: bool
) -> tuple[list[_Block], list[_Block]]:
    """Return the blocks that members work on alone, and the long rows. Members check their own blocks' offsets."""
    owners, rows = segments_of(policy, source) or [Piece(0, 0, 0)], offsets.size - 1
    (_, _, first), *inner, (_, last, _) = _rows_from(
        policy, offsets, [_LEAST, *(each.start for each in owners[1:]), _GREATEST]
    )
    share, blocks, long_rows = divide_up(source.size, team_of(policy).size), list[_Block](), list[_Block]()
    row, start = 0, first
    for owner, (end_row, before, end) in zip(owners, [*inner, (rows, last, last)], strict=True):
        end_row, end = (rows, last) if end_row > rows else (end_row, end)
        if end_row <= row:
            continue
        if before < owner.stop < end:  # Apart from this last row, a block is read where it lies.
            spanning = _Block(Piece(owner.member, end_row - 1, end_row), Piece(owner.member, before, end))
            (long_rows if end - owner.stop > share else blocks).append(spanning)
            blocks += [_Block(Piece(owner.member, row, end_row - 1), Piece(owner.member, start, before))] * (
                row < end_row - 1
            )
        else:
            blocks.append(_Block(Piece(owner.member, row, end_row), Piece(owner.member, start, end)))
        row, start = end_row, end
    is_odd = any(not first <= each.elements.start <= each.elements.stop <= last for each in blocks + long_rows)
    if is_odd or first > last or ((long_rows or not is_checked_later) and not extremes.is_sorted(policy, offsets)):
        raise ValueError("`offsets` must ascend, but one is less than the one before it.")
    if first < 0 or last > source.size:
        raise ValueError("`offsets` must be from 0 to the length of `x`.")
    return blocks, long_rows


def _less(first: int, offset: Any) -> Any:
    return offset - first


def _on_blocks(policy: Executor, plain: Any, blocks: list[_Block], arguments: Arguments, written: Any = ()) -> None:
    rows, elements = [each.rows for each in blocks], [each.elements for each in blocks]
    offsets = [piece._replace(stop=piece.stop + 1) for piece in rows]
    cuts = {"x": elements, "offsets": offsets, "out": rows if plain is ragged.segmented_reduce else elements}

    def work(k: int, local: Executor, own: Arguments) -> None:
        plain(local, **own | {"offsets": ranges.mapped(own["offsets"], closure(_less, elements[k].start))})

    on_pieces(policy, rows, arguments, written, lambda name, _: (cuts[name], ()), work)


def _read(policy: Executor, offsets: Operand) -> Range:
    return ragged._offsets(policy, ranges.as_input(offsets, "offsets"))


def segmented_reduce(
    policy: Executor,
    x: Operand,
    offsets: Operand,
    op: Any = operator.add,
    init: Any = None,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    source, bounds = ranges.as_input(x), _read(policy, offsets)
    folding, output = folded_output(policy, source, op, init, dtype, out, (bounds.size - 1,), source)
    workspace.check_output(policy, folding.types.result, sink := output.range)
    blocks, long_rows = _divided(policy, source, bounds, True)
    fold = {"op": op, "init": init, "dtype": as_dtype(folding.types.result)}
    totals = [folds.reduce(policy, source[start:stop], **fold) for _, (_, start, stop) in long_rows]
    _on_blocks(policy, ragged.segmented_reduce, blocks, {"x": source, "offsets": bounds, "out": sink, **fold})
    for ((_, start, stop), _), total in zip(long_rows, totals, strict=True):
        primitives.fill(policy, sink[start:stop], total)
    return output.result()


def segmented_scan(
    policy: Executor,
    x: Operand,
    offsets: Operand,
    op: Any = operator.add,
    init: Any = None,
    dtype: Any = None,
    exclusive: bool = False,
    out: Any = None,
) -> Any:
    source, bounds = ranges.as_input(x), _read(policy, offsets)
    folding, output = folded_output(policy, source, op, init, dtype, out, (source.size,), source)
    workspace.check_output(policy, folding.types.result, sink := output.range)
    if exclusive:
        folding.start_from_identity("An exclusive scan")
    blocks, long_rows = _divided(policy, source, bounds, False)
    source = isolated(source, [sink]) if long_rows else source
    if out is None:
        spans = [each.elements for each in blocks + long_rows]
        low, high = min((each.start for each in spans), default=0), max((each.stop for each in spans), default=0)
        for outside in (slice(low), slice(high, None)):
            primitives.copy(policy, primitives.converted(source[outside], folding.types.result), sink[outside])
    fold = {"op": op, "init": init, "dtype": as_dtype(folding.types.result)}
    _on_blocks(
        policy,
        ragged.segmented_scan,
        blocks,
        {"x": source, "offsets": bounds, "exclusive": exclusive, "out": sink, **fold},
    )
    for _, (_, start, stop) in long_rows:
        primitives.scan(policy, source[start:stop], folding, sink[start:stop], exclusive=bool(exclusive))
    return output.result()


def segmented_sort(policy: Executor, x: Operand, offsets: Operand, **order: Any) -> None:
    data = in_place(x)
    workspace.check_output(policy, data.element, data)
    blocks, long_rows = _divided(policy, data, bounds := _read(policy, offsets), False)
    _on_blocks(policy, ragged.segmented_sort, blocks, {"x": data, "offsets": bounds, **order}, ("x",))
    for _, (_, start, stop) in long_rows:
        ordering.sort(policy, data[start:stop], **order)
