"""A recorded call as a launch that other calls with its key can repeat."""

import struct
from typing import Any

from ..execution.jobs import Job
from ..execution.queue import Queue
from ..memory.buffer import Buffer
from ..memory.checks import check_pointers
from ..memory.place import HOST
from .allocators import allocator_for, buffer_of
from .origins import UntraceableError, distances, origins_of
from .recording import Recording

UNSUITED = object()
_WITHOUT_OUTCOME = ("for_each", "scan", "scan_runs", "reduce_rows")
"""The primitives whose whole result is what they store."""
_float_bits = struct.Struct("d").pack


def _exactly(number: Any) -> Any:
    """What tells one zero from the other, and a NaN as itself."""
    return _float_bits(number) if type(number) is float else number


def _without_memory(leaf: Any) -> Any:
    if not isinstance(leaf, Buffer):
        return leaf
    bare = leaf.view(0, leaf.shape, leaf.strides)
    bare.owner = bare.pending = None
    return bare


def _only_job(recording: Recording, out: Any, result: Any) -> Job:
    """Return the call's kernel, if that and the recorded steps account for its result."""
    if len(recording.jobs) != 1 or len(recording.made) > 1 or not recording.is_complete:
        raise UntraceableError
    if recording.jobs[0].info.primitive in _WITHOUT_OUTCOME:
        is_explained = not recording.steps and (result is out or (out is None and bool(recording.made)))
    else:
        is_explained = bool(recording.steps) and result is recording.outcome
    if not is_explained:
        raise UntraceableError
    return recording.jobs[0]


class Shortcut:
    """It keeps none of the recorded call's arrays alive."""

    def __init__(self, queue: Queue[Any], recording: Recording, sources: list[Any], out: Any, result: Any) -> None:
        job = _only_job(recording, out, result)
        given = {index: buffer_of(each) for index, each in enumerate(sources) if not isinstance(each, int | float)}
        new = [leaf for made in recording.made for leaf in made.output.range.leaves]
        arrays = given | dict(enumerate(new, len(sources)))
        if not all(map(queue.place.reaches, arrays.values())):
            raise UntraceableError
        varying, self._shifts, written = origins_of(job, arrays, len(sources) + len(new))
        self._distances = distances(given, written)
        self._fixed_numbers = [
            (index, _exactly(number))
            for index, number in enumerate(sources)
            if index not in given and index not in varying.values()
        ]
        self._allocate = allocator_for(recording.made[0], given) if recording.made else None
        self._place, self._steps = queue.place, recording.steps
        # A forked child has no device, nor a GPU's pinned or shared memory.
        self._devices = {queue.place, *(each.place for each in given.values() if each.place.device.kind == "gpu")}
        self._devices.discard(HOST)
        self._has_buffers = any(type(each) is Buffer for each in sources) or bool(self._devices)
        self._is_bare = not (self._fixed_numbers or self._has_buffers or new or self._shifts or self._steps)
        self.express: Any = UNSUITED if queue.place is HOST else None
        """Its `Express`, or None if it has none. It is UNSUITED until the first replay has seen to that."""
        self._launch = queue.prepare(Job(job.info, list(map(_without_memory, job.leaves)), job.size), varying)

    def run(self, values: list[Any], sources: list[Any], kwargs: dict[str, Any]) -> Any:
        """Return the call's result, or else UNSUITED, with nothing done."""
        for one, other, above, below, is_between in self._distances:
            if (above < values[other] - values[one] < below) is not is_between:
                return UNSUITED
        if self._is_bare:
            self._launch(values)
            return kwargs.get("out")
        for index, expected in self._fixed_numbers:
            if _exactly(values[index]) != expected:
                return UNSUITED
        for place in self._devices:
            place.check_usable()
        finished = self._allocate and self._allocate(values, sources)
        if self._has_buffers:
            self._wait_and_check([each for each in sources if type(each) is Buffer])
        if self._shifts:
            values += [values[index] + offset for index, offset in self._shifts]
        outcome = self._launch(values)
        out = kwargs.get("out") if finished is None else finished()
        if not self._steps:
            return out
        for step, takes_output in self._steps:
            outcome = step(outcome, out) if takes_output else step(outcome)
        return outcome

    def _wait_and_check(self, buffers: list[Buffer]) -> None:
        """A new result is waited for too, because its library may hand out memory that queued work still uses."""
        waited = None
        for buffer in buffers:
            if buffer.pending is not None and buffer.pending != waited:
                (waited := buffer.pending)()
        if self._place is not HOST:
            check_pointers(self._place, buffers)  # type: ignore[arg-type]
