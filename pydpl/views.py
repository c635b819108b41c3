"""Lazy ranges. A view holds no elements: it is computed inside the kernel that reads or writes it.

Views have `len` and slices, which count their elements in C order. They are flat, except that a `ShapedView` counts as
an n-d array. Their arrays and functions are read when an algorithm is called.
"""

import builtins
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import TYPE_CHECKING, Any, Generic, Literal, SupportsIndex, TypeVar, cast, overload

import numpy as np

from .algorithms.maps import copy
from .algorithms.signatures import Fields, Scalar, Unknown
from .policies.calls import results
from .policies.calls.policy import par
from .policies.compiler.types import scalar_type
from .policies.interop.foreign import is_used_in_place
from .policies.memory.buffer import NDArray
from .policies.operands import ranges, shaped, windows
from .policies.operands.arguments import (
    Role,
    is_awaiting,
    read_count,
    read_element,
    read_function,
    read_items,
    read_option,
    read_range,
)
from .policies.operands.capture import Captured, capture
from .policies.operands.ranges import Range
from .policies.operands.reading import Reading, is_future, resolved
from .policies.operands.rows import of_operand as rows_of
from .policies.primitives import converted
from .policies.support.dtypes import dtype_of
from .policies.support.errors import TrackedTensorError
from .policies.support.lazy import traceable

if TYPE_CHECKING:
    import typing_extensions

    from .overloads.views import Decorators

    _overloads = cast(Decorators, None)
    _Home = typing_extensions.TypeVar("_Home", covariant=True, default=Any)
    _Element = typing_extensions.TypeVar("_Element", covariant=True, default=Any)
else:

    class _NoOverloads:
        def __getattr__(self, name):
            return lambda function: function

    _overloads = _NoOverloads()
    _Home, _Element = TypeVar("_Home", covariant=True), TypeVar("_Element", covariant=True)

__all__ = [
    "ShapedView",
    "View",
    "broadcast",
    "discard",
    "enumerate",
    "indices",
    "iota",
    "permute",
    "repeat",
    "reverse",
    "rows",
    "stencil",
    "transform",
    "transform_output",
    "zip",
]

_ELEMENTS_AT_ONCE = 1 << 16
_PLAIN_TYPES = "?bhilqBHILQefd"


class Kind:
    """How a view is made: `build(label, *parts)` gives its range, and each part is read by a role, or all by one."""

    def __init__(self, build: Callable[..., Range], *roles: Role) -> None:
        self.build, self.roles = build, roles

    def __reduce__(self) -> str:
        return next(name for name, each in globals().items() if each is self)


class View(Generic[_Home, _Element]):
    """What the functions of `dpl.views` return."""

    __slots__ = ("_call", "_has_futures", "_is_output", "_kind", "_parts", "_size")

    def __init__(
        self, call: tuple[Any, ...], kind: Kind, parts: tuple[Any, ...], size: int | None, is_output: bool = False
    ) -> None:
        self._call = call
        """The name of what made it, and the arguments."""
        self._kind, self._parts, self._is_output, self._has_futures = kind, parts, is_output, False
        self._size = size
        """None if it depends on a future."""

    def _pydpl_range(self, label: str) -> Range:
        return self._kind.build(label, *self._parts).flat()

    def _pydpl_frozen(self, reading: Reading, at: str, name: str) -> "View":
        reading.require(at, "{0}._kind is {1} and len({0}._parts) == {2}", self._kind, len(self._parts))
        pairs = builtins.enumerate(builtins.zip(itertools.cycle(self._kind.roles), self._parts))
        parts = tuple(role(reading, reading.follow(at, f"{{}}._parts[{k}]"), part, name) for k, (role, part) in pairs)
        frozen = self._with_parts(parts)
        frozen._has_futures = any(map(is_awaiting, parts))
        return frozen

    def _with_parts(self, parts: tuple[Any, ...]) -> "View":
        return View(self._call, self._kind, parts, self._size, self._is_output)

    def __len__(self) -> int:
        return self._pydpl_range("a view").size if self._size is None else self._size

    @overload
    def __getitem__(self, key: SupportsIndex) -> _Element: ...
    @overload
    def __getitem__(self, key: slice) -> "View[_Home, _Element]": ...
    def __getitem__(self, key: Any) -> Any:
        """Return a view of a slice, or one element, which is computed on the host."""
        if isinstance(key, slice):
            size = len(range(self._size or 0)[key])
            parts = (self, key.start, key.stop, key.step)
            return View(("slice", self, key), _SLICE, parts, None if self._size is None else size, self._is_output)
        position = range(len(self))[key]
        return next(iter(self[position : position + 1]))

    def _on_host(self) -> Any:
        source = ranges.as_input(self)
        output = results.new_output(par, ranges.stored_type(source.element), source.shape, None)
        copy(par, self, out=cast(Any, output.range))
        return output.result()

    def __iter__(self) -> Iterator[_Element]:
        for start in range(0, len(self), _ELEMENTS_AT_ONCE):
            yield from _elements(self[start : start + _ELEMENTS_AT_ONCE]._on_host())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        """Compute the elements on the host. Tuples become rows."""
        if copy is False:
            raise ValueError("A view holds no elements, so NumPy can only have a copy.")
        elements = self._on_host()
        return np.asarray(_fields_last(elements) if isinstance(elements, tuple) else elements, dtype)

    def __repr__(self) -> str:
        return f"<dpl view: {described(self)}, {'a pending number of' if self._size is None else self._size} elements>"


