"""Random-access iterators. They do no work themselves: a pair of them is turned into a view."""

import abc
import math
import operator
from collections.abc import Callable
from typing import Any, SupportsIndex, overload

from ..algorithms.maps import fill
from ..policies.calls.future import Future
from ..policies.calls.policy import Policy, par
from ..policies.calls.raw_memory import typed_memory
from ..policies.memory.buffer import Buffer
from ..policies.operands import ranges
from ..policies.operands.capture import capture_function
from ..policies.operands.ranges import Range
from ..views import WHOLE, View, described

_ENDLESS = 2**62


class DifferentRangesError(ValueError):
    def __init__(self) -> None:
        super().__init__("These iterators belong to different ranges. Make `last` from `first`, as in `first + n`.")


class Iterator(abc.ABC):
    """A position in a range. It supports `+`, `-`, comparison and `[]`, as a C++ random-access iterator does."""

    @abc.abstractmethod
    def _moved(self, steps: int) -> "Iterator": ...

    @abc.abstractmethod
    def _steps_from(self, other: Any) -> int:
        """`other` is of the same class."""

    @abc.abstractmethod
    def _room(self) -> tuple[float, float]:
        """Return how many elements there are before it, and from it on."""

    @abc.abstractmethod
    def _range(self, count: int, label: str) -> Range: ...

    def _take(self, count: int) -> View:
        """Return the next `count` elements, raising if any is outside the memory."""
        before, after = self._room()
        if count < 0:
            raise ValueError(f"`last` is {-count} before `first`. Swap them, or use make_reverse_iterator.")
        if before < 0 or count > after:
            raise IndexError(f"A range of {count} elements from {self!r} leaves its memory.")
        return View(("take", self, count), WHOLE, (_Taken(self, count),), count, True)

    def _take_at_most(self, count: int) -> View:
        """For an output whose length depends on the data."""
        return self._take(int(max(0, min(count, self._room()[1]))))

    def base(self) -> Any:
        """Return what a zip, transform, permutation or reverse iterator was made from, moved as it has moved."""
        raise AttributeError(f"{self!r} has no `base`: it adapts no other iterator.")

    def __add__(self, steps: SupportsIndex) -> "Iterator":
        return self._moved(operator.index(steps))

    __radd__ = __add__
    # So that a NumPy integer on the left defers to __radd__.
    __array_ufunc__ = None

    @overload
    def __sub__(self, other: "Iterator") -> int: ...
    @overload
    def __sub__(self, other: SupportsIndex) -> "Iterator": ...
    def __sub__(self, other: Any) -> Any:
        if not isinstance(other, Iterator):
            return self._moved(-operator.index(other))
        if type(other) is not type(self):
            raise DifferentRangesError
        return self._steps_from(other)

    def __eq__(self, other: object) -> bool:
        try:
            return isinstance(other, Iterator) and self - other == 0
        except DifferentRangesError:
            return False

    def __hash__(self) -> int:
        return hash(type(self))

    def __lt__(self, other: "Iterator") -> bool:
        return self - as_iterator(other) < 0

    def __le__(self, other: "Iterator") -> bool:
        return self - as_iterator(other) <= 0

    def __gt__(self, other: "Iterator") -> bool:
        return not self <= other

    def __ge__(self, other: "Iterator") -> bool:
        return not self < other

    def __getitem__(self, offset: SupportsIndex) -> Any:
        return (self + offset)._take(1)[0]

    def __setitem__(self, offset: SupportsIndex, value: Any) -> None:
        fill(par, (self + offset)._take(1), value)

    # Without this Python would loop over __getitem__, for ever if the range has no end.
    __iter__ = None


class _Taken:
    def __init__(self, first: Iterator, count: int) -> None:
        self._first, self._count = first, count

    def _pydpl_range(self, label: str) -> Range:
        return self._first._range(self._count, label)


Position = Iterator | Future[Iterator]


def as_iterator(candidate: Any) -> Iterator:
    """A future is waited for, since a range's length has to be known at the call."""
    if isinstance(candidate, Future):
        candidate = candidate.result()
    if not isinstance(candidate, Iterator):
        raise TypeError(f"Expected an iterator, such as stl.begin(x), not {type(candidate).__name__}.")
    return candidate


