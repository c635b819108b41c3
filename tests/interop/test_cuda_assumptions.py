"""Where Numba, CuPy, PyTorch and JAX do not do what their protocols would suggest."""

import numpy as np
import pytest

import pydpl as dpl

SLOW_CYCLES = 400_000_000
LATE_ONES = """extern "C" __global__ void late_ones(long long* x, long long cycles) {
    long long start = clock64();
    while (clock64() - start < cycles);
    x[threadIdx.x] = 1;
}"""


@pytest.fixture
def write_ones_late(cupy):
    """A function that queues a slow kernel on CuPy's current stream, for 32 int64s at an address."""
    kernel = cupy.RawKernel(LATE_ONES, "late_ones")
    return lambda address: kernel((1,), (32,), (np.uint64(address), np.int64(SLOW_CYCLES)))


def test_work_on_numbas_default_stream_comes_first(cuda, write_ones_late):
    numba_cuda = pytest.importorskip("numba.cuda")
    for _ in range(3):  # The first call compiles, which outlasts the kernel.
        x = numba_cuda.to_device(np.zeros(32, np.int64))
        write_ones_late(x.__cuda_array_interface__["data"][0])

        assert dpl.reduce(cuda, x) == 32


@pytest.mark.parametrize("is_staged", [False, True])
def test_a_policy_on_the_per_thread_stream_runs_after_its_work(cuda, cupy, write_ones_late, is_staged):
    policy = dpl.device_policy(cupy.cuda.Stream.ptds).nowait
    weights = np.ones(32, np.int64) if is_staged else cupy.ones(32, np.int64)
    for _ in range(3):
        x = cupy.zeros(32, np.int64)
        cupy.cuda.Device().synchronize()
        with cupy.cuda.Stream.ptds:
            write_ones_late(x.data.ptr)

        assert dpl.transform_reduce(policy, (x, weights), lambda a, b: a * b).result() == 32


def test_pytorch_borrows_pinned_and_shared_memory_as_the_manual_says(cuda, torch):
    pinned, shared = (dpl.zeros(3, np.int64, cuda, memory=memory) for memory in ("host", "shared"))

    torch.from_numpy(np.asarray(pinned))[1] = 5
    torch.as_tensor(shared, device="cuda")[1] = 7

    assert (dpl.reduce(cuda, pinned), dpl.reduce(cuda, shared)) == (5, 7)


@pytest.mark.parametrize("name", ["float8_e5m2", "float8_e4m3fn", "float8_e4m3fnuz"])
def test_float8_is_refused_by_name(cuda, torch, jax, name):
    tensor, on_host = torch.ones(3).to(getattr(torch, name)), np.ones(3, name)
    for x in (tensor, tensor.cuda(), on_host, jax.device_put(on_host)):
        with pytest.raises(TypeError, match=name):
            dpl.reduce(cuda, x)
    with pytest.raises(TypeError, match=name):
        dpl.count(cuda, [1.0], on_host[0])


def test_shared_memory_works_where_managed_memory_is_unsafe(other_context, monkeypatch):
    place = other_context._queue.place
    place.pool.empty()
    monkeypatch.setattr(place, "shares_during_kernels", False)
    x = dpl.zeros(1000, np.int64, other_context, memory="shared")
    try:
        np.asarray(x)[::2] = 1
        dpl.for_each(other_context.strict, x, lambda v: v + 1)

        assert place.kind_at(np.asarray(x).ctypes.data, x.nbytes) == "host"
        assert dpl.reduce(dpl.par.strict, x) == 1500
    finally:
        del x
        place.pool.empty()
