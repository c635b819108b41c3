"""Lazy ranges as kernels see them: each has `load(i)`, `store(i, value)` or both.

A range that is `streamed` is only accessed at the index being worked on. That is what lets a kernel load
its arrays as vectors, and lets binding cut them into chunks. So a node uses its index for its streamed fields alone:
slicing and tiling move those fields, and count from 0 again.
"""

from typing import Any

from ..compiler import memory_access, objects
from ..compiler.builder import Builder, Intrinsic, compose, tuple_of
from ..compiler.conversion import present
from ..compiler.diagnostics import RefusalError
from ..compiler.ir import Value
from ..compiler.types import Node, Scalar, Tuple, is_element


@Intrinsic
def load_each(builder: Builder, ranges: Value, position: Value) -> Value:
    """Load from a tuple of ranges. The element has the tuple's field names."""
    return compose(ranges.type, [builder.call(objects.attribute(builder, r, "load"), position) for r in ranges.items])


@Intrinsic
def store_each(builder: Builder, ranges: Value, position: Value, value: Value) -> None:
    for target, field in zip(ranges.items, _fields_for(builder, ranges, value), strict=True):
        builder.call(objects.attribute(builder, target, "store"), position, field)


def _fields_for(builder: Builder, arrays: Value, value: Value) -> list[Value]:
    value = present(builder, value)
    if not isinstance(value.type, Tuple) or len(value.items) != len(arrays.items):
        raise RefusalError(f"{value.type} cannot be stored in {len(arrays.items)} arrays or fields")
    return value.items


@Intrinsic
def index_each(builder: Builder, arrays: Value, key: Value) -> Value:
    if isinstance(getattr(key.type, "value", None), str):
        return objects.subscript(builder, arrays, key)
    fields = [objects.subscript(builder, array, key) for array in arrays.items]
    if all(is_element(field.type) for field in fields):
        return compose(arrays.type, fields)
    return compose(Records.of(), [compose(arrays.type, fields)])


@Intrinsic
def assign_each(builder: Builder, arrays: Value, key: Value, value: Value) -> None:
    for array, field in zip(arrays.items, _fields_for(builder, arrays, value), strict=True):
        objects.assign_item(builder, array, key, field)


@Intrinsic
def checked(builder: Builder, position: Value, size: Value) -> Value:
    """Count a negative index from the end, and raise IndexError for one out of range."""
    return objects.python_int(memory_access.checked_position(builder, position, size.parts[0], "the range"))


@Intrinsic
def _in_zone(builder: Builder, time: Value, zone: Value) -> Value:
    return Value(Scalar(time.type.name, False, zone.type.value), time.parts)


class InZone(Node):
    """A function that gives a time the `zone` of the column that it came from."""

    zone: Any

    def __call__(self, time: Any) -> Any:
        return _in_zone(time, self.zone)


class Zipped(Node):
    ranges: Any
    streamed = ("ranges",)

    def load(self, i: int) -> Any:
        return load_each(self.ranges, i)

    def store(self, i: int, value: Any) -> None:
        store_each(self.ranges, i, value)


class Mapped(Node):
    base: Any
    function: Any
    streamed = ("base",)

    def load(self, i: int) -> Any:
        return self.function(self.base.load(i))


class MappedOutput(Node):
    base: Any
    function: Any
    streamed = ("base",)

    def store(self, i: int, value: Any) -> None:
        self.base.store(i, self.function(value))


class Scratch(Node):
    """Marks an array as pydpl's own, which may hold float64 even on a device that has none."""

    base: Any
    streamed = ("base",)

    def load(self, i: int) -> Any:
        return self.base.load(i)

    def store(self, i: int, value: Any) -> None:
        self.base.store(i, value)


class Repeated(Node):
    value: Any

    def load(self, i: int) -> Any:
        return self.value


class Discarded(Node):
    def store(self, i: int, value: Any) -> None:
        pass


class Permuted(Node):
    base: Any
    size: int
    indices: Any
    streamed = ("indices",)

    def load(self, i: int) -> Any:
        return self.base.load(checked(self.indices.load(i), self.size))

    def store(self, i: int, value: Any) -> None:
        self.base.store(checked(self.indices.load(i), self.size), value)


class Indexed(Node):
    """A range that a function has captured, and indexes as it would an array."""

    base: Any
    size: int

    def __getitem__(self, i: int) -> Any:
        return self.base.load(checked(i, self.size))

    def __setitem__(self, i: int, value: Any) -> None:
        self.base.store(checked(i, self.size), value)

    def __len__(self) -> int:
        return self.size

    @property
    def shape(self) -> tuple[int]:
        return (self.size,)


@Intrinsic
def _keys_of(builder: Builder, key: Value) -> Value:
    key = present(builder, key)
    return key if isinstance(key.type, Tuple) else tuple_of([key])


@Intrinsic
def _part_of(builder: Builder, grid: Value, keys: Value) -> Value:
    """Return what remains of an `IndexedGrid` once its first axes are indexed."""
    base, size, first, extents = grid.items
    if len(keys.items) > len(extents.items):
        raise RefusalError(f"{len(keys.items)} indices are too many for a view with {len(extents.items)} axes")
    flat = first.parts[0]
    for key, extent in zip(keys.items, extents.parts, strict=False):
        position = memory_access.checked_position(builder, key, extent, "the view")
        flat = builder.compute("add", builder.compute("mul", flat, extent), position)
    return compose(grid.type, [base, size, objects.python_int(flat), tuple_of(extents.items[len(keys.items) :])])


@Intrinsic
def _only_position(builder: Builder, grid: Value) -> Value:
    if grid.items[3].items:
        raise RefusalError("a view is written one element at a time, with an integer for each axis")
    return grid.items[2]


class IndexedGrid(Indexed):
    """A captured view with a shape. `first` is the flat position of the indices that it has been given so far."""

    first: int
    extents: Any

    def __getitem__(self, key: Any) -> Any:
        part = _part_of(self, _keys_of(key))
        return part if len(part.extents) else self.base.load(part.first)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.base.store(_only_position(_part_of(self, _keys_of(key))), value)

    def __len__(self) -> int:
        return self.extents[0]

    @property
    def shape(self) -> Any:
        return self.extents


class Records(Node):
    """A captured array of records, held as an array for each field."""

    arrays: Any

    def __getitem__(self, key: Any) -> Any:
        return index_each(self.arrays, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        assign_each(self.arrays, key, value)

    def __len__(self) -> int:
        return len(self.arrays[0])

    @property
    def shape(self) -> Any:
        return self.arrays[0].shape

    @property
    def size(self) -> Any:
        return self.arrays[0].size
