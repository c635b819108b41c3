"""Runs programs, alone or on MPI ranks. One that hangs fails by its timeout."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import pydpl as dpl

SECONDS = 240


def run(*command):
    """Return what it prints. The checkout and this folder are put on the path, so that nothing need be installed."""
    folders = [str(Path(dpl.__file__).parents[1]), str(Path(__file__).parent), os.environ.get("PYTHONPATH")]
    path = os.pathsep.join(filter(None, folders))
    environment = {**os.environ, "PYTHONPATH": path}
    environment.pop("PYDPL_NUM_THREADS", None)
    # Open MPI otherwise refuses more ranks than cores.
    environment["OMPI_MCA_rmaps_base_oversubscribe"] = "1"
    environment["PRTE_MCA_rmaps_default_mapping_policy"] = ":oversubscribe"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, text=True, start_new_session=True, **pipes) as process:
        try:
            printed, errors = process.communicate(timeout=SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGTERM)
            pytest.fail(f"hung, after printing {process.communicate(timeout=20)}")
    assert process.returncode == 0, printed + errors
    return printed


def run_on_ranks(config, ranks, *script):
    """Run a script on some ranks of this machine, and return what they print."""
    if "mpi" in config.getoption("--without"):
        pytest.skip("--without mpi")
    name = os.environ.get("MPIEXEC", "mpiexec")
    launcher = shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name)
    assert launcher, f'There is no {name}. Run: pip install ".[mpi]" mpich; or pass --without mpi.'
    return run(launcher, "-n", str(ranks), sys.executable, *script)
