"""Packs the elements that pass a test into one table, and the others into a second, without a branch."""

import functools
from typing import Any

from ...compiler.builder import Builder, Intrinsic, index
from ...compiler.constants import literal
from ...compiler.ir import Constant, Operand, Value, size_of
from ...compiler.memory_access import cells_of_row
from ...compiler.objects import python_int
from ...compiler.types import BOOL, POINTER
from ...operands.lines import by_rows
from .cells import stack_table
from .jit import has_feature
from .lanes import shuffle
from .native import prefetch

_GROUP = 8
"""Elements packed at once. That many rows after the last one kept are overwritten."""
_MOST_PARTS = 8
_GATHER_LOW_BITS = 0x0102040810204080


@functools.cache
def _orders(lanes: int, pieces: int) -> bytes:
    """For each mask of `lanes` bits, the pieces of the lanes that it keeps, and then those of the others."""
    orders = (sorted(range(lanes), key=lambda lane: not mask >> lane & 1) for mask in range(1 << lanes))
    return bytes(lane * pieces + piece for order in orders for lane in order for piece in range(pieces))


def ones(builder: Builder, mask: Operand) -> Operand:
    return builder.emit("foreign", "int64", mask, detail="llvm.ctpop.i64")


def packed(builder: Builder, source: Operand, mask: Operand, lanes: int, size: int) -> Operand:
    """Load a vector, with the lanes whose bits are set in `mask` first and the others after them. It needs AVX2."""
    unit = "int32" if size >= 4 else "int8"
    pieces = size // size_of(unit)
    width = lanes * pieces
    orders = builder.emit("table", POINTER, detail=_orders(lanes, pieces))
    row = builder.offset(orders, builder.compute("mul", mask, index(width)))
    order, values = builder.emit("load", f"uint8x{width}", row), builder.emit("load", f"{unit}x{width}", source)
    if unit == "int32":
        return builder.emit("foreign", "int32x8", values, builder.cast(order, "int32x8"), detail="llvm.x86.avx2.permd")
    filled = (shuffle(builder, each, each, range(16)) for each in (values, order))
    moved = builder.emit("foreign", "int8x16", *filled, detail="llvm.x86.ssse3.pshuf.b.128")
    return shuffle(builder, moved, moved, range(width))


def _pack_vector(builder: Builder, source: Operand, target: Operand, mask: Operand, lanes: int, size: int) -> None:
    builder.append("store", (), (target, packed(builder, source, mask, lanes, size)))


@Intrinsic
def _pack_group(builder: Builder, source: Value, first: Value, mask: Value, target: Value, row: Value) -> Value:
    """Copy the rows of a group whose bits are set in `mask`, and return how many they are."""
    bits = mask.parts[0]
    columns = zip(
        cells_of_row(builder, source.items[0], first), cells_of_row(builder, target.items[0], row), strict=True
    )
    for (origin, machine), (destination, _) in columns:
        size = size_of(machine)
        if size < 8:
            _pack_vector(builder, origin, destination, bits, _GROUP, size)
            continue
        low, high = builder.compute("and", bits, index(15)), builder.compute("shr", bits, index(4))
        _pack_vector(builder, origin, destination, low, _GROUP // 2, size)
        destination = builder.offset(destination, builder.compute("mul", ones(builder, low), index(size)))
        _pack_vector(builder, builder.offset(origin, index(size * _GROUP // 2)), destination, high, _GROUP // 2, size)
    return python_int(ones(builder, bits))


@Intrinsic
def _mask_at(builder: Builder, flags: Value, first: Value) -> Value:
    ((at, _),) = cells_of_row(builder, flags.items[0], first)
    spread = builder.compute("mul", builder.emit("load", "uint64", at), Constant("uint64", _GATHER_LOW_BITS))
    return python_int(builder.cast(builder.compute("shr", spread, Constant("uint64", 56)), "int64"))


@Intrinsic
def _packs_in_vectors(builder: Builder, element: Value) -> Value:
    return literal(has_feature("avx2") and len(element.type.value.parts) <= _MOST_PARTS)


def _judge_between(judged: Any, start: int, stop: int, flags: Any, elements: Any, origin: int) -> None:
    for k in range(stop - start):
        is_kept, element = judged.load(start + k)
        flags.store(start - origin + k, is_kept)
        elements.store(start - origin + k, element)


def sift(
    judged: Any, start: int, count: int, most: int, kept: Any, row: int, dropped: Any, dropped_row: int, ahead: int
) -> int:
    """Append `count` elements, which a constant `most` bounds, at `row` or `dropped_row`. Return the next `row`.

    `judged` yields (is kept, element), and each is loaded once. `dropped` may be None. Meanwhile as many elements
    are prefetched, from `ahead` on.
    """
    rows = row + dropped_row
    if not _packs_in_vectors(kept.element):
        for k in range(count):
            is_kept, element = judged.load(start + k)
            kept.store(row, element)
            if dropped is not None:
                dropped.store(rows + k - row, element)
            row += is_kept
        return row
    flags, elements = stack_table(most + _GROUP, BOOL), stack_table(most, kept.element)
    by_rows(_judge_between, judged, start, start + count, flags, elements, start)
    for k in range(_GROUP):
        flags.store(count + k, False)
    for group in range((count + _GROUP - 1) // _GROUP):
        first = group * _GROUP
        prefetch(judged, ahead + first, _GROUP)
        mask = _mask_at(flags, first)
        if dropped is not None:
            _pack_group(elements, first, mask ^ 0xFF, dropped, rows + first - row)
        row += _pack_group(elements, first, mask, kept, row)
    return row
