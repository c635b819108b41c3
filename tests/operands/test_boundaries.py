"""Maps, reductions and scans against serial oracles, at sizes around every tile and block boundary."""

import itertools

import numpy as np
import pytest
from samples import compose

import pydpl as dpl

CUDA_TILES = (3840, 7680)
EDGES = (8, 32, 64, 256, 512, 1920, 4096, 8192, 16384, 32768, 65536, *CUDA_TILES)
GROUPS = tuple(32 * groups * tile for tile in CUDA_TILES for groups in (1, 2))
SIZES = sorted({1, 2, 3, *(edge + by for edge in EDGES + GROUPS for by in (-1, 0, 1)), 4 * 32 * 7680 + 7680 + 5})
GUARD = 77


def random_integers(dtype, n=SIZES[-1]):
    return np.random.default_rng(1).integers(0, 100, n).astype(dtype)


def join(left, right):
    """Intervals that must be neighbours, so padding, a repeated element or a swap of operands raises."""
    if left[1] != right[0] or left[0] >= left[1] or right[0] >= right[1]:
        raise ValueError("not neighbours")
    return left[0], right[1]


def latest_nonzero(earlier, later):
    return later if later else earlier


@pytest.fixture(scope="module")
def affine():
    """The maps, and their prefixes after (3, 5) by Python's integers."""
    rng = np.random.default_rng(2)
    scales, shifts = rng.integers(0, 2**32, (2, SIZES[-1]), np.uint32)
    scales |= 1
    prefixes = itertools.accumulate(
        zip(scales.tolist(), shifts.tolist(), strict=True),
        lambda a, b: (a[0] * b[0] % 2**32, (a[1] * b[0] + b[1]) % 2**32),
        initial=(3, 5),
    )
    return scales, shifts, np.array(list(prefixes), np.uint32).T


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_sums_at_every_boundary(policy, dtype):
    data = random_integers(dtype)
    expected, x = np.cumsum(data, dtype=dtype), dpl.asarray(data, policy)
    for n in SIZES:
        out = dpl.asarray(np.full(n + 9, GUARD, dtype), policy)

        dpl.inclusive_scan(policy, x[:n], out=out[:n])

        assert np.array_equal(out, np.append(expected[:n], [GUARD] * 9)), n
        assert dpl.reduce(policy, x[:n]) == expected[n - 1], n


def test_bytes_widen_at_every_boundary(backend):
    data = random_integers(np.uint8)
    expected, x = np.cumsum(data) - data, dpl.asarray(data, backend)
    for n in SIZES:
        assert np.array_equal(dpl.exclusive_scan(backend, x[:n]), expected[:n]), n


def test_maps_at_every_boundary(policy):
    data = random_integers(np.int32)
    x = dpl.asarray(data, policy)
    for n in SIZES:
        out = dpl.asarray(np.full(n + 9, GUARD, np.int32), policy)

        dpl.transform(policy, x[:n], lambda v: 3 * v + 1, out=out[:n])
        dpl.for_each(policy, out[:n], lambda v: -v if v % 2 else None)

        mapped = 3 * data[:n] + 1
        assert np.array_equal(out, np.append(np.where(mapped % 2, -mapped, mapped), [GUARD] * 9)), n


def test_tuples_keep_their_order_and_init_is_leftmost(policy, affine):
    scales, shifts, expected = affine
    a, b = dpl.asarray((scales, shifts), policy)
    for n in SIZES:
        x = (a[:n], b[:n])
        assert np.array_equal(dpl.inclusive_scan(policy, x, compose, init=(3, 5)), expected[:, 1 : n + 1]), n
        assert np.array_equal(dpl.exclusive_scan(policy, x, compose, init=(3, 5)), expected[:, :n]), n
        assert dpl.reduce(policy, x, compose, init=(3, 5)) == tuple(expected[:, n]), n


def test_a_scalar_operator_keeps_its_order(backend):
    data = random_integers(np.int32) * (np.random.default_rng(3).random(SIZES[-1]) < 0.01)
    expected = data[np.maximum.accumulate(np.where(data, np.arange(len(data)), 0))]
    x = dpl.asarray(data, backend)
    for n in SIZES:
        assert np.array_equal(dpl.inclusive_scan(backend, x[:n], latest_nonzero), expected[:n]), n
        assert dpl.reduce(backend, x[:n], latest_nonzero) == expected[n - 1], n


