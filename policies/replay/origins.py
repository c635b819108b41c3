"""Traces each leaf of a recorded job to one of the call's values, and finds the guards that keep that true.

A buffer is traced by the array that it lies in, and a number by the mark that it carries. A number without a mark
was decided by the key, or by a number whose own mark is then missing from the job, and which is guarded.
"""

import itertools
from typing import NamedTuple

from ..execution.jobs import Job
from ..memory.buffer import Buffer

Arrays = dict[int, Buffer]
"""A call's arrays, by their places among its values."""
Distance = tuple[int, int, int, int, bool]
"""A guard on two values: their indices, two bounds, and whether their difference must be strictly between those."""


class UntraceableError(Exception):
    """The call did more than a shortcut can repeat."""


class _MarkedInt(int):
    index: int


class _MarkedFloat(float):
    index: int


def marked(index: int, number: float) -> float:
    """Return an equal number that knows its place among the values. Whatever is computed from it does not."""
    mark = _MarkedFloat(number) if type(number) is float else _MarkedInt(number)
    mark.index = index
    return mark


class Origins(NamedTuple):
    varying: dict[int, int]
    """By the position of a leaf, the index of its value."""
    shifts: list[tuple[int, int]]
    """Further values, for leaves that start within an array: that array's index, and a number of bytes."""
    written: set[int]


def _containing(leaf: Buffer, arrays: Arrays) -> int:
    low, high = leaf.bounds()
    for index, array in arrays.items():
        if array.place is leaf.place and array.bounds()[0] <= low and high <= array.bounds()[1]:
            return index
    raise UntraceableError  # A snapshot, or scratch memory.


def origins_of(job: Job, arrays: Arrays, count_of_values: int) -> Origins:
    found = Origins({}, [], set())
    for position, leaf in enumerate(job.leaves):
        if isinstance(leaf, _MarkedInt | _MarkedFloat):
            found.varying[position] = leaf.index
        elif isinstance(leaf, Buffer) and leaf.size:
            found.varying[position] = index = _containing(leaf, arrays)
            if position in job.info.writes:
                found.written.add(index)
            if offset := leaf.address - arrays[index].address:
                found.varying[position] = count_of_values + len(found.shifts)
                found.shifts.append((index, offset))
    return found


def distances(arrays: Arrays, written: set[int]) -> list[Distance]:
    """Arrays that met must meet in just the same way, and one that is written must stay clear of the others."""
    guards = []
    for (one, first), (other, second) in itertools.combinations(arrays.items(), 2):
        if not (first.size and second.size):
            continue
        (low, high), (other_low, other_high) = first.bounds(), second.bounds()
        distance = second.address - first.address
        if low < other_high and other_low < high:
            guards.append((one, other, distance - 1, distance + 1, True))
        elif one in written or other in written:
            guards.append((one, other, distance + low - other_high, distance + high - other_low, False))
    return guards
