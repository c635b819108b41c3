"""Policies and devices as objects, and calls from threads and forked children."""

import concurrent.futures
import pickle
import types

import numpy as np
import pytest

import pydpl as dpl


def test_policies_are_immutable_and_their_modifiers_combine(policy):
    with pytest.raises(AttributeError):
        policy.device = None
    assert policy.strict.nowait == policy.nowait.strict != policy
    assert policy.strict.nowait.device == dpl.device_policy(policy).device == policy.device
    assert (policy.queue is None) == (policy.device.backend == "host")


def test_host_policies_pickle():
    policy = dpl.par.with_threads(2).strict
    assert pickle.loads(pickle.dumps(policy)) == policy


@pytest.mark.parametrize(("count", "error"), [(0, ValueError), (-1, ValueError), (1.5, TypeError)])
def test_a_bad_thread_count(count, error):
    with pytest.raises(error):
        dpl.par.with_threads(count)


def test_every_device_makes_a_policy():
    devices = dpl.devices()
    assert dpl.device_policy().device == devices[0]
    assert devices[0].kind == "gpu" or devices[0].id == "host"
    for device in devices:
        assert dpl.device_policy(device).device == dpl.device_policy(device.id).device == device
        assert device.memory > 0


@pytest.mark.parametrize("target", [3, types.SimpleNamespace(ptr=1234), np.ones(1)])
def test_what_is_no_device_is_refused(target):
    with pytest.raises(TypeError, match="device_policy"):
        dpl.device_policy(target)


def test_a_policy_adopts_a_sycl_queue(sycl):
    import dpctl

    queue = dpctl.SyclQueue("opencl:cpu")
    for target in (queue, queue.sycl_device):
        policy = dpl.device_policy(target)
        assert dpl.route(policy, sycl) == "direct"
        assert dpl.reduce(policy, np.arange(50_000)) == np.arange(50_000).sum()
    assert dpl.device_policy(queue).queue is queue


def test_calls_from_many_threads(backend):
    def work(seed):
        x = np.arange(100_000 + seed)
        scanned = dpl.inclusive_scan(backend, dpl.asarray(x, backend), lambda a, b: a ^ b)
        return np.array_equal(scanned, np.bitwise_xor.accumulate(x)) and dpl.reduce(backend, x) == x.sum()

    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        assert all(pool.map(work, range(60)))


FORK = """
    import os
    policy, x = dpl.device_policy(sys.argv[1]), np.arange(500_000)
    resident, host = dpl.asarray(x, policy), dpl.par.with_threads(3)
    assert dpl.reduce(policy, resident) == dpl.reduce(host, x) == x.sum()
    flag = np.zeros(1, np.int32)

    def hold(i):
        while dpl.atomic.fetch_add(flag, 0, 0) == 0:
            pass

    held = dpl.for_each(host.nowait, range(1), hold)
    if os.fork() == 0:
        assert np.array_equal(dpl.inclusive_scan(host, x), np.cumsum(x))
        assert dpl.reduce(host.nowait, x).result() == x.sum()
        assert isinstance(held.exception(), dpl.DeviceError)
        for call in (
            lambda: dpl.reduce(policy, x),
            lambda: dpl.reduce(host, resident),
            lambda: dpl.reduce(policy.nowait, x).result(),
            lambda: dpl.reduce(dpl.device_policy(sys.argv[1]), x),
            lambda: np.asarray(resident).sum(),
        ):
            try:
                assert call() == x.sum()
            except dpl.DeviceError:
                assert sys.argv[1] != "host"
        del resident
        os._exit(0)
    flag[0] = 1
    assert os.wait()[1] == 0
    assert dpl.reduce(policy, resident) == dpl.reduce(host, x) == x.sum()
"""


def test_a_forked_child(backend, run_script):
    run_script(FORK, backend.device.id)


def test_importing_starts_no_driver(run_script):
    run_script('assert not {"dpctl", "cuda.bindings", "numba"} & set(sys.modules)')
