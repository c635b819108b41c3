"""Each algorithm of `pydpl.stl` against plain Python, with C++'s argument order and returned iterators."""

import bisect
import heapq
import itertools
import operator
from collections import Counter

import numpy as np
import pytest
from samples import fewer_tens, is_odd, on, same_tens, tens

import pydpl as dpl
from pydpl import stl

X = [31, 12, 12, 45, 17, 8, 45, 41, 8, 20]
LOW, HIGH = [3, 12, 12, 12, 25, 40], [12, 14, 25, 25, 57]
N, BLANK = len(X), [-1] * 12
ODD, EVEN = [v for v in X if v % 2], [v for v in X if not v % 2]


class Program:
    """Makes arrays where a policy runs, and calls algorithms under it, waiting for any future."""

    def __init__(self, policy):
        self.policy = policy

    def array(self, values):
        return stl.begin(on(self.policy, np.array(values, np.int64)))

    def range(self, values):
        first = self.array(values)
        return first, first + len(values)

    def __call__(self, algorithm, *arguments):
        result = algorithm(self.policy, *arguments)
        assert isinstance(result, dpl.Future) == (self.policy == self.policy.nowait)
        return result.result() if isinstance(result, dpl.Future) else result

    def read(self, first, last):
        values = np.zeros(last - first, np.int64)
        self(stl.copy, first, last, stl.begin(values))
        return values.tolist()

    def written(self, algorithm, before, *after):
        """Return the output up to the returned iterator, having checked that the rest is untouched."""
        result, limit = self.range(BLANK)
        end = self(algorithm, *before, result, *after)
        assert set(self.read(end, limit)) <= {-1}
        return self.read(result, end)


@pytest.fixture(params=["par", "par.nowait", "sycl.nowait", "cuda"])
def run(request, named_policy):
    name, _, modifier = request.param.partition(".")
    return Program(named_policy(name).nowait if modifier else named_policy(name))


def one():
    return 1


def test_tests_and_counts(run):
    x, odd, low = run.range(X), run.range(ODD), run.range(LOW)
    assert [run(test, *x, is_odd) for test in (stl.all_of, stl.any_of, stl.none_of)] == [False, True, False]
    assert (run(stl.count, *x, 12), run(stl.count_if, *x, is_odd)) == (X.count(12), len(ODD))
    assert [run(stl.is_partitioned, *each, is_odd) for each in (x, odd)] == [False, True]
    assert [run(stl.is_sorted, *each) for each in (x, low)] == [False, True]
    assert [run(stl.is_heap, *low), run(stl.is_heap, *low, operator.gt)] == [False, True]
    assert [run(stl.lexicographical_compare, *a, *b) for a, b in ((x, low), (low, x))] == [X < LOW, LOW < X]
    assert [run(stl.includes, *low, *run.range(part)) for part in ([12, 12], [25, 25])] == [True, False]


def test_searches(run):
    first, last = x = run.range(X)
    pair, nothing = run.range([45, 17]), run.range([])
    for algorithm, arguments, expected in (
        (stl.find, (45,), X.index(45)),
        (stl.find, (0,), N),
        (stl.find_if, (is_odd,), 0),
        (stl.find_if_not, (is_odd,), 1),
        (stl.adjacent_find, (), 1),
        (stl.find_first_of, pair, 3),
        (stl.search, pair, 3),
        (stl.search, nothing, 0),
        (stl.find_end, run.range([45]), 6),
        (stl.find_end, nothing, N),
        (stl.search_n, (2, 40, same_tens), 6),
        (stl.search_n, (3, 12), N),
        (stl.is_sorted_until, (), 1),
        (stl.is_heap_until, (), 3),
        (stl.min_element, (), X.index(min(X))),
        (stl.max_element, (), X.index(max(X))),
    ):
        assert run(algorithm, *x, *arguments) - first == expected, algorithm
    assert run(stl.minmax_element, *x) == (first + 5, first + 6)
    assert run(stl.minmax_element, last, last) == (last, last)
    assert run(stl.min_element, last, last) == last


def test_the_overloads_of_equal_and_mismatch(run):
    x, (first2, last2) = run.range(X), run.range([*X[:4], 19, *X[5:], 0])
    assert not run(stl.equal, *x, first2)
    assert run(stl.equal, *x, first2, same_tens)
    assert not run(stl.equal, *x, first2, last2, same_tens)
    assert run(stl.mismatch, *x, first2) == run(stl.mismatch, *x, first2, last2) == (x[0] + 4, first2 + 4)
    assert run(stl.mismatch, *x, first2, same_tens) == (x[1], first2 + N)
    assert run(stl.mismatch, *x, first2, first2 + 2) == (x[0] + 2, first2 + 2)


