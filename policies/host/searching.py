"""The host's kernels for `select` and `find_first`."""

from typing import Any

from ..compiler import machine
from .cells import carry_before, cell, publish, stack_table
from .native import fetch_add, fetch_max
from .team import NEXT_BLOCK

_GLANCE = 256
_PAST_ANY_BLOCK = 1 << 40


@machine.independent
def _copy_out(table: Any, count: int, sink: Any, first: int) -> None:
    for k in range(count):
        sink.store(first + k, table.load(k))


def select_block(
    job: Any, size: int, memory: Any, workers: int, block_size: int, shape: Any, team: Any, block: int, worker: int
) -> None:
    """Compact a block on the stack, without a branch, and copy it out once the blocks before it are counted."""
    fold, start = job.fold, block * block_size
    stop = min(start + block_size, size)
    element, keeps_dropped = shape[0], shape[1]
    kept, dropped = stack_table(block_size, element), stack_table(block_size if keeps_dropped else 8, element)
    count = 0
    for i in range(start, stop):
        is_kept, item = job.load(i)
        kept.store(count, item)
        if keeps_dropped:
            dropped.store(i - start - count, item)
        count += is_kept
    publish(cell(memory, 1 + workers + block, fold.carry), fold.carry, count if block else job.seed + count, 1)
    found = carry_before(fold, memory, workers, team, block, worker) if block else job.seed
    if found is None:
        return
    first = int(found)
    _copy_out(kept, min(count, job.kept_room - first), job.kept, first)
    if keeps_dropped:
        first_dropped = job.first_position() + start - first
        _copy_out(dropped, min(stop - start - count, job.dropped_room - first_dropped), job.dropped, first_dropped)
    if stop == size:
        publish(memory, fold.carry, first + count, 0)


def _any_between(job: Any, start: int, stop: int) -> bool:
    found = False
    for i in range(start, stop):
        found |= job.load(i)
    return found


def find_first_block(
    job: Any,
    size: int,
    memory: Any,
    workers: int,
    block_size: int,
    is_harmless: bool,
    team: Any,
    block: int,
    worker: int,
) -> None:
    """Blocks start in order, so after a find no further one is needed. A harmless test runs ahead, in SIMD."""
    stop = min(block * block_size + block_size, size)
    for start in range(block * block_size, stop, _GLANCE):
        if is_harmless and not _any_between(job, start, min(start + _GLANCE, stop)):
            continue
        for i in range(start, min(start + _GLANCE, stop)):
            if job.load(i):
                fetch_max(memory, 1, size - i)
                if stop < size:
                    fetch_add(team, NEXT_BLOCK, _PAST_ANY_BLOCK)
                return
