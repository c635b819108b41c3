"""Reduce and scan within segments. Work is divided by elements, so the segments' lengths do not unbalance it."""

import copy
import functools
from typing import Any

import numpy as np

from ..compiler import machine
from ..compiler.types import BOOL, INT64, Static, Tuple, Type
from ..execution.executor import Executor
from ..execution.jobs import Reduce
from ..operands import ranges
from ..operands.capture import Captured, capture
from ..operands.closures import closure, field, guided, node
from ..operands.folds import Fold, FoldTypes
from ..operands.order import make_order, upper_bound
from ..operands.ranges import Range
from ..support.sizes import divide_up
from . import basic, workspace
from .basic import Folding
from .replaceable import launch, replaceable
from .runs import fold_in_runs
from .serial import fold_range


class WithinSegments(Fold):
    """Folds pairs of (starts a segment, value). `op` is the fold of the values."""

    def combine(self, left: Any, right: Any) -> Any:
        return left[0] | right[0], right[1] if right[0] else self.op.combine(left[1], right[1])

    def chain(self, left: Any, right: Any) -> Any:
        return left[0] | right[0], right[1] if right[0] else self.op.chain(left[1], right[1])


class OfCarries(Fold):
    """Folds what another fold, `op`, carries."""

    def combine(self, left: Any, right: Any) -> Any:
        return self.op.chain(left, right)


@functools.cache
def _within_segments(types: FoldTypes, of_carries: bool) -> FoldTypes:
    inner: Type = types.fold
    if of_carries:
        inner = OfCarries.of(inner, Static(types.carry), Static(types.carry), Static(False))
    value, carry = Tuple((BOOL, types.carry if of_carries else types.accumulator)), Tuple((BOOL, types.carry))
    return FoldTypes(WithinSegments.of(inner, Static(value), Static(carry), Static(False)), value, carry, value, None)


def segmented(folding: Folding, *, of_carries: bool = False) -> Folding:
    """The first element starts a segment, so the operator never sees the seed."""
    of_pairs = copy.copy(folding)
    of_pairs.types, of_pairs.seed = _within_segments(folding.types, of_carries), [True, *folding.seed]
    of_pairs.has_init = True
    return of_pairs


def initial(folding: Folding) -> Captured:
    return Captured(folding.types.accumulator, folding.seed)


def _opened(fold: Any, has_init: bool, init: Any, pair: Any) -> Any:
    value = fold.narrow(pair[1])
    return np.bool_(pair[0]), fold.combine(init, value) if pair[0] and has_init else value


def opening(folding: Folding) -> Captured:
    """Return the function that readies a pair of (starts a segment, element) for a `segmented` fold."""
    return closure(_opened, folding.operator, Static(folding.has_init), initial(folding))


def _before_element(init: Any, is_head: bool, prefix: Any) -> Any:
    return machine.select(np.bool_(is_head), init, prefix[1])


@replaceable
def scan_by_heads(
    policy: Executor, heads: Range, values: Range, folding: Folding, sink: Range, exclusive: bool
) -> None:
    """Scan in one pass, starting again, from any `init`, wherever `heads` is true. It is true at 0."""
    if exclusive:
        folding.start_from_identity("An exclusive scan")
        sink = guided(sink, heads, closure(_before_element, initial(folding)))
    else:
        sink = ranges.mapped_output(sink, field(1))
    source = ranges.mapped(ranges.zipped([heads, values]), opening(folding))
    basic.scan(policy, source, segmented(folding), sink, exclusive=exclusive)


def _mark(heads: Any, low: int, size: int, offset: Any) -> None:
    if int(offset) - low < size:
        heads.store(int(offset) - low, True)


def heads_of(policy: Executor, offsets: Range, low: int, size: int) -> Range:
    """Return a flag for each of `size` elements from `low` on: whether an offset points at it."""
    heads = workspace.scratch(policy, BOOL, size)
    basic.fill(policy, heads, False)
    basic.visit(policy, ranges.mapped(offsets, closure(_mark, heads, low, size)))
    return heads


