"""NumPy 2's promotion rules, kept here so that results do not depend on the NumPy that is installed."""

from typing import Any

import numpy as np

from .time_units import is_calendar
from .types import (
    FLOAT16,
    FLOAT32,
    FLOAT64,
    NEVER,
    NONE,
    PY_INT,
    UNCHECKED_INT,
    UNCHECKED_UINT,
    Aliases,
    Array,
    Composite,
    Huge,
    Local,
    Maybe,
    Member,
    Scalar,
    Tuple,
    Type,
    Unbound,
    Unchecked,
    retyped,
    scalar_type,
    scalars,
    trailing_shape,
)

_KIND_RANK = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3, "m": 4, "M": 4}
UNBOUND = Unbound()
NEW_HOME = "?"
"""The home of a small array that has different ones on different paths, until junctions.py names another."""
BFLOAT16 = Scalar("bfloat16")
HALVES = (FLOAT16, BFLOAT16)
"""The 16-bit floats. Each is held in a float32, and rounded after every operation."""


class NoCommonTypeError(TypeError):
    def __init__(self, left: Type, right: Type) -> None:
        super().__init__(f"{left} and {right} have no common type")


def promote(left: Scalar, right: Scalar) -> Scalar:
    if left is right:
        return left
    if left.weak and right.weak:
        if {left.kind, right.kind} == {"i", "u"}:
            return UNCHECKED_UINT
        return max(left, right, key=lambda scalar: (_KIND_RANK[scalar.kind], isinstance(scalar, Unchecked)))
    if left.weak or right.weak:
        weak, firm = (left, right) if left.weak else (right, left)
        if firm.kind in "mM" and weak.kind in "fc":
            raise NoCommonTypeError(left, right)
        if _KIND_RANK[weak.kind] <= _KIND_RANK[firm.kind]:
            return firm
        if weak.kind == "c" and firm in (*HALVES, FLOAT32):
            return Scalar("complex64")
        return Scalar(weak.name)
    if BFLOAT16 in (left, right):  # Releases of `ml_dtypes` differ in what they promote.
        other = right if left is BFLOAT16 else left
        as_float16 = FLOAT32 if other is FLOAT16 else promote(FLOAT16, other)
        return BFLOAT16 if as_float16 is FLOAT16 else as_float16
    zones = {left.zone, right.zone} - {""}
    if {left.kind, right.kind} == {"m", "M"} or len(zones) > 1:
        raise NoCommonTypeError(left, right)
    try:
        # Between two dtypes every NumPy agrees; only its treatment of Python numbers changed.
        common = np.promote_types(left.dtype, right.dtype)
    except TypeError:
        raise NoCommonTypeError(left, right) from None
    if common.kind == "M" and not is_calendar(common) and any(is_calendar(each.dtype) for each in (left, right)):
        common = np.promote_types(common, "M8[D]")  # NumPy would cut a month to the start of its week.
    return Scalar(common.name, False, *zones)


def refuse_mixed_zones(left: Type, right: Type | None, name: str) -> None:
    """Raise if only one of the elements and the argument `name` has a time zone, and the other is known to lack one."""
    for own, given in zip(scalars(left), scalars(right or NONE), strict=False):
        if own.zone and given.zone and own.zone != given.zone and own.kind == given.kind:
            raise TypeError(f"The elements are {own}, but `{name}` is {given}. Give both a time zone, or neither.")


def smallest_float(scalar: Scalar) -> Scalar:
    """Return the type in which a ufunc such as `np.sqrt` works on `scalar`."""
    if scalar.kind not in "biu":
        return scalar
    return Scalar("float64", True) if scalar.weak else {1: FLOAT16, 2: FLOAT32}.get(scalar.dtype.itemsize, FLOAT64)


def can_store(value: Scalar, target: Scalar) -> bool:
    """NumPy's `same_kind` rule."""
    if value.weak:
        if target.kind in "mM":
            return target.kind == "m" and value.kind in "biu"
        return _KIND_RANK[value.kind] <= _KIND_RANK[target.kind]
    given, wanted = (FLOAT16 if each in HALVES else each for each in (value, target))
    return bool(np.can_cast(given.dtype, wanted.dtype, "same_kind"))


