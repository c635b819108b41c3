"""Inputs, outputs and captured arrays in any place. PYDPL_DEBUG is on, so a foreign pointer cannot work by accident."""

import itertools
import logging

import numpy as np
import pytest

import pydpl as dpl
from pydpl import stl
from pydpl.policies.execution import binding

PREFIXES = [0, 1, 3, 6, 10, 15, 21, 28, 36, 45]
KINDS = ("device", "host", "shared")
PAIRS = [
    *itertools.product(["host", "A", "B", "part"], repeat=2),
    *[("sibling0", "sibling1"), ("sibling1", "sibling0"), ("A", "cuda"), ("cuda", "A")],
    *list(itertools.product(["host", "cuda", "cuda2"], repeat=2))[1:],
]


def routes(trace):
    return sorted((each.route, each.nbytes) for each in trace.transfers)


def expected_route(source, source_kind, target, target_kind):
    if source == target:
        return "direct"
    if source == "host":
        return "copy"
    if target == "host":
        return "copy" if source_kind == "device" else "direct"
    if source.startswith("sibling") and source_kind != "device":
        return "direct"
    return "peer" if {source, target} == {"cuda", "cuda2"} and source_kind == target_kind == "device" else "host"


@pytest.mark.parametrize("names", ["A B C D", "A host part sibling1", "cuda host cuda2", "host cuda", "cuda A"])
def test_a_scan_reaches_its_output_on_every_device(named_place, names):
    policies = [named_place(name) for name in names.split()]
    here = policies[0]
    first = stl.make_direct_iterator(dpl.asarray(np.arange(10), here))
    for offset, there in zip(itertools.count(100), policies):
        y = dpl.zeros(10, np.int64, there)
        result = stl.make_direct_iterator(y)

        end = stl.inclusive_scan(here, first, first + 10, result)
        assert y.tolist() == PREFIXES

        stl.for_each(here, result, end, lambda v, offset=offset: v + offset)
        assert y.tolist() == [prefix + offset for prefix in PREFIXES]


@pytest.mark.parametrize(("source", "target"), PAIRS)
def test_a_copy_between_any_two_kinds_of_memory(named_place, caplog, source, target):
    data, sender, receiver = (
        np.random.default_rng(0).integers(256, size=300_001, dtype="u1"),
        *map(named_place, (source, target)),
    )
    for source_kind, target_kind, policy in itertools.product(KINDS, KINDS, (sender, receiver, dpl.par)):
        x = dpl.asarray(data, sender, memory=source_kind)
        out = dpl.zeros(len(data), np.uint8, receiver, memory=target_kind)
        route = expected_route(source, source_kind, target, target_kind)
        caplog.clear()

        with dpl.trace() as t, caplog.at_level(logging.DEBUG, "pydpl"):
            dpl.copy(policy, x, out=out)

        assert np.array_equal(out, data)
        assert dpl.route(x, out) == route
        if route != "direct":
            assert routes(t) == [(route, data.nbytes)]
            assert f"by route {route!r}: " in caplog.text
        elif source != target or policy is sender:
            assert routes(t) == []


@pytest.mark.parametrize(("source", "target"), [pair for pair in PAIRS if "part" not in pair])
def test_a_box_leaves_its_neighbours_alone(named_place, source, target):
    host = np.arange(6 * 7 * 8).reshape(6, 7, 8)
    sender, receiver = named_place(source), named_place(target)
    for source_kind, target_kind in itertools.product(("device", "shared"), repeat=2):
        expected = np.full((5, 9, 7), -1)
        x = dpl.asarray(host, sender, memory=source_kind)
        out = dpl.asarray(expected.copy(), receiver, memory=target_kind)

        with dpl.trace() as t:
            future = dpl.copy(sender.nowait, x[1:4, ::-2, 2:5], out=out[2:, 1:5, ::3])
            while not future.done():
                pass

        expected[2:, 1:5, ::3] = host[1:4, ::-2, 2:5]
        assert future.exception() is None
        assert np.array_equal(out, expected)
        assert sum(each.seconds for each in (*t.transfers, *t.kernels)) > 0
        assert all(each.nbytes == 3 * 4 * 3 * 8 for each in t.transfers)


@pytest.mark.parametrize(("here", "there"), [pair for pair in PAIRS if "part" not in pair])
@pytest.mark.one_in(2)
def test_captured_charges_are_summed_wherever_they_live(named_place, here, there):
    frozen = np.array([1, 2])
    frozen.flags.writeable = False
    for charges in (frozen, [1, 2], *(dpl.asarray([1, 2], named_place(there), memory=kind) for kind in KINDS)):
        assert dpl.transform_reduce(named_place(here), range(2), lambda i, charges=charges: charges[i]) == 3


@pytest.fixture(params=[("A", "B"), ("A", "host"), ("host", "A"), ("cuda", "host"), ("cuda", "cuda2")], ids="-".join)
def apart(request, named_place):
    """A policy, and a policy whose arrays it cannot reach."""
    return tuple(map(named_place, request.param))


