"""A serial back end with only `for_each`, `reduce` and `scan`. Every algorithm must work on it."""

from pydpl.policies.backends.host.queue import host_queue
from pydpl.policies.backends.host.stream import HostStream
from pydpl.policies.execution.queue import Queue
from pydpl.policies.memory.place import HOST

_ONE_THREAD = host_queue("unseq", None)


class MinimalQueue(Queue):
    place = HOST
    replacements = None

    def __init__(self):
        self.stream, self.plans = HostStream(), {}

    def launch(self, steps, job):
        assert job.info.primitive in ("for_each", "reduce", "scan"), f"It was asked for {job.info.primitive}."
        return _ONE_THREAD.launch(steps, job)

    def build(self, info, kind, prologue):
        raise AssertionError(f"The minimal back end was asked to build a {info.primitive} kernel.")


class FineGrainedQueue(MinimalQueue):
    """Divides work as a GPU does, so that those paths run without one."""

    grain = 16
    parallel_items = 1 << 17
    worth_a_launch = 1 << 23
