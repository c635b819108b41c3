"""The functions that make arrays where a policy runs."""

# mypy: disable-error-code="overload-overlap"

import copy
from collections.abc import Sized
from typing import Annotated, Any, Protocol, TypeVar, overload

import numpy as np

from .. import primitives
from ..compiler.types import Tuple, strong
from ..execution.executor import Executor
from ..interop.containers import of_list
from ..interop.foreign import check_dtype, is_array
from ..memory import ordering
from ..memory.copies import deliver
from ..memory.place import HOST
from ..memory.pool import KINDS
from ..operands import ranges
from ..operands.arguments import read_count, read_items, read_range
from ..operands.ranges import Range, original
from ..operands.reading import Reading
from ..primitives import converted
from ..primitives.replaceable import clear
from ..support.dtypes import dtype_of
from ..support.sizes import as_integer
from . import results
from .array import Array, PlacedArray, copy_converting
from .dispatch import algorithm
from .future import Future
from .policy import NowaitPolicy, Policy, require_policy

_Made = TypeVar("_Made")


class _Team(Protocol[_Made]):
    _makes: _Made


def _read_shape(reading: Reading, at: str, value: Any, name: str) -> Any:
    return (
        read_items(reading, at, value, name, read_count)
        if type(value) is tuple
        else read_count(reading, at, value, name)
    )


_Shape = Annotated[Any, _read_shape]


def _new(policy: Executor, shape: Any, dtype: Any, memory: str) -> results.Output:
    extents = tuple(map(as_integer, shape)) if np.iterable(shape) else (as_integer(shape),)
    if any(extent < 0 for extent in extents):
        raise ValueError(f"A shape cannot be negative, but it is {extents}.")
    check_dtype(dtype_of(dtype), "`dtype`")
    return results.new_array(
        policy, dtype_of(dtype), extents, results.memory_of(policy._queue.place, _checked_kind(memory))
    )


def _checked_kind(memory: str) -> str:
    if memory not in KINDS:
        raise ValueError(f'`memory` must be "device", "host" or "shared", not {memory!r}.')
    return memory


def _copied(policy: Executor, source: Range, dtype: Any, memory: str) -> Any:
    output, plain = _new(policy, source.shape, dtype, memory), source.home
    if plain is not None and plain.dtype == dtype_of(dtype) and source.type is ranges.of_buffer(plain).type:
        for origin, destination in zip(source.leaves, output.range.leaves, strict=True):
            deliver(origin, destination)
    else:
        copy_converting(Executor(policy._queue), source, output.range)
    return output.result()


def _read_to_place(reading: Reading, at: str, value: Any, name: str) -> Any:
    """A list is kept as one, because `dtype` says how to read its numbers."""
    if type(value) is not list:
        return read_range(reading, at, value, name)
    reading.unusual()
    return (
        value
        if reading.waits
        else copy.deepcopy(value)
        if any(type(item) is list for item in value[:1])
        else list(value)
    )


@algorithm(gives_view=True)
def _asarray(policy: Executor, x: Annotated[Any, _read_to_place], dtype: Any, memory: str, sizes: Any = None) -> Any:
    policy._refuse_planning()
    given, place = original(x), policy._queue.place
    if isinstance(given, list) and dtype is not None:
        x = of_list(given, "`x`", dtype)
    source = ranges.as_input(x)
    if isinstance(given, tuple) and isinstance(source.element, Tuple):
        return tuple(_asarray(policy, item, dtype, memory) for item in ranges.contents_of(x))
    if not is_array(given) and not isinstance(given, tuple):
        element = strong(source.element if dtype is None else primitives.dtype_type(dtype))
        output = results.new_output(policy, element, source.shape, results.memory_of(place, _checked_kind(memory)))
        primitives.for_each(Executor(policy._queue), converted(source, element), output.range)
        return output.result()
    buffer = source.home
    assert buffer is not None
    is_there = (
        place.reaches(buffer) if place is HOST else buffer.place is place and buffer.kind == _checked_kind(memory)
    )
    if isinstance(given, list | tuple) or not is_there or (dtype is not None and dtype_of(dtype) != buffer.dtype):
        return _copied(policy, source, buffer.dtype.newbyteorder("=") if dtype is None else dtype, memory)
    if isinstance(given, np.ndarray if place is HOST else Array):
        return np.asarray(given) if place is HOST else given
    ordering.wait_for_access(buffer, writing=False)
    return buffer.as_numpy() if place is HOST else Array(buffer)