def test_nothing_is_copied_needlessly(apart):
    here, there = apart
    x, out, table = (dpl.asarray(np.arange(n), there) for n in (1000, 1000, 10))
    nearby, route = dpl.zeros(1000, np.int64, here), dpl.route(x, here)

    def count(i):
        table[i] += 1

    for call, nbytes in [
        (lambda: dpl.reduce(here, x), [8000]),
        (lambda: dpl.reduce(here, (x, x)), [8000]),
        (lambda: dpl.reduce(here, x[::4]), [2000]),
        (lambda: dpl.fill(here, out, 1), [8000]),
        (lambda: dpl.inclusive_scan(here, nearby, out=out), [8000]),
        (lambda: dpl.inclusive_scan(here, x, out=nearby), [8000]),
        (lambda: dpl.inclusive_scan(here, x, out=x), [8000, 8000]),
        (lambda: dpl.for_each(here, x, lambda v: None), [8000]),
        (lambda: dpl.transform(here, nearby, lambda v: table[v % 10]), [80]),
        (lambda: dpl.for_each(here, range(10), count), [80, 80]),
        (lambda: dpl.reduce(here, x[:0]), []),
    ]:
        with dpl.trace() as t:
            call()
        assert routes(t) == [(route, each) for each in nbytes]
    assert table.tolist() == list(range(1, 11))


def test_what_a_call_does_not_write_survives_the_round_trip(apart):
    here, there = apart
    x, out = dpl.asarray(np.arange(10), there), dpl.asarray(np.full(10, -1), there)

    def mark(i):
        out[i] = 5

    dpl.for_each(here, x, lambda v: 0 if v > 6 else None)
    dpl.for_each(here, range(2), mark)
    dpl.copy(here, [7, 8], out=dpl.views.permute(out, [8, 4]))

    assert x.tolist() == [0, 1, 2, 3, 4, 5, 6, 0, 0, 0]
    assert out.tolist() == [5, 5, -1, -1, 8, -1, -1, -1, 7, -1]


def test_two_written_views_of_one_distant_array(apart):
    here, there = apart
    x = dpl.zeros(8, np.int64, there)
    head, tail = x[:6], x[2:]

    def mark(i):
        head[i] = 1
        tail[5 - i] = 2

    dpl.for_each(here, range(3), mark)
    assert x.tolist() == [1, 1, 1, 0, 0, 2, 2, 2]


def test_a_strict_policy_names_what_it_cannot_reach(apart):
    here, there = apart
    nearby, distant = dpl.asarray(np.arange(4), here), dpl.asarray(np.arange(4), there)
    for name, call in [
        ("`x`", lambda: dpl.inclusive_scan(here.strict, distant, out=nearby)),
        ("`x`", lambda: dpl.copy(here.strict, distant, out=nearby)),
        ("`out`", lambda: dpl.inclusive_scan(here.strict, nearby, out=distant)),
        ("`out`", lambda: dpl.reduce(here.strict, nearby, out=distant[:1])),
        ("`distant`", lambda: dpl.for_each(here.strict, nearby, lambda v: distant[v] + 1)),
        ("`x`", lambda: dpl.reduce(here.nowait.strict, distant).result()),
    ]:
        with pytest.raises(dpl.AccessError) as caught:
            call()
        assert all(word in str(caught.value) for word in (name, here.device.id, there.device.id))
    assert nearby.tolist() == distant.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("memory", ["host", "shared"])
def test_host_and_shared_memory_of_the_context_are_direct(device, memory):
    x = dpl.asarray(np.arange(10), device, memory=memory)
    with dpl.trace() as t:
        result = dpl.inclusive_scan(device.strict, x)
    assert (dpl.route(x, device), t.transfers) == ("direct", [])
    assert (result.memory, result.tolist()) == (memory, PREFIXES)


@pytest.mark.parametrize("memory", ["host", "shared"])
def test_the_copy_of_an_overlapped_input_stays_within_reach(device, memory):
    for policy in (dpl.par.strict, device.strict):
        x = dpl.asarray(np.arange(10), device, memory=memory)
        with dpl.trace() as t:
            dpl.copy(policy, x[:-1], out=x[1:])
        assert (x.tolist(), t.transfers) == ([0, *range(9)], [])


@pytest.mark.parametrize(("here", "there"), [("A", "B"), ("A", "host"), ("sibling0", "sibling1"), ("cuda", "cuda2")])
def test_the_debug_check_notices_when_staging_is_taken_out(named_place, monkeypatch, here, there):
    policy, out = named_place(here), dpl.zeros(10, np.int64, named_place(there))
    x = dpl.asarray(np.arange(10), policy)
    monkeypatch.setattr(binding, "run_staged", lambda queue, job: queue.run(job))

    with pytest.raises(dpl.AccessError, match="PYDPL_DEBUG"):
        dpl.inclusive_scan(policy, x, out=out)
    assert not np.any(out)


def test_the_debug_check_asks_the_driver(named_place, monkeypatch):
    policy, x = named_place("A"), dpl.zeros(10, np.int64, named_place("B"))
    monkeypatch.setattr(type(policy._queue.place), "reaches", lambda place, buffer: True)
    with pytest.raises(dpl.AccessError, match="PYDPL_DEBUG"):
        dpl.reduce(policy, x)


def test_debugging_fills_new_memory_with_a_pattern(backend):
    assert set(dpl.empty(100, np.uint8, backend).tolist()) == {0xA5}


def test_a_trace_lists_kernels_transfers_and_compiles(device, tmp_path, monkeypatch):
    monkeypatch.setenv("PYDPL_CACHE_DIR", str(tmp_path))
    traces = []
    for offset in (1, 2):
        with dpl.trace() as t:
            dpl.transform_reduce(device, np.arange(100), lambda v, offset=offset: v % 9173 + offset)
        traces.append(t)
    dpl.reduce(device, np.arange(100))

    assert [len(t.compiles) for t in traces] == [1, 0]
    assert [(kernel.name, kernel.device) for kernel in t.kernels] == [("reduce", device.device)]
    assert routes(t) == [("copy", 800)]
    assert all(each.seconds > 0 for each in (*traces[0].compiles, *t.kernels, *t.transfers))
    assert [line.split()[0] for line in str(traces[0]).splitlines()] == ["event", "compile", "transfer", "kernel"]
