"""The host's own derived primitives. The generic merge, radix passes and histogram already suit a CPU.

Where equal elements are identical, stability means nothing, so plain numbers go to quicksort.py. Sorted copies
of anything else go to packed_sorting.py, and short rows to row_sorting.py.
"""

from typing import Any

import numpy as np

from ...compiler.types import NONE, Instance, Scalar, Stream
from ...execution.executor import Executor
from ...memory import ordering
from ...memory.buffer import NDArray
from ...operands import ranges
from ...operands.capture import Captured
from ...operands.closures import closure
from ...operands.order import Order
from ...operands.ranges import Range
from ...primitives import ranking, workspace
from ...primitives.segment_sorting import pure_key_bytes
from ...primitives.segments import Span
from ...primitives.selecting import find_first
from ...primitives.single_pass import first_true, partition, select
from ...primitives.sorting import is_in_order
from ...support.sizes import divide_up, surely
from ...support.threads import run_chunks
from . import packed_sorting, quicksort
from .queue import host_queue
from .row_sorting import sort_by_packed_keys
from .sweeps import chunk_for, run_sweep, scan_rows

__all__ = [
    "chunk_for",
    "first_true",
    "partition",
    "place_nth",
    "run_sweep",
    "scan_rows",
    "select",
    "sort",
    "sort_into",
    "sort_rows",
    "sort_short_segments",
]

_ONE_THREAD = Executor(host_queue("unseq", None))
_WORTH_A_CALL = 256
"""The average length of segment at which a call of NumPy for each pays off."""
_WORTH_A_KERNEL = 1 << 14
_SHORTEST_TO_PACK, _FEWEST_TO_PACK = 8, 1 << 12
_BATCH = 1 << 18
"""The elements of short rows or segments that a thread takes at once."""


def _is_peculiar(value: Any) -> Any:
    """NumPy's sort rewrites NaNs and may swap zeros, and NaT is the lowest int64 but sorts last."""
    return (value != value) | ((value == 0) & np.signbit(value)) if value.dtype.kind == "f" else value != value


def _has_peculiar(policy: Executor, data: Range) -> bool:
    return (
        data.leaves[0].dtype.kind in "fmM"
        and find_first(policy, ranges.mapped(data, closure(_is_peculiar))) is not None
    )


def _are_own_keys(data: Range, order: Captured) -> bool:
    """Whether they are real numbers or times, in their own order or its reverse."""
    assert isinstance(order.type, Instance)
    is_real = isinstance(data.element, Scalar) and data.element.kind != "c"
    return is_real and order.type.cls is Order and order.type.items[:2] == (NONE, NONE)


def _are_numbers(data: Range, order: Captured) -> bool:
    """Whether they are numbers that NumPy sorts with SIMD, in their own order or its reverse."""
    if not _are_own_keys(data, order) or not isinstance(data.type, Stream):
        return False
    (buffer,) = data.leaves
    dtype = buffer.dtype
    return dtype.kind in "iufmM" and dtype.itemsize >= 4 and dtype.isnative and buffer.is_dense and buffer.is_aligned


def _numbers(policy: Executor, data: Range, order: Captured) -> NDArray | None:
    policy._refuse_planning()  # These sorts decide as they go, and only Python can repair an interrupted one.
    if not _are_numbers(data, order):
        return None
    (buffer,) = data.leaves
    ordering.wait_for_access(buffer, writing=True)
    return buffer.as_numpy().view(np.int64 if buffer.dtype.kind in "mM" else buffer.dtype)


def _plain_numbers(policy: Executor, data: Range, order: Captured) -> NDArray | None:
    numbers = _numbers(policy, data, order)
    return None if numbers is None or _has_peculiar(policy, data) else numbers


def _descends(order: Captured) -> bool:
    assert isinstance(order.type, Instance)
    return bool(order.type.field("reverse").value)


def _is_unordered(wanted: bool, value: Any) -> Any:
    return (value != value) == wanted


