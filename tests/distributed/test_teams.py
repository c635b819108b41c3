"""Teams within one process."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import fault_checks
import numpy as np
import pytest
from effort import only_under_stress
from grid_checks import GRID_CHECKS, far_and_near
from samples import is_odd
from team_checks import FLAT_CHECKS, ON_DEVICES, Cutter, same, tens

import pydpl as dpl
from pydpl.distributed import calls
from pydpl.distributed.algorithms import ordering, splitters
from pydpl.policies.backends.host.queue import HostQueue
from pydpl.policies.memory import pool

CHECKS = FLAT_CHECKS | GRID_CHECKS
HOSTS = [dpl.par, dpl.seq, dpl.par.with_threads(2), dpl.unseq]
# Collecting gives right results too, so values alone would not show an algorithm that had fallen back to it.
COLLECTING = {
    "nowait": "_item",
    "gather_and_scatter": "scatter",
    "sorted_ranges": "lower_bound upper_bound binary_search",
    "flat_calls_on_grids": "remove_if",
    "lines": "sorted",
    "views_and_iterators": "copy",
    "plain_and_distributed_together": "reduce sort inclusive_scan copy",
}


@pytest.fixture
def contexts(named_place):
    return dpl.distributed_policy([named_place(name) for name in "ABCD"])


def moved(trace):
    return sum(transfer.nbytes for transfer in trace.transfers)


@pytest.mark.parametrize("count", [pytest.param(1, marks=only_under_stress), 4])
@pytest.mark.parametrize("name", CHECKS)
def test_on_the_host(name, count, monkeypatch):
    collecting, run_collected = set(), calls.run_collected

    def spy(policy, function, *rest):
        collecting.add(function.__name__)
        return run_collected(policy, function, *rest)

    monkeypatch.setattr(calls, "run_collected", spy)
    CHECKS[name](Cutter(dpl.distributed_policy(HOSTS[:count]), seed=count))
    assert collecting == set(COLLECTING.get(name, "").split())


@pytest.mark.parametrize("name", ON_DEVICES[:2])
@pytest.mark.one_in(2)
def test_on_four_sycl_contexts(name, contexts):
    CHECKS[name](Cutter(contexts))


@pytest.mark.parametrize("name", ON_DEVICES)
@pytest.mark.one_in(3)
def test_on_the_host_with_sycl(name, sycl):
    CHECKS[name](Cutter(dpl.distributed_policy([sycl, dpl.par, sycl])))


@pytest.mark.parametrize("name", CHECKS)
def test_on_the_host_with_a_gpu(name, cuda, other_context):
    CHECKS[name](Cutter(dpl.distributed_policy([cuda, dpl.par, other_context])))


@pytest.mark.parametrize("name", fault_checks.CALLS)
@pytest.mark.parametrize(
    "check", [fault_checks.ctrl_c_loses_no_element, fault_checks.a_failed_transfer_loses_no_element]
)
def test_a_fault_at_each_step(check, name):
    check(dpl.distributed_policy(HOSTS[:2]), None, name)


def test_only_elements_that_change_owner_move_and_only_once(contexts):
    a = np.arange(4000)
    x, y = dpl.asarray(a, contexts), dpl.zeros(4000, np.int64, contexts, sizes=[1500, 0, 1400, 1100])
    with dpl.trace() as aligned:
        dpl.inclusive_scan(contexts, x)
        dpl.reduce(contexts, x)
    with dpl.trace() as misaligned:
        dpl.inclusive_scan(contexts, x, out=y)

    assert moved(aligned) == 0
    assert moved(misaligned) == 8 * (np.repeat(range(4), x.sizes) != np.repeat(range(4), y.sizes)).sum()
    same(y, np.cumsum(a))


def test_a_stencil_moves_its_halos_past_short_segments():
    team = dpl.distributed_policy(HOSTS)
    windows = dpl.views.stencil(dpl.zeros((13, 4), int, team, sizes=[6, 0, 1, 6]), (3, 1), boundary="edge")
    with dpl.trace() as trace:
        dpl.transform(team, windows, far_and_near)
    assert moved(trace) == (3 + 6 + 3) * 4 * 8


def test_a_scan_reads_twice_at_most_and_writes_once():
    team = dpl.distributed_policy(HOSTS)
    x = dpl.asarray(np.arange(400), team)
    with dpl.trace() as trace:
        dpl.inclusive_scan(team, x, out=x)
    # One more scan chains the totals.
    assert sorted(kernel.name for kernel in trace.kernels) == ["reduce"] * 3 + ["scan"] * 5


@pytest.mark.parametrize("distinct", [1, 3, 10**9])
def test_sort_is_balanced_whatever_the_duplicates(distinct, monkeypatch):
    team, a = dpl.distributed_policy(HOSTS), np.random.default_rng(0).integers(distinct, size=40_000)
    x, lengths, sort = dpl.asarray(a, team), [], ordering.primitives.sort
    monkeypatch.setattr(
        ordering.primitives, "sort", lambda p, run, order: (lengths.append(run.size), sort(p, run, order))
    )
    dpl.sort(team, x)
    same(x, np.sort(a))
    assert max(lengths) <= 1.1 * 10_000


@pytest.mark.parametrize("member", ["par", "cuda"])
@pytest.mark.parametrize("sizes", [[500, 400], [300, 0, 299, 301], [100, 200, 300, 150, 150]], ids=str)
def test_a_long_bucket_is_merged_and_not_sorted_again(named_policy, member, sizes, monkeypatch):
    monkeypatch.setattr(ordering, "WORTH_MERGING", 1)
    team, a = dpl.distributed_policy([named_policy(member)] * len(sizes)), np.random.default_rng(0).permutation(900)
    merged, merge = [], ordering.primitives.merge
    monkeypatch.setattr(ordering.primitives, "merge", lambda *given: (merged.append(given[3].size), merge(*given)))
    for start in (a, np.sort(a)[::-1], a % 10):
        dpl.sort(team, x := dpl.asarray(start.copy(), team, sizes=sizes), key=tens)
        same(x, sorted(start, key=tens))
    assert sum(merged) >= 900


def test_a_long_array_that_is_in_order_stays_where_it_is(monkeypatch):
    monkeypatch.setattr(ordering, "WORTH_A_LOOK", 1)
    team, a = dpl.distributed_policy(HOSTS), np.arange(400) // 7
    for start, is_sorted in ((a, True), (np.roll(a, 100), False)):  # Each segment by itself is in order.
        x = dpl.asarray(start, team)
        with dpl.trace() as trace:
            dpl.sort(team.strict, x)
        same(x, a)
        assert ({kernel.name for kernel in trace.kernels} == {"find_first"}) == is_sorted


@pytest.mark.parametrize("kind", ["equal", "random", "descending"])
def test_a_large_team_finds_its_splitters_in_rounds_of_few_samples(kind, monkeypatch):
    team, n = dpl.distributed_policy([dpl.par] * 24), 48_000
    a = {"equal": np.zeros(n, int), "random": np.random.default_rng(0).permutation(n), "descending": -np.arange(n)}[
        kind
    ]
    x, lengths, sort = dpl.asarray(a, team), [], ordering.primitives.sort
    monkeypatch.setattr(splitters, "FEWEST_SAMPLES", 1)
    monkeypatch.setattr(
        ordering.primitives, "sort", lambda p, run, order: (lengths.append(run.size), sort(p, run, order))
    )
    dpl.sort(team, x)
    same(x, np.sort(a))
    assert max(lengths[:24] + lengths[-24:]) <= 1.07 * 2000
    assert 1 <= len(samples := lengths[24:-24]) <= 3 and max(samples) <= 32 * 24


@pytest.mark.parametrize("distinct", [1, 10**9])
def test_no_member_holds_much_more_than_its_share(distinct, monkeypatch):
    team, a = dpl.distributed_policy([dpl.par] * 8), np.sort(np.random.default_rng(0).integers(distinct, size=8000))
    x, apart, lengths, allocate = dpl.asarray(a, team), dpl.asarray(a + 10**9, team), [], pool.new_host_array
    zeros, offsets = dpl.zeros(8000, int, team), dpl.asarray([0, 1, 7990, 8000], team)
    monkeypatch.setattr(
        pool, "new_host_array", lambda shape, dtype: (lengths.append(shape[0]), allocate(shape, dtype))[1]
    )
    monkeypatch.setattr(splitters, "FEWEST_SAMPLES", 1)
    dpl.merge(team, x, apart)
    dpl.set_intersection(team, x, x)
    dpl.segmented_reduce(team, x, offsets, init=5)
    dpl.segmented_sort(team, x, offsets)
    dpl.join(team, x, apart, how="left")
    dpl.window_reduce(team, x, 5000)
    dpl.gather(team, x, zeros)
    assert 1000 <= max(lengths) <= 2200


def test_segments_run_at_once(monkeypatch):
    team = dpl.distributed_policy(HOSTS)
    x, everyone, launch = dpl.zeros(8, int, team), threading.Barrier(4, timeout=20), HostQueue.launch
    monkeypatch.setattr(HostQueue, "launch", lambda *given: (everyone.wait(), launch(*given))[1])
    dpl.fill(team, x, 1)
    assert x.tolist() == [1] * 8


def test_from_segments_copies_nothing(sycl):
    team, segments = dpl.distributed_policy([dpl.par, sycl]), [np.arange(6)[::2], dpl.asarray(np.arange(2), sycl)]
    x = dpl.from_segments(segments, team)
    assert x.sizes == [3, 2] and all(a is b for a, b in zip(x.segments, segments, strict=True))
    assert dpl.asarray(x, team) is x
    dpl.inclusive_scan(team, x, out=x)
    assert [segment.tolist() for segment in segments] == [[0, 2, 6], [6, 7]]
    swapped = dpl.from_segments(segments[::-1], team)
    assert dpl.copy_if(team, swapped, is_odd).tolist() == [7]
    assert dpl.reduce(dpl.distributed_policy(HOSTS[:3]), x) == 21


def test_a_read_only_segment_stops_every_write():
    team, writable = dpl.distributed_policy(HOSTS[:2]), np.zeros(3, int)
    with pytest.raises(ValueError, match="read-only"):
        dpl.fill(team, dpl.from_segments([writable, np.broadcast_to(0, 2)], team), 1)
    assert not writable.any()


def test_strict_refuses_to_move_operands(contexts):
    x, y = dpl.asarray(np.arange(8), contexts), dpl.zeros(8, np.int64, contexts, sizes=[3, 1, 2, 2])
    same(dpl.inclusive_scan(contexts.strict, x), np.cumsum(np.arange(8)))
    with pytest.raises(dpl.AccessError, match="`out`"):
        dpl.inclusive_scan(contexts.strict, x, out=y)
    with pytest.raises(dpl.AccessError, match="`x`"):
        dpl.reduce(contexts.strict, np.arange(8))
    with pytest.raises(dpl.AccessError, match="Collect"):
        dpl.lower_bound(contexts.strict, x, x)
    assert not np.asarray(y).any()


def test_a_refused_rearrangement_writes_nothing(sycl):
    team, x, y = dpl.distributed_policy([dpl.par, sycl.strict]), np.arange(8), np.arange(8, 16)
    for call, arguments in [(dpl.reverse, ()), (dpl.rotate, (3,)), (dpl.swap_ranges, (y,))]:
        with pytest.raises(dpl.AccessError):
            call(team, x, *arguments)
        same((x, y), (np.arange(8), np.arange(8, 16)))


def test_other_policies_wait_for_a_team_that_does_not():
    team = dpl.distributed_policy(HOSTS[:2])
    x = dpl.zeros(1 << 22, int, team)
    dpl.fill(team.nowait, x, 3)
    assert dpl.reduce(dpl.par, x.segments[1]) == 3 << 21


def test_threads_share_a_team():
    team, a = dpl.distributed_policy(HOSTS), np.arange(5000)
    x = dpl.asarray(a, team)
    with ThreadPoolExecutor(4) as pool:
        scans = pool.map(lambda init: np.asarray(dpl.exclusive_scan(team, x, init=init)), range(40))
    same(list(scans), np.arange(40)[:, None] + np.cumsum(a) - a)


def test_float_sums_have_the_same_bits_every_run():
    team = dpl.distributed_policy(HOSTS)
    x = dpl.asarray(np.random.default_rng(0).normal(size=300_000).astype(np.float32), team)
    assert len({np.asarray(dpl.inclusive_scan(team, x)).tobytes() for _ in range(10)}) == 1


def test_bad_teams_and_segments():
    team = dpl.distributed_policy(HOSTS[:2])
    for error, call in [
        (ValueError, lambda: dpl.distributed_policy([])),
        (TypeError, lambda: dpl.distributed_policy(["host"])),
        (TypeError, lambda: dpl.distributed_policy([team])),
        (TypeError, lambda: dpl.zeros(2, int, dpl.par, sizes=[2])),
        (TypeError, lambda: dpl.from_segments([np.ones(2)], dpl.par)),
        (ValueError, lambda: dpl.from_segments([np.ones(2)], team)),
        (TypeError, lambda: dpl.from_segments([np.ones(2), np.arange(2)], team)),
        (ValueError, lambda: dpl.from_segments([np.ones(2), np.ones((2, 2))], team)),
        (IndexError, lambda: dpl.zeros(2, int, team)[2]),
        (TypeError, lambda: pickle.dumps(team)),
        (TypeError, lambda: dpl.route(team, dpl.par)),
    ]:
        with pytest.raises(error):
            call()
