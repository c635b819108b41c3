"""Ctrl-C ends any long call or wait within a second, and the library works afterwards.

The work here goes on until the test lets it end, so a call that is deaf to the signal is late however fast it runs.
"""

import asyncio
import contextlib
import gc
import os
import signal
import threading
import time

import numpy as np
import pytest
from effort import only_under_stress
from queue_gate import flags_for

import pydpl as dpl
from pydpl.policies.memory import transfer

ENDLESS = dpl.views.iota(2**42)
DATA = np.arange(100_000)
SECONDS_TO_ANSWER = 1


class Gate:
    """Functions that are slow while it is shut, and fail once it is open."""

    def __init__(self, policy):
        flag, self._set = flags_for(policy)

        def passing(v):
            if dpl.atomic.fetch_add(flag, 0, 0):
                raise StopIteration
            return v

        def peeking(v):
            """For a team, whose functions may not write."""
            if flag[0]:
                raise StopIteration
            return v

        def spinning(v):
            while passing(v) == v:
                pass
            return v

        def counting(v):
            for _ in range(2**62):
                v = passing(v)
            return v

        def nesting(v):
            for _ in range(1000):
                for _ in range(1000):
                    for _ in range(1000):
                        v = passing(v)
            return v

        self.passing, self.peeking = passing, peeking
        self.spinning, self.counting, self.nesting = spinning, counting, nesting

    def open(self):
        self._set(1)

    def rehearse(self, call):
        """Compile the kernels of a call, so that the signal finds it running."""
        self.open()
        with contextlib.suppress(StopIteration):
            call()
        self._set(0)


@contextlib.contextmanager
def handling(number, handler):
    previous = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, previous)


def assert_interruptible(call, rescue=lambda: None, after=0.15):
    sent, answered = [], threading.Event()

    def press():
        if not answered.wait(after):
            sent.append(time.monotonic())
            os.kill(os.getpid(), signal.SIGINT)
            answered.wait(2 * SECONDS_TO_ANSWER)
        rescue()

    presser = threading.Thread(target=press)
    with handling(signal.SIGINT, signal.default_int_handler):
        gc.disable()  # Python drops a signal that arrives during a finaliser.
        try:
            with pytest.raises(KeyboardInterrupt):
                presser.start()
                call()
            late = time.monotonic() - sent[0]
        finally:
            gc.enable()
            answered.set()
            presser.join()
    assert late < SECONDS_TO_ANSWER


def assert_usable(policy):
    assert np.array_equal(dpl.inclusive_scan(policy, DATA), np.cumsum(DATA))
    assert dpl.reduce(policy.nowait, DATA).result(60) == DATA.sum()


def assert_gated_call_is_interruptible(policy, gate, call):
    gate.rehearse(call)
    assert_interruptible(call, gate.open)
    assert_usable(policy)


LONG_CALLS = {
    "map": lambda p, x: dpl.copy(p, x, out=dpl.views.discard(len(x))),
    "reduce": lambda p, x: dpl.reduce(p, x),
    "scan": lambda p, x: dpl.inclusive_scan(p, x, out=dpl.views.discard(len(x))),
    "find": lambda p, x: dpl.find(p, x, -1),
    "select": lambda p, x: dpl.copy_if(p, x, lambda v: v < 0, out=np.empty(1, np.int64)),
    "histogram": lambda p, x: dpl.histogram(p, x, 4, (0, 4)),
}


@pytest.mark.parametrize("name", LONG_CALLS)
@pytest.mark.parametrize("policy_name", ["seq", "par"])
def test_a_host_call_on_many_elements(named_policy, policy_name, name):
    policy = named_policy(policy_name)
    gate = Gate(policy)
    x = dpl.views.transform(ENDLESS[: 2**28 if name == "histogram" else 2**35], gate.passing)
    assert_gated_call_is_interruptible(policy, gate, lambda: LONG_CALLS[name](policy, x))


@pytest.mark.parametrize(
    ("name", "n", "loop"),
    [("map", 1, "nesting"), ("map", 5000, "counting"), ("reduce", 3, "spinning"), ("scan", 5000, "spinning")],
)
def test_a_host_call_whose_function_never_returns(name, n, loop):
    policy = dpl.par.with_threads(3)
    gate = Gate(policy)
    x = dpl.views.transform(ENDLESS[:n], getattr(gate, loop))
    assert_gated_call_is_interruptible(policy, gate, lambda: LONG_CALLS[name](policy, x))


def test_a_scan_whose_other_threads_wait_for_a_block_that_never_ends():
    policy = dpl.par.with_threads(3)
    gate = Gate(policy)
    spinning, stuck = gate.spinning, np.zeros(1, np.int64)
    x = dpl.views.transform(ENDLESS[:5000], lambda v: spinning(v) if v == stuck[0] else v)
    for stuck[0] in (100, 600, 1100):
        assert_gated_call_is_interruptible(policy, gate, lambda: LONG_CALLS["scan"](policy, x))


