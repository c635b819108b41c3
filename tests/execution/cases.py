"""A call of every algorithm, with its answer from NumPy."""

import collections

import numpy as np
from philox_oracle import permutation

import pydpl as dpl


def first(tests):
    return next(iter(np.flatnonzero(tests).tolist()), None)


def until(breaks):
    return len(breaks) + 1 if first(breaks) is None else first(breaks) + 1


def with_set(x, where, value):
    x = x.copy()
    x[where] = value
    return x


def in_place(call):
    return lambda p, x, y, k: (call(p, x, y, k), x)[1]


def above(k):
    return lambda v: v > k


def times(k):
    return lambda v: v * k


def runs(x):
    starts = np.flatnonzero(np.diff(x, prepend=-1))
    return x[starts], starts, np.diff(starts, append=len(x))


def of_sorted(algorithm):
    return lambda p, x, y, k: algorithm(p, dpl.sorted(p, x), dpl.sorted(p, y))


def of_multisets(combine):
    return lambda x, y, k: sorted(combine(*(collections.Counter(each.tolist()) for each in (x, y))).elements())


def stable(keys):
    return np.argsort(keys, kind="stable")


def then_x(algorithm, *arguments, **options):
    return in_place(lambda p, x, y, k: algorithm(p, x, *arguments, **options))


def parted(x, k):
    return np.concatenate([x[x > k], x[x <= k]])


def sums_in_runs(keys, values):
    return np.concatenate([run.cumsum() for run in np.split(values, np.flatnonzero(np.diff(keys)) + 1)])


