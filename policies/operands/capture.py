"""Takes a snapshot of a function and all that it refers to: a type, and a flat list of leaves.

The type holds whatever decides the code; the leaves are numbers, ranges, buffers and exception classes,
which become kernel arguments. This runs on every call, so it never compiles and never reads source.
"""

import builtins
import functools
import operator
import types
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from ..compiler.code import Code, Usage, code_of
from ..compiler.constants import number_of, static_type
from ..compiler.diagnostics import NestingError
from ..compiler.program import MOST_FIELDS
from ..compiler.types import (
    PROGRESSION,
    PY_FLOAT,
    PY_INT,
    Array,
    Builtin,
    ExceptionClass,
    Function,
    Layout,
    Literal,
    Namespace,
    Partial,
    Tuple,
    TupleClass,
    Type,
    Unsupported,
    field_names,
)
from ..interop.containers import conventions_of
from ..interop.equivalents import plain_equivalent
from ..interop.foreign import as_buffer, is_array
from ..memory.buffer import Buffer
from .glance import MISSING, WHOLE, UnusualError, glance
from .nodes import Indexed, Records

MOST_CAPTURES = 4096
_DEEPEST = 100


class Captured(NamedTuple):
    type: Type
    leaves: list[Any]


def capture(value: Any, label: str = "a function") -> Captured:
    if type(value) is Captured:
        return value
    key, leaves = _glanced(value)
    if (known := _seen.get(key)) is None:
        captured = _walked(value, label)
        # The second glance shows that no other thread changed anything meanwhile.
        if key is not None and len(leaves) == len(captured.leaves) and _glanced(value)[0] == key:
            labels = [(at, leaf.label) for at, leaf in enumerate(captured.leaves) if isinstance(leaf, Buffer)]
            _seen[key] = captured.type, labels
        return captured
    for at, label in known[1]:
        leaves[at] = leaves[at].labelled(label) if isinstance(leaves[at], Buffer) else as_buffer(leaves[at], label)
    return Captured(known[0], leaves)


_seen: dict[Any, tuple[Type, list[tuple[int, str]]]] = {}
"""By the key of a glance: the type, and the position and label of each array."""


def _glanced(value: Any) -> tuple[Any, list[Any]]:
    key: list[Any] = []
    leaves: list[Any] = []
    try:
        glance(value, key, leaves)
    except UnusualError:
        return None, []
    return tuple(key), leaves


def _walked(value: Any, label: str) -> Captured:
    mentioned: set[str] = set()
    while True:
        walk = _Walk(mentioned)
        found = walk.visit(value, WHOLE, label)
        if not (overlooked := walk.handed_on and walk.overlooked_attributes()):
            return Captured(found, walk.leaves)
        mentioned |= overlooked


def capture_function(function: Any, name: str) -> Captured:
    if not callable(function) and type(function) is not Captured:
        raise TypeError(f"`{name}` must be a function, not {type(function).__name__}.")
    return capture(function, name)


