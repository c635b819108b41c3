"""Floats have the same bits on every run, whatever the number of threads and the load."""

import contextlib
import threading

import numpy as np
import pytest
from effort import STRESS

import pydpl as dpl

RUNS = 16 if STRESS == 1 else 100
N = 300_007 if STRESS == 1 else 3_000_017


def recurrence(left, right):
    return left[0] * right[0], left[1] * right[0] + right[1]


FOLDS = {
    "reduce": lambda p, x, keys, offsets: dpl.reduce(p, x, lambda a, b: a + b + a * b * 1e-30),
    "scan": lambda p, x, keys, offsets: dpl.inclusive_scan(p, x),
    "recurrence": lambda p, x, keys, offsets: dpl.inclusive_scan(p, (dpl.views.repeat(0.99, N), x), recurrence),
    "columns": lambda p, x, keys, offsets: dpl.reduce(p, x[: N - N % 7].reshape(-1, 7), axis=0),
    "rows": lambda p, x, keys, offsets: dpl.inclusive_scan(p, x[: N - N % 7].reshape(7, -1), axis=1),
    "runs": lambda p, x, keys, offsets: dpl.reduce_by_segment(p, keys, x),
    "scan of runs": lambda p, x, keys, offsets: dpl.inclusive_scan_by_segment(p, keys, x),
    "segments": lambda p, x, keys, offsets: dpl.segmented_reduce(p, x, offsets),
    "keys": lambda p, x, keys, offsets: dpl.reduce_by_key(p, keys, x),
    "histogram": lambda p, x, keys, offsets: dpl.histogram(p, keys, 5, (0, 5), weights=x),
    "sort": lambda p, x, keys, offsets: _sorted_by_sign(p, x),
}
IN_EVERY_RUN = ("scan", "columns", "histogram")


def _sorted_by_sign(policy, x):
    """Even the order of ties, which `sort` does not promise, is the same each time."""
    x = dpl.copy(policy, x)
    dpl.sort(policy, x, key=lambda v: v > 0)
    return x


@contextlib.contextmanager
def competing_work(policy):
    """Keep the cores and the policy's device busy, from other threads and queues."""
    done, x = threading.Event(), dpl.zeros(N, np.int32, policy)

    def compete(rival):
        while not done.is_set():
            dpl.inclusive_scan(rival, x, out=dpl.views.discard(N))

    threads = [threading.Thread(target=compete, args=(dpl.device_policy(policy.device),)) for _ in range(2)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in threads:
            thread.join()


def bits(result):
    return b"".join(map(bits, result)) if isinstance(result, tuple) else np.asarray(result).tobytes()


@pytest.mark.parametrize("dtype", ["float32"] if STRESS == 1 else ["float32", "float64"])
@pytest.mark.parametrize("name", IN_EVERY_RUN if STRESS == 1 else FOLDS)
def test_a_result_repeats_on_a_busy_machine(backend, name, dtype):
    rng = np.random.default_rng(0)
    # Magnitudes so far apart that any other grouping rounds differently, in a float64 carry too.
    x = (rng.normal(size=N) * 10.0 ** rng.integers(-6, 7, N)).astype(dtype)
    heads = rng.random(N) < np.where(np.arange(N) < N // 2, 1e-5, 0.05)
    keys, offsets = np.cumsum(heads) % 5, np.append(np.flatnonzero(heads), N)
    operands = [dpl.asarray(each, backend) for each in (x, keys, offsets)]
    first = bits(FOLDS[name](backend, *operands))
    with competing_work(backend):
        for run in range(RUNS):
            policy = dpl.par.with_threads(1 + run % 16) if backend.device.backend == "host" else backend
            assert bits(FOLDS[name](policy, *operands)) == first, f"run {run}"
