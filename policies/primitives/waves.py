"""A scan that reads memory once, for a device with a large cache that promises nothing about scheduling.

Each launch scans a wave of `width` chunks, which the launch before has folded and left in the cache, and folds the
next wave. Nothing waits inside a kernel: an item reads only cells that an earlier launch wrote.

The carry into a chunk is always the totals before it, chained left to right, so `width` does not change a bit.
`memory` holds a cell for the result, two that take turns with the carry into a wave, and one for each chunk's total.
"""

from typing import Any

from ..compiler.machine import allow_simd
from .runs import RUN, fold_run, is_integral, scan_run
from .serial import fold_range, read_cell, scan_range, write_cell

FIRST_TOTAL = 3
# An item alternates between its two chunks this often, so that reads and writes are in flight together.
PIECE = 8 * RUN


def launches(chunks: int, width: int) -> list[tuple[int, int]]:
    """Return the number of items and the wave of each launch. Wave -1 only folds; the last total is never needed."""
    scans = [(min(width, chunks - first), wave) for wave, first in enumerate(range(0, chunks, width))]
    return [(min(width, chunks - 1), -1), *scans] if chunks > 1 else scans


def _carry_before(job: Any, memory: Any, width: int, wave: int, item: int) -> Any:
    fold = job.fold
    carry = read_cell(memory, 1 + wave % 2, fold.carry) if wave else job.seed
    for each in range(wave * width, wave * width + item):
        total = read_cell(memory, FIRST_TOTAL + each, fold.carry)
        carry = fold.chain(carry, total) if each or job.seeded else total
    return carry


def _fold_piece(job: Any, start: int, carry: Any) -> Any:
    fold = job.fold
    if fold.commutes and is_integral(fold.carry):
        # The compiler may regroup this plain loop itself, and makes SIMD of it.
        allow_simd()
        for step in range(PIECE):
            carry = fold.chain(carry, job.load(start + step))
        return carry
    total = fold_run(job, start)
    for run in range(1, PIECE // RUN):
        total = fold.combine(total, fold_run(job, start + run * RUN))
    return fold.chain(carry, fold.widen(total))


def scan_item(job: Any, size: int, chunk: int, memory: Any, width: int, wave: int, item: int) -> None:
    """`chunk` is a multiple of PIECE, and `width` is at least 2."""
    fold, number = job.fold, wave * width + item
    start, ahead = number * chunk, (number + width) * chunk
    stop, folds = min(start + chunk, size), ahead + chunk < size
    carry = total = job.seed
    rest = stop
    if start >= size:  # The size was late. In wave -1 `start` is negative.
        if not number:
            write_cell(memory, 0, fold.carry, carry)
        return
    if wave >= 0:
        carry = _carry_before(job, memory, width, wave, item)
        if item == width - 1 and stop < size:
            through = fold.chain(carry, read_cell(memory, FIRST_TOTAL + number, fold.carry))
            write_cell(memory, 1 + (wave + 1) % 2, fold.carry, through)
        rest = start + (stop - start - 1) % PIECE + 1
        carry = scan_range(job, start, rest, carry, job.seeded or number > 0)
    if folds:
        total = fold_range(job, ahead, ahead + PIECE, total, False)
    for done in range(0, chunk - PIECE, PIECE):
        if folds:
            total = _fold_piece(job, ahead + PIECE + done, total)
        if rest + done < stop:
            for run in range(PIECE // RUN):
                carry = scan_run(job, rest + done + run * RUN, carry)
    if folds:
        write_cell(memory, FIRST_TOTAL + number + width, fold.carry, total)
    if stop == size and wave >= 0:
        write_cell(memory, 0, fold.carry, carry)
