"""Stable sorts of plain arrays that are within reach: by radix where keys have few bits, else by merging.

Each pass reads one whole copy of the data and writes the other, so a failure leaves a permutation.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..compiler.builder import Builder, Intrinsic, compose
from ..compiler.ir import Value
from ..compiler.types import INT64, UINT64, Tuple
from ..execution.executor import Executor
from ..operands import ranges
from ..operands.analysis import result_of
from ..operands.capture import Captured, may_write
from ..operands.closures import closure, node
from ..operands.order import has_comparison, inconsistent, key_of, radix_bytes
from ..operands.ranges import Range
from ..support.sizes import at_most, between, divide_up, larger, possibly, smaller, surely
from . import basic, workspace
from .basic import Folding
from .merging import Merge, merge_between, run_merge
from .replaceable import launch, replaceable
from .restoring import put_back
from .selecting import first_true, offsets_in_place

DIGITS = 256
Pass = Callable[[Range, Range, int], None]
"""Takes a source, a sink, and whether it is needed, which may be late."""
_INSERTION_RUN = 8
_FEWEST_FOR_RADIX = 4096


class Passes(NamedTuple):
    steps: list[Pass]
    needed: int
    """A bit for each."""

    def is_taken(self, number: int) -> Any:
        """In a plan each pass has its source and its sink, so passes can only be left out in pairs."""
        return self.needed >> (number & ~1) & 3 != 0 if number | 1 < len(self.steps) else 1


def every_pass(steps: list[Pass]) -> Passes:
    return Passes(steps, (1 << len(steps)) - 1)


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

    def merge_runs(width: int, source: Range, sink: Range, is_needed: int) -> None:
        run_merge(policy, node(job, source, source, sink, order, size, width, 2 * width, 0), size)

    count = (divide_up(at_most(size), tile) - 1).bit_length()
    return [functools.partial(merge_runs, tile << step) for step in range(count)]


@replaceable
def merge_passes(policy: Executor, data: Range, spare: Range, order: Captured) -> Passes:
    """Sort each tile in place, and return the passes that remain."""
    tile = policy._queue.grain
    launch(policy, divide_up(data.size, tile), _sort_tile, data, spare, order, data.size, tile)
    return every_pass(doublings(policy, data.size, tile, order))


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


def _varying_bytes(ones: int, zeros: int, count: int) -> int:
    mask = 0
    for byte in range(count):
        mask |= int((ones & zeros) >> (8 * byte) & (DIGITS - 1) != 0) << byte
    return mask


@replaceable
def radix_passes(policy: Executor, data: Range, order: Captured, key_bytes: int) -> Passes:
    """Return a pass for each byte of the keys, from the lowest up. It is needed if they differ there."""
    size = data.size
    grain = larger(16 * DIGITS, divide_up(at_most(size), policy._queue.parallel_items))
    chunks = divide_up(at_most(size), grain)
    table = workspace.scratch(policy, INT64, chunks * DIGITS)
    by_digit = ranges.of_buffer(table.leaves[0].view(0, (DIGITS, chunks), (8, 8 * DIGITS)))

    def distribute(shift: int, source: Range, sink: Range, is_needed: int) -> None:
        launch(policy, chunks * is_needed, _count_digits, source, size, order, shift, table, grain)
        offsets_in_place(policy, by_digit, size)
        launch(policy, chunks * is_needed, _place_by_digit, source, size, order, shift, table, sink, grain)

    union = Folding(policy, Tuple((UINT64, UINT64)), np.bitwise_or)
    ones, zeros = basic.fold(policy, ranges.mapped(data, closure(_set_and_clear_bits, order)), union)
    passes = every_pass([functools.partial(distribute, 8 * byte) for byte in range(key_bytes)])
    return Passes(passes.steps, basic.calculated(policy, passes.needed, _varying_bytes, ones, zeros, key_bytes))


def _descends(order: Any, pair: Any) -> bool:
    return order.before(pair[1], pair[0])


def is_in_order(policy: Executor, data: Range, order: Captured) -> Any:
    later = data[1:]
    pairs = ranges.zipped([data.part(0, later.size), later])
    return first_true(policy, ranges.mapped(pairs, closure(_descends, order))) == later.size


def _inconsistency() -> ValueError:
    try:
        inconsistent()
    except ValueError as error:
        return error
    raise AssertionError


def check_order(policy: Executor, data: Range, order: Captured) -> None:
    if has_comparison(order):
        basic.require(policy, is_in_order(policy, data, order), _inconsistency)


def bytes_to_sort_by(data: Range, order: Captured) -> int | None:
    """Return the width of the keys, or None if the sort is to be by merging."""
    key = result_of(key_of, order.type, data.element)
    return None if has_comparison(order) or surely(data.size < _FEWEST_FOR_RADIX) else radix_bytes(key)


def _take_at_once(policy: Executor, passes: Passes, data: Range, spare: Range) -> None:
    source, sink = data, spare
    try:
        for number, step in enumerate(passes.steps):
            if passes.needed >> number & 1:
                step(source, sink, 1)
                source, sink = sink, source
    finally:
        if source is not data:
            put_back(policy, (source, data))


def _plan(policy: Executor, passes: Passes, data: Range, spare: Range, may_fail: bool) -> None:
    """A pass that fails while it writes `data` has left `spare` whole, so a last step brings that back."""
    planner, risky = policy._planner, 0
    assert planner is not None
    for number, step in enumerate(passes.steps):
        before = planner.launches
        step(*((spare, data) if number % 2 else (data, spare)), passes.is_taken(number))
        # A bit for each launch that writes `data`, by its distance from the last one.
        risky = ((risky + number % 2) << (planner.launches - before)) - number % 2
    if len(passes.steps) % 2:
        before = planner.launches
        basic.copy(policy, spare, data)
        risky <<= planner.launches - before
    if may_fail and risky:
        status = between(planner.last_status(), -(2**31), 2**31)
        is_broken = (status != 0) & (risky >> smaller(larger(-status, 0), 63)) & 1
        with planner.despite_failure():
            basic.copy(policy, spare.when(is_broken), data.when(is_broken))


def take_passes(policy: Executor, passes: Passes, data: Range, spare: Range, may_fail: bool) -> None:
    """Go back and forth between the two, and end in `data`, also after a failure."""
    if policy._planner is None:
        _take_at_once(policy, passes, data, spare)
    else:
        _plan(policy, passes, data, spare, may_fail)


@replaceable
def sort(policy: Executor, data: Range, order: Captured) -> None:
    """Sort in place, keeping equal elements in order, with one scratch copy."""
    key_bytes = bytes_to_sort_by(data, order)
    if not possibly(data.size > 1):
        return
    if policy._queue.stream.is_synchronous:
        policy._refuse_planning()  # There Ctrl-C stops a kernel, and only Python can put the elements back.
    spare = workspace.scratch(policy, data.element, data.size)
    passes = radix_passes(policy, data, order, key_bytes) if key_bytes else merge_passes(policy, data, spare, order)
    # Every key has been computed before a pass writes `data`, so a pure one that fails has done so by then.
    take_passes(policy, passes, data, spare, has_comparison(order) or may_write(order.type))
    check_order(policy, data, order)


def _in_one_pass(policy: Executor, source: Range, sink: Range, order: Captured) -> bool:
    """Keys of one byte need no copy. Return whether they were such."""
    if bytes_to_sort_by(source, order) != 1 or may_write(order.type):
        return False
    if not (workspace.is_plain(source.type) and workspace.is_local(policy, source)):
        return False
    source = workspace.within_reach(policy, source.flat(), sink)
    radix_passes(policy, source, order, 1).steps[0](source, sink.flat(), 1)
    return True


@replaceable
def sort_into(policy: Executor, source: Range, sink: Range, order: Captured) -> None:
    """Store any input, sorted, in any output."""
    element = ranges.stored_type(source.element)
    is_direct = workspace.is_local(policy, sink) and workspace.is_plain(sink.type) and sink.element is element
    if is_direct and policy._planner is None and _in_one_pass(policy, source, sink, order):
        return
    local = sink.flat() if is_direct else workspace.scratch(policy, element, source.size)
    basic.copy(policy, source, local)
    sort(policy, local, order)
    if not is_direct:
        basic.copy(policy, local, sink)
