"""A distributed array as a leaf of a range. Views slice and combine it as they do any other array."""

import bisect
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from ..policies.memory.buffer import Buffer
from ..policies.operands.shaped import unflattened
from ..policies.support.errors import DistributedOperandError

if TYPE_CHECKING:
    from .team import Team

Shape = tuple[int, ...]


class Part(NamedTuple):
    member: int
    rows: int
    """Along the first axis."""
    buffer: Buffer | None
    """None if the member is another process."""

    def sliced(self, positions: range) -> "Part":
        positions = positions or range(0)
        return Part(self.member, len(positions), self.buffer and self.buffer.sliced(positions))


def even_sizes(size: int, count: int) -> list[int]:
    return [size // count + (member < size % count) for member in range(count)]


class Spread(Buffer):
    """Parts laid end to end. It has no address or place: code that asks for one is told to collect it first.

    It `flattens` if every part, in every process, can be given one stride. If not, it can be cut only between rows.
    """

    __slots__ = ("birth", "flattens", "parts", "starts", "team", "width")

    def __init__(
        self,
        team: "Team",
        parts: Sequence[Part],
        dtype: np.dtype[Any],
        writable: bool = False,
        label: str = "a partial result",
        row_shape: Shape = (),
        flattens: bool = True,
        birth: int = 0,
    ) -> None:
        self.team, self.parts, self.flattens, self.width = team, parts, flattens, math.prod(row_shape)
        self.birth = birth
        """Tells the user's arrays apart, alike in every process."""
        rows = list(itertools.accumulate([part.rows for part in parts], initial=0))
        self.starts = rows if self.width == 1 else [self.width * row for row in rows]
        """Of the parts, in elements, and then the end."""
        self.size, self.shape = self.starts[-1], (rows[-1], *row_shape)
        self.dtype, self.writable, self.label, self.library = dtype, writable, label, "distributed"

    def __getattr__(self, name: str) -> NoReturn:
        if name not in Buffer.__slots__:
            raise AttributeError(name)
        raise DistributedOperandError(self.label, self.team)

    def with_parts(self, parts: Sequence[Part], row_shape: Shape | None = None) -> "Spread":
        row_shape = self.shape[1:] if row_shape is None else row_shape
        flattens = self.flattens or not row_shape
        return Spread(self.team, parts, self.dtype, self.writable, self.label, row_shape, flattens, self.birth)

    def with_buffers(self, change: Callable[[int, Buffer], Buffer], row_shape: Shape | None = None) -> "Spread":
        """Replace each buffer of this process by `change` of its first position and itself."""
        pairs = zip(self.starts, self.parts, strict=False)
        changed = [
            part if part.buffer is None else Part(*part[:2], change(start, part.buffer)) for start, part in pairs
        ]
        return self.with_parts(changed, row_shape)

    def labelled(self, label: str) -> "Spread":
        spread = self.with_parts(self.parts)
        spread.label = label
        return spread

    def held(self) -> list[Buffer]:
        return [part.buffer for part in self.parts if part.buffer is not None]

    def fields(self) -> list[Buffer]:
        fields: list[Buffer] = []
        for index, field in enumerate(Buffer(0, (0,), (0,), self.dtype, None).fields()):
            fields.append(self.with_buffers(lambda _, buffer, index=index: buffer.fields()[index]))  # type: ignore[misc]
            fields[-1].dtype = field.dtype
        return fields

    def flat(self) -> "Spread":
        return self.flattened(Buffer.flat) if len(self.shape) > 1 and (self.flattens or not self.size) else self

    def flattened(self, flatten: Callable[[Buffer], Buffer]) -> "Spread":
        width = self.width
        return self.with_parts([Part(at, rows * width, held and flatten(held)) for at, rows, held in self.parts], ())

    def as_rows(self, shape: Shape, rank: int) -> "Spread":
        """Return it with the last `rank` axes of a shape, after the others. If it is flat, those become one."""
        row_shape, width = shape[-rank:], math.prod(shape[-rank:])
        if len(self.shape) > max(1, rank) and self.shape == shape:
            return self
        if len(self.shape) > 1 or len(shape) == rank or not width or any(start % width for start in self.starts):
            raise DistributedOperandError(self.label, self.team)
        rows = [(part, part.rows // width) for part in self.parts]
        parts = [Part(part.member, n, part.buffer and unflattened(part.buffer, (n, *row_shape))) for part, n in rows]
        return self.with_parts(parts, row_shape)

    def sliced(self, positions: range) -> "Spread":
        """Along the first axis. Every part stays, though it may be empty. A negative step reverses their order."""
        if positions.step == 1 and len(positions) == self.shape[0]:
            return self
        ascending, parts, start = positions if positions.step > 0 else positions[::-1], [], 0
        for part in self.parts:
            inside = ascending[bisect.bisect_left(ascending, start) : bisect.bisect_left(ascending, start + part.rows)]
            local = range(inside.start - start, inside.stop - start, inside.step)
            parts.append(part.sliced(local if positions.step > 0 else local[::-1]))
            start += part.rows
        spread = self.with_parts(parts if positions.step > 0 else parts[::-1])
        spread.flattens &= positions.step == 1 or len(self.shape) == 1
        return spread

    def within(self, start: int, stop: int) -> Iterator[Part]:
        """Yield the parts, none empty, that make up these elements, which are whole rows. They wrap round the ends."""
        while start < stop:
            at = start % self.size
            index = bisect.bisect_right(self.starts, at) - 1
            first, count = at - self.starts[index], min(stop - start, self.starts[index + 1] - at)
            yield self.parts[index].sliced(range(first // self.width, (first + count) // self.width))
            start += count

    def part_at(self, position: int) -> Part:
        return self.parts[bisect.bisect_right(self.starts, position) - 1]

    def sizes_by_member(self) -> list[int]:
        """In elements."""
        sizes = [0] * self.team.size
        for part in self.parts:
            sizes[part.member] += part.rows * self.width
        return sizes

    def rows_for(self, shape: Shape) -> list[int]:
        """Return how to cut a new array: as this is if its rows can line up with these elements, and else evenly."""
        sizes, rows = self.sizes_by_member(), shape[0]
        width = self.size // rows if rows and len(shape) > 1 else 1
        if width and rows * width == self.size and not any(size % width for size in sizes):
            return [size // width for size in sizes]
        return even_sizes(rows, self.team.size)

    def new_like(self, shape: Shape, dtype: np.dtype[Any]) -> Any:
        if not shape:
            return np.empty((), dtype)
        return self.team.public._allocated(self.rows_for(shape), dtype, shape[1:])
