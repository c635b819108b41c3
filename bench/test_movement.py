"""Host data streamed through a device, and queues that work at the same time."""

import numpy as np
import pytest

import pydpl as dpl

from .clocks import CupyWall, Wall
from .footprint import pool_peak
from .inputs import GPU_SIZE, small_numbers


def test_gpu_scan_of_numpy_arrays(compare, limit_memory, gpu, cupy):
    x = small_numbers(cupy, GPU_SIZE, "float32").get()
    out, expected = np.zeros_like(x), np.zeros_like(x)

    ours = Wall(lambda: dpl.inclusive_scan(gpu, x, out=out))
    compare(ours, {"CuPy": CupyWall(lambda: cupy.asarray(x).cumsum().get(out=expected))}, floor=3, rounds=5)
    limit_memory(pool_peak(gpu, ours.work), most=256 << 20)

    assert np.array_equal(out, expected)


@pytest.mark.parametrize("where", ["gpu", "sycl"])
def test_two_nowait_queues(request, compare, where):
    """Each kernel is one long work-item, which leaves the device room for the other."""
    device = request.getfixturevalue(where).device
    first, second = dpl.device_policy(device), dpl.device_policy(device)
    steps = 2_000_000 if device.kind == "gpu" else 30_000_000
    seeds = [dpl.asarray(np.array([seed]), first) for seed in (1, 2)]

    def stir(value):
        for _ in range(steps):
            value = (value * 1664525) ^ (value >> 7)
        return value

    def run_on(*policies):
        futures = [dpl.transform(policy.nowait, seed, stir) for policy, seed in zip(policies, seeds, strict=True)]
        return [future.result() for future in futures]

    ours, in_turn = Wall(lambda: run_on(first, second)), Wall(lambda: run_on(first, first))
    compare(ours, {"one queue": in_turn}, floor=1.5, rounds=7)

    assert [each.tolist() for each in ours.result] == [each.tolist() for each in in_turn.result]