@replaceable
def scan_rows(policy: Executor, values: Range, length: int, folding: Folding, sink: Range, exclusive: bool) -> None:
    """Scan each `length` elements."""
    heads = heads_of(policy, ranges.counting(range(0, values.size, length)), 0, values.size)
    scan_by_heads(policy, heads, values, folding, sink, exclusive)


def _reduce_chunk(
    job: Any, offsets: Any, ascending: Any, sink: Any, ends: Any, in_order: bool, extent: Any, grain: int, chunk: int
) -> None:
    """Store the segments that lie within a chunk, and leave what crosses its ends in `ends`."""
    segments, low, high = extent
    start = low + chunk * grain
    stop = min(start + grain, high)
    segment = upper_bound(offsets, 0, segments, ascending, start) - 1
    begins_here = bool(offsets.load(segment) == start)
    closing, leading = -1, job.seed
    while True:
        end = int(offsets.load(segment + 1))
        fold_piece = fold_range if in_order else fold_in_runs
        piece = fold_piece(job, start, min(end, stop), job.seed, job.seeded & begins_here)
        if end <= stop and begins_here:
            sink.store(segment, job.fold.narrow(piece))
        elif end <= stop:
            closing, leading = segment, piece
        if end >= stop:
            ends.store(chunk, ((closing, leading), (begins_here, piece)))
            return
        start, segment, begins_here = end, segment + 1, True
        if offsets.load(segment + 1) == start:
            segment = upper_bound(offsets, segment, segments, ascending, start) - 1


def _close_segment(fold: Any, sink: Any, leading: Any, before: Any) -> None:
    if leading[0] >= 0:
        sink.store(leading[0], fold.narrow(fold.chain(before[1], leading[1])))


def _if_empty(init: Any, bounds: Any) -> Any:
    return init if bounds[0] == bounds[1] else None


@replaceable
def fold_segments(policy: Executor, source: Range, offsets: Range, span: range, folding: Folding, sink: Range) -> None:
    """Store the fold of each segment that is not empty. Everything is within reach."""
    queue, carry, fold = policy._queue, folding.types.carry, folding.operator
    grain = max(len(span), 1) if queue.folds_in_order else 2 * queue.grain
    chunks = divide_up(len(span), grain)
    leading, trailing = (workspace.scratch(policy, Tuple((flag, carry)), chunks) for flag in (INT64, BOOL))
    job = node(Reduce, folding.has_init, Captured(carry, folding.seed), source, fold)
    extent = capture((offsets.size - 1, span.start, span.stop))
    ends, in_order = ranges.zipped([leading, trailing]), Static(queue.folds_in_order)
    launch(policy, chunks, _reduce_chunk, job, offsets, make_order(), sink, ends, in_order, extent, grain)
    if chunks > 1:
        closer = guided(ranges.discarded(chunks), leading, closure(_close_segment, fold, sink))
        basic.scan(policy, trailing, segmented(folding, of_carries=True), closer, exclusive=True)


def reduce_segments(
    policy: Executor, source: Range, offsets: Range, span: range, has_empty: bool, folding: Folding, sink: Range
) -> None:
    """Store the fold of each segment. `offsets` are valid, and run from `span`'s start to its stop."""
    as_given = copy.copy(folding)
    if has_empty:
        folding.start_from_identity("Reducing an empty segment")
    source, offsets = (workspace.within_reach(policy, each, sink) for each in (source, offsets))
    as_given.leaves = workspace.within_reach(policy, folding.operator, sink).leaves
    with workspace.written_locally(policy, folding.types.result, sink) as local:
        fold_segments(policy, source, offsets, span, as_given, local)
        if has_empty:
            bounds = ranges.zipped([offsets[:-1], offsets[1:]])
            basic.for_each(
                policy, ranges.mapped(bounds, closure(_if_empty, initial(folding))), local, skipping_none=True
            )


@replaceable
def reduce_rows(policy: Executor, values: Range, length: int, folding: Folding, sink: Range) -> None:
    """Store the fold of each `length` elements."""
    offsets = ranges.counting(range(0, values.size + 1, length))
    reduce_segments(policy, values, offsets, range(values.size), False, folding, sink)
