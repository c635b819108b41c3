"""The fixed costs: a warm call on a small array, and the first call of a new process."""

import importlib.util
import tempfile

import numpy as np
import pytest

import pydpl as dpl

from .clocks import BackToBack, NewProcess, SelfTimed
from .inputs import small_numbers

SIZE = 1000
SUMS = np.arange(SIZE).cumsum().tolist()
MOST_SECONDS_TO_FIRST_GPU_RESULT = 1.2

FIRST_SCAN = f"""
    import numpy as np, pydpl as dpl
    result = dpl.inclusive_scan(dpl.par, np.arange({SIZE}), lambda a, b: a + b)
"""
FIRST_NJIT_LOOP = f"""
    import numpy as np, numba

    @numba.njit
    def scan(x, out):
        total = 0
        for i in range(len(x)):
            total += x[i]
            out[i] = total

    result = np.empty({SIZE}, np.int64)
    scan(np.arange({SIZE}), result)
"""
CUDA_STARTED = f"""
    import cupy, numpy as np
    x, result = cupy.asarray(np.arange({SIZE})), cupy.empty({SIZE}, np.int64)
    cupy.cuda.Device().synchronize()
"""
FIRST_GPU_SCAN = "dpl.inclusive_scan(dpl.device_policy('cuda:0'), x, lambda a, b: a + b, out=result)"
FIRST_CUDA_COMPUTE_SCAN = """
    cuda.compute.inclusive_scan(
        d_in=x, d_out=result, op=lambda a, b: a + b, init_value=np.zeros(1, np.int64), num_items=x.size
    )
    cupy.cuda.Device().synchronize()
"""


@pytest.mark.parametrize("result", ["out", "new"])
def test_cpu_small_scan(compare, result):
    x = small_numbers(np, SIZE, "int64")
    out, expected = (np.empty_like(x) if result == "out" else None for _ in range(2))

    ours = BackToBack(lambda: dpl.inclusive_scan(dpl.par, x, lambda a, b: a + b, out=out))
    theirs = BackToBack(lambda: np.cumsum(x, out=expected))
    compare(ours, {"np.cumsum": theirs}, floor=0.5 if result == "out" else None, rounds=50)

    assert np.array_equal(ours.result, theirs.result)


@pytest.mark.parametrize("library", ["cupy", "pydpl"])
def test_gpu_small_scan(compare, gpu, cupy, library):
    numbers = small_numbers(cupy, SIZE, "int64")
    expected, wait = cupy.empty_like(numbers), cupy.cuda.get_current_stream().synchronize
    x = numbers if library == "cupy" else dpl.asarray(numbers.get(), gpu)
    out = cupy.empty_like(x) if library == "cupy" else dpl.empty(SIZE, x.dtype, gpu)

    ours = BackToBack(lambda: dpl.inclusive_scan(gpu, x, lambda a, b: a + b, out=out))
    theirs = BackToBack(lambda: (cupy.cumsum(numbers, out=expected), wait()))
    as_usual = BackToBack(lambda: (cupy.cumsum(numbers), wait()))
    compare(ours, {"CuPy": theirs, "CuPy, new result": as_usual}, floor=1, rounds=50)

    assert out.tolist() == expected.tolist()


def empty_caches(folder):
    """Variables that give a process empty caches: pydpl's, and the CUDA driver's."""
    return dict.fromkeys(("PYDPL_CACHE_DIR", "CUDA_CACHE_PATH"), tempfile.mkdtemp(dir=folder))


@pytest.mark.parametrize(("cache", "floor"), [("cold", 1), ("warm", 4)])
def test_cpu_import_and_first_call(compare, tmp_path, cache, floor):
    pytest.importorskip("numba")
    kept = empty_caches(tmp_path)

    ours = NewProcess(FIRST_SCAN, environment=lambda: kept if cache == "warm" else empty_caches(tmp_path))
    theirs = NewProcess(FIRST_NJIT_LOOP)
    compare(ours, {"Numba": theirs}, floor=floor, rounds=5)

    assert ours.result == theirs.result == SUMS


def test_gpu_first_call(compare, gpu, cupy, tmp_path):
    def first_call(module, work):
        return NewProcess(work, f"{CUDA_STARTED}    import {module}", lambda: empty_caches(tmp_path))

    ours = first_call("pydpl as dpl", FIRST_GPU_SCAN)
    if importlib.util.find_spec("cuda.compute") is None:
        compare(ours, {"the limit": SelfTimed(lambda: MOST_SECONDS_TO_FIRST_GPU_RESULT)}, floor=1, rounds=2)
    else:
        theirs = first_call("cuda.compute", FIRST_CUDA_COMPUTE_SCAN)
        compare(ours, {"cuda.compute": theirs}, floor=4, rounds=2)
        assert theirs.result == SUMS

    assert ours.result == SUMS
