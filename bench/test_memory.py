"""The working memory of a reduce, and then a scan in place, on contiguous data: under 1% of the input."""

import numpy as np
import pytest

import pydpl as dpl

from .footprint import pool_peak, resident_growth
from .inputs import CPU_SIZE, GPU_SIZE, small_numbers


def _reduce_and_scan(policy, x):
    total = dpl.reduce(policy, x)
    dpl.inclusive_scan(policy, x, out=x)
    return total


@pytest.mark.parametrize("where", ["cpu", "sycl"])
def test_extra_memory(request, limit_memory, where):
    policy = dpl.par_unseq if where == "cpu" else request.getfixturevalue(where)
    numbers = small_numbers(np, CPU_SIZE, "float32")
    expected, x = np.cumsum(numbers), dpl.asarray(numbers, policy)
    # Compiling and starting threads cost the same at any size.
    _reduce_and_scan(policy, dpl.zeros(CPU_SIZE // 64, "float32", policy))

    limit_memory(resident_growth(lambda: _reduce_and_scan(policy, x)), most=numbers.nbytes // 100)

    assert np.array_equal(np.asarray(x), expected)


def test_gpu_extra_memory(limit_memory, gpu, cupy):
    x = small_numbers(cupy, GPU_SIZE, "float32")
    expected = cupy.cumsum(x)

    limit_memory(pool_peak(gpu, lambda: _reduce_and_scan(gpu, x)), most=x.nbytes // 100)

    assert cupy.array_equal(x, expected)
