"""Reads a call's arguments into a key, and *sources*: the numbers and arrays that may differ between calls with it.

A reader takes an argument, the key and the sources, and appends to those. They run on every call.
"""

import ctypes
import struct
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ..calls.freezing import FUNCTIONS, RANGES
from ..compiler.types import field_names
from ..interop.foreign import as_buffer
from ..memory.buffer import Buffer
from ..operands.capture import Captured
from ..operands.glance import UnusualError, glance, is_used_in_place

Reader = Callable[[Any, list[Any], list[Any]], None]
NUMBERS = frozenset((int, float, bool))
ELEMENTS = frozenset(("init", "value", "old", "new"))
"""The parameters that take a number or a tuple of them."""

ALIGNMENT = 16
_LONGEST_KEY = 256
"""Tuples of tuples can be endless."""
_OPTIONS = frozenset((type(None), bool, int, str, range, type))
_Array = np.ndarray
# An array's data pointer, rank and flags, where NumPy's stable ABI has them. Its attributes take twice as long.
header_at = struct.Struct(f"{object.__basicsize__}xPi4x32xi").unpack_from
ALL_MEMORY = memoryview((ctypes.c_char * sys.maxsize).from_address(0)).toreadonly()
CONTIGUOUS, WRITABLE = 0x1, 0x400


def _read_option(argument: Any, key: list[Any], sources: list[Any]) -> None:
    if type(argument) not in _OPTIONS and not isinstance(argument, np.dtype):
        raise UnusualError
    key += type(argument), argument


def _read_range(argument: Any, key: list[Any], sources: list[Any]) -> None:
    cls: Any = type(argument)
    if cls is _Array:
        key.append(0)
        sources.append(argument)
    elif is_used_in_place(cls):
        key.append(0)
        sources.append(as_buffer(argument, "an operand"))
    elif isinstance(argument, tuple) and len(key) < _LONGEST_KEY:
        key += tuple, len(argument), field_names(cls)
        for item in argument:
            _read_range(item, key, sources)
    elif argument is None or cls is range:
        key.append(argument)
    else:
        raise UnusualError


def _read_captured(argument: Any, key: list[Any], sources: list[Any]) -> None:
    if type(argument) is not Captured:
        return glance(argument, key, sources)
    key.append(argument.type)
    for leaf in argument.leaves:
        (key if isinstance(leaf, range | type) else sources).append(leaf)
    return None


def _reader_of(parameter: str, takes_snapshots: bool) -> Reader:
    if parameter in FUNCTIONS or parameter in ELEMENTS:
        return _read_captured if takes_snapshots else glance
    return _read_range if parameter in RANGES else _read_option


def values_of(sources: list[Any], key: list[Any]) -> list[Any]:
    """Return each source's number or address, and add all else about the arrays to the key."""
    values = []
    for each in sources:
        if type(each) is _Array:
            address, rank, flags = header_at(ALL_MEMORY, id(each))
            geometry = len(each) if rank == 1 and flags & CONTIGUOUS else (each.shape, each.strides)
            key += each.dtype, geometry, flags & WRITABLE | address % ALIGNMENT
            values.append(address)
        elif type(each) is Buffer:
            key += each.place, each.kind, each.library, each.dtype, each.shape, each.strides, each.writable
            key.append(each.address % ALIGNMENT)
            values.append(each.address)
        elif type(each) in NUMBERS:
            values.append(each)
        else:
            raise UnusualError
    return values


class Signature:
    """How one algorithm's calls are read. With `takes_snapshots`, its functions may have been captured already."""

    def __init__(self, function: Callable[..., Any], parameters: list[str], takes_snapshots: bool) -> None:
        self.function = function
        self.readers = {name: _reader_of(name, takes_snapshots) for name in parameters}
        by_position = list(enumerate(self.readers.values()))
        self._leading = [by_position[1:count] for count in range(len(parameters) + 1)]

    def read(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], list[Any], list[Any]]:
        """Return a call's key, values and sources. An unusual or faulty call raises."""
        key = [self.function, args[0]._is_strict]
        sources: list[Any] = []
        for position, read in self._leading[len(args)]:
            read(args[position], key, sources)
        for name in kwargs:
            key.append(name)
            self.readers[name](kwargs[name], key, sources)
        values = values_of(sources, key)
        return tuple(key), values, sources

    def still_has(self, key: tuple[Any, ...], args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """Whether no other thread has changed what the arguments refer to since they gave this key."""
        try:
            return self.read(args, kwargs)[0] in {key}
        except Exception:
            return False
