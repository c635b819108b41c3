"""The streams of CuPy and PyTorch, and the memory that they share with pydpl."""

import types

import numpy as np
import pytest

import pydpl as dpl

N = 300_001
DATA = np.arange(N) % 7
SLOW_CYCLES = 400_000_000


@pytest.fixture
def stall(cupy):
    """Keeps CuPy's current stream busy, so that a call that did not wait for it would see old values."""
    source = 'extern "C" __global__ void stall(long long n) { long long t = clock64(); while (clock64() - t < n); }'
    kernel = cupy.RawKernel(source, "stall")
    return lambda: kernel((1,), (1,), (np.int64(SLOW_CYCLES),))


def test_cupy_arrays_are_used_in_place(cuda, cupy):
    x, out = cupy.asarray(DATA), cupy.zeros(2 * N, np.int64)

    with dpl.trace() as t:
        result = dpl.inclusive_scan(cuda.strict, x)
        dpl.inclusive_scan(cuda.strict, x[::-1], out=out[::2])
        gathered = dpl.transform(cuda.strict, dpl.views.iota(N), lambda i: x[-1 - i])

    assert t.transfers == []
    assert type(result) is type(gathered) is cupy.ndarray
    assert np.array_equal(result.get(), np.cumsum(DATA))
    assert np.array_equal(gathered.get(), DATA[::-1])
    assert np.array_equal(out.get()[::2], np.cumsum(DATA[::-1]))
    assert not out.get()[1::2].any()


def test_tensors_are_used_in_place(cuda, torch):
    x = torch.as_tensor(DATA[:-1].reshape(300, -1), device="cuda").T

    with dpl.trace() as t:
        result = dpl.inclusive_scan(cuda.strict, x)
        dpl.for_each(cuda.strict, x, lambda v: v + 1)

    assert t.transfers == []
    assert result.device == x.device
    assert np.array_equal(result.cpu().numpy(), np.cumsum(DATA[:-1].reshape(300, -1).T))
    assert np.array_equal(x.T.cpu().numpy().ravel(), DATA[:-1] + 1)


def test_results_stay_with_their_input_under_another_policy(cuda, cupy, torch):
    on_gpu = dpl.inclusive_scan(dpl.par, cupy.asarray(DATA))
    assert np.array_equal(on_gpu.get(), np.cumsum(DATA))
    for tensor in (torch.as_tensor(DATA), torch.as_tensor(DATA).pin_memory()):
        assert np.array_equal(dpl.inclusive_scan(cuda, tensor).numpy(), np.cumsum(DATA))
    assert dpl.inclusive_scan(cuda, cupy.empty(0)).get().shape == (0,)
    assert dpl.inclusive_scan(cuda, torch.empty(0, device="cuda")).is_cuda


@pytest.mark.parametrize("how", ["blocking", "nowait", "host", "wrapped"])
def test_cupys_pending_work_comes_first(cuda, cupy, stall, how):
    policy = {"nowait": cuda.nowait, "host": dpl.par}.get(how, cuda)
    x = cupy.zeros(N, np.int64)
    dpl.reduce(policy, x)
    policy.wait()
    operand = dpl.asarray(x, cuda) if how == "wrapped" else x
    with cupy.cuda.Stream(non_blocking=True):
        stall()
        x.fill(3)
        total = dpl.reduce(policy, operand)
    assert (total.result() if how == "nowait" else total) == 3 * N


@pytest.mark.parametrize("side_stream", [False, True])
def test_torchs_pending_work_comes_first(cuda, torch, side_stream):
    x = torch.zeros(N, dtype=torch.int64, device="cuda")
    dpl.reduce(cuda, x)
    with torch.cuda.stream(torch.cuda.Stream() if side_stream else torch.cuda.default_stream()):
        torch.cuda._sleep(SLOW_CYCLES)
        x.fill_(3)
        assert dpl.reduce(cuda, x) == 3 * N


def test_a_new_result_waits_for_the_last_user_of_its_memory(cuda, cupy, stall):
    x = dpl.asarray(DATA, cuda)
    first = cupy.asarray(DATA)
    dpl.inclusive_scan(cuda, first)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        recycled = cupy.empty(N, np.int64)
        stall()
        recycled.fill(-1)
        del recycled
        result = dpl.inclusive_scan(cuda, first)
        stream.synchronize()
    assert np.array_equal(result.get(), np.cumsum(x))


def test_other_libraries_use_an_array_with_no_copy(cuda, cupy, torch):
    x = dpl.zeros(8, np.int64, cuda)
    cupy.asarray(x)[0] = 1
    cupy.from_dlpack(x)[1] = 2
    torch.as_tensor(x, device="cuda")[2] = 3
    torch.from_dlpack(x)[3] = 4
    cupy.asarray(x[4::2])[:] = 5
    torch.from_dlpack(x[5::2])[:] = 6
    assert x.tolist() == [1, 2, 3, 4, 5, 6, 5, 6]


