"""Gives a type and a length to memory that comes without them."""

import operator
from typing import Any

import numpy as np

from ..interop.foreign import as_buffer, check_dtype, is_array
from ..memory.buffer import Buffer
from ..memory.device_place import DevicePlace
from .policy import Policy, require_policy


def typed_memory(memory: Any, dtype: Any, size: Any, policy: Policy | None) -> Buffer | None:
    """Return `memory` as `size` elements of `dtype`, or None if it is an array that is to be taken as it is."""
    if size is not None and operator.index(size) < 0:
        raise ValueError(f"`size` cannot be negative, but it is {size}.")
    if dtype is not None:
        check_dtype(np.dtype(dtype), "`dtype`")
    if isinstance(memory, int | np.integer):
        if dtype is None or size is None or policy is None:
            raise TypeError("An address needs `dtype`, `size` and the `policy` of its owner.")
        return _at_address(int(memory), np.dtype(dtype), operator.index(size), require_policy(policy))
    if dtype is None and type(memory).__module__.startswith("dpctl.memory"):
        raise TypeError("A dpctl allocation is untyped bytes. Pass `dtype`.")
    if dtype is None and size is None:
        return None
    if not is_array(memory):
        raise TypeError(f"`memory` must be an array, an allocation or an address, not {type(memory).__name__}.")
    buffer = as_buffer(memory, "`memory`").flat()
    if dtype is not None and np.dtype(dtype) != buffer.dtype:
        if buffer.dtype.itemsize != 1 or not buffer.is_dense:
            raise TypeError(f"`memory` holds {buffer.dtype}, not {np.dtype(dtype)}. Only plain bytes take a `dtype`.")
        itemsize = np.dtype(dtype).itemsize
        buffer = buffer.view(0, (buffer.size // itemsize,), (itemsize,), np.dtype(dtype))
    if size is None or size == buffer.size:
        return buffer
    if size > buffer.size or len(buffer.shape) > 1:
        raise ValueError(f"`size` is {size}, but `memory` holds {buffer.size} elements, or has no flat slices.")
    return buffer.sliced(range(size))


def _at_address(address: int, dtype: np.dtype[Any], size: int, policy: Policy) -> Buffer:
    if not 0 <= address < 2**64 or (size and not address):
        raise ValueError(f"{address:#x} is not the address of any memory.")
    place = policy._queue.place
    buffer = Buffer(address, (size,), (dtype.itemsize,), dtype, None, place=place)
    if isinstance(place, DevicePlace):
        kind = place.kind_at(address, buffer.nbytes) if size else "device"
        if kind is None:
            raise ValueError(f"{place} does not own {buffer.nbytes} bytes at {address:#x}. Pass its owner's policy.")
        buffer.kind, buffer.library, buffer.pending = kind, "pydpl", policy._stream.wait_for_native
        if kind == "shared" and not place.shares_during_kernels:
            buffer.pending = place.wait_for_other_libraries
    return buffer
