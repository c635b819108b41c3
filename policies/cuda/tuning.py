"""Tile shapes, by rule from the sizes of the elements and the limits of the device."""

from collections.abc import Sequence
from typing import NamedTuple

_VECTOR_BYTES = 16
_SCAN_TILE_BYTES = 31 << 10
_SHARED_BYTES_KEPT_BY_DRIVER = 1 << 10


class Limits(NamedTuple):
    architecture: int
    """90 for sm_90."""
    multiprocessors: int
    shared_bytes: int
    """Of one multiprocessor."""


class Shape(NamedTuple):
    threads: int
    rows: int
    vector: int
    """The adjacent elements that a thread loads or stores at once."""
    shared_bytes: int = 0
    blocks_per_multiprocessor: int = 1
    unrolls: bool = True
    poll_nanoseconds: int = 100
    first_poll_nanoseconds: int = 0

    @property
    def tile(self) -> int:
        return self.threads * self.rows * self.vector


def choose(primitive: str, limits: Limits, stream_bytes: Sequence[int], value_bytes: int, is_heavy: bool) -> Shape:
    """`stream_bytes` are the element sizes of the arrays that can move as vectors.

    The work for an element `is_heavy` if it is long or loops. Then more threads and less code matter most.
    """
    vector = 1 if is_heavy or not stream_bytes else _VECTOR_BYTES // max(stream_bytes)
    if primitive == "for_each":
        return Shape(256, 1 if is_heavy else 2, vector)
    if primitive == "reduce":
        return Shape(256, 1 if is_heavy else 4, vector, blocks_per_multiprocessor=8, unrolls=not is_heavy)
    if not stream_bytes and not is_heavy:
        vector = _VECTOR_BYTES // 4
    while vector > 1 and vector * value_bytes > 2 * _VECTOR_BYTES:
        vector //= 2
    threads = 128 if 128 * value_bytes <= _SCAN_TILE_BYTES else 32
    rows = min(3 if is_heavy else 15, max(1, _SCAN_TILE_BYTES // (threads * vector * value_bytes)))
    rows -= 1 - rows % 2
    shared = threads * rows * vector * value_bytes
    # No more blocks than leave each thread 72 registers.
    resident = max(1, min(7, limits.shared_bytes // (shared + _SHARED_BYTES_KEPT_BY_DRIVER + 16 * value_bytes)))
    return Shape(threads, rows, vector, shared, 1 if is_heavy else resident, not is_heavy)
