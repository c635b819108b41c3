"""What must hold under any team. Each check takes a `Cutter`, and runs both in one process and under mpiexec."""

import itertools
import operator
from collections import Counter

import numpy as np
import pytest
from samples import is_odd, same_tens, tens

import pydpl as dpl
from pydpl import atomic, stl, views

SIZES = (0, 1, 2, 53, 1000)


class Cutter:
    """Distributes arrays, each cut at other points. The seed makes every rank choose the same."""

    def __init__(self, team, seed=0):
        self.team, self.random = team, np.random.default_rng(seed)
        self.count = len(dpl.empty(0, int, team).sizes)

    def sizes(self, n):
        cuts = self.random.integers(n + 1, size=self.count - 1)
        if self.random.random() < 0.3:
            cuts = self.random.choice([0, n // 2, n], self.count - 1)
        return np.diff([0, *np.sort(cuts), n]).tolist()

    def __call__(self, array):
        return dpl.asarray(array, self.team, sizes=self.sizes(len(array)))

    def blank(self, n, dtype=np.int64):
        return self(np.full(n, -1, dtype))

    def samples(self, distinct=10):
        for n in SIZES:
            yield self.random.integers(distinct, size=n)


def same(found, expected):
    if isinstance(expected, tuple):
        assert len(found) == len(expected)
        for pair in zip(found, expected, strict=True):
            same(*pair)
    else:
        np.testing.assert_array_equal(np.asarray(found), expected)


def compose_modulo(left, right):
    """Of affine maps modulo a prime: associative, and far from commuting."""
    return left[0] * right[0] % 1009, (left[1] * right[0] + right[1]) % 1009


def first_index(flags):
    return next((i for i, flag in enumerate(flags) if flag), None)


def runs_of(keys):
    return [list(run) for _, run in itertools.groupby(range(len(keys)), lambda i: keys[i])]


def check_scan_between_segments_that_do_not_line_up(cut):
    team = cut.team
    for a in cut.samples():
        x, y = cut(a), cut.blank(len(a))
        assert dpl.inclusive_scan(team, x, out=y) is y
        same(y, np.cumsum(a))
        fresh = dpl.exclusive_scan(team, x, init=6)
        assert fresh.sizes == x.sizes
        same(fresh, 6 + np.cumsum(a) - a)
        assert dpl.reduce(team, x, init=1000) == 1000 + a.sum()
        dpl.exclusive_scan(team, x, init=6, out=x)
        same(x, 6 + np.cumsum(a) - a)


def check_folds_keep_order(cut):
    for a in cut.samples(1009):
        pair, outs = (cut(a + 1), cut(a[::-1])), (cut.blank(len(a)), cut.blank(len(a)))
        expected = list(itertools.accumulate(zip(a + 1, a[::-1], strict=True), compose_modulo, initial=(3, 4)))
        assert dpl.inclusive_scan(cut.team, pair, compose_modulo, init=(3, 4), out=outs) is outs
        assert list(zip(*outs, strict=True)) == expected[1:]
        assert dpl.reduce(cut.team, pair, compose_modulo, init=(3, 4)) == expected[-1]


def check_fold_types(cut):
    team, tenths = cut.team, np.full(1 << 20, 0.1, np.float32)
    total = dpl.reduce(team, cut(tenths))
    assert total.dtype == np.float32 and abs(total / tenths.sum(dtype=float) - 1) < 1e-6
    same(dpl.inclusive_scan(team, cut(np.full(7, 90, np.uint8))), 90 * np.arange(1, 8))
    same(dpl.inclusive_scan(team, cut(np.array([-9, -12, -4, -7, -2])), max), [-9, -9, -4, -4, -2])
    keys, nineties = cut(np.zeros(3, int)), cut(np.full(3, 90, np.uint8))
    same(dpl.inclusive_scan_by_segment(team, keys, nineties, dtype=np.uint8), [90, 180, 14])
    same(dpl.reduce_by_segment(team, keys, nineties, dtype=np.uint8), ([0], [14]))
    same(dpl.reduce_by_key(team, keys, nineties, dtype=np.uint8), ([0], [14]))
    assert dpl.reduce(team, cut(np.arange(9) * (1 + 2j))) == 36 + 72j
    assert dpl.transform_reduce(team, cut(np.arange(9)), tens, axis=0) == 0
    same(dpl.transform_inclusive_scan(team, cut(np.arange(30)), tens), np.cumsum(np.arange(30) // 10))
    same(dpl.transform_exclusive_scan(team, cut(np.arange(8, 12)), tens), [0, 0, 0, 1])
    cell = np.zeros((), np.float64)
    assert dpl.reduce(team, cut(np.arange(9)), out=cell) == 36
    with pytest.raises(ValueError, match="init"):
        dpl.reduce(team, cut(np.arange(0)), max)


def check_maps(cut):
    team = cut.team
    for a in cut.samples(100):
        n, x = len(a), cut(a)
        same(dpl.transform(team, (x, cut(2 * a)), operator.add, out=cut.blank(n)), 3 * a)
        same(dpl.transform_if(team, x, tens, is_odd, out=cut.blank(n)), np.where(a % 2, a // 10, -1))
        same(dpl.adjacent_difference(team, x), np.diff(a, prepend=0))
        same(dpl.reverse_copy(team, x), a[::-1])
        same(dpl.rotate_copy(team, x, n // 3), np.roll(a, -(n // 3)))
        same(dpl.replace_copy(team, x, 7, -7), np.where(a == 7, -7, a))
        same(dpl.replace_copy_if(team, x, is_odd, 0), np.where(a % 2, 0, a))
        dpl.for_each(team, x, tens)
        same(x, a // 10)
        dpl.generate(team, x, tens)
        same(x, np.arange(n) // 10)
        dpl.replace(team, x, 0, 3)
        dpl.replace_if(team, x, is_odd, -1)
        dpl.fill(team, x[1::3], 8)
        expected = np.arange(n) // 10
        expected[(expected == 0) | (expected % 2 == 1)] = -1
        expected[1::3] = 8
        same(x, expected)


def check_overlapping_writes(cut):
    team = cut.team
    for a in cut.samples(100):
        n, k = len(a), len(a) // 3
        for call, expected in [
            (lambda x: dpl.reverse(team, x), a[::-1]),
            (lambda x, k=k: dpl.rotate(team, x, k), np.roll(a, -k)),
            (lambda x, k=k: dpl.shift_left(team, x, k), np.r_[a[k:], a[n - k :]]),
            (lambda x, k=k: dpl.shift_right(team, x, k), np.r_[a[:k], a[: n - k]]),
            (lambda x: dpl.adjacent_difference(team, x, out=x), np.diff(a, prepend=0)),
            (lambda x: dpl.inclusive_scan(team, x[:-1], out=x[1:]), np.r_[a[:1], np.cumsum(a[:-1])]),
            (lambda x: dpl.inclusive_scan(team, x[::-1], out=x), np.cumsum(a[::-1])),
        ]:
            call(x := cut(a))
            same(x, expected)
        dpl.shuffle(team, x := cut(a), seed=5)
        dpl.shuffle(dpl.par, shuffled := a.copy(), seed=5)
        same(x, shuffled)
        x, y = cut(a), cut(-a)
        dpl.swap_ranges(team, x, y)
        same((x, y), (-a, a))


def check_gather_and_scatter(cut):
    team = cut.team
    for a in cut.samples(100):
        n = len(a)
        wanted, shuffle = cut.random.integers(-n, max(n, 1), size=2 * n), cut.random.permutation(n)
        same(dpl.gather(team, cut(a), cut(wanted)), a[wanted])
        same(dpl.gather(team, cut(a), wanted, out=np.empty(2 * n, int)), a[wanted])
        same(dpl.gather(team, a, cut(wanted)), a[wanted])
        expected = np.full(n + 2, -1)
        expected[shuffle] = a
        same(dpl.scatter(team, cut(a), cut(shuffle), out=cut.blank(n + 2)), expected)
        same(dpl.scatter(team, cut(a), cut(shuffle), out=np.full(n + 2, -1)), expected)
    with pytest.raises(IndexError):
        dpl.gather(team, cut(np.arange(5)), cut(np.array([0, 1, 5])))


def check_finds_and_tests(cut):
    team = cut.team
    for a in cut.samples(4):
        n, x, items = len(a), cut(a), a.tolist()
        assert dpl.find(team, x, 3) == first_index(a == 3) and dpl.find(team, x, 9) is None
        assert (dpl.find_if(team, x, is_odd), dpl.find_if_not(team, x, is_odd)) == tuple(
            first_index(a % 2 == wanted) for wanted in (1, 0)
        )
        assert (dpl.count(team, x, 3), dpl.count_if(team, x, is_odd)) == (items.count(3), sum(a % 2))
        verdicts = [test(team, x, is_odd) for test in (dpl.all_of, dpl.any_of, dpl.none_of)]
        assert verdicts == [all(a % 2), any(a % 2), not any(a % 2)]
        assert dpl.adjacent_find(team, x) == first_index(a[1:] == a[:-1])
        assert dpl.find_first_of(team, x, cut(np.array([9, 2]))) == first_index(a == 2)
        b = a + (np.arange(n) == 2 * n // 3)
        assert dpl.equal(team, x, cut(a)) and dpl.mismatch(team, x, cut(b)) == first_index(a != b)
        assert dpl.lexicographical_compare(team, x, cut(b)) == (items < b.tolist())
        assert dpl.minmax_element(team, x) == ((a.argmin(), a.argmax()) if n else None)
        assert (dpl.min_element(team, x), dpl.max_element(team, x)) == ((a.argmin(), a.argmax()) if n else (None, None))
        parted = np.r_[a[a % 2 == 1], a[a % 2 == 0]]
        assert dpl.is_partitioned(team, cut(parted), is_odd)
        assert dpl.partition_point(team, cut(parted), is_odd) == sum(a % 2)


def check_what_crosses_each_cut(cut):
    """Something happens at one position only, and in turn that is on either side of every cut."""
    team, n = cut.team, 12
    for at in range(1, n - 2):
        ramp, marks = np.arange(n), np.zeros(n, int)
        ramp[at], marks[at : at + 3] = -1, 5
        x, marked = dpl.asarray(ramp, team), dpl.asarray(marks, team)
        assert dpl.is_sorted_until(team, x) == at and not dpl.is_sorted(team, x)
        assert dpl.is_heap_until(team, dpl.asarray(-ramp, team)) == at and not dpl.is_heap(team, x)
        assert dpl.search(team, marked, [0, 5, 5, 5]) == at - 1
        assert dpl.find_end(team, marked, cut(np.array([5, 5]))) == at + 1
        assert (dpl.search_n(team, marked, 3, 5), dpl.search_n(team, marked, 4, 5)) == (at, None)
    assert dpl.search(team, x, ramp) == 0 and dpl.is_sorted(team, cut(np.arange(n)))


def check_find_stops_early(cut):
    assert dpl.find(cut.team, views.iota(2**50), 3_000_000) == 3_000_000


def check_selects(cut):
    team = cut.team
    for a in cut.samples(30):
        n, x, odd = len(a), cut(a), a % 2 == 1
        same(dpl.copy_if(team, x, is_odd), a[odd])
        out = cut.blank(n + 1)
        same(dpl.remove_copy_if(team, x, is_odd, out=out), a[~odd])
        same(out[int((~odd).sum()) :], -1)
        same(dpl.remove_copy(team, x, 3), a[a != 3])
        same(dpl.indices_if(team, x, is_odd), np.flatnonzero(odd))
        same(dpl.partition_copy(team, x, is_odd), (a[odd], a[~odd]))
        firsts = a[[run[0] for run in runs_of(a // 10)]]
        same(dpl.unique_copy(team, x, same_tens), firsts)
        same(dpl.unique(team, cut(a), same_tens), firsts)
        same(dpl.remove(team, cut(a), 3), a[a != 3])
        same(dpl.remove_if(team, cut(a), is_odd), a[~odd])
        assert dpl.partition(team, cut(a), is_odd) == dpl.stable_partition(team, x, is_odd) == odd.sum()
        same(x, np.r_[a[odd], a[~odd]])
    with pytest.raises(ValueError, match="holds 2"):
        dpl.copy_if(team, cut(np.arange(9)), is_odd, out=cut.blank(2))


def check_runs_that_span_segments(cut):
    team = cut.team
    for keys in (*cut.samples(2), *map(np.sort, cut.samples(3)), np.zeros(40, int)):
        values, runs = cut.random.integers(100, size=len(keys)), runs_of(keys)
        heads, k, v = [run[0] for run in runs], cut(keys), cut(values)
        found = dpl.reduce_by_segment(team, k, v)
        same(found, (keys[heads], [values[run].sum() for run in runs]))
        assert found[0].sizes == found[1].sizes
        same(dpl.run_length_encode(team, k), (keys[heads], [len(run) for run in runs]))
        same(dpl.unique_by_key(team, k, v), (keys[heads], values[heads]))
        sums = np.array([total for run in runs for total in np.cumsum(values[run])], int)
        same(dpl.inclusive_scan_by_segment(team, k, v, init=5), 5 + sums)
        same(dpl.exclusive_scan_by_segment(team, k, v, init=5, out=cut.blank(len(keys))), 5 + sums - values)
        distinct = np.unique(values)
        same(dpl.reduce_by_key(team, v, k), (distinct, [keys[values == each].sum() for each in distinct]))


def check_histograms(cut):
    team = cut.team
    for a in cut.samples(1000):
        a = (a / 7).astype(np.float32)
        same(dpl.histogram(team, cut(a), 7), np.histogram(a, 7)[0])
        same(dpl.histogram(team, cut(a), 7, out=np.zeros(7, np.uint32)), np.histogram(a, 7)[0])
        weights = np.arange(len(a), dtype=np.float32)
        counts = dpl.histogram(team, cut(a), [0, 5, 99], weights=cut(weights), out=cut.blank(2, np.float32))
        same(counts, np.histogram(a, [0, 5, 99], weights=weights)[0])


def check_sorts(cut):
    team = cut.team
    for a in (*cut.samples(1000), *cut.samples(2)):
        n, x, by_tens = len(a), cut(a), np.argsort(a // 10, kind="stable")
        same(dpl.sorted(team, x, key=tens, out=cut.blank(n)), a[by_tens])
        same(dpl.argsort(team, x), np.argsort(a, kind="stable"))
        best = np.argsort(-a, kind="stable")[:5]
        same(dpl.top_k(team, x, 5), (a[best], best))
        same(dpl.partial_sort_copy(team, x, 5), np.sort(a)[:5])
        sizes, values = x.sizes, cut(np.arange(n))
        dpl.stable_sort_by_key(team, x, values)
        same((x, values), (np.sort(a), np.argsort(a, kind="stable")))
        assert x.sizes == sizes
        for call in (dpl.sort, dpl.stable_sort, lambda p, x, n=n: dpl.partial_sort(p, x, n)):
            call(team, x := cut(a))
            same(x, np.sort(a))
        dpl.nth_element(team, x := cut(a), n // 2)
        same(x[n // 2 : n // 2 + 1], np.sort(a)[n // 2 : n // 2 + 1])
        dpl.inplace_merge(team, x := cut(np.r_[np.sort(a[: n // 2]), np.sort(a[n // 2 :])]), n // 2)
        same(x, np.sort(a))


def check_sort_orders(cut):
    a = cut.random.choice([np.nan, -0.0, 0.0, 1.5, -np.inf], 300)
    dpl.sort(cut.team, x := cut(a))
    same(x, np.sort(a))
    b = cut.random.integers(100, size=300)
    dpl.stable_sort(cut.team, x := cut(b), comp=lambda p, q: p // 10 < q // 10, reverse=True)
    assert x.tolist() == sorted(b.tolist(), key=tens, reverse=True)
    x = cut(b)
    try:
        dpl.sort(cut.team, x, comp=lambda p, q: (p + 2 * q) % 3 == 0)
    except ValueError as error:
        assert "inconsistent" in str(error)
    same(np.sort(x), np.sort(b))


def check_sorted_ranges(cut):
    team = cut.team
    for a in map(np.sort, cut.samples(20)):
        b = np.sort(cut.random.integers(20, size=len(a) // 2))
        x, y, left, right = cut(a), cut(b), Counter(a.tolist()), Counter(b.tolist())
        same(dpl.merge(team, x, y), np.sort(np.r_[a, b]))
        for algorithm, expected in [
            (dpl.set_union, left | right),
            (dpl.set_intersection, left & right),
            (dpl.set_difference, left - right),
            (dpl.set_symmetric_difference, (left - right) + (right - left)),
        ]:
            same(algorithm(team, x, y, out=cut.blank(2 * len(a))), sorted(expected.elements()))
        assert dpl.includes(team, x, y) == (right <= left) and dpl.includes(team, x, cut(a[::2]))
        same(dpl.lower_bound(team, x, y), np.searchsorted(a, b))
        same(dpl.upper_bound(team, x, b), np.searchsorted(a, b, "right"))
        same(dpl.binary_search(team, x, y), np.isin(b, a))


def check_ragged(cut):
    team = cut.team
    for a, count in itertools.product(cut.samples(100), (0, 1, 3, 40)):
        bounds = np.sort(cut.random.integers(len(a) + 1, size=count + 1))
        x, offsets, scanned, ordered = cut(a), cut(bounds), a.copy(), a.copy()
        for start, stop in itertools.pairwise(bounds):
            scanned[start:stop], ordered[start:stop] = 5 + np.cumsum(a[start:stop]), np.sort(a[start:stop])
        sums = dpl.segmented_reduce(team, x, offsets, init=5)
        assert isinstance(sums, dpl.DistributedArray)
        same(sums, [5 + a[start:stop].sum() for start, stop in itertools.pairwise(bounds)])
        same(dpl.segmented_scan(team, x, offsets, init=5), scanned)
        dpl.segmented_sort(team, x, offsets)
        same(x, ordered)
    for wrong in ([0, 6, 3, 9], [0, 10], [-1, 4], [9, 0], [0, 2, 8, 1, 9, 9]):
        with pytest.raises(ValueError, match="offsets"):
            dpl.segmented_reduce(team, cut(np.arange(9)), cut(np.array(wrong)), init=5)


def check_folds_by_index(cut):
    for a, size in itertools.product(cut.samples(1009), (3, 1500)):
        indices, expected = cut.random.integers(size, size=len(a)), [(3, 4)] * size
        for index, pair in zip(indices, zip(a + 1, a[::-1], strict=True), strict=True):
            expected[index] = compose_modulo(expected[index], pair)
        found = dpl.reduce_by_index(
            cut.team, cut(indices), (cut(a + 1), cut(a[::-1])), compose_modulo, size=size, init=(3, 4)
        )
        assert list(zip(*found, strict=True)) == expected
    with pytest.raises(IndexError):
        dpl.reduce_by_index(
            cut.team, cut(np.array([0, 3])), (cut(a[:2]), cut(a[:2])), compose_modulo, size=3, init=(3, 4)
        )


def check_expand_join_and_windows(cut):
    team = cut.team
    for a in cut.samples(40):
        n, x, b = len(a), cut(a), cut.random.choice([3, 3, 7, 20, 50], size=9)
        same(dpl.expand(team, x, cut(a % 3)), np.repeat(a, a % 3))
        pairs = [(i, j) for i in range(n) for j in np.flatnonzero(b == a[i]).tolist() or [-1]]
        assert list(zip(*dpl.join(team, x, cut(b), how="left"), strict=True)) == pairs
        for width in (1, 4, n // 2 + 1, n + 1):
            same(dpl.window_reduce(team, x, width), [a[i : i + width].sum() for i in range(n - width + 1)])


def check_slices_are_views(cut):
    a = np.arange(23)
    x = cut(a)
    for key in (slice(3, 17), slice(None, None, -1), slice(20, 1, -3), slice(2, None, 5), slice(9, 4)):
        assert len(x[key]) == sum(x[key].sizes) == len(a[key])
        same(x[key][1::2], a[key][1::2])
        same(dpl.inclusive_scan(cut.team, x[key]), np.cumsum(a[key]))
    x[20:1:-3] = 0
    x[0] = 7
    x[1:3] = cut(np.array([8, 9]))
    a[20:1:-3], a[:3] = 0, [7, 8, 9]
    assert x.tolist() == a.tolist() and (x[-1], x[0]) == (22, 7)


def check_views_and_iterators(cut):
    team, a = cut.team, np.arange(40)
    x, y, out = cut(a), cut(3 * a), cut.blank(40)
    products = views.transform(views.zip(x, views.reverse(y)), operator.mul)
    assert dpl.reduce(team, products[5:]) == (a * 3 * a[::-1])[5:].sum()
    same(products, a * 3 * a[::-1])
    same(dpl.transform(team, views.enumerate(y), operator.add), 4 * a)
    dpl.inclusive_scan(team, views.iota(40), out=views.transform_output(out, tens))
    same(out, np.cumsum(a) // 10)
    assert isinstance(dpl.copy(team, views.iota(9)), dpl.DistributedArray)
    dpl.copy(team, views.permute(y, a[::-1]), out=views.permute(out, cut((a + 1) % 40)))
    same(out, np.roll(3 * a[::-1], 1))
    end = stl.inclusive_scan(team, stl.begin(x), stl.end(x), stl.begin(out))
    assert end == stl.end(out) and stl.begin(out)[4] == 10
    stl.for_each(team, stl.begin(out) + 30, end, tens)
    same(out, np.r_[np.cumsum(a)[:30], np.cumsum(a)[30:] // 10])


def check_the_cpp_form(cut):
    team, a = cut.team, cut.random.integers(10, size=60)
    x, kept, counts = cut(a), cut.blank(60), cut.blank(3)
    first, last = stl.begin(x), stl.end(x)
    least, greatest = stl.minmax_element(team, first, last)
    assert (least - first, greatest - first) == (a.argmin(), 59 - a[::-1].argmax())
    assert stl.copy_if(team, first, last, stl.begin(kept), is_odd) - stl.begin(kept) == sum(a % 2)
    stl.histogram(team, first, last, 3, 0, 9, stl.begin(counts))
    same(counts, np.bincount(a[a < 9] // 3, minlength=3))
    stl.sort(team, stl.begin(x[10:]), stl.end(x[10:]))
    same(x, np.r_[a[:10], np.sort(a[10:])])
    same(x[10 : stl.unique(team, first + 10, last) - first], np.unique(a[10:]))


def check_records(cut):
    table = np.zeros(20, [("id", "i2"), ("weight", "f8")])
    table["id"], table["weight"] = np.arange(20)[::-1], np.arange(20) / 2
    x = cut(table)
    assert x.dtype == table.dtype and dpl.reduce(cut.team, x).tolist() == (190, 95.0)
    dpl.sort(cut.team, x)
    same(x, table[::-1])


def check_plain_and_distributed_together(cut):
    team, a = cut.team, np.arange(30)
    plain = dpl.inclusive_scan(team, a)
    assert type(plain) is np.ndarray
    same(plain, np.cumsum(a))
    same(dpl.inclusive_scan(team, cut(a), out=np.zeros(30, int)), np.cumsum(a))
    same(dpl.inclusive_scan(team, a, out=cut.blank(30)), np.cumsum(a))
    same(dpl.reduce(team, a.reshape(5, 6), axis=1), a.reshape(5, 6).sum(1))
    same(dpl.copy_if(team, a.tolist(), is_odd), a[1::2])
    dpl.sort(team, backwards := a[::-1].copy())
    same(backwards, a)
    x = cut(a[::-1])
    assert dpl.reduce(dpl.par, x) == dpl.reduce(dpl.par.nowait, x).result() == a.sum()
    dpl.sort(dpl.par, x)
    same(dpl.inclusive_scan(dpl.par, x), np.cumsum(a))
    assert type(dpl.asarray(x, dpl.par)) is np.ndarray
    with pytest.raises(dpl.AccessError, match="distributed"):
        dpl.reduce(dpl.par.strict, x)


def check_captured_arrays_are_read_only(cut):
    team, a = cut.team, np.arange(30)
    for table in (a * a, cut(a * a)):

        def overwrite(i, table=table):
            table[i] = 0

        same(dpl.transform(team, cut(a), lambda i, table=table: table[29 - i]), (a * a)[::-1])

        def count(i, table=table):
            atomic.add(table, i, 1)

        cause = r"`table`.* or an atomic.* captured arrays are read-only"
        for x in (cut(a), a.copy()):
            for write in (overwrite, count):
                with pytest.raises(ValueError, match=cause):
                    dpl.for_each(team, x, write)
        same(table, a * a)


def check_nowait(cut):
    later, a = cut.team.nowait, np.arange(5000)
    x, y = cut(a), cut.blank(5000)
    dpl.fill(later, x, 3)
    scanned = dpl.inclusive_scan(later, x, out=y)
    total = dpl.reduce(later, scanned)
    assert total.result() == 3 * 5000 * 5001 // 2 and scanned.result() is y
    dpl.reverse(later, y)
    same(y, 3 * (a + 1)[::-1])
    dpl.gather(later, x, cut(np.array([5000])))
    with pytest.raises(IndexError):
        later.wait()
    assert dpl.zeros(4, int, later).result().tolist() == [0] * 4
    for source in (cut(a[:5]), a[:5]):
        parts = dpl.partition_copy(later, source, is_odd)
        assert (parts[0].result().tolist(), parts[-1][1:].result().tolist(), parts[1][2].result()) == (
            [1, 3],
            [2, 4],
            4,
        )
        assert dpl.copy(later, (source, source))[1].result().tolist() == [0, 1, 2, 3, 4]


def check_an_error_in_one_segment_is_raised_everywhere(cut):
    class LocalError(ArithmeticError):
        pass

    def refuse_last(v):
        if v == 29:
            raise LocalError("the last")
        return v

    x = cut(np.arange(30))
    for call in (dpl.transform, dpl.transform_inclusive_scan, dpl.copy_if, lambda p, x, f: dpl.sort(p, x, key=f)):
        with pytest.raises(LocalError, match="the last"):
            call(cut.team, x, refuse_last)
    same(x, np.arange(30))


def check_bad_arguments(cut):
    team = cut.team
    for sizes in ([5] * (cut.count + 1), [4] + [0] * (cut.count - 1), [-1] + [6] * (cut.count - 1)):
        with pytest.raises(ValueError, match="sizes"):
            dpl.zeros(5, int, team, sizes=sizes)
    with pytest.raises(ValueError, match="first axis"):
        dpl.asarray(np.ones(()), team)
    out = cut.blank(4)
    with pytest.raises(ValueError, match="holds 4"):
        dpl.inclusive_scan(team, cut(np.arange(5)), out=out)
    with pytest.raises(TypeError):
        dpl.copy(team, cut(np.ones(4)), out=out)
    with pytest.raises(dpl.CompileError):
        dpl.transform(team, out, lambda v: str(v), out=out)
    same(out, [-1] * 4)


FLAT_CHECKS = {
    name.removeprefix("check_"): check for name, check in list(globals().items()) if name.startswith("check_")
}
ON_DEVICES = [
    "scan_between_segments_that_do_not_line_up",
    "folds_keep_order",
    "runs_that_span_segments",
    "gather_and_scatter",
    "histograms",
    "sort_orders",
    "stencils",
    "ragged",
    "nowait",
]
"""Between them these take every path that moves data."""
