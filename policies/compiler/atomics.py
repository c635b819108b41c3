"""Atomic updates of a captured array's element: one instruction where every device has it, else a loop."""

import numpy as np

from . import atomic_loops as loops
from . import memory_access
from .builder import Builder, index
from .conversion import convert_for_store, present
from .diagnostics import RefusalError
from .ir import Value, size_of
from .types import NONE, Builtin, Instance, Scalar, Static, scalar_type

_COMBINERS = {"add": Builtin("np.add"), "min": Builtin("np.minimum"), "max": Builtin("np.maximum")}


def update(builder: Builder, operation: str, array: Value, subscript: Value, *values: Value, fetch: bool) -> Value:
    """Emit "add", "min", "max", "exchange" or "compare_exchange". With `fetch`, return the old value."""
    array = present(builder, array)
    if isinstance(array.type, Instance):
        raise RefusalError(
            "an atomic needs a captured array that is in one place, not a view or a distributed array. "
            "Use histogram, reduce or scatter, or update a plain array under a plain policy"
        )
    element = memory_access.locate_element(builder, array, subscript)
    dtype, pointer = element.type.dtype, element.parts[0]
    scalar = scalar_type(dtype)
    # Checked as it runs, because a host kernel serves aligned and misaligned arrays alike.
    excess = builder.compute("and", builder.cast(pointer, "int64"), index(dtype.alignment - 1))
    aligned = builder.compute("eq", excess, index(0))
    builder.require(aligned, "ValueError", "an atomic operation needs an aligned array. Pass a copy of this one")
    operands = [
        convert_for_store(builder, value, _operand_type(scalar, operation), any_integer=True) for value in values
    ]
    builder.routine.reads.update(element.type.slots)
    builder.note_written(element.type.slots)
    if scalar.kind == "c":
        if fetch or operation != "add" or not dtype.isnative:
            raise RefusalError(f"the only atomic operation on {scalar} is `add`, in native byte order")
        for position, part in enumerate(operands[0].parts):
            at = builder.offset(pointer, index(position * size_of(part.machine)))
            builder.emit("atomic", part.machine, at, part, detail="add")
        return Value(NONE)
    if _has_instruction(dtype, operation):
        parts = [operand.parts[0] for operand in operands]
        old = Value(scalar, (builder.emit("atomic", scalar.name, pointer, *parts, detail=operation),))
    elif operation in _COMBINERS:
        settles = Value(Static(operation != "add"))
        old = builder.call(loops.combine, element, Value(_COMBINERS[operation]), *operands, settles)
    else:
        old = builder.call(getattr(loops, operation), element, *operands)
    return old if fetch else Value(NONE)


def _operand_type(element: Scalar, operation: str) -> Scalar:
    """What is added to a date is a span of time."""
    is_shift = element.kind == "M" and operation == "add"
    return Scalar(element.name.replace("datetime", "timedelta")) if is_shift else element


def _has_instruction(dtype: np.dtype[np.generic], operation: str) -> bool:
    return dtype.isnative and dtype.itemsize >= 4 and dtype.kind in ("iuf" if operation == "add" else "iu")
