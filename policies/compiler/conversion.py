"""Turns a value into another type: by promotion, by a cast, or on its way into an array."""

import itertools

import numpy as np

from . import bounds, library
from .builder import Builder, compose, constant, index, zero_of
from .constants import literal
from .diagnostics import RefusalError
from .geometry import geometry_of
from .ir import Constant, Operand, Value
from .promotion import HALVES, UNBOUND, can_store
from .time_units import is_calendar, is_generic, ratio
from .types import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    NONE,
    PY_INT,
    PY_UINT,
    UINT64,
    Aliases,
    ClassNames,
    Composite,
    Huge,
    Local,
    Mapping,
    Maybe,
    Member,
    Memory,
    Message,
    Namespace,
    Progression,
    Scalar,
    Static,
    Tuple,
    Type,
    Unchecked,
    checked,
)

_DAYS, _MONTHS = Scalar("datetime64[D]"), Scalar("datetime64[M]")


def assigned(builder: Builder, value: Value, name: str) -> Value:
    """Return a variable's value, raising on the paths that have not assigned it."""
    message = f"cannot access local variable '{name}' where it is not associated with a value"
    if value.type is UNBOUND:
        raise builder.fail("UnboundLocalError", (message,))
    if isinstance(value.type, Maybe) and value.type.unbound:
        builder.require(value.parts[0], "UnboundLocalError", message)
        return value.items[0]
    return value


def present(builder: Builder, value: Value) -> Value:
    """Return a value that is about to be used, raising on the paths where it is None. An IntEnum gives its value."""
    if isinstance(value.type, Maybe):
        builder.require(value.parts[0], "TypeError", f"expected {value.type.items[0]}, but the value is None")
        value = value.items[0]
    return Value(PY_INT, value.parts) if isinstance(value.type, Member) and value.type.is_number else value


def certain(builder: Builder, value: Value) -> Value:
    """Return a number that is about to be used in full, raising if it is a Python integer that has left 64 bits."""
    if isinstance(value.type, Huge):
        raise builder.fail("OverflowError", (f"Python integer {value.type.value} does not fit in 64 bits",))
    if not isinstance(value.type, Unchecked):
        return value
    bits, doubt, negative = value.parts
    message = "a Python integer does not fit in 64 bits. Use a float, a mask, or NumPy's integers, which wrap"
    builder.require(builder.compute("eq", doubt, Constant("uint8", 0)), "OverflowError", message)
    return Value(value.type, (bits, Constant("uint8", 0), negative))


def narrowed(builder: Builder, value: Value) -> Value:
    """Return a value with no `Unchecked` integer in it, raising if one does not fit its dtype."""
    return convert(builder, value, checked(value.type))


def refuse_special(value: Value, *methods: str) -> None:
    """Refuse to treat a named tuple as a plain one where Python would call a method of its class."""
    names = getattr(value.type, "names", None)
    for method in methods:
        if isinstance(names, ClassNames) and f"__{method}__" in names.special:
            raise RefusalError(
                f"this named tuple has its own `__{method}__`, which cannot be called here. Use a function"
            )


def truth(builder: Builder, value: Value) -> Operand:
    match value.type:
        case Unchecked():
            return builder.cast(certain(builder, value).parts[0], "bool")
        case Huge():
            return Constant("bool", True)
        case Scalar():
            first, *others = (builder.cast(part, "bool") for part in value.parts)
            return builder.compute("or", first, *others) if others else first
        case Maybe():
            return builder.compute("and", value.parts[0], truth(builder, value.items[0]))
        case Tuple(record=None):
            refuse_special(value, "bool", "len")
            return Constant("bool", bool(value.type.items))
        case Member():
            return (
                builder.cast(value.parts[0], "bool")
                if value.type.is_number or value.type.is_flag
                else Constant("bool", True)
            )
        case Mapping():
            return Constant("bool", bool(value.type.keys))
        case Local(lists=1 | 2 | 3):
            return builder.cast(geometry_of(value).shape[0], "bool")
        case Progression():
            return builder.compute("ne", value.parts[2], index(0))
        case Static():
            return Constant("bool", bool(value.type.value))
        case Composite() if not isinstance(value.type, Tuple | Namespace | Message):
            return Constant("bool", True)
    raise RefusalError(f"the truth value of this {value.type} is ambiguous. For an array, use `.any()` or `.all()`")


