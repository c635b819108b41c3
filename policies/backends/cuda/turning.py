"""The map whose inputs lie along one axis and whose output lies along another, such as a transpose."""

from typing import Any

from ...compiler import ir
from ...compiler.types import is_element
from ...execution.jobs import Copy, Job
from ...execution.tiling import Tiles, Walk, tiled
from ...operands.analysis import element_of
from ...operands.lines import along, moved
from .tuning import TURNING_THREADS, side_of_turned_tile


class Turn(Tiles):
    """Cell (a, b) of a tile is `a` steps along the inputs' axis, and `b` along the output's."""

    primitive = "turn"

    def extents(self, corner: Any) -> tuple[int, int]:
        return self.room(corner, self.axis, self.length), self.room(corner, self.beside, self.lines)

    def take(self, corner: Any, a: int, b: int) -> Any:
        return along(self.job, self.shape, moved(corner, self.beside, b), self.axis).source.load(a)

    def give(self, corner: Any, a: int, b: int, value: Any) -> None:
        along(self.job, self.shape, moved(corner, self.axis, a), self.beside).sink.store(b, value)

    def run(self, item: int) -> None:
        self.give(self.corner(item), 0, 0, self.take(self.corner(item), 0, 0))


def turned(walk: Walk) -> Job | None:
    info = walk.job.info
    if not walk.is_turned or walk.across is None or info.type.cls is not Copy or info.loops:
        return None
    element = element_of(info.type.field("source"))
    side = side_of_turned_tile(ir.packing(element.parts).size) if is_element(element) else 0
    # A narrower array would leave most lanes idle.
    if not side or walk.shape[walk.inner] < 8 or walk.shape[walk.across] < 8:
        return None
    job = tiled(Turn, walk, {walk.across: side, walk.inner: side})
    return job and Job(job.info, job.leaves, job.size * TURNING_THREADS, job.error)
