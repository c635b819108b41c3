"""One call from each family, in each role that an array can have, with what NumPy says it gives."""

import numpy as np

import pydpl as dpl
from pydpl import stl, views

VALUES = np.array([5, 5, 1, 9, 3, 3, 3, 0, 8, 9, 2, 7])
OFFSETS = np.array([0, 5, 5, 12])


def _captured(policy, x):
    if hasattr(x, "iloc"):
        return dpl.transform(policy, views.iota(len(VALUES)), lambda i: x.iloc[-1 - i] + len(x))
    return dpl.transform(policy, views.iota(len(VALUES)), lambda i: x[-1 - i] + len(x))


def _written_by_a_function(policy, x):
    def write(i):
        x[i] = 2 * i

    def write_by_position(i):
        x.iloc[i] = 2 * i

    dpl.for_each(policy, range(len(VALUES)), write_by_position if hasattr(x, "iloc") else write)


_HEADS = np.flatnonzero(np.diff(VALUES, prepend=-1))

ARRAY_RESULTS = {
    "map": (lambda p, x: dpl.transform(p, x, lambda v: v * 2), VALUES * 2),
    "scan": (lambda p, x: dpl.inclusive_scan(p, x), np.cumsum(VALUES)),
    "select": (lambda p, x: dpl.copy_if(p, x, lambda v: v > 3), VALUES[VALUES > 3]),
    "sort": (lambda p, x: dpl.sorted(p, x), np.sort(VALUES)),
    "histogram": (lambda p, x: dpl.histogram(p, x, 3, (0, 9)), np.histogram(VALUES, 3, (0, 9))[0]),
    "segments": (lambda p, x: dpl.segmented_reduce(p, x, OFFSETS), [VALUES[:5].sum(), 0, VALUES[5:].sum()]),
    "runs": (lambda p, x: dpl.reduce_by_segment(p, x, x)[1], np.add.reduceat(VALUES, _HEADS)),
    "indices": (lambda p, x: dpl.gather(p, x, x), VALUES[VALUES]),
    "in a tuple": (lambda p, x: dpl.transform(p, (x, VALUES), lambda a, b: a * b), VALUES**2),
    "in a view": (lambda p, x: dpl.copy(p, views.reverse(x)[1:]), VALUES[-2::-1]),
    "captured": (_captured, VALUES[::-1] + len(VALUES)),
    "later": (lambda p, x: dpl.inclusive_scan(p.nowait, x).result(), np.cumsum(VALUES)),
}
SCALAR_RESULTS = {
    "reduce": (lambda p, x: dpl.reduce(p, x), VALUES.sum()),
    "find": (lambda p, x: dpl.find(p, x, 3), 4),
    "extremes": (lambda p, x: dpl.minmax_element(p, x), (VALUES.argmin(), VALUES.argmax())),
    "iterators": (lambda p, x: stl.reduce(p, stl.begin(x) + 1, stl.end(x)), VALUES[1:].sum()),
}
WRITES = {
    "out": (lambda p, x: dpl.inclusive_scan(p, VALUES, out=x), np.cumsum(VALUES)),
    "sort": (lambda p, x: dpl.sort(p, x), np.sort(VALUES)),
    "in a view": (lambda p, x: dpl.copy(p, VALUES, out=views.reverse(x)), VALUES[::-1]),
    "captured": (_written_by_a_function, 2 * np.arange(len(VALUES))),
}


def check_reads(policy, x, is_result=lambda result: type(result) is np.ndarray):
    """`x` holds VALUES."""
    for name, (call, expected) in ARRAY_RESULTS.items():
        result = call(policy, x)
        assert is_result(result), f"{name} gave {result!r}"
        assert result.tolist() == list(expected), name
    for name, (call, expected) in SCALAR_RESULTS.items():
        assert call(policy, x) == expected, name


def check_writes(policy, make, fetch=np.asarray):
    """`make()` returns a new array that holds VALUES."""
    for name, (call, expected) in WRITES.items():
        call(policy, x := make())
        assert fetch(x).tolist() == expected.tolist(), name
    kept = dpl.copy_if(policy, VALUES, lambda v: v > 3, out=(x := make()))
    dpl.fill(policy, kept, 1)
    count = np.count_nonzero(VALUES > 3)
    assert fetch(x).tolist() == [1] * count + VALUES[count:].tolist(), "the filled part of `out` is no view"
