"""Monte Carlo and shuffling, on the host and on a GPU."""

import math

import numpy as np
import pytest

import pydpl as dpl

from ..clocks import CupyWall, Wall

SIZE = 10**8
SPOT, STRIKE, DRIFT, SPREAD = 100.0, 105.0, 0.01, 0.2
MOST_CHANCE_ERROR = 4 * SPOT * SPREAD / math.sqrt(SIZE)


def mean_payoff(policy, steps=1, seed=1):
    """Of paths that take SIZE steps between them."""

    def of_one_step(path):
        return max(SPOT * math.exp(dpl.random.Generator(seed, path).normal(DRIFT, SPREAD)) - STRIKE, 0)

    def of_many_steps(path):
        rng, growth = dpl.random.Generator(seed, path), 0.0
        for _ in range(steps):
            growth += rng.normal()
        return max(SPOT * math.exp(DRIFT + SPREAD * growth / math.sqrt(steps)) - STRIKE, 0)

    paths = SIZE // steps
    return dpl.transform_reduce(policy, range(paths), of_one_step if steps == 1 else of_many_steps) / paths


def peer_mean_payoff(library, rng, steps):
    growth = rng.standard_normal(SIZE) if steps == 1 else rng.standard_normal((steps, SIZE // steps)).sum(0)
    return float(library.maximum(SPOT * library.exp(DRIFT + SPREAD / math.sqrt(steps) * growth) - STRIKE, 0).mean())


@pytest.mark.parametrize("steps", [1, 100])
def test_monte_carlo(compare, steps):
    rng = np.random.default_rng(1)

    ours, theirs = Wall(lambda: mean_payoff(dpl.par, steps)), Wall(lambda: peer_mean_payoff(np, rng, steps))
    compare(ours, {"NumPy": theirs}, floor=2, rounds=1)

    assert ours.result == pytest.approx(theirs.result, abs=MOST_CHANCE_ERROR * math.sqrt(steps))


@pytest.mark.parametrize("steps", [1, 100])
def test_gpu_monte_carlo(compare, gpu, cupy, steps):
    rng = cupy.random.default_rng(1)

    ours, theirs = CupyWall(lambda: mean_payoff(gpu, steps)), CupyWall(lambda: peer_mean_payoff(cupy, rng, steps))
    # With many steps, CuPy does little but draw and add.
    compare(ours, {"CuPy": theirs}, floor=2 if steps == 1 else 1, rounds=5)

    assert ours.result == pytest.approx(theirs.result, abs=MOST_CHANCE_ERROR * math.sqrt(steps))


def test_shuffle(compare):
    x, y, rng = np.arange(SIZE), np.arange(SIZE), np.random.default_rng(1)

    ours = Wall(lambda: dpl.shuffle(dpl.par, x, seed=1))
    compare(ours, {"NumPy": Wall(lambda: rng.shuffle(y))}, floor=2, rounds=1)

    assert x.sum() == y.sum() and np.count_nonzero(x == np.arange(SIZE)) < 20


def test_gpu_shuffle(compare, gpu):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    x = torch.arange(SIZE, device="cuda")

    ours, theirs = CupyWall(lambda: dpl.shuffle(gpu, x, seed=1)), CupyWall(lambda: torch.randperm(SIZE, device="cuda"))
    compare(ours, {"torch.randperm": theirs}, floor=1, rounds=5)

    assert (x[1:] > x[:-1]).sum().item() == pytest.approx(SIZE / 2, rel=1e-3)
    assert torch.equal(x.sort().values, theirs.result.sort().values)
