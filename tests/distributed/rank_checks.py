"""What each rank runs under mpiexec: `python rank_checks.py DEVICE NAME...`, with names of checks here or in
team_checks.py. Rank 0 prints the name of each that passed on all ranks."""

import os
import signal
import sys
import threading
import traceback
import tracemalloc
import types

import fault_checks
import numpy as np
import pytest
from grid_checks import GRID_CHECKS, cross
from repeat_checks import REPEAT_CHECKS, Spy, sent
from samples import is_odd, tens
from team_checks import FLAT_CHECKS, Cutter, same

import pydpl as dpl
from pydpl import views
from pydpl.distributed.transport import Move
from pydpl.policies.memory.buffer import Buffer
from pydpl.policies.memory.place import Place
from pydpl.policies.support.cpu_quota import cores_in_quota

CHECKS = FLAT_CHECKS | GRID_CHECKS


def check_own_segments(team, comm):
    own = np.full(comm.rank, comm.rank)
    x = dpl.from_segments([own], team)
    assert x.sizes == list(range(comm.size)) and len(x.segments) == 1 and x.segments[0] is own
    dpl.fill(team, x, 10 * comm.rank)
    same(own, [10 * comm.rank] * comm.rank)
    same(x, 10 * np.repeat(range(comm.size), range(comm.size)))
    assert dpl.reduce(dpl.mpi_policy(comm, dpl.seq), x) == sum(10 * rank * rank for rank in range(comm.size))


def check_traffic(team, comm):
    n, ranks = 3000, range(comm.size)
    x = dpl.asarray(np.arange(n), team)
    y = dpl.zeros(n, np.int64, team, sizes=[n - 100 * (comm.size - 1)] + [100] * (comm.size - 1))
    values = 8 * comm.size * (comm.size > 1)
    for call in (dpl.reduce, dpl.inclusive_scan):
        with dpl.trace() as trace:
            call(team, x)
        assert sent(trace, comm) == values
    with dpl.trace() as trace:
        dpl.inclusive_scan(team, x, out=y)
    changing = 8 * (np.repeat(ranks, x.sizes) != np.repeat(ranks, y.sizes)).sum()
    assert changing <= sent(trace, comm) <= changing + 2 * values


