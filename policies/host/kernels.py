"""The host's kernels. Each call does one block of a job; `team` hands the blocks out in order.

Scan, in one pass over memory: a block is folded, its total is published, the totals before it are chained
(see cells.py), and the block is scanned again from cache.

SIMD: a block is cut into runs of RUN neighbours, and LLVM vectorises the loops *across* runs. Within a run
the operator sees real elements in order, so it needs no identity and need not commute.
"""

from typing import Any

from ..compiler import machine
from ..generic.serial import fold_range, map_independent_range, map_range, scan_range
from .cells import carry_before, carry_in, cell, publish, stack_table
from .native import fetch_add

RUN = 8
GROUP = RUN * RUN
LANES = 64
ROWS = 4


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
def _fold_runs(fold: Any, source: Any, start: int, runs: int, totals: Any) -> None:
    for run in range(runs):
        totals.store(run, _fold_strided(fold, source, start + run * RUN, RUN, 1))


def _fold_strided(fold: Any, source: Any, start: int, count: int, stride: int) -> Any:
    total = source.load(start)
    for step in range(1, count):
        total = fold.combine(total, source.load(start + step * stride))
    return total


@machine.independent
def _scan_runs(fold: Any, data: Any, start: int, runs: int, seeds: Any, exclusive: bool) -> None:
    for run in range(runs):
        _scan_run(fold, data, start + run * RUN, RUN, seeds.load(run), exclusive)


def _scan_run(fold: Any, data: Any, start: int, count: int, prefix: Any, exclusive: bool) -> None:
    """By recursion, which unrolls it, with every load ahead of the first store."""
    if count:
        after = fold.combine(prefix, data.load(start))
        _scan_run(fold, data, start + 1, count - 1, after, exclusive)
        data.store(start, prefix if exclusive else after)


def _fold_groups(job: Any, start: int, groups: int, runs: Any, totals: Any) -> Any:
    """Fill in the totals of the runs and of the groups, and return the carry of them all."""
    fold = job.fold
    _fold_runs(fold, job, start, groups * RUN, runs)
    _fold_runs(fold, runs, 0, groups, totals)
    carry = fold.widen(totals.load(0))
    for group in range(1, groups):
        carry = fold.chain(carry, fold.widen(totals.load(group)))
    return carry


@machine.independent
def _add_rows(job: Any, start: int, lanes: Any, is_first: bool) -> None:
    for lane in range(LANES):
        rows = _fold_strided(job.fold, job, start + lane, ROWS, LANES)
        lanes.store(lane, rows if is_first else job.fold.combine(lanes.load(lane), rows))


def _fold_in_lanes(job: Any, start: int, tiles: int) -> Any:
    """For an operator that commutes, which needs no shuffling of elements."""
    fold = job.fold
    lanes = stack_table(LANES, fold.accumulator)
    _add_rows(job, start, lanes, True)
    for tile in range(1, tiles):
        _add_rows(job, start + tile * (ROWS * LANES), lanes, False)
    carry = fold.widen(lanes.load(0))
    for lane in range(1, LANES):
        carry = fold.chain(carry, fold.widen(lanes.load(lane)))
    return carry


def reduce_block(
    job: Any, size: int, memory: Any, workers: int, block_size: int, team: Any, block: int, worker: int
) -> None:
    fold, start = job.fold, block * block_size
    stop = min(start + block_size, size)
    tile = ROWS * LANES if fold.commutes else GROUP
    tiles = (stop - start) // tile
    total = job.seed
    if tiles and fold.commutes:
        total = _fold_in_lanes(job, start, tiles)
    elif tiles:
        runs = stack_table(block_size // RUN, fold.accumulator)
        groups = stack_table(block_size // GROUP, fold.accumulator)
        total = _fold_groups(job, start, tiles, runs, groups)
    total = fold_range(job, start + tiles * tile, stop, total, tiles > 0)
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
    carry = job.seed
    if block == 0:
        # One group alone, so that every run has something before it.
        start = min(GROUP, size)
        carry = scan_range(job, 0, start, carry, job.seeded)
    count = (stop - start) // GROUP
    runs = stack_table(block_size // RUN, fold.accumulator)
    groups = stack_table(block_size // GROUP, fold.accumulator)
    if count:
        total = _fold_groups(job, start, count, runs, groups)
        if stop < size:
            slot = cell(memory, 1 + workers + block, fold.carry)
            publish(slot, fold.carry, total if block else fold.chain(carry, total), 1)
    if block:
        found = carry_before(fold, memory, workers, team, block, worker)
        if found is None:
            return
        carry = machine.known_present(found)
    for group in range(count):
        total = fold.widen(groups.load(group))
        groups.store(group, fold.narrow(carry))
        carry = fold.chain(carry, total)
    _scan_runs(fold, runs, 0, count, groups, True)
    _scan_runs(fold, job, start, count * RUN, runs, job.exclusive)
    if stop == size:
        publish(memory, fold.carry, scan_range(job, start + count * GROUP, stop, carry, True), 0)
