"""Other libraries' SYCL arrays, as buffers that know their context and their owner's queue."""

from typing import Any

import numpy as np

from ..memory import dlpack
from ..memory.buffer import Buffer, dense_strides
from . import runtime
from .place import SyclPlace


def _located(buffer: Buffer, place: SyclPlace) -> Buffer:
    buffer.place, buffer.kind = place, "device"
    if buffer.size:
        if not place.recognises(buffer.address):
            raise ValueError(f"{buffer.label} says that it is on {place}, but that context does not own its address.")
        buffer.kind = place.usm(buffer.address, 1).get_usm_type()
    return buffer


def from_interface(array: Any, interface: dict[str, Any], label: str) -> Buffer:
    dpctl = runtime.api()
    queue = interface["syclobj"]
    if not isinstance(queue, dpctl.SyclQueue):
        queue = dpctl.memory.as_usm_memory(array).sycl_queue
    dtype, shape, (address, read_only) = np.dtype(interface["typestr"]), tuple(interface["shape"]), interface["data"]
    strides = dense_strides(shape, dtype.itemsize)
    if interface.get("strides") is not None:
        strides = tuple(step * dtype.itemsize for step in interface["strides"])
    # dpctl's own allocations use the flag the other way round, and are always writable.
    writable = not read_only or type(array).__module__.startswith("dpctl.memory")
    buffer = Buffer(
        address + interface.get("offset", 0) * dtype.itemsize, shape, strides, dtype, array, writable, label
    )
    buffer.pending = queue.wait
    return _located(buffer, runtime.place_of(queue.sycl_context, queue.sycl_device))


def from_dlpack(array: Any, number: int, label: str) -> Buffer:
    place = runtime.usual_place(runtime.api().get_devices()[number])
    buffer = dlpack.borrow(array, label, place.exported_queue)
    buffer.pending = place.exported_queue.wait
    return _located(buffer, place)
