"""Stable sorted copies by keys of any width, through the parallel quicksort of plain numbers.

Each field of a key is cut down to the bits in which the keys differ. As many of those as fit are packed into one number
with the element's position, which keeps ties in order. Of wider keys the highest bits are packed, and the
few elements that then tie are sorted afterwards. If many tie, it takes several rounds, from the lowest bits up.
"""

from typing import Any

import numpy as np

from ...compiler import machine
from ...compiler.types import BOOL, INT64, NONE, PY_INT, UINT64, Instance, Tuple, scalars
from ...execution.executor import Executor
from ...operands import analysis, ranges
from ...operands.capture import Captured, may_write
from ...operands.closures import closure, tabulated
from ...operands.order import (
    Order,
    OrderOfField,
    has_comparison,
    key_of,
    make_order,
    radix_bytes,
    scalar_bits,
    scalars_of,
)
from ...operands.ranges import Range
from ...primitives import basic, key_codes, sorting, workspace
from ...primitives.basic import Folding
from ...support.sizes import divide_up
from . import quicksort

_WIDEST_FOR_RADIX = 2
_MOST_CACHED = 1 << 22
"""With more elements, gathering them at the end costs as much as two passes of a radix sort."""
_LONGEST_TIE, _PIECE = 32, 1 << 14


def _digit(cuts: Any, fields: Any) -> Any:
    least, right, mask, left = cuts[-1]
    piece = machine.shift_left(machine.shift_right(scalar_bits(fields[-1]) - least, right) & mask, left)
    return piece if len(fields) == 1 else piece | _digit(cuts[:-1], fields[:-1])


def _packed(keys: Any, earlier: Any, cuts: Any, flipped: Any, i: Any) -> Any:
    key = keys.load(i if earlier is None else earlier.load(i))
    return (_digit(cuts, scalars_of(key)) ^ flipped) | np.uint64(i)


def _position(earlier: Any, mask: int, packed: Any) -> Any:
    position = np.int64(packed) & mask
    return position if earlier is None else earlier.load(position)


def _without_position(above: int, packed: Any) -> Any:
    return machine.shift_right(packed, np.uint64(above))


def _settle_ties(source: Any, order: Any, packed: Any, settled: Any, size: int, above: int, piece: Any) -> Any:
    """Store the positions of the ties that start in a piece, in order. Return whether one is too long for that."""
    mask, first = machine.shift_left(1, above) - 1, int(piece) * _PIECE
    start = first
    while 0 < start < min(first + _PIECE, size) and not (packed.load(start) ^ packed.load(start - 1)) >> above:
        start += 1
    for i in range(start, size):
        number, at = packed.load(i), i
        if (number ^ packed.load(start)) >> above:
            start = i
        if start >= first + _PIECE or i - start == _LONGEST_TIE:
            return np.bool_(start < first + _PIECE)
        position = np.int64(number) & mask
        while at > start and order.before(source.load(position), source.load(settled.load(at - 1))):
            settled.store(at, settled.load(at - 1))
            at -= 1
        settled.store(at, position)
    return np.bool_(False)


def _descends(order: Instance) -> bool:
    return _descends(order.field("key")) if order.cls is OrderOfField else bool(order.field("reverse").value)


def suits(source: Range, order: Captured) -> bool:
    """Keys are worked out several times, so that must be quick and have no effects."""
    assert isinstance(order.type, Instance)
    if order.type.cls not in (Order, OrderOfField) or has_comparison(order):
        return False
    keys = ranges.mapped(source, closure(key_of, order))
    if may_write(keys.type) or analysis.effects_of(analysis.load, keys.type, PY_INT).loops:
        return False
    return sum(each.dtype.itemsize for each in scalars(keys.element)) > _WIDEST_FOR_RADIX


def _cuts(fields: list[tuple[int, int, int]], low: int, count: int, above: int) -> Captured:
    """Return how to take `count` bits of a key from bit `low` up, and put them `above` the position."""
    words: list[int] = []
    start = 0
    for least, shift, width in reversed(fields):
        first, stop = max(start, low), min(start + width, low + count)
        piece = (shift + first - start, (1 << stop - first) - 1, above + first - low) if first < stop else (0, 0, 0)
        words[:0] = least, *piece
        start += width
    return Captured(Tuple((Tuple((UINT64,) * 4),) * len(fields)), words)


def sort_into(policy: Executor, source: Range, sink: Range, order: Captured) -> Any:
    """Return NotImplemented where the keys turn out to suit a radix sort better."""
    assert isinstance(order.type, Instance)
    source, size = workspace.within_reach(policy, source.flat(), sink), source.size
    keys = ranges.mapped(source, closure(key_of, order))
    fields, above = key_codes.varying_bits(policy, keys), (size - 1).bit_length()
    width, room, has_radix = sum(each[2] for each in fields), 64 - above, radix_bytes(keys.element) is not None
    by_radix = quicksort.loses_to_radix(size)
    if has_radix and (by_radix or (width <= 8 * _WIDEST_FOR_RADIX and size > _MOST_CACHED)):
        return NotImplemented
    numbers, flipped = np.empty(size, np.uint64), Captured(UINT64, [_descends(order.type) * (2**64 - (1 << above))])
    packed = ranges.as_output(numbers)

    def sorted_by_bits(low: int, earlier: Any) -> Range:
        basic.for_each(
            policy, tabulated(size, _packed, keys, earlier, _cuts(fields, low, room, above), flipped), packed
        )
        if by_radix:  # It is stable, so it can leave out the positions.
            sorting.sort(policy, packed, make_order(closure(_without_position, above)))
        else:
            quicksort.sort_pieces(policy, numbers, np.array([0]), np.array([size]), False)
        return ranges.mapped(packed, closure(_position, earlier, (1 << above) - 1))

    positions = sorted_by_bits(max(width - room, 0), NONE)
    if width > room:
        positions, too_long = (
            workspace.scratch(policy, INT64, size),
            workspace.scratch(policy, BOOL, divide_up(size, _PIECE)),
        )
        basic.for_each(
            policy, tabulated(too_long.size, _settle_ties, source, order, packed, positions, size, above), too_long
        )
        if basic.reduce(policy, too_long, Folding(policy, BOOL, max)):
            if has_radix:
                return NotImplemented
            for low in range(0, width, room):
                positions = sorted_by_bits(low, workspace.scratch_copy(policy, positions) if low else NONE)
    return basic.for_each(policy, ranges.mapped(positions, closure(analysis.load, source)), sink)
