"""A GPU's kernels, on the CPU device held to a GPU's limits."""

import itertools
import types

import numpy as np
import pytest
from samples import compose

import pydpl as dpl
from pydpl.policies.backends.sycl import gpu_queue, group_source
from pydpl.policies.backends.sycl.traits import Traits
from pydpl.policies.compiler.types import FLOAT32, FLOAT64, INT8, Tuple

LANES = 256
TILE = 7 * LANES
SIZES = (1, 2, 7, 8, 15, LANES - 1, LANES, LANES + 1, TILE - 1, TILE, TILE + 1, 3 * TILE, 3 * TILE + 1, 10 * TILE + 9)


@pytest.fixture
def gpu(sycl_gpu, monkeypatch):
    """With so few chunks that small inputs have several tiles in each. It refuses larger groups, as a GPU would."""
    native = sycl_gpu.queue

    def submit(kernel, arguments, items, group, events):
        assert group[0] <= LANES
        return native.submit_async(kernel, arguments, items, group, events)

    strict = types.SimpleNamespace(
        is_in_order=True, has_enable_profiling=False, submit_async=submit, submit_barrier=native.submit_barrier
    )
    monkeypatch.setattr(sycl_gpu._stream, "native", strict)
    monkeypatch.setattr(sycl_gpu._queue, "most_chunks", 3)
    return sycl_gpu


@pytest.fixture(autouse=True)
def _no_plans_across_tests(sycl_gpu, sycl_gpu32):
    """A plan remembers the settings that these tests change."""
    sycl_gpu._plans.clear(), sycl_gpu32._plans.clear()
    yield
    sycl_gpu._plans.clear(), sycl_gpu32._plans.clear()


def test_order_and_init_hold_around_every_boundary(gpu):
    init = np.uint32(5), np.uint32(7)
    scales, shifts = np.random.default_rng(0).integers(2**32, size=(2, SIZES[-1]), dtype=np.uint32) | np.uint32(1)
    with np.errstate(over="ignore"):
        plain = np.array(list(itertools.accumulate(zip(scales, shifts, strict=True), compose))).T
        seeded = np.array(list(itertools.accumulate(zip(scales, shifts, strict=True), compose, initial=init))).T

    for n in SIZES:
        x = scales[:n], shifts[:n]
        assert np.array_equal(dpl.inclusive_scan(gpu, x, compose), plain[:, :n]), n
        assert np.array_equal(dpl.inclusive_scan(gpu, x, compose, init=init), seeded[:, 1 : n + 1]), n
        assert np.array_equal(dpl.exclusive_scan(gpu, x, compose, init=init), seeded[:, :n]), n
        assert dpl.reduce(gpu, x, compose) == tuple(plain[:, n - 1]), n
        assert dpl.reduce(gpu, x, compose, init=init) == tuple(seeded[:, n]), n


def test_an_operator_that_commutes_takes_each_element_once(gpu):
    x = np.random.default_rng(0).integers(-(2**40), 2**40, SIZES[-1])

    for n in SIZES:
        in_place = dpl.asarray(x[:n], gpu)
        assert dpl.reduce(gpu, in_place, init=3) == x[:n].sum() + 3, n
        assert dpl.inclusive_scan(gpu, in_place, out=in_place).tolist() == x[:n].cumsum().tolist(), n


def join_spans(left, right):
    assert left[1] == right[0], "not neighbours"
    return left[0], right[1]


def test_an_operator_sees_only_neighbours_and_never_padding(gpu):
    for n in SIZES:
        spans = np.arange(1, n + 1), np.arange(2, n + 2)
        assert dpl.reduce(gpu, spans, join_spans) == (1, n + 1)
        assert np.array_equal(dpl.inclusive_scan(gpu, spans, join_spans), (np.ones(n), spans[1]))


def checked_positive(v):
    if v <= 0:
        raise KeyError("not positive")
    return v


def add_positives(left, right):
    assert min(left, right) > 0, "given what a failed lane left"
    return left + right


@pytest.mark.parametrize("position", [0, 8, TILE - 1, 2 * TILE + 300, 10 * TILE])
def test_a_failure_in_one_lane_is_raised_and_stops_the_operator(gpu, position):
    x = np.ones(10 * TILE + 1, np.int64)
    x[position] = 0

    for fold in (dpl.transform_reduce, dpl.transform_inclusive_scan):
        with pytest.raises(KeyError, match="not positive"):
            fold(gpu, x, checked_positive, add_positives)
    assert dpl.transform_reduce(gpu, x + 1, checked_positive, add_positives) == 2 * x.size - 1


def test_a_map_visits_each_element_once_when_lanes_take_several(gpu, monkeypatch):
    monkeypatch.setattr(gpu_queue, "_MOST_MAP_GROUPS", 2)
    for n in SIZES:
        x = np.arange(n + 1)
        dpl.for_each(gpu, x[:n], lambda v: v + 1)
        assert x.tolist() == [*range(1, n + 1), n]


def test_wide_tuples_fit_in_local_memory_and_in_the_arguments(gpu):
    x = np.random.default_rng(0).integers(1000, size=(48, 1000))

    assert np.array_equal(dpl.inclusive_scan(gpu, tuple(x)), x.cumsum(axis=1))


@pytest.mark.parametrize("field", [INT8, FLOAT32, FLOAT64])
@pytest.mark.parametrize(("most_lanes", "local_bytes"), [(256, 32 << 10), (1024, 128 << 10), (64, 16 << 10)])
def test_tiles_of_every_width_respect_the_limits(field, most_lanes, local_bytes):
    for fields in range(1, 257):
        lanes, run = group_source.tile_for(Tuple((field,) * fields), Traits(True, True, most_lanes, local_bytes))
        assert 2 <= lanes <= most_lanes
        assert run % 2 == 1
        assert lanes * (run + 1) * fields * field.dtype.itemsize < local_bytes


def test_a_tile_too_large_for_local_memory_does_not_build(gpu, monkeypatch, tmp_path):
    monkeypatch.setenv("PYDPL_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(gpu._queue, "kernels", {})
    monkeypatch.setattr(group_source, "tile_for", lambda value, traits: group_source.Tile(LANES, 15))

    with pytest.raises(dpl.CompileError, match="must fit in the device's local memory"):
        dpl.reduce(gpu, np.arange(10))


@pytest.mark.parametrize("most_chunks", [1, 4096])
@pytest.mark.parametrize("name", ["sycl_gpu", "sycl_gpu32"])
def test_float32_sums_are_accurate_and_repeat(request, monkeypatch, name, most_chunks):
    policy, n = request.getfixturevalue(name), 2**22 + 5
    monkeypatch.setattr(policy._queue, "most_chunks", most_chunks)
    # Beside the first, a whole tile of the others is too small for a float32 carry to notice.
    numbers = np.random.default_rng(0).random(n, np.float32) / 2048
    numbers[0] = 2**24
    x, exact = dpl.asarray(numbers, policy), numbers.cumsum(dtype=np.float64)

    scans, sums = [np.asarray(dpl.inclusive_scan(policy, x)) for _ in range(2)], {dpl.reduce(policy, x) for _ in "abc"}

    assert scans[0].tobytes() == scans[1].tobytes()
    assert np.max(np.abs(scans[0] / exact - 1)) < 1e-6
    assert list(sums) == [pytest.approx(exact[-1], rel=1e-6)]
