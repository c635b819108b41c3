"""Finds CUDA devices and contexts, and makes queues on them."""

import functools
import threading
import weakref
from typing import Any

from ...memory.place import Device
from ...support.errors import DeviceError
from . import driver
from .driver import check
from .place import LEGACY_STREAM, PER_THREAD_STREAM, CudaPlace
from .queue import CudaQueue

_HOST_MEMORY = 1
_lock = threading.RLock()
_places: dict[int, CudaPlace] = {}
_adopted: weakref.WeakValueDictionary[tuple[CudaPlace, int], CudaQueue] = weakref.WeakValueDictionary()


@functools.cache
def _device(ordinal: int) -> Device:
    api = driver.api()
    name = check(api.cuDeviceGetName(256, ordinal), "describing a device").partition(b"\0")[0].decode()
    memory = check(api.cuDeviceTotalMem(ordinal), "describing a device")
    return Device(f"cuda:{ordinal}", name, "cuda", "gpu", memory, ordinal)


@functools.cache
def _refusal(ordinal: int) -> str | None:
    why = driver.why_unusable(ordinal)
    return why and f"cuda:{ordinal} ({_device(ordinal).name}) cannot be used. {why}"


def _ordinals() -> range:
    count = check(driver.api().cuDeviceGetCount(), "counting devices")
    if not count:
        raise DeviceError("The NVIDIA driver sees no GPU. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES.")
    return range(count)


def refusals() -> dict[str, str]:
    """Return, by their ids, why the GPUs that `devices` leaves out cannot run kernels."""
    return {_device(ordinal).id: why for ordinal in _ordinals() if (why := _refusal(ordinal))}


def devices() -> list[Device]:
    usable = [_device(ordinal) for ordinal in _ordinals() if not _refusal(ordinal)]
    if not usable:
        raise DeviceError(" ".join(refusals().values()))
    return usable


@functools.cache
def primary_place(ordinal: int) -> CudaPlace:
    """The context that CuPy, PyTorch and JAX use too."""
    api = driver.api()
    handle = check(api.cuDevicePrimaryCtxRetain(ordinal), f"starting cuda:{ordinal}")
    with _lock:
        place = CudaPlace(_device(ordinal), f"cuda:{ordinal}", handle, place_of_address)
        return _places.setdefault(int(check(api.cuCtxGetId(handle), "identifying a context")), place)


def _place_of_context(handle: Any) -> CudaPlace:
    api = driver.api()
    # By id, because a destroyed context's handle may be given out again.
    identity = int(check(api.cuCtxGetId(handle), "identifying a context"))
    if identity not in _places:
        check(api.cuCtxPushCurrent(handle), "entering a context")
        ordinal = int(api.cuCtxGetDevice()[1])
        api.cuCtxPopCurrent()
        with _lock:
            primary_place(ordinal)
            name = f"cuda:{ordinal} (context {identity})"
            _places.setdefault(identity, CudaPlace(_device(ordinal), name, handle, place_of_address))
    return _places[identity]


@functools.cache
def _pointer_attributes() -> list[Any]:
    names = ("MEMORY_TYPE", "IS_MANAGED", "CONTEXT", "DEVICE_ORDINAL")
    return [getattr(driver.api().CUpointer_attribute, f"CU_POINTER_ATTRIBUTE_{name}") for name in names]


def place_of_address(address: int) -> tuple[CudaPlace, str] | None:
    """Return where an address is and its kind of memory, or None if CUDA does not know it."""
    status, found = driver.api().cuPointerGetAttributes(4, _pointer_attributes(), address)
    if status or not found[0]:
        return None
    memory_type, is_managed, context, ordinal = found
    # Memory from a stream-ordered pool belongs to a device, and to no context.
    place = _place_of_context(context) if int(context) else primary_place(ordinal)
    return place, "shared" if is_managed else "host" if memory_type == _HOST_MEMORY else "device"


def new_queue(place: CudaPlace) -> CudaQueue:
    return CudaQueue(place)


def queue_on(target: Any) -> CudaQueue:
    if not isinstance(target, Device | str):
        return _queue_on_stream(target)
    present = devices()
    wanted = target.id if isinstance(target, Device) else present[0].id if target == "cuda" else target
    for device in present:
        if device.id == wanted:
            return CudaQueue(primary_place(device._native))
    unknown = f"There is no device {wanted!r}. The CUDA devices are {', '.join(map(str, present))}."
    raise DeviceError(refusals().get(wanted, unknown))


def _queue_on_stream(stream: Any) -> CudaQueue:
    api = driver.api()
    if (protocol := getattr(stream, "__cuda_stream__", None)) is not None:
        handle = int((protocol() if callable(protocol) else protocol)[1])
    else:
        handle = int(getattr(stream, "cuda_stream", getattr(stream, "ptr", stream)))
    if handle > PER_THREAD_STREAM:
        place = _place_of_context(check(api.cuStreamGetCtx(handle), "finding a stream's context"))
    elif (ordinal := getattr(stream, "device_index", None)) is not None:
        place = primary_place(ordinal)
    else:
        # A default stream belongs to whichever context is current.
        current = check(api.cuCtxGetCurrent(), "finding the current context")
        place = _place_of_context(current) if int(current) else primary_place(0)
    if why := _refusal(place.ordinal):
        raise DeviceError(why)
    return queue_on_handle(place, handle, stream)


def queue_on_handle(place: CudaPlace, handle: int, stream: Any) -> CudaQueue:
    """There is one queue for a stream, so that calls through two policies on it stay in order."""
    # Each thread has a per-thread stream of its own, and the legacy stream keeps order with all of them.
    handle = handle if handle > PER_THREAD_STREAM else LEGACY_STREAM
    with _lock:
        return _adopted.get((place, handle)) or _adopted.setdefault((place, handle), CudaQueue(place, stream, handle))
