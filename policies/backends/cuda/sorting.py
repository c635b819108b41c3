"""CUDA's sorts: one launch for a few elements, one sweep for each digit of a plain key, and else a merge sort."""

import functools
import operator
from typing import Any

import numpy as np

from ...compiler import ir, machine
from ...compiler.types import BOOL, INT32, INT64, NONE, UINT32, UINT64, Array, Layout, Literal, Static, Type
from ...execution.executor import Executor
from ...execution.jobs import job_info
from ...operands import ranges
from ...operands.analysis import result_of
from ...operands.capture import Captured, may_write
from ...operands.closures import closure, node, tabulated
from ...operands.nodes import Discarded
from ...operands.order import has_comparison, key_of, radix_bytes
from ...operands.ranges import Range
from ...primitives import basic, sorting, workspace
from ...primitives.basic import Folding
from ...primitives.segments import Span, heads_of
from ...primitives.single_pass import run
from ...primitives.sorting import DIGITS, Pass, Passes, bytes_to_sort_by, check_order, doublings, every_pass
from ...support.sizes import at_most, between, is_late, possibly, smaller, surely
from . import tuning
from .jobs import MergePass, RadixPass, RankSort, SortTiles, Tally, WithinSegment
from .queue import CudaQueue

_WIDEST_FOR_RADIX = 128
_NARROWING, _MOST_FOR_TILES = 16, 1 << 21
_MOST_TO_SORT_FOR_ONE = 1 << 22
_FEWEST_FOR_A_COPY = 256
"""One block sorts no more than these in place sooner than two launches sort them by ranks and copy them back."""


def bytes_of(element: Type) -> int:
    return ir.packing(element.parts).size


def limits_of(policy: Executor) -> tuning.Limits:
    assert isinstance(policy._queue, CudaQueue)
    return policy._queue.limits


def _tile_for(policy: Executor, data: Range) -> int:
    return tuning.sorting_tile(limits_of(policy), bytes_of(data.element))


def _small_tile_for(policy: Executor, data: Range) -> int | None:
    """Return the size of the least small tile that holds all of `data`, if one does."""
    tiles = tuning.small_sorting_tiles(limits_of(policy), bytes_of(data.element))
    return next((tile for tile in tiles if surely(data.size <= tile)), None)


def _sort_tiles(policy: Executor, order: Captured, source: Range, sink: Range | None, small: int | None = None) -> None:
    run(policy, node(SortTiles, source, NONE if sink is None else sink, order, Static(small)), source.size)


def _tile_pass(policy: Executor, order: Captured) -> Pass:
    return lambda source, sink, is_needed: _sort_tiles(policy, order, source, sink)


def merge_passes(policy: Executor, data: Range, spare: Range, order: Captured) -> Passes:
    """The tiles are sorted to whichever side lets the last merge end in `data`."""
    merges = doublings(policy, data.size, _tile_for(policy, data), order, MergePass)
    if len(merges) % 2:
        return every_pass([_tile_pass(policy, order), *merges])
    _sort_tiles(policy, order, data, None)
    return every_pass(merges)


def _key_type_for_ranks(policy: Executor, source: Range, order: Captured) -> Type | None:
    """Every block of a sort by ranks loads every element and key, so those must be cheap and have no effects."""
    if has_comparison(order) or may_write(order.type) or may_write(source.type):
        return None
    key_bytes = radix_bytes(result_of(key_of, order.type, source.element))
    kind = UINT32 if key_bytes is None or key_bytes <= 4 else UINT64
    if key_bytes is None or job_info(RankSort.of(source.type, Discarded.of(), order.type, Static(kind))).loops:
        return None
    return kind if surely(source.size <= tuning.most_to_rank(limits_of(policy), kind.dtype.itemsize)) else None


def sort(policy: Executor, data: Range, order: Captured) -> Any:
    if possibly(data.size > _FEWEST_FOR_A_COPY) and _key_type_for_ranks(policy, data, order) is not None:
        sort_into(policy, data, spare := workspace.scratch(policy, data.element, data.size), order)
        return basic.copy(policy, spare, data)
    if surely(data.size < 2) or (small := _small_tile_for(policy, data)) is None:
        return NotImplemented
    _sort_tiles(policy, order, data, None, small)
    return check_order(policy, data, order)


def sort_into(policy: Executor, source: Range, sink: Range, order: Captured) -> Any:
    """The first pass reads the input where it is, and the passes take turns so that the last ends in `sink`."""
    element = ranges.stored_type(source.element)
    is_plain = workspace.is_plain(sink.type) and sink.element is element
    if surely(source.size < 2) or source.element is not element or (has_comparison(order) and not is_plain):
        return NotImplemented
    if not (workspace.is_local(policy, source) and workspace.is_local(policy, sink)):
        return NotImplemented
    source, sink = workspace.within_reach(policy, source.flat(), sink), sink.flat()
    if (key_type := _key_type_for_ranks(policy, source, order)) is not None:
        return run(policy, node(RankSort, source, sink, order, Static(key_type)), source.size * tuning.RANKING_WARPS)
    if (small := _small_tile_for(policy, source)) is not None:
        _sort_tiles(policy, order, source, sink, small)
        return check_order(policy, sink, order)
    key_bytes = bytes_to_sort_by(source, order)
    passes = radix_passes(policy, source, order, key_bytes) if key_bytes else NotImplemented
    if passes is NotImplemented:
        merges = doublings(policy, source.size, _tile_for(policy, source), order, MergePass)
        passes = every_pass([_tile_pass(policy, order), *merges])
    take_turns(policy, passes, source, sink)
    return check_order(policy, sink, order)


