"""Functions and times as other libraries wrap them."""

import datetime
import functools
import zlib

import numba
import numpy as np
import pytest

import pydpl as dpl

X = np.array([3, 1, 2])


def square(v):
    return v * v


@numba.njit
def harmonic(n):
    total = numba.float32(0)
    for i in numba.prange(n):
        total += numba.float32(1) / numba.float32(i + 1)
    return total


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (numba.vectorize(square), X * X),
        (np.vectorize(square), X * X),
        (functools.cache(square), X * X),
        (staticmethod(square), X * X),
        ((2).__mul__, 2 * X),
        ([5, 6, 7, 8].__getitem__, X + 5),
        (np.arange(5, 9).__getitem__, X + 5),
        (harmonic, np.cumsum(np.float32(1) / np.float32([1, 2, 3]))[X - 1]),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_wrapped_function_computes_what_it_wraps(f, expected):
    np.testing.assert_array_equal(dpl.transform(dpl.par, X, f), expected, strict=True)


def test_a_wrapper_that_changes_the_result_is_not_seen_through():
    with pytest.raises(dpl.CompileError):
        dpl.transform(dpl.par, X, np.vectorize(square, otypes=[np.int8]))


def test_times_of_pandas_and_of_python_are_values(pd):
    hours = pd.date_range("2020-01-01", periods=24, freq="h", tz="UTC").as_unit("us")
    in_tokyo = hours[3].tz_convert("Asia/Tokyo")
    for moment in (in_tokyo, in_tokyo.to_pydatetime(), np.datetime64("2020-01-01T03")):
        assert dpl.find(dpl.par, hours, moment) == 3
    for gap in (pd.Timedelta(hours=2), datetime.timedelta(hours=2)):
        assert dpl.count_if(dpl.par, hours, lambda hour, gap=gap: hour - in_tokyo > gap) == 18


def test_declared_signatures_are_kept(backend):
    x = np.array([100_000, -3], np.int32)
    functions = [
        numba.njit("int64(int64)")(square),
        numba.njit("int64(int32)")(square),
        numba.njit("uint8(float64)")(lambda v: abs(v) % 200 / 2),
        numba.njit(["float32(float32)", "int16(int32)"])(square),
        numba.vectorize(["int8(int8)", "float64(float64)"])(square),
    ]
    for function in functions:
        assert dpl.transform(backend, x, function).tolist() == [function(v) for v in x]
        assert dpl.transform(backend, x, lambda v, f=function: f(v) / 2).tolist() == [function(v) / 2 for v in x]
    product = numba.njit("int64(int64, int64)")(lambda a, b: a * b)
    assert dpl.transform(backend, (x, x), product).tolist() == [10**10, 9]
    assert dpl.reduce(backend, x[[0, 0]], product) == 10**10


def test_declared_types_that_cannot_be_kept_are_refused():
    for function in (numba.vectorize(["int8(int8)"])(square), numba.njit(locals={"v": numba.int8})(square)):
        with pytest.raises(dpl.CompileError, match="Numba"):
            dpl.transform(dpl.par, X, function)


def test_isna_and_a_dict_of_settings(backend, pd):
    settings, x = {"floor": 1, "name": "x"}, np.array([np.nan, 0.5, 2])

    def keep(v):
        return pd.isna(v) or v > settings["floor"]

    for settings["floor"] in (1, 0):
        assert dpl.transform(backend, x, keep).tolist() == list(map(keep, x))


def test_an_operator_that_cannot_be_compiled_is_named():
    for algorithm in (dpl.reduce, dpl.inclusive_scan, dpl.adjacent_difference):
        with pytest.raises(dpl.CompileError, match="crc32"):
            algorithm(dpl.par, X, zlib.crc32)


def test_pytorchs_operators_mean_numpys():
    torch = pytest.importorskip("torch")
    x = torch.tensor([3, 9, 4])
    assert dpl.inclusive_scan(dpl.par, x, torch.maximum).tolist() == [3, 9, 9]
    assert dpl.reduce(dpl.par, x[:0], torch.mul) == 1
    with pytest.raises(dpl.CompileError, match="`matmul`"):
        dpl.reduce(dpl.par, x, torch.matmul)
