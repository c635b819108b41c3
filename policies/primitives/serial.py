"""Left-to-right loops over part of a job, and the working memory that kernels written in Python share."""

from typing import Any

from ..compiler import machine
from ..compiler.memory_access import advance, peek, poke


def map_range(job: Any, start: int, stop: int) -> None:
    for i in range(start, stop):
        job.run(i)


@machine.independent
def map_independent_range(job: Any, start: int, stop: int) -> None:
    machine.allow_simd()
    for i in range(start, stop):
        job.run(i)


def _first_carry(job: Any, start: int, carry: Any, has_carry: bool) -> tuple[Any, int]:
    """Return a carry and the position that it reaches up to. With none yet, the first element becomes it."""
    if has_carry:
        return carry, start
    return job.fold.widen(job.load(start)), start + 1


def fold_range(job: Any, start: int, stop: int, carry: Any, has_carry: bool) -> Any:
    if job.fold.commutes:
        machine.allow_simd()
    carry, start = _first_carry(job, start, carry, has_carry)
    for i in range(start, stop):
        carry = job.fold.chain(carry, job.fold.widen(job.load(i)))
    return carry


def scan_range(job: Any, start: int, stop: int, carry: Any, has_carry: bool) -> Any:
    fold = job.fold
    carry, rest = _first_carry(job, start, carry, has_carry)
    if not has_carry:
        job.store(start, fold.narrow(carry))
    for i in range(rest, stop):
        before = carry
        carry = fold.chain(carry, fold.widen(job.load(i)))
        job.store(i, fold.narrow(before if job.exclusive else carry))
    return carry


def _cell(memory: Any, number: int, element: Any) -> Any:
    return advance(memory, number * machine.cell_bytes(element)), 1, element


def read_cell(memory: Any, number: int, element: Any) -> Any:
    """Read one of a row of values, each part of which takes 8 bytes."""
    return peek(_cell(memory, number, element), 0)


def write_cell(memory: Any, number: int, element: Any, value: Any) -> None:
    poke(_cell(memory, number, element), 0, value)
