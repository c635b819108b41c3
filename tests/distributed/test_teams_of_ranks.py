"""Real MPI ranks. A launch runs many checks.

This file comes after test_teams.py, which leaves its kernels on disk. Otherwise every rank would compile each of them.
"""

import functools
import sys
from pathlib import Path

import pytest
from effort import only_under_stress
from grid_checks import GRID_CHECKS
from launching import run, run_on_ranks
from rank_checks import RANK_CHECKS
from team_checks import FLAT_CHECKS, ON_DEVICES

HERE = Path(__file__).parent
EXAMPLE = HERE.parents[1] / "examples" / "distributed_scan.py"
LARGE = "a_message_past_2_gib"
FAULTS = ["faults_at_each_step", "ctrl_c_while_the_others_are_late", "the_duplicate_is_freed_with_the_communicator"]


@pytest.fixture
def mpiexec(pytestconfig):
    return functools.partial(run_on_ranks, pytestconfig)


def expect_to_pass(mpiexec, ranks, device, names):
    printed = mpiexec(ranks, HERE / "rank_checks.py", device, *names)
    assert [line for line in printed.splitlines() if line in names] == names


@pytest.mark.parametrize(
    ("group", "ranks"),
    [
        pytest.param(group, ranks, marks=() if ranks == usual else only_under_stress)
        for group, usual in (("ranks", 3), ("flat", 2), ("grids", 3))
        for ranks in (1, 2, 3)
    ],
)
def test_ranks_on_the_host(mpiexec, group, ranks):
    checks = {"ranks": RANK_CHECKS, "flat": FLAT_CHECKS, "grids": GRID_CHECKS}[group]
    expect_to_pass(mpiexec, ranks, "host", [name for name in checks if name not in (LARGE, *FAULTS)])


@pytest.mark.parametrize("ranks", [2, pytest.param(3, marks=only_under_stress)])
def test_faults_on_ranks(mpiexec, ranks):
    expect_to_pass(mpiexec, ranks, "host", FAULTS)


@only_under_stress
def test_a_message_past_2_gib(mpiexec):
    expect_to_pass(mpiexec, 2, "host", [LARGE])


def test_two_ranks_on_one_sycl_device(mpiexec, sycl):
    expect_to_pass(mpiexec, 2, "opencl:cpu", ["traffic", ON_DEVICES[0]])


def test_two_ranks_on_one_gpu(mpiexec, cuda):
    names = ["traffic", "an_error_in_one_segment_is_raised_everywhere", "overlapping_writes", *ON_DEVICES]
    expect_to_pass(mpiexec, 2, cuda.device.id, names)


def test_the_example_in_one_process():
    assert "agrees with NumPy" in run(sys.executable, EXAMPLE, "--devices", "host", "host", "--size", "1000")


def test_the_example_under_mpi(mpiexec):
    assert mpiexec(3, EXAMPLE, "--mpi", "--devices", "host", "--size", "1000").count("agrees with NumPy") == 1
