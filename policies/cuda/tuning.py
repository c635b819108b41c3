"""Tile shapes, by rule from the sizes of the elements and the limits of the device."""

from collections.abc import Sequence
from typing import NamedTuple

MOST_SHARED_BINS = 12 << 10
_VECTOR_BYTES = 16
_TILE_BYTES = 52 << 10
_SHARED_BYTES_BESIDE_TILE = 2 << 10
_REGISTERS = 64 << 10


class Limits(NamedTuple):
    architecture: int
    """90 for sm_90."""
    multiprocessors: int
    shared_bytes: int
    """Of one multiprocessor."""
    threads: int
    """Of one multiprocessor."""


class Shape(NamedTuple):
    threads: int
    rows: int
    vector: int = 1
    """The adjacent elements that a thread loads or stores at once."""
    blocks_per_multiprocessor: int = 1
    unrolls: bool = True
    poll_nanoseconds: int = 100
    first_poll_nanoseconds: int = 2000
    """Polling before the earlier tiles can have answered only slows them down."""
    watched_groups: int = 8

    @property
    def tile(self) -> int:
        return self.threads * self.rows * self.vector


def choose(primitive: str, limits: Limits, stream_bytes: Sequence[int], held_bytes: int, is_heavy: bool) -> Shape:
    """`stream_bytes` are the element sizes of the arrays that move as vectors, and `held_bytes` that of a tile's.

    The work for an element `is_heavy` if it is long or loops. Then more threads and less code matter most.
    """
    if primitive in ("merge", "sort_tiles"):
        # A merge sort needs the same tile of both, so only the element decides it.
        threads = _threads_for(held_bytes)
        return _resident(Shape(threads, _odd(min(15, 64 // held_bytes))), limits, held_bytes, 64)
    if primitive == "radix_pass":
        rows = max(1, min(4 if is_heavy else 32, 160 // held_bytes))
        return _resident(Shape(256, rows), limits, held_bytes, 80)
    vector = 1 if is_heavy or not stream_bytes else _VECTOR_BYTES // max(stream_bytes)
    if primitive in ("scan", "select", "fold_segments"):
        return _tiled(limits, vector if stream_bytes or is_heavy else 4, held_bytes, is_heavy)
    if primitive == "for_each":
        # More loads in flight than this only lengthen the queues to memory.
        return Shape(128, 1, vector) if stream_bytes or is_heavy else Shape(256, 4)
    threads = 512 if primitive == "tally" else 256
    rows = 1 if is_heavy else 2 if stream_bytes else 8
    return Shape(threads, rows, vector, limits.threads // threads, not is_heavy)


def _odd(rows: int) -> int:
    """Threads' runs of an odd length start in different banks of shared memory."""
    return max(1, rows - 1 + rows % 2)


def _threads_for(held_bytes: int) -> int:
    return next((threads for threads in (256, 128, 64) if threads * held_bytes <= 32 << 10), 32)


def _tiled(limits: Limits, vector: int, held_bytes: int, is_heavy: bool) -> Shape:
    while vector > 1 and vector * held_bytes > 2 * _VECTOR_BYTES:
        vector //= 2
    threads = _threads_for(held_bytes)
    # At least two tiles to a multiprocessor, so that one loads while another waits.
    room = min(_TILE_BYTES, limits.shared_bytes // 2 - _SHARED_BYTES_BESIDE_TILE)
    rows = _odd(min(3 if is_heavy else 13, room // (threads * vector * held_bytes)))
    shape = Shape(threads, rows, vector, unrolls=not is_heavy)
    return shape if is_heavy else _resident(shape, limits, held_bytes, 64)


def _resident(shape: Shape, limits: Limits, held_bytes: int, registers: int) -> Shape:
    """Ask for as many blocks at once as shared memory allows, while each thread keeps `registers`."""
    by_memory = limits.shared_bytes // (shape.tile * held_bytes + _SHARED_BYTES_BESIDE_TILE)
    by_threads = min(limits.threads, _REGISTERS // max(registers, held_bytes)) // shape.threads
    return shape._replace(blocks_per_multiprocessor=max(1, min(by_memory, by_threads)))