class ShapedView(View[_Home, _Element]):
    """A view that counts as an n-d array: for the shape of results, for `axis=`, and in tuples of ranges."""

    __slots__ = ("_shape",)

    def __init__(
        self,
        call: tuple[Any, ...],
        kind: Kind,
        parts: tuple[Any, ...],
        shape: tuple[int, ...] | None,
        is_output: bool = False,
    ) -> None:
        View.__init__(self, call, kind, parts, None if shape is None else math.prod(shape), is_output)
        self._shape = shape
        """None if it depends on a future."""

    def _pydpl_range(self, label: str) -> Range:
        return self._kind.build(label, *self._parts)

    def _with_parts(self, parts: tuple[Any, ...]) -> View:
        return ShapedView(self._call, self._kind, parts, self._shape, self._is_output)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._pydpl_range("a view").shape if self._shape is None else self._shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __repr__(self) -> str:
        return f"<dpl view: {described(self)}, {'a pending shape' if self._shape is None else f'shape {self._shape}'}>"


def _fields_last(fields: tuple[Any, ...]) -> NDArray:
    whole, levels = np.asarray(fields), 0
    while isinstance(fields, tuple):
        fields, levels = fields[0], levels + 1
    return np.transpose(whole, (*range(levels, whole.ndim), *range(levels)[::-1]))


def described(operand: Any) -> str:
    """Return a short description, which reads no elements."""
    if isinstance(operand, View):
        name, *arguments = operand._call
        if name != "slice":
            return f"{name}({', '.join(map(described, arguments))})"
        base, key = arguments
        bounds = ("" if each is None else str(each) for each in (key.start, key.stop, key.step))
        return f"{described(base)}[{':'.join(bounds).removesuffix(':')}]"
    if isinstance(operand, tuple):
        return f"({', '.join(map(described, operand[:8]))}{', ...' * (len(operand) > 8)})"
    if getattr(operand, "shape", ()) and hasattr(operand, "dtype"):
        return f"{operand.dtype}{list(operand.shape)}"
    if isinstance(operand, Sized) and not isinstance(operand, range) and getattr(operand, "shape", None) != ():
        return f"{type(operand).__name__}[{len(operand)}]"
    return getattr(operand, "__name__", None) or repr(operand)


def _elements(result: Any) -> Iterator[Any]:
    return builtins.zip(*map(_elements, result), strict=True) if isinstance(result, tuple) else iter(result)


def _read_input(reading: Reading, at: str, value: Any, name: str) -> Any:
    """A part that is only read, even in an output."""
    is_writing, reading.is_writing = reading.is_writing, False
    frozen = read_range(reading, at, value, name)
    reading.is_writing = is_writing
    return frozen


