"""Rows, small arrays, lists and objects in functions. The oracle is the same function, run by Python."""

import array_functions
import numpy as np
import pytest

import pydpl as dpl
from pydpl import views

_random = np.random.default_rng(0)
VECTORS, MATRICES, NUMBERS = _random.normal(size=(9, 3)), _random.normal(size=(9, 3, 3)), np.arange(9)


def assert_rows_match(found, expected):
    """`found` is arrays or tuples of them, and `expected` has what Python gave for each element."""
    if isinstance(found, tuple):
        assert all(len(each) == len(found) for each in expected)
        for field, values in zip(found, zip(*expected, strict=True), strict=True):
            assert_rows_match(field, values)
        return
    expected = np.array(expected)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(found, expected, rtol=1e-9 if found.dtype.itemsize > 4 else 1e-6, atol=1e-12)


@pytest.mark.one_in(2)
@pytest.mark.parametrize("function", array_functions.FUNCTIONS, ids=lambda each: each.__name__)
def test_a_function_gives_what_python_gives(backend, function):
    found = dpl.transform(backend, (views.rows(VECTORS), views.rows(MATRICES, 2), NUMBERS), function)
    assert_rows_match(found, list(map(function, VECTORS, MATRICES, NUMBERS)))
