"""DLPack, both ways. Capsules are made and destroyed by C code of NumPy or of their producer, never by ours."""

import ctypes
from typing import Any

import numpy as np

from ..support.dtypes import dtype_of, is_bfloat16
from .buffer import Buffer, NDArray, dense_strides

CPU, CUDA, CUDA_HOST, CUDA_MANAGED, ONE_API = 1, 2, 3, 13, 14
_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_DTYPES = {(_CODES[dtype.kind], 8 * dtype.itemsize): dtype for dtype in map(np.dtype, "?bhilBHILefdFD")}
_BFLOAT = 4
_READ_ONLY, _IS_COPY = 1, 2
_NUMPY_WITH_VERSIONS = (2, 1)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _open(capsule: Any) -> tuple[_Tensor, _Versioned | None]:
    name = _name_of(capsule)
    if name != b"dltensor_versioned":
        return _Tensor.from_address(_pointer_in(capsule, b"dltensor")), None
    managed = _Versioned.from_address(_pointer_in(capsule, name))
    if managed.version[0] != 1:
        raise BufferError(f"its capsule is of DLPack {managed.version[0]}, whose layout pydpl does not know.")
    return managed.tensor, managed


def borrow(producer: Any, label: str, stream: Any = None) -> Buffer:
    """Describe a producer's memory as if it were the host's. The caller sets the place.

    The capsule is left unconsumed and kept as the owner, so its own destructor releases the memory.
    """
    options = {} if stream is None else {"stream": stream}
    try:
        capsule = producer.__dlpack__(max_version=(1, 0), **options)
    except TypeError:
        capsule = producer.__dlpack__(**options)
    tensor, managed = _open(capsule)
    element = tensor.code, tensor.bits
    dtype = dtype_of("bfloat16") if element == (_BFLOAT, 16) else _DTYPES.get(element)
    if tensor.lanes != 1 or dtype is None:
        named = getattr(producer, "dtype", "such as float8")
        raise TypeError(f"{label} has elements that NumPy has no type for ({named}). Convert it to float32.")
    shape = tuple(tensor.shape[: tensor.ndim])
    strides = dense_strides(shape, dtype.itemsize)
    if tensor.strides:
        strides = tuple(step * dtype.itemsize for step in tensor.strides[: tensor.ndim])
    writable = managed is None or not managed.flags & (_READ_ONLY | _IS_COPY)
    return Buffer(tensor.data + tensor.byte_offset, shape, strides, dtype, capsule, writable, label)


def lend(buffer: Buffer, device: tuple[int, int], max_version: tuple[int, int] | None, is_copy: bool) -> Any:
    """Return a capsule for a buffer: NumPy's, for an array over the same addresses, with the device corrected."""
    versioned = max_version is not None and tuple(map(int, np.__version__.split(".")[:2])) >= _NUMPY_WITH_VERSIONS
    array = buffer.as_numpy()
    if is_bfloat := is_bfloat16(array.dtype) and array.dtype.isnative:  # NumPy exports only its own types.
        array = array.view(np.uint16)
    capsule = array.__dlpack__(**({"max_version": max_version} if versioned else {}))  # type: ignore[arg-type]
    tensor, managed = _open(capsule)
    if is_bfloat:
        tensor.code = _BFLOAT
    if managed is not None and is_copy:
        managed.flags |= _IS_COPY
    tensor.device_type, tensor.device_id = device
    if device[0] == ONE_API:  # dpnp takes `data` for the start of the memory, even with negative strides.
        tensor.byte_offset = buffer.address - buffer.bounds()[0]
        tensor.data -= tensor.byte_offset
    return capsule


class HostLoan:
    """Exports a NumPy array of any type that DLPack has."""

    def __init__(self, array: NDArray) -> None:
        self._buffer = Buffer.of_numpy(array)

    def __dlpack_device__(self) -> tuple[int, int]:
        return CPU, 0

    def __dlpack__(self, *, max_version: tuple[int, int] | None = None, **unused: Any) -> Any:
        return lend(self._buffer, (CPU, 0), max_version, False)
