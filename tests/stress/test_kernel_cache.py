"""The disk cache, as new processes see it."""

import errno
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import pydpl as dpl
from pydpl.policies.compiler import cache

PROGRAM = """
import json, sys
import numpy as np
import pydpl as dpl

def f(v):
    if v > 100:
        raise ValueError("too large")
    return v * FACTOR

exec(sys.argv[2])
policy = dpl.device_policy(sys.argv[1])
with dpl.trace() as trace:
    total = dpl.transform_reduce(policy, np.arange(10), f)
    try:
        dpl.transform_reduce(policy, np.arange(200), f)
    except ValueError as error:
        note = error.__notes__[0]
print(json.dumps({"total": int(total), "compiles": len(trace.compiles), "numba": "numba" in sys.modules, "note": note}))
"""


def start(folder, factor=2, blank_lines=0, device="host", prelude="", library=None):
    library = library or Path(dpl.__file__).parents[1]
    environment = {**os.environ, "PYDPL_CACHE_DIR": str(folder), "PYTHONPATH": str(library)}
    program = "\n" * blank_lines + PROGRAM.replace("FACTOR", str(factor))
    command = [sys.executable, "-P", "-c", program, device, prelude]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE)


def outcome(process):
    output, _ = process.communicate()
    assert process.returncode == 0
    return json.loads(output)


