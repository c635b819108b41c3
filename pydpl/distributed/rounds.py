"""One call's messages between MPI ranks.

Invariant: whatever a rank is doing in a call, the next thing that it waits for is one kind of all-gather, a *round*.
A rank that fails joins the next round with its error, and every rank raises there. Bulk messages are posted only
straight after a round, with their buffers ready, and a call ends with a round. So no rank waits for one that has left.

Ctrl-C: a collective cannot be cancelled, and MPI owns its buffers until it completes. So each object here is stored
before it posts anything, holds its buffers, and goes on from where it was if it is waited for again.
"""

import contextlib
import dataclasses
import functools
import hashlib
import itertools
import operator
import os
import pickle
import struct
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from mpi4py import MPI

from ..policies.primitives.restoring import MOST_REPEATS, note_loss
from .faults import Fault, disagreement

MESSAGE_BYTES = 1 << 30
"""Before MPI 4 a count or a displacement is a 32-bit integer."""
SETTLING_THREAD = "pydpl-mpi"
_END = "its end"
_ROOM = 248
_SLOT = struct.Struct(f"Q{_ROOM}s")
"""A value's length, and as much of it as there is room for."""
_EAGER_POLLS = range(8)
"""Ranks that are in step hear from each other sooner than a yield returns."""
_SPIN_SECONDS = 0.001
_NAP_SECONDS = 0.00005


class ExitingError(Exception):
    """The program is ending, and must not be held up by a call that it has left."""


class Requests:
    """Each of `posts` is a method of a communicator, followed by its arguments."""

    def __init__(self, posts: Sequence[tuple[Any, ...]]) -> None:
        self._posts = posts
        self._unposted = itertools.starmap(operator.call, posts)
        self._requests: list[MPI.Request] = []

    def wait(self, *, is_bulk: bool = False) -> None:
        """MPI's own wait spins, which starves the rank that is waited for if the two share a core."""
        # In one call of C, so that no interrupt can come between making a request and keeping it.
        self._requests.extend(self._unposted)
        requests, are_done = self._requests, MPI.Request.Testall
        for _ in _EAGER_POLLS:
            if are_done(requests):
                return
        patience = time.perf_counter() + _SPIN_SECONDS
        while not are_done(requests):
            # Bulk data moves only while it is polled.
            if is_bulk or time.perf_counter() < patience:
                os.sched_yield()
                continue
            time.sleep(_NAP_SECONDS)
            is_settling = threading.current_thread().name == SETTLING_THREAD
            if is_settling and (MPI.Is_finalized() or not threading.main_thread().is_alive()):
                raise ExitingError


class _Gather:
    """One collective, unless some value is too long for its slot."""

    _long: Requests | None = None

    def __init__(self, comm: MPI.Intracomm, own: bytes) -> None:
        """`own` is this rank's value, pickled."""
        self._comm, self._own, slot = comm, own, _SLOT.pack(len(own), own)
        self._alike = slot * comm.size
        self._slots = slots = bytearray(self._alike)
        self._short = Requests([(comm.Iallgather, slot, slots)])

    def is_unanimous(self) -> bool:
        """Wait, and say whether every rank is known to have this one's value, as when they only agree."""
        self._short.wait()
        return self._slots == self._alike and len(self._own) <= _ROOM

    def values(self) -> list[Any]:
        self._short.wait()
        lengths, rests = zip(*_SLOT.iter_unpack(self._slots), strict=True)
        if max(lengths) <= _ROOM:
            return list(map(pickle.loads, rests))
        starts = list(itertools.accumulate(lengths, initial=0))
        if self._long is None:
            self._joined = np.empty(starts[-1], np.uint8)
            self._long = Requests([self._window(starts, low) for low in range(0, starts[-1], MESSAGE_BYTES)])
        self._long.wait(is_bulk=True)
        return [pickle.loads(self._joined[start:stop].data) for start, stop in itertools.pairwise(starts)]

    def _window(self, starts: list[int], low: int) -> tuple[Any, ...]:
        """Return the collective that fills one message's worth of the joined values, from `low` on."""
        rank, high = self._comm.rank, low + MESSAGE_BYTES
        counts = [max(0, min(stop, high) - max(start, low)) for start, stop in itertools.pairwise(starts)]
        own = memoryview(self._own)[max(0, low - starts[rank]) :][: counts[rank]]
        return self._comm.Iallgatherv, [own, MPI.BYTE], [self._joined[low:high], counts, MPI.BYTE]


@dataclasses.dataclass(slots=True)
class _Round:
    gather: _Gather
    step: str
    value: Any
    fault: Fault | None
    exchange: Callable[[], None] | None
    calls_before: int
    inquiry: _Gather | None = None
    """Follows if it does not pass."""


