"""NVRTC needs no GPU, so every machine can check that each CUDA kernel builds, for the oldest GPU and a current one."""

import numpy as np
import pytest
from pretend_gpu import GPUS, pretend_gpu

import pydpl as dpl

N = 1 << 16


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


@pytest.mark.one_in(2)
@pytest.mark.parametrize("gpu", GPUS)
@pytest.mark.parametrize("primitive", CALLS)
def test_the_kernel_builds_and_its_tile_fits(gpu, primitive):
    """On the newer GPU the length is one that only the device knows, which gives the kernel a prologue."""
    policy, is_late = pretend_gpu(gpu), gpu == "sm_90" and not primitive.endswith(("_rows", "_columns"))
    x = dpl.empty(N, np.int16, policy), dpl.empty(N, np.float32, policy)
    x = dpl.copy_if(policy.nowait, x, lambda a, b: a < b) if is_late else x
    policy._queue.built.clear()
    policy._queue.compiles = True

    CALLS[primitive](policy.nowait, x).result()

    has_prologue, kernel, machine_code = next(each[1:] for each in policy._queue.built if each[0] == primitive)
    assert has_prologue or not is_late
    assert machine_code.startswith(b"\x7fELF")
    assert kernel.shared_bytes * kernel.shape.blocks_per_multiprocessor <= GPUS[gpu].shared_bytes


@pytest.mark.parametrize("gpu", GPUS)
def test_the_tiled_maps_build(gpu):
    policy = pretend_gpu(gpu, compiles=True)
    grid = dpl.empty((512, 512), np.float32, policy)

    dpl.copy(policy, grid.T)
    dpl.transform(policy, dpl.views.stencil(grid, 1, boundary="wrap"), lambda w: w[-1, 0] + w[0, 1])

    (turn, *_), (_, _, stencil, machine_code) = policy._queue.built
    assert turn == "turn"
    assert "prefetch.global.L2" in stencil.text.partition('#line 1 "generated"')[2]
    assert machine_code.startswith(b"\x7fELF")
