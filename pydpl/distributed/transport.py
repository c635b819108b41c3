"""How a team's members talk. Every process runs the same control flow, and does the work of its own members."""

import ctypes
import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..policies.calls.policy import seq
from ..policies.execution.stream import Stream
from ..policies.memory import ordering
from ..policies.memory.buffer import Buffer, NDArray
from ..policies.memory.copies import deliver
from ..policies.memory.place import HOST
from ..policies.operands.ranges import Range
from ..policies.primitives import restoring
from ..policies.support import tracing

T = TypeVar("T")
_FEW_BYTES = 1 << 20


class Move(NamedTuple):
    """Elements that change owner. An end that is in another process has no buffer."""

    sender: int
    source: Buffer | None
    receiver: int
    target: Buffer | None

    def backwards(self) -> "Move":
        return Move(self.receiver, self.target, self.sender, self.source)


def moves_of(sender: int, source: Range | None, receiver: int, target: Range | None) -> list[Move]:
    """Return a move for each field of some scratch memory."""
    pairs = itertools.zip_longest(*(() if end is None else end.leaves for end in (source, target)))
    return [Move(sender, origin, receiver, sink) for origin, sink in pairs]


class Transport:
    """This one is for members that share a process, where there is nothing to send."""

    spans_processes = False
    call_name = ""
    """All that the processes must agree on in this call."""
    calls = 0
    """How many calls have ended well. It dates an array alike in all of them."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.own_members: Sequence[int] = range(size)
        self.processes: Sequence[int] = range(1)
        """One member of each process."""
        self.stream = Stream(HOST)

    def numbers_as(self, other: "Transport") -> bool:
        """Whether a member's number means the same process in both."""
        return not other.spans_processes

    @property
    def has_met(self) -> bool:
        """Whether every process is known to be in this call."""
        return True

    def call(self, describe: Callable[[], str], work: Callable[[], T]) -> T:
        """Make a call, which starts with `describe`. An error that leaves it in one process leaves it in all."""
        describe()
        return work()

    def finish(self, step: Callable[[], None]) -> None:
        """Take a call's last step, which agrees before it writes. If it fails in any process, all take it again."""
        restoring.finish(seq, step)

    def agree(self, step: str) -> None:
        """Return once all processes have reached `step`."""

    def share(self, step: str, values: dict[Any, T], nbytes: int = 0) -> dict[Any, T]:
        """Return the small values of all processes, once all have reached `step`. `nbytes` is for the trace."""
        return values

    def summed(self, step: str, tables: Sequence[NDArray]) -> NDArray:
        """Return the sum of all processes' int64 tables, which have one length. A process may have none."""
        return np.sum(tables, axis=0)

    def move(self, moves: Sequence[Move], step: str = "an exchange") -> None:
        """Make the moves. Every process lists at least those that it takes part in, in one order."""
        for move in moves:
            if move.source is not None and move.target is not None:
                began = time.perf_counter()
                _deliver(move.source, move.target)
                # A transfer between two places has reported itself.
                if move.sender != move.receiver and move.source.place is move.target.place and tracing.listeners():
                    ends = f"member {move.sender}", f"member {move.receiver}"
                    record = tracing.TransferRecord("direct", move.source.nbytes, time.perf_counter() - began, *ends)
                    tracing.record_transfer(record, move.source.label, "both members are in one place")


def _deliver(source: Buffer, target: Buffer) -> None:
    """A halo on the host is copied in much less time than it takes to choose a route."""
    is_plain = source.place is target.place is HOST and not (ordering.busy or source.pending or target.pending)
    if is_plain and source.nbytes <= _FEW_BYTES and source.dtype.names is None and source.is_dense and target.is_dense:
        ctypes.memmove(target.address, source.address, source.nbytes)
    else:
        deliver(source, target)
