"""A serial back end with only `for_each`, `reduce` and `scan`. Every algorithm must work on it."""

from pydpl.policies.backends.host.queue import host_queue
from pydpl.policies.execution.queue import Queue
from pydpl.policies.memory.place import HOST

_ONE_THREAD = host_queue("unseq", None)


class MinimalQueue(Queue):
    place = HOST
    replacements = None

    def for_each(self, job):
        _ONE_THREAD.for_each(_of_primitive("for_each", job))

    def reduce(self, job):
        return _ONE_THREAD.reduce(_of_primitive("reduce", job))

    def scan(self, job):
        return _ONE_THREAD.scan(_of_primitive("scan", job))

    def build(self, info, kind):
        raise AssertionError(f"The minimal back end was asked to build a {info.primitive} kernel.")


class FineGrainedQueue(MinimalQueue):
    """Divides work as a GPU does, so that those paths run without one."""

    grain = 16
    parallel_items = 1 << 17
    worth_a_launch = 1 << 23


def _of_primitive(name, job):
    assert job.info.primitive == name, f"The minimal back end was asked for {job.info.primitive}."
    return job
