"""Reduce and scan within segments. Work is divided by elements, so the segments' lengths do not unbalance it."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..compiler import machine
from ..compiler.types import BOOL, INT64, Static, Tuple, Type
from ..execution.executor import Executor
from ..execution.jobs import Reduce
from ..operands import ranges
from ..operands.capture import Captured
from ..operands.closures import closure, field, guided, node
from ..operands.folds import Fold, FoldTypes
from ..operands.order import make_order, upper_bound
from ..operands.ranges import Range
from ..support.caches import remembered
from ..support.sizes import divide_up, larger, possibly
from . import basic, workspace
from .basic import Folding
from .replaceable import launch, replaceable
from .runs import fold_in_runs
from .serial import fold_range


class Span(NamedTuple):
    """The elements from the first offset to the last."""

    start: int
    length: int

    def of(self, elements: Range) -> Range:
        return elements.part(self.start, self.length)


class WithinSegments(Fold):
    """Folds pairs of (segments started, value). The first is a count or a flag. `op` is the fold of the values."""

    def combine(self, left: Any, right: Any) -> Any:
        return left[0] + right[0], right[1] if right[0] else self.op.combine(left[1], right[1])

    def chain(self, left: Any, right: Any) -> Any:
        return left[0] + right[0], right[1] if right[0] else self.op.chain(left[1], right[1])


class OfCarries(Fold):
    """Folds what another fold, `op`, carries."""

    def combine(self, left: Any, right: Any) -> Any:
        return self.op.chain(left, right)


@remembered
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


def heads_of(policy: Executor, offsets: Range, span: Span) -> Range:
    """Return a flag for each element of the span: whether an offset points at it."""
    heads = workspace.scratch(policy, BOOL, span.length)
    basic.fill(policy, heads, False)
    basic.visit(policy, ranges.mapped(offsets, closure(_mark, heads, *span)))
    return heads


@replaceable
def scan_rows(policy: Executor, values: Range, length: int, folding: Folding, sink: Range, exclusive: bool) -> None:
    """Scan each `length` elements."""
    heads = heads_of(policy, ranges.counting(values.size // length, 0, length), Span(0, values.size))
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


@replaceable
def fold_segments(policy: Executor, source: Range, offsets: Range, span: Span, folding: Folding, sink: Range) -> None:
    """Store the fold of each segment that is not empty. Everything is within reach."""
    queue, carry, fold = policy._queue, folding.types.carry, folding.operator
    grain = larger(span.length, 1) if queue.folds_in_order else 2 * queue.grain
    chunks = divide_up(span.length, grain)
    leading, trailing = (workspace.scratch(policy, Tuple((flag, carry)), chunks) for flag in (INT64, BOOL))
    job = node(Reduce, folding.has_init, Captured(carry, folding.seed), source, fold)
    extent = (offsets.size - 1, span.start, span.start + span.length)
    ends, in_order = ranges.zipped([leading, trailing]), Static(queue.folds_in_order)
    launch(policy, chunks, _reduce_chunk, job, offsets, make_order(), sink, ends, in_order, extent, grain)
    if not queue.folds_in_order and possibly(chunks > 1):
        closer = guided(ranges.discarded(chunks), leading, closure(_close_segment, fold, sink))
        basic.scan(policy, trailing, segmented(folding, of_carries=True), closer, exclusive=True)


@contextlib.contextmanager
def reducing(
    policy: Executor, source: Range, offsets: Range, folding: Folding, sink: Range
) -> Iterator[tuple[Range, Range, Folding, Range]]:
    """Yield the same, within reach and safe from `sink`."""
    source, offsets = (workspace.within_reach(policy, each, sink) for each in (source, offsets))
    folding = copy.copy(folding)
    folding.leaves = workspace.within_reach(policy, folding.operator, sink).leaves
    with workspace.written_locally(policy, folding.types.result, sink) as local:
        yield source, offsets, folding, local


def reduce_segments(policy: Executor, source: Range, offsets: Range, span: Span, folding: Folding, sink: Range) -> None:
    """Store the fold of each segment. `offsets` are valid, and no segment is empty."""
    with reducing(policy, source, offsets, folding, sink) as (source, offsets, folding, sink):
        fold_segments(policy, source, offsets, span, folding, sink)


@replaceable
def reduce_rows(policy: Executor, values: Range, length: int, folding: Folding, sink: Range) -> None:
    """Store the fold of each `length` elements."""
    reduce_segments(policy, values, ranges.counting(sink.size + 1, 0, length), Span(0, values.size), folding, sink)
