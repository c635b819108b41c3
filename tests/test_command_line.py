"""`pydpl info`."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import pydpl as dpl
from pydpl.command_line import info, main, probes


@pytest.fixture(autouse=True)
def _small_probes(monkeypatch):
    monkeypatch.setattr(probes, "PROBE_BYTES", 1 << 16)


@pytest.fixture
def only_the_host(monkeypatch):
    monkeypatch.setattr(info, "survey", lambda: ([dpl.par.device], {"sycl": "It is not installed."}))


def matrix_in(output):
    header, *rows = (re.split(r"\s{3,}(?=[a-z])", line.strip()) for line in output.split("arrived\n")[1].splitlines())
    return {(row[0], column): cell.split() for row in rows for column, cell in zip(header, row[1:], strict=True)}


def test_every_device_and_every_pair_of_places_is_shown(device, capsys):
    assert main(["info"]) == 0

    output, name = capsys.readouterr().out, device.device.id
    assert all(each.id in output and each.name in output for each in dpl.devices())
    matrix = matrix_in(output)
    assert all(cell[2:] == ["GB/s", "ok"] for cell in matrix.values())
    routes = [matrix[pair][0] for pair in [("host", "host"), ("host", name), (name, "host"), (name, name)]]
    assert routes == ["direct", "copy", "copy", "direct"]


def test_a_second_sycl_context_is_reached_through_the_host(sycl):
    outcome = probes.probe(*probes.places_on(sycl.device).values())

    assert (outcome.route, outcome.fault) == ("host", None)
    assert outcome.bytes_per_second > 0


def test_probes_fit_in_the_memory_limit(device, monkeypatch):
    monkeypatch.setattr(probes, "PROBE_BYTES", 1 << 40)
    monkeypatch.setenv("PYDPL_MEMORY_LIMIT", str(32 << 20))

    assert probes.probe(dpl.par, device).fault is None


def test_a_missing_back_end_is_explained_and_is_no_failure(only_the_host, capsys):
    assert main(["info"]) == 0
    assert re.search(r"Missing back ends\n\s+sycl\s+It is not installed", capsys.readouterr().out)


@pytest.mark.parametrize(("step", "word"), [("inclusive_scan", "scan"), ("copy", "copy")])
def test_a_result_that_does_not_arrive_is_a_failure(only_the_host, monkeypatch, capsys, step, word):
    monkeypatch.setattr(probes, step, lambda policy, x, out: out)

    assert main(["info"]) == 1
    assert f"host -> host: the {word} gave a wrong result" in capsys.readouterr().out


def test_a_driver_error_is_reported_for_its_pair(only_the_host, monkeypatch, capsys):
    def fail(policy, x, out):
        raise dpl.DeviceError("The device is lost.")

    monkeypatch.setattr(probes, "inclusive_scan", fail)

    assert main(["info"]) == 1
    assert "host -> host: The device is lost." in capsys.readouterr().out


def test_a_bad_setting_is_named(only_the_host, monkeypatch, capsys):
    monkeypatch.setenv("PYDPL_NUM_THREADS", "many")

    assert main(["info"]) == 1
    assert "PYDPL_NUM_THREADS" in capsys.readouterr().err


@pytest.mark.parametrize("arguments", [[], ["unknown"]])
def test_the_module_without_a_known_command_prints_its_usage(arguments):
    command = [sys.executable, "-m", "pydpl", *arguments]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)

    assert done.returncode == 2
    assert done.stderr.startswith("usage: pydpl")
