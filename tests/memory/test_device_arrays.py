"""`dpl.Array`, and the functions that make one."""

import gc

import numpy as np
import pytest

import pydpl as dpl

HOST = np.arange(4 * 5 * 6).reshape(4, 5, 6)
KEYS = [
    *(1, -1, (1, 2, 3), (-1, -1, -1), (), ..., np.s_[::-1], np.s_[1:3, ::2], np.s_[..., 0], np.s_[None, 2, :, None]),
    *(np.s_[3:1], np.s_[:, 9:], np.s_[1, 2, 3, ...], np.int64(2)),
]


@pytest.mark.parametrize("memory", ["device", "host", "shared"])
def test_basic_indexing_and_assignment_are_numpys(device, memory):
    for key in KEYS:
        x, expected = dpl.asarray(HOST, device, memory=memory), HOST.copy()
        assert np.array_equal(x[key], HOST[key]), key
        assert np.isscalar(x[key]) == np.isscalar(HOST[key]), key
        for value in (-7, -HOST[key]):
            x[key] = expected[key] = value
            assert x.tolist() == expected.tolist(), key


def test_assignment_broadcasts_converts_and_may_overlap(device):
    x, expected = dpl.zeros((3, 4), np.int64, device), np.zeros((3, 4), np.int64)
    for each in (x, expected):
        each[:] = [1, 2, 3, 4]
        each[1] = np.array([0.5, 1.5, 2.5, 3.5])
        each[:, 1:] = each[:, :-1]
        each[2] = range(4)
        each[0, 0] = each[2, 3]
    assert np.array_equal(x, expected)
    x[0] = dpl.asarray(np.full(4, 2.5), device)
    assert x[0].tolist() == [2] * 4


def test_bad_indices_and_values(device):
    x = dpl.zeros(3, np.int8, device)
    for key in (3, -4, (0, 0), [0], 1.0):
        with pytest.raises(IndexError):
            x[key]
    with pytest.raises(ValueError, match="broadcast"):
        x[:] = [1, 2]
    assert x.tolist() == [0, 0, 0]


def test_attributes(device):
    x = dpl.empty((2, 3), np.float32, device)
    assert (x.shape, x.dtype, x.device, len(x), x.T.shape) == ((2, 3), np.float32, device.device, 2, (3, 2))
    assert x.reshape(-1).shape == (6,)
    assert float(dpl.asarray(np.array(2.5), device)) == 2.5
    assert dpl.zeros((0, 3), bool, device).tolist() == []


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "f2", "f4", "c8", "c16", "M8[s]", "m8[ns]", ">i4", "i1,f8"])
def test_every_element_type_makes_the_round_trip(device, dtype):
    host = np.arange(10).astype(dtype)
    assert np.array_equal(np.asarray(dpl.asarray(host[::-3], device)), host[::-3])
    assert np.array_equal(np.asarray(dpl.zeros(2, dtype, device)), np.zeros(2, dtype))


def test_asarray_copies_only_what_is_elsewhere_or_different(device):
    x = dpl.asarray(HOST, device)
    assert dpl.asarray(x, dpl.device_policy(device.device)) is x
    assert dpl.asarray(HOST, dpl.par) is HOST
    assert dpl.asarray(x, device, memory="shared").memory == "shared"
    for policy in (device, dpl.par):
        converted = dpl.asarray(x, policy, dtype=np.float32)
        assert converted.dtype == np.float32
        assert np.array_equal(converted, HOST)


def test_asarray_evaluates_views_and_tuples(backend):
    counted, listed = dpl.asarray((dpl.views.iota(2), [5, 6]), backend)
    assert (counted.tolist(), listed.tolist()) == ([0, 1], [5, 6])
    assert [each.tolist() for each in dpl.asarray((dpl.views.iota(2),) * 2, backend)] == [[0, 1]] * 2
    assert dpl.asarray((1, 2), backend).tolist() == dpl.asarray(range(1, 3), backend).tolist() == [1, 2]
    assert dpl.route(counted, backend) == "direct"


def test_a_host_policy_makes_numpy_arrays():
    assert type(dpl.zeros(2, int, dpl.par)) is type(dpl.empty(2, int, dpl.seq)) is np.ndarray


def test_bad_requests(backend):
    with pytest.raises(ValueError, match="memory"):
        dpl.empty(3, int, backend, memory="texture")
    with pytest.raises(ValueError, match="negative"):
        dpl.zeros(-1, int, backend)
    with pytest.raises(TypeError, match="objects"):
        dpl.empty(3, object, backend)


def test_a_view_keeps_its_memory(device):
    view = dpl.asarray(HOST, device)[1:]
    gc.collect()
    other = dpl.zeros(HOST.shape, HOST.dtype, device)
    assert np.array_equal(view, HOST[1:])
    assert not np.any(other)


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class OnlyInterface:
    def __init__(self, array):
        name = {"sycl": "__sycl_usm_array_interface__", "cuda": "__cuda_array_interface__"}[array.device.backend]
        self.array = array
        setattr(self, name, getattr(array, name))


@pytest.mark.parametrize("protocol", [OnlyDlpack, OnlyInterface])
def test_exported_memory_is_used_in_place(device, protocol):
    x, expected = dpl.asarray(np.arange(20), device), np.arange(20)
    foreign = protocol(x[15:2:-3])

    dpl.inclusive_scan(device.strict, foreign, out=foreign)

    expected[15:2:-3] = np.cumsum(expected[15:2:-3])
    assert np.array_equal(x, expected)
    assert np.array_equal(dpl.asarray(foreign, device), expected[15:2:-3])


def test_dpctl_reads_an_array_in_place(sycl):
    import dpctl.memory

    x = dpl.asarray(np.arange(4, dtype=np.uint8), sycl)
    memory = dpctl.memory.as_usm_memory(x)
    x[0] = 9
    assert memory.copy_to_host().tolist() == [9, 1, 2, 3]
    assert memory.sycl_context == sycl.queue.sycl_context
    assert not hasattr(x, "__cuda_array_interface__")
    assert dpl.reduce(sycl.strict, memory) == 15
