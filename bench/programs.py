"""Programs of many calls, each written with pydpl and as a user of another library would write it."""

import operator

import numpy as np

import pydpl as dpl

MODES = ("blocking", "nowait", "recorded")
GRADIENT_STEPS = 30
MAP_AND_SCAN_PAIRS = 10
THRESHOLDS = [k / 32 for k in range(4, 24)]
SMALLEST = 100
TOP = 100


def runner(mode, policy, body, times=1):
    """Return a function that runs `body(p)` so many times, waits, and returns the value of the last."""
    if mode == "recorded":
        step = dpl.record(policy, body)
        return lambda: step(times=times)
    p = policy.nowait if mode == "nowait" else policy

    def run():
        for _ in range(times):
            last = body(p)
        return last.result() if mode == "nowait" else last

    return run


def poisson_rows(side):
    """Return the weights and columns of the five-point Laplacian, five to a row. Past an edge the weight is 0."""
    cells = np.pad(np.arange(side**2, dtype=np.int32).reshape(side, side), 1, constant_values=-1)
    neighbours = [cells[:-2, 1:-1], cells[1:-1, :-2], cells[1:-1, 1:-1], cells[1:-1, 2:], cells[2:, 1:-1]]
    columns = np.stack(neighbours, axis=-1).reshape(-1, 5)
    return np.where(columns < 0, 0.0, [-1.0, -1.0, 4.0, -1.0, -1.0]), np.maximum(columns, 0)


def poisson_csr(side):
    """Return the same matrix as weights, columns and offsets."""
    weights, columns = poisson_rows(side)
    is_stored = weights != 0
    offsets = np.concatenate([[0], is_stored.sum(axis=1).cumsum()]).astype(np.int32)
    return weights[is_stored], columns[is_stored], offsets


def conjugate_gradients(mode, policy, library, csr, b):
    """Return a function that solves from zero. The arrays are `library`'s."""
    weights, columns, offsets = csr
    x, r, d, q = (library.empty_like(b) for _ in range(4))
    products = dpl.views.transform((weights, columns), lambda w, j: w * d[j])

    def iteration(p):
        dpl.segmented_reduce(p, products, offsets, out=q)
        rr = dpl.transform_reduce(p, r, lambda v: v * v)
        dq = dpl.transform_reduce(p, (d, q), operator.mul)
        dpl.transform(p, (x, r, d, q), lambda x, r, d, q: (x + rr / dq * d, r - rr / dq * q), out=(x, r))
        new = dpl.transform_reduce(p, r, lambda v: v * v)
        return dpl.transform(p, (r, d), lambda r, d: r + new / rr * d, out=d)

    iterate = runner(mode, policy, iteration, GRADIENT_STEPS)

    def solve():
        dpl.transform(policy, b, lambda v: (0.0, v, v), out=(x, r, d))
        iterate()
        return x

    return solve


def peer_conjugate_gradients(library, multiply, b):
    """The scalars stay on the device, so nothing here waits."""
    x, r, d = library.zeros_like(b), b.copy(), b.copy()
    rr = library.dot(r, r)
    for _ in range(GRADIENT_STEPS):
        q = multiply(d)
        alpha = rr / library.dot(d, q)
        x += alpha * d
        r -= alpha * q
        new = library.dot(r, r)
        d, rr = r + new / rr * d, new
    return x


def maps_and_scans(mode, policy, x):
    def chain(p):
        y = x
        for _ in range(MAP_AND_SCAN_PAIRS):
            y = dpl.inclusive_scan(p, dpl.transform(p, y, lambda v: v % 7 + 1))
        return y

    return runner(mode, policy, chain)


def peer_maps_and_scans(x):
    for _ in range(MAP_AND_SCAN_PAIRS):
        x = (x % 7 + 1).cumsum(0)
    return x


def sums_of_smallest(mode, policy, x):
    """Return a function that filters, sorts, slices and sums, once for each threshold."""
    threshold = 0.0

    def is_above(v):
        return v > threshold

    run = runner(mode, policy, lambda p: dpl.reduce(p, dpl.sorted(p, dpl.copy_if(p, x, is_above))[:SMALLEST]))

    def sum_above(value):
        nonlocal threshold
        threshold = value
        return float(run())

    return lambda: [sum_above(value) for value in THRESHOLDS]


def peer_sums_of_smallest(sort, x):
    return [sort(x[x > threshold])[:SMALLEST].sum().item() for threshold in THRESHOLDS]
