"""Functions and times as other libraries wrap them."""

import datetime
import functools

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
    for moment in (in_tokyo, in_tokyo.to_pydatetime(), datetime.datetime(2020, 1, 1, 3)):
        assert dpl.find(dpl.par, hours, moment) == 3
    for gap in (pd.Timedelta(hours=2), datetime.timedelta(hours=2)):
        assert dpl.count_if(dpl.par, hours, lambda hour, gap=gap: hour - in_tokyo > gap) == 18
