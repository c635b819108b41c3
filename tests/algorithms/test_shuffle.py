"""`shuffle` gives one permutation for a seed and a length, and that permutation looks uniformly random."""

import collections
import itertools
import math

import numpy as np
import pytest
from effort import STRESS
from philox_oracle import permutation

import pydpl as dpl
from pydpl import views


def shuffled(size, seed):
    x = np.arange(size)
    dpl.shuffle(dpl.par, x, seed=seed)
    return x


def assert_even(counts):
    """Pearson's statistic must be neither too large nor too small."""
    stats = pytest.importorskip("scipy.stats")
    assert 1e-4 < stats.chisquare(np.ravel(counts)).pvalue < 1 - 1e-4


@pytest.mark.parametrize("sizes", [(0, 1, 2, 3, 255), (256, 1001, 65535), (65536, 131073, 200_003)], ids=str)
@pytest.mark.one_in(2)
def test_the_permutation_is_the_same_everywhere(backend, sizes):
    for size, seed in itertools.product(sizes, [0, 7, 2**64 - 1]):
        x = dpl.asarray(np.arange(size), backend)
        assert dpl.shuffle(backend, x, seed=seed) is None
        assert np.array_equal(x, permutation(size, seed))


def test_every_length_gives_a_permutation():
    for size in range(600):
        assert np.array_equal(np.sort(shuffled(size, size)), np.arange(size))


def test_tuples_views_and_teams_move_alike():
    order, team = permutation(60, 5), dpl.distributed_policy([dpl.par, dpl.seq])
    grid, spaced, spread = np.arange(60).reshape(6, 10), np.arange(120), dpl.asarray(np.arange(60), team)
    dpl.shuffle(dpl.seq, (grid, spaced[::2].reshape(6, 10)), seed=np.uint64(5))
    assert np.array_equal(grid.ravel(), order)
    assert np.array_equal(spaced[::2], 2 * order) and np.array_equal(spaced[1::2], np.arange(1, 120, 2))

    dpl.shuffle(team, spread, seed=5)
    assert np.array_equal(spread, order)

    x = np.arange(60)
    dpl.shuffle(dpl.par.nowait, views.reverse(x), seed=5).result()
    assert np.array_equal(x[::-1], 59 - order)


def test_rows_of_any_length_move_whole():
    for width in (3, 300, 400):
        table, labels = np.arange(20.0 * width).reshape(20, width), np.arange(20)
        expected = table[permutation(20, 3)]
        dpl.shuffle(dpl.par, (views.rows(table), labels), seed=3)
        assert np.array_equal(table, expected) and np.array_equal(labels, permutation(20, 3))


@pytest.mark.parametrize(
    ("seed", "error"), [(-1, ValueError), (2**64, OverflowError), (0.5, TypeError), (None, TypeError)]
)
def test_a_bad_seed_is_refused_before_any_write(seed, error):
    x = np.arange(9)
    with pytest.raises(error):
        dpl.shuffle(dpl.par, x, seed=seed)
    assert np.array_equal(x, np.arange(9))


@pytest.mark.parametrize("size", [3, 4, 5])
def test_all_orders_of_a_few_elements_are_equally_likely(size):
    counts = collections.Counter(shuffled(size, seed).tobytes() for seed in range(6000 * STRESS))
    assert len(counts) == math.factorial(size)
    assert_even(list(counts.values()))


@pytest.mark.parametrize("size", [17, 256, 259])
def test_an_element_and_its_neighbour_go_anywhere(size):
    """The last element is in the short row of the grid, and a power of two has none."""
    orders = np.array([shuffled(size, seed) for seed in range(4000 * STRESS)])
    assert_even(np.bincount(orders[:, -1], minlength=size))
    assert_even(np.bincount((orders[:, 1] - orders[:, 0]) % size, minlength=size)[1:])
    inversions = [np.triu(order[:, None] > order).sum() for order in orders[:300]]
    assert abs(np.mean(np.array(inversions) % 2) - 0.5) < 0.12


@pytest.mark.parametrize("size", [2**16, 1_000_003])
def test_a_long_permutation_has_no_pattern(size):
    order, width = shuffled(size, 1), 1 << size.bit_length() // 2
    parts = order * 32 // size
    for lag in (1, 2, width, width + 1):
        assert_even(np.bincount(parts[lag:] * 32 + parts[:-lag]))
        assert_even(np.bincount((order[lag:] - order[:-lag]) % 128))
    # As many runs as chance gives, and as few agreements with the next seed.
    assert abs(np.count_nonzero(np.diff(order) > 0) - (size - 1) / 2) < 4 * math.sqrt(size / 12)
    assert np.count_nonzero(order == shuffled(size, 2)) < 8
