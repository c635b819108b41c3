"""Outputs: the caller's `out`, or a new result in the library and place of the first input."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from .. import primitives
from ..compiler.types import NONE, LongRow, Maybe, Scalar, Tuple, Type, scalars, trailing_shape
from ..execution.executor import Executor
from ..execution.plan import Planner
from ..interop import tensors
from ..interop.foreign import as_buffer
from ..memory.buffer import Buffer, address_of, dense_strides
from ..memory.copies import copied_to
from ..memory.place import HOST, Place
from ..memory.pool import allocate, new_host_array
from ..operands import ranges, rows
from ..operands.forms import Outcome, after_wait, itself, stand_in_for_operand
from ..operands.ranges import Range, Snapshot, original
from ..support.integers import integers
from ..support.sizes import address_in, at_most, is_late, surely
from .array import Array

_LABEL = "the new result"
_WORTH_SHRINKING, _FEWEST_TO_SHRINK = 8, 1 << 14
Compact = Callable[[Any, Any], Any]
"""Takes a blocking policy and part of an array, and returns a copy."""


class _New(NamedTuple):
    """A new array. JAX's are immutable, so one is handed over once it is written, to be like `for_jax`."""

    array: Any
    buffer: Any
    for_jax: Any = None
    rank: int = 0
    """Of each of its elements."""


class Output:
    """`holder` is the caller's operand, a `_New`, or a tuple of those."""

    __slots__ = ("_has_rows", "_holder", "_is_new", "_policy", "range")

    def __init__(self, policy: Executor, sink: Range, holder: Any, is_new: bool = False) -> None:
        self._policy, self.range, self._holder, self._is_new = policy, sink, holder, is_new
        self._has_rows = False
        """Whether the caller's arrays have the axes of the elements too."""

    def result(self, count: int | None = None, compact: Compact | None = None) -> Any:
        """Return it to the user once it is written: whole, or its first `count` elements."""
        if self._is_new:
            count = self.range.size if count is None and is_late(self.range.size) else count
            return self._new_result(self._holder, count, compact)
        given, stand_in = original(self._holder), None
        if self._has_rows and count is not None:
            return after_wait(_leading_rows, given, count)
        if self._policy._planner is None:
            return given if count is None else leading(given, count)
        stand_in = _first_of(stand_in_for_operand(self._holder), count)
        return Outcome(itself, (given,), stand_in) if count is None else Outcome(leading, (given, count), stand_in)

    def _new_result(self, new: Any, count: int | None, compact: Compact | None) -> Any:
        if type(new) is tuple:
            return tuple(self._new_result(each, count, compact) for each in new)
        planner, result = self._policy._planner, new.array
        if count is not None:
            policy = self._policy if planner is None else planner.blocking_policy
            result = after_wait(_filled, result, count, compact, policy)
        if new.for_jax is not None:
            return after_wait(tensors.as_jax, result, new.for_jax)
        if planner is None:
            return result
        whole = stand_in_for_operand(new.buffer)
        part = whole.sliced(integers(count)) if new.rank and count is not None else _first_of(whole, count)
        return Outcome(itself, (result,), part)


def _first_of(stand_in: Any, count: int | None) -> Any:
    if count is None or stand_in is None:
        return stand_in
    if type(stand_in) is tuple:
        parts = tuple(_first_of(each, count) for each in stand_in)
        return None if any(each is None for each in parts) else parts
    if type(stand_in) is Range:
        return stand_in.part(0, count)
    return stand_in.flat().sliced(integers(count)) if len(stand_in.flat().shape) == 1 else None


def _filled(whole: Any, count: int, compact: Compact | None, policy: Any) -> Any:
    """A view of a little would keep much memory alive. But without a blocking policy, later calls may be using it."""
    if count == (room := len(whole)):
        return whole
    if compact is None or policy is None or room < max(_FEWEST_TO_SHRINK, count * _WORTH_SHRINKING + 1):
        return whole[:count]
    return compact(policy, whole[:count])


def leading(operand: Any, count: int) -> Any:
    """Return a view of the first `count` elements of an array, a view or a tuple of them."""
    if isinstance(operand, tuple):
        parts = (leading(item, count) for item in operand)
        return ranges.tuple_like(operand, parts)
    if hasattr(type(operand), "_pydpl_range"):
        return (operand.ravel() if hasattr(operand, "ravel") else operand)[:count]
    if len(getattr(operand, "shape", ())) == 1 and hasattr(operand, "__getitem__") and type(operand) is not memoryview:
        return operand[:count]
    buffer = as_buffer(operand, "`out`").flat()
    if buffer.library in tensors.ALLOCATING and hasattr(operand, "reshape"):
        return operand.reshape(-1)[:count]
    if len(buffer.shape) > 1:  # No view can show them, so it is a copy, as from NumPy's `reshape`.
        buffer = copied_to(buffer.place, buffer).flat()
    return user_array(buffer)[:count]


def _leading_rows(operand: Any, count: int) -> Any:
    return tuple(_leading_rows(each, count) for each in operand) if isinstance(operand, tuple) else operand[:count]


def wrong_length(held: int, needed: int, advice: str = "an array of that length") -> ValueError:
    return ValueError(f"`out` holds {held} elements, but the result has {needed}. Pass {advice}, or leave `out` out.")


def _may_have_rows(out: Any, size: int | None) -> bool:
    """Spares most calls the work of finding their elements' type."""
    inside = ranges.contents_of(out)
    if isinstance(inside, tuple):
        return any(_may_have_rows(each, size) for each in inside)
    return isinstance(inside, Buffer | Range) and (len(inside.shape) > 1 or (size is not None and surely(size == 1)))