class _Walk:
    """Of an object, only the attributes that are used are captured.

    One that is handed on whole may end up in any function, so it gives every attribute in `mentioned`. Those
    are known only once the functions have been seen, so such an object takes another walk.
    """

    def __init__(self, mentioned: set[str]) -> None:
        self.mentioned = mentioned
        self.handed_on: list[Any] = []
        self.functions: list[tuple[Code, bool]] = []
        self.leaves: list[Any] = []
        self.open: list[int] = []
        self.visits = 0

    def overlooked_attributes(self) -> set[str]:
        names = set().union(*(code.attributes_of_arguments(is_method) for code, is_method in self.functions))
        return {name for name in names - self.mentioned if any(_has(owner, name) for owner in self.handed_on)}

    def visit(self, value: Any, usage: Usage, name: str) -> Type:
        cls = type(value)
        if cls is float or (cls is int and -(2**63) <= value < 2**63):
            self.leaves.append(value)
            return PY_FLOAT if cls is float else PY_INT
        if cls is np.ndarray:
            return self._array(value, name)
        self.visits += 1
        if self.visits > MOST_CAPTURES or len(self.open) > _DEEPEST:
            raise NestingError(
                f"A function is too large to compile: it reaches more than {MOST_CAPTURES} functions and objects, "
                f"or nests them more than {_DEEPEST} deep (at `{name}`). Put its data in arrays."
            )
        if id(value) in self.open and usage.whole:
            return Unsupported(f"`{name}` refers to itself, and recursion is not supported. Use a loop")
        self.open.append(id(value))
        try:
            return self._visit(value, usage, name)
        finally:
            self.open.pop()

    def _visit(self, value: Any, usage: Usage, name: str) -> Type:
        if type(value) is types.FunctionType:
            return static_type(value) or self._function(value, None)
        if type(value) is Captured:
            self.leaves += value.leaves
            return value.type
        if isinstance(value, types.ModuleType):
            return self._namespace(value, usage, name)
        if (number := number_of(value)) is not None:
            self.leaves += number[1]
            return number[0]
        if (known := static_type(value)) is not None:
            return known
        if isinstance(value, tuple) and not callable(value):
            fields = field_names(type(value))
            if fields and not usage.whole and not usage.attributes.keys() <= {*fields, "_replace"}:
                return self._namespace(value, usage, name)  # For its class's own methods and properties.
            return self._tuple(value, fields, name)
        if isinstance(value, np.void) and value.dtype.names:
            values = [_as_tuples(value[each]) for each in value.dtype.names]
            return Tuple(self._tuple(values, None, name).items, value.dtype.names, value.dtype)
        if isinstance(value, range):
            if value and not all(-(2**63) <= end < 2**63 for end in (value[0], value[-1])):
                raise OverflowError(f"`{name}` is {value}, whose values do not fit in int64.")
            self.leaves.append(value)
            return PROGRESSION
        if isinstance(value, list) and value and (callable(value[0]) or hasattr(value[0], "__dlpack__")):
            return self._tuple(value, None, name)
        if type(value) is dict and len(value) <= MOST_FIELDS and all(type(key) is str for key in value):
            items = tuple(self.visit(item, WHOLE, f"{name}[{key!r}]") for key, item in value.items())
            return Namespace(items, tuple(value), _described(value, name))
        if isinstance(value, set | frozenset):
            return self._tuple(sorted(value, key=repr), None, name)
        if hasattr(type(value), "_pydpl_value"):
            return self.visit(value._pydpl_value(), usage, name)
        if hasattr(type(value), "_pydpl_range"):
            view = value._pydpl_range(f"`{name}`")
            self.leaves += [*view.leaves, view.size]
            return Indexed.of(view.type, PY_INT)
        if is_array(value):
            return self._array(value, name)
        if usage.whole and (plain := plain_equivalent(value)) is not None:
            return self.visit(plain, WHOLE, name)
        if isinstance(value, type):
            return self._class(value, usage, name)
        if callable(value) and usage.whole:
            return self._callable(value, usage, name)
        return self._namespace(value, usage, name)

    def _tuple(self, items: Any, names: tuple[str, ...] | None, name: str) -> Any:
        if len(items) > MOST_FIELDS:
            return Unsupported(f"`{name}` has {len(items)} items, and a tuple may have {MOST_FIELDS}. Use an array")
        return Tuple(tuple(self.visit(item, WHOLE, name) for item in items), names)

    def _array(self, array: Any, name: str) -> Type:
        try:
            buffer = as_buffer(array, f"the captured array `{name}`")
            conventions = conventions_of(array, buffer)
        except TypeError as refusal:
            return Unsupported(str(refusal).rstrip("."))
        return self._buffer(buffer, *conventions)

    def _buffer(self, buffer: Buffer, *conventions: Any) -> Type:
        dtype = buffer.dtype
        if dtype.kind == "V":
            return Records.of(Tuple(tuple(self._buffer(field) for field in buffer.fields()), dtype.names, dtype))
        self.leaves.append(buffer)
        return Array(dtype, Layout(len(buffer.shape)), (), *conventions)

    def _function(self, function: types.FunctionType, owner: Any) -> Type:
        code = code_of(function.__code__)
        source = function.__code__
        self.functions.append((code, owner is not None))
        names, items = [], []
        for name, usage in code.globals.items():
            value = function.__globals__.get(name, MISSING)
            if value is MISSING:
                value = getattr(builtins, name, MISSING)
            names.append(f"outside {name}")
            items.append(self._variable(value, usage, name))
        for name, cell in zip(source.co_freevars, function.__closure__ or (), strict=True):
            try:
                value = cell.cell_contents
            except ValueError:
                value = MISSING
            names.append(f"outside {name}")
            items.append(self._variable(value, code.variables.get(name, WHOLE), name))
        if function.__defaults__ or function.__kwdefaults__:
            last = zip(code.parameters[: source.co_argcount][::-1], (function.__defaults__ or ())[::-1], strict=False)
            for name, value in (*last, *(function.__kwdefaults__ or {}).items()):
                names.append(name)
                items.append(self.visit(value, code.variables.get(name, Usage()), name))
        made = Function(tuple(items), tuple(names), code)
        if owner is None:
            return made
        first = code.parameters[0] if code.parameters else "self"
        return Partial((made, self._owner(owner, code.variables.get(first, Usage()), first)))

    def _owner(self, owner: Any, usage: Usage, name: str) -> Type:
        is_plain_tuple = isinstance(owner, tuple) and not callable(owner)
        return self.visit(owner, usage, name) if is_plain_tuple else self._namespace(owner, usage, name)

    def _variable(self, value: Any, usage: Usage, name: str) -> Type:
        return Unsupported(f"`{name}` is not defined") if value is MISSING else self.visit(value, usage, name)

    def _class(self, cls: type, usage: Usage, name: str) -> Type:
        if issubclass(cls, BaseException):
            self.leaves.append(cls)
            return ExceptionClass()
        if issubclass(cls, tuple) and hasattr(cls, "_fields"):
            defaults = getattr(cls, "_field_defaults", {}).values()
            return TupleClass(tuple(self.visit(each, WHOLE, name) for each in defaults), field_names(cls) or ())
        if usage.whole:
            return Unsupported(f"the class `{cls.__name__}` cannot be used in a kernel. Use a named tuple")
        return self._namespace(cls, usage, name)

    def _callable(self, value: Any, usage: Usage, name: str) -> Type:
        if isinstance(value, functools.partial):
            items = (value.func, *value.args, *value.keywords.values())
            return Partial(tuple(self.visit(item, WHOLE, name) for item in items), tuple(value.keywords))
        if isinstance(value, types.MethodType) and isinstance(value.__func__, types.FunctionType):
            return self._method(value.__func__, value.__self__, name)
        if isinstance(value, operator.itemgetter | operator.attrgetter):
            keys = value.__reduce__()[1]
            if all(isinstance(key, int | str) for key in keys):
                is_dotted = isinstance(value, operator.attrgetter)
                paths = (Tuple(tuple(map(Literal, key.split(".") if is_dotted else [key]))) for key in keys)
                return Partial((Builtin("getter"), Tuple(tuple(paths))))
        if isinstance(call := type(value).__call__, types.FunctionType):
            method, attributes = self._method(call, value, name), self._attributes(value, usage, name)
            if not attributes:
                return method
            return Namespace((method, *attributes.values()), ("__call__", *attributes), _described(value, name))
        return Unsupported(f"`{getattr(value, '__name__', name)}` is not a function that a kernel can call")

    def _method(self, function: types.FunctionType, owner: Any, name: str) -> Type:
        # A bound method is a new object each time, so recursion shows only in the pair.
        identity = id(function) ^ id(owner) << 64
        if identity in self.open:
            return Unsupported(f"`{name}` calls itself, and recursion is not supported. Use a loop")
        self.open.append(identity)
        try:
            return self._function(function, owner)
        finally:
            self.open.pop()

    def _namespace(self, owner: Any, usage: Usage, name: str) -> Type:
        if usage.whole and isinstance(owner, Collection) and not isinstance(owner, tuple):
            return Unsupported(f"{_described(owner, name)} cannot be used in a kernel. Use numbers, tuples and arrays")
        attributes = self._attributes(owner, usage, name)
        return Namespace(tuple(attributes.values()), tuple(attributes), _described(owner, name))

    def _attributes(self, owner: Any, usage: Usage, name: str) -> dict[str, Type]:
        wanted = usage.attributes
        if usage.whole:
            self.handed_on.append(owner)
            wanted = wanted | {each: WHOLE for each in sorted(self.mentioned) if _has(owner, each)}
        return {
            attribute: self.visit(value, inner, f"{name}.{attribute}")
            for attribute, inner in wanted.items()
            if (value := getattr(owner, attribute, MISSING)) is not MISSING
        }


def _as_tuples(field: Any) -> Any:
    return tuple(map(_as_tuples, field)) if isinstance(field, np.ndarray) else field


def _has(owner: Any, attribute: str) -> bool:
    """`hasattr`, without running a property."""
    return attribute in getattr(owner, "__dict__", ()) or hasattr(type(owner), attribute)


def _described(owner: Any, name: str) -> str:
    return f"`{name}` (a {type(owner).__name__})"
