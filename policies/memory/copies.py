"""Whole copies of buffers, made at once and with no policy's device in between."""

import numpy as np

from ..support.errors import ReadOnlyError
from . import ordering
from .buffer import Buffer, NDArray
from .overlap import overlap
from .place import Place
from .pool import allocate
from .transfer import transfer


def require_writable(buffer: Buffer) -> None:
    if not buffer.writable:
        raise ReadOnlyError(buffer.label)
    if buffer.repeats:
        raise ValueError(f"{buffer.label} would be written, but it is broadcast: its elements share memory. Copy it.")


def copied_to(place: Place, buffer: Buffer, kind: str = "device") -> Buffer:
    """Copy a buffer that is only read, and that is ready to be. What is broadcast stays so."""
    distinct = buffer.without_repeats()
    copy = allocate(place, distinct.shape, buffer.dtype, kind).labelled(buffer.label)
    transfer(distinct, copy, buffer.label)
    return copy.repeated_as(buffer)


def snapshot(buffer: Buffer) -> Buffer:
    """Copy a buffer to memory of the same kind, so that whatever reaches one reaches the other."""
    return copied_to(buffer.place, buffer, buffer.kind)


def deliver(source: Buffer, target: Buffer) -> None:
    """Copy between buffers of one dtype and size by the best route."""
    require_writable(target)
    ordering.wait_for_access(source, writing=False)
    ordering.wait_for_access(target, writing=True)
    transfer(snapshot(source) if overlap(source, target) else source, target, source.label)


def fetched(buffer: Buffer) -> NDArray:
    """Return a copy on the host."""
    ordering.wait_for_access(buffer, writing=False)
    copy = np.empty(buffer.shape, buffer.dtype)
    transfer(buffer, Buffer.of_numpy(copy), buffer.label)
    return copy
