"""Ways to time a call."""

import ast
import os
import subprocess
import sys
import textwrap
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


class BackToBack(Clock):
    """The mean time of many calls in a row, for work that is too short to time once."""

    calls = 200

    def measure(self):
        work, began = self.work, time.perf_counter()
        for _ in range(self.calls):
            result = work()
        return result, (time.perf_counter() - began) / self.calls


class NewProcess(Clock):
    """`work` is Python source that sets `result`. It is timed in a new interpreter, after `setup`.

    `environment()` gives more variables for each run.
    """

    def __init__(self, work, setup="", environment=dict):
        super().__init__(work)
        self.setup, self.environment = setup, environment

    def measure(self):
        timed = ["import time", "began = time.perf_counter()", self.work, "seconds = time.perf_counter() - began"]
        lines = [self.setup, *timed, "print((result.tolist(), seconds))"]
        environment = os.environ | self.environment()
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its .pyc files.
        source = "\n".join(map(textwrap.dedent, lines))
        done = subprocess.run([sys.executable, "-c", source], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return ast.literal_eval(done.stdout.splitlines()[-1])
