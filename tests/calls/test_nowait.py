"""`policy.nowait`. A gate holds a queue until the test opens it, so nothing here depends on timing."""

import asyncio
import gc
import queue
import threading
import weakref

import numpy as np
import pytest

import pydpl as dpl
from pydpl.policies.calls.dispatch import algorithm

N = 4000
DATA = np.arange(N)


class Gate:
    """Holds a policy's queue with a kernel that spins on a flag, or where that is unsafe, with a blocked call.

    Loading a kernel or freeing memory may wait for a whole device, which a spinning kernel would deadlock.
    """

    def __init__(self, policy):
        flag = self.flag = np.zeros(2, np.int32)
        self.opened = threading.Event()

        def spin(i):
            dpl.atomic.add(flag, 1, 1)
            while dpl.atomic.fetch_add(flag, 0, 0) == 0:
                pass

        if policy.device.backend == "host":
            self.future = dpl.for_each(policy.nowait, range(1), spin)
        else:
            self.future = _blocked(policy.nowait, self.opened)

    def open(self):
        self.flag[0] = 1
        self.opened.set()


@algorithm()
def _blocked(policy, opened):
    opened.wait()


@pytest.fixture
def hold():
    gates = []
    yield lambda policy: gates.append(Gate(policy)) or gates[-1]
    for gate in gates:
        gate.open()
        gate.future.result()


@pytest.fixture
def fresh(backend):
    """A queue of its own, so that no test sees another's errors."""
    return dpl.device_policy(backend.device)


def failing(policy):
    table = DATA[:3]
    return dpl.transform(policy.nowait, DATA, lambda i: table[i])


def test_every_call_returns_a_pending_future(fresh, hold):
    x, y = dpl.asarray(DATA.copy(), fresh), np.zeros(N, np.int64)
    gate, p = hold(fresh), fresh.nowait
    calls = [
        (dpl.reduce(p, x), DATA.sum()),
        (dpl.transform_reduce(p, x, abs), DATA.sum()),
        (dpl.inclusive_scan(p, x), np.cumsum(DATA)),
        (dpl.exclusive_scan(p, x), np.cumsum(DATA) - DATA),
        (dpl.transform_inclusive_scan(p, x, abs), np.cumsum(DATA)),
        (dpl.transform_exclusive_scan(p, x, abs), np.cumsum(DATA) - DATA),
        (dpl.transform(p, x, np.negative), -DATA),
        (dpl.copy(p, x, out=y), DATA),
        (dpl.asarray(DATA, p), DATA),
        (dpl.zeros(2, int, p), [0, 0]),
        (dpl.for_each(p, x, np.negative), None),
        (dpl.fill(p, x[:1], 9), None),
    ]
    assert not any(future.done() for future, _ in calls)
    with pytest.raises(TimeoutError):
        calls[0][0].result(timeout=0.01)

    gate.open()
    fresh.wait()

    for future, expected in calls:
        assert isinstance(future, dpl.Future)
        assert future.done()
        assert future.exception() is None
        assert np.array_equal(future.result(), expected)
    assert calls[7][0].result() is y
    assert x[:3].tolist() == [9, -1, -2]


def test_kernels_release_the_gil_and_two_queues_overlap(hold):
    gates = [hold(dpl.device_policy("host")) for _ in range(2)]
    while not all(gate.flag[1] or gate.future.done() for gate in gates):
        pass
    assert not any(gate.future.done() for gate in gates)


def test_a_sycl_kernel_runs_while_python_does(sycl):
    flag = dpl.zeros(2, np.int32, sycl, memory="host")
    seen = np.asarray(flag)

    def spin(i):
        dpl.atomic.exchange(flag, 1, 1)
        while dpl.atomic.fetch_max(flag, 0, 0) == 0:
            pass

    future = dpl.for_each(sycl.nowait, range(1), spin)
    while not (seen[1] or future.done()):
        pass
    was_running = not future.done()
    seen[0] = 1
    assert (was_running, future.exception()) == (True, None)


