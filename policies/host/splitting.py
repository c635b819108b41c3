"""Partitions plain numbers around a pivot: in place, on threads, in one pass over memory, and not stably.

The array is seen as rows of blocks. Each item of work takes one block from every row, and partitions these as if
they were one array. All items see much the same numbers, so their boundaries fall within a few rows of each other,
and only those rows are left to do. What does not fill a row is kept where they are expected.

An item leaves a permutation. Nothing depends on the number of threads.
"""

import functools
from typing import Any

import numpy as np

from .. import ranges
from ..compiler import machine
from ..compiler.types import Node, Static
from ..generic.replaceable import launch
from ..memory.buffer import NDArray
from ..own import node
from ..policy import Policy
from ..rounding import divide_up
from .cells import stack_table
from .sifting import GROUP, sift

SAMPLE = 1024
FEWEST_TO_SPLIT = 1 << 18
"""NumPy's own partition does fewer sooner than a kernel is launched."""
_BLOCK = 1024
_FEWEST_ROWS, _MOST_ROWS, _ENOUGH_ITEMS = 64, 1024, 64
_GOLDEN = 0x9E3779B1


class _Sides(Node):
    """Judges each number by `goes_first(number, pivot)`."""

    numbers: Any
    goes_first: Any
    pivot: Any
    streamed = ("numbers",)

    def load(self, i: int) -> Any:
        number = self.numbers.load(i)
        return bool(self.goes_first(number, self.pivot)), number


def _block_at(grid: Any, item: int, row: int) -> int:
    """Each row is rotated by a different amount, so that no pattern in the data lines up with the items."""
    _, items, rows_before_gap, gap = grid
    column = machine.remainder(item + (row * row * _GOLDEN >> 11), items)
    return (row * items + column) * _BLOCK + (0 if row < rows_before_gap else gap)


def _move(table: Any, row: int, count: int, numbers: Any, first: int) -> None:
    for k in range(count):
        numbers.store(first + k, table.load(row + k))


def _split_blocks(sides: Any, element: Any, grid: Any, boundaries: Any, item: int) -> None:
    """Read blocks from both ends, and write one whenever a side has enough and an emptied block to put it in.

    The next block is read from an end that has no emptied one. So the tables never hold more than two blocks.
    """
    numbers = sides.numbers
    firsts, lasts = stack_table(2 * _BLOCK + GROUP, element), stack_table(2 * _BLOCK + GROUP, element)
    first_count, last_count = 0, 0
    written_left, read_left, read_right, written_right = 0, 0, grid[0], grid[0]
    while read_left < read_right:
        if written_left == read_left:
            row, following, read_left = read_left, read_left + 1, read_left + 1
        else:
            row, following, read_right = read_right - 1, read_right - 2, read_right - 1
        start, ahead = _block_at(grid, item, row), _block_at(grid, item, following)
        grown = sift(sides, start, _BLOCK, _BLOCK, firsts, first_count, lasts, last_count, ahead)
        first_count, last_count = grown, last_count + _BLOCK - (grown - first_count)
        while first_count >= _BLOCK and written_left < read_left:
            first_count -= _BLOCK
            _move(firsts, first_count, _BLOCK, numbers, _block_at(grid, item, written_left))
            written_left += 1
        while last_count >= _BLOCK and read_right < written_right:
            last_count, written_right = last_count - _BLOCK, written_right - 1
            _move(lasts, last_count, _BLOCK, numbers, _block_at(grid, item, written_right))
    if written_left < written_right:
        start = _block_at(grid, item, written_left)
        _move(firsts, 0, first_count, numbers, start)
        _move(lasts, 0, last_count, numbers, start + first_count)
    boundaries.store(item, written_left)


@functools.cache
def _places() -> NDArray:
    """One in each stretch of the unit interval, in no pattern."""
    steps = np.arange(SAMPLE, dtype=np.int64)
    return (steps + steps * steps * _GOLDEN % 65537 / 65537) / SAMPLE


def sample_of(numbers: NDArray) -> NDArray:
    return numbers[(_places() * len(numbers)).astype(np.intp)]


def partition_at(numbers: NDArray, k: int, descending: bool) -> None:
    """NumPy's partition, in either order."""
    if descending:
        numbers[::-1].partition(len(numbers) - 1 - k)
    else:
        numbers.partition(k)


def _split_most(policy: Policy, numbers: NDArray, goes_first: np.ufunc, pivot: Any) -> slice:
    """Return the part that is still mixed."""
    blocks = len(numbers) // _BLOCK
    items = max(min(blocks // _FEWEST_ROWS, _ENOUGH_ITEMS), divide_up(blocks, _MOST_ROWS))
    rows, gap = divmod(len(numbers), items * _BLOCK)
    expected = rows * int(np.count_nonzero(goes_first(sample_of(numbers), pivot))) // SAMPLE
    data, boundaries = ranges.as_output(numbers), np.empty(items, np.int64)
    sides, grid = node(_Sides, data, goes_first, pivot), (rows, items, expected, gap)
    launch(policy, items, _split_blocks, sides, Static(data.element), grid, ranges.as_output(boundaries))
    first, last = min(expected, int(boundaries.min())), max(expected, int(boundaries.max()) + 1)
    return slice(first * items * _BLOCK, min(last, rows) * items * _BLOCK + gap)


def split(policy: Policy, numbers: NDArray, goes_first: np.ufunc, pivot: Any) -> int:
    """Move the numbers for which the comparison `goes_first(number, pivot)` holds to the front, and count them."""
    start = 0
    while len(numbers) > FEWEST_TO_SPLIT:
        size, mixed = len(numbers), _split_most(policy, numbers, goes_first, pivot)
        start, numbers = start + mixed.start, numbers[mixed]
        if 8 * len(numbers) > 7 * size:
            break  # Only data that is made to defeat the rotations does that.
    count = int(np.count_nonzero(goes_first(numbers, pivot)))
    if 0 < count < len(numbers):
        partition_at(numbers, count, goes_first in (np.greater, np.greater_equal))
    return start + count
