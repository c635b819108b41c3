"""Whole programs in wall time, last wait included, on the arrays of the library that they are compared with."""

import contextlib
import functools
import itertools
import operator

import numpy as np
import pytest

import pydpl as dpl

from . import programs
from .clocks import BackToBack, CupyWall, Kernels, SelfTimed, Wall
from .inputs import GPU_SIZE, small_numbers
from .programs import MODES, TOP

SMALL_SIZE = 1000
MOST_SECONDS_FOR_A_GPU_SCAN = {"blocking": 25e-6, "nowait": 15e-6}
MOST_SECONDS_FOR_A_HOST_CALL = 3.7e-6
MOST_SECONDS_ADDED_BY_NOWAIT = 10e-6


def modes_with_floors(*floors):
    return pytest.mark.parametrize(("mode", "floor"), list(zip(MODES, floors, strict=True)), ids=MODES)


def uniform(size, dtype="float32"):
    return np.random.default_rng(size).random(size, dtype)


def assert_same_solution(found, expected):
    assert np.linalg.norm(found - expected) <= 1e-9 * np.linalg.norm(expected)


def many_then_wait(call, wait):
    """A clock for the mean time of calls that do not wait, with one wait after the last."""

    def run():
        for _ in range(BackToBack.calls):
            last = call()
        return wait(last)

    class Mean(Wall):
        def measure(self):
            result, seconds = super().measure()
            return result, seconds / BackToBack.calls

    return Mean(run)


@pytest.fixture
def against_fastest(compare, libraries):
    """Time `theirs(library, x)` in each library, and the function `prepare(x)` on the array of the fastest.

    Returns our result, that library's, and its function that brings an array to the host.
    """

    def run(numbers, prepare, theirs, *, floor, without=()):
        arrays = {name: library.put(numbers) for name, library in libraries.items() if name not in without}
        peers = {name: CupyWall(functools.partial(theirs, libraries[name], x)) for name, x in arrays.items()}
        for peer in [*peers.values()] * 4:
            peer()
        fastest, *_ = ranked = sorted(peers, key=lambda name: peers[name].best)
        ours = CupyWall(prepare(arrays[fastest]))
        compare(ours, {name: peers[name] for name in ranked}, floor=floor)
        return ours.result, peers[fastest].result, libraries[fastest].get

    return run


GRADIENT_FLOORS = {256: (1.5, 2, 6), 2048: (1.3, 1.3, 1.5)}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("side", GRADIENT_FLOORS)
def test_gpu_conjugate_gradients(compare, cupy, side, mode):
    sparse = pytest.importorskip("cupyx.scipy.sparse")
    csr, b = tuple(map(cupy.asarray, programs.poisson_csr(side))), cupy.asarray(uniform(side**2, "float64"))
    matrix = sparse.csr_matrix(csr, shape=(side**2, side**2))

    ours = CupyWall(programs.conjugate_gradients(mode, dpl.auto, cupy, csr, b))
    theirs = CupyWall(lambda: programs.peer_conjugate_gradients(cupy, matrix.dot, b))
    compare(ours, {"CuPy": theirs}, floor=GRADIENT_FLOORS[side][MODES.index(mode)], rounds=10)

    assert_same_solution(ours.result.get(), theirs.result.get())


@modes_with_floors(0.8, 1.2, 3)
def test_gpu_maps_and_scans(compare, torch, mode, floor):
    x = torch.arange(10**4, device="cuda")

    ours = CupyWall(programs.maps_and_scans(mode, dpl.auto, x))
    theirs = CupyWall(lambda: programs.peer_maps_and_scans(x))
    compare(ours, {"PyTorch": theirs}, floor=floor, rounds=50)

    assert torch.equal(ours.result, theirs.result)


@modes_with_floors(1, 1.5, 3)
def test_gpu_filter_sort_slice_sum(against_fastest, mode, floor):
    found, expected, _ = against_fastest(
        uniform(10**4),
        lambda x: programs.sums_of_smallest(mode, dpl.auto, x),
        lambda library, x: programs.peer_sums_of_smallest(library.sort, x),
        floor=floor,
        without=["JAX"],  # It compiles for each length.
    )

    assert found == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("size", [10**3, 10**5, 10**7])
def test_gpu_sorted(against_fastest, size):
    found, expected, get = against_fastest(
        uniform(size), lambda x: lambda: dpl.sorted(dpl.auto, x), lambda library, x: library.sort(x), floor=1
    )

    assert np.array_equal(get(found), get(expected))


