"""Loads and stores: from an index to an address, and between an array's bytes and a value."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import library
from .builder import Builder, Intrinsic, index
from .constants import literal
from .conversion import as_index, convert, convert_for_store, present
from .diagnostics import RefusalError
from .geometry import geometry_of, moved_by, view
from .ir import Operand, Value, size_of
from .promotion import HALVES
from .types import (
    ADDRESS,
    COLUMNS,
    FLOAT32,
    INT64,
    LABELS,
    NONE,
    POSITIONS,
    PY_BOOL,
    PY_COMPLEX,
    PY_FLOAT,
    PY_INT,
    Array,
    Local,
    Memory,
    Progression,
    Scalar,
    Slice,
    Static,
    Tuple,
    scalar_type,
)


def stored_parts(scalar: Scalar) -> tuple[str, ...]:
    """The machine types that an element is made of in an array."""
    return {"bool": ("uint8",), "float16": ("uint16",), "bfloat16": ("uint16",)}.get(scalar.name, scalar.parts)


def extents(memory: Value) -> tuple[Operand, ...]:
    return geometry_of(memory).shape


def _strides(memory: Value) -> tuple[Operand, ...]:
    return geometry_of(memory).strides


def _address_at(builder: Builder, memory: Value, position: Sequence[Operand]) -> Operand:
    pointer = memory.parts[0]
    for step, stride in zip(position, _strides(memory), strict=False):
        pointer = builder.offset(pointer, builder.compute("mul", step, stride))
    return pointer


def _address_of_flat(builder: Builder, stream: Value, flat: Operand) -> Operand:
    layout = stream.type.layout
    if layout.cell:
        return stream.parts[0]
    if layout.rank == 0:
        return builder.offset(stream.parts[0], builder.compute("mul", flat, index(stream.type.dtype.itemsize)))
    position = []
    for extent in extents(stream)[:0:-1]:
        position.append(builder.emit("rem", "int64", flat, extent))
        flat = builder.emit("div", "int64", flat, extent)
    return _address_at(builder, stream, [flat, *position[::-1]])


def _swapped(builder: Builder, bits: Operand) -> Operand:
    return builder.call(library.integers.swap_bytes, Value(Scalar(bits.machine), (bits,))).parts[0]


def reinterpreted(builder: Builder, part: Operand, machine: str) -> Operand:
    if "float" in part.machine or "float" in machine:
        return part if part.machine == machine else builder.emit("bitcast", machine, part)
    return builder.cast(part, machine)


def from_stored(builder: Builder, dtype: np.dtype[Any], stored: Sequence[Operand]) -> Value:
    """Return the value of an element's parts as memory holds them. Byte-swapped parts come as unsigned bits."""
    scalar = scalar_type(dtype)
    parts = tuple(
        reinterpreted(builder, part if dtype.isnative else _swapped(builder, part), machine)
        for part, machine in zip(stored, stored_parts(scalar), strict=True)
    )
    if scalar in HALVES:
        return Value(scalar, builder.call(library.HALVES[scalar.name].from_bits, Value(Scalar("uint16"), parts)).parts)
    return Value(scalar, tuple(map(builder.cast, parts, scalar.parts)))


def to_stored(builder: Builder, dtype: np.dtype[Any], value: Value) -> list[Operand]:
    machines = stored_parts(value.type)
    if value.type in HALVES:
        value = builder.call(library.HALVES[value.type.name].to_bits, Value(FLOAT32, value.parts))
    parts = list(map(builder.cast, value.parts, machines))
    if dtype.isnative:
        return parts
    return [_swapped(builder, reinterpreted(builder, part, f"uint{8 * size_of(part.machine)}")) for part in parts]


def read(builder: Builder, memory: Memory, pointer: Operand) -> Value:
    builder.routine.reads.update(memory.slots)
    stored = []
    for position, machine in enumerate(stored_parts(scalar_type(memory.dtype))):
        at = builder.offset(pointer, index(position * size_of(machine)))
        raw = machine if memory.dtype.isnative else f"uint{8 * size_of(machine)}"
        stored.append(builder.emit("load", raw, at, detail=memory.layout.aligned))
    return from_stored(builder, memory.dtype, stored)


