"""Records of any structure, and times with NaT, give in each family what NumPy gives."""

import numpy as np
import pytest

import pydpl as dpl

N = 40
TYPES = {
    "nested": np.dtype([("a", "i1"), ("inner", [("x", ">f2"), ("when", "M8[s]")]), ("z", "c8")]),
    "overlapping": np.dtype({"names": ["low", "all"], "formats": ["u2", "u4"], "offsets": [3, 3], "itemsize": 9}),
    "sub-arrays": np.dtype([("grid", "i2", (2, 1)), ("pairs", [("a", "u1"), ("b", "?")], (2,))]),
    "times": np.dtype(">m8[3ms]"),
}


def columns(x):
    """Return a view of each number in an element, in the order in which they are compared."""
    if x.ndim > 1:
        return [column for item in range(x.shape[1]) for column in columns(x[:, item])]
    return [column for name in x.dtype.names for column in columns(x[name])] if x.dtype.names else [x]


def assert_same(result, expected):
    result = np.asarray(result)
    assert result.dtype.newbyteorder("=") == expected.dtype.newbyteorder("=")
    for found, wanted in zip(columns(result), columns(expected), strict=True):
        np.testing.assert_array_equal(found, wanted)


@pytest.fixture(params=TYPES)
def values(request):
    x, rng = np.zeros(N, TYPES[request.param]), np.random.default_rng(0)
    for column in columns(x):
        column[...] = rng.integers(0, 3, N).astype(column.dtype.newbyteorder("="))
        if column.dtype.kind in "mM":
            column[5::9] = "NaT"
    return x


@pytest.mark.one_in(2)
def test_they_are_moved_and_kept(backend, values):
    x = dpl.asarray(values.copy(), backend)

    def write(i):
        x[i] = values[-1 - i]

    assert_same(dpl.copy_if(backend, (range(N), x), lambda i, _: i % 2 == 0)[1], values[::2])
    dpl.for_each(backend, range(N), write)
    assert_same(x, values[::-1])


def test_they_are_arguments_and_results(backend, values):
    assert dpl.find(backend, values, values[3]) == np.flatnonzero(values == values[3])[0]
    assert_same([dpl.reduce(backend, values, lambda _, later: later, init=values[0])], values[-1:])


@pytest.mark.one_in(2)
def test_they_are_ordered_field_by_field_with_nat_last(values):
    order = np.lexsort([column.astype(column.dtype.newbyteorder("=")) for column in columns(values)[::-1]])
    assert np.array_equal(dpl.argsort(dpl.par, values), order)
    assert dpl.min_element(dpl.par, values) == (order[0] if values.dtype.names else np.argmin(values))


def test_writing_some_fields_leaves_the_bytes_between_them(backend):
    whole = np.zeros(N, [("a", "u1"), ("between", "i8"), ("b", "u1")])
    whole["between"] = np.arange(N)
    dpl.fill(backend, whole[["a", "b"]], (1, 2))
    assert whole.tolist() == [(1, i, 2) for i in range(N)]
