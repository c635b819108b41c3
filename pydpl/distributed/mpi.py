"""The transport between MPI ranks. rounds.py has the rules by which they keep in step."""

import collections
import contextlib
import ctypes
import functools
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from mpi4py import MPI

from ..policies.memory import ordering
from ..policies.memory.buffer import Buffer, NDArray
from ..policies.memory.copies import deliver
from ..policies.memory.place import HOST, Place
from ..policies.memory.pool import allocate
from ..policies.support import tracing
from ..policies.support.cpu_quota import cores_in_quota
from ..policies.support.errors import DeviceError
from ..policies.support.threads import Worker, repeat_until_uninterrupted, wait_until_released
from .rounds import MESSAGE_BYTES, SETTLING_THREAD, Call, ExitingError, Requests, Tally
from .transport import Move, Transport

T = TypeVar("T")
_PATIENCE_SECONDS = 0.5
"""How long an interrupted call waits for the other ranks, before it leaves that to a thread."""


@functools.cache
def is_cuda_aware() -> bool:
    query = getattr(ctypes.CDLL(MPI.__file__), "MPIX_Query_cuda_support", None)
    return query is not None and query() == 1


def _direct_place(buffers: Sequence[Buffer]) -> Any:
    """Return the CUDA place whose memory is handed to MPI, if any. It needs its context, and only one is current."""
    places = (each.place for each in buffers if each.is_dense and each.place.device.backend == "cuda")
    return next((place for place in places if is_cuda_aware()), None)


def _mpi_takes(buffer: Buffer, direct: Place | None) -> bool:
    return buffer.is_dense and (buffer.place is HOST or buffer.place is direct)


def _messages(buffer: Buffer) -> Iterator[Any]:
    for start in range(0, buffer.nbytes, MESSAGE_BYTES):
        yield [MPI.buffer.fromaddress(buffer.address + start, min(MESSAGE_BYTES, buffer.nbytes - start)), MPI.BYTE]


class _Exchange:
    """It holds the buffers, of which MPI has only the addresses."""

    def __init__(
        self, comm: MPI.Intracomm, sends: list[tuple[int, Buffer]], landings: list[tuple[int, Buffer]], direct: Any
    ) -> None:
        self._buffers, self._context = (sends, landings), direct or contextlib.nullcontext()
        self._requests = Requests(
            [(comm.Irecv, message, rank) for rank, buffer in landings for message in _messages(buffer)]
            + [(comm.Isend, message, rank) for rank, buffer in sends for message in _messages(buffer)]
        )

    def __call__(self) -> None:
        self.began = time.perf_counter()
        with self._context:
            self._requests.wait(is_bulk=True)


