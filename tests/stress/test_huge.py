"""Sizes, positions and counts past 2**31 and 2**32. Each test takes up to 14 GiB, so run them in one process.

The data is one byte an element, and repeats with a period that divides no power of two, so the right answer at any
position follows from one period, and a position that has wrapped round gives a wrong one.
"""

import numpy as np
import pytest
from effort import only_under_stress

import pydpl as dpl

PERIOD = np.random.default_rng(0).permutation(251).astype(np.uint8)
_WINDOW = 3000

pytestmark = [only_under_stress, pytest.mark.timeout(1800)]


@pytest.fixture(params=["par", "cuda"])
def policy(request, named_policy):
    return named_policy(request.param)


@pytest.fixture(params=[2**31 + 70_001, 2**32 + 70_001], ids=["past_2**31", "past_2**32"])
def n(request):
    return request.param


def periodic(policy, n):
    table, x = dpl.asarray(PERIOD, policy), dpl.empty(n, np.uint8, policy)
    dpl.generate(policy, x, lambda i: table[i % 251])
    return x


def values_at(positions):
    return PERIOD[positions % len(PERIOD)]


def sums_before(positions, period=PERIOD):
    prefixes = np.append(0, np.cumsum(period, dtype=np.int64))
    return positions // len(period) * prefixes[-1] + prefixes[positions % len(period)]


def assert_windows(found, expected_at):
    """Compare the ends, the neighbourhoods of the powers of two, and some stretches at random."""
    n = len(found)
    for middle in (0, 2**30, 2**31, 2**32, n, *np.random.default_rng(n).integers(n, size=20).tolist()):
        start, stop = max(min(middle, n) - _WINDOW, 0), min(middle + _WINDOW, n)
        assert np.array_equal(found[start:stop], expected_at(np.arange(start, stop))), middle


def test_map(policy, n):
    x, out = periodic(policy, n), dpl.empty(n, np.uint8, policy)
    assert_windows(x, values_at)
    dpl.transform(policy, x, lambda v: v + 3, out=out)
    assert_windows(out, lambda i: values_at(i) + 3)
    dpl.reverse_copy(policy, x, out=out)
    assert_windows(out, lambda i: values_at(n - 1 - i))
    dpl.gather(policy, x, dpl.views.iota(n - 1, 5, -1), out=out[6:])
    assert_windows(out[6:], lambda i: values_at(n - 1 - i))


def test_reduce(policy, n):
    x = periodic(policy, n)
    assert dpl.reduce(policy, x) == sums_before(n)
    assert dpl.reduce(policy, x, lambda earlier, later: later) == values_at(n - 1)
    assert dpl.count_if(policy, x, lambda v: v < 251) == n
    assert dpl.histogram(policy, x, 1, (0, 256)).tolist() == [n]
    offsets = np.array([0, 5, n - 7, n])
    assert dpl.segmented_reduce(policy, x, offsets).tolist() == np.diff(sums_before(offsets)).tolist()
    columns = dpl.reduce(policy, x[: n - n % 251].reshape(-1, 251), axis=0)
    assert columns.tolist() == (PERIOD.astype(np.int64) * (n // 251)).tolist()


def test_scan(policy, n):
    x, out = periodic(policy, n), dpl.empty(n, np.uint8, policy)
    high_bits = dpl.views.transform_output(out, lambda total: np.uint8(total >> 31 ^ total))
    dpl.exclusive_scan(policy, x, dtype=np.int64, out=high_bits)
    assert_windows(out, lambda i: (sums_before(i) >> 31 ^ sums_before(i)).astype(np.uint8))
    dpl.inclusive_scan(policy, x, out=x)
    assert_windows(x, lambda i: sums_before(i + 1).astype(np.uint8))


def test_select(policy, n):
    size = n + n // 200
    x, rest = periodic(policy, size), PERIOD[PERIOD != 7]
    kept = dpl.copy_if(policy, x, lambda v: v != 7, out=dpl.empty(size, np.uint8, policy))
    assert len(kept) == sums_before(size, PERIOD != 7) > n
    assert_windows(kept, lambda i: rest[i % len(rest)])
    x[5] = x[n - 1] = 255
    assert dpl.indices_if(policy, x, lambda v: v == 255, out=dpl.empty(9, np.int64, policy)).tolist() == [5, n - 1]


def test_find(policy, n):
    x = periodic(policy, n)
    assert dpl.find(policy, x, 255) is None
    x[n - 9 : n - 7] = 255
    assert dpl.find(policy, x, 255) == dpl.max_element(policy, x) == dpl.adjacent_find(policy, x) == n - 9
    assert dpl.lower_bound(policy, dpl.views.iota(n), [n - 2]).tolist() == [n - 2]


@pytest.mark.parametrize("order", [{}, {"key": lambda v: ~v, "reverse": True}], ids=["plain", "key"])
def test_sort(policy, n, order):
    x = periodic(policy, n)
    counts = n // 251 + (np.argsort(PERIOD) < n % 251)
    dpl.stable_sort(policy, x, **order)
    assert_windows(x, lambda i: np.searchsorted(np.cumsum(counts), i, "right"))
    assert dpl.is_sorted(policy, x)
    assert dpl.upper_bound(policy, x, np.sort(PERIOD)).tolist() == np.cumsum(counts).tolist()


def test_merge_sort(cuda, n):
    x = periodic(cuda, n)
    dpl.sort(cuda, x, comp=lambda a, b: a // 2 < b // 2)
    assert dpl.is_sorted(cuda, x, key=lambda v: v // 2)
    assert dpl.reduce(cuda, x) == sums_before(n)
