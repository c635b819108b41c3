"""The only way to a kernel: checks a job's operands, and brings them within its queue's reach."""

import math
from typing import Any

import numpy as np

from ..compiler.types import Stream
from ..interop import tensors
from ..memory import copies, ordering
from ..memory.buffer import Buffer, dense_strides
from ..memory.copies import deliver, require_writable
from ..memory.overlap import in_step, overlap, same_view
from ..memory.pool import allocate
from ..memory.routes import route_of
from ..memory.transfer import as_bits
from ..operands.slots import Slot
from ..support.errors import AccessError
from ..support.script import NotKnownError
from ..support.sizes import surely
from . import journals
from .executor import Executor
from .jobs import Copy, Job, job_info
from .staging import run_staged


def run(policy: Executor, job: Job) -> Any:
    """Return the parts of the job's result, or None if it has none or is surely empty."""
    queue, planner = policy._queue, policy._planner
    if queue.is_team:
        return queue.run_job(job, policy._is_strict)  # type: ignore[attr-defined]
    info, leaves, place = job.info, job.leaves, queue.place
    place.check_usable()
    for slot in info.written:
        claim_for_writing(policy, leaves[slot.position])
    distant = False
    for slot in info.used:
        buffer = leaves[slot.position]
        if buffer.place is place or surely(buffer.size == 0):
            continue
        if not place.reaches(buffer):
            if policy._is_strict:
                raise unreachable(buffer, place)
            buffer.place.check_usable()
            distant = True
        elif buffer.place.device.kind == "gpu":
            buffer.place.check_usable()  # A forked child does not inherit a GPU's pinned or shared memory.
    if surely(job.size == 0):
        return None
    used = [(leaves[slot.position], slot.position in info.writes) for slot in info.used]
    if planner is None:
        _wait_for(used)
    elif distant or info.prints:
        raise NotKnownError
    else:
        for each in used:
            planner.touch(*each)
    if info.written:
        job = _with_inputs_read_first(policy, job)
    if info.explains:
        job = journals.with_room_for_a_failure(place, planner, job)
    if info.prints:
        with journals.printing(place, job) as job:
            return run_staged(queue, job) if distant else queue.run(job)
    return queue.submit(planner, job) if planner else run_staged(queue, job) if distant else queue.run(job)


def claim_for_writing(policy: Executor, buffer: Buffer) -> None:
    require_writable(buffer)
    if buffer.library == "torch" and policy._planner is not None:
        policy._planner.before_each_run(tensors.write_noter(), buffer.owner)
    elif buffer.library == "torch":
        tensors.write_noter()(buffer.owner)


def _wait_for(used: list[tuple[Buffer, bool]]) -> None:
    if ordering.busy:
        ordering.wait_for_conflicts([ordering.access(*each) for each in used])
    for buffer, _ in used:
        buffer.wait()


def scratch(policy: Executor, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Buffer:
    """Return dense memory where the policy runs, which lasts for the call."""
    place, planner = policy._queue.place, policy._planner
    if planner is None:
        return allocate(place, shape, dtype)
    address, kind = planner.scratch(math.prod(shape) * dtype.itemsize), "device" if place.context else "host"
    return Buffer(address, shape, dense_strides(shape, dtype.itemsize), dtype, None, place=place, kind=kind)


def snapshot(policy: Executor, buffer: Buffer) -> Buffer:
    """Return a copy of a buffer that is only read, which the policy reaches if it reaches the buffer."""
    if policy._planner is None:
        ordering.wait_for_access(buffer, writing=False)
        return copies.snapshot(buffer)
    distinct = buffer.without_repeats()
    copy = scratch(policy, distinct.shape, buffer.dtype)
    source, target = as_bits(distinct).flat(), as_bits(copy).flat()
    run(policy, Job(job_info(Copy.of(Stream(source.dtype), Stream(target.dtype))), [source, target], source.size))
    return copy.repeated_as(buffer)


def copy_by_route(policy: Executor, source: Buffer, target: Buffer) -> bool:
    """Deliver a plain copy between two places, and return True, unless it is better left to a kernel."""
    queue = policy._queue
    if queue.is_team or source.place is target.place or source.repeats or surely(source.size == 0):
        return False
    if queue.place.reaches(source) and queue.place.reaches(target) and route_of(source, target).name == "direct":
        return False
    if policy._planner is not None:
        raise NotKnownError
    claim_for_writing(policy, target)
    queue.stream.wait_for_native()
    deliver(source, target)
    return True


def unreachable(buffer: Buffer, place: Any) -> AccessError:
    return AccessError(
        f"{buffer.label} is on {buffer.place}, which a strict policy on {place} cannot reach. "
        "Move it with dpl.asarray(array, policy), or leave out `.strict` to have it copied."
    )


def _with_inputs_read_first(policy: Executor, job: Job) -> Job:
    """Replace each array that is only read, and that a write could reach too early, by a snapshot."""
    info, leaves = job.info, job.leaves
    for slot in info.used:
        if slot.position not in info.writes and _endangered(slot, job):
            if leaves is job.leaves:
                leaves = list(leaves)
            leaves[slot.position] = snapshot(policy, job.leaves[slot.position])
    return job if leaves is job.leaves else Job(info, leaves, job.size, job.error, job.has_result)


def _endangered(slot: Slot, job: Job) -> bool:
    buffer, endangered = job.leaves[slot.position], False
    for writer in job.info.written:
        written = job.leaves[writer.position]
        if slot.captured and writer.captured and same_view(buffer, written):
            return False  # One array that functions know by two names, so it is not only read.
        if not (slot.streamed and writer.streamed and in_step(buffer, written)):
            endangered = endangered or overlap(buffer, written)
    return endangered
