"""Finds the first k elements of a stable sort of each line, without sorting the lines.

A long line is cut into groups. Each of its first k elements is in one of the k groups whose own first elements come
first, so the search goes on among those. A CPU finishes with a heap, which most elements are too late to enter.
"""

from typing import Any

import numpy as np

from ..compiler import machine
from ..compiler.types import INT64, UINT32, Node, Tuple
from ..execution.executor import Executor
from ..operands import ranges
from ..operands.capture import Captured
from ..operands.closures import closure, guided, node, tabulated
from ..operands.order import by_first_field, make_order
from ..operands.ranges import Range
from ..support.sizes import divide_up, smaller, surely
from . import workspace
from .basic import Folding, calculated
from .replaceable import is_fine_grained, launch
from .segment_sorting import sort_rows, sort_rows_into
from .sweeps import GAP, Grid, Sweep, run_sweep

_NARROWING = 16
"""A line must be this many times longer than k for anything but a sort to pay."""
_LONGEST_TO_SORT, _MOST_TO_SORT = 4096, 1 << 21
_ENOUGH_HEAPS, _FEWEST_PER_ITEM = 8, 1 << 15
_PROBED_AT_ONCE = 32


class Lines(Node):
    """A grid whose lines are numbered in C order."""

    data: Any
    length: int
    inner: int

    def at(self, line: int, position: int) -> Any:
        if self.inner == 1:
            return self.data.load(line * self.length + position)
        plane, column = machine.divide(line, self.inner), machine.remainder(line, self.inner)
        return self.data.load((plane * self.length + position) * self.inner + column)


def _leading(lines: Any, count: int, i: int) -> Any:
    return lines.at(machine.divide(i, count), machine.remainder(i, count))


def _placed(lines: Any, narrow: Any, i: int) -> Any:
    position = machine.remainder(i, lines.length)
    return lines.at(machine.divide(i, lines.length), position), machine.cast(position, narrow)


def _keep_leading(kept: Any, length: int, k: int, i: int, pair: Any) -> None:
    if machine.remainder(i, length) < k:
        kept.store(machine.divide(i, length) * k + machine.remainder(i, length), pair[1])


def _by_sorting(policy: Executor, keys: Range, grid: Grid, k: int, order: Captured, found: Range) -> None:
    narrow = Captured(UINT32 if surely(grid.length < 2**32) else INT64, [0])
    pairs = tabulated(keys.size, _placed, node(Lines, keys, *grid[1:]), narrow)
    sink = guided(
        ranges.discarded(keys.size), ranges.counting(keys.size), closure(_keep_leading, found, grid.length, k)
    )
    sort_rows_into(policy, pairs, sink, grid.length, by_first_field(order))


def _is_later(order: Any, one: Any, other: Any) -> bool:
    """Of two (key, position)."""
    is_tied = not order.key_before(one[0], other[0])
    return order.key_before(other[0], one[0]) | (is_tied & (one[1] > other[1]))


def _sift_down(heap: Any, order: Any, root: int, size: int, at: int, pair: Any) -> None:
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += child + 1 < size and _is_later(order, heap.load(root + child + 1), heap.load(root + child))
        if not _is_later(order, heap.load(root + child), pair):
            break
        heap.store(root + at, heap.load(root + child))
        at = child
    heap.store(root + at, pair)


def _has_earlier(keys: Any, order: Any, start: int, latest: Any) -> bool:
    machine.allow_simd()
    count = np.uint32(0)
    for i in range(_PROBED_AT_ONCE):
        count += order.key_before(keys.load(start + i), latest)
    return bool(count)


def _heap_of_row(keys: Any, order: Any, length: int, k: int, heap: Any, root: int, first: int) -> None:
    """Leave a row's first k in a heap with the latest on top."""
    for at in range(k - 1, -1, -1):
        _sift_down(heap, order, root, k, at, (keys.load(first + at), at))
    latest = heap.load(root)[0]
    for start in range(k, length, _PROBED_AT_ONCE):
        if start + _PROBED_AT_ONCE > length or _has_earlier(keys, order, first + start, latest):
            for at in range(start, min(start + _PROBED_AT_ONCE, length)):
                if order.key_before(keys.load(first + at), latest):
                    _sift_down(heap, order, root, k, 0, (keys.load(first + at), at))
                    latest = heap.load(root)[0]


