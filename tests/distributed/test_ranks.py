"""Real MPI ranks. A launch runs many checks, and one that hangs fails by its timeout."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from rank_checks import RANK_CHECKS
from team_checks import CHECKS, ON_DEVICES

import pydpl as dpl

HERE = Path(__file__).parent
EXAMPLE = HERE.parents[1] / "examples" / "distributed_scan.py"
LARGE = "a_message_past_2_gib"
SECONDS = 240


def run(*command):
    """Return what it prints. The checkout is put on the path, so that nothing need be installed."""
    path = os.pathsep.join(filter(None, [str(Path(dpl.__file__).parents[1]), os.environ.get("PYTHONPATH")]))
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


@pytest.fixture
def mpiexec(request):
    """A function that runs a script on some ranks of this machine, and returns what they print."""
    if "mpi" in request.config.getoption("--without"):
        pytest.skip("--without mpi")
    launcher = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
    assert launcher, 'There is no mpiexec. Run: pip install ".[mpi]" mpich; or pass --without mpi.'
    return lambda ranks, *script: run(launcher, "-n", str(ranks), sys.executable, *script)


def expect_to_pass(mpiexec, ranks, device, names):
    printed = mpiexec(ranks, HERE / "rank_checks.py", device, *names)
    assert [line for line in printed.splitlines() if line in names] == names


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_ranks_on_the_host(mpiexec, ranks):
    expect_to_pass(mpiexec, ranks, "host", [name for name in (*RANK_CHECKS, *CHECKS) if name != LARGE])


def test_a_message_past_2_gib(mpiexec):
    expect_to_pass(mpiexec, 2, "host", [LARGE])


def test_two_ranks_on_one_sycl_device(mpiexec, sycl):
    expect_to_pass(mpiexec, 2, "opencl:cpu", ["traffic", *ON_DEVICES[:2], "sort_orders"])


def test_two_ranks_on_one_gpu(mpiexec, cuda):
    names = ["traffic", "an_error_in_one_segment_is_raised_everywhere", "overlapping_writes", *ON_DEVICES]
    expect_to_pass(mpiexec, 2, cuda.device.id, names)


def test_the_example_in_one_process():
    assert "agrees with NumPy" in run(sys.executable, EXAMPLE, "--devices", "host", "host", "--size", "1000")


def test_the_example_under_mpi(mpiexec):
    assert mpiexec(3, EXAMPLE, "--mpi", "--devices", "host", "--size", "1000").count("agrees with NumPy") == 1
