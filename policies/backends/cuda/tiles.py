"""Maps in tiles: a transpose turns them in shared memory, and a stencil prefetches them."""

import math
from typing import Any

from ...compiler import ir
from ...compiler.builder import Builder, Intrinsic, index
from ...compiler.ir import Value
from ...compiler.types import INT64, Tuple, is_element
from ...execution.c_entries import Entry
from ...execution.jobs import Copy, Job, JobInfo
from ...execution.tiling import Tiles, UnrolledTiles, Walk, tile_for_gpu, tiled
from ...operands.analysis import element_of
from ...operands.lines import addresses_in_order, along, moved
from ...operands.windows import has_windows
from ...support.sizes import divide_up
from .recipes import INDEX, Recipe
from .tuning import Limits, Shape

_NARROWEST_TURN = 8
"""A narrower array would leave most lanes idle."""
_SECTOR_BYTES = 32
_AHEAD = 20


class Turn(Tiles):
    """For inputs that lie along one axis and an output that lies along another.

    Cell (a, b) of a tile is `a` steps along the inputs' axis, and `b` along the output's.
    """

    blocks: int
    primitive = "turn"

    def extents(self, corner: Any) -> tuple[int, int]:
        return self.room(corner, self.axis, self.length), self.room(corner, self.beside, self.lines)

    def take(self, corner: Any, a: int, b: int) -> Any:
        return along(self.job, self.shape, moved(corner, self.beside, b), self.axis).source.load(a)

    def give(self, corner: Any, a: int, b: int, value: Any) -> None:
        along(self.job, self.shape, moved(corner, self.axis, a), self.beside).sink.store(b, value)

    def run(self, item: int) -> None:
        self.give(self.corner(item), 0, 0, self.take(self.corner(item), 0, 0))

    @classmethod
    def recipe(cls, info: JobInfo) -> Recipe:
        types = {
            "Item": element_of(info.type.field("job").field("source")),
            "Corner": Tuple((INT64,) * len(info.type.field("shape").items)),
            "Extents": Tuple((INT64, INT64)),
        }
        entries = {
            "corner_of": Entry(cls.corner, "Corner", (INDEX,)),
            "extents_of": Entry(cls.extents, "Extents", ("Corner",)),
            "take": Entry(cls.take, "Item", ("Corner", INDEX, INDEX)),
            "give": Entry(cls.give, "void", ("Corner", INDEX, INDEX, "Item")),
        }
        return Recipe(("turn",), types, entries, None, (("SIDE", info.type.field("length").value),), Shape(256, 1))


def _turned(walk: Walk) -> Job | None:
    info, shape, inner, across = walk.job.info, walk.shape, walk.inner, walk.across
    if not walk.is_turned or across is None or info.type.cls is not Copy or info.loops:
        return None
    element = element_of(info.type.field("source"))
    if not is_element(element) or (nbytes := ir.packing(element.parts).size) >= _SECTOR_BYTES:
        return None
    if shape[inner] < _NARROWEST_TURN or shape[across] < _NARROWEST_TURN:
        return None
    tile = dict.fromkeys((across, inner), 64 if nbytes <= 4 else 32)
    return tiled(Turn, walk, tile, math.prod(divide_up(each, tile.get(axis, 1)) for axis, each in enumerate(shape)))


@Intrinsic
def _prefetch_first(builder: Builder, line: Value) -> None:
    for address, _ in addresses_in_order(builder, line, index(0)):
        builder.append("prefetch", (), (address,))


class Prefetching(UnrolledTiles):
    """Most of a stencil's loads find their cells in the cache, so too few are on their way from memory.

    Each item therefore asks for one row of the tile that is `ahead` items later. Its neighbours ask for the others.
    """

    ahead: int

    def run(self, item: int) -> None:
        later = moved(self.corner(item + self.ahead), self.axis, item & (self.length - 1))
        if later[0] < self.shape[0]:
            _prefetch_first(along(self.job.source, self.shape, later, self.beside))
        corner = self.corner(item)
        self.run_line(along(self.job, self.shape, corner, self.axis), self.room(corner, self.axis, self.length))


def in_tiles(walk: Walk, limits: Limits) -> Job:
    if (job := _turned(walk)) is not None:
        return job
    if (tile := tile_for_gpu(walk)) is None:
        return walk.job
    info = walk.job.info
    if not _AHEAD or not has_windows(info.type) or walk.across is not None or walk.inner != len(walk.shape) - 1:
        return tiled(UnrolledTiles, walk, tile)
    read_bytes = sum(slot.type.dtype.itemsize for slot in info.used if slot.position in info.reads)
    return tiled(Prefetching, walk, tile, limits.cache_bytes // _AHEAD // (max(tile.values()) * max(read_bytes, 1)))
