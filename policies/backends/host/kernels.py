"""The host's map and reduce. Each call of a kernel does one block of a job; `team` hands the blocks out in order.

SIMD: LLVM vectorises a fold *across* short runs of neighbours. Within a run the operator sees real elements in
order, so it needs no identity and need not commute. One that does commute is folded in lanes, with no shuffling.
"""

from typing import Any

from ...compiler import machine
from ...compiler.builder import Builder, Intrinsic
from ...compiler.ir import Value
from ...operands.coordinates import with_field
from ...operands.lines import by_rows, has_rows, on_line, row_from
from ...primitives.runs import RUN, fold_strided
from ...primitives.serial import fold_range, map_independent_range, map_range, scan_range
from .cells import carry_in, cell, load_rows, publish, stack_table
from .native import fetch_add, prefetch
from .spool import spool_for

LANES = 32
TILE = RUN * LANES
_FEWEST_CHUNKS_TO_SPOOL = 12
"""In a row of the output, whose first and last lines are stored in the ordinary way."""


@Intrinsic
def _with(builder: Builder, job: Value, field: Value, value: Value) -> Value:
    return with_field(job, field.type.value, value)


def map_block(job: Any, size: int, grain: int, is_large: bool, tuning: Any, team: Any, block: int, worker: int) -> None:
    start = block * grain
    stop = min(start + grain, size)
    if not tuning.independent:
        by_rows(map_range, job, start, stop)
    elif not has_rows(job.sink):
        _map_neighbours(job, start, stop, is_large & has_rows(job), is_large, tuning)
    else:
        while start < stop:
            row, end = row_from(job, start, stop)
            is_long = end - start >= _FEWEST_CHUNKS_TO_SPOOL * tuning.chunk
            _map_neighbours(row, start, end, is_large, is_large & is_long, tuning)
            start = end


def _map_neighbours(job: Any, start: int, stop: int, prefetches: bool, is_large: bool, tuning: Any) -> None:
    """A large output goes in chunks, which are prefetched and spooled. A row of the input may end within one."""
    may_spool = job.stores_everywhere
    spool = spool_for(job.sink, job.source, tuning.chunk, is_large & may_spool)
    is_chunked = prefetches | spool.is_on
    at, first, chunk = start, start, tuning.chunk if is_chunked else stop - start
    while at < stop:
        row, row_end = row_from(job, at, stop)
        while at < row_end:
            if is_chunked and at == first:
                prefetch(row.source, at + tuning.lead, tuning.chunk)
                if not spool.is_on:
                    prefetch(row.sink, at + tuning.lead, tuning.chunk)
            end = min(row_end, first + chunk)
            on_line(map_independent_range, _with(row, "sink", spool.sink_from(first)) if may_spool else row, at, end)
            at = end
            if at == min(first + chunk, stop):
                spool.send(first, at - first, first == start, at == stop)
                first = at


def blocks_in_turn(
    job: Any,
    size: int,
    memory: Any,
    workers: int,
    count: int,
    pace: Any,
    kernel: Any,
    constants: Any,
    team: Any,
    block: int,
    worker: int,
) -> None:
    """Run a kernel that has cells on `count` blocks. That is 1, unless the job is too small to need a team.

    `pace` is a pair: whether the output is larger than the cache, and the patience of `carry_before`.
    """
    for each in range(block, block + count):
        if each * constants[0].block_for(size) < size:
            kernel(job, size, memory, workers, pace, *constants, team, each, worker)
        elif each == 0 and job.primitive != "find_first":  # The size was late, and is 0.
            publish(memory, job.fold.carry, job.seed, 0)


def serial_block(
    job: Any, size: int, memory: Any, workers: int, pace: Any, tuning: Any, team: Any, block: int, worker: int
) -> None:
    """A reduce or scan strictly from left to right, by one thread."""
    block_size = tuning.block_size
    start = block * block_size
    carry = carry_in(memory, job.fold.carry) if block else job.seed
    run = scan_range if job.primitive == "scan" else fold_range
    publish(memory, job.fold.carry, run(job, start, min(start + block_size, size), carry, job.seeded or block > 0), 0)


@machine.independent
def _add_rows(job: Any, start: int, stride: int, lanes: Any, is_first: bool) -> None:
    for lane in range(LANES):
        rows = fold_strided(job.fold, job, start + lane, RUN, stride)
        lanes.store(lane, rows if is_first else job.fold.combine(lanes.load(lane), rows))


@machine.independent
def _fold_runs(fold: Any, source: Any, start: int, runs: int, totals: Any, first: int) -> None:
    for run in range(runs):
        totals.store(first + run, fold_strided(fold, source, start + run * RUN, RUN, 1))


def _fold_tiles(job: Any, start: int, tiles: int, block_size: int) -> Any:
    fold = job.fold
    partials = stack_table(LANES if fold.commutes else block_size // RUN, fold.accumulator)
    if fold.commutes:
        # Rows that lie far apart keep more reads in flight.
        _add_rows(job, start, tiles * LANES, partials, True)
        for tile in range(1, tiles):
            _add_rows(job, start + tile * LANES, tiles * LANES, partials, False)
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


def _fold_block(job: Any, start: int, stop: int, block_size: int) -> Any:
    tiles = (stop - start) // TILE
    total = _fold_tiles(job, start, tiles, block_size) if tiles else job.seed
    return fold_range(job, start + tiles * TILE, stop, total, tiles > 0)


def reduce_block(
    job: Any, size: int, memory: Any, workers: int, pace: Any, tuning: Any, team: Any, block: int, worker: int
) -> None:
    fold, block_size = job.fold, tuning.block_for(size)
    start = block * block_size
    stop = min(start + block_size, size)
    if tuning.loops:  # Lanes could not be vectorised, and would copy the loops many times over.
        total = fold_range(job, start, stop, job.seed, False)
    elif has_rows(job.source):
        # A tile's elements are not read in order, so they are gathered first.
        gathered = stack_table(block_size, fold.accumulator)
        load_rows(gathered, 0, job, start, stop - start)
        total = _fold_block(_with(job, "source", gathered), 0, stop - start, block_size)
    else:
        total = _fold_block(job, start, stop, block_size)
    publish(cell(memory, 1 + workers + block, fold.carry), fold.carry, total, 1)
    blocks = (size + block_size - 1) // block_size
    if fetch_add(memory, 0, 1) == blocks - 1:
        result = job.seed
        for each in range(blocks):
            total = carry_in(cell(memory, 1 + workers + each, fold.carry), fold.carry)
            result = fold.chain(result, total) if each or job.seeded else total
        publish(memory, fold.carry, result, 0)
