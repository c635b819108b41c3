"""Finds SYCL devices and contexts, and makes queues on them."""

import functools
import threading
import weakref
from typing import Any

from ...memory.device_place import forked_error
from ...memory.place import Device
from ...support import forks
from ...support.errors import DeviceError
from . import spirv
from .cpu_queue import CpuQueue
from .gpu_queue import GpuQueue
from .place import SyclPlace
from .queue import SyclQueue
from .stream import SyclStream
from .traits import BACKENDS, traits_of

_INSTALL = 'Install the extra: pip install "pydpl[sycl]" (in a checkout, pip install ".[sycl]").'
_lock = threading.RLock()
_started_in: list[int] = []
_devices: dict[Any, Device] = {}
_context_numbers: dict[Any, int] = {}
_places: dict[tuple[Any, Any], SyclPlace] = {}
_adopted: weakref.WeakValueDictionary[Any, SyclQueue] = weakref.WeakValueDictionary()


def api() -> Any:
    if _started_in and _started_in[0] != forks.count:
        raise forked_error("SYCL")
    try:
        import dpctl
        import dpctl.memory
        import dpctl.program
    except ImportError as error:
        raise DeviceError(f"The SYCL back end needs dpctl. {_INSTALL}") from error
    _started_in[:] = [forks.count]
    return dpctl


def _describe(native: Any) -> Device:
    with _lock:
        if native not in _devices:
            parent = native.parent_device
            identity = native.filter_string if parent is None else f"{_describe(parent).id}/part{len(_devices)}"
            kind = "gpu" if native.is_gpu else "cpu"
            _devices[native] = Device(identity, native.name.strip(), "sycl", kind, native.global_mem_size, native)
        return _devices[native]


def devices() -> list[Device]:
    """List those that kernels can be built for. A GPU with two drivers is two devices."""
    found = [
        _describe(native)
        for backend in BACKENDS
        for native in api().get_devices(backend=backend)
        if (native.is_gpu or native.is_cpu) and (not traits_of(native).needs_spirv or spirv.is_available())
    ]
    if not found:
        raise DeviceError(
            f"dpctl finds no OpenCL or Level Zero device. {_INSTALL} If it is installed, import pydpl before asking "
            "dpctl for a device: the list of drivers is read only once."
        )
    return found


@functools.cache
def _usual_context(native: Any) -> Any:
    # For a sub-device dpctl makes a new one each time.
    return api().SyclQueue(native).sycl_context


def place_of(context: Any, native: Any) -> SyclPlace:
    with _lock:
        if (context, native) not in _places:
            device = _describe(native)
            number = _context_numbers.setdefault(context, len(_context_numbers) + 1)
            name = device.id if context == _usual_context(native) else f"{device.id} (context {number})"
            _places[context, native] = SyclPlace(api(), device, name, context)
        return _places[context, native]


def usual_place(native: Any) -> SyclPlace:
    return place_of(_usual_context(native), native)


def place_of_address(address: int) -> SyclPlace | None:
    """Return where an address is, or None if it is in no device's default context."""
    for place in map(usual_place, api().get_devices()):
        if place.recognises(address):
            # The devices of a platform share their default context.
            return place_of(place.context, place.device_at(address))
    return None


def new_queue(place: SyclPlace, native: Any = None) -> SyclQueue:
    """Return a queue whose kernels suit the place's kind of device, on `native` or on a SYCL queue of its own."""
    if (backend := place.device._native.backend.name) not in BACKENDS:
        raise DeviceError(
            f"{place} belongs to SYCL's {backend} back end, for which dpctl builds no kernels. "
            'Use an OpenCL or Level Zero device, or "cuda:0" for an NVIDIA GPU.'
        )
    return (GpuQueue if place.device.kind == "gpu" else CpuQueue)(SyclStream(place, native))


def queue_on(target: Any) -> SyclQueue:
    if isinstance(target, str):
        return new_queue(usual_place(_find(target)))
    dpctl = api()
    if isinstance(target, dpctl.SyclQueue):
        with _lock:
            # One queue for a native one, so that calls through two policies on it stay in order.
            return _adopted.get(target) or _adopted.setdefault(
                target, new_queue(place_of(target.sycl_context, target.sycl_device), target)
            )
    if not isinstance(target, Device | dpctl.SyclDevice):
        raise TypeError(f"device_policy takes a SyclQueue or a SyclDevice, not a {type(target).__name__}.")
    return new_queue(usual_place(target._native if isinstance(target, Device) else target))


def device_named(identity: str) -> Device:
    return _describe(_find(identity))


def _find(identity: str) -> Any:
    try:
        dpctl, present = api(), devices()
    except DeviceError as error:
        raise DeviceError(f'There is no device {identity!r}, unless it is a SYCL one; try "host". {error}') from error
    for device in _devices.values():
        if device.id == identity:
            return device._native
    try:
        if identity:
            return dpctl.SyclDevice(identity)
    except dpctl.SyclDeviceCreationError:
        pass
    names = ", ".join(["host", *map(str, present)])
    raise DeviceError(f"There is no device {identity!r}. There are {names}, and dpl.devices() lists any CUDA ones.")
