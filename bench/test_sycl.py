"""The SYCL CPU device, with the data already there, against dpnp on that device."""

import numpy as np
import pytest

import pydpl as dpl

from .clocks import Wall
from .inputs import CPU_SIZE, DTYPES, small_numbers

pytestmark = pytest.mark.parametrize("dtype", DTYPES)
# dpnp takes a second or more for some of these.
ROUNDS = 7


@pytest.fixture
def dpnp(sycl):
    return pytest.importorskip("dpnp")


@pytest.fixture
def numbers(dtype):
    return small_numbers(np, CPU_SIZE, dtype)


@pytest.fixture
def theirs(dpnp, sycl, numbers):
    return dpnp.asarray(numbers, device=sycl.device.id)


def finished(array):
    """dpnp's calls return before their kernels end."""
    array.sycl_queue.wait()
    return array


def test_sycl_scan(compare, sycl, dpnp, numbers, theirs, dtype):
    x, out = dpl.asarray(numbers, sycl), dpl.zeros(CPU_SIZE, dtype, sycl)
    their_out, expected = dpnp.zeros_like(theirs), np.zeros_like(numbers)

    peers = {
        "dpnp": Wall(lambda: finished(dpnp.cumsum(theirs, dtype=dtype, out=their_out))),
        "np.cumsum": Wall(lambda: np.cumsum(numbers, dtype=dtype, out=expected)),
    }
    compare(Wall(lambda: dpl.inclusive_scan(sycl, x, out=out)), peers, floor=5, rounds=ROUNDS)

    assert np.array_equal(np.asarray(out), expected)
    assert np.array_equal(dpnp.asnumpy(their_out), expected)


def test_sycl_reduce(compare, sycl, dpnp, numbers, theirs, dtype):
    x = dpl.asarray(numbers, sycl)

    ours, peer = Wall(lambda: dpl.reduce(sycl, x, dtype=dtype)), Wall(lambda: finished(dpnp.sum(theirs, dtype=dtype)))
    compare(ours, {"dpnp": peer}, floor=3)

    assert ours.result == peer.result.item() == numbers.sum(dtype=np.float64)


def test_sycl_copy_if(compare, sycl, dpnp, dtype):
    numbers = np.random.default_rng(0).integers(1000, size=CPU_SIZE, dtype=np.int32).astype(dtype, copy=False)
    x, out = dpl.asarray(numbers, sycl), dpl.zeros(CPU_SIZE, dtype, sycl)
    theirs = dpnp.asarray(numbers, device=sycl.device.id)

    ours = Wall(lambda: dpl.copy_if(sycl, x, lambda v: v < 500, out=out))
    peer = Wall(lambda: finished(theirs[theirs < 500]))
    compare(ours, {"dpnp": peer}, floor=5, rounds=ROUNDS)

    expected = numbers[numbers < 500]
    assert np.array_equal(np.asarray(ours.result), expected)
    assert np.array_equal(dpnp.asnumpy(peer.result), expected)
