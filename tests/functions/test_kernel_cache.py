"""The disk cache, as new processes see it."""

import json
import os
import subprocess
import sys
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

with dpl.trace() as trace:
    total = dpl.transform_reduce(dpl.par, np.arange(10), f)
    try:
        dpl.transform_reduce(dpl.par, np.arange(200), f)
    except ValueError as error:
        note = error.__notes__[0]
print(json.dumps({"total": int(total), "compiles": len(trace.compiles), "numba": "numba" in sys.modules, "note": note}))
"""


def start(folder, factor=2, blank_lines=0):
    environment = {**os.environ, "PYDPL_CACHE_DIR": str(folder), "PYTHONPATH": str(Path(dpl.__file__).parents[1])}
    program = "\n" * blank_lines + PROGRAM.replace("FACTOR", str(factor))
    return subprocess.Popen([sys.executable, "-c", program], env=environment, stdout=subprocess.PIPE)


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


def test_a_cache_that_cannot_be_written_only_costs_time(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    assert outcome(start(tmp_path / "file" / "cache"))["total"] == 90

    monkeypatch.setenv("PYDPL_CACHE_DIR", str(tmp_path / "cache"))
    cache.cached(("old",), lambda: 1)
    (entry,) = entries(tmp_path / "cache")
    entry.parent.chmod(0o500)
    assert (cache.cached(("old",), lambda: 2), cache.cached(("new",), lambda: 3)) == (1, 3)
    entry.parent.chmod(0o700)


def test_a_folder_that_others_can_write_is_not_trusted(tmp_path, monkeypatch):
    monkeypatch.setenv("PYDPL_CACHE_DIR", str(tmp_path))
    cache.cached(("key",), lambda: "stored")
    entries(tmp_path)[0].parent.chmod(0o777)
    assert cache.cached(("key",), lambda: "built") == "built"


def test_trimming_keeps_what_was_used_last(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 250)
    for age in range(4):
        (tmp_path / str(age)).write_bytes(bytes(100))
        os.utime(tmp_path / str(age), (1000 - age, 1000 - age))
    cache.trim(tmp_path)
    assert [entry.name for entry in entries(tmp_path)] == ["0", "1"]