def test_an_exported_array_outlives_its_last_reference(cuda, cupy, torch):
    borrowed = cupy.asarray(dpl.asarray(DATA, cuda)), torch.from_dlpack(dpl.asarray(DATA, cuda))
    others = [dpl.zeros(N, np.int64, cuda) for _ in range(3)]
    assert np.array_equal(borrowed[0].get(), DATA)
    assert np.array_equal(borrowed[1].cpu().numpy(), DATA)
    assert not np.any(others)


def test_a_borrowers_work_on_its_stream_comes_first(cuda, cupy, stall):
    x = dpl.zeros(N, np.int64, cuda)
    dpl.reduce(cuda, x)
    with cupy.cuda.Stream(non_blocking=True):
        borrowed = cupy.from_dlpack(x)
        stall()
        borrowed.fill(3)
        assert dpl.reduce(cuda, x) == 3 * N


@pytest.mark.parametrize("default", [False, True])
def test_a_policy_on_a_cupy_stream_runs_after_its_work(cuda, cupy, stall, default):
    stream = cupy.cuda.Stream.null if default else cupy.cuda.Stream(non_blocking=True)
    policy, x = dpl.device_policy(stream), cupy.zeros(N, np.int64)
    dpl.reduce(policy, x)
    with stream:
        stall()
        x.fill(3)

    assert dpl.reduce(policy, x) == 3 * N
    assert policy.queue is stream or default
    assert policy.device == cuda.device
    assert dpl.route(policy, cuda) == "direct"


def test_a_copy_runs_after_the_work_on_its_policys_stream(cuda, cupy, stall):
    stream = cupy.cuda.Stream(non_blocking=True)
    policy, x = dpl.device_policy(stream), cupy.zeros(N, np.int64)
    cupy.cuda.Device().synchronize()
    with stream:
        stall()
        x.fill(3)
    assert (dpl.copy(policy, x, out=np.empty(N, np.int64)) == 3).all()


def test_a_policy_on_a_torch_stream_runs_after_its_work(cuda, torch):
    stream = torch.cuda.Stream()
    policy, x = dpl.device_policy(stream), torch.zeros(N, dtype=torch.int64, device="cuda")
    dpl.reduce(policy, x)
    with torch.cuda.stream(stream):
        torch.cuda._sleep(SLOW_CYCLES)
        x.fill_(3)
    assert dpl.reduce(policy, x) == 3 * N


def test_other_libraries_can_use_a_policys_stream(cuda, torch):
    x = torch.zeros(N, dtype=torch.int64, device="cuda")
    dpl.reduce(cuda, x)
    with torch.cuda.stream(torch.cuda.ExternalStream(cuda.queue.ptr)):
        torch.cuda._sleep(SLOW_CYCLES)
        x.fill_(3)
    assert dpl.reduce(cuda, x) == 3 * N


@pytest.mark.parametrize("how", ["captured", "in a view", "out", "conjugate"])
def test_pending_work_comes_first_in_every_role(cuda, torch, how):
    x, ones = torch.zeros(N, dtype=torch.complex64, device="cuda"), dpl.asarray(np.ones(N, np.complex64), cuda)
    view = dpl.views.reverse(x)
    call, expected = {
        "captured": (lambda: dpl.transform_reduce(cuda, range(N), lambda i: x[i]), 3j * N),
        "in a view": (lambda: dpl.reduce(cuda, view), 3j * N),
        "out": (lambda: dpl.copy(cuda, ones, out=x).sum().item(), N),
        "conjugate": (lambda: dpl.reduce(cuda, x.conj()), -3j * N),
    }[how]
    for _ in range(3):  # From then on a call takes its short path.
        call()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(SLOW_CYCLES)
        x.fill_(3j)
        assert call() == expected


@pytest.mark.parametrize("protocol", ["interface", "dlpack"])
def test_an_unknown_producers_pending_work_comes_first(cuda, cupy, stall, protocol):
    x, stream = cupy.zeros(N, np.int64), cupy.cuda.Stream(non_blocking=True)

    class ByDlpack:
        __dlpack_device__ = x.__dlpack_device__

        def __dlpack__(self, **options):
            with stream:
                return x.__dlpack__(**options)

    by_interface = types.SimpleNamespace(__cuda_array_interface__=x.__cuda_array_interface__ | {"stream": stream.ptr})
    foreign = by_interface if protocol == "interface" else ByDlpack()
    dpl.reduce(cuda, foreign)
    with stream:
        stall()
        x.fill(3)
    assert dpl.reduce(cuda.strict, foreign) == 3 * N
