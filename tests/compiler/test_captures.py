"""What a function refers to is read at each call, as an argument of its kernel."""

import functools
import types

import numpy as np
import pytest
from differential import define

import pydpl as dpl

X = np.arange(4)


def test_new_numbers_and_arrays_are_seen_and_compile_nothing(backend):
    module, options = types.ModuleType("config"), types.SimpleNamespace()
    source = """
def helper(v, k=0):
    return v + k + limit
def f(v, weight, *, shift=0):
    return helper(v) * weight, shift + config.rate, options.table[v], pair[flag], cell(v), z * v, v in span
"""
    function = define(source, {"config": module, "options": options})
    names = function.__globals__

    def run(k, table):
        module.rate, options.table = k / 2, table
        names.update(limit=k, pair=(k, -k), flag=k > 1, cell=lambda v: v - k, z=k * 1j, span=range(k))
        names["helper"].__defaults__, function.__kwdefaults__ = (k + 1,), {"shift": np.float32(k)}
        weighted = functools.partial(function, weight=k)
        results = dpl.transform(backend, X, weighted)
        assert list(zip(*results, strict=True)) == [weighted(v) for v in X]

    run(1, np.arange(4.0))
    with dpl.trace() as trace:
        run(2, np.arange(100.0)[::-3])
        run(0, np.broadcast_to(7.0, 9))
        run(-(2**20), np.arange(5.0) * 3)
    assert not trace.compiles


def test_a_new_type_or_helper_is_seen():
    function = define("f = lambda v: helper(v) + k")
    for helper, k in [(abs, 1), (abs, 0.5), (lambda v: -v, 0.5), (lambda v: v * 1, 1), (lambda v: v * 1.0, 1)]:
        function.__globals__.update(helper=helper, k=k)
        np.testing.assert_array_equal(dpl.transform(dpl.par, X, function), helper(X) + k, strict=True)


def test_the_same_code_written_elsewhere_compiles_nothing():
    dpl.transform(dpl.par, X, define("f = lambda v: v * 17"))
    with dpl.trace() as trace:
        assert dpl.transform(dpl.par, X, define("\n\nf = lambda v: v * 17")).tolist() == [0, 17, 34, 51]
    assert not trace.compiles


def test_arrays_of_any_rank_and_layout(backend):
    cube = np.arange(60, dtype=">i2").reshape(3, 4, 5).transpose(2, 0, 1)[::-1]
    single, odd = np.array(2.5), np.arange(33, dtype=np.uint8)[1:].view(np.int64)

    def read(v):
        row = cube[v, -1]
        sizes = len(cube) + cube.shape[1] * cube.ndim + cube.size + len(row)
        return cube[v, 1, -v], cube[-v][2][v], sum(row), sizes, single * v + single[()], odd[v], max(row), 41 in row

    assert list(zip(*dpl.transform(backend, X, read), strict=True)) == [read(v) for v in X]


def test_slices_of_arrays(backend):
    data = np.arange(1, 25).reshape(6, 4)

    def read(start, stop):
        column = data[:, 1]
        total = 0
        for at, value in enumerate(column[stop:start:-2]):
            total += value * (at + 1)
        return sum(column[start:stop]), len(data[start:]), sum(data[2, :stop]), total, data[::-1, 1:][0, 0]

    bounds = np.mgrid[-8:9, -8:9].reshape(2, -1)
    assert list(zip(*dpl.transform(backend, tuple(bounds), read), strict=True)) == [read(*pair) for pair in bounds.T]


def test_other_inputs_can_be_captured(backend):
    listed, nested, text, steps = [5, 6, 7, 8], [[1.5, 2], [3, 4]], b"abcd", range(10, 50, 10)
    squares, resident = dpl.views.transform(X, lambda v: v * v), dpl.asarray(X * 3, backend)

    def read(v):
        return listed[v], nested[v % 2][0], text[-v], steps[v], squares[v] + len(squares), resident[v]

    results = dpl.transform(backend, X, read)
    expected = [listed, [1.5, 3] * 2, list(b"adcb"), list(steps), [4, 5, 8, 13], [0, 3, 6, 9]]
    assert [each.tolist() for each in results] == expected