def _sizes(policy: Policy, sizes: Any) -> dict[str, Any]:
    if sizes is not None and not require_policy(policy)._queue.is_team:
        raise TypeError("`sizes` cuts an array into segments, so it needs a distributed_policy or an mpi_policy.")
    return {} if sizes is None else {"sizes": list(sizes) if np.iterable(sizes) else sizes}


@overload
def asarray(x: tuple[Sized, ...], policy: Policy, *, dtype: Any = ..., memory: str = ..., sizes: Any = ...) -> Any: ...
@overload
def asarray(x: Any, policy: _Team[_Made], *, dtype: Any = ..., memory: str = ..., sizes: Any = ...) -> _Made: ...
@overload
def asarray(x: Any, policy: NowaitPolicy, *, dtype: Any = ..., memory: str = ...) -> Future[PlacedArray]: ...
@overload
def asarray(x: Any, policy: Policy, *, dtype: Any = ..., memory: str = ...) -> PlacedArray: ...
@overload
def asarray(x: Any, policy: Policy, *, dtype: Any = ..., memory: str = ..., sizes: Any) -> Any: ...
def asarray(x: Any, policy: Any, *, dtype: Any = None, memory: str = "device", sizes: Any = None) -> Any:
    """Return `x` as an array where `policy` runs: a `dpl.Array`, or a NumPy array on the host.

    It is copied only if it is somewhere else or has another `dtype`. `memory` is "device", "host" (pinned) or
    "shared". A view is evaluated, and a tuple of arrays gives a tuple. Under a distributed policy the result is a
    `DistributedArray` with segments of `sizes`, or else even ones; so it is for `empty` and `zeros`.

    >>> asarray(dpl.views.iota(3), dpl.par, dtype=np.float32)
    array([0., 1., 2.], dtype=float32)
    """
    if not require_policy(policy)._queue.is_team:  # A team checks it within the call, so that every rank hears.
        _checked_kind(memory)
    return _asarray(policy, x, dtype, memory, **_sizes(policy, sizes))


@algorithm()
def _empty(policy: Executor, shape: _Shape, dtype: Any, memory: str, sizes: Any = None) -> Any:
    return _new(policy, shape, dtype, memory).result()


@overload
def empty(shape: Any, dtype: Any, policy: _Team[_Made], *, memory: str = ..., sizes: Any = ...) -> _Made: ...
@overload
def empty(shape: Any, dtype: Any, policy: NowaitPolicy, *, memory: str = ...) -> Future[PlacedArray]: ...
@overload
def empty(shape: Any, dtype: Any, policy: Policy, *, memory: str = ...) -> PlacedArray: ...
@overload
def empty(shape: Any, dtype: Any, policy: Policy, *, memory: str = ..., sizes: Any) -> Any: ...
def empty(shape: Any, dtype: Any, policy: Any, *, memory: str = "device", sizes: Any = None) -> Any:
    """Return an array where `policy` runs, with its elements not set.

    >>> empty((2, 3), np.int8, dpl.par).shape
    (2, 3)
    """
    return _empty(policy, shape, dtype, memory, **_sizes(policy, sizes))


@algorithm()
def _zeros(policy: Executor, shape: _Shape, dtype: Any, memory: str, sizes: Any = None) -> Any:
    output = _new(policy, shape, dtype, memory)
    if policy._queue.place is HOST and not getattr(policy._planner, "is_recorded", False):
        policy._refuse_planning()
        return np.zeros(output.range.shape, dtype_of(dtype))  # The system hands out pages of zeros as they are used.
    assert output.range.home is not None
    clear(policy, output.range.home)
    return output.result()


@overload
def zeros(shape: Any, dtype: Any, policy: _Team[_Made], *, memory: str = ..., sizes: Any = ...) -> _Made: ...
@overload
def zeros(shape: Any, dtype: Any, policy: NowaitPolicy, *, memory: str = ...) -> Future[PlacedArray]: ...
@overload
def zeros(shape: Any, dtype: Any, policy: Policy, *, memory: str = ...) -> PlacedArray: ...
@overload
def zeros(shape: Any, dtype: Any, policy: Policy, *, memory: str = ..., sizes: Any) -> Any: ...
def zeros(shape: Any, dtype: Any, policy: Any, *, memory: str = "device", sizes: Any = None) -> Any:
    """Return an array of zeros where `policy` runs.

    >>> zeros(3, np.int8, dpl.par)
    array([0, 0, 0], dtype=int8)
    """
    return _zeros(policy, shape, dtype, memory, **_sizes(policy, sizes))
