"""`dpl.DistributedArray`."""

import contextvars
import math
import operator
from collections.abc import Iterator, Sequence
from types import EllipsisType
from typing import TYPE_CHECKING, Any, SupportsIndex, overload

import numpy as np

from ..algorithms.maps import copy
from ..policies.calls import results
from ..policies.calls.host_copies import HostCopies
from ..policies.interop.containers import of_list
from ..policies.interop.foreign import as_buffer
from ..policies.memory.buffer import Buffer, NDArray
from ..policies.memory.place import HOST
from ..policies.memory.pool import allocate
from ..policies.operands import ranges, shaped
from ..policies.operands.ranges import Range
from ..policies.operands.reading import resolved
from ..policies.primitives import converted
from .moving import collected, packed
from .spread import Part, Shape, Spread
from .team import Team

if TYPE_CHECKING:
    from .policy import TeamPolicy

_Key = tuple[Any, ...]
noted_packings: contextvars.ContextVar[list[tuple[Buffer, Buffer]] | None] = contextvars.ContextVar(
    "packings", default=None
)
"""Where `ravel` lists the copies that it makes, during a call whose outputs are put back only afterwards."""


class DistributedArray(HostCopies):
    """An array that is cut along its first axis, with a segment for each member of a team.

    Make one with `asarray`, `empty`, `zeros` or `from_segments`. A slice is a view. An integer on the first axis gives
    a copy. Under MPI, whatever reads or writes elements (`np.asarray`, `tolist`, such an index, assignment) is
    collective.

    >>> x = dpl.asarray(np.arange(5), dpl.distributed_policy([dpl.par, dpl.par]))
    >>> x.sizes, x[1:4].segments
    ([3, 2], [array([1, 2]), array([3])])
    """

    __slots__ = (
        *("__weakref__", "_birth", "_dtype", "_flattens", "_keys", "_positions"),
        *("_row_shape", "_segments", "_sizes", "_team", "_writable"),
    )

    def __init__(
        self,
        team: Team,
        segments: dict[int, Any],
        sizes: Sequence[int],
        dtype: np.dtype[Any],
        row_shape: Shape = (),
        writable: bool = True,
        flattens: bool = True,
    ) -> None:
        self._team, self._segments, self._sizes, self._dtype, self._writable = team, segments, sizes, dtype, writable
        self._positions, self._flattens, self._birth = range(sum(sizes)), flattens, team.transport.calls
        self._keys: tuple[_Key, ...] = ()
        """A view takes these of each row, one after another."""
        self._row_shape = row_shape

    def _twin(self) -> "DistributedArray":
        twin = object.__new__(DistributedArray)
        for name in self.__slots__[1:]:
            setattr(twin, name, getattr(self, name))
        return twin

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    def __len__(self) -> int:
        return len(self._positions)

    @property
    def shape(self) -> Shape:
        return (len(self), *self._row_shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self._dtype.itemsize

    @property
    def sizes(self) -> list[int]:
        """The number of rows in every segment, those of other ranks too, in the order of the rows."""
        return _Sizes(part.rows for part in self._spread().parts)

    @property
    def segments(self) -> list[Any]:
        """The segments of this process, each an array, in the order of the rows."""
        if self._positions == range(sum(self._sizes)) and not self._keys:
            return list(self._segments.values())
        return [results.user_array(buffer) for buffer in self._spread().held()]

    @property
    def policy(self) -> "TeamPolicy":
        """The policy that it was made under."""
        policy: TeamPolicy = self._team.public
        return policy

    @property
    def _cut(self) -> tuple[Any, ...]:
        """All that decides how a call is cut into pieces, unless it is a view within its rows."""
        return self._positions, self._writable, self._flattens, self._dtype, self._row_shape, *self._sizes

    def _spread(self, label: str = "a distributed array") -> Spread:
        # Imported anew each time, because a segment's owner may have queued work since.
        buffers = {member: as_buffer(segment, label) for member, segment in self._segments.items()}
        for key in self._keys:
            buffers = {member: _within_rows(buffer, key) for member, buffer in buffers.items()}
        parts = [Part(member, size, buffers.get(member)) for member, size in enumerate(self._sizes)]
        described = self._dtype, self._writable, label, self._row_shape, self._flattens, self._birth
        return Spread(self._team, parts, *described).sliced(self._positions)

    def _pydpl_range(self, label: str) -> Range:
        snapshot = ranges.of_buffer(self._spread(label))
        snapshot.home = None  # It is in no one place.
        return snapshot

    def _pydpl_value(self) -> Spread:
        """What a function captures."""
        return self._spread()

    def _pydpl_identity(self) -> Any:
        """Equal for slices that hold the same elements, as iterators need."""
        return id(self._segments), self._positions, repr(self._keys)

    def ravel(self) -> "DistributedArray":
        """Return the elements along one axis: a view if their layout allows, and otherwise a copy. Nothing is sent."""
        if self.ndim == 1:
            return self
        if len((spread := self._spread().flat()).shape) == 1:
            return of_spread(spread)
        copy = packed(spread)
        if (packings := noted_packings.get()) is not None:
            packings += zip(spread.held(), copy.held(), strict=True)
        return of_spread(copy)

    def _view(self, key: Any) -> tuple["DistributedArray", bool]:
        """Return a view, and whether the key took a single row, whose axis the view has kept."""
        keys = key if isinstance(key, tuple) else (key,)
        if not all(map(_is_basic, keys)):
            raise IndexError("A distributed array takes integers and slices. For an index array, use dpl.gather.")
        np.broadcast_to(False, self.shape)[key]  # Raises what NumPy would.
        if keys and keys[0] is Ellipsis:
            named = sum(each is not None for each in keys[1:])
            keys = (*[slice(None)] * (self.ndim - named), *keys[1:])
        first, *rest = keys or (slice(None),)
        if first is None:
            raise IndexError("A distributed array is cut along its first axis, so no axis can be put before that.")
        view, is_one_row = self._twin(), not isinstance(first, slice)
        view._positions = self._positions[first] if isinstance(first, slice) else self._positions[first:][:1]
        if any(each is not Ellipsis and each != slice(None) for each in rest):
            view._keys = (*self._keys, tuple(rest))
            view._row_shape = np.broadcast_to(False, self.shape)[(slice(0), *rest)].shape[1:]
            view._flattens = view.ndim == 1
        return view, is_one_row

    @overload
    def __getitem__(self, key: slice | EllipsisType) -> "DistributedArray": ...
    @overload
    def __getitem__(self, key: SupportsIndex | _Key) -> Any: ...
    def __getitem__(self, key: Any) -> Any:
        view, is_one_row = self._view(key)
        if not is_one_row:
            return view
        row = view.__array__()
        row.flags.writeable = row.ndim == 1  # A write to `x[i][j]` would be lost.
        return row[0]

    def __setitem__(self, key: Any, value: Any) -> None:
        target, value = self._view(key)[0], resolved(value)
        if isinstance(value, list | tuple) or np.isscalar(value) or getattr(value, "shape", None) == ():
            value = np.broadcast_to(of_list([value], "the assigned value", self._dtype)[0, ...], target.shape)
        source = ranges.as_input(value)
        if target.ndim > 1 and hasattr(value, "shape"):
            if shaped.broadcast_shape([source.shape, target.shape]) != target.shape:
                raise ValueError(f"A value of shape {source.shape} cannot be assigned to shape {target.shape}.")
            source = shaped.stretched(source, target.shape)
        copy(self.policy, converted(source, ranges.as_input(target).element), out=target)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        if copy is False:
            raise ValueError("A distributed array is in several places, so NumPy can only have a copy.")
        spread = self._spread()
        whole = self.policy._collectively("np.asarray", self, lambda: collected(spread))
        return np.asarray(whole.owner, dtype)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.__array__())

    def __bool__(self) -> bool:
        return bool(self[:2].__array__())

    def __repr__(self) -> str:
        return (
            f"<dpl.DistributedArray {f'shape={self.shape} ' * (self.ndim > 1)}dtype={self._dtype} sizes={self.sizes}>"
        )


