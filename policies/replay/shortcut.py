"""Turns a recorded call into a launch that other calls with its key can repeat.

Each leaf of the recorded job is traced to one of the call's values: a buffer by the array that it lies in, and a
number by the mark that it carries. What cannot be traced was decided by the key, or else the recording is refused.
"""

import itertools
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import settings
from ..compiler.types import Stream
from ..jobs import Job
from ..memory.buffer import Buffer, address_of
from ..memory.checks import check_pointers
from ..memory.place import HOST, DevicePlace
from ..memory.pool import allocate
from ..queue import Queue
from .recording import MakeOutput, Recording

UNSUITED = object()
_float_bits = struct.Struct("d").pack


class _MarkedInt(int):
    index: int


class _MarkedFloat(float):
    index: int


def marked(index: int, number: float) -> float:
    """Return an equal number that knows its place among the values. Whatever is computed from it does not."""
    mark = _MarkedFloat(number) if type(number) is float else _MarkedInt(number)
    mark.index = index
    return mark


class UntraceableError(Exception):
    """The call did more than a shortcut can repeat."""


_Distance = tuple[int, int, int, int, bool]
"""A guard on two values: their indices, two bounds, and whether their difference must be strictly between those."""


def _guards(buffers: dict[int, Buffer], written: set[int]) -> list[_Distance]:
    """Arrays that met must meet in just the same way, and one that is written must stay clear of the others."""
    guards = []
    for (one, first), (other, second) in itertools.combinations(buffers.items(), 2):
        if not (first.size and second.size):
            continue
        (low, high), (other_low, other_high) = first.bounds(), second.bounds()
        distance = second.address - first.address
        if low < other_high and other_low < high:
            guards.append((one, other, distance - 1, distance + 1, True))
        elif one in written or other in written:
            guards.append((one, other, distance + low - other_high, distance + high - other_low, False))
    return guards


def _containing(leaf: Buffer, buffers: dict[int, Buffer]) -> int:
    low, high = leaf.bounds()
    for index, buffer in buffers.items():
        if buffer.place is leaf.place and buffer.bounds()[0] <= low and high <= buffer.bounds()[1]:
            return index
    raise UntraceableError  # A snapshot, or scratch memory.


def _home_among(home: Buffer, buffers: dict[int, Buffer]) -> int:
    for index, buffer in buffers.items():
        if (buffer.address, buffer.library) == (home.address, home.library) and buffer.owner is home.owner:
            return index
    raise UntraceableError


def _as_buffer(source: Any) -> Buffer:
    return Buffer.of_numpy(source) if type(source) is np.ndarray else source


def _without_memory(leaf: Buffer) -> Buffer:
    bare = leaf.view(0, leaf.shape, leaf.strides)
    bare.owner = bare.pending = None
    return bare


Allocator = Callable[[list[Any], list[Any]], Callable[[], Any]]
"""Given values and sources, appends a new result's addresses to the values. Returns what gives it once written."""


