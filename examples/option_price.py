"""Prices a European call option by Monte Carlo. No array of draws is ever stored.

python examples/option_price.py [DEVICE]
"""

import math
import sys

import numpy as np

import pydpl as dpl

SPOT, STRIKE, RATE, VOLATILITY, YEARS = 100.0, 105.0, 0.03, 0.2, 1.0
DRIFT, SPREAD = (RATE - VOLATILITY**2 / 2) * YEARS, VOLATILITY * math.sqrt(YEARS)
DISCOUNT = math.exp(-RATE * YEARS)


def price(policy, paths, seed):
    def payoff(path):
        return max(SPOT * math.exp(dpl.random.Generator(seed, path).normal(DRIFT, SPREAD)) - STRIKE, 0)

    return DISCOUNT * dpl.transform_reduce(policy, range(paths), payoff) / paths


def numpy_price(paths, seed):
    returns = np.random.default_rng(seed).normal(DRIFT, SPREAD, paths)
    payoffs = np.maximum(SPOT * np.exp(returns) - STRIKE, 0)

    return DISCOUNT * payoffs.mean()


def main(device=None):
    policy, paths = dpl.device_policy(device), 4_000_000

    found, expected = price(policy, paths, seed=1), numpy_price(paths, seed=1)

    # NumPy draws other numbers. A payoff varies less than the stock, whose deviation is near SPOT * SPREAD.
    if abs(found - expected) > 4 * SPOT * SPREAD / math.sqrt(paths):
        raise SystemExit(f"The prices differ by more than chance allows: {found:.3f}, and {expected:.3f} from NumPy.")
    print(f"The price from {paths:,} paths on {policy.device.id}: {found:.3f}. NumPy's is {expected:.3f}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