def check_no_rank_receives_the_whole_array(team, comm):
    n = 300_000
    x = dpl.asarray(np.random.default_rng(0).integers(50, size=n), team)
    for call in (
        lambda: dpl.copy_if(team, x, is_odd),
        lambda: dpl.run_length_encode(team, x),
        lambda: dpl.inclusive_scan_by_segment(team, x, x),
        lambda: dpl.histogram(team, x, 5),
        lambda: dpl.search(team, x, [1, 2, 3, 4, 5]),
        lambda: dpl.top_k(team, x, 5),
        lambda: dpl.window_reduce(team, x, 9),
        lambda: dpl.expand(team, x, 2),
    ):
        with dpl.trace() as trace:
            call()
        assert sent(trace, comm) < 4000
    dpl.sort(team, dpl.copy(team, x))
    tracemalloc.start()
    with dpl.trace() as trace:
        dpl.sort(team, x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sent(trace, comm) < 8 * n and peak < 2.5 * 8 * n / comm.size


def check_only_halos_and_bands_are_sent(team, comm):
    side, ranks = 60, comm.size
    u = dpl.asarray(np.ones((side, side)), team)
    for boundary, cuts in (("wrap", ranks * (ranks > 1)), ("edge", ranks - 1), (None, ranks - 1)):
        with dpl.trace() as trace:
            dpl.transform(team, views.stencil(u, 1, boundary=boundary), cross)
        assert sent(trace, comm) == 2 * cuts * side * 8
    columns = (np.arange(side * side)[:, None] + [-side, 0, side]).clip(0, side * side - 1).ravel()
    x, columns, offsets = u.ravel(), dpl.asarray(columns, team), dpl.asarray(range(0, len(columns) + 1, 3), team)
    with dpl.trace() as trace:
        products = dpl.segmented_reduce(team, views.permute(x, columns), offsets)
    halo = 2 * (ranks - 1) * side * 8
    assert halo <= sent(trace, comm) <= 2 * halo
    same(products, np.full(side * side, 3.0))


def check_ranks_out_of_step_do_not_mix_arrays(team, comm):
    x, y = dpl.asarray(np.arange(30), team), dpl.asarray(-np.arange(30), team)
    if comm.size > 1:
        with pytest.raises(ValueError, match="made by call"):
            dpl.reverse(team, x if comm.rank else y)
    same((x, y), (np.arange(30), -np.arange(30)))


def check_an_error_on_one_rank_is_raised_on_all(team, comm):
    x, out = dpl.asarray(np.arange(30), team), dpl.zeros(30, np.int64, team)
    is_culprit = comm.rank == comm.size - 1
    for policy in (team, team.nowait):
        for error, wrong in [
            (TypeError, {"f": 3}),
            (TypeError, {"x": "text"}),
            (TypeError, {"no_such_keyword": 1}),
            (dpl.CompileError, {"f": lambda v: str(v)}),
            (ValueError, {"out": out[1:]}),
        ]:
            with pytest.raises(error):
                dpl.transform(policy, **{"x": x, "f": tens, "out": out} | (wrong if is_culprit else {}))
                policy.wait()
    with pytest.raises(TypeError):
        dpl.from_segments([np.array(["a"]) if is_culprit else np.ones(1)], team)
    with pytest.raises(ValueError, match="memory"):
        dpl.asarray([1], team, memory="disk" if is_culprit else "host")
    with pytest.raises(TypeError):
        dpl.mpi_policy(comm, "host" if is_culprit else dpl.par)
    assert not np.asarray(out).any() and dpl.reduce(team, x) == 435


def check_ranks_that_disagree(team, comm):
    x, is_odd_one = dpl.asarray(np.arange(30), team), comm.rank == 1
    for call in (
        lambda: dpl.zeros(5 + is_odd_one, int, team),
        lambda: dpl.asarray(np.ones(5, "f4" if is_odd_one else "f8"), team),
        lambda: dpl.from_segments([np.ones(5, "f4" if is_odd_one else "f8")], team),
        lambda: dpl.reduce(team, x[is_odd_one:]),
        lambda: dpl.reduce(team, x, init=0.5 if is_odd_one else 0),
        lambda: dpl.rotate(team, x, 3 + is_odd_one),
        lambda: dpl.sort(team, x) if is_odd_one else np.asarray(x),
    ):
        if comm.size > 1:
            with pytest.raises(ValueError, match=r"disagree|one dtype"):
                call()
    same(x, np.arange(30))


def check_the_users_messages_are_left_alone(team, comm):
    inbox = np.zeros(1, int)
    pending = comm.Irecv(inbox)
    x = dpl.asarray(np.arange(3000), team)
    dpl.reverse(team, x)
    dpl.sort(team, x)
    assert not pending.Test()
    comm.Barrier()
    comm.Send(np.array([7]), (comm.rank + 1) % comm.size)
    pending.Wait()
    assert inbox[0] == 7


def check_parts_of_a_communicator(team, comm):
    half = comm.Split(comm.rank % 2)
    part = dpl.mpi_policy(half)
    assert dpl.reduce(part, dpl.from_segments([np.array([comm.rank])], part)) == sum(
        range(comm.size)[comm.rank % 2 :: 2]
    )
    with pytest.raises(ValueError, match="other processes"):
        dpl.reduce(team, dpl.zeros(3, int, dpl.distributed_policy([dpl.par])))


def check_faults_at_each_step(team, comm):
    for name in fault_checks.CALLS:
        fault_checks.ctrl_c_loses_no_element(team, comm, name)
        fault_checks.a_failed_transfer_loses_no_element(team, comm, name)


def check_ctrl_c_while_the_others_are_late(team, comm):
    x = dpl.asarray(np.arange(30), team)
    dpl.rotate(team, x, 0)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for others_make_the_call in (True, False):
        if comm.rank == 0:
            threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
            with pytest.raises(KeyboardInterrupt):
                dpl.rotate(team, x, 7)
        bystanders = [np.full((comm.size, 256), 7, np.uint8) for _ in range(20)]  # They would reuse a round's buffer.
        comm.Barrier()
        if comm.rank and others_make_the_call:
            with pytest.raises(KeyboardInterrupt):
                dpl.rotate(team, x, 7)
        comm.Barrier()
        same(x, np.arange(30))
        assert (np.array(bystanders) == 7).all()


def check_long_gathers_are_split(team, comm):
    from pydpl.distributed import mpi, rounds

    a, received, transport = np.arange(3000) % 500, [], mpi.transport_of(comm)
    x = dpl.asarray(a, team)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rounds, "MESSAGE_BYTES", 1500)
        patch.setattr(transport, "_comm", Spy(transport._comm, ["Iallgatherv"], lambda _, to: received.append(to[1])))
        same(dpl.histogram(team, x, 500, range=(0, 500)), np.bincount(a))
    assert max(map(sum, received)) == 1500


