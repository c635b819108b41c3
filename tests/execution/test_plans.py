"""Every algorithm as a plan: on new data, on lengths that only the device knows, and with one wait."""

from itertools import product

import numpy as np
import pytest
from cases import CASES, WAIT_FOR_A_LENGTH, plain
from pretend_gpu import pretend_gpu

import pydpl as dpl
from pydpl.policies.calls.policy import Policy

# One of each kind, because its kernels are slow to compile.
ON_SYCL = ("exclusive_scan", "mismatch", "copy_if", "stable_sort", "top_k", "nth_element", "segmented_sort")
every_case = pytest.mark.parametrize(
    ("backend", "name"), [*product(["par", "cuda"], CASES), *product(["sycl"], ON_SYCL)], indirect=["backend"]
)


def operands(random, size):
    return random.integers(random.integers(1, 6), size=size), random.permutation(size), int(random.integers(5))


def test_every_algorithm_has_a_case():
    public = (name for name in dpl.__all__ if ".algorithms." in getattr(getattr(dpl, name), "__module__", ""))
    assert set(public) == set(CASES)


@every_case
@pytest.mark.one_in(2)
def test_a_plan_answers_for_each_calls_own_data(backend, slow_calls, name):
    (call, answer), random, kinds = CASES[name], np.random.default_rng(1), set()
    for size in (*range(12, 36), 40_001):
        x, y, k = operands(random, size)
        expected = plain(answer(x.copy(), y.copy(), k))

        result = call(backend, dpl.asarray(x, backend), dpl.asarray(y, backend), k)

        assert plain(result) == expected, size
        kinds.add(type(result))
    assert len(kinds - {type(None)}) == 1
    assert slow_calls.count("_start_unread") < 20


def is_there(v):
    return v >= 0


@every_case
@pytest.mark.one_in(2)
def test_a_recording_answers_for_lengths_that_change(backend, name):
    (call, answer), random = CASES[name], np.random.default_rng(2)
    padded, k = [dpl.empty(50_000, np.int64, backend) for _ in range(2)], 2
    step = dpl.record(backend, lambda p: call(p, *(dpl.copy_if(p, each, is_there) for each in padded), k))
    for size in (12, 40_001, 1000):
        x, y, _ = operands(random, size)
        for array, values in zip(padded, (x, y), strict=True):
            dpl.copy(backend, np.r_[values, np.full(50_000 - size, -1)], out=array)

        assert plain(step()) == plain(answer(x, y, k)), size


@pytest.fixture(scope="module", params=["cuda's primitives", "generic primitives"])
def logging_policy(request):
    return pretend_gpu(is_generic=request.param == "generic primitives")


@pytest.mark.parametrize("size", [12, 1 << 22])
@pytest.mark.parametrize("name", [name for name in CASES if name not in WAIT_FOR_A_LENGTH])
def test_an_algorithm_waits_for_its_device_at_most_once(logging_policy, monkeypatch, name, size):
    log, calls = logging_policy._queue.place.log, []
    run = Policy._run
    monkeypatch.setattr(Policy, "_run", lambda p, *rest: (calls.append(not p._is_nowait), run(p, *rest))[1])
    x, y = (dpl.empty(size, np.int64, logging_policy) for _ in range(2))
    log.clear(), calls.clear()

    CASES[name][0](logging_policy, x, y, 2)

    assert len(log) > log.count("wait") == sum(calls) > 0  # Some cases are several calls.
