"""Operations on datetime64 and timedelta64. Operands are brought to their common unit, and worked on as ticks."""

import functools

from . import library, time_units
from .builder import Builder, index
from .conversion import convert, toward_unit
from .diagnostics import RefusalError
from .ir import Value
from .promotion import promote
from .types import FLOAT64, INT64, Scalar

_COMPARISONS = ("equal", "not_equal", "less", "less_equal")
_OPERANDS = {
    "add": ("mm", "mM", "Mm", "mi", "im", "Mi", "iM"),
    "subtract": ("mm", "MM", "Mm", "mi", "im", "Mi"),
    **dict.fromkeys(("divide", "floor_divide", "remainder"), ("mm",)),
    **dict.fromkeys(("negative", "absolute"), ("m",)),
    **dict.fromkeys(("isnat", "isnan", "isfinite"), ("m", "M")),
    **dict.fromkeys((*_COMPARISONS, "minimum", "maximum", "fmin", "fmax"), ("mm", "MM", "mi", "im")),
}


def apply(builder: Builder, name: str, values: list[Value]) -> Value | None:
    """Apply `np.<name>` to operands among which is a time. Return None if it is not defined for them."""
    kinds = "".join(value.type.kind if value.type.kind in "mMfc" else "i" for value in values)
    if name == "multiply" and kinds in ("im", "fm"):
        return apply(builder, name, values[::-1])
    if kinds in ("mi", "mf") and name in ("multiply", "divide", "floor_divide"):
        scale = library.times.scale_up if name == "multiply" else library.times.scale_down
        factor = convert(builder, values[1], INT64 if kinds == "mi" else FLOAT64)
        return Value(values[0].type, builder.call(scale, Value(INT64, values[0].parts), factor).parts)
    if kinds not in _OPERANDS.get(name, ()):
        return None
    times = [value.type for value in values if value.type.kind in "mM"]
    zones = {each.zone for each in times if each.kind == "M"} - {""}
    if len(zones) > 1:
        raise RefusalError(
            "a time that has a time zone cannot be compared or combined with one that has none. "
            "Give both a zone, as with `tz_localize` or `tzinfo=`"
        )
    # A date in months is also a date in days, but a span of months is no span of days.
    as_kind = "m" if any(each.kind == "m" and time_units.is_calendar(each.dtype) for each in times) else "M"
    unit = functools.reduce(promote, (_as_kind(each, as_kind) for each in times))
    targets = [_as_kind(unit, "M" if value.type.kind == "M" else "m") for value in values]
    units_differ = len({_as_kind(each, "m") for each in times}) > 1
    if name in _COMPARISONS and units_differ:
        scaled = [part for pair in zip(values, targets, strict=True) for part in _with_factor(builder, *pair)]
        ticks = builder.call(library.times.comparable, *scaled).items
    else:
        ticks = [Value(INT64, convert(builder, *pair).parts) for pair in zip(values, targets, strict=True)]
    # NumPy's own times of one unit wrap, as its integers do.
    if name in ("add", "subtract") and (units_differ or any(each.zone for each in times)):
        builder.call(library.times.require_room, *ticks, Value(INT64, (index(1 if name == "add" else -1),)))
    result = builder.call(getattr(library.times, "isnat" if name == "isnan" else name), *ticks)
    if result.type is not INT64 or name == "floor_divide":
        return result
    if "M" in kinds and (name, kinds) != ("subtract", "MM"):
        return Value(Scalar(_as_kind(unit, "M").name, False, *zones), result.parts)
    return Value(_as_kind(unit, "m"), result.parts)


def _with_factor(builder: Builder, value: Value, target: Scalar) -> tuple[Value, Value]:
    """Return a time's ticks, and what they must be multiplied by to be those of a unit that is no coarser."""
    ticks, factor, _ = toward_unit(builder, value, target)
    return ticks, factor


def _as_kind(time: Scalar, kind: str) -> Scalar:
    return Scalar({"m": "timedelta64", "M": "datetime64"}[kind] + time.name.partition("64")[2])
