"""Loops of which only the last round matters. With AVX-512, Intel's vectoriser gave the round after the last."""

import numpy as np
import pytest

import pydpl as dpl

# They leave every remainder by the vector's width. The last has several chunks.
SIZES = [*range(1, 20), 70, 300, 1000, 20_003]


@pytest.fixture(params=["sycl", "sycl_gpu"])
def policy(request):
    return request.getfixturevalue(request.param)


def later(_, second):
    return second


def scramble(v):
    """Its loop is unrolled so late that the loop around it, left with nothing to do, still reaches the vectoriser."""
    for j in range(3):
        v = (v * v + 1) ^ j
    return v


def last_scrambled(count):
    last = 0
    for i in range(count):
        last = scramble(i)
    return last


@pytest.mark.parametrize("dtype", [">u4", ">f8"])
def test_reduce_can_keep_the_last_element(policy, dtype):
    x = np.arange(1, SIZES[-1] + 1).astype(dtype)

    assert [dpl.reduce(policy, x[:n], later) for n in SIZES] == [x[n - 1] for n in SIZES]


def test_so_can_a_reduce_along_an_axis(policy):
    x = np.arange(1, 66).astype(">u4").reshape(5, 13)

    assert np.array_equal(dpl.reduce(policy, x, later, axis=1), x[:, -1])


def test_so_can_a_loop_in_a_function(policy):
    counts = np.arange(1, 100)
    expected = scramble(counts - 1)

    assert np.array_equal(dpl.transform(policy, counts, last_scrambled), expected)
    assert dpl.transform_reduce(policy, counts, last_scrambled) == expected.sum()
    assert np.array_equal(dpl.transform_inclusive_scan(policy, counts, last_scrambled), expected.cumsum())


def test_so_can_a_store_to_one_place(policy):
    out = np.zeros(1, np.int64)

    def store(i):
        out[0] = scramble(i)

    dpl.for_each(policy, range(1), store)

    assert out[0] == scramble(0)
