"""DLPack, the CUDA array interface and the SYCL USM interface, as their specifications have them."""

import ctypes
import gc
import types
import weakref

import numpy as np
import pytest
from each_family import VALUES, check_reads, check_writes

import pydpl as dpl

_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
TENSOR = [
    *[("data", "u8"), ("device", "i4", 2), ("ndim", "i4"), ("code", "u1"), ("bits", "u1"), ("lanes", "u2")],
    *[("shape", "u8"), ("strides", "u8"), ("byte_offset", "u8")],
]
HEADER = [("version", "u4", 2), ("manager", "u8"), ("deleter", "u8"), ("flags", "u8")]
LEGACY, VERSIONED = b"dltensor", b"dltensor_versioned"
READ_ONLY, IS_COPY = 1, 2

needs_versioned_dlpack = pytest.mark.skipif(np.__version__ < "2.1", reason="NumPy makes the capsules")


class Producer:
    """Builds its capsule field by field, over int64s that start at the second of `memory`."""

    def __init__(self, shape=VALUES.shape, steps=None, **fields):
        self.memory = np.array([-1, *VALUES])
        self.extents = np.array([*shape, *(steps or ())], np.int64)
        self.managed = np.zeros((), HEADER + TENSOR)
        usual = {
            **{"version": (1, 1), "data": self.memory.ctypes.data, "byte_offset": 8, "device": (1, 0)},
            **{"bits": 64, "lanes": 1, "ndim": len(shape), "shape": self.extents.ctypes.data if shape else 0},
            "strides": self.extents[len(shape) :].ctypes.data if steps else 0,
        }
        for name, value in (usual | fields).items():
            self.managed[name] = value

    def __dlpack_device__(self):
        return tuple(self.managed["device"])

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        assert stream is None, "host memory has no streams"
        assert max_version[0] == 1
        return _capsule(self.managed.ctypes.data, VERSIONED, None)


class LegacyProducer(Producer):
    def __init__(self):
        super().__init__()
        self.legacy = np.frombuffer(self.managed.tobytes()[32:] + bytes(16), np.uint8)

    def __dlpack__(self, stream=None):
        return _capsule(self.legacy.ctypes.data, LEGACY, None)


@pytest.mark.parametrize("producer", [Producer, LegacyProducer])
def test_a_dlpack_producer_is_read_and_written_in_place(backend, producer):
    check_reads(backend, producer())
    check_writes(backend, producer, lambda x: x.memory[1:])


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        ({"shape": (3, 4)}, VALUES.reshape(3, 4)),
        ({"shape": (4, 3), "steps": (1, 4)}, VALUES.reshape(3, 4).T),
        ({"shape": (6,), "steps": (-2,), "byte_offset": 96}, VALUES[::-2]),
        ({"shape": ()}, VALUES[0, ...]),
        ({"shape": (0, 2), "data": 0, "byte_offset": 0}, np.zeros((0, 2), np.int64)),
        ({"shape": (2,), "code": 6, "bits": 8}, np.array([True, False])),
    ],
)
def test_dlpack_layouts(layout, expected):
    np.testing.assert_array_equal(dpl.copy(dpl.par, Producer(**layout)), expected, strict=True)


@pytest.mark.parametrize("flag", [READ_ONLY, IS_COPY])
def test_a_dlpack_flag_forbids_writes(flag):
    x = Producer(flags=flag)
    assert dpl.reduce(dpl.par, x) == VALUES.sum()
    with pytest.raises(ValueError, match="read-only"):
        dpl.fill(dpl.par, x, 0)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"version": (2, 0)}, "DLPack 2"),
        ({"code": 4, "bits": 32}, "no type"),
        ({"lanes": 4}, "no type"),
        ({"bits": 4}, "no type"),
        ({"bits": 128}, "no type"),
        ({"device": (10, 0)}, "no back end"),
        ({"data": 0, "byte_offset": 0}, "no memory"),
    ],
)
def test_what_dlpack_describes_and_pydpl_cannot_use(fields, cause):
    with pytest.raises(TypeError, match=cause):
        dpl.reduce(dpl.par, Producer(**fields))


def test_a_producer_that_refuses_dlpack_is_taken_by_its_array_method():
    times = VALUES.astype("m8[s]")
    members = {name: getattr(times, name) for name in ("__dlpack__", "__dlpack_device__", "__array__")}
    assert np.array_equal(dpl.copy(dpl.par, types.SimpleNamespace(**members)), times)


def test_a_capsule_keeps_its_memory_until_the_last_view_goes():
    memory = VALUES.copy()
    lender = types.SimpleNamespace(__dlpack__=memory.__dlpack__, __dlpack_device__=memory.__dlpack_device__)
    view, alive = dpl.asarray(lender, dpl.par), weakref.ref(memory)
    del memory, lender
    gc.collect()
    assert np.shares_memory(view, alive())
    del view
    gc.collect()
    assert alive() is None


def exported(capsule):
    memory = ctypes.string_at(_pointer(capsule, VERSIONED), np.dtype(HEADER + TENSOR).itemsize)
    return np.frombuffer(memory, HEADER + TENSOR)[0]


