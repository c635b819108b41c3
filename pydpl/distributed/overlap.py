"""Members work at once, so an input that any of them writes over is copied first. Each process decides alone."""

from collections.abc import Sequence
from typing import Any

from ..policies.execution.jobs import Job
from ..policies.memory import ordering
from ..policies.memory.buffer import Buffer
from ..policies.memory.copies import snapshot
from ..policies.memory.overlap import in_step, overlap
from ..policies.operands.ranges import Range
from ..policies.operands.slots import slots_of
from .operands import with_leaves
from .spread import Spread

_Write = tuple[int | None, Buffer]
"""A written buffer, with its first position if it is written in step with the inputs."""


def _writes(leaf: Buffer, is_streamed: bool) -> list[_Write]:
    if not isinstance(leaf, Spread):
        return [(0 if is_streamed else None, leaf)]
    pairs = zip(leaf.starts, leaf.parts, strict=False)
    return [(start if is_streamed else None, part.buffer) for start, part in pairs if part.buffer is not None]


def _safe(leaf: Buffer, is_streamed: bool, writes: list[_Write]) -> Buffer:
    def safe(start: int, buffer: Buffer) -> Buffer:
        others = (each for at, each in writes if not (is_streamed and at == start and in_step(buffer, each)))
        if not any(overlap(buffer, each) for each in others):
            return buffer
        ordering.wait_for_access(buffer, writing=False)
        return snapshot(buffer)

    return leaf.with_buffers(safe) if isinstance(leaf, Spread) else safe(0, leaf)


def with_inputs_read_first(job: Job) -> list[Any]:
    """Return a job's leaves, safe from its own writes."""
    info, leaves = job.info, list(job.leaves)
    writes = [write for slot in info.written for write in _writes(leaves[slot.position], slot.streamed)]
    for slot in info.used if writes else ():
        if slot.position not in info.writes:
            leaves[slot.position] = _safe(leaves[slot.position], slot.streamed, writes)
    return leaves


def isolated(operand: Any, outputs: Sequence[Range]) -> Any:
    """Return a range or a function that is safe from whatever is written to `outputs`."""
    written = [
        output.leaves[slot.position] for output in outputs for slot in slots_of(output.type) if not slot.captured
    ]
    writes = [write for leaf in written if isinstance(leaf, Buffer) for write in _writes(leaf, False)]
    return with_leaves(operand, lambda _, leaf: _safe(leaf, False, writes))
