"""CUDA's own derived primitives."""

import functools
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from ... import primitives
from ...compiler import ir
from ...compiler.types import BOOL, INT32, INT64, NONE, Array, Layout, Literal, Type
from ...execution.executor import Executor
from ...memory.overlap import overlap
from ...memory.place import DevicePlace
from ...operands import ranges
from ...operands.capture import Captured
from ...operands.closures import closure, node
from ...operands.order import make_order
from ...operands.ranges import Range
from ...primitives import Folding, workspace
from ...primitives.segments import heads_of, opening, segmented
from ...primitives.single_pass import find_first, partition, run, select
from ...primitives.sorting import DIGITS, Pass, bytes_to_sort_by, check_order, doublings
from . import tuning
from .jobs import FoldSegments, MergePass, RadixPass, SortTiles, Tally, WithinSegment
from .queue import CudaQueue
from .runs import reduce_by_keys, reduce_rows, scan_by_heads, scan_by_keys, scan_rows

__all__ = [
    "find_first",
    "fold_segments",
    "histogram",
    "merge_passes",
    "partition",
    "radix_passes",
    "reduce_by_keys",
    "reduce_rows",
    "run_merge",
    "scan_by_heads",
    "scan_by_keys",
    "scan_rows",
    "select",
    "sort_into",
    "sort_short_segments",
]

_WIDEST_FOR_RADIX = 128


def _bytes_of(element: Type) -> int:
    return ir.packing(element.parts).size


def run_merge(policy: Executor, job: Captured, size: int) -> None:
    run(policy, job, size)


def _sort_tile(policy: Executor, data: Range) -> int:
    assert isinstance(policy._queue, CudaQueue)
    return tuning.sorting_tile(policy._queue.limits, _bytes_of(data.element))


def _sort_tiles(policy: Executor, order: Captured, source: Range, sink: Range | None = None) -> None:
    run(policy, node(SortTiles, source, NONE if sink is None else sink, order), source.size)


def merge_passes(policy: Executor, data: Range, spare: Range, order: Captured) -> Iterable[Pass]:
    """The tiles are sorted to whichever side lets the last merge end in `data`."""
    merges = doublings(policy, data.size, _sort_tile(policy, data), order, MergePass)
    if len(merges) % 2:
        return [functools.partial(_sort_tiles, policy, order), *merges]
    _sort_tiles(policy, order, data)
    return merges


def sort_into(policy: Executor, source: Range, sink: Range, order: Captured) -> Any:
    """The first pass reads the input where it is, and the passes take turns so that the last ends in `sink`."""
    if source.size < 2 or source.type is not sink.type or not workspace.is_local(policy, source):
        return NotImplemented
    if any(overlap(read, written) for read in source.leaves for written in sink.leaves):
        return NotImplemented
    source, sink = source.flat(), sink.flat()
    key_bytes = bytes_to_sort_by(source, order)
    passes = radix_passes(policy, source, order, key_bytes) if key_bytes else NotImplemented
    if passes is NotImplemented:
        merges = doublings(policy, source.size, _sort_tile(policy, source), order, MergePass)
        passes = [functools.partial(_sort_tiles, policy, order), *merges]
    if not passes:
        primitives.copy(policy, source, sink)
    spare = workspace.scratch(policy, sink.element, sink.size if len(passes) > 1 else 0)
    for remaining, run_pass in zip(reversed(range(len(passes))), passes, strict=True):
        target = spare if remaining % 2 else sink
        run_pass(source, target)
        source = target
    return check_order(policy, sink, order)


def _tally(policy: Executor, chosen: Range, counts: Range) -> None:
    (buffer,) = counts.leaves
    assert isinstance(buffer.place, DevicePlace)
    buffer.place.fill(buffer, 0)
    run(policy, node(Tally, chosen, Captured(Array(buffer.dtype, Layout(1)), [buffer])), chosen.size)


def histogram(policy: Executor, chosen: Range, weights: Range | None, sink: Range) -> Any:
    """Weights are left to the generic version, whose sums do not depend on timing."""
    return _tally(policy, chosen, sink) if weights is None and sink.size < 2**31 else NotImplemented


def _digit_bins(bits: Any, count: int) -> Any:
    last = ((count - 1) * DIGITS + np.int32(np.uint8(bits >> 8 * (count - 1))),)
    return last if count == 1 else _digit_bins(bits, count - 1) + last


def _all_digits(order: Any, count: int, element: Any) -> Any:
    return _digit_bins(order.bits(element), count)


def radix_passes(policy: Executor, data: Range, order: Captured, key_bytes: int) -> list[Pass]:
    """One pass counts every digit, and then each digit takes one sweep."""
    if _bytes_of(data.element) > _WIDEST_FOR_RADIX:
        return NotImplemented
    counts = workspace.scratch(policy, INT64, key_bytes * DIGITS)
    _tally(policy, ranges.mapped(data, closure(_all_digits, order, Literal(key_bytes))), counts)
    largest = workspace.downloaded(counts).reshape(key_bytes, DIGITS).max(axis=1)

    def sweep(byte: int, source: Range, sink: Range) -> None:
        run(policy, node(RadixPass, source, sink, order, 8 * byte, counts[byte * DIGITS :]), data.size)

    return [functools.partial(sweep, byte) for byte in range(key_bytes) if largest[byte] < data.size]


def sort_short_segments(policy: Executor, data: Range, offsets: Range, order: Captured) -> int:
    """Sort tiles by (segment, key), and again half a tile along: a segment of up to half a tile lies within one."""
    low, high = workspace.downloaded(workspace.scratch_copy(policy, offsets[:: offsets.size - 1])).tolist()
    number = INT32 if offsets.size < 2**31 else INT64
    numbers = workspace.scratch(policy, number, high - low)
    counting = Folding(policy, BOOL, operator.add, None, None, numbers)
    primitives.scan(policy, heads_of(policy, offsets, low, high - low), counting, numbers)
    members, within = ranges.zipped([numbers, data[low:high]]), node(WithinSegment, order)
    half = _sort_tile(policy, members) // 2
    _sort_tiles(policy, within, members)
    _sort_tiles(policy, within, members[half:])
    return half


def fold_segments(policy: Executor, source: Range, offsets: Range, span: range, folding: Folding, sink: Range) -> None:
    pairs = segmented(folding)
    folds = (Captured(pairs.types.carry, pairs.seed), source[span.start : span.stop], pairs.operator, opening(folding))
    job = node(FoldSegments, True, *folds, offsets, offsets.size - 1, span.start, make_order(), sink)
    run(policy, job, len(span))
