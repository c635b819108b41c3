"""`future[key]`, as calls of their own. A field or a slice takes no kernel, and an element takes one."""

import inspect
import operator
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np

from .. import primitives
from ..compiler.types import Tuple
from ..execution.executor import Executor
from ..interop.foreign import is_array
from ..memory.buffer import Buffer
from ..operands import ranges
from ..operands.arguments import read_count, read_range
from ..operands.capture import Captured
from ..operands.closures import closure
from ..operands.forms import Outcome, after_wait, stand_in_for_operand
from ..operands.ranges import Range, Snapshot, contents_of, original
from ..operands.reading import Reading, is_future
from ..operands.slots import part_offsets
from ..support.integers import integers, sliced
from ..support.sizes import as_integer, between
from .dispatch import algorithm


def _is_range(value: Any) -> bool:
    if isinstance(value, tuple):
        return bool(value) and all(map(_is_range, value))
    return type(value) is Snapshot or hasattr(type(value), "_pydpl_range") or is_array(value)


def _read_result(reading: Reading, at: str, value: Any, name: str) -> Any:
    """A result of any kind. One that is made of numbers and is still pending keeps its outcome."""
    if is_future(value):
        where, found = reading.future(at, value)
        if type(found) is Outcome:
            return Snapshot(found, Buffer, found.stand_in)
        if not is_future(found):
            return _read_result(reading, where or at, found, name)
        reading.touch([found], False)
        return found
    if _is_range(value):
        return read_range(reading, at, value, name)
    reading.unusual()
    return value


_Result = Annotated[Any, _read_result]
_Position = Annotated[Any, read_count]


def _fields(whole: Any) -> Any:
    """Return a stand-in for each field of a tuple, or None for anything else."""
    inside = contents_of(whole)
    if type(inside) is not Captured:
        return [stand_in_for_operand(each) for each in inside] if isinstance(inside, tuple) else None
    if not isinstance(inside.type, Tuple):
        return None
    leaves = iter(inside.leaves)
    return [Captured(kind, [next(leaves) for _ in part_offsets(kind)[1:]]) for kind in inside.type.items]


def _first(left: Any, right: Any) -> Any:
    return left


def _out_of_range(position: int, size: int) -> IndexError:
    return IndexError(f"Index {position} is out of range for a result of {size} elements.")


@algorithm(gives_view=True)
def _item(policy: Executor, whole: _Result, position: _Position) -> Any:
    inside = contents_of(whole)
    if type(whole) is not Snapshot:  # It has numbers in it, and they have arrived.
        return _by_python(policy, whole, position)
    if (fields := _fields(whole)) is not None:
        _touch(policy, field := fields[operator.index(position)])
        return after_wait(operator.getitem, original(whole), position, stand_in=field)
    if type(inside) is Captured or len((source := ranges.as_input(whole)).shape) != 1:
        return _by_python(policy, whole, position)
    position = as_integer(position)
    primitives.require(
        policy, (-source.size <= position) & (position < source.size), _out_of_range, position, source.size
    )
    element = source.part(between(position + (position < 0) * source.size, 0, source.size), 1)
    return primitives.reduce(policy, element, primitives.Folding(policy, element.element, closure(_first)))


@algorithm(gives_view=True)
def _slice(policy: Executor, whole: _Result, start: _Position, stop: _Position, step: _Position) -> Any:
    inside, key = contents_of(whole), slice(start, stop, step)
    if policy._planner is None or type(whole) is not Snapshot or type(inside) is Captured:
        return _by_python(policy, whole, key)
    part: Any
    if (fields := _fields(whole)) is not None:
        part = tuple(fields[key])
    elif isinstance(inside, Buffer) and inside.shape:
        part = inside.sliced(sliced(integers(inside.shape[0]), key))
    else:
        part = ranges.as_range(whole, "a future's result")[key]
    _touch(policy, part)
    return Outcome(_sliced, (original(whole), start, stop, step), part)


def _sliced(whole: Any, *bounds: int | None) -> Any:
    return whole[slice(*bounds)]


def _touch(policy: Executor, part: Any) -> None:
    """Let later calls find the memory that the part lies in."""
    if type(part) is tuple:
        for each in part:
            _touch(policy, each)
    for leaf in part.leaves if type(part) is Range else [part]:
        if policy._planner is not None and isinstance(leaf, Buffer):
            policy._planner.touch(leaf, False)


@algorithm(gives_view=True)
def _by_python(policy: Executor, whole: _Result, key: Any) -> Any:
    policy._refuse_planning()
    return original(whole)[key]


_ITEM, _SLICE = inspect.unwrap(_item), inspect.unwrap(_slice)


def reads_no_element(function: Any, arguments: Mapping[str, Any]) -> bool:
    """Whether a call takes a field or a slice of a result, for which it does not matter where the elements are."""
    return function is _SLICE or (function is _ITEM and isinstance(contents_of(arguments["whole"]), tuple))


def part_of(policy: Any, future: Any, key: Any) -> Any:
    if type(key) is slice:
        return _slice(policy, future, key.start, key.stop, key.step)
    is_position = is_future(key) or (isinstance(key, int | np.integer) and not isinstance(key, bool))
    return (_item if is_position else _by_python)(policy, future, key)
