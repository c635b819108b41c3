"""Folds, scans, sorts and ranks along an axis, in wall time, over shapes from wide to tall."""

import math

import numpy as np
import pytest

import pydpl as dpl
from pydpl import views
from pydpl.policies.support.settings import thread_count

from ..clocks import CupyWall, Wall
from ..peers import gpu_libraries

MATRICES = [(16, 4_000_000), (250, 256_000), (1001, 50_257), (8000, 8000), (256_000, 250), (4_000_000, 16)]
CUBES = [(16, 250_000, 16), (400, 400, 400), (4000, 16, 1000), (250_000, 16, 16), (8, 4096, 2048), (1, 20_000_000, 3)]
LINES = [*((shape, axis) for shape in MATRICES for axis in (0, 1)), *((shape, 1) for shape in CUBES)]
RECURRENCES = [((1, 65536, 64), 1), ((8, 4096, 2048), 1), ((8, 2048, 4096), 2), ((256, 65536), 1)]
VOCABULARY, TOP = 128_000, 50


def named(value):
    return "x".join(map(str, value)) if isinstance(value, tuple) else None


def recurrence(first, then):
    return first[0] * then[0], first[1] * then[0] + then[1]


def both_exponents(left, right):
    """Of (greatest, sum of exponentials relative to that)."""
    top = max(left[0], right[0])
    return top, left[1] * math.exp(left[0] - top) + right[1] * math.exp(right[0] - top)


@pytest.fixture
def host_torch():
    module = pytest.importorskip("torch")
    module.set_num_threads(thread_count())
    return module


@pytest.mark.parametrize(("shape", "axis"), LINES, ids=named)
def test_gpu_sum_along_an_axis(compare, cupy, torch, shape, axis):
    x = torch.rand(shape, device="cuda")
    same = cupy.asarray(x)
    peers = {"PyTorch": CupyWall(lambda: x.sum(axis)), "CuPy": CupyWall(lambda: same.sum(axis))}
    for peer in [*peers.values()] * 3:
        peer()
    fastest = min(peers, key=lambda name: peers[name].best)

    ours = Wall(lambda: dpl.reduce(dpl.auto, x if fastest == "PyTorch" else same, axis=axis))
    compare(ours, {fastest: peers[fastest]}, floor=1)

    assert torch.allclose(torch.as_tensor(ours.result, device="cuda"), x.double().sum(axis).float())


@pytest.mark.parametrize(("shape", "axis"), LINES, ids=named)
def test_gpu_scan_along_an_axis(compare, torch, shape, axis):
    x = torch.randint(100, shape, device="cuda", dtype=torch.int32)
    out = torch.empty_like(x)

    ours = Wall(lambda: dpl.inclusive_scan(dpl.auto, x, axis=axis, out=out))
    compare(ours, {"copy": CupyWall(x.clone)})

    assert torch.equal(out.select(axis, -1), x.sum(axis).int())


