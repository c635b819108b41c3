"""Finds each vertex's distance from a source, a level at a time, in a graph whose degrees differ widely.

python examples/breadth_first_search.py [DEVICE]
"""

import collections
import sys

import numpy as np

import pydpl as dpl

UNSEEN = -1


def edges_from(policy, frontier, offsets):
    """Return a view of the numbers of the edges that leave the frontier, so that work is divided by edges."""
    ends = dpl.transform_inclusive_scan(policy, frontier, lambda vertex: offsets[vertex + 1] - offsets[vertex])
    owners = dpl.upper_bound(policy, ends, dpl.views.iota(ends[-1]))
    return dpl.views.transform(dpl.views.enumerate(owners), lambda i, k: offsets[frontier[k] + 1] - (ends[k] - i))


def distances(policy, offsets, targets, source):
    """The neighbours of vertex v are `targets[offsets[v]:offsets[v + 1]]`."""
    offsets, targets = dpl.asarray(offsets, policy), dpl.asarray(targets, policy)
    distance = dpl.asarray(dpl.views.repeat(UNSEEN, len(offsets) - 1), policy, dtype=np.int32)
    distance[source] = level = 0
    frontier = dpl.asarray([source], policy, dtype=targets.dtype)

    def claims(vertex):
        # `copy_if` tests each element exactly once, and of all the edges into a vertex only one can win.
        return dpl.atomic.compare_exchange(distance, vertex, UNSEEN, level) == UNSEEN

    while len(frontier):
        level += 1  # A captured number is an argument of the kernel, so this compiles nothing.
        frontier = dpl.copy_if(policy, dpl.views.permute(targets, edges_from(policy, frontier, offsets)), claims)
    return distance


def with_a_queue(offsets, targets, source):
    distance, queue = [UNSEEN] * (len(offsets) - 1), collections.deque([source])
    distance[source] = 0
    while queue:
        vertex = queue.popleft()
        for neighbour in targets[offsets[vertex] : offsets[vertex + 1]].tolist():
            if distance[neighbour] == UNSEEN:
                distance[neighbour] = distance[vertex] + 1
                queue.append(neighbour)
    return distance


def main(device=None):
    policy, rng, vertices = dpl.device_policy(device), np.random.default_rng(0), 100_000
    degrees = np.minimum(rng.zipf(2.0, vertices), vertices)
    offsets, targets = np.concatenate([[0], np.cumsum(degrees)]), rng.integers(vertices, size=degrees.sum())

    found = distances(policy, offsets, targets, source=0).tolist()

    if found != with_a_queue(offsets, targets, source=0):
        raise SystemExit("The distances differ from a serial search's.")
    reached = vertices - found.count(UNSEEN)
    print(f"{reached:,} vertices within {max(found)} steps on {policy.device.id}: a serial search agrees.")


if __name__ == "__main__":
    main(*sys.argv[1:])