@pytest.mark.parametrize("size", [10**5, 5 * 10**7])
def test_gpu_argsort(against_fastest, size):
    found, expected, get = against_fastest(
        uniform(size), lambda x: lambda: dpl.argsort(dpl.auto, x), lambda library, x: library.argsort(x), floor=1
    )

    assert np.array_equal(get(found), get(expected))


@pytest.mark.parametrize("size", [10**6, 10**8])
def test_gpu_top_k(against_fastest, size):
    numbers = uniform(size)

    (values, indices), (expected, _), get = against_fastest(
        numbers, lambda x: lambda: dpl.top_k(dpl.auto, x, TOP), lambda library, x: library.top_k(x, TOP), floor=1
    )

    # The peers break ties in their own ways, so their indices may differ.
    assert np.array_equal(get(values), get(expected))
    assert np.array_equal(numbers[get(indices)], get(expected))


@pytest.mark.parametrize("mode", MOST_SECONDS_FOR_A_GPU_SCAN)
def test_gpu_one_small_scan(compare, torch, mode):
    x = torch.as_tensor(small_numbers(np, SMALL_SIZE, "int64"), device="cuda")
    auto, later, synchronize = dpl.auto, dpl.auto.nowait, torch.cuda.current_stream().synchronize

    def finished(tensor):
        synchronize()
        return tensor

    if mode == "blocking":
        ours, theirs = BackToBack(lambda: dpl.inclusive_scan(auto, x)), BackToBack(lambda: finished(x.cumsum(0)))
    else:
        ours = many_then_wait(lambda: dpl.inclusive_scan(later, x), lambda future: future.result())
        theirs = many_then_wait(lambda: x.cumsum(0), finished)
    limit = SelfTimed(lambda: MOST_SECONDS_FOR_A_GPU_SCAN[mode])
    compare(ours, {"the limit": limit, "PyTorch": theirs}, floor=1, rounds=30)

    assert torch.equal(ours.result, theirs.result)


LARGE_CALLS = {
    "scan": (lambda x: dpl.inclusive_scan(dpl.auto, x, dtype="int32"), lambda cupy, x: cupy.cumsum(x, dtype="int32")),
    "reduce": (lambda x: dpl.reduce(dpl.auto, x, dtype="int32"), lambda cupy, x: x.sum().astype("int32")),
    "copy_if": (lambda x: dpl.copy_if(dpl.auto, x, lambda v: v > 0), lambda cupy, x: x[x > 0]),
    "sort": (lambda x: dpl.sorted(dpl.auto, x), lambda cupy, x: cupy.sort(x)),
}


@pytest.mark.parametrize("name", LARGE_CALLS)
def test_gpu_wall_time_against_device_time(compare, cupy, name):
    call, oracle = LARGE_CALLS[name]
    if name == "sort":  # Few distinct keys would spare it most of its passes.
        x = cupy.random.RandomState(0).randint(-(2**30), 2**30, GPU_SIZE, dtype="int32")
    else:
        x = small_numbers(cupy, GPU_SIZE, "int32")
    cupy.cuda.Device().synchronize()

    ours = Wall(lambda: call(x))
    compare(ours, {"our kernels": Kernels(ours.work)}, floor=1 / 1.05, rounds=10)

    assert cupy.array_equal(cupy.asarray(ours.result), oracle(cupy, x))


@pytest.mark.parametrize("side", [64, 1024])
def test_cpu_recorded_conjugate_gradients(compare, side):
    sparse, solvers = pytest.importorskip("scipy.sparse"), pytest.importorskip("scipy.sparse.linalg")
    csr, b = programs.poisson_csr(side), uniform(side**2, "float64")
    matrix = sparse.csr_array(csr)

    ours = Wall(programs.conjugate_gradients("recorded", dpl.par, np, csr, b))
    theirs = Wall(lambda: solvers.cg(matrix, b, rtol=0, maxiter=programs.GRADIENT_STEPS)[0])
    compare(ours, {"SciPy": theirs}, floor=1.5, rounds=30 if side == 64 else 5)

    assert_same_solution(ours.result, theirs.result)


