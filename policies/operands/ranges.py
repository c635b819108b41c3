"""Operands as the primitives take them: a snapshot of arrays, views and functions, flat and of known size."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..compiler.types import (
    PROGRESSION,
    PY_INT,
    Instance,
    Node,
    Scalar,
    Static,
    Stream,
    Tuple,
    Type,
    field_names,
    is_element,
)
from ..interop.containers import SCALARS, zone_of
from ..interop.foreign import as_buffer
from ..memory.buffer import MOST_OPERAND_FIELDS, Buffer, require_few_fields
from . import nodes
from .analysis import element_of
from .capture import Captured, capture
from .slots import slots_of

# A result that is made from a Python range is a NumPy array.
_NUMPY = Buffer.of_numpy(np.empty(0))
_stream_of = functools.cache(Stream)


class Range:
    __slots__ = ("home", "leaves", "shape", "size", "type")

    def __init__(self, type: Type, leaves: list[Any], size: int, shape: tuple[int, ...], home: Buffer | None) -> None:
        self.type = type
        self.leaves = leaves
        self.size = size
        self.shape = shape
        """The shape of an element-wise result."""
        self.home = home
        """The first array among the inputs, which decides where a new result lives."""

    @property
    def element(self) -> Type:
        return element_of(self.type)

    def flat(self) -> "Range":
        return Range(self.type, self.leaves, self.size, (self.size,), self.home)

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, part: slice) -> "Range":
        positions = range(self.size)[part]
        leaves = list(self.leaves)
        for slot in slots_of(self.type):
            leaf = leaves[slot.position]
            if not slot.streamed:
                continue
            if isinstance(leaf, range):
                leaves[slot.position] = leaf[part]
            elif len(leaf.shape) == 1:
                leaves[slot.position] = leaf.sliced(positions or range(0))
            elif positions != range(self.size):
                return permuted(self, counting(positions))
        return Range(self.type, leaves, len(positions), (len(positions),), self.home)


def as_range(operand: Any, label: str) -> Range:
    """Snapshot any input or output. `label` names it in messages."""
    if type(operand) is not np.ndarray:
        if type(operand) is Range:
            return operand
        if hasattr(type(operand), "_pydpl_range"):
            view: Range = operand._pydpl_range(label)
            return view
        if hasattr(type(operand), "_pydpl_value"):
            return as_range(operand._pydpl_value(), label)
        if isinstance(operand, range):
            return _of_python_range(operand, label)
        if isinstance(operand, tuple) and not all(isinstance(item, SCALARS) for item in operand):
            return _of_tuple(operand, label)
    buffer = as_buffer(operand, label)
    if buffer.dtype.kind == "M" and not buffer.writable and (zone := zone_of(operand, label)):
        return mapped(of_buffer(buffer), Captured(nodes.InZone.of(Static(zone)), []))
    return of_buffer(buffer)


def _of_python_range(integers: range, label: str) -> Range:
    if integers and not (min(integers[0], integers[-1]) >= -(2**63) and max(integers[0], integers[-1]) < 2**63):
        raise OverflowError(f"{label} is {integers}, whose values do not fit in int64.")
    return counting(integers, _NUMPY)


def _of_tuple(operands: tuple[Any, ...], label: str) -> Range:
    ranges = [as_range(operand, label) for operand in operands]
    # A view is flat only for want of a shape, so it goes with arrays of any shape.
    shaped = [each for each, operand in zip(ranges, operands, strict=True) if not _is_shapeless(operand)] or ranges
    if len({each.shape for each in shaped}) > 1 or len({each.size for each in ranges}) > 1:
        shapes = ", ".join(str(each.shape) for each in ranges)
        raise ValueError(f"The arrays in {label} must have one shape, but they have {shapes}.")
    together = zipped(ranges, field_names(type(operands)))
    together.shape = shaped[0].shape
    return together


def _is_shapeless(operand: Any) -> bool:
    given = getattr(operand, "original", operand) if hasattr(type(operand), "_pydpl_range") else operand
    return isinstance(given, range) or (hasattr(type(given), "_pydpl_range") and not hasattr(given, "shape"))


def of_buffer(buffer: Buffer) -> Range:
    dtype = buffer.dtype
    if dtype.kind == "V":
        records = zipped([of_buffer(field) for field in buffer.fields()], dtype.names, dtype)
        records.home = buffer
        return records
    return Range(_stream_of(dtype), [buffer.flat()], buffer.size, buffer.shape, buffer)


def counting(integers: range, home: Buffer | None = None) -> Range:
    return Range(PROGRESSION, [integers], len(integers), (len(integers),), home)


def zipped(ranges: Sequence[Range], names: tuple[str, ...] | None = None, record: np.dtype[Any] | None = None) -> Range:
    """The ranges must have one size."""
    first = ranges[0]
    home = next((each.home for each in ranges if each.home is not None), None)
    kind = nodes.Zipped.of(Tuple(tuple(each.type for each in ranges), names, record))
    leaves = [leaf for each in ranges for leaf in each.leaves]
    if len(leaves) > MOST_OPERAND_FIELDS:
        require_few_fields(sum(not slot.captured for slot in slots_of(kind)))
    return Range(kind, leaves, first.size, first.shape, home)


def mapped(base: Range, function: Any, node: type[Node] = nodes.Mapped) -> Range:
    kind, leaves = capture(function)
    return Range(node.of(base.type, kind), base.leaves + leaves, base.size, base.shape, base.home)


def mapped_output(base: Range, function: Any) -> Range:
    return mapped(base, function, nodes.MappedOutput)


def as_number(value: Any, name: str) -> Any:
    """Return it with each 0-d array, of any library, replaced by its element."""
    if type(value) is tuple:
        return tuple(as_number(item, name) for item in value)
    if isinstance(value, np.generic) or getattr(value, "ndim", None) != 0:
        return value
    from ..execution import binding  # Which is built on this module.

    return binding.fetched(as_buffer(value, f"`{name}`"))[()]


def as_element(value: Any, name: str) -> Captured:
    """Snapshot a number or a tuple of numbers. A 0-d array stands for its element."""
    value = as_number(value, name)
    captured = capture(value, name)
    if not is_element(captured.type):
        raise TypeError(f"`{name}` must be a number or a tuple of numbers, not {type(value).__name__}.")
    return captured


def repeated(value: Captured, size: int) -> Range:
    return Range(nodes.Repeated.of(value.type), value.leaves, size, (size,), None)


def discarded(size: int) -> Range:
    return Range(nodes.Discarded.of(), [], size, (size,), None)


def permuted(base: Range, indices: Range) -> Range:
    position = indices.element
    if indices.size and not (isinstance(position, Scalar) and position.kind in "iu"):
        raise TypeError(f"Indices must be integers, not {position}.")
    if not indices.size:
        indices = Range(PROGRESSION, [range(0)], 0, indices.shape, indices.home)
    kind = nodes.Permuted.of(base.type, PY_INT, indices.type)
    return Range(
        kind, [*base.leaves, base.size, *indices.leaves], indices.size, indices.shape, base.home or indices.home
    )


def supports(kind: Type, access: str) -> bool:
    """Whether a range of this type can "load", or can "store"."""
    if isinstance(kind, Tuple):
        return all(supports(item, access) for item in kind.items)
    if not isinstance(kind, Instance):
        return isinstance(kind, Stream) or access == "load"
    return hasattr(kind.cls, access) and all(
        supports(kind.field(name), access) for name in ("base", "ranges") if name in kind.cls.field_names
    )


def as_input(operand: Any, name: str = "x") -> Range:
    source = as_range(operand, f"`{name}`")
    if type(source.type) is not Stream and not supports(source.type, "load"):
        raise TypeError(f"`{name}` is a view that can only be written. Use it as `out`.")
    return source


def as_output(operand: Any, name: str = "out") -> Range:
    sink = as_range(operand, f"`{name}`")
    if isinstance(operand, list) or (type(sink.type) is not Stream and not supports(sink.type, "store")):
        raise TypeError(f"`{name}` is a {type(operand).__name__} that cannot be written in place. Pass an array.")
    return sink
