"""Tensors as buffers, and back."""

import functools
from typing import Any, cast

import numpy as np
import torch

from ..policies.interop import tensors
from ..policies.memory.buffer import Buffer, NDArray, dense_strides
from ..policies.memory.place import HOST
from ..policies.support import lazy
from ..policies.support.dtypes import is_bfloat16
from .recipes import Field

Tensor = Any
Shape = tuple[Any, ...]
"""While a call is traced, its extents may be symbols."""


def same_shape(one: Shape, other: Shape) -> bool:
    """Tuples compare their items before their lengths, which would tie symbols together for nothing."""
    return len(one) == len(other) and all(a == b for a, b in zip(one, other, strict=True))


@functools.cache
def torch_type(dtype: np.dtype[Any]) -> Any:
    tensors.require_dtype("PyTorch", dtype)
    return getattr(torch, dtype.name)


def empty(shape: Shape, field: Field, device: Any) -> Tensor:
    return torch.empty(shape + field.row, dtype=torch_type(field.dtype), device=device)


def from_numpy(array: NDArray) -> Tensor:
    dtype = torch_type(array.dtype)
    return torch.tensor(array.view(np.int16)).view(dtype) if is_bfloat16(array.dtype) else torch.tensor(array)


def numpy_type(tensor: Tensor) -> np.dtype[Any]:
    """For a tensor that has been checked."""
    return cast("np.dtype[Any]", tensors.numpy_type(tensor.dtype))


def read_tensor(reading: Any, at: str, tensor: Tensor) -> Buffer:
    """Read one for kernels that are in order with PyTorch's own work on it, and so need not wait for it or hold it."""
    dtype, shape = numpy_type(tensor), tuple(tensor.shape)
    place = lazy.backend("cuda").primary_place(tensor.get_device()) if tensor.is_cuda else HOST
    strides, kind = tuple(dtype.itemsize * each for each in tensor.stride()), "device" if tensor.is_cuda else "host"
    like = Buffer(tensor.data_ptr(), shape, strides, dtype, None, True, "a tensor", place, kind, "pydpl")
    if not reading.is_transcribed:
        return like
    reading.require(at, "{0}.dtype is {1} and {0}.is_contiguous() is {2}", tensor.dtype, tensor.is_contiguous())
    shape = reading._sizes(f"{at}.shape", shape)
    if tensor.is_contiguous():
        strides = dense_strides(shape, dtype.itemsize)
    else:
        strides = reading._strides(f"{at}.stride()", like, shape, dtype.itemsize)
    return reading._like(like, reading.follow(at, "{}.data_ptr()"), shape, strides, "(None)", None)