def given_output(policy: Executor, out: Any, size: int | None, elements: Range | Type | None = None) -> Output:
    """With no `size`, any length will do. If the `elements` are arrays, the last axes of `out` are theirs."""
    element: Type = NONE
    if elements is not None and _may_have_rows(out, size):
        element = elements.element if isinstance(elements, Range) else elements
        element = element.items[0] if isinstance(element, Maybe) else element
    has_rows = rows.has_arrays(element)
    sink = ranges.as_output(
        Snapshot(None, ranges.class_of(out), rows.holding(out, element, "`out`")) if has_rows else out
    )
    if size is not None:
        primitives.require(policy, sink.size == size, wrong_length, sink.size, size)
    output = Output(policy, sink, out)
    output._has_rows = has_rows
    return output


def home_of(inputs: Iterable[Range], captured: Iterable[Any] = ()) -> Buffer | None:
    """Return the first array among the inputs, or else among what they and the call's functions have captured."""
    inputs = list(inputs)
    candidates = [*(each.home for each in inputs), *(leaf for each in inputs for leaf in each.leaves), *captured]
    return next((candidate for candidate in candidates if isinstance(candidate, Buffer)), None)


def new_output(policy: Executor, element: Type, shape: tuple[int, ...], home: Buffer | None) -> Output:
    """Allocate like `home` or, with none, where the policy runs."""
    if isinstance(element, Tuple) and element.record is None:
        parts = [new_output(policy, item, shape, home) for item in element.items]
        sink = ranges.zipped([part.range for part in parts], element.names)
        return Output(policy, sink, tuple(part._holder for part in parts), True)
    home = home or memory_of(policy._queue.place)
    if trailing := trailing_shape(element):
        number = element.element if isinstance(element, LongRow) else next(scalars(element))
        whole = new_array(policy, number.dtype, (*shape, *trailing), home)
        return Output(
            policy, rows.of_range(whole.range, len(trailing), _LABEL), whole._holder._replace(rank=len(trailing)), True
        )
    dtype = element.dtype if isinstance(element, Scalar) else element.record.newbyteorder("=")  # type: ignore[attr-defined]
    return new_array(policy, dtype, shape, home)


def memory_of(place: Place, kind: str = "device") -> Buffer:
    """Return a home for pydpl's own arrays."""
    return Buffer(0, (0,), (1,), np.dtype(bool), None, place=place, kind=kind)


def new_array(policy: Executor, dtype: np.dtype[Any], shape: tuple[int, ...], home: Buffer) -> Output:
    if home.library == "distributed":
        new = _New(home.new_like(shape, dtype), None)  # type: ignore[attr-defined]
        return Output(policy, ranges.as_range(new.array, _LABEL), new, True)
    if home.library == "jax":
        tensors.require_dtype("JAX", dtype)
    if (planner := policy._planner) is None:
        new = _made(_own_record_type(dtype, home.owner) if dtype.names else dtype, shape, home)
    else:
        new = _planned(planner, dtype, shape, home)
        planner.touch(new.buffer, True)  # Even if no step writes it, later calls must find it.
    return Output(
        policy, ranges.of_buffer(new.buffer), new._replace(for_jax=home.owner if home.library == "jax" else None), True
    )


def _own_record_type(dtype: np.dtype[Any], like: Any) -> np.dtype[Any]:
    """Return a copy, whose fields can be renamed without harm. It has the metadata of an input of that type."""
    return (like.dtype if getattr(like, "dtype", None) == dtype else dtype).newbyteorder("|")


def _host_allocator(home: Buffer) -> Callable[[Any, Any], Any]:
    return tensors.aligned_for_jax if home.library == "jax" else new_host_array


def _made(dtype: np.dtype[Any], shape: tuple[int, ...], home: Buffer) -> _New:
    if home.library in tensors.ALLOCATING:
        array = tensors.empty_like(home, shape, dtype)
    elif home.place is HOST:
        array = _host_allocator(home)(shape, dtype)
    else:
        array = Array(allocate(home.place, shape, dtype, home.kind))
    return _New(array, as_buffer(array, _LABEL))


def _planned(planner: Planner, dtype: np.dtype[Any], shape: tuple[int, ...], home: Buffer) -> _New:
    room, place, planner.makes_arrays = tuple(map(at_most, shape)), home.place, True
    described = functools.partial(
        Buffer, shape=shape, strides=dense_strides(shape, dtype.itemsize), dtype=dtype, label=_LABEL
    )
    if home.library in tensors.ALLOCATING:
        made = planner.allocated(tensors.allocator(home.library, place, dtype), home.owner, room)
        array, address = planner.part_of(made, "[0]"), address_in(planner.part_of(made, "[1]"), 16)
        # The library may hand out memory that the kernels on its stream are still using.
        pending = tensors.current_stream(planner.script, home)
        return _New(
            array, described(address, owner=array, place=place, kind=home.kind, library=home.library, pending=pending)
        )
    own_dtype = planner.allocated(_own_record_type, dtype, home.owner) if dtype.names else dtype
    if place is HOST:
        array = planner.allocated(_host_allocator(home), room, own_dtype)
        return _New(array, described(planner.address_of(address_of, array), owner=array))
    made = planner.allocated(allocate, place, room, own_dtype, home.kind)
    address, owner = address_in(planner.part_of(made, ".address"), 16), planner.part_of(made, ".owner")
    return _New(Outcome(Array, (made,)), described(address, owner=owner, place=place, kind=home.kind, library="pydpl"))


def user_array(buffer: Buffer) -> Any:
    """Return a NumPy array for host memory, and a `dpl.Array` for any other."""
    return buffer.as_numpy() if buffer.place is HOST else Array(buffer)
