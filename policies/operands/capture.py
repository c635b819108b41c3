"""Takes a snapshot of a function and all that it refers to: a type, and a flat list of leaves.

The type holds whatever decides the code; the leaves are numbers, ranges, buffers and exception classes,
which become kernel arguments. This never compiles, and never reads source. See reading.py for `at`.
"""

import builtins
import dataclasses
import enum
import functools
import operator
import types
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..compiler import journals
from ..compiler.builder import Intrinsic, resolved
from ..compiler.code import Code, Usage, code_of
from ..compiler.constants import number_of, static_type
from ..compiler.diagnostics import NestingError
from ..compiler.ir import Value
from ..compiler.program import MOST_FIELDS
from ..compiler.types import (
    PROGRESSION,
    PY_FLOAT,
    PY_INT,
    Array,
    Builtin,
    Composite,
    ExceptionClass,
    Function,
    Layout,
    Literal,
    Mapping,
    Member,
    Namespace,
    OwnClass,
    Partial,
    Static,
    Tuple,
    TupleClass,
    Type,
    Unsupported,
    field_names,
    is_element,
)
from ..interop.containers import conventions_of
from ..interop.equivalents import plain_equivalent
from ..interop.foreign import is_array, is_used_in_place
from ..memory.buffer import Buffer
from ..support.caches import remembered
from ..support.dtypes import kind_of
from ..support.integers import SizedRange, require_int64
from . import definitions
from .nodes import Indexed, IndexedGrid, Records
from .reading import MISSING, Reading, Stored, is_future, waiting
from .row_nodes import as_views

MOST_CAPTURES = 4096
_DEEPEST = 100
WHOLE = Usage(whole=True)
_EMPTY_JOURNAL = Buffer(0, (0,), (8,), journals.CELL, None), 0


class Captured(NamedTuple):
    type: Type
    leaves: list[Any]


class Awaited(Type):
    """A future, or a view of one, whose result is not there yet. It is the one leaf, and a later walk replaces it."""


def capture(value: Any, label: str = "a function") -> Captured:
    return value if type(value) is Captured and not awaits(value.type) else walk(value, label, waiting(), "")


def walk(value: Any, label: str, reading: Reading, at: str) -> Captured:
    mentioned: set[str] = set()
    while True:
        walker = _Walk(mentioned, reading)
        found = walker.visit(value, WHOLE, label, at)
        if not (overlooked := walker.handed_on and walker.overlooked_attributes()):
            return Captured(found, walker.leaves)
        mentioned |= overlooked


@remembered
def awaits(kind: Type) -> bool:
    return isinstance(kind, Awaited) or (isinstance(kind, Composite) and any(map(awaits, kind.items)))


@remembered
def may_write(kind: Type) -> bool:
    if isinstance(kind, Static):
        return isinstance(kind.value, Intrinsic)
    stores = isinstance(kind, Function) and kind.code.stores
    return stores or (isinstance(kind, Composite) and any(map(may_write, kind.items)))


@remembered
def has_function(kind: Type) -> bool:
    return isinstance(kind, Function) or (isinstance(kind, Composite) and any(map(has_function, kind.items)))


def read_leaves(reading: Reading, at: str, leaves: list[Any]) -> list[Any]:
    return [_read_leaf(reading, reading.follow(at, f"{{}}[{k}]"), leaf) for k, leaf in enumerate(leaves)]


def _read_leaf(reading: Reading, at: str, leaf: Any) -> Any:
    if isinstance(leaf, Buffer):
        return reading.buffer(at, leaf)
    if type(leaf) is Stored:
        return reading.stored(at, leaf)
    if isinstance(leaf, range):
        return reading.integers(at, leaf)
    reading.require(at, "(type({0}) is int) is {1}", type(leaf) is int)
    return reading.integer(at, leaf) if type(leaf) is int else reading.value(at, leaf)


def _with_replaced(kind: Type, replacements: Iterator[Type]) -> Type:
    if isinstance(kind, Composite):
        return kind.with_items(tuple(_with_replaced(item, replacements) for item in kind.items))
    return next(replacements) if isinstance(kind, Awaited) else kind