def _set_peculiar_apart(policy: Executor, data: Range, order: Captured) -> list[tuple[int, int]]:
    """Put NaNs or NaTs, and zeros of both signs, in their places, stably. Return the extents that are left."""
    start, stop, descends = 0, data.size, _descends(order)
    if find_first(policy, ranges.mapped(data, closure(_is_unordered, True))) is not None:
        count = ranking.partition(policy, data, closure(_is_unordered, descends))
        start, stop = (count, stop) if descends else (start, count)
    if not _has_peculiar(policy, data[start:stop]):
        return [(start, stop)]
    zero = ranges.as_input(np.zeros(1, data.leaves[0].dtype))
    before, not_after = (ranking.relative_to(order, each, zero, 0) for each in (ranking.BEFORE, ranking.NOT_AFTER))
    zeros = start + ranking.partition(policy, data[start:stop], before)
    return [(start, zeros), (zeros + ranking.partition(policy, data[zeros:stop], not_after), stop)]


def sort(policy: Executor, data: Range, order: Captured) -> Any:
    if surely(data.size <= _WORTH_A_KERNEL) and _are_numbers(data, order):
        (buffer,) = data.leaves
        if policy._planner is None:
            ordering.wait_for_access(buffer, writing=True)
        return policy._steps().step("sort_numbers", buffer, buffer.size, buffer.dtype, _descends(order))
    if (numbers := _numbers(policy, data, order)) is None:
        return NotImplemented
    if is_in_order(policy, data, order):
        return None
    if quicksort.loses_to_radix(data.size):
        return NotImplemented
    extents = _set_peculiar_apart(policy, data, order) if _has_peculiar(policy, data) else [(0, data.size)]
    starts, stops = np.array(extents).T
    quicksort.sort_pieces(policy, numbers, starts, stops, _descends(order))
    return None


def sort_into(policy: Executor, source: Range, sink: Range, order: Captured) -> Any:
    if surely(source.size < _FEWEST_TO_PACK) or _are_own_keys(source, order):
        return NotImplemented
    if source.element is not ranges.stored_type(source.element) or not packed_sorting.suits(source, order):
        return NotImplemented
    policy._refuse_planning()
    return packed_sorting.sort_into(policy, source, sink, order)


def sort_rows(policy: Executor, data: Range, length: int, order: Captured) -> Any:
    numbers, threads = _plain_numbers(policy, data, order), quicksort.threads_for(policy, data.size, _BATCH // 4)
    if numbers is not None and length > _BATCH:
        starts = np.arange(0, data.size, length)
        quicksort.sort_pieces(policy, numbers, starts, starts + length, _descends(order))
        return None
    if numbers is None and not (_SHORTEST_TO_PACK <= length <= _BATCH and pure_key_bytes(data, order)):
        return NotImplemented
    step = length * min(_BATCH // length, divide_up(data.size // length, threads))

    def sort_batch(batch: int) -> None:
        part = slice(batch * step, batch * step + step)
        if numbers is None:
            sort_by_packed_keys(_ONE_THREAD, data[part], length, order)
        else:
            quicksort.sort_lines(numbers[part].reshape(-1, length), _descends(order))

    run_chunks(sort_batch, divide_up(data.size, step), most_threads=threads)
    return None


def sort_short_segments(policy: Executor, data: Range, offsets: Range, span: Span, order: Captured) -> Any:
    policy._refuse_planning()
    numbers = None if data.size < _WORTH_A_CALL * offsets.size else _plain_numbers(policy, data, order)
    if numbers is None:
        return NotImplemented
    longest, threads = policy._queue.worth_a_launch, quicksort.threads_for(policy, data.size, _BATCH // 4)
    bounds = workspace.downloaded(workspace.scratch_copy(policy, offsets))
    extents = np.column_stack([bounds[:-1], bounds[1:]])[np.diff(bounds) <= longest]
    elements_before = np.cumsum(extents[:, 1] - extents[:, 0])
    count, descends = max(threads, divide_up(data.size, _BATCH)), _descends(order)
    cuts = np.searchsorted(elements_before, np.arange(1, count) * (elements_before[-1:].sum() / count))
    batches = np.split(extents, cuts)

    def sort_batch(batch: int) -> None:
        with quicksort.traced():
            for start, stop in batches[batch].tolist():
                (numbers[start:stop][::-1] if descends else numbers[start:stop]).sort()

    run_chunks(sort_batch, count, most_threads=threads)
    return longest


def place_nth(policy: Executor, data: Range, k: int, order: Captured) -> Any:
    numbers = _plain_numbers(policy, data, order)
    if numbers is None:
        return NotImplemented
    quicksort.place_nth(policy, numbers, k, _descends(order))
    return None
