"""Reads a call's arguments, each by its *role*, which the annotation of its parameter names.

A role is a function that *freezes* an argument: it returns one that means the same, whenever and on whichever thread
it is used. Arrays become buffers, and functions and elements become snapshots of their types and leaves.
"""

import collections.abc
import typing
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from ..compiler.diagnostics import NestingError
from ..compiler.types import MOST_DEPTH, PY_INT, ClassNames, is_element
from ..interop.foreign import is_array
from ..memory import ordering
from ..memory.buffer import Buffer, require_few_fields
from ..support.integers import SizedRange
from ..support.script import NotKnownError
from ..support.sizes import Size
from .capture import Captured, awaits, may_write, names_of, read_leaves, walk
from .forms import Outcome
from .ranges import Range, Snapshot, contents_of, is_numbers, tuple_like, with_zone
from .reading import Reading, is_future
from .slots import slots_of

Role = Callable[[Reading, str, Any, str], Any]
"""Takes the reading, where it finds the argument, the argument, and the name of its parameter."""

_PLAIN_OPTIONS = (bool, int, str, np.integer, np.bool_, np.dtype)


def read_option(reading: Reading, at: str, value: Any, name: str) -> Any:
    """A plan holds for one value of an option."""
    if value is None or isinstance(value, type) or type(value).__name__ == "dtype":
        reading.require(at, "{0} is {1}", value)
    elif isinstance(value, _PLAIN_OPTIONS):
        reading.require(at, "type({0}) is {1} and {0} == {2}", type(value), value)
    elif type(value) is tuple:
        return read_items(reading, at, value, name, read_option)
    elif is_future(value):
        where, found = reading.future(at, value)
        if where is not None and not is_future(found):
            return read_option(reading, where, found, name)
        reading.unusual()
        reading.touch([found], False)
        return found
    else:
        reading.unusual()
        return _read_later(reading, value, name)
    return value


def _read_later(reading: Reading, value: Any, name: str) -> Any:
    """Copy what the caller may change, unless it is an array that is still to be written."""
    if isinstance(value, np.ndarray) or (getattr(value, "ndim", None) == 0 and is_array(value)):
        buffer = reading.array("", value, f"`{name}`")
        if reading.waits:
            ordering.wait_for_access(buffer, writing=False)
        if not isinstance(value, np.ndarray) or ordering.conflicts([ordering.access(buffer, False)]):
            reading.touch([buffer], False)
            return value
    return value.copy() if isinstance(value, np.ndarray | np.void | list) else value


def read_items(reading: Reading, at: str, items: tuple[Any, ...], name: str, role: Role) -> Any:
    reading.require(at, "type({0}) is {1} and len({0}) == {2}", type(items), len(items))
    if reading.is_transcribed and isinstance(names := names_of(type(items)), ClassNames):
        reading.require(at, "{1}(type({0})) == {2}", names_of, names)
    frozen = [role(reading, reading.follow(at, f"{{}}[{k}]"), item, name) for k, item in enumerate(items)]
    return tuple_like(items, frozen)


def read_count(reading: Reading, at: str, value: Any, name: str) -> Any:
    """One plan holds for many values of a count."""
    if type(value) is int or isinstance(value, np.integer):
        reading.require(at, "type({0}) is {1}", type(value))
        return reading.integer(f"int({at})", int(value))
    if not is_future(value):
        return read_option(reading, at, value, name)
    where, found = reading.future(at, value)
    if type(found) is Outcome:
        is_count = type(found.stand_in) is Captured and found.stand_in.type is PY_INT
        return found.stand_in.leaves[0] if is_count and type(found.stand_in.leaves[0]) in (Size, int) else _Unknown()
    reading.touch([found], False)
    return _Unknown() if where is None else found if is_future(found) else read_count(reading, where, found, name)


class _Unknown:
    """A count that only a wait can tell."""

    def __index__(self) -> int:
        raise NotKnownError

    __bool__ = __index__


