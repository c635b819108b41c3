"""An operator together with the types that it works in. API rules for the accumulator are applied here."""

import operator
from typing import Any, NamedTuple

import numpy as np

from ..compiler import conversion, machine, symmetry, time_units
from ..compiler.builder import Builder, Intrinsic
from ..compiler.cache import cached
from ..compiler.constants import number_of
from ..compiler.ir import Value
from ..compiler.program import Program
from ..compiler.promotion import HALVES, NoCommonTypeError, can_store, promote, refuse_mixed_zones
from ..compiler.types import (
    FLOAT32,
    FLOAT64,
    INT64,
    NEVER,
    PY_INT,
    UINT64,
    Builtin,
    Instance,
    Maybe,
    Node,
    Scalar,
    Static,
    Tuple,
    Type,
    is_element,
    is_storable,
    map_scalars,
    retyped,
    scalars,
    strong,
    trailing_shape,
)
from ..support.caches import remembered
from ..support.errors import CompileError
from ..support.script import NotKnownError, Operation
from ..support.sizes import apply, computed, is_late, surely
from . import analysis
from .capture import Captured
from .row_nodes import TOO_LONG
from .slots import specialise

_AS_UFUNC = {"operator.add": "np.add", "operator.iadd": "np.add", "operator.mul": "np.multiply"}
_AS_UFUNC |= {"operator.imul": "np.multiply", "min": "np.minimum", "max": "np.maximum"}
_OF_WHOLE_ARRAYS = ("operator.matmul", "operator.imatmul", "np.matmul", "np.dot", "np.cross")
_IDENTITIES = {"np.add": 0, "np.multiply": 1}
# Which of two zeros or NaNs wins depends on the order, so these do not look symmetric in their IR.
_COMMUTING = ("np.minimum", "np.maximum", "np.fmin", "np.fmax")
_WIDER = {FLOAT32: FLOAT64, Scalar("complex64"): Scalar("complex128")}


@Intrinsic
def convert(builder: Builder, value: Value, target: Value) -> Value:
    return conversion.convert(builder, value, target.type.value)


class Fieldwise(Node):
    """A built-in operator, which works on tuples field by field."""

    op: Any

    def __call__(self, left: Any, right: Any) -> Any:
        return machine.fieldwise(self.op, left, right)


class Fold(Node):
    """Short runs are combined in `accumulator`, and their totals chained in `carry`.

    The two differ only for float32 sums, whose error would otherwise grow with the length.
    """

    op: Any
    accumulator: Any
    carry: Any
    commutes: Any

    def combine(self, left: Any, right: Any) -> Any:
        return convert(self.op(left, right), self.accumulator)

    def chain(self, left: Any, right: Any) -> Any:
        if self.carry == self.accumulator:
            return self.combine(left, right)
        return machine.fieldwise(np.add, left, right)

    def widen(self, value: Any) -> Any:
        return convert(value, self.carry)

    def narrow(self, value: Any) -> Any:
        return convert(value, self.accumulator)


class FoldTypes(NamedTuple):
    fold: Instance
    accumulator: Type
    carry: Type
    result: Type
    identity: int | None
    """Of the built-in add or multiply."""

    @property
    def commutes(self) -> bool:
        return bool(self.fold.field("commutes").value)


def as_operator(op: Type) -> Type:
    if isinstance(op, Builtin) and op.name not in _OF_WHOLE_ARRAYS:
        return Fieldwise.of(Builtin(_AS_UFUNC.get(op.name, op.name)))
    return op


