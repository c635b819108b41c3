"""Segments by offsets that the user gave. Kernels check them, so that nothing waits for a verdict."""

from typing import Any

import numpy as np

from ..compiler.types import INT64, NONE, Static, Tuple
from ..execution.executor import Executor
from ..execution.jobs import Reduce
from ..operands.capture import Captured, may_write
from ..operands.closures import node, tabulated
from ..operands.ranges import Range
from ..support.sizes import between, larger, possibly
from . import basic
from .basic import Folding
from .replaceable import is_fine_grained
from .segments import Span, fold_segments, reducing
from .serial import fold_range

_SHORT_ON_A_GPU, _SHORT_ON_A_CPU = (32, 16), (4096, 64)
"""One item folds a whole segment if none is longer than the first number, and the mean is at most the second."""


def _checked_bounds(offsets: Any, last: int, size: int, segment: int) -> tuple[int, int]:
    start, stop = int(offsets.load(segment)), int(offsets.load(min(segment + 1, last)))
    if start > stop:
        raise ValueError("`offsets` must ascend, but one is less than the one before it.")
    if start < 0 or stop > size:
        raise ValueError("`offsets` must be from 0 to the length of `x`.")
    return start, stop


def _whole_span(offsets: Any, last: int) -> Any:
    return np.int64(offsets.load(0)), np.int64(offsets.load(last) - offsets.load(0))


def _check(offsets: Any, last: int, size: int, segment: int) -> Any:
    _checked_bounds(offsets, last, size, segment)
    return _whole_span(offsets, last)


def _greatest(policy: Executor, spans: Range, size: int) -> Span:
    start, length = basic.fold(policy, spans, Folding(policy, Tuple((INT64, INT64)), max))
    return Span(between(start, 0, size), between(length, 0, size))


def span_of(policy: Executor, offsets: Range, size: int) -> Span:
    """Check offsets into `size` elements. They are int64, within reach and not empty."""
    last = offsets.size - 1
    return _greatest(policy, tabulated(larger(last, 1), _check, offsets, last, size), size)


def _fold_if_short(job: Any, offsets: Any, sink: Any, empty: Any, limits: Any, segment: int) -> Any:
    """Return the span that is left to fold: all of it for a long segment, and else none."""
    last, size, longest = limits
    start, stop = _checked_bounds(offsets, last, size, segment)
    if stop - start > longest:
        return _whole_span(offsets, last)
    if start < stop:
        sink.store(segment, job.fold.narrow(fold_range(job, start, stop, job.seed, job.seeded)))
    elif empty is None:
        raise ValueError("Reducing an empty segment needs `init`, unless `op` is the built-in add or multiply.")
    else:
        sink.store(segment, empty)
    return np.int64(0), np.int64(0)


def reduce_ragged(policy: Executor, source: Range, offsets: Range, folding: Folding, sink: Range) -> None:
    """Store the fold of each segment.

    One kernel checks the offsets and folds the short segments, which in a sparse matrix are usually all of them. If it
    meets a long one, a second kernel divides the work by elements.
    """
    types, segments = folding.types, sink.size
    empty = folding.seed if folding.has_init else None if types.identity is None else folding.identity()
    longest, mean = _SHORT_ON_A_GPU if is_fine_grained(policy) else _SHORT_ON_A_CPU
    may_repeat = not (may_write(source.type) or may_write(types.fold))
    limits = (segments, source.size, longest * may_repeat * (source.size <= mean * segments))
    with reducing(policy, source, offsets, folding, sink) as (source, offsets, folding, sink):
        if possibly(segments == 0):
            span_of(policy, offsets, source.size)
        job = node(Reduce, Static(folding.has_init), Captured(types.carry, folding.seed), source, folding.operator)
        when_empty = NONE if empty is None else Captured(types.accumulator, empty)
        left = tabulated(segments, _fold_if_short, job, offsets, sink, when_empty, limits)
        fold_segments(policy, source, offsets, _greatest(policy, left, source.size), folding, sink)
