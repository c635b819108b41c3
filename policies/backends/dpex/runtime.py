"""Finds numba-dpex, and makes queues that compile with it."""

import threading
import weakref
from typing import Any

from ...support.errors import DeviceError
from ..sycl.queue import SyclQueue
from .queues import DpexCpuQueue, DpexGpuQueue, DpexQueue

_lock = threading.Lock()
_queues: weakref.WeakValueDictionary[Any, DpexQueue] = weakref.WeakValueDictionary()


def require() -> None:
    try:
        import numba_dpex  # noqa: F401
    except Exception as error:  # Beside a newer Numba or dpctl it fails in many ways.
        raise DeviceError(
            f'compiler="dpex" needs numba-dpex, which cannot be imported ({error}). In a Python 3.11 environment '
            'without pydpl[sycl], install the extra: pip install "pydpl[dpex]" (in a checkout, pip install ".[dpex]").'
        ) from error


def queue_beside(plain: SyclQueue) -> DpexQueue:
    """Return the queue that submits to the same SYCL queue as `plain`, and keeps its calls in order with those."""
    if isinstance(plain, DpexQueue):
        return plain
    plain.place.check_usable()
    with _lock:
        kind = DpexGpuQueue if plain.place.device.kind == "gpu" else DpexCpuQueue
        return _queues.setdefault(plain.native, kind(plain))
