"""The host's own derived primitives. The generic merge, radix passes and histogram already suit a CPU.

Plain numbers are sorted by NumPy's SIMD quicksort, on pieces that a partition has made independent.
"""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .. import primitives, ranges, tracing, workspace
from ..asynchrony import ordering
from ..capture import Captured
from ..compiler.types import NONE, Instance, Stream
from ..memory.buffer import NDArray
from ..memory.crew import run_chunks
from ..memory.place import HOST
from ..order import Order
from ..own import own
from ..policy import Policy
from ..ranges import Range
from ..single_pass import find_first, partition, select
from .queue import HostQueue

__all__ = ["find_first", "partition", "place_nth", "select", "sort", "sort_rows", "sort_short_segments"]

_ELEMENTS_PER_THREAD = 1 << 16
_WORTH_A_CALL = 256
"""The average length of segment at which a call of NumPy for each pays off."""


def _is_peculiar(value: Any) -> Any:
    """NumPy's sort rewrites NaNs and may swap zeros, and NaT is the lowest int64 but sorts last."""
    return (value != value) | ((value == 0) & np.signbit(value)) if value.dtype.kind == "f" else value != value


def _mirrored(value: Any) -> Any:
    return -value if value.dtype.kind == "f" else ~value


def _plain_numbers(policy: Policy, data: Range, order: Captured) -> NDArray | None:
    """Return `data` as a NumPy array if equal elements are identical, so that stability means nothing."""
    assert isinstance(order.type, Instance)
    if order.type.cls is not Order or order.type.items[:2] != (NONE, NONE) or not isinstance(data.type, Stream):
        return None
    (buffer,) = data.leaves
    dtype = buffer.dtype
    if (
        dtype.kind not in "iufmM"
        or dtype.itemsize < 4
        or not (dtype.isnative and buffer.is_dense and buffer.is_aligned)
    ):
        return None
    if dtype.kind in "fmM" and find_first(policy, ranges.mapped(data, own(_is_peculiar))) is not None:
        return None
    ordering.settle(buffer, writing=True)
    return buffer.as_numpy().view(np.int64 if dtype.kind in "mM" else dtype)


@contextlib.contextmanager
def _ascending(policy: Policy, numbers: NDArray, order: Captured) -> Iterator[None]:
    """Within the block, ascending order of the numbers is the order asked for."""
    assert isinstance(order.type, Instance)
    is_reversed, data = order.type.field("reverse").value, ranges.as_output(numbers)
    if is_reversed:
        primitives.for_each(policy, ranges.mapped(data, own(_mirrored)), data)
    began = time.perf_counter()
    try:
        yield
        tracing.record_kernel("sort", HOST.device, time.perf_counter() - began)
    finally:
        if is_reversed:
            primitives.for_each(policy, ranges.mapped(data, own(_mirrored)), data)


def _threads(policy: Policy, size: int) -> int:
    assert isinstance(policy._queue, HostQueue)
    return policy._queue.workers(size // _ELEMENTS_PER_THREAD)


def _sort_on_threads(numbers: NDArray, threads: int) -> None:
    if threads < 2:
        numbers.sort()
        return
    cut = len(numbers) * (threads // 2) // threads
    numbers.partition(cut)
    halves = [(numbers[:cut], threads // 2), (numbers[cut:], threads - threads // 2)]
    run_chunks(lambda half: _sort_on_threads(*halves[half]), 2)


def _with_numpy(policy: Policy, data: Range, order: Captured, work: Callable[[NDArray], None]) -> Any:
    numbers = _plain_numbers(policy, data, order)
    if numbers is None:
        return NotImplemented
    with _ascending(policy, numbers, order):
        work(numbers)
    return None


def sort(policy: Policy, data: Range, order: Captured) -> Any:
    return _with_numpy(policy, data, order, lambda numbers: _sort_on_threads(numbers, _threads(policy, data.size)))


def sort_rows(policy: Policy, data: Range, length: int, order: Captured) -> Any:
    threads = _threads(policy, data.size)

    def sort_each(numbers: NDArray) -> None:
        shares = np.array_split(numbers.reshape(-1, length), threads)
        run_chunks(lambda share: shares[share].sort(), threads, most_threads=threads)

    return NotImplemented if data.size < threads * length else _with_numpy(policy, data, order, sort_each)


def sort_short_segments(policy: Policy, data: Range, offsets: Range, order: Captured) -> Any:
    longest, threads = policy._queue.worth_a_launch, _threads(policy, data.size)

    def sort_each(numbers: NDArray) -> None:
        bounds = workspace.downloaded(workspace.scratch_copy(policy, offsets))
        extents = np.column_stack([bounds[:-1], bounds[1:]])[np.diff(bounds) <= longest]
        elements_before = np.cumsum(extents[:, 1] - extents[:, 0])
        cuts = np.searchsorted(elements_before, np.arange(1, threads) * (elements_before[-1:].sum() / threads))
        shares = np.split(extents, cuts)

        def sort_share(share: int) -> None:
            for start, stop in shares[share].tolist():
                numbers[start:stop].sort()

        run_chunks(sort_share, threads, most_threads=threads)

    if data.size < _WORTH_A_CALL * offsets.size or _with_numpy(policy, data, order, sort_each) is NotImplemented:
        return NotImplemented
    return longest


def place_nth(policy: Policy, data: Range, k: int, order: Captured) -> Any:
    return _with_numpy(policy, data, order, lambda numbers: numbers.partition(k))
