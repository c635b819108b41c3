"""The compiler's types.

Types are interned, so comparing and hashing one costs the same at any depth, and a whole call can be
looked up by its type. A value of a type is a flat row of machine scalars, its `parts`. The `repr` of a
type is the same in every process, which makes it the key of the disk cache.
"""

import functools
import hashlib
import inspect
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Self, dataclass_transform

import numpy as np

from ..support.caches import remembered
from ..support.dtypes import dtype_of, is_bfloat16, kind_of
from .diagnostics import NestingError

if TYPE_CHECKING:
    from .code import Code

MOST_DEPTH = 64
MOST_ELEMENTS = 256
"""Of an array that a function makes, or that is an element."""
POINTER = "pointer"
SHARED = -2
"""A slot that arrays have besides their own if a write to one may be seen through another."""
AWARE, NAIVE = "aware", "naive"
POSITIONS, LABELS, COLUMNS = "positions", "labels", "columns"

_interned: weakref.WeakValueDictionary[tuple[Any, ...], Any] = weakref.WeakValueDictionary()
_interning = threading.RLock()
os.register_at_fork(after_in_child=_interning._at_fork_reinit)  # type: ignore[attr-defined]


@dataclass_transform(frozen_default=True, eq_default=False)
class _Interned(type):
    def __init__(cls, *definition: Any) -> None:
        super().__init__(*definition)
        # As a frozen dataclass's, but making each of those takes most of a millisecond at import.
        cls._field_names: tuple[str, ...] = (*getattr(cls, "_field_names", ()), *inspect.get_annotations(cls))

    def __call__(cls, *fields: Any) -> Any:
        found = _interned.get((cls, fields))
        if found is None:
            fresh, names = super().__call__(), cls._field_names
            fields = tuple(
                record_type(each) if getattr(each, "names", None) and isinstance(each, np.dtype) else each
                for each in fields
            )
            defaults = (getattr(cls, name) for name in names[len(fields) :])
            vars(fresh).update(zip(names, (*fields, *defaults), strict=True))
            if fresh.depth > MOST_DEPTH:
                raise NestingError(f"Tuples, records and views may be nested {MOST_DEPTH} deep at most. Flatten them.")
            # A call that leaves out defaults must find the same object as one that spells them out.
            with _interning:
                found = _interned[cls, fields] = _interned.setdefault((cls, fresh.fields), fresh)
        return found


class Type(metaclass=_Interned):
    @property
    def fields(self) -> tuple[Any, ...]:
        return tuple(getattr(self, name) for name in type(self)._field_names)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("Types are shared, and so cannot be changed.")

    def __repr__(self) -> str:
        fields = (f"{name}={getattr(self, name)!r}" for name in type(self)._field_names)
        return f"{type(self).__qualname__}({', '.join(fields)})"

    @property
    def depth(self) -> int:
        """The levels of tuples and views in it, which much of pydpl walks recursively."""
        return 0

    @property
    def parts(self) -> tuple[str, ...]:
        """The machine types of a value's scalars: NumPy's names for bool, integers, float32/64, or POINTER."""
        return ()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.fields


class Scalar(Type):
    """A NumPy scalar or, if `weak`, a Python number, which takes the type of its partner."""

    name: str
    weak: bool = False
    zone: str = ""
    """For a time of Python's, pandas' or Arrow's: AWARE or NAIVE. NumPy's own have neither, and go with both."""

    @functools.cached_property
    def dtype(self) -> np.dtype[Any]:
        return dtype_of(self.name)

    @functools.cached_property
    def kind(self) -> str:
        return kind_of(self.dtype)

    @functools.cached_property
    def parts(self) -> tuple[str, ...]:
        if self.kind == "c":
            return (f"float{self.dtype.itemsize * 4}",) * 2
        if self.kind in "mM":
            return ("int64",)
        # A 16-bit float is held in a float32, and rounded after each operation.
        return ("float32" if self.name in ("float16", "bfloat16") else self.name,)

    def __str__(self) -> str:
        return (
            {"b": "bool", "f": "float", "c": "complex"}.get(self.kind, "int")
            if self.weak
            else self.name + " with a time zone" * (self.zone == AWARE)
        )


