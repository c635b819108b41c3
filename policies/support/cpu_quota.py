"""The CPU time that Linux's control groups allow this process. A container's limit is there, not in its affinity."""

import functools
import os
import sys
from collections.abc import Iterator

_PROCESS = "/proc/self"


def _text_of(directory: str, name: str) -> str:
    try:
        with open(os.path.join(directory, name), errors="surrogateescape") as file:
            return file.read()
    except OSError:
        return ""


def _groups() -> Iterator[str]:
    """Yield the directories of this process's groups and of those above them, whose quotas bind it too."""
    memberships = (line.split(":", 2) for line in _text_of(_PROCESS, "cgroup").splitlines())
    # Version 2 has one hierarchy, which names no controller.
    paths = {name: fields[2] for fields in memberships if len(fields) == 3 for name in fields[1].split(",")}
    for line in _text_of(_PROCESS, "mountinfo").splitlines():
        mount, _, system = line.partition(" - ")
        if system.startswith("cgroup2 "):
            path = paths.get("")
        elif system.startswith("cgroup ") and "cpu" in system.split()[-1].split(","):
            path = paths.get("cpu")
        else:
            continue
        # A container is often shown only its own part of the hierarchy.
        root, mount_point = mount.split()[3:5]
        if path is not None and ".." not in (steps := os.path.relpath(path, root).split("/")):
            yield from (os.path.join(mount_point, *steps[:depth]) for depth in range(len(steps) + 1))


def _cores_of(group: str) -> int:
    text = _text_of(group, "cpu.max") or f"{_text_of(group, 'cpu.cfs_quota_us')} {_text_of(group, 'cpu.cfs_period_us')}"
    try:
        quota, period = map(int, text.split())
    except ValueError:  # There is no such file, or it says "max".
        return sys.maxsize
    return -(-quota // period) if quota > 0 and period > 0 else sys.maxsize


@functools.cache
def cores_in_quota() -> int:
    """Return how many cores the quota keeps busy, rounded up, or `sys.maxsize` if there is none."""
    return min(map(_cores_of, _groups()), default=sys.maxsize)
