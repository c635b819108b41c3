"""Tensors as buffers, and back."""

import functools
from typing import Any, cast

import numpy as np
import torch

from ..policies.interop import tensors
from ..policies.memory.buffer import Buffer, NDArray
from ..policies.memory.place import Place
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
    return torch.empty((*shape, *field.row), dtype=torch_type(field.dtype), device=device)


def from_numpy(array: NDArray) -> Tensor:
    dtype = torch_type(array.dtype)
    return torch.tensor(array.view(np.int16)).view(dtype) if is_bfloat16(array.dtype) else torch.tensor(array)


def numpy_type(tensor: Tensor) -> np.dtype[Any]:
    """For a tensor that has been checked."""
    return cast("np.dtype[Any]", tensors.numpy_type(tensor.dtype))


def on_own_stream(tensor: Tensor, place: Place) -> Buffer:
    """Describe a tensor for kernels on PyTorch's current stream, in whose order its memory is written and reused."""
    dtype = numpy_type(tensor)
    strides = tuple(map(dtype.itemsize.__mul__, tensor.stride()))
    return Buffer(
        tensor.data_ptr(), tuple(tensor.shape), strides, dtype, None, True, "a tensor", place, "device", "pydpl"
    )
