"""NVRTC needs no GPU, so every machine can check that each CUDA kernel builds, and fits the GPU that it is for."""

import numpy as np
import pytest
from cuda_cards import GPUS, block_bytes
from effort import STRESS
from pretend_gpu import pretend_gpu

import pydpl as dpl
from pydpl.policies.backends.cuda import driver

N = 1 << 16
TARGETS = [gpu for gpu, limits in GPUS.items() if limits.architecture in driver.known_architectures()]
if "sm_70" in TARGETS and STRESS == 1:
    TARGETS = ["sm_70"]  # Only CUDA 12 builds for it. The others are left to the run with CUDA 13.


def square(arrays):
    return tuple(each.reshape(-1, 256) for each in arrays)


CALLS = {
    "for_each": lambda p, x: dpl.transform(p, x, lambda a, b: (a // 3, b**2)),
    "reduce": dpl.reduce,
    "scan": lambda p, x: dpl.exclusive_scan(p, x, lambda a, b: (a[0] * b[0], a[1] * b[0] + b[1]), init=(1, 0)),
    "select": lambda p, x: dpl.partition_copy(p, x, lambda a, b: a < b),
    "find_first": lambda p, x: dpl.find(p, x, (1, 2)),
    "reduce_runs": lambda p, x: dpl.reduce_by_segment(p, x[0], x),
    "reduce_segments": lambda p, x: dpl.segmented_reduce(p, x, range(9)),
    "fold_tables": lambda p, x: dpl.reduce_by_index(p, x[0], x, size=100),
    "scan_runs": lambda p, x: dpl.inclusive_scan_by_segment(p, x, x),
    "merge": lambda p, x: dpl.merge(p, x, x),
    "sort_tiles": lambda p, x: dpl.sort(p, x, key=lambda a, b: (b, b, a)),
    "radix_pass": lambda p, x: dpl.sorted(p, x, key=lambda a, b: a * b),
    "rank_sort": lambda p, x: dpl.sorted(p, dpl.views.zip(x)[:99]),
    "tally": lambda p, x: dpl.histogram(p, x[0], 4, (0, 9)),
    "fold_rows": lambda p, x: dpl.reduce(p, square(x), axis=1),
    "scan_rows": lambda p, x: dpl.inclusive_scan(p, square(x), axis=1, reverse=True),
    "fold_columns": lambda p, x: dpl.reduce(p, square(x), lambda a, b: (a[0], b[1]), axis=0),
    "sort_rows": lambda p, x: dpl.sorted(p, square(x), axis=1),
    "scan_columns": lambda p, x: dpl.exclusive_scan(p, square(x), axis=0),
}


@pytest.mark.one_in(len(TARGETS))
@pytest.mark.parametrize("gpu", TARGETS)
@pytest.mark.parametrize("primitive", CALLS)
def test_the_kernel_builds_and_its_tile_fits(gpu, primitive):
    """On the newer GPUs the length is one that only the device knows, which gives the kernel a prologue."""
    policy, limits = pretend_gpu(gpu), GPUS[gpu]
    is_late = limits.architecture >= 89 and not primitive.endswith(("_rows", "_columns"))
    x = dpl.empty(N, np.int16, policy), dpl.empty(N, np.float32, policy)
    x = dpl.copy_if(policy.nowait, x, lambda a, b: a < b) if is_late else x
    policy._queue.built.clear()
    policy._queue.compiles = True

    CALLS[primitive](policy.nowait, x).result()

    has_prologue, kernel, machine_code = next(each[1:] for each in policy._queue.built if each[0] == primitive)
    assert has_prologue or not is_late
    assert machine_code.startswith(b"\x7fELF")
    assert block_bytes(kernel, machine_code, limits.architecture) <= limits.shared_bytes
    assert kernel.shared_bytes * kernel.shape.blocks_per_multiprocessor <= limits.shared_bytes


def test_narrow_items_with_wide_totals_fit_the_smallest_gpu():
    """A vector of these has sixteen columns, whose totals would take all of its shared memory."""
    policy = pretend_gpu("sm_75", compiles=True)
    image = dpl.empty((256, 4096), np.uint8, policy)

    dpl.transform_reduce(policy, image, lambda v: (np.int64(v), np.int64(v) * v), axis=0)

    kernel, machine_code = next(each[2:] for each in policy._queue.built if each[0] == "fold_columns")
    assert block_bytes(kernel, machine_code, 75) <= GPUS["sm_75"].shared_bytes


def test_a_gpu_that_is_newer_than_nvrtc_gets_ptx():
    ptx = driver.compile_source('extern "C" __global__ void kernel() {}', 990)

    assert f".target sm_{driver.known_architectures()[-1]}".encode() in ptx


@pytest.mark.one_in(len(TARGETS))
@pytest.mark.parametrize("gpu", TARGETS)
def test_the_tiled_maps_build(gpu):
    policy = pretend_gpu(gpu, compiles=True)
    grid = dpl.empty((512, 512), np.float32, policy)

    dpl.copy(policy, grid.T)
    dpl.transform(policy, dpl.views.stencil(grid, 1, boundary="wrap"), lambda w: w[-1, 0] + w[0, 1])

    (turn, *_), (_, _, stencil, machine_code) = policy._queue.built
    assert turn == "turn"
    assert "prefetch.global.L2" in stencil.text.partition('#line 1 "generated"')[2]
    assert machine_code.startswith(b"\x7fELF")
