"""Reduce and scan along an axis, in sweeps (sweeps.py).

If the lines are too few to be enough parallel work, they are cut into chunks, whose totals are a smaller problem of the
same kind. Distant operands too large for the device pass through it in slabs.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..compiler import conversion
from ..compiler.builder import Builder, Intrinsic, compose
from ..compiler.ir import Value
from ..compiler.types import Builtin, Static, Tuple, Type
from ..execution.executor import Executor
from ..operands import ranges
from ..operands.capture import Captured
from ..operands.closures import closure
from ..operands.folds import Fold, as_operator
from ..operands.ranges import Range
from . import basic, segments, workspace
from .basic import Folding
from .replaceable import is_fine_grained, replaceable
from .sweeps import Grid, Sweep, chunk_for, run_sweep

__all__ = ["Grid"]
_FEWEST_ROWS_TO_JOIN = 1 << 16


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


@Intrinsic
def _spread(builder: Builder, value: Value, target: Value) -> Value:
    """Convert it. A lone number stands for every field."""

    def visit(given: Value, wanted: Type) -> Value:
        if not isinstance(wanted, Tuple):
            return conversion.convert(builder, given, wanted)
        items = given.items if isinstance(given.type, Tuple) else [given] * len(wanted.items)
        return compose(wanted, [visit(*pair) for pair in zip(items, wanted.items, strict=True)])

    return visit(value, target.type.value)


def _as_carry(fold: Any, start: Any) -> Any:
    return fold.widen(_spread(start, fold.accumulator))


def _narrowed(fold: Any, carry: Any) -> Any:
    return fold.narrow(carry)


def _seeds(policy: Executor, folding: Folding, starts: Range | None, lines: int, sink: Range) -> Range | None:
    """Return the carry that comes before each line."""
    if starts is not None:
        return workspace.isolated(policy, ranges.mapped(starts, closure(_as_carry, folding.operator)), sink)
    return ranges.repeated(Captured(folding.types.carry, folding.seed), lines) if folding.has_init else None


def _fold_of_carries(sweep: Sweep) -> Captured:
    """Carries differ from accumulators only in a sum."""
    if sweep.carry is sweep.accumulator:
        return sweep.fold
    return Captured(Fold.of(as_operator(Builtin("np.add")), *[Static(sweep.carry)] * 2, Static(True)), [])


def _in_chunks(policy: Executor, sweep: Sweep) -> Sweep:
    return sweep._replace(chunk=chunk_for(policy, sweep))


def _totals_of_chunks(policy: Executor, sweep: Sweep) -> Sweep:
    """Fold each chunk, and return a sweep over those totals."""
    grid = sweep.of_chunks
    totals = workspace.scratch(policy, sweep.carry, math.prod(grid))
    run_sweep(policy, Sweep(sweep.source, sweep.grid, sweep.fold, sweep.chunk, sweep.seeds, totals=totals))
    return Sweep(totals, grid, _fold_of_carries(sweep), grid.length)


def _rows_to_join(policy: Executor, sweep: Sweep) -> int:
    """Rows that vectors would not fill are folded as fewer, wider ones, if the operator commutes. 0 means not to."""
    _, length, inner = sweep.grid
    if not sweep.commutes or policy._queue.folds_in_order or inner == 1 or length < _FEWEST_ROWS_TO_JOIN:
        return 0
    choices = (32, 4) if inner < 16 else (4,) if inner < 256 and inner % 4 else ()
    return next((together for together in choices if length % together == 0), 0)


def _reduce(policy: Executor, sweep: Sweep) -> None:
    """Fill `totals` with the fold of each whole line."""
    if together := _rows_to_join(policy, sweep):
        outer, length, inner = sweep.grid
        wide = Grid(outer, length // together, together * inner)
        totals = workspace.scratch(policy, sweep.carry, outer * wide.inner)
        _reduce(policy, Sweep(sweep.source, wide, sweep.fold, wide.length, totals=totals))
        sweep = sweep._replace(source=totals, grid=Grid(outer, together, inner), fold=_fold_of_carries(sweep))
    sweep = _in_chunks(policy, sweep)
    if sweep.chunk >= sweep.grid.length:
        run_sweep(policy, sweep)
    else:
        _reduce(policy, _totals_of_chunks(policy, sweep)._replace(totals=sweep.totals))


def _scan(policy: Executor, sweep: Sweep, keeps_totals: bool = False) -> Range | None:
    """With `keeps_totals`, return those of the last plane's lines."""
    sweep = _in_chunks(policy, sweep)
    if sweep.chunk < sweep.grid.length:
        of_totals = _totals_of_chunks(policy, sweep)
        _scan(policy, of_totals._replace(sink=of_totals.source))
        sweep = sweep._replace(prefixes=of_totals.source)
    if keeps_totals:
        sweep = sweep._replace(totals=workspace.scratch(policy, sweep.carry, math.prod(sweep.of_chunks)))
    run_sweep(policy, sweep)
    return None if sweep.totals is None else sweep.totals[-sweep.grid.inner :]


