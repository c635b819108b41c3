"""Chooses the order in which a large map visits n-d arrays. Its elements may go in any order, and these suit memory.

The axes are first put in the order of the output's strides, and merged where every array allows it. What still has
several axes is cut into tiles, each a few lines side by side:

- On a CPU a line runs along the output's inner axis. Tiles pay where an input runs along another axis, so that both
  stay in the cache, or where rows are so short that it is better to go down them.
- On a GPU neighbouring items take neighbouring cells of the inner axis, and each has a short line across it. So an
  item divides its number up once, has several loads in flight, and reuses what the windows of a stencil share.
"""

import math
from typing import Any, NamedTuple

from ..compiler import machine
from ..compiler.builder import Builder, Intrinsic, index
from ..compiler.ir import Value
from ..compiler.types import Instance, Literal, Node, Stream, Tuple, Type
from ..memory.buffer import Buffer
from ..operands import shaped, windows
from ..operands.capture import Captured
from ..operands.closures import node
from ..operands.coordinates import as_tuple
from ..operands.lines import along, interior, moved, on_line
from ..operands.nodes import Discarded, Repeated
from ..operands.shaped import Shape
from ..support.caches import remembered
from ..support.sizes import divide_up, is_late
from .jobs import Copy, Job, job_info

FEWEST_TO_REORDER = 1 << 17
"""Fewer elements stay in a CPU's cache, and do not fill a GPU, in any order."""
_ITEM_BITS = 31
_SHORT_ROW = 16
_CPU_LINE, _CPU_LINES = 64, 64
_GPU_LINE, _GPU_LINE_WITH_LOOPS, _WARP = 8, 4, 32


class Walk(NamedTuple):
    """A map whose arrays have been conformed to one shape."""

    job: Job
    shape: Shape
    inner: int
    """The axis along which the output lies."""
    across: int | None
    """Another axis along which an input lies."""
    is_turned: bool
    """Whether all the inputs lie along that."""


def _divisor(count: int) -> tuple[int, int, int]:
    """Return it with a factor of 32 bits and a shift, which together divide an item's number by it."""
    bits = (count - 1).bit_length()
    return count, (2 ** (2 * _ITEM_BITS) >> (_ITEM_BITS - bits)) // count + 1, _ITEM_BITS + bits


@Intrinsic
def _corner(builder: Builder, item: Value, divisors: Value, axes: Value, steps: Value) -> Value:
    """Split an item's number into digits, lowest first. Each moves so many `steps` along one of the `axes`."""
    compute, cast, rest, digits = builder.compute, builder.cast, builder.cast(item.parts[0], "uint32"), []
    for divisor in divisors.items:
        count, factor, shift = (cast(each, "uint32") for each in divisor.parts)
        product = compute("mul", cast(rest, "uint64"), cast(factor, "uint64"))
        quotient = cast(compute("shr", product, cast(shift, "uint64")), "uint32")
        digits.append(compute("sub", rest, compute("mul", quotient, count)))
        rest = quotient
    position = {
        axis.value: compute("mul", cast(digit, "int64"), index(step.value))
        for digit, axis, step in zip([*digits, rest], axes.type.items, steps.type.items, strict=True)
    }
    return as_tuple([position[axis] for axis in sorted(position)])


class Tiles(Node):
    """A `for_each` with an item for each tile. Its lines have `length` cells along `axis`."""

    job: Any
    shape: Any
    divisors: Any
    axes: Any
    steps: Any
    axis: int
    length: int
    beside: int
    """The axis along which a tile has `lines` lines."""
    lines: int
    primitive = "for_each"

    def corner(self, item: int) -> Any:
        return _corner(item, self.divisors, self.axes, self.steps)

    def room(self, corner: Any, axis: int, most: int) -> int:
        return min(most, int(self.shape[axis] - corner[axis])) if most > 1 else 1

    def run(self, item: int) -> None:
        corner = self.corner(item)
        length = self.room(corner, self.axis, self.length)
        for k in range(self.room(corner, self.beside, self.lines)):
            self.run_line(along(self.job, self.shape, moved(corner, self.beside, k), self.axis), length)

    def run_line(self, line: Any, length: int) -> None:
        on_line(_run_between, line, 0, length)


