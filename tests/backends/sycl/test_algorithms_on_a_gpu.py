"""Each family with a GPU's kernels and grain, on float32 data, and with no float64 to lean on.

The long form is `pytest --sycl-as-gpu -k "sycl and not adopts" tests/operands tests/algorithms`. The test left out
needs the device's usual context.
"""

import numpy as np
import pytest

import pydpl as dpl

N = 6000
# Whole numbers, so that sums are exact in any grouping.
X = np.random.default_rng(0).integers(-500, 500, N).astype(np.float32)
ASCENDING, GRID, POSITIONS = np.sort(X), X.reshape(200, 30), np.random.default_rng(0).permutation(N)
KEYS, FIRSTS = np.unique(ASCENDING, return_index=True)
OFFSETS = np.array([0, 1, 1, 40, 4000, N])
SEGMENTS = np.split(X, OFFSETS[1:-1])


def after(change, policy, *arguments, **keywords):
    x = X.copy()
    change(policy, x, *arguments, **keywords)
    return x


CASES = {
    "gather": (lambda p: dpl.gather(p, X, POSITIONS), X[POSITIONS]),
    "replace": (lambda p: after(dpl.replace, p, 7.0, 0.1), np.where(X == 7, np.float32(0.1), X)),
    "rotate": (lambda p: after(dpl.rotate, p, 77), np.roll(X, -77)),
    "count": (lambda p: dpl.count(p, X, 7.0), np.sum(X == 7)),
    "find_if": (lambda p: dpl.find_if(p, X, lambda v: v > 498.5), np.argmax(X > 498.5)),
    "minmax_element": (lambda p: dpl.minmax_element(p, X), (X.argmin(), X.argmax())),
    "float16 reduce": (lambda p: dpl.reduce(p, np.sign(X).astype("f2"), init=0.5), np.sign(X).sum() + 0.5),
    "reduce rows": (lambda p: dpl.reduce(p, GRID, axis=1), GRID.sum(axis=1)),
    "scan rows": (lambda p: dpl.inclusive_scan(p, GRID, axis=1), GRID.cumsum(axis=1)),
    "scan columns": (lambda p: dpl.inclusive_scan(p, GRID, axis=0), GRID.cumsum(axis=0)),
    "copy_if": (lambda p: dpl.copy_if(p, X, lambda v: v > 0.5), X[X > 0.5]),
    "stable_partition": (lambda p: after(dpl.stable_partition, p, lambda v: v > 0), np.r_[X[X > 0], X[X <= 0]]),
    "unique_copy": (lambda p: dpl.unique_copy(p, ASCENDING), KEYS),
    "sort": (lambda p: after(dpl.sort, p), ASCENDING),
    "argsort by comparison": (
        lambda p: dpl.argsort(p, X, comp=lambda a, b: bool(a > b)),
        np.argsort(-X, kind="stable"),
    ),
    "sort by a Python float": (lambda p: dpl.sorted(p, POSITIONS, key=lambda i: int(i) * -0.5), np.arange(N)[::-1]),
    "top_k": (lambda p: dpl.top_k(p, X, 9)[1], np.argsort(-X, kind="stable")[:9]),
    "merge": (lambda p: dpl.merge(p, ASCENDING, KEYS), np.sort(np.r_[X, KEYS])),
    "set_intersection": (lambda p: dpl.set_intersection(p, ASCENDING, KEYS[::2]), KEYS[::2]),
    "lower_bound": (lambda p: dpl.lower_bound(p, ASCENDING, X), np.searchsorted(ASCENDING, X)),
    "reduce_by_segment": (lambda p: dpl.reduce_by_segment(p, ASCENDING, X), (KEYS, np.add.reduceat(X, FIRSTS))),
    "segmented_reduce": (lambda p: dpl.segmented_reduce(p, X, OFFSETS), [each.sum() for each in SEGMENTS]),
    "segmented_sort": (lambda p: after(dpl.segmented_sort, p, OFFSETS), np.concatenate([*map(np.sort, SEGMENTS)])),
    "histogram": (lambda p: dpl.histogram(p, X, 7, weights=X), np.histogram(X, 7, weights=X)[0]),
    "histogram of integers": (lambda p: dpl.histogram(p, POSITIONS, 7), np.histogram(POSITIONS, 7)[0]),
    "histogram by edges": (lambda p: dpl.histogram(p, X, [-9.1, 0.1, 77]), np.histogram(X, [-9.1, 0.1, 77])[0]),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.one_in(2)
def test_the_result_is_numpys(sycl_gpu32, name):
    call, expected = CASES[name]

    assert np.array_equal(call(sycl_gpu32), expected)
