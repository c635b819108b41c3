"""Outputs: the caller's `out`, or a new result in the library and place of the first input."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from ..compiler.types import NEVER, Maybe, Scalar, Tuple, Type, is_element, strong
from ..execution.binding import copied_to
from ..interop import tensors
from ..interop.foreign import as_buffer
from ..memory.buffer import Buffer
from ..memory.place import HOST, Place
from ..memory.pool import allocate
from ..operands import ranges
from ..operands.ranges import Range
from .freezing import original

_LABEL = "the new result"


class Output:
    __slots__ = ("_holder", "_is_new", "range")

    def __init__(self, sink: Range, holder: Any, is_new: bool) -> None:
        self.range, self._holder, self._is_new = sink, holder, is_new

    def result(self, count: int | None = None) -> Any:
        """Return it to the user once it is written: whole, or its first `count` elements."""
        if self._is_new:
            return _finished(self._holder, count)
        return original(self._holder) if count is None else leading(original(self._holder), count)


@dataclasses.dataclass
class _ForJax:
    buffer: Buffer
    like: tensors.JaxOwner


def leading(operand: Any, count: int) -> Any:
    """Return a view of the first `count` elements of an array, a view or a tuple of them."""
    if isinstance(operand, tuple):
        parts = (leading(item, count) for item in operand)
        return type(operand)(*parts) if hasattr(operand, "_fields") else tuple(parts)
    if hasattr(type(operand), "_pydpl_range") or isinstance(operand, Range):
        return operand[:count]
    if len(getattr(operand, "shape", ())) == 1 and hasattr(operand, "__getitem__") and type(operand) is not memoryview:
        return operand[:count]
    buffer = as_buffer(operand, "`out`").flat()
    if buffer.library in tensors.ALLOCATING and hasattr(operand, "reshape"):
        return operand.reshape(-1)[:count]
    if len(buffer.shape) > 1:  # No view can show them, so it is a copy, as from NumPy's `reshape`.
        buffer = copied_to(buffer.place, buffer).flat()
    return user_array(buffer)[:count]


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
    if home is not None and home.library in tensors.ALLOCATING:
        holder = tensors.empty_like(home, shape, dtype)
        return Output(ranges.of_buffer(as_buffer(holder, _LABEL)), holder, True)
    if home is not None and home.library == "jax":
        tensors.require_dtype("JAX", dtype)
        is_host = home.place is HOST
        buffer = tensors.aligned_for_jax(shape, dtype) if is_host else allocate(home.place, shape, dtype, home.kind)
        return Output(ranges.of_buffer(buffer.labelled(_LABEL)), _ForJax(buffer, home.owner), True)
    buffer = allocate(place, shape, dtype) if home is None else allocate(home.place, shape, dtype, home.kind)
    buffer.label = _LABEL
    return Output(ranges.of_buffer(buffer), buffer, True)


def user_array(buffer: Buffer) -> Any:
    """Return a NumPy array for host memory, and a `dpl.Array` for any other."""
    if buffer.place is HOST:
        return buffer.as_numpy()
    from .array import Array

    return Array(buffer)


def _finished(holder: Any, count: int | None) -> Any:
    if isinstance(holder, tuple):
        return tuple(_finished(item, count) for item in holder)
    if isinstance(holder, _ForJax):
        # Cut first: JAX would compile a slice for each length, and copy.
        return tensors.as_jax(_finished(holder.buffer, count), holder.like)
    if isinstance(holder, Buffer):
        holder = holder.owner if holder.place is HOST else user_array(holder)
    return holder if count is None else leading(holder, count)
