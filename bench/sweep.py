"""Times several sides at one size after another."""

import time

from .report import Point

_SECONDS_FOR_A_SIZE = 0.15
_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 200
_LONGEST_ROUND_SECONDS = 3


class Sweep:
    def __init__(self, keep, largest):
        self._keep, self._largest = keep, largest
        self._slowest = 0

    def run(self, measure, sizes):
        """Call `measure(size)` for each size, until one round of timings takes seconds."""
        for size in sizes:
            if size <= self._largest and self._slowest < _LONGEST_ROUND_SECONDS:
                measure(size)

    def time(self, *clocks):
        """Run the clocks in turns, and more often the shorter they take. The first round compiles."""
        for clock in clocks:
            clock()
        deadline = time.perf_counter() + _SECONDS_FOR_A_SIZE
        for done in range(1, _MOST_ROUNDS):
            if done >= _FEWEST_ROUNDS and time.perf_counter() > deadline:
                break
            for clock in clocks:
                clock()
        self._slowest = sum(clock.best for clock in clocks)

    def record(self, device, work, x, bytes_moved, seconds, copy_seconds):
        """Keep the best seconds of each named side, and those of a copy of `x`."""
        for side, best in seconds.items():
            self._keep(Point(device, work, side, x.size, bytes_moved, best))
        self._keep(Point(device, work, "copy", x.size, 2 * x.nbytes, copy_seconds))
