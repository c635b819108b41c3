"""The CUDA kernels under compute-sanitizer, and on a GPU that others are filling."""

import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cuda_kernels
import pytest

import pydpl as dpl

KERNELS = Path(dpl.__file__).parent / "policies/backends/cuda/kernels"
SPIN = """extern "C" __global__ void spin(long long cycles) {
    for (const long long start = clock64(); clock64() - start < cycles * (1 + blockIdx.x % 7);) {}
}"""


def test_the_calls_reach_every_kernel(cuda):
    with dpl.trace() as trace:
        cuda_kernels.run_all(cuda, 50_000)

    assert {kernel.name for kernel in trace.kernels} == {
        path.stem for path in KERNELS.glob("*.cuh") if "KERNEL(" in path.read_text()
    } - {"entry"} | {"scan_runs"}


@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "initcheck", "synccheck"])
def test_the_sanitizer_finds_nothing(cuda, tool):
    if shutil.which("compute-sanitizer") is None:
        pytest.skip("compute-sanitizer is not on the PATH")
    # Past three groups of tiles, where every part of the look-back is in use.
    sizes = ["1000", "40001", "1300000"]
    command = ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1", "--report-api-errors=no"]
    # The debug pattern would count as initialising memory.
    environment = os.environ | {"PYDPL_DEBUG": "0"}

    done = subprocess.run(
        [*command, sys.executable, cuda_kernels.__file__, *sizes], env=environment, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stdout[:4000] + done.stderr[-2000:]
    assert "all agree" in done.stdout
    assert "SUMMARY: 0 " in done.stdout


def test_waiting_kernels_finish_while_other_streams_fill_the_gpu(cuda):
    cupy = pytest.importorskip("cupy")
    spin, finished = cupy.RawKernel(SPIN, "spin"), threading.Event()

    def crowd(threads, shared_bytes):
        launches = 0
        with cupy.cuda.Stream(non_blocking=True, priority=-1) as stream:
            while not finished.is_set():
                spin((1000,), (threads,), (cupy.int64(50_000),), shared_mem=shared_bytes)
                stream.synchronize()
                launches += 1
        return launches

    cuda_kernels.run_all(cuda, 5000)
    with ThreadPoolExecutor(5) as pool:
        crowds = [pool.submit(crowd, 1024, 0), pool.submit(crowd, 64, 48 << 10)]
        try:
            sizes = (9_000_000, 3_000_000, 2_000_000)  # The first has more tiles than the GPU holds at once.
            list(pool.map(lambda size: cuda_kernels.run_all(dpl.device_policy("cuda:0"), size), sizes))
        finally:
            finished.set()
    assert all(each.result() > 1 for each in crowds)
