"""A thread that runs out of patience reads another's block. With next to no patience, that happens all the time."""

import numpy as np
import pytest

import pydpl as dpl
from pydpl.policies.backends.host import recipes

CROWDED = dpl.par.with_threads(8)


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    patience = recipes._patience
    monkeypatch.setattr(recipes, "_patience", lambda *given: min(patience(*given), 1))


@pytest.fixture
def x():
    return np.random.default_rng(12).random(3_000_001, np.float32)


def test_a_scan_in_place_keeps_its_bits(x):
    expected = dpl.inclusive_scan(dpl.unseq, x, init=5)
    assert np.allclose(expected, 5 + np.cumsum(x, dtype=np.float64), rtol=1e-6)
    for _ in range(20):
        data = x.copy()
        dpl.inclusive_scan(CROWDED, data, init=5, out=data)
        assert np.array_equal(data, expected)


def test_a_selection_keeps_its_order(x):
    expected = x[x > 0.5]
    for _ in range(20):
        assert np.array_equal(dpl.copy_if(CROWDED, x, lambda v: v > 0.5), expected)


def test_a_predicate_with_effects_still_runs_once_for_each_element(x):
    calls = np.zeros((), np.int64)

    def counted(v):
        dpl.atomic.add(calls, (), 1)
        return v > 0.5

    dpl.copy_if(CROWDED, x, counted)
    assert calls == x.size
