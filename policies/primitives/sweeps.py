"""A sweep is one pass over the lines along an axis, with the data seen as a grid of (outer, length, inner).

Each line is cut into chunks, and the sweep folds or scans every chunk on its own. These are the generic kernels for
that. On a CPU, neighbouring columns are folded side by side, so that memory is read in order.
"""

from typing import Any, NamedTuple

from ..compiler import machine
from ..compiler.types import NONE, Instance, Node, Static, Type
from ..execution.executor import Executor
from ..execution.jobs import Reduce, Scan
from ..memory.overlap import same_view
from ..operands.capture import Captured
from ..operands.closures import node
from ..operands.ranges import Range
from ..support.sizes import divide_up, larger, smaller
from . import workspace
from .replaceable import is_fine_grained, launch, replaceable
from .runs import fold_in_runs, scan_in_runs
from .serial import fold_range, scan_range

_FEWEST_ROWS = 64
_SHORTEST_PIECE_OF_A_ROW = 1 << 14
_NARROWEST_BLOCK, _WIDEST_BLOCK = 256, 2048
_ALIGNMENT = 16
"""Of a block's columns, so that two threads seldom write to one line of the cache."""
_ENOUGH_TASKS_TO_SCAN = 16
"""A scan in chunks reads everything twice, so it makes do with fewer tasks."""
_FEWEST_PER_ITEM = 1 << 15
GAP = 64
"""Elements between two items' working memory, which keeps it in different lines of the cache."""


class Grid(NamedTuple):
    outer: int
    length: int
    inner: int


class Sweep(NamedTuple):
    """Everything in it is within reach. `seeds`, `prefixes` and `totals` hold carries."""

    source: Range
    grid: Grid
    fold: Captured
    chunk: int
    """The elements of a line that make a chunk. The last chunk may have fewer."""
    seeds: Range | None = None
    """What comes before each line."""
    prefixes: Range | None = None
    """The fold through each chunk, which comes before the next one. Its grid is `of_chunks`."""
    totals: Range | None = None
    """Receives the carry after each chunk. Its grid is `of_chunks`."""
    sink: Range | None = None
    """Receives the scan, if this is one."""
    exclusive: bool = False

    @property
    def of_chunks(self) -> Grid:
        return self.grid._replace(length=divide_up(self.grid.length, self.chunk))

    @property
    def accumulator(self) -> Type:
        return self._of_fold("accumulator")

    @property
    def carry(self) -> Type:
        return self._of_fold("carry")

    @property
    def commutes(self) -> bool:
        return self._of_fold("commutes")

    def _of_fold(self, name: str) -> Any:
        assert isinstance(self.fold.type, Instance)
        return self.fold.type.field(name).value

    def as_node(self, cls: type["Chunks"], *more: Any) -> Captured:
        operands = (self.source, self.sink, self.seeds, self.prefixes, self.totals)
        sizes = (self.grid.length, self.grid.inner, self.chunk, self.of_chunks.length)
        given = (NONE if each is None else each for each in operands)
        return node(cls, *given, self.fold, Static(self.exclusive), *sizes, *more)


class Chunks(Node):
    """A sweep as its kernel sees it. A *task* numbers a chunk among those of all planes."""

    source: Any
    sink: Any
    seeds: Any
    prefixes: Any
    totals: Any
    fold: Any
    exclusive: Any
    length: int
    inner: int
    chunk: int
    chunks: int

    def has_start(self, chunk: int) -> bool:
        return self.seeds is not None if chunk == 0 else self.prefixes is not None

    def start_of(self, plane: int, chunk: int, column: int) -> Any:
        """Return the carry that comes before a chunk, if it has one."""
        if self.seeds is not None and chunk == 0:
            return self.seeds.load(plane * self.inner + column)
        if self.prefixes is not None and chunk > 0:
            return self.prefixes.load((plane * self.chunks + chunk - 1) * self.inner + column)
        return machine.blank(self.fold.carry)

    def load(self, i: int) -> Any:
        """With no `source` the scan is in place."""
        return self.fold.narrow((self.sink if self.source is None else self.source).load(i))

    def store(self, i: int, prefix: Any) -> None:
        if self.sink is not None:
            self.sink.store(i, prefix)

    def put_total(self, at: int, carry: Any) -> None:
        if self.totals is not None:
            self.totals.store(at, carry)


