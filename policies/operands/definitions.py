"""The types of users' named tuples, dataclasses and enums.

An instance has no room for what its methods capture, so that is part of its type: a method is compiled for the values
of the numbers and small arrays that it uses.
"""

import dataclasses
import enum
import functools
import types
from collections.abc import Callable, Iterator
from typing import Any

from ..compiler import journals
from ..compiler.builder import constant
from ..compiler.constants import literal
from ..compiler.diagnostics import RefusalError
from ..compiler.ir import Value
from ..compiler.types import (
    MOST_ELEMENTS,
    Array,
    ClassNames,
    Composite,
    Definition,
    ExceptionClass,
    Fixed,
    Function,
    Instance,
    Member,
    Progression,
    Scalar,
    TupleClass,
    Type,
    Unsupported,
    array_element,
    field_names,
    scalar_type,
)
from ..memory.copies import fetched
from .slots import part_offsets

Constant = Callable[[Any, str], Type]
"""Takes a value and its name, and gives a type that needs no leaves."""

_BINARY = "add sub mul truediv floordiv mod pow matmul lshift rshift and or xor".split()  # noqa: SIM905
_OPERATORS = [*(way + name for name in _BINARY for way in ("", "r", "i")), "neg", "pos", "abs", "invert"]
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_OTHERS = ("bool", "len", "getitem", "contains", "call", "post_init")
_SPECIAL = {f"__{name}__" for name in (*_OPERATORS, *_COMPARISONS, *_OTHERS)}
_GENERATING = ("builtins", "collections", "dataclasses", "enum", "typing")


def is_record_class(cls: type) -> bool:
    return (issubclass(cls, tuple) and hasattr(cls, "_fields")) or dataclasses.is_dataclass(cls)


def _is_written(function: Any) -> bool:
    """Whether a user wrote it, and not a decorator."""
    if not isinstance(function, types.FunctionType):
        return False
    return function.__module__ not in _GENERATING and "__create_fn__" not in function.__code__.co_qualname


def _own_members(cls: type) -> dict[str, tuple[str, Any]]:
    found: dict[str, tuple[str, Any]] = {}
    fields = (*getattr(cls, "_fields", ()), *getattr(cls, "__dataclass_fields__", ()), *getattr(cls, "__members__", ()))
    for base in reversed([each for each in cls.__mro__ if each.__module__ not in _GENERATING[:-1] or each is cls]):
        for name, member in vars(base).items():
            if name.startswith("__") and name not in _SPECIAL:
                continue
            if isinstance(member, property | functools.cached_property):
                found[name] = "property", member.fget if isinstance(member, property) else member.func
            elif isinstance(member, staticmethod | classmethod) and _is_written(member.__func__):
                found[name] = type(member).__name__, member.__func__
            elif _is_written(member) and not member.__module__.startswith("namedtuple_"):
                found[name] = "method", member
            elif isinstance(member, int | float | complex) and name not in fields and not name.startswith("_"):
                found[name] = "constant", member
    return found


def has_operators(cls: type) -> bool:
    return not _SPECIAL.isdisjoint(_own_members(cls).keys() - {"__call__", "__post_init__"})


def has_members(cls: type) -> bool:
    return bool(_own_members(cls))


def _definition(cls: type, as_constant: Constant, *construction: Any, **refused: Type) -> Definition:
    members = _own_members(cls)
    items = {name: as_constant(value, f"{cls.__name__}.{name}") for name, (_, value) in members.items()}
    kinds = [*(kind for kind, _ in members.values()), *["method"] * len(refused.keys() - items.keys())]
    items |= {name: reason for name, reason in refused.items() if name not in items}
    return Definition(tuple(items.values()), tuple(items), tuple(kinds), cls.__qualname__, *construction)