def _zipped(label: str, *operands: Any) -> Range:
    parts = [ranges.as_range(operand, label) for operand in operands]
    _require_one_length([part.size for part in parts])
    return ranges.zipped(parts)


def _require_one_length(sizes: list[int]) -> None:
    if not ranges.all_equal(sizes):
        raise ValueError(f"`zip` needs ranges of one length, but has {sizes}.")


def _enumerated(label: str, x: Any) -> Range:
    source = ranges.as_range(x, label)
    return ranges.zipped([ranges.counting(source.size), source])


def _read_shape(reading: Reading, at: str, value: Any, name: str) -> Any:
    return read_items(reading, at, value, name, read_count)


def _read_range_or_number(reading: Reading, at: str, value: Any, name: str) -> Any:
    return (read_element if _is_number(value) else read_range)(reading, at, value, name)


def _is_number(operand: Any) -> bool:
    operand = ranges.contents_of(operand)
    return type(operand) is Captured or (not isinstance(operand, tuple) and ranges.is_numbers(operand))


def _range_or_number(operand: Any, label: str) -> Range:
    operand = resolved(operand)
    if not _is_number(operand):
        return ranges.as_range(operand, label)
    lone = ranges.repeated(ranges.as_element(ranges.contents_of(operand), "xs"), 1)
    lone.shape = ()
    return lone


def _stencil(label: str, x: Any, radius: Any, mode: str | None, constant: Any) -> Range:
    outside = None if constant is None else ranges.as_element(constant, "boundary")
    return windows.stencil(ranges.as_range(x, label), radius, mode, outside)


_SLICE = Kind(lambda label, x, *bounds: ranges.as_range(x, label)[slice(*bounds)], read_range, *[read_count] * 3)
_IOTA = Kind(
    lambda label, integers, dtype: converted(ranges.of_integers(ranges.contents_of(integers)), scalar_type(dtype)),
    *(read_range, read_option),
)
_REPEAT = Kind(lambda label, value, n: ranges.repeated(ranges.as_element(value, "value"), n), read_element, read_count)
_ZIP = Kind(_zipped, read_range)
_ENUMERATE = Kind(_enumerated, read_range)
_TRANSFORM = Kind(
    lambda label, x, f: ranges.mapped(ranges.as_range(x, label), capture(f, "f")), read_range, read_function
)
_REVERSE = Kind(lambda label, x: ranges.as_range(x, label)[::-1], read_range)
_PERMUTE = Kind(
    lambda label, x, indices: ranges.permuted(ranges.as_range(x, label), ranges.as_input(indices, "indices")),
    *(read_range, _read_input),
)
_DISCARD = Kind(lambda label, n: ranges.discarded(n), read_count)
_TRANSFORM_OUTPUT = Kind(
    lambda label, x, f: ranges.mapped_output(ranges.as_range(x, label), f), read_range, read_function
)
WHOLE = Kind(lambda label, x: ranges.as_range(x, label), read_range)
_INDICES = Kind(lambda label, shape: shaped.indices(shape), _read_shape)
_BROADCAST = Kind(lambda label, *xs: shaped.broadcast([_range_or_number(x, label) for x in xs]), _read_range_or_number)
_STENCIL = Kind(_stencil, _read_input, read_option, read_option, read_element)
_ROWS = Kind(lambda label, x, ndim: rows_of(x, ndim, label), read_range, read_option)
_SHAPED_ZIP = Kind(lambda label, *xs: ranges.of_tuple(xs, label), read_range)


def _has_pending(operand: Any) -> bool:
    if not isinstance(operand, tuple | View):
        return is_future(operand)
    try:
        return is_awaiting(read_range(Reading(), "", operand, "x"))
    except TrackedTensorError:  # Only a call can read it, so its size is left until then too.
        return True


