"""Clusters points with Lloyd's k-means algorithm.

python examples/k_means.py [DEVICE]
"""

import sys

import numpy as np

import pydpl as dpl


def k_means(policy, points, centres, steps):
    rows, ones = dpl.views.rows(points), dpl.views.repeat(1, len(points))
    for _ in range(steps):
        nearest = dpl.transform(policy, rows, lambda v, cs=centres: np.argmin([((v - c) ** 2).sum() for c in cs]))
        sums, counts = dpl.reduce_by_index(policy, nearest, (rows, ones), size=len(centres))
        centres = dpl.transform(policy, (dpl.views.rows(sums), counts), lambda total, n: total / max(n, 1))
    return centres


def k_means_in_numpy(points, centres, steps):
    for _ in range(steps):
        nearest = ((points[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
        sums = np.zeros_like(centres)
        np.add.at(sums, nearest, points)
        centres = sums / np.maximum(np.bincount(nearest, minlength=len(centres)), 1)[:, None]
    return centres


def main(device=None):
    policy, rng = dpl.device_policy(device), np.random.default_rng(0)
    points = rng.normal(size=(20_000, 3)) + 4 * rng.normal(size=(8, 3))[rng.integers(8, size=20_000)]

    centres = np.asarray(k_means(policy, dpl.asarray(points, policy), dpl.asarray(points[:8], policy), steps=10))

    if not np.allclose(centres, k_means_in_numpy(points, points[:8], steps=10)):
        raise SystemExit("The centres differ from NumPy's.")
    print(f"{len(centres)} centres of {len(points):,} points on {policy.device.id}: NumPy agrees.")


if __name__ == "__main__":
    main(*sys.argv[1:])
