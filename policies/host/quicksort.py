"""Sorts NumPy arrays of plain numbers: by splitting them on threads, and giving the pieces to NumPy's SIMD sort.

No call of NumPy is long enough to keep Ctrl-C waiting, and between any two steps the array is a permutation.
"""

import contextlib
import heapq
import itertools
import threading
import time
from collections.abc import Iterator, Sequence

import numpy as np

from .. import tracing
from ..memory.buffer import NDArray
from ..memory.crew import Turns, run_chunks
from ..memory.place import HOST
from ..policy import Policy
from .queue import HostQueue, host_queue
from .splitting import FEWEST_TO_SPLIT, SAMPLE, partition_at, sample_of, split

ONE_THREAD = Policy(host_queue("unseq", None))
LONGEST_PIECE = 3 << 20
_SHORTEST_PIECE = 3 << 16
_PIECES_PER_THREAD = 3
_ELEMENTS_PER_THREAD = 1 << 16
_COMMON = SAMPLE // 64
"""A pivot that is this often in the sample has its equals set apart, which are then in place."""
_MARGIN = SAMPLE // 16
"""Four standard deviations of a rank in the sample, at most."""
_COMPARISONS = {False: (np.less, np.less_equal), True: (np.greater, np.greater_equal)}


def threads_for(policy: Policy, size: int) -> int:
    assert isinstance(policy._queue, HostQueue)
    return policy._queue.workers(size // _ELEMENTS_PER_THREAD)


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


def _cut(policy: Policy, numbers: NDArray, rank: int, descending: bool) -> tuple[int, int]:
    """Split around the number at `rank` in a sample. What lies between the two positions returned is in place."""
    sample, (before, not_after) = np.sort(sample_of(numbers)), _COMPARISONS[descending]
    pivot = sample[~rank if descending else rank]
    start = split(policy, numbers, before, pivot)
    if start and np.count_nonzero(sample == pivot) < _COMMON:
        return start, start
    return start, start + split(policy, numbers[start:], not_after, pivot)


class _Pieces:
    """What is left to sort. Threads take the longest piece first, so that they end together."""

    def __init__(self, pieces: Sequence[NDArray], longest: int, descending: bool) -> None:
        self.longest, self.descending = longest, descending
        self._heap: list[tuple[int, int, NDArray]] = []
        self._numbers, self._lock = itertools.count(), threading.Lock()
        self._add(*pieces)

    def __len__(self) -> int:
        return len(self._heap)

    def _add(self, *pieces: NDArray) -> None:
        with self._lock:
            for piece in pieces:
                if len(piece) > 1:
                    heapq.heappush(self._heap, (-len(piece), next(self._numbers), piece))

    def can_be_cut(self) -> bool:
        return bool(self._heap) and len(self._heap[0][-1]) > self.longest

    def step(self, policy: Policy) -> bool:
        """Cut or sort one piece, if there is one."""
        with self._lock:
            if not self._heap:
                return False
            piece = heapq.heappop(self._heap)[-1]
        if len(piece) <= self.longest:
            sort_lines(piece, self.descending)
            return True
        if len(piece) > FEWEST_TO_SPLIT:
            start, stop = _cut(policy, piece, SAMPLE // 2, self.descending)
        else:
            start = stop = len(piece) // 2
            partition_at(piece, start, self.descending)
        self._add(piece[:start], piece[stop:])
        return True


def sort_each(policy: Policy, arrays: Sequence[NDArray], descending: bool) -> None:
    size = sum(map(len, arrays))
    threads, longest = threads_for(policy, size), LONGEST_PIECE
    if threads > 1:
        longest = min(longest, max(size // (_PIECES_PER_THREAD * threads), min(_SHORTEST_PIECE, size * 3 // 4)))
    pieces, turns = _Pieces(arrays, longest, descending), Turns()
    while len(pieces) < threads and pieces.can_be_cut():
        pieces.step(policy)

    def work(_: int) -> None:
        while not turns.abandoned and pieces.step(ONE_THREAD):
            pass

    threads = min(threads, len(pieces))
    run_chunks(work, threads, turns, threads)


def place_nth(policy: Policy, numbers: NDArray, k: int, descending: bool) -> None:
    while len(numbers) > 4 * FEWEST_TO_SPLIT:
        # A little beyond k, towards the middle, so that k is most likely in the shorter part.
        rank = k * SAMPLE // len(numbers)
        rank = min(rank + _MARGIN, SAMPLE // 2) if rank < SAMPLE // 2 else max(rank - _MARGIN, SAMPLE // 2)
        start, stop = _cut(policy, numbers, rank, descending)
        if start <= k < stop:
            return
        numbers, k = (numbers[:start], k) if k < start else (numbers[stop:], k - stop)
    with traced():
        partition_at(numbers, k, descending)
