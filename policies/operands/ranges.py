"""Operands as the primitives take them: a snapshot of arrays, views and functions, flat and of known size."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..compiler.types import (
    MOST_ELEMENTS,
    NEVER,
    PROGRESSION,
    PY_INT,
    Instance,
    Maybe,
    Node,
    Scalar,
    Static,
    Stream,
    Tuple,
    Type,
    array_element,
    is_element,
    is_storable,
    scalar_type,
    strong,
)
from ..interop.containers import SCALARS, zone_of
from ..interop.foreign import as_buffer
from ..memory.buffer import MOST_OPERAND_FIELDS, Buffer, require_few_fields
from ..memory.copies import fetched
from ..support.dtypes import kind_of
from ..support.integers import SizedRange, integers, length_of, require_int64, sliced
from ..support.script import NotKnownError
from ..support.sizes import surely
from . import nodes
from .analysis import element_of, load
from .capture import Captured, capture, has_function, names_of
from .pins import pinned
from .reading import is_future
from .row_nodes import as_views, has_long_rows, load_with_shapes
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
        if has_long_rows(self.type):
            return element_of(pinned(Captured(self.type, self.leaves), load_with_shapes, PY_INT).type)
        return element_of(self.type)

    def flat(self) -> "Range":
        return Range(self.type, self.leaves, self.size, (self.size,), self.home)

    def __getitem__(self, part: slice) -> "Range":
        return self._at(sliced(integers(self.size), part))

    def part(self, start: int, size: int) -> "Range":
        """A slice that is known to lie within it, which spares a plan the clamping."""
        return self._at(integers(size, start))

    def when(self, condition: int) -> "Range":
        """All of it if a condition is 1, and none if it is 0."""
        return self.part(0, self.size * condition)

    def _at(self, positions: range) -> "Range":
        size, leaves = length_of(positions), list(self.leaves)
        for slot in slots_of(self.type):
            leaf = leaves[slot.position]
            if not slot.streamed:
                continue
            if not isinstance(leaf, Buffer):
                first = leaf.start + positions.start * leaf.step
                leaves[slot.position] = integers(size, first, leaf.step * positions.step)
            elif len(leaf.shape) == 1:
                leaves[slot.position] = leaf.sliced(positions or range(0))
            elif surely(size == self.size) and positions.step == -1 and type(leaf) is Buffer:
                last = sum((extent - 1) * stride for extent, stride in zip(leaf.shape, leaf.strides, strict=True))
                leaves[slot.position] = leaf.view(last, leaf.shape, tuple(-stride for stride in leaf.strides))
            elif not (surely(size == self.size) and (positions.step == 1 or surely(size < 2))):
                return permuted(self, of_integers(positions))
        return Range(self.type, leaves, size, (size,), self.home)

    def _pydpl_range(self, label: str) -> "Range":
        return self


class Snapshot:
    """A frozen operand: what the caller passed, its class, and its contents as they were at the call.

    The contents are a buffer, a range, a frozen view, a tuple of snapshots, or a future that is still pending.
    """

    __slots__ = ("cls", "contents", "original")

    def __init__(self, original: Any, cls: type, contents: Any) -> None:
        self.original, self.cls, self.contents = original, cls, contents

    def _pydpl_range(self, label: str) -> Range:
        return as_range(self.contents, label)


def original(operand: Any) -> Any:
    """Return what the caller passed, for a call to return."""
    if isinstance(operand, tuple) and any(isinstance(item, Snapshot | tuple) for item in operand):
        items = [original(item) for item in operand]
        is_same = all(old is new for old, new in zip(operand, items, strict=True))
        return operand if is_same else tuple_like(operand, items)
    return operand.original if type(operand) is Snapshot else operand


def contents_of(operand: Any) -> Any:
    return operand.contents if type(operand) is Snapshot else operand


def class_of(operand: Any) -> type:
    return operand.cls if type(operand) is Snapshot else type(operand)


def tuple_like(template: tuple[Any, ...], items: Iterable[Any]) -> tuple[Any, ...]:
    """Return the items as a tuple, which is a named one if `template` is."""
    return type(template)(*items) if hasattr(template, "_fields") else tuple(items)


def is_numbers(operand: Any) -> bool:
    """Whether it is a number or a tuple of numbers."""
    items = operand if isinstance(operand, tuple) else (operand,)
    return all(isinstance(item, SCALARS) for item in items)


def as_range(operand: Any, label: str) -> Range:
    """Snapshot any input or output. `label` names it in messages."""
    if type(operand) is not np.ndarray:
        if isinstance(operand, Buffer):
            return of_buffer(operand)
        if hasattr(type(operand), "_pydpl_range"):
            view: Range = operand._pydpl_range(label)
            return view
        if is_future(operand):
            return as_range(operand.result(), label)
        if isinstance(operand, range | SizedRange):
            require_int64(operand, label)
            return of_integers(operand, _NUMPY)
        if type(operand) is Captured:
            raise NotKnownError
        if isinstance(operand, tuple) and not is_numbers(operand):
            return of_tuple(operand, label)
    buffer = as_buffer(operand, label)
    return with_zone(operand, buffer) or of_buffer(buffer)


def with_zone(container: Any, buffer: Buffer) -> Range | None:
    """Return the times of a container that says whether they have a zone, and None for anything else."""
    if buffer.dtype.kind == "M" and not buffer.writable and (zone := zone_of(container, buffer.label)):
        return mapped(of_buffer(buffer), Captured(nodes.InZone.of(Static(zone)), []))
    return None


def all_equal(values: Sequence[Any]) -> bool:
    return all(value == values[0] for value in values[1:])


def of_tuple(operands: tuple[Any, ...], label: str) -> Range:
    ranges = [as_range(operand, label) for operand in operands]
    # A view is flat only for want of a shape, so it goes with arrays of any shape.
    shaped = [each for each, operand in zip(ranges, operands, strict=True) if not _is_shapeless(operand)] or ranges
    if not all_equal([each.shape for each in shaped]) or not all_equal([each.size for each in ranges]):
        shapes = ", ".join(str(each.shape) for each in ranges)
        raise ValueError(f"The arrays in {label} must have one shape, but they have {shapes}.")
    together = zipped(ranges, names_of(type(operands)))
    together.shape = shaped[0].shape
    return together


def _is_shapeless(operand: Any) -> bool:
    cls = class_of(operand)
    return cls is range or (hasattr(cls, "_pydpl_range") and not hasattr(cls, "shape"))


def of_buffer(buffer: Buffer) -> Range:
    dtype = buffer.dtype
    if kind_of(dtype) == "V":
        records = zipped([of_buffer(field) for field in buffer.fields()], dtype.names, dtype)
        records.home = buffer
        return records
    return Range(_stream_of(dtype), [buffer.flat()], buffer.size, buffer.shape, buffer)


def of_integers(sequence: range | SizedRange, home: Buffer | None = None) -> Range:
    return Range(PROGRESSION, [sequence], size := length_of(sequence), (size,), home)


def counting(size: int, start: int = 0, step: int = 1) -> Range:
    return of_integers(integers(size, start, step))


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
    is_users = node is nodes.Mapped and not isinstance(kind, Instance)
    made = Captured(node.of(as_views(base.type) if is_users else base.type, kind), base.leaves + leaves)
    if node is nodes.Mapped and (is_users or has_function(kind)):
        made = pinned(made, load, PY_INT)
    return Range(*made, base.size, base.shape, base.home)


def mapped_output(base: Range, function: Any) -> Range:
    return mapped(base, function, nodes.MappedOutput)


def as_number(value: Any, name: str) -> Any:
    """Return it with each 0-d array, of any library, replaced by its element."""
    if type(value) is tuple:
        return tuple(as_number(item, name) for item in value)
    if isinstance(value, np.generic) or getattr(value, "ndim", None) != 0:
        return value
    return fetched(as_buffer(value, f"`{name}`"))[()]


def _with_arrays_read(value: Any, name: str) -> Any:
    """Return it with each small array replaced by a snapshot of its numbers."""
    if type(value) is tuple:
        return tuple(_with_arrays_read(item, name) for item in value)
    if not isinstance(value, Snapshot | list) and not getattr(value, "ndim", 0):
        return value
    source = as_range(value, f"`{name}`")
    if type(source.type) is not Stream or not source.shape or not 0 < source.size <= MOST_ELEMENTS:
        return value
    numbers = fetched(source.leaves[0]).ravel()
    element = array_element(scalar_type(numbers.dtype), source.shape)
    return Captured(element, [part for number in numbers for part in capture(number).leaves])


def as_element(value: Any, name: str) -> Captured:
    """Snapshot a number, a small array, or a tuple of those. A 0-d array stands for its element."""
    value = as_number(value, name)
    captured = capture(_with_arrays_read(value, name), name)
    if not is_element(captured.type):
        raise TypeError(f"`{name}` must be a number or a tuple of numbers, not {type(value).__name__}.")
    return captured


def repeated(value: Captured, size: int) -> Range:
    return Range(nodes.Repeated.of(value.type), value.leaves, size, (size,), None)


def discarded(size: int) -> Range:
    return Range(nodes.Discarded.of(), [], size, (size,), None)


def permuted(base: Range, indices: Range) -> Range:
    position = indices.element
    if not (isinstance(position, Scalar) and position.kind in "iu"):
        if indices.size:
            raise TypeError(f"Indices must be integers, not {position}.")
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
    if issubclass(class_of(operand), list) or (type(sink.type) is not Stream and not supports(sink.type, "store")):
        raise TypeError(f"`{name}` is a {class_of(operand).__name__} that cannot be written in place. Pass an array.")
    return sink


def stored_type(element: Type) -> Type:
    """Return the type of an array for what a function gives. If it always raises, any type will do."""
    element = element.items[0] if isinstance(element, Maybe) else Scalar("float64") if element is NEVER else element
    if not is_storable(element):
        raise TypeError(
            f"The function returns {element}, so there is nothing to store. For side effects, use for_each."
        )
    return strong(element)
