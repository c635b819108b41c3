"""Recognises other libraries' arrays, and describes them as buffers without copying."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..compiler.constants import is_supported
from ..memory import dlpack
from ..memory.buffer import Buffer
from . import containers, tensors
from .tensors import NUMBER_TYPES, arrays_of

T = TypeVar("T")
_PROTOCOLS = (
    *("_pydpl_buffer", "__cuda_array_interface__", "__sycl_usm_array_interface__"),
    *("__dlpack__", "__array__", "__array_interface__"),
)


def by_class(function: Callable[[type], T]) -> Callable[[type], T]:
    """Remember what a function says of the latest classes."""
    return functools.lru_cache(maxsize=256)(function)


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


@by_class
def is_used_in_place(cls: type) -> bool:
    """Whether importing such an array copies nothing, so that it is cheap to do twice."""
    return any(hasattr(cls, name) for name in ("__cuda_array_interface__", "__sycl_usm_array_interface__"))


def as_buffer(array: Any, label: str) -> Buffer:
    """Describe any array. `label` names it in messages."""
    buffer = _reader_of(type(array))(array, label)
    if buffer.dtype.type not in NUMBER_TYPES:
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


@by_class
def _reader_of(array_class: Any) -> Callable[[Any, str], Buffer]:
    if array_class is np.ndarray:
        return Buffer.of_numpy
    if hasattr(array_class, "_pydpl_buffer"):
        return array_class._pydpl_buffer
    if array_class.__module__.partition(".")[0] in ("pandas", "pyarrow") and hasattr(array_class, "__array__"):
        return _of_container  # Asking a Series for an attribute that it lacks is slow.
    if any(cls.__name__ == "Tracer" and cls.__module__.startswith("jax") for cls in array_class.__mro__):
        return _refuse_tracer
    library = tensors.library_of(array_class)
    if library in ("dpnp", "usm_ndarray"):
        return functools.partial(arrays_of("sycl").of_dpnp, library)
    return {"cupy": tensors.of_cupy, "torch": tensors.of_torch, "jax": _of_jax, None: _of_any}[library]


def _refuse_tracer(tracer: Any, label: str) -> Buffer:
    raise TypeError(
        f"{label} is a JAX tracer, which has no memory. The call must be outside `jax.jit`, `jax.grad` and `jax.vmap`."
    )


def _of_container(container: Any, label: str) -> Buffer:
    return Buffer.of_numpy(containers.to_numpy(container, label), label)


def _of_any(array: Any, label: str) -> Buffer:
    buffer = _by_protocol(array, label)
    tensors.require_memory(buffer)
    buffer.library = "numpy" if buffer.place.context is None else "pydpl"
    return buffer


def _of_jax(array: Any, label: str) -> Buffer:
    if array.is_deleted():
        raise ValueError(f"{label} has been deleted, or donated to a JAX function. Pass that function's result.")
    if array.dtype.type not in NUMBER_TYPES:  # The protocols would lose its name.
        check_dtype(array.dtype, label)
    # No protocol describes an array that is on several devices.
    buffer = _by_protocol(array if len(array.devices()) == 1 else np.asarray(array), label)
    buffer.library, buffer.owner = "jax", tensors.JaxOwner(array, buffer.owner)
    buffer.writable, buffer.pending = False, array.block_until_ready
    return buffer


def _by_protocol(array: Any, label: str) -> Buffer:
    if not isinstance(array, np.ndarray | list | tuple):
        if (interface := getattr(array, "__cuda_array_interface__", None)) is not None:
            return arrays_of("cuda").from_interface(array, interface, label)
        if (interface := getattr(array, "__sycl_usm_array_interface__", None)) is not None:
            return arrays_of("sycl").from_interface(array, interface, label)
        if not is_array(array):
            raise TypeError(
                f"{label} must be an array, a list, a range, a view or a tuple of those, not {type(array).__name__}."
            )
        # DLPack has no nulls, and its first form no way to say that Arrow's memory is immutable.
        if hasattr(array, "__dlpack_device__") and not hasattr(array, "null_count"):
            try:
                return _by_dlpack(array, label)
            except BufferError as refusal:
                if not hasattr(array, "__array__"):
                    raise TypeError(f"{label} cannot be exported by DLPack: {refusal}") from refusal
    return _of_container(array, label)


def _by_dlpack(array: Any, label: str) -> Buffer:
    device_type, number = array.__dlpack_device__()
    if device_type in (dlpack.CPU, dlpack.CUDA_HOST):
        return dlpack.borrow(array, label)
    if device_type in (dlpack.CUDA, dlpack.CUDA_MANAGED):
        return arrays_of("cuda").from_dlpack(array, number, label)
    if device_type == dlpack.ONE_API:
        return arrays_of("sycl").from_dlpack(array, number, label)
    raise TypeError(
        f"{label} is on a device of DLPack type {int(device_type)}, which pydpl has no back end for. "
        "Copy it to the host first."
    )
