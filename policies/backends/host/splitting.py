"""Partitions pieces of an array of plain numbers, each around its pivot: in place, in one pass, and not stably.

A piece is seen as rows of stripes. Each item of work takes one stripe from every row, and partitions these as if they
were one array. All items see much the same numbers, so their boundaries fall within a few rows of each other, and only
those rows are left for another round. What does not fill a row, the gap, is kept where they are expected. A piece with
one item is finished by it.

An item leaves a permutation. All the pieces share a launch, so the work in Python does not grow with the threads.
"""

import functools
from typing import Any

import numpy as np

from ... import primitives
from ...compiler import machine
from ...compiler.builder import Builder, Intrinsic, index
from ...compiler.constants import literal
from ...compiler.ir import Constant, Value, size_of
from ...compiler.memory_access import cells_of_row
from ...compiler.objects import python_int
from ...compiler.types import Static
from ...execution.executor import Executor
from ...memory.buffer import NDArray
from ...operands import ranges
from ...operands.closures import tabulated
from .cells import stack_table
from .compaction import ones, packed
from .jit import has_feature
from .lanes import lanewise, shuffle
from .native import prefetch

SAMPLE = 512
_BLOCK = 1024
_STRIPE = 8 * _BLOCK
"""The processor prefetches beyond the end of a stripe, into memory that another thread is writing."""
_SHORTEST_ITEM, _LONGEST_ITEM = 1 << 20, 1 << 22
"""A shorter one would save less than another round costs."""
_VECTOR_BYTES = 32
_TABLE_ROWS = 2 * _BLOCK + 16
_GOLDEN = 0x9E3779B1


def _goes_first(number: Any, pivot: Any, descending: bool, with_equals: bool) -> Any:
    left, right = (pivot, number) if descending else (number, pivot)
    return left <= right if with_equals else left < right


