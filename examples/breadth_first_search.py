"""Finds each vertex's distance from a source, a level at a time, in a graph whose degrees differ widely.

python examples/breadth_first_search.py [DEVICE]
"""

import collections
import sys

import numpy as np

import pydpl as dpl

UNSEEN = -1


def distances(policy, offsets, targets, source):
    """The neighbours of vertex v are `targets[offsets[v]:offsets[v + 1]]`."""
    offsets, targets = dpl.asarray(offsets, policy), dpl.asarray(targets, policy)
    distance = dpl.asarray(dpl.views.repeat(UNSEEN, len(offsets) - 1), policy, dtype=np.int32)
    distance[source] = level = 0
    frontier = dpl.asarray([source], policy, dtype=targets.dtype)

    def claimed(first_edge, j):
        # `expand` calls this once for each edge, and of all the edges into a vertex only one can win it.
        vertex = targets[first_edge + j]
        if distance[vertex] == UNSEEN and dpl.atomic.compare_exchange(distance, vertex, UNSEEN, level) == UNSEEN:
            return vertex
        return None

    while len(frontier):
        level += 1  # A captured number is an argument of the kernel, so this compiles nothing.
        degrees = dpl.views.transform(frontier, lambda vertex: offsets[vertex + 1] - offsets[vertex])
        frontier = dpl.expand(policy, dpl.views.permute(offsets, frontier), degrees, claimed)
        dpl.sort(policy, frontier)  # The next level then reads the edges in the order in which they lie.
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