@remembered
def fold_types(
    op: Type, element: Type, init: Type | None, dtype: Type | None, out: Type | None, widens: bool
) -> FoldTypes:
    """Work out a fold's types. `widens` says whether the policy may carry more precision than was asked for."""
    if isinstance(element, Maybe):
        element = element.items[0]
    if element is NEVER:
        element = dtype or out or INT64
    if not is_element(element):
        if is_storable(element):
            raise CompileError(f"{TOO_LONG}.")
        raise TypeError(f"Only numbers and tuples of numbers can be combined, but the elements are {element}.")
    refuse_mixed_zones(element, init, "init")
    element = strong(element)
    builtin = _AS_UFUNC.get(op.name, op.name) if isinstance(op, Builtin) else None
    op = as_operator(op)
    if dtype is not None:
        result = _by_field(element, dtype, "`dtype`", lambda _, chosen: chosen)
        if init is not None:
            _by_field(result, init, "`init`", _require_fit)
    else:
        result = _promoted(op, element, init, out, builtin in _IDENTITIES)
    accumulator = map_scalars(result, lambda each: FLOAT32 if each in HALVES and builtin in _IDENTITIES else each)
    commutes, adds = _classify(op, accumulator)
    carry = map_scalars(accumulator, lambda each: _WIDER.get(each, each)) if adds and widens else accumulator
    fold = Fold.of(op, Static(accumulator), Static(carry), Static(commutes or builtin in _COMMUTING))
    return FoldTypes(fold, accumulator, carry, result, _IDENTITIES.get(builtin or ""))


def _promoted(op: Type, element: Type, init: Type | None, out: Type | None, is_sum: bool) -> Type:
    def promoted(own: Scalar, other: Scalar) -> Scalar:
        common = promote(own, other)
        if common.kind == "f" and own.kind in "iu" and other.kind in "iu":
            return UINT64 if own is UINT64 and UINT64 in scalars(element) else INT64
        return Scalar(common.name)

    def widened(own: Scalar, target: Scalar | None = None) -> Scalar:
        if own.kind not in "biu":
            return own
        return target if target and target.kind in "iu" else UINT64 if own.kind == "u" else INT64

    found = element
    if is_sum:
        found = map_scalars(found, widened) if out is None else _by_field(found, out, "`out`", widened)
    for other, name in ((init, "`init`"), (out, "`out`")):
        if other is not None:
            found = _by_field(found, other, name, promoted)
    while not is_sum and (returned := analysis.result_of(analysis.call, op, found, found)) is not NEVER:
        returned = returned.items[0] if isinstance(returned, Maybe) else returned
        if not is_element(returned) or isinstance(returned, Scalar) != isinstance(found, Scalar):
            raise TypeError(f"`op` must return a value like its arguments, which are {found}, but returns {returned}.")
        before, found = found, _by_field(found, returned, "what `op` returns", promoted)
        if found is before:
            break
    return found


def _by_field(own: Type, other: Type, name: str, merge: Any) -> Any:
    """Merge two types scalar by scalar. A lone scalar in `other` stands for every field."""
    if isinstance(own, Scalar) and isinstance(other, Scalar):
        try:
            return merge(own, other)
        except NoCommonTypeError:
            pass
    elif isinstance(own, Tuple) and isinstance(other, Scalar):
        return retyped(own, tuple(_by_field(item, other, name, merge) for item in own.items))
    elif isinstance(own, Tuple) and isinstance(other, Tuple) and len(own.items) == len(other.items):
        items = tuple(_by_field(*pair, name, merge) for pair in zip(own.items, other.items, strict=True))
        return retyped(own, items) if own.names or not other.names else Tuple(items, other.names)
    raise TypeError(f"The elements are {own}, but {name} is {other}, and the two have no common type.")


def _require_fit(chosen: Scalar, init: Scalar) -> Scalar:
    if not can_store(init, chosen) and not (init.kind in "iu" and chosen.kind in "biu"):
        raise TypeError(f"`init` is {init}, which `dtype` {chosen} cannot hold. Convert it, or choose a wider dtype.")
    return chosen


def _combine(fold: Any, left: Any, right: Any) -> Any:
    return fold.combine(left, right)


def _classify(op: Type, accumulator: Type) -> tuple[bool, bool]:
    if op is Fieldwise.of(Builtin("np.add")):
        return True, True

    def build() -> tuple[bool, bool]:
        fold = specialise(Fold.of(op, *[Static(accumulator)] * 2, Static(False)), {})
        return symmetry.classify(Program().entry(_combine, fold, accumulator, accumulator), len(accumulator.parts))

    return cached(("symmetry", op, accumulator), build)