def read_function(reading: Reading, at: str, value: Any, name: str) -> Any:
    if value is None:
        return read_option(reading, at, value, name)
    if not callable(value) and type(value) is not Captured:
        raise TypeError(f"`{name}` must be a function, not {type(value).__name__}.")
    function = walk(value, name, reading, at)
    reading.touch(function.leaves, may_write(function.type))
    return function


def read_element(reading: Reading, at: str, value: Any, name: str) -> Any:
    """A number or a tuple of them."""
    if value is None or not _is_made_of_numbers(value):
        return (
            read_items(reading, at, value, name, read_element)
            if type(value) is tuple
            else read_option(reading, at, value, name)
        )
    element = walk(value, name, reading, at)
    if not is_element(element.type) and not awaits(element.type):
        reading.unusual()
        return value
    reading.touch(element.leaves, False)
    return element


def _is_made_of_numbers(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_is_made_of_numbers, value))
    return isinstance(value, np.generic | Captured) or not is_array(value)


def read_range(reading: Reading, at: str, value: Any, name: str) -> Any:
    """An array of any library, a list, a range, a view, or a tuple of those."""
    if type(value) is Snapshot:
        reading.require(at, "type({0}) is {1} and {0}.cls is {2}", Snapshot, value.cls)
        if is_future(value.contents):
            return read_range(reading, reading.follow(at, "{}.contents"), value.contents, name)
        contents = _contents(reading, reading.follow(at, "{}.contents"), value.contents, name)
        original = value.original
        if type(original) is not Outcome and _has_futures(original):
            original = _with_results(contents, value.cls)
            return Snapshot(original, value.cls, contents)
        return Snapshot(reading.value(f"{at}.original", original), value.cls, contents)
    if value is None or type(value) is Captured or is_numbers(value):
        return (
            read_element(reading, at, value, name) if type(value) is Captured else read_option(reading, at, value, name)
        )
    if not is_future(value):
        contents = _contents(reading, at, value, name)
        original = _with_results(contents, type(value)) if _has_futures(value) else reading.value(at, value)
        return Snapshot(original, type(value), contents)
    where, found = reading.future(at, value)
    if type(found) is Outcome:
        return (
            found.stand_in if type(found.stand_in) is Captured else Snapshot(found, Buffer, _as_operand(found.stand_in))
        )
    if not is_future(found):
        return read_range(reading, where or at, found, name)
    reading.touch([found], reading.is_writing)
    return Snapshot(found, Buffer, found)


def _has_futures(value: Any) -> bool:
    return is_future(value) or (isinstance(value, tuple) and any(map(_has_futures, value)))


def is_awaiting(frozen: Any) -> bool:
    """Whether a frozen argument has a future in it that is still to be replaced."""
    frozen = contents_of(frozen)
    if type(frozen) is Captured:
        return awaits(frozen.type)
    return (
        any(map(is_awaiting, frozen))
        if isinstance(frozen, tuple)
        else is_future(frozen) or getattr(frozen, "_has_futures", False)
    )


def _with_results(items: Any, cls: Any) -> Any:
    """Return what the caller gets back for a tuple `out` with futures in it: the tuple with their results."""
    return tuple(getattr(item, "original", item) for item in items)


def _as_operand(stand_in: Any) -> Any:
    return (
        tuple(Snapshot(None, Buffer, _as_operand(item)) for item in stand_in) if type(stand_in) is tuple else stand_in
    )


def _contents(reading: Reading, at: str, value: Any, name: str) -> Any:
    if isinstance(value, tuple):
        return read_items(reading, at, value, name, read_range)
    reading.operands += not hasattr(type(value), "_pydpl_frozen")
    require_few_fields(reading.operands)
    if isinstance(value, range | SizedRange):
        return reading.integers(at, value)  # type: ignore[arg-type]
    if hasattr(type(value), "_pydpl_frozen"):
        return value._pydpl_frozen(reading, at, name)
    if hasattr(type(value), "_pydpl_range") and type(value) is not Range:
        reading.own_range(at, value)
        value = value._pydpl_range(f"`{name}`")
        if reading.is_transcribed:
            return value
    if type(value) is Range:
        return read_snapshot(reading, at, value)
    buffer = reading.buffer(at, value) if isinstance(value, Buffer) else reading.array(at, value, f"`{name}`")
    reading.touch([buffer], reading.is_writing)
    return with_zone(value, buffer) or buffer


