"""Reduce and scan within segments. Work is divided by elements, so the segments' lengths do not unbalance it."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..compiler import machine
from ..compiler.types import BOOL, INT64, NONE, Static, Tuple, Type
from ..execution.executor import Executor
from ..execution.jobs import Reduce
from ..operands import ranges
from ..operands.capture import Captured
from ..operands.closures import closure, field, guided, node
from ..operands.folds import Fold, FoldTypes
from ..operands.ranges import Range
from ..support.caches import remembered
from ..support.sizes import divide_up, larger, possibly, smaller
from . import basic, workspace
from .balancing import cut_at, not_ascending
from .basic import Folding
from .replaceable import launch, replaceable
from .runs import fold_in_runs
from .serial import fold_range

_SHORT = 16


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


class Segments(Reduce):
    """Stores the fold of each of `count` segments of `size` elements. The seed starts every one."""

    offsets: Any
    count: int
    size: int
    totals: Any
    empty: Any
    """The total of an empty segment, or None if that is an error."""
    primitive = "reduce_segments"

    def offset(self, segment: int) -> int:
        return int(self.offsets.load(segment))

    def cut(self, step: int) -> tuple[int, int]:
        return cut_at(self.offsets, self.count, self.size, step)

    def put(self, segment: int, carry: Any) -> None:
        """For the fold of a segment's elements alone."""
        self.totals.store(segment, self.fold.narrow(self.fold.chain(self.seed, carry) if self.seeded else carry))

    def put_empty(self, segment: int) -> None:
        if self.empty is None:
            raise ValueError("Reducing an empty segment needs `init`, unless `op` is the built-in add or multiply.")
        self.totals.store(segment, self.empty)

    def refuse(self) -> None:
        not_ascending()

    def run(self, i: int) -> None:
        self.put(self.cut(i)[0], self.fold.widen(self.fold.combine(self.load(i), self.load(i))))


def _fold_items(job: Any, start: int, stop: int) -> Any:
    """A plain loop is the sooner done with a few."""
    if stop - start > _SHORT:
        return fold_in_runs(job, start, stop, job.seed, False)
    carry = job.fold.widen(job.load(start))
    while (start := start + 1) < stop:
        carry = job.fold.chain(carry, job.fold.widen(job.load(start)))
    return carry


def _fold_piece(job: Any, in_order: bool, ends: Any, grain: int, piece: int) -> None:
    """Store the segments that lie within a piece, and leave what crosses its ends in `ends`."""
    first, position = job.cut(int(piece) * grain)
    last, stop = job.cut(int(piece) * grain + grain)
    if last < first or stop < position:
        job.refuse()
    continues, closing, leading = position > job.offset(first), -1, job.seed
    for segment in range(first, last):
        end = job.offset(segment + 1)
        if end < position or end > stop:
            job.refuse()
        if end == position:
            job.put_empty(segment)
        elif in_order:
            job.totals.store(segment, job.fold.narrow(fold_range(job, position, end, job.seed, job.seeded)))
        else:
            total = _fold_items(job, position, end)
            if continues:
                closing, leading = segment, total
            else:
                job.put(segment, total)
        position, continues = end, False
    trailing = _fold_items(job, position, stop) if not in_order and position < stop else job.seed
    ends.store(piece, ((closing, leading), (not continues, trailing)))


def _close_segment(job: Any, leading: Any, before: Any) -> None:
    if leading[0] >= 0:
        job.put(leading[0], job.fold.chain(before[1], leading[1]))


@replaceable
def fold_pieces(policy: Executor, segments: Captured, steps: int, folding: Folding) -> None:
    """Run a `Segments`, whose elements and segments together are at most `steps`. With none it does nothing."""
    queue, carry = policy._queue, folding.types.carry
    grain = larger(steps, 1) if queue.folds_in_order else 2 * queue.grain
    pieces = smaller(steps, 1) if queue.folds_in_order else divide_up(steps, grain)
    leading, trailing = (workspace.scratch(policy, Tuple((flag, carry)), pieces) for flag in (INT64, BOOL))
    launch(
        policy, pieces, _fold_piece, segments, Static(queue.folds_in_order), ranges.zipped([leading, trailing]), grain
    )
    if possibly(pieces > 1):
        closer = guided(ranges.discarded(pieces), leading, closure(_close_segment, segments))
        basic.scan(policy, trailing, segmented(folding, of_carries=True), closer, exclusive=True)


def segments_of(source: Range, offsets: Range, folding: Folding, sink: Range) -> Captured:
    """Return a `Segments`. Everything is within reach."""
    types = folding.types
    empty = folding.seed if folding.has_init else None if types.identity is None else folding.identity()
    start = Static(folding.has_init), Captured(types.carry, folding.seed)
    when_empty = NONE if empty is None else Captured(types.accumulator, empty)
    return node(Segments, *start, source, folding.operator, offsets, sink.size, source.size, sink, when_empty)


@contextlib.contextmanager
def reducing(policy: Executor, folding: Folding, sink: Range, *inputs: Range) -> Iterator[Any]:
    """Yield the same, within reach and safe from `sink`."""
    inputs = tuple(workspace.within_reach(policy, each, sink) for each in inputs)
    folding = copy.copy(folding)
    folding.leaves = workspace.within_reach(policy, folding.operator, sink).leaves
    with workspace.written_locally(policy, folding.types.result, sink) as local:
        yield folding, local, *inputs


def reduce_segments(policy: Executor, source: Range, offsets: Range, folding: Folding, sink: Range) -> None:
    """Store the folds of as many segments as `sink` has elements."""
    with reducing(policy, folding, sink, source, offsets) as (folding, sink, source, offsets):
        fold_pieces(policy, segments_of(source, offsets, folding, sink), source.size + sink.size, folding)


def reduce_rows(policy: Executor, values: Range, length: int, folding: Folding, sink: Range) -> None:
    """Store the fold of each `length` elements."""
    reduce_segments(policy, values, ranges.counting(sink.size + 1, 0, length), folding, sink)