BOOL, INT8, UINT8, INT32, UINT32, INT64, UINT64, FLOAT16, FLOAT32, FLOAT64 = map(
    Scalar, ("bool", "int8", "uint8", "int32", "uint32", "int64", "uint64", "float16", "float32", "float64")
)
# PY_UINT holds a Python integer that is not negative and may be 2**63 or more, such as a hash constant.
PY_BOOL, PY_INT, PY_UINT, PY_FLOAT, PY_COMPLEX = (
    Scalar(name, True) for name in ("bool", "int64", "uint64", "float64", "complex128")
)


class Unchecked(Scalar):
    """A Python integer that may have left 64 bits. Its `name` is the dtype that an array of them gets.

    Its parts are its low 64 bits, a doubt, and whether it is negative. With a doubt of 0 it is known in full, and is
    from -2**63 to 2**64 - 1. Otherwise only its lowest 65 - doubt bits are known. Only users' functions and the
    library see one: it is narrowed to PY_INT or PY_UINT on its way back into a kernel.
    """

    @functools.cached_property
    def parts(self) -> tuple[str, ...]:
        return "uint64", "uint8", "bool"


UNCHECKED_INT, UNCHECKED_UINT = Unchecked("int64", True), Unchecked("uint64", True)


class Composite(Type):
    items: tuple[Type, ...]

    @functools.cached_property
    def parts(self) -> tuple[str, ...]:
        return tuple(part for item in self.items for part in item.parts)

    @functools.cached_property
    def depth(self) -> int:
        is_level = isinstance(self, Tuple | Mapping) or (isinstance(self, Instance) and len(self.items) > 1)
        return max((item.depth for item in self.items), default=0) + is_level

    def with_items(self, items: tuple[Type, ...]) -> Self:
        return type(self)(items, *self.fields[1:])


class Tuple(Composite):
    """A tuple; with `names`, a named tuple; with `record` too, an element of that structured dtype."""

    names: tuple[str, ...] | None = None
    record: np.dtype[Any] | None = None

    def __str__(self) -> str:
        if shape := trailing_shape(self):
            return f"array of {' x '.join(map(str, shape))} {next(scalars(self))}"
        return f"({', '.join(map(str, self.items))}{',' * (len(self.items) == 1)})"


class Mapping(Composite):
    """A dict. Its items are its values, and its keys are constant values."""

    keys: tuple[Any, ...]

    def __str__(self) -> str:
        return "a dict"


class Box(Composite):
    """A list of one item, which is how a dict or a dataclass holds a value that may be replaced."""

    def __str__(self) -> str:
        return str(self.items[0].element)  # type: ignore[attr-defined]


class Generator(Composite):
    """A generator expression that has not run: its function, and the state of its first loop."""

    def __str__(self) -> str:
        return "a generator"


class ClassNames(tuple[str, ...]):
    """The field names of a class that is more than those. A cached type keeps only the `key` to its definition."""

    special: frozenset[str] = frozenset()
    """The special methods of its own, which algorithms do not call."""
    key = ""

    @classmethod
    def of(cls, names: tuple[str, ...], special: frozenset[str], definition: "Definition | None" = None) -> Self:
        made = cls(names)
        made.special = special
        if definition is not None:
            made.key = hashlib.sha256(repr(definition).encode()).hexdigest()[:32]
            vars(made)["held"] = _definitions[made.key] = definition
        return made

    @property
    def definition(self) -> "Definition | None":
        return _definitions.get(self.key)

    def __getstate__(self) -> dict[str, Any]:
        return {"special": self.special, "key": self.key}

    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        return f"{tuple(self)} with {sorted(self.special)} {self.key}"


_definitions: weakref.WeakValueDictionary[str, "Definition"] = weakref.WeakValueDictionary()
_SPECIAL_METHODS = frozenset(
    f"__{name}__"
    for name in "add radd iadd mul rmul imul eq ne lt le gt ge bool len getitem contains iter".split()  # noqa: SIM905
)


@functools.lru_cache(maxsize=256)
def field_names(cls: type) -> tuple[str, ...] | None:
    """Return the `names` for a class of tuples."""
    names = getattr(cls, "_fields", None)
    special = frozenset(name for name in _SPECIAL_METHODS if getattr(cls, name, None) is not getattr(tuple, name, None))
    if names is None or not special:
        return names
    return ClassNames.of(names, special)