def check_the_cuda_context_is_current_for_messages(team, comm):
    from mpi4py import MPI

    from pydpl.distributed import mpi, rounds

    current, seen, transport = [], [], mpi.transport_of(comm)

    class Gpu(Place):
        device = types.SimpleNamespace(backend="cuda")

        def __enter__(self):
            current.append(self)

        def __exit__(self, *error):
            current.pop()

    def test_all(requests):
        if seen:  # The messages have been posted.
            seen.append(current == [gpu])
        return request.Testall(requests)

    def pass_on():
        after, before = (comm.rank + 1) % comm.size, (comm.rank - 1) % comm.size
        with pytest.MonkeyPatch.context() as patch:
            spy = Spy(transport._comm, ["Isend", "Irecv"], lambda *_: seen.append(current == [gpu]))
            patch.setattr(transport, "_comm", spy)
            patch.setattr(mpi, "is_cuda_aware", lambda: True)
            patch.setattr(rounds.MPI, "Request", types.SimpleNamespace(Testall=test_all))
            transport.move([Move(comm.rank, source, after, None), Move(before, None, comm.rank, target)])

    gpu, inbox, request = Gpu(), np.full(3, -1), MPI.Request
    source, target = Buffer.of_numpy(np.full(3, comm.rank)), Buffer.of_numpy(inbox)
    source.place = target.place = gpu
    transport.call(lambda: "a ring", pass_on)
    assert len(seen) >= 3 and all(seen) and not current
    same(inbox, [(comm.rank - 1) % comm.size] * 3)


def check_the_duplicate_is_freed_with_the_communicator(team, comm):
    from mpi4py import MPI

    for _ in range(2100):  # MPICH has 2,048 communicators. On one rank, making them takes no waiting.
        own = MPI.COMM_SELF.Dup()
        dpl.mpi_policy(own)
        own.Free()
    part = dpl.mpi_policy(everyone := comm.Split())
    x = dpl.asarray(np.arange(30), part)
    total = dpl.reduce(part.nowait, x)
    everyone.Free()
    assert total.result() == 435
    for policy in (part, team):
        with pytest.raises(ValueError, match="has been freed"):
            dpl.reduce(policy, x)
    assert dpl.reduce(team, dpl.from_segments(x.segments, team)) == 435


def check_ranks_share_the_cores(team, comm):
    cores = min(len(os.sched_getaffinity(0)), cores_in_quota())
    assert dpl.mpi_policy(comm).policies == (dpl.par.with_threads(max(1, cores // comm.size)),)
    assert dpl.mpi_policy(comm, dpl.par.with_threads(5)).policies == (dpl.par.with_threads(5),)


def check_a_message_past_2_gib(team, comm):
    n = 2**31 + 9
    # Pages that are never written take no memory.
    own = np.zeros(n if comm.rank == 0 else 0, np.int8)
    marks = [0, 2**30, n - 1]
    if comm.rank == 0:
        own[marks] = 1, 2, 3
    y = dpl.empty(n, np.int8, team, sizes=[0] * (comm.size - 1) + [n])
    dpl.copy(team, dpl.from_segments([own], team), out=y)
    assert [y[mark] for mark in marks] == [1, 2, 3] and dpl.reduce(team, y) == 6


RANK_CHECKS = {name.removeprefix("check_"): each for name, each in list(globals().items()) if name.startswith("check_")}
RANK_CHECKS |= REPEAT_CHECKS


def main(device, *names):
    from mpi4py import MPI

    comm = MPI.COMM_WORLD
    try:
        team = dpl.mpi_policy(local=dpl.device_policy(device))
        for name in names:
            if name in CHECKS:
                CHECKS[name](Cutter(team, seed=comm.size))
            else:
                RANK_CHECKS[name](team, comm)
            comm.Barrier()
            if comm.rank == 0:
                print(name, flush=True)
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
        comm.Abort(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
