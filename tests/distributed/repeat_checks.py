"""Calls that MPI ranks make again and again, by plans or by recordings. rank_checks.py runs these."""

import contextlib
import operator
import weakref

import numpy as np
import pytest
from grid_checks import cross
from team_checks import same

import pydpl as dpl
from pydpl import views
from pydpl.distributed import calls


def sent(trace, comm):
    return comm.allreduce(sum(each.nbytes for each in trace.transfers if each.source.startswith("rank")))


class Spy:
    """A communicator that shows each call of some methods to `look` first."""

    def __init__(self, comm, methods, look):
        self._comm, self._methods, self._look = comm, methods, look

    def __getattr__(self, name):
        found = getattr(self._comm, name)
        return (lambda *given: (self._look(*given), found(*given))[1]) if name in self._methods else found


@contextlib.contextmanager
def messages(comm, methods):
    """Yield a list that grows by one for each use of these methods of the team's communicator."""
    from pydpl.distributed import mpi

    uses, transport = [], mpi.transport_of(comm)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(transport, "_comm", Spy(transport._comm, methods, lambda *_: uses.append(None)))
        yield uses


@contextlib.contextmanager
def planned():
    """Fail if a call takes the general way."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(calls, "run", lambda *_: pytest.fail("The call has no plan."))
        yield


def scaled(team, x, factor, out=None):
    def times(v):
        if v == -1:
            raise ValueError("minus one")
        return v * factor

    return dpl.transform(team, x, times, out=out)


def check_plans_see_new_arrays_and_numbers(team, comm):
    for sizes in (None, [0] * (comm.size - 1) + [30]):
        for turn in range(3):
            a = np.arange(30) + turn
            x, y = (dpl.asarray(each, team, sizes=sizes) for each in (a, 0 * a))
            with planned() if turn else contextlib.nullcontext():
                new = scaled(team, x, 2 + turn)
                assert scaled(team, x, 3 + turn, out=y) is y and scaled(team, x, -5 - turn, out=x) is x
                totals = dpl.reduce(team, new, init=7), dpl.reduce(team, y[::-2])
            same((new, y, x), ((2 + turn) * a, (3 + turn) * a, (-5 - turn) * a))
            assert totals == (7 + (2 + turn) * a.sum(), (3 + turn) * a[::-2].sum()) and new.sizes == x.sizes
            assert dpl.reduce(team, y, init=turn) == turn + (3 + turn) * a.sum()
    segments = [weakref.ref(each.segments[0]) for each in (x, y, new)]
    del x, y, new
    assert not any(each() is not None for each in segments)


def check_plans_keep_every_check(team, comm):
    own, is_culprit = np.arange(11), comm.rank == comm.size - 1
    x, y, shorter = dpl.from_segments([own[:10]], team), dpl.zeros(10 * comm.size, int, team), dpl.zeros(9, int, team)
    for source, out in 2 * [(x, y), (shorter, shorter)]:
        scaled(team, source, 0, out)
    y.segments[0].flags.writeable = not is_culprit
    with pytest.raises(ValueError, match="read-only"):
        scaled(team, x, 2, y)
    y.segments[0].flags.writeable = True
    if comm.size > 1:
        with planned(), pytest.raises(ValueError, match="disagree"):
            scaled(team, shorter, 2, shorter) if is_culprit else scaled(team, x, 2, y)
    assert not np.asarray(y).any()
    own[3] = -1 if is_culprit else 3
    with planned(), pytest.raises(ValueError, match="minus one"):
        scaled(team, x, 2, y)
    own[3] = 3
    if is_culprit:
        team._plans.clear()
    scaled(team, x, 2, y)
    same(y, np.tile(2 * np.arange(10), comm.size))
    scaled(team, x, 2, dpl.from_segments([own[1:]], team))
    same(own, [0, *range(0, 20, 2)])


def check_a_recorded_map_takes_no_message(team, comm):
    x, counts = dpl.asarray(np.arange(30.0), team), []
    step = dpl.record(team, lambda p: dpl.transform(p, x, operator.neg, out=x))
    step()
    for times in (1, 50):
        with messages(comm, ["Iallgather", "Iallgatherv", "Iallreduce", "Isend", "Irecv"]) as uses:
            step(times)
        counts.append(len(uses))
    assert counts == [2, 2]  # The ranks meet as a run starts and as it ends.
    same(x, np.arange(30.0))


def check_solvers_send_at_most_twice_their_halos(team, comm):
    side, steps = 60, 5
    halo = 2 * (comm.size - 1) * side * 8
    u, v, x, r, d, q = (dpl.asarray(np.ones((side, side)), team) for _ in range(6))

    def heat(p):
        dpl.transform(p, views.stencil(u, 1, boundary="edge"), cross, out=v)
        dpl.copy(p, v, out=u)

    def conjugate_gradients(p):
        dpl.transform(p, views.stencil(d, 1, boundary="edge"), cross, out=q)
        rr, dq = (dpl.transform_reduce(p, pair, operator.mul) for pair in ((r, r), (d, q)))
        dpl.transform(p, (x, d), lambda x, d: x + rr / dq * d, out=x)
        dpl.transform(p, (r, q), lambda r, q: r - rr / dq * q, out=r)
        new = dpl.transform_reduce(p, (r, r), operator.mul)
        dpl.transform(p, (r, d), lambda r, d: r + new / rr * d, out=d)

    for body in (heat, conjugate_gradients):
        with dpl.trace() as trace:
            body(team)
            dpl.record(team, body)(steps - 1)
        assert steps * halo <= sent(trace, comm) <= 2 * steps * halo


REPEAT_CHECKS = {
    name.removeprefix("check_"): each for name, each in list(globals().items()) if name.startswith("check_")
}
