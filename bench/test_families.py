"""Each family of algorithms against the usual NumPy or CuPy way to the same result, in wall time with new results.

An algorithm that works in place is timed, on both sides, together with the copy that it works on.
"""

import functools

import numpy as np
import pytest

import pydpl as dpl

from .clocks import CupyWall, Wall

SIZE = 2**26
SIDE = 2**13


class Data:
    def __init__(self, xp):
        self.xp = xp
        self.random = xp.random.default_rng(0)
        self.x = self.random.integers(0, 2**31, SIZE, dtype=xp.int32)
        self.small = self.x & 63

    @functools.cached_property
    def real(self):
        return self.random.random(SIZE, dtype=self.xp.float32)

    @functools.cached_property
    def ordered(self):
        return self.xp.sort(self.x)

    @functools.cached_property
    def halves(self):
        ordered = (self.xp.sort(half) for half in self.x.reshape(2, -1))
        return tuple(half[starts(self.xp, half)] for half in ordered)

    @functools.cached_property
    def keys(self):
        return (self.xp.arange(SIZE) // 100).astype(self.xp.int32)

    @functools.cached_property
    def square(self):
        return self.x.reshape(SIDE, SIDE)

    def offsets(self, lengths):
        tiny = self.xp.arange(0, SIZE + 1, 64)
        return {"tiny": tiny, "huge": tiny[:: len(tiny) - 1].copy(), "mixed": self.xp.append(tiny[: 2**19], SIZE)}[
            lengths
        ]


def on_copy(x, change):
    copy = x.copy()
    change(copy)
    return copy


def starts(xp, keys):
    return xp.flatnonzero(xp.concatenate([xp.ones(1, bool), keys[1:] != keys[:-1]]))


def sums_by_run(xp, keys, values):
    first = starts(xp, keys)
    return keys[first], xp.add.reduceat(values, first, dtype=xp.int64)


def scan_by_run(xp, keys, values):
    first, totals = starts(xp, keys), xp.cumsum(values)
    heads = xp.zeros(len(keys), xp.int32)
    heads[first[1:]] = 1
    return totals - (totals - values)[first][xp.cumsum(heads)]


def sums_by_key(xp, keys, values):
    distinct, which = xp.unique(keys, return_inverse=True)
    return distinct, xp.bincount(which, values).astype(xp.int64)


def largest(xp, x, k):
    return xp.sort(x[xp.argpartition(x, len(x) - k)[-k:]])[::-1]


def is_even(v):
    return v & 1 == 0


# Ours takes a policy and the data; the peer takes NumPy or CuPy and the data.
CASES = {
    "transform": (lambda p, d: dpl.transform(p, d.x, lambda v: v * 3 + 1), lambda xp, d: d.x * 3 + 1),
    "gather": (lambda p, d: dpl.gather(p, d.x, d.keys), lambda xp, d: d.x[d.keys]),
    "reverse_copy": (lambda p, d: dpl.reverse_copy(p, d.x), lambda xp, d: d.x[::-1].copy()),
    "replace": (
        lambda p, d: on_copy(d.small, lambda c: dpl.replace(p, c, 7, 0)),
        lambda xp, d: on_copy(d.small, lambda c: c.__setitem__(c == 7, 0)),
    ),
    "reduce": (lambda p, d: dpl.reduce(p, d.x), lambda xp, d: int(d.x.sum())),
    "reduce_axis0": (lambda p, d: dpl.reduce(p, d.square, axis=0), lambda xp, d: d.square.sum(0)),
    "reduce_axis1": (lambda p, d: dpl.reduce(p, d.square, axis=1), lambda xp, d: d.square.sum(1)),
    "scan": (lambda p, d: dpl.inclusive_scan(p, d.x), lambda xp, d: xp.cumsum(d.x)),
    "scan_axis0": (lambda p, d: dpl.inclusive_scan(p, d.square, axis=0), lambda xp, d: xp.cumsum(d.square, 0)),
    "scan_axis1": (lambda p, d: dpl.inclusive_scan(p, d.square, axis=1), lambda xp, d: xp.cumsum(d.square, 1)),
    "count": (lambda p, d: dpl.count(p, d.small, 7), lambda xp, d: int(xp.count_nonzero(d.small == 7))),
    "is_sorted": (lambda p, d: dpl.is_sorted(p, d.keys), lambda xp, d: bool((d.keys[:-1] <= d.keys[1:]).all())),
    "find": (lambda p, d: dpl.find(p, d.keys, SIZE // 101), lambda xp, d: int((d.keys == SIZE // 101).argmax())),
    "min_element": (lambda p, d: dpl.min_element(p, d.real), lambda xp, d: int(d.real.argmin())),
    "copy_if": (lambda p, d: dpl.copy_if(p, d.x, is_even), lambda xp, d: d.x[is_even(d.x)]),
    "unique_copy": (lambda p, d: dpl.unique_copy(p, d.keys), lambda xp, d: d.keys[starts(xp, d.keys)]),
    "partition": (
        lambda p, d: on_copy(d.x, lambda c: dpl.stable_partition(p, c, is_even)),
        lambda xp, d: xp.concatenate([d.x[(even := is_even(d.x))], d.x[~even]]),
    ),
    "sorted": (lambda p, d: dpl.sorted(p, d.x), lambda xp, d: xp.sort(d.x)),
    "sorted_axis1": (lambda p, d: dpl.sorted(p, d.square, axis=1), lambda xp, d: xp.sort(d.square, 1)),
    "argsort": (lambda p, d: dpl.argsort(p, d.x), lambda xp, d: xp.argsort(d.x, kind="stable")),
    "nth_element": (
        lambda p, d: int(on_copy(d.x, lambda c: dpl.nth_element(p, c, SIZE // 2))[SIZE // 2]),
        # CuPy's partition takes minutes at this rank, so its users sort.
        lambda xp, d: int((np.partition(d.x, SIZE // 2) if xp is np else xp.sort(d.x))[SIZE // 2]),
    ),
    "top_k": (lambda p, d: dpl.top_k(p, d.x, 1000)[0], lambda xp, d: largest(xp, d.x, 1000)),
    "merge": (lambda p, d: dpl.merge(p, *d.halves), lambda xp, d: xp.sort(xp.concatenate(d.halves), kind="stable")),
    "set_intersection": (
        lambda p, d: dpl.set_intersection(p, *d.halves),
        lambda xp, d: xp.intersect1d(*d.halves, assume_unique=True),
    ),
    "lower_bound": (
        lambda p, d: dpl.lower_bound(p, d.ordered, d.x[: 2**22]),
        lambda xp, d: xp.searchsorted(d.ordered, d.x[: 2**22]),
    ),
    "reduce_by_segment": (
        lambda p, d: dpl.reduce_by_segment(p, d.keys, d.small),
        lambda xp, d: sums_by_run(xp, d.keys, d.small),
    ),
    "scan_by_segment": (
        lambda p, d: dpl.inclusive_scan_by_segment(p, d.keys, d.small),
        lambda xp, d: scan_by_run(xp, d.keys, d.small),
    ),
    "segmented_reduce": (
        lambda p, d: dpl.segmented_reduce(p, d.small, d.offsets("tiny")),
        lambda xp, d: xp.add.reduceat(d.small, d.offsets("tiny")[:-1], dtype=xp.int64),
    ),
    "reduce_by_key": (
        lambda p, d: dpl.reduce_by_key(p, d.small, d.keys),
        lambda xp, d: sums_by_key(xp, d.small, d.keys),
    ),
    "histogram": (
        lambda p, d: dpl.histogram(p, d.real, 256, (0, 1)),
        lambda xp, d: xp.histogram(d.real, 256, (0, 1))[0],
    ),
}

# The segmented form and the flat one, each boiled down to a number on which they must agree.
BALANCED = {
    "reduce": (lambda p, x, offsets: dpl.segmented_reduce(p, x, offsets).sum(), dpl.reduce),
    "scan": (lambda p, x, offsets: dpl.segmented_scan(p, x, offsets)[63], lambda p, x: dpl.inclusive_scan(p, x)[63]),
    "sort": (
        lambda p, x, offsets: on_copy(x, lambda c: dpl.segmented_sort(p, c, offsets)).sum(),
        lambda p, x: on_copy(x, lambda c: dpl.stable_sort(p, c)).sum(),
    ),
}


@pytest.fixture(scope="module", params=["cpu", "gpu"])
def machine(request):
    """A policy, its peer's module, data there, and the clock and number of rounds that suit it."""
    if request.param == "cpu":
        return dpl.par, np, Data(np), Wall, 1
    policy, cupy = request.getfixturevalue("gpu"), pytest.importorskip("cupy")
    return policy, cupy, Data(cupy), CupyWall, 7


def agree(xp, ours, theirs):
    if isinstance(ours, tuple):
        return all(agree(xp, *pair) for pair in zip(ours, theirs, strict=True))
    return bool(xp.array_equal(xp.asarray(ours), xp.asarray(theirs)))


@pytest.mark.parametrize("case", CASES)
def test_family(compare, machine, case):
    policy, xp, data, clock, rounds = machine
    ours, theirs = (
        clock(functools.partial(work, on, data)) for work, on in zip(CASES[case], (policy, xp), strict=True)
    )
    compare(ours, {"NumPy" if xp is np else "CuPy": theirs}, floor=1, rounds=rounds)
    assert agree(xp, ours.result, theirs.result)


@pytest.mark.parametrize("lengths", ["tiny", "huge", "mixed"])
@pytest.mark.parametrize("case", BALANCED)
def test_balance(compare, machine, case, lengths):
    policy, xp, data, clock, rounds = machine
    offsets, (segmented, flat) = data.offsets(lengths), BALANCED[case]
    ours, theirs = clock(lambda: segmented(policy, data.x, offsets)), clock(lambda: flat(policy, data.x))
    compare(ours, {"flat": theirs}, floor=1 / 3, rounds=rounds)
    assert agree(xp, ours.result, theirs.result)
