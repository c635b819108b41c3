"""Ways to time a call."""

import time

import pydpl as dpl


class Clock:
    """Runs `work` when called, and keeps its best time and its last result."""

    def __init__(self, work):
        self.work = work
        self.result = None
        self.best = float("inf")

    def measure(self):
        """Run the work once, and return its result and its seconds."""
        raise NotImplementedError

    def __call__(self):
        self.result = None  # Freed outside the timing, and in time for its memory to be used again.
        self.result, seconds = self.measure()
        self.best = min(self.best, seconds)


class Wall(Clock):
    """The time that the caller waits."""

    def measure(self):
        began = time.perf_counter()
        result = self.work()
        return result, time.perf_counter() - began


class CupyWall(Wall):
    """The time until the GPU is idle again, for work that may return before that."""

    def measure(self):
        import cupy

        wait = cupy.cuda.Device().synchronize
        wait()
        began = time.perf_counter()
        result = self.work()
        wait()
        return result, time.perf_counter() - began


class Kernels(Clock):
    """The device time of a pydpl call's kernels."""

    def measure(self):
        with dpl.trace() as trace:
            result = self.work()
        assert trace.kernels, "the call ran no kernel"
        return result, sum(kernel.seconds for kernel in trace.kernels)


class SelfTimed(Clock):
    """For work that returns its own seconds, and leaves its result in an array."""

    def measure(self):
        return None, self.work()
