"""Awkward layouts are ordinary operands, and outputs may overlap inputs."""

import array

import numpy as np
import pytest

import pydpl as dpl

N = 2 * 3 * 5 * 701


def misaligned(values):
    x = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype)
    x[:] = values
    return x


def read_only(values):
    values.flags.writeable = False
    return values


def in_record(values):
    records = np.zeros(len(values), [("tag", "u1"), ("value", values.dtype)])
    records["value"] = values
    return records["value"]


WRITABLE = {
    "strided": lambda v: np.repeat(v, 3)[::3],
    "reversed": lambda v: v[::-1],
    "misaligned": misaligned,
    "byte-swapped": lambda v: v.astype(v.dtype.newbyteorder()),
    "a field": in_record,
    "3-d": lambda v: v.reshape(6, 5, -1),
    "transposed": lambda v: v.reshape(30, -1).T,
    "a box": lambda v: v.reshape(6, 5, -1)[1:, ::-2, 3:-3],
    "0-d": lambda v: v[3:4].reshape(()),
    "empty": lambda v: v.reshape(30, -1)[:, :0],
}
READABLE = {
    **WRITABLE,
    "read-only": read_only,
    "broadcast": lambda v: np.broadcast_to(v[:701], (30, 701)),
}


def values():
    return np.random.default_rng(0).integers(-99, 99, N)


def triple(v):
    return 3 * v


@pytest.mark.parametrize("layout", READABLE)
def test_any_layout_is_an_input(backend, layout):
    x = READABLE[layout](values())

    tripled = dpl.transform(backend, x, triple)

    assert tripled.shape == x.shape
    assert np.array_equal(tripled, 3 * x)
    assert np.array_equal(dpl.inclusive_scan(backend, x), np.cumsum(x))
    assert dpl.reduce(backend, x) == x.sum()


@pytest.mark.parametrize("layout", WRITABLE)
def test_any_layout_is_an_output(backend, layout):
    out, expected = (WRITABLE[layout](values()) for _ in range(2))
    x = np.arange(out.size)
    expected[...] = np.cumsum(x).reshape(out.shape)

    assert dpl.inclusive_scan(backend, x, out=out) is out

    assert np.array_equal(out, expected)
    assert out.base is None or out.base.tobytes() == expected.base.tobytes()


@pytest.mark.parametrize("key", [np.s_[0, 0, 1:], np.s_[0, 0, ::-3], np.s_[1:, ::-2, 3:-3]], ids=str)
def test_strided_device_arrays_are_used_in_place(device, key):
    host = values().reshape(2, 5, -1)
    whole = dpl.asarray(host, device)

    assert dpl.reduce(device.strict, whole[key]) == host[key].sum()
    dpl.inclusive_scan(device.strict, whole[key], out=whole[key])

    host[key] = np.cumsum(host[key]).reshape(host[key].shape)
    assert np.array_equal(whole, host)


def test_misaligned_fields_on_a_device(device):
    host = np.zeros(N, [("tag", "u1"), ("value", "i8")])
    host["value"], host["tag"] = values(), 7
    records = dpl.asarray(host, device)

    dpl.inclusive_scan(device.strict, records["value"], out=records["value"])

    host["value"] = np.cumsum(host["value"])
    assert np.array_equal(np.asarray(records), host)


class HasArray:
    def __array__(self, dtype=None, copy=None):
        return np.arange(5)


class HasDlpack:
    def __init__(self):
        inner = np.arange(5)
        self.__dlpack__, self.__dlpack_device__ = inner.__dlpack__, inner.__dlpack_device__


@pytest.mark.parametrize(
    "x",
    [[0, 1, 2, 3, 4], range(5), bytes(range(5)), array.array("q", range(5)), HasArray(), HasDlpack()],
    ids=lambda x: type(x).__name__,
)
def test_other_containers_give_numpy_results(backend, x):
    result = dpl.inclusive_scan(backend, x)
    assert type(result) is np.ndarray
    assert result.tolist() == [0, 1, 3, 6, 10]


def test_a_buffer_is_an_output(backend):
    out = array.array("q", [0] * 3)
    assert dpl.inclusive_scan(backend, [1, 2, 3], out=out) is out
    assert out.tolist() == [1, 3, 6]


@pytest.mark.parametrize("same_object", [True, False])
def test_an_exclusive_scan_in_place(policy, same_object):
    x = np.arange(9000) % 5 + 1
    dpl.exclusive_scan(policy, x, init=10, out=x if same_object else x[:])
    assert x[[0, 1, 2, 4096, -1]].tolist() == [10, 11, 13, 12296, 27005]


OVERLAPS = {
    "same": (np.s_[:], np.s_[:]),
    "ahead": (np.s_[:-1], np.s_[1:]),
    "behind": (np.s_[1:], np.s_[:-1]),
    "far ahead": (np.s_[:-20_000], np.s_[20_000:]),
    "reversed": (np.s_[::-1], np.s_[:]),
    "packing": (np.s_[::2], np.s_[:50_000]),
}


@pytest.mark.parametrize("on_host", [True, False], ids=["numpy", "resident"])
@pytest.mark.parametrize("overlap", OVERLAPS)
def test_an_input_is_read_before_an_overlapping_output_is_written(backend, overlap, on_host):
    read, written = OVERLAPS[overlap]
    for algorithm, oracle in ((dpl.inclusive_scan, np.cumsum), (dpl.copy, np.copy)):
        expected = np.arange(100_000) % 11
        x = expected.copy() if on_host else dpl.asarray(expected.copy(), backend)

        algorithm(backend, x[read], out=x[written])

        expected[written] = oracle(expected[read])
        assert np.array_equal(x, expected)


def test_an_output_of_a_wider_type_over_its_input(backend):
    memory = np.arange(50_000)
    narrow = memory.view(np.int32)[:50_000]
    expected = np.cumsum(narrow)
    assert np.array_equal(dpl.inclusive_scan(backend, narrow, out=memory), expected)


def test_fields_may_be_swapped_in_place(backend):
    a, b = np.arange(N), -np.arange(N)
    dpl.copy(backend, (a, b), out=(b, a))
    assert np.array_equal(b, np.arange(N))
    assert np.array_equal(a, -b)


@pytest.mark.parametrize("on_host", [True, False], ids=["numpy", "resident"])
def test_a_captured_array_is_read_before_it_is_written_as_the_output(backend, on_host):
    x = np.arange(N) if on_host else dpl.asarray(np.arange(N), backend)
    dpl.transform(backend, range(N), lambda i: x[i - 1], out=x)
    assert np.array_equal(x, np.roll(np.arange(N), 1))


def test_an_input_is_read_before_a_function_writes_it(backend):
    x = np.arange(N)

    def store_next(i, v):
        x[(i + 1) % N] = v

    dpl.for_each(backend, dpl.views.enumerate(x), store_next)
    assert np.array_equal(x, np.roll(np.arange(N), 1))


def test_a_total_may_go_into_its_own_input(backend):
    x = np.arange(N)
    dpl.reduce(backend, x, out=x[:1])
    assert x[0] == N * (N - 1) // 2
