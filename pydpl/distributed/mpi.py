"""The transport between MPI ranks.

Invariant: whatever a rank is doing in a call, the next thing that it waits for is one kind of all-gather, a *round*.
A rank that fails joins the next round with its error, and every rank raises there. Bulk messages are posted only
straight after a round, with their buffers ready, and a call ends with a round. So no rank waits for one that has left.
"""

import contextlib
import ctypes
import functools
import hashlib
import os
import pickle
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from mpi4py import MPI

from ..policies.memory import ordering
from ..policies.memory.buffer import Buffer
from ..policies.memory.copies import deliver
from ..policies.memory.place import HOST
from ..policies.memory.pool import allocate
from ..policies.support import tracing
from ..policies.support.cpu_quota import cores_in_quota
from ..policies.support.errors import DeviceError
from .faults import Fault, disagreement
from .transport import Move, Transport

T = TypeVar("T")
MESSAGE_BYTES = 1 << 30
"""Before MPI 4 a count is a 32-bit integer."""
_SLOT_BYTES = 256
_LENGTH_BYTES = 8
_SPIN_SECONDS = 0.001
_NAP_SECONDS = 0.00005


def _wait(requests: list[MPI.Request], *, is_bulk: bool = False) -> None:
    """MPI's own wait spins, which starves the rank that is waited for if the two share a core."""
    patience = time.perf_counter() + _SPIN_SECONDS
    while not MPI.Request.Testall(requests):
        # Bulk data moves only while it is polled.
        if is_bulk or time.perf_counter() < patience:
            os.sched_yield()
        else:
            time.sleep(_NAP_SECONDS)


@functools.cache
def is_cuda_aware() -> bool:
    query = getattr(ctypes.CDLL(MPI.__file__), "MPIX_Query_cuda_support", None)
    return query is not None and query() == 1


def _mpi_takes(buffer: Buffer) -> bool:
    is_cuda = buffer.place.device.backend == "cuda"
    return buffer.is_dense and (buffer.place is HOST or (is_cuda and is_cuda_aware()))


def _messages(buffer: Buffer) -> Iterator[Any]:
    for start in range(0, buffer.nbytes, MESSAGE_BYTES):
        yield [MPI.buffer.fromaddress(buffer.address + start, min(MESSAGE_BYTES, buffer.nbytes - start)), MPI.BYTE]