def encode(value: Captured, accumulator: Type) -> list[Any]:
    """Return the machine parts of a captured element, converted to the accumulator's type."""
    leaves = iter(value.leaves)

    def visit(given: Any, wanted: Type) -> list[Any]:
        if isinstance(given, Tuple) and isinstance(wanted, Tuple):
            return [part for pair in zip(given.items, wanted.items, strict=True) for part in visit(*pair)]
        parts = [next(leaves) for _ in given.parts]
        return [part for field in scalars(wanted) for part in _converted_parts(parts, given, field)]

    return visit(value.type, accumulator)


def _converted_parts(parts: list[Any], given: Scalar, wanted: Scalar) -> list[Any]:
    if strong(given) is wanted:
        return parts
    if given is PY_INT and wanted.kind in "iu":
        limits = np.iinfo(wanted.dtype)
        if surely((parts[0] >= limits.min) & (parts[0] <= limits.max)):
            return parts
    if not any(map(is_late, parts)):
        converted = computed(_convert_parts, given, wanted, *parts)
        return [computed(operator.getitem, converted, k) for k in range(len(wanted.parts))]
    if given.kind == wanted.kind == "c":
        return [apply(CONVERSION, part, Scalar(given.parts[0]), Scalar(wanted.parts[0])) for part in parts]
    if given.kind not in "biuf" or wanted.kind not in "biufc" or (given is PY_INT and wanted.kind in "iu"):
        raise NotKnownError
    real = apply(CONVERSION, parts[0], strong(given), Scalar(wanted.parts[0]) if wanted.kind == "c" else wanted)
    return [real, 0.0] if wanted.kind == "c" else [real]


def _convert_parts(given: Scalar, wanted: Scalar, *parts: Any) -> tuple[Any, ...]:
    return _converted(decode(given, iter(parts)), given, wanted)


CONVERSION = Operation(lambda part, given, wanted: _convert_parts(given, wanted, part)[0])
"""Of a real number that a kernel has found, as `astype` does."""


def _converted(number: Any, given: Scalar, wanted: Scalar) -> tuple[Any, ...]:
    if given.kind in "iu" and wanted.kind in "iu" and given.weak:
        bounds = np.iinfo(wanted.dtype)
        if not bounds.min <= int(number) <= bounds.max:
            raise OverflowError(f"Python integer {number} out of bounds for {wanted}. Use a wider type.")
    with np.errstate(over="ignore"):
        converted = number_of(time_units.converted(np.asarray(number), wanted.dtype)[()])
    assert converted is not None
    return converted[1]


def decode(element: Type, parts: Any) -> Any:
    """Return a NumPy scalar, or a tuple of them, from an iterator over machine parts."""
    if isinstance(element, Tuple):
        fields = tuple(decode(item, parts) for item in element.items)
        if element.record is None or not element.names:
            return np.array(fields) if trailing_shape(element) else fields
        record = np.zeros((), element.record.newbyteorder("|"))
        for name, field in zip(element.names, fields, strict=True):
            record[name] = _as_lists(field) if element.record[name].shape else field
        return record[()]
    assert isinstance(element, Scalar)
    if element.kind in "mM":
        return np.int64(next(parts)).view(element.dtype)
    if element.kind in "biu" or element.dtype == np.float64:
        return element.dtype.type(next(parts))
    with np.errstate(over="ignore"):
        return element.dtype.type(complex(next(parts), next(parts)) if element.kind == "c" else next(parts))


def _as_lists(items: Any) -> Any:
    """Where it expects records, NumPy takes any tuple for one."""
    return list(map(_as_lists, items)) if isinstance(items, tuple) else items


def spread_over(value: Captured, element: Type, name: str) -> Captured:
    """Return a value in the type of an array's elements, under the rules of a store. A number fills every field."""

    def stored(own: Scalar, given: Scalar) -> Scalar:
        if not can_store(given, own):
            raise TypeError(
                f"`{name}` is {given}, which NumPy's same_kind rule keeps out of an array of {own}. Convert it."
            )
        return own

    _by_field(element, value.type, f"`{name}`", stored)
    return Captured(element, encode(value, element))
