"""The host's kernels. Each call does one block of a job; `team` hands the blocks out in order.

Scan, in one pass over memory: a block is folded, its total is published, the totals before it are chained
(see cells.py), and the block is scanned from cache. Meanwhile the next block is prefetched, so that reads and
writes are in flight together, as they are in a copy.

SIMD: LLVM vectorises the fold *across* short runs of neighbours. Within a run the operator sees real elements in
order, so it needs no identity and need not commute. One that does commute is folded in lanes, with no shuffling.
"""

from typing import Any

from ..compiler import machine
from ..generic.runs import RUN, fold_strided, scan_in_runs, scan_run
from ..generic.serial import fold_range, map_independent_range, map_range, scan_range
from .cells import carry_before, carry_in, cell, publish, stack_table
from .native import fetch_add, prefetch

LANES = 32
TILE = RUN * LANES
STRETCH = 64


def map_block(job: Any, size: int, grain: int, independent: bool, team: Any, block: int, worker: int) -> None:
    start = block * grain
    if independent:
        map_independent_range(job, start, min(start + grain, size))
    else:
        map_range(job, start, min(start + grain, size))


def serial_block(
    job: Any, size: int, memory: Any, workers: int, block_size: int, team: Any, block: int, worker: int
) -> None:
    """A reduce or scan strictly from left to right, by one thread."""
    start = block * block_size
    carry = carry_in(memory, job.fold.carry) if block else job.seed
    run = scan_range if job.primitive == "scan" else fold_range
    publish(memory, job.fold.carry, run(job, start, min(start + block_size, size), carry, job.seeded or block > 0), 0)


@machine.independent
def _add_rows(job: Any, start: int, lanes: Any, is_first: bool) -> None:
    for lane in range(LANES):
        rows = fold_strided(job.fold, job, start + lane, RUN, LANES)
        lanes.store(lane, rows if is_first else job.fold.combine(lanes.load(lane), rows))


@machine.independent
def _fold_runs(fold: Any, source: Any, start: int, runs: int, totals: Any, first: int) -> None:
    for run in range(runs):
        totals.store(first + run, fold_strided(fold, source, start + run * RUN, RUN, 1))


def _fold_tiles(job: Any, start: int, tiles: int, block_size: int) -> Any:
    fold = job.fold
    partials = stack_table(LANES if fold.commutes else block_size // RUN, fold.accumulator)
    if fold.commutes:
        _add_rows(job, start, partials, True)
        for tile in range(1, tiles):
            _add_rows(job, start + tile * TILE, partials, False)
        return _chain_all(fold, partials, LANES)
    for tile in range(tiles):
        _fold_runs(fold, job, start + tile * TILE, LANES, partials, tile * LANES)
    groups = stack_table(block_size // RUN // RUN, fold.accumulator)
    _fold_runs(fold, partials, 0, tiles * (LANES // RUN), groups, 0)
    return _chain_all(fold, groups, tiles * (LANES // RUN))


def _chain_all(fold: Any, partials: Any, count: int) -> Any:
    carry = fold.widen(partials.load(0))
    for each in range(1, count):
        carry = fold.chain(carry, fold.widen(partials.load(each)))
    return carry


def reduce_block(
    job: Any, size: int, memory: Any, workers: int, block_size: int, team: Any, block: int, worker: int
) -> None:
    fold, start = job.fold, block * block_size
    stop = min(start + block_size, size)
    tiles = (stop - start) // TILE
    total = _fold_tiles(job, start, tiles, block_size) if tiles else job.seed
    total = fold_range(job, start + tiles * TILE, stop, total, tiles > 0)
    publish(cell(memory, 1 + workers + block, fold.carry), fold.carry, total, 1)
    blocks = (size + block_size - 1) // block_size
    if fetch_add(memory, 0, 1) == blocks - 1:
        result = job.seed
        for each in range(blocks):
            total = carry_in(cell(memory, 1 + workers + each, fold.carry), fold.carry)
            result = fold.chain(result, total) if each or job.seeded else total
        publish(memory, fold.carry, result, 0)


def scan_block(
    job: Any, size: int, memory: Any, workers: int, block_size: int, team: Any, block: int, worker: int
) -> None:
    fold, start = job.fold, block * block_size
    stop = min(start + block_size, size)
    if stop < size:
        total = _fold_tiles(job, start, block_size // TILE, block_size)
        total = fold.chain(job.seed, total) if block == 0 and job.seeded else total
        publish(cell(memory, 1 + workers + block, fold.carry), fold.carry, total, 1)
    carry = carry_before(fold, memory, workers, team, block, worker) if block else job.seed
    if carry is None:
        return
    stretches = (stop - start - 1) // STRETCH
    rest = stop - stretches * STRETCH
    carry = scan_in_runs(job, start, rest, carry, job.seeded or block > 0)
    for stretch in range(stretches):
        # Threads tend to take turns, so this is probably the block that this one gets next.
        prefetch(job.source, rest + stretch * STRETCH + workers * block_size, STRETCH)
        for run in range(STRETCH // RUN):
            carry = scan_run(job, rest + stretch * STRETCH + run * RUN, carry)
    if stop == size:
        publish(memory, fold.carry, carry, 0)
