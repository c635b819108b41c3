"""Runs a job some of whose arrays its queue cannot reach.

Arrays accessed at random are brought over whole. Streamed ones pass through in chunks, several at a time,
so that uploads, kernels and downloads overlap and the data may be larger than the device. Kernels still run
in order, each starting from the carry of the one before.
"""

import contextlib
import math
import threading
from typing import Any

import numpy as np

from ..memory.buffer import Buffer
from ..memory.copies import copied_to
from ..memory.device_place import DevicePlace
from ..memory.overlap import overlap, same_view
from ..memory.place import Device, Place
from ..memory.pool import allocate
from ..memory.transfer import Shipment, Window, chunk_bytes, transfer
from ..operands.slots import Slot
from ..support import settings
from ..support.sizes import divide_up
from ..support.threads import MOST_THREADS, Turns, run_chunks
from .jobs import Job
from .queue import Queue

_ALIGNMENT = 16
_FEWEST_BYTES = 1024
_streaming: dict[Device, threading.Lock] = {}


class _Operand:
    """One view of memory, and every slot of the job that refers to it."""

    def __init__(self, buffer: Buffer) -> None:
        self.buffer = buffer
        self.slots: list[Slot] = []
        self.needs_contents = self.is_written = False


def _distant_operands(place: Place, job: Job) -> list[_Operand]:
    operands: list[_Operand] = []
    for slot in job.info.used:
        buffer = job.leaves[slot.position]
        if buffer.size and not place.reaches(buffer):
            operand = next((each for each in operands if same_view(each.buffer, buffer)), None)
            if operand is None:
                operands.append(operand := _Operand(buffer))
            operand.slots.append(slot)
            operand.needs_contents |= slot.position not in job.info.overwritten
            if slot.position in job.info.writes:
                operand.buffer, operand.is_written = buffer, True
    return operands


def _entangled(operands: list[_Operand]) -> list[list[_Operand]]:
    """Group operands so that different views of written memory are together: they must share one copy."""
    groups: list[list[_Operand]] = []
    for operand in operands:
        touching = [
            group
            for group in groups
            if any(operand.is_written and each.is_written and overlap(operand.buffer, each.buffer) for each in group)
        ]
        groups = [group for group in groups if group not in touching]
        groups.append([*(each for group in touching for each in group), operand])
    return groups


def _brought_whole(place: Place, group: list[_Operand]) -> list[Buffer]:
    first = group[0]
    if not first.is_written:
        return [copied_to(place, first.buffer)]
    if len(group) == 1:
        copies = [allocate(place, first.buffer.shape, first.buffer.dtype)]
    else:
        lows, highs = zip(*(each.buffer.bounds() for each in group), strict=True)
        low = min(lows) - min(lows) % _ALIGNMENT
        joint = allocate(place, (max(highs) - low,), np.dtype(np.uint8))
        copies = [joint.view(b.address - low, b.shape, b.strides, b.dtype) for b in (each.buffer for each in group)]
    for operand, copy in zip(group, copies, strict=True):
        if operand.needs_contents:
            transfer(operand.buffer, copy, operand.buffer.label)
    return copies


def _sole_use_of_room(place: Place) -> contextlib.AbstractContextManager[Any]:
    """Under PYDPL_MEMORY_LIMIT a stream sizes itself to the room that is left, so a device has one at a time."""
    if isinstance(place, DevicePlace) and settings.memory_limit() is not None:
        return _streaming.setdefault(place.device, threading.Lock())
    return contextlib.nullcontext()


def run_staged(queue: Queue[Any], job: Job) -> Any:
    place, leaves = queue.place, list(job.leaves)
    # Transfers do not go through the stream, so its owner's work on the operands would not come first.
    queue.stream.wait_for_native()
    streams, whole = [], []
    for group in _entangled(_distant_operands(place, job)):
        first = group[0]
        if len(group) == 1 and all(slot.streamed for slot in first.slots) and not first.buffer.repeats:
            streams.append(first)
            continue
        for operand, copy in zip(group, _brought_whole(place, group), strict=True):
            whole.append((operand, copy))
            for slot in operand.slots:
                leaves[slot.position] = copy
    job = Job(job.info, leaves, job.size)
    if streams:
        with _sole_use_of_room(place):
            result = _Pipeline(queue, job, streams).run()
    else:
        result = queue.run(job)
    for operand, copy in whole:
        if operand.is_written:
            transfer(copy, operand.buffer, operand.buffer.label)
    return result


class _Pipeline:
    def __init__(self, queue: Queue[Any], job: Job, streams: list[_Operand]) -> None:
        self.queue, self.job, self.carry = queue, job, None
        staged = {slot.position for operand in streams for slot in operand.slots}
        self.nearby = [slot for slot in job.info.slots if slot.streamed and slot.position not in staged]
        for slot in self.nearby:
            leaf = job.leaves[slot.position]
            # A chunk of an array with several strides is not one view, so it is packed like a distant one.
            if isinstance(leaf, Buffer) and len(leaf.shape) > 1 and slot in job.info.used:
                operand = _Operand(leaf)
                operand.slots.append(slot)
                operand.needs_contents = slot.position not in job.info.overwritten
                operand.is_written = slot.position in job.info.writes
                streams = [*streams, operand]
        self.streams = streams
        self.uploads = [Shipment(operand.buffer.label) for operand in streams]
        self.downloads = [Shipment(operand.buffer.label) for operand in streams]
        self.bytes_per_element = sum(operand.buffer.dtype.itemsize for operand in streams)
        # Half of what is left, for packing strided chunks and for the kernels' own memory.
        self.room = queue.place.pool.room() / 2 if isinstance(queue.place, DevicePlace) else math.inf
        most_bytes = int(min(2 * chunk_bytes(), max(self.room, _FEWEST_BYTES)))
        widest = max(operand.buffer.dtype.itemsize for operand in streams)
        most_elements = min(most_bytes // self.bytes_per_element, chunk_bytes() // widest)
        # A power of two, which keeps the chunks of nearby arrays aligned.
        self.step = 1 << max(0, most_elements.bit_length() - 1)
        self.turns = Turns()

    def run(self) -> Any:
        threads = int(max(1, min(MOST_THREADS, self.room / (self.step * self.bytes_per_element))))
        try:
            run_chunks(self._run_chunk, divide_up(self.job.size, self.step), self.turns, threads)
        finally:
            for shipment in (*self.uploads, *self.downloads):
                shipment.report()
        return self.carry

    def _run_chunk(self, chunk: int) -> None:
        job = self.job
        positions = range(job.size)[chunk * self.step : (chunk + 1) * self.step]
        leaves = list(job.leaves)
        for slot in self.nearby:
            leaf = leaves[slot.position]
            is_range = isinstance(leaf, range)
            leaves[slot.position] = leaf[positions.start : positions.stop] if is_range else leaf.sliced(positions)
        pairs = []
        for operand, upload in zip(self.streams, self.uploads, strict=True):
            window = Window(operand.buffer, positions.start, len(positions))
            copy = allocate(self.queue.place, (len(positions),), operand.buffer.dtype)
            pairs.append((Window.whole(copy), window))
            if operand.needs_contents:
                upload.move(window, Window.whole(copy))
            for slot in operand.slots:
                leaves[slot.position] = copy
        self.turns.wait_for(chunk)
        if self.carry is not None:
            leaves[: 1 + len(self.carry)] = True, *self.carry
        self.carry = self.queue.run(Job(job.info, leaves, len(positions)))
        self.turns.advance()
        for operand, download, pair in zip(self.streams, self.downloads, pairs, strict=True):
            if operand.is_written:
                download.move(*pair)