@pytest.mark.parametrize("length", [16, 100, 256, 2000, 10_000, VOCABULARY, 1_000_000])
def test_gpu_sort_of_rows(compare, torch, length):
    x = torch.randn(256 * VOCABULARY // length, length, device="cuda")

    ours, theirs = Wall(lambda: dpl.sorted(dpl.auto, x, axis=1)), CupyWall(lambda: x.sort(1).values)
    compare(ours, {"PyTorch": theirs}, floor=1, rounds=5)

    assert torch.equal(ours.result, theirs.result)


@pytest.mark.parametrize(
    ("rows", "length", "k"), [(256, VOCABULARY, TOP), (8, VOCABULARY, TOP), (32_000, 1024, 8), (500_000, 64, 2)]
)
def test_gpu_top_k_of_rows(compare, torch, rows, length, k):
    x = torch.randn(rows, length, device="cuda")

    ours, theirs = Wall(lambda: dpl.top_k(dpl.auto, x, k, axis=1)), CupyWall(lambda: x.topk(k))
    compare(ours, {"PyTorch": theirs}, floor=1)

    assert torch.equal(ours.result[0], theirs.result.values)


@pytest.mark.parametrize("reverse", [False, True], ids=["forward", "reverse"])
@pytest.mark.parametrize(("shape", "axis"), RECURRENCES, ids=named)
def test_gpu_recurrence_along_an_axis(compare, cupy, shape, axis, reverse):
    if "JAX" not in gpu_libraries.installed():
        pytest.skip("JAX cannot use the GPU")
    import jax

    steps = tuple(cupy.random.random(shape, "float32") for _ in range(2))
    scan = jax.jit(lambda pairs: jax.lax.associative_scan(recurrence, pairs, reverse, axis))
    same = tuple(map(jax.dlpack.from_dlpack, steps))

    ours = Wall(lambda: dpl.inclusive_scan(dpl.auto, steps, recurrence, axis=axis, reverse=reverse))
    theirs = Wall(lambda: jax.block_until_ready(scan(same)))
    copy = CupyWall(lambda: [each.copy() for each in steps])
    compare(ours, {"JAX": theirs, "copy": copy}, floor=2)

    assert cupy.allclose(ours.result[1], cupy.from_dlpack(theirs.result[1]), rtol=1e-4)


def affine_in_the_plane(first, then):
    """Of a 2 x 2 matrix and a vector."""
    (a, b, c, d, x, y), (e, f, g, h, u, v) = first, then
    return e * a + f * c, e * b + f * d, g * a + h * c, g * b + h * d, e * x + f * y + u, g * x + h * y + v


@pytest.mark.parametrize(("shape", "axis"), RECURRENCES[1:3], ids=named)
def test_gpu_recurrence_of_six_floats(compare, cupy, shape, axis):
    steps = tuple(cupy.random.random(shape, "float32") / 2 for _ in range(6))

    ours = Wall(lambda: dpl.inclusive_scan(dpl.auto, steps, affine_in_the_plane, axis=axis, reverse=True))
    compare(ours, {"copy": CupyWall(lambda: [each.copy() for each in steps])}, floor=0.6)

    expected = affine_in_the_plane([each.take(1, axis) for each in ours.result], [each.take(0, axis) for each in steps])
    assert cupy.allclose(ours.result[5].take(0, axis), expected[5], rtol=1e-4)


@pytest.mark.parametrize("shape", [(256, VOCABULARY), (8192, 8192), (500_000, 128)], ids=named)
def test_gpu_log_sum_exp_of_rows(compare, torch, shape):
    x = torch.randn(shape, device="cuda")

    def log_sum_exp():
        found = x.new_empty(len(x))
        out = views.transform_output(found, lambda top, total: top + math.log(total))
        dpl.transform_reduce(dpl.auto, x, lambda v: (v, np.float32(1)), both_exponents, axis=1, out=out)
        return found

    ours, theirs = Wall(log_sum_exp), CupyWall(lambda: x.logsumexp(1))
    compare(ours, {"PyTorch": theirs}, floor=2)

    assert torch.allclose(ours.result, theirs.result)


@pytest.mark.parametrize("shape", [(256, VOCABULARY), (32_000, 1000)], ids=named)
def test_cpu_softmax_of_rows(compare, host_torch, shape):
    x = host_torch.randn(shape)

    def softmax():
        top = dpl.reduce(dpl.par, x, max, axis=1, keepdims=True)
        total = dpl.transform_reduce(
            dpl.par, views.broadcast(x, top), lambda v, m: math.exp(v - m), axis=1, keepdims=True
        )
        return dpl.transform(dpl.par, views.broadcast(x, top, total), lambda v, m, s: math.exp(v - m) / s)

    ours, theirs = Wall(softmax), Wall(lambda: x.softmax(1))
    compare(ours, {"PyTorch": theirs}, floor=0.7, rounds=7)

    assert host_torch.allclose(ours.result, theirs.result, rtol=1e-4)


@pytest.mark.parametrize("shape", [(256, VOCABULARY), (32_000, 1000)], ids=named)
def test_cpu_top_k_of_rows(compare, host_torch, shape):
    x = host_torch.randn(shape)

    ours, theirs = Wall(lambda: dpl.top_k(dpl.par, x, TOP, axis=1)), Wall(lambda: x.topk(TOP))
    compare(ours, {"PyTorch": theirs}, floor=1, rounds=7)

    assert host_torch.equal(ours.result[0], theirs.result.values)


@pytest.mark.parametrize("shape", [(8, 4096, 2048), (1, 65536, 64), (256, 1024, 64)], ids=named)
def test_cpu_recurrence_along_a_middle_axis(compare, shape):
    numba = pytest.importorskip("numba")
    a, b = (np.random.default_rng(seed).random(shape, "float32") for seed in range(2))
    found, expected = np.empty_like(b), np.empty_like(b)

    @numba.njit(parallel=True)
    def loop(a, b, h):
        for batch in numba.prange(len(h)):
            h[batch, 0] = b[batch, 0]
            for t in range(1, h.shape[1]):
                for k in range(h.shape[2]):
                    h[batch, t, k] = a[batch, t, k] * h[batch, t - 1, k] + b[batch, t, k]

    ours = Wall(lambda: dpl.inclusive_scan(dpl.par, (a, b), recurrence, axis=1, out=(views.discard(a.size), found)))
    compare(ours, {"Numba": Wall(lambda: loop(a, b, expected))}, floor=1, rounds=7)

    np.testing.assert_allclose(found[:, -1], expected[:, -1], rtol=1e-4)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("shape", [(4, 4_000_000), (4000, 4000), (1_000_000, 16)], ids=named)
@pytest.mark.parametrize("fold", [dpl.reduce, dpl.inclusive_scan], ids=["sum", "scan"])
def test_cpu_folds_along_an_axis(compare, fold, shape, axis):
    x = np.random.default_rng(0).random(shape, "float32")
    theirs = np.sum if fold is dpl.reduce else np.cumsum
    out = theirs(x, axis, "f8").astype("f4")
    expected, flat = out.copy(), np.empty(x.size, "f4") if fold is dpl.inclusive_scan else None

    ours = Wall(lambda: fold(dpl.par, x, axis=axis, out=out))
    compare(ours, {"no axis": Wall(lambda: fold(dpl.par, x, out=flat))}, rounds=7)

    assert np.allclose(out, expected, rtol=1e-5)
