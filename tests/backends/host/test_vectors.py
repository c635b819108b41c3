"""Scans and selections in SIMD lanes, for each width of element, and on a processor with no such extensions."""

import itertools
import platform

import numpy as np
import pytest

import pydpl as dpl

SIZE = 70_001


def clamped(first, then):
    """Composes two clamps to an interval. It branches, and does not commute."""
    low, high = then
    if first[1] < low:
        return low, low
    if first[0] > high:
        return high, high
    return max(first[0], low), min(first[1], high)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "float32", "int64"])
def test_an_operator_with_branches_scans_in_order(dtype):
    rng = np.random.default_rng(3)
    lows, highs = rng.integers(0, 70, SIZE).astype(dtype), rng.integers(70, 127, SIZE).astype(dtype)
    lows[::37], highs[::37] = 100, 110
    expected = np.array(list(itertools.accumulate(zip(lows.tolist(), highs.tolist(), strict=True), clamped)))
    assert np.array_equal(dpl.inclusive_scan(dpl.par, (lows, highs), clamped), expected.T)


def test_fields_of_every_width_are_selected_together():
    values = np.random.default_rng(4).integers(0, 100, SIZE)
    fields = (values % 3 == 0, *(values.astype(dtype) for dtype in ("int16", "float32", "int64")))
    passed, failed = dpl.partition_copy(dpl.par, fields, lambda element: element[3] < 40)
    for field, kept, dropped in zip(fields, passed, failed, strict=True):
        assert np.array_equal(kept, field[values < 40]) and np.array_equal(dropped, field[values >= 40])


@pytest.mark.skipif(platform.machine() != "x86_64", reason="other processors take this path anyway")
def test_kernels_work_on_the_oldest_processor(run_script):
    run_script("""
        from pydpl.policies.backends.host import jit
        target = (jit.target()[0], "x86-64", "+sse2")
        jit.target = lambda: target

        x = np.random.default_rng(6).integers(-9, 9, 5_000_003, np.int32)
        assert np.array_equal(dpl.inclusive_scan(dpl.par, x), np.cumsum(x))
        passed, failed = dpl.partition_copy(dpl.par, x, lambda v: v > 0)
        assert np.array_equal(passed, x[x > 0]) and np.array_equal(failed, x[x <= 0])
        assert np.array_equal(dpl.sorted(dpl.par, x), np.sort(x))
    """)
