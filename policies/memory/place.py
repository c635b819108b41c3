"""Devices, and places: host memory, or one device within one context."""

import dataclasses
import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..support.lazy import backend

if TYPE_CHECKING:
    from .buffer import Buffer


@dataclasses.dataclass(frozen=True)
class Device:
    """Something that runs kernels. Pass it, or its `id`, to `device_policy`."""

    id: str
    name: str
    backend: str
    """"host", "sycl" or "cuda"."""
    kind: str
    """"cpu" or "gpu"."""
    memory: int
    """In bytes."""
    _native: Any = dataclasses.field(default=None, repr=False)

    def __str__(self) -> str:
        return self.id

    def __reduce__(self) -> tuple[Any, ...]:
        if self.backend != "sycl":
            return Device, dataclasses.astuple(self)
        if self._native.parent_device is not None:
            raise TypeError(f"{self} is a sub-device, which belongs to this process. Send its parent, and divide that.")
        return _sycl_device, (self.id,)

    def __copy__(self, memo: Any = None) -> "Device":
        return self

    __deepcopy__ = __copy__


def _sycl_device(identity: str) -> Device:
    return backend("sycl").device_named(identity)


class Place:
    device: Device
    name: str
    context: Any
    """Places with equal contexts can use each other's host and shared memory."""
    has_float64 = True
    """Whether kernels here take arrays of float64."""
    raise_unwaited: Callable[[], None] | None = None
    """Raises the error of an earlier call that had neither a wait nor a future. Each wait ends with it."""

    def __str__(self) -> str:
        return self.name

    def reaches(self, buffer: "Buffer") -> bool:
        """Whether kernels and copies here may be given the buffer's pointer."""
        raise NotImplementedError

    def check_usable(self) -> None:
        """Raise if this process cannot use the place."""


class HostPlace(Place):
    name = "host"
    context = None

    @functools.cached_property
    def device(self) -> Device:  # type: ignore[override]
        return Device(
            "host", _processor_name(), "host", "cpu", os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        )

    def reaches(self, buffer: "Buffer") -> bool:
        return buffer.kind != "device"


HOST = HostPlace()


def _processor_name() -> str:
    try:
        with open("/proc/cpuinfo") as description:
            return next(line.partition(":")[2].strip() for line in description if line.startswith("model name"))
    except (OSError, StopIteration):
        return os.uname().machine
