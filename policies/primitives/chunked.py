"""The basic primitives as independent items of work, for a device that promises nothing about scheduling.

Nothing waits inside a kernel, so a scan takes two passes: fold each chunk, chain the totals, scan each chunk.
Chunks depend on the size alone, and so do the bits. `memory` holds a cell for the result, then one for each chunk.
"""

from typing import Any

from ..compiler.machine import allow_simd
from ..operands.lines import by_rows
from .runs import fold_in_runs, fold_strided, scan_in_runs
from .serial import fold_range, map_independent_range, map_range, read_cell, write_cell

FOLD_CHUNKS, CHAIN_TOTALS, SCAN_CHUNKS = range(3)
# Where order does not matter, a chunk is read at this many places at once. One stream does not keep memory busy.
_ROWS = 4


def for_each_item(job: Any, size: int, chunk: int, item: int) -> None:
    by_rows(map_range, job, item * chunk, min(item * chunk + chunk, size))


def independent_item(job: Any, size: int, chunk: int, item: int) -> None:
    by_rows(map_independent_range, job, item * chunk, min(item * chunk + chunk, size))


def _fold_chunk(job: Any, start: int, stop: int, from_seed: bool) -> Any:
    fold = job.fold
    if not fold.commutes:
        return fold_in_runs(job, start, stop, job.seed, from_seed)
    allow_simd()
    columns = (stop - start - 1) // _ROWS
    rest = stop - columns * _ROWS
    carry = fold_range(job, start, rest, job.seed, from_seed)
    for i in range(rest, rest + columns):
        carry = fold.chain(carry, fold.widen(fold_strided(fold, job, i, _ROWS, columns)))
    return carry


def fold_item(job: Any, size: int, chunk: int, memory: Any, phase: int, item: int) -> None:
    """One item of one phase of a reduce or scan. A reduce of one chunk needs only the first.

    There may be more items than chunks.
    """
    fold, start = job.fold, item * chunk
    stop, is_all = min(start + chunk, size), job.primitive == "reduce" and size <= chunk
    if start >= size:
        if not item:
            write_cell(memory, 0, fold.carry, job.seed)
    elif phase == FOLD_CHUNKS:
        total = _fold_chunk(job, start, stop, is_all & job.seeded)
        write_cell(memory, 0 if is_all else 1 + item, fold.carry, total)
    elif phase == CHAIN_TOTALS and not is_all:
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