def test_algorithms_that_write_one_output(run):
    first, last = x = run.range(X)
    sums, heads = list(itertools.accumulate(X)), [next(group) for _, group in itertools.groupby(X, tens)]
    for algorithm, before, after, expected in (
        (stl.copy, x, (), X),
        (stl.move, x, (), X),
        (stl.copy_n, (first, 3), (), X[:3]),
        (stl.copy_n, (first, -3), (), []),
        (stl.transform, x, (tens,), [v // 10 for v in X]),
        (stl.transform, (*x, first), (operator.add,), [2 * v for v in X]),
        (stl.transform_if, x, (tens, is_odd), [v // 10 if v % 2 else -1 for v in X]),
        (stl.transform_if, (first, first + 2, first + 1), (operator.sub, operator.gt), [19, -1]),
        (stl.replace_copy, x, (12, 0), [0 if v == 12 else v for v in X]),
        (stl.replace_copy_if, x, (is_odd, 0), [0 if v % 2 else v for v in X]),
        (stl.reverse_copy, x, (), X[::-1]),
        (stl.rotate_copy, (first, first + 3, last), (), X[3:] + X[:3]),
        (stl.adjacent_difference, x, (), [b - a for a, b in itertools.pairwise([0, *X])]),
        (stl.copy_if, x, (is_odd,), ODD),
        (stl.remove_copy_if, x, (is_odd,), EVEN),
        (stl.remove_copy, x, (12,), [v for v in X if v != 12]),
        (stl.unique_copy, x, (same_tens,), heads),
        (stl.inclusive_scan, x, (), sums),
        (stl.exclusive_scan, x, (0,), [0, *sums[:-1]]),
        (stl.transform_inclusive_scan, x, (operator.add, operator.neg), [-v for v in sums]),
        (stl.transform_exclusive_scan, x, (0, operator.add, operator.neg), [0, *(-v for v in sums[:-1])]),
        (stl.fill_n, (), (3, 7), [7] * 3),
        (stl.generate_n, (), (3, one), [1] * 3),
        (stl.for_each_n, (), (2, operator.neg), [1] * 2),
    ):
        assert run.written(algorithm, before, *after) == expected, algorithm


def test_algorithms_in_place(run):
    for algorithm, arguments, expected, returned in (
        (stl.for_each, (tens,), [v // 10 for v in X], None),
        (stl.fill, (7,), [7] * N, None),
        (stl.generate, (one,), [1] * N, None),
        (stl.replace, (12, 0), [0 if v == 12 else v for v in X], None),
        (stl.replace_if, (is_odd, 0), [0 if v % 2 else v for v in X], None),
        (stl.reverse, (), X[::-1], None),
        (stl.shift_left, (3,), X[3:], N - 3),
        (stl.shift_left, (N + 1,), [], 0),
        (stl.shift_right, (3,), X[:3] + X[:-3], 3),
        (stl.shift_right, (N + 1,), X, N),
        (stl.remove, (12,), [v for v in X if v != 12], N - 2),
        (stl.remove_if, (is_odd,), EVEN, len(EVEN)),
        (stl.unique, (), [v for v, _ in itertools.groupby(X)], N - 1),
        (stl.stable_partition, (is_odd,), ODD + EVEN, len(ODD)),
        (stl.partition, (is_odd,), [], len(ODD)),
        (stl.sort, (), sorted(X), None),
        (stl.sort, (operator.gt,), sorted(X, reverse=True), None),
        (stl.stable_sort, (fewer_tens,), sorted(X, key=tens), None),
    ):
        first, last = run.range(X)
        assert run(algorithm, first, last, *arguments) == (None if returned is None else first + returned), algorithm
        assert run.read(first, last)[: len(expected)] == expected, algorithm


def test_algorithms_with_a_middle(run):
    for algorithm, values, k, part, expected in (
        (stl.rotate, X, 3, slice(None), X[3:] + X[:3]),
        (stl.partial_sort, X, 4, slice(4), sorted(X)[:4]),
        (stl.nth_element, X, 4, 4, sorted(X)[4]),
        (stl.nth_element, X, N, slice(None), X),
        (stl.inplace_merge, LOW + HIGH, len(LOW), slice(None), sorted(LOW + HIGH)),
    ):
        first, last = run.range(values)
        assert run(algorithm, first, first + k, last) == (last - k if algorithm is stl.rotate else None)
        assert run.read(first, last)[part] == expected, algorithm


def test_algorithms_that_write_two_ranges(run):
    x, one, other = run.range(X), run.array(BLANK), run.array(BLANK)
    ends = run(stl.partition_copy, *x, one, other, is_odd)
    assert (run.read(one, ends[0]), run.read(other, ends[1])) == (ODD, EVEN)
    assert run(stl.swap_ranges, one, one + 2, other) == other + 2
    assert (run.read(one, one + 2), run.read(other, other + 2)) == (EVEN[:2], ODD[:2])
    for sort in (stl.sort_by_key, stl.stable_sort_by_key):
        keys, values = run.range(X), run.range([-v for v in X])
        run(sort, *keys, values[0], operator.gt)
        assert (run.read(*keys), run.read(*values)) == (sorted(X)[::-1], sorted(-v for v in X))
    for room in (3, 12):
        assert run.read(one, run(stl.partial_sort_copy, *x, one, one + room)) == sorted(X)[:room]


def test_sorted_ranges(run):
    both, low, high = (*run.range(LOW), *run.range(HIGH)), Counter(LOW), Counter(HIGH)
    for algorithm, expected in (
        (stl.merge, list(heapq.merge(LOW, HIGH))),
        (stl.set_union, sorted((low | high).elements())),
        (stl.set_intersection, sorted((low & high).elements())),
        (stl.set_difference, sorted((low - high).elements())),
        (stl.set_symmetric_difference, sorted(((low - high) + (high - low)).elements())),
        (stl.lower_bound, [bisect.bisect_left(LOW, v) for v in HIGH]),
        (stl.upper_bound, [bisect.bisect_right(LOW, v) for v in HIGH]),
        (stl.binary_search, [v in LOW for v in HIGH]),
    ):
        assert run.written(algorithm, both) == expected, algorithm


def test_reductions_and_segments(run):
    x, keys, values = run.range(X), run.range([10, 11, 20, 10, 10]), run.array([1, 2, 3, 4, 5])
    assert (run(stl.reduce, *x), run(stl.reduce, *x, 50, max)) == (sum(X), 50)
    assert run(stl.transform_reduce, *x, x[0], 1) == 1 + sum(v * v for v in X)
    assert run(stl.transform_reduce, *x, 1, operator.add, tens) == 1 + sum(map(tens, X))
    assert run.written(stl.inclusive_scan_by_segment, (*keys, values)) == [1, 2, 3, 4, 9]
    assert run.written(stl.exclusive_scan_by_segment, (*keys, values)) == [0, 0, 0, 0, 4]
    assert run.written(stl.exclusive_scan_by_segment, (*keys, values), 2, same_tens, operator.mul) == [2, 2, 2, 2, 8]
    firsts, totals = run.array([0] * 3), run.array([0] * 3)
    ends = run(stl.reduce_by_segment, *keys, values, firsts, totals, same_tens, operator.mul)
    assert (run.read(firsts, ends[0]), run.read(totals, ends[1])) == ([10, 20, 10], [2, 3, 20])


def test_the_folds_by_key_work_on_runs(run):
    keys, values = run.range([7, 7, 2, 7]), run.array([1, 2, 3, 4])
    firsts, totals = run.array([0] * 3), run.array([0] * 3)
    assert run.written(stl.inclusive_scan_by_key, (*keys, values)) == [1, 3, 3, 4]
    assert run.written(stl.exclusive_scan_by_key, (*keys, values)) == [0, 1, 0, 0]
    ends = run(stl.reduce_by_key, *keys, values, firsts, totals)
    assert (run.read(firsts, ends[0]), run.read(totals, ends[1])) == ([7, 2, 7], [3, 3, 4])


def test_histogram_bins_are_half_open(run):
    x = run.range(range(11))
    assert run.written(stl.histogram, (*x, 4, 0, 10)) == [3, 2, 3, 2]
    assert run.written(stl.histogram, (*x, 4, 0.0, 10.0)) == [3, 2, 3, 2]
    assert run.written(stl.histogram, (*x, *run.range([1, 2, 10]))) == [1, 8]


def test_histogram_bins_integers_exactly_and_counts_may_be_unsigned(run):
    first = stl.counting_iterator(0)
    for bins, high in itertools.product((14, 30, 49, 700), (58, 122, 1000)):
        counts = np.zeros(bins, np.uint32)
        run(stl.histogram, first, first + 1001, bins, 0, high, stl.begin(counts))
        assert counts.tolist() == np.bincount([v * bins // high for v in range(high)], minlength=bins).tolist()


def test_adaptors_are_ranges_too(run):
    keys, values = run.range(X), run.range(range(N))
    first = stl.make_zip_iterator(keys[0], values[0])
    run(stl.sort, stl.make_reverse_iterator(first + N), stl.make_reverse_iterator(first))
    assert list(zip(run.read(*keys), run.read(*values), strict=True)) == sorted(zip(X, range(N), strict=True))[::-1]
    nowhere = stl.discard_iterator()
    assert run(stl.copy_if, *keys, nowhere, is_odd) - nowhere == len(ODD)


def test_a_future_may_stand_for_an_iterator(run):
    x, result = run.range(X), run.array(BLANK)
    end = stl.copy_if(run.policy, *x, result, is_odd)
    assert run(stl.reduce, result, end) == sum(ODD)
    assert run(stl.fill_n, end, 2, 0) == result + len(ODD) + 2


def test_bad_ranges_raise(run):
    (first, last), short = run.range(X), run.array([0, 0])
    with pytest.raises(ValueError, match="different ranges"):
        run(stl.rotate, first, short, last)
    with pytest.raises(ValueError, match="from 0 to"):
        run(stl.partial_sort, first, last, last - 1)
    with pytest.raises(IndexError, match="leaves its memory"):
        run(stl.merge, first, first + 1, first + 3, first + 5, short)
    with pytest.raises(ValueError, match="holds 2"):
        run(stl.copy_if, first, last, short, is_odd)
    with pytest.raises(ValueError, match="less than"):
        run(stl.histogram, first, last, 2, 5, 5, short)
    assert run.read(first, last) == X
