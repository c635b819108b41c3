"""Tries the way from one place to another with real data."""

import time
from typing import NamedTuple

import numpy as np

from ..algorithms.folds import inclusive_scan
from ..algorithms.maps import copy
from ..policies.calls.creation import asarray, zeros
from ..policies.calls.devices import device_policy, route
from ..policies.calls.policy import Policy
from ..policies.memory.place import Device
from ..policies.support import settings
from ..policies.support.errors import Error
from ..policies.support.lazy import backend

# Several staging chunks, so that they overlap as in a large transfer.
PROBE_BYTES = 64 << 20
_SHARE_OF_LIMIT = 8
_COPIES = 3


class Probe(NamedTuple):
    route: str
    bytes_per_second: float
    fault: str | None


def places_on(device: Device) -> dict[str, Policy]:
    """Return a policy for the device and, on SYCL, one for a second context, which is a place of its own."""
    places = {device.id: device_policy(device)}
    if device.backend == "sycl":
        dpctl, native = backend("sycl").api(), places[device.id].queue.sycl_device
        places[f"{device.id} (2nd context)"] = device_policy(dpctl.SyclQueue(dpctl.SyclContext([native]), native))
    return places


def probe(source: Policy, target: Policy) -> Probe:
    """Scan, and then copy, from an array in `source` into one in `target`."""
    limit = settings.memory_limit()
    nbytes = PROBE_BYTES if limit is None else min(PROBE_BYTES, limit // _SHARE_OF_LIMIT)
    numbers = np.arange(1, 2 + nbytes // 8, dtype=np.int64)
    way, times = "", []
    try:
        way = route(source, target)
        x, y = asarray(numbers, source), zeros(len(numbers), numbers.dtype, target)
        inclusive_scan(source, x, out=y)
        if not np.array_equal(np.asarray(y), np.cumsum(numbers)):
            return Probe(way, 0, "the scan gave a wrong result")
        for _ in range(_COPIES):
            began = time.perf_counter()
            copy(source, x, out=y)
            times.append(time.perf_counter() - began)
        if not np.array_equal(np.asarray(y), numbers):
            return Probe(way, 0, "the copy gave a wrong result")
    except (Error, MemoryError) as error:
        return Probe(way, 0, str(error))
    return Probe(way, numbers.nbytes / min(times), None)
