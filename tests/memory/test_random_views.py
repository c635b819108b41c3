"""Random views of one array as input and output, in random places, in small chunks."""

import numpy as np
import pytest
from effort import STRESS

import pydpl as dpl
from pydpl.policies.memory import transfer

SIDE = 24


def random_view(rng, shape):
    """Return a function that takes a box of that shape, with random steps, from a square array."""
    key = []
    for extent in shape:
        step = rng.choice([1, 1, 2] if 2 * extent <= SIDE else [1])
        start = rng.integers(SIDE - (extent - 1) * step)
        key.append(slice(start, start + (extent - 1) * step + 1, step))
    flips, is_transposed = tuple(slice(None, None, rng.choice([1, 1, -1])) for _ in shape), rng.random() < 0.25
    return lambda array: (array.T if is_transposed else array)[tuple(key)][flips]


@pytest.mark.parametrize("names", ["host A B", "host sibling0 sibling1", "host cuda cuda2"])
@pytest.mark.one_in(2)
def test_any_two_views_in_any_places(named_place, monkeypatch, names):
    monkeypatch.setattr(transfer, "CHUNK_BYTES", 512)
    policies, rng = [named_place(name) for name in names.split()], np.random.default_rng(0)
    for case in range(60 * STRESS):
        shape = rng.choice([1, 5, 12, SIDE, SIDE], 2)
        read, written = random_view(rng, shape), random_view(rng, shape)
        algorithm, oracle = [(dpl.copy, np.copy), (dpl.inclusive_scan, np.cumsum)][case % 2]
        expected = list(rng.integers(100, size=(2, SIDE, SIDE)))
        arrays = [
            dpl.asarray(each.copy(), rng.choice(policies), memory=rng.choice(["device", "device", "shared", "host"]))
            for each in expected
        ]
        target = rng.integers(2)

        algorithm(rng.choice(policies), read(arrays[0]), out=written(arrays[target]))

        written(expected[target])[...] = oracle(read(expected[0])).reshape(shape)
        assert np.array_equal(arrays, expected), case
