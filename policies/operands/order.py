"""The order of a sort or search: `key=`, `comp=` and `reverse=`, over NumPy's default."""

from typing import Any

import numpy as np

from ..compiler import machine, objects
from ..compiler.builder import Builder, Intrinsic, tuple_of
from ..compiler.conversion import convert, present
from ..compiler.diagnostics import RefusalError
from ..compiler.ir import Constant, Operand, Value
from ..compiler.library import halves
from ..compiler.types import NONE, Builtin, Function, Instance, Node, Scalar, Static, Tuple, Type, scalars
from .capture import Captured, capture_function
from .closures import node

MOST_RADIX_BITS = 64
_DESCENDS: dict[str | bytes, bool] = {"operator.lt": False, "np.less": False, "operator.gt": True, "np.greater": True}
_DESCENDS |= {plain.__code__.co_code: False for plain in (lambda a, b: a < b, lambda a, b: b > a)}
_DESCENDS |= {plain.__code__.co_code: True for plain in (lambda a, b: a > b, lambda a, b: b < a)}
"""Plain comparisons, by name or by bytecode."""


def _in_order_of_weight(builder: Builder, key: Value) -> list[Value]:
    """Return a key's real scalars, the one that counts most first."""
    key = present(builder, key)
    if isinstance(key.type, Tuple):
        return [scalar for item in key.items for scalar in _in_order_of_weight(builder, item)]
    if not isinstance(key.type, Scalar):
        raise RefusalError(f"a sort key must be a number or a tuple of numbers, not {key.type}")
    if key.type.kind != "c":
        return [key]
    parts = [objects.attribute(builder, key, name) for name in ("real", "imag")]
    return [*(builder.call(Value(Builtin("np.isnan")), part) for part in parts), *parts]


@machine.exact
def _scalar_precedes(a: Any, b: Any) -> Any:
    return (a < b) | ((b != b) & (a == a))


@Intrinsic
def precedes(builder: Builder, left: Value, right: Value) -> Value:
    """`np.sort`'s order: NaN and NaT last, zeros equal, tuples by field."""
    if isinstance(left.type, Scalar) and isinstance(right.type, Scalar) and "c" in (left.type.kind, right.type.kind):
        left, right = (convert(builder, side, Scalar("complex128")) for side in (left, right))
    lefts, rights = _in_order_of_weight(builder, left), _in_order_of_weight(builder, right)
    if len(lefts) != len(rights):
        raise RefusalError(f"{left.type} cannot be ordered against {right.type}")
    outcome: Operand = Constant("bool", False)
    for a, b in reversed(list(zip(lefts, rights, strict=True))):
        if outcome != Constant("bool", False):
            outcome = builder.compute("and", outcome, builder.negate(builder.call(_scalar_precedes, b, a).parts[0]))
        outcome = builder.compute("or", builder.call(_scalar_precedes, a, b).parts[0], outcome)
    return objects.python_bool(outcome)


@Intrinsic
def scalars_of(builder: Builder, key: Value) -> Value:
    firm = [Value(Scalar(each.type.name), each.parts) for each in _in_order_of_weight(builder, key)]
    return tuple_of(firm)


@Intrinsic
def is_unordered(builder: Builder, key: Value) -> Value:
    """Whether a key is a lone NaN or NaT."""
    if not isinstance(key.type, Scalar):
        return objects.python_bool(Constant("bool", False))
    return objects.python_bool(objects.operate(builder, "ne", key, key).parts[0])


def scalar_bits(key: Any) -> Any:
    """Return an unsigned number of the key's width whose order is the key's."""
    kind, width = key.dtype.kind, 8 * key.dtype.itemsize
    sign = np.uint64(1) << (width - 1)
    everything = sign | (sign - 1)
    if kind == "f":
        if width == 16:
            bits = np.uint64(halves.bits_of(key))
        else:
            bits = np.uint64(machine.bitcast(key, np.uint32 if width == 32 else np.uint64))
        ordered = machine.select(key < 0, bits ^ everything, bits | sign)
        return machine.select(key != key, everything, ordered)
    if kind == "m" or kind == "M":
        return np.uint64(np.int64(key) - 1) ^ sign
    return (np.uint64(key) ^ sign) & everything if kind == "i" else np.uint64(key)


