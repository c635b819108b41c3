"""Folds values by an index, in input order, with no atomics.

Each chunk of the input is folded into a table of its own, and the tables are then combined from left to right. If a
table of all the indices would be too large, the entries are first sorted by their indices' high bits into *buckets*,
and a table holds one bucket. A chunk has a *row* of scratch memory for each bucket that it meets: row `chunk + bucket`,
which no other pair has. Chunks are equally long however the indices are spread, and depend on the sizes alone.
"""

from typing import Any, NamedTuple

import numpy as np

from ..compiler import machine
from ..compiler.types import BOOL, NONE, UINT8, UINT32, UINT64, Node, Scalar, Static, is_element
from ..execution.executor import Executor
from ..operands import ranges
from ..operands.capture import Captured
from ..operands.closures import closure, node, tabulated
from ..operands.order import make_order
from ..operands.ranges import Range
from ..support.sizes import at_most, divide_up, larger, possibly, smaller, surely
from . import basic, workspace
from .basic import Folding
from .replaceable import is_fine_grained, launch, replaceable
from .sorting import radix_passes

ONE_BUCKET = 62
"""As the number of low bits that choose a cell of a table."""
_FAN_BITS = 4
_CACHED_BITS = 14
_MOST_CACHED, _FEWEST_TABLES = 1 << 19, 4
_MOST_FOR_A_THREAD, _FEWEST_THREADS = 512, 2048
_PADDING = 128
"""Keeps two threads' tables out of each other's cache lines."""
_MOST_MOVED_PARTS = 4
_TURN = 1 << 16
_CELLS_AT_ONCE = 2048


class Division(NamedTuple):
    bits: int
    """The low bits of an index that choose its cell. The others choose its bucket."""
    grain: int
    chunks: int
    stride: int
    """From one row to the next."""
    is_bucketed: bool
    shared: tuple[int, bool] | None = None
    """For a GPU's own kernel: the bits of a table in shared memory, and whether it has a copy for each lane."""


class Tables(Node):
    """`source` has pairs of (index, value), and `bounds` says where each bucket starts among them.

    Every cell starts as `seed`. Unless the constant `seeded` is true, that means nothing until the cell is `seen`.
    """

    seeded: Any
    seed: Any
    source: Any
    fold: Any
    bounds: Any
    totals: Any
    seen: Any
    size: int
    bins: int
    bits: int
    grain: int
    stride: int
    shared: Any
    streamed = ("source",)
    primitive = "fold_tables"

    def load(self, i: int) -> Any:
        index, value = self.source.load(i)
        return np.int64(index), self.fold.narrow(value)

    def extent_of(self, chunk: int) -> tuple[int, int]:
        return chunk * self.grain, min(chunk * self.grain + self.grain, self.size)

    def row_for(self, chunk: int, index: int) -> tuple[int, int, int]:
        """Return the first cell and the width of a chunk's row for an index, and where that one's bucket ends."""
        bucket = machine.shift_right(int(index), self.bits)
        return (chunk + bucket) * self.stride, self.width_of(bucket), int(self.bounds.load(bucket + 1))

    def run(self, i: int) -> None:
        """Does all that a kernel does, for the compiler to see which arrays that touches."""
        index, value = self.load(i)
        self.append(self.row_for(i, index)[0], True, self.fold.widen(value))

    def bucket_at(self, position: int) -> int:
        return machine.shift_right(int(self.source.load(position)[0]), self.bits)

    def first_index(self, bucket: int) -> int:
        return machine.shift_left(bucket, self.bits)

    def width_of(self, bucket: int) -> int:
        return min(machine.shift_left(1, self.bits), self.bins - self.first_index(bucket))

    def get(self, cell: int) -> Any:
        if self.seeded:
            return True, self.totals.load(cell)
        return bool(self.seen.load(cell)), self.totals.load(cell)

    def put(self, cell: int, is_seen: bool, total: Any) -> None:
        self.totals.store(cell, total)
        if not self.seeded:
            self.seen.store(cell, bool(is_seen))

    def append(self, cell: int, is_seen: bool, carry: Any) -> None:
        has_total, total = self.get(cell)
        if self.fold.commutes:
            # Such an operator is plain arithmetic, so nobody can tell that it saw a blank. That saves the branches.
            longer = machine.select(has_total, self.fold.chain(total, carry), carry)
            self.put(cell, has_total | is_seen, machine.select(is_seen, longer, total))
        elif is_seen:
            self.put(cell, True, self.fold.chain(total, carry) if has_total else carry)

    def append_row(self, target: int, source: int, count: int) -> None:
        for column in range(count):
            self.append(target + column, *self.get(source + column))


