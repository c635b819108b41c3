"""The test, find and extremes families."""

import operator

import numpy as np
import pytest
from samples import SIZES, SMALL, awkward, fewer_tens, integers, is_odd, on, records, same_tens, tens

import pydpl as dpl


def first(flags):
    return int(np.argmax(flags)) if np.any(flags) else None


def positions(n):
    """Where to plant something, or None for nowhere."""
    return [None, *sorted({0, n // 2, n - 1} if n else ())]


def test_finds_tests_and_counts(policy):
    for n in SIZES:
        for at in positions(n):
            x = np.zeros(n, np.int64)
            if at is not None:
                x[at::4099] = 7
            data, flipped, count = on(policy, x), on(policy, x + 1), np.count_nonzero(x)
            assert dpl.find(policy, x, 7) == dpl.find_if(policy, data, is_odd) == at, n
            assert dpl.find_if_not(policy, flipped, is_odd) == at, n
            assert dpl.any_of(policy, data, is_odd) is (at is not None)
            assert dpl.none_of(policy, data, is_odd) is dpl.all_of(policy, flipped, is_odd) is (at is None)
            assert dpl.count(policy, data, 7) == dpl.count_if(policy, data, is_odd) == count


def test_comparisons_of_two_ranges(policy):
    for n in SIZES:
        x = integers(n)
        for at in positions(n):
            y = x.copy()
            if at is not None:
                y[at], y[at + 1 :] = y[at] + 1, -1
            assert dpl.mismatch(policy, x, y) == at
            assert dpl.equal(policy, x, y) is (at is None)
            assert dpl.lexicographical_compare(policy, x, y) is (at is not None)
            assert dpl.lexicographical_compare(policy, y, x) is False
        longer = np.r_[x, 0]
        assert dpl.mismatch(policy, x, longer) == n
        assert not dpl.equal(policy, x, longer)
        assert dpl.lexicographical_compare(policy, x, longer)


def test_tests_of_neighbours(policy):
    for n in SIZES:
        for at in positions(max(n - 1, 0)):
            x = 10 * np.arange(n) + 5
            if at is not None:
                x[at + 1] = x[at] - 1
            assert dpl.adjacent_find(policy, x, same_tens) == at
            assert dpl.is_sorted_until(policy, x) == (n if at is None else at + 1)
            assert dpl.is_sorted(policy, x) is (at is None)
            assert dpl.is_partitioned(policy, x, is_odd) is (at is None or at == n - 2)


def test_heaps_and_partition_points(policy):
    for n in SMALL:
        for at in positions(n):
            heap = -np.arange(n)
            if at is not None:
                heap[at] = 1
            assert dpl.is_heap_until(policy, heap) == (at or n)
            assert dpl.is_heap(policy, heap) is (not at)
            split = n if at is None else at
            assert dpl.partition_point(policy, (np.arange(n) < split).astype(np.int64), is_odd) == split


def test_searches_agree_with_those_of_bytes(policy):
    for n in SIZES:
        text = integers(n, 3).astype(np.uint8).tobytes()
        data = on(policy, np.frombuffer(text, np.uint8))
        for pattern in (b"\2", b"\0\1\2", text[n // 2 :][:14] or b"\1", text[-20:] or b"\1", text + b"\0", b"\5"):
            found, last = text.find(pattern), text.rfind(pattern)
            assert dpl.search(policy, data, pattern) == (None if found < 0 else found), n
            assert dpl.find_end(policy, data, pattern) == (None if last < 0 else last), n
        for count in (0, 1, 2, 3, 9, 40):
            found = text.find(b"\1" * count)
            assert dpl.search_n(policy, data, count, 1) == (None if found < 0 else found), n
        for wanted in (b"", b"\5", b"\5\2\1"):
            assert dpl.find_first_of(policy, data, wanted) == first(np.isin(np.asarray(data), list(wanted)))
        assert (dpl.search(policy, data, b""), dpl.find_end(policy, data, b"")) == (0, None)


def test_a_find_stops_early(policy):
    calls = np.zeros(1, np.int64)

    def counted(v):
        dpl.atomic.add(calls, 0, 1)
        return v == 100

    assert dpl.find_if(policy, dpl.views.iota(2**33), counted) == 100
    assert 100 < calls[0] < 2**27


def test_extremes_are_the_first_of_ties(policy):
    for n in SIZES[1:]:
        x = integers(n, 100_000)
        least, greatest = int(np.argmin(x // 10)), int(np.argmax(x // 10))
        assert (dpl.min_element(policy, x), dpl.max_element(policy, x)) == (np.argmin(x), np.argmax(x))
        assert dpl.minmax_element(policy, x, key=tens) == (least, greatest)
    assert dpl.min_element(policy, x[:0]) is dpl.minmax_element(policy, x[:0], key=tens) is None


@pytest.mark.parametrize("dtype", ["f4", "M8[s]"])
def test_a_nan_wins(implementation, dtype):
    for n in SMALL[1:]:
        x = awkward(n, dtype)
        for data in (x, np.r_[x[x == x], x]):
            separately = (dpl.min_element(implementation, data), dpl.max_element(implementation, data))
            assert dpl.minmax_element(implementation, data) == separately == (np.argmin(data), np.argmax(data)), n
        assert dpl.is_sorted(implementation, np.sort(x))


def test_no_sentinel_starts_a_search_for_extremes(backend):
    x = np.zeros(5000)
    x[[1500, 4200]] = 8
    assert (dpl.max_element(backend, np.full(3, -np.inf)), dpl.max_element(backend, x)) == (0, 1500)


def test_orders_and_equalities_are_honoured(implementation):
    x = integers(20_000)
    assert dpl.min_element(implementation, x, comp=fewer_tens, reverse=True) == np.argmax(x // 10)
    assert dpl.is_sorted(implementation, x[np.argsort(-(x // 10), kind="stable")], key=tens, reverse=True)
    assert dpl.equal(implementation, x, x // 10 * 10, same_tens)
    assert dpl.search(implementation, [5, 1, 9, 2], [4, 3], operator.lt) is None
    assert dpl.search_n(implementation, [5, 1, 2, 9], 2, 3, operator.lt) == 1
    assert dpl.find_first_of(implementation, [5, 1, 2], [3], operator.lt) == 1


def test_values_of_other_types_compare_as_in_numpy(implementation):
    small, table = np.array([44, 255, 3], np.uint8), records(300)
    assert [dpl.count(implementation, small, value) for value in (300, -1, 3.0, 3.5)] == [0, 0, 1, 0]
    assert dpl.find(implementation, table, table[200]) == first(table == table[200])
    assert dpl.find(implementation, (small, small[::-1].copy()), (3, 44)) == 2
    assert dpl.max_element(implementation, table) == max(range(300), key=table.tolist().__getitem__)


def test_an_empty_list_compares_with_any_type(implementation):
    table = records(3)
    assert dpl.search(implementation, table, []) == dpl.mismatch(implementation, table, []) == 0
    assert dpl.find_first_of(implementation, table, []) is dpl.search(implementation, [], table) is None


@pytest.mark.parametrize("name", ["par", "cuda"])
def test_positions_and_counts_are_64_bit(named_policy, name):
    policy, n = named_policy(name), 2**31 + 9
    numbers, out = dpl.views.iota(n), np.zeros(2, np.int64)
    assert dpl.find(policy, numbers, n - 1) == dpl.max_element(policy, numbers) == n - 1
    assert dpl.count(policy, np.broadcast_to(np.int8(1), n), 1) == n
    assert dpl.indices_if(policy, numbers, lambda v: v >= n - 2, out=out).tolist() == [n - 2, n - 1]