@pytest.mark.parametrize("side", [64, 1024])
def test_sycl_recorded_conjugate_gradients(compare, sycl, side):
    dpnp = pytest.importorskip("dpnp")
    put = functools.partial(dpnp.asarray, device=sycl.device.id)
    csr, b = tuple(map(put, programs.poisson_csr(side))), put(uniform(side**2, "float64"))
    # dpnp has no sparse matrices. One neighbour at a time is nearly twice as fast there as a sum along an axis.
    weights, columns = ([put(column.copy()) for column in each.T] for each in programs.poisson_rows(side))

    def multiply(d):
        return functools.reduce(operator.iadd, (w * dpnp.take(d, j) for w, j in zip(weights, columns, strict=True)))

    def in_dpnp():
        x = programs.peer_conjugate_gradients(dpnp, multiply, b)
        x.sycl_queue.wait()
        return x

    ours, theirs = Wall(programs.conjugate_gradients("recorded", sycl, dpnp, csr, b)), Wall(in_dpnp)
    compare(ours, {"dpnp": theirs}, floor=3, rounds=10 if side == 64 else 3)

    assert_same_solution(dpnp.asnumpy(ours.result), dpnp.asnumpy(theirs.result))


@contextlib.contextmanager
def held_host_queue():
    """Yield a `nowait` policy whose calls stay pending until the block ends, and then wait for them."""
    policy, flag = dpl.device_policy("host").nowait, np.zeros(1, np.int32)

    def spin(i):
        while dpl.atomic.fetch_add(flag, 0, 0) == 0:
            pass

    dpl.for_each(policy, range(1), spin)
    try:
        yield policy
    finally:
        flag[0] = 1
        policy.wait()


def add(a, b):
    return a + b


@pytest.mark.parametrize("case", ["one_length", "changing_lengths", "view", "futures_pending"])
def test_cpu_warm_call(compare, case):
    numbers = small_numbers(np, 2 * SMALL_SIZE, "int64")
    sums = np.empty_like(numbers)
    lengths = range(SMALL_SIZE // 2, SMALL_SIZE * 3 // 2) if case == "changing_lengths" else [SMALL_SIZE]
    wrap = (lambda x: dpl.views.transform(x, lambda v: v)) if case == "view" else (lambda x: x)
    # Shuffled, so that the best round is not merely the one with the shortest arrays.
    operands = itertools.cycle([(wrap(numbers[:n]), sums[:n]) for n in np.random.default_rng(0).permutation(lengths)])

    def scan():
        x, out = next(operands)
        return dpl.inclusive_scan(dpl.par, x, add, out=out)

    ours, limit = BackToBack(scan), SelfTimed(lambda: MOST_SECONDS_FOR_A_HOST_CALL)
    # The limit is in seconds, so NumPy's time is there to show how fast this machine is.
    yardstick = BackToBack(functools.partial(np.cumsum, numbers[:SMALL_SIZE], out=np.empty(SMALL_SIZE, np.int64)))
    with contextlib.ExitStack() as stack:
        if case == "futures_pending":
            other = stack.enter_context(held_host_queue())
            for _ in range(100):
                dpl.inclusive_scan(other, numbers.copy(), add)
        compare(ours, {"the limit": limit, "np.cumsum": yardstick}, floor=1, rounds=50)

    assert np.array_equal(ours.result, numbers[: len(ours.result)].cumsum())


def test_cpu_what_nowait_adds(compare):
    x, later = small_numbers(np, SMALL_SIZE, "int64"), dpl.par.nowait
    blocking = BackToBack(lambda: dpl.inclusive_scan(dpl.par, x, add))

    ours = many_then_wait(lambda: dpl.inclusive_scan(later, x, add), lambda future: future.result())
    limit = SelfTimed(lambda: blocking.measure()[1] + MOST_SECONDS_ADDED_BY_NOWAIT)
    compare(ours, {"blocking + 10 µs": limit, "blocking": blocking}, floor=1, rounds=30)

    assert np.array_equal(ours.result, x.cumsum())


def test_cpu_draining_ten_times_the_futures(compare):
    rows = small_numbers(np, 4000 * 16, "int64").reshape(-1, 16)

    def drain(rows):
        with held_host_queue() as policy:
            futures = [dpl.inclusive_scan(policy, row, add) for row in rows]
        return [future.result() for future in futures]

    ours, in_tenths = Wall(lambda: drain(rows)), Wall(lambda: [drain(part) for part in np.split(rows, 10)])
    compare(ours, {"ten times a tenth": in_tenths}, floor=0.8, rounds=3)

    assert np.array_equal(ours.result, rows.cumsum(axis=1))