def _size_of(operand: Any, check: Callable[[Any], Range] = ranges.as_input) -> int | None:
    """Return an operand's size, or None if it depends on a future. One that is no plain array is checked now."""
    cls = type(operand)
    if cls is np.ndarray and operand.dtype.char in _PLAIN_TYPES:
        return operand.size
    if isinstance(operand, View) and not (operand._is_output or check is ranges.as_output):
        return operand._size
    if is_used_in_place(cls) and hasattr(cls, "shape"):
        return math.prod(operand.shape)
    if cls is tuple and len(shapes := {getattr(each, "shape", ()) for each in operand}) == 1 and shapes != {()}:
        return [_size_of(each, check) for each in operand][-1]
    return None if _has_pending(operand) else check(operand).size


def _shape_of(operand: Any, check: Callable[[Any], Range] = ranges.as_input) -> tuple[int, ...] | None:
    """As `_size_of`."""
    cls = type(operand)
    if cls is ShapedView and not (operand._is_output or check is ranges.as_output):
        return operand._shape
    if (cls is np.ndarray and operand.dtype.char in _PLAIN_TYPES) or (is_used_in_place(cls) and hasattr(cls, "shape")):
        return tuple(operand.shape)
    is_of_arrays = cls is tuple and all(hasattr(type(each), "shape") and not _is_number(each) for each in operand)
    if is_of_arrays and len(shapes := {_shape_of(each, check) for each in operand}) == 1:
        return shapes.pop()
    return None if _has_pending(operand) else check(operand).shape


def _is_shaped(operand: Any) -> bool:
    return type(operand) is ShapedView or (isinstance(operand, tuple) and any(map(_is_shaped, operand)))


def _either_way(operand: Any) -> Range:
    return ranges.as_range(operand, "the operand of a view")


def _is_output(*operands: Any) -> bool:
    return any(isinstance(each, View) and each._is_output for each in operands)


def _count(n: SupportsIndex) -> int:
    if operator.index(n) < 0:
        raise ValueError(f"A view's length cannot be negative, but it is {n}.")
    return operator.index(n)


@traceable
def iota(
    start: SupportsIndex, stop: SupportsIndex | None = None, step: SupportsIndex = 1, *, dtype: Any = np.int64
) -> View[Literal["nowhere"], Scalar]:
    """The integers of `range(start, stop, step)`, or of `range(start)`, as `dtype`.

    >>> dpl.copy(dpl.par, iota(10, 0, -3))
    array([10,  7,  4,  1])
    """
    integers = range(0, start, step) if stop is None else range(start, stop, step)
    element = scalar_type(dtype_of(dtype))
    if element.kind not in "iuf":
        raise TypeError(f"`iota` counts in an integer or float type, not {element}.")
    bounds = np.iinfo(np.int64 if element.kind == "f" else element.dtype)
    if integers and not all(bounds.min <= end <= bounds.max for end in (integers[0], integers[-1])):
        raise OverflowError(f"The values of {integers} do not fit in {element}. Pass a wider `dtype`.")
    return View(
        ("iota", integers.start, integers.stop, *[step] * (step != 1)), _IOTA, (integers, element.dtype), len(integers)
    )


@traceable
def repeat(value: Any, n: SupportsIndex) -> View[Literal["nowhere"], Unknown]:
    """`value`, `n` times.

    >>> dpl.copy(dpl.par, repeat(7, 3))
    array([7, 7, 7])
    """
    element, size = read_element(Reading(), "", value, "value"), _count(n)
    if not is_awaiting(element):
        element = ranges.as_element(element, "value")
    return View(("repeat", value, size), _REPEAT, (element, size), size)


@_overloads.zipped
@traceable
def zip(*xs: Any) -> View:
    """Tuples of the elements at each position. The lengths must agree. Writable if they all are.

    If one is a shaped view, so is the result, and the arrays and shaped views must have one shape.

    >>> dpl.copy(dpl.par, zip([1, 2], [0.5, 1.5]))
    (array([1, 2]), array([0.5, 1.5]))
    """
    if not xs:
        raise TypeError("`zip` needs at least one range.")
    if _is_shaped(xs):
        return ShapedView(("zip", *xs), _SHAPED_ZIP, xs, _shape_of(xs, _either_way), _is_output(*xs))
    sizes = [_size_of(x, _either_way) for x in xs]
    _require_one_length(known := [size for size in sizes if size is not None])
    return View(("zip", *xs), _ZIP, xs, next(iter(known), None), _is_output(*xs))


