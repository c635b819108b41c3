"""Chooses a job's kernel on the host, and how the job is cut into blocks and shared among threads."""

import functools
import operator
from typing import Any, NamedTuple

from ...compiler import ir
from ...compiler.types import ADDRESS, INT32, INT64, PY_BOOL, PY_INT, Instance, Literal, Static, Tuple, Type
from ...execution.jobs import JobInfo
from ...operands.windows import has_windows
from ...support import settings
from ...support.caches import remembered
from ...support.sizes import computed, divide_up, size_of
from . import kernels, scanning, searching
from .costs import nanoseconds_per_element
from .pipeline import Tuning

_BLOCK_BYTES = 128 << 10
"""Of accumulators. A block must stay in the second-level cache from its reading to its writing."""
_CHUNK_BYTES, _MAP_CHUNK_BYTES = 1024, 256
"""Short chunks mix reads and writes better, but a scan or select has more to do for each."""
_LEAD_BYTES = 4096
_SHORTEST_CHUNK = 64
_TURNS = 16
LARGE_BYTES = 16 << 20
"""An output of this size would not stay in the cache."""
_LARGE_STENCIL_BYTES = 6 << 20
"""For each thread. A stencil gains from prefetching and spooling sooner than a plain map does."""
_SLOW_BLOCK = 512
_FEWEST_SLOW_BLOCKS = 256
"""Of a reduce whose elements may take any time. It decides the bits, so it ignores the number of threads."""
_LONGEST_MAP_GRAIN = 1 << 18
"""Prefetching starts afresh in each block."""
_SLOW_GRAIN, _SLOW_STENCIL_GRAIN = 64, 1 << 14
"""The loops of a stencil are over its window, and its rows must be long enough to vectorise."""
_NANOSECONDS_PER_THREAD = 50_000
"""Less work than this is done sooner than a thread wakes."""
_SPINS_PER_NANOSECOND_OF_WORK = 8
_NEVER_SHARED = 1 << 12


class Recipe(NamedTuple):
    """The kernel is `function(job, size, *parameters, team, block, worker)`."""

    function: Any
    parameters: tuple[Type, ...]
    """With a result, the first is the address of the cells. The other values are a `Division`'s arguments."""
    block_size: int
    result: Type | None
    """What the kernel leaves in its first cell."""
    fewest_blocks: int = 0


class Division(NamedTuple):
    blocks: int
    workers: int
    cells: int
    """Zeroed before the launch."""
    arguments: tuple[int, ...]
    is_tiny: bool = False
    """Whether it is over sooner than another thread could take it on."""


def _tuning(info: JobInfo, width: int, fewest_blocks: int = 0) -> Instance:
    """It depends on the job's type alone, and so do the bits of a fold. `width` is an element's, in bytes."""
    doublings = (max(width, 1) - 1).bit_length()
    block_size = _SLOW_BLOCK if info.loops else max(_SLOW_BLOCK, _BLOCK_BYTES >> max(2, doublings))
    chunk_bytes = _MAP_CHUNK_BYTES if info.primitive == "for_each" else _CHUNK_BYTES
    chunk = min(block_size, max(_SHORTEST_CHUNK, chunk_bytes >> doublings))
    lead, turns = max(chunk, _LEAD_BYTES >> doublings), 1 if info.loops else _TURNS
    flags = Static(info.independent), Static(info.loops)
    return Tuning.of(*map(Literal, (block_size, chunk, lead, turns)), *flags, Literal(fewest_blocks))


def _with_cells(function: Any, info: JobInfo, element: Type, result: Type, *constants: Type) -> Recipe:
    fewest_blocks = _FEWEST_SLOW_BLOCKS if info.loops and function is kernels.reduce_block else 0
    tuning = _tuning(info, sum(map(ir.size_of, element.parts)), fewest_blocks)
    parameters = (ADDRESS, PY_INT, PY_INT, Tuple((PY_BOOL, PY_INT)), Static(function), Tuple((tuning, *constants)))
    return Recipe(kernels.blocks_in_turn, parameters, tuning.field("block_size").value, result, fewest_blocks)


def _bytes_written(info: JobInfo) -> int:
    """For each element."""
    return sum(slot.type.dtype.itemsize for slot in info.written if not slot.captured)


