"""The host's stream: a launch is over when it returns."""

import ctypes
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ...execution.stream import Stream
from ...memory.buffer import Buffer, NDArray, address_of
from ...memory.place import HOST
from ...support import tracing
from . import thread_pool


class HostStream(Stream):
    def __init__(self) -> None:
        super().__init__(HOST)

    def launch(self, kernel: Any, arguments: bytes, blocks: int, workers: int, cells: Any) -> int:
        """Return the number of the kernel's failure, or 0. `cells` is its working memory, which is all zeros."""
        began = tracing.listeners() and time.perf_counter()
        if blocks == 1:
            status: int = kernel.alone(arguments, None, None, None)
        else:
            status = kernel.run_blocks(kernel.address, arguments, blocks, workers, kernel.is_unordered)
        if began:
            tracing.record_kernel(kernel.name, HOST.device, time.perf_counter() - began)
        return status

    def sort_numbers(self, address: int, size: int, dtype: np.dtype[Any], descends: bool) -> None:
        """Sort a few by NumPy, whose quickest sort rewrites NaNs and may swap zeros of different signs."""
        began, numbers = time.perf_counter(), Buffer(address, (size,), (dtype.itemsize,), dtype, None).as_numpy()
        has_zero_or_nan = dtype.kind == "f" and size and not abs(numbers).min() > 0
        is_delicate = has_zero_or_nan and (np.isnan(numbers).any() or np.signbit(numbers[numbers == 0]).any())
        (numbers[::-1] if descends else numbers).sort(kind="stable" if is_delicate else None)
        tracing.record_kernel("sort", HOST.device, time.perf_counter() - began)

    def upload(self, address: int, table: NDArray) -> None:
        ctypes.memmove(address, address_of(table), table.nbytes)

    def looping(self, enqueue: Callable[[Any], None]) -> Callable[[int], None]:
        return super().looping(lambda _: enqueue(_Clearing(self)))

    def repeater(self, enqueue: Callable[[Any], None]) -> Callable[[int], None]:
        """The launches become a table that native code works through, with no Python between them."""
        enqueue(listed := _Listing())

        def repeat(times: int) -> None:
            status, launch = thread_pool.run_launches(listed.launches, times)
            if status:
                enqueue(_Failing(launch, status))

        return repeat


class _Clearing:
    """Stands for the stream where a launch's working memory has been used before."""

    def __init__(self, stream: HostStream) -> None:
        self._stream = stream

    def launch(self, kernel: Any, arguments: bytes, blocks: int, workers: int, cells: Any) -> int:
        if cells is not None:
            np.frombuffer(cells, np.uint8).fill(0)
        return self._stream.launch(kernel, arguments, blocks, workers, cells)


class _Listing:
    """Stands for the stream while the launches are listed."""

    def __init__(self) -> None:
        self.launches = thread_pool.Launches()

    def launch(self, kernel: Any, arguments: bytes, blocks: int, workers: int, cells: Any) -> int:
        zeroed = np.frombuffer(b"" if cells is None else cells, np.uint8)
        self.launches.add(
            kernel.address, arguments, blocks, workers, kernel.is_unordered, (address_of(zeroed), len(zeroed))
        )
        return 0


class _Failing:
    """Stands for the stream so that the plan of a launch that has failed raises its error."""

    def __init__(self, launch: int, status: int) -> None:
        self._statuses = iter([*[0] * launch, status])

    def launch(self, *arguments: Any) -> int:
        return next(self._statuses)