class UnrolledTiles(Tiles):
    def run_line(self, line: Any, length: int) -> None:
        inner, low, high = interior(line, 0, length)
        if high - low == self.length:
            _run_unrolled(line if inner is None else inner, 0, self.length)
        else:
            for i in range(length):
                line.run(i)


def _run_between(job: Any, start: int, stop: int) -> None:
    machine.allow_simd()
    for i in range(start, stop):
        job.run(i)


def _run_unrolled(job: Any, i: int, stop: int) -> None:
    """By recursion, which puts every load ahead of the first store."""
    if i < stop:
        value = job.source.load(i)
        _run_unrolled(job, i + 1, stop)
        if job.stores_everywhere or value is not None:
            job.sink.store(i, value)


@remembered
def _looks_at_its_index(kind: Type) -> bool:
    """A node with no streamed field has nothing to move, so a line that counts from 0 would mislead it."""
    if isinstance(kind, Tuple):
        return any(map(_looks_at_its_index, kind.items))
    if not isinstance(kind, Instance) or kind.cls in (Repeated, Discarded):
        return False
    streamed = [kind.field(name) for name in kind.cls.field_names if name in kind.cls.streamed]
    return not streamed or any(map(_looks_at_its_index, streamed))


def _several_strides(job: Job) -> list[Buffer]:
    leaves = (job.leaves[slot.position] for slot in job.info.memory if slot.streamed)
    return [leaf for leaf in leaves if len(leaf.shape) > 1]


def _common_shape(job: Job) -> Shape | None:
    """Return the shape of the job's coordinates or, with none, one that splits the axes of each of its arrays."""
    for first, rank in shaped.coordinates_in(job.info.type):
        shape = tuple(job.leaves[first + 1 : first + 1 + rank])
        return shape if math.prod(shape) == job.size else None
    remaining, found = [list(each.shape) for each in _several_strides(job)], []
    while remaining and all(remaining):
        found.append(extent := min(each[-1] for each in remaining))
        for each in remaining:
            if each[-1] == extent:
                each.pop()
            elif each[-1] % extent:
                return None
            else:
                each[-1] //= extent
    return tuple(found[::-1])


def _strides_in(buffer: Buffer, shape: Shape) -> Shape:
    whole = buffer if len(buffer.shape) > 1 else shaped.unflattened(buffer, shape)
    assert whole is not None
    return tuple(-stride if stride < 0 else stride for stride in whole.strides)


def _inner_axis(strides: Shape, shape: Shape) -> int | None:
    moving = [axis for axis, extent in enumerate(shape) if extent > 1 and strides[axis] != 0]
    return min(moving, key=strides.__getitem__, default=None)


def _conformed(job: Job) -> tuple[Job, Shape] | None:
    shape = _common_shape(job)
    leaves = None if shape is None or len(shape) < 2 else shaped.conformed(job.info.type, job.leaves, shape)
    return None if leaves is None or shape is None else (Job(job.info, leaves, job.size, job.error), shape)


def _output_strides(job: Job, shape: Shape) -> Shape:
    outputs = (job.leaves[slot.position] for slot in job.info.written if slot.streamed)
    return next((_strides_in(each, shape) for each in outputs), tuple(range(len(shape), 0, -1)))


def _in_order_of_output(job: Job) -> Job:
    """Transpose all the arrays alike, so that the output is written as it lies."""
    streamed = [slot for slot in job.info.slots if slot.streamed]
    if not all(type(slot.type) is Stream for slot in streamed) or (found := _conformed(job)) is None:
        return job
    leaves, shape = found[0].leaves, found[1]
    order = sorted(range(len(shape)), key=_output_strides(*found).__getitem__, reverse=True)
    if order == sorted(order):
        return job
    for slot in streamed:
        whole = shaped.unflattened(job.leaves[slot.position], shape)
        assert whole is not None
        extents, strides = (tuple(each[axis] for axis in order) for each in (shape, whole.strides))
        leaves[slot.position] = whole.view(0, extents, strides).flat()
    return found[0]


