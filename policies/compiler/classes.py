"""Users' classes: named tuples, dataclasses and enums.

An instance is only its fields, so that it can be an element. Its type names its class's `Definition`, whose methods
have whatever they capture as constants.
"""

from . import library, lists
from .builder import Builder, compose, index, resolved
from .constants import literal
from .conversion import as_index
from .diagnostics import AssignedFieldError, RefusalError
from .ir import Operand, Value
from .types import (
    BOOL,
    PY_INT,
    Builtin,
    ClassNames,
    Composite,
    Definition,
    Member,
    Namespace,
    OwnClass,
    Partial,
    Static,
    Tuple,
    TupleClass,
    Type,
    Unsupported,
)


def _definition(kind: Type) -> Definition | None:
    names = getattr(kind, "names", None)
    return names.definition if isinstance(names, ClassNames) else None


def is_dataclass(kind: Type) -> bool:
    return (definition := _definition(kind)) is not None and definition.is_dataclass


def _class_of(kind: Type) -> Value:
    definition = _definition(kind)
    assert definition is not None
    if isinstance(member := getattr(kind, "value", kind), Member):
        return Value(Static(member))
    return Value(TupleClass(definition.defaults, kind.names, definition.defaulted))  # type: ignore[attr-defined]


def _with_class(kind: Type, label: str, cls: Type) -> Type:
    """A method's type cannot hold its own class, whose type holds the method."""
    if isinstance(kind, Composite):
        return kind.with_items(tuple(_with_class(item, label, cls) for item in kind.items))
    return cls if kind is OwnClass(label) else kind


def attribute(builder: Builder, owner: Value, name: str) -> Value | None:
    """Return a method, a property or a constant of the class of an instance, or of a class."""
    is_class = isinstance(owner.type, TupleClass | Static)
    kind = owner.type.value if isinstance(owner.type, Static) else owner.type
    if (definition := _definition(kind)) is None or name not in definition.names:
        return None
    position, cls = definition.names.index(name), _class_of(kind)
    found = resolved(Value(_with_class(definition.items[position], definition.label, cls.type)))
    match definition.kinds[position]:
        case _ if isinstance(found.type, Unsupported):
            return found
        case "property" if not is_class:
            return builder.call(found, owner)
        case "method" if not is_class:
            return compose(Partial(()), [found, owner])
        case "classmethod":
            return compose(Partial(()), [found, cls])
    return found


def special(builder: Builder, owner: Value, name: str) -> Value | None:
    """Return the method `__name__` of an instance, if its class has one of its own."""
    if isinstance(owner.type, Namespace) and f"__{name}__" in owner.type.names:
        return owner.items[owner.type.names.index(f"__{name}__")]
    return attribute(builder, owner, f"__{name}__") if isinstance(owner.type, Tuple | Member) else None


def construct(builder: Builder, cls: Value, arguments: list[Value], keywords: dict[str, Value]) -> Value:
    names, definition = cls.type.names, _definition(cls.type)
    positional = names if definition is None else definition.positional
    fields = dict(zip(cls.type.defaulted, resolved(cls).items, strict=True))
    given = dict(zip(positional, arguments, strict=False))
    for name in definition.factories if definition else ():
        if name not in given and name not in keywords:
            fields[name] = builder.call(fields[name])
    fields |= given | keywords
    if len(arguments) > len(positional) or set(fields) != set(names) or set(keywords) & set(given):
        raise RefusalError(
            f"this {'dataclass' if is_dataclass(cls.type) else 'named tuple'} takes the fields {', '.join(names)}"
        )
    assigned = builder.program.assigned_attributes if definition and definition.is_mutable else ()
    items = [lists.boxed(builder, fields[name]) if name in assigned else fields[name] for name in names]
    made = compose(Tuple((), names), items)
    if (finish := special(builder, made, "post_init")) is not None:
        builder.call(finish)
    return made


def fields_of(builder: Builder, instance: Value) -> list[Value]:
    return [lists.unboxed(builder, each) for each in instance.items]


def replace(builder: Builder, original: Value, /, **changes: Value) -> Value:
    """`_replace`, and `dataclasses.replace`."""
    if not isinstance(original.type, Tuple) or not (names := original.type.names):
        raise RefusalError(f"`replace` takes a dataclass that the function has made, not {original.type}")
    if unknown := sorted(set(changes) - set(names)):
        raise RefusalError(f"{original.type} has no field `{unknown[0]}`")
    fields = dict(zip(names, fields_of(builder, original), strict=True)) | changes
    if is_dataclass(original.type):
        return construct(builder, _class_of(original.type), [], fields)
    return compose(original.type, list(fields.values()))


def assign(builder: Builder, owner: Value, name: str, value: Value) -> None:
    definition = _definition(owner.type)
    if not (definition and definition.is_mutable and name in owner.type.names):
        raise RefusalError(
            "assigning to an attribute is not supported, but for a field of a dataclass that the function has made. "
            "Return the new record or tuple instead"
        )
    if name not in builder.program.assigned_attributes:
        raise AssignedFieldError(name)
    lists.replace_in_box(builder, owner.items[owner.type.names.index(name)], value, f"the field `{name}`")


def members(kind: Member) -> list[Value]:
    return [Value(kind, (index(code),)) for code in dict.fromkeys(kind.codes)]


def _is(builder: Builder, member: Value, code: int) -> Operand:
    return builder.compute("eq", member.parts[0], index(code))


def of_member(builder: Builder, member: Value, name: str) -> Value | None:
    kind = member.type
    if name == "value" and kind.is_number:
        return Value(PY_INT, member.parts)
    if name not in ("value", "name"):
        return attribute(builder, member, name)
    values = kind.values if name == "value" else tuple(map(literal, kind.names))
    if member.known is not None:
        return values[kind.codes.index(member.known)]
    found, *others = values
    for code, value in zip(kind.codes[1:], others, strict=True):
        found = builder.call(library.sequences.choose, Value(BOOL, (_is(builder, member, code),)), value, found)
    return found


def of_enum(builder: Builder, cls: Value, name: str) -> Value | None:
    kind = cls.type.value
    return (
        Value(kind, (index(kind.codes[kind.names.index(name)]),))
        if name in kind.names
        else attribute(builder, cls, name)
    )


def member_with(builder: Builder, kind: Member, value: Value) -> Value:
    """Call an enum."""
    if value.type is kind:
        return value
    if kind.is_flag:
        return Value(kind, (as_index(builder, value, "a flag"),))
    tests = [builder.call(Value(Builtin("operator.eq")), value, each).parts[0] for each in kind.values]
    builder.require(builder.any_of(tests), "ValueError", f"the value is not a valid {kind}")
    code: Operand = index(kind.codes[0])
    for test, each in zip(tests, kind.codes, strict=True):
        code = builder.select(test, index(each), code)
    return Value(kind, (code,))
