"""Stencils, transposes and broadcasts, in wall time."""

import math
import time

import numpy as np
import pytest

import pydpl as dpl
from pydpl import views
from pydpl.policies.support.settings import thread_count

from ..clocks import CupyWall, Wall

RATE = np.float32(0.125)
HEAT_STEPS = 20


def five_points(w):
    return w[0, 0] + RATE * (w[-1, 0] + w[1, 0] + w[0, -1] + w[0, 1] - 4 * w[0, 0])


def seven_points(w):
    around = w[-1, 0, 0] + w[1, 0, 0] + w[0, -1, 0] + w[0, 1, 0] + w[0, 0, -1] + w[0, 0, 1]
    return w[0, 0, 0] + RATE * (around - 6 * w[0, 0, 0])


POINTS = {2: five_points, 3: seven_points}


class Shifted:
    """A window whose cells are whole arrays, so that a stencil's function is its own oracle."""

    def __init__(self, padded):
        self.padded = padded

    def __getitem__(self, offsets):
        pairs = zip(offsets, self.padded.shape, strict=True)
        return self.padded[tuple(slice(1 + offset, extent - 1 + offset) for offset, extent in pairs)]


def against_a_copy(compare, cupy, work, x, floor):
    copy = cupy.empty_like(x)
    compare(Wall(work), {"copy": CupyWall(lambda: cupy.copyto(copy, x))}, floor=floor)


@pytest.mark.parametrize("boundary", [None, "edge", "wrap", 0])
@pytest.mark.parametrize("shape", [(8192, 8192), (512, 512, 512)], ids=["5-point", "7-point"])
def test_gpu_stencil(compare, gpu, cupy, shape, boundary):
    u, f = cupy.random.random(shape, "float32"), POINTS[len(shape)]
    expected = f(Shifted(u if boundary is None else cupy.pad(u, 1, boundary or "constant")))
    out = cupy.empty_like(expected)

    against_a_copy(
        compare, cupy, lambda: dpl.transform(gpu, views.stencil(u, 1, boundary=boundary), f, out=out), u, 0.8
    )

    assert cupy.array_equal(out, expected)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_gpu_transpose(compare, gpu, cupy, dtype):
    x = cupy.random.random((8192, 8192)).astype(dtype)
    out, turned = cupy.empty_like(x), x.T

    against_a_copy(compare, cupy, lambda: dpl.copy(gpu, turned, out=out), x, 0.85 if dtype == "float32" else None)

    assert cupy.array_equal(out, turned)


@pytest.mark.parametrize("shape", [(16, 4_000_000), (8192, 8192), (4_000_000, 16)], ids=str)
@pytest.mark.parametrize("axis", [0, 1])
def test_gpu_broadcast(compare, gpu, cupy, shape, axis):
    x = cupy.random.random(shape, "float32")
    mean, out, expected = x.mean(axis, keepdims=True), cupy.empty_like(x), cupy.empty_like(x)

    ours = Wall(lambda: dpl.transform(gpu, views.broadcast(x, mean), lambda v, m: v - m, out=out))
    compare(ours, {"CuPy": CupyWall(lambda: cupy.subtract(x, mean, out=expected))}, floor=1)

    assert cupy.array_equal(out, expected)


class AfterRest(Wall):
    """Numba's OpenMP threads spin for milliseconds after a loop, on the cores that the other side needs."""

    def measure(self):
        time.sleep(0.05)
        return super().measure()


def numba_step(rank):
    numba = pytest.importorskip("numba")
    four, six = np.float32(4), np.float32(6)

    def plane(u, v):
        for i in numba.prange(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                v[i, j] = u[i, j] + RATE * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - four * u[i, j])

    def box(u, v):
        for i in numba.prange(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                for k in range(1, u.shape[2] - 1):
                    around = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
                    v[i, j, k] = u[i, j, k] + RATE * (around + u[i, j, k - 1] + u[i, j, k + 1] - six * u[i, j, k])

    return numba.njit(parallel=True)(plane if rank == 2 else box)


@pytest.mark.parametrize("shape", [(1024, 1024), (4096, 4096), (128, 128, 128), (256, 256, 256)], ids=str)
def test_cpu_heat_equation(compare, shape):
    """The outermost cells keep their temperature."""
    start, inside = np.random.default_rng(0).random(shape, np.float32), (slice(1, -1),) * len(shape)

    def steps_of(step):
        grids = start.copy(), start.copy()

        def run():
            for number in range(HEAT_STEPS):
                step(grids[number % 2], grids[1 - number % 2])
            return grids[0]

        return AfterRest(run)

    ours = steps_of(lambda u, v: dpl.transform(dpl.par, views.stencil(u, 1), POINTS[len(shape)], out=v[inside]))
    theirs = steps_of(numba_step(len(shape)))
    compare(ours, {"Numba": theirs}, floor=1, rounds=7)

    assert np.array_equal(ours.result, theirs.result)


def test_cpu_transpose(compare):
    x = np.random.default_rng(0).random((4096, 4096), np.float32)
    out, expected = np.zeros_like(x), np.zeros_like(x)

    compare(Wall(lambda: dpl.copy(dpl.par, x.T, out=out)), {"NumPy": Wall(lambda: np.copyto(expected, x.T))}, rounds=5)

    assert np.array_equal(out, expected)


def costly(seed):
    x = 0.5 + seed * 1e-4
    for _ in range(100_000):
        x = math.sqrt(x * x + 1e-3) * 0.999
    return x


@pytest.mark.parametrize("size", [64, 200, 512])
def test_cpu_reduce_of_few_costly_elements(compare, size):
    ours, alone = (
        Wall(lambda policy=policy: dpl.transform_reduce(policy, views.iota(size), costly))
        for policy in (dpl.par, dpl.par.with_threads(1))
    )
    compare(ours, {"one thread": alone}, floor=0.8 * thread_count(), rounds=7)

    assert ours.result == alone.result
