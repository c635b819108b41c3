"""Sorts each row: short ones in one launch, and long ones by tiles that are then merged within their rows."""

import functools
from typing import Any

from ...compiler import machine
from ...compiler.types import NONE, Static
from ...execution.c_entries import Entry
from ...execution.executor import Executor
from ...execution.jobs import JobInfo
from ...operands import ranges
from ...operands.capture import Captured, may_write
from ...operands.closures import node
from ...operands.order import has_comparison
from ...operands.ranges import Range
from ...primitives import workspace
from ...primitives.single_pass import run
from ...primitives.sorting import Pass, every_pass, take_passes
from ...support.sizes import divide_up
from . import tuning
from .jobs import MergePass, SortTiles
from .recipes import INDEX, Recipe, recipe_without_fold
from .sorting import bytes_of, limits_of, take_turns


class SortRows(SortTiles):
    length: int
    are_short: Any
    threads: Any
    rows: Any
    resident: Any
    blocks: int
    primitive = "sort_rows"

    def length_of_rows(self) -> int:
        return self.length

    @classmethod
    def recipe(cls, info: JobInfo) -> Recipe:
        are_short, threads, rows, resident = (
            info.type.field(name).value for name in ("are_short", "threads", "rows", "resident")
        )
        usual = recipe_without_fold(info)
        return usual._replace(
            entries=usual.entries | {"length_of_rows": Entry(cls.length_of_rows, "Large")},
            flags=(("ARE_SHORT", are_short),),
            shape=tuning.Shape(threads, rows, 1, resident),
        )


class MergeWithinRows(MergePass):
    """Its periods, and its tiles, start afresh in each row."""

    length: int
    blocks: int

    def tile_start(self, tile: int, size: int) -> int:
        row, within = divmod(tile, (self.length + size - 1) // size)
        return row * self.length + within * size

    def bounds(self, position: int) -> tuple[int, int, int]:
        within = machine.remainder(position, self.length)
        start, end = position - machine.remainder(within, self.period), position - within + self.length
        return start, min(start + self.width, end), min(start + self.period, end)

    @classmethod
    def recipe(cls, info: JobInfo) -> Recipe:
        usual = recipe_without_fold(info)
        return usual._replace(entries=usual.entries | {"tile_start": Entry(cls.tile_start, "Large", (INDEX, INDEX))})


def _passes(policy: Executor, data: Range, length: int, order: Captured) -> list[Pass]:
    """The first may be given None for its sink, to work in place."""
    limits, item_bytes, rows = limits_of(policy), bytes_of(data.element), data.size // length
    shape = tuning.for_sorting_rows(limits, item_bytes, length, data.size)
    are_short = bool(length <= shape.tile)
    if are_short:
        blocks = divide_up(rows, shape.threads // divide_up(length, shape.rows))
    else:
        blocks = rows * divide_up(length, shape.tile)

    def sort_tiles(source: Range, sink: Range | None, is_needed: int) -> None:
        constants = map(Static, (are_short, shape.threads, shape.rows, shape.blocks_per_multiprocessor))
        fields = (source, NONE if sink is None else sink, order, NONE, length, *constants, blocks)
        run(policy, node(SortRows, *fields), data.size)

    def merge_runs(width: int, source: Range, sink: Range, is_needed: int) -> None:
        tiles = rows * divide_up(length, tuning.merging_tile(limits, item_bytes))
        job = node(MergeWithinRows, source, source, sink, order, data.size, width, 2 * width, 0, length, tiles)
        run(policy, job, data.size)

    merges = 0 if are_short else (divide_up(length, shape.tile) - 1).bit_length()
    return [sort_tiles, *(functools.partial(merge_runs, shape.tile << step) for step in range(merges))]


def sort_rows(policy: Executor, data: Range, length: int, order: Captured) -> Any:
    if length < 2:
        return None
    if length >= policy._queue.worth_a_launch:
        return NotImplemented
    passes = _passes(policy, data, length, order)
    if len(passes) % 2:
        passes.pop(0)(data, None, 1)  # type: ignore[arg-type]
    if passes:
        spare = workspace.scratch(policy, data.element, data.size)
        take_passes(policy, every_pass(passes), data, spare, has_comparison(order) or may_write(order.type))
    return None


def sort_rows_into(policy: Executor, source: Range, sink: Range, length: int, order: Captured) -> Any:
    is_local = workspace.is_local(policy, source) and workspace.is_local(policy, sink)
    is_storable = source.element is ranges.stored_type(source.element)
    if not (is_local and is_storable and 2 <= length < policy._queue.worth_a_launch):
        return NotImplemented
    source = workspace.within_reach(policy, source.flat(), sink)
    return take_turns(policy, every_pass(_passes(policy, source, length, order)), source, sink.flat())
