"""The single pass over memory that scan and select share.

A thread reads a block into a table in its cache, publishes the block's total, and chains the totals before it (see
cells.py). It then claims its next block, and writes the table out chunk by chunk as it reads the new block into the
rows that this frees. So reads and writes are in flight together, as they are in a copy.

A thread that the system has paused would hold up all the others. So where reading twice cannot be noticed, one that
has waited long enough reads the missing block itself, publishes the same total, and reads its own block again.

A `stage` says what is done to a chunk:

    read(start, offset, count, total)          returns the block's total so far
    write(start, offset, length, total, carry) where `carry` chains the totals before the block
"""

from typing import Any

from ...compiler import machine
from ...compiler.types import Node
from .cells import carry_before, cell, is_unpublished, publish, publish_total
from .native import acquire, fetch_add
from .thread_pool import FAILURE, NEXT_BLOCK


class Tuning(Node):
    """A kernel's constants."""

    block_size: int
    chunk: int
    lead: int
    """How many elements ahead to prefetch."""
    turns: int
    """The most blocks that one call does, so that Ctrl-C is noticed."""
    independent: bool
    loops: bool
    fewest_blocks: int
    """If not 0, a small job has shorter blocks, so that there are about this many to share out."""

    def block_for(self, size: int) -> int:
        if not self.fewest_blocks:
            return self.block_size
        return min(self.block_size, (size + self.fewest_blocks - 1) // self.fewest_blocks)


def run_pipeline(
    stage: Any,
    job: Any,
    size: int,
    memory: Any,
    workers: int,
    patience: int,
    tuning: Any,
    team: Any,
    block: int,
    worker: int,
) -> None:
    fold, block_size, chunk = job.fold, tuning.block_size, tuning.chunk
    held_start, held_length, held_total, carry = 0, 0, job.seed, job.seed
    start, turns, own = block * block_size, tuning.turns, block
    while True:
        length, total = min(block_size, size - start), job.seed
        for step in range((max(length, held_length) + chunk - 1) // chunk):
            offset = step * chunk
            if offset < held_length:
                stage.write(held_start, offset, held_length, held_total, carry)
            if offset < length:
                total = stage.read(start, offset, min(chunk, length - offset), total)
        if length <= 0:
            return
        published = fold.chain(job.seed, total) if block == 0 and job.seeded else total
        slot = cell(memory, 1 + workers + block, fold.carry)
        # If its owner has published it meanwhile, the block may have been overwritten while it was read.
        if block == own or is_unpublished(slot):
            publish_total(slot, fold.carry, published)
        chained = carry_before(fold, memory, workers, patience, team, own, worker) if own else (job.seed, 0)
        if chained is None:
            return
        if block != own or chained[1] != own:
            block, held_length = chained[1], 0
            start = block * block_size
            continue
        held_start, held_length, held_total, carry = start, length, total, chained[0]
        start, turns = size, turns - 1
        if held_start + length == size:
            publish(memory, fold.carry, fold.chain(carry, total) if block else published, 0)
        elif turns and machine.cast(team, 0) and not acquire(team, FAILURE):
            block = own = fetch_add(team, NEXT_BLOCK, 1)
            start = block * block_size