def of_named_tuple(cls: Any, as_constant: Constant) -> TupleClass:
    defaults = tuple(as_constant(value, name) for name, value in cls._field_defaults.items())
    definition = _definition(cls, as_constant, cls._fields, defaults, tuple(cls._field_defaults))
    special: frozenset[str] = getattr(field_names(cls), "special", frozenset())
    return TupleClass(defaults, ClassNames.of(cls._fields, special, definition), definition.defaulted)


def of_dataclass(cls: Any, as_constant: Constant) -> Type:
    fields = dataclasses.fields(cls)
    if _is_written(cls.__init__) or len(fields) < len(cls.__match_args__ if hasattr(cls, "__match_args__") else ()):
        return Unsupported(f"`{cls.__name__}` has an `__init__` or an `InitVar` of its own. Use a function to make one")
    factories = {each.name: each.default_factory for each in fields if each.default_factory is not dataclasses.MISSING}
    given = {each.name: each.default for each in fields if each.default is not dataclasses.MISSING} | factories
    given = {each.name: 0 for each in fields if not each.init} | given
    defaults = tuple(as_constant(value, name) for name, value in given.items())
    positional = tuple(each.name for each in fields if each.init and not each.kw_only)
    construction = positional, defaults, tuple(given), tuple(factories), True, not cls.__dataclass_params__.frozen
    refused = {}
    if not cls.__dataclass_params__.eq or not all(each.compare for each in fields):
        reason = Unsupported(f"`{cls.__name__}` is not compared by all its fields. Compare those that matter")
        refused = dict.fromkeys((f"__{name}__" for name in _COMPARISONS), reason)
    definition = _definition(cls, as_constant, *construction, **refused)
    special = frozenset(_SPECIAL.intersection(definition.names))
    return TupleClass(defaults, ClassNames.of(tuple(each.name for each in fields), special, definition), tuple(given))


def of_enum(cls: type[enum.Enum], as_constant: Constant) -> Member:
    members = cls.__members__
    is_flag, is_number = issubclass(cls, enum.Flag), issubclass(cls, int)
    codes = tuple(code_of(each) for each in members.values())
    names = ClassNames.of(tuple(members), frozenset(), _definition(cls, as_constant))
    return Member(
        cls.__qualname__, names, codes, tuple(_value_of(each) for each in members.values()), is_number, is_flag
    )


def code_of(member: Any) -> int:
    cls: Any = type(member)
    return int(member.value) if issubclass(cls, int | enum.Flag) else list(cls).index(member)


def _value_of(member: enum.Enum) -> Value:
    try:
        return literal(member.value)
    except RefusalError:
        return Value(Unsupported(f"the value of {member} is not a number, a string or a tuple"))


def without_leaves(kind: Type, leaves: Iterator[Any], name: str) -> Type:
    """Return a captured type with its numbers and small arrays as constants."""
    if isinstance(kind, Scalar | Member):
        return Fixed(Value(kind, tuple(constant(part, next(leaves)) for part in kind.parts)))
    if isinstance(kind, Array):
        buffer = next(leaves)
        if 0 < buffer.size <= MOST_ELEMENTS and buffer.shape and not kind.weak and not kind.keys:
            parts = tuple(part for number in fetched(buffer).flat for part in literal(number).parts)
            return Fixed(Value(array_element(scalar_type(kind.dtype), buffer.shape), parts))
    elif isinstance(kind, Instance | Progression | ExceptionClass):
        for _ in part_offsets(kind)[1:]:
            next(leaves)
    elif isinstance(kind, Composite):
        made = kind.with_items(tuple(without_leaves(item, leaves, name) for item in kind.items))
        if isinstance(made, Function):
            kept = {key: item for key, item in zip(made.names, made.items, strict=True) if key != journals.CAPTURED_AS}
            return Function(tuple(kept.values()), tuple(kept), made.code)
        return made
    else:
        return kind
    return Unsupported(
        f"`{name}` belongs to a class, so of what is outside it, it may use only functions, numbers and small arrays. "
        "Pass this as an argument, or use a plain function"
    )
