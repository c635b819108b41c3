"""`asarray`, `empty`, `zeros` and `from_segments` under a team's policy."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..policies import primitives
from ..policies.calls import creation as arrays
from ..policies.calls.dispatch import algorithm
from ..policies.compiler.types import LongRow, Scalar, Tuple, Type, scalars, strong, trailing_shape
from ..policies.execution.executor import Executor
from ..policies.interop.containers import of_list
from ..policies.interop.foreign import as_buffer, check_dtype, is_array
from ..policies.memory.place import HOST
from ..policies.operands import ranges, rows
from ..policies.operands.ranges import Range, original
from ..policies.operands.reading import resolved
from ..policies.support.dtypes import dtype_of
from .array import DistributedArray, allocated
from .faults import DisagreementError
from .operands import streamed_spreads
from .spread import Shape, even_sizes
from .team import Team, team_of


def _sizes(team: Team, shape: Any, sizes: Iterable[int] | None) -> tuple[list[int], Shape]:
    """Return the number of rows in each segment, and the shape of a row."""
    extents = tuple(map(operator.index, shape if np.iterable(shape) else (shape,)))
    if not extents:
        raise ValueError("A distributed array is cut along its first axis, but the shape () has none.")
    if min(extents) < 0:
        raise ValueError(f"A shape cannot be negative, but it is {extents}.")
    chosen = even_sizes(extents[0], team.size) if sizes is None else list(map(operator.index, sizes))
    if len(chosen) != team.size or min(chosen) < 0 or sum(chosen) != extents[0]:
        raise ValueError(
            f"`sizes` must have a length for each of the {team.size} segments, none negative, "
            f"that add up to {extents[0]}. It is {chosen}."
        )
    return chosen, extents[1:]


def _made(make: Any, policy: Executor, shape: Any, dtype: Any, memory: str, sizes: Any) -> DistributedArray:
    team, dtype = team_of(policy), dtype_of(dtype)
    sizes, row_shape = _sizes(team, shape, sizes)
    check_dtype(dtype, "`dtype`")
    segments = {
        member: make((sizes[member], *row_shape), dtype, each, memory=memory) for member, each in team.policies.items()
    }
    return DistributedArray(team, segments, sizes, dtype, row_shape)


def empty(policy: Executor, shape: Any, dtype: Any, memory: str, sizes: Any = None) -> DistributedArray:
    return _made(arrays.empty, policy, shape, dtype, memory, sizes)


def zeros(policy: Executor, shape: Any, dtype: Any, memory: str, sizes: Any = None) -> DistributedArray:
    return _made(arrays.zeros, policy, shape, dtype, memory, sizes)


def new_array(team: Team, element: Type, sizes: list[int], row_shape: Shape = (), memory: str = "device") -> Any:
    """Return a distributed array, or for tuples a tuple of them."""
    if isinstance(element, Tuple) and element.record is None:
        return tuple(new_array(team, item, sizes, row_shape, memory) for item in element.items)
    if trailing := trailing_shape(element):
        number = element.element if isinstance(element, LongRow) else next(scalars(element))
        return allocated(team, sizes, number.dtype, (*row_shape, *trailing), memory)
    dtype = element.dtype if isinstance(element, Scalar) else element.record.newbyteorder("=")  # type: ignore[attr-defined]
    return allocated(team, sizes, dtype, row_shape, memory)


def _is_placed(team: Team, source: Range, memory: str) -> bool:
    places = [(policy._queue.place, member) for member, policy in team.policies.items()]
    parts = streamed_spreads(source)[0].parts
    return [part.member for part in parts] == list(range(team.size)) and all(
        buffer.place is place and (place is HOST or buffer.kind == memory)
        for place, member in places
        if (buffer := parts[member].buffer) is not None
    )


def asarray(policy: Executor, x: Any, dtype: Any, memory: str, sizes: Any = None) -> Any:
    team, given, memory = team_of(policy), original(x), arrays._checked_kind(memory)
    source = ranges.as_input(of_list(given, "`x`", dtype) if isinstance(given, list) and dtype is not None else x)
    if sizes is None and isinstance(given, DistributedArray) and len(given.sizes) == team.size:
        sizes = given.sizes
    sizes, row_shape = _sizes(team, source.shape, sizes)
    if isinstance(given, DistributedArray) and sizes == given.sizes and (dtype is None or given.dtype == dtype):
        verdicts = {team.transport.own_members[0]: _is_placed(team, source, memory)}
        if all(team.shared("a look at the segments", verdicts)):
            return given
    element = strong(source.element if dtype is None else primitives.dtype_type(dtype))
    if isinstance(given, tuple) and isinstance(source.element, Tuple) and dtype is not None:
        element = Tuple((element,) * len(given))
    result = new_array(team, element, sizes, row_shape, memory)
    primitives.copy(
        team.policy(), primitives.converted(source, element), rows.holding(result, element, "the new array")
    )
    return result


@algorithm()
def from_segments(policy: Executor, segments: Iterable[Any]) -> DistributedArray:
    team = team_of(policy)
    if is_array(segments) and not isinstance(segments, list):
        raise TypeError("`segments` must be a list of arrays, not an array. Under MPI, pass `[own_segment]`.")
    given = [of_list(each, "a segment") if isinstance(each, list | range) else resolved(each) for each in segments]
    if len(given) != len(team.policies):
        raise ValueError(f"This process has {len(team.policies)} of the team's segments, but {len(given)} were given.")
    own, facts = dict(zip(team.policies, given, strict=True)), {}
    for member, segment in own.items():
        buffer = as_buffer(segment, f"segment {member}")
        if not buffer.shape:
            raise ValueError(f"A segment needs at least one axis, but segment {member} has none.")
        facts[member] = buffer.shape, buffer.dtype, buffer.writable, len(buffer.flat().shape) == 1
    shapes, dtypes, writable, flattens = zip(*team.shared("the sizes of the segments", facts), strict=True)
    if len(set(dtypes)) > 1:
        raise DisagreementError(f"The segments must have one dtype, but they have {', '.join(map(str, dtypes))}.")
    if len({shape[1:] for shape in shapes}) > 1:
        raise DisagreementError(f"The segments may differ only in their first axis, but they have the shapes {shapes}.")
    sizes = [shape[0] for shape in shapes]
    return DistributedArray(team, own, sizes, dtypes[0], shapes[0][1:], all(writable), all(flattens))
