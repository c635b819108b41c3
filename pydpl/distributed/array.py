"""`dpl.DistributedArray`."""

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
from ..policies.memory.buffer import NDArray
from ..policies.memory.place import HOST
from ..policies.memory.pool import allocate
from ..policies.operands import ranges
from ..policies.operands.ranges import Range
from ..policies.operands.reading import resolved
from ..policies.primitives import converted
from .placement import collected
from .spread import Part, Spread
from .team import Team

if TYPE_CHECKING:
    from .policy import TeamPolicy


class DistributedArray(HostCopies):
    """A 1-d array with a segment for each member of a team.

    Make one with `asarray`, `empty`, `zeros` or `from_segments`. A slice is a view. Under MPI, whatever reads or
    writes elements (`np.asarray`, `tolist`, an integer index, assignment) is collective.

    >>> x = dpl.asarray(np.arange(5), dpl.distributed_policy([dpl.par, dpl.par]))
    >>> x.sizes, x[1:4].segments
    ([3, 2], [array([1, 2]), array([3])])
    """

    __slots__ = ("__weakref__", "_dtype", "_positions", "_segments", "_sizes", "_team", "_writable")
    ndim = 1

    def __init__(
        self,
        team: Team,
        segments: dict[int, Any],
        sizes: Sequence[int],
        dtype: np.dtype[Any],
        writable: bool = True,
        positions: range | None = None,
    ) -> None:
        self._team, self._segments, self._sizes, self._dtype, self._writable = team, segments, sizes, dtype, writable
        self._positions = range(sum(sizes)) if positions is None else positions

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    def __len__(self) -> int:
        return len(self._positions)

    @property
    def size(self) -> int:
        return len(self)

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    @property
    def nbytes(self) -> int:
        return len(self) * self._dtype.itemsize

    @property
    def sizes(self) -> list[int]:
        """The length of every segment, those of other ranks too, in the order of the elements."""
        return _Sizes(part.size for part in self._spread().parts)

    @property
    def segments(self) -> list[Any]:
        """The segments of this process, each an array, in the order of the elements."""
        if self._is_whole:
            return list(self._segments.values())
        return [results.user_array(buffer) for buffer in self._spread().held()]

    @property
    def policy(self) -> "TeamPolicy":
        """The policy that it was made under."""
        policy: TeamPolicy = self._team.public
        return policy

    @property
    def _is_whole(self) -> bool:
        return self._positions == range(sum(self._sizes))

    def _spread(self, label: str = "a distributed array") -> Spread:
        # Imported anew each time, because a segment's owner may have queued work since.
        buffers = {member: as_buffer(segment, label) for member, segment in self._segments.items()}
        parts = [Part(member, size, buffers.get(member)) for member, size in enumerate(self._sizes)]
        whole = Spread(self._team, parts, self._dtype, self._writable, label)
        return whole if self._is_whole else whole.sliced(self._positions)

    def _pydpl_range(self, label: str) -> Range:
        snapshot = ranges.of_buffer(self._spread(label))
        snapshot.home = None  # It is in no one place.
        return snapshot

    def _pydpl_identity(self) -> Any:
        """Equal for slices that hold the same elements, as iterators need."""
        return id(self._segments), self._positions

    def _view(self, key: Any) -> "DistributedArray":
        if key is Ellipsis:
            return self
        if not isinstance(key, slice):
            if not isinstance(key, int | np.integer):
                raise IndexError("A distributed array takes an integer or a slice. For an index array, use dpl.gather.")
            if not -len(self) <= key < len(self):
                raise IndexError(f"Index {key} is out of range for a distributed array of {len(self)} elements.")
            key = slice(start := operator.index(key) % len(self), start + 1)
        positions = self._positions[key]
        return DistributedArray(self._team, self._segments, self._sizes, self._dtype, self._writable, positions)

    @overload
    def __getitem__(self, key: SupportsIndex) -> Any: ...
    @overload
    def __getitem__(self, key: slice | EllipsisType) -> "DistributedArray": ...
    def __getitem__(self, key: Any) -> Any:
        view = self._view(key)
        return view.__array__()[0] if isinstance(key, int | np.integer) else view

    def __setitem__(self, key: Any, value: Any) -> None:
        target, value = self._view(key), resolved(value)
        if isinstance(value, list | tuple) or np.isscalar(value) or getattr(value, "shape", None) == ():
            value = np.broadcast_to(of_list([value], "the assigned value", self._dtype)[0, ...], target.shape)
        copy(self.policy, converted(ranges.as_input(value), ranges.as_input(target).element), out=target)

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
        return f"<dpl.DistributedArray dtype={self._dtype} sizes={self.sizes}>"


class _Sizes(list[int]):
    """Equal to the list or the tuple that was passed as `sizes=`."""

    def __eq__(self, other: object) -> bool:
        return super().__eq__(list(other) if isinstance(other, tuple) else other)

    def __ne__(self, other: object) -> bool:
        return super().__ne__(list(other) if isinstance(other, tuple) else other)


def allocated(team: Team, sizes: Sequence[int], dtype: np.dtype[Any], memory: str = "device") -> DistributedArray:
    """Return a new array with its elements not set. No process waits for another."""
    buffers = {
        member: allocate(each._queue.place, (sizes[member],), dtype, memory) for member, each in team.policies.items()
    }
    segments = {
        member: each.owner if each.place is HOST else results.user_array(each) for member, each in buffers.items()
    }
    return DistributedArray(team, segments, sizes, dtype)
