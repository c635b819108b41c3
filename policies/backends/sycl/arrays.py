"""Other libraries' SYCL arrays, as buffers that know their context and their owner's queue."""

import sys
from typing import Any

import numpy as np

from ...interop.containers import refuse_mask
from ...memory import dlpack
from ...memory.buffer import Buffer, dense_strides
from . import runtime
from .place import SyclPlace
from .waiting import work_on


def _located(buffer: Buffer, place: SyclPlace) -> Buffer:
    buffer.place, buffer.kind = place, "device"
    if buffer.size:
        if not place.recognises(buffer.address):
            raise ValueError(f"{buffer.label} says that it is on {place}, but that context does not own its address.")
        buffer.kind = place.usm(buffer.address, 1).get_usm_type()
    return buffer


def located_beside(buffer: Buffer, address: int) -> Buffer:
    """Fill in a buffer's place, which is that of `address`."""
    if (place := runtime.place_of_address(address)) is None:
        raise TypeError(f"{buffer.label} is in memory that no device of dpctl's owns. Copy it to the host first.")
    return _located(buffer, place)


def _queue_of(array: Any, syclobj: Any, address: int) -> Any:
    """The interface names a queue, a context or a filter, as an object, a capsule or something that gives one."""
    dpctl = runtime.api()
    if isinstance(syclobj, dpctl.SyclQueue):
        return syclobj
    if isinstance(syclobj, dpctl.SyclContext):
        place = runtime.place_of(syclobj, syclobj.get_devices()[0])
        if not place.recognises(address):  # dpctl would abort, looking for its device.
            return place.exported_queue
    return dpctl.memory.as_usm_memory(array).sycl_queue


def of_dpnp(library: str, array: Any, label: str) -> Buffer:
    """Without the interface, reading which would wait for dpnp's work even in a `nowait` call."""
    runtime.api()
    tensor = array.get_array() if library == "dpnp" else array
    dtype, queue = tensor.dtype, tensor.sycl_queue
    return Buffer(
        tensor._pointer, tensor.shape, tuple(step * dtype.itemsize for step in tensor.strides), dtype, array,
        tensor.flags.writable, label, runtime.place_of(queue.sycl_context, queue.sycl_device), tensor.usm_type,
        library, work_on(queue),
    )  # fmt: skip


def from_interface(array: Any, interface: dict[str, Any], label: str) -> Buffer:
    refuse_mask(interface, label)
    queue = _queue_of(array, interface["syclobj"], interface["data"][0])
    dtype, shape, (address, read_only) = np.dtype(interface["typestr"]), tuple(interface["shape"]), interface["data"]
    if dtype.kind == "V" and isinstance(getattr(array, "dtype", None), np.dtype):  # `typestr` cannot name bfloat16.
        dtype = array.dtype
    strides = dense_strides(shape, dtype.itemsize)
    if interface.get("strides") is not None:
        strides = tuple(step * dtype.itemsize for step in interface["strides"])
    # dpctl's own allocations use the flag the other way round, and are always writable.
    writable = not read_only or type(array).__module__.startswith("dpctl.memory")
    buffer = Buffer(
        address + interface.get("offset", 0) * dtype.itemsize, shape, strides, dtype, array, writable, label
    )
    buffer.pending = work_on(queue)
    return _located(buffer, runtime.place_of(queue.sycl_context, queue.sycl_device))


def from_dlpack(array: Any, number: int, label: str) -> Buffer:
    place = runtime.usual_place(runtime.api().get_devices()[number])
    buffer = dlpack.borrow(array, label, place.exported_queue)
    buffer.pending = work_on(place.exported_queue)
    return _located(buffer, place)


class _Lent:
    """The bytes that a buffer spans. dpctl keeps this, and so the buffer, for as long as it uses them."""

    def __init__(self, buffer: Buffer, interface: dict[str, Any]) -> None:
        low, high = buffer.bounds()
        self.buffer = buffer
        span = {"shape": (high - low,), "typestr": "|u1", "strides": None, "offset": 0}
        self.__sycl_usm_array_interface__ = interface | span


def as_usm_ndarray(buffer: Buffer, interface: dict[str, Any]) -> Any:
    """Return the buffer as the array type under dpnp's, which is the one thing that dpnp takes without a copy."""
    tensor = sys.modules.get("dpnp.tensor") or sys.modules.get("dpctl.tensor")
    if tensor is None:
        raise AttributeError("This is for dpnp, which has not been imported.")
    if buffer.dtype.kind not in "biufc" or not (buffer.dtype.isnative and buffer.is_aligned):
        raise TypeError(f"dpnp needs aligned numbers in native byte order, not this {buffer.dtype}. Use dpl.transform.")
    if not buffer.size:
        return tensor.empty(buffer.shape, dtype=buffer.dtype, usm_type=buffer.kind, sycl_queue=interface["syclobj"])
    memory = runtime.api().memory.as_usm_memory(_Lent(buffer, interface))
    lent = tensor.usm_ndarray(buffer.shape, buffer.dtype, interface["strides"], memory, interface["offset"])
    lent.flags["W"] = buffer.writable
    return lent
