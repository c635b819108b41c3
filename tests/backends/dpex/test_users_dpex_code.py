"""Code that a user has already written for numba-dpex."""

import math

import numpy as np
import pytest

import pydpl as dpl


def test_a_device_func_is_an_operator(policy, dpex):
    @dpex.device_func
    def last_nonzero(a, b):
        return b if b != 0 else a

    assert dpl.inclusive_scan(policy, [3, 0, 0, 5, 0], last_nonzero).tolist() == [3, 3, 3, 5, 5]


def test_device_funcs_call_each_other_and_are_called_by_plain_functions(backend, dpex):
    import dpnp

    @dpex.device_func(dpex.float32(dpex.float32))
    def square(v):
        return v * v

    @dpex.device_func
    def length(a, b):
        return dpnp.sqrt(square(a) + square(dpnp.abs(b))) * math.cos(0)

    lengths = dpl.transform(backend, (np.float32([3, 5]), np.float32([-4, 12])), lambda a, b: length(a, b) * 0.5)

    assert (lengths.tolist(), lengths.dtype) == ([2.5, 6.5], np.float32)


def test_a_device_func_that_uses_the_kernel_api_is_refused(sycl, dpex):
    from numba_dpex import kernel_api

    totals = np.zeros(1, np.int32)

    @dpex.device_func
    def count(v):
        kernel_api.AtomicRef(totals, 0).fetch_add(v)

    with pytest.raises(dpl.CompileError, match="AtomicRef"):
        dpl.for_each(sycl, np.ones(3, np.int32), count)


@pytest.fixture
def add(dpex):
    """Runs a user's kernel that adds one 1-d array to another."""

    @dpex.kernel
    def add_to(item, target, source):
        target[item.get_id(0)] += source[item.get_id(0)]

    return lambda target, source: dpex.call_kernel(add_to, dpex.Range(len(target)), target, source)


def test_a_kernel_takes_pydpls_arrays_in_place_after_pending_calls(sycl, add):
    x, y = dpl.asarray(np.arange(10), sycl), dpl.zeros(10, np.int64, sycl, memory="shared")

    dpl.inclusive_scan(sycl.nowait, x, lambda a, b: a + b - 0, out=y)
    add(x, y)
    add(x[::-2], y[:5])

    expected = np.arange(10) + np.arange(10).cumsum()
    expected[::-2] += np.arange(5).cumsum()
    assert dpl.copy(sycl.strict, x).tolist() == expected.tolist()


def test_a_kernel_takes_them_beside_dpnp_arrays(sycl, add):
    import dpnp

    x = dpl.asarray(np.arange(4.0), sycl)
    add(x, dpnp.ones(4))
    assert x.tolist() == [1, 2, 3, 4]


def test_a_kernel_takes_arrays_of_two_dimensions_in_another_context(named_place, dpex):
    @dpex.kernel
    def number(item, table):
        table[item.get_id(0), item.get_id(1)] = 10 * item.get_id(0) + item.get_id(1)

    table = dpl.zeros((2, 3), np.float32, named_place("B"))
    dpex.call_kernel(number, dpex.Range(3, 2), table.T)

    assert table.tolist() == [[0, 10, 20], [1, 11, 21]]