def _walk_of(job: Job, shape: Shape) -> Walk:
    inner = _inner_axis(_output_strides(job, shape), shape)
    assert inner is not None
    arrays = [(slot, job.leaves[slot.position]) for slot in job.info.used if slot.position in job.info.reads]
    # An array that is not streamed, and has the shape's rank, is most likely a stencil's grid.
    inputs = [
        _strides_in(buffer, shape)
        for slot, buffer in arrays
        if slot.streamed or (type(slot.type) is Stream and len(buffer.shape) == len(shape))
    ]
    axes = [_inner_axis(strides, shape) for strides in inputs if strides[inner] != 0]
    across = next((axis for axis in axes if axis != inner), None)
    return Walk(job, shape, inner, across, across is not None and all(axis == across for axis in axes))


def tiled(cls: type[Tiles], walk: Walk, tile: dict[int, int], *more: Any) -> Job:
    """`tile` has the extents along its lines and beside them. Neighbouring items follow the output's inner axis."""
    job, shape = walk.job, walk.shape
    order = sorted(range(len(shape)), key=lambda axis: (axis != walk.inner, -axis))
    steps = [tile.get(axis, 1) for axis in order]
    counts = [divide_up(shape[axis], step) for axis, step in zip(order, steps, strict=True)]
    if math.prod(counts) >= 2**_ITEM_BITS:
        return job
    kind, leaves = node(
        cls,
        *(Captured(job.info.type, job.leaves), shape, tuple(map(_divisor, counts[:-1]))),
        *(tuple(map(Literal, each)) for each in (order, steps)),
        *(Literal(number) for pair in tile.items() for number in pair),
        *more,
    )
    assert isinstance(kind, Instance)
    return Job(job_info(kind), leaves, math.prod(counts), job.error)


def _tile_for_cpu(walk: Walk) -> dict[int, int] | None:
    shape, inner = walk.shape, walk.inner
    others = [axis for axis in range(len(shape)) if axis != inner and shape[axis] >= _SHORT_ROW]
    if shape[inner] < _SHORT_ROW and others:
        down = walk.across if walk.across in others else others[-1]
        return {down: _CPU_LINE * _CPU_LINES // _SHORT_ROW, inner: _SHORT_ROW}
    if walk.across is not None:
        return {inner: _CPU_LINE, walk.across: _CPU_LINES}
    if inner != len(shape) - 1 and others:
        return {inner: _CPU_LINE * _CPU_LINES, others[-1]: 4}
    return None


def tile_for_gpu(walk: Walk) -> dict[int, int] | None:
    shape, inner, info = walk.shape, walk.inner, walk.job.info
    length = _GPU_LINE_WITH_LOOPS if info.loops else _GPU_LINE
    others = [axis for axis in range(len(shape)) if axis != inner and shape[axis] >= length]
    if shape[inner] < _WARP or not others or (info.loops and not windows.has_windows(info.type)):
        return None
    return {walk.across if walk.across in others else others[0]: length, inner: 1}


def walk_of(job: Job) -> Job | Walk:
    """Return a walk over a job's axes, or a job that has none worth walking."""
    kind = job.info.type
    if not issubclass(kind.cls, Copy) or not (shaped.coordinates_in(kind) or _several_strides(job)):
        return job
    if _looks_at_its_index(kind) or is_late(job.size) or job.size < FEWEST_TO_REORDER:
        return job
    job = _in_order_of_output(job)
    found = _conformed(job)
    return job if found is None else _walk_of(*found)


def in_tiles(walk: Walk, is_gpu: bool) -> Job:
    tile = tile_for_gpu(walk) if is_gpu else _tile_for_cpu(walk)
    return tiled(UnrolledTiles if is_gpu else Tiles, walk, tile) if tile else walk.job
