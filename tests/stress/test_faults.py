"""A failure at each step of a call in turn: it is reported, the inputs are intact, and nothing is left behind."""

import contextlib
import gc
import itertools
import os
import sys
import threading

import numpy as np
import pytest
from effort import STRESS
from holdings import bytes_in_use
from interrupting import interrupting

import pydpl as dpl
from pydpl.policies import primitives
from pydpl.policies.memory import ordering, transfer
from pydpl.policies.memory.pool import Pool

N = 3000
VALUES = np.random.default_rng(0).permutation(N).astype(np.float64)
TABLE = np.arange(N) % 7


class Operands:
    """In three places, and strided, so that a call on a device has to stage them in every way."""

    def __init__(self, elsewhere):
        self.x = np.repeat(VALUES, 2)[::2]
        self.table = dpl.asarray(TABLE.copy(), elsewhere)
        self.out = dpl.zeros(2 * N, np.float64, elsewhere)[::2]


def scan(policy, given):
    table = given.table
    dpl.transform_inclusive_scan(policy, given.x, lambda v: v * table[int(v)], out=given.out)
    return given.out, np.cumsum(VALUES * TABLE[VALUES.astype(int)])


def select(policy, given):
    return dpl.copy_if(policy, given.x, lambda v: v < 2000, out=given.out), VALUES[VALUES < 2000]


def chain_of_futures(policy, given):
    doubled = dpl.transform(policy.nowait, given.x, lambda v: 2 * v)
    return dpl.inclusive_scan(policy.nowait, doubled, out=given.out).result(60), np.cumsum(2 * VALUES)


def sort(policy, given):
    dpl.sort(policy, given.x)
    return given.x, np.arange(N)


def merge_sort(policy, given):
    dpl.stable_sort(policy, given.x, comp=lambda a, b: bool(a > b))
    return given.x, np.arange(N)[::-1]


def partition(policy, given):
    dpl.stable_partition(policy, given.x, lambda v: v < 1000)
    return given.x, VALUES[np.argsort(VALUES >= 1000, kind="stable")]


PERMUTING = (sort, merge_sort, partition)
every_call = pytest.mark.parametrize("call", [scan, select, chain_of_futures, *PERMUTING], ids=lambda f: f.__name__)


class Rig:
    def __init__(self, policy, elsewhere, call):
        self.policy, self.elsewhere, self.call = dpl.device_policy(policy.device), elsewhere, call
        for _ in range(5):  # Until a call takes the path that it will keep to.
            self.assert_works()
        self.held = self._bytes_held()

    def assert_works(self):
        assert np.array_equal(*self.call(self.policy, Operands(self.elsewhere)))

    def _bytes_held(self):
        gc.collect()
        return bytes_in_use(self.policy) + bytes_in_use(self.elsewhere)

    def fails(self, fault, error):
        """Make the call within `fault`, and check what is left. Return whether it failed."""
        given = Operands(self.elsewhere)
        try:
            with fault:
                found, expected = self.call(self.policy, given)
        except error:
            has_failed = True
        else:
            has_failed = False
            assert np.array_equal(found, expected), "the failure was swallowed"
        with contextlib.suppress(error):
            self.policy.wait()
        assert np.array_equal(given.table, TABLE)
        if self.call not in PERMUTING:
            assert np.array_equal(given.x, VALUES)
        else:
            assert np.array_equal(np.sort(given.x), np.arange(N)), "elements were lost"
        assert not ordering.busy
        assert not [thread for thread in threading.enumerate() if thread.name == "pydpl-helper" and _lives(thread)]
        self.assert_works()
        return has_failed

    def assert_nothing_leaked(self):
        assert self._bytes_held() <= self.held


def _lives(thread):
    thread.join(10)
    return thread.is_alive()


@pytest.fixture
def rig(backend, named_place, monkeypatch, call):
    monkeypatch.setattr(transfer, "CHUNK_BYTES", 8192)
    elsewhere = named_place({"host": "host", "sycl": "B", "cuda": "cuda2"}[backend.device.backend])
    return Rig(backend, elsewhere, call)


@contextlib.contextmanager
def failing(owner, methods, error, step, reached):
    """Make the use of any of the methods that is numbered `step` raise."""
    uses = itertools.count()

    def wrapped(method):
        def use(*arguments, **keywords):
            if next(uses) == step:
                reached.append(step)
                raise error("injected")
            return method(*arguments, **keywords)

        return use

    with pytest.MonkeyPatch.context() as patch:
        for name in methods:
            if hasattr(owner, name):
                patch.setattr(owner, name, wrapped(getattr(owner, name)))
        yield


@every_call
@pytest.mark.parametrize("kind", ["allocation", "copy", "compile", "launch"])
@pytest.mark.parametrize("backend", ["sycl", "cuda"], indirect=True)
@pytest.mark.one_in(3)
def test_a_step_of_a_staged_call_fails(rig, call, kind):
    queue = rig.policy._queue
    owner, methods, error = {
        "allocation": (Pool, ["allocate"], MemoryError),
        "copy": (type(queue.place), ["copy", "copy_from_peer"], dpl.DeviceError),
        "compile": (type(queue), ["kernel_for"], dpl.CompileError),
        "launch": (type(queue.stream), ["launch"], dpl.DeviceError),
    }[kind]
    for step in itertools.count():
        reached = []
        rig.fails(failing(owner, methods, error, step, reached), error)
        if not reached:
            break
    assert step or call in PERMUTING, "nothing was injected"
    rig.assert_nothing_leaked()


def test_a_sort_whose_array_cannot_be_reached_again_hands_over_its_copy(device, named_place, monkeypatch):
    x = dpl.asarray(VALUES, named_place({"sycl": "B", "cuda": "cuda2"}[device.device.backend]))
    sort = primitives.sort

    def gone(*arguments):
        raise dpl.DeviceError("gone")

    def sort_and_lose_the_device(*arguments):
        sort(*arguments)
        monkeypatch.setattr(x._place, "check_usable", gone)

    monkeypatch.setattr(primitives, "sort", sort_and_lose_the_device)
    with pytest.raises(dpl.DeviceError, match="gone") as raised:
        dpl.sort(device, x)
    assert np.array_equal(raised.value.elements, np.arange(N))


_OWN_FILES = os.path.dirname(dpl.__file__)


def is_pydpls(frame, seen):
    return frame.f_code.co_filename.startswith(_OWN_FILES)


@every_call
def test_ctrl_c_at_any_point_of_a_call(rig):
    points = []
    assert not rig.fails(interrupting(sys.maxsize, points, is_pydpls), KeyboardInterrupt)
    steps = np.random.default_rng(0).permutation(len(points))[: 20 * STRESS**2].tolist()
    failures = 0
    for step in steps:
        seen = []
        try:
            failures += rig.fails(interrupting(step, seen, is_pydpls), KeyboardInterrupt)
        except BaseException as error:
            error.add_note(f"interrupted at {seen[-1]}")
            raise
    assert failures >= len(steps) // 10
