"""`select` and `first_true`."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..compiler import machine
from ..compiler.types import INT64, Tuple
from ..execution.executor import Executor
from ..operands import ranges
from ..operands.capture import Captured
from ..operands.closures import closure
from ..operands.forms import position_or_none
from ..operands.ranges import Range
from ..support.sizes import at_most, between, divide_up, smaller, surely
from . import basic, workspace
from .basic import Folding
from .replaceable import launch, replaceable
from .restoring import finish

_FIRST_WINDOW = 1 << 14
_WINDOW_GROWTH = 4


def offsets_in_place(policy: Executor, counts: Range, most: int) -> int:
    """Replace counts by the sum of those before each, and return the sum of them all, which is at most `most`."""
    return between(
        basic.scan(policy, counts, Folding(policy, INT64, operator.add), counts, exclusive=True, has_total=True)[0],
        0,
        most,
    )


def _pack_chunk(judged: Any, size: int, packed: Any, counts: Any, grain: int, chunk: int) -> None:
    """Kept elements go to the front of the chunk, and the others to its back, reversed."""
    start, stop = chunk * grain, min(chunk * grain + grain, size)
    front, back = start, stop - 1
    for i in range(start, stop):
        is_kept, element = judged.load(i)
        packed.store(machine.select(is_kept, front, back), element)
        front += is_kept
        back -= not is_kept
    counts.store(chunk, front - start)


def _unpack_chunk(
    packed: Any, size: int, offsets: Any, total: int, kept: Any, dropped: Any, room: Any, grain: int, chunk: int
) -> None:
    start, stop = chunk * grain, min(chunk * grain + grain, size)
    first = int(offsets.load(chunk))
    count = (total if stop == size else int(offsets.load(chunk + 1))) - first
    for k in range(min(count, room[0] - first)):
        kept.store(first + k, packed.load(start + k))
    for k in range(min(stop - start - count, room[1] - (start - first))):
        dropped.store(start - first + k, packed.load(stop - 1 - k))


def _pack(policy: Executor, judged: Range) -> tuple[int, Callable[[Range, Range], None]]:
    """Read everything into scratch memory. Return how many are kept, and a function that stores both parts."""
    pair, size, grain = judged.element, judged.size, policy._queue.grain
    assert isinstance(pair, Tuple)
    chunks = divide_up(size, grain)
    packed, counts = workspace.scratch(policy, pair.items[1], size), workspace.scratch(policy, INT64, chunks)
    launch(policy, chunks, _pack_chunk, judged, size, packed, counts, grain)
    total = offsets_in_place(policy, counts, size)

    def unpack(kept: Range, dropped: Range) -> None:
        room = (kept.size, dropped.size)
        launch(policy, chunks, _unpack_chunk, packed, size, counts, total, kept, dropped, room, grain)

    return total, unpack


@replaceable
def select(policy: Executor, judged: Range, kept: Range, dropped: Range) -> int:
    """Store elements in `kept` or `dropped`, in order, while each has room. Return how many are to be kept.

    `judged` yields (is kept, element), and each is loaded exactly once. The outputs are within reach.
    """
    assert isinstance(judged.element, Tuple)
    for sink in (kept, dropped):
        workspace.check_output(policy, judged.element.items[1], sink)  # Now, because a predicate may write.
    total, unpack = _pack(policy, judged)
    unpack(kept, dropped)
    return total


@replaceable
def partition(policy: Executor, judged: Range, data: Range) -> int:
    """Once all are read, store the kept elements in `data` and the others after them. Return how many are kept."""
    total, unpack = _pack(policy, judged)

    def store() -> None:
        with workspace.written_locally(policy, data.element, data) as local:
            unpack(local.part(0, total), local[total:])

    finish(policy, store)
    return total


def _position_if(nowhere: int, pair: Any) -> Any:
    return pair[0] if pair[1] else nowhere


@replaceable
def first_true(policy: Executor, tests: Range) -> int:
    """Return the position of the first true element, or the size if none is. The work is proportional to that.

    Windows that grow geometrically are searched in turn, so a distant input is sent only as far as needed.
    """
    first = nowhere = at_most(tests.size)
    positions = ranges.mapped(ranges.zipped([ranges.counting(tests.size), tests]), closure(_position_if, nowhere))
    start, window = 0, _FIRST_WINDOW
    while True:
        least = Folding(policy, INT64, np.minimum, Captured(INT64, [first]))
        first = between(
            basic.fold(policy, positions[start : start + window].when(first == nowhere), least)[0], 0, nowhere
        )
        start, window = start + window, window * _WINDOW_GROWTH
        if surely(first < nowhere) or start >= nowhere:
            return smaller(first, tests.size)


def find_first(policy: Executor, tests: Range) -> int | None:
    """Return `first_true` as a result for the user, which is None if no element is true."""
    return position_or_none(first_true(policy, tests), tests.size)
