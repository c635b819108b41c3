"""Tile shapes, by rule from the sizes of the elements and the limits of the device."""

import math
from collections.abc import Sequence
from typing import NamedTuple

MOST_SHARED_BINS = 12 << 10
_VECTOR_BYTES = 16
_TILE_BYTES = 52 << 10
_SHARED_BYTES_BESIDE_TILE = 2 << 10
_RADIX_BYTES_BESIDE_TILE = _SHARED_BYTES_BESIDE_TILE + (10 << 10)
"""With `counters` and `shifts` of radix_pass.cuh."""
_MERGE_BYTES_BESIDE_TILE = _SHARED_BYTES_BESIDE_TILE + (3 << 10)
"""With `cuts` of merge.cuh and of tile_merge.cuh."""
_REGISTERS = 64 << 10
_TABLE_BITS, _FEWEST_TABLE_BITS = (7, 10, 12), 4
_TABLE_AHEAD, _TABLE_ROW_BYTES = 1, (48, 128)
_MOST_MARKS, _MOST_GATHERED = 32, 6
"""A thread's items in a window of segments. A gather needs the first-level cache that a large window would take."""
_MOST_ROWS_OF_RUNS = 9
"""With more, short runs no longer find their keys in the cache."""
_MOST_CLAIMED_ROWS = 12
"""With more, a loop over tiles does not fit the registers."""
_MOST_SORTED_ROWS = 33
"""Of four bytes each, which is half of a thread's registers."""


class Limits(NamedTuple):
    architecture: int
    """90 for sm_90."""
    multiprocessors: int
    shared_bytes: int
    """Of one multiprocessor. One block may take it all, but for the kibibyte that the driver may keep."""
    threads: int
    """Of one multiprocessor."""
    cache_bytes: int
    """Of the L2 cache."""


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
    tiles_ahead: int = 0
    """How far beyond its own a tile prefetches."""
    fetched_bytes: int = 112
    """What a thread may have on its way into registers."""
    reads_once: bool = True
    """If not, a tile's input should stay in the cache."""
    may_claim_tiles: bool = False
    """Whether, if the size is late, a few blocks take the tiles in turn."""

    @property
    def tile(self) -> int:
        return self.threads * self.rows * self.vector


_SMALL_SORTS = (Shape(256, 5), Shape(512, 9), Shape(1024, 11))
MOST_FOR_SMALL_TILES = 1 << 20
RANKING_WARPS = 16


class Work(NamedTuple):
    """What a kernel does for one element."""

    vector_bytes: Sequence[int]
    """The element sizes of the arrays that move as vectors."""
    held_bytes: int
    """What a tile keeps in shared memory."""
    read_bytes: int
    """What is read in order from dense arrays."""
    reads_only_vectors: bool
    is_heavy: bool
    """Whether the work is long or loops. Then more threads and less code matter most."""
    is_short: bool = False
    """Whether its code is short, though it may loop."""
    most: int | None = None
    """For a sort that is one small tile, the size of that."""
    is_small: bool = False
    """Whether large tiles would leave most multiprocessors idle."""
    table: tuple[int, bool] | None = None
    """For a fold by index, the bits of a table and whether its cells start with a value."""
    gathers: bool = False
    """Whether loading an element reads arrays out of order."""
    is_padded: bool = False
    """Whether a quarter of what is held is padding, which takes no registers."""


