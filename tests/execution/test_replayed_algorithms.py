"""Every replayable algorithm, on new data and new numbers at each call, against NumPy."""

import ast
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import pydpl as dpl

SIZE = 12
ROUNDS = 24


def first(tests):
    return next(iter(np.flatnonzero(tests).tolist()), None)


def until(breaks):
    return SIZE if first(breaks) is None else first(breaks) + 1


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


def one_to_eight(policy):
    return dpl.asarray(np.arange(1, 9), policy)


def sums_in_runs(keys, values):
    return np.concatenate([run.cumsum() for run in np.split(values, np.flatnonzero(np.diff(keys)) + 1)])


def parents(x):
    return x[np.arange(SIZE - 1) // 2]


# By algorithm: the call on (policy, x, y, k), and the answer from (x, y, k). `y` is a permutation of its positions.
ANYWHERE = {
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
    "transform": (lambda p, x, y, k: dpl.transform(p, y, lambda i: (x[i], k)), lambda x, y, k: (x[y], [k] * SIZE)),
    "copy": (lambda p, x, y, k: dpl.copy(p, x[::-2]), lambda x, y, k: x[::-2]),
    "fill": (in_place(lambda p, x, y, k: dpl.fill(p, x, k)), lambda x, y, k: [k] * SIZE),
    "generate": (in_place(lambda p, x, y, k: dpl.generate(p, x, times(k))), lambda x, y, k: np.arange(SIZE) * k),
    "gather": (lambda p, x, y, k: dpl.gather(p, x, y), lambda x, y, k: x[y]),
    "scatter": (
        lambda p, x, y, k: dpl.scatter(p, x, y, out=dpl.empty(SIZE, x.dtype, p)),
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
    "lower_bound": (lambda p, x, y, k: dpl.lower_bound(p, one_to_eight(p), x), lambda x, y, k: np.maximum(x - 1, 0)),
    "upper_bound": (lambda p, x, y, k: dpl.upper_bound(p, one_to_eight(p), x), lambda x, y, k: x),
    "binary_search": (lambda p, x, y, k: dpl.binary_search(p, one_to_eight(p), x), lambda x, y, k: x > 0),
}
WITH_KERNELS_OF_THEIR_OWN = {
    "find": (lambda p, x, y, k: dpl.find(p, x, k), lambda x, y, k: first(x == k)),
    "find_if": (lambda p, x, y, k: dpl.any_of(p, x, above(k)), lambda x, y, k: bool((x > k).any())),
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
}
CASES = ANYWHERE | WITH_KERNELS_OF_THEIR_OWN
# One of each kind, because its kernels are slow to compile. Its finds and selects must not be replayed.
ON_SYCL = ("reduce", "exclusive_scan", "transform", "reverse", "find", "mismatch", "is_sorted", "copy_if")


def plain(result):
    if isinstance(result, tuple):
        return tuple(map(plain, result))
    return result.tolist() if hasattr(result, "tolist") else result


@pytest.mark.parametrize(
    ("backend", "name"), [*product(["par", "cuda"], CASES), *product(["sycl"], ON_SYCL)], indirect=["backend"]
)
def test_a_replayed_call_answers_for_its_own_data(backend, replays, name):
    call, answer = CASES[name]
    random, kinds = np.random.default_rng(1), set()
    for _ in range(ROUNDS):
        x, y, k = random.integers(random.integers(1, 6), size=SIZE), random.permutation(SIZE), int(random.integers(5))
        expected = plain(answer(x.copy(), y.copy(), k))

        result = call(backend, dpl.asarray(x, backend), dpl.asarray(y, backend), k)

        assert plain(result) == expected
        kinds.add(type(result))
    assert len(kinds - {type(None)}) == 1
    if name in ANYWHERE or backend.device.backend != "sycl":
        assert len(replays) >= ROUNDS - 2


def test_every_replayable_algorithm_has_a_case():
    modules = (ast.parse(path.read_text()) for path in Path(dpl.__file__).with_name("algorithms").glob("*.py"))
    functions = (node for module in modules for node in module.body if isinstance(node, ast.FunctionDef))
    marked = {each.name for each in functions if any("replayable" in ast.unparse(d) for d in each.decorator_list)}
    assert marked == set(CASES)