@pytest.mark.parametrize("init", [None, (-5, 0)])
def test_an_operator_sees_only_real_neighbours(policy, init):
    edges, first = dpl.asarray(np.arange(SIZES[-1] + 1), policy), init[0] if init else 0
    for n in SIZES:
        x = (edges[:n], edges[1 : n + 1])

        starts, stops = dpl.inclusive_scan(policy, x, join, init=init)

        assert (starts == first).all(), n
        assert np.array_equal(stops, np.arange(1, n + 1)), n
        assert dpl.reduce(policy, x, join, init=init) == (first, n), n


def test_a_commuting_operator_sees_no_padding(backend):
    def add_positive(a, b):
        if (a <= 0) | (b <= 0):
            raise ValueError
        return a + b

    x = dpl.asarray(np.ones(SIZES[-1], np.int32), backend)
    for n in SIZES:
        assert dpl.reduce(backend, x[:n], add_positive) == n
        assert np.array_equal(dpl.exclusive_scan(backend, x[:n], add_positive, init=1), np.arange(1, n + 1)), n


@pytest.mark.parametrize("broken", [1, 8192, 245_760, SIZES[-1] - 1])
def test_an_operators_error_is_raised_and_the_queue_survives(backend, broken):
    edges = dpl.asarray(np.arange(SIZES[-1] + 1), backend)
    starts = dpl.copy(backend, edges[:-1])
    starts[broken] = -1
    for algorithm in (dpl.reduce, dpl.inclusive_scan):
        with pytest.raises(ValueError, match="not neighbours"):
            algorithm(backend, (starts, edges[1:]), join)
    assert dpl.reduce(backend, (edges[:-1], edges[1:]), join) == (0, SIZES[-1])


def test_an_operator_with_a_loop(backend):
    def gcd(a, b):
        while b:
            a, b = b, a % b
        return a

    data = 6 * 2 ** (np.arange(70_000)[::-1] // 2000)
    for n in (1, 511, 512, 513, 70_000):
        assert np.array_equal(dpl.inclusive_scan(backend, data[:n], gcd), np.gcd.accumulate(data[:n])), n
        assert dpl.reduce(backend, data[:n], gcd) == data[n - 1], n


def test_a_map_runs_its_function_once_for_each_element(policy):
    def count(i):
        calls[i] += 1
        return i

    for n in (1, 513, 70_001):
        calls = np.zeros(n, np.int32)
        assert np.array_equal(dpl.transform(policy, range(n), count), np.arange(n))
        assert (calls == 1).all()


def test_sizes_are_64_bit(backend):
    assert dpl.reduce(backend, np.broadcast_to(np.int8(1), 2**31 + 9)) == 2147483657


def test_positions_are_64_bit(backend):
    n, last = 2**32 + 5, np.zeros(1, np.int64)

    def keep_last(total):
        if total == n:
            last[0] = total
        return total

    if backend.device.kind == "cpu":
        assert dpl.reduce(backend, dpl.views.iota(n), max) == n - 1
    else:
        dpl.inclusive_scan(
            backend, dpl.views.repeat(1, n), out=dpl.views.transform_output(dpl.views.discard(n), keep_last)
        )
        assert last[0] == n


def test_a_real_array_past_four_gigabytes():
    # Its pages are never written, so they take no memory.
    x = np.zeros(2**32 + 2**16, np.uint8)
    x[[5, 2**31 + 1, 2**32 + 7]] = 1, 2, 4
    assert dpl.reduce(dpl.par, x, dtype=np.uint8) == 7


def test_a_real_device_array_past_four_gigabytes(cuda):
    x = dpl.zeros(2**32 + 2**16, np.uint8, cuda)
    x[5], x[2**31 + 1], x[2**32 + 7] = 1, 2, 4

    assert dpl.reduce(cuda, x) == 7
    dpl.inclusive_scan(cuda, x, out=x)
    assert [x[i] for i in (4, 5, 2**31, 2**31 + 1, 2**32 + 6, 2**32 + 7, -1)] == [0, 1, 1, 3, 3, 7, 7]
