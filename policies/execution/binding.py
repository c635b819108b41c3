"""Runs a job under a policy. Errors in operands are raised here, before anything is written."""

from typing import Any

import numpy as np

from ..memory import ordering
from ..memory.buffer import Buffer, NDArray
from ..memory.overlap import in_step, overlap, same_view
from ..memory.routes import route_of
from ..memory.transfer import transfer
from ..operands.slots import Slot
from ..replay import recording
from ..support.errors import AccessError
from .jobs import Job
from .queue import Queue
from .staging import copied_to as copied_to
from .staging import run_staged, snapshot


def run(queue: Queue[Any], job: Job, strict: bool) -> Any:
    """Return what the job's primitive returns, or None if the job is empty."""
    if queue.is_team:
        return queue.run(job, strict)  # type: ignore[attr-defined]
    info, leaves, place = job.info, job.leaves, queue.place
    place.check_usable()
    for slot in info.written:
        require_writable(leaves[slot.position])
    distant = False
    for slot in info.used:
        buffer = leaves[slot.position]
        if buffer.place is place or not buffer.size:
            continue
        if not place.reaches(buffer):
            if strict:
                raise unreachable(buffer, place)
            buffer.place.check_usable()
            distant = True
        elif buffer.place.device.kind == "gpu":
            buffer.place.check_usable()  # A forked child does not inherit a GPU's pinned or shared memory.
    if not job.size:
        return None
    if ordering.pending:
        ordering.wait_for_conflicts([(leaves[slot.position], slot.position in info.writes) for slot in info.used])
    for slot in info.used:
        buffer = leaves[slot.position]
        if buffer.pending is not None:
            buffer.pending()
    if info.written:
        job = _with_inputs_read_first(job)
    return recording.ran(job, run_staged(queue, job) if distant else getattr(queue, info.primitive)(job))


def copy_by_route(queue: Queue[Any], source: Buffer, target: Buffer) -> bool:
    """Deliver a plain copy between two places, and return True, unless it is better left to a kernel."""
    if queue.is_team or source.place is target.place or source.repeats:
        return False
    if queue.place.reaches(source) and queue.place.reaches(target) and route_of(source, target).name == "direct":
        return False
    queue.wait()
    deliver(source, target)
    return True


def deliver(source: Buffer, target: Buffer) -> None:
    """Copy between buffers of one dtype and size by the best route, with no policy's device in between."""
    require_writable(target)
    ordering.wait_for_access(source, writing=False)
    ordering.wait_for_access(target, writing=True)
    transfer(snapshot(source) if overlap(source, target) else source, target, source.label)


def fetched(buffer: Buffer) -> NDArray:
    """Return a copy on the host."""
    copy = np.empty(buffer.shape, buffer.dtype)
    deliver(buffer, Buffer.of_numpy(copy))
    return copy


def unreachable(buffer: Buffer, place: Any) -> AccessError:
    return AccessError(
        f"{buffer.label} is on {buffer.place}, which a strict policy on {place} cannot reach. "
        "Move it with dpl.asarray(array, policy), or leave out `.strict` to have it copied."
    )


def require_writable(buffer: Buffer) -> None:
    if not buffer.writable:
        raise ValueError(f"{buffer.label} would be written, but it is read-only. Pass a writable array or a copy.")
    if buffer.repeats:
        raise ValueError(f"{buffer.label} would be written, but it is broadcast: its elements share memory. Copy it.")


def _with_inputs_read_first(job: Job) -> Job:
    """Replace each array that is only read, and that a write could reach too early, by a snapshot."""
    info, leaves = job.info, job.leaves
    for slot in info.used:
        if slot.position not in info.writes and _endangered(slot, job):
            if leaves is job.leaves:
                leaves = list(leaves)
            leaves[slot.position] = snapshot(job.leaves[slot.position])
    return job if leaves is job.leaves else Job(info, leaves, job.size)


def _endangered(slot: Slot, job: Job) -> bool:
    buffer, endangered = job.leaves[slot.position], False
    for writer in job.info.written:
        written = job.leaves[writer.position]
        if slot.captured and writer.captured and same_view(buffer, written):
            return False  # One array that functions know by two names, so it is not only read.
        if not (slot.streamed and writer.streamed and in_step(buffer, written)):
            endangered = endangered or overlap(buffer, written)
    return endangered
