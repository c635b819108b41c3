"""Stable sorts of plain arrays that are within reach: by radix where keys have few bits, else by merging.

Each pass reads one whole copy of the data and writes the other, so a failure leaves a permutation.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..compiler.builder import Builder, Intrinsic, compose
from ..compiler.ir import Value
from ..compiler.types import INT64, UINT64, Tuple
from ..execution.executor import Executor
from ..operands import ranges
from ..operands.analysis import result_of
from ..operands.capture import Captured
from ..operands.closures import closure, node
from ..operands.order import has_comparison, inconsistent, key_of, radix_bytes
from ..operands.ranges import Range
from ..support.sizes import divide_up
from . import basic, workspace
from .basic import Folding
from .merging import Merge, merge_between, run_merge
from .replaceable import launch, replaceable
from .restoring import put_back
from .selecting import find_first, offsets_in_place

DIGITS = 256
Pass = Callable[[Range, Range], None]
_INSERTION_RUN = 8
_FEWEST_FOR_RADIX = 4096


@Intrinsic
def _merge_within(builder: Builder, data: Value, spare: Value, order: Value, zero: Value) -> Value:
    return compose(Merge.of(), [data, data, spare, order, zero, zero, zero, zero])


def sort_serially(data: Any, spare: Any, order: Any, start: int, stop: int) -> None:
    """A merge sort in which `data` is a permutation at every comparison. `spare` is used at the same positions."""
    for first in range(start, stop, _INSERTION_RUN):
        for i in range(first + 1, min(first + _INSERTION_RUN, stop)):
            element, position = data.load(i), i
            while position > first and order.before(element, data.load(position - 1)):
                data.store(position, data.load(position - 1))
                position -= 1
                data.store(position, element)
    job, width = _merge_within(data, spare, order, 0), _INSERTION_RUN
    while width < stop - start:
        for middle in range(start + width, stop, 2 * width):
            first, end = middle - width, min(middle + width, stop)
            if order.before(data.load(middle), data.load(middle - 1)):
                merge_between(job, first, middle, middle, end, first)
                for i in range(first, end):
                    data.store(i, spare.load(i))
        width *= 2


def _sort_tile(data: Any, spare: Any, order: Any, size: int, tile: int, item: int) -> None:
    sort_serially(data, spare, order, item * tile, min(item * tile + tile, size))


def doublings(policy: Executor, size: int, tile: int, order: Captured, job: type[Merge] = Merge) -> list[Pass]:
    """Return the passes that merge sorted tiles into one."""

    def merge_runs(width: int, source: Range, sink: Range) -> None:
        run_merge(policy, node(job, source, source, sink, order, size, width, 2 * width, 0), size)

    return [functools.partial(merge_runs, tile << step) for step in range((divide_up(size, tile) - 1).bit_length())]


@replaceable
def merge_passes(policy: Executor, data: Range, spare: Range, order: Captured) -> Iterable[Pass]:
    """Sort each tile in place, and return the passes that remain."""
    tile = policy._queue.grain
    launch(policy, divide_up(data.size, tile), _sort_tile, data, spare, order, data.size, tile)
    return doublings(policy, data.size, tile, order)


def digit_of(order: Any, element: Any, shift: int) -> int:
    return int(np.uint8(order.bits(element) >> (shift & 63)))


def _set_and_clear_bits(order: Any, element: Any) -> Any:
    bits = order.bits(element)
    return bits, ~bits


def _count_digits(source: Any, size: int, order: Any, shift: int, counts: Any, grain: int, chunk: int) -> None:
    row = chunk * DIGITS
    for digit in range(DIGITS):
        counts.store(row + digit, 0)
    for i in range(chunk * grain, min(chunk * grain + grain, size)):
        cell = row + digit_of(order, source.load(i), shift)
        counts.store(cell, counts.load(cell) + 1)


def _place_by_digit(
    source: Any, size: int, order: Any, shift: int, positions: Any, sink: Any, grain: int, chunk: int
) -> None:
    for i in range(chunk * grain, min(chunk * grain + grain, size)):
        element = source.load(i)
        cell = chunk * DIGITS + digit_of(order, element, shift)
        position = positions.load(cell)
        positions.store(cell, position + 1)
        if position >= size:
            inconsistent()  # The key has changed since it was counted.
        sink.store(position, element)


def _distribute_serially(
    source: Any, sink: Any, order: Any, shift: int, start: int, stop: int, table: Any, row: int
) -> None:
    for cell in range(row, row + DIGITS):
        table.store(cell, 0)
    for i in range(start, stop):
        cell = row + digit_of(order, source.load(i), shift)
        table.store(cell, table.load(cell) + 1)
    position = start
    for cell in range(row, row + DIGITS):
        count = int(table.load(cell))
        table.store(cell, position)
        position += count
    for i in range(start, stop):
        element = source.load(i)
        cell = row + digit_of(order, element, shift)
        position = int(table.load(cell))
        table.store(cell, position + 1)
        if position >= stop:
            inconsistent()  # The key has changed since it was counted.
        sink.store(position, element)


def radix_sort_serially(data: Any, spare: Any, order: Any, start: int, stop: int, table: Any, row: int) -> None:
    """Uses DIGITS cells of `table` from `row` on. Every key is computed before anything moves, in case one raises."""
    first, varying = order.bits(data.load(start)), np.uint64(0)
    for i in range(start, stop):
        varying |= order.bits(data.load(i)) ^ first
    is_in_spare = False
    for shift in range(0, 64, 8):
        if np.uint8(varying >> shift):
            if is_in_spare:
                _distribute_serially(spare, data, order, shift, start, stop, table, row)
            else:
                _distribute_serially(data, spare, order, shift, start, stop, table, row)
            is_in_spare = not is_in_spare
    if is_in_spare:
        for i in range(start, stop):
            data.store(i, spare.load(i))


@replaceable
def radix_passes(policy: Executor, data: Range, order: Captured, key_bytes: int) -> Iterable[Pass]:
    """Return a pass for each byte in which the keys differ, from the lowest up."""
    size = data.size
    grain = max(16 * DIGITS, divide_up(size, policy._queue.parallel_items))
    chunks = divide_up(size, grain)
    table = workspace.scratch(policy, INT64, chunks * DIGITS)
    by_digit = ranges.of_buffer(table.leaves[0].view(0, (DIGITS, chunks), (8, 8 * DIGITS)))

    def distribute(shift: int, source: Range, sink: Range) -> None:
        launch(policy, chunks, _count_digits, source, size, order, shift, table, grain)
        offsets_in_place(policy, by_digit)
        launch(policy, chunks, _place_by_digit, source, size, order, shift, table, sink, grain)

    either = Folding(policy, Tuple((UINT64, UINT64)), np.bitwise_or)
    ones, zeros = basic.reduce(policy, ranges.mapped(data, closure(_set_and_clear_bits, order)), either)
    shifts = (shift for shift in range(0, 8 * key_bytes, 8) if int(ones & zeros) >> shift & (DIGITS - 1))
    return [functools.partial(distribute, shift) for shift in shifts]


def _descends(order: Any, pair: Any) -> bool:
    return order.before(pair[1], pair[0])


def first_descent(policy: Executor, data: Range, order: Captured) -> int | None:
    """Return the first position whose element comes after the next one. `data` is not empty."""
    return find_first(policy, ranges.mapped(ranges.zipped([data[:-1], data[1:]]), closure(_descends, order)))


def check_order(policy: Executor, data: Range, order: Captured) -> None:
    if has_comparison(order) and first_descent(policy, data, order) is not None:
        inconsistent()


def bytes_to_sort_by(data: Range, order: Captured) -> int | None:
    """Return the width of the keys, or None if the sort is to be by merging."""
    key = result_of(key_of, order.type, data.element)
    return None if has_comparison(order) or data.size < _FEWEST_FOR_RADIX else radix_bytes(key)


@replaceable
def sort(policy: Executor, data: Range, order: Captured) -> None:
    """Sort in place, keeping equal elements in order, with one scratch copy."""
    key_bytes = bytes_to_sort_by(data, order)
    if data.size < 2:
        return
    source, sink = data, workspace.scratch(policy, data.element, data.size)
    passes = radix_passes(policy, data, order, key_bytes) if key_bytes else merge_passes(policy, data, sink, order)
    try:
        for run_pass in passes:
            run_pass(source, sink)
            source, sink = sink, source
    finally:
        if source is not data:
            put_back(policy, (source, data))
    check_order(policy, data, order)


@replaceable
def sort_into(policy: Executor, source: Range, sink: Range, order: Captured) -> None:
    """Store any input, sorted, in plain arrays of its element type."""
    basic.copy(policy, source, sink)
    sort(policy, sink.flat(), order)
