"""Recognises other libraries' arrays, and describes them as buffers without copying."""

import functools
import importlib
from typing import Any

import numpy as np

from ..compiler.constants import is_supported
from ..interop import containers, tensors
from . import dlpack
from .buffer import Buffer

_PROTOCOLS = (
    *("_pydpl_buffer", "__cuda_array_interface__", "__sycl_usm_array_interface__"),
    *("__dlpack__", "__array__", "__array_interface__"),
)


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
            if not dtype[name].itemsize:
                raise TypeError(f"Field {name!r} of {label} is empty. Select the others, as in `x[['a', 'b']]`.")
            check_dtype(dtype[name].base, f"field {name!r} of {label}")
    elif dtype.kind in "SUT":
        raise TypeError(f"{label} holds strings. View them as bytes (uint8), or replace them by integer codes.")
    elif dtype.kind == "O":
        raise TypeError(
            f"{label} holds Python objects. Convert it to numbers first, with no None or other nulls: "
            "strings to integer codes, structs to a tuple of arrays, and lists to flat values with offsets."
        )
    elif not is_supported(dtype):
        raise TypeError(f"{label} has dtype {dtype}, which kernels cannot use. Convert it with `astype`.")


@functools.cache
def _arrays_of(backend: str) -> Any:
    return importlib.import_module(f"..{backend}.arrays", __package__)


def _recognise(array: Any, label: str) -> Buffer:
    if hasattr(type(array), "_pydpl_buffer"):
        own: Buffer = array._pydpl_buffer(label)
        return own
    library = tensors.library_of(array.__class__)
    if library == "torch":
        buffer = tensors.of_torch(array, label)
    elif library in ("dpnp", "usm_ndarray"):
        buffer = _arrays_of("sycl").of_dpnp(array, label)
    else:
        buffer = _by_protocol(array, label)
    if buffer.size and not buffer.address:
        raise TypeError(f"{label} has no memory of its own. Pass an ordinary, dense array.")
    buffer.library = library or ("numpy" if buffer.place.context is None else "pydpl")
    if library == "jax":
        buffer.owner = tensors.JaxOwner(array, buffer.owner)
        buffer.writable, buffer.pending = False, array.block_until_ready
    return buffer


def _by_protocol(array: Any, label: str) -> Buffer:
    if not isinstance(array, np.ndarray | list | tuple):
        if (interface := getattr(array, "__cuda_array_interface__", None)) is not None:
            return _arrays_of("cuda").from_interface(array, interface, label)
        if (interface := getattr(array, "__sycl_usm_array_interface__", None)) is not None:
            return _arrays_of("sycl").from_interface(array, interface, label)
        if not is_array(array):
            raise TypeError(
                f"{label} must be an array, a list, a range, a view or a tuple of those, not {type(array).__name__}."
            )
        # DLPack has no nulls, and its first form no way to say that Arrow's memory is immutable.
        if hasattr(array, "__dlpack__") and not hasattr(array, "null_count"):
            try:
                return _by_dlpack(array, label)
            except BufferError as refusal:
                if not hasattr(array, "__array__"):
                    raise TypeError(f"{label} cannot be exported by DLPack: {refusal}") from refusal
    return Buffer.of_numpy(containers.to_numpy(array, label), label)


def _by_dlpack(array: Any, label: str) -> Buffer:
    device_type, number = array.__dlpack_device__()
    if device_type in (dlpack.CPU, dlpack.CUDA_HOST):
        return dlpack.borrow(array, label)
    if device_type in (dlpack.CUDA, dlpack.CUDA_MANAGED):
        return _arrays_of("cuda").from_dlpack(array, number, label)
    if device_type == dlpack.ONE_API:
        return _arrays_of("sycl").from_dlpack(array, number, label)
    raise TypeError(
        f"{label} is on a device of DLPack type {int(device_type)}, which pydpl has no back end for. "
        "Copy it to the host first."
    )