def write(builder: Builder, memory: Memory, pointer: Operand, value: Value) -> None:
    builder.note_written(memory.slots)
    for position, part in enumerate(to_stored(builder, memory.dtype, value)):
        at = builder.offset(pointer, index(position * size_of(part.machine)))
        builder.append("store", (), (at, part), memory.layout.aligned)


def load_flat(builder: Builder, source: Value, position: Value) -> Value:
    """The `load` method of a stream or a range of integers."""
    flat = builder.cast(position.parts[0], "int64")
    if isinstance(source.type, Progression):
        start, step, _ = source.parts
        return Value(INT64, (builder.compute("add", start, builder.compute("mul", flat, step)),))
    return read(builder, source.type, _address_of_flat(builder, source, flat))


def store_flat(builder: Builder, target: Value, position: Value, value: Value) -> None:
    """The `store` method of a stream."""
    stored = convert_for_store(builder, value, scalar_type(target.type.dtype))
    write(builder, target.type, _address_of_flat(builder, target, builder.cast(position.parts[0], "int64")), stored)


def checked_position(builder: Builder, subscript: Value, extent: Operand, what: str) -> Operand:
    """Return an index counted from the start, raising IndexError if it is out of range."""
    position = as_index(builder, subscript, f"an index into {what}")
    negative = builder.compute("lt", position, index(0))
    position = builder.select(negative, builder.compute("add", position, extent), position)
    inside = builder.compute("lt", builder.cast(position, "uint64"), builder.cast(extent, "uint64"))
    builder.require(inside, "IndexError", f"index is out of range for {what}")
    return position


def locate(builder: Builder, array: Value, subscript: Value) -> Value:
    """Return what remains of an array once it is indexed or sliced: with no axis left, one element's address."""
    subscript = present(builder, subscript)
    subscripts = subscript.items if isinstance(subscript.type, Tuple) else [subscript]
    _, shape, steps = geometry_of(array)
    subscripts = _without_ellipsis(subscripts, len(shape))
    keys = _keys_after(builder, array, subscripts, isinstance(subscript.type, Tuple))
    if (used := _axes_used(subscripts)) > len(shape):
        raise RefusalError(f"{used} indices are too many for a {array.type}")
    what = ("a list" if array.type.lists else "an array") if isinstance(array.type, Local) else "a captured array"
    position, sizes, strides, axes = [], [], [], zip(shape, steps, strict=True)
    for key in subscripts:
        extent, stride = (index(1), index(0)) if key.type is NONE else next(axes)
        if isinstance(key.type, Slice):
            start, step, extent = _sliced(builder, key, extent)
            position.append(start)
            stride = builder.compute("mul", stride, step)
        elif key.type is not NONE:
            position.append(checked_position(builder, key, extent, what))
            continue
        sizes.append(extent)
        strides.append(stride)
    found = view(array, moved_by(builder, array, position), (*sizes, *shape[used:]), (*strides, *steps[used:]))
    return Value(found.type.with_keys(keys), found.parts) if isinstance(found.type, Array) else found


def _axes_used(subscripts: list[Value]) -> int:
    return sum(key.type is not NONE for key in subscripts)


def _without_ellipsis(subscripts: list[Value], rank: int) -> list[Value]:
    at = [position for position, key in enumerate(subscripts) if key.type is Static(Ellipsis)]
    if len(at) > 1:
        raise RefusalError("an index can have only one `...`")
    if not at:
        return subscripts
    everything = [literal(slice(None))] * (rank - _axes_used(subscripts) + 1)
    return [*subscripts[: at[0]], *everything, *subscripts[at[0] + 1 :]]


