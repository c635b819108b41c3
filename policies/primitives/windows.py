"""Folds of sliding windows, at a cost that does not grow with their width.

Each line is cut into blocks as long as a window. A window is then the end of one block and the start of the next, so
it takes one application of the operator, given the folds of every block's suffixes and prefixes (van Herk).
"""

import copy
from typing import Any

from ..compiler import machine
from ..compiler.types import Node, Static
from ..execution.executor import Executor
from ..operands.closures import node, tabulated
from ..operands.folds import Fold
from ..operands.ranges import Range
from ..support.sizes import divide_up, larger, smaller, surely
from . import basic, workspace
from .axes import Grid
from .basic import Folding
from .replaceable import is_fine_grained, launch
from .segments import scan_by_heads

_WIDEST_DIRECT = 16
_WIDEST_BLOCK_ON_A_GPU, _WIDEST_BLOCK_ON_A_CPU = 1 << 10, 1 << 17
_PADDING = 64
"""Keeps two threads' working memory out of each other's cache lines."""


class _Flipped(Fold):
    """Folds from the right, when it is given the elements in reverse."""

    def combine(self, left: Any, right: Any) -> Any:
        return self.op.combine(right, left)

    def chain(self, left: Any, right: Any) -> Any:
        return self.op.chain(right, left)


class _Lines(Node):
    """The source is (outer, length, inner), and the result (outer, count, inner). None stands for an `inner` of 1."""

    source: Any
    fold: Any
    length: int
    count: int
    inner: Any
    width: int

    def step(self) -> int:
        return 1 if self.inner is None else self.inner

    def carry_at(self, position: int) -> Any:
        return self.fold.widen(self.fold.narrow(self.source.load(position)))

    def locate(self, i: int, extent: int) -> tuple[int, int, int]:
        """Return an element's place in an array of (outer, extent, inner)."""
        row, column = machine.divide(i, self.step()), machine.remainder(i, self.step())
        if row < extent:
            return 0, row, column
        return machine.divide(row, extent), machine.remainder(row, extent), column


def _fold_window(lines: Any, i: Any) -> Any:
    outer, row, column = lines.locate(int(i), lines.count)
    at = (outer * lines.length + row) * lines.step() + column
    total = lines.carry_at(at)
    for k in range(1, lines.width):
        total = lines.fold.chain(total, lines.carry_at(at + k * lines.step()))
    return lines.fold.narrow(total)


def _fold_block(lines: Any, sink: Any, halves: Any, cell: int, spacing: int, place: Any) -> None:
    """Store the windows that start in one block.

    Its suffixes and the next block's prefixes grow together, so that neither waits for its last step alone. Of a
    window's two halves, the one that is ready first is kept in `halves`.
    """
    (outer, block, column), fold, step, width = place, lines.fold, lines.step(), lines.width
    at = (outer * lines.length + block * width) * step + column
    target = (outer * lines.count + block * width) * step + column
    count, suffix = min(width, lines.count - block * width), lines.carry_at(at + (width - 1) * step)
    prefix = suffix
    for k in range(1, width):
        mirrored = width - k
        if k <= mirrored:
            halves.store(cell + mirrored * spacing, suffix)
        elif mirrored < count:
            waiting = halves.load(cell + mirrored * spacing)
            sink.store(target + mirrored * step, fold.narrow(fold.chain(suffix, waiting)))
        suffix = fold.chain(lines.carry_at(at + (mirrored - 1) * step), suffix)
        if k < count:
            entering = lines.carry_at(at + (width + k - 1) * step)
            prefix = entering if k == 1 else fold.chain(prefix, entering)
            if k < mirrored:
                halves.store(cell + k * spacing, prefix)
            else:
                sink.store(target + k * step, fold.narrow(fold.chain(halves.load(cell + k * spacing), prefix)))
    sink.store(target, fold.narrow(suffix))


def _fold_blocks(lines: Any, sink: Any, halves: Any, is_woven: bool, extent: Any, item: Any) -> None:
    """A GPU's neighbouring items take neighbouring tasks and cells. A CPU's each take a stretch."""
    (blocks, tasks, items), item = extent, int(item)
    if is_woven:
        for task in range(item, tasks, items):
            _fold_block(lines, sink, halves, item, items, lines.locate(task, blocks))
    else:
        for task in range(item * tasks // items, (item + 1) * tasks // items):
            _fold_block(lines, sink, halves, item * (lines.width + _PADDING), 1, lines.locate(task, blocks))


def _along_lines(lines: Any, i: Any) -> Any:
    """Return the source as if it were (outer, inner, length)."""
    if lines.inner is None:
        return lines.source.load(i)
    line, row = machine.divide(int(i), lines.length), machine.remainder(int(i), lines.length)
    outer, column = machine.divide(line, lines.inner), machine.remainder(line, lines.inner)
    return lines.source.load((outer * lines.length + row) * lines.inner + column)


def _is_block_edge(lines: Any, is_end: bool, i: Any) -> bool:
    row = machine.remainder(int(i) + is_end, lines.length)
    return not machine.remainder(row, lines.width)


def _join_scans(lines: Any, suffixes: Any, prefixes: Any, i: Any) -> Any:
    outer, row, column = lines.locate(int(i), lines.count)
    at = (outer * lines.step() + column) * lines.length + row
    if not machine.remainder(row, lines.width):
        return suffixes.load(at)
    return lines.fold.combine(suffixes.load(at), prefixes.load(at + lines.width - 1))


def _flipped(folding: Folding) -> Folding:
    types, result = folding.types, copy.copy(folding)
    result.types = types._replace(fold=_Flipped.of(types.fold, *types.fold.items[1:]))
    return result


def fold_windows(policy: Executor, source: Range, grid: Grid, width: int, folding: Folding, sink: Range) -> None:
    """Store the fold of each `width` neighbours along the middle axis. Everything is within reach."""
    queue, count, is_fine = policy._queue, larger(grid.length - width + 1, 0), is_fine_grained(policy)
    is_flat = surely(grid.inner == 1)
    lines = node(_Lines, source, folding.operator, grid.length, count, Static(None) if is_flat else grid.inner, width)
    if width <= _WIDEST_DIRECT and (is_fine or queue.folds_in_order):
        basic.for_each(policy, tabulated(sink.size, _fold_window, lines), sink)
    elif width <= (_WIDEST_BLOCK_ON_A_GPU * (not is_flat) if is_fine else _WIDEST_BLOCK_ON_A_CPU):
        blocks = divide_up(count, width)
        tasks = grid.outer * blocks * grid.inner
        items = smaller(smaller(tasks, queue.parallel_items), divide_up(sink.size, queue.grain))
        halves = workspace.scratch(policy, folding.types.carry, items * (width + _PADDING * (not is_fine)))
        launch(policy, items, _fold_blocks, lines, sink, halves, Static(is_fine), (blocks, tasks, items))
    else:
        size = source.size * (sink.size > 0)
        elements = source.flat().part(0, size) if is_flat else tabulated(size, _along_lines, lines)
        starts, ends = (tabulated(size, _is_block_edge, lines, Static(is_end)) for is_end in (False, True))
        suffixes, prefixes = (workspace.scratch(policy, folding.types.accumulator, size) for _ in range(2))
        scan_by_heads(policy, starts, elements, folding, prefixes, False)
        scan_by_heads(policy, ends[::-1], elements[::-1], _flipped(folding), suffixes[::-1], False)
        basic.for_each(policy, tabulated(sink.size, _join_scans, lines, suffixes, prefixes), sink)
