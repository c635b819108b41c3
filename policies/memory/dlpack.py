"""DLPack, both ways. Capsules are made and destroyed by C code of NumPy or of their producer, never by ours."""

import ctypes
from typing import Any, NamedTuple

import numpy as np

from .buffer import Buffer, dense_strides

CPU, CUDA, CUDA_HOST, CUDA_MANAGED, ONE_API = 1, 2, 3, 13, 14
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_READ_ONLY, _IS_COPY = 1, 2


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


class _Opened(NamedTuple):
    tensor: _Tensor
    flags: int


def _open(capsule: Any) -> _Opened:
    name = _name_of(capsule)
    if name == b"dltensor_versioned":
        managed = _Versioned.from_address(_pointer_in(capsule, name))
        return _Opened(managed.tensor, managed.flags)
    return _Opened(_Tensor.from_address(_pointer_in(capsule, b"dltensor")), 0)


def borrow(producer: Any, label: str, stream: Any = None) -> Buffer:
    """Describe a producer's memory as if it were the host's. The caller sets the place.

    The capsule is left unconsumed and kept as the owner, so its own destructor releases the memory.
    """
    options = {} if stream is None else {"stream": stream}
    try:
        capsule = producer.__dlpack__(max_version=(1, 0), **options)
    except TypeError:
        capsule = producer.__dlpack__(**options)
    tensor, flags = _open(capsule)
    if tensor.code not in _KINDS or tensor.lanes != 1 or tensor.bits % 8:
        raise TypeError(f"{label} has elements that NumPy has no type for, such as bfloat16. Convert it to float32.")
    dtype = np.dtype(f"{_KINDS[tensor.code]}{tensor.bits // 8}")
    shape = tuple(tensor.shape[: tensor.ndim])
    strides = dense_strides(shape, dtype.itemsize)
    if tensor.strides:
        strides = tuple(step * dtype.itemsize for step in tensor.strides[: tensor.ndim])
    writable = not flags & (_READ_ONLY | _IS_COPY)
    return Buffer(tensor.data + tensor.byte_offset, shape, strides, dtype, capsule, writable, label)


def lend(buffer: Buffer, device: tuple[int, int], max_version: tuple[int, int] | None) -> Any:
    """Return a capsule for a buffer: NumPy's, for an array over the same addresses, with the device corrected."""
    versioned = max_version is not None and int(np.__version__.partition(".")[0]) >= 2
    capsule = buffer.as_numpy().__dlpack__(**({"max_version": max_version} if versioned else {}))  # type: ignore[arg-type]
    tensor = _open(capsule).tensor
    tensor.device_type, tensor.device_id = device
    return capsule
