"""Sorts NumPy arrays of plain numbers: by splitting them on threads, and giving the pieces to NumPy's SIMD sort.

No call of NumPy is long enough to keep Ctrl-C waiting, and between any two steps the array is a permutation.
"""

import contextlib
import time
from collections.abc import Iterator

import numpy as np

from ...execution.executor import Executor
from ...memory.buffer import NDArray
from ...memory.place import HOST
from ...support import tracing
from ...support.threads import run_chunks
from . import jit
from .queue import HostQueue
from .splitting import SAMPLE, Splitter, samples_of

LONGEST_PIECE = 3 << 20
_WORTH_BALANCING = 3 << 18
"""A shorter piece is cut only so that every thread has one."""
_PIECES_PER_THREAD = 3
_ELEMENTS_PER_THREAD = 3 << 16
_COMMON = SAMPLE // 64
"""A pivot that is this often in the sample has its equals set apart, which are then in place."""
_MARGIN = SAMPLE // 16
"""About three standard deviations of a rank in the sample."""
_ITEMS_PER_THREAD = 2
_ITEMS_FOR_NTH = 32
"""Fixed, because the arrangement that it leaves must not depend on the threads."""
_LONGEST_FOR_NTH = 1 << 20
_FEWEST_FOR_RADIX = 1 << 18


def loses_to_radix(size: int) -> bool:
    """NumPy's AVX-512 sort is five times slower than its AVX2 one on Zen 4, which an older LLVM takes for Zen 3."""
    return size >= _FEWEST_FOR_RADIX and jit.target()[1] in ("znver3", "znver4") and jit.has_feature("avx512f")


def threads_for(policy: Executor, size: int, share: int = _ELEMENTS_PER_THREAD) -> int:
    assert isinstance(policy._queue, HostQueue)
    return policy._queue.workers(size // share)


@contextlib.contextmanager
def traced() -> Iterator[None]:
    """Report calls of NumPy as a kernel."""
    began = time.perf_counter()
    yield
    tracing.record_kernel("sort", HOST.device, time.perf_counter() - began)


def sort_lines(numbers: NDArray, descending: bool) -> None:
    """Sort along the last axis, in one call of NumPy."""
    with traced():
        (numbers[..., ::-1] if descending else numbers).sort()


def _cut(splitter: Splitter, starts: NDArray, stops: NDArray, rank: int) -> tuple[NDArray, NDArray]:
    """Split pieces around the number at `rank` in a sample. What lies between the positions returned is in place."""
    samples = np.sort(samples_of(splitter.numbers, starts, stops))
    pivots = samples[:, ~rank if splitter.descending else rank]
    ends = splitter.split(starts, stops, pivots, False)
    is_common = (ends == starts) | ((samples == pivots[:, None]).sum(axis=1) >= _COMMON)
    return ends, splitter.split(ends, np.where(is_common, stops, ends), pivots, True)


def sort_pieces(policy: Executor, numbers: NDArray, starts: NDArray, stops: NDArray, descending: bool) -> None:
    size = int((stops - starts).sum())
    threads, longest = threads_for(policy, size), LONGEST_PIECE
    if threads > 1:
        one_each = min(3 * size // (2 * threads), _WORTH_BALANCING)
        longest = min(longest, max(size // (_PIECES_PER_THREAD * threads), one_each))
    splitter = Splitter(policy, numbers, descending, _ITEMS_PER_THREAD * threads if threads > 1 else 1)
    while (is_long := stops - starts > longest).any():
        ends, beginnings = _cut(splitter, starts[is_long], stops[is_long], SAMPLE // 2)
        starts = np.concatenate([starts[~is_long], starts[is_long], beginnings])
        stops = np.concatenate([stops[~is_long], ends, stops[is_long]])
    # The longest first, so that the threads end together.
    pieces = sorted((numbers[start:stop] for start, stop in zip(starts, stops, strict=True)), key=len, reverse=True)
    run_chunks(lambda piece: sort_lines(pieces[piece], descending), len(pieces), most_threads=threads)


def place_nth(policy: Executor, numbers: NDArray, k: int, descending: bool) -> None:
    start, stop, splitter = 0, len(numbers), Splitter(policy, numbers, descending, _ITEMS_FOR_NTH)
    while stop - start > _LONGEST_FOR_NTH:
        # A little beyond k, towards the middle, so that k is most likely in the shorter part.
        rank = (k - start) * SAMPLE // (stop - start)
        rank = min(rank + _MARGIN, SAMPLE // 2) if rank < SAMPLE // 2 else max(rank - _MARGIN, SAMPLE // 2)
        (end,), (beginning,) = _cut(splitter, np.array([start]), np.array([stop]), rank)
        if end <= k < beginning:
            return
        start, stop = (start, end) if k < end else (beginning, stop)
    with traced():
        if descending:
            numbers[start:stop][::-1].partition(stop - 1 - k)
        else:
            numbers[start:stop].partition(k - start)
