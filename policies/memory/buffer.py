"""A view of memory in some place. Arrays of every library become one of these before anything touches them."""

import math
import struct
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..support.errors import CompileError
from ..support.integers import length_of
from ..support.script import NotKnownError, Script
from ..support.sizes import ALL_MEMORY, at_least, at_most, possibly, surely
from .mappings import is_alias
from .place import HOST, Place

MOST_OPERAND_FIELDS = 1024
NDArray = np.ndarray[Any, Any]
# An array's data pointer, rank and flags, where NumPy's stable ABI has them. Its attributes take several times as long.
header_at = struct.Struct(f"{object.__basicsize__}xPi4x32xi").unpack_from
CONTIGUOUS, WRITABLE = 0x1, 0x400


def address_of(array: NDArray) -> int:
    return header_at(ALL_MEMORY, id(array))[0]


def dense_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    if len(shape) == 1:
        return (itemsize,)
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class _Exporter:
    def __init__(self, buffer: "Buffer") -> None:
        self.buffer = buffer
        self.__array_interface__ = {
            "version": 3,
            # NumPy takes a null pointer to mean that the data is somewhere else.
            "data": (buffer.address or 16, not buffer.writable),
            "shape": buffer.shape,
            "strides": buffer.strides,
            "typestr": f"|V{buffer.dtype.itemsize}",
        }


