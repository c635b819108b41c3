"""`par` follows a container's CPU quota. The files are laid out as Linux's cgroup documentation has them."""

import functools
import os

import pytest

from pydpl.policies.support import cpu_quota, settings

CORES = 64
V1, V2 = "cgroup cgroup rw,cpu,cpuacct", "cgroup2 cgroup2 rw,nsdelegate"
OLD_GROUPS = "3:cpuset:/other\n2:cpu,cpuacct:/docker/a\n0::/"


@pytest.mark.parametrize(
    ("groups", "root", "system", "files", "expected"),
    [
        ("0::/", "/", V2, {"cpu.max": "400000 100000"}, 4),
        ("0::/", "/", V2, {"cpu.max": "250000 100000"}, 3),
        ("0::/", "/", V2, {"cpu.max": "1000 100000"}, 1),
        ("0::/", "/", V2, {"cpu.max": "max 100000"}, CORES),
        ("0::/", "/", V2, {"cpu.max": "9900000 100000"}, CORES),
        ("0::/pod/a", "/", V2, {"pod/cpu.max": "200000 100000", "pod/a/cpu.max": "800000 100000"}, 2),
        ("0::/elsewhere", "/pod", V2, {"cpu.max": "200000 100000"}, CORES),
        (OLD_GROUPS, "/docker/a", V1, {"cpu.cfs_quota_us": "150000", "cpu.cfs_period_us": "50000"}, 3),
        (OLD_GROUPS, "/", V1, {"docker/a/cpu.cfs_quota_us": "500", "docker/a/cpu.cfs_period_us": "100"}, 5),
        (OLD_GROUPS, "/docker/a", V1, {"cpu.cfs_quota_us": "-1", "cpu.cfs_period_us": "100000"}, CORES),
        ("", "/", V2, {}, CORES),
    ],
)
def test_the_thread_count_follows_the_quota(tmp_path, monkeypatch, groups, root, system, files, expected):
    mounts = f"20 1 0:5 / /proc rw - proc proc rw\n30 20 0:6 {root} {tmp_path} rw shared:4 - {system}"
    for name, text in (files | {"cgroup": groups, "mountinfo": mounts}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(cpu_quota, "_PROCESS", str(tmp_path))
    monkeypatch.setattr(settings, "cores_in_quota", functools.cache(cpu_quota.cores_in_quota.__wrapped__))
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(CORES))
    monkeypatch.delenv("PYDPL_NUM_THREADS", raising=False)

    assert settings.thread_count() == expected
    monkeypatch.setenv("PYDPL_NUM_THREADS", "7")
    assert settings.thread_count() == 7
