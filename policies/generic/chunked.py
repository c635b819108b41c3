"""The basic primitives as independent items of work, for a device that promises nothing about scheduling.

Nothing waits inside a kernel, so a scan takes two passes: fold each chunk, chain the totals, scan each chunk.
Chunks depend on the size alone, and so do the bits. `memory` holds a cell for the result, then one for each chunk.
"""

from typing import Any

from .serial import fold_range, map_range, read_cell, scan_range, write_cell

FOLD_CHUNKS, CHAIN_TOTALS, SCAN_CHUNKS = range(3)
RUN = 8


def for_each_item(job: Any, size: int, chunk: int, item: int) -> None:
    map_range(job, item * chunk, min(item * chunk + chunk, size))


def _fold_chunk(job: Any, start: int, stop: int) -> Any:
    """Runs are folded apart from the carry, so that a processor can overlap them."""
    fold, runs = job.fold, (stop - start - 1) // RUN
    rest = stop - runs * RUN
    carry = fold_range(job, start, rest, job.seed, False)
    for first in range(rest, stop, RUN):
        carry = fold.chain(carry, fold.widen(fold_run(job, first)))
    return carry


def fold_run(job: Any, start: int) -> Any:
    return _fold_steps(job, start + 1, RUN - 1, job.load(start))


def _fold_steps(job: Any, start: int, count: int, total: Any) -> Any:
    """By recursion, which unrolls it."""
    return _fold_steps(job, start + 1, count - 1, job.fold.combine(total, job.load(start))) if count else total


def _scan_chunk(job: Any, start: int, stop: int, carry: Any, has_carry: bool) -> Any:
    rest = stop - (stop - start - 1) // RUN * RUN
    carry = scan_range(job, start, rest, carry, has_carry)
    for first in range(rest, stop, RUN):
        carry = scan_run(job, first, carry)
    return carry


def scan_run(job: Any, start: int, carry: Any) -> Any:
    fold, before = job.fold, job.fold.narrow(carry)
    return fold.chain(carry, fold.widen(_scan_steps(job, start, RUN, before, before, job.load(start))))


def _scan_steps(job: Any, i: int, count: int, before_run: Any, before: Any, within_run: Any) -> Any:
    after = job.fold.combine(before_run, within_run)
    job.store(i, before if job.exclusive else after)
    if count == 1:
        return within_run
    return _scan_steps(job, i + 1, count - 1, before_run, after, job.fold.combine(within_run, job.load(i + 1)))


def fold_item(job: Any, size: int, chunk: int, memory: Any, phase: int, item: int) -> None:
    """One item of one phase of a reduce or scan. A scan of one chunk needs only the last phase."""
    fold, start = job.fold, item * chunk
    stop = min(start + chunk, size)
    if phase == FOLD_CHUNKS:
        write_cell(memory, 1 + item, fold.carry, _fold_chunk(job, start, stop))
    elif phase == CHAIN_TOTALS:
        carry = job.seed
        for each in range((size + chunk - 1) // chunk):
            total = read_cell(memory, 1 + each, fold.carry)
            write_cell(memory, 1 + each, fold.carry, carry)
            carry = fold.chain(carry, total) if each or job.seeded else total
        write_cell(memory, 0, fold.carry, carry)
    elif job.primitive == "scan":
        carry = read_cell(memory, 1 + item, fold.carry) if item else job.seed
        carry = _scan_chunk(job, start, stop, carry, job.seeded or item > 0)
        if stop == size:
            write_cell(memory, 0, fold.carry, carry)