@_overloads.enumerated
@traceable
def enumerate(x: Any) -> View:
    """Pairs of each position and its element.

    >>> dpl.transform(dpl.par, enumerate([5, 6]), lambda i, v: i * v)
    array([0, 6])
    """
    return View(("enumerate", x), _ENUMERATE, (x,), _size_of(x))


@_overloads.transformed
@traceable
def transform(x: Any, f: Callable[..., Any]) -> View:
    """`f` of each element. It is shaped if `x` is a shaped view, or a tuple with one in it.

    >>> int(dpl.reduce(dpl.par, transform(iota(4), lambda v: v * v)))
    14
    """
    _require_function(f)
    if _is_shaped(x):
        return ShapedView(("transform", x, f), _TRANSFORM, (x, f), _shape_of(x))
    return View(("transform", x, f), _TRANSFORM, (x, f), _size_of(x))


@_overloads.rearranged
@traceable
def reverse(x: Any) -> View:
    """The elements from last to first. Writable if `x` is.

    >>> dpl.inclusive_scan(dpl.par, reverse([1, 2, 3]))
    array([3, 5, 6])
    """
    return View(("reverse", x), _REVERSE, (x,), _size_of(x, _either_way), _is_output(x))


@_overloads.rearranged
@traceable
def permute(x: Any, indices: Any) -> View:
    """`x[i]` for each `i` of `indices`. A negative one counts from the end. Writable if `x` is.

    >>> dpl.copy(dpl.par, permute([10, 20, 30], [2, 0]))
    array([30, 10])
    """
    _size_of(x, _either_way)
    view = View(("permute", x, indices), _PERMUTE, (x, indices), _size_of(indices), _is_output(x))
    if "int" not in str(getattr(indices, "dtype", "")) and not _has_pending(view):
        _either_way(view)  # Raises now for indices that are no integers.
    return view


def discard(n: SupportsIndex) -> View:
    """An output of `n` elements that drops what is stored in it.

    >>> len(dpl.copy(dpl.par, [1, 2], out=discard(2)))
    2
    """
    size = _count(n)
    return View(("discard", size), _DISCARD, (size,), size, True)


def transform_output(out: Any, f: Callable[..., Any]) -> View:
    """An output that stores `f` of each value in `out`.

    >>> y = np.zeros(3)
    >>> _ = dpl.inclusive_scan(dpl.par, [1, 2, 3], out=transform_output(y, lambda total: total / 2))
    >>> y
    array([0.5, 1.5, 3. ])
    """
    _require_function(f)
    if _is_shaped(out):
        shape = _shape_of(out, ranges.as_output)
        return ShapedView(("transform_output", out, f), _TRANSFORM_OUTPUT, (out, f), shape, True)
    return View(("transform_output", out, f), _TRANSFORM_OUTPUT, (out, f), _size_of(out, ranges.as_output), True)


def _counts(value: Any, name: str) -> tuple[int, ...]:
    try:
        counts = tuple(map(operator.index, value if np.iterable(value) else (value,)))
    except TypeError:
        raise TypeError(f"`{name}` must be an integer or a tuple of them, not {value!r}.") from None
    if counts and min(counts) < 0:
        raise ValueError(f"`{name}` is {value}, but it cannot be negative.")
    return counts


@_overloads.of_rows
@traceable
def rows(x: Any, ndim: SupportsIndex = 1) -> ShapedView:
    """The sub-arrays over the last `ndim` axes of the array `x`, in the shape of its other axes. Writable if `x` is.

    A function gets each as NumPy would give it, and may assign to it. An algorithm that moves or combines them takes
    rows of up to 256 numbers. A tuple of arrays gives tuples of rows.

    >>> dpl.transform(dpl.par, rows([[3.0, 4.0], [5.0, 12.0]]), np.linalg.norm)
    array([ 5., 13.])
    """
    (rank,) = _counts(operator.index(ndim), "ndim")
    is_plain = type(x) is np.ndarray or (is_used_in_place(type(x)) and hasattr(type(x), "shape"))
    if is_plain and rank <= len(x.shape):
        return ShapedView(("rows", x, rank), _ROWS, (x, rank), tuple(x.shape)[: len(x.shape) - rank])
    return ShapedView(("rows", x, rank), _ROWS, (x, rank), None if _has_pending(x) else rows_of(x, rank, "`x`").shape)