def _rank_rows(keys: Any, order: Any, sizes: Any, heap: Any, found: Any, item: int) -> None:
    rows, share, length, k = sizes
    root = item * (k + GAP)
    for row in range(item * share, min(item * share + share, rows)):
        _heap_of_row(keys, order, length, k, heap, root, row * length)
        for size in range(k - 1, -1, -1):
            found.store(row * k + size, heap.load(root)[1])
            _sift_down(heap, order, root, size, 0, heap.load(root + size))


def _by_heaps(policy: Executor, keys: Range, grid: Grid, k: int, order: Captured, found: Range) -> None:
    share = divide_up(grid.outer, smaller(policy._queue.parallel_items, divide_up(keys.size, _FEWEST_PER_ITEM)))
    items = divide_up(grid.outer, share)
    heaps = workspace.scratch(policy, Tuple((keys.element, INT64)), items * (k + GAP))
    launch(policy, items, _rank_rows, keys, order, (grid.outer, share, grid.length, k), heaps, found)


def _earlier(order: Any, left: Any, right: Any) -> Any:
    return machine.select(order.key_before(right, left), right, left)


def _group_for(length: int, k: int) -> int:
    """There are then about as many groups as candidates."""
    return 1 << (length // k).bit_length() // 2


class _Candidates(Node):
    """For each line, the elements of its k `chosen` groups, and then those after its last whole group."""

    lines: Any
    chosen: Any
    k: int
    group: int

    def position_of(self, line: int, candidate: int) -> int:
        rank, within = machine.divide(candidate, self.group), machine.remainder(candidate, self.group)
        group = int(self.chosen.load(line * self.k + rank)) if rank < self.k else self.lines.length // self.group
        return group * self.group + within

    def at(self, line: int, candidate: int) -> Any:
        return self.lines.at(line, self.position_of(line, candidate))


def _position_in_line(candidates: Any, best: Any, found: Any, i: int) -> None:
    found.store(i, candidates.position_of(machine.divide(i, candidates.k), int(best.load(i))))


def _among(policy: Executor, lines: Captured, count: int, length: int, k: int, order: Captured) -> Range:
    keys = workspace.scratch_copy(policy, tabulated(count * length, _leading, lines, length))
    return first_of_lines(policy, keys, Grid(count, length, 1), k, order)


def _by_groups(policy: Executor, keys: Range, grid: Grid, k: int, order: Captured, found: Range) -> None:
    group, count = calculated(policy, grid.length, _group_for, grid.length, k), grid.outer * grid.inner
    fold, groups = Folding(policy, keys.element, closure(_earlier, order)).commuting(), divide_up(grid.length, group)
    firsts = workspace.scratch(policy, keys.element, count * groups)
    run_sweep(policy, Sweep(keys, grid, fold.operator, group, totals=firsts))
    chosen = _among(policy, node(Lines, firsts, groups, grid.inner), count, grid.length // group, k, order)
    sort_rows(policy, chosen, k, make_order())
    candidates = node(_Candidates, node(Lines, keys, *grid[1:]), chosen, k, group)
    best = _among(policy, candidates, count, k * group + grid.length % group, k, order)
    launch(policy, found.size, _position_in_line, candidates, best, found)


def first_of_lines(policy: Executor, keys: Range, grid: Grid, k: int, order: Captured) -> Range:
    """Return the positions of each line's first k, line after line. All is within reach, and k is from 1 to a line."""
    found, is_few = workspace.scratch(policy, INT64, grid.outer * grid.inner * k), keys.size <= _MOST_TO_SORT
    if grid.length < _NARROWING * k:
        way = _by_sorting
    elif is_fine_grained(policy):
        way = _by_sorting if is_few and grid.length <= _LONGEST_TO_SORT else _by_groups
    else:
        way = _by_heaps if grid.inner == 1 and (is_few or grid.outer >= _ENOUGH_HEAPS) else _by_groups
    way(policy, keys, grid, k, order, found)
    return found
