"""The array libraries whose type a new result takes: CuPy, PyTorch, JAX and dpnp."""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..memory import dlpack, ordering
from ..memory.buffer import Buffer, NDArray
from ..memory.place import Place
from ..support import lazy
from ..support.dtypes import dtype_of, is_bfloat16, kind_of
from ..support.errors import GraphError
from ..support.script import ARGUMENT, Script
from .containers import needs_gradient, refuse_gradients

_LIBRARIES = {
    ("cupy", "ndarray"): "cupy",
    ("torch", "Tensor"): "torch",
    ("jax", "ArrayImpl"): "jax",
    ("jaxlib", "ArrayImpl"): "jax",
    ("dpnp", "dpnp_array"): "dpnp",
    ("dpnp", "usm_ndarray"): "usm_ndarray",
    ("dpctl", "usm_ndarray"): "usm_ndarray",
}
_JAX_ALIGNMENT = 64
_TRACED_CLASSES = ("FakeTensor", "FunctionalTensor")

NUMBER_TYPES = frozenset(np.dtype(char).type for char in "?bhilqBHILQefdFD")
"""Only the class tells them from other packages' dtypes, which may have the same `kind` or `char`."""
ALLOCATING = frozenset(("cupy", "torch", "dpnp", "usm_ndarray"))
"""Those that make new results themselves. JAX's are immutable, so they are handed over once they are written."""


class JaxOwner(NamedTuple):
    array: Any
    memory: Any
    """What keeps it alive, which may be a capsule or a copy."""


def library_of(array_class: type) -> str | None:
    names = ((cls.__module__.partition(".")[0], cls.__name__) for cls in array_class.__mro__)
    return next((_LIBRARIES[name] for name in names if name in _LIBRARIES), None)


@functools.cache
def arrays_of(backend: str) -> Any:
    return lazy.backend(backend, "arrays")


def of_cupy(array: Any, label: str) -> Buffer:
    """Says what its array interface says, in a fraction of the time."""
    memory = array.data
    buffer = Buffer(memory.ptr, array.shape, array.strides, array.dtype, array, True, label, library="cupy")
    ordinal = memory.device_id if buffer.size else array.device.id
    return arrays_of("cuda").located(buffer, _current_cupy_stream(ordinal), ordinal)


@functools.cache
def numpy_type(torch_type: Any) -> np.dtype[Any] | None:
    try:
        dtype = dtype_of(str(torch_type).removeprefix("torch."))
    except TypeError:
        return None
    # `ml_dtypes` teaches NumPy names such as float8_e5m2.
    return dtype if dtype.type in NUMBER_TYPES or is_bfloat16(dtype) else None


@functools.cache
def _stream_finder(torch: Any) -> Callable[[int], int]:
    """The public way makes a Stream object, which takes longer than all the rest of `of_torch`."""
    return getattr(torch._C, "_cuda_getCurrentRawStream", lambda index: torch.cuda.current_stream(index).cuda_stream)


@functools.cache
def _uncaptured_stream_finder(torch: Any) -> Callable[[int], int]:
    """Its error makes a plan miss. The default stream is never captured, so only others are asked about."""
    find = _stream_finder(torch)

    def uncaptured(ordinal: int) -> int:
        if (stream := find(ordinal)) and is_capturing():
            raise GraphError("The stream is being captured.")
        return stream

    return uncaptured


def is_capturing() -> bool:
    """Whether PyTorch's current CUDA stream is being captured in a graph."""
    return sys.modules["torch"].cuda.is_current_stream_capturing()


def is_in_graph(tensor: Any) -> bool:
    """Whether PyTorch is tracing what is done with it, or capturing that."""
    return type(tensor).__name__ in _TRACED_CLASSES or (tensor.is_cuda and is_capturing())


def is_tracked(tensor: Any) -> bool:
    return needs_gradient(tensor) or is_in_graph(tensor)


def dtype_of_dense(tensor: Any, label: str) -> np.dtype[Any]:
    if tensor.layout is not sys.modules["torch"].strided or tensor.is_nested or type(tensor).__name__ == "MaskedTensor":
        raise TypeError(f"{label} is sparse, nested or masked. Pass a dense tensor.")
    if (dtype := numpy_type(tensor.dtype)) is None:
        raise TypeError(f"{label} has dtype {tensor.dtype}, which kernels cannot use. Pass `tensor.float()`.")
    return dtype