def entries(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def test_racing_processes_fill_the_cache_for_the_next(tmp_path):
    racers = [outcome(process) for process in [start(tmp_path) for _ in range(3)]]
    assert [racer["total"] for racer in racers] == [90] * 3
    assert any(racer["compiles"] for racer in racers)

    moved = outcome(start(tmp_path, blank_lines=10))
    assert (moved["total"], moved["compiles"], moved["numba"]) == (90, 0, False)
    assert "line 18" in moved["note"]

    assert outcome(start(tmp_path, factor=3))["total"] == 135


@pytest.mark.parametrize(
    "damage",
    [lambda data, _: data[: len(data) // 2], lambda data, _: data[:-9] + bytes(9), lambda _, other: other],
    ids=["truncated", "overwritten", "swapped"],
)
def test_a_damaged_entry_is_built_again(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("PYDPL_CACHE_DIR", str(tmp_path))
    for key in "ab":
        cache.cached((key,), lambda key=key: key * 100)
    first, second = entries(tmp_path)
    contents = first.read_bytes(), second.read_bytes()
    first.write_bytes(damage(*contents))
    second.write_bytes(damage(*contents[::-1]))

    assert cache.cached(("a",), lambda: "rebuilt") == "rebuilt"
    assert cache.cached(("a",), lambda: "rebuilt twice") == "rebuilt"


def test_every_kind_of_entry_may_be_damaged(backend, tmp_path):
    assert outcome(start(tmp_path, device=backend.device.id))["total"] == 90
    for number, entry in enumerate(entries(tmp_path)):
        data = entry.read_bytes()
        middle = len(data) // 2
        entry.write_bytes(
            [b"", data[:middle], data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]][number % 3]
        )
    rebuilt, warm = (outcome(start(tmp_path, device=backend.device.id)) for _ in range(2))
    assert (rebuilt["total"], warm["total"], warm["compiles"]) == (90, 90, 0)
    assert rebuilt["compiles"]


OTHER_PROCESSOR = """
from pydpl.policies.backends.host import jit
jit._processor = lambda: ["another"]
jit._ask_for_target = lambda ask=jit._ask_for_target: (ask()[0], "generic", "")
"""
OTHER_COMPILER = """
from pydpl.policies.backends.cuda import driver
driver.compiler_version = lambda major=driver.compiler_version()[0]: (major, 99)
"""


def assert_nothing_is_shared(folder, device="host", **difference):
    other, own = outcome(start(folder, device=device, **difference)), outcome(start(folder, device=device))
    assert other["total"] == own["total"] == 90
    assert other["compiles"] == own["compiles"] > 0


def test_kernels_for_another_processor_are_not_used(tmp_path):
    assert_nothing_is_shared(tmp_path, prelude=OTHER_PROCESSOR)


def test_kernels_from_another_cuda_compiler_are_not_used(cuda, tmp_path):
    assert_nothing_is_shared(tmp_path, cuda.device.id, prelude=OTHER_COMPILER)


def test_kernels_of_another_version_are_not_used(tmp_path):
    other = shutil.copytree(Path(dpl.__file__).parent, tmp_path / "other" / "pydpl")
    with (other / "policies" / "jobs.py").open("a") as source:
        source.write("# Another version.\n")
    assert_nothing_is_shared(tmp_path / "cache", library=other.parent)


def test_a_copy_whose_version_cannot_be_told_caches_nothing(tmp_path):
    shutil.copytree(Path(dpl.__file__).parent, tmp_path / "other" / "pydpl")
    zipped = shutil.make_archive(tmp_path / "library", "zip", tmp_path / "other")
    assert outcome(start(tmp_path / "cache", library=zipped))["total"] == 90
    assert not entries(tmp_path / "cache")


def test_a_cache_that_cannot_be_made_only_costs_time(tmp_path):
    (tmp_path / "file").touch()
    assert outcome(start(tmp_path / "file" / "cache"))["total"] == 90


def test_a_full_disk_only_costs_time_and_is_left_with_no_pieces(tmp_path):
    no_room = "import resource; sys.dont_write_bytecode = True; resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))"
    assert outcome(start(tmp_path, prelude=no_room))["total"] == 90
    assert not entries(tmp_path)


def test_a_read_only_cache_is_still_read(tmp_path, monkeypatch):
    def refuse(**_):
        raise OSError(errno.EROFS, "Permissions would not stop root.")

    monkeypatch.setenv("PYDPL_CACHE_DIR", str(tmp_path))
    cache.cached(("old",), lambda: 1)
    monkeypatch.setattr(tempfile, "mkstemp", refuse)
    assert (cache.cached(("old",), lambda: 2), cache.cached(("new",), lambda: 3)) == (1, 3)
    assert len(entries(tmp_path)) == 1


def test_the_cache_is_private_whatever_the_umask(tmp_path, monkeypatch):
    monkeypatch.setenv("PYDPL_CACHE_DIR", str(tmp_path / "cache"))
    usual = os.umask(0)
    try:
        cache.cached(("key",), lambda: "stored")
    finally:
        os.umask(usual)
    assert [path.stat().st_mode & 0o777 for path in sorted(tmp_path.rglob("*"))] == [0o700, 0o700, 0o600]


@pytest.mark.parametrize("exposed", [lambda entry: entry, lambda entry: entry.parent], ids=["entry", "folder"])
def test_what_others_can_write_is_not_trusted(tmp_path, monkeypatch, exposed):
    monkeypatch.setenv("PYDPL_CACHE_DIR", str(tmp_path))
    cache.cached(("key",), lambda: "stored")
    exposed(entries(tmp_path)[0]).chmod(0o777)
    assert cache.cached(("key",), lambda: "built") == "built"


def test_a_folder_that_another_user_has_prepared_is_not_trusted(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("PYDPL_CACHE_DIR", str(tmp_path))
    cache.cached(("key",), lambda: "stored")
    user = os.getuid() + 1
    entries(tmp_path)[0].parent.rename(tmp_path / f"kernels-{user}")
    monkeypatch.setattr(os, "getuid", lambda: user)
    assert [cache.cached(("key",), lambda: "built") for _ in range(2)] == ["built"] * 2
    assert caplog.text.count("others can write there") == 1


def test_the_cache_stays_near_its_cap(tmp_path, monkeypatch):
    monkeypatch.setenv("PYDPL_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "MOST_BYTES", 10_000)
    monkeypatch.setattr(cache, "_WRITES_BETWEEN_TRIMS", 4)
    for number in range(300):
        cache.cached((number,), lambda: bytes(1000))
    assert 5_000 < sum(entry.stat().st_size for entry in entries(tmp_path)) < 100_000


def test_trimming_keeps_what_was_used_last(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 250)
    for age in range(4):
        (tmp_path / str(age)).write_bytes(bytes(100))
        os.utime(tmp_path / str(age), (1000 - age, 1000 - age))
    cache.trim(tmp_path)
    assert [entry.name for entry in entries(tmp_path)] == ["0", "1"]