def take_turns(policy: Executor, passes: Passes, source: Range, sink: Range) -> None:
    """Unless `sink` can hold the elements between passes, the last pass is the only one that writes it."""
    last = len(passes.steps) - 1
    odd = workspace.scratch(policy, source.element, source.size if last else 0)
    can_hold = workspace.is_plain(sink.type) and sink.element is source.element
    even = sink if can_hold else workspace.scratch(policy, source.element, source.size if last > 1 else 0)
    for number, step in enumerate(passes.steps):
        target = sink if number == last else odd if (last - number) % 2 else even
        is_certain = number < 2 or (number | 1 >= last and not can_hold)
        step(source, target, 1 if is_certain else passes.is_taken(number))
        source = target


def place_nth(policy: Executor, data: Range, k: int, order: Captured) -> Any:
    """A radix sort of a few million is over sooner than the launches that would narrow them down."""
    is_quick = surely(data.size <= _MOST_TO_SORT_FOR_ONE) and bytes_to_sort_by(data, order)
    return sorting.sort(policy, data, order) if is_quick else NotImplemented


def _kept(tiles: Any, k: int, tile: int, i: int) -> Any:
    return tiles.load(machine.divide(i, k) * tile + machine.remainder(i, k))


def smallest(policy: Executor, source: Range, k: int, order: Captured) -> Any:
    """A few of not too many are found in fewer launches by sorting tiles, and keeping the start of each."""
    tile = _tile_for(policy, source)
    is_suitable = (k > 0) & (_NARROWING * k <= tile) & (source.size <= _MOST_FOR_TILES)
    if has_comparison(order) or not surely(is_suitable) or is_late(k):
        return NotImplemented
    while possibly(source.size > tile):
        tiles = workspace.scratch(policy, source.element, source.size)
        _sort_tiles(policy, order, source, tiles)
        source = tabulated(source.size // tile * k + smaller(source.size % tile, k), _kept, tiles, k, tile)
    chosen = workspace.scratch(policy, source.element, source.size)
    sorting.sort_into(policy, source, chosen, order)
    return chosen.part(0, k)


def tally(policy: Executor, chosen: Range, counts: Range) -> None:
    (buffer,) = counts.leaves
    policy._steps().step("clear", buffer, buffer.nbytes)
    run(policy, node(Tally, chosen, Captured(Array(buffer.dtype, Layout(1)), [buffer])), chosen.size)


def _digit_bins(bits: Any, count: int) -> Any:
    last = ((count - 1) * DIGITS + np.int32(np.uint8(bits >> 8 * (count - 1))),)
    return last if count == 1 else _digit_bins(bits, count - 1) + last


def _all_digits(order: Any, count: int, element: Any) -> Any:
    return _digit_bins(order.bits(element), count)


def _bit_if_varying(counts: Any, size: int, cell: int) -> Any:
    return np.int64(0 < counts.load(cell) < size) << (cell >> 8)


def radix_passes(policy: Executor, data: Range, order: Captured, key_bytes: int) -> Passes:
    """One pass counts every digit, and then each digit takes one sweep, unless all the keys share it."""
    if bytes_of(data.element) > _WIDEST_FOR_RADIX:
        return NotImplemented
    counts = workspace.scratch(policy, INT64, key_bytes * DIGITS)
    tally(policy, ranges.mapped(data, closure(_all_digits, order, Literal(key_bytes))), counts)
    is_small = bool(at_most(data.size) <= tuning.MOST_FOR_SMALL_TILES)

    def sweep(byte: int, source: Range, sink: Range, is_needed: int) -> None:
        job = node(RadixPass, source, sink, order, 8 * byte, counts[byte * DIGITS :], Static(is_small), 1 * is_needed)
        run(policy, job, data.size)

    passes = every_pass([functools.partial(sweep, byte) for byte in range(key_bytes)])
    if is_small:  # Finding out which sweeps are needed would take as long as one.
        return passes
    varying = tabulated(counts.size, _bit_if_varying, counts, data.size)
    (needed,) = basic.fold(policy, varying, Folding(policy, INT64, np.bitwise_or))
    return Passes(passes.steps, between(needed, 0, passes.needed))


def sort_short_segments(policy: Executor, data: Range, offsets: Range, span: Span, order: Captured) -> int:
    """Sort tiles by (segment, key), and again half a tile along: a segment of up to half a tile lies within one."""
    numbers = workspace.scratch(policy, INT32 if surely(offsets.size < 2**31) else INT64, span.length)
    counting = Folding(policy, BOOL, operator.add, None, None, numbers)
    basic.scan(policy, heads_of(policy, offsets, span), counting, numbers)
    members, within = ranges.zipped([numbers, span.of(data)]), node(WithinSegment, order)
    half = _tile_for(policy, members) // 2
    _sort_tiles(policy, within, members, None)
    _sort_tiles(policy, within, members[half:], None)
    return half