class Maybe(Composite):
    """One item that is absent on some paths: None there or, if `unbound`, not assigned. A flag comes first."""

    unbound: bool = False

    @functools.cached_property
    def parts(self) -> tuple[str, ...]:
        return ("bool", *self.items[0].parts)

    def __str__(self) -> str:
        return f"{self.items[0]} or None"


class Namespace(Composite):
    """The attributes that a function uses of a module or an object."""

    names: tuple[str, ...]
    description: str

    def __str__(self) -> str:
        return self.description


class Function(Composite):
    """A user's function. Its items are the globals, closure cells and defaults that it uses, by name."""

    names: tuple[str, ...]
    code: "Code"

    def __str__(self) -> str:
        return f"function {self.code.name}"


class Partial(Composite):
    """A callable, then its leading arguments, then the values of its `keywords`."""

    keywords: tuple[str, ...] = ()

    def __str__(self) -> str:
        return str(self.items[0])


class Instance(Composite):
    """An instance of one of pydpl's `Node` classes, whose methods run in kernels."""

    cls: type["Node"]

    def field(self, name: str) -> Any:
        return self.items[self.cls.field_names.index(name)]

    def __str__(self) -> str:
        return self.cls.__name__


class Cursor(Composite):
    """The state of a `for` loop: the sequence, its length, and the position in it."""


class Slice(Composite):
    """Start, stop and step."""


class Node:
    """The base of classes that exist only inside kernels. Annotated attributes are their fields, in order.

    `streamed` names the fields that are ranges accessed only at the index that the node itself is given.
    """

    field_names: tuple[str, ...] = ()
    streamed: tuple[str, ...] = ()

    def __init_subclass__(cls) -> None:
        cls.field_names = (*cls.field_names, *inspect.get_annotations(cls))

    @classmethod
    @remembered
    def of(cls, *items: Type) -> Instance:
        return Instance(items, cls)


class Layout(NamedTuple):
    """What a kernel is compiled to assume of an array's memory."""

    rank: int = 0
    """The number of extents and of strides that are passed. With none, the elements are adjacent."""
    aligned: bool = True
    vector: bool = False
    """Whether the elements are adjacent and start on a 16-byte boundary."""
    cell: bool = False
    """Whether the pointer is to the one element being worked on, which the kernel has moved to a register."""
    known_strides: tuple[int | None, ...] = ()
    """For each axis of a stream: its stride if that is 0 or the element's size, so that loops along it vectorise."""


class Memory(Type):
    """A pointer, extents and strides in bytes. `slots` are the call's operands that it may point into."""

    dtype: np.dtype[Any]
    layout: Layout = Layout()
    slots: tuple[int, ...] = ()

    @functools.cached_property
    def parts(self) -> tuple[str, ...]:
        return (POINTER, *("int64",) * (2 * self.layout.rank))

    def placed(self, layout: Layout, slots: tuple[int, ...]) -> Self:
        return type(self)(self.dtype, layout, slots, *self.fields[3:])


class Stream(Memory):
    """An array read or written by flat index, unchecked: the algorithm answers for the bounds."""


class Array(Memory):
    """A captured array, indexed as in NumPy, with checks. If `weak`, it was a list and yields Python numbers."""

    weak: bool = False
    zone: str = ""
    keys: str = ""
    """What pandas takes a subscript for: LABELS, labels that equal the POSITIONS, or COLUMNS."""

    known: tuple[int | None, ...] = ()
    """Those of its extents and strides that a kernel is compiled for, with None for the others, or () for none."""

    def with_keys(self, keys: str) -> "Array":
        return Array(self.dtype, self.layout, self.slots, self.weak, self.zone, keys, self.known)

    def knowing(self, known: tuple[int | None, ...]) -> "Array":
        return type(self)(*self.fields[:-1], known if any(each is not None for each in known) else ())  # type: ignore[call-arg]

    def __str__(self) -> str:
        return f"{self.layout.rank}-d array of {self.dtype}"


