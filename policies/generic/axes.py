"""Reduce and scan along an axis, with the data seen as (outer, length, inner).

Along the last axis the rows are segments. Along any other, neighbouring columns are folded side by side, so
that memory is read in order. If that is too little parallel work, the rows are cut into chunks, whose
totals are a smaller problem of the same kind.
"""

from typing import Any, NamedTuple

from .. import primitives, ranges, workspace
from ..capture import Captured
from ..compiler import machine
from ..compiler.types import Node, Static
from ..own import node, own
from ..policy import Policy
from ..primitives import Folding
from ..ranges import Range
from . import segments
from .replaceable import divide_up, is_fine_grained, launch

_ROWS_AT_ONCE = 4
_FEWEST_ROWS = 64
_WIDEST_BLOCK = 2048


class Grid(NamedTuple):
    outer: int
    length: int
    inner: int


class _Sweep(Node):
    """Folds a chunk of rows for a block of columns. `totals` has the running carry of each chunk and column."""

    source: Any
    sink: Any
    totals: Any
    prefixes: Any
    """The inclusive scan of an earlier sweep's totals, or None."""
    fold: Any
    seeded: bool
    seed: Any
    exclusive: Any
    length: int
    inner: int
    rows: int
    width: int

    def run(self, item: int) -> None:
        row_of_totals, block = divmod(item, (self.inner + self.width - 1) // self.width)
        outer, chunk = divmod(row_of_totals, (self.length + self.rows - 1) // self.rows)
        columns = min(self.width, self.inner - block * self.width)
        cell = row_of_totals * self.inner + block * self.width
        at = (outer * self.length + chunk * self.rows) * self.inner + block * self.width
        remaining = min(self.rows, self.length - chunk * self.rows)
        if chunk == 0 and self.seeded:
            for column in range(columns):
                self.totals.store(cell + column, self.seed)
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
    sweep.run(item)


def _widened(fold: Any, element: Any) -> Any:
    return fold.widen(fold.narrow(element))


def _narrowed(fold: Any, carry: Any) -> Any:
    return fold.narrow(carry)


class _Columns:
    """Sources and sinks here are of the carry type."""

    def __init__(self, policy: Policy, folding: Folding, fold: Captured) -> None:
        self.policy, self.fold, self.carry = policy, fold, folding.types.carry
        self.seed = Captured(self.carry, folding.seed)

    def _cut(self, grid: Grid) -> tuple[int, int]:
        """Return the rows in a chunk and the columns in a block."""
        queue = self.policy._queue
        width = min(grid.inner, 1 if is_fine_grained(self.policy) else _WIDEST_BLOCK)
        wanted = 1 if queue.folds_in_order else queue.parallel_items // (grid.outer * divide_up(grid.inner, width))
        return max(_FEWEST_ROWS, divide_up(grid.length, max(wanted, 1))), width

    def _sweep(self, source: Range, grid: Grid, seeded: bool, sink: Any, prefixes: Any, exclusive: bool) -> Range:
        rows, width = self._cut(grid)
        chunks = grid.outer * divide_up(grid.length, rows)
        totals = workspace.scratch(self.policy, self.carry, chunks * grid.inner)
        settings = (seeded, self.seed, Static(exclusive), grid.length, grid.inner, rows, width)
        sweep = node(_Sweep, source, sink, totals, prefixes, self.fold, *settings)
        launch(self.policy, chunks * divide_up(grid.inner, width), _run, sweep)
        return totals

    def _chunk_totals(self, source: Range, grid: Grid, seeded: bool) -> tuple[Range, Grid]:
        totals = self._sweep(source, grid, seeded, ranges.discarded(0), Static(None), False)
        return totals, grid._replace(length=totals.size // (grid.outer * grid.inner))

    def reduce(self, source: Range, grid: Grid, seeded: bool) -> Range:
        totals, smaller = self._chunk_totals(source, grid, seeded)
        return totals if smaller.length == 1 else self.reduce(totals, smaller, False)

    def scan(self, source: Range, grid: Grid, seeded: bool, sink: Range, exclusive: bool) -> None:
        prefixes: Any = Static(None)
        if grid.length > self._cut(grid)[0]:
            totals, smaller = self._chunk_totals(source, grid, seeded)
            prefixes = workspace.scratch(self.policy, self.carry, totals.size)
            self.scan(totals, smaller, False, prefixes, False)
        self._sweep(source, grid, seeded, sink, prefixes, exclusive)


def reduce_axis(policy: Policy, source: Range, grid: Grid, folding: Folding, sink: Range) -> None:
    if not sink.size or not grid.length:
        if not grid.length:
            folding.start_from_identity("Reducing along an empty axis")
        primitives.for_each(policy, ranges.repeated(segments.initial(folding), sink.size), sink)
    elif grid.inner == 1:
        offsets = ranges.counting(range(0, source.size + 1, grid.length))
        segments.reduce_segments(policy, source, offsets, range(source.size), False, folding, sink)
    else:
        fold = workspace.settled(policy, folding.operator)
        workspace.check_output(policy, folding.types.result, sink)
        totals = _Columns(policy, folding, fold).reduce(
            ranges.mapped(source, own(_widened, fold)), grid, folding.has_init
        )
        primitives.for_each(policy, ranges.mapped(totals, own(_narrowed, fold)), sink)


def scan_axis(policy: Policy, source: Range, grid: Grid, folding: Folding, sink: Range, exclusive: bool) -> None:
    if not source.size or grid.length == source.size:
        primitives.scan(policy, source, folding, sink, exclusive=exclusive)
    elif grid.inner == 1:
        heads = segments.heads_of(policy, ranges.counting(range(0, source.size, grid.length)), 0, source.size)
        segments.scan_by_heads(policy, heads, source, folding, sink, exclusive)
    else:
        if exclusive:
            folding.start_from_identity("An exclusive scan")
        fold = workspace.settled(policy, folding.operator, sink)
        widened = ranges.mapped(workspace.settled(policy, source, sink), own(_widened, fold))
        with workspace.written_locally(policy, folding.types.result, sink) as local:
            narrowed = ranges.mapped_output(local, own(_narrowed, fold))
            _Columns(policy, folding, fold).scan(widened, grid, folding.has_init, narrowed, exclusive)