@pytest.mark.parametrize("name", ["map", "reduce"])
def test_a_device_kernel(device, name):
    gate = Gate(device)
    x = dpl.views.transform(ENDLESS[:4], gate.counting)
    assert_gated_call_is_interruptible(device, gate, lambda: LONG_CALLS[name](device, x))


def test_a_staged_call(device, monkeypatch):
    monkeypatch.setattr(transfer, "CHUNK_BYTES", 4096)
    gate = Gate(device)
    x = np.lib.stride_tricks.sliding_window_view(np.ones(2**17, np.int8), 2**16)
    assert_gated_call_is_interruptible(device, gate, lambda: dpl.transform_reduce(device, x, gate.passing))


def test_a_staged_call_whose_kernel_never_returns(device, monkeypatch):
    monkeypatch.setattr(transfer, "CHUNK_BYTES", 4096)
    gate = Gate(device)
    passing, counting = gate.passing, gate.counting

    def stuck_later(v):
        return counting(v) if v % 512 == 0 and v > 1000 else passing(v)

    assert_gated_call_is_interruptible(device, gate, lambda: dpl.transform(device, DATA, stuck_later))


def test_a_team_call():
    team, gate = dpl.distributed_policy([dpl.par, dpl.seq]), Gate(dpl.par)
    assert_gated_call_is_interruptible(team, gate, lambda: dpl.transform_reduce(team, ENDLESS, gate.peeking))


async def _awaited(future):
    await future


WAITS = {
    "result": lambda policy, future, out: future.result(),
    "exception": lambda policy, future, out: future.exception(),
    "await": lambda policy, future, out: asyncio.run(_awaited(future)),
    "wait": lambda policy, future, out: policy.wait(),
    "queue": lambda policy, future, out: dpl.reduce(policy, DATA),
    "conflict": lambda policy, future, out: dpl.reduce(dpl.seq, out),
    "argument": lambda policy, future, out: dpl.reduce(dpl.seq, future),
}


@pytest.mark.parametrize("name", WAITS)
def test_a_wait_for_a_pending_call(backend, name):
    policy, gate, out = dpl.device_policy(backend.device), Gate(backend), dpl.zeros(1, np.int64, backend)
    gate.rehearse(lambda: dpl.transform(policy, range(1), gate.counting, out=out))
    future = dpl.transform(policy.nowait, range(1), gate.counting, out=out)
    assert_interruptible(lambda: WAITS[name](policy, future, out), gate.open)
    assert isinstance(future.exception(60), StopIteration), "the pending call goes on to its own end"
    assert_usable(policy)


def test_a_handler_that_returns_lets_the_call_go_on_and_one_that_raises_is_heard():
    gate, heard = Gate(dpl.seq), []

    def handler(*_):
        heard.append(dpl.reduce(dpl.par, DATA))
        if len(heard) == 3:
            raise SystemExit(7)
        threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGUSR1)).start()

    def call():
        dpl.transform(dpl.seq, range(1), gate.spinning)

    gate.rehearse(call)
    timers = [threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGUSR1)), threading.Timer(20, gate.open)]
    with handling(signal.SIGUSR1, handler), pytest.raises(SystemExit, match="7"):
        for timer in timers:
            timer.start()
        call()
    timers[1].cancel()
    assert heard == [DATA.sum()] * 3


def _slowly_less(a, b):
    mixed = a
    for _ in range(2000):
        mixed = mixed * mixed + b
    return a < b and mixed != -12345


@pytest.mark.parametrize("after", [0.02, 0.2])
def test_an_interrupted_sort_leaves_a_permutation(after):
    x = np.random.default_rng(0).permutation(2**19)
    dpl.sort(dpl.par, x[:100].copy(), comp=_slowly_less)
    assert_interruptible(lambda: dpl.sort(dpl.par, x, comp=_slowly_less), after=after)
    assert np.array_equal(np.sort(x), np.arange(len(x)))


HUGE_CALLS = {
    "sort": dpl.sort,
    "stable_sort": dpl.stable_sort,
    "argsort": dpl.argsort,
    "nth_element": lambda p, x: dpl.nth_element(p, x, len(x) // 2),
    "sort_rows": lambda p, x: dpl.sort(p, x.reshape(4, -1), axis=1),
    "partition": lambda p, x: dpl.stable_partition(p, x, lambda v: v % 3 == 0),
}


@only_under_stress
@pytest.mark.parametrize("name", HUGE_CALLS)
@pytest.mark.parametrize("policy_name", ["seq", "par"])
def test_a_host_call_on_two_gigabytes(named_policy, policy_name, name):
    policy, x = named_policy(policy_name), np.random.default_rng(0).integers(2**62, size=2**28)
    HUGE_CALLS[name](policy, x[: 2**22].copy())
    checksum = np.bitwise_xor.reduce(x), x.sum()
    assert_interruptible(lambda: HUGE_CALLS[name](policy, x))
    assert (np.bitwise_xor.reduce(x), x.sum()) == checksum, "elements were lost"
