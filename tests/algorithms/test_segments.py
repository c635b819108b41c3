"""Runs of equal keys, ragged segments and unsorted keys."""

import functools
import itertools

import numpy as np
import pytest
from samples import SIZES, SMALL, affine, affine_maps, affine_on_ints, awkward, check, integers, on, same_tens, tens

import pydpl as dpl

INIT = 3 << 32 | 5


def offsets_of(n):
    """Tiny segments, one huge one, and a mixture with empty ones."""
    for cuts in (integers(n // 2, n + 1), [], np.r_[integers(40, n + 1), integers(300, min(n, 500) + 1), 0, n]):
        yield np.sort(np.r_[0, cuts, n]).astype(np.int64)


def keys_of(offsets):
    """Keys whose tens change at each offset, and come back later."""
    lengths = np.diff(np.unique(offsets))
    return np.repeat(np.arange(len(lengths)) % 3 * 10, lengths) + integers(offsets[-1], 10)


def pieces(x, offsets):
    listed = x.tolist()
    return [listed[start:stop] for start, stop in itertools.pairwise(offsets.tolist())]


def prefixes(x, offsets, initial=None, part=slice(None)):
    scans = (list(itertools.accumulate(piece, affine_on_ints, initial=initial))[part] for piece in pieces(x, offsets))
    return np.array([value for scan in scans for value in scan], np.int64)


def test_sums_of_runs_and_segments(policy):
    for n in SIZES:
        x = integers(n)
        before = np.r_[0, np.cumsum(x)]
        for offsets in offsets_of(n):
            keys, runs = keys_of(offsets), np.unique(offsets)
            firsts, lengths = runs[:-1], np.diff(runs)
            inclusive = before[1:] - np.repeat(before[firsts], lengths)
            check(dpl.segmented_reduce(policy, x, offsets), np.diff(before[offsets]), n)
            check(dpl.segmented_scan(policy, x, offsets), inclusive, n)
            check(dpl.reduce_by_segment(policy, keys, x, eq=same_tens), (keys[firsts], np.diff(before[runs])), n)
            check(dpl.exclusive_scan_by_segment(policy, keys, x, eq=same_tens), inclusive - x, n)
            check(dpl.unique_by_key(policy, keys, x, eq=same_tens), (keys[firsts], x[firsts]), n)
            check(dpl.run_length_encode(policy, keys, eq=same_tens), (keys[firsts], lengths), n)


def test_order_is_kept_and_init_starts_each_segment(backend):
    for n in (0, 1, 17, 1025, 33_000):
        x = affine_maps(n)
        for offsets in offsets_of(n):
            totals = [functools.reduce(affine_on_ints, piece, INIT) for piece in pieces(x, offsets)]
            check(dpl.segmented_reduce(backend, x, offsets, affine, init=INIT), np.array(totals), n)
            found = dpl.segmented_scan(backend, x, offsets, affine, init=INIT, exclusive=True)
            check(found, prefixes(x, offsets, INIT, slice(-1)), n)
            found = dpl.inclusive_scan_by_segment(backend, keys_of(offsets), x, affine, eq=same_tens, init=INIT)
            check(found, prefixes(x, offsets, INIT, slice(1, None)), n)


def test_offsets_may_leave_the_ends_out(implementation):
    x, offsets = np.arange(10), np.array([2, 4, 7])
    assert dpl.segmented_reduce(implementation, x, offsets).tolist() == [5, 15]
    assert dpl.segmented_reduce(implementation, x, offsets[:1]).tolist() == []
    out = dpl.segmented_scan(implementation, x, offsets, out=np.full(10, -1))
    assert out.tolist() == [-1, -1, 2, 5, 4, 9, 15, -1, -1, -1]
    dpl.segmented_sort(implementation, x, offsets, reverse=True)
    assert x.tolist() == [0, 1, 3, 2, 6, 5, 4, 7, 8, 9]


def test_an_empty_segment_reduces_as_an_empty_range(implementation):
    assert dpl.segmented_reduce(implementation, [2, 3], [0, 0, 2], np.multiply).tolist() == [1, 6]
    with pytest.raises(ValueError, match="init"):
        dpl.segmented_reduce(implementation, [2, 3], [0, 0, 2], affine)
    with pytest.raises(ValueError, match="init"):
        dpl.exclusive_scan_by_segment(implementation, [1, 1], [2, 3], affine)


def test_accumulators_widen_and_tuples_fold_by_field(implementation):
    keys, x = np.arange(900) // 300, (np.full(900, 200, np.uint8), np.ones(900, np.float16))
    totals = (np.full(3, 60_000, np.uint64), np.full(3, 300, np.float16))
    check(dpl.reduce_by_segment(implementation, keys, x), (np.arange(3), totals))
    check(tuple(each[299::300] for each in dpl.inclusive_scan_by_segment(implementation, keys, x)), totals)


@pytest.mark.parametrize(("dtype", "expected"), [(np.uint8, [200, 44, 9]), (np.float32, [200, 300, 9])])
def test_dtype_sets_the_accumulator(implementation, dtype, expected):
    x, keys, offsets, scanned = np.array([200, 100, 9], np.uint8), [4, 4, 7], [0, 2, 3], np.array(expected, dtype)

    check(dpl.segmented_scan(implementation, x, offsets, dtype=dtype), scanned)
    check(dpl.inclusive_scan_by_segment(implementation, keys, x, dtype=dtype), scanned)
    check(dpl.exclusive_scan_by_segment(implementation, keys, x, dtype=dtype), np.array([0, 200, 0], dtype))
    check(dpl.segmented_reduce(implementation, x, offsets, dtype=dtype), scanned[1:])
    check(dpl.reduce_by_segment(implementation, keys, x, dtype=dtype)[1], scanned[1:])
    check(dpl.reduce_by_key(implementation, keys, x, dtype=dtype)[1], scanned[1:])


def test_float32_sums_are_accurate_and_repeat(backend):
    n = 3_000_000
    x, keys, exact = on(backend, np.full(n, 0.1, "f4")), on(backend, np.zeros(n, np.int64)), np.arange(1, n + 1) * 0.1
    np.testing.assert_allclose(dpl.segmented_reduce(backend, x, [0, n]), exact[-1:], rtol=1e-5)
    np.testing.assert_allclose(dpl.inclusive_scan_by_segment(backend, keys, x), exact, rtol=1e-5)
    x = on(backend, np.random.default_rng(0).normal(size=300_000).astype("f4"))
    scans = {np.asarray(dpl.inclusive_scan_by_segment(backend, keys[:300_000], x)).tobytes() for _ in range(50)}
    totals = {np.asarray(dpl.segmented_reduce(backend, x, [0, 7, 300_000])).tobytes() for _ in range(20)}
    assert len(scans) == len(totals) == 1


def test_seq_folds_strictly_from_left_to_right():
    x, offsets = np.random.default_rng(0).normal(size=70_000).astype("f4"), [0, 50_000, 70_000]
    scans = [np.cumsum(x[start:stop]) for start, stop in itertools.pairwise(offsets)]
    check(dpl.segmented_scan(dpl.seq, x, offsets), np.concatenate(scans))
    check(dpl.segmented_reduce(dpl.seq, x, offsets), np.array([scan[-1] for scan in scans]))


def test_outputs_may_be_the_inputs(backend):
    x, offsets = integers(70_001), next(offsets_of(70_001))
    keys = keys_of(offsets)
    for fold, pick in ((dpl.reduce_by_segment, np.s_[::-1]), (dpl.exclusive_scan_by_segment, 0)):
        operands = on(backend, (keys, x))
        check(fold(backend, *operands, eq=same_tens, out=operands[pick]), fold(backend, keys, x, eq=same_tens))
    bounds = on(backend, offsets)
    check(dpl.segmented_reduce(backend, x, bounds, out=bounds[1:]), dpl.segmented_reduce(backend, x, offsets))


def test_segmented_sort_is_stable(backend):
    for n in (*SMALL, 700_001):
        x = integers(n)
        for offsets in (*offsets_of(n), np.linspace(0, n, 11).astype(np.int64)):
            data, segment = on(backend, x), np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
            dpl.segmented_sort(backend, data, offsets, key=tens)
            check(data, x[np.argsort(100 * segment + x // 10, kind="stable")], n)


def test_reduce_by_key_folds_each_keys_values_in_order(backend):
    for n in SMALL:
        keys, values, totals = integers(n, 300) - 150, affine_maps(n), {}
        for key, value in zip(keys.tolist(), values.tolist(), strict=True):
            totals[key] = affine_on_ints(totals[key], value) if key in totals else value
        expected = (np.unique(keys), np.array([totals[key] for key in sorted(totals)], np.int64))
        check(dpl.reduce_by_key(backend, keys, values, affine), expected, n)


def test_reduce_by_key_takes_nans_as_one_key(implementation):
    keys = awkward(9000, "f4")
    found = dpl.reduce_by_key(implementation, keys, np.ones(9000, np.int64))
    np.testing.assert_equal(found, np.unique(keys, return_counts=True))


@pytest.mark.parametrize("reverse", [False, True])
def test_segmented_sort_of_plain_numbers_in_long_segments(backend, reverse):
    random = np.random.default_rng(3)
    offsets = 5 + np.cumsum([0, *random.integers(0, 9000, 40), 0, 70_000, 3])
    x = random.integers(-1000, 1000, offsets[-1] + 5, dtype=np.int32)
    expected = x.copy()
    for start, stop in itertools.pairwise(offsets):
        expected[start:stop] = sorted(x[start:stop].tolist(), reverse=reverse)

    dpl.segmented_sort(backend, x, offsets, reverse=reverse)

    assert np.array_equal(x, expected)
