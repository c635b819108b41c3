"""Makes a replayed call's new result as the recorded call's was made, and more directly for the commonest kinds."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..compiler.types import Stream
from ..interop import tensors
from ..interop.foreign import as_buffer
from ..memory.buffer import Buffer, address_of
from ..memory.place import HOST
from ..memory.pool import allocate
from ..support import settings
from .origins import Arrays, UntraceableError
from .recording import Made

Allocator = Callable[[list[Any], list[Any]], Callable[[], Any]]
"""Appends the result's arrays to the values and the sources. Returns what gives the result, once it is written."""


def buffer_of(source: Any) -> Buffer:
    return Buffer.of_numpy(source) if type(source) is np.ndarray else source


def _index_of(home: Buffer, arrays: Arrays) -> int:
    for index, array in arrays.items():
        if (array.address, array.library) == (home.address, home.library) and array.owner is home.owner:
            return index
    raise UntraceableError


def allocator_for(made: Made, arrays: Arrays) -> Allocator:
    make, home, sink = made.make, made.home, made.output.range
    shape, dtype = sink.shape, sink.leaves[0].dtype

    def for_numpy(values: list[Any], sources: list[Any]) -> Callable[[], Any]:
        array = allocate(HOST, shape, dtype).owner if settings.debug() else np.empty(shape, dtype)
        values.append(address_of(array))
        sources.append(array)
        return lambda: array

    def for_another_library(values: list[Any], sources: list[Any]) -> Callable[[], Any]:
        array = tensors.empty_like(sources[like], shape, dtype)
        sources.append(buffer := as_buffer(array, "the new result"))
        values.append(buffer.address)
        return lambda: array

    def for_any(values: list[Any], sources: list[Any]) -> Callable[[], Any]:
        output = make(None if like < 0 else buffer_of(sources[like]))
        sources += output.range.leaves
        values += [buffer.address for buffer in output.range.leaves]
        return output.result

    library = home.library if home is not None and type(sink.type) is Stream else None
    if library == "numpy" and sink.leaves[0].place is HOST:
        return for_numpy
    like = -1 if home is None else _index_of(home, arrays)
    return for_another_library if library in tensors.ALLOCATING else for_any
