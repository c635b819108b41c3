"""Lazy ranges. A view holds no elements: it is computed inside the kernel that reads or writes it.

Views are flat, and have `len` and slices. Their arrays and functions are read when an algorithm is called.
"""

import builtins
import operator
from collections.abc import Callable, Iterator, Sized
from typing import Any, SupportsIndex, overload

import numpy as np

from .algorithms.maps import copy
from .policies.calls import results
from .policies.calls.policy import par
from .policies.compiler.types import scalar_type
from .policies.memory.buffer import NDArray
from .policies.memory.place import HOST
from .policies.operands import ranges
from .policies.operands.capture import capture_function
from .policies.operands.ranges import Range
from .policies.primitives import converted

__all__ = [
    "View",
    "discard",
    "enumerate",
    "iota",
    "permute",
    "repeat",
    "reverse",
    "transform",
    "transform_output",
    "zip",
]

_ELEMENTS_AT_ONCE = 1 << 16


class View:
    """What the functions of `dpl.views` return."""

    __slots__ = ("_call", "_size", "_snapshot")

    def __init__(self, call: tuple[Any, ...], snapshot: Callable[[str], Range], size: int | None = None) -> None:
        self._call, self._snapshot = call, snapshot
        """The name of what made it, and the arguments."""
        self._size = snapshot(f"the operand of `{call[0]}`").size if size is None else size

    def _pydpl_range(self, label: str) -> Range:
        return self._snapshot(label).flat()

    def __len__(self) -> int:
        return self._size

    @overload
    def __getitem__(self, key: SupportsIndex) -> Any: ...
    @overload
    def __getitem__(self, key: slice) -> "View": ...
    def __getitem__(self, key: Any) -> Any:
        """Return a view of a slice, or one element, which is computed on the host."""
        positions = range(self._size)[key]
        if isinstance(positions, range):
            return View(("slice", self, key), lambda label: self._pydpl_range(label)[key], len(positions))
        return next(iter(self[positions : positions + 1]))

    def _on_host(self) -> Any:
        source = ranges.as_input(self)
        output = results.new_output(results.stored_type(source.element), source.shape, None, HOST)
        copy(par, self, out=output.range)
        return output.result()

    def __iter__(self) -> Iterator[Any]:
        for start in range(0, self._size, _ELEMENTS_AT_ONCE):
            yield from _elements(self[start : start + _ELEMENTS_AT_ONCE]._on_host())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        """Compute the elements on the host. Tuples become rows."""
        if copy is False:
            raise ValueError("A view holds no elements, so NumPy can only have a copy.")
        elements = self._on_host()
        return np.asarray(np.transpose(elements) if isinstance(elements, tuple) else elements, dtype)

    def __repr__(self) -> str:
        return f"<dpl view: {described(self)}, {self._size} elements>"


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


def _count(n: SupportsIndex) -> int:
    if operator.index(n) < 0:
        raise ValueError(f"A view's length cannot be negative, but it is {n}.")
    return operator.index(n)


def iota(
    start: SupportsIndex, stop: SupportsIndex | None = None, step: SupportsIndex = 1, *, dtype: Any = np.int64
) -> View:
    """The integers of `range(start, stop, step)`, or of `range(start)`, as `dtype`.

    >>> dpl.copy(dpl.par, iota(10, 0, -3))
    array([10,  7,  4,  1])
    """
    integers = range(0, start, step) if stop is None else range(start, stop, step)
    element = scalar_type(np.dtype(dtype))
    if element.kind not in "iuf":
        raise TypeError(f"`iota` counts in an integer or float type, not {element}.")
    bounds = np.iinfo(np.int64 if element.kind == "f" else element.dtype)
    if integers and not all(bounds.min <= end <= bounds.max for end in (integers[0], integers[-1])):
        raise OverflowError(f"The values of {integers} do not fit in {element}. Pass a wider `dtype`.")
    return View(
        ("iota", integers.start, integers.stop, *[step] * (step != 1)),
        lambda label: converted(ranges.counting(integers), element),
        len(integers),
    )


def repeat(value: Any, n: SupportsIndex) -> View:
    """`value`, `n` times.

    >>> dpl.copy(dpl.par, repeat(7, 3))
    array([7, 7, 7])
    """
    element, size = ranges.as_element(value, "value"), _count(n)
    return View(("repeat", value, size), lambda label: ranges.repeated(element, size), size)


def zip(*xs: Any) -> View:
    """Tuples of the elements at each position. The lengths must agree. Writable if they all are.

    >>> dpl.copy(dpl.par, zip([1, 2], [0.5, 1.5]))
    (array([1, 2]), array([0.5, 1.5]))
    """
    if not xs:
        raise TypeError("`zip` needs at least one range.")

    def snapshot(label: str) -> Range:
        parts = [ranges.as_range(x, label) for x in xs]
        if len({part.size for part in parts}) > 1:
            raise ValueError(f"`zip` needs ranges of one length, but has {[part.size for part in parts]}.")
        return ranges.zipped(parts)

    return View(("zip", *xs), snapshot)


def enumerate(x: Any) -> View:
    """Pairs of each position and its element.

    >>> dpl.transform(dpl.par, enumerate([5, 6]), lambda i, v: i * v)
    array([0, 6])
    """
    return zip(iota(ranges.as_input(x).size), x)


def transform(x: Any, f: Callable[..., Any]) -> View:
    """`f` of each element.

    >>> int(dpl.reduce(dpl.par, transform(iota(4), lambda v: v * v)))
    14
    """
    _require_function(f)
    size = ranges.as_input(x).size
    return View(
        ("transform", x, f), lambda label: ranges.mapped(ranges.as_range(x, label), capture_function(f, "f")), size
    )


def reverse(x: Any) -> View:
    """The elements from last to first. Writable if `x` is.

    >>> dpl.inclusive_scan(dpl.par, reverse([1, 2, 3]))
    array([3, 5, 6])
    """
    return View(("reverse", x), lambda label: ranges.as_range(x, label)[::-1])


def permute(x: Any, indices: Any) -> View:
    """`x[i]` for each `i` of `indices`. A negative one counts from the end. Writable if `x` is.

    >>> dpl.copy(dpl.par, permute([10, 20, 30], [2, 0]))
    array([30, 10])
    """
    return View(
        ("permute", x, indices),
        lambda label: ranges.permuted(ranges.as_range(x, label), ranges.as_input(indices, "indices")),
    )


def discard(n: SupportsIndex) -> View:
    """An output of `n` elements that drops what is stored in it.

    >>> len(dpl.copy(dpl.par, [1, 2], out=discard(2)))
    2
    """
    size = _count(n)
    return View(("discard", size), lambda label: ranges.discarded(size), size)


def transform_output(out: Any, f: Callable[..., Any]) -> View:
    """An output that stores `f` of each value in `out`.

    >>> y = np.zeros(3)
    >>> _ = dpl.inclusive_scan(dpl.par, [1, 2, 3], out=transform_output(y, lambda total: total / 2))
    >>> y
    array([0.5, 1.5, 3. ])
    """
    _require_function(f)
    size = ranges.as_output(out).size
    return View(("transform_output", out, f), lambda label: ranges.mapped_output(ranges.as_range(out, label), f), size)


def _require_function(f: Any) -> None:
    if not callable(f):
        raise TypeError(f"`f` must be a function, not {type(f).__name__}.")