def _sweeps(policy: Executor, whole: Sweep, most: int) -> Iterator[tuple[_Slab, Sweep]]:
    """Yield each slab with its part of a sweep, within reach."""
    source, seeds = whole.source, whole.seeds
    if source.size > most:
        source, seeds = workspace.sliceable(source), seeds and workspace.sliceable(seeds)
    for slab in _slabs(whole.grid, most):
        starts = workspace.within_reach(policy, seeds[slab.lines]) if seeds and slab.is_first else None
        elements = workspace.within_reach(policy, source[slab.elements])
        yield slab, Sweep(elements, slab.grid, whole.fold, slab.grid.length, starts)


def _reduce_into(policy: Executor, whole: Sweep, element: Type, sink: Range, most: int) -> None:
    """Store each line's total in `sink`, which may be out of reach, as an `element`."""
    narrowing, totals = closure(_narrowed, whole.fold), None
    if whole.source.size > most:
        whole = whole._replace(source=workspace.isolated(policy, whole.source, sink))
    for slab, sweep in _sweeps(policy, whole, most):
        sweep = sweep if slab.is_first else sweep._replace(seeds=totals)
        if slab.is_last:
            with workspace.written_locally(policy, element, sink[slab.lines]) as local:
                _reduce(policy, sweep._replace(totals=ranges.mapped_output(local, narrowing)))
        else:
            totals = workspace.scratch(policy, whole.carry, slab.grid.outer * slab.grid.inner)
            _reduce(policy, sweep._replace(totals=totals))


@replaceable
def has_sweeps_for_rows(policy: Executor) -> bool:
    """On a GPU, the generic sweep would have neighbouring items read far apart. There rows are taken as segments."""
    return not is_fine_grained(policy)


def reduce_axis(
    policy: Executor, source: Range, grid: Grid, folding: Folding, sink: Range, starts: Range | None = None
) -> None:
    """`starts` has an `init` for each line, in place of the folding's own."""
    reduce_axes(policy, source, [grid], folding, sink, starts)


def reduce_axes(
    policy: Executor, source: Range, grids: Sequence[Grid], folding: Folding, sink: Range, starts: Range | None = None
) -> None:
    """Reduce along the first grid's axis, those totals along the next one's, and so on."""
    most = workspace.most_at_once(policy, folding.types.carry, source, sink, *filter(None, [starts]))
    if not sink.size or not source.size:
        if not math.prod(grid.length for grid in grids):
            folding.start_from_identity("Reducing along an empty axis")
        if starts is None:
            return basic.for_each(policy, ranges.repeated(segments.initial(folding), sink.size), sink)
        carries = ranges.mapped(starts, closure(_as_carry, folding.operator))
        return basic.for_each(policy, ranges.mapped(carries, closure(_narrowed, folding.operator)), sink)
    (*earlier, last), fold = grids, workspace.within_reach(policy, folding.operator, sink)
    if not earlier and last.inner == 1 and starts is None and source.size <= most and not has_sweeps_for_rows(policy):
        return segments.reduce_rows(policy, source, last.length, folding, sink)
    workspace.check_output(policy, folding.types.result, sink)
    seeds = _seeds(policy, folding, starts, sink.size, sink)
    for grid in earlier:
        totals = workspace.scratch(policy, folding.types.accumulator, grid.outer * grid.inner)
        _reduce_into(policy, Sweep(source, grid, fold, grid.length), totals.element, totals, most)
        source = totals
    _reduce_into(policy, Sweep(source, last, fold, last.length, seeds), folding.types.result, sink, most)


def _suits_one_scan(policy: Executor, sweep: Sweep) -> bool:
    """Whether rows are better scanned as segments, in one pass, than in chunks, which takes two."""
    return not has_sweeps_for_rows(policy) or chunk_for(policy, sweep) < sweep.grid.length


def scan_axis(
    policy: Executor,
    source: Range,
    grid: Grid,
    folding: Folding,
    sink: Range,
    exclusive: bool,
    starts: Range | None = None,
) -> None:
    if (starts is None and grid.length == source.size) or not source.size:
        basic.scan(policy, source, folding, sink, exclusive=exclusive)
        return
    if exclusive:
        folding.start_from_identity("An exclusive scan")
    most = workspace.most_at_once(policy, folding.types.carry, source, sink, *filter(None, [starts]))
    whole = Sweep(source, grid, folding.operator, grid.length, sink=sink)
    if grid.inner == 1 and starts is None and source.size <= most and _suits_one_scan(policy, whole):
        return segments.scan_rows(policy, source, grid.length, folding, sink, exclusive)
    whole = whole._replace(
        source=workspace.isolated(policy, source, sink) if source.size > most else source,
        fold=workspace.within_reach(policy, folding.operator, sink),
        seeds=_seeds(policy, folding, starts, grid.outer * grid.inner, sink),
    )
    totals = None
    for slab, sweep in _sweeps(policy, whole, most):
        with workspace.written_locally(policy, folding.types.result, sink[slab.elements]) as local:
            sweep = sweep._replace(seeds=sweep.seeds if slab.is_first else totals, sink=local, exclusive=exclusive)
            totals = _scan(policy, sweep, not slab.is_last)