def as_index(builder: Builder, value: Value, role: str) -> Operand:
    """Return an integer as an int64. Past its range it saturates, so that it fails any bounds check."""
    value = present(builder, value)
    if not isinstance(value.type, Scalar) or value.type.kind not in ("iub" if value.type.weak else "iu"):
        raise RefusalError(f"{role} must be an integer, not {value.type}")
    wide = builder.cast(certain(builder, value).parts[0], "int64")
    if value.parts[0].machine != "uint64":
        return wide
    is_past = builder.compute("lt", wide, index(0))
    if isinstance(value.type, Unchecked):
        is_past = builder.compute("xor", is_past, value.parts[2])
    return builder.select(is_past, index(2**63 - 1), wide)


def convert(builder: Builder, value: Value, target: Type) -> Value:
    """Convert as NumPy's casts do. Only a Python number or a time that does not fit raises."""
    if value.type is target:
        return value
    if isinstance(target, Maybe):
        return _to_maybe(builder, value, target)
    if isinstance(value.type, Maybe) and value.type.items[0] is target:
        return Value(target, present(builder, value).parts)
    if isinstance(target, Aliases):
        return Value(target)
    if isinstance(target, Local) and getattr(value.type, "home", None) == target.home:
        first, shape, strides = geometry_of(value)
        return Value(
            target, tuple(itertools.compress((first, *shape, *strides), (each is None for each in target.known)))
        )
    value = present(builder, value)
    if isinstance(value.type, Huge) and isinstance(target, Unchecked):
        return Value(target, (constant("uint64", value.type.value), Constant("uint8", 1), Constant("bool", False)))
    if isinstance(value.type, Huge) and isinstance(target, Scalar) and target.kind in "fc":
        value = literal(float(value.type.value))
    if isinstance(value.type, Scalar) and isinstance(target, Scalar):
        return Value(target, _scalar_parts(builder, value, target))
    if isinstance(value.type, Memory) and isinstance(target, Memory):
        return Value(target, value.parts)
    if isinstance(target, Composite) and type(value.type) is type(target) and len(value.items) == len(target.items):
        pairs = zip(value.items, target.items, strict=True)
        return compose(target, [convert(builder, item, wanted) for item, wanted in pairs])
    raise RefusalError(f"{value.type} cannot be converted to {target}")


def convert_for_store(builder: Builder, value: Value, target: Scalar, *, any_integer: bool = False) -> Value:
    """Convert under the `same_kind` rule.

    With `any_integer`, integers may also change sign or become bools, as in NumPy's `flags[i] = 1`.
    """
    value = present(builder, value)
    if not isinstance(value.type, Scalar):
        raise RefusalError(f"{value.type} cannot be stored in an array of {target}")
    if not can_store(value.type, target) and not (any_integer and value.type.kind in "iu" and target.kind in "bu"):
        raise RefusalError(
            f"{value.type} cannot be stored in an array of {target} under NumPy's same_kind rule. "
            f"Use an array of a wider kind, or convert the value yourself, as with np.{target}(v)"
        )
    return convert(builder, value, target)


def _to_maybe(builder: Builder, value: Value, target: Maybe) -> Value:
    if value.type is (UNBOUND if target.unbound else NONE):
        return zero_of(target)
    flag: Operand = Constant("bool", True)
    if isinstance(value.type, Maybe) and value.type.unbound == target.unbound:
        flag, value = value.parts[0], value.items[0]
    return Value(target, (flag, *convert(builder, value, target.items[0]).parts))


def _scalar_parts(builder: Builder, value: Value, target: Scalar) -> tuple[Operand, ...]:
    source, part, machine = value.type, value.parts[0], target.parts[0]
    if isinstance(target, Unchecked):
        return value.parts if isinstance(source, Unchecked) else _unchecked_parts(builder, part)
    if target.kind == "b":
        return (truth(builder, value),)
    if isinstance(source, Unchecked):
        return _checked_parts(builder, certain(builder, value), target)
    if source.name == target.name:
        return value.parts
    if target.kind in "mM" or source.kind in "mM":
        return _time_parts(builder, value, target)
    if target.kind == "c":
        return builder.cast(part, machine), builder.cast(value.parts[1] if source.kind == "c" else index(0), machine)
    if source.kind == "c":
        raise RefusalError(f"converting {source} to {target} would drop the imaginary part. Use `.real`")
    if target in HALVES:
        return (_to_half(builder, part, target),)
    if source.kind == "f" and target.kind in "iu":
        if source.weak:
            return _scalar_parts(builder, builder.call(library.integers.whole_part, value), target)
        # x86 goes through int32 for the narrow types, and NumPy's results show it.
        through = UINT64 if target is UINT64 else INT64 if target.name in ("int64", "uint32") else Scalar("int32")
        wide = Value(FLOAT32 if source in HALVES else source, value.parts)
        part = builder.call(library.integers.truncate, wide, Value(Static(through))).parts[0]
    elif source.weak and source.kind in "iu" and target.kind in "iu" and (builder.is_exact or not target.weak):
        builder.require(fits(builder, part, target), "OverflowError", _out_of_bounds(part, target))
    return (builder.cast(part, machine),)