def distance(first: Position, last: Position) -> int:
    """Return `last - first`."""
    return as_iterator(last) - as_iterator(first)


def span(first: Position, last: Position) -> View:
    return take(first, distance(first, last))


def take(first: Position, count: int) -> View:
    return as_iterator(first)._take(operator.index(count))


def take_at_most(first: Position, count: int) -> View:
    return as_iterator(first)._take_at_most(count)


def _identity(operand: Any, snapshot: Range) -> Any:
    """Two arrays over the same elements are one range, whichever objects they are."""
    if isinstance(operand, tuple):
        return tuple(_identity(item, ranges.as_range(item, "`x`")) for item in operand)
    if isinstance(operand, range):
        return operand
    if hasattr(operand, "_pydpl_identity"):
        return operand._pydpl_identity()
    if snapshot.home is None or isinstance(operand, list | View):
        return id(operand)
    return _Elements(operand, snapshot.home)


class _Elements:
    """A container may be converted anew each time. The copy is kept, lest another get its address."""

    def __init__(self, operand: Any, memory: Buffer) -> None:
        self.operand, self.memory = operand, memory
        self.key = memory.place, memory.address, memory.shape, memory.strides, memory.dtype

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Elements) and (self.operand is other.operand or self.key == other.key)


class _Direct(Iterator):
    def __init__(self, operand: Any, identity: Any, size: int, position: int) -> None:
        self._operand, self._identity, self._size, self._position = operand, identity, size, position

    def _moved(self, steps: int) -> Iterator:
        return _Direct(self._operand, self._identity, self._size, self._position + steps)

    def _steps_from(self, other: "_Direct") -> int:
        if self._identity != other._identity:
            raise DifferentRangesError
        return self._position - other._position

    def _room(self) -> tuple[float, float]:
        return self._position, self._size - self._position

    def _range(self, count: int, label: str) -> Range:
        # Imported anew for each call, because its owner may have queued work since.
        return ranges.as_range(self._operand, label)[self._position : self._position + count]

    def __repr__(self) -> str:
        return f"<iterator at {self._position} of {described(self._operand)}>"


class _Endless(Iterator):
    def __init__(self, position: int) -> None:
        self._position = position

    def _moved(self, steps: int) -> Iterator:
        return type(self)(self._position + steps)

    def _steps_from(self, other: "_Endless") -> int:
        return self._position - other._position

    def _room(self) -> tuple[float, float]:
        return math.inf, math.inf

    def __repr__(self) -> str:
        return f"<{type(self).__name__[1:].lower()} iterator at {self._position}>"


class _Counting(_Endless):
    def _range(self, count: int, label: str) -> Range:
        return ranges.counting(count, self._position)


class _Discard(_Endless):
    def _range(self, count: int, label: str) -> Range:
        return ranges.discarded(count)


class _Zip(Iterator):
    def __init__(self, parts: tuple[Iterator, ...]) -> None:
        self._parts = parts

    def base(self) -> tuple[Iterator, ...]:
        return self._parts

    def _moved(self, steps: int) -> Iterator:
        return _Zip(tuple(part + steps for part in self._parts))

    def _steps_from(self, other: "_Zip") -> int:
        steps = {own - theirs for own, theirs in zip(self._parts, other._parts, strict=False)}
        if len(steps) > 1 or len(self._parts) != len(other._parts):
            raise DifferentRangesError
        return steps.pop()

    def _room(self) -> tuple[float, float]:
        before, after = zip(*(part._room() for part in self._parts), strict=True)
        return min(before), min(after)

    def _range(self, count: int, label: str) -> Range:
        return ranges.zipped([part._range(count, label) for part in self._parts])

    def __repr__(self) -> str:
        return f"<zip iterator of {', '.join(map(repr, self._parts))}>"


class _Adaptor(Iterator):
    """Moves with one iterator, and applies something fixed to what that yields."""

    def __init__(self, moving: Position, fixed: Any) -> None:
        self._moving, self._fixed = as_iterator(moving), fixed

    def base(self) -> Iterator:
        return self._moving

    def _moved(self, steps: int) -> Iterator:
        return type(self)(self._moving + steps, self._fixed)

    def _steps_from(self, other: "_Adaptor") -> int:
        return self._moving - other._moving

    def _room(self) -> tuple[float, float]:
        return self._moving._room()

    def __repr__(self) -> str:
        return f"<{type(self).__name__[1:].lower()} iterator over {self._moving!r}>"


