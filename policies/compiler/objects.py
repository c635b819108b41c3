"""Python's object protocols on compiled values: operators, attributes, subscripts and iteration."""

import functools
import operator
import types
from typing import TYPE_CHECKING, Any

from ..support.lazy import LazyModule
from . import bounds, library, memory_access, messages, ufuncs
from .builder import Builder, Intrinsic, compose, index, tuple_of, zero_of
from .constants import literal
from .conversion import as_index, certain, convert, convert_for_store, present, refuse_special, truth
from .diagnostics import RefusalError
from .geometry import constants, geometry_of
from .ir import Constant, Operand, Value
from .origins import SizeNeededError
from .promotion import NEW_HOME, NoCommonTypeError, join
from .types import (
    BOOL,
    COLUMNS,
    INT64,
    NONE,
    PROGRESSION,
    PY_BOOL,
    PY_INT,
    Array,
    Box,
    Builtin,
    ClassNames,
    Cursor,
    Generator,
    Huge,
    Instance,
    Literal,
    Local,
    Mapping,
    Maybe,
    Member,
    Message,
    Namespace,
    Partial,
    Progression,
    Scalar,
    Slice,
    Static,
    Stream,
    Tuple,
    TupleClass,
    Type,
    Unsupported,
    trailing_shape,
)

if TYPE_CHECKING:
    from . import arrays, classes, heap, lists, mappings
else:  # A run with a warm cache needs none of them.
    arrays, classes, heap, lists, mappings = (
        LazyModule(f"{__package__}.{name}") for name in ("arrays", "classes", "heap", "lists", "mappings")
    )

