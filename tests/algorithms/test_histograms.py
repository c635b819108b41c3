"""`histogram` against `np.histogram`."""

import numpy as np
import pytest
from samples import SIZES, awkward, check, integers

import pydpl as dpl


def test_even_and_listed_bins(policy):
    for n in SIZES:
        x = integers(n)
        for bins, limits in ((1, None), (7, (100, 900)), (256, None), (70_000, (0, 999)), ([3, 10, 10, 500], None)):
            check(dpl.histogram(policy, x, bins, limits), np.histogram(x, bins, limits)[0], (n, bins))


def test_known_edges(backend):
    assert dpl.histogram(backend, np.arange(11), 4, (0, 10)).tolist() == [3, 2, 3, 3]
    assert dpl.histogram(backend, np.array([-30000, -1, 0, 29999], "i2"), 4, (-30000, 30000)).tolist() == [1] * 4


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_values_on_and_beside_every_edge(implementation, dtype):
    for bins, limits in ((10, (0.1, 0.7)), (997, (-1.3, 2.9))):
        edges = np.linspace(*limits, bins + 1).astype(dtype)
        x = np.r_[edges, np.nextafter(edges, edges + 1), np.nextafter(edges, edges - 1), awkward(5000, dtype)]
        check(dpl.histogram(implementation, x, bins, limits), np.histogram(x, bins, limits)[0], bins)


def test_weights_are_summed_with_the_same_bits_every_run(backend):
    for n, bins in ((0, 3), (1000, 3), (300_007, 50), (300_007, 70_000)):
        x, weights = integers(n), np.random.default_rng(n).random(n)
        runs = [dpl.histogram(backend, x, bins, (5, 990), weights=weights) for _ in range(3)]
        np.testing.assert_allclose(runs[0], np.histogram(x, bins, (5, 990), weights=weights)[0], rtol=1e-9)
        assert len({run.tobytes() for run in runs}) == 1


def test_out_is_overwritten_and_may_overlap_the_input(implementation):
    x = integers(5000)
    expected = np.histogram(x, 9)[0]
    check(dpl.histogram(implementation, x, 9, out=x[:9]), expected)
