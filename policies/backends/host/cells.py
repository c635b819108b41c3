"""Memory that host kernels work in: tables on a thread's stack, and the cells through which blocks pass totals.

Shared memory is a row of cells: the result, then one for each worker, then one for each block. A block's total
is published before it waits for any other's, and a worker chains the totals before its block from where it last
stood, left to right. So no wait is circular, and neither threads nor timing change a single bit.
"""

from typing import Any

from ...compiler import machine
from ...compiler.builder import Builder, Intrinsic, compose, tuple_of
from ...compiler.ir import Value, size_of
from ...compiler.memory_access import advance, peek, poke
from ...compiler.types import ADDRESS, POINTER, Node
from ...operands.lines import by_rows
from ...primitives.serial import read_cell, write_cell
from .native import acquire, call_c, exchange, fetch_add, release
from .thread_pool import FAILURE

_SPINS_BEFORE_YIELD = 200


class Table(Node):
    """Partial results on the stack, loaded and stored as a job's elements are."""

    table: Any

    @property
    def element(self) -> Any:
        return self.table[2]

    def load(self, i: int) -> Any:
        return peek(self.table, i)

    def store(self, i: int, value: Any) -> None:
        poke(self.table, i, value)


@Intrinsic
def stack_table(builder: Builder, rows: Value, element: Value) -> Value:
    """Return a `Table` that lasts until the calling function returns."""
    nbytes = rows.known * sum(map(size_of, element.type.value.parts))
    address = Value(ADDRESS, (builder.emit("stack", POINTER, detail=nbytes),))
    return compose(Table.of(), [tuple_of([address, rows, element])])


def _load_between(source: Any, start: int, stop: int, fold: Any, table: Any, shift: int) -> None:
    for k in range(stop - start):
        table.store(start + shift + k, fold.narrow(source.load(start + k)))


def load_rows(table: Any, row: int, job: Any, start: int, count: int) -> None:
    """Copy elements of a reduce or scan to a table."""
    by_rows(_load_between, job.source, start, start + count, job.fold, table, row - start)


def cell(memory: Any, number: int, carry: Any) -> Any:
    """A cell's address. Its first word is a flag or a position, and a carry follows."""
    return advance(memory, number * (8 + machine.cell_bytes(carry)))


def carry_in(slot: Any, carry: Any) -> Any:
    return read_cell(advance(slot, 8), 0, carry)


def publish(slot: Any, carry: Any, value: Any, word: int) -> None:
    write_cell(advance(slot, 8), 0, carry, value)
    release(slot, 0, word)


def publish_total(slot: Any, carry: Any, total: Any) -> None:
    """Publish a block's total before anything that this thread writes afterwards, such as the block itself.

    A release would hold back only earlier writes. On Arm a later one could overtake it, and deceive `is_unpublished`.
    """
    write_cell(advance(slot, 8), 0, carry, total)
    exchange(slot, 0, 1)


def is_unpublished(slot: Any) -> bool:
    """If so, all that this thread has read came before the owner's writes. A load could overtake those reads."""
    return fetch_add(slot, 0, 0) == 0


def carry_before(fold: Any, memory: Any, workers: int, patience: int, team: Any, block: int, worker: int) -> Any:
    """Return the chain of the totals before `block`, and the block that it reaches. None means that the job has failed.

    It stops short of a total that has not come after `patience` spins, unless that is 0.
    """
    own = cell(memory, 1 + worker, fold.carry)
    carry, reached, spins = carry_in(own, fold.carry), acquire(own, 0), 0
    while reached < block:
        slot = cell(memory, 1 + workers + reached, fold.carry)
        if acquire(slot, 0):
            carry = fold.chain(carry, carry_in(slot, fold.carry)) if reached else carry_in(slot, fold.carry)
            reached, spins = reached + 1, 0
            continue
        spins += 1
        if spins == patience:
            break
        if not patience and spins > _SPINS_BEFORE_YIELD:
            if acquire(team, FAILURE):
                return None
            call_c("sched_yield")
    publish(own, fold.carry, carry, reached)
    return carry, reached
