"""Solves a linear recurrence along an axis: the discounted returns of many agents, whose episodes end at random.

python examples/discounted_returns.py [DEVICE]
"""

import sys

import numpy as np

import pydpl as dpl


def one_after_another(first, second):
    """A step is the map y -> a * y + b. Two make another, so this is associative, though it does not commute."""
    return first[0] * second[0], first[1] * second[0] + second[1]


def discounted_returns(policy, reward, discount):
    """Return y[:, t] = reward[:, t] + discount[:, t] * y[:, t + 1], for arrays of shape (agents, steps)."""
    returns = dpl.empty(reward.shape, reward.dtype, policy)
    out = dpl.views.discard(reward.size), returns  # The products of the discounts are never stored.
    dpl.inclusive_scan(policy, (discount, reward), one_after_another, axis=1, reverse=True, out=out)
    return returns


def step_by_step(reward, discount):
    returns, later = np.empty(reward.shape), 0.0
    for t in reversed(range(reward.shape[1])):
        later = returns[:, t] = reward[:, t] + discount[:, t] * np.float64(later)
    return returns


def main(device=None):
    policy, rng = dpl.device_policy(device), np.random.default_rng(0)
    reward = rng.random((64, 10_000), np.float32)
    discount = np.float32(0.99) * (rng.random(reward.shape) > 0.001)  # Zero where an episode ends.

    returns = np.asarray(discounted_returns(policy, reward, discount))

    if not np.allclose(returns, step_by_step(reward, discount), rtol=1e-4):
        raise SystemExit("The returns differ from a loop's.")
    print(f"Returns of shape {returns.shape} and mean {returns.mean():.1f} on {policy.device.id}: a loop agrees.")


if __name__ == "__main__":
    main(*sys.argv[1:])