def of_torch(tensor: Any, label: str) -> Buffer:
    torch = sys.modules["torch"]
    if is_in_graph(tensor):
        raise GraphError(f"{label} cannot be used in this way while PyTorch traces or captures a graph.", tensor, label)
    refuse_gradients(tensor, label)
    dtype = dtype_of_dense(tensor, label)
    strides = tuple(map(dtype.itemsize.__mul__, tensor.stride()))
    try:
        address = tensor.data_ptr()
    except RuntimeError:  # As within `vmap`.
        address = 0
    buffer = Buffer(address, tuple(tensor.shape), strides, dtype, tensor, True, label, library="torch")
    require_memory(buffer)
    if tensor.is_cuda:
        ordinal = tensor.get_device()
        arrays_of("cuda").located(buffer, _stream_finder(torch)(ordinal), ordinal)
    elif not tensor.is_cpu:
        _locate_on_xpu(torch, tensor, buffer)
    if tensor.is_conj() or tensor.is_neg():
        # PyTorch reads it here, and knows nothing of pydpl's calls that have yet to write it.
        ordering.wait_for_access(buffer, writing=False)
        buffer = of_torch(tensor.resolve_conj().resolve_neg(), label)
        buffer.writable = False
    return buffer


def _locate_on_xpu(torch: Any, tensor: Any, buffer: Buffer) -> None:
    """By its address, because PyTorch does not number devices as dpctl does, and its DLPack takes no SYCL queue."""
    if tensor.device.type != "xpu":
        raise TypeError(f"{buffer.label} is on {tensor.device}, which pydpl has no back end for. Pass `tensor.cpu()`.")
    with_address = tensor if buffer.size else tensor.new_empty(1)
    arrays_of("sycl").located_beside(buffer, with_address.data_ptr())
    buffer.pending = torch.xpu.current_stream(tensor.device).synchronize


class Description(NamedTuple):
    """Python that reads the commonest arrays of a library, in a fraction of the time of `as_buffer`.

    In each text {0} is the array. The condition holds for those of one dtype and place.
    """

    condition: str
    constants: tuple[Any, ...]
    address: str
    strides: str
    stride_bytes: int


_PLAIN_TENSOR = (
    "{0}.dtype is {1} and {0}.layout is {2} and "
    "not ({0}.requires_grad and {3}() or {0}.is_nested or {0}.is_neg()%s) and "
)


def _is_in_usual_cuda_memory(buffer: Buffer) -> bool:
    place = buffer.place
    return place.device.backend == "cuda" and buffer.kind == "device" and place.name == place.device.id


def description_of(array: Any, like: Buffer) -> Description | None:
    on_gpu, ordinal = _is_in_usual_cuda_memory(like), like.place.device._native
    if like.library == "cupy" and on_gpu:
        condition = "({0}.dtype is {1} or {0}.dtype == {1}) and {0}.data.device_id == {2}"
        return (
            None if like.dtype.names else Description(condition, (like.dtype, ordinal), "{}.data.ptr", "{}.strides", 1)
        )
    if like.library != "torch" or like.owner is not array or not (on_gpu or array.is_cpu):
        return None
    condition = _PLAIN_TENSOR % (" or {0}.is_conj()" * (like.dtype.kind == "c"))
    condition += f"{{0}}.is_cuda and {{0}}.get_device() == {ordinal}" if on_gpu else "{0}.is_cpu"
    constants = array.dtype, array.layout, sys.modules["torch"].is_grad_enabled
    return Description(condition, constants, "{}.data_ptr()", "{}.stride()", like.dtype.itemsize)


def _current_cupy_stream(ordinal: int) -> int:
    return sys.modules["cupy"].cuda.get_current_stream(ordinal).ptr


def stream_finder(library: str) -> Callable[[int], int]:
    """Return the function from a GPU's ordinal to the handle of CuPy's or PyTorch's current stream on it."""
    return _current_cupy_stream if library == "cupy" else _stream_finder(sys.modules["torch"])