class MpiTransport(Transport):
    spans_processes = True

    def __init__(self, comm: MPI.Intracomm) -> None:
        super().__init__(comm.size)
        self._comm = comm.Dup()  # No receive of the user's can match a message on it.
        self.rank = comm.rank
        self.own_members, self.processes = (self.rank,), range(self.size)
        self._lock = threading.Lock()
        self._process = os.getpid()
        self._is_freed = False
        self._tally = Tally()
        self._call = self._no_call = Call(self._comm, str, self._tally)
        self._unsettled: collections.deque[Call] = collections.deque()
        """Calls that this rank has left, and that the others do not yet know to be over. They hold MPI's buffers."""
        self._settler = Worker(SETTLING_THREAD) if MPI.Query_thread() == MPI.THREAD_MULTIPLE else None

    def share_of_cores(self) -> int:
        machine, cores = MPI.Get_processor_name(), os.sched_getaffinity(0)
        everyones = self._call.round("the cores", (machine, cores))
        rivals = sum(host == machine and bool(cores & theirs) for host, theirs in everyones)
        return max(1, min(len(cores), cores_in_quota()) // rivals)

    def numbers_as(self, other: Transport) -> bool:
        if other is self or not isinstance(other, MpiTransport):
            return other is self
        other._require_usable()
        return self._comm.Compare(other._comm) == MPI.CONGRUENT

    def _require_usable(self) -> None:
        if os.getpid() != self._process:
            raise DeviceError("MPI does not survive a fork. Use a host policy on this rank's own segments.")
        if self._is_freed:
            raise ValueError(
                "The communicator of this policy or array has been freed. Free it after their last use, "
                "or pass the array's `segments` to dpl.from_segments under another policy."
            )

    def free(self) -> None:
        """Free the duplicate communicator, once the calls made so far are over."""
        self.stream.drain()
        with self._lock:
            self._is_freed = True
            if not self._unsettled:
                self._comm.Free()
                return
            _freed_too_early.add(self)
            if self._settler is not None:
                self._settler.put(self._free_if_settled)

    def _free_if_settled(self) -> None:
        if not self._unsettled:
            self._comm.Free()
            _freed_too_early.remove(self)

    @property
    def calls(self) -> int:  # type: ignore[override]
        return self._tally.calls

    @property
    def call_name(self) -> str:  # type: ignore[override]
        return self._call.name

    @property
    def has_met(self) -> bool:
        return self._call.has_met

    def call(self, describe: Callable[[], str], work: Callable[[], T]) -> T:
        self._require_usable()
        call = Call(self._comm, describe, self._tally)
        with self._lock:
            try:
                if self._unsettled:
                    self._catch_up()
                self._call = call
                call.name = describe()
                result = work()
                call.end()
            except BaseException as error:
                call.error = error
                try:
                    if isinstance(error, Exception) and not self._unsettled:
                        call.report()
                finally:
                    self._leave(call)
                raise
            finally:
                if not self._unsettled:  # Both refer to the operands.
                    self._call, call.error = self._no_call, None
            return result

    def _leave(self, call: Call) -> None:
        """Wait for a failed call to be settled: briefly, unless it may still write to the caller's arrays."""
        if call.is_settled:
            return
        self._unsettled.append(call)
        if self._settler is None:
            self._settle()
        elif call.has_met and (call.last_step is not None or call.is_exchanging):
            repeat_until_uninterrupted(self._wait_for_settler)
        else:
            self._wait_for_settler(_PATIENCE_SECONDS)

    def _catch_up(self) -> None:
        if self._settler is not None:
            self._wait_for_settler()
        self._settle()

    def _wait_for_settler(self, seconds: float | None = None) -> None:
        """Signals do not reach its thread, so a second Ctrl-C cannot break what the first has left to do."""
        assert self._settler is not None
        unfinished = threading.Lock()
        unfinished.acquire()

        def settle() -> None:
            try:
                with contextlib.suppress(ExitingError):
                    self._settle()
            finally:
                unfinished.release()

        self._settler.put(settle)
        wait_until_released(unfinished, seconds)

    def _settle(self) -> None:
        while self._unsettled:
            self._unsettled[0].settle()
            self._unsettled.popleft()

    def finish(self, step: Callable[[], None]) -> None:
        if not self.has_met:
            self._call.round("its start")  # Ctrl-C can then end the wait for a rank that never comes.
        self._call.last_step = step
        step()

    def agree(self, step: str) -> None:
        self._call.round(step)

    def share(self, step: str, values: dict[Any, T], nbytes: int = 0) -> dict[Any, T]:
        began = time.perf_counter()
        shared = {key: value for each in self._call.round(step, values) for key, value in each.items()}
        if nbytes and self.size > 1:
            self._record("host", nbytes, began, "every rank", step)
        return shared

    def summed(self, step: str, tables: Sequence[NDArray]) -> NDArray:
        length = max(self._call.round(step, len(tables[0]) if tables else 0))
        own, total, began = sum(tables, np.zeros(length, np.int64)), np.empty(length, np.int64), time.perf_counter()
        requests = Requests([(self._comm.Iallreduce, own, total)])
        self._call.round(step, None, requests.wait)
        self._record("host", total.nbytes, began, "every rank", step)
        return total

    def move(self, moves: Sequence[Move], step: str = "an exchange") -> None:
        super().move(moves)
        departures = [(m.receiver, m.source) for m in moves if m.source is not None and m.target is None]
        arrivals = [(m.sender, m.target) for m in moves if m.source is None and m.target is not None]
        direct = _direct_place([buffer for _, buffer in departures + arrivals if buffer.place is not HOST])
        sends = [(rank, self._packed(source, direct)) for rank, source in departures]
        landings = [(rank, self._landing(target, direct)) for rank, target in arrivals]
        exchange = _Exchange(self._comm, sends, landings, direct)
        self._call.is_exchanging = True
        self._call.round(step, None, exchange)
        self._call.is_exchanging, began = False, exchange.began
        for rank, buffer in sends:
            self._record("host" if buffer.place is HOST else "peer", buffer.nbytes, began, f"rank {rank}", buffer.label)
        for (_, landing), (_, target) in zip(landings, arrivals, strict=True):
            if landing is not target:
                deliver(landing, target)

    @staticmethod
    def _packed(source: Buffer, direct: Place | None) -> Buffer:
        if _mpi_takes(source, direct):
            ordering.wait_for_access(source, writing=False)
            return source
        packed = allocate(HOST, source.shape, source.dtype).labelled(source.label)
        deliver(source, packed)
        return packed

    @staticmethod
    def _landing(target: Buffer, direct: Place | None) -> Buffer:
        ordering.wait_for_access(target, writing=True)
        return target if _mpi_takes(target, direct) else allocate(HOST, target.shape, target.dtype)

    def _record(self, route: str, nbytes: int, began: float, target: str, what: str) -> None:
        record = tracing.TransferRecord(route, nbytes, time.perf_counter() - began, f"rank {self.rank}", target)
        tracing.record_transfer(record, what, "an MPI message")


_freed_too_early: set[MpiTransport] = set()
"""Those whose communicator was freed while MPI still had their buffers."""


def _on_free(comm: MPI.Comm, key: int, transport: MpiTransport) -> None:
    # The predefined communicators lose their attributes only as MPI ends, which frees everything.
    if comm not in (MPI.COMM_WORLD, MPI.COMM_SELF):
        transport.free()


_KEY = MPI.Comm.Create_keyval(delete_fn=_on_free)


def transport_of(comm: Any) -> MpiTransport:
    """Return a communicator's one transport, so that all policies on it keep their calls in one order."""
    comm = MPI.COMM_WORLD if comm is None else comm
    if not isinstance(comm, MPI.Intracomm) or comm == MPI.COMM_NULL:
        raise TypeError(f"`comm` must be an mpi4py intracommunicator that this rank is in, not {comm!r}.")
    transport: Any = comm.Get_attr(_KEY)
    if transport is None:
        comm.Set_attr(_KEY, transport := MpiTransport(comm))
    return transport