def _fold_into_row(tables: Any, chunk: int, start: int, stop: int, is_new: bool) -> int:
    """Fold the entries from `start` on that are in one bucket. Return where that ends."""
    row, width, end = tables.row_for(chunk, tables.load(start)[0])
    for cell in range(row, row + width * is_new):
        tables.put(cell, False, tables.seed)
    row -= tables.first_index(tables.bucket_at(start))
    for i in range(start, min(stop, end)):
        index, value = tables.load(i)
        tables.append(row + int(index), True, tables.fold.widen(value))
    return end


def _fold_chunk(tables: Any, chunk: Any) -> None:
    start, stop = tables.extent_of(int(chunk))
    while start < stop:
        start = _fold_into_row(tables, int(chunk), start, stop, True)


def _fold_in_turn(tables: Any, turn: Any) -> None:
    """One thread fills one table. It takes turns, because Ctrl-C is noticed between them."""
    _fold_into_row(tables, 0, int(turn) * _TURN, int(turn) * _TURN + _TURN, bool(turn == 0))


def _merge_group(tables: Any, level: int, width: int, item: int) -> None:
    """Fold the rows of an aligned group of chunks into the first, if they all lie within one bucket."""
    group, column = machine.divide(item, width), machine.remainder(item, width)
    step = machine.shift_left(1, level)
    first, stop = group * step << _FAN_BITS, (group + 1) * step << _FAN_BITS
    if stop * tables.grain > tables.size:
        return
    bucket = tables.bucket_at(first * tables.grain)
    if tables.bounds.load(bucket + 1) >= stop * tables.grain and column < tables.width_of(bucket):
        cell = (first + bucket) * tables.stride + column
        is_seen, total = _fold_rows(tables, cell, step * tables.stride)
        tables.put(cell, is_seen, total)


def _fold_rows(tables: Any, cell: int, distance: int) -> Any:
    is_seen, total = tables.get(cell)
    for each in range(1, 1 << _FAN_BITS):
        has_more, more = tables.get(cell + each * distance)
        if has_more:
            is_seen, total = True, tables.fold.chain(total, more) if is_seen else more
    return is_seen, total


def _rows_merged(tables: Any, chunk: int, start: int, stop: int) -> int:
    """Return how many chunks' rows `_merge_group` has folded into this one's, in a bucket with these ends."""
    rows = 1
    while chunk * tables.grain >= start and not chunk & ((rows << _FAN_BITS) - 1):
        if (chunk + (rows << _FAN_BITS)) * tables.grain > stop:
            break
        rows <<= _FAN_BITS
    return rows


def _finish_cells(tables: Any, is_merged: bool, init: Any, sink: Any, count: int, item: int) -> None:
    fold, first = tables.fold, item * count
    bucket, count = machine.shift_right(first, tables.bits), min(count, tables.bins - first)
    start, stop = int(tables.bounds.load(bucket)), int(tables.bounds.load(bucket + 1))
    chunk = machine.divide(start, tables.grain)
    cell = bucket * tables.stride + first - tables.first_index(bucket)
    target = cell + chunk * tables.stride
    while start < stop:
        chunk += _rows_merged(tables, chunk, start, stop) if is_merged else 1
        if chunk * tables.grain >= stop:
            break
        tables.append_row(target, cell + chunk * tables.stride, count)
    for column in range(count):
        is_seen, total = tables.get(target + column) if start < stop else (False, machine.blank(fold.carry))
        if is_seen and init is not None:
            total = fold.chain(init, total)
        sink.store(first + column, (is_seen, fold.narrow(total)))


def _high_bits(kind: Any, bits: int, entry: Any) -> Any:
    return machine.cast(machine.shift_right(entry[0], bits), kind)


def _bucket_start(indices: Any, size: int, bits: int, bucket: Any) -> Any:
    low, high = 0, size
    while low < high:
        middle = (low + high) >> 1
        is_before = machine.shift_right(int(indices.load(middle)), bits) < bucket
        low, high = machine.select(is_before, (middle + 1, high), (low, middle))
    return np.int64(low)


def _end_of_all(size: int, end: Any) -> Any:
    return end * size


def unsigned_for(count: int) -> Scalar:
    """Return the narrowest type that has so many values."""
    return next(
        (each for each in (UINT8, Scalar("uint16"), UINT32) if surely(count <= 1 << 8 * each.dtype.itemsize)), UINT64
    )


def checked_index(bins: int, index: Any) -> Any:
    if machine.cast(index, np.uint64) >= np.uint64(bins):
        raise IndexError("An index is negative, or is not less than `size`.")
    return np.int64(index)


def _element_at(values: Any, position: Any) -> Any:
    return values.load(position)