def _keys_after(builder: Builder, array: Value, subscripts: list[Value], is_tuple: bool) -> str:
    """Refuse a subscript that pandas would not take for a position. Return the `keys` of what it selects."""
    keys = getattr(array.type, "keys", "")
    if not keys or (keys == COLUMNS and is_tuple):
        return ""
    if subscripts and isinstance(subscripts[0].type, Slice):
        start, _, *step = subscripts[0].items
        keeps_positions = all(each.type is NONE for each in (start, *step))
        return LABELS if keys == POSITIONS and not keeps_positions else keys
    if keys != POSITIONS or is_tuple:
        what = "a DataFrame selects a column" if keys == COLUMNS else "this Series is a label, not a position"
        raise RefusalError(f"a subscript of {what}, which a kernel cannot look up. Use `.iloc[...]` or `.values[...]`")
    is_label = builder.compute("le", index(0), as_index(builder, subscripts[0], "a label of this Series"))
    builder.require(is_label, "IndexError", "this Series has no negative labels. To count from its end, use `.iloc`")
    return ""


def _sliced(builder: Builder, key: Value, extent: Operand) -> tuple[Operand, ...]:
    """Return the start, step and length of a slice of one axis."""
    if all(bound.type is NONE for bound in key.items):
        return index(0), index(1), extent
    bounds = [
        bound if bound.type is NONE else Value(PY_INT, (as_index(builder, bound, "a bound of a slice"),))
        for bound in key.items
    ]
    return builder.call(library.sequences.slice_span, Value(PY_INT, (extent,)), *bounds).parts


def only_element(builder: Builder, array: Value) -> Value:
    value = read(builder, array.type, array.parts[0])
    if not array.type.weak:
        return Value(Scalar(value.type.name, False, array.type.zone), value.parts)
    python_type = {"b": PY_BOOL, "f": PY_FLOAT, "c": PY_COMPLEX}.get(value.type.kind, PY_INT)
    return convert(builder, value, Scalar("uint64", True) if value.type.name == "uint64" else python_type)


def locate_element(builder: Builder, array: Value, subscript: Value) -> Value:
    if not isinstance(array.type, Array):
        raise RefusalError(f"expected a captured array, not {array.type}")
    found = locate(builder, array, subscript)
    if found.type.layout.rank:
        raise RefusalError(f"a {array.type} is updated one element at a time, with an integer for each axis")
    return found


def set_element(builder: Builder, found: Value, value: Value) -> None:
    stored = convert_for_store(builder, value, scalar_type(found.type.dtype), any_integer=True)
    write(builder, found.type, found.parts[0], stored)


# Working memory holds values as they are in registers. Each part has a column, so loops over it vectorise.
# In a table of one row each part takes 8 bytes. Only the host, which needs no alignment, has longer ones.


def cells_of_row(builder: Builder, table: Value, row: Value) -> list[tuple[Operand, str]]:
    address, rows, element = table.items
    cells, start = [], 0
    for machine in element.type.value.parts:
        column = builder.offset(address.parts[0], builder.compute("mul", rows.parts[0], index(start)))
        at = builder.offset(
            column, builder.compute("mul", builder.cast(row.parts[0], "int64"), index(size_of(machine)))
        )
        cells.append((at, "uint8" if machine == "bool" else machine))
        start += 8 if rows.known == 1 else size_of(machine)
    return cells


@Intrinsic
def peek(builder: Builder, table: Value, row: Value) -> Value:
    """Read a row of a table: a tuple of an address, a number of rows and a type."""
    element = table.items[2].type.value
    loaded = [builder.emit("load", machine, at, detail=True) for at, machine in cells_of_row(builder, table, row)]
    return Value(element, tuple(map(builder.cast, loaded, element.parts)))


@Intrinsic
def poke(builder: Builder, table: Value, row: Value, value: Value) -> None:
    parts = convert(builder, value, table.items[2].type.value).parts
    for (at, machine), part in zip(cells_of_row(builder, table, row), parts, strict=True):
        builder.append("store", (), (at, builder.cast(part, machine)), True)


@Intrinsic
def advance(builder: Builder, address: Value, nbytes: Value) -> Value:
    return Value(ADDRESS, (builder.offset(address.parts[0], builder.cast(nbytes.parts[0], "int64")),))
