"""Allocation. Device memory is pooled, counted against PYDPL_MEMORY_LIMIT, and freed only when nothing uses it.

An unfinished call holds its buffers, so a block whose last reference has gone is idle, unless another library was
given its address. Such a block is taken back on a worker thread, which can afford to wait for the device.
"""

import collections
import functools
import math
import os
import sys
import threading
import weakref
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..support import settings
from ..support.script import NotKnownError
from ..support.sizes import divide_up
from ..support.threads import Worker
from ..support.tracing import log
from .buffer import Buffer, NDArray, dense_strides
from .place import HOST

if TYPE_CHECKING:
    from .device_place import DevicePlace

KINDS = ("device", "host", "shared")
DEBUG_PATTERN = 0xA5
_FILLED_BETWEEN_SIGNALS = 16 << 20
_MOST_IDLE_PINNED = 256 << 20
_IDLE_SHARE_OF_DEVICE = 16

# Reentrant, because the garbage collector may release a block in the middle of an allocation.
_lock = threading.RLock()
os.register_at_fork(after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]
_returns = Worker("pydpl-returns")
_pools: weakref.WeakSet["Pool"] = weakref.WeakSet()


class _Block(NamedTuple):
    address: int
    nbytes: int
    kind: str
    handle: Any


class Allocation:
    def __init__(self, pool: "Pool", block: _Block) -> None:
        self.pool, self.block = pool, block
        self.exported = False

    def __del__(self, finalizing: Any = sys.is_finalizing) -> None:
        # Ctrl-C may have come before it was initialised.
        if finalizing() or not hasattr(self, "exported") or self.pool.place.is_inherited:
            return
        self.pool.release(self.block, self.exported)


class Pool:
    def __init__(self, place: "DevicePlace") -> None:
        self.place = place
        self.idle: dict[tuple[str, int], list[_Block]] = {}
        # By whether the memory is pinned host memory, which is not the device's to count.
        self.idle_bytes: collections.Counter[bool] = collections.Counter()
        self.used_bytes: collections.Counter[bool] = collections.Counter()
        with _lock:
            _pools.add(self)

    def _on_same_device(self) -> list["Pool"]:
        with _lock:
            return [pool for pool in _pools if pool.place.device == self.place.device]

    def room(self) -> float:
        """Return how many more bytes PYDPL_MEMORY_LIMIT allows on this device, in all its contexts."""
        limit = settings.memory_limit()
        return math.inf if limit is None else limit - sum(pool.used_bytes[False] for pool in self._on_same_device())

    def allocate(self, nbytes: int, kind: str) -> Allocation:
        self.place.check_usable()
        pinned = kind == "host"
        with _lock:
            room = math.inf if pinned else self.room()
            if nbytes > room:
                raise self._exhausted(nbytes, f"PYDPL_MEMORY_LIMIT leaves {max(0, int(room)):,}. Raise the limit")
            size = _size_class(nbytes)
            if room < math.inf or size > self.place.largest_allocation:
                size = max(nbytes, 1)
            self.used_bytes[pinned] += size
            if spare := self.idle.get((kind, size)):
                self.idle_bytes[pinned] -= size
                return Allocation(self, spare.pop())
        try:
            if room < math.inf and room - size < sum(pool.idle_bytes[False] for pool in self._on_same_device()):
                self._empty_device()
            return Allocation(self, self._new_block(size, kind))
        except BaseException:
            with _lock:
                self.used_bytes[pinned] -= size
            raise

    def _new_block(self, size: int, kind: str) -> _Block:
        if size > sys.maxsize:
            raise self._exhausted(size, "no device has that much. Check the shape")
        try:
            address, handle = self.place.allocate(size, kind)
        except MemoryError:
            _returns.flush()
            self._empty_device()
            try:
                address, handle = self.place.allocate(size, kind)
            except MemoryError:
                # The limit is not checked beforehand, because some drivers can be told to exceed it.
                largest, why = self.place.largest_allocation, "it has too little free. Drop some arrays"
                if size > largest:
                    why = f"its largest allocation is {largest:,} bytes, however much is free. Work on smaller pieces"
                raise self._exhausted(size, why) from None
        return _Block(address, size, kind, handle)

    def _exhausted(self, nbytes: int, why: str) -> MemoryError:
        return MemoryError(
            f"Cannot allocate {nbytes:,} bytes on {self.place.device.id}: {why}, "
            "or pass host arrays, which maps, reductions and scans stream through the device."
        )

    def release(self, block: _Block, exported: bool) -> None:
        with _lock:
            self.used_bytes[block.kind == "host"] -= block.nbytes
        if not exported:
            self._take_back(block)
        elif threading.main_thread().is_alive():
            _returns.put(functools.partial(self._take_back_from_others, block))

    def _take_back_from_others(self, block: _Block) -> None:
        self._attempt(self.place.wait_for_other_libraries)
        self._take_back(block)

    def _take_back(self, block: _Block) -> None:
        pinned = block.kind == "host"
        most = _MOST_IDLE_PINNED if pinned else self.place.device.memory // _IDLE_SHARE_OF_DEVICE
        with _lock:
            keep = block.nbytes <= most
            crowded = self.idle_bytes[pinned] + block.nbytes > most
        if keep and crowded:
            self.empty()
        if not keep:
            self._attempt(self.place.free, block.handle, block.kind)
            return
        with _lock:
            self.idle.setdefault((block.kind, block.nbytes), []).append(block)
            self.idle_bytes[pinned] += block.nbytes

    def empty(self) -> None:
        with _lock:
            idle, self.idle, self.idle_bytes = self.idle, {}, collections.Counter()
        for blocks in idle.values():
            while blocks:
                block = blocks.pop()
                self._attempt(self.place.free, block.handle, block.kind)

    def _empty_device(self) -> None:
        for pool in self._on_same_device():
            pool.empty()

    def _attempt(self, step: Any, *arguments: Any) -> None:
        try:
            step(*arguments)
        except Exception as error:
            log.warning("Could not free memory on %s: %s", self.place, error)


def _size_class(nbytes: int) -> int:
    """Round up by at most an eighth, so that blocks can be reused for similar sizes."""
    step = min(max(512, 1 << max(0, nbytes.bit_length() - 4)), 2 << 20)
    return max(step, divide_up(nbytes, step) * step)


def new_host_array(shape: Any, dtype: np.dtype[Any]) -> NDArray:
    array = np.empty(shape, dtype)
    if settings.debug():
        memory = array.reshape(-1).view(np.uint8)
        for start in range(0, len(memory), _FILLED_BETWEEN_SIGNALS):
            memory[start : start + _FILLED_BETWEEN_SIGNALS] = DEBUG_PATTERN
    return array


def allocate(place: Any, shape: tuple[int, ...], dtype: np.dtype[Any], kind: str = "device") -> Buffer:
    """Return new, dense memory. On the host it is a NumPy array, which is the buffer's owner."""
    if type(size := math.prod(shape)) is not int:
        raise NotKnownError
    if place is HOST:
        return Buffer.of_numpy(new_host_array(shape, dtype))
    allocation = place.pool.allocate(size * dtype.itemsize, kind)
    strides = dense_strides(shape, dtype.itemsize)
    buffer = Buffer(allocation.block.address, shape, strides, dtype, allocation, True, "an array", place, kind, "pydpl")
    if settings.debug() and size:
        place.fill(buffer, DEBUG_PATTERN)
    return buffer