@traceable
def indices(shape: SupportsIndex | Iterable[SupportsIndex]) -> ShapedView[Literal["nowhere"], Fields]:
    """The coordinates `(i, j, ...)` of each cell of `shape`, as int64.

    >>> dpl.transform(dpl.par, indices((2, 3)), lambda i, j: 10 * i + j)
    array([[ 0,  1,  2],
           [10, 11, 12]])
    """
    extents = _counts(shape, "shape")
    if max((math.prod(extents), *extents)) >= 2**63:
        raise ValueError(f"The shape {extents} has more cells than an int64 can count.")
    return ShapedView(("indices", extents), _INDICES, (extents,), extents)


@_overloads.shaped
@traceable
def broadcast(*xs: Any) -> ShapedView[Any, Fields]:
    """Tuples with a field from each of `xs`, which are broadcast together as in NumPy. A flat view has one axis.

    >>> dpl.transform(dpl.par, broadcast([[10], [20]], [1, 2, 3]), lambda a, b: a + b)
    array([[11, 12, 13],
           [21, 22, 23]])
    """
    if not xs:
        raise TypeError("`broadcast` needs at least one array.")
    shapes = [() if _is_number(x) else _shape_of(x, _either_way) for x in xs]
    known = [each for each in shapes if each is not None]
    shape = shaped.broadcast_shape(known or [()])
    return ShapedView(("broadcast", *xs), _BROADCAST, xs, shape if known == shapes else None, _is_output(*xs))


@_overloads.shaped
def stencil(
    x: Any, radius: SupportsIndex | Iterable[SupportsIndex], *, boundary: Any = None
) -> ShapedView[Any, Unknown]:
    """A window `w` round each cell of `x`: `w[0, 0]` is the cell, and `w[-1, 0]` is the one above it.

    `radius` is how far a window reaches: one number, or one for each axis. An offset past it raises `IndexError`.
    `boundary` says what lies outside `x`: "edge", "wrap", "reflect" or "symmetric", as in `np.pad`, or a constant.
    With none, the view leaves out the cells whose windows would reach outside.

    >>> dpl.transform(dpl.par, stencil([1, 2, 4, 8], 1), lambda w: w[1] - w[-1])
    array([3, 6])
    >>> dpl.transform(dpl.par, stencil([1, 2, 4, 8], 1, boundary=0), lambda w: w[1] - w[-1])
    array([ 2,  3,  6, -4])
    """
    reach: Any = radius if type(radius) is int and radius >= 0 else _counts(radius, "radius")
    if type(reach) is tuple and not np.iterable(radius):
        (reach,) = reach
    mode = boundary
    constant: Any = None
    if isinstance(boundary, str):
        if boundary not in windows.MODES:
            raise ValueError(f"`boundary` is {boundary!r}. Pass a constant, or one of {windows.MODES}.")
    elif type(boundary) is float or (type(boundary) is int and -(2**63) <= boundary < 2**63):
        mode, constant = windows.CONSTANT, boundary
    elif getattr(boundary, "ndim", 0):
        raise TypeError("`boundary` must be the name of a mode, a number or a tuple of numbers, not an array.")
    elif boundary is not None:
        mode, constant = windows.CONSTANT, read_element(Reading(), "", boundary, "boundary")
        constant = constant if is_awaiting(constant) else ranges.as_element(constant, "boundary")
    shape = _shape_of(x)
    shape = None if shape is None else windows.stencil_shape(shape, reach, mode)
    return ShapedView(("stencil", x, radius), _STENCIL, (x, reach, mode, constant), shape)


def _require_function(f: Any) -> None:
    if not callable(f):
        raise TypeError(f"`f` must be a function, not {type(f).__name__}.")
