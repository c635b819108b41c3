"""Many threads and processes at once."""

import concurrent.futures
import multiprocessing
import os
import random
import sys
import threading

import numpy as np
import pytest
from effort import STRESS

import pydpl as dpl

THREADS = 8


def mixed_calls(policy, seed):
    """Each caller has its own data and captured numbers, and its own errors, so any mix-up shows."""
    rng, chance = np.random.default_rng(seed), random.Random(seed)
    values, limit = rng.integers(1000, size=chance.choice([10, 1000, 70_000])), chance.randrange(1000)
    x = dpl.asarray(values.copy(), chance.choice([policy, dpl.par]))

    def refusing(v):
        if v == limit:
            raise KeyError("refused")
        return v + limit

    assert np.array_equal(dpl.inclusive_scan(policy, x, init=limit), np.cumsum(values) + limit)
    assert np.array_equal(dpl.copy_if(policy, x, lambda v: v < limit), values[values < limit])
    total = dpl.reduce(policy.nowait, dpl.transform(policy.nowait, x, refusing))
    if limit in values:
        assert isinstance(total.exception(), KeyError)
    else:
        assert total.result() == (values + limit).sum()
    dpl.sort(policy, x)
    assert np.array_equal(x, np.sort(values))
    return seed


@pytest.fixture
def hasty_switches(backend):
    for seed in range(THREADS):  # Compiling is very slow with them.
        mixed_calls(backend, seed)
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    yield
    sys.setswitchinterval(usual)


@pytest.mark.parametrize("shares_queue", [True, False])
def test_eight_threads(backend, hasty_switches, shares_queue):
    def work(seed):
        return mixed_calls(backend if shares_queue else dpl.device_policy(backend.device), seed)

    with concurrent.futures.ThreadPoolExecutor(THREADS) as pool:
        assert list(pool.map(work, range(60 * STRESS))) == list(range(60 * STRESS))


def test_threads_that_all_need_a_new_kernel_compile_it_once(backend, tmp_path, monkeypatch):
    monkeypatch.setenv("PYDPL_CACHE_DIR", str(tmp_path))
    start, x, number = threading.Barrier(THREADS), np.arange(1000), random.SystemRandom().getrandbits(40)

    def work(_):
        function = eval(f"lambda v: v + {number}")
        start.wait()
        return dpl.transform(backend, x, function)

    with dpl.trace() as trace, concurrent.futures.ThreadPoolExecutor(THREADS) as pool:
        assert all(np.array_equal(result, x + number) for result in pool.map(work, range(THREADS)))
    assert len(trace.compiles) == 1


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_of_processes(method):
    policy = dpl.par.with_threads(3)
    mixed_calls(policy, 0)
    with multiprocessing.get_context(method).Pool(2) as pool:
        seeds = pool.starmap_async(mixed_calls, [(policy, seed) for seed in range(10)]).get(200)
    assert seeds == list(range(10))


def _on_device(device_id, seed):
    return mixed_calls(dpl.device_policy(device_id), seed)


def test_a_spawned_process_has_a_device_of_its_own(device):
    mixed_calls(device, 0)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply_async(_on_device, (device.device.id, 1)).get(200) == 1


FORK_AMID_CALLS = """
    import os, signal, threading
    sys.path[:0] = sys.argv[2:]
    from test_concurrency import mixed_calls

    policy, done = dpl.par.with_threads(3), threading.Event()
    sys.setswitchinterval(1e-4)

    def work(seed):
        while not done.is_set():
            mixed_calls(policy, seed := seed + 1)

    threads = [threading.Thread(target=work, args=(1000 * each,)) for each in range(3)]
    for thread in threads:
        thread.start()
    try:
        for seed in range(int(sys.argv[1])):
            mixed_calls(policy, seed)
            if os.fork() == 0:
                import faulthandler
                faulthandler.dump_traceback_later(60, exit=True)
                try:
                    os._exit(mixed_calls(policy, seed) != seed)
                except BaseException:
                    sys.excepthook(*sys.exc_info())
                    os._exit(1)
            assert os.wait()[1] == 0
    finally:
        done.set()
"""


def test_a_fork_while_other_threads_are_in_calls(run_script):
    here = os.path.dirname(__file__)
    run_script(FORK_AMID_CALLS, str(min(15 * STRESS, 200)), here, os.path.dirname(here))
