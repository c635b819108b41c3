"""The basic primitives as independent items of work, for a device that promises nothing about scheduling.

Nothing waits inside a kernel, so a scan takes two passes: fold each chunk, chain the totals, scan each chunk.
Chunks depend on the size alone, and so do the bits. `memory` holds a cell for the result, then one for each chunk.
"""

from typing import Any

from .runs import fold_in_runs, scan_in_runs
from .serial import map_range, read_cell, write_cell

FOLD_CHUNKS, CHAIN_TOTALS, SCAN_CHUNKS = range(3)


def for_each_item(job: Any, size: int, chunk: int, item: int) -> None:
    map_range(job, item * chunk, min(item * chunk + chunk, size))


def fold_item(job: Any, size: int, chunk: int, memory: Any, phase: int, item: int) -> None:
    """One item of one phase of a reduce or scan. A scan of one chunk needs only the last phase."""
    fold, start = job.fold, item * chunk
    stop = min(start + chunk, size)
    if phase == FOLD_CHUNKS:
        write_cell(memory, 1 + item, fold.carry, fold_in_runs(job, start, stop, job.seed, False))
    elif phase == CHAIN_TOTALS:
        carry = job.seed
        for each in range((size + chunk - 1) // chunk):
            total = read_cell(memory, 1 + each, fold.carry)
            write_cell(memory, 1 + each, fold.carry, carry)
            carry = fold.chain(carry, total) if each or job.seeded else total
        write_cell(memory, 0, fold.carry, carry)
    elif job.primitive == "scan":
        carry = read_cell(memory, 1 + item, fold.carry) if item else job.seed
        carry = scan_in_runs(job, start, stop, carry, job.seeded or item > 0)
        if stop == size:
            write_cell(memory, 0, fold.carry, carry)
