"""Native threads that share a kernel's blocks with the calling thread.

Blocks are claimed from a counter, in order, so it never matters how many threads turn up, and a block
only ever waits for one that has been started. A team serves one call at a time; calls that overlap each
borrow their own. Idle threads sleep on a semaphore.
"""

import ctypes
import functools
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from ...compiler.cache import cached
from ...compiler.memory_access import advance
from ...compiler.program import Program
from ...compiler.types import ADDRESS, Static
from ...memory.buffer import address_of
from . import jit
from .native import MONOTONIC, REALTIME, acquire, as_address, call_c, compare_exchange, fetch_add, release

# A team's memory, in words. Those that are written while a kernel runs have a cache line each.
SELF, KERNEL, ARGUMENTS, BLOCKS, TO_WAKE, AWAKE, FAILURE, NOW = 0, 1, 2, 3, 4, 5, 6, 8
NEXT_BLOCK, NEXT_WORKER, START_SEMAPHORE, DONE_SEMAPHORE, _WORDS = 16, 24, 32, 40, 48
CANCELLED = -1
_SLICE_NANOSECONDS = 50_000_000
_SPINS_BEFORE_SLEEP = 2000


def _work_on_one_block(team: Any, worker: int) -> bool:
    block = fetch_add(team, NEXT_BLOCK, 1)
    if block >= acquire(team, BLOCKS) or acquire(team, FAILURE):
        return False
    failure = call_c(as_address(acquire(team, KERNEL)), as_address(acquire(team, ARGUMENTS)), team, block, worker)
    if failure:
        compare_exchange(team, FAILURE, 0, failure)
    return True


def _serve(team: Any) -> None:
    while True:
        if call_c("sem_wait", advance(team, 8 * START_SEMAPHORE)) == 0:
            worker = fetch_add(team, NEXT_WORKER, 1)
            while _work_on_one_block(team, worker):
                pass
            call_c("sem_post", advance(team, 8 * DONE_SEMAPHORE))


def _now(team: Any) -> int:
    call_c("clock_gettime", np.int32(MONOTONIC), advance(team, 8 * NOW))
    return acquire(team, NOW) * 1_000_000_000 + acquire(team, NOW + 1)


def _lead(team: Any) -> None:
    """Work for one slice of time at most, so that Python can handle signals, and then be called again."""
    start, done = advance(team, 8 * START_SEMAPHORE), advance(team, 8 * DONE_SEMAPHORE)
    while acquire(team, TO_WAKE):
        fetch_add(team, TO_WAKE, -1)
        fetch_add(team, AWAKE, 1)
        call_c("sem_post", start)
    deadline = _now(team) + _SLICE_NANOSECONDS
    while _work_on_one_block(team, 0):
        if _now(team) > deadline:
            return
    # A thread that has not even woken is not waited for.
    while call_c("sem_trywait", start) == 0:
        fetch_add(team, AWAKE, -1)
    for _ in range(_SPINS_BEFORE_SLEEP):
        if acquire(team, AWAKE) and call_c("sem_trywait", done) == 0:
            fetch_add(team, AWAKE, -1)
    # The wall clock, as sem_timedwait wants.
    call_c("clock_gettime", np.int32(REALTIME), advance(team, 8 * NOW))
    seconds, nanoseconds = divmod(acquire(team, NOW + 1) + _SLICE_NANOSECONDS, 1_000_000_000)
    fetch_add(team, NOW, seconds)
    release(team, NOW + 1, nanoseconds)
    while acquire(team, AWAKE):
        if call_c("sem_timedwait", done, advance(team, 8 * NOW)):
            return
        fetch_add(team, AWAKE, -1)
    release(team, KERNEL, 0)


@functools.cache
def _native(function: Callable[[Any], None]) -> Any:
    binary = cached(
        ("team", jit.target(), Static(function)), lambda: jit.compile_entry(Program().entry(function, ADDRESS), 0)
    )
    return ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(jit.load(binary))


class _Team:
    def __init__(self) -> None:
        self.words = np.zeros(_WORDS + 8, np.int64)
        self.words = self.words[-address_of(self.words) % 64 // 8 :]
        # The words are also the packed arguments of `_lead` and `_serve`, which find `team` in the first.
        self.address = self.words[SELF] = address_of(self.words)
        self.threads = 0
        self._libc = ctypes.CDLL(None)
        # Its threads never end, so neither may its memory, not even as the interpreter exits.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self.words))
        for semaphore in (START_SEMAPHORE, DONE_SEMAPHORE):
            self._libc.sem_init(ctypes.c_void_p(self.address + 8 * semaphore), 0, 0)

    def grow(self, threads: int) -> None:
        thread = ctypes.c_ulong()
        while self.threads < threads:
            if self._libc.pthread_create(ctypes.byref(thread), None, _native(_serve), ctypes.c_void_p(self.address)):
                return  # The system has no more to give, and the others will share the blocks.
            self.threads += 1

    def run(self, kernel: int, arguments: bytes, blocks: int, workers: int) -> int:
        words, lead = self.words, _native(_lead)
        self.grow(workers - 1)
        words[NEXT_BLOCK], words[NEXT_WORKER] = 0, 1
        try:
            pointer = ctypes.cast(arguments, ctypes.c_void_p).value or 0  # type: ignore[arg-type]
            words[KERNEL : FAILURE + 1] = kernel, pointer, blocks, min(workers - 1, self.threads), 0, 0
            while words[KERNEL]:
                lead(self.address)
        finally:
            # Interrupted. The operands must outlive the threads' use of them, however often Ctrl-C comes.
            while words[KERNEL]:
                try:
                    words[FAILURE] = CANCELLED
                    lead(self.address)
                except KeyboardInterrupt:
                    continue
        return int(words[FAILURE])


_idle: list[_Team] = []
os.register_at_fork(after_in_child=_idle.clear)


def run_blocks(kernel: int, arguments: bytes, blocks: int, workers: int) -> int:
    """Call `kernel(arguments, team, block, worker)` for each block. Return the first failure's number, or 0."""
    try:
        team = _idle.pop()
    except IndexError:
        team = _Team()
    try:
        return team.run(kernel, arguments, blocks, workers)
    finally:
        _idle.append(team)
