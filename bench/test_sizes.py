"""Throughput against size, on int32, with a copy as the ceiling. These are the curves of the plot."""

import os

import numpy as np
import pytest

import pydpl as dpl

from .clocks import Kernels, Wall
from .inputs import small_numbers
from .peers.onedpl import OnFreshCopy

# Powers of two are whole tiles. Powers of ten, and sizes just past a power of two, leave a part of one.
SIZES = sorted([*(10**power for power in range(3, 9)), *(2**power for power in range(12, 31, 3)), 2**22 + 1, 2**28 + 1])
ARRAYS_AT_ONCE = 6
"""The input, each side's output, and room for a sort's scratch memory or the comparison of results."""

pytestmark = pytest.mark.parametrize("work", ["scan", "reduce", "copy_if", "sort"])


def sizes_within(free_bytes):
    return [size for size in SIZES if ARRAYS_AT_ONCE * 4 * size <= free_bytes]


def numbers(library, work, size):
    if work == "sort":
        return library.random.RandomState(size).randint(0, 2**31 - 1, size, dtype="int32")
    return small_numbers(library, size, "int32")


def call_of(work, policy, x, out):
    return {
        "scan": lambda: dpl.inclusive_scan(policy, x, lambda a, b: a + b, out=out),
        "reduce": lambda: dpl.reduce(policy, x, dtype=x.dtype),
        "copy_if": lambda: dpl.copy_if(policy, x, lambda v: v > 0, out=out),
        "sort": lambda: dpl.sorted(policy, x, out=out),
    }[work]


def agree(work, ours, theirs, length):
    return ours == int(theirs[0]) if work == "reduce" else len(ours) == length and (ours == theirs[:length]).all()


def bytes_moved(work, x, length):
    """The least that the work must read and write."""
    return x.nbytes + (0 if work == "reduce" else length * x.itemsize)


def test_cpu_sizes(sweep, onedpl, work):
    peer = {"scan": "scan_builtin", "reduce": "reduce_builtin"}.get(work, work)

    def measure(size):
        x = numbers(np, work, size)
        out, expected = np.empty_like(x), np.empty_like(x)
        ours, theirs = Wall(call_of(work, dpl.par_unseq, x, out)), onedpl.clock(peer, x, expected)
        if work == "sort":  # In place, as the peer's is.
            ours = OnFreshCopy(lambda: dpl.sort(dpl.par_unseq, out) or out, x, out)
        copies = [Wall(lambda: dpl.copy(dpl.par_unseq, x, out=out)), onedpl.clock("copy", x, out)]

        sweep.time(*copies)
        sweep.time(ours, theirs)

        assert agree(work, ours.result, expected, theirs.result), size
        seconds = {"pydpl": ours.best, "oneDPL": theirs.best}
        sweep.record("CPU", work, x, bytes_moved(work, x, theirs.result), seconds, min(each.best for each in copies))

    sweep.run(measure, sizes_within(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2))


def test_gpu_sizes(sweep, gpu, cupy, cub, work):
    peer = {"scan": "scan_builtin", "reduce": "reduce_builtin", "sort": "radix_sort"}.get(work, work)

    def measure(size):
        cupy.get_default_memory_pool().free_all_blocks()
        x = numbers(cupy, work, size)
        out, expected = cupy.empty_like(x), cupy.empty_like(x)
        call = call_of(work, gpu, x, out)
        ours, waited, theirs, copy = Kernels(call), Wall(call), cub.clock(peer, x, expected), cub.clock("copy", x, out)
        cupy.cuda.Device().synchronize()

        sweep.time(copy)
        sweep.time(ours, waited, theirs)

        length = cub.count if work == "copy_if" else size
        assert agree(work, waited.result, expected, length), size
        seconds = {"pydpl": ours.best, "CUB": theirs.best, "pydpl, wall time": waited.best}
        sweep.record("GPU", work, x, bytes_moved(work, x, length), seconds, copy.best)

    sweep.run(measure, sizes_within(cupy.cuda.Device().mem_info[0]))
