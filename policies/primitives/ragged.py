"""Segments by offsets that the user gave. Kernels check them, so that nothing waits for a verdict."""

from typing import Any

import numpy as np

from ..compiler.types import INT64, Tuple
from ..execution.executor import Executor
from ..operands.capture import Captured, may_write
from ..operands.closures import tabulated
from ..operands.ranges import Range
from ..support.sizes import between, larger, possibly
from . import basic
from .balancing import check_ends
from .basic import Folding
from .replaceable import is_fine_grained
from .segments import Span, fold_pieces, reducing, segments_of
from .serial import fold_range

_LONGEST_SHORT, _MEAN_OF_SHORT, _MOST_SHORT = 32, 16, 1 << 22


def _checked_bounds(offsets: Any, last: int, size: int, segment: int) -> tuple[int, int]:
    start, stop = int(offsets.load(segment)), int(offsets.load(min(segment + 1, last)))
    check_ends(start, stop, size)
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


def _fold_if_short(job: Any, segment: int) -> Any:
    """Return whether it is left to be folded."""
    start, stop = _checked_bounds(job.offsets, job.count, job.size, segment)
    if start == stop:
        job.put_empty(segment)
    elif stop - start <= _LONGEST_SHORT:
        job.put(segment, fold_range(job, start, stop, job.seed, False))
    return np.int64(stop - start > _LONGEST_SHORT)


def reduce_ragged(policy: Executor, source: Range, offsets: Range, folding: Folding, sink: Range) -> None:
    """Store the fold of each segment.

    A GPU starts sooner with a thread to each segment than with equal pieces of work. So where the segments are few and
    short on average, it tries that first, and goes on only if it meets a long one.
    """
    size, count, is_left = source.size, sink.size, 1
    may_repeat = not (may_write(source.type) or may_write(folding.types.fold))
    with reducing(policy, folding, sink, source, offsets) as (folding, sink, source, offsets):
        segments = segments_of(source, offsets, folding, sink)
        if possibly(count == 0):
            span_of(policy, offsets, size)
        seem_short = (size <= _MEAN_OF_SHORT * count) & (size <= _MOST_SHORT)
        if is_fine_grained(policy) and may_repeat and possibly(seem_short):
            greatest = Folding(policy, INT64, max, Captured(INT64, [1 - seem_short]))
            left = basic.fold(policy, tabulated(count * seem_short, _fold_if_short, segments), greatest)
            is_left = between(left[0], 0, 1)
        fold_pieces(policy, segments, (size + count) * is_left, folding)
