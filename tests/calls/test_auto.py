"""`dpl.auto` runs each call where its first array lives. A trace shows where that was."""

import importlib

import numpy as np
import pytest
from queue_gate import behind_gate
from samples import check, integers, is_odd, on, tens

import pydpl as dpl

N = 20_001
DATA = integers(N)
SUMS = np.cumsum(DATA)


def traced(call):
    """Return the call's result, the ids of the devices that ran its kernels, and its transfers."""
    with dpl.trace() as t:
        result = call()
    return result, {kernel.device.id for kernel in t.kernels}, t.transfers


CALLS = {
    "array": (lambda x: dpl.inclusive_scan(dpl.auto, x), SUMS),
    "scalar result": (lambda x: dpl.reduce(dpl.auto, x), DATA.sum()),
    "unknown length": (lambda x: dpl.copy_if(dpl.auto, x, is_odd), DATA[is_odd(DATA)]),
    "several kernels": (lambda x: dpl.sorted(dpl.auto, x), np.sort(DATA)),
    "in place": (lambda x: (dpl.fill(dpl.auto, x, 7), x)[1], np.full(N, 7)),
    "in a tuple": (lambda x: dpl.copy(dpl.auto, (dpl.views.iota(N), x)), (np.arange(N), DATA)),
    "in a view": (lambda x: dpl.copy(dpl.auto, dpl.views.transform(x, tens)), tens(DATA)),
    "second input": (lambda x: dpl.gather(dpl.auto, dpl.views.iota(N), x), DATA),
    "captured": (lambda x: dpl.transform(dpl.auto, dpl.views.iota(N), lambda i: x[i]), DATA),
    "strict": (lambda x: dpl.inclusive_scan(dpl.auto.strict, x), SUMS),
    "nowait": (lambda x: dpl.inclusive_scan(dpl.auto.nowait, x).result(), SUMS),
    "both modifiers": (lambda x: dpl.inclusive_scan(dpl.auto.nowait.strict, x).result(), SUMS),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_runs_where_its_array_lives(backend, name):
    (call, expected), x = CALLS[name], on(backend, DATA)

    result, devices, transfers = traced(lambda: call(x))

    assert devices == {backend.device.id}
    assert all(transfer.nbytes < N for transfer in transfers)
    check(result, expected)


@pytest.mark.parametrize("x", [[0, 1, 2], range(3), dpl.views.iota(3)], ids=["list", "range", "view"])
def test_with_no_array_it_runs_on_the_host(x):
    result, devices, _ = traced(lambda: dpl.inclusive_scan(dpl.auto, x))

    assert devices == {"host"}
    assert type(result) is np.ndarray
    assert result.tolist() == [0, 1, 3]


def test_host_memory_gets_the_bits_of_par():
    x = np.random.default_rng(0).random(300_001, np.float32)

    check(dpl.inclusive_scan(dpl.auto, x), dpl.inclusive_scan(dpl.par, x))


def test_one_line_follows_arrays_from_place_to_place(device):
    for policy in (device, dpl.par, device, dpl.par):
        result, devices, _ = traced(lambda x=on(policy, DATA): dpl.inclusive_scan(dpl.auto, x))  # noqa: B008

        assert devices == {policy.device.id}
        check(result, SUMS)


def test_the_first_input_decides_and_the_output_does_not(device):
    for first, other in ((device, dpl.par), (dpl.par, device)):
        x, indices, out = on(first, DATA), on(other, DATA), on(other, np.zeros(N, np.int64))

        with dpl.trace() as t:
            dpl.gather(dpl.auto, x, indices, out=out)

        assert {kernel.device.id for kernel in t.kernels} == {first.device.id}
        check(out, DATA[DATA])


def test_strict_refuses_an_operand_elsewhere(device):
    out = np.zeros(N, np.int64)

    with pytest.raises(dpl.AccessError):
        dpl.inclusive_scan(dpl.auto.strict, on(device, DATA), out=out)

    assert not out.any()


@pytest.mark.parametrize("name", ["B", "part", "cuda2"])
def test_it_finds_the_arrays_own_context(named_place, name):
    place = named_place(name)

    result = dpl.inclusive_scan(dpl.auto.strict, on(place, DATA))

    assert dpl.route(result, place) == "direct"
    check(result, SUMS)


def test_it_follows_a_pending_future_without_waiting(backend):
    def calls(x):
        odd = dpl.copy_if(backend.nowait, x, is_odd)
        return [dpl.reduce(dpl.auto.strict.nowait, dpl.inclusive_scan(dpl.auto.strict.nowait, odd))]

    (total,) = behind_gate(backend, calls, lambda: [on(backend, DATA)])

    assert total.result() == DATA[is_odd(DATA)].cumsum().sum()


def test_wait_covers_every_place_and_raises_what_nobody_collected(device):
    later, x = dpl.auto.nowait, on(device, DATA)
    futures = [dpl.inclusive_scan(later, each) for each in (x, DATA)]
    later.wait()
    assert all(future.done() for future in futures)

    dpl.gather(later, x, on(device, DATA + N))
    with pytest.raises(IndexError):
        later.wait()
    later.wait()


def test_a_distributed_array_runs_on_its_team(device):
    x = dpl.asarray(DATA, dpl.distributed_policy([dpl.par, device]))

    result, devices, _ = traced(lambda: dpl.inclusive_scan(dpl.auto, x))

    assert devices == {"host", device.device.id}
    assert (type(result), result.sizes) == (dpl.DistributedArray, x.sizes)
    check(result, SUMS)
    assert dpl.reduce(dpl.auto.nowait, x).result() == DATA.sum()


def test_a_dpnp_array_runs_on_its_queue(sycl):
    dpctl, dpnp = map(importlib.import_module, ("dpctl", "dpnp"))
    device = sycl.queue.sycl_device
    x = dpnp.asarray(DATA, sycl_queue=dpctl.SyclQueue(dpctl.SyclContext([device]), device))

    result, devices, transfers = traced(lambda: dpl.inclusive_scan(dpl.auto.strict, x + 1))

    assert (devices, transfers) == ({sycl.device.id}, [])
    assert result.sycl_queue == x.sycl_queue
    check(dpnp.asnumpy(result), np.cumsum(DATA + 1))


@pytest.mark.parametrize("name", ["cupy", "torch"])
def test_a_cuda_array_runs_on_whichever_stream_is_current(cuda, name):
    library = pytest.importorskip(name)
    if name == "cupy":
        x, streams = library.asarray(DATA), [library.cuda.Stream(non_blocking=True) for _ in range(2)]
    else:
        x, streams = library.as_tensor(DATA, device="cuda"), [library.cuda.Stream() for _ in range(2)]

    for stream in streams:
        with stream if name == "cupy" else library.cuda.stream(stream):
            (sums,) = behind_gate(dpl.device_policy(stream), lambda: [dpl.inclusive_scan(dpl.auto.nowait, x)])

            assert type(sums.result()) is type(x)
            assert sums.result().tolist() == SUMS.tolist()


def test_a_tensor_in_host_memory_runs_on_the_host(cuda):
    torch = pytest.importorskip("torch")

    result, devices, _ = traced(lambda: dpl.inclusive_scan(dpl.auto, torch.as_tensor(DATA)))

    assert devices == {"host"}
    check(result.numpy(), SUMS)
