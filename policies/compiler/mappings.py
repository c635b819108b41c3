"""Dicts. Their keys are constants, so a dict is only its values. One that a function makes has its numbers in boxes."""

from collections.abc import Callable, Iterable

from . import library, lists
from .builder import Builder, compose, tuple_of
from .constants import ABSENT, literal
from .conversion import present
from .diagnostics import RefusalError
from .ir import Constant, Operand, Value
from .types import Builtin, Mapping, Member, Scalar, Static, Tuple

_GROWTH = "a dict cannot gain a key in a kernel. Give it all its keys when it is made"


def _is_constant(key: Value) -> bool:
    if isinstance(key.type, Tuple):
        return all(map(_is_constant, key.items))
    return isinstance(key.type, Static | Scalar | Member) and all(isinstance(part, Constant) for part in key.parts)


def _equal(builder: Builder, one: Value, other: Value) -> Operand:
    if isinstance(one.type, Tuple) != isinstance(other.type, Tuple):
        return Constant("bool", False)
    return builder.call(Value(Builtin("operator.eq")), one, other).parts[0]


def make(builder: Builder, pairs: Iterable[tuple[Value, Value]]) -> Value:
    found: dict[Value, Value] = {}
    for key, value in pairs:
        if not _is_constant(key):
            raise RefusalError("the keys of a dict must be constants. To look up by a number, use an array")
        found[next((each for each in found if _equal(builder, each, key) == Constant("bool", True)), key)] = value
    return compose(Mapping((), tuple(found)), [lists.boxed(builder, each) for each in found.values()])


def pairs_of(builder: Builder, mapping: Value) -> list[tuple[Value, Value]]:
    if not isinstance((mapping := present(builder, mapping)).type, Mapping):
        raise RefusalError(f"expected a dict, not {mapping.type}")
    return [(key, lists.unboxed(builder, each)) for key, each in zip(mapping.type.keys, mapping.items, strict=True)]


def updated(builder: Builder, mapping: Value, more: Value, are_keywords: bool) -> Value:
    old, new = pairs_of(builder, mapping), pairs_of(builder, more)
    if are_keywords and (repeated := set(dict(old)) & set(dict(new))):
        raise RefusalError(f"the keyword `{min(key.type.value for key in repeated)}` is given twice")
    return make(builder, old + new)


def as_keywords(builder: Builder, mapping: Value) -> dict[str, Value]:
    pairs = pairs_of(builder, mapping)
    if not all(isinstance(getattr(key.type, "value", None), str) for key, _ in pairs):
        raise RefusalError("the keys of a dict that is unpacked with `**` must be strings")
    return {key.type.value: value for key, value in pairs}


def _matches(builder: Builder, mapping: Value, key: Value) -> list[tuple[Operand, Value]]:
    """Return the values that the key may stand for, each with whether it does."""
    found = [(_equal(builder, each, key), item) for each, item in zip(mapping.type.keys, mapping.items, strict=True)]
    return [pair for pair in found if pair[0] != Constant("bool", False)]


def contains(builder: Builder, mapping: Value, key: Value) -> Operand:
    return builder.any_of(dict(_matches(builder, mapping, key)))


def _choose(builder: Builder, condition: Operand, chosen: Value, otherwise: Value) -> Value:
    return builder.call(library.sequences.choose, Value(Scalar("bool"), (condition,)), chosen, otherwise)


def look_up(builder: Builder, mapping: Value, key: Value, default: Value | None = None, /) -> Value:
    matches = _matches(builder, mapping, key)
    if default is None and not matches:
        if _is_constant(key) and isinstance(key.type, Static):
            known = ", ".join(f"`{each.type.value}`" for each in mapping.type.keys if isinstance(each.type, Static))
            raise RefusalError(f"this dict has no key `{key.type.value}`. Its keys are {known or 'none'}")
        raise builder.fail("KeyError", ("the dict has no such key",))
    if default is None:
        builder.require(builder.any_of(dict(matches)), "KeyError", "the dict has no such key")
        default = lists.unboxed(builder, matches.pop()[1])
    for is_here, item in matches:
        default = _choose(builder, is_here, lists.unboxed(builder, item), default)
    return default


def assign(builder: Builder, mapping: Value, key: Value, value: Value) -> None:
    if not (matches := _matches(builder, mapping, key)):
        raise RefusalError(_GROWTH)
    builder.require(builder.any_of(dict(matches)), "KeyError", _GROWTH)
    for is_here, item in matches:
        new = _choose(builder, is_here, value, lists.unboxed(builder, item))
        lists.replace_in_box(builder, item, new, "a value of a dict")


def _dict(builder: Builder, source: Value | None = None, /, **more: Value) -> Value:
    pairs = pairs_of(builder, source) if source is not None else []
    return make(builder, pairs + [(literal(key), value) for key, value in more.items()])


CALLS: dict[str, Callable[..., Value]] = {
    **dict.fromkeys(("dict", "dict.copy"), _dict),
    "dict.get": lambda builder, mapping, key, default=ABSENT, /: look_up(builder, mapping, key, default),
    "dict.items": lambda builder, mapping, /: tuple_of(list(map(tuple_of, pairs_of(builder, mapping)))),
    "dict.keys": lambda builder, mapping, /: tuple_of(mapping.type.keys),
    "dict.values": lambda builder, mapping, /: tuple_of([value for _, value in pairs_of(builder, mapping)]),
}
