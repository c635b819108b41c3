"""Orders calls by the memory that they touch.

Each stream lists its unfinished calls in a `Ledger`. Whatever is about to touch memory comes after the earlier calls
that it conflicts with. A stream runs in order, so only the latest of those in each ledger matters. Waits only ever
point back in time, so none is circular.
"""

import bisect
import collections
import contextvars
import itertools
import operator
import os
import sys
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..support.script import NotKnownError
from ..support.sizes import is_late
from .buffer import Buffer
from .overlap import overlap, unaliased

Access = tuple[int, int, bool, Buffer | None]
"""Two addresses, whether the bytes between them are written, and which of those bytes, if not all."""

_BYTE = np.dtype(np.uint8)
_number_of = operator.itemgetter(0)
_lock = threading.RLock()

numbers = itertools.count()
"""Calls are numbered in the order made."""
running: contextvars.ContextVar[int] = contextvars.ContextVar("running", default=sys.maxsize)
"""The number of the call that this thread is working on. A blocking call comes after them all."""
busy: set["Ledger"] = set()
"""While it is empty, ordering costs nothing."""
os.register_at_fork(after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


def access(buffer: Buffer, is_written: bool) -> Access:
    """It does not keep the memory alive."""
    buffer = unaliased(buffer)
    is_whole = any(map(is_late, (buffer.address, *buffer.shape))) or buffer.is_dense
    bare = None if is_whole else Buffer(buffer.address, buffer.shape, buffer.strides, buffer.dtype, None)
    return *buffer.bounds(), is_written, bare


def _meet(one: Access, other: Access) -> bool:
    if one[1] <= other[0] or other[1] <= one[0]:
        return False
    if one[3] is None and other[3] is None:
        return True
    return overlap(*(each[3] or Buffer(each[0], (each[1] - each[0],), (1,), _BYTE, None) for each in (one, other)))


class _Regions:
    """Disjoint stretches of memory, in order, each with the accesses within it and the numbers of their calls."""

    def __init__(self) -> None:
        self.starts: list[int] = []
        self.stops: list[int] = []
        self.users: list[list[tuple[int, Access]]] = []

    def add(self, number: int, access: Access) -> None:
        met = slice(bisect.bisect_right(self.stops, access[0]), bisect.bisect_left(self.starts, access[1]))
        lists = self.users[met]
        users = lists[0] if len(lists) == 1 else sorted(itertools.chain(*lists), key=_number_of)
        bisect.insort(users, (number, access), key=_number_of)
        self.starts[met], self.stops[met] = [min([access[0], *self.starts[met]])], [max([access[1], *self.stops[met]])]
        self.users[met] = [users]

    def latest(self, access: Access, after: int, before: int) -> int:
        """Return the greatest number between two others of a call that meets `access`, or else `after`."""
        for users in self.users[
            bisect.bisect_right(self.stops, access[0]) : bisect.bisect_left(self.starts, access[1])
        ]:
            at = bisect.bisect_left(users, before, key=_number_of) - 1
            while at >= 0 and users[at][0] > after:
                if _meet(access, users[at][1]):
                    after = users[at][0]
                at -= 1
        return after


class Ledger:
    """A call has a `number`, `accesses()` and `wait()`. It is indexed only when another stream first asks."""

    def __init__(self) -> None:
        self.calls: collections.OrderedDict[int, Any] = collections.OrderedDict()
        self._index: tuple[_Regions, _Regions] | None = None
        """What is read, and what is written."""
        self._unindexed: list[int] = []
        self._indexed = 0

    def add(self, call: Any) -> None:
        with _lock:
            busy.add(self)
            call.number = next(numbers)
            if self._index is not None:
                self._unindexed.append(call.number)
            self.calls[call.number] = call

    def remove(self, *calls: Any) -> None:
        with _lock:
            for call in calls:
                self.calls.pop(call.number, None)
            if not self.calls:
                busy.discard(self)
            if not self.calls or self._indexed + len(self._unindexed) > 2 * len(self.calls) + 64:
                self.forget_index()

    def forget_index(self) -> None:
        """Also for when a call has come to know more of the memory that it touches."""
        with _lock:
            self._index, self._unindexed, self._indexed = None, [], 0

    def oldest(self, count: int) -> list[Any]:
        with _lock:
            return list(itertools.islice(self.calls.values(), count))

    def through(self, last: Any) -> list[Any]:
        """Return the calls up to one, but for those that have not started."""
        with _lock:
            earlier = itertools.takewhile(lambda call: call is not last, self.calls.values())
            return [*(call for call in earlier if call.event is not None), last]

    def newest(self) -> Any:
        """Return the last call that this thread may wait for, or None."""
        with _lock:
            before = running.get()
            if next(iter(self.calls), before) >= before:
                return None
            return next(self.calls[number] for number in reversed(self.calls) if number < before)

    def _updated_index(self) -> tuple[_Regions, _Regions]:
        # Not in place, so that an interrupt leaves no index that lacks a call.
        index, self._index = self._index, None
        waiting, index = (self._unindexed, index) if index else (list(self.calls), (_Regions(), _Regions()))
        for number in waiting:
            for each in self.calls[number].accesses() if number in self.calls else ():
                index[each[2]].add(number, each)
        self._indexed, self._unindexed, self._index = self._indexed + len(waiting), [], index
        return index

    def latest_conflict(self, accesses: Sequence[Access]) -> Any:
        with _lock:
            before = running.get()
            latest = next(iter(self.calls), before) - 1
            if latest + 1 >= before:
                return None
            read, written = self._index if self._index and not self._unindexed else self._updated_index()
            for each in accesses:
                latest = written.latest(each, latest, before)
                if each[2]:
                    latest = read.latest(each, latest, before)
            return self.calls.get(latest)


def conflicts(accesses: Sequence[Access], beside: Ledger | None = None) -> list[Any]:
    """Return the calls, of other ledgers, that must come first."""
    return [call for each in tuple(busy) if each is not beside and (call := each.latest_conflict(accesses))]


def wait_for_conflicts(accesses: Sequence[Access]) -> None:
    for call in conflicts(accesses):
        call.wait()


def wait_for_access(buffer: Buffer, *, writing: bool) -> None:
    """Wait until the host may read or write a buffer: for pydpl's unfinished calls, and for its owner's work."""
    if type(buffer.address) is not int:
        raise NotKnownError
    buffer.place.check_usable()
    if busy:
        wait_for_conflicts([access(buffer, writing)])
    buffer.wait()


def wait_for_all_writes() -> bool:
    """Wait for every earlier call that writes anything, before reading memory whose address is not known."""
    calls = conflicts([(0, 2**64, False, None)])
    for call in calls:
        call.wait()
    return bool(calls)
