"""Native threads that share a kernel's blocks with the calling thread.

Blocks are claimed from a counter, in order, so it never matters how many threads turn up, and a block
only ever waits for one that has been started. Where the order cannot matter, each thread starts with a share of
neighbouring blocks that is the same in every launch, and so may still be in its cache.

A team serves one call at a time; calls that overlap each borrow their own. Idle threads sleep on a semaphore, and
each thread that is woken wakes a few more.
"""

import ctypes
import functools
import os
import struct
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ...compiler.cache import cached
from ...compiler.memory_access import advance
from ...compiler.program import Program
from ...compiler.types import ADDRESS, PY_INT, Static, Type
from ...memory.buffer import address_of
from ...support.threads import checkpoint
from . import jit
from .native import MONOTONIC, REALTIME, acquire, as_address, call_c, compare_exchange, fetch_add, release, stack_words

# A team's memory, in words. Those that are written while a kernel runs have a cache line each.
SELF, KERNEL, ARGUMENTS, BLOCKS, SHARES, BORN, FAILURE, NOW = 0, 1, 2, 3, 4, 5, 6, 8
TABLE, ROWS, STARTED, WANTED, THREADS, IS_OVER = 10, 11, 12, 13, 14, 15
_FOUR_WORDS, _ROW = struct.Struct("4q"), struct.Struct("8q")
"""A launch: its kernel, arguments, blocks, workers and shares, the memory to be zeroed first, and its first block."""
NEXT_BLOCK, NEXT_WORKER, START_SEMAPHORE, DONE_SEMAPHORE, TO_WAKE, AWAKE, CLAIMED = 16, 24, 32, 40, 48, 49, 56
_MOST_SHARES = 128
_WORDS = CLAIMED + 8 * _MOST_SHARES
CANCELLED = -1
_SLICE_NANOSECONDS = 50_000_000
_SPINS_BEFORE_SLEEP, _SPINS_BEFORE_YIELD = 2000, 200
_NANOSECONDS_BEFORE_SLEEP = 100_000
"""How long a helper stays awake for the next launch, which then needs no system call."""
_WOKEN_BY_LEADER, _WOKEN_BY_HELPER = 3, 4
_NANOSECONDS_ALONE = 20_000
_SECONDS_OF_A_BRIEF_TEAM = 300e-6
"""Waking a team and waiting for it may take this long."""


def _nearest_block(team: Any, thread: int) -> int:
    """Claim the next block of a thread's own share or, if none is left, of a later share. Some share has one."""
    blocks, shares = acquire(team, BLOCKS), acquire(team, SHARES)
    while True:
        share = thread % shares
        first, end, claimed = share * blocks // shares, (share + 1) * blocks // shares, CLAIMED + 8 * share
        if first + acquire(team, claimed) < end and (block := first + fetch_add(team, claimed, 1)) < end:
            return block
        thread += 1


def _work_on_one_block(team: Any, worker: int, thread: int) -> bool:
    block = fetch_add(team, NEXT_BLOCK, 1)
    if block >= acquire(team, BLOCKS) or acquire(team, FAILURE):
        return False
    if acquire(team, SHARES):
        block = _nearest_block(team, thread)
    failure = call_c(as_address(acquire(team, KERNEL)), as_address(acquire(team, ARGUMENTS)), team, block, worker)
    if failure:
        compare_exchange(team, FAILURE, 0, failure)
    return True


def _now() -> int:
    time = stack_words(2)
    call_c("clock_gettime", np.int32(MONOTONIC), time)
    return acquire(time, 0) * 1_000_000_000 + acquire(time, 1)


def _wake(team: Any, most: int) -> None:
    for _ in range(most):
        if acquire(team, NEXT_BLOCK) >= acquire(team, BLOCKS) or fetch_add(team, TO_WAKE, -1) <= 0:
            return
        fetch_add(team, AWAKE, 1)
        call_c("sem_post", advance(team, 8 * START_SEMAPHORE))


def _is_called(team: Any) -> bool:
    start, bedtime = advance(team, 8 * START_SEMAPHORE), _now() + _NANOSECONDS_BEFORE_SLEEP
    while _now() < bedtime:
        for _ in range(_SPINS_BEFORE_YIELD):
            if call_c("sem_trywait", start) == 0:
                return True
        call_c("sched_yield")
    return call_c("sem_wait", start) == 0


def _serve(team: Any) -> None:
    thread = 1 + fetch_add(team, BORN, 1)
    while True:
        if _is_called(team):
            _wake(team, _WOKEN_BY_HELPER)
            worker = fetch_add(team, NEXT_WORKER, 1)
            while _work_on_one_block(team, worker, thread):
                pass
            call_c("sem_post", advance(team, 8 * DONE_SEMAPHORE))


def _lead_launch(team: Any, deadline: int) -> None:
    """Clears KERNEL once the launch is over."""
    start, done = advance(team, 8 * START_SEMAPHORE), advance(team, 8 * DONE_SEMAPHORE)
    _wake(team, _WOKEN_BY_LEADER)
    while _work_on_one_block(team, 0, 0):
        if _now() > deadline:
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


