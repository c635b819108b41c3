"""Ctrl-C, or a failed transfer, at each step of a team's in-place call. They run in one process and under mpiexec."""

import contextlib
import functools
import itertools
import os
import sys

import numpy as np
import pytest
from effort import STRESS
from interrupting import interrupting
from samples import is_odd

import pydpl as dpl
from pydpl.distributed import team as teams
from pydpl.policies.execution import binding
from pydpl.policies.memory import copies

N = 48
KEYS = np.random.default_rng(0).permutation(N)
VALUES = KEYS + N
_OWN_FILES = os.path.dirname(dpl.__file__)
_TEAM_FILES = (os.path.dirname(teams.__file__), os.path.join(_OWN_FILES, "policies", "primitives", "restoring.py"))

CALLS = {
    "sort": lambda team, x, y: dpl.sort(team, x),
    "sort_by_key": lambda team, x, y: dpl.sort_by_key(team, x, y),
    "sort_by_key with plain values": lambda team, x, y: dpl.sort_by_key(team, x, y),
    "partition": lambda team, x, y: dpl.partition(team, x, is_odd),
    "reverse": lambda team, x, y: dpl.reverse(team, x),
    "rotate": lambda team, x, y: dpl.rotate(team, x, 7),
    "segmented_sort": lambda team, x, y: dpl.segmented_sort(team, x, [0, 30, N]),
    "swap_ranges": lambda team, x, y: dpl.swap_ranges(team, x, y),
    "collected sort": lambda team, x, y: dpl.sort(dpl.par, x),
    "collected swap_ranges with plain values": lambda team, x, y: dpl.swap_ranges(dpl.par, x, y),
}
if STRESS > 1:  # These end as those above do.
    CALLS |= {
        "stable_sort": lambda team, x, y: dpl.stable_sort(team, x),
        "stable_partition": lambda team, x, y: dpl.stable_partition(team, x, is_odd),
        "nth_element": lambda team, x, y: dpl.nth_element(team, x, 9),
        "partial_sort": lambda team, x, y: dpl.partial_sort(team, x, 9),
        "inplace_merge": lambda team, x, y: dpl.inplace_merge(team, x, 9),
    }


class Rig:
    """`comm` is None within one process. Faults are injected on the last rank."""

    def __init__(self, team, comm, name):
        self.team, self.comm, self.name = team, comm, name
        self.is_culprit = comm is None or comm.rank == comm.size - 1
        count = len(dpl.empty(0, int, team).sizes)
        self.own = range(count) if comm is None else [comm.rank]
        # Cut differently, and `y` is strided, so that its messages have to be packed.
        self.keys, self.values = np.array_split(KEYS, count), np.split(VALUES, 5 * np.arange(1, count))
        self.x = dpl.from_segments([self.keys[k].copy() for k in self.own], team)
        self.y = dpl.from_segments([np.repeat(self.values[k], 2)[::2] for k in self.own], team)
        self.run(contextlib.nullcontext(), ())

    def of_culprit(self, value):
        return value if self.comm is None else self.comm.bcast(value, self.comm.size - 1)

    def run(self, fault, error):
        """Make the call within `fault`, and check what is left. Return whether it failed on the culprit."""
        for k, keys, values in zip(self.own, self.x.segments, self.y.segments, strict=True):
            keys[:], values[:] = self.keys[k], self.values[k]
        y, has_failed = VALUES.copy() if "plain" in self.name else self.y, False
        try:
            with fault if self.is_culprit else contextlib.nullcontext():
                CALLS[self.name](self.team, self.x, y)
        except error:
            has_failed = True
        x, y = np.asarray(self.x), np.asarray(y)
        assert sorted([*x, *y]) == list(range(2 * N)), f"{self.name}: elements were lost"
        assert "by_key" not in self.name or (y == x + N).all(), f"{self.name}: values have left their keys"
        return self.of_culprit(has_failed)


def is_the_teams(frame, seen):
    # A rank that stops before it has joined the call is, for the others, one that has not made it.
    has_joined = seen or frame.f_code.co_name in ("take_arguments", "described")
    # How often a wait polls depends on timing, so only its first points are numbered.
    is_polling = frame.f_code.co_name == "wait" and [code for code, _ in seen[-3:]] == [frame.f_code] * 3
    return has_joined and not is_polling and frame.f_code.co_filename.startswith(_TEAM_FILES)


def ctrl_c_loses_no_element(team, comm, name):
    rig, points = Rig(team, comm, name), []
    assert not rig.run(interrupting(sys.maxsize, points, is_the_teams), KeyboardInterrupt)
    count = rig.of_culprit(len(points))
    # Every step under stress. Otherwise a sample, which is densest at the end, where the elements are written.
    steps = range(count) if STRESS > 1 else {int(count * (1 - share**2)) for share in np.linspace(0.02, 1, 16)}
    failures = 0
    for step in sorted(steps):
        seen = []
        try:
            failures += rig.run(interrupting(step, seen, is_the_teams), KeyboardInterrupt)
        except BaseException as error:
            error.add_note(f"interrupted at {seen[-1:]}")
            raise
    assert failures >= len(steps) // 2


@contextlib.contextmanager
def failing_copy(step, reached):
    """Make the transfer, or the copy of a piece, that is numbered `step` raise, and two of those after it."""
    uses = itertools.count()

    def use(function, *arguments):
        if next(uses) - step in (0, 1, 3):
            reached.append(step)
            raise dpl.DeviceError("injected")
        return function(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(copies, "transfer", functools.partial(use, copies.transfer))
        patch.setattr(binding, "copy_by_route", functools.partial(use, binding.copy_by_route))
        yield


def a_failed_transfer_loses_no_element(team, comm, name):
    rig = Rig(team, comm, name)
    for step in itertools.count():
        reached = []
        has_failed = rig.run(failing_copy(step, reached), dpl.DeviceError)
        assert has_failed == rig.of_culprit(bool(reached)), f"{name}: the failure was swallowed"
        if not has_failed:
            break
