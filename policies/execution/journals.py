"""Gives a job's journals their memory, and reads what kernels wrote there. compiler/journals.py has the layout."""

import contextlib
import contextvars
import itertools
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..compiler import journals, messages
from ..compiler.diagnostics import Failure
from ..memory.buffer import Buffer
from ..memory.place import Place
from ..memory.pool import allocate
from ..memory.transfer import chunk_bytes, transfer
from .jobs import Job

_MOST_PRINTED_BYTES = 1 << 20
_tokens = itertools.count(int.from_bytes(os.urandom(7)) | 1 << 56)
"""A token is never used twice, so a claim needs no clearing beforehand."""


class Console:
    """Counts the lines that the kernels of one call print, while it is entered."""

    def __enter__(self) -> None:
        self.shown = self.left_out = 0
        self._outer = _console.set(self) if _console.get() is None else None

    def __exit__(self, *error: object) -> None:
        if self._outer is not None:
            _console.reset(self._outer)
        if self.left_out:
            print(f"... and {self.left_out} more line{'s' * (self.left_out > 1)}")


_console: contextvars.ContextVar[Console | None] = contextvars.ContextVar("console", default=None)


def _with_journals(job: Job, positions: Sequence[int], cells: Buffer, token: int) -> Job:
    leaves = list(job.leaves)
    for position in positions:
        leaves[position : position + 2] = cells, token
    return Job(job.info, leaves, job.size, job.error, job.has_result)


def _clear(cells: Buffer, count: int) -> None:
    transfer(Buffer.of_numpy(np.zeros(count, journals.CELL)), cells.sliced(range(count)), "a kernel's messages")


def _downloaded(cells: Buffer, positions: range) -> Any:
    found = np.empty(len(positions), journals.CELL)
    transfer(cells.sliced(positions), Buffer.of_numpy(found), "a kernel's messages")
    return found


@contextlib.contextmanager
def printing(place: Place, job: Job) -> Iterator[Job]:
    """Yield a job to be run to its end. What it prints then goes to `sys.stdout`, also if it fails."""
    room = max(min(_MOST_PRINTED_BYTES, chunk_bytes()) // 8, journals.FIRST_RECORD)
    _clear(cells := allocate(place, (room,), journals.CELL), journals.FIRST_RECORD)
    with Console():
        try:
            yield _with_journals(job, job.info.prints, cells, 0)
        except Exception:
            _show(cells)
            raise
        _show(cells)


def _show(cells: Buffer) -> None:
    counts, console = _downloaded(cells, range(journals.FIRST_RECORD)).tolist(), _console.get()
    assert console is not None
    count = min(counts[journals.KEPT], journals.MOST_LINES - console.shown)
    console.shown += count
    console.left_out += counts[journals.LINES] - count
    if count and sys.stdout is not None:
        records = _downloaded(cells, range(cells.size)[journals.FIRST_RECORD :][: counts[journals.USED]])
        remaining = (cell.tobytes() for cell in records)
        lines = []
        for _ in range(count):
            template = b"".join(itertools.islice(remaining, int.from_bytes(next(remaining), sys.byteorder)))
            lines.append(messages.templates.filled_in(template.decode(), remaining))
        sys.stdout.write("".join(lines))


class _Evidence:
    """The journal in which one launch may leave the numbers of its failure."""

    def __init__(self, place: Place) -> None:
        self.cells, self.token = allocate(place, (journals.CELLS_FOR_A_FAILURE,), journals.CELL), next(_tokens)


def with_room_for_a_failure(place: Place, planner: Any, job: Job) -> Job:
    if planner is None:
        evidence = _Evidence(place)
        address, token = evidence.cells.address, evidence.token
    else:
        evidence = planner.allocated(_Evidence, place)
        address, token = planner.address_of(_address, evidence), planner.part_of(evidence, ".token")
    cells = Buffer(address, (journals.CELLS_FOR_A_FAILURE,), (8,), journals.CELL, evidence, place=place)
    cells.kind = "device" if place.context else "host"
    return _with_journals(job, job.info.explains, cells, token)


def _address(evidence: _Evidence) -> int:
    return evidence.cells.address


def with_numbers(failure: Failure, failures: Sequence[Failure], leaves: Any) -> Failure:
    """Return the failure that claimed the journal, with its arguments. Of failures that race, any one will do."""
    if (evidence := leaves[failure.journal].owner) is None:
        return failure
    cells = _downloaded(evidence.cells, range(journals.CELLS_FOR_A_FAILURE))
    _clear(evidence.cells, 1)  # A recording runs again with the same token.
    found = next((each for each in failures if each.fingerprint == cells[journals.FINGERPRINT]), None)
    if found is None or cells[journals.CLAIM] != evidence.token:
        return failure
    try:
        values = messages.templates.filled_in(
            found.template, (each.tobytes() for each in cells[journals.FIRST_NUMBER :])
        )
    except (LookupError, AttributeError, TypeError, ValueError, OverflowError):
        return found  # Its format does not suit its numbers.
    split = len(found.arguments)
    keywords = tuple((name, value) for (name, _), value in zip(found.keywords, values[split:], strict=True))
    return found._replace(arguments=values[:split], keywords=keywords)