def _unchecked_parts(builder: Builder, integer: Operand) -> tuple[Operand, ...]:
    negative: Operand = Constant("bool", False)
    if builder.bounds_of(integer).low < 0:
        negative = builder.compute("lt", integer, constant(integer.machine, 0))
    return builder.cast(integer, "uint64"), Constant("uint8", 0), negative


def _checked_parts(builder: Builder, value: Value, target: Scalar) -> tuple[Operand, ...]:
    bits, _, negative = value.parts
    signed, unsigned = Value(PY_INT, (builder.cast(bits, "int64"),)), Value(PY_UINT, (bits,))
    if target.kind in "fc":
        choices = zip(*(convert(builder, each, target).parts for each in (signed, unsigned)), strict=True)
        return tuple(builder.select(negative, *pair) for pair in choices)
    wrong = negative
    if target.kind != "u":
        wrong = builder.compute("xor", negative, builder.compute("lt", signed.parts[0], index(0)))
    message = f"Python integer out of bounds for {target.name}. Convert it to a type that holds it, such as float"
    builder.require(builder.negate(wrong), "OverflowError", message)
    return convert(builder, unsigned if target.kind == "u" else signed, target).parts


def fits(builder: Builder, part: Operand, target: Scalar) -> Operand:
    own, room = builder.bounds_of(part), bounds.of_machine(target.name)
    inside: Operand = Constant("bool", True)
    if room.low > own.low:
        inside = builder.compute("le", constant(part.machine, room.low), part)
    if room.high < own.high:
        inside = builder.compute("and", inside, builder.compute("le", part, constant(part.machine, room.high)))
    return inside


def _out_of_bounds(part: Operand, target: Scalar) -> str:
    return f"Python integer {f'{part.number} ' if isinstance(part, Constant) else ''}out of bounds for {target.name}"


def _to_half(builder: Builder, part: Operand, target: Scalar) -> Operand:
    if isinstance(part, Constant):
        with np.errstate(over="ignore"):
            return Constant("float32", float(target.dtype.type(float(part.number))))
    if part.machine == "float64":
        single = builder.call(library.halves.narrow_to_odd, Value(FLOAT64, (part,)))
    else:
        single = Value(FLOAT32, (builder.cast(part, "float32"),))
    return builder.call(library.HALVES[target.name].round_to_half, single).parts[0]


def _time_parts(builder: Builder, value: Value, target: Scalar) -> tuple[Operand, ...]:
    source = value.type
    if source.kind in "mM" and target.kind not in "mM":
        return convert(builder, Value(INT64, value.parts), target).parts
    if source.kind not in "mM":
        return convert(builder, Value(BOOL, value.parts) if source.kind == "b" else value, INT64).parts
    ticks, above, below = toward_unit(builder, value, target)
    return ticks.parts if above.known == below.known else builder.call(library.times.rescale, ticks, above, below).parts


def toward_unit(builder: Builder, time: Value, target: Scalar) -> tuple[Value, Value, Value]:
    """Return ticks, and the numerator and denominator of the factor that makes them those of `time` in `target`."""
    source = time.type
    if is_generic(source.dtype):
        source = target
    elif is_generic(target.dtype):
        raise RefusalError(f"{source} cannot be converted to {target}, which has no unit")
    elif is_calendar(source.dtype) != is_calendar(target.dtype):
        if "m" in (source.kind, target.kind):
            raise RefusalError(f"{source} cannot be converted to {target}, because months differ in length")
        before, source, bridge = (
            (_MONTHS, _DAYS, library.times.days_of_months)
            if is_calendar(source.dtype)
            else (_DAYS, _MONTHS, library.times.months_of_days)
        )
        time = builder.call(bridge, Value(INT64, convert(builder, time, before).parts))
    above, below = (1, 1) if source is target else ratio(source.dtype, target.dtype)
    if max(above, below) >= 2**63:
        raise RefusalError(f"{source} cannot be converted to {target}, because their units are too far apart")
    return Value(INT64, time.parts), Value(PY_INT, (index(above),)), Value(PY_INT, (index(below),))
