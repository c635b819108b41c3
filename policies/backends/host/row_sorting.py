"""Stable sorts of short rows by any key that has at most 64 bits, through NumPy's SIMD sort of plain numbers.

Each key is packed into one number with its position. Where the two do not fit, the key's low bits are left out, and
the few elements that then tie are sorted afterwards. Every key is computed before anything moves, in case one raises.
"""

from typing import Any

import numpy as np

from ...execution.executor import Executor
from ...operands import ranges
from ...operands.capture import Captured
from ...operands.ranges import Range
from ...primitives import workspace
from ...primitives.replaceable import launch
from ...primitives.sorting import sort_serially
from .quicksort import sort_lines


def _pack_row(data: Any, order: Any, packed: Any, length: int, position_bits: int, is_cut: Any, row: int) -> None:
    start, least, most = row * length, ~np.uint64(0), np.uint64(0)
    for i in range(start, start + length):
        bits = order.bits(data.load(i))
        packed.store(i, bits)
        least, most = min(least, bits), max(most, bits)
    cut = 0
    while (most - least) >> cut >> (64 - position_bits):
        cut += 1
    is_cut.store(row, cut > 0)
    for k in range(length):
        packed.store(start + k, (packed.load(start + k) - least) >> cut << position_bits | np.uint64(k))


def _arrange_row(
    data: Any, spare: Any, order: Any, packed: Any, length: int, position_bits: int, is_cut: Any, row: int
) -> None:
    start, stop = row * length, row * length + length
    for i in range(start, stop):
        spare.store(i, data.load(i))
    for i in range(start, stop):
        data.store(i, spare.load(start + (int(packed.load(i)) & ((1 << position_bits) - 1))))
    if not is_cut.load(row):
        return
    for i in range(start + 1, stop + 1):
        if i == stop or (packed.load(i) ^ packed.load(start)) >> position_bits:
            if i - start > 1:
                sort_serially(data, spare, order, start, i)
            start = i


def sort_by_packed_keys(policy: Executor, data: Range, length: int, order: Captured) -> None:
    """For a batch of rows that fits the cache."""
    rows, position_bits = data.size // length, length.bit_length()
    numbers, is_cut = np.empty((rows, length), np.uint64), ranges.as_output(np.empty(rows, bool))
    packed, spare = ranges.as_output(numbers.reshape(-1)), workspace.scratch(policy, data.element, data.size)
    launch(policy, rows, _pack_row, data, order, packed, length, position_bits, is_cut)
    sort_lines(numbers, False)
    launch(policy, rows, _arrange_row, data, spare, order, packed, length, position_bits, is_cut)