def names_of(cls: type) -> tuple[str, ...] | None:
    """Return the `names` for a class of tuples, with its methods as they are now."""
    if cls is tuple or not hasattr(cls, "_fields") or not definitions.has_members(cls):
        return field_names(cls)
    return capture(cls).type.names  # type: ignore[attr-defined]


def capture_function(function: Any, name: str) -> Captured:
    if not callable(function) and type(function) is not Captured:
        raise TypeError(f"`{name}` must be a function, not {type(function).__name__}.")
    return capture(function, name)


class _Walk:
    """Of an object, only the attributes that are used are captured.

    One that is handed on whole may end up in any function, so it gives every attribute in `mentioned`. Those
    are known only once the functions have been seen, so such an object takes another walk.
    """

    def __init__(self, mentioned: set[str], reading: Reading) -> None:
        self.mentioned, self.reading = mentioned, reading
        self.handed_on: list[Any] = []
        self.functions: list[tuple[Code, bool]] = []
        self.leaves: list[Any] = []
        self.open: list[int] = []
        self.visits = 0
        self.classes: list[type] = []
        """Those that the functions make instances of."""
        self.defining: tuple[type, ...] = ()

    def overlooked_attributes(self) -> set[str]:
        names = set().union(*(code.attributes_of_arguments(is_method) for code, is_method in self.functions))
        found = {name for name in names - self.mentioned if any(_has(owner, name) for owner in self.handed_on)}
        return found | {_mark(type(owner)) for owner in self.handed_on if type(owner) in self.classes} - self.mentioned

    def visit(self, value: Any, usage: Usage, name: str, at: str = "") -> Type:
        cls = type(value)
        if cls is float or (cls is int and -(2**63) <= value < 2**63):
            self.leaves += self.reading.number(at, value)
            return PY_FLOAT if cls is float else PY_INT
        if cls is np.ndarray:
            return self._array(value, name, at)
        self.visits += 1
        if self.visits > MOST_CAPTURES or len(self.open) > _DEEPEST:
            raise NestingError(
                f"A function is too large to compile: it reaches more than {MOST_CAPTURES} functions and objects, "
                f"or nests them more than {_DEEPEST} deep (at `{name}`). Put its data in arrays."
            )
        if id(value) in self.open and usage.whole:
            self.reading.unusual()
            return Unsupported(f"`{name}` refers to itself, and recursion is not supported. Use a loop")
        self.open.append(id(value))
        try:
            return self._visit(value, usage, name, at) or self._visit_unusual(value, usage, name)
        finally:
            self.open.pop()

    def _visit(self, value: Any, usage: Usage, name: str, at: str) -> Type | None:
        """For the kinds of value whose reading a transcript can repeat."""
        cls, reading = type(value), self.reading
        if cls is Captured:
            return self._snapshot(value, name, at)
        if isinstance(value, types.ModuleType) and not usage.whole:
            reading.require(at, "type({0}) is {1}", cls)
            return self._namespace(value, usage, name, at)
        if (
            isinstance(value, enum.Enum)
            and (self.functions or not isinstance(value, int))
            and not isinstance(value, str | float)
        ):
            return self._member(value, at)
        if (number := number_of(value)) is not None:
            self.leaves += reading.number(at, value)
            return number[0]
        if value is print:
            reading.require(at, "{0} is {1}", value)
            self.leaves += _EMPTY_JOURNAL
            return journals.JOURNAL
        if (known := static_type(value)) is not None:
            reading.require(at, "{0} is {1} or type({0}) is {2} and {0} == {1}", value, cls)
            return known
        if cls is types.FunctionType:
            return self._function(value, None, at)
        if cls is tuple:
            reading.require(at, "type({0}) is tuple and len({0}) == {1}", len(value))
            return self._tuple(value, None, name, at)
        if cls is range or cls is SizedRange:
            require_int64(value, f"`{name}`")
            self.leaves.append(reading.integers(at, value))
            return PROGRESSION
        if is_future(value):
            return self._future(value, usage, name, at)
        if hasattr(cls, "_pydpl_frozen"):
            return self._view(value._pydpl_frozen(reading, at, name), name)
        if isinstance(value, type) and issubclass(value, BaseException):
            reading.require(at, "issubclass({0}, BaseException) and {0}.__module__ != 'builtins'")
            self.leaves.append(reading.value(at, value))
            return ExceptionClass()
        return self._array(value, name, at) if is_used_in_place(cls) else None

    def _visit_unusual(self, value: Any, usage: Usage, name: str) -> Type:
        self.reading.unusual()
        if isinstance(value, types.ModuleType):
            return self._namespace(value, usage, name)
        if isinstance(value, tuple) and not callable(value):
            fields = field_names(type(value))
            if fields and usage.whole and definitions.has_members(type(value)):
                fields = getattr(self._record_class(type(value)), "names", fields)
            if fields and not usage.whole and not usage.attributes.keys() <= {*fields, "_replace"}:
                return self._namespace(value, usage, name)  # For its class's own methods and properties.
            return self._tuple(value, fields, name)
        if isinstance(value, np.void) and value.dtype.names:
            values = [_as_tuples(value[each]) for each in value.dtype.names]
            return Tuple(self._tuple(values, None, name).items, value.dtype.names, value.dtype)
        if isinstance(value, list) and value and (callable(value[0]) or hasattr(value[0], "__dlpack__")):
            return self._tuple(value, None, name)
        if type(value) is dict and len(value) <= MOST_FIELDS:
            keys = tuple(resolved(Value(self._constant(key, name))) for key in value)
            if all(isinstance(key.type, Static | Member) or is_element(key.type) for key in keys):
                return Mapping(tuple(self.visit(item, WHOLE, f"{name}[{key!r}]") for key, item in value.items()), keys)
        if isinstance(value, set | frozenset):
            return self._tuple(sorted(value, key=repr), None, name)
        if hasattr(type(value), "_pydpl_value"):
            return self.visit(value._pydpl_value(), usage, name)
        if isinstance(value, Buffer):
            return self._buffer(value.labelled(f"the captured array `{name}`"), False)
        if hasattr(type(value), "_pydpl_range"):
            return self._view(value, name)
        if is_array(value):
            return self._array(value, name)
        if usage.whole and (plain := plain_equivalent(value)) is not None:
            return self.visit(plain, WHOLE, name)
        if isinstance(value, type):
            return self._class(value, usage, name)
        if callable(value) and usage.whole:
            return self._callable(value, usage, name)
        if usage.whole and dataclasses.is_dataclass(value) and (instance := self._instance(value, name)):
            return instance
        return self._namespace(value, usage, name)

    def _snapshot(self, snapshot: Captured, name: str, at: str) -> Type:
        reading = self.reading
        if not (reading.is_transcribed or awaits(snapshot.type)):
            self.leaves += snapshot.leaves
            return snapshot.type
        reading.require(at, "type({0}) is {1} and {0}.type is {2}", Captured, snapshot.type)
        replacements = []
        for position, leaf in enumerate(snapshot.leaves):
            where = reading.follow(at, f"{{}}.leaves[{position}]")
            if is_future(leaf) or hasattr(type(leaf), "_pydpl_frozen"):
                replacements.append(self.visit(leaf, WHOLE, name, where))
            else:
                self.leaves.append(_read_leaf(reading, where, leaf))
        return _with_replaced(snapshot.type, iter(replacements)) if replacements else snapshot.type

    def _future(self, future: Any, usage: Usage, name: str, at: str) -> Type:
        where, found = self.reading.future(at, future)
        if is_future(found):
            self.leaves.append(found)
            return Awaited()
        if where is not None:
            return self.visit(found, usage, name, where)
        kind, leaves = capture(found, name)
        self.leaves += leaves
        return kind

    def _view(self, view: Any, name: str) -> Type:
        if getattr(view, "_has_futures", False):
            self.leaves.append(view)
            return Awaited()
        source = view._pydpl_range(f"`{name}`")
        self.leaves += [*source.leaves, source.size]
        if getattr(view, "ndim", 1) == 1:
            return Indexed.of(as_views(source.type), PY_INT)
        self.leaves += [0, *source.shape]
        return IndexedGrid.of(as_views(source.type), PY_INT, PY_INT, Tuple((PY_INT,) * len(source.shape)))

    def _tuple(self, items: Any, names: tuple[str, ...] | None, name: str, at: str = "") -> Any:
        if len(items) > MOST_FIELDS:
            return Unsupported(f"`{name}` has {len(items)} items, and a tuple may have {MOST_FIELDS}. Use an array")
        follow = self.reading.follow
        return Tuple(
            tuple(self.visit(item, WHOLE, name, follow(at, f"{{}}[{k}]")) for k, item in enumerate(items)), names
        )

    def _array(self, array: Any, name: str, at: str = "") -> Type:
        try:
            buffer = self.reading.array(at, array, f"the captured array `{name}`")
            conventions = conventions_of(array, buffer)
        except TypeError as refusal:
            self.reading.unusual()
            return Unsupported(str(refusal).rstrip("."))
        return self._buffer(buffer, *conventions)

    def _buffer(self, buffer: Buffer, *conventions: Any) -> Type:
        dtype = buffer.dtype
        if kind_of(dtype) == "V":
            return Records.of(Tuple(tuple(self._buffer(field) for field in buffer.fields()), dtype.names, dtype))
        self.leaves.append(buffer)
        return Array(dtype, Layout(len(buffer.shape)), (), *conventions)

    def _function(self, function: types.FunctionType, owner: Any, at: str = "") -> Type:
        code, source, reading = code_of(function.__code__), function.__code__, self.reading
        self.functions.append((code, owner is not None))
        reading.require_code(at, function)
        names, items = [], []
        for name, usage in code.globals.items():
            value, step = function.__globals__.get(name, MISSING), f"{{}}.__globals__[{name!r}]"
            if value is MISSING:
                reading.require(at, "{1} not in {0}.__globals__", name)
                value, step = getattr(builtins, name, MISSING), name
            names.append(f"outside {name}")
            items.append(self._variable(value, usage, name, reading.follow(at, step)))
        for k, (name, cell) in enumerate(zip(source.co_freevars, function.__closure__ or (), strict=True)):
            try:
                value = cell.cell_contents
            except ValueError:
                value = MISSING
            names.append(f"outside {name}")
            where = reading.follow(at, f"{{}}.__closure__[{k}].cell_contents")
            items.append(self._variable(value, code.variables.get(name, WHOLE), name, where))
        if code.raises_values:
            names.append(journals.CAPTURED_AS)
            items.append(journals.JOURNAL)
            self.leaves += _EMPTY_JOURNAL
        defaults = function.__defaults__ or ()
        reading.require(at, "len({0}.__defaults__) == {1}" if defaults else "not {0}.__defaults__", len(defaults))
        if source.co_kwonlyargcount:
            reading.unusual()
        last = zip(code.parameters[: source.co_argcount][::-1], defaults[::-1], strict=False)
        for k, (name, value) in enumerate((*last, *(function.__kwdefaults__ or {}).items())):
            names.append(name)
            where = reading.follow(at, f"{{}}.__defaults__[{~k}]")
            items.append(self.visit(value, code.variables.get(name, Usage()), name, where))
        made = Function(tuple(items), tuple(names), code)
        if owner is None:
            return made
        first = code.parameters[0] if code.parameters else "self"
        return Partial((made, self._owner(owner, code.variables.get(first, Usage()), first)))

    def _owner(self, owner: Any, usage: Usage, name: str) -> Type:
        is_plain_tuple = isinstance(owner, tuple) and not callable(owner)
        return self.visit(owner, usage, name) if is_plain_tuple else self._namespace(owner, usage, name)

    def _variable(self, value: Any, usage: Usage, name: str, at: str) -> Type:
        if value is not MISSING:
            return self.visit(value, usage, name, at)
        self.reading.unusual()
        return Unsupported(f"`{name}` is not defined")

    def _class(self, cls: Any, usage: Usage, name: str) -> Type:
        if cls in self.defining:
            return OwnClass(cls.__qualname__)
        if issubclass(cls, enum.Enum) and not issubclass(cls, str | float):
            return Static(self._enum(cls))
        makes_one = usage.whole or any(callable(getattr(cls, each, None)) for each in usage.attributes)
        if definitions.is_record_class(cls) and (makes_one or issubclass(cls, tuple)):
            self.classes.append(cls)
            return self._record_class(cls)
        if usage.whole:
            return Unsupported(f"the class `{cls.__name__}` cannot be used in a kernel. Use a dataclass")
        return self._namespace(cls, usage, name)

    def _constant(self, value: Any, name: str, *defining: type) -> Type:
        """Return a type that has no leaves."""
        walker = _Walk(self.mentioned, waiting())
        walker.defining, walker.functions, walker.handed_on = (
            (*self.defining, *defining),
            self.functions,
            self.handed_on,
        )
        walker.classes = self.classes
        try:
            return definitions.without_leaves(walker.visit(value, WHOLE, name), iter(walker.leaves), name)
        except NestingError as error:
            return Unsupported(str(error))

    def _record_class(self, cls: Any) -> Type:
        if cls in self.defining:
            return OwnClass(cls.__qualname__)
        if issubclass(cls, tuple) and not definitions.has_members(cls):
            defaults = getattr(cls, "_field_defaults", {})
            items = tuple(self.visit(value, WHOLE, name) for name, value in defaults.items())
            return TupleClass(items, field_names(cls) or (), tuple(defaults))
        define = definitions.of_named_tuple if issubclass(cls, tuple) else definitions.of_dataclass
        return define(cls, lambda value, name: self._constant(value, name, cls))

    def _instance(self, value: Any, name: str) -> Type | None:
        """Capture a dataclass's instance by its fields, if it may meet one that a function makes."""
        cls = type(value)
        if self.functions and _mark(cls) not in self.mentioned and not definitions.has_operators(cls):
            return None
        if not isinstance(made := self._record_class(cls), TupleClass):
            return None
        return Tuple(self._tuple([getattr(value, each) for each in made.names], None, name).items, made.names)

    def _enum(self, cls: Any) -> Member:
        return definitions.of_enum(cls, lambda value, name: self._constant(value, name, cls))

    def _member(self, member: enum.Enum, at: str) -> Type:
        cls = type(member)
        if cls in self.defining:
            return Unsupported(f"a method of `{cls.__name__}` must name its members through the class")
        if isinstance(member, int) and not definitions.has_members(cls):
            self.reading.require(at, "type({0}) is {1}", cls)
            self.leaves.append(self.reading.integer(f"int({at})", int(member)))
        else:
            self.reading.unusual()
            self.leaves.append(definitions.code_of(member))
        return self._enum(cls)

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

    def _namespace(self, owner: Any, usage: Usage, name: str, at: str = "") -> Type:
        if usage.whole and isinstance(owner, Collection) and not isinstance(owner, tuple):
            return Unsupported(f"{_described(owner, name)} cannot be used in a kernel. Use numbers, tuples and arrays")
        attributes = self._attributes(owner, usage, name, at)
        if len(attributes) < len(usage.attributes):
            self.reading.unusual()
        return Namespace(tuple(attributes.values()), tuple(attributes), _described(owner, name))

    def _attributes(self, owner: Any, usage: Usage, name: str, at: str = "") -> dict[str, Type]:
        wanted = usage.attributes
        if usage.whole:
            self.handed_on.append(owner)
            wanted = wanted | {each: WHOLE for each in sorted(self.mentioned) if _has(owner, each)}
        return {
            attribute: self.visit(value, inner, f"{name}.{attribute}", self.reading.follow(at, f"{{}}.{attribute}"))
            for attribute, inner in wanted.items()
            if (value := getattr(owner, attribute, MISSING)) is not MISSING
        }


def _as_tuples(field: Any) -> Any:
    return tuple(map(_as_tuples, field)) if isinstance(field, np.ndarray) else field


def _mark(cls: type) -> str:
    """Stands among the attributes that are mentioned for a class whose instances are captured as its own are made."""
    return f"class {cls.__qualname__}"


def _has(owner: Any, attribute: str) -> bool:
    """`hasattr`, without running a property."""
    return attribute in getattr(owner, "__dict__", ()) or hasattr(type(owner), attribute)


def _described(owner: Any, name: str) -> str:
    return f"`{name}` (a {type(owner).__name__})"