def choose(primitive: str, limits: Limits, work: Work) -> Shape:
    if work.table is not None:
        shape = table_shape(limits, work.held_bytes, *work.table)
        return shape._replace(tiles_ahead=_TABLE_AHEAD if work.read_bytes else 0, unrolls=not work.is_heavy)
    shape = _shape(primitive, limits, work)
    if not work.read_bytes or work.is_heavy:
        return shape
    # Far enough for the data to arrive in time, and near enough for it to stay. Vectors are marked for early
    # eviction as they are loaded, which leaves much more of the cache to what is still to come.
    ahead_bytes = limits.cache_bytes // (8 if work.reads_only_vectors and shape.reads_once else 20)
    return shape._replace(tiles_ahead=ahead_bytes // (shape.tile * work.read_bytes))


def _shape(primitive: str, limits: Limits, work: Work) -> Shape:
    vector_bytes, held_bytes, _, _, is_heavy, is_short, most, is_small = work[:8]
    if most is not None:
        return next(each for each in _SMALL_SORTS if each.tile == most)._replace(unrolls=False)
    if primitive in ("merge", "sort_tiles"):
        shape = _sorting(limits, held_bytes)._replace(unrolls=not is_heavy)
        if primitive == "sort_tiles":
            return _resident(shape, limits, held_bytes, 64)
        shape = shape._replace(threads=min(shape.threads, 256))
        return _resident(shape, limits, held_bytes, 64, _MERGE_BYTES_BESIDE_TILE)
    if primitive == "rank_sort":
        return Shape(32 * RANKING_WARPS, 1)
    if primitive == "radix_pass":
        # At least two tiles to a multiprocessor, so that one loads while another waits.
        thread_bytes = min(240 if work.is_padded else 160, (limits.shared_bytes // 2 - _RADIX_BYTES_BESIDE_TILE) // 256)
        rows = max(1, min(4 if is_heavy else 8 if is_small else 32, thread_bytes // held_bytes))
        shape = Shape(256, rows, may_claim_tiles=rows <= _MOST_CLAIMED_ROWS and not is_small)
        return _resident(shape, limits, held_bytes, 80, _RADIX_BYTES_BESIDE_TILE)
    vector = 1 if is_heavy or not vector_bytes else _VECTOR_BYTES // max(vector_bytes)
    if primitive in ("scan", "select", "scan_runs", "reduce_runs"):
        vector = vector if vector_bytes or is_heavy else 4
        # The heads of a thread's runs are the bits of one word.
        shape = _tiled(limits, min(vector, 4) if primitive.endswith("_runs") else vector, held_bytes, is_heavy)
        if primitive != "reduce_runs":
            return shape
        # Tiles that write next to nothing follow each other faster. The keys of the heads are read again at the end.
        return shape._replace(rows=min(shape.rows, _MOST_ROWS_OF_RUNS), first_poll_nanoseconds=500, reads_once=False)
    if primitive == "reduce_segments":
        shape = _tiled(limits, min(vector, 4), held_bytes, is_heavy)
        shape = shape._replace(
            rows=_odd(min(shape.rows, (_MOST_GATHERED if work.gathers else _MOST_MARKS) // shape.vector))
        )
        return _resident(shape, limits, held_bytes, 64, _SHARED_BYTES_BESIDE_TILE + (1 << 10))
    if primitive == "for_each":
        # More loads in flight than this only lengthen the queues to memory.
        return Shape(128, 1, vector) if vector_bytes or is_heavy else Shape(256, 4)
    threads = 512 if primitive == "tally" else 256
    if primitive == "reduce" and not is_heavy:
        # Few enough blocks that all are resident at once.
        return Shape(threads, 4 if vector_bytes else 8, vector, min(4, limits.threads // threads))
    if primitive == "reduce" and is_short:
        return Shape(threads, 1, vector, min(6, limits.threads // threads))
    rows = 1 if is_heavy else 2 if vector_bytes else 8
    return Shape(threads, rows, vector, limits.threads // threads, not is_heavy)


def table_bits(limits: Limits, cell_bytes: int) -> list[int]:
    """Return the sizes of table, in bits, that a fold by index may use: from small ones to some six to a block."""
    most = min(_TABLE_BITS[-1], (limits.shared_bytes // 6 // (cell_bytes + -cell_bytes % 4 + 1)).bit_length() - 1)
    return [*(each for each in _TABLE_BITS if each < most), most] if most >= _FEWEST_TABLE_BITS else []


def table_rows(cell_bytes: int, bits: int) -> int:
    """The few warps that have large tables each need more loads in flight."""
    return max(1, _TABLE_ROW_BYTES[cell_bytes << bits > 16 << 10] // max(cell_bytes, 8))


def _table_bytes(cell_bytes: int, bits: int, has_opening: bool) -> int:
    """The size of `Table` in fold_tables.cuh."""
    cell_bytes += -cell_bytes % 4
    return (cell_bytes << bits) + (cell_bytes if has_opening else 1 << bits)


def table_shape(limits: Limits, cell_bytes: int, bits: int, has_opening: bool) -> Shape:
    """As many warps as there is room for, each with a table."""
    room, each = limits.shared_bytes - _SHARED_BYTES_BESIDE_TILE, _table_bytes(cell_bytes, bits, has_opening)
    return Shape(32 * min(room // each, 32 if cell_bytes <= 8 else 16), table_rows(cell_bytes, bits))


def carveout(primitive: str, limits: Limits, shape: Shape, block_bytes: int) -> int:
    """Return the percentage of the first-level cache to give to shared memory."""
    if primitive != "reduce_segments":
        return 100
    needed = shape.blocks_per_multiprocessor * (block_bytes + _SHARED_BYTES_BESIDE_TILE + (1 << 10))
    return min(100, math.ceil(100 * needed / limits.shared_bytes))


def shared_bytes(shape: Shape, work: Work) -> int:
    if work.table is not None:
        return shape.threads // 32 * _table_bytes(work.held_bytes, *work.table)
    return (shape.tile + 1) * work.held_bytes


def most_to_rank(limits: Limits, key_bytes: int) -> int:
    """The work of a sort by ranks is quadratic, and each block holds all the keys."""
    return min(1024 * math.isqrt(limits.multiprocessors), (47 << 10) // key_bytes)


def small_sorting_tiles(limits: Limits, held_bytes: int) -> list[int]:
    """Return the sizes up to which one block of many threads with few elements each does a whole sort."""
    room = limits.shared_bytes - 4 * _SHARED_BYTES_BESIDE_TILE
    return [each.tile for each in _SMALL_SORTS if each.tile * held_bytes <= min(room, _REGISTERS * 2)]


def sorting_tile(limits: Limits, held_bytes: int) -> int:
    """Only the element decides it, and a merge's tile divides it."""
    return _sorting(limits, held_bytes).tile


def merging_tile(limits: Limits, held_bytes: int) -> int:
    return _shape("merge", limits, Work((), held_bytes, 0, False, False)).tile


def for_sorting_rows(limits: Limits, held_bytes: int, length: int, size: int) -> Shape:
    """A thread's work on its own elements is quadratic, so it takes few, unless a row then needs several tiles."""
    shape = _sorting(limits, held_bytes)
    if size <= MOST_FOR_SMALL_TILES:
        roomy = small_sorting_tiles(limits, held_bytes)
        if small := next((each for each in _SMALL_SORTS[:2] if each.tile in roomy and length <= each.tile), None):
            return small
    brief = Shape(min(shape.threads, 256), min(shape.rows, 5 if length <= 5 else 17))
    return _resident(brief if length <= brief.tile else shape, limits, held_bytes, 64)


def _sorting(limits: Limits, held_bytes: int) -> Shape:
    """As large a tile as leaves room for two, since each doubling of it saves a pass over memory."""
    rows = _odd(min(_MOST_SORTED_ROWS, 4 * _MOST_SORTED_ROWS // held_bytes))
    room = limits.shared_bytes // 2 - 2 * _SHARED_BYTES_BESIDE_TILE
    return Shape(next((threads for threads in (512, 256, 128, 64) if threads * rows * held_bytes <= room), 32), rows)


def _odd(rows: int) -> int:
    """Threads' runs of an odd length start in different banks of shared memory."""
    return max(1, rows - 1 + rows % 2)


def threads_for(held_bytes: int) -> int:
    return next((threads for threads in (256, 128, 64) if threads * held_bytes <= 32 << 10), 32)


def widest_vector(limits: Limits, threads: int, held_bytes: int) -> int:
    """Return how many elements each thread of a block has room for in shared memory."""
    return (limits.shared_bytes - 2 * _SHARED_BYTES_BESIDE_TILE) // (threads * held_bytes)


def _tiled(limits: Limits, vector: int, held_bytes: int, is_heavy: bool) -> Shape:
    while vector > 1 and vector * held_bytes > (2 if vector == 2 else 1) * _VECTOR_BYTES:
        vector //= 2
    threads = threads_for(held_bytes)
    # At least two tiles to a multiprocessor, so that one loads while another waits.
    room = min(_TILE_BYTES, limits.shared_bytes // 2 - _SHARED_BYTES_BESIDE_TILE)
    rows = _odd(min(3 if is_heavy else 13, room // (threads * vector * held_bytes)))
    shape = Shape(threads, rows, vector, unrolls=not is_heavy)
    return shape if is_heavy else _resident(shape, limits, held_bytes, 64)


def _resident(
    shape: Shape, limits: Limits, held_bytes: int, registers: int, bytes_beside_tile: int = _SHARED_BYTES_BESIDE_TILE
) -> Shape:
    """Ask for as many blocks at once as shared memory allows, while each thread keeps `registers`."""
    by_memory = limits.shared_bytes // (shape.tile * held_bytes + bytes_beside_tile)
    by_threads = min(limits.threads, _REGISTERS // max(registers, held_bytes)) // shape.threads
    return shape._replace(blocks_per_multiprocessor=max(1, min(by_memory, by_threads)))