def current_stream(script: Script, like: Buffer) -> Any:
    """Return a variable for the pending work on an array of CuPy's or PyTorch's: its stream's handle, on a GPU."""
    if like.place.device.backend != "cuda":
        return like.pending
    find = _uncaptured_stream_finder(sys.modules["torch"]) if like.library == "torch" else _current_cupy_stream
    return script.define(script.call(find, like.place.device._native), ARGUMENT)


def require_memory(buffer: Buffer) -> None:
    if not buffer.address and buffer.size:
        raise TypeError(f"{buffer.label} has no memory of its own. Pass an ordinary, dense array.")


def require_dtype(library: str, dtype: np.dtype[Any]) -> None:
    if kind_of(dtype) not in "biufc" or (is_bfloat16(dtype) and library in ("dpnp", "usm_ndarray")):
        raise TypeError(f"The result is {dtype}, which {library} arrays cannot hold. Pass `out`.")


@functools.cache
def allocator(library: str, place: Place, dtype: np.dtype[Any]) -> Callable[[Any, Any], tuple[Any, int]]:
    """Return the function from an array and a shape to a new array on that one's device, and the new one's address.

    A dpnp array is on the other's queue, so that the two combine.
    """
    require_dtype(library, dtype)
    module: Any = sys.modules.get(library)
    torch_type = getattr(module, dtype.name) if library == "torch" else None
    torch_gpu = torch_type and place.device.backend == "cuda" and module.device("cuda", place.device._native)

    def torch(like: Any, shape: Any) -> tuple[Any, int]:
        new = module.empty(*shape or [()], dtype=torch_type, device=torch_gpu or like.device)
        return new, new.data_ptr()

    def cupy(like: Any, shape: Any) -> tuple[Any, int]:
        if module.cuda.runtime.getDevice() != place.device._native:  # Entering a device takes microseconds.
            with like.device:
                return cupy(like, shape)
        new = module.ndarray(shape, dtype)
        return new, new.data.ptr

    def dpnp(like: Any, shape: Any) -> tuple[Any, int]:
        new = module.empty(shape, dtype=dtype, usm_type=like.usm_type, sycl_queue=like.sycl_queue)
        return new, new.get_array()._pointer

    def usm_ndarray(like: Any, shape: Any) -> tuple[Any, int]:
        new = type(like)(shape, dtype, buffer=like.usm_type, buffer_ctor_kwargs={"queue": like.sycl_queue})
        return new, new._pointer

    return {each.__name__: each for each in (torch, cupy, dpnp, usm_ndarray)}[library]


def empty_like(home: Buffer, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    allocate = allocator(home.library, home.place, dtype)
    try:
        return allocate(home.owner, shape)[0]
    except Exception as error:
        # PyTorch's host allocator has no error class of its own.
        if type(error).__name__ not in ("OutOfMemoryError", "USMAllocationError") and "allocate" not in str(error):
            raise
        nbytes = math.prod(shape) * dtype.itemsize
        raise MemoryError(f"Cannot allocate {nbytes:,} bytes on {home.place.device.id} for the result.") from error


def aligned_for_jax(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray:
    """Return host memory that JAX takes over as it is. It would copy NumPy's."""
    nbytes = math.prod(shape) * dtype.itemsize
    spare = Buffer.of_numpy(np.empty(nbytes + _JAX_ALIGNMENT, np.uint8))
    return np.ndarray(shape, dtype, spare.owner, -spare.address % _JAX_ALIGNMENT)


def as_jax(array: Any, like: JaxOwner) -> Any:
    jax = sys.modules["jax"]
    # By default JAX would silently narrow a 64-bit result.
    with (jax.enable_x64 if hasattr(jax, "enable_x64") else jax.experimental.enable_x64)(True):
        result = jax.dlpack.from_dlpack(dlpack.HostLoan(array) if isinstance(array, np.ndarray) else array)
        # JAX may have several devices for the host.
        device = min(like.array.devices(), key=lambda each: each.id)
        return result if result.devices() == {device} else jax.device_put(result, device)


def write_noter() -> Callable[[Any], None]:
    """Return what tells PyTorch of a write to a tensor, so that it refuses a gradient that needs the old values."""
    note: Callable[[Any], None] = sys.modules["torch"].autograd.graph.increment_version
    return note
