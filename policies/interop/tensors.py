"""The array libraries whose type a new result takes: CuPy, PyTorch, JAX and dpnp."""

import functools
import math
import sys
from typing import Any, NamedTuple

import numpy as np

from ..asynchrony import ordering
from ..memory.buffer import Buffer
from .containers import refuse_gradients

_BY_PACKAGE = {"cupy": "cupy", "torch": "torch", "jax": "jax", "jaxlib": "jax", "dpnp": "dpnp"}
_JAX_ALIGNMENT = 64

ALLOCATING = frozenset(("cupy", "torch", "dpnp", "usm_ndarray"))
"""Those that make new results themselves. JAX's are immutable, so they are handed over once they are written."""


class JaxOwner(NamedTuple):
    array: Any
    memory: Any
    """What keeps it alive, which may be a capsule or a copy."""


@functools.lru_cache(maxsize=256)
def library_of(array_class: Any) -> str | None:
    if any(cls.__name__ == "usm_ndarray" for cls in array_class.__mro__):
        return "usm_ndarray"  # Of dpnp.tensor, which was once dpctl.tensor.
    packages = (cls.__module__.partition(".")[0] for cls in array_class.__mro__)
    return next((_BY_PACKAGE[package] for package in packages if package in _BY_PACKAGE), None)


def of_torch(tensor: Any, label: str) -> Buffer:
    torch = sys.modules["torch"]
    refuse_gradients(tensor, label)
    if tensor.layout is not torch.strided or tensor.is_nested or type(tensor).__name__ == "MaskedTensor":
        raise TypeError(f"{label} is sparse, nested or masked. Pass a dense tensor.")
    try:
        dtype = np.dtype(str(tensor.dtype).removeprefix("torch."))
    except TypeError:
        raise TypeError(f"{label} has dtype {tensor.dtype}, which kernels cannot use. Pass `tensor.float()`.") from None
    strides = tuple(step * dtype.itemsize for step in tensor.stride())
    buffer = Buffer(tensor.data_ptr(), tuple(tensor.shape), strides, dtype, tensor, True, label)
    if tensor.is_cuda and (buffer.address or not buffer.size):
        from ..cuda.arrays import located

        located(buffer, torch.cuda.current_stream(tensor.device).cuda_stream, tensor.device.index)
    elif tensor.is_xpu:
        from ..sycl.arrays import from_dlpack

        buffer = from_dlpack(tensor, tensor.__dlpack_device__()[1], label)
        buffer.owner, buffer.pending = tensor, torch.xpu.current_stream(tensor.device).synchronize
    elif not (tensor.is_cpu or tensor.is_cuda):
        raise TypeError(f"{label} is on {tensor.device}, which pydpl has no back end for. Pass `tensor.cpu()`.")
    if tensor.is_conj() or tensor.is_neg():
        # PyTorch reads it here, and knows nothing of pydpl's calls that have yet to write it.
        ordering.settle(buffer, writing=False)
        buffer = of_torch(tensor.resolve_conj().resolve_neg(), label)
        buffer.writable = False
    return buffer


def require_dtype(library: str, dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "biufc":
        raise TypeError(f"The result is {dtype}, which {library} arrays cannot hold. Pass `out`.")


def empty_like(home: Buffer, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    """Return a new array of the library and device of `home`. A dpnp one is on its queue, so that they combine."""
    require_dtype(home.library, dtype)
    like = home.owner
    try:
        if home.library == "usm_ndarray":
            return type(like)(shape, dtype, buffer=like.usm_type, buffer_ctor_kwargs={"queue": like.sycl_queue})
        library = sys.modules[home.library]
        if home.library == "torch":
            return library.empty(shape, dtype=getattr(library, dtype.name), device=like.device)
        if home.library == "dpnp":
            return library.empty(shape, dtype=dtype, usm_type=like.usm_type, sycl_queue=like.sycl_queue)
        with like.device:
            return library.empty(shape, dtype)
    except Exception as error:
        # PyTorch's host allocator has no error class of its own.
        if type(error).__name__ not in ("OutOfMemoryError", "USMAllocationError") and "allocate" not in str(error):
            raise
        nbytes = math.prod(shape) * dtype.itemsize
        raise MemoryError(f"Cannot allocate {nbytes:,} bytes on {home.place.device.id} for the result.") from error


def aligned_for_jax(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Buffer:
    """Return host memory that JAX takes over as it is. It would copy NumPy's."""
    nbytes = math.prod(shape) * dtype.itemsize
    spare = Buffer.of_numpy(np.empty(nbytes + _JAX_ALIGNMENT, np.uint8))
    return Buffer.of_numpy(np.ndarray(shape, dtype, spare.owner, -spare.address % _JAX_ALIGNMENT))


def as_jax(array: Any, like: JaxOwner) -> Any:
    jax = sys.modules["jax"]
    # By default JAX would silently narrow a 64-bit result.
    with (jax.enable_x64 if hasattr(jax, "enable_x64") else jax.experimental.enable_x64)(True):
        result = jax.dlpack.from_dlpack(array)
        # JAX may have several devices for the host.
        device = min(like.array.devices(), key=lambda each: each.id)
        return result if result.devices() == {device} else jax.device_put(result, device)
