"""Chooses a job's kernel on the host, and how the job is cut into blocks and shared among threads."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..compiler import ir
from ..compiler.types import ADDRESS, INT32, INT64, PY_BOOL, PY_INT, Instance, Literal, Static, Tuple, Type
from ..jobs import Plan
from ..rounding import divide_up
from . import kernels, scanning, searching
from .pipeline import Tuning

_BLOCK_BYTES = 128 << 10
"""Of accumulators. A block must stay in the second-level cache from its reading to its writing."""
_CHUNK_BYTES = 1024
_SHORTEST_CHUNK = 64
_TURNS = 16
LARGE_BYTES = 16 << 20
"""An output of this size would not stay in the cache."""
_SLOW_BLOCK = 512
_MAP_GRAIN = 1 << 15
_LARGE_MAP_GRAIN = 1 << 18
"""Prefetching starts afresh in each block."""
_ELEMENTS_PER_THREAD = 1 << 15
"""Fewer than this are done sooner than a thread wakes."""


class Recipe(NamedTuple):
    """The kernel is `function(job, size, *parameters, team, block, worker)`."""

    function: Any
    parameters: tuple[Type, ...]
    """With a result, the first is the address of the cells. The other values are a `Division`'s arguments."""
    block_size: int
    result: Type | None
    """What the kernel leaves in its first cell."""


class Division(NamedTuple):
    blocks: int
    workers: int
    cells: int
    """Zeroed before the launch."""
    arguments: tuple[int, ...]


def _tuning(plan: Plan, width: int) -> Instance:
    """It depends on the job's type alone, and so do the bits of a fold. `width` is an element's, in bytes."""
    doublings = (max(width, 1) - 1).bit_length()
    block_size = _SLOW_BLOCK if plan.loops else max(_SLOW_BLOCK, _BLOCK_BYTES >> max(2, doublings))
    chunk = min(block_size, max(_SHORTEST_CHUNK, _CHUNK_BYTES >> doublings))
    return Tuning.of(*map(Literal, (block_size, chunk, 1 if plan.loops else _TURNS)), Static(plan.independent))


def _with_cells(function: Any, plan: Plan, element: Type, result: Type, *constants: Type) -> Recipe:
    tuning = _tuning(plan, sum(map(ir.size_of, element.parts)))
    return Recipe(function, (ADDRESS, PY_INT, PY_BOOL, tuning, *constants), tuning.field("block_size").value, result)


def _bytes_written(plan: Plan) -> int:
    """For each element."""
    return sum(slot.type.dtype.itemsize for slot in plan.written if not slot.captured)


def recipe_for(plan: Plan, in_order: bool) -> Recipe:
    if plan.primitive == "for_each":
        return Recipe(kernels.map_block, (PY_INT, PY_BOOL, _tuning(plan, _bytes_written(plan))), _MAP_GRAIN, None)
    if plan.primitive == "find_first":
        is_harmless = not (plan.loops or plan.can_fail or plan.writes)
        return _with_cells(searching.find_first_block, plan, INT32, INT64, Static(is_harmless))
    if plan.primitive == "select":
        shape = Tuple((Static(plan.selected_type), Static(plan.keeps_dropped)))
        return _with_cells(searching.select_block, plan, plan.selected_type, INT64, shape)
    function = {"reduce": kernels.reduce_block, "scan": scanning.scan_block}[plan.primitive]
    function = kernels.serial_block if in_order else function
    return _with_cells(function, plan, plan.fold_type("accumulator"), plan.fold_type("carry"))


def divide(plan: Plan, recipe: Recipe, size: int, threads: Callable[[int], int]) -> Division:
    """`threads(most)` says how many threads the policy allows.

    A division into one block is remembered for later calls, so it must depend on these arguments alone.
    """
    wanted = size if plan.loops else size // _ELEMENTS_PER_THREAD
    is_large = not plan.loops and size * _bytes_written(plan) >= LARGE_BYTES
    if recipe.result is None:
        workers = threads(wanted)
        # Where an element may take any time, small blocks keep threads evenly loaded and Ctrl-C prompt.
        grain = max(1, min(size // (256 * workers), 64)) if plan.loops else _MAP_GRAIN
        grain = max(grain, min(_LARGE_MAP_GRAIN, size // (8 * workers) & -_MAP_GRAIN)) if is_large else grain
        return Division(divide_up(size, grain), workers, 0, (grain, is_large))
    blocks = divide_up(size, recipe.block_size)
    workers = threads(min(blocks, wanted))
    cells = 1 if plan.primitive == "find_first" else 1 + workers + blocks
    return Division(blocks, workers, cells, (workers, is_large))
