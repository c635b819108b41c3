"""Calls that between them run every CUDA kernel, with their results checked. Also a program, for the sanitizer."""

import sys

import numpy as np

import pydpl as dpl


def agree(found, expected):
    assert np.array_equal(np.asarray(found), expected)


def run_all(gpu, n, offset=0):
    """The inputs start `offset` elements into their memory."""
    chance = np.random.default_rng(n)
    x = chance.integers(-1000, 1000, n, dtype=np.int32)
    keys = np.cumsum(chance.random(n) < 0.05, dtype=np.int32)
    data, labels = (dpl.asarray(np.r_[each[:offset], each], gpu)[offset:] for each in (x, keys))
    starts, sums = np.flatnonzero(np.r_[True, np.diff(keys)]), np.cumsum(x)

    agree(dpl.transform(gpu, data, lambda v: v + 1), x + 1)
    agree(dpl.reduce(gpu, data), sums[-1])
    agree(dpl.inclusive_scan(gpu, data, dtype=np.int32), sums)
    agree(dpl.exclusive_scan(gpu, data), sums - x)
    for found, expected in zip(dpl.partition_copy(gpu, data, lambda v: v > 0), (x[x > 0], x[x <= 0]), strict=True):
        agree(found, expected)
    agree(dpl.find(gpu, data, x[-1]), np.argmax(x == x[-1]))
    agree(dpl.histogram(gpu, data, 16, (-1000, 1000)), np.histogram(x, 16, (-1000, 1000))[0])
    agree(dpl.sorted(gpu, data), np.sort(x))
    agree(dpl.sorted(gpu, data, comp=lambda a, b: a - b < 0), np.sort(x))
    agree(dpl.reduce_by_segment(gpu, labels, data)[1], np.add.reduceat(x, starts))
    agree(dpl.segmented_reduce(gpu, data, np.r_[starts, n]), np.add.reduceat(x, starts))
    agree(dpl.inclusive_scan_by_segment(gpu, labels, data), sums - (sums - x)[starts][keys - keys[0]])
    for size in (100, 2000, 70_000):
        agree(dpl.reduce_by_index(gpu, dpl.asarray(x % size, gpu), data, size=size), np.bincount(x % size, x, size))
    agree(dpl.top_k(gpu, data, 10)[0], np.sort(x)[:-11:-1])
    agree(dpl.sorted(gpu, data[:999]), np.sort(x[:999]))
    agree(dpl.argsort(gpu, data), np.argsort(x, kind="stable"))
    agree(dpl.segmented_reduce(gpu, data, dpl.asarray([0, 1, 1, n], gpu)), [x[0], 0, x[1:].sum()])
    step = dpl.record(gpu, lambda p: dpl.reduce(p, dpl.sorted(p, dpl.copy_if(p, data, lambda v: v > 0))[:100]))
    agree(step(times=2), np.sort(x[x > 0])[:100].sum())
    for length in (7, 333):
        rows = x[: n // length * length].reshape(-1, length)
        for axis in (0, 1):
            agree(dpl.reduce(gpu, dpl.asarray(rows, gpu), axis=axis), rows.sum(axis))
            agree(dpl.inclusive_scan(gpu, dpl.asarray(rows, gpu), axis=axis), rows.cumsum(axis))
            agree(dpl.sorted(gpu, dpl.asarray(rows, gpu), axis=axis), np.sort(rows, axis))
    rows = np.resize(x, (401, 333))  # Enough to be mapped in tiles.
    agree(dpl.copy(gpu, (grid := dpl.asarray(rows, gpu)).T), rows.T)
    agree(dpl.inclusive_scan(gpu, grid, axis=1, reverse=True), rows[:, ::-1].cumsum(1)[:, ::-1])
    cells = dpl.views.stencil(grid, 1, boundary="wrap")
    agree(dpl.transform(gpu, cells, lambda w: w[1, 0] - w[0, -1]), np.roll(rows, -1, 0) - np.roll(rows, 1, 1))
    agree(dpl.expand(gpu, data, dpl.asarray(x % 3, gpu)), np.repeat(x, x % 3))
    agree(dpl.window_reduce(gpu, data, 40), sums[39:] - (sums - x)[:-39])


if __name__ == "__main__":
    policy = dpl.device_policy("cuda:0")
    for size in map(int, sys.argv[1:]):
        run_all(policy, size, size % 2)
    print("all agree")