class Local(Type):
    """A view of an array or list that a function has made. Its elements are in `home`: see heap.py."""

    home: str
    element: Type
    known: tuple[int | None, ...]
    """Its offset, extents and strides, counted in elements. Each that is None here is one of its parts."""
    lists: int = 0
    """How many of its first axes are Python's lists."""

    @property
    def rank(self) -> int:
        return len(self.known) // 2

    @property
    def shape(self) -> tuple[int | None, ...]:
        return self.known[1 : 1 + self.rank]

    @functools.cached_property
    def parts(self) -> tuple[str, ...]:
        return ("int64",) * self.known.count(None)

    def __str__(self) -> str:
        extents = " x ".join("n" if extent is None else str(extent) for extent in self.shape)
        return f"{'list' if self.lists else 'array'} of {extents} {self.element}" if self.rank else str(self.element)


class LongRow(Type):
    """An array that is too long to be an element. A map can still write it straight to a row of its output."""

    element: Scalar
    shape: tuple[int | None, ...]
    row: Array | None = None
    """If it is in memory, a user's function can be given it."""

    @property
    def parts(self) -> tuple[str, ...]:
        return () if self.row is None else self.row.parts

    def __str__(self) -> str:
        return f"an array of more than {MOST_ELEMENTS} numbers"


class Aliases(Type):
    """What is known, on one path, of arrays that were copied where Python would have shared them: see heap.py."""

    twins: frozenset[tuple[str, str | int]] = frozenset()
    stale: frozenset[str] = frozenset()


class Progression(Type):
    """A `range`: start, step and length."""

    @property
    def parts(self) -> tuple[str, ...]:
        return ("int64",) * 3

    def __str__(self) -> str:
        return "range"


class Address(Type):
    """Raw memory that a kernel works in."""

    @property
    def parts(self) -> tuple[str, ...]:
        return (POINTER,)


class Static(Type):
    """A value that is known when compiling: None, a string, a flag, a type, or one of pydpl's own functions."""

    value: Any

    def __repr__(self) -> str:
        name = getattr(self.value, "__qualname__", None)
        return f"Static({self.value.__module__}.{name})" if name else f"Static({self.value!r})"

    def __str__(self) -> str:
        return "str" if isinstance(self.value, str) else getattr(self.value, "__name__", str(self.value))


class Message(Composite):
    """Text that the host makes of these items, the last of which are `keywords`. It can only be printed or raised."""

    operation: str
    keywords: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "text made from a value that is not a constant"


class Literal(Type):
    """A constant of the kernel, as a node's field or an entry's parameter: an integer or a string."""

    value: Any


class Fixed(Type):
    """A captured number that a kernel is compiled for, and so is not passed. It holds the constant value."""

    value: Any


class Huge(Type):
    """An integer literal that needs more than 64 bits. It can be compared, masked, or turned into a float."""

    value: int

    def __str__(self) -> str:
        return "an integer of more than 64 bits"


class Builtin(Type):
    """A function of Python or NumPy, known by a name such as "np.add" or "math.sin"."""

    name: str

    def __str__(self) -> str:
        return self.name


class TupleClass(Composite):
    """A named tuple's class, or a dataclass. Its items are the defaults of the fields `defaulted`."""

    names: tuple[str, ...]
    defaulted: tuple[str, ...]

    def __str__(self) -> str:
        return "a class"


class Definition(Composite):
    """The methods, properties and constants of a user's class, by `names`, and how an instance is made."""

    names: tuple[str, ...]
    kinds: tuple[str, ...]
    label: str
    positional: tuple[str, ...] = ()
    defaults: tuple[Type, ...] = ()
    defaulted: tuple[str, ...] = ()
    factories: tuple[str, ...] = ()
    """The fields whose default is a function to call."""
    is_dataclass: bool = False
    is_mutable: bool = False


class OwnClass(Type):
    """A class, as its own methods refer to it."""

    label: str


class Member(Type):
    """A member of an enum. It is held as its code, which for an enum that `is_number` is its value."""

    label: str
    names: tuple[str, ...]
    codes: tuple[int, ...]
    values: tuple[Any, ...]
    is_number: bool
    is_flag: bool

    @property
    def parts(self) -> tuple[str, ...]:
        return ("int64",)

    def __str__(self) -> str:
        return self.label


class ExceptionClass(Type):
    """A captured exception class, which stays on the host as operand `slot` of the call."""

    slot: int = -1


class Raisable(Composite):
    """An exception, ready for `raise`: a built-in class by name or a captured one by slot, and its arguments."""

    exception: str | int
    keywords: tuple[str, ...] = ()