@needs_versioned_dlpack
def test_an_arrays_capsule_says_where_it_is_and_whether_it_is_a_copy(device):
    x = dpl.asarray(VALUES, device)
    own, copied = (exported(x.__dlpack__(max_version=(1, 0), copy=copy)) for copy in (None, True))
    assert tuple(own["device"]) == tuple(copied["device"]) == x.__dlpack_device__()
    assert (own["version"][0], own["flags"], copied["flags"]) == (1, 0, IS_COPY)
    assert own["data"] != copied["data"]
    assert exported(x.__dlpack__(max_version=(1, 0), dl_device=(1, 0)))["flags"] == IS_COPY
    assert _pointer(x.__dlpack__(stream=None), LEGACY)


def test_an_address_that_the_named_sycl_context_does_not_own_is_refused(sycl):
    x = with_interface(dpl.asarray(VALUES, sycl), syclobj=sycl.queue.sycl_context, data=(VALUES.ctypes.data, False))
    with pytest.raises(ValueError, match="does not own"):
        dpl.reduce(sycl, x)


def test_numpy_2_0_is_not_asked_for_a_versioned_capsule(device, monkeypatch):
    x = dpl.asarray(VALUES, device)
    monkeypatch.setattr(np, "__version__", "2.0.2")
    assert _pointer(x.__dlpack__(max_version=(1, 0)), LEGACY)


@needs_versioned_dlpack
def test_an_array_goes_to_the_host_by_dlpack_only_as_asked(device):
    x, pinned = dpl.asarray(VALUES, device), dpl.asarray(VALUES, device, memory="host")
    assert np.array_equal(np.from_dlpack(x, device="cpu"), VALUES)
    assert np.shares_memory(np.from_dlpack(pinned, device="cpu", copy=False), np.asarray(pinned))
    for options in ({"dl_device": (1, 0), "copy": False}, {"dl_device": (10, 0)}):
        with pytest.raises(BufferError):
            x.__dlpack__(**options)
    with pytest.raises(BufferError):
        dpl.zeros(1, "M8[s]", device).__dlpack__()


def with_interface(array, leave_out=(), **changes):
    name = {"sycl": "__sycl_usm_array_interface__", "cuda": "__cuda_array_interface__"}[array.device.backend]
    interface = {key: value for key, value in (getattr(array, name) | changes).items() if key not in leave_out}
    return types.SimpleNamespace(array=array, **{name: interface})


def address(array):
    return (getattr(array, "__cuda_array_interface__", None) or array.__sycl_usm_array_interface__)["data"][0]


def test_an_interface_with_only_its_required_entries(device):
    def make():
        return with_interface(dpl.asarray(VALUES, device), ("strides", "offset", "descr", "stream"))

    check_reads(device, make(), lambda result: type(result) is dpl.Array and result.device == device.device)
    check_writes(device, make, lambda x: np.asarray(x.array))


def test_an_interface_may_be_read_only_or_empty_but_not_masked_or_wrong(device):
    x = dpl.asarray(VALUES, device)
    with pytest.raises(ValueError, match="read-only"):
        dpl.fill(device, with_interface(x, data=(address(x), True)), 0)
    assert dpl.reduce(device, with_interface(x, shape=(0,), data=(0, False))) == 0
    with pytest.raises(TypeError, match="mask"):
        dpl.reduce(device, with_interface(x, mask=x))
    with pytest.raises(ValueError, match="address"):
        dpl.reduce(device, with_interface(x, data=(VALUES.ctypes.data, False)))


def test_the_sycl_interface_counts_in_elements(sycl):
    x = with_interface(dpl.asarray(VALUES, sycl), shape=(2, 3), strides=(-4, 1), offset=9)
    assert dpl.copy(sycl.strict, x).tolist() == [VALUES[9:].tolist(), VALUES[5:8].tolist()]


SYCL_OBJECTS = {
    "filter": lambda queue: "opencl:cpu",
    "context": lambda queue: queue.sycl_context,
    "context capsule": lambda queue: queue.sycl_context._get_capsule(),
    "queue capsule": lambda queue: queue._get_capsule(),
    "gives a capsule": lambda queue: types.SimpleNamespace(_get_capsule=queue._get_capsule),
}


@pytest.mark.parametrize("kind", SYCL_OBJECTS)
def test_every_way_to_name_a_sycl_context(sycl, kind):
    x = dpl.asarray(VALUES, sycl)

    class Foreign:
        @property
        def __sycl_usm_array_interface__(self):
            return x.__sycl_usm_array_interface__ | {"syclobj": SYCL_OBJECTS[kind](sycl.queue)}

    assert dpl.reduce(sycl.strict, Foreign()) == VALUES.sum()


@pytest.mark.parametrize("stream", [None, 1, 2])
def test_the_cuda_interface_counts_in_bytes_and_names_default_streams_by_number(cuda, stream):
    x = dpl.asarray(VALUES, cuda)
    foreign = with_interface(x, shape=(2, 3), strides=(-32, 8), data=(address(x) + 72, False), stream=stream)
    assert dpl.copy(cuda.strict, foreign).tolist() == [VALUES[9:].tolist(), VALUES[5:8].tolist()]


def test_the_cuda_interface_carries_padded_records(cuda):
    records = np.zeros(len(VALUES), np.dtype([("tag", "u1"), ("value", "i8")], align=True))
    records["value"] = VALUES
    foreign = with_interface(dpl.asarray(records, cuda))
    assert dpl.transform_reduce(cuda.strict, foreign, lambda e: e.value + len(e)) == (VALUES + 2).sum()