class _Column(Node):
    """One line of a sweep, as a range."""

    sweep: Any
    first: int

    def load(self, i: int) -> Any:
        return self.sweep.load(self.first + i * self.sweep.inner)

    def store(self, i: int, prefix: Any) -> None:
        self.sweep.store(self.first + i * self.sweep.inner, prefix)


_COLUMN, _REDUCE, _SCAN = _Column.of(), Reduce.of(), Scan.of()


class ByLines(Chunks):
    """Each piece of work is one chunk of one line."""

    is_rows: Any
    in_order: Any

    def run(self, item: int, piece: int) -> None:
        task, column = (piece, 0) if self.is_rows else divmod(piece, self.inner)
        plane, chunk = (task, 0) if self.chunks == 1 else divmod(task, self.chunks)
        start, count = plane * self.length + chunk * self.chunk, min(self.chunk, self.length - chunk * self.chunk)
        carry, has_carry = self.start_of(plane, chunk, column), self.has_start(chunk)
        if self.is_rows:
            self.put_total(piece, self.work_on(self, start, start + count, carry, has_carry))
        else:
            line = machine.instance(_COLUMN, self, start * self.inner + column)
            self.put_total(piece, self.work_on(line, 0, count, carry, has_carry))

    def work_on(self, line: Any, start: int, stop: int, carry: Any, has_carry: bool) -> Any:
        if self.sink is None:
            job = machine.instance(_REDUCE, has_carry, carry, line, self.fold)
            return (fold_range if self.in_order else fold_in_runs)(job, start, stop, carry, has_carry)
        job = machine.instance(_SCAN, has_carry, carry, line, self.fold, line, self.exclusive)
        return (scan_range if self.in_order else scan_in_runs)(job, start, stop, carry, has_carry)