def parents(x):
    return x[np.arange(len(x) - 1) // 2]


# By algorithm: the call on (policy, x, y, k), and the answer from (x, y, k). `y` is a permutation of its positions.
CASES = {
    "reduce": (lambda p, x, y, k: dpl.reduce(p, x, init=k), lambda x, y, k: x.sum() + k),
    "transform_reduce": (
        lambda p, x, y, k: dpl.transform_reduce(p, (x, y), lambda a, b: (a * k, b)),
        lambda x, y, k: (x.sum() * k, y.sum()),
    ),
    "inclusive_scan": (lambda p, x, y, k: dpl.inclusive_scan(p, x, out=y), lambda x, y, k: x.cumsum()),
    "exclusive_scan": (lambda p, x, y, k: dpl.exclusive_scan(p, x, init=k), lambda x, y, k: x.cumsum() - x + k),
    "transform_inclusive_scan": (
        lambda p, x, y, k: dpl.transform_inclusive_scan(p, x, times(k), max),
        lambda x, y, k: np.maximum.accumulate(x * k),
    ),
    "transform_exclusive_scan": (
        lambda p, x, y, k: dpl.transform_exclusive_scan(p, x, times(k)),
        lambda x, y, k: (x.cumsum() - x) * k,
    ),
    "inclusive_scan_by_segment": (
        lambda p, x, y, k: dpl.inclusive_scan_by_segment(p, x, y, init=k),
        lambda x, y, k: sums_in_runs(x, y) + k,
    ),
    "exclusive_scan_by_segment": (
        lambda p, x, y, k: dpl.exclusive_scan_by_segment(p, x, y, init=k),
        lambda x, y, k: sums_in_runs(x, y) - y + k,
    ),
    "for_each": (in_place(lambda p, x, y, k: dpl.for_each(p, x, times(k))), lambda x, y, k: x * k),
    "transform": (lambda p, x, y, k: dpl.transform(p, y, lambda i: (x[i], k)), lambda x, y, k: (x[y], [k] * len(x))),
    "copy": (lambda p, x, y, k: dpl.copy(p, x[::-2]), lambda x, y, k: x[::-2]),
    "fill": (in_place(lambda p, x, y, k: dpl.fill(p, x, k)), lambda x, y, k: [k] * len(x)),
    "generate": (in_place(lambda p, x, y, k: dpl.generate(p, x, times(k))), lambda x, y, k: np.arange(len(x)) * k),
    "gather": (lambda p, x, y, k: dpl.gather(p, x, y), lambda x, y, k: x[y]),
    "scatter": (
        lambda p, x, y, k: dpl.scatter(p, x, y, out=dpl.copy(p, x)),
        lambda x, y, k: with_set(x, y, x),
    ),
    "reverse_copy": (lambda p, x, y, k: dpl.reverse_copy(p, x), lambda x, y, k: x[::-1]),
    "reverse": (in_place(lambda p, x, y, k: dpl.reverse(p, x)), lambda x, y, k: x[::-1]),
    "swap_ranges": (in_place(lambda p, x, y, k: dpl.swap_ranges(p, x, y)), lambda x, y, k: y),
    "transform_if": (
        lambda p, x, y, k: dpl.transform_if(p, x, times(k + 1), above(k), out=y),
        lambda x, y, k: np.where(x > k, x * (k + 1), y),
    ),
    "replace_copy": (lambda p, x, y, k: dpl.replace_copy(p, x, k, -k), lambda x, y, k: with_set(x, x == k, -k)),
    "replace_copy_if": (
        lambda p, x, y, k: dpl.replace_copy_if(p, x, new=-k, pred=above(k)),
        lambda x, y, k: with_set(x, x > k, -k),
    ),
    "replace": (in_place(lambda p, x, y, k: dpl.replace(p, x, k, -k)), lambda x, y, k: with_set(x, x == k, -k)),
    "replace_if": (
        in_place(lambda p, x, y, k: dpl.replace_if(p, x, above(k), -k)),
        lambda x, y, k: with_set(x, x > k, -k),
    ),
    "count": (lambda p, x, y, k: dpl.count(p, x, k), lambda x, y, k: int((x == k).sum())),
    "count_if": (lambda p, x, y, k: dpl.count_if(p, x, above(k)), lambda x, y, k: int((x > k).sum())),
    "minmax_element": (lambda p, x, y, k: dpl.minmax_element(p, x), lambda x, y, k: (x.argmin(), x.argmax())),
    "min_element": (lambda p, x, y, k: dpl.min_element(p, x, key=times(k)), lambda x, y, k: int((x * k).argmin())),
    "max_element": (lambda p, x, y, k: dpl.max_element(p, x, key=times(k)), lambda x, y, k: int((x * k).argmax())),
    "partition_point": (
        lambda p, x, y, k: dpl.partition_point(p, range(9, 0, -1), above(k)),
        lambda x, y, k: 9 - k,
    ),
    "lower_bound": (
        lambda p, x, y, k: dpl.lower_bound(p, dpl.views.iota(1, 9), x),
        lambda x, y, k: np.maximum(x - 1, 0),
    ),
    "upper_bound": (lambda p, x, y, k: dpl.upper_bound(p, dpl.views.iota(1, 9), x), lambda x, y, k: x),
    "binary_search": (lambda p, x, y, k: dpl.binary_search(p, dpl.views.iota(1, 9), x), lambda x, y, k: x > 0),
    "find": (lambda p, x, y, k: dpl.find(p, x, k), lambda x, y, k: first(x == k)),
    "any_of": (lambda p, x, y, k: dpl.any_of(p, x, above(k)), lambda x, y, k: bool((x > k).any())),
    "find_if_not": (lambda p, x, y, k: dpl.find_if_not(p, x, above(k)), lambda x, y, k: first(x <= k)),
    "adjacent_find": (lambda p, x, y, k: dpl.adjacent_find(p, x[:4]), lambda x, y, k: first(x[:3] == x[1:4])),
    "is_partitioned": (
        lambda p, x, y, k: dpl.is_partitioned(p, x, above(k)),
        lambda x, y, k: not (np.diff((x > k) * 1) > 0).any(),
    ),
    "mismatch": (lambda p, x, y, k: dpl.mismatch(p, x[:1], x[1:]), lambda x, y, k: int(x[0] == x[1])),
    "equal": (lambda p, x, y, k: dpl.equal(p, x[:1], x[1:2]), lambda x, y, k: bool(x[0] == x[1])),
    "find_first_of": (lambda p, x, y, k: dpl.find_first_of(p, x, y[:2]), lambda x, y, k: first(np.isin(x, y[:2]))),
    "search": (lambda p, x, y, k: dpl.search(p, x, y[:1]), lambda x, y, k: first(x == y[0])),
    "search_n": (lambda p, x, y, k: dpl.search_n(p, x, 2, k), lambda x, y, k: first((x[:-1] == k) & (x[1:] == k))),
    "is_sorted_until": (lambda p, x, y, k: dpl.is_sorted_until(p, x), lambda x, y, k: until(x[1:] < x[:-1])),
    "is_sorted": (lambda p, x, y, k: dpl.is_sorted(p, x), lambda x, y, k: not (x[1:] < x[:-1]).any()),
    "is_heap_until": (lambda p, x, y, k: dpl.is_heap_until(p, x), lambda x, y, k: until(x[1:] > parents(x))),
    "is_heap": (lambda p, x, y, k: dpl.is_heap(p, x), lambda x, y, k: not (x[1:] > parents(x)).any()),
    "copy_if": (lambda p, x, y, k: dpl.copy_if(p, x, above(k - 1)), lambda x, y, k: x[x >= k]),
    "remove_copy_if": (lambda p, x, y, k: dpl.remove_copy_if(p, x, above(k), out=y), lambda x, y, k: x[x <= k]),
    "remove_copy": (lambda p, x, y, k: dpl.remove_copy(p, x, k), lambda x, y, k: x[x != k]),
    "indices_if": (lambda p, x, y, k: dpl.indices_if(p, x, above(k)), lambda x, y, k: np.flatnonzero(x > k)),
    "find_if": (lambda p, x, y, k: dpl.find_if(p, x, above(k)), lambda x, y, k: first(x > k)),
    "all_of": (lambda p, x, y, k: dpl.all_of(p, x, above(k - 2)), lambda x, y, k: bool((x > k - 2).all())),
    "none_of": (lambda p, x, y, k: dpl.none_of(p, x, above(k)), lambda x, y, k: not (x > k).any()),
    "find_end": (
        lambda p, x, y, k: dpl.find_end(p, x, y[:1]),
        lambda x, y, k: max(np.flatnonzero(x == y[0]).tolist(), default=None),
    ),
    "lexicographical_compare": (
        lambda p, x, y, k: dpl.lexicographical_compare(p, x[1:], x),
        lambda x, y, k: x[1:].tolist() < x.tolist(),
    ),
    "adjacent_difference": (lambda p, x, y, k: dpl.adjacent_difference(p, x), lambda x, y, k: np.diff(x, prepend=0)),
    "rotate_copy": (lambda p, x, y, k: dpl.rotate_copy(p, x, 3), lambda x, y, k: np.roll(x, -3)),
    "rotate": (then_x(dpl.rotate, 3), lambda x, y, k: np.roll(x, -3)),
    "shuffle": (
        in_place(lambda p, x, y, k: dpl.shuffle(p, x, seed=k)),
        lambda x, y, k: x[permutation(len(x), k)],
    ),
    "shift_left": (then_x(dpl.shift_left, 3), lambda x, y, k: np.r_[x[3:], x[-3:]]),
    "shift_right": (then_x(dpl.shift_right, 3), lambda x, y, k: np.r_[x[:3], x[:-3]]),
    "remove": (lambda p, x, y, k: dpl.remove(p, x, k), lambda x, y, k: x[x != k]),
    "remove_if": (lambda p, x, y, k: dpl.remove_if(p, x, above(k)), lambda x, y, k: x[x <= k]),
    "unique": (lambda p, x, y, k: dpl.unique(p, x), lambda x, y, k: runs(x)[0]),
    "unique_copy": (lambda p, x, y, k: dpl.unique_copy(p, x), lambda x, y, k: runs(x)[0]),
    "partition_copy": (lambda p, x, y, k: dpl.partition_copy(p, x, above(k)), lambda x, y, k: (x[x > k], x[x <= k])),
    "partition": (lambda p, x, y, k: dpl.partition(p, x, above(k)), lambda x, y, k: int((x > k).sum())),
    "stable_partition": (
        in_place(lambda p, x, y, k: dpl.stable_partition(p, x, above(k))),
        lambda x, y, k: parted(x, k),
    ),
    "sort": (then_x(dpl.sort), lambda x, y, k: np.sort(x)),
    "stable_sort": (then_x(dpl.stable_sort, comp=lambda a, b: a // 2 < b // 2), lambda x, y, k: x[stable(x // 2)]),
    "sort_by_key": (in_place(lambda p, x, y, k: dpl.sort_by_key(p, y, x)), lambda x, y, k: x[stable(y)]),
    "stable_sort_by_key": (lambda p, x, y, k: (dpl.stable_sort_by_key(p, x, y), y)[1], lambda x, y, k: y[stable(x)]),
    "sorted": (lambda p, x, y, k: dpl.sorted(p, y, key=times(-1)), lambda x, y, k: np.sort(y)[::-1]),
    "argsort": (lambda p, x, y, k: dpl.argsort(p, x), lambda x, y, k: stable(x)),
    "nth_element": (lambda p, x, y, k: (dpl.nth_element(p, y, k + 1), y[k + 1 : k + 2])[1], lambda x, y, k: [k + 1]),
    "partial_sort": (lambda p, x, y, k: (dpl.partial_sort(p, y, 5), y[:5])[1], lambda x, y, k: np.arange(5)),
    "partial_sort_copy": (lambda p, x, y, k: dpl.partial_sort_copy(p, y, k + 2), lambda x, y, k: np.arange(k + 2)),
    "top_k": (lambda p, x, y, k: dpl.top_k(p, x, 5), lambda x, y, k: (x[stable(-x)[:5]], stable(-x)[:5])),
    "merge": (of_sorted(dpl.merge), lambda x, y, k: np.sort(np.r_[x, y])),
    "inplace_merge": (
        in_place(lambda p, x, y, k: (dpl.sort(p, x[:5]), dpl.sort(p, x[5:]), dpl.inplace_merge(p, x, 5))),
        lambda x, y, k: np.sort(x),
    ),
    "set_union": (of_sorted(dpl.set_union), of_multisets(lambda a, b: a | b)),
    "set_intersection": (of_sorted(dpl.set_intersection), of_multisets(lambda a, b: a & b)),
    "set_difference": (of_sorted(dpl.set_difference), of_multisets(lambda a, b: a - b)),
    "set_symmetric_difference": (of_sorted(dpl.set_symmetric_difference), of_multisets(lambda a, b: (a - b) + (b - a))),
    "includes": (of_sorted(dpl.includes), lambda x, y, k: False),
    "reduce_by_segment": (
        lambda p, x, y, k: dpl.reduce_by_segment(p, x, y),
        lambda x, y, k: (runs(x)[0], np.add.reduceat(y, runs(x)[1])),
    ),
    "reduce_by_key": (
        lambda p, x, y, k: dpl.reduce_by_key(p, x, y),
        lambda x, y, k: (np.unique(x), [y[x == key].sum() for key in np.unique(x)]),
    ),
    "reduce_by_index": (
        lambda p, x, y, k: dpl.reduce_by_index(p, x, y, size=6, init=k),
        lambda x, y, k: np.bincount(x, y, 6) + k,
    ),
    "expand": (lambda p, x, y, k: dpl.expand(p, y, x), lambda x, y, k: np.repeat(y, x)),
    "join": (lambda p, x, y, k: dpl.join(p, x, y), lambda x, y, k: (np.arange(len(x)), stable(y)[x])),
    "window_reduce": (
        lambda p, x, y, k: dpl.window_reduce(p, y, 5 * k + 1),
        lambda x, y, k: np.convolve(y, np.ones(5 * k + 1, int))[5 * k : len(y)],
    ),
    "unique_by_key": (lambda p, x, y, k: dpl.unique_by_key(p, x, y), lambda x, y, k: (runs(x)[0], y[runs(x)[1]])),
    "run_length_encode": (lambda p, x, y, k: dpl.run_length_encode(p, x), lambda x, y, k: runs(x)[::2]),
    "segmented_reduce": (
        lambda p, x, y, k: dpl.segmented_reduce(p, y, dpl.views.iota(0, 10, 3), init=k),
        lambda x, y, k: y[:9].reshape(3, 3).sum(1) + k,
    ),
    "segmented_scan": (
        lambda p, x, y, k: dpl.segmented_scan(p, y, dpl.views.iota(0, 10, 3)),
        lambda x, y, k: np.r_[y[:9].reshape(3, 3).cumsum(1).ravel(), y[9:]],
    ),
    "segmented_sort": (
        then_x(dpl.segmented_sort, dpl.views.iota(0, 10, 3)),
        lambda x, y, k: np.r_[np.sort(x[:9].reshape(3, 3)).ravel(), x[9:]],
    ),
    "histogram": (
        lambda p, x, y, k: dpl.histogram(p, x, 3, (0, k + 1)),
        lambda x, y, k: np.histogram(x, 3, (0, k + 1))[0],
    ),
}
WAIT_FOR_A_LENGTH = ("expand", "join")


def plain(result):
    if isinstance(result, dpl.Future):
        return plain(result.result())
    if isinstance(result, tuple):
        return tuple(map(plain, result))
    return result.tolist() if hasattr(result, "tolist") else result