def _is_basic(key: Any) -> bool:
    return key is None or key is Ellipsis or (isinstance(key, int | np.integer | slice) and not isinstance(key, bool))


def _within_rows(buffer: Buffer, key: _Key) -> Buffer:
    return buffer.rearranged(operator.itemgetter((slice(None), *key)))


class _Sizes(list[int]):
    """Equal to the list or the tuple that was passed as `sizes=`."""

    def __eq__(self, other: object) -> bool:
        return super().__eq__(list(other) if isinstance(other, tuple) else other)

    def __ne__(self, other: object) -> bool:
        return super().__ne__(list(other) if isinstance(other, tuple) else other)


def of_spread(spread: Spread) -> DistributedArray:
    """It has one axis, and a part for each member, in their order or the reverse."""
    if spread.parts[0].member:
        return of_spread(spread.sliced(range(spread.size)[::-1]))[::-1]
    segments = {part.member: results.user_array(part.buffer) for part in spread.parts if part.buffer is not None}
    return DistributedArray(
        spread.team, segments, [part.rows for part in spread.parts], spread.dtype, (), spread.writable
    )


def allocated(
    team: Team, sizes: Sequence[int], dtype: np.dtype[Any], row_shape: Shape = (), memory: str = "device"
) -> DistributedArray:
    """Return a new array with its elements not set. No process waits for another."""
    buffers = {
        member: allocate(each._queue.place, (sizes[member], *row_shape), dtype, memory)
        for member, each in team.policies.items()
    }
    segments = {
        member: each.owner if each.place is HOST else results.user_array(each) for member, each in buffers.items()
    }
    return DistributedArray(team, segments, sizes, dtype, row_shape)