class MpiTransport(Transport):
    spans_processes = True

    def __init__(self, comm: MPI.Intracomm) -> None:
        super().__init__(comm.size)
        self._comm = comm.Dup()  # No receive of the user's can match a message on it.
        self.rank = comm.rank
        self.own_members, self.processes = (self.rank,), range(self.size)
        self._lock = threading.Lock()
        self._process = os.getpid()
        self._call = ""
        self._has_ended = False
        self.cores = self._share_of_cores()

    def _share_of_cores(self) -> int:
        machine, cores = MPI.Get_processor_name(), os.sched_getaffinity(0)
        rivals = sum(host == machine and bool(cores & theirs) for host, theirs in self._all_gather((machine, cores)))
        return max(1, min(len(cores), cores_in_quota()) // rivals)

    def numbers_as(self, other: Transport) -> bool:
        if other is self or not isinstance(other, MpiTransport):
            return other is self
        return self._comm.Compare(other._comm) == MPI.CONGRUENT

    def _all_gather(self, value: Any) -> list[Any]:
        """One collective, unless some value is too long for its slot."""
        own, room = pickle.dumps(value), _SLOT_BYTES - _LENGTH_BYTES
        slot = (len(own).to_bytes(_LENGTH_BYTES) + own[:room]).ljust(_SLOT_BYTES)
        slots = np.empty((self.size, _SLOT_BYTES), np.uint8)
        _wait([self._comm.Iallgather([slot, MPI.BYTE], [slots, MPI.BYTE])])
        lengths = [int.from_bytes(row[:_LENGTH_BYTES].tobytes()) for row in slots]
        if max(lengths) <= room:
            return [pickle.loads(row[_LENGTH_BYTES:].data) for row in slots]
        joined = np.empty(sum(lengths), np.uint8)
        _wait([self._comm.Iallgatherv([own, MPI.BYTE], [joined, lengths, MPI.BYTE])], is_bulk=True)
        return [pickle.loads(part.data) for part in np.split(joined, np.cumsum(lengths[:-1], dtype=np.int64))]

    def _round(self, step: str, value: Any, error: BaseException | None = None) -> list[Any]:
        where = f"{self._call}, at {step}"
        digest = hashlib.blake2b(where.encode(), digest_size=8).digest()
        digests, faults, values = zip(
            *self._all_gather((digest, None if error is None else Fault.of(error), value)), strict=True
        )
        self._has_ended = any(faults) or len(set(digests)) > 1
        if self._has_ended and error is None:
            for rank, fault in enumerate(faults):
                if fault is not None:
                    raise fault.error(rank)
            raise disagreement(self._all_gather(where))
        return list(values)

    @contextlib.contextmanager
    def call(self, describe: Callable[[], str]) -> Iterator[None]:
        if os.getpid() != self._process:
            raise DeviceError("MPI does not survive a fork. Use a host policy on this rank's own segments.")
        with self._lock:
            self._has_ended = False
            try:
                self._call = describe()
                yield
            except BaseException as error:
                # An interrupt may have come in the middle of a round, and the launcher sends it to every rank.
                if not (self._has_ended or isinstance(error, KeyboardInterrupt)):
                    self._round("an error", None, error)
                raise
            self._round("its end", None)

    def share(self, step: str, values: dict[Any, T], nbytes: int = 0) -> dict[Any, T]:
        began = time.perf_counter()
        shared = {key: value for each in self._round(step, values) for key, value in each.items()}
        if nbytes and self.size > 1:
            self._record("host", nbytes, began, "every rank", step)
        return shared

    def move(self, moves: Sequence[Move]) -> None:
        super().move(moves)
        sends = [(m.receiver, self._packed(m.source)) for m in moves if m.source is not None and m.target is None]
        arrivals = [(m.sender, m.target) for m in moves if m.source is None and m.target is not None]
        landings = [(rank, self._landing(target)) for rank, target in arrivals]
        self._round("an exchange", None)
        began = time.perf_counter()
        requests = [self._comm.Irecv(message, rank) for rank, buffer in landings for message in _messages(buffer)]
        requests += [self._comm.Isend(message, rank) for rank, buffer in sends for message in _messages(buffer)]
        _wait(requests, is_bulk=True)
        for rank, buffer in sends:
            self._record("host" if buffer.place is HOST else "peer", buffer.nbytes, began, f"rank {rank}", buffer.label)
        for (_, landing), (_, target) in zip(landings, arrivals, strict=True):
            if landing is not target:
                deliver(landing, target)

    @staticmethod
    def _packed(source: Buffer) -> Buffer:
        if _mpi_takes(source):
            ordering.wait_for_access(source, writing=False)
            return source
        packed = allocate(HOST, source.shape, source.dtype).labelled(source.label)
        deliver(source, packed)
        return packed

    @staticmethod
    def _landing(target: Buffer) -> Buffer:
        ordering.wait_for_access(target, writing=True)
        return target if _mpi_takes(target) else allocate(HOST, target.shape, target.dtype)

    def _record(self, route: str, nbytes: int, began: float, target: str, what: str) -> None:
        record = tracing.TransferRecord(route, nbytes, time.perf_counter() - began, f"rank {self.rank}", target)
        tracing.record_transfer(record, what, "an MPI message")


_KEY = MPI.Comm.Create_keyval()


def transport_of(comm: Any) -> MpiTransport:
    """Return a communicator's one transport, so that all policies on it keep their calls in one order."""
    comm = MPI.COMM_WORLD if comm is None else comm
    if not isinstance(comm, MPI.Intracomm) or comm == MPI.COMM_NULL:
        raise TypeError(f"`comm` must be an mpi4py intracommunicator that this rank is in, not {comm!r}.")
    transport: Any = comm.Get_attr(_KEY)
    if transport is None:
        comm.Set_attr(_KEY, transport := MpiTransport(comm))
    return transport