@functools.lru_cache(maxsize=256)
def _digest(name: str, step: str) -> bytes:
    return hashlib.blake2b(f"{name}, at {step}".encode(), digest_size=8).digest()


@functools.lru_cache(maxsize=256)
def _only_agreeing(name: str, step: str) -> bytes:
    return pickle.dumps((_digest(name, step), None, None))


class Tally:
    calls = 0
    """That have ended without an error."""


class Call:
    """What this rank knows of a call. `has_met`, `_owed` and `_has_ended` follow from rounds, so all ranks agree."""

    def __init__(self, comm: MPI.Intracomm, describe: Callable[[], str], tally: Tally) -> None:
        self._comm, self._describe, self._tally = comm, describe, tally
        self.name = ""
        self.error: BaseException | None = None
        self.last_step: Callable[[], None] | None = None
        """One that must not stay half done. It writes nothing before its first round."""
        self.is_exchanging = False
        self.has_met = False
        """Whether every rank is known to be in the call."""
        self._owed: Callable[[], None] | None = None
        self._has_ended = False
        self._pending: _Round | None = None

    def round(self, step: str, value: Any = None, exchange: Callable[[], None] | None = None) -> Sequence[Any]:
        """Return each rank's value. `exchange` follows at once, and is called again if it is interrupted."""
        while True:
            self._begin(step, value, None, exchange)
            outcome = self._complete()
            if isinstance(outcome, BaseException):
                raise outcome
            if outcome is not None:
                return outcome

    def end(self) -> None:
        self.round(_END)

    def _begin(self, step: str, value: Any, fault: Fault | None, exchange: Callable[[], None] | None = None) -> None:
        is_bare = value is None and fault is None
        own = _only_agreeing(self.name, step) if is_bare else pickle.dumps((_digest(self.name, step), fault, value))
        self._pending = _Round(_Gather(self._comm, own), step, value, fault, exchange, self._tally.calls)

    def _complete(self) -> Sequence[Any] | BaseException | None:
        """Return the values, or the error that ends the call, or None if the round has to be made again."""
        pending = self._pending
        assert pending is not None
        if pending.gather.is_unanimous() and pending.fault is None:
            values: Sequence[Any] = (pending.value,) * self._comm.size
        else:
            digests, faults, values = zip(*pending.gather.values(), strict=True)
            if any(faults) or len(set(digests)) > 1:
                error = self._inquire(pending, faults)
                self._has_ended, self._pending = error is not None, None
                return error
        self.has_met, self._has_ended = True, pending.step == _END
        if self._has_ended:
            self._tally.calls = pending.calls_before + 1
        self._owed = None if self._has_ended else self.last_step
        if pending.exchange is not None:
            pending.exchange()
        self._pending = None
        return values

    def _inquire(self, pending: _Round, faults: Sequence[Fault | None]) -> BaseException | None:
        if pending.inquiry is None:
            answer = self.name, pending.step, isinstance(self.error, KeyboardInterrupt)
            pending.inquiry = _Gather(self._comm, pickle.dumps(answer))
        answers = pending.inquiry.values()
        left = {name for name, _, is_interrupted in answers if is_interrupted}
        wanted = {name for name, _, is_interrupted in answers if not is_interrupted}
        # One Ctrl-C may find some ranks at the start of a call, and keep the others from ever making it.
        if left and not self.has_met and left.isdisjoint({"", *wanted}) and not answers[self._comm.rank][2]:
            return None
        for rank, fault in enumerate(faults):
            if fault is not None:
                return fault.error(rank)
        return disagreement([f"{name}, at {step}" for name, step, _ in answers])

    @property
    def is_settled(self) -> bool:
        return self._has_ended and self._pending is None and self._owed is None

    def report(self) -> None:
        """Complete what is under way, and then end the call on all ranks with `error`, unless it has ended."""
        assert self.error is not None
        if not self.name and isinstance(self.error, KeyboardInterrupt):
            with contextlib.suppress(Exception):
                self.name = self._describe()  # The others need it to tell whether they are in this call.
        while self._pending is not None or not self._has_ended:
            if self._pending is None:
                self._begin("an error", None, Fault.of(self.error))
            self._complete()

    def settle(self) -> None:
        """Report the error. If any rank may have begun the last step, all take it again, a few times if need be."""
        self.report()
        if self._owed is None:
            return
        assert self.error is not None
        step, self._owed, self.last_step = self._owed, None, None
        for _ in range(MOST_REPEATS):
            self._has_ended = False
            try:
                step()
                return self.end()
            except BaseException as error:
                self.report()
                failure = error
        note_loss(self.error, failure)
