"""`histogram`: each item of work has a table of its own, so that no atomics are needed and floats repeat."""

import operator
from typing import Any

from ..compiler import machine
from ..compiler.types import INT64, Type
from ..execution.executor import Executor
from ..operands import ranges
from ..operands.capture import Captured
from ..operands.closures import tabulated
from ..operands.order import by_first_field, lower_bound, make_order
from ..operands.ranges import Range
from ..support.sizes import at_most, divide_up, larger, smaller
from . import basic, workspace
from .axes import Grid, reduce_axis
from .basic import Folding
from .ragged import reduce_ragged
from .replaceable import is_fine_grained, launch, replaceable
from .sorting import sort

_STARVED = 64
"""With fewer than this share of the items that a device wants, sorting is faster than private tables."""


def _tally(entries: Any, size: int, tables: Any, bins: int, grain: int, item: int) -> None:
    row = item * bins
    for cell in range(row, row + bins):
        tables.store(cell, machine.blank(tables.load(0)))
    for i in range(item * grain, min(item * grain + grain, size)):
        chosen, weight = entries.load(i)
        if chosen >= 0:
            tables.store(row + chosen, tables.load(row + chosen) + weight)


def _start_of(chosen: Any, size: int, ascending: Any, wanted: int) -> int:
    return lower_bound(chosen, 0, size, ascending, wanted)


def _by_sorting(policy: Executor, entries: Range, total: Type, sink: Range) -> None:
    chosen, weights = workspace.scratch(policy, INT64, entries.size), workspace.scratch(policy, total, entries.size)
    basic.for_each(policy, entries, ranges.zipped([chosen, weights]))
    sort(policy, ranges.zipped([chosen, weights]), by_first_field(make_order()))
    offsets = workspace.scratch_copy(policy, tabulated(sink.size + 1, _start_of, chosen, chosen.size, make_order()))
    reduce_ragged(policy, weights, offsets, Folding(policy, total, operator.add), sink)


@replaceable
def histogram(policy: Executor, chosen: Range, weights: Range | None, sink: Range) -> None:
    """Count how often each position of `sink`, which is scratch memory, is `chosen`; or sum its weights. -1 is none."""
    queue, size, bins, total = policy._queue, chosen.size, sink.size, sink.element
    entries = ranges.zipped([chosen, ranges.repeated(Captured(total, [1]), size) if weights is None else weights])
    planned_for = at_most(size) if weights is None else size  # The division decides the bits of a sum of weights.
    wanted = smaller(queue.parallel_items, planned_for // queue.grain)
    items = larger(1, smaller(wanted, planned_for // (2 * bins)))
    if is_fine_grained(policy) and items * _STARVED < wanted:
        _by_sorting(policy, entries, total, sink)
        return
    tables = workspace.scratch(policy, total, items * bins)
    launch(policy, items, _tally, entries, size, tables, bins, divide_up(size, items))
    reduce_axis(policy, tables, Grid(1, items, bins), Folding(policy, total, operator.add), sink)
