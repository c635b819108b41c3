"""A random permutation of which any one position can be worked out alone, so that a shuffle is a gather.

The positions are laid out as a nearly square grid, whose last row may be short. A step rotates every column by a random
amount of its own, and then every row. This is a Feistel network, and permutes exactly the positions of the grid. After
each step, what is left of any pattern in where a few elements lie is divided by about the length of a side.
"""

from typing import Any

import numpy as np

from ..policies import primitives
from ..policies.calls.policy import Policy
from ..policies.compiler import machine
from ..policies.compiler.library import philox
from ..policies.compiler.types import INT64, UINT32, Literal, Node, Static
from ..policies.execution.executor import Executor
from ..policies.operands import ranges
from ..policies.operands.closures import closure, node
from ..policies.operands.ranges import Range
from ..policies.operands.row_nodes import has_long_rows
from ..policies.primitives import workspace
from ..policies.primitives.restoring import put_back
from ..policies.support.sizes import as_integer, divide_up
from .operands import Operand, in_place, not_negative
from .signatures import Count, algorithm

_AT_ONCE = 4
"""Positions that are worked on side by side, since each operation on one has to wait for the last."""
_MOST_UNROLLED = 4
"""Blocks of keys. A kernel with a loop is quicker to compile, but is not vectorised."""


def _rotated(place: Any, length: Any, line: Any, key: int) -> Any:
    """Move along a line by a hash of its number. All but the key are uint32. The hash is Chris Wellons's."""
    mixed = (line ^ machine.cast(key, np.uint32)) * 0x7FEB352D
    mixed = (mixed ^ (mixed >> 15)) * 0x846CA68B
    moved = place + np.uint32((np.uint64(mixed) * length) >> 32)
    return min(moved, moved - length)


class _Grid(Node):
    """Rows and columns are uint32."""

    column_bits: int
    size: int
    seed: int

    def _row_of(self, position: int) -> Any:
        return machine.cast(machine.shift_right(position, self.column_bits), np.uint32)

    def _column_of(self, position: int) -> Any:
        return machine.cast(position, np.uint32) & (machine.shift_left(np.uint32(1), self.column_bits) - 1)

    def _position_of(self, row: Any, column: Any) -> int:
        return machine.shift_left(int(row), self.column_bits) + int(column)

    def _next_row(self, row: Any, column: Any, key: int) -> Any:
        return _rotated(row, self._row_of(self.size) + (column < self._column_of(self.size)), column, key)

    def _next_column(self, row: Any, column: Any, key: int) -> Any:
        width = machine.select(row < self._row_of(self.size), self._column_of(-1) + 1, self._column_of(self.size))
        return _rotated(column, width, row, key)

    def _after(self, rows: Any, columns: Any, keys: Any) -> tuple[Any, Any]:
        """Take a step for each two keys."""
        rows = machine.fieldwise(self._next_row, rows, columns, (keys[0],) * _AT_ONCE)
        columns = machine.fieldwise(self._next_column, rows, columns, (keys[1],) * _AT_ONCE)
        return (rows, columns) if len(keys) == 2 else self._after(rows, columns, keys[2:])

    def _keys(self, first: int, blocks: int) -> Any:
        words = philox.block(self.seed, -1, first)
        return words if blocks == 1 else words + self._keys(first + 1, blocks - 1)

    def sources(self, blocks: int, stride: int, i: int) -> Any:
        """Return where the elements for `i`, and for the next few positions that are `stride` apart, come from."""
        positions = i, i + stride, i + 2 * stride, i + 3 * stride
        rows, columns = machine.fieldwise(self._row_of, positions), machine.fieldwise(self._column_of, positions)
        if blocks <= _MOST_UNROLLED:
            rows, columns = self._after(rows, columns, self._keys(0, blocks))
        else:
            for block in range(blocks):
                rows, columns = self._after(rows, columns, self._keys(block, 1))
        return machine.fieldwise(self._position_of, rows, columns)


def _sources(grid: Any, dtype: Any, blocks: int, stride: int, i: int) -> Any:
    return machine.fieldwise(machine.cast, grid.sources(blocks, stride, i), (dtype,) * _AT_ONCE)


def _element_at(data: Any, position: Any) -> Any:
    return data.load(int(position))


def _blocks_of_keys(size: int) -> int:
    """Return enough to divide any pattern by 2**32."""
    return 2 if size >= 2**16 else 4 if size >= 2**8 else 16


def permutation(policy: Executor, size: int, seed: int, first: int, count: int) -> Range:
    """Return where the elements for `count` positions, from `first` on, come from."""
    grid = node(_Grid, size.bit_length() // 2, size, seed if seed < 2**63 else seed - 2**64)
    dtype, stride = UINT32 if size < 2**32 else INT64, divide_up(count, _AT_ONCE)
    sources = workspace.scratch(policy, dtype, stride * _AT_ONCE)
    parts = ranges.zipped([sources.part(each * stride, stride) for each in range(_AT_ONCE)])
    of_position = closure(_sources, grid, Static(dtype), Literal(_blocks_of_keys(size)), stride)
    primitives.for_each(policy, ranges.mapped(ranges.counting(stride, first), of_position), parts)
    return sources.part(0, count)


def checked_seed(seed: Any) -> int:
    if not_negative(seed, "seed") >= 2**64:
        raise OverflowError(f"`seed` is {seed}, which does not fit in 64 bits.")
    return as_integer(seed)


@algorithm("x")
def shuffle(policy: Policy, x: Operand, *, seed: Count) -> None:
    """Put the elements in a random order, in place, through scratch memory. Every order is as likely as any other.

    The permutation depends only on the length and on `seed`, which is from 0 to 2**64 - 1. So it is the same under
    every policy, and one seed shuffles several arrays alike.

    >>> x = np.arange(6)
    >>> shuffle(dpl.par, x, seed=1)
    >>> x
    array([2, 0, 3, 1, 4, 5])
    """
    data, key = in_place(x), checked_seed(seed)
    if has_long_rows(data.type):  # They are no elements that a function of ours could load.
        shuffled = ranges.permuted(data, permutation(policy, data.size, key, 0, data.size))
        return put_back(policy, (workspace.scratch_copy(policy, shuffled), data))
    with workspace.changed_locally(policy, data) as local:
        # With the positions worked out beforehand, many more reads are in flight at once.
        shuffled = ranges.mapped(permutation(policy, data.size, key, 0, data.size), closure(_element_at, local))
        put_back(policy, (workspace.scratch_copy(policy, shuffled), local))