def test_a_future_stands_for_its_result(fresh, hold):
    gate, p, other = hold(fresh), fresh.nowait, dpl.device_policy("host").nowait
    scanned, total = dpl.inclusive_scan(p, DATA), dpl.reduce(p, DATA)
    out = dpl.empty(N, np.int64, p)
    calls = [
        (dpl.reduce(other, scanned), np.cumsum(DATA).sum()),
        (dpl.reduce(other, DATA, init=total), 2 * DATA.sum()),
        (dpl.reduce(other, (scanned, DATA), init=(0, total)), (np.cumsum(DATA).sum(), 2 * DATA.sum())),
        (dpl.fill(other, out, total), None),
        (dpl.copy(p, out), np.full(N, DATA.sum())),
        (dpl.copy(other, scanned, out=out), np.cumsum(DATA)),
    ]
    assert not any(future.done() for future, _ in calls)

    gate.open()

    assert dpl.reduce(dpl.par, scanned, init=total) == np.cumsum(DATA).sum() + DATA.sum()
    assert dpl.reduce(dpl.par, dpl.views.transform(scanned, lambda v: v == total)) == 1
    for future, expected in calls:
        assert np.array_equal(future.result(), expected)
    assert calls[-1][0].result() is out.result()


def test_a_tuple_out_is_returned():
    out = (np.empty_like(DATA), np.empty_like(DATA))
    assert dpl.copy(dpl.par.nowait, (DATA, DATA), out=out).result() is out


def test_numbers_are_read_at_the_call(fresh, hold):
    gate, futures, start, listed = hold(fresh), [], np.array(0), [0]
    for scale in range(3):
        start[()] = listed[0] = scale
        futures.append(dpl.transform_reduce(fresh.nowait, listed, lambda v: v * scale, init=start))  # noqa: B023
    gate.open()
    assert [future.result() for future in futures] == [0, 2, 6]


def test_an_init_in_an_array_waits_for_its_writer(fresh, hold):
    gate, cell = hold(fresh), np.array(0)
    dpl.reduce(fresh.nowait, DATA, out=cell)
    total = dpl.reduce(dpl.par.nowait, DATA, init=cell)
    dpl.fill(dpl.seq.nowait, cell, -1)
    gate.open()
    assert total.result() == 2 * DATA.sum()


@pytest.mark.parametrize("names", ["A B", "A A", "host A", "A host", "cuda cuda", "cuda cuda2", "host cuda"])
def test_queues_are_ordered_by_the_memory_that_they_touch(named_place, hold, names):
    a, b = map(named_place, names.split())
    b = dpl.device_policy(b.device) if a == b else b
    x, y = dpl.zeros(N, np.int64, a), dpl.zeros(N, np.int64, b)
    gate = hold(a)
    dpl.fill(a.nowait, x, 3)
    dpl.inclusive_scan(a.nowait, x, out=y)
    total = dpl.reduce(b.nowait, y)
    assert not total.done()

    threading.Timer(0.05, gate.open).start()

    assert dpl.reduce(b, y) == total.result() == 24006000


def test_a_write_waits_for_earlier_reads_and_writes(fresh, hold):
    x, table, counts = np.ones(N, np.int64), np.ones(N, np.int64), np.zeros(1, np.int64)
    gate = hold(fresh)
    read = dpl.transform_reduce(fresh.nowait, x, lambda v: table[v])
    dpl.for_each(fresh.nowait, range(N), lambda i: dpl.atomic.add(counts, 0, 1))
    later = [
        dpl.fill(dpl.seq.nowait, x[5:], 0),
        dpl.fill(dpl.unseq.nowait, table[::-1], 7),
        dpl.reduce(dpl.par.nowait, counts),
    ]
    with pytest.raises(TimeoutError):
        later[0].result(0.05)
    assert not any(future.done() for future in later)

    gate.open()

    assert [future.result() for future in (read, *later)] == [N, None, None, N]


def test_calls_that_only_read_or_touch_other_memory_do_not_wait(fresh, hold):
    x, y = DATA.copy(), np.zeros(2 * N, np.int64)
    hold(fresh)
    held = dpl.copy(fresh.nowait, x, out=y[::2])

    assert dpl.reduce(dpl.par, x) == DATA.sum()
    dpl.fill(dpl.par, y[1::2], 1)
    assert not held.done()


@pytest.mark.parametrize("read", [np.asarray, dpl.Array.tolist, lambda x: [x[0]], lambda x: dpl.copy(dpl.par, x)])
def test_reading_an_array_waits_for_its_writer(device, hold, read):
    x, gate = dpl.zeros(1, np.int64, device), hold(device)
    dpl.fill(device.nowait, x, 3)
    threading.Timer(0.02, gate.open).start()
    assert read(x)[0] == 3


def test_a_long_chain_across_queues(fresh):
    x, policies = np.zeros(10, np.int64), (fresh.nowait, dpl.par.nowait, dpl.seq.nowait)
    expected = 0
    for step in range(600):
        dpl.for_each(policies[step % 3], x, lambda v, step=step: (3 * v + step) % 1009)
        expected = (3 * expected + step) % 1009
    assert dpl.reduce(dpl.unseq, x) == 10 * expected