def read_snapshot(reading: Reading, at: str, source: Range) -> Range:
    for slot in slots_of(source.type):
        reading.touch([source.leaves[slot.position]], may_write(source.type) if slot.captured else reading.is_writing)
    if not reading.is_transcribed:
        return source
    reading.require(at, "type({0}) is {1} and {0}.type is {2}", Range, source.type)
    reading.require(at, "len({0}.shape) == {1} and ({0}.home is None) is {2}", len(source.shape), source.home is None)
    shape = tuple(reading.integer(f"{at}.shape[{axis}]", extent) for axis, extent in enumerate(source.shape))
    home = source.home and reading.buffer(reading.follow(at, "{}.home"), source.home)
    leaves = read_leaves(reading, reading.follow(at, "{}.leaves"), source.leaves)
    return Range(source.type, leaves, reading.integer(f"{at}.size", source.size), shape, home)


def read_keys(reading: Reading, at: str, value: Any, name: str) -> Any:
    """A range of keys, or a lone one."""
    is_lone = value is not None and not isinstance(value, tuple) and is_numbers(value)
    return (read_element if is_lone else read_range)(reading, at, value, name)


def read_start(reading: Reading, at: str, value: Any, name: str) -> Any:
    """An element, or an array of them. A tuple may mix the two."""
    if is_future(value):
        where, found = reading.future(at, value)
        if type(found) is Outcome:
            return _as_start(found.stand_in)
        reading.touch([found], False)
        return found if is_future(found) else read_start(reading, where or at, found, name)
    if isinstance(value, tuple) and (_has_futures(value) or _has_axes(value)):
        return read_items(reading, at, value, name, read_start)
    return (read_range if _has_axes(value) else read_element)(reading, at, value, name)


def _has_axes(value: Any) -> bool:
    if isinstance(value, tuple):
        return type(value) is not Captured and any(map(_has_axes, value))
    if isinstance(value, list | range) or hasattr(type(value), "_pydpl_range"):
        return True
    return not isinstance(value, np.generic) and is_array(value) and getattr(value, "ndim", None) != 0


def _as_start(stand_in: Any) -> Any:
    if type(stand_in) is tuple:
        return tuple(map(_as_start, stand_in))
    return stand_in if type(stand_in) is Captured else Snapshot(None, Buffer, stand_in)


def role_of(annotation: Any) -> Role:
    if role := next(iter(getattr(annotation, "__metadata__", ())), None) or getattr(annotation, "_pydpl_role", None):
        return typing.cast(Role, role)
    if typing.get_origin(annotation) is collections.abc.Callable:
        return read_function
    return next((role for role in map(role_of, typing.get_args(annotation)) if role is not read_option), read_option)


def frozen(
    reading: Reading, roles: Mapping[str, Role], written: Collection[str], given: Mapping[str, tuple[str, Any]]
) -> dict[str, Any]:
    """`given` has each argument by the name of its parameter, after where the reading finds it."""
    arguments = {}
    for name, (at, value) in given.items():
        reading.is_writing, reading.operands = name in written, 0
        try:
            arguments[name] = roles[name](reading, reading.follow(at, "{}"), value, name)
        except RecursionError:
            raise NestingError(f"`{name}` nests tuples or views more than {MOST_DEPTH} deep.") from None
    return arguments


Operand = typing.Annotated[Any, read_range]
"""An array of any library, a list, a range, a view, or a tuple of those."""
Element = typing.Annotated[Any, read_element]
"""A number or a tuple of them."""
Start = typing.Annotated[Any, read_start]
"""An element or, along an axis, an array with one for each line."""
