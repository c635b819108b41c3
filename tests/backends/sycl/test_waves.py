"""A SYCL CPU device scans in waves."""

import itertools

import numpy as np
import pytest
from samples import compose

import pydpl as dpl
from pydpl.policies.backends.sycl import cpu_queue
from pydpl.policies.primitives.waves import PIECE

CHUNK = 2 * PIECE
WIDTH = 3


@pytest.fixture
def small_chunks(sycl):
    """A function that gives a policy on which a few hundred elements make several waves."""

    def make(*, width=WIDTH):
        queue = dpl.device_policy(sycl.device)._queue
        queue.smallest_chunk, queue.wave_width, queue.kernels, queue.plans = CHUNK, width, {}, {}
        return dpl.Policy(queue)

    return make


def test_order_and_init_hold_around_every_boundary(small_chunks):
    policy, init = small_chunks(), (np.uint32(5), np.uint32(7))
    edges = [1, PIECE, *range(CHUNK, (3 * WIDTH + 2) * CHUNK, CHUNK)]
    scales, shifts = np.random.default_rng(0).integers(2**32, size=(2, edges[-1] + 1), dtype=np.uint32) | np.uint32(1)
    with np.errstate(over="ignore"):
        plain = np.array(list(itertools.accumulate(zip(scales, shifts, strict=True), compose))).T
        seeded = np.array(list(itertools.accumulate(zip(scales, shifts, strict=True), compose, initial=init))).T

    for n in (edge + step for edge in edges for step in (-1, 0, 1)):
        x = scales[:n], shifts[:n]
        assert np.array_equal(dpl.inclusive_scan(policy, x, compose), plain[:, :n]), n
        assert np.array_equal(dpl.exclusive_scan(policy, x, compose, init=init), seeded[:, :n]), n


def test_the_width_of_a_wave_changes_no_bit(small_chunks):
    x = np.random.default_rng(0).random(20 * CHUNK + 5)

    results = [dpl.inclusive_scan(small_chunks(width=width), x) for width in (2, 7, 64)]

    assert len({result.tobytes() for result in results}) == 1
    np.testing.assert_allclose(results[0], np.cumsum(x), rtol=1e-12)


@pytest.mark.parametrize("dtype", ["int8", "int32", "float32", "float64"])
def test_stores_go_past_the_cache_unless_the_output_is_also_read(small_chunks, monkeypatch, dtype):
    monkeypatch.setattr(cpu_queue, "_SMALLEST_PAST_CACHE", 1)
    policy, numbers = small_chunks(), (np.arange(10 * CHUNK + 3) % 7).astype(dtype)
    in_place, x, out = (dpl.asarray(numbers, policy) for _ in range(3))

    def went_past_cache():
        return any(key[0] == "PAST_CACHE" for key in policy._queue.kernels)

    dpl.inclusive_scan(policy, in_place, out=in_place)
    assert not went_past_cache()
    dpl.inclusive_scan(policy, x, out=out)
    assert went_past_cache()
    assert out.tolist() == in_place.tolist() == np.cumsum(numbers, dtype=dtype).tolist()
