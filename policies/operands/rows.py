"""Ranges whose elements are the sub-arrays over an array's last axes."""

import math
import operator
from typing import Any

from ..compiler.types import (
    MOST_ELEMENTS,
    PROGRESSION,
    Array,
    Layout,
    Literal,
    Stream,
    Tuple,
    Type,
    trailing_shape,
)
from ..memory.buffer import Buffer, dense_strides
from ..support.integers import integers
from . import ranges, shaped
from .capture import Captured
from .ranges import Range, Snapshot
from .row_nodes import Rows


def of_buffer(buffer: Buffer, rank: int) -> Range:
    """A kernel is compiled for the shape of short rows, which lets it keep one in registers."""
    split = len(buffer.shape) - rank
    leading, shape, strides = buffer.shape[:split], buffer.shape[split:], buffer.strides[split:]
    starts = buffer.view(0, leading or (1,), buffer.strides[:split] or (0,)).flat()
    known: list[int | None] = [None] * (2 * (len(starts.shape) + rank))
    if math.prod(shape) <= MOST_ELEMENTS:
        shape = tuple(map(operator.index, shape))
        known[len(starts.shape) : len(starts.shape) + rank] = shape
        if strides == (adjacent := dense_strides(shape, buffer.dtype.itemsize)):
            known[-rank:] = adjacent
            whole = adjacent[0] * shape[0]
            known[-rank - 1] = whole if starts.strides[-1] == whole else None
    elif strides[-1] == buffer.dtype.itemsize:
        known[-1] = buffer.dtype.itemsize
    array = Array(buffer.dtype, Layout(len(known) // 2)).knowing(tuple(known))
    leaves = [buffer.view(0, (*starts.shape, *shape), (*starts.strides, *strides)), integers(starts.size)]
    return Range(Rows.of(array, Literal(rank), PROGRESSION), leaves, starts.size, leading, buffer)


def _of_segments(whole: Any, leading: tuple[int, ...], rank: int) -> Range:
    """The strides of a distributed array differ between its segments, so here only the shape is known."""
    shape, size = whole.shape[-rank:], math.prod(leading)
    known: list[int | None] = [None] * (2 * len(whole.shape))
    if math.prod(shape) <= MOST_ELEMENTS:
        known[len(whole.shape) - rank : len(whole.shape)] = shape
    array = Array(whole.dtype, Layout(len(whole.shape))).knowing(tuple(known))
    return Range(Rows.of(array, Literal(rank), PROGRESSION), [whole, integers(size)], size, leading, None)


def of_range(source: Range, rank: int, label: str) -> Range:
    if rank > len(source.shape):
        raise ValueError(f"{label} has shape {source.shape}, which has too few axes for rows with {rank}.")
    if rank == 0:
        return source
    if type(source.type) is Stream and type(source.leaves[0]) is not Buffer:
        return _of_segments(source.leaves[0].as_rows(source.shape, rank), source.shape[:-rank], rank)
    buffer = shaped.unflattened(source.leaves[0], source.shape) if type(source.type) is Stream else None
    if buffer is None:
        raise TypeError(
            f"Rows are taken of an array of numbers, and {label} is not one. Copy a view to an array first."
        )
    return of_buffer(buffer, rank)


def of_operand(operand: Any, rank: int, label: str) -> Range:
    """A tuple of arrays gives tuples of rows."""
    if isinstance(inside := ranges.contents_of(operand), tuple) and not ranges.is_numbers(inside):
        return _together(inside, [of_operand(each, rank, label) for each in inside], label)
    return of_range(ranges.as_range(operand, label), rank, label)


def _together(operands: Any, parts: list[Range], label: str) -> Range:
    items = [Snapshot(None, Buffer, part) for part in parts]
    return ranges.of_tuple(ranges.tuple_like(operands, items), label)


def has_arrays(element: Type) -> bool:
    if isinstance(element, Tuple) and element.record is None:
        return any(map(has_arrays, element.items))
    return bool(trailing_shape(element))


def holding(operand: Any, element: Type, label: str) -> Range:
    """Return an operand as a range of these elements. If they are arrays, they take a plain array's last axes."""
    inside, shape = ranges.contents_of(operand), trailing_shape(element)
    if isinstance(inside, tuple) and isinstance(element, Tuple) and not shape and len(inside) == len(element.items):
        return _together(inside, [holding(*pair, label) for pair in zip(inside, element.items, strict=True)], label)
    whole = ranges.as_range(operand, label)
    if not shape or type(whole.type) is not Stream:
        return whole
    if whole.shape[-len(shape) :] != shape:
        raise ValueError(
            f"The elements have shape {shape}, so {label} must end in those axes. Its shape is {whole.shape}."
        )
    return of_range(whole, len(shape), label)


def as_start(init: Any, source: Range) -> Any:
    """Return the frozen `init` of a fold, with each array in it taken for one element or for a range of them."""
    return _as_start(init, source.element)


def _as_start(init: Any, element: Type) -> Any:
    are_tuples = type(init) is not Captured and isinstance(init, tuple) and isinstance(element, Tuple)
    if are_tuples and len(init) == len(element.items) and not trailing_shape(element):  # type: ignore[attr-defined]
        return tuple(map(_as_start, init, element.items))  # type: ignore[attr-defined]
    if type(init) is not Snapshot or not trailing_shape(element):
        return init
    starts = holding(init, element, "`init`")
    return Snapshot(None, Buffer, starts) if starts.shape else ranges.as_element(init, "init")
