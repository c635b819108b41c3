"""Recognises other libraries' arrays, and describes them as buffers without copying."""

import functools
import importlib
import sys
from typing import Any

import numpy as np

from ..compiler.constants import is_supported
from . import dlpack
from .buffer import Buffer, NDArray, address_of

_PROTOCOLS = (
    *("_pydpl_buffer", "__cuda_array_interface__", "__sycl_usm_array_interface__"),
    *("__dlpack__", "__array__", "__array_interface__"),
)
_LIBRARIES = {"cupy": "cupy", "torch": "torch", "jax": "jax", "jaxlib": "jax", "dpnp": "dpnp"}


def is_array(candidate: Any) -> bool:
    if isinstance(candidate, np.ndarray | list):
        return True
    if isinstance(candidate, type | np.generic | str) or hasattr(type(candidate), "_pydpl_range"):
        return False
    attributes = getattr(candidate, "__dict__", ())
    if any(hasattr(type(candidate), name) or name in attributes for name in _PROTOCOLS):
        return True
    try:
        memoryview(candidate)
    except TypeError:
        return False
    return True


def as_buffer(array: Any, label: str) -> Buffer:
    """Describe any array. `label` names it in messages."""
    buffer = Buffer.of_numpy(array, label) if type(array) is np.ndarray else _recognise(array, label)
    if buffer.dtype.kind not in "biu":
        check_dtype(buffer.dtype, label)
    return buffer


def check_dtype(dtype: np.dtype[Any], label: str) -> None:
    if dtype.names:
        for name in dtype.names:
            check_dtype(dtype[name].base, f"field {name!r} of {label}")
    elif dtype.kind in "SUT":
        raise TypeError(f"{label} holds strings. View them as bytes (uint8), or replace them by integer codes.")
    elif dtype.kind == "O":
        raise TypeError(f"{label} holds Python objects. Convert it to numbers first, with no None or other nulls.")
    elif not is_supported(dtype):
        raise TypeError(f"{label} has dtype {dtype}, which kernels cannot use. Convert it with `astype`.")


@functools.cache
def _arrays_of(backend: str) -> Any:
    return importlib.import_module(f"..{backend}.arrays", __package__)


@functools.lru_cache(maxsize=256)
def _library_of(array_class: Any) -> str | None:
    packages = (cls.__module__.partition(".")[0] for cls in array_class.__mro__)
    return next((_LIBRARIES[package] for package in packages if package in _LIBRARIES), None)


def _recognise(array: Any, label: str) -> Buffer:
    if hasattr(type(array), "_pydpl_buffer"):
        own: Buffer = array._pydpl_buffer(label)
        return own
    library = _library_of(array.__class__)
    buffer = _of_tensor(array, label) if library == "torch" else _by_protocol(array, label)
    buffer.library = library or ("numpy" if buffer.place.context is None else "pydpl")
    if library == "jax":
        buffer.writable, buffer.pending = False, array.block_until_ready
    return buffer


def _by_protocol(array: Any, label: str) -> Buffer:
    if not isinstance(array, np.ndarray):
        if (interface := getattr(array, "__cuda_array_interface__", None)) is not None:
            return _arrays_of("cuda").from_interface(array, interface, label)
        if (interface := getattr(array, "__sycl_usm_array_interface__", None)) is not None:
            return _arrays_of("sycl").from_interface(array, interface, label)
    _refuse_missing_values(array, label)
    if hasattr(array, "__dlpack__") and not (isinstance(array, np.ndarray) or hasattr(array, "null_count")):
        return _by_dlpack(array, label)
    converted = _to_numpy(array, label)
    buffer = Buffer.of_numpy(converted, label)
    if buffer.writable and not isinstance(array, np.ndarray):
        # A conversion that copies gives new memory each time, and what is written there would be lost.
        copied = isinstance(array, list | tuple) or hasattr(array, "null_count")
        buffer.writable = not copied and address_of(_to_numpy(array, label)) == buffer.address
    return buffer


def _by_dlpack(array: Any, label: str) -> Buffer:
    device_type, number = array.__dlpack_device__()
    if device_type in (dlpack.CPU, dlpack.CUDA_HOST):
        return dlpack.borrow(array, label)
    if device_type in (dlpack.CUDA, dlpack.CUDA_MANAGED):
        return _arrays_of("cuda").from_dlpack(array, number, label)
    if device_type == dlpack.ONE_API:
        return _arrays_of("sycl").from_dlpack(array, number, label)
    raise TypeError(f"{label} is on a device of DLPack type {int(device_type)}, which pydpl has no back end for.")


def _of_tensor(tensor: Any, label: str) -> Buffer:
    torch = sys.modules["torch"]
    if tensor.requires_grad:
        raise TypeError(f"{label} requires gradients, which pydpl does not record. Pass `tensor.detach()`.")
    if tensor.layout is not torch.strided or tensor.is_nested or type(tensor).__name__ == "MaskedTensor":
        raise TypeError(f"{label} is sparse, nested or masked. Pass a dense tensor.")
    lazy = tensor.is_conj() or tensor.is_neg()
    if lazy:
        tensor = tensor.resolve_conj().resolve_neg()
    try:
        dtype = np.dtype(str(tensor.dtype).removeprefix("torch."))
    except TypeError:
        raise TypeError(f"{label} has dtype {tensor.dtype}, which kernels cannot use. Pass `tensor.float()`.") from None
    strides = tuple(step * dtype.itemsize for step in tensor.stride())
    buffer = Buffer(tensor.data_ptr(), tuple(tensor.shape), strides, dtype, tensor, not lazy, label)
    if tensor.is_cuda:
        stream = torch.cuda.current_stream(tensor.device)
        return _arrays_of("cuda").located(buffer, stream.cuda_stream, tensor.device.index)
    return buffer if tensor.is_cpu else _by_dlpack(tensor, label)


def _refuse_missing_values(array: Any, label: str) -> None:
    masked = sys.modules.get("numpy.ma")
    if masked is not None and isinstance(array, masked.MaskedArray):
        raise TypeError(f"{label} is a masked array, and its mask would be ignored. Use `filled` or `compressed`.")
    if getattr(array, "null_count", 0) or (_is_nullable_pandas(array) and np.asarray(array.isna()).any()):
        raise TypeError(f"{label} has nulls, which kernels cannot represent. Fill them or drop them first.")


def _is_nullable_pandas(array: Any) -> bool:
    if not type(array).__module__.startswith("pandas"):
        return False
    dtypes = list(array.dtypes) if getattr(array, "ndim", 1) == 2 else [array.dtype]
    return not all(isinstance(dtype, np.dtype) for dtype in dtypes)


def _to_numpy(array: Any, label: str) -> NDArray:
    if isinstance(array, list | tuple):
        try:
            return np.array(array)
        except ValueError:
            raise TypeError(f"{label} is a ragged list. Pass its values flat, with offsets for its rows.") from None
    if not is_array(array):
        raise TypeError(
            f"{label} must be an array, a list, a range, a view or a tuple of those, not {type(array).__name__}."
        )
    if hasattr(array, "__array__") or hasattr(array, "__array_interface__"):
        converted = np.asanyarray(array, getattr(getattr(array, "dtype", None), "numpy_dtype", None))
        _refuse_missing_values(converted, label)
        return np.asarray(converted)
    return np.asarray(memoryview(array))
