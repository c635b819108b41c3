"""Copies elements between any two buffers of one dtype and size, a chunk at a time.

A driver is only ever given dense memory that is its own or plain host memory. Anything else is first packed,
or afterwards unpacked, where it lives, so that the gaps in a strided array are never read or written.
"""

import functools
import threading
import time
from typing import NamedTuple

import numpy as np

from ..support import settings, tracing
from ..support.errors import DeviceError
from ..support.lazy import backend
from ..support.script import NotKnownError
from ..support.sizes import divide_up
from ..support.threads import run_chunks
from .buffer import Buffer, dense_strides
from .checks import check_pointers
from .device_place import DevicePlace
from .place import HOST, Place
from .pool import allocate
from .routes import Route, route_of

CHUNK_BYTES = 16 << 20
_WORTH_THREADS = 4 << 20
_COPYING_THREADS = 8
_CHUNKS_IN_LIMIT = 16
# Below this a driver's own staging is as fast as ours.
_WORTH_PINNING = 256 << 10
_host_copier = functools.cache(functools.partial(backend, "host", "bulk_copy"))


def chunk_bytes() -> int:
    limit = settings.memory_limit()
    return CHUNK_BYTES if limit is None else min(CHUNK_BYTES, limit // _CHUNKS_IN_LIMIT)


class Window(NamedTuple):
    """`count` elements of a flattened buffer, from `start` on."""

    buffer: Buffer
    start: int
    count: int  # type: ignore[assignment]

    @staticmethod
    def whole(buffer: Buffer) -> "Window":
        return Window(buffer.flat(), 0, buffer.size)

    def if_dense(self) -> Buffer | None:
        size = self.buffer.dtype.itemsize
        return self.buffer.view(self.start * size, (self.count,), (size,)) if self.buffer.is_dense else None

    def exchange(self, dense: Buffer, *, packing: bool) -> None:
        """Copy to or from dense memory that whoever owns the window can reach."""
        done = 0
        for box in self.buffer.boxes(self.start, self.start + self.count):
            size = dense.dtype.itemsize
            piece = dense.view(done * size, box.shape, dense_strides(box.shape, size))
            _copy_locally(*((box, piece) if packing else (piece, box)))
            done += box.size


def as_bits(buffer: Buffer) -> Buffer:
    """One kernel then serves every dtype of a size, and no NaN or byte order is touched."""
    size = buffer.dtype.itemsize
    return buffer.view(0, buffer.shape, buffer.strides, np.dtype("c16" if size == 16 else f"u{size}"))


def _copy_locally(source: Buffer, target: Buffer) -> None:
    source, target = as_bits(source), as_bits(target)
    place = source.place if source.kind == "device" else target.place if target.kind == "device" else HOST
    if isinstance(place, DevicePlace):
        place.queue.rearrange(source, target)
    elif source.nbytes >= _WORTH_THREADS and source.is_dense and target.is_dense:
        threads = min(_COPYING_THREADS, settings.thread_count())
        _host_copier().copy_bytes(source.address, target.address, source.nbytes, threads)
    else:
        np.copyto(target.as_numpy(), source.as_numpy())


def _device_of(window: Window) -> DevicePlace | None:
    place = window.buffer.place
    return place if window.buffer.kind == "device" and isinstance(place, DevicePlace) else None


def _scratch(place: Place, like: Window, kind: str) -> Buffer:
    return allocate(place, (like.count,), like.buffer.dtype, kind)


def _if_driver_takes(window: Window, driver: DevicePlace) -> Buffer | None:
    dense = window.if_dense()
    # Not a sibling device's shared memory, though kernels reach it: OpenCL can hang on such a copy.
    if dense is None or dense.kind == "device" or dense.place is driver:
        return dense
    worth_pinning = driver.wants_pinned and dense.nbytes >= _WORTH_PINNING
    return dense if dense.place is HOST and not worth_pinning else None


def _move(source: Window, target: Window, by_peer: bool) -> None:
    sender, receiver = _device_of(source), _device_of(target)
    driver = receiver or sender
    if driver is None:
        if (dense := source.if_dense()) is not None:
            target.exchange(dense, packing=False)
        elif (dense := target.if_dense()) is not None:
            source.exchange(dense, packing=True)
        else:
            _relay(source, target, _scratch(HOST, source, "host"))
        return
    if sender and receiver and sender is not receiver and not by_peer:
        _relay(source, target, _scratch(sender if sender.wants_pinned else HOST, source, "host"))
        return
    sent, received = _if_driver_takes(source, driver), _if_driver_takes(target, driver)
    if sent is None:
        sent = _scratch(sender or driver, source, "device" if sender else "host")
        source.exchange(sent, packing=True)
    landing = received or _scratch(receiver or driver, target, "device" if receiver else "host")
    if by_peer:
        check_pointers(sender or driver, [sent])
        check_pointers(driver, [landing])
        driver.copy_from_peer(sent, landing)
    else:
        check_pointers(driver, [each for each in (sent, landing) if each.place is not HOST])
        driver.copy(sent, landing)
    if received is None:
        target.exchange(landing, packing=False)


def _relay(source: Window, target: Window, through: Buffer) -> None:
    _move(source, Window.whole(through), False)
    _move(Window.whole(through), target, False)


class Shipment:
    """The chunks of one operand on their way between two places, which are reported as one transfer."""

    def __init__(self, label: str) -> None:
        self.label = label
        self._totals: dict[tuple[Route, Place, Place], list[float]] = {}
        self._lock = threading.Lock()

    def move(self, source: Window, target: Window) -> None:
        for each in (source, target):
            each.buffer.place.check_usable()
        route = route_of(source.buffer, target.buffer)
        began = time.perf_counter()
        try:
            _move(source, target, route.name == "peer")
        except PeerRefusedError as refusal:
            route = Route("host", f"the peer copy was refused ({refusal})")
            sender, receiver = _device_of(source), _device_of(target)
            assert sender and receiver
            receiver.remember_peer_refusal(sender, route.reason)
            _move(source, target, False)
        with self._lock:
            key = (route, source.buffer.place, target.buffer.place)
            totals = self._totals.setdefault(key, [0, began, began])
            totals[0] += source.count * source.buffer.dtype.itemsize
            totals[1:] = min(totals[1], began), time.perf_counter()

    def report(self) -> None:
        for (route, source, target), (nbytes, began, ended) in self._totals.items():
            if route.name != "direct":
                record = tracing.TransferRecord(route.name, int(nbytes), ended - began, source.name, target.name)
                tracing.record_transfer(record, self.label, route.reason)
            elif source is not target:
                tracing.record_kernel("copy", target.device, ended - began)


class PeerRefusedError(DeviceError):
    """The driver turned down a peer copy before moving anything."""


def scalar_fields(buffer: Buffer) -> list[Buffer]:
    if buffer.dtype.names is None and buffer.dtype.subdtype is None:
        return [buffer]
    return [scalar for field in buffer.fields() for scalar in scalar_fields(field)]


def transfer(source: Buffer, target: Buffer, label: str) -> None:
    """Copy all of `source` to `target`. They must not overlap, and their owners' work must be over."""
    if type(source.address) is not int or type(target.address) is not int:
        raise NotKnownError
    shipment = Shipment(label)
    for pair in zip(scalar_fields(source), scalar_fields(target), strict=True):
        _transfer_scalars(pair[0].flat(), pair[1].flat(), shipment)
    shipment.report()


def _transfer_scalars(source: Buffer, target: Buffer, shipment: Shipment) -> None:
    route = route_of(source, target).name
    needs_no_staging = route == "peer" or (route == "direct" and "device" in (source.kind, target.kind))
    needs_no_staging |= route == "copy" and not any(getattr(each.place, "wants_pinned", 0) for each in (source, target))
    step = max(1, chunk_bytes() // source.dtype.itemsize)
    if needs_no_staging and source.is_dense and target.is_dense:
        step = max(1, source.size)

    def move(chunk: int) -> None:
        start = chunk * step
        count = min(step, source.size - start)
        shipment.move(Window(source, start, count), Window(target, start, count))

    run_chunks(move, divide_up(source.size, step))