class ByBlocks(Chunks):
    """Each piece of work is one chunk of a block of columns. An item keeps their carries in its part of `running`."""

    width: int
    running: Any

    def run(self, item: int, piece: int) -> None:
        task, block = divmod(piece, (self.inner + self.width - 1) // self.width)
        plane, chunk = divmod(task, self.chunks)
        first, cell = block * self.width, item * (self.width + GAP)
        at = (plane * self.length + chunk * self.chunk) * self.inner + first
        columns, remaining = min(self.width, self.inner - first), min(self.chunk, self.length - chunk * self.chunk)
        if self.has_start(chunk):
            for column in range(columns):
                self.running.store(cell + column, self.start_of(plane, chunk, first + column))
        else:
            self.open_with_row(at, cell, columns)
            at, remaining = at + self.inner, remaining - 1
        # More rows at once save loads of the carries, but long rows all compete for one set of the cache.
        together = 2 if self.sink is None else 1
        while remaining >= together:
            self.look_ahead(at, columns, together)
            self.add_rows(at, cell, columns, together)
            at, remaining = at + together * self.inner, remaining - together
        if together > 1 and remaining:
            self.add_rows(at, cell, columns, 1)
        for column in range(columns):
            self.put_total(task * self.inner + first + column, self.running.load(cell + column))

    def look_ahead(self, at: int, columns: int, count: int) -> None:
        """A back end may prefetch `count` later rows."""

    def open_with_row(self, at: int, cell: int, columns: int) -> None:
        for column in range(columns):
            element = self.load(at + column)
            self.running.store(cell + column, self.fold.widen(element))
            self.store(at + column, element)

    @machine.independent
    def add_rows(self, at: int, cell: int, columns: int, count: int) -> None:
        machine.allow_simd()
        for column in range(columns):
            self.running.store(cell + column, self.add_down(at + column, count, self.running.load(cell + column)))

    def add_down(self, at: int, count: int, before: Any) -> Any:
        """By recursion, which unrolls it, with every load ahead of the first store."""
        if not count:
            return before
        after = self.fold.chain(before, self.fold.widen(self.load(at)))
        total = self.add_down(at + self.inner, count - 1, after)
        self.store(at, self.fold.narrow(before if self.exclusive else after))
        return total


def _run_share(sweep: Any, pieces: int, share: int, item: int) -> None:
    for piece in range(item * share, min(item * share + share, pieces)):
        sweep.run(item, piece)


def _shares(policy: Executor, size: int, pieces: int) -> tuple[int, int]:
    """Return the number of items, and the pieces of work that each does."""
    if is_fine_grained(policy):
        return pieces, 1
    share = divide_up(pieces, smaller(policy._queue.parallel_items, divide_up(size, _FEWEST_PER_ITEM)))
    return divide_up(pieces, share), share


def is_in_place(source: Range, sink: Range | None) -> bool:
    if sink is None or source.type is not sink.type or not workspace.is_plain(sink.type):
        return False
    return all(map(same_view, source.leaves, sink.leaves))


def _as_node(sweep: Sweep, cls: type[Chunks], *more: Any) -> Captured:
    """An array that is both read and written goes in once, or binding would copy it."""
    return (sweep._replace(source=None) if is_in_place(sweep.source, sweep.sink) else sweep).as_node(cls, *more)  # type: ignore[arg-type]


def sweep_by_lines(policy: Executor, sweep: Sweep, cls: type[ByLines] = ByLines) -> None:
    outer, chunks, inner = sweep.of_chunks
    items, share = _shares(policy, sweep.source.size, pieces := outer * chunks * inner)
    kernel = _as_node(sweep, cls, Static(bool(inner == 1)), Static(policy._queue.folds_in_order))
    launch(policy, items, _run_share, kernel, pieces, share)


def sweep_by_blocks(policy: Executor, sweep: Sweep, threads: int, cls: type[ByBlocks] = ByBlocks) -> None:
    """Blocks are as wide as leaves one for each thread. Their width does not change the bits."""
    outer, chunks, inner = sweep.of_chunks
    blocks = larger(
        divide_up(inner, _WIDEST_BLOCK), smaller(divide_up(threads, outer * chunks), inner // _NARROWEST_BLOCK)
    )
    width = divide_up(inner, blocks * _ALIGNMENT) * _ALIGNMENT
    items, share = _shares(policy, sweep.source.size, pieces := outer * chunks * divide_up(inner, width))
    running = workspace.scratch(policy, sweep.carry, items * (width + GAP))
    launch(policy, items, _run_share, _as_node(sweep, cls, width, running), pieces, share)


@replaceable
def run_sweep(policy: Executor, sweep: Sweep) -> None:
    """The grid is not empty."""
    if sweep.grid.inner == 1 or is_fine_grained(policy):
        sweep_by_lines(policy, sweep)
    else:
        sweep_by_blocks(policy, sweep, _ENOUGH_TASKS_TO_SCAN)


@replaceable
def chunk_for(policy: Executor, sweep: Sweep) -> int:
    """Return the chunk that gives a sweep enough parallel work. It decides the bits, so it ignores the threads."""
    queue, (outer, length, inner) = policy._queue, sweep.grid
    if queue.folds_in_order:
        return length
    if is_fine_grained(policy):
        return larger(_FEWEST_ROWS, divide_up(length, larger(queue.parallel_items // (outer * inner), 1)))
    if sweep.sink is not None and outer * divide_up(inner, _NARROWEST_BLOCK) >= _ENOUGH_TASKS_TO_SCAN:
        return length
    wanted = larger(queue.parallel_items // (outer * divide_up(inner, _WIDEST_BLOCK)), 1)
    return larger(larger(_FEWEST_ROWS, _SHORTEST_PIECE_OF_A_ROW // inner), divide_up(length, wanted))
