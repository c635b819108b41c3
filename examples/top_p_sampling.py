"""Draws a token from each row of a batch of logits, among the likeliest ones that together reach a probability p.

python examples/top_p_sampling.py [DEVICE]
"""

import math
import sys

import numpy as np

import pydpl as dpl
from pydpl import views


def sample(policy, logits, draws, p=0.9, k=256):
    """Return a token for each row, given a uniform draw for each. Only the k likeliest tokens can be chosen."""
    best, tokens = dpl.top_k(policy, logits, k, axis=1)
    greatest = best[:, :1]

    def weight(logit, top):
        return math.exp(np.float64(logit) - top)

    total = dpl.transform_reduce(policy, views.broadcast(logits, greatest), weight, axis=1, keepdims=True)
    running = dpl.transform_inclusive_scan(policy, views.broadcast(best, greatest), weight, axis=1)
    # The nucleus ends with the first token that takes the running weight to p of the total.
    last = dpl.lower_bound(policy, running, dpl.transform(policy, total, lambda t: p * t), axis=1)

    def threshold(row, _):
        return draws[row] * running[row, min(last[row, 0], running.shape[1] - 1)]

    rank = dpl.upper_bound(policy, running, views.transform(views.indices(total.shape), threshold), axis=1)
    return dpl.transform(policy, range(len(draws)), lambda row: tokens[row, rank[row, 0]])


def one_at_a_time(logits, draws, p=0.9, k=256):
    for row, draw in zip(logits.astype(float), draws, strict=True):
        order, weights = np.argsort(-row, kind="stable")[:k], np.exp(row - row.max())
        running = weights[order].cumsum()
        nucleus = running[: np.searchsorted(running, p * weights.sum()) + 1]
        yield order[np.searchsorted(nucleus, draw * nucleus[-1], "right")]


def main(device=None):
    policy, rng = dpl.device_policy(device), np.random.default_rng(0)
    logits, draws = 4 * rng.standard_normal((32, 32_000), np.float32), rng.random(32)

    tokens = sample(policy, dpl.asarray(logits, policy), dpl.asarray(draws, policy)).tolist()

    if tokens != list(one_at_a_time(logits, draws)):
        raise SystemExit("The tokens differ from NumPy's.")
    print(f"Drew {len(tokens)} tokens, starting with {tokens[:4]}, on {policy.device.id}: NumPy agrees.")


if __name__ == "__main__":
    main(*sys.argv[1:])