@remembered
def recipe_for(info: JobInfo, in_order: bool) -> Recipe:
    if info.primitive == "for_each":
        return Recipe(
            kernels.map_block, (PY_INT, PY_BOOL, _tuning(info, _bytes_written(info))), _LONGEST_MAP_GRAIN, None
        )
    if info.primitive == "find_first":
        is_harmless = not (info.loops or info.can_fail or info.writes)
        return _with_cells(searching.find_first_block, info, INT32, INT64, Static(is_harmless))
    if info.primitive == "select":
        shape = Tuple((Static(info.selected_type), Static(info.keeps_dropped)))
        return _with_cells(searching.select_block, info, info.selected_type, INT64, shape)
    function = {"reduce": kernels.reduce_block, "scan": scanning.scan_block}[info.primitive]
    function = kernels.serial_block if in_order else function
    return _with_cells(function, info, info.fold_type("accumulator"), info.fold_type("carry"))


def _elements_per_thread(info: JobInfo) -> int:
    return 1 if info.loops else max(_NEVER_SHARED // 2, int(_NANOSECONDS_PER_THREAD / nanoseconds_per_element(info)))


def _patience(info: JobInfo, block_size: int) -> int:
    """Return the spins after which a block's thread counts as paused, or 0 if no other may read the block."""
    if info.loops or info.can_fail or any(slot.captured for slot in info.written):
        return 0
    return int(_SPINS_PER_NANOSECOND_OF_WORK * block_size * nanoseconds_per_element(info))


def divide(info: JobInfo, recipe: Recipe, size: int, threads: int | None) -> Division:
    """With `threads` None their number is read at each call."""
    if not info.loops and size <= min(_NEVER_SHARED, recipe.block_size):
        return Division(1, 1, 3, (size, False) if recipe.result is None else (1, 1, False, 0), True)
    may_be_shared = size >= 2 * _elements_per_thread(info)
    division = computed(_division, info, recipe.block_size, recipe.fewest_blocks, size, threads if may_be_shared else 1)
    fields = [computed(operator.getitem, division, k) for k in range(5 if recipe.result is None else 7)]
    blocks, workers, cells, *arguments = (each if isinstance(each, int) else size_of(each) for each in fields)
    return Division(blocks, workers, cells, tuple(arguments))


def _division(info: JobInfo, block_size: int, fewest_blocks: int, size: int, threads: int | None) -> tuple[int, ...]:
    return _division_among(info, block_size, fewest_blocks, size, threads or settings.thread_count())


@functools.lru_cache(maxsize=256)
def _division_among(info: JobInfo, block_size: int, fewest_blocks: int, size: int, threads: int) -> tuple[int, ...]:
    """Return the fields of a `Division` in a row."""
    share = _elements_per_thread(info)
    fewest_bytes = min(LARGE_BYTES, threads * _LARGE_STENCIL_BYTES) if has_windows(info.type) else LARGE_BYTES
    is_large = not info.loops and size * _bytes_written(info) >= fewest_bytes
    is_brief = size < 2 * share and not info.loops
    if info.primitive == "for_each":
        workers = max(1, min(threads, size // share))
        if info.loops:
            # Where an element may take any time, small blocks keep threads evenly loaded and Ctrl-C prompt.
            parts, most = (16, _SLOW_STENCIL_GRAIN) if has_windows(info.type) else (256, _SLOW_GRAIN)
            grain = max(1, min(size // (parts * workers), most))
        elif is_brief:
            grain = size
        else:
            grain = min(size // (8 * workers), 2 * share, block_size)
            grain = max(1, grain // _SHORTEST_CHUNK) * _SHORTEST_CHUNK
        return divide_up(size, grain), workers, 0, grain, is_large
    blocks = max(divide_up(size, block_size), min(size, fewest_blocks))
    workers = max(1, min(threads, blocks, size // share))
    if info.primitive == "find_first":
        return blocks, workers, 1, workers, 1, False, 0
    patience = _patience(info, block_size) if workers > 1 else 0
    in_turn = blocks if is_brief or (workers == 1 and size <= block_size) else 1
    return blocks // in_turn, workers, 1 + workers + blocks, workers, in_turn, is_large, patience