def _start_launch(team: Any) -> None:
    row = advance(as_address(acquire(team, TABLE)), 64 * (fetch_add(team, STARTED, 1) % acquire(team, ROWS)))
    call_c("memset", as_address(acquire(row, 5)), np.int32(0), acquire(row, 6))
    if acquire(row, 2) == 1:
        failure = call_c(as_address(acquire(row, 0)), as_address(acquire(row, 1)), as_address(0), 0, 0)
        compare_exchange(team, FAILURE, 0, failure)
        return
    release(team, ARGUMENTS, acquire(row, 1))
    release(team, BLOCKS, acquire(row, 2))
    release(team, TO_WAKE, min(acquire(row, 3) - 1, acquire(team, THREADS)))
    release(team, SHARES, acquire(row, 4))
    call_c("memset", advance(team, 8 * CLAIMED), np.int32(0), 64 * acquire(row, 4))
    release(team, NEXT_BLOCK, acquire(row, 7))
    release(team, NEXT_WORKER, 1)
    release(team, KERNEL, acquire(row, 0))


def _lead(team: Any) -> None:
    """Work for one slice of time at most, so that Python can handle signals, and then be called again."""
    deadline = _now() + _SLICE_NANOSECONDS
    while True:
        if acquire(team, KERNEL):
            _lead_launch(team, deadline)
            if acquire(team, KERNEL):
                return
        if acquire(team, FAILURE) or acquire(team, STARTED) == acquire(team, WANTED):
            release(team, IS_OVER, 1)
            return
        if _now() > deadline:
            return
        _start_launch(team)


def _try_alone(outcome: Any, kernel: Any, arguments: Any, blocks: int) -> None:
    deadline, block, failure = _now() + _NANOSECONDS_ALONE, 0, 0
    # The clock is read only at powers of two.
    while block < blocks and not failure and (block & (block - 1) or not block or _now() < deadline):
        failure = call_c(kernel, arguments, as_address(0), block, 0)
        block += 1
    release(outcome, 0, failure)
    release(outcome, 1, block)


@functools.cache
def _native(function: Callable[..., None], *more: Type) -> Any:
    binary = cached(
        ("team", jit.target(), Static(function)),
        lambda: jit.compile_entry(Program().entry(function, ADDRESS, *more), 0),
    )
    return ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(jit.load_for_good(binary))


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

    def run(self, launches: "Launches", times: int) -> tuple[int, int]:
        words, lead = self.words.data, _native(_lead)
        self.grow(launches.most_workers - 1)
        table = _address_of_bytes(launches.table)
        words[FAILURE], words[TABLE], words[ROWS], words[STARTED] = 0, table, launches.count, 0
        words[WANTED], words[THREADS] = launches.count * times, self.threads
        try:
            words[IS_OVER] = 0
            while not words[IS_OVER]:
                lead(self.address)
                checkpoint()
        finally:
            # Interrupted. The operands must outlive the threads' use of them, however often Ctrl-C comes.
            while words[KERNEL]:
                try:
                    words[FAILURE] = CANCELLED
                    lead(self.address)
                except KeyboardInterrupt:
                    continue
        return words[FAILURE], (words[STARTED] - 1) % launches.count


def _address_of_bytes(contents: bytes) -> int:
    return id(contents) + bytes.__basicsize__ - 1


class Launches:
    """Launches in a row. Each calls `kernel(arguments, team, block, worker)` for each of its blocks."""

    def __init__(self) -> None:
        self.table, self.count, self.most_workers = b"", 0, 1
        self._arguments: list[bytes] = []

    def add(
        self,
        kernel: int,
        arguments: bytes,
        blocks: int,
        workers: int,
        is_unordered: bool,
        zeroed: tuple[int, int] = (0, 0),
        first: int = 0,
    ) -> None:
        self._arguments.append(arguments)
        shares = min(workers, _MOST_SHARES) * is_unordered
        self.table += _ROW.pack(kernel, _address_of_bytes(arguments), blocks, workers, shares, *zeroed, first)
        self.count, self.most_workers = self.count + 1, max(self.most_workers, workers)


_idle: list[_Team] = []
os.register_at_fork(after_in_child=_idle.clear)


def run_launches(launches: Launches, times: int) -> tuple[int, int]:
    """Make them all, so many times over, until one fails. Return the failure's number or 0, and that launch's."""
    if not launches.count:
        return 0, 0
    try:
        team = _idle.pop()
    except IndexError:
        team = _Team()
    try:
        return team.run(launches, times)
    finally:
        _idle.append(team)


def run_blocks(
    kernel: int, arguments: bytes, blocks: int, workers: int, is_unordered: bool = False, first: int = 0
) -> int:
    (launches := Launches()).add(kernel, arguments, blocks, workers, is_unordered, first=first)
    return run_launches(launches, 1)[0]


class Pace:
    """Runs a kernel whose blocks may take any time. If it was brief last time, it starts on this thread alone."""

    was_brief = False

    def run_blocks(self, kernel: int, arguments: bytes, blocks: int, workers: int, is_unordered: bool) -> int:
        outcome = (ctypes.c_int64 * 2)()
        if self.was_brief:
            packed = _FOUR_WORDS.pack(ctypes.addressof(outcome), kernel, _address_of_bytes(arguments), blocks)
            _native(_try_alone, ADDRESS, ADDRESS, PY_INT)(packed)
            if outcome[0] or outcome[1] == blocks:
                return int(outcome[0])
        began = time.perf_counter()
        failure = run_blocks(kernel, arguments, blocks, workers, first=outcome[1])
        self.was_brief = not self.was_brief and time.perf_counter() - began < _SECONDS_OF_A_BRIEF_TEAM
        return failure
