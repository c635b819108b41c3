"""What distributing a scan gains and costs. Run as a script, this file is what each rank times."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import pydpl as dpl

from .clocks import SelfTimed, Wall
from .inputs import CPU_SIZE, DTYPES, small_numbers

pytestmark = pytest.mark.parametrize("dtype", DTYPES)
_SCANS_IN_A_LAUNCH = 10


def _time_a_rank(dtype):
    """Print the best time of the slowest rank."""
    from mpi4py import MPI

    comm, team = MPI.COMM_WORLD, dpl.mpi_policy(local=dpl.par.with_threads(1))
    whole = small_numbers(np, CPU_SIZE, dtype)
    x, out, seconds = dpl.asarray(whole, team), dpl.zeros(CPU_SIZE, dtype, team), []
    for _ in range(1 + _SCANS_IN_A_LAUNCH):
        comm.Barrier()
        began = time.perf_counter()
        dpl.inclusive_scan(team, x, out=out)
        seconds.append(comm.allreduce(time.perf_counter() - began, MPI.MAX))
    assert np.array_equal(np.asarray(out), np.cumsum(whole, dtype=dtype))
    if comm.rank == 0:
        print(min(seconds))


def _ranks(count, dtype):
    launcher = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
    if launcher is None or len(os.sched_getaffinity(0)) < 2:
        pytest.skip("MPI ranks need mpiexec and two cores")
    command = [launcher, "-n", str(count), sys.executable, "-m", __spec__.name, dtype]
    root = Path(__file__).parents[1]
    return SelfTimed(lambda: float(subprocess.check_output(command, cwd=root, timeout=120).split()[-1]))


def test_scan_on_two_ranks(compare, dtype):
    """Each launch checks its own result against NumPy's."""
    compare(_ranks(2, dtype), {"one rank": _ranks(1, dtype)}, floor=1.3, rounds=2)


def test_scan_of_aligned_segments(compare, dtype):
    cores = len(os.sched_getaffinity(0))
    team = dpl.distributed_policy([dpl.par.with_threads(max(1, cores // 2))] * 2)
    whole = small_numbers(np, CPU_SIZE, dtype)
    x, out, expected = dpl.asarray(whole, team), dpl.zeros(CPU_SIZE, dtype, team), np.zeros_like(whole)

    ours = Wall(lambda: dpl.inclusive_scan(team, x, out=out))
    compare(ours, {"plain scan": Wall(lambda: dpl.inclusive_scan(dpl.par, whole, out=expected))}, floor=1 / 1.7)

    assert np.array_equal(np.asarray(out), expected)


if __name__ == "__main__":
    _time_a_rank(sys.argv[1])