class Buffer:
    """While a call is planned, its numbers are sizes, and its owner and pending work are variables."""

    __slots__ = (
        *("address", "dtype", "kind", "label", "library", "owner"),
        *("pending", "place", "shape", "size", "strides", "writable"),
    )

    def __init__(
        self,
        address: int,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        dtype: np.dtype[Any],
        owner: Any,
        writable: bool = True,
        label: str = "an array",
        place: Place = HOST,
        kind: str = "host",
        library: str = "numpy",
        pending: Callable[[], None] | None = None,
    ) -> None:
        self.address = address
        """Of the first element, which with negative strides is not the lowest."""
        self.shape = shape
        self.strides = strides
        """In bytes."""
        self.size = math.prod(shape)
        self.dtype = dtype
        self.owner = owner
        """Keeps the memory alive."""
        self.writable = writable
        self.label = label
        """What the user calls it, for messages."""
        self.place = place
        self.kind = kind
        """"device", "host" or "shared"."""
        self.library = library
        """Whose array this is. New results are made by the same library."""
        self.pending = pending
        """Waits for the owner's queued work on it."""

    @staticmethod
    def of_numpy(array: NDArray, label: str = "an array") -> "Buffer":
        if array.base is not None:
            is_alias(array)
        return Buffer(address_of(array), array.shape, array.strides, array.dtype, array, array.flags.writeable, label)

    def view(
        self, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], dtype: np.dtype[Any] | None = None
    ) -> "Buffer":
        return Buffer(
            self.address + offset, shape, strides, self.dtype if dtype is None else dtype, self.owner,
            self.writable, self.label, self.place, self.kind, self.library, self.pending,
        )  # fmt: skip

    def labelled(self, label: str) -> "Buffer":
        return Buffer(
            self.address, self.shape, self.strides, self.dtype, self.owner,
            self.writable, label, self.place, self.kind, self.library, self.pending,
        )  # fmt: skip

    def _pydpl_source(self, script: Script) -> str:
        fields = (self.address, self.shape, self.strides, self.dtype, self.owner, self.writable, self.label)
        return script.call(Buffer, *fields, self.place, self.kind, self.library)

    def without_repeats(self) -> "Buffer":
        pairs = zip(self.shape, self.strides, strict=True)
        return self.view(0, tuple(min(extent, 1) if stride == 0 else extent for extent, stride in pairs), self.strides)

    def repeated_as(self, other: "Buffer") -> "Buffer":
        """Undo `other.without_repeats()` on a copy of that."""
        pairs = zip(self.strides, other.strides, strict=True)
        return self.view(0, other.shape, tuple(0 if old == 0 else new for new, old in pairs))

    def as_numpy(self) -> NDArray:
        """Return an array over the same addresses. For device memory it must never be read or written."""
        if type(self.address) is not int:
            raise NotKnownError
        return np.asarray(_Exporter(self)).view(self.dtype)

    def rearranged(self, change: Callable[[NDArray], NDArray]) -> "Buffer":
        """Return the view that `change` makes of an array like this one. It must not touch the elements."""
        before = self.as_numpy()
        after = change(before)
        return self.view(address_of(after) - address_of(before), after.shape, after.strides, after.dtype)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def is_dense(self) -> bool:
        """Whether the elements are adjacent, in C order."""
        if len(self.shape) == 1:
            return bool(self.strides[0] == self.dtype.itemsize) or surely(self.size < 2)
        return self.flat().is_dense if len(self.flat().shape) == 1 else False

    @property
    def is_aligned(self) -> bool:
        alignment, axes = self.dtype.alignment, zip(self.shape, self.strides, strict=True)
        is_evenly_spaced = all(stride % alignment == 0 or surely(extent < 2) for extent, stride in axes)
        return is_evenly_spaced and surely(self.address % alignment == 0)

    @property
    def repeats(self) -> bool:
        """Whether it is broadcast along some axis."""
        if 0 not in self.strides or surely(self.size == 0):
            return False
        return any(
            stride == 0 and possibly(extent > 1) for extent, stride in zip(self.shape, self.strides, strict=True)
        )

    def bounds(self) -> tuple[int, int]:
        """Return the lowest address that it touches, and the first one above them all."""
        low = high = self.address
        if surely(self.size == 0):
            return at_least(low), at_least(low)
        for extent, stride in zip(self.shape, self.strides, strict=True):
            if stride < 0:
                low += (extent - 1) * stride
            else:
                high += (extent - 1) * stride
        return at_least(low), at_most(high) + self.dtype.itemsize

    def flat(self) -> "Buffer":
        """Return the same elements in the same order, with as few axes as can be, but at least one."""
        if len(self.shape) == 1:
            return self
        axes: list[tuple[int, int]] = []
        for extent, stride in zip(self.shape, self.strides, strict=True):
            if axes and axes[-1][1] == extent * stride:
                axes[-1] = (axes[-1][0] * extent, stride)
            elif extent != 1:
                axes.append((extent, stride))
        if self.size < 2:
            axes = [(self.size, self.dtype.itemsize)]
        shape, strides = zip(*axes, strict=True)
        return self.view(0, shape, strides)

    def sliced(self, positions: range) -> "Buffer":
        """Return these positions of the first axis."""
        step, *inner = self.strides
        return self.view(
            positions.start * step, (length_of(positions), *self.shape[1:]), (step * positions.step, *inner)
        )

    def boxes(self, start: int, stop: int) -> Iterator["Buffer"]:
        """Yield views that together hold the elements from `start` to `stop`, in C order."""
        row = math.prod(self.shape[1:])
        while start < stop:
            first, within = divmod(start, row)
            if within == 0 and stop - start >= row:
                whole = self.sliced(range(first, stop // row))
                yield whole
                start += whole.size
            else:
                end = min(row, within + stop - start)
                yield from self.view(first * self.strides[0], self.shape[1:], self.strides[1:]).boxes(within, end)
                start += end - within

    def fields(self) -> list["Buffer"]:
        """Split records into a buffer for each field, and a field that is an array into one for each item."""
        require_few_fields(_field_count(self.dtype))
        if self.dtype.names is not None:
            members = [self.dtype.fields[name][:2] for name in self.dtype.names]  # type: ignore[index]
        else:
            base, (count, *rest) = self.dtype.subdtype  # type: ignore[misc]
            item = np.dtype((base, tuple(rest))) if rest else base
            members = [(item, position * item.itemsize) for position in range(count)]
        return [self.view(offset, self.shape, self.strides, dtype) for dtype, offset in members]

    def held(self) -> list["Buffer"]:
        """Return the memory behind it. For a distributed array, that is the segments of this process."""
        return [self]

    def wait(self) -> None:
        if self.pending is not None:
            self.pending()


class AllOf(tuple[Callable[[], None], ...]):
    """The pending work of several owners."""

    def __call__(self) -> None:
        for wait in self:
            wait()


def _field_count(dtype: np.dtype[Any]) -> int:
    return math.prod(dtype.shape) * (sum(_field_count(dtype.base[name]) for name in dtype.base.names or ()) or 1)


def require_few_fields(count: int) -> None:
    if count > MOST_OPERAND_FIELDS:
        raise CompileError(
            f"The elements of an operand may have {MOST_OPERAND_FIELDS:,} fields, and these have at least {count:,}. "
            "Pass only the fields that are needed, or capture a 2-d array and work on the numbers of its rows."
        )
