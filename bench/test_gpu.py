"""The GPU's kernels on 1 GiB that is already there, in device time, against CUB, JAX and CuPy."""

import os
import time

import pytest

import pydpl as dpl

from .clocks import Kernels, SelfTimed
from .inputs import ADDITIONS, DTYPES, GPU_SIZE, small_numbers


def wide_numbers(cupy, size, dtype):
    """Half are positive, nearly all differ, and no difference of two overflows."""
    return cupy.random.RandomState(size).randint(-(2**30), 2**30, size, dtype="int32").astype(dtype, copy=False)


@pytest.mark.parametrize("op", ADDITIONS)
@pytest.mark.parametrize("dtype", [*DTYPES, "int64", "float64"])
def test_gpu_scan(compare, gpu, cupy, cub, dtype, op):
    is_wide = dtype.endswith("64")
    x = small_numbers(cupy, GPU_SIZE // (1 + is_wide), dtype)
    out, expected, copied = (cupy.zeros_like(x) for _ in range(3))

    ours = Kernels(lambda: dpl.inclusive_scan(gpu, x, *ADDITIONS[op], out=out))
    peers = {"CUB": cub.clock(f"scan_{op}", x, expected), "copy": cub.clock("copy", x, copied)}
    compare(ours, peers, floor=1.05 if is_wide else 1.2 if "H200" in gpu.device.name else 1.15)

    assert cupy.array_equal(out, expected)


@pytest.mark.parametrize("offsets", [(1, 0), (1, 1)], ids=["input", "both"])
def test_gpu_scan_misaligned(compare, gpu, cupy, cub, offsets):
    x = small_numbers(cupy, GPU_SIZE + 1, "int32")[offsets[0] :]
    out, expected = (cupy.zeros(GPU_SIZE + offsets[1], "int32")[offsets[1] :] for _ in range(2))

    compare(Kernels(lambda: dpl.inclusive_scan(gpu, x, out=out)), {"CUB": cub.clock("scan_builtin", x, expected)})

    assert cupy.array_equal(out, expected)


@pytest.mark.parametrize("op", ADDITIONS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_gpu_reduce(compare, gpu, cupy, cub, dtype, op):
    x, expected = small_numbers(cupy, GPU_SIZE, dtype), cupy.zeros(1, dtype)

    ours = Kernels(lambda: dpl.reduce(gpu, x, *ADDITIONS[op], dtype=dtype))
    compare(ours, {"CUB": cub.clock("reduce_builtin", x, expected)}, floor=1)

    assert ours.result == expected.get()[0]


def test_gpu_reduce_not_commuting(compare, gpu, cupy, cub):
    x = small_numbers(cupy, GPU_SIZE, "int32")

    ours = Kernels(lambda: dpl.reduce(gpu, x, lambda a, b: b if b else a))
    compare(ours, {"CUB's sum": cub.clock("reduce_builtin", x, cupy.zeros(1, "int32"))}, floor=0.9)

    assert ours.result == next(filter(None, x[-1000:].tolist()[::-1]))


@pytest.mark.parametrize("dtype", [*DTYPES, "int8"])
def test_gpu_transform(compare, gpu, cupy, cub, dtype):
    x = small_numbers(cupy, GPU_SIZE, dtype)
    out, copied = cupy.zeros_like(x), cupy.zeros_like(x)

    ours = Kernels(lambda: dpl.transform(gpu, x, lambda v: 3 * v + 1, out=out))
    compare(ours, {"copy": cub.clock("copy", x.view("int32"), copied.view("int32"))}, floor=0.97)

    assert cupy.array_equal(out, 3 * x + 1)


@pytest.mark.parametrize("dtype", DTYPES)
def test_gpu_copy_if(compare, gpu, cupy, cub, dtype):
    x = wide_numbers(cupy, GPU_SIZE, dtype)
    out, expected = cupy.zeros_like(x), cupy.zeros_like(x)

    ours = Kernels(lambda: dpl.copy_if(gpu, x, lambda v: v > 0, out=out))
    compare(ours, {"CUB": cub.clock("copy_if", x, expected)}, floor=1.1)

    assert cupy.array_equal(ours.result, expected[: cub.count])


@pytest.mark.parametrize(("dtype", "run"), [("int32", 100), ("float32", 100), ("int32", 1)])
def test_gpu_reduce_by_segment(compare, gpu, cupy, cub, dtype, run):
    x, keys = small_numbers(cupy, GPU_SIZE, dtype), cupy.arange(GPU_SIZE, dtype="int32") // run
    out, expected = ((cupy.zeros_like(keys), cupy.zeros_like(x)) for _ in range(2))

    ours = Kernels(lambda: dpl.reduce_by_segment(gpu, keys, x, out=out))
    compare(ours, {"CUB": cub.clock("reduce_by_key", x, expected[1], keys, expected[0])}, floor=1 if run > 1 else None)

    for found, wanted in zip(ours.result, expected, strict=True):
        assert cupy.array_equal(found, wanted[: cub.count])


KEYS = {
    "random": lambda x: x,
    "sorted": lambda x: (x.sort(), x)[1],
    "equal": lambda x: x * 0,
}
ORDERS = {"plain": None, "less": lambda a, b: a < b, "opaque": lambda a, b: b - a > 0}


@pytest.mark.parametrize(
    ("order", "dtype", "keys"),
    [
        *(("plain", "int32", keys) for keys in KEYS),
        ("plain", "float32", "random"),
        ("less", "int32", "random"),
        *(("opaque", "int32", keys) for keys in KEYS),
    ],
)
def test_gpu_sort(compare, gpu, cupy, cub, order, dtype, keys):
    x = KEYS[keys](wide_numbers(cupy, GPU_SIZE, dtype))
    data, expected = cupy.zeros_like(x), cupy.zeros_like(x)

    def sort():
        data[:] = x
        dpl.sort(gpu, data, comp=ORDERS[order])

    peer = "radix" if order == "plain" else "merge"
    peers = {f"CUB {peer}": cub.clock(f"{peer}_sort", x, expected)}
    compare(Kernels(sort), peers, floor=1 if keys == "random" else None, rounds=5)

    assert cupy.array_equal(data, expected)


QUEUED_CALLS = 8


def recurrence(left, right):
    return left[0] * right[0], left[1] * right[0] + right[1]


@pytest.mark.parametrize("shape", [(2**27,), (2**15, 2**12)], ids=["flat", "rows"])
def test_gpu_recurrence(compare, gpu, cupy, shape):
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    terms = small_numbers(cupy, 2**27, "float32").reshape(shape)
    pairs = (cupy.where(terms[::-1] < 0, cupy.float32(-1), cupy.float32(1)), terms)  # Signs keep every sum exact.
    out = tuple(map(cupy.zeros_like, pairs))
    cupy.cuda.Device().synchronize()
    theirs = tuple(map(jax.dlpack.from_dlpack, pairs))
    scan = jax.jit(lambda pairs: jax.lax.associative_scan(recurrence, pairs, axis=len(shape) - 1))

    def queue_up():
        """JAX can only be timed from outside. With several calls queued, the GPU does not wait for Python."""
        began = time.perf_counter()
        for _ in range(QUEUED_CALLS):
            result = scan(theirs)
        jax.block_until_ready(result)
        return (time.perf_counter() - began) / QUEUED_CALLS

    ours = Kernels(lambda: dpl.inclusive_scan(gpu, pairs, recurrence, axis=-1, out=out))
    compare(ours, {"JAX": SelfTimed(queue_up)}, floor=4, rounds=5)

    assert cupy.array_equal(out[1], cupy.from_dlpack(scan(theirs)[1]))


def test_gpu_fused_distance(compare, gpu, cupy):
    x = small_numbers(cupy, GPU_SIZE, "float32")
    y = x[::-1].copy()

    start, stop = cupy.cuda.Event(), cupy.cuda.Event()

    def expression():
        start.record()
        ((x - y) ** 2).sum()
        stop.record()
        stop.synchronize()
        return cupy.cuda.get_elapsed_time(start, stop) / 1e3

    ours = Kernels(lambda: dpl.transform_reduce(gpu, (x, y), lambda a, b: (a - b) ** 2))
    compare(ours, {"CuPy": SelfTimed(expression)}, floor=5)

    assert ours.result == pytest.approx(float(((x - y) ** 2).sum(dtype="float64")), rel=1e-5)
