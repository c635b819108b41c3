"""Solvers on MPI ranks, against the same programs written by hand with mpi4py and Numba.

Run under mpiexec as a module, this file is what each rank times. It prints a line of JSON.
"""

import functools
import json
import operator
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import pydpl as dpl
from pydpl import views

from ..clocks import SelfTimed

_STEPS, _TRIES, _TRIES_OF_A_SORT = 20, 4, 3


def _best(comm, work, steps=_STEPS, tries=_TRIES, prepare=lambda: None):
    """Return the least time for a step on the slowest rank. The first try compiles."""
    seconds = []
    for _ in range(tries):
        prepare()
        comm.Barrier()
        began = time.perf_counter()
        work()
        seconds.append(max(comm.allgather(time.perf_counter() - began)) / steps)
    return min(seconds)


def _with_halos(rows):
    return np.pad(rows, 1)


def _swap_halos(comm, block):
    from mpi4py import MPI

    above, below = (each if 0 <= each < comm.size else MPI.PROC_NULL for each in (comm.rank - 1, comm.rank + 1))
    comm.Sendrecv(block[1], above, recvbuf=block[-1], source=below)
    comm.Sendrecv(block[-2], below, recvbuf=block[0], source=above)


def _diffused(w):
    return w[0, 0] + 0.2 * (w[-1, 0] + w[1, 0] + w[0, -1] + w[0, 1] - 4 * w[0, 0])


def _laplacian(w):
    return 4 * w[0, 0] - w[-1, 0] - w[1, 0] - w[0, -1] - w[0, 1]


