"""Parallel algorithms that run plain Python functions on CPU cores, SYCL devices and CUDA GPUs."""

from . import atomic, stl, views
from .algorithms.folds import (
    exclusive_scan,
    inclusive_scan,
    reduce,
    transform_exclusive_scan,
    transform_inclusive_scan,
    transform_reduce,
)
from .algorithms.maps import copy, fill, for_each, transform
from .policies.array import Array, asarray, empty, zeros
from .policies.asynchrony.future import Future
from .policies.devices import device_policy, devices, route
from .policies.errors import AccessError, CompileError, DeviceError, Error
from .policies.memory.place import Device
from .policies.policy import Policy, par, par_unseq, seq, unseq
from .policies.sycl.bootstrap import announce_cpu_runtime as _announce_cpu_runtime
from .policies.tracing import Trace, trace
from .stl import make_direct_iterator

__all__ = [
    "AccessError",
    "Array",
    "CompileError",
    "Device",
    "DeviceError",
    "Error",
    "Future",
    "Policy",
    "Trace",
    "asarray",
    "atomic",
    "copy",
    "device_policy",
    "devices",
    "empty",
    "exclusive_scan",
    "fill",
    "for_each",
    "inclusive_scan",
    "make_direct_iterator",
    "par",
    "par_unseq",
    "reduce",
    "route",
    "seq",
    "stl",
    "trace",
    "transform",
    "transform_exclusive_scan",
    "transform_inclusive_scan",
    "transform_reduce",
    "unseq",
    "views",
    "zeros",
]

_announce_cpu_runtime()
