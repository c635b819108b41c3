"""Outputs: the caller's `out`, or a new result in the library and place of the first input."""

import math
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from . import ranges
from .asynchrony.freezing import original
from .compiler.types import NEVER, Maybe, Scalar, Tuple, Type, is_element, strong
from .memory.buffer import Buffer
from .memory.foreign import as_buffer
from .memory.place import HOST, Place
from .memory.pool import allocate
from .ranges import Range

_LABEL = "the new result"


class Output:
    __slots__ = ("_holder", "_is_new", "range")

    def __init__(self, sink: Range, holder: Any, is_new: bool) -> None:
        self.range, self._holder, self._is_new = sink, holder, is_new

    def result(self, count: int | None = None) -> Any:
        """Return it to the user once it is written: whole, or its first `count` elements."""
        whole = _finished(self._holder) if self._is_new else original(self._holder)
        return whole if count is None else leading(whole, count)


def leading(operand: Any, count: int) -> Any:
    """Return a view of the first `count` elements of an array, a view or a tuple of them."""
    if isinstance(operand, tuple):
        return tuple(leading(item, count) for item in operand)
    if (
        not hasattr(operand, "__getitem__")
        or isinstance(operand, bytearray | memoryview)
        or hasattr(operand, "typecode")
    ):
        operand = user_array(as_buffer(operand, "`out`"))
    return (operand if len(getattr(operand, "shape", (0,))) == 1 else operand.reshape(-1))[:count]


def given_output(out: Any, size: int, *, at_least: bool = False) -> Output:
    sink = ranges.as_output(out)
    if sink.size != size and not (at_least and sink.size > size):
        raise ValueError(
            f"`out` holds {sink.size} elements, but the result has {size}. "
            "Pass an array of that length, or leave `out` out."
        )
    return Output(sink, out, False)


def home_of(inputs: Iterable[Range], captured: Iterable[Any] = ()) -> Buffer | None:
    """Return the first array among the inputs, or else among what they and the call's functions have captured."""
    inputs = list(inputs)
    candidates = [*(each.home for each in inputs), *(leaf for each in inputs for leaf in each.leaves), *captured]
    return next((candidate for candidate in candidates if isinstance(candidate, Buffer)), None)


def stored_type(element: Type) -> Type:
    """Return the type of an array for what a function gives. If it always raises, any type will do."""
    element = element.items[0] if isinstance(element, Maybe) else Scalar("float64") if element is NEVER else element
    if not is_element(element):
        raise TypeError(
            f"The function returns {element}, so there is nothing to store. For side effects, use for_each."
        )
    return strong(element)


def new_output(element: Type, shape: tuple[int, ...], home: Buffer | None, place: Place) -> Output:
    """Allocate like `home` or, with none, in `place`."""
    if isinstance(element, Tuple) and element.record is None:
        parts = [new_output(item, shape, home, place) for item in element.items]
        sink = ranges.zipped([part.range for part in parts], element.names)
        return Output(sink, tuple(part._holder for part in parts), True)
    dtype = element.dtype if isinstance(element, Scalar) else element.record.newbyteorder("=")  # type: ignore[attr-defined]
    if home is not None and home.library == "distributed":
        holder = home.new_like(shape, dtype)  # type: ignore[attr-defined]
        return Output(ranges.as_range(holder, _LABEL), holder, True)
    if home is not None and home.library in ("cupy", "torch", "dpnp"):
        holder = _allocate_in_library(home, shape, dtype)
        return Output(ranges.of_buffer(as_buffer(holder, _LABEL)), holder, True)
    buffer = allocate(place, shape, dtype) if home is None else allocate(home.place, shape, dtype, home.kind)
    buffer.label = _LABEL
    if home is not None and home.library == "jax":
        _require_jax_dtype(dtype)
        buffer.library = "jax"
    return Output(ranges.of_buffer(buffer), buffer, True)


def _allocate_in_library(home: Buffer, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    library, like = sys.modules[home.library], home.owner
    if dtype.kind not in "biufc":
        raise TypeError(f"The result is {dtype}, which {home.library} arrays cannot hold. Pass `out`.")
    try:
        if home.library == "torch":
            return library.empty(shape, dtype=getattr(library, dtype.name), device=like.device)
        if home.library == "dpnp":
            return library.empty(shape, dtype=dtype, usm_type=like.usm_type, sycl_queue=like.sycl_queue)
        with like.device:
            return library.empty(shape, dtype)
    except Exception as error:
        if type(error).__name__ not in ("OutOfMemoryError", "USMAllocationError"):
            raise
        nbytes = math.prod(shape) * dtype.itemsize
        raise MemoryError(f"Cannot allocate {nbytes:,} bytes on {home.place.device.id} for the result.") from error


def _require_jax_dtype(dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "biufc":
        raise TypeError(f"The result is {dtype}, which JAX arrays cannot hold. Pass `out`.")


def user_array(buffer: Buffer) -> Any:
    """Return a NumPy array for host memory, and a `dpl.Array` for any other."""
    if buffer.place is HOST:
        return buffer.as_numpy()
    from .array import Array

    return Array(buffer)


def _finished(holder: Any) -> Any:
    if isinstance(holder, tuple):
        return tuple(map(_finished, holder))
    if not isinstance(holder, Buffer):
        return holder
    array = holder.owner if holder.place is HOST else user_array(holder)
    if holder.library != "jax":
        return array
    jax = sys.modules["jax"]
    # By default JAX would silently narrow a 64-bit result.
    with (jax.enable_x64 if hasattr(jax, "enable_x64") else jax.experimental.enable_x64)(True):
        return jax.dlpack.from_dlpack(array)