UFUNC_OF_OPERATOR = {
    **{"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "floordiv": "floor_divide"},
    **{"mod": "remainder", "pow": "power", "lshift": "left_shift", "rshift": "right_shift", "and_": "bitwise_and"},
    **{"or_": "bitwise_or", "xor": "bitwise_xor", "neg": "negative", "pos": "positive", "invert": "invert"},
    **{"inv": "invert", "abs": "absolute", "eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal"},
    **{"gt": "greater", "ge": "greater_equal"},
}
IN_PLACE = {f"i{name.rstrip('_')}": name for name in (*list(UFUNC_OF_OPERATOR)[:12], "matmul")}
_REFLECTED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_REDUCTIONS = ("sum", "prod", "mean", "min", "max", "argmin", "argmax", "any", "all", "std", "var")
_ARRAY_METHODS = {
    **{
        name: f"np.{name}"
        for name in (*_REDUCTIONS, "copy", "dot", "trace", "diagonal", "transpose", "reshape", "ravel")
    },
    **{name: f"np.{name}" for name in ("clip", "round", "conjugate", "cumsum", "argsort")},
    **{name: f"array.{name}" for name in ("astype", "fill", "flatten", "sort", "tolist")},
    "conj": "np.conjugate",
}
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_LENGTH = bounds.Bounds(0, 2**63 - 1)
_SCALAR_METHODS = {"conjugate": "np.conjugate", "conj": "np.conjugate"}
_STREAM_METHODS = {"load": Intrinsic(memory_access.load_flat), "store": Intrinsic(memory_access.store_flat)}


def python_bool(operand: Operand) -> Value:
    return Value(PY_BOOL, (operand,))


def python_int(operand: Operand) -> Value:
    return Value(PY_INT, (operand,))


def is_array(kind: Type) -> bool:
    """Whether it is a row, a small array or a list."""
    return isinstance(kind, Local) or (isinstance(kind, Array) and kind.layout.rank > 0) or bool(trailing_shape(kind))


def _has_class(value: Value) -> bool:
    return isinstance(getattr(value.type, "names", None), ClassNames)


def _special(builder: Builder, owner: Value, name: str) -> Value | None:
    return classes.special(builder, owner, name) if _has_class(owner) and not builder.is_kernel else None


def usable(value: Value) -> Value:
    if isinstance(value.type, Unsupported):
        raise RefusalError(value.type.description)
    is_flag = isinstance(value.type, Static) and isinstance(value.type.value, bool)
    return literal(value.type.value) if is_flag or isinstance(value.type, Literal) else value


def bound(function: Value, owner: Value) -> Value:
    return compose(Partial(()), [function, owner])


def operate(builder: Builder, name: str, *operands: Value) -> Value:
    """Apply `operator.<name>`."""
    if any(map(_has_class, operands)) and (result := _operate_by_class(builder, name, *operands)) is not None:
        return result
    if name in IN_PLACE:
        if is_array((target := present(builder, operands[0])).type) and not builder.is_kernel:
            return _operate_in_place(builder, IN_PLACE[name], target, operands[1])
        return operate(builder, IN_PLACE[name], *operands)
    if name in ("not_", "truth"):
        outcome = truth(builder, operands[0])
        return python_bool(builder.negate(outcome) if name == "not_" else outcome)
    if name in ("is_", "is_not"):
        outcome = _identical(builder, *operands)
        return python_bool(outcome if name == "is_" else builder.negate(outcome))
    if name in ("eq", "ne") and any(operand.type is NONE for operand in operands):
        return operate(builder, "is_" if name == "eq" else "is_not", *operands)
    if name in ("eq", "ne") and any(isinstance(operand.type, Maybe) for operand in operands):
        return builder.call(library.sequences.equality, literal(name == "eq"), *operands)
    if name == "contains":
        return _contains(builder, present(builder, operands[0]), operands[1])
    operands = tuple(present(builder, operand) for operand in operands)
    if name == "getitem":
        return subscript(builder, *operands)
    if not builder.is_kernel and any(is_array(each.type) for each in operands) and not messages.is_message(operands[0]):
        return _operate_on_arrays(builder, name, *operands)
    if any(isinstance(each.type, Member) for each in operands):
        return _operate_on_members(builder, name, *operands)
    if name not in UFUNC_OF_OPERATOR:
        raise RefusalError(f"`operator.{name}` is not supported")
    if name == "add" and all(map(messages.is_message, operands)):
        return messages.joined(operands)
    if name == "mod" and messages.is_message(operands[0]):
        return messages.interpolated(operands[0], shown(builder, operands[1]))
    if name in ("eq", "ne") and any(isinstance(operand.type, Static) for operand in operands):
        return python_bool(Constant("bool", _equals_constant(*(each.type for each in operands)) == (name == "eq")))
    if any(isinstance(operand.type, Tuple) for operand in operands) and len(operands) == 2:
        return _operate_on_tuples(builder, name, *operands)
    inexact = any(isinstance(each.type, Scalar) and each.type.kind in "fc" for each in operands)
    if name in _COMPARISONS and not inexact and any(isinstance(each.type, Huge) for each in operands):
        # Every 64-bit integer is on the same side of it as 0.
        for other in ufuncs.numbers(builder, name, [each for each in operands if not isinstance(each.type, Huge)]):
            certain(builder, other)
        return literal(getattr(operator, name)(*(getattr(each.type, "value", 0) for each in operands)))
    return ufuncs.python_operator(builder, UFUNC_OF_OPERATOR[name], *operands)


def _operate_by_class(builder: Builder, name: str, first: Value, *others: Value) -> Value | None:
    plain = {"truth": "bool", "not_": "bool"}.get(name, name.rstrip("_"))
    if (method := _special(builder, first, plain)) is not None:
        result = builder.call(method, *others)
        return operate(builder, name, result) if plain in ("bool", "contains") and not others else result
    if others and (method := _special(builder, others[0], _REFLECTED.get(name, f"r{plain}"))) is not None:
        return builder.call(method, first)
    if name == "ne" and any(_special(builder, each, "eq") for each in (first, *others)):
        return operate(builder, "not_", operate(builder, "eq", first, *others))
    return None


def _operate_on_members(builder: Builder, name: str, left: Value, right: Value | None = None) -> Value:
    if name in ("eq", "ne") and right is not None:
        return operate(builder, "is_" if name == "eq" else "is_not", left, right)
    if name in ("and_", "or_", "xor") and right is not None and left.type is right.type and left.type.is_flag:
        return Value(left.type, (builder.compute(name.rstrip("_"), *left.parts, *right.parts),))
    raise RefusalError(f"`operator.{name}` is not defined for members of an enum. Use their `.value`")


def _is_pythons(kind: Type) -> bool:
    """Whether its operators are those of Python's sequences, and not NumPy's."""
    return lists.is_list(kind) or (isinstance(kind, Array) and kind.weak)


def _operate_on_arrays(builder: Builder, name: str, *operands: Value) -> Value:
    if not any(is_array(each.type) and not _is_pythons(each.type) for each in operands):
        if name in _COMPARISONS and all(_is_pythons(each.type) for each in operands):
            return _compare_tuples(builder, name, *(all_items(builder, each) for each in operands))
        return lists.operate(builder, name, *operands)
    if name == "matmul":
        return builder.call(Value(Builtin("np.matmul")), *operands)
    given = [each if isinstance(each.type, Huge) else arrays.as_array(builder, each) for each in operands]
    return arrays.elementwise(builder, Value(Builtin(f"operator.{name}")), *given)


def _operate_in_place(builder: Builder, name: str, target: Value, operand: Value) -> Value:
    if _is_pythons(target.type):
        raise RefusalError(lists.GROWTH)
    target = arrays.as_array(builder, target) if isinstance(target.type, Tuple) else target
    result = operate(builder, name, target, operand)
    convert_for_store(builder, zero_of(arrays.element_of(result)), Scalar(arrays.element_of(target).name))
    arrays.assign(builder, target, result)
    return target


def shown(builder: Builder, value: Value) -> Value:
    """Return a value in a form that text can be made of. An array whose shape is not a constant has none."""
    kind = value.type
    if isinstance(kind, Local) and kind.lists:
        return compose(Message((), "list"), [shown(builder, each) for each in all_items(builder, value)])
    if isinstance(kind, Local | Array) and is_array(kind) and not builder.is_kernel:
        return value if constants(geometry_of(value).shape) is None else arrays.frozen(builder, value)
    if isinstance(kind, Box):
        return shown(builder, lists.unboxed(builder, value))
    if isinstance(kind, Tuple) and kind.record is None:
        return compose(kind, [shown(builder, each) for each in value.items])
    return present(builder, value) if isinstance(kind, Member) else value


def _equals_constant(left: Type, right: Type) -> bool:
    """Compare a string, a type or the like with anything, unless Python might convert one to the other."""
    kinds = {_kind_of_constant(each) for each in (left, right)}
    if "message" in kinds or kinds in ({"dtype", "str"}, {"dtype", "class"}, {"time", "str"}):
        raise RefusalError(f"{left} cannot be compared with {right}")
    return left is right


def _kind_of_constant(candidate: Type) -> str | None:
    match candidate:
        case Message():
            return "message"
        case Static(value=str()):
            return "str"
        case Static(value=Scalar()):
            return "dtype"
        case Builtin(name="bool" | "int" | "float" | "complex"):
            return "class"
        case Scalar(kind="m" | "M"):
            return "time"
    return None


def _identical(builder: Builder, left: Value, right: Value) -> Operand:
    if left.type is NONE or (isinstance(right.type, Maybe) and not isinstance(left.type, Maybe)):
        left, right = right, left
    if right.type is NONE:
        return builder.negate(left.parts[0]) if isinstance(left.type, Maybe) else Constant("bool", left.type is NONE)
    if any(isinstance(each.type, Member) for each in (left, right)):
        if isinstance(left.type, Maybe):
            return builder.compute("and", left.parts[0], _identical(builder, left.items[0], right))
        if left.type is right.type or not any(getattr(each.type, "is_number", False) for each in (left, right)):
            return (
                builder.compute("eq", *left.parts, *right.parts) if left.type is right.type else Constant("bool", False)
            )
    if PY_BOOL in (left.type, right.type) and left.type is right.type:
        return ufuncs.python_operator(builder, "equal", left, right).parts[0]
    raise RefusalError("`is` can only compare with None, or members of one enum. Use `==`")


def _operate_on_tuples(builder: Builder, name: str, left: Value, right: Value) -> Value:
    for each in (left, right):
        refuse_special(each, *(_COMPARISONS if name in _COMPARISONS else (name, f"r{name}", f"i{name}")))
    both = isinstance(left.type, Tuple) and isinstance(right.type, Tuple)
    if any(_has_class(each) and classes.is_dataclass(each.type) for each in (left, right)):
        if name not in _COMPARISONS or not both or left.type.names != right.type.names:
            raise RefusalError(f"`{UFUNC_OF_OPERATOR[name]}` is not defined for this dataclass")
        return _compare_tuples(builder, name, *(classes.fields_of(builder, each) for each in (left, right)))
    if both and name in _COMPARISONS:
        return _compare_tuples(builder, name, left.items, right.items)
    if both and name == "add" and left.type.record is None and right.type.record is None:
        return tuple_of(left.items + right.items)
    if name == "mul" and not both:
        items, count = (left, right) if isinstance(left.type, Tuple) else (right, left)
        if isinstance(count.type, Scalar) and count.type.kind in "iu" and count.known is None:
            raise SizeNeededError("a tuple can only be repeated a fixed number of times", count.parts)
        if type(count.known) is int and count.known <= 1024:
            return tuple_of(items.items * count.known)
    raise RefusalError(f"`{UFUNC_OF_OPERATOR[name]}` is not defined for {left.type} and {right.type}")


def _compare_tuples(builder: Builder, name: str, left: list[Value], right: list[Value]) -> Value:
    """The first pair of items that differ decides; with none, the lengths do."""
    outcome = operate(builder, name, literal(len(left)), literal(len(right))).parts[0]
    for pair in reversed(list(zip(left, right, strict=False))):
        same = truth(builder, operate(builder, "eq", *pair))
        outcome = builder.select(same, outcome, truth(builder, operate(builder, name, *pair)))
    return python_bool(outcome)


def _contains(builder: Builder, container: Value, wanted: Value) -> Value:
    if isinstance(container.type, Progression):
        return builder.call(library.sequences.range_contains, *map(python_int, container.parts), wanted)
    if isinstance(container.type, Mapping):
        return python_bool(mappings.contains(builder, container, wanted))
    if isinstance(container.type, Member) and container.type.is_flag:
        return operate(builder, "eq", operate(builder, "and_", container, wanted), wanted)
    if getattr(container.type, "keys", ""):
        raise RefusalError("`in` looks among the labels of a Series or a DataFrame. For its values, use `.values`")
    if not isinstance(container.type, Tuple):
        return builder.call(library.sequences.contains, container, wanted)
    refuse_special(container, "contains")
    return python_bool(builder.any_of(truth(builder, operate(builder, "eq", item, wanted)) for item in container.items))


def attribute(builder: Builder, owner: Value, name: str) -> Value:
    kind = owner.type.items[0] if isinstance(owner.type, Maybe) else owner.type
    owner = Value(kind, present(builder, owner).parts)
    found = _attribute(builder, owner, name)
    if found is None:
        names = owner.type.names if isinstance(owner.type, Tuple) else None
        fields = f". Its fields are {', '.join(f'`{each}`' for each in names)}" if names else ""
        raise RefusalError(f"{owner.type} has no attribute `{name}` that a kernel can use{fields}")
    return usable(found)


def _attribute(builder: Builder, owner: Value, name: str) -> Value | None:
    match owner.type:
        case Tuple(names=names) | Namespace(names=names) if names and name in names:
            found = owner.items[names.index(name)]
            return lists.unboxed(builder, found) if isinstance(found.type, Box) else found
        case Tuple(names=ClassNames()) | TupleClass() if (
            member := classes.attribute(builder, owner, name)
        ) is not None:
            return member
        case Member():
            member = classes.of_member(builder, owner, name)
            return member if member or not owner.type.is_number else _scalar_attribute(present(builder, owner), name)
        case Static(value=Member()):
            return classes.of_enum(builder, owner, name)
        case Mapping() if name in ("get", "items", "keys", "values", "copy"):
            return bound(Value(Builtin(f"dict.{name}")), owner)
        case Local() if owner.type.lists:
            return lists.attribute(owner, name)
        case Tuple(names=None) if is_array(owner.type) and not builder.is_kernel:
            return _array_attribute(builder, arrays.as_array(builder, owner), name)
        case Instance(cls=cls) if name in cls.field_names:
            return owner.items[cls.field_names.index(name)]
        case Instance(cls=cls) if hasattr(cls, name):
            own = getattr(cls, name)
            if isinstance(own, property):
                return builder.call(own.fget, owner)
            return bound(literal(own), owner) if callable(own) else literal(own)
        case Stream() | Progression() if name in _STREAM_METHODS:
            return bound(Value(Static(_STREAM_METHODS[name])), owner)
        case Progression() if name in ("start", "step"):
            return python_int(owner.parts[name == "step"])
        case Array() | Local():
            return _array_attribute(builder, owner, name)
        case Huge():
            return certain(builder, owner)
        case Scalar():
            return _scalar_attribute(owner, name)
        case Static(value=types.ModuleType() as module) if hasattr(module, name):
            return literal(getattr(module, name))
        case Static(value=str()) if name == "format":
            return bound(Value(Builtin("str.format")), owner)
        case Tuple(names=tuple(), record=None) if name == "_replace":
            return bound(Value(Builtin("tuple._replace")), owner)
        case Static(value=Scalar() as scalar) if name in ("type", "kind", "itemsize"):
            return owner if name == "type" else literal(scalar.kind if name == "kind" else scalar.dtype.itemsize)
    return None


def _array_attribute(builder: Builder, array: Value, name: str) -> Value | None:
    sizes = memory_access.extents(array)
    match name:
        case "shape":
            return tuple_of([python_int(builder.bounded(size, _LENGTH)) for size in sizes])
        case "size":
            return python_int(functools.reduce(functools.partial(builder.compute, "mul"), (index(1), *sizes)))
        case "ndim":
            return literal(len(sizes))
        case "dtype":
            return Value(Static(Scalar(arrays.element_of(array).name)))
        case "T" | "real" | "imag":
            return builder.call(Value(Builtin("np.transpose" if name == "T" else f"np.{name}")), array)
        case _ if name in _ARRAY_METHODS and not _is_pythons(array.type):
            return bound(Value(Builtin(_ARRAY_METHODS[name])), array)
        case "copy":
            return bound(Value(Builtin("list")), array)
        case "iloc" | "iat" | "values" | "array" | "to_numpy" if getattr(array.type, "keys", ""):
            by_position = Value(array.type.with_keys(""), array.parts)
            return bound(Value(Static(library.sequences.itself)), by_position) if name == "to_numpy" else by_position
    return None


def _scalar_attribute(value: Value, name: str) -> Value | None:
    scalar = value.type
    if name in ("real", "imag"):
        if scalar.kind == "c":
            return Value(Scalar(scalar.parts[0], scalar.weak), (value.parts[name == "imag"],))
        return value if name == "real" else zero_of(scalar)
    if name == "dtype":
        return Value(Static(Scalar(scalar.name)))
    if name in (*_REDUCTIONS, "copy") and not scalar.weak:
        return bound(Value(Builtin(f"np.{name}")), value)
    if name in ("conjugate", "conj", "item", "astype", "view", "bit_count", "bit_length", "is_integer"):
        return bound(Value(Builtin(_SCALAR_METHODS.get(name, f"scalar.{name}"))), value)
    return None


def length(builder: Builder, sequence: Value) -> Value:
    sequence = present(builder, sequence)
    if (method := _special(builder, sequence, "len")) is not None:
        return builder.call(method)
    match sequence.type:
        case Mapping() | Static(value=Member()):
            return length(builder, items_of(builder, sequence))
        case Local():
            return python_int(builder.bounded(geometry_of(sequence).shape[0], _LENGTH))
        case Tuple(items=items):
            refuse_special(sequence, "len")
            return literal(len(items))
        case Progression():
            return python_int(builder.bounded(sequence.parts[2], _LENGTH))
        case Array(layout=layout) if layout.rank:
            return python_int(builder.bounded(memory_access.extents(sequence)[0], _LENGTH))
        case Instance(cls=cls) if hasattr(cls, "__len__"):
            return builder.call(cls.__len__, sequence)
    raise RefusalError(f"{sequence.type} has no length")


def subscript(builder: Builder, sequence: Value, key: Value) -> Value:
    sequence = present(builder, sequence)
    if isinstance(sequence.type, Mapping):
        return usable(mappings.look_up(builder, sequence, key))
    if messages.is_text(key) and not isinstance(sequence.type, Instance):
        return attribute(builder, sequence, key.type.value)
    if trailing_shape(sequence.type) and not builder.is_kernel and not isinstance(key.type, Scalar):
        sequence = arrays.as_array(builder, sequence)
    if isinstance(sequence.type, Tuple):
        return _tuple_item(builder, sequence, key)
    if isinstance(sequence.type, Array | Local):
        return _part_of_array(builder, sequence, key)
    if isinstance(key.type, Slice):
        raise RefusalError(f"a {sequence.type} cannot be sliced in a kernel. Index it one element at a time")
    match sequence.type:
        case Progression():
            position = memory_access.checked_position(builder, key, sequence.parts[2], "a range")
            return _unchecked_item(builder, sequence, position)
        case Instance(cls=cls) if hasattr(cls, "__getitem__"):
            return builder.call(cls.__getitem__, sequence, key)
    raise RefusalError(f"{sequence.type} cannot be indexed")


def assign_item(builder: Builder, sequence: Value, key: Value, value: Value) -> None:
    sequence = present(builder, sequence)
    if isinstance(sequence.type, Instance) and hasattr(sequence.type.cls, "__setitem__"):
        builder.call(sequence.type.cls.__setitem__, sequence, key, value)
    elif isinstance(sequence.type, Mapping):
        mappings.assign(builder, sequence, key, value)
    elif not isinstance(sequence.type, Array | Local):
        raise RefusalError(f"the items of {sequence.type} cannot be assigned. Build a new value instead")
    elif is_array(key.type) and not builder.is_kernel:
        builder.call(library.arrays.assign_chosen, sequence, arrays.as_array(builder, key), value)
    elif not geometry_of(part := locate(builder, sequence, key)).shape:
        if isinstance(part.type, Array):
            memory_access.set_element(builder, part, value)
        else:
            arrays.store(builder, part, (), value)
    elif isinstance(sequence.type, Local) and sequence.type.lists:
        lists.assign(builder, part, value, isinstance(key.type, Slice))
    else:
        arrays.assign(builder, part, value)


def locate(builder: Builder, array: Value, key: Value) -> Value:
    if isinstance(array.type, Local) and array.type.lists and isinstance(key.type, Tuple):
        raise RefusalError("a list takes one index at a time, as in `m[i][j]`")
    return memory_access.locate(builder, array, key)


def _part_of_array(builder: Builder, array: Value, key: Value) -> Value:
    if is_array(key.type) and not builder.is_kernel:
        return arrays.chosen(builder, array, key)
    part = locate(builder, array, key)
    if isinstance(part.type, Array):
        return part if part.type.layout.rank else memory_access.only_element(builder, part)
    if not part.type.rank:
        return arrays.item(builder, part, ())
    return lists.sliced(builder, part) if array.type.lists and isinstance(key.type, Slice) else part


def _tuple_item(builder: Builder, sequence: Value, key: Value) -> Value:
    refuse_special(sequence, "getitem", "iter")
    items = sequence.items
    if isinstance(key.type, Slice):
        ends = [end.known for end in key.items]
        if any(not isinstance(end.known, int) and end.type is not NONE for end in key.items):
            raise SizeNeededError("a tuple can only be sliced by constant integers", key.parts)
        return tuple_of(items[slice(*ends)])
    if key.type is BOOL:
        key = python_bool(key.parts[0])
    position = memory_access.checked_position(builder, key, index(len(items)), "a tuple")
    if isinstance(position, Constant):
        if not 0 <= position.number < len(items):
            raise builder.fail("IndexError", ("tuple index out of range",))
        return usable(items[position.number])
    return _unchecked_item(builder, sequence, position)


def _shared_type(builder: Builder, sequence: Tuple, position: Operand) -> Type:
    def firm(candidate: Type) -> bool:
        return not (isinstance(candidate, Scalar) and candidate.weak)

    try:
        shared = functools.reduce(join, sequence.items)
    except NoCommonTypeError:
        shared = NONE
    differs = any(isinstance(each, Scalar) and firm(each) and each is not shared for each in sequence.items)
    if shared is NONE or differs or (not builder.is_kernel and NEW_HOME in heap.homes_in(shared)):
        if not builder.is_kernel:
            builder.heap.prefer_constant([position])
        raise RefusalError(f"a tuple needs a constant index unless its fields share a type, and this is {sequence}")
    return shared


def _unchecked_item(builder: Builder, sequence: Value, position: Operand) -> Value:
    if isinstance(sequence.type, Progression):
        return python_int(memory_access.load_flat(builder, sequence, python_int(position)).parts[0])
    if not isinstance(sequence.type, Tuple):
        return subscript(builder, sequence, python_int(position))
    if not sequence.items:
        return literal(0)
    if isinstance(position, Constant):
        return usable(sequence.items[min(position.number, len(sequence.items) - 1)])
    shared = _shared_type(builder, sequence.type, position)
    chosen, *others = (convert(builder, item, shared).parts for item in sequence.items)
    for number, parts in enumerate(others, start=1):
        here = builder.compute("eq", position, index(number))
        chosen = tuple(builder.select(here, new, old) for new, old in zip(parts, chosen, strict=True))
    return Value(shared, chosen)


def all_items(builder: Builder, sequence: Value) -> list[Value]:
    """For a sequence whose length is a constant."""
    sequence = items_of(builder, present(builder, sequence))
    if isinstance(sequence.type, Tuple):
        return sequence.items
    if isinstance(sequence.type, Array | Local) and is_array(sequence.type):
        return arrays.items_of(builder, sequence)
    heap.require_small(count := heap.static(length(builder, sequence).parts, "the number of items"))
    return [subscript(builder, sequence, literal(position)) for position in range(*count)]


def unpack(builder: Builder, sequence: Value, count: int, starred: int | None) -> Value:
    """`starred` is the position of the target that takes a list of the rest."""
    sequence = items_of(builder, present(builder, sequence))
    if starred is not None:
        items = all_items(builder, sequence)
        if (end := starred + len(items) - count + 1) < starred:
            raise RefusalError(f"{sequence.type} cannot be unpacked into {count - 1} variables")
        return tuple_of([*items[:starred], lists.make(builder, items[starred:end]), *items[end:]])
    if isinstance(sequence.type, Tuple):
        if len(sequence.items) != count:
            raise RefusalError(f"{sequence.type} cannot be unpacked into {count} variables")
        return sequence
    if isinstance(sequence.type, Scalar):
        raise RefusalError(f"{sequence.type} is not a tuple, so it cannot be unpacked")
    same = builder.compute("eq", length(builder, sequence).parts[0], index(count))
    builder.require(same, "ValueError", f"expected {count} values to unpack")
    return tuple_of([subscript(builder, sequence, literal(position)) for position in range(count)])


def make_range(builder: Builder, *arguments: Value) -> Value:
    ends = [python_int(as_index(builder, argument, "an argument of `range` or `np.arange`")) for argument in arguments]
    if not 1 <= len(ends) <= 3:
        raise RefusalError("`range` takes one to three arguments")
    start, stop, step = (literal(0), *ends, literal(1)) if len(ends) == 1 else (*ends, literal(1))[:3]
    # From 0, and in pydpl's own kernels, the bounds cannot be far enough apart to overflow.
    is_near = len(ends) == 1 or builder.where is None
    if not is_near:
        for argument in (present(builder, each) for each in arguments):
            # `as_index` saturates, which would give other items.
            convert(
                builder,
                Value(argument.type if argument.type.weak else Scalar(argument.type.name, True), argument.parts),
                INT64,
            )
    count = builder.call(
        library.sequences.range_length if is_near else library.sequences.any_range_length, start, stop, step
    )
    return Value(PROGRESSION, (*start.parts, *step.parts, *count.parts))


def items_of(builder: Builder, sequence: Value) -> Value:
    """Return a sequence that gives, by position, what a loop over this one would."""
    match sequence.type:
        case Mapping(keys=keys):
            return tuple_of(keys)
        case Static(value=Member() as enum):
            return tuple_of(classes.members(enum))
        case Generator():
            return builder.call(Value(Builtin("list")), sequence)
        case Tuple(names=ClassNames()) if classes.is_dataclass(sequence.type) and not builder.is_kernel:
            raise RefusalError("a dataclass is not a sequence. Take its fields by name")
    if not isinstance(sequence.type, Array):
        return sequence
    if sequence.type.keys == COLUMNS:
        raise RefusalError("a loop over a DataFrame gives its columns' labels. For its rows, use `.values`")
    return Value(sequence.type.with_keys(""), sequence.parts)


def iterate(builder: Builder, sequence: Value) -> Value:
    """Return the state of a loop over `sequence`, as one value: the sequence, its length and a position."""
    if isinstance(sequence.type, Cursor):
        return sequence
    sequence = items_of(builder, present(builder, sequence))
    refuse_special(sequence, "iter")
    return compose(Cursor(()), [sequence, length(builder, sequence), literal(0)])


def step(builder: Builder, cursor: Value) -> tuple[Value, Value]:
    """Return the pair (next item, whether there is one), and the loop's new state."""
    sequence, count, position = cursor.items
    more = operate(builder, "lt", position, count)
    if isinstance(sequence.type, Tuple | Progression):
        item = _unchecked_item(builder, sequence, position.parts[0])
    elif isinstance(sequence.type, Local) and count.known:
        item = arrays.row(builder, sequence, builder.select(more.parts[0], position.parts[0], index(0)))
    elif more.known is False:
        item = Value(NONE)
    else:
        # Past the end there is nothing to load, so this takes a branch.
        item = builder.call(library.sequences.item_if, sequence, position, more)
        item = item if more.known else item.items[0]
    if sequence.type is PROGRESSION:
        builder.bounded(item.parts[0], bounds.of_range(*map(builder.bounds_of, sequence.parts)))
    following = python_int(builder.compute("add", position.parts[0], index(1)))
    return tuple_of([item, more]), compose(cursor.type, [sequence, count, following])


def static_value(value: Value, role: str) -> Any:
    if not isinstance(value.type, Static):
        raise RefusalError(f"{role} must be a constant, not {value.type}")
    return value.type.value


def spread(arguments: list[Value], required: int) -> list[Value]:
    """Unpack a lone k-tuple for a function that has k > 1 required positional parameters."""
    if required > 1 and len(arguments) == 1 and isinstance(arguments[0].type, Tuple):
        return arguments[0].items if len(arguments[0].type.items) == required else arguments
    return arguments