@Intrinsic
def _lanes_for(builder: Builder, number: Value) -> Value:
    return literal(_VECTOR_BYTES // size_of(number.parts[0].machine) if has_feature("avx2") else 1)


@Intrinsic
def _separate_vector(builder: Builder, numbers: Value, test: Value, table: Value, rows: Value) -> Value:
    """Store a vector at two rows, with the numbers that go first at its front. Return how many those are."""
    pivot, *constants = test.items
    size = size_of(pivot.parts[0].machine)
    lanes, at = _VECTOR_BYTES // size, numbers.parts[0]
    routine = builder.program.entry(_goes_first, pivot.type, pivot.type, *(Static(each.known) for each in constants))
    vector = builder.emit("load", f"{pivot.parts[0].machine}x{lanes}", at)
    (flags,) = lanewise(builder, routine, [vector, *pivot.parts], lanes)
    byte = shuffle(builder, flags, Constant(flags.machine, False), range(8))
    mask = builder.cast(builder.emit("bitcast", "uint8", byte), "int64")
    separated = packed(builder, at, mask, lanes, size)
    for row in rows.items:
        builder.append("store", (), (cells_of_row(builder, table.items[0], row)[0][0], separated))
    return python_int(ones(builder, mask))


@Intrinsic
def _from(builder: Builder, numbers: Value, start: Value) -> Value:
    nbytes = builder.compute("mul", start.parts[0], index(numbers.type.dtype.itemsize))
    return Value(numbers.type, (builder.offset(numbers.parts[0], nbytes),))


def _separate(numbers: Any, following: Any, test: Any, table: Any, front: int, back: int) -> int:
    """Add a block's numbers to a table, which fills from both ends. Return the new `front`."""
    lanes = _lanes_for(test[0])
    for step in range(_BLOCK // lanes):
        i = step * lanes
        prefetch(following, i, lanes)
        if lanes > 1:
            count = _separate_vector(_from(numbers, i), test, table, (front, back - lanes))
        else:
            number = numbers.load(i)
            table.store(front, number)
            table.store(back - 1, number)
            count = int(_goes_first(number, *test))
        front, back = front + count, back - lanes + count
    return front


def _block_at(grid: Any, item: int, block: int) -> int:
    """Each row is rotated by a different amount, so that no pattern in the data lines up with the items."""
    start, _, items, rows_before_gap, gap = grid
    row, within = divmod(block * _BLOCK, _STRIPE)
    column = machine.remainder(item + (row * row * _GOLDEN >> 11), items)
    return start + (row * items + column) * _STRIPE + within + (0 if row < rows_before_gap else gap)


def _move(table: Any, row: int, count: int, numbers: Any, first: int) -> None:
    for k in range(count):
        numbers.store(first + k, table.load(row + k))


def _split_blocks(numbers: Any, element: Any, test: Any, grid: Any, item: int) -> int:
    """Return how many of an item's numbers go first.

    Blocks are read from both ends, and one is written whenever a side has enough and an emptied block to put it in.
    The next block is read from an end that has no emptied one. So the table never holds more than two blocks.
    """
    table, front, back = stack_table(_TABLE_ROWS, element), 0, _TABLE_ROWS
    written_left = read_left = 0
    read_right = written_right = int(grid[1]) * (_STRIPE // _BLOCK)
    while read_left < read_right:
        if written_left == read_left:
            block, following, read_left = read_left, read_left + 1, read_left + 1
        else:
            block, following, read_right = read_right - 1, read_right - 2, read_right - 1
        start, ahead = _block_at(grid, item, block), _block_at(grid, item, following)
        grown = _separate(_from(numbers, start), _from(numbers, ahead), test, table, front, back)
        front, back = grown, back - _BLOCK + grown - front
        while front >= _BLOCK and written_left < read_left:
            _move(table, front - _BLOCK, _BLOCK, numbers, _block_at(grid, item, written_left))
            front, written_left = front - _BLOCK, written_left + 1
        while back + _BLOCK <= _TABLE_ROWS and read_right < written_right:
            _move(table, back, _BLOCK, numbers, _block_at(grid, item, written_right - 1))
            back, written_right = back + _BLOCK, written_right - 1
    if written_left < written_right:
        start = _block_at(grid, item, written_left)
        _move(table, 0, front, numbers, start)
        _move(table, back, _BLOCK - front, numbers, start + front)
    return written_left * _BLOCK + front


def _split_item(numbers: Any, element: Any, descending: bool, with_equals: bool, tasks: Any, task: int) -> int:
    pivot, item, grid = tasks.load(task)
    start, rows, items, _, gap = grid
    count = _split_blocks(numbers, element, (pivot, descending, with_equals), grid, item)
    if items == 1:
        for i in range(start + rows * _STRIPE, start + rows * _STRIPE + gap):
            number = numbers.load(i)
            numbers.store(i, numbers.load(start + count))
            numbers.store(start + count, number)
            count += int(_goes_first(number, pivot, descending, with_equals))
    return count


@functools.cache
def _places() -> NDArray:
    """One in each stretch of the unit interval, in no pattern."""
    steps = np.arange(SAMPLE, dtype=np.int64)
    return (steps + steps * steps * _GOLDEN % 65537 / 65537) / SAMPLE


def samples_of(numbers: NDArray, starts: NDArray, stops: NDArray) -> NDArray:
    """Return a row for each piece. None is empty."""
    return numbers[starts[:, None] + (_places() * (stops - starts)[:, None]).astype(np.intp)]


class Splitter:
    """The arrangement that it leaves depends on `items`, which is how many a launch should have, not on threads."""

    def __init__(self, policy: Executor, numbers: NDArray, descending: bool, items: int) -> None:
        self.policy, self.numbers, self.descending, self.items = policy, numbers, descending, items
        self._data = ranges.as_output(numbers)

    def _round(self, starts: NDArray, stops: NDArray, pivots: NDArray, with_equals: bool, items: NDArray) -> NDArray:
        """Return the starts and stops of what is still mixed."""
        rows, gaps = np.divmod(stops - starts, items * _STRIPE)
        expected = rows
        if items.max() > 1:
            firsts = _goes_first(samples_of(self.numbers, starts, stops), pivots[:, None], self.descending, with_equals)
            expected = np.where(items > 1, rows * firsts.sum(axis=1) // SAMPLE, rows)
        piece, first_tasks = np.repeat(np.arange(len(items)), items), np.cumsum(items) - items
        grids = tuple(each[piece] for each in (starts, rows, items, expected, gaps))
        tasks = ranges.as_input((pivots[piece], np.arange(len(piece)) - first_tasks[piece], grids))
        counts, constants = (
            np.empty(len(piece), np.int64),
            map(Static, (self._data.element, self.descending, with_equals)),
        )
        work = tabulated(len(piece), _split_item, self._data, *constants, tasks)
        primitives.for_each(self.policy, work, ranges.as_output(counts))
        least, most = (extreme.reduceat(counts, first_tasks) for extreme in (np.minimum, np.maximum))
        first_row, end_row = np.minimum(least // _STRIPE, expected), np.maximum(-(-most // _STRIPE), expected)
        mixed = [first_row * items * _STRIPE, end_row * items * _STRIPE + gaps]
        return starts + np.where(items > 1, mixed, least)

    def split(self, starts: NDArray, stops: NDArray, pivots: NDArray, with_equals: bool) -> NDArray:
        """Move what comes before each pivot, and its equals if asked, to the front of its piece. Return the ends."""
        starts, stops, most_items = starts.copy(), stops.copy(), np.full(len(starts), 1 << 30)
        while (sizes := stops - starts).any():
            item_size = min(max(int(sizes.sum()) // self.items, _SHORTEST_ITEM), _LONGEST_ITEM)
            # Fewer in each round, so that this ends even if the data is made to defeat the rotations.
            items = np.maximum(np.minimum(-(-sizes // item_size), most_items), 1)
            left, most_items = sizes > 0, items // 2
            starts[left], stops[left] = self._round(starts[left], stops[left], pivots[left], with_equals, items[left])
        return starts
