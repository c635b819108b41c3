"""Measures the memory that a call works in."""

import re
from pathlib import Path
from unittest import mock

from pydpl.policies.memory.pool import Pool


def _status_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[1])


def resident_growth(work):
    """Return by how many bytes the process's resident memory peaks above its start while `work` runs."""
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = _status_bytes("VmRSS")
    work()
    return max(0, _status_bytes("VmHWM") - before)


def pool_peak(policy, work):
    """Return the most device and pinned bytes that pydpl holds in a policy's place while `work` runs.

    Scratch memory that earlier calls left for reuse counts too.
    """
    pool, allocate = policy._queue.place.pool, Pool.allocate
    held = [sum(pool.used_bytes.values())]

    def watched(self, *arguments):
        allocation = allocate(self, *arguments)
        held.append(pool.used_bytes[False] + pool.used_bytes[True])
        return allocation

    with mock.patch.object(Pool, "allocate", watched):
        work()
    return max(held)