def test_await_leaves_the_loop_running(fresh, hold):
    async def main():
        gate = hold(fresh)
        pending = asyncio.gather(dpl.reduce(fresh.nowait, DATA), failing(fresh), return_exceptions=True)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(dpl.reduce(fresh.nowait, DATA), 0.01)
        gate.open()
        return await pending

    total, error = asyncio.run(main())
    assert total == DATA.sum()
    assert isinstance(error, IndexError)
    fresh.wait()


def test_callbacks_may_make_calls_and_may_fail(fresh, hold, caplog):
    gate, seen = hold(fresh), queue.SimpleQueue()
    future = dpl.inclusive_scan(fresh.nowait, DATA)
    future.add_done_callback(lambda done: 1 / 0)
    future.add_done_callback(lambda done: (fresh.wait(), seen.put(dpl.reduce(fresh.nowait, done).result())))
    assert seen.empty()

    gate.open()
    fresh.wait()

    assert seen.get_nowait() == np.cumsum(DATA).sum()
    assert "ZeroDivisionError" in caplog.text
    future.add_done_callback(seen.put)
    assert seen.get_nowait() is future


def test_an_error_reaches_its_future_and_not_wait(fresh):
    future = failing(fresh)
    assert isinstance(future.exception(), IndexError)
    with pytest.raises(IndexError):
        future.result()
    fresh.wait()


def test_wait_raises_an_error_once_and_the_queue_goes_on(fresh, caplog):
    source = failing(fresh)
    dependants = [dpl.reduce(fresh.nowait, source) for _ in range(2)]
    total = dpl.reduce(fresh.nowait, DATA)

    with pytest.raises(IndexError):
        fresh.wait()
    fresh.wait()

    assert total.result() == DATA.sum()
    assert all(isinstance(each.exception(), IndexError) for each in dependants)
    assert not caplog.records


def test_an_error_that_nobody_collects_is_logged_once(backend, caplog):
    policy = dpl.device_policy(backend.device)
    failing(policy)
    dpl.reduce(policy, DATA)

    del policy
    while not caplog.records:
        gc.collect()

    assert [record.exc_info[0] for record in caplog.records] == [IndexError]


def test_operands_futures_and_policies_may_be_dropped(backend, hold):
    policy, out = dpl.device_policy(backend.device), np.zeros(N, np.int64)
    gate, x = hold(policy), dpl.asarray(DATA.copy(), backend)
    dpl.inclusive_scan(policy.nowait, x, out=out)

    del x, policy
    gc.collect()
    overwritten = [dpl.asarray(np.full(N, -1), backend) for _ in range(4)]
    gate.open()

    assert np.array_equal(dpl.copy(dpl.par, out), np.cumsum(DATA))
    assert all(each[0] == -1 for each in overwritten)


@pytest.mark.parametrize("index", [0, N])
def test_a_finished_call_holds_no_operand(fresh, index):
    x, table = np.full(3, index), DATA[:3]
    reference, future = weakref.ref(x), dpl.transform(fresh.nowait, x, lambda i: table[i])
    future.exception()
    fresh.wait()
    del x
    gc.collect()
    assert reference() is None


def test_a_trace_gets_the_calls_that_were_made_in_it(fresh, hold):
    gate = hold(fresh)
    dpl.inclusive_scan(fresh.nowait, DATA)
    with dpl.trace() as t:
        dpl.reduce(fresh.nowait, DATA)
    gate.open()
    fresh.wait()
    assert [kernel.name for kernel in t.kernels] == ["reduce"]


LEAVE = """
    policy = dpl.device_policy(sys.argv[1]).nowait
    out = np.memmap(sys.argv[2], np.int64, "w+", shape=3_000_000)
    table = np.arange(3)
    dpl.inclusive_scan(policy, np.ones(len(out), np.int64), out=out).add_done_callback(lambda done: print("called"))
    dpl.transform(policy, np.arange(9), lambda i: table[i])
"""


def test_leaving_the_interpreter_finishes_pending_work(backend, run_script, tmp_path):
    done = run_script(LEAVE, backend.device.id, str(tmp_path / "out"))
    assert np.array_equal(np.fromfile(tmp_path / "out", np.int64), np.arange(1, 3_000_001))
    assert done.stdout == "called\n"
    assert done.stderr.count("nobody collected") == 1
