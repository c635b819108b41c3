"""A distributed array as a leaf of a range. Views slice and combine it as they do any other array."""

import bisect
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from ..policies.memory.buffer import Buffer
from ..policies.support.errors import DistributedOperandError

if TYPE_CHECKING:
    from .team import Team


class Part(NamedTuple):
    member: int
    size: int
    buffer: Buffer | None
    """None if the member is another process."""

    def sliced(self, positions: range) -> "Part":
        positions = positions or range(0)
        return Part(self.member, len(positions), self.buffer and self.buffer.sliced(positions))


def even_sizes(size: int, count: int) -> list[int]:
    return [size // count + (member < size % count) for member in range(count)]


class Spread(Buffer):
    """Parts laid end to end. It has no address or place: code that asks for one is told to collect it first."""

    __slots__ = ("parts", "starts", "team")

    def __init__(self, team: "Team", parts: Sequence[Part], dtype: np.dtype[Any], writable: bool, label: str) -> None:
        self.team, self.parts = team, parts
        self.starts = list(itertools.accumulate((part.size for part in parts), initial=0))
        self.size, self.shape = self.starts[-1], (self.starts[-1],)
        self.dtype, self.writable, self.label, self.library = dtype, writable, label, "distributed"

    def __getattr__(self, name: str) -> NoReturn:
        if name not in Buffer.__slots__:
            raise AttributeError(name)
        raise DistributedOperandError(self.label, self.team)

    def with_parts(self, parts: Sequence[Part]) -> "Spread":
        return Spread(self.team, parts, self.dtype, self.writable, self.label)

    def with_buffers(self, change: Callable[[int, Buffer], Buffer]) -> "Spread":
        """Replace each buffer of this process by `change` of its first position and itself."""
        pairs = zip(self.starts, self.parts, strict=False)
        return self.with_parts(
            [part._replace(buffer=part.buffer and change(start, part.buffer)) for start, part in pairs]
        )

    def held(self) -> list[Buffer]:
        return [part.buffer for part in self.parts if part.buffer is not None]

    def fields(self) -> list[Buffer]:
        fields: list[Buffer] = []
        for index, field in enumerate(Buffer(0, (0,), (0,), self.dtype, None).fields()):
            parts = [part._replace(buffer=part.buffer and part.buffer.fields()[index]) for part in self.parts]
            fields.append(Spread(self.team, parts, field.dtype, self.writable, self.label))
        return fields

    def sliced(self, positions: range) -> "Spread":
        """Every part stays, though it may be empty. A negative step reverses their order."""
        ascending, parts = positions if positions.step > 0 else positions[::-1], []
        for start, part in zip(self.starts, self.parts, strict=False):
            inside = ascending[bisect.bisect_left(ascending, start) : bisect.bisect_left(ascending, start + part.size)]
            local = range(inside.start - start, inside.stop - start, inside.step)
            parts.append(part.sliced(local if positions.step > 0 else local[::-1]))
        return self.with_parts(parts if positions.step > 0 else parts[::-1])

    def within(self, start: int, stop: int) -> Iterator[Part]:
        """Yield the parts, none empty, that make up these positions."""
        while start < stop:
            index = bisect.bisect_right(self.starts, start) - 1
            first, end = self.starts[index], min(stop, self.starts[index + 1])
            yield self.parts[index].sliced(range(start - first, end - first))
            start = end

    def sizes_by_member(self) -> list[int]:
        sizes = [0] * self.team.size
        for part in self.parts:
            sizes[part.member] += part.size
        return sizes

    def new_like(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        """Return a new result: cut as this is if it has the same length, and else evenly."""
        (size,) = shape
        return self.team.public._allocated(
            self.sizes_by_member() if size == self.size else even_sizes(size, self.team.size), dtype
        )
