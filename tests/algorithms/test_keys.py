"""Folds by index and of windows, expansions and joins."""

import collections
import functools
import operator

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from samples import affine, affine_maps, affine_on_ints, awkward, check, integers, on

import pydpl as dpl
from pydpl.policies.primitives import grouping

INIT = 3 << 32 | 5


def spreads(n, size):
    """Indices that are uniform, all equal, and skewed."""
    yield from (integers(n, size), np.full(n, size - 1), (integers(n, size) / size) ** 8 * size // 1)


def test_sums_by_index(policy):
    for n, size in ((0, 1), (1, 1), (1025, 7), (70_001, 3), (70_001, 100), (40_001, 5000), (600_001, 700_000)):
        x = integers(n)
        for indices in (each.astype(np.int64) for each in spreads(n, size)):
            check(dpl.reduce_by_index(policy, indices, x, size=size), np.bincount(indices, x, size).astype(int), n)
    check(dpl.reduce_by_index(policy, [2, 0, 2], [1, 2, 3]), np.array([2, 0, 4]))
    check(dpl.reduce_by_index(policy, [], np.arange(0)), np.arange(0))


def test_each_index_folds_in_input_order_from_init(backend):
    for n, size in ((17, 20), (70_001, 3), (70_001, 100), (40_001, 5000)):
        x = affine_maps(n)
        for indices in (each.astype(np.int64) for each in spreads(n, size)):
            expected = [INIT] * size
            for index, value in zip(indices.tolist(), x.tolist(), strict=True):
                expected[index] = affine_on_ints(expected[index], value)
            check(dpl.reduce_by_index(backend, indices, x, affine, size=size, init=INIT), np.array(expected), n)


def test_float_sums_by_index_repeat_and_seq_goes_from_left_to_right():
    indices, x = integers(100_000, 3), np.random.default_rng(0).normal(size=100_000)
    check(*(dpl.reduce_by_index(dpl.par.with_threads(n), indices, x, size=3) for n in (1, 3)))
    expected = [functools.reduce(operator.add, x[indices == k].tolist(), 0.1) for k in range(3)]
    check(dpl.reduce_by_index(dpl.seq, indices, x, size=3, init=0.1), np.array(expected))


def test_bad_indices_raise_and_nothing_is_written_outside(implementation):
    for size in (0, 4, 5000):
        for bad in (-1, size, 2**62):
            memory = on(implementation, np.full(size + 2, 7))
            with pytest.raises(IndexError, match="size"):
                dpl.reduce_by_index(implementation, np.array([0, bad, 0]), np.arange(3), out=memory[1:-1])
            assert np.asarray(memory)[[0, -1]].tolist() == [7, 7]
    with pytest.raises(IndexError):
        dpl.reduce_by_index(implementation, [0, -1], [1, 2])
    with pytest.raises(ValueError, match="needs `init`"):
        dpl.reduce_by_index(implementation, [0, 2], [1, 2], affine)
    with pytest.raises(TypeError, match="integers"):
        dpl.reduce_by_index(implementation, [0.5], [1])
    with pytest.raises(MemoryError, match="1,000,000,000,000,001"):
        dpl.reduce_by_index(implementation, [10**15], [1])


def uneven_counts(n):
    yield from (integers(n, 5), np.where(np.arange(n) == n // 2, 50_000, 0), integers(n, 100) ** 4 // 10**6)


def ranks(counts):
    return np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)


def test_expand_repeats(policy):
    for n in (0, 1, 17, 40_001):
        for counts in uneven_counts(n):
            check(dpl.expand(policy, integers(n), counts), np.repeat(integers(n), counts), n)


def test_expand_calls_f_once_for_each_and_drops_none(backend):
    calls = dpl.zeros(1, np.int64, backend)

    def odd_pairs(v, j):
        dpl.atomic.add(calls, 0, 1)
        return (v, j) if (v + j) % 2 else None

    for n in (0, 17, 40_001):
        for counts in uneven_counts(n):
            v, j, calls[0] = np.repeat(integers(n), counts), ranks(counts), 0
            check(dpl.expand(backend, integers(n), counts, odd_pairs), (v[(v + j) % 2 == 1], j[(v + j) % 2 == 1]), n)
            assert calls.tolist() == [len(v)]


def test_expand_sees_what_f_returns_for_every_j():
    check(dpl.expand(dpl.par, [1, 2], 3, lambda v, j: None if j else v), np.array([1, 2]))
    check(dpl.expand(dpl.par, [1], 3, lambda v, j: v / j if j else v), np.array([1, 1, 0.5]))


def test_expand_fills_the_start_of_out_which_may_be_its_input(implementation):
    x = on(implementation, np.arange(8))
    assert dpl.expand(implementation, x[:3], 2, out=x).tolist() == [0, 0, 1, 1, 2, 2]
    assert x.tolist() == [0, 0, 1, 1, 2, 2, 6, 7]
    with pytest.raises(ValueError, match="holds 8 elements, but the result has 9"):
        dpl.expand(implementation, x[:3], 3, out=x)


def test_bad_counts_and_huge_results_raise(implementation):
    with pytest.raises(ValueError, match="negative"):
        dpl.expand(implementation, [1, 2], [3, -1])
    with pytest.raises(TypeError, match="integers"):
        dpl.expand(implementation, [1, 2], [3.0, 1.0])
    for counts in ([10**14, 1], [2**62] * 4, [2**63 - 1] * 2):
        with pytest.raises(MemoryError, match=f"{sum(counts):,} elements"):
            dpl.expand(implementation, np.arange(len(counts)), counts)
    with pytest.raises(MemoryError, match="250,000,000,000 elements"):
        dpl.join(implementation, np.zeros(500_000, int), np.zeros(500_000, int))


def pairs(left, right, how="inner"):
    def keys(x):
        return zip(*map(keys, x), strict=True) if isinstance(x, tuple) else ["nan" if v != v else v for v in x.tolist()]

    partners = collections.defaultdict(list)
    for j, key in enumerate(keys(right)):
        partners[key].append(j)
    found = [(i, j) for i, key in enumerate(keys(left)) for j in partners[key] or [-1] * (how == "left")]
    return tuple(np.array(found, np.int64).reshape(-1, 2).T)


def test_join_finds_every_pair_in_order(backend):
    for n, m, distinct in ((0, 5, 3), (5, 0, 3), (200, 150, 4), (40_001, 5000, 6000)):
        for scale, how in ((1, "inner"), (2**32, "left"), (1_000_003, "left"), (1_000_003, "inner")):
            left, right = (integers(n, distinct + 9) - 9) * scale, (integers(m, distinct) - 4) * scale
            check(dpl.join(backend, left, right, how=how), pairs(left, right, how), (n, scale))


@pytest.mark.one_in(2)
def test_join_compares_keys_exactly(implementation):
    near = np.array([2**53, 2**53 + 1, -1, 0, 2**63 - 1])
    for left, right in (
        (awkward(300, "f4"), awkward(200, "f4").astype("f8")),
        (near, near.astype("f8")),
        (near.astype("u8"), near),
        ((integers(300, 5).astype("i1") - 2, integers(300, 7)), (integers(99, 4) - 1, integers(99, 9))),
    ):
        check(dpl.join(implementation, left, right), pairs(left, right))
    days = np.array(["2020-01-01", "NaT", "9999-01-01"], "M8[D]")
    check(dpl.join(implementation, days, days[:2].astype("M8[ns]")), (np.arange(2), np.arange(2)))


def test_join_refuses_what_it_cannot_compare():
    for right in (np.zeros(2, "m8[s]"), np.zeros(2, complex), (np.arange(2), np.arange(2))):
        with pytest.raises(TypeError, match="cannot be compared"):
            dpl.join(dpl.par, np.arange(2), right)
    with pytest.raises(ValueError, match="how"):
        dpl.join(dpl.par, [1], [1], how="outer")


def test_sums_of_windows(policy):
    for n in (0, 1, 33, 40_001, 300_000):
        before = np.r_[0, integers(n).cumsum()]
        for width in (1, 3, 10, 17, 33, 34, 10_000, 140_000):
            check(dpl.window_reduce(policy, integers(n), width), before[width:] - before[:-width], (n, width))


def test_windows_keep_order_along_any_axis(implementation):
    x = affine_maps(3 * 1100 * 2).reshape(3, 1100, 2)
    for data, axis in ((x, 1), (x, 0), (x.reshape(3, -1), -1)):
        for width in (2, 3, 40, 1030):
            if width <= data.shape[axis]:
                expected = functools.reduce(affine, np.moveaxis(sliding_window_view(data, width, axis), -1, 0))
                check(dpl.window_reduce(implementation, data, width, affine, axis=axis), expected, (axis, width))
    assert dpl.window_reduce(implementation, x, 4, affine, axis=0).shape == (0, 1100, 2)
    with pytest.raises(ValueError, match="at least one"):
        dpl.window_reduce(implementation, x, 0)


@pytest.mark.one_in(2)
def test_keys_that_are_folded_in_tables(backend, monkeypatch):
    monkeypatch.setattr(grouping, "_FEWEST_ON_A_GPU", 1 << 13)
    x = affine_maps(300_000)
    for distinct, scale in ((1, 1), (100, -(2**32)), (5000, 1), (100, 1_000_003), (90_000, 1_000_003), (2**62, 1)):
        keys = (integers(len(x), distinct) - 7) * scale
        totals = {}
        for key, value in zip(keys.tolist(), x.tolist(), strict=True):
            totals[key] = affine_on_ints(totals[key], value) if key in totals else value
        expected = tuple(np.array(sorted(totals.items())).T)
        check(dpl.reduce_by_key(backend, on(backend, keys), on(backend, x), affine), expected, (distinct, scale))


def test_tables_give_back_keys_of_any_type():
    n, times = 20_000, np.array(["2020-01-01", "2020-01-09", "NaT"], "M8[D]")
    pairs = np.rec.fromarrays([integers(n, 3).astype("i1") - 1, integers(n, 2) > 0, times[integers(n, 2, 1)]])
    for keys in (pairs.view(np.ndarray).astype(pairs.dtype.descr), times[integers(n, 3)], awkward(n, "f4")):
        _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
        check(dpl.reduce_by_key(dpl.par, keys, np.ones(n, int)), (keys[firsts], counts))


def test_sorted_copies_by_keys_of_several_columns():
    n = 20_000
    columns = integers(n, 9) - 4, awkward(n, "f8"), integers(n, 3) << 40
    check(dpl.argsort(dpl.par, columns), np.lexsort(columns[::-1]))
    falling = dpl.argsort(dpl.par, columns, reverse=True)
    check(falling, n - 1 - np.lexsort([each[::-1] for each in columns[::-1]])[::-1])
    few_ties = integers(n, n // 3) << 40, integers(n, 2**62)
    check(dpl.argsort(dpl.par, few_ties), np.lexsort(few_ties[::-1]))
    check(dpl.argsort(dpl.par, (columns[0] * 0,) * 3), np.arange(n))


def test_a_key_that_a_sample_misses_is_counted():
    keys = integers(2**21, 50) * 4
    for rare in (0, -4, 1, 200):
        keys[12345] = rare
        check(dpl.reduce_by_key(dpl.par, keys, np.ones(len(keys), int)), np.unique(keys, return_counts=True))


def test_every_backend_counts_the_keys_outside_a_small_sample(backend, monkeypatch):
    monkeypatch.setattr(grouping, "_FEWEST_ON_A_GPU", 1 << 13)
    monkeypatch.setattr(grouping, "_FEWEST_SAMPLED", (1 << 13, 1 << 13))
    monkeypatch.setattr(grouping, "_SURVEYED", 1 << 11)
    ones = on(backend, np.ones(100_000, np.int16))
    for distinct, rare in ((50, 0), (50, -4), (50, 1), (50, 200), (50, 2**40), (127, 0), (127, 508), (128, 0)):
        keys = integers(len(ones), distinct) * 4
        keys[12345] = rare
        check(
            dpl.reduce_by_key(backend, on(backend, keys), ones), np.unique(keys, return_counts=True), (distinct, rare)
        )


@pytest.mark.one_in(2)
def test_rows_as_values(implementation):
    n = 9000
    points, labels = integers(3 * n).reshape(n, 3), integers(n, 7)
    rows, sums = dpl.views.rows(points), np.array([points[labels == k].sum(0) for k in range(7)])
    check(dpl.reduce_by_index(implementation, labels, rows, out=np.empty((7, 3), int)), sums)
    check(dpl.reduce_by_key(implementation, labels, rows), (np.arange(7), sums))
    check(dpl.expand(implementation, rows, labels), np.repeat(points, labels, 0))
    long_rows = dpl.views.rows(points.reshape(9, -1))
    check(dpl.expand(implementation, long_rows, labels[:9]), np.repeat(points.reshape(9, -1), labels[:9], 0))
    check(dpl.expand(implementation, long_rows, 2, lambda row, j: row[j]), points.reshape(9, -1)[:, :2].ravel())
    check(dpl.window_reduce(implementation, rows, 20), sliding_window_view(points, 20, 0).sum(-1))
