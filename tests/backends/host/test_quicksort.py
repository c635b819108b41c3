"""Sorts of plain numbers that are long enough to be split on threads."""

import numpy as np
import pytest

import pydpl as dpl
from pydpl.policies.backends.host import quicksort, splitting
from pydpl.policies.primitives import basic

SIZE = 1_234_567
POLICY = dpl.par.with_threads(3)


@pytest.fixture(autouse=True)
def _short_items(monkeypatch):
    """So that arrays of this size take several rounds, on any processor."""
    monkeypatch.setattr(quicksort, "loses_to_radix", lambda size: False)
    monkeypatch.setattr(splitting, "_SHORTEST_ITEM", 1 << 15)


def patterns(dtype):
    rng, steps = np.random.default_rng(8), np.arange(SIZE)
    random = rng.integers(-(2**23), 2**23, SIZE)
    mostly_least = np.where(random % 10, -(2**23), random)
    made = (
        random,
        random % 3,
        mostly_least,
        -steps,
        steps % 2048,
        steps // 1024 % 2,
        abs(steps - SIZE // 3),
        0 * steps,
    )
    return [each.astype(dtype) for each in made]


@pytest.mark.parametrize(("dtype", "reverse"), [("int32", False), ("float64", True)])
def test_every_pattern_is_sorted(dtype, reverse):
    for number, x in enumerate(patterns(dtype)):
        expected = np.sort(x)[:: -1 if reverse else 1]
        guarded = np.concatenate([[7], x, [7]]).astype(dtype)
        dpl.sort(POLICY, guarded[1:-1], reverse=reverse)
        assert np.array_equal(guarded, np.concatenate([[7], expected, [7]])), number


@pytest.mark.parametrize("reverse", [False, True])
def test_a_radix_sort_stands_in_where_numpys_is_slow(monkeypatch, reverse):
    monkeypatch.setattr(quicksort, "loses_to_radix", lambda size: True)
    rng = np.random.default_rng(3)
    first, second = rng.integers(-9, 9, 40_000), rng.choice(rng.normal(size=500), 40_000)
    pairs = list(zip(first.tolist(), second.tolist(), strict=True))

    assert dpl.sorted(POLICY, second, reverse=reverse).tolist() == sorted(second.tolist(), reverse=reverse)
    order = dpl.argsort(POLICY, (first, second), reverse=reverse)
    assert order.tolist() == sorted(range(len(pairs)), key=pairs.__getitem__, reverse=reverse)


@pytest.mark.parametrize(("dtype", "reverse"), [("int32", False), ("float64", True)])
def test_the_nth_element_is_placed_the_same_way_by_any_number_of_threads(dtype, reverse):
    for x, k in zip(patterns(dtype), (SIZE // 2, SIZE // 3, SIZE - 1, 0, 9, SIZE // 2, SIZE - 9, 5), strict=True):
        placed, again = x.copy(), x.copy()
        dpl.nth_element(POLICY, placed, k, reverse=reverse)
        dpl.nth_element(dpl.par.with_threads(1), again, k, reverse=reverse)
        assert np.array_equal(placed, again)
        for side in (placed[:k], placed[k + 1 :]):
            side[:: -1 if reverse else 1].sort()
        assert np.array_equal(placed, np.sort(x)[:: -1 if reverse else 1])


@pytest.mark.parametrize("reverse", [False, True])
def test_nans_and_zeros_keep_their_bits_and_their_order(reverse):
    rng = np.random.default_rng(9)
    x = rng.choice([-2.5, -0.0, 0.0, 1.0, np.inf, np.nan, -np.nan], 50_000)
    keys = np.where(np.isnan(x), 9, np.minimum(x, 8))
    expected = x[np.argsort(-keys if reverse else keys, kind="stable")]
    assert dpl.sorted(POLICY, x, reverse=reverse).tobytes() == expected.tobytes()


def test_long_rows_are_sorted_apart():
    x = patterns("int32")[0][:1_200_000].reshape(2, -1)
    assert np.array_equal(dpl.sorted(POLICY, x, axis=1), np.sort(x))


@pytest.mark.parametrize("reverse", [False, True])
def test_rows_are_ordered_stably_by_keys_that_differ_only_in_their_lowest_bits(reverse):
    rng = np.random.default_rng(10)
    x = rng.choice([-(2**63), -5, 2**62], (300, 1000)) + rng.integers(0, 40, (300, 1000))
    expected = np.argsort(~x if reverse else x, axis=1, kind="stable")
    assert np.array_equal(dpl.argsort(POLICY, x, axis=1, reverse=reverse), expected)


def test_numpy_is_never_given_more_than_it_sorts_in_a_moment(monkeypatch):
    x, lengths, sort_lines = patterns("int32")[0], [], quicksort.sort_lines
    monkeypatch.setattr(quicksort, "LONGEST_PIECE", 400_000)
    monkeypatch.setattr(quicksort, "sort_lines", lambda *given: (lengths.append(given[0].size), sort_lines(*given)))
    assert np.array_equal(dpl.sorted(dpl.seq, x), np.sort(x))
    assert max(lengths) <= 400_000


def test_an_interruption_while_elements_are_put_back_loses_none(monkeypatch):
    x, copy, presses = np.arange(10_000), basic.copy, [KeyboardInterrupt, KeyboardInterrupt]

    def interrupted(policy, source, sink):
        if presses:
            copy(policy, source[:100], sink[:100])
            raise presses.pop()
        copy(policy, source, sink)

    monkeypatch.setattr(basic, "copy", interrupted)
    with pytest.raises(KeyboardInterrupt):
        dpl.sort(POLICY, x, key=lambda v: np.uint8(v))
    assert np.array_equal(np.sort(x), np.arange(10_000))
