"""Finds devices, makes policies for them, and says how data gets from one place to another."""

from typing import Any

from ..backends.host.queue import HostQueue
from ..interop.foreign import as_buffer
from ..memory.place import HOST, Device, Place
from ..memory.routes import route_between
from ..operands.ranges import as_range
from ..support.errors import DeviceError
from ..support.lazy import backend, traceable
from .policy import Policy

BACKENDS = ("cuda", "sycl")


def survey() -> tuple[list[Device], dict[str, str]]:
    """Return the devices, best first, and for each back end that has none, why not."""
    found, missing = [HOST.device], {}
    for name in BACKENDS:
        try:
            found += backend(name).devices()
        except DeviceError as error:
            missing[name] = str(error)
    return sorted(found, key=lambda device: device.kind != "gpu"), missing


def devices() -> list[Device]:
    """List the devices that policies can run on, best first: CUDA GPUs, SYCL GPUs, the host, other SYCL devices.

    >>> "host" in [device.id for device in devices()]
    True
    """
    return survey()[0]


@traceable
def device_policy(target: Any = None, *, compiler: str | None = None) -> Policy:
    """Return a policy with a queue of its own on a device, or on the queue that `target` is.

    `target` is a `Device`, its id ("host", "cuda:0", or a SYCL filter such as "opencl:cpu"), a `dpctl.SyclQueue`
    or `SyclDevice`, a CUDA stream, or another policy. With none it is the best GPU, or else the host.

    With `compiler="dpex"` numba-dpex compiles the kernels. The target must then be SYCL's; none means its best device.

    >>> device_policy("host").device.backend
    'host'
    """
    if compiler == "dpex":
        return _dpex_policy(target)
    if compiler is not None:
        raise ValueError(f'There is no compiler {compiler!r}. Pass "dpex", or leave `compiler` out to use pydpl\'s.')
    if isinstance(target, Policy):
        return target
    if target is None:
        target = _best_device()
    name = _backend_of(target)
    return Policy(HostQueue("par", None) if name == "host" else backend(name).queue_on(target))


def _dpex_policy(target: Any) -> Policy:
    dpex = backend("dpex")
    dpex.require()
    if target is None:
        target = min(backend("sycl").devices(), key=lambda device: device.kind != "gpu")
    is_policy = isinstance(target, Policy)
    if (is_policy and target._queue.is_team) or (target.device.backend if is_policy else _backend_of(target)) != "sycl":
        raise ValueError(f'numba-dpex compiles only for one SYCL device, such as "opencl:cpu", not for {target!r}.')
    plain = device_policy(target)
    return type(plain)(dpex.queue_beside(plain._queue), plain._is_strict, plain._is_nowait)


def _best_device() -> Device:
    try:
        return next(iter(backend("cuda").devices()))
    except DeviceError:
        return devices()[0]


def _backend_of(target: Any) -> str:
    if isinstance(target, Device):
        return target.backend
    if isinstance(target, str):
        return "host" if target == "host" else "cuda" if target.partition(":")[0] == "cuda" else "sycl"
    package = type(target).__module__.partition(".")[0]
    if package == "dpctl":
        return "sycl"
    # The driver crashes on a handle that is no stream's, and much else has a `ptr`.
    is_named_stream = any(cls.__name__.lower().endswith("stream") for cls in type(target).__mro__)
    if hasattr(target, "__cuda_stream__") or (is_named_stream and package in ("cuda", "cupy", "torch")):
        return "cuda"
    raise TypeError(
        f"device_policy cannot use a {type(target).__name__}. Pass a Device from dpl.devices(), an id such as "
        '"cuda:0" or "opencl:cpu", a SYCL queue or device, a CUDA stream, or a policy.'
    )


def _location(operand: Any, name: str) -> tuple[Place, str]:
    if operand._queue.is_team if isinstance(operand, Policy) else hasattr(operand, "_pydpl_identity"):
        raise TypeError(f"{name} is distributed, so it is in several places. Ask about one segment or member.")
    if isinstance(operand, Policy):
        place = operand._queue.place
        return place, "host" if place is HOST else "device"
    is_lazy = isinstance(operand, tuple | range) or hasattr(type(operand), "_pydpl_range")
    buffer = as_range(operand, name).home if is_lazy else as_buffer(operand, name)
    if buffer is None:
        raise TypeError(f"{name} is a view of no array, so it is in no place.")
    return buffer.place, buffer.kind


def route(source: Any, target: Any) -> str:
    """Say how data gets from one array or policy to another: "direct", "copy", "peer" or "host".

    >>> route(np.ones(3), dpl.par)
    'direct'
    """
    return route_between(*_location(source, "`source`"), *_location(target, "`target`")).name