class Unsupported(Type):
    """A captured value that no kernel can use. It is an error only if it is used."""

    description: str


class Unbound(Type):
    """The type of a variable on a path that has not assigned it."""


class Never(Type):
    """The result of a function that always raises."""


NONE = Static(None)
NEVER = Never()
PROGRESSION = Progression()
ADDRESS = Address()


@functools.cache
def scalar_type(dtype: np.dtype[Any]) -> Scalar:
    return Scalar(dtype.name)


def record_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return a copy for a type to hold. The names of a user's can be changed, and its metadata is not compared."""
    if is_bfloat16(dtype):
        return dtype
    if dtype.names is None:
        return np.dtype((record_type(dtype.base), dtype.shape) if dtype.shape else dtype.str)
    formats, offsets = zip(*(dtype.fields[name][:2] for name in dtype.names), strict=True)  # type: ignore[index]
    layout = {
        "names": dtype.names,
        "formats": list(map(record_type, formats)),
        "offsets": offsets,
        "itemsize": dtype.itemsize,
    }
    titles = [(*dtype.fields[name], None)[2] for name in dtype.names]  # type: ignore[index]
    return np.dtype(layout | ({"titles": titles} if any(titles) else {}), dtype.isalignedstruct)  # type: ignore[call-overload]


def scalars(element: Type) -> Iterator[Scalar]:
    """Yield the scalar fields of an element type, depth first."""
    if isinstance(element, Scalar):
        yield element
    elif isinstance(element, Composite):
        for item in element.items:
            yield from scalars(item)


def is_element(candidate: Type) -> bool:
    """Whether arrays can hold this type: a number, or tuples of numbers."""
    if isinstance(candidate, Tuple):
        return bool(candidate.items) and all(map(is_element, candidate.items))
    return isinstance(candidate, Scalar)


def is_storable(candidate: Type) -> bool:
    """Whether a map can give it."""
    if isinstance(candidate, Tuple):
        return bool(candidate.items) and all(map(is_storable, candidate.items))
    return isinstance(candidate, Scalar | LongRow)


@remembered
def array_element(item: Type, shape: tuple[int, ...]) -> Type:
    """Return the type of an element that is itself an array: nested tuples, whose records are sub-array dtypes."""
    if not shape:
        return item
    assert isinstance(item, Scalar)
    return Tuple((array_element(item, shape[1:]),) * shape[0], None, np.dtype((item.dtype, shape)))


def trailing_shape(element: Type) -> tuple[int, ...]:
    """Return the shape of an element that is an array of numbers, and () for any other."""
    if isinstance(element, LongRow):
        return element.shape  # type: ignore[return-value]
    is_array = isinstance(element, Tuple) and element.record is not None and element.record.base.names is None
    return element.record.shape if is_array else ()  # type: ignore[attr-defined]


def map_scalars(element: Type, change: Callable[[Scalar], Type]) -> Type:
    if isinstance(element, Tuple):
        return retyped(element, tuple(map_scalars(item, change) for item in element.items))
    return change(element) if isinstance(element, Scalar) else element


def retyped(original: Tuple, items: tuple[Type, ...]) -> Tuple:
    """Return `original` with new item types. A record whose fields change type gets a dtype to match."""
    if original.record is None or items == original.items:
        return original.with_items(items)
    return Tuple(items, original.names, _dtype_like(original.record, items))


def _dtype_like(dtype: np.dtype[Any], items: tuple[Any, ...]) -> np.dtype[Any]:
    def of(item: Any) -> np.dtype[Any]:
        return item.dtype if isinstance(item, Scalar) else item.record

    if dtype.names is None:
        return np.dtype((of(items[0]).base, (len(items), *of(items[0]).shape)))
    return np.dtype([(name, of(item)) for name, item in zip(dtype.names, items, strict=True)])


@remembered
def checked(held: Type) -> Type:
    """Return the type with each `Unchecked` integer in it narrowed."""
    if isinstance(held, Composite):
        return held.with_items(tuple(map(checked, held.items)))
    return Scalar(held.name, True) if isinstance(held, Unchecked) else held


def strong(element: Type) -> Type:
    """Return the type that NumPy would store this one as."""
    return map_scalars(element, lambda scalar: Scalar(scalar.name))
