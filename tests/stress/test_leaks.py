"""Many calls leave memory, threads and handles flat. Each test has a process of its own, in which nothing else runs."""

import gc
import itertools
import os
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from effort import STRESS
from holdings import bytes_in_use

import pydpl as dpl

CALLS = 1000 if STRESS == 1 else 100_000
X = np.arange(2000)
ALLOWED = {"objects": CALLS // 4, "resident bytes": 4 << 20, "mappings": 30, "threads": 1}


def new_closures(policy, x, number):
    table = np.full(3, number)
    assert dpl.transform_reduce(policy, x[: 1 + number % 100], lambda v: (v == 0) * table[2] + 0 * number) == number


def new_sizes(policy, x, number):
    assert dpl.find(policy, range(number + 1), 0) == 0


def new_lambdas(policy, x, number):
    source = "\n" * (number % 500) + "lambda v: v < limit"
    function = eval(compile(source, f"<cell {number % 500}>", "eval"), {"limit": number % 100})
    assert len(dpl.copy_if(policy, x, function)) == number % 100


def new_policies(policy, x, number):
    fresh = dpl.device_policy(policy.device)
    assert dpl.reduce(fresh.nowait, x, init=number).result() == X.sum() + number


def new_arrays_and_views(policy, x, number):
    n = 1 + number % 50
    scanned = dpl.inclusive_scan(
        policy, dpl.views.transform(X[:n], lambda v: v + number), out=dpl.empty(n, int, policy)
    )
    assert scanned[0] == number


def failed_calls(policy, x, number):
    def refusing(v):
        if v == number % 100:
            raise KeyError
        return v

    with pytest.raises(KeyError):
        dpl.transform(policy, X, refusing)
    assert isinstance(dpl.transform(policy.nowait, x, refusing).exception(), KeyError)
    with pytest.raises(ValueError, match="out"):
        dpl.copy(policy, x, out=np.empty(number % 100, int))


def new_classes(policy, x, number):
    class OwnError(Exception):
        pass

    class Scale:
        factor = number

        def __call__(self, v):
            if v < 0:
                raise OwnError
            return v * self.factor

    assert dpl.transform_reduce(policy, x, Scale()) == X.sum() * number


_KINDS = (new_closures, new_sizes, new_lambdas, new_policies, new_arrays_and_views, failed_calls, new_classes)
WORK = {each.__name__: each for each in _KINDS}
FILLS_A_TABLE = ("new_lambdas", "new_classes")
"""These add to a table of recent calls, which is emptied when it is full."""


def footprint(policy):
    while threading.active_count() > 1:  # Submission threads end once they are idle.
        time.sleep(0.01)
    gc.collect()
    with open("/proc/self/statm") as pages, open("/proc/self/maps") as maps:
        resident, mappings = int(pages.read().split()[1]) * os.sysconf("SC_PAGE_SIZE"), len(maps.readlines())
    return {
        "objects": sys.getallocatedblocks(),
        "resident bytes": resident,
        "mappings": mappings,
        "threads": len(os.listdir("/proc/self/task")),
        "files": len(os.listdir("/proc/self/fd")),
        "device bytes": bytes_in_use(policy),
    }


def excess(policy, name):
    """Return what grows too much in each of several rounds. A table that fills up does so in only some."""
    x, numbers = dpl.asarray(X, policy), itertools.count()
    allowed = {**ALLOWED, "objects": 100_000, "resident bytes": 12 << 20} if name in FILLS_A_TABLE else ALLOWED

    def after(calls):
        for number in itertools.islice(numbers, calls):
            WORK[name](policy, x, number)
        return footprint(policy)

    before = after(200)
    suspects = set(before)
    for _ in range(5):
        now = after(CALLS)
        growth, before = {what: now[what] - before[what] for what in now}, now
        print(name, growth)
        suspects = {what for what in suspects if growth[what] > allowed.get(what, 0)}
        if not suspects:
            break
    return suspects


def assert_flat(device_id, *names):
    policy = dpl.device_policy(device_id)
    excesses = {name: excess(policy, name) for name in names}
    assert not any(excesses.values()), excesses


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("kind", ["all"] if STRESS == 1 else WORK)
def test_many_calls_leave_nothing_behind(backend, kind):
    names = WORK if kind == "all" else [kind]
    here = os.path.dirname(__file__)
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([here, os.path.dirname(here), *sys.path])}
    program = "import sys, test_leaks; test_leaks.assert_flat(*sys.argv[1:])"
    subprocess.run([sys.executable, "-c", program, backend.device.id, *names], env=environment, check=True)
