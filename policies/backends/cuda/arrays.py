"""Other libraries' CUDA arrays, as buffers that know their context and their owner's stream."""

import functools
import weakref
from typing import Any

import numpy as np

from ...interop.containers import refuse_mask
from ...memory import dlpack
from ...memory.buffer import Buffer, dense_strides
from . import runtime
from .place import LEGACY_STREAM, CudaPlace

_OWNING_PACKAGES = ("cupy", "torch")
"""Their arrays keep their memory alive, so an array that has the same address is in the same place."""
_seen: dict[int, tuple[int, tuple[CudaPlace, str], Any]] = {}


def _place_of(buffer: Buffer) -> tuple[CudaPlace, str] | None:
    """Asking the driver costs a fifth of a small call, so its answer is kept while the array lives."""
    identity = id(buffer.owner)
    seen = _seen.get(identity)
    if seen is not None and seen[0] == buffer.address:
        return seen[1]
    found = runtime.place_of_address(buffer.address)
    if found is not None and type(buffer.owner).__module__ in _OWNING_PACKAGES:
        _seen[identity] = buffer.address, found, weakref.ref(buffer.owner, functools.partial(_seen.pop, identity))
    return found


def located(buffer: Buffer, stream: int, ordinal: int = 0) -> Buffer:
    """Fill in a buffer's place. `stream` has its owner's pending work; `ordinal` places an empty one."""
    found = _place_of(buffer) if buffer.size else (runtime.primary_place(ordinal), "device")
    if found is None:
        raise ValueError(f"{buffer.label} says that it is a CUDA array, but CUDA does not know its address.")
    place, buffer.kind = found
    buffer.place = place
    if buffer.kind == "shared" and not place.shares_during_kernels:
        buffer.pending = place.wait_for_other_libraries
    else:
        buffer.pending = place.work_on(stream) if stream > LEGACY_STREAM else place.wait_for_default_stream
    return buffer


def _record_type(array: Any, interface: dict[str, Any]) -> np.dtype[Any]:
    """`descr` is optional, and cannot show fields that overlap or are out of order. The array's own dtype can."""
    if isinstance(getattr(array, "dtype", None), np.dtype):
        return array.dtype
    return np.lib.format.descr_to_dtype(interface.get("descr") or interface["typestr"])


def from_interface(array: Any, interface: dict[str, Any], label: str) -> Buffer:
    refuse_mask(interface, label)
    dtype = np.dtype(interface["typestr"])
    if dtype.kind == "V":
        dtype = _record_type(array, interface)
    shape, (address, read_only) = tuple(interface["shape"]), interface["data"]
    strides = tuple(interface.get("strides") or dense_strides(shape, dtype.itemsize))
    buffer = Buffer(address or 0, shape, strides, dtype, array, not read_only, label)
    ordinal = 0 if buffer.size else getattr(getattr(array, "device", None), "id", 0)
    # Before version 3 a producer could not name its stream. None should mean no work, but is Numba's default stream.
    return located(buffer, interface.get("stream") or LEGACY_STREAM, ordinal if isinstance(ordinal, int) else 0)


def from_dlpack(array: Any, ordinal: int, label: str) -> Buffer:
    return located(dlpack.borrow(array, label, LEGACY_STREAM), LEGACY_STREAM, ordinal)
