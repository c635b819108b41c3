"""Reduce and scan along an axis, with the data seen as (outer, length, inner).

Along the last axis the rows are segments. Along any other, neighbouring columns are folded side by side, so
that memory is read in order. If that is too little parallel work, the rows are cut into chunks, whose
totals are a smaller problem of the same kind. Distant operands too large for the device pass through it in slabs.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..compiler import machine
from ..compiler.types import Node, Static
from ..execution.executor import Executor
from ..operands import ranges
from ..operands.capture import Captured
from ..operands.closures import closure, node
from ..operands.ranges import Range
from ..support.sizes import divide_up, larger, smaller
from . import basic, segments, workspace
from .basic import Folding
from .replaceable import is_fine_grained, launch

_ROWS_AT_ONCE = 4
_FEWEST_ROWS = 64
_WIDEST_BLOCK = 2048
_FEWEST_PER_ITEM = 1 << 17


class Grid(NamedTuple):
    outer: int
    length: int
    inner: int


class _Slab(NamedTuple):
    """Neighbouring elements that make a grid of their own."""

    grid: Grid
    elements: slice
    lines: slice
    """Its positions among the lines along the axis."""
    is_first: bool
    is_last: bool


def _slabs(grid: Grid, most: int) -> Iterator[_Slab]:
    """Cut a grid into slabs of at most `most` elements. Those that continue the same lines follow each other."""
    if math.prod(grid) <= most:
        yield _Slab(grid, slice(None), slice(None), True, True)
        return
    width = min(grid.inner, most)
    rows = min(grid.length, most // width)
    planes = max(1, most // (grid.length * grid.inner))
    for outer in range(0, grid.outer, planes):
        for column in range(0, grid.inner, width):
            for row in range(0, grid.length, rows):
                part = Grid(
                    min(planes, grid.outer - outer), min(rows, grid.length - row), min(width, grid.inner - column)
                )
                start, line = (outer * grid.length + row) * grid.inner + column, outer * grid.inner + column
                elements, lines = slice(start, start + math.prod(part)), slice(line, line + part.outer * part.inner)
                yield _Slab(part, elements, lines, row == 0, row + rows >= grid.length)


class _Sweep(Node):
    """Folds a chunk of rows for a block of columns. `totals` has the running carry of each chunk and column."""

    source: Any
    sink: Any
    totals: Any
    prefixes: Any
    """The inclusive scan of an earlier sweep's totals, or None."""
    fold: Any
    seeded: bool
    seeds: Any
    """One for each line."""
    exclusive: Any
    length: int
    inner: int
    rows: int
    width: int

    def locate(self, task: int) -> tuple[int, int, int, int]:
        """Return a task's row among all chunks, its block, its first place among all totals, and its columns."""
        row_of_totals, block = divmod(task, (self.inner + self.width - 1) // self.width)
        columns = min(self.width, self.inner - block * self.width)
        return row_of_totals, block, row_of_totals * self.inner + block * self.width, columns

    def run(self, row_of_totals: int, block: int, cell: int, columns: int) -> None:
        outer, chunk = divmod(row_of_totals, (self.length + self.rows - 1) // self.rows)
        at = (outer * self.length + chunk * self.rows) * self.inner + block * self.width
        remaining = min(self.rows, self.length - chunk * self.rows)
        if chunk == 0 and self.seeded:
            for column in range(columns):
                self.totals.store(cell + column, self.seeds.load(outer * self.inner + block * self.width + column))
        elif self.prefixes is not None and chunk > 0:
            for column in range(columns):
                self.totals.store(cell + column, self.prefixes.load(cell + column - self.inner))
        else:
            for column in range(columns):
                first = self.source.load(at + column)
                self.totals.store(cell + column, first)
                self.sink.store(at + column, first)
            at, remaining = at + self.inner, remaining - 1
        while remaining >= _ROWS_AT_ONCE:
            self.add_rows(at, cell, columns, _ROWS_AT_ONCE)
            at, remaining = at + _ROWS_AT_ONCE * self.inner, remaining - _ROWS_AT_ONCE
        for row in range(remaining):
            self.add_rows(at + row * self.inner, cell, columns, 1)

    @machine.independent
    def add_rows(self, at: int, cell: int, columns: int, count: int) -> None:
        machine.allow_simd()
        for column in range(columns):
            self.totals.store(cell + column, self.add_down(at + column, count, self.totals.load(cell + column)))

    def add_down(self, at: int, count: int, before: Any) -> Any:
        """By recursion, which unrolls it, with every load ahead of the first store."""
        if not count:
            return before
        after = self.fold.chain(before, self.source.load(at))
        total = self.add_down(at + self.inner, count - 1, after)
        self.sink.store(at, before if self.exclusive else after)
        return total


def _run(sweep: Any, item: int) -> None:
    sweep.run(*sweep.locate(item))


def _run_and_store(sweep: Any, results: Any, tasks: int, items: int, item: int) -> None:
    """Do a share of the tasks with one block of totals, which stays in the cache."""
    cell = item * sweep.width
    for task in range(item * tasks // items, (item + 1) * tasks // items):
        row_of_totals, block, first, columns = sweep.locate(task)
        sweep.run(row_of_totals, block, cell, columns)
        for column in range(columns):
            results.store(first + column, sweep.totals.load(cell + column))


def _widened(fold: Any, element: Any) -> Any:
    return fold.widen(fold.narrow(element))


def _narrowed(fold: Any, carry: Any) -> Any:
    return fold.narrow(carry)


class _Columns:
    """Sources, sinks and seeds here are of the carry type."""

    def __init__(self, policy: Executor, folding: Folding, fold: Captured) -> None:
        self.policy, self.fold, self.carry = policy, fold, folding.types.carry
        self._repeated_seed = ranges.repeated(Captured(self.carry, folding.seed), 0)
        self.initial = self._repeated_seed if folding.has_init else None

    def _cut(self, grid: Grid) -> tuple[int, int]:
        """Return the rows in a chunk and the columns in a block."""
        queue = self.policy._queue
        width = 1 if is_fine_grained(self.policy) else smaller(grid.inner, _WIDEST_BLOCK)
        wanted = 1 if queue.folds_in_order else queue.parallel_items // (grid.outer * divide_up(grid.inner, width))
        return larger(_FEWEST_ROWS, divide_up(grid.length, larger(wanted, 1))), width

    def _settings(self, grid: Grid, seeds: Range | None, exclusive: bool) -> tuple[Any, ...]:
        start = (False, self._repeated_seed) if seeds is None else (True, seeds)
        return self.fold, *start, Static(exclusive), grid.length, grid.inner, *self._cut(grid)

    def is_flat(self, grid: Grid) -> bool:
        """Whether the lines are so short that an array of their totals would cost a CPU as much as reading them."""
        return grid.length <= _FEWEST_ROWS and not is_fine_grained(self.policy)

    def sweep_flat(self, source: Range, grid: Grid, sink: Range, exclusive: bool, results: Range) -> None:
        width = self._cut(grid)[1]
        tasks = grid.outer * divide_up(grid.inner, width)
        items = smaller(smaller(tasks, self.policy._queue.parallel_items), divide_up(source.size, _FEWEST_PER_ITEM))
        totals = workspace.scratch(self.policy, self.carry, items * width)
        sweep = node(_Sweep, source, sink, totals, Static(None), *self._settings(grid, self.initial, exclusive))
        launch(self.policy, items, _run_and_store, sweep, results, tasks, items)

    def _sweep(
        self, source: Range, grid: Grid, seeds: Range | None, sink: Any, prefixes: Any, exclusive: bool
    ) -> Range:
        rows, width = self._cut(grid)
        chunks = grid.outer * divide_up(grid.length, rows)
        totals = workspace.scratch(self.policy, self.carry, chunks * grid.inner)
        sweep = node(_Sweep, source, sink, totals, prefixes, *self._settings(grid, seeds, exclusive))
        launch(self.policy, chunks * divide_up(grid.inner, width), _run, sweep)
        return totals

    def _chunk_totals(self, source: Range, grid: Grid, seeds: Range | None) -> tuple[Range, Grid]:
        totals = self._sweep(source, grid, seeds, ranges.discarded(0), Static(None), False)
        return totals, grid._replace(length=totals.size // (grid.outer * grid.inner))

    def reduce(self, source: Range, grid: Grid, seeds: Range | None) -> Range:
        totals, smaller = self._chunk_totals(source, grid, seeds)
        return totals if smaller.length == 1 else self.reduce(totals, smaller, None)

    def scan(self, source: Range, grid: Grid, seeds: Range | None, sink: Range, exclusive: bool) -> Range:
        """Return the totals of the last plane's lines."""
        prefixes: Any = Static(None)
        if grid.length > self._cut(grid)[0]:
            totals, smaller = self._chunk_totals(source, grid, seeds)
            prefixes = workspace.scratch(self.policy, self.carry, totals.size)
            self.scan(totals, smaller, None, prefixes, False)
        return self._sweep(source, grid, seeds, sink, prefixes, exclusive)[-grid.inner :]


def _inputs(policy: Executor, source: Range, grid: Grid, most: int, fold: Captured) -> Iterator[tuple[_Slab, Range]]:
    """Yield each slab with its elements, within reach and in the carry type."""
    source = workspace.sliceable(source) if source.size > most else source
    for slab in _slabs(grid, most):
        yield slab, ranges.mapped(workspace.within_reach(policy, source[slab.elements]), closure(_widened, fold))


def reduce_axis(policy: Executor, source: Range, grid: Grid, folding: Folding, sink: Range) -> None:
    most = workspace.most_at_once(policy, folding.types.carry, source, sink)
    if not sink.size or not grid.length:
        if not grid.length:
            folding.start_from_identity("Reducing along an empty axis")
        basic.for_each(policy, ranges.repeated(segments.initial(folding), sink.size), sink)
    elif grid.inner == 1 and source.size <= most:
        segments.reduce_rows(policy, source, grid.length, folding, sink)
    else:
        workspace.check_output(policy, folding.types.result, sink)
        fold, totals = workspace.within_reach(policy, folding.operator, sink), None
        columns = _Columns(policy, folding, fold)
        if source.size <= most and columns.is_flat(grid):
            elements = ranges.mapped(workspace.within_reach(policy, source, sink), closure(_widened, fold))
            with workspace.written_locally(policy, folding.types.result, sink) as local:
                results = ranges.mapped_output(local, closure(_narrowed, fold))
                columns.sweep_flat(elements, grid, ranges.discarded(0), False, results)
            return
        source = workspace.isolated(policy, source, sink) if source.size > most else source
        for slab, elements in _inputs(policy, source, grid, most, fold):
            totals = columns.reduce(elements, slab.grid, columns.initial if slab.is_first else totals)
            if slab.is_last:
                basic.for_each(policy, ranges.mapped(totals, closure(_narrowed, fold)), sink[slab.lines])


def scan_axis(policy: Executor, source: Range, grid: Grid, folding: Folding, sink: Range, exclusive: bool) -> None:
    most = workspace.most_at_once(policy, folding.types.carry, source, sink)
    if grid.length == source.size or not source.size:
        basic.scan(policy, source, folding, sink, exclusive=exclusive)
    elif grid.inner == 1 and source.size <= most:
        segments.scan_rows(policy, source, grid.length, folding, sink, exclusive)
    else:
        if exclusive:
            folding.start_from_identity("An exclusive scan")
        fold, totals = workspace.within_reach(policy, folding.operator, sink), None
        columns = _Columns(policy, folding, fold)
        for slab, elements in _inputs(policy, workspace.isolated(policy, source, sink), grid, most, fold):
            with workspace.written_locally(policy, folding.types.result, sink[slab.elements]) as local:
                narrowed = ranges.mapped_output(local, closure(_narrowed, fold))
                if slab.is_first and slab.is_last and columns.is_flat(slab.grid):
                    columns.sweep_flat(elements, slab.grid, narrowed, exclusive, ranges.discarded(0))
                else:
                    seeds = columns.initial if slab.is_first else totals
                    totals = columns.scan(elements, slab.grid, seeds, narrowed, exclusive)
