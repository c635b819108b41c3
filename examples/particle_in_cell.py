"""Deposits the charge of particles on a periodic grid, each shared among the four nodes around it.

python examples/particle_in_cell.py [DEVICE]
"""

import math
import sys

import numpy as np

import pydpl as dpl

PARTICLE = np.dtype([("x", np.float64), ("y", np.float64), ("charge", np.float32)])
QUANTUM = 2.0**-36
"""Charge is counted in whole quanta. Integers have the same sum in any order, so every run gives the same bits."""


def deposit(policy, particles, shape):
    """Return the charge at each node. Positions are in units of the grid's spacing."""
    quanta, (rows, columns) = dpl.zeros(shape, np.int64, policy), shape

    def spread(particle):
        row, column = math.floor(particle.x), math.floor(particle.y)
        for i in (row, row + 1):
            for j in (column, column + 1):
                weight = (1 - abs(particle.x - i)) * (1 - abs(particle.y - j))
                dpl.atomic.add(quanta, (i % rows, j % columns), round(particle.charge * weight / QUANTUM))

    dpl.for_each(policy, particles, spread)
    return dpl.transform(policy, quanta, lambda count: count * QUANTUM)


def with_numpy(particles, shape):
    grid = np.zeros(shape)
    (i, across), (j, up) = np.divmod(particles["x"], 1), np.divmod(particles["y"], 1)
    for row, row_weight in [(i, 1 - across), (i + 1, across)]:
        for column, column_weight in [(j, 1 - up), (j + 1, up)]:
            nodes = row.astype(int) % shape[0], column.astype(int) % shape[1]
            np.add.at(grid, nodes, particles["charge"] * row_weight * column_weight)
    return grid


def main(device=None):
    policy, rng, shape = dpl.device_policy(device), np.random.default_rng(0), (128, 96)
    particles = np.empty(500_000, PARTICLE)
    particles["x"], particles["y"] = rng.normal(64, 30, len(particles)), rng.uniform(0, 96, len(particles))
    particles["charge"] = rng.choice([-1, 2], len(particles))

    grid = np.asarray(deposit(policy, particles, shape))

    if not np.allclose(grid, with_numpy(particles, shape)):
        raise SystemExit("The grid differs from NumPy's.")
    print(f"A charge of {grid.sum():,.0f} on {grid.size:,} nodes on {policy.device.id}: NumPy agrees.")


if __name__ == "__main__":
    main(*sys.argv[1:])