class _Transform(_Adaptor):
    def _range(self, count: int, label: str) -> Range:
        return ranges.mapped(self._moving._range(count, label), self._fixed)


def _not_negative(position: Any) -> Any:
    if position < 0:
        raise IndexError("a permutation iterator's index is negative")
    return position


class _Permutation(_Adaptor):
    def _steps_from(self, other: _Adaptor) -> int:
        if self._fixed != other._fixed:
            raise DifferentRangesError
        return super()._steps_from(other)

    def _range(self, count: int, label: str) -> Range:
        elements = ranges.as_range(self._fixed._take_at_most(_ENDLESS), label)
        return ranges.permuted(elements, ranges.mapped(self._moving._range(count, label), _not_negative))


class _Reverse(_Adaptor):
    def _moved(self, steps: int) -> Iterator:
        return super()._moved(-steps)

    def _steps_from(self, other: _Adaptor) -> int:
        return -super()._steps_from(other)

    def _room(self) -> tuple[float, float]:
        before, after = super()._room()
        return after, before

    def _range(self, count: int, label: str) -> Range:
        return (self._moving - count)._range(count, label)[::-1]


def begin(x: Any) -> Iterator:
    """Return an iterator to the first element of any array, view or tuple of arrays.

    >>> x = np.array([5, 6, 7])
    >>> end(x) - begin(x), int(begin(x)[1])
    (3, 6)
    """
    snapshot = ranges.as_range(x, "`x`")
    return _Direct(x, _identity(x, snapshot), snapshot.size, 0)


def end(x: Any) -> Iterator:
    """Return an iterator just past the last element of `x`."""
    first = begin(x)
    return first + int(first._room()[1])


def make_direct_iterator(
    memory: Any, *, dtype: Any = None, size: SupportsIndex | None = None, policy: Policy | None = None
) -> Iterator:
    """Return an iterator to the start of existing memory, which is used where it is and never owned.

    `memory` is an array, a `dpctl.memory` allocation with `dtype`, or an integer address with `dtype`, `size` (in
    elements) and the `policy` of the place that it is in.

    >>> x = np.array([5, 6, 7])
    >>> int(make_direct_iterator(x.ctypes.data, dtype=x.dtype, size=3, policy=dpl.par)[2])
    7
    """
    typed: Buffer | None = typed_memory(memory, dtype, size, policy)
    return begin(memory if typed is None else _RawMemory(typed))


class _RawMemory:
    def __init__(self, buffer: Buffer) -> None:
        self._buffer, self.dtype, self.shape = buffer, buffer.dtype, buffer.shape

    def _pydpl_buffer(self, label: str) -> Buffer:
        return self._buffer.labelled(label)


def counting_iterator(start: SupportsIndex = 0) -> Iterator:
    """Return an iterator over the int64s from `start` on."""
    return _Counting(operator.index(start))


def discard_iterator(position: SupportsIndex = 0) -> Iterator:
    """Return an output iterator that drops what is written to it."""
    return _Discard(operator.index(position))


def make_zip_iterator(*iterators: Position) -> Iterator:
    """Return an iterator over tuples of the iterators' elements."""
    if not iterators:
        raise TypeError("make_zip_iterator needs at least one iterator.")
    return _Zip(tuple(map(as_iterator, iterators)))


def make_transform_iterator(iterator: Position, f: Callable[..., Any]) -> Iterator:
    """Return a read-only iterator over `f` of each element."""
    capture_function(f, "f")
    return _Transform(iterator, f)


def make_permutation_iterator(iterator: Position, indices: Iterator | Callable[[Any], Any]) -> Iterator:
    """Return an iterator over `iterator[i]` for each `i` of `indices`: an iterator, or a function of the position."""
    positions = indices if isinstance(indices, Iterator) else make_transform_iterator(counting_iterator(0), indices)
    return _Permutation(positions, as_iterator(iterator))


def make_reverse_iterator(iterator: Position) -> Iterator:
    """Return an iterator that starts at the element before `iterator`, and moves backwards."""
    return _Reverse(iterator, None)
