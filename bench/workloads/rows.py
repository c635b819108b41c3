"""Functions of rows and small arrays."""

import operator

import numpy as np
import pytest

import pydpl as dpl
from pydpl import views

from ..clocks import CupyWall, Wall

POINTS, CENTRES = 10**6, 32


def nearest_centres(policy, points, centres):
    return dpl.transform(policy, views.rows(points), lambda v: np.argmin([((v - c) ** 2).sum() for c in centres]))


def points_and_centres(dimensions, dtype):
    rng = np.random.default_rng(0)
    return rng.random((POINTS, dimensions), dtype), rng.random((CENTRES, dimensions), dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("dimensions", [8, 64])
def test_cpu_nearest_centre(compare, dimensions, dtype):
    numba = pytest.importorskip("numba")
    points, centres = points_and_centres(dimensions, dtype)

    @numba.njit(parallel=True)
    def in_numba(points, centres):
        nearest = np.empty(len(points), np.int64)
        for i in numba.prange(len(points)):
            least = np.inf
            for k in range(len(centres)):
                distance = points.dtype.type(0)
                for j in range(points.shape[1]):
                    distance += (points[i, j] - centres[k, j]) ** 2
                if distance < least:
                    least, nearest[i] = distance, k
        return nearest

    ours, theirs = Wall(lambda: nearest_centres(dpl.par, points, centres)), Wall(lambda: in_numba(points, centres))
    compare(ours, {"Numba": theirs}, floor=1, rounds=3)

    assert np.mean(ours.result == theirs.result) > 0.9999


@pytest.mark.parametrize("dimensions", [8, 64])
def test_gpu_nearest_centre(compare, torch, dimensions):
    points, centres = (torch.as_tensor(each, device="cuda") for each in points_and_centres(dimensions, "float32"))

    ours = CupyWall(lambda: nearest_centres(dpl.auto, points, centres))
    theirs = CupyWall(lambda: torch.cdist(points, centres).argmin(1))
    compare(ours, {"PyTorch": theirs})

    assert (ours.result == theirs.result).float().mean() > 0.999


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_gpu_scan_of_matrix_products(compare, cupy, libraries, dtype):
    jax = pytest.importorskip("jax")
    matrices = np.random.default_rng(0).random((10**6, 3, 3), dtype)
    matrices /= matrices.sum(-1, keepdims=True)
    on_gpu = cupy.asarray(matrices)
    with jax.enable_x64(True), jax.default_matmul_precision("highest"):
        for_jax, scan = jax.device_put(matrices), jax.jit(lambda x: jax.lax.associative_scan(operator.matmul, x))

        ours = CupyWall(lambda: dpl.inclusive_scan(dpl.auto, views.rows(on_gpu, 2), operator.matmul))
        theirs = CupyWall(lambda: scan(for_jax).block_until_ready())
        compare(ours, {"JAX": theirs}, floor=4)

    assert np.allclose(ours.result[:1000].get(), theirs.result[:1000], atol=1e-4)