def _packed_bits(keys: Any) -> Any:
    last = scalar_bits(keys[-1])
    return last if len(keys) == 1 else _packed_bits(keys[:-1]) << (8 * keys[-1].dtype.itemsize) | last


class Order(Node):
    key: Any
    comp: Any
    reverse: Any

    def key_of(self, element: Any) -> Any:
        return element if self.key is None else self.key(element)

    def key_before(self, left: Any, right: Any) -> bool:
        if self.reverse:
            left, right = right, left
        return precedes(left, right) if self.comp is None else bool(self.comp(left, right))

    def before(self, left: Any, right: Any) -> bool:
        return self.key_before(self.key_of(left), self.key_of(right))

    def bits(self, element: Any) -> Any:
        """For a radix sort: a uint64 whose low bytes are in this order."""
        bits = _packed_bits(scalars_of(self.key_of(element)))
        return ~bits if self.reverse else bits


class OrderOfField(Order):
    """Orders tuples by their first field. `key` is that field's order, and `comp` only says whether it has one."""

    def key_of(self, element: Any) -> Any:
        return self.key.key_of(element[0])

    def key_before(self, left: Any, right: Any) -> bool:
        return self.key.key_before(left, right)

    def bits(self, element: Any) -> Any:
        return self.key.bits(element[0])


def make_order(key: Any = None, comp: Any = None, reverse: bool = False) -> Captured:
    functions = [NONE if f is None else capture_function(f, name) for f, name in ((key, "key"), (comp, "comp"))]
    return node(Order, *functions, Static(bool(reverse)))


def sorting_order(key: Any = None, comp: Any = None, reverse: bool = False) -> Captured:
    """As `make_order`, but a plain `<` or `>` becomes the default order, which can be sorted by radix.

    The two differ only on NaNs, where `<` is no consistent order.
    """
    kind = None if comp is None else capture_function(comp, "comp").type
    descends = None
    if isinstance(kind, Builtin):
        descends = _DESCENDS.get(kind.name)
    elif isinstance(kind, Function) and len(kind.code.parameters) == kind.code.latest.co_argcount == 2:
        descends = _DESCENDS.get(kind.code.latest.co_code)
    return make_order(key, comp, reverse) if descends is None else make_order(key, None, bool(reverse) != descends)


def by_first_field(order: Captured) -> Captured:
    return node(OrderOfField, order, Static(True) if has_comparison(order) else NONE, Static(False))


def has_comparison(order: Captured) -> bool:
    assert isinstance(order.type, Instance)
    return order.type.field("comp") is not NONE


def key_of(order: Any, element: Any) -> Any:
    return order.key_of(element)


def comes_before(order: Any, left: Any, right: Any) -> bool:
    return order.before(left, right)


def radix_bytes(key: Type) -> int | None:
    """Return the width of a key's bits, or None if they are too many to sort by."""
    fields = list(scalars(key))
    width = sum(each.dtype.itemsize for each in fields)
    return None if not fields or 8 * width > MOST_RADIX_BITS or any(each.kind == "c" for each in fields) else width


def inconsistent() -> None:
    raise ValueError(
        "The order is inconsistent: an input that must be sorted is not, or `comp` is not a strict "
        "'comes before'. It must be false for equal elements, and transitive."
    )


def lower_bound(data: Any, low: int, high: int, order: Any, key: Any) -> int:
    """Return the first position from `low` to `high` whose element's key does not come before `key`."""
    while low < high:
        middle = (low + high) >> 1
        is_before = order.key_before(order.key_of(data.load(middle)), key)
        low, high = machine.select(is_before, (middle + 1, high), (low, middle))
    return low


def upper_bound(data: Any, low: int, high: int, order: Any, key: Any) -> int:
    """Return the first position from `low` to `high` whose element's key comes after `key`."""
    while low < high:
        middle = (low + high) >> 1
        is_after = order.key_before(key, order.key_of(data.load(middle)))
        low, high = machine.select(is_after, (low, middle), (middle + 1, high))
    return low