def join(left: Type, right: Type) -> Type:
    """Return the type of a variable that is `left` on one path and `right` on another."""
    if left is right or right is NEVER:
        return left
    if left is NEVER:
        return right
    if isinstance(left, Scalar) and isinstance(right, Scalar):
        return promote(left, right)
    for huge, other in ((left, right), (right, left)):
        if isinstance(huge, Huge) and (isinstance(other, Huge) or (isinstance(other, Scalar) and other.weak)):
            return join(UNCHECKED_INT, other)
    for absent, unbound in ((UNBOUND, True), (NONE, False)):
        present = [_without(side, absent, unbound) for side in (left, right)]
        if present != [left, right]:
            return Maybe((join(*present),), unbound)
    if any(isinstance(each, Member) and each.is_number for each in (left, right)):
        return join(*(PY_INT if isinstance(each, Member) and each.is_number else each for each in (left, right)))
    if isinstance(left, Aliases) and isinstance(right, Aliases):
        return Aliases(left.twins | right.twins, left.stale | right.stale)
    if isinstance(left, Array) and isinstance(right, Array) and left.fields[3:-1] == right.fields[3:-1]:
        if (left.dtype, left.layout.rank) == (right.dtype, right.layout.rank):
            layout = left.layout._replace(aligned=left.layout.aligned and right.layout.aligned)
            known = _agreed(left.known, right.known)
            return left.placed(layout, tuple(sorted({*left.slots, *right.slots}))).knowing(known)
    elif isinstance(left, Local) or isinstance(right, Local):
        if (common := _join_arrays(_as_local(left, right), _as_local(right, left))) is not None:
            return common
    elif isinstance(left, Composite) and isinstance(right, Composite) and len(left.items) == len(right.items):
        if isinstance(left, Tuple) and isinstance(right, Tuple):
            if left.names is None or right.names is None or tuple(right.names) == tuple(left.names):
                return retyped(left if left.names else right, tuple(map(join, left.items, right.items)))
        elif type(left) is type(right) and left.fields[1:] == right.fields[1:]:
            return left.with_items(tuple(map(join, left.items, right.items)))
    raise NoCommonTypeError(left, right)


def _agreed(left: tuple[int | None, ...], right: tuple[int | None, ...]) -> tuple[int | None, ...]:
    return tuple(one if one == other else None for one, other in zip(left, right, strict=False))


def _as_local(kind: Type, partner: Any) -> Local | None:
    """Return what a value would be if it were copied. An integer may be the 0 that a sum of arrays starts from."""
    if isinstance(kind, Array) and (rank := kind.layout.rank):
        element, shape = Scalar(scalar_type(kind.dtype).name, kind.weak, kind.zone), kind.known[:rank] or (None,) * rank
        return Local(NEW_HOME, element, (None, *shape, *shape), rank * kind.weak)
    if shape := trailing_shape(kind):
        return Local(NEW_HOME, next(scalars(kind)), (None, *shape, *shape))
    if isinstance(kind, Scalar) and kind.weak and not partner.lists:
        return Local(NEW_HOME, kind, partner.known)
    return kind if isinstance(kind, Local) else None


def _join_arrays(left: Local | None, right: Local | None) -> Local | None:
    if left is None or right is None or (left.rank, left.lists) != (right.rank, right.lists):
        return None
    element = join(left.element, right.element)
    if left.home == right.home != NEW_HOME:
        return Local(left.home, element, _agreed(left.known, right.known), left.lists)
    extents = [{*pair} - {None} for pair in zip(left.shape, right.shape, strict=True)]
    shape = [min(each, default=None) for each in extents]  # type: ignore[type-var]
    is_one_shape = all(len(each) < 2 for each in extents)
    return Local(NEW_HOME, element, (None, *shape, *[None] * left.rank), left.lists) if is_one_shape else None


def _without(candidate: Type, absent: Type, unbound: bool) -> Type:
    if candidate is absent:
        return NEVER
    return candidate.items[0] if isinstance(candidate, Maybe) and candidate.unbound == unbound else candidate