def test_writes_reach_the_arrays(backend):
    grid, records, flags = np.ones((4, 6), np.float32), np.zeros(4, "u1, f8"), np.zeros(4, bool)
    window = grid[:, ::2]

    def write(v):
        window[v, -1] += v
        window[v][0] = 2
        records[v] = (7, v / 2)
        flags[v] = v > 1

    dpl.for_each(backend, X, write)
    assert grid.tolist() == [[2, 1, 1, 1, 1 + v, 1] for v in range(4)]
    assert records.tolist() == [(7, v / 2) for v in range(4)]
    assert flags.tolist() == [False, False, True, True]


def test_an_array_that_two_functions_capture_is_one_array(backend):
    source = """
def bump(v):
    table[v] += 1
def read(v):
    return table[v]
def f(v):
    table[v] = 10 * v
    bump(v)
    return read(v)
"""
    table = np.zeros(4, np.int64)
    assert dpl.transform(backend, X, define(source, {"table": table})).tolist() == [1, 11, 21, 31]
    assert table.tolist() == [1, 11, 21, 31]


def test_a_variable_may_hold_either_of_two_arrays(backend):
    even, odd = np.zeros(2), np.zeros(2)

    def write(v):
        (odd if v % 2 else even)[v // 2] = v + 1

    dpl.for_each(backend, X, write)
    assert (even.tolist(), odd.tolist()) == ([1, 3], [2, 4])


@pytest.mark.parametrize("index", [np.int64(3), np.int64(-4), np.int64(-(2**63)), np.uint64(2**64 - 1)])
def test_an_index_out_of_range_raises(backend, index):
    memory = np.zeros(9)
    table = memory[3:6]

    def write(v):
        table[v] = 1

    for function in (write, lambda v: (1, 2, 3)[v] + table[0]):
        with pytest.raises(IndexError):
            dpl.transform(backend, np.array([index]), lambda v: function(v) or 0.0)  # noqa: B023
    assert not memory.any()


@pytest.mark.parametrize(
    "target", [[0, 0], b"ab", np.broadcast_to(0, 2), (0, 0), range(2)], ids=lambda t: type(t).__name__
)
def test_a_write_that_would_be_lost_is_refused(target):
    def write(v):
        target[0] = v

    with pytest.raises((TypeError, ValueError)):
        dpl.for_each(dpl.par, X, write)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "uint64"])
def test_any_integer_may_be_assigned_to_a_flag_or_an_unsigned_item_as_in_numpy(backend, dtype):
    values = np.array([0, 1, 2, 255, 300, -1, -(2**63)])
    stored = np.zeros(len(values) + 1, dtype)

    def store(i, value):
        stored[i], stored[-1] = value, 1

    dpl.for_each(backend, dpl.views.enumerate(values), store)
    assert stored.tolist() == [*values.astype(dtype).tolist(), 1]
    with pytest.raises(TypeError, match="same_kind"):
        dpl.for_each(backend, dpl.views.enumerate(values / 2), store)


def test_a_captured_integer_must_fit_its_partner(backend):
    def add(k):
        return dpl.transform(backend, np.uint8([200]), lambda v: v + k)

    assert add(255).tolist() == [199]
    for k in (256, -1, 2**70):
        with pytest.raises(OverflowError):
            add(k)


def test_an_ellipsis_stands_for_the_other_axes(backend):
    cube = np.arange(48).reshape(4, 3, 4)

    def read(v):
        return cube[v, ...][1][2], cube[..., v][1, 2], cube[1, ..., v][2], cube[v, 1, ..., 2], cube[...][v, 0, 0]

    assert list(zip(*dpl.transform(backend, X, read), strict=True)) == [read(v) for v in X]