def _numpy_allocator(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Allocator:
    def allocator(values: list[Any], sources: list[Any]) -> Callable[[], Any]:
        array = allocate(HOST, shape, dtype).owner if settings.debug() else np.empty(shape, dtype)
        values.append(address_of(array))
        return lambda: array

    return allocator


def _any_allocator(make: MakeOutput, home: int | None) -> Allocator:
    def allocator(values: list[Any], sources: list[Any]) -> Callable[[], Any]:
        output = make(None if home is None else _as_buffer(sources[home]))
        for buffer in output.range.leaves:
            values.append(buffer.address)
            buffer.wait()  # Its library may hand out memory that queued work still uses.
        return output.result

    return allocator


class Shortcut:
    """It keeps none of the recorded call's arrays alive."""

    __slots__ = (
        *("_allocate", "_distances", "_foreign", "_has_more_to_bind", "_is_bare", "_launch", "_pinned"),
        *("_place", "_places", "_shifts", "_steps"),
    )

    def __init__(self, queue: Queue[Any], recording: Recording, sources: list[Any], out: Any, result: Any) -> None:
        if len(recording.jobs) != 1 or len(recording.made) > 1 or not recording.is_complete:
            raise UntraceableError
        (job,), self._steps = recording.jobs, recording.steps
        if self._steps:
            is_explained = result is recording.outcome and job.plan.primitive != "scan"
        else:
            gives_nothing = job.plan.primitive in ("for_each", "scan")
            is_explained = gives_nothing and (result is out or (out is None and bool(recording.made)))
        given = {index: _as_buffer(each) for index, each in enumerate(sources) if not isinstance(each, int | float)}
        new = dict(enumerate(self._plan_result(recording, given), len(sources)))
        if not is_explained or not all(map(queue.place.reaches, (given | new).values())):
            raise UntraceableError
        self._place = queue.place if isinstance(queue.place, DevicePlace) else None
        self._places = {queue.place, *(each.place for each in given.values() if each.place.device.kind == "gpu")}
        self._places.discard(HOST)
        self._foreign = [index for index in given if sources[index] is given[index]]
        self._has_more_to_bind = bool(self._places or self._foreign)
        varying, origins = self._trace(job, given | new, len(sources) + len(new))
        self._distances = _guards(given, {origins.get(slot.position, -1) for slot in job.plan.written})
        # These reached the kernel in another form, if at all.
        self._pinned = [
            (index, _float_bits(number) if type(number) is float else number)
            for index, number in enumerate(sources)
            if index not in given and index not in varying.values()
        ]
        self._is_bare = not (self._pinned or self._has_more_to_bind or self._allocate or self._shifts or self._steps)
        leaves = [_without_memory(leaf) if isinstance(leaf, Buffer) else leaf for leaf in job.leaves]
        self._launch = queue.prepare(Job(job.plan, leaves, job.size), varying)

    def _plan_result(self, recording: Recording, given: dict[int, Buffer]) -> list[Buffer]:
        """Return the arrays of the recorded call's new result."""
        self._allocate: Allocator | None = None
        if not recording.made:
            return []
        make, home, output = recording.made[0]
        sink = output.range
        if type(sink.type) is Stream and home is not None and (home.place, home.library) == (HOST, "numpy"):
            self._allocate = _numpy_allocator(sink.shape, sink.type.dtype)
        else:
            self._allocate = _any_allocator(make, None if home is None else _home_among(home, given))
        return sink.leaves

    def _trace(self, job: Job, buffers: dict[int, Buffer], count: int) -> tuple[dict[int, int], dict[int, int]]:
        """Return, by the position of each leaf that varies, the index of its value and that of its array."""
        varying, origins = {}, {}
        self._shifts: list[tuple[int, int]] = []
        for position, leaf in enumerate(job.leaves):
            if isinstance(leaf, _MarkedInt | _MarkedFloat):
                varying[position] = leaf.index
            elif isinstance(leaf, Buffer) and leaf.size:
                varying[position] = origins[position] = origin = _containing(leaf, buffers)
                if offset := leaf.address - buffers[origin].address:
                    varying[position] = count + len(self._shifts)
                    self._shifts.append((origin, offset))
        return varying, origins

    def run(self, values: list[Any], sources: list[Any], kwargs: dict[str, Any]) -> Any:
        """Return the call's result, or else UNSUITED, with nothing done."""
        for one, other, above, below, is_between in self._distances:
            if (above < values[other] - values[one] < below) is not is_between:
                return UNSUITED
        if self._is_bare:
            self._launch(values)
            return kwargs.get("out")
        for index, expected in self._pinned:
            number = values[index]
            if (_float_bits(number) if type(number) is float else number) != expected:
                return UNSUITED
        if self._has_more_to_bind:
            self._bind(sources)
        finished = self._allocate and self._allocate(values, sources)
        if self._shifts:
            values += [values[index] + offset for index, offset in self._shifts]
        outcome = self._launch(values)
        out = kwargs.get("out") if finished is None else finished()
        if not self._steps:
            return out
        for step, takes_output in self._steps:
            outcome = step(outcome, out) if takes_output else step(outcome)
        return outcome

    def _bind(self, sources: list[Any]) -> None:
        """What binding does for memory that is not plain NumPy's."""
        for place in self._places:
            place.check_usable()
        for index in self._foreign:
            if (wait := sources[index].pending) is not None:
                wait()
        if self._place is not None:
            check_pointers(self._place, map(sources.__getitem__, self._foreign))