def _random_grid(team, comm, side):
    return dpl.from_segments([np.random.default_rng(comm.rank).random((side // comm.size, side))], team)


def heat(team, comm, side=4096):
    import numba

    @numba.njit
    def diffuse(u, v):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                v[i, j] = u[i, j] + 0.2 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j])

    u, v = _random_grid(team, comm, side), dpl.zeros((side, side), float, team)
    blocks = [_with_halos(each.segments[0]) for each in (u, v)]

    def two_steps(p):
        dpl.transform(p, views.stencil(u, 1, boundary=0.0), _diffused, out=v)
        dpl.transform(p, views.stencil(v, 1, boundary=0.0), _diffused, out=u)

    def by_hand():
        for _ in range(_STEPS):
            _swap_halos(comm, blocks[0])
            diffuse(*blocks)
            blocks.reverse()

    seconds = _best(comm, functools.partial(dpl.record(team, two_steps), _STEPS // 2)), _best(comm, by_hand)
    assert np.allclose(u.segments[0], blocks[0][1:-1, 1:-1])
    return seconds


def _gradients_by_hand(comm, right_side):
    import numba

    @numba.njit(fastmath={"reassoc"})
    def multiply(d, q):
        dq = 0.0
        for i in range(q.shape[0]):
            for j in range(q.shape[1]):
                q[i, j] = 4 * d[i + 1, j + 1] - d[i, j + 1] - d[i + 2, j + 1] - d[i + 1, j] - d[i + 1, j + 2]
                dq += d[i + 1, j + 1] * q[i, j]
        return dq

    @numba.njit(fastmath={"reassoc"})
    def advance(x, r, d, q, length):
        rr = 0.0
        for i in range(q.shape[0]):
            for j in range(q.shape[1]):
                x[i, j] += length * d[i + 1, j + 1]
                r[i, j] -= length * q[i, j]
                rr += r[i, j] * r[i, j]
        return rr

    @numba.njit
    def turn(r, d, share):
        for i in range(r.shape[0]):
            for j in range(r.shape[1]):
                d[i + 1, j + 1] = r[i, j] + share * d[i + 1, j + 1]

    def total(own):
        comm.Allreduce(np.array(own), found := np.empty(()))
        return float(found)

    x, r, d, q = np.zeros_like(right_side), right_side.copy(), _with_halos(right_side), np.empty_like(right_side)

    def iterate():
        rr = total((r * r).sum())
        for _ in range(_STEPS):
            _swap_halos(comm, d)
            before, rr = rr, total(advance(x, r, d, q, rr / total(multiply(d, q))))
            turn(r, d, rr / before)

    return x, iterate


def conjugate_gradients(team, comm, side=2048):
    r = _random_grid(team, comm, side)
    x, d, q = dpl.zeros(r.shape, float, team), dpl.copy(team, r), dpl.empty(r.shape, float, team)
    expected, by_hand = _gradients_by_hand(comm, r.segments[0])

    def iteration(p):
        dpl.transform(p, views.stencil(d, 1, boundary=0.0), _laplacian, out=q)
        rr = dpl.transform_reduce(p, r, lambda v: v * v)
        dq = dpl.transform_reduce(p, (d, q), operator.mul)
        dpl.transform(p, (x, r, d, q), lambda x, r, d, q: (x + rr / dq * d, r - rr / dq * q), out=(x, r))
        new = dpl.transform_reduce(p, r, lambda v: v * v)
        dpl.transform(p, (r, d), lambda r, d: r + new / rr * d, out=d)

    seconds = _best(comm, functools.partial(dpl.record(team, iteration), _STEPS)), _best(comm, by_hand)
    assert np.allclose(x.segments[0], expected)
    return seconds


def _sort(distinct, team, comm, size=2**28):
    """The peer is one rank's sort of all the keys."""
    from mpi4py import MPI

    def random_keys(count):
        return np.random.default_rng(comm.rank).integers(distinct, size=count, dtype=np.int32)

    def best(ranks, policy, x, own):
        unsort = functools.partial(np.copyto, own, own.copy())
        seconds = _best(ranks, lambda: dpl.sort(policy, x), steps=1, tries=_TRIES_OF_A_SORT, prepare=unsort)
        assert dpl.is_sorted(policy, x)
        return seconds

    share = random_keys(size // comm.size)
    ours = best(comm, team, dpl.from_segments([share], team), share)
    return ours, None if comm.rank else best(MPI.COMM_SELF, team.policies[0], x := random_keys(size), x)


def _small(call, is_recorded, team, comm, count=200):
    """The peer is the local call and a bare `Allreduce`."""
    x, one, total = dpl.zeros(1000, float, team), np.ones(1), np.empty(1)
    own, step = x.segments[0], dpl.record(team, lambda p: call(p, x))
    ours = functools.partial(step, count) if is_recorded else lambda: [call(team, x) for _ in range(count)]
    return _best(comm, ours, count), _best(
        comm, lambda: [(call(dpl.par, own), comm.Allreduce(one, total)) for _ in range(count)], count
    )


def _small_map(p, x):
    return dpl.transform(p, x, lambda v: v + 1, out=x)


PROGRAMS = {
    "heat": heat,
    "conjugate_gradients": conjugate_gradients,
    "sort_of_random_keys": functools.partial(_sort, 2**31),
    "sort_of_equal_keys": functools.partial(_sort, 1),
    **{
        f"{'recorded_' * is_recorded}small_{name}": functools.partial(_small, call, is_recorded)
        for name, call in (("map", _small_map), ("reduce", dpl.reduce))
        for is_recorded in (False, True)
    },
}


def _launch(ranks, program):
    launcher = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
    if launcher is None or len(os.sched_getaffinity(0)) < ranks:
        pytest.skip(f"this needs mpiexec and {ranks} cores")
    command = [launcher, "-n", str(ranks), sys.executable, "-m", __name__, program]
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2], timeout=240))[program]


@pytest.mark.parametrize("ranks", [2, 4, 8, 16])
@pytest.mark.parametrize("program", ["heat", "conjugate_gradients"])
def test_a_solver_on_ranks(compare, program, ranks):
    """Each launch checks its result against the peer's."""
    ours, theirs = _launch(ranks, program)
    compare(SelfTimed(lambda: ours), {"mpi4py and Numba": SelfTimed(lambda: theirs)}, floor=0.9, rounds=1)


@pytest.mark.parametrize("keys", ["random", "equal"])
def test_a_sort_on_sixteen_ranks(compare, keys):
    ours, theirs = _launch(16, f"sort_of_{keys}_keys")
    compare(SelfTimed(lambda: ours), {"one rank": SelfTimed(lambda: theirs)}, floor=6, rounds=1)


@pytest.mark.parametrize("program", [name for name in PROGRAMS if "small" in name])
def test_a_small_call_on_two_ranks(compare, program):
    ours, theirs = _launch(2, program)
    floor = 1 / 3 if "map" in program else 1 / 4
    compare(SelfTimed(lambda: ours), {"Allreduce and a local call": SelfTimed(lambda: theirs)}, floor=floor, rounds=1)


if __name__ == "__main__":
    from mpi4py import MPI

    policy = dpl.mpi_policy(local=dpl.par.with_threads(1))
    figures = {name: PROGRAMS[name](policy, MPI.COMM_WORLD) for name in sys.argv[1:]}
    if MPI.COMM_WORLD.rank == 0:
        print(json.dumps(figures))
