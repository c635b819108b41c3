"""`nowait` on a stream of the user's has put its kernels into that stream by the time it returns.

The stream is held while pydpl's calls and then the user's kernel are made. Had pydpl left its kernels for a thread to
launch later, the user's kernel would be ahead of them, and would see old values.
"""

import contextlib
import functools
import importlib
from types import SimpleNamespace

import numpy as np
import pytest
from queue_gate import behind_gate
from samples import check, integers, is_odd, tens

import pydpl as dpl

N = 20_001
DATA = integers(N)
ODD = DATA[is_odd(DATA)]
UNTOUCHED = np.full(N, -1)


@contextlib.contextmanager
def dpnp_on_an_in_order_queue(named_policy):
    device = named_policy("sycl").queue.sycl_device
    dpctl, dpnp = map(importlib.import_module, ("dpctl", "dpnp"))
    queue = dpctl.SyclQueue(device, property="in_order")
    put = functools.partial(dpnp.array, sycl_queue=queue)
    yield SimpleNamespace(stream=queue, wait=queue.wait, put=put, get=dpnp.asnumpy, add=dpnp.add)


@contextlib.contextmanager
def cupy_on_a_stream(named_policy, is_default):
    named_policy("cuda")
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream.null if is_default else cupy.cuda.Stream(non_blocking=True) as stream:
        yield SimpleNamespace(stream=stream, wait=stream.synchronize, put=cupy.array, get=cupy.asnumpy, add=cupy.add)


@contextlib.contextmanager
def torch_on_a_stream(named_policy, is_default):
    named_policy("cuda")
    torch = pytest.importorskip("torch")
    stream = torch.cuda.default_stream() if is_default else torch.cuda.Stream()
    put = functools.partial(torch.tensor, device="cuda")
    with torch.cuda.stream(stream):
        yield SimpleNamespace(stream=stream, wait=stream.synchronize, put=put, get=lambda x: x.cpu(), add=torch.add)


USERS = {
    "sycl-dpnp": dpnp_on_an_in_order_queue,
    "cuda-cupy": functools.partial(cupy_on_a_stream, is_default=False),
    "cuda-cupy-default": functools.partial(cupy_on_a_stream, is_default=True),
    "cuda-torch": functools.partial(torch_on_a_stream, is_default=False),
    "cuda-torch-default": functools.partial(torch_on_a_stream, is_default=True),
}


@pytest.fixture(params=USERS)
def user(request, named_policy):
    """A library, working on one stream. `add` is the user's own kernel."""
    with USERS[request.param](named_policy) as library:
        yield library
        library.wait()


@pytest.fixture(params=["supplied", "auto"])
def in_stream(request, user):
    """A function that runs `calls(p, *arrays)` while the user's stream is held, on the user's copies of the arrays."""
    supplied = dpl.device_policy(user.stream)
    p = (supplied if request.param == "supplied" else dpl.auto).nowait

    def run(calls, *arrays):
        def copies():
            made = [user.put(x) for x in arrays]
            user.wait()
            return made

        return behind_gate(supplied, functools.partial(calls, p), copies)

    return run


def scan_from_the_total(p, x, out):
    return dpl.exclusive_scan(p, x, init=dpl.reduce(p, x), out=out)


def sort_what_is_kept(p, x, out):
    return dpl.copy_if(p, dpl.sorted(p, dpl.copy_if(p, x, is_odd)), is_odd, out=out)


CALLS = {
    "transform": (lambda p, x, out: dpl.transform(p, x, tens, out=out), tens(DATA)),
    "scan": (lambda p, x, out: dpl.inclusive_scan(p, x, out=out), np.cumsum(DATA)),
    "copy_if": (lambda p, x, out: dpl.copy_if(p, x, is_odd, out=out), ODD),
    "sorted": (lambda p, x, out: dpl.sorted(p, x, out=out), np.sort(DATA)),
    "pending number": (scan_from_the_total, DATA.sum() + np.cumsum(DATA) - DATA),
    "pending length": (sort_what_is_kept, np.sort(ODD)),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_users_next_kernel_sees_the_output(user, in_stream, name):
    call, expected = CALLS[name]

    def calls(p, x, out, seen):
        future = call(p, x, out)
        user.add(out, out, out=seen)
        return future, seen

    future, seen = in_stream(calls, DATA, UNTOUCHED, UNTOUCHED)

    assert future.exception() is None
    check(user.get(seen), 2 * np.concatenate([expected, UNTOUCHED[len(expected) :]]))


def test_the_users_kernels_and_ours_take_turns(user, in_stream):
    def calls(p, x, y):
        futures = []
        for _ in range(3):
            user.add(x, x, out=y)
            futures.append(dpl.inclusive_scan(p, y, out=x))
        return *futures, x

    *_, x = in_stream(calls, DATA, UNTOUCHED)

    check(user.get(x), 8 * DATA.cumsum().cumsum().cumsum())


def test_a_recording_goes_into_the_stream(user):
    policy = dpl.device_policy(user.stream)
    x, seen = user.put(DATA), user.put(UNTOUCHED)
    step = dpl.record(policy.nowait, lambda p: dpl.inclusive_scan(p, x, out=x))

    def start_again():
        dpl.copy(policy, DATA, out=x)
        return ()

    def calls():
        future = step(times=2)
        user.add(x, x, out=seen)
        return [future]

    behind_gate(policy, calls, start_again)

    check(user.get(seen), 2 * DATA.cumsum().cumsum())


def test_a_failure_leaves_the_stream_working(user, in_stream):
    def calls(p, x, indices, out, seen):
        failed = dpl.gather(p, x, indices)
        dependant = dpl.inclusive_scan(p, failed, out=out)
        user.add(out, x, out=seen)
        return failed, dependant, seen

    failed, dependant, seen = in_stream(calls, DATA, DATA + N, UNTOUCHED, UNTOUCHED)

    assert isinstance(failed.exception(), IndexError)
    assert isinstance(dependant.exception(), IndexError)
    check(user.get(seen), UNTOUCHED + DATA)