def _in_buckets(policy: Executor, indices: Range, values: Range, bins: int, bits: int) -> tuple[Range, Range]:
    """Return the entries in the order of their buckets, and where each bucket starts. Wide values do not move."""
    size, buckets, index = indices.size, ((bins - 1) >> bits) + 1, UINT32 if surely(bins <= 1 << 32) else UINT64
    is_moved = is_element(values.element) and len(values.element.parts) <= _MOST_MOVED_PARTS
    moved, digits = values if is_moved else ranges.counting(size), next(k for k in range(1, 9) if buckets <= 1 << 8 * k)
    order = make_order(closure(_high_bits, Static(unsigned_for(buckets)), bits))
    # Only the count of the digits checks the indices, since a check would keep a GPU's later loads waiting.
    passes = radix_passes(policy, ranges.zipped([ranges.mapped(indices, closure(checked_index, bins))]), order, digits)
    entries, sides = ranges.zipped([basic.converted(indices, index), moved]), []
    for number, step in enumerate(passes.steps):
        if number < 2:
            sides.append([workspace.scratch(policy, each, size) for each in (index, moved.element)])
        step(entries, ranges.zipped(sides[number % 2]), 1)
        entries = ranges.zipped(sides[number % 2])
    indices, moved = sides[(digits - 1) % 2]
    values = moved if is_moved else ranges.mapped(moved, closure(_element_at, values))
    bounds = tabulated(buckets + 1, _bucket_start, indices, size, bits)
    return ranges.zipped([indices, values]), workspace.scratch_copy(policy, bounds)


@replaceable
def divide_by_index(policy: Executor, size: int, bins: int, folding: Folding, has_opening: bool) -> Division:
    queue = policy._queue
    if is_fine_grained(policy):
        room = _MOST_FOR_A_THREAD // len(folding.types.carry.parts)
        is_bucketed = possibly(bins > room) and bool(size < 2 * _FEWEST_THREADS * bins)
        width = 1 if is_bucketed else bins
        shortest = larger(queue.grain, 2 * width)
        grain, chunks = larger(shortest, divide_up(size, queue.parallel_items)), divide_up(size, shortest)
        return Division(
            0 if is_bucketed else ONE_BUCKET, grain, smaller(chunks, queue.parallel_items), width, is_bucketed
        )
    most = 1 if queue.folds_in_order else queue.parallel_items
    is_bucketed = most > 1 and possibly(bins > _MOST_CACHED) and bool(_MOST_CACHED < size < 2 * _FEWEST_TABLES * bins)
    bits = larger(_CACHED_BITS, bins.bit_length() - 8) if is_bucketed else ONE_BUCKET
    width = 1 << int(bits) if is_bucketed else bins
    chunks = larger(1, smaller(most, size // larger(2 * width, queue.grain)))
    return Division(bits, larger(1, divide_up(size, chunks)), chunks, width + _PADDING, is_bucketed)


@replaceable
def fold_chunks(policy: Executor, tables: Captured, chunks: int) -> None:
    launch(policy, chunks, _fold_chunk, tables)


def fold_by_index(policy: Executor, indices: Range, values: Range, bins: int, folding: Folding, sink: Range) -> None:
    """Store (whether any value has the index, their fold) for each index. Only a fold with no `init` tells the first.

    Everything is within reach. `bins` is at least 1, and an index that is not below it raises IndexError.
    """
    size, carry, in_order = indices.size, folding.types.carry, policy._queue.folds_in_order
    has_opening = folding.has_init and (in_order or folding.types.identity == 0)
    opening = Captured(carry, folding.identity() if has_opening and not in_order else folding.seed)
    init = Captured(carry, folding.seed) if folding.has_init and not in_order else NONE
    bits, grain, chunks, stride, is_bucketed, shared = divide_by_index(policy, size, bins, folding, has_opening)
    checked = ranges.mapped(indices, closure(checked_index, bins))
    entries, bounds = ranges.zipped([checked, values]), tabulated(2, _end_of_all, size)
    if is_bucketed:
        entries, bounds = _in_buckets(policy, indices, values, bins, bits)
    cells = (chunks + bounds.size - 2) * stride
    rows = workspace.scratch(policy, carry, cells), workspace.scratch(policy, BOOL, cells * (not has_opening))
    layout = (size, bins, bits, grain, stride, NONE if shared is None else Static(shared))
    tables = node(Tables, Static(has_opening), opening, entries, folding.operator, bounds, *rows, *layout)
    if in_order:
        launch(policy, divide_up(size, _TURN), _fold_in_turn, tables)
    else:
        fold_chunks(policy, tables, chunks)
    is_merged, level = is_fine_grained(policy), 0
    while is_merged and at_most(chunks) >> (level + _FAN_BITS):
        launch(policy, (at_most(chunks) >> (level + _FAN_BITS)) * stride, _merge_group, tables, level, stride)
        level += _FAN_BITS
    count = 1 if is_merged else _CELLS_AT_ONCE
    launch(policy, divide_up(bins, count), _finish_cells, tables, Static(is_merged), init, sink, count)
