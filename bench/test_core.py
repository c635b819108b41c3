"""Scan and reduce on data that is already where the policy runs."""

import numpy as np
import pytest

import pydpl as dpl

from .clocks import Kernels, Wall
from .inputs import ADDITIONS, CPU_SIZE, DTYPES, GPU_SIZE, small_numbers

pytestmark = pytest.mark.parametrize("dtype", DTYPES)


@pytest.mark.parametrize("op", ADDITIONS)
def test_gpu_scan(compare, gpu, cupy, cub, op, dtype):
    x = small_numbers(cupy, GPU_SIZE, dtype)
    out, expected, copied = (cupy.zeros_like(x) for _ in range(3))

    ours = Kernels(lambda: dpl.inclusive_scan(gpu, x, *ADDITIONS[op], out=out))
    compare(ours, {"CUB": cub.clock(f"scan_{op}", x, expected), "copy": cub.clock("copy", x, copied)}, floor=0.95)

    assert cupy.array_equal(out, expected)


def test_gpu_reduce(compare, gpu, cupy, cub, dtype):
    x, expected = small_numbers(cupy, GPU_SIZE, dtype), cupy.zeros(1, dtype)

    ours = Kernels(lambda: dpl.reduce(gpu, x, dtype=dtype))
    compare(ours, {"CUB": cub.clock("reduce_builtin", x, expected)}, floor=0.95)

    assert ours.result == expected.get()[0]


@pytest.mark.parametrize("op", ADDITIONS)
def test_cpu_scan(compare, onedpl, op, dtype):
    x = small_numbers(np, CPU_SIZE, dtype)
    out, expected, copied = (np.zeros_like(x) for _ in range(3))

    ours = Wall(lambda: dpl.inclusive_scan(dpl.par_unseq, x, *ADDITIONS[op], out=out))
    peers = {"oneDPL": onedpl.clock(f"scan_{op}", x, expected), "copy": onedpl.clock("copy", x, copied)}
    compare(ours, peers, floor=1.3)

    assert np.array_equal(out, expected)


def test_cpu_reduce(compare, onedpl, dtype):
    x, expected = small_numbers(np, CPU_SIZE, dtype), np.zeros(1, dtype)

    ours = Wall(lambda: dpl.reduce(dpl.par_unseq, x, dtype=dtype))
    compare(ours, {"oneDPL": onedpl.clock("reduce_builtin", x, expected)}, floor=0.9)

    assert ours.result == expected[0]


def test_sycl_scan(compare, sycl, dtype):
    x = small_numbers(np, CPU_SIZE, dtype)
    on_device, out, expected = dpl.asarray(x, sycl), dpl.zeros(x.size, dtype, sycl), np.zeros_like(x)

    ours = Wall(lambda: dpl.inclusive_scan(sycl, on_device, out=out))
    compare(ours, {"np.cumsum": Wall(lambda: np.cumsum(x, dtype=dtype, out=expected))}, floor=2)

    assert np.array_equal(np.asarray(out), expected)
