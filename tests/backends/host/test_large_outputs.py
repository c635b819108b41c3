"""Outputs that are large enough to be written past the cache, at every kind of alignment."""

import numpy as np
import pytest

import pydpl as dpl
from pydpl.policies.backends.host.recipes import LARGE_BYTES

POLICY = dpl.par.with_threads(3)
GUARD = 0x5A
SHIFTS = (0, 1, 16, 60)


def numbers(dtype, extra=77):
    return (
        np.random.default_rng(5).integers(0, 100, LARGE_BYTES // np.dtype(dtype).itemsize + extra, "u1").astype(dtype)
    )


class Guarded:
    """An array that starts `shift` bytes into a cache line, with known bytes around it."""

    def __init__(self, size, dtype, shift):
        nbytes = size * np.dtype(dtype).itemsize
        self.memory = np.full(nbytes + 256, GUARD, np.uint8)
        self.start = 64 + -self.memory.ctypes.data % 64 + shift
        self.array = self.memory[self.start : self.start + nbytes].view(dtype)

    def holds_only(self, expected):
        before, after = self.memory[: self.start], self.memory[self.start + expected.nbytes :]
        return (
            np.array_equal(self.array[: len(expected)], expected) and (before == GUARD).all() and (after == GUARD).all()
        )


@pytest.mark.parametrize("dtype", ["uint8", "int64"])
def test_map_scan_and_select_write_their_results_and_nothing_else(dtype):
    x = numbers(dtype, extra=1025)
    sums = np.cumsum(x, dtype=dtype)
    cases = [
        (lambda out: dpl.transform(POLICY, x, lambda v: v + 1, out=out), x + 1),
        (lambda out: dpl.inclusive_scan(POLICY, x, out=out), sums),
        (lambda out: dpl.exclusive_scan(POLICY, x, out=out), sums - x),
        (lambda out: dpl.copy_if(POLICY, x, lambda v: v > 50, out=out), x[x > 50]),
    ]
    for number, (run, expected) in enumerate(cases):
        for shift in SHIFTS:
            out = Guarded(x.size, dtype, shift)
            run(out.array)
            assert out.holds_only(expected), (number, shift)


def test_float_sums_have_the_same_bits_at_any_alignment_and_thread_count():
    x = numbers("float32") / np.float32(7)
    first = dpl.inclusive_scan(dpl.unseq, x)
    assert np.allclose(first, np.cumsum(x, dtype=np.float64), rtol=1e-6)
    for threads, shift in enumerate(SHIFTS, start=2):
        out = Guarded(x.size, x.dtype, shift)
        dpl.inclusive_scan(dpl.par.with_threads(threads), x, out=out.array)
        assert out.holds_only(first), shift


def test_fields_of_different_widths_go_to_their_own_arrays():
    x = numbers("int32")
    narrow, wide = Guarded(x.size, "int16", 2), Guarded(x.size, "float64", 24)
    dpl.transform(POLICY, x, lambda v: (np.int16(v), v / 2), out=(narrow.array, wide.array))
    assert narrow.holds_only(x.astype("int16")) and wide.holds_only(x / 2)


@pytest.mark.parametrize("width", [100, 1001, 70_001])
def test_the_inside_of_a_grid_is_written_and_its_edges_are_not(width):
    x = numbers("int32", extra=2 * width)
    x = x[: x.size // width * width].reshape(-1, width)
    grid = np.full((len(x), width + 3), -1, "int32")
    expected = grid.copy()
    expected[:, 1:-2] = x + 1

    dpl.transform(POLICY, x, lambda v: v + 1, out=grid[:, 1:-2])
    assert np.array_equal(grid, expected)
    dpl.for_each(POLICY, grid[:, 1:-2], lambda v: v + 1)
    assert np.array_equal(grid, expected + (expected > 0))


def test_both_sides_of_a_partition_may_be_nearly_empty_or_full():
    x = numbers("int32")
    for bound in (0, 1, 99):
        passed, failed = Guarded(x.size, x.dtype, 4), Guarded(x.size, x.dtype, 36)
        dpl.partition_copy(POLICY, x, lambda v, bound=bound: v < bound, out=(passed.array, failed.array))
        assert passed.holds_only(x[x < bound]) and failed.holds_only(x[x >= bound])


def test_elements_that_are_skipped_keep_their_values():
    x = numbers("int32")
    out = np.full_like(x, -1)
    dpl.transform_if(POLICY, x, lambda v: v * 2, lambda v: v > 50, out=out)
    assert np.array_equal(out, np.where(x > 50, x * 2, -1))
