"""`dpl.record`, under every kind of policy."""

import contextlib
import gc
import operator
import os
import signal
import threading

import numpy as np
import pytest
from queue_gate import Gate, behind_gate
from samples import check, integers, is_odd, on, tens

import pydpl as dpl

N = 20_001
DATA = integers(N)
OTHER = integers(N, seed=1)
ZEROS = np.zeros(N, np.int64)


class Setting:
    """A policy to record under, and `home`, a blocking one in whose memory the arrays live."""

    def __init__(self, policy, home, is_nowait=False):
        self.policy, self.home, self.is_nowait = policy, home, is_nowait

    def put(self, x):
        return on(self.home, x)

    def overwrite(self, x, values):
        dpl.copy(self.home, values, out=x)

    def record(self, body):
        """Return a `step` that waits even under `nowait`."""
        step = dpl.record(self.policy, body)
        return (lambda **options: step(**options).result(60)) if self.is_nowait else step


WAYS = [f"{way}-{name}" for way in ("plain", "auto", "nowait") for name in ("par", "sycl", "cuda")]


@pytest.fixture(params=["plain-seq", *WAYS, "team-par", "team-sycl", "team-cuda"])
def setting(request, named_policy):
    way, name = request.param.split("-")
    home = named_policy(name)
    if way == "team":
        home = dpl.distributed_policy([dpl.par, home])
    return Setting({"auto": dpl.auto, "nowait": home.nowait}.get(way, home), home, way == "nowait")


def adding(amount):
    return lambda v: v + amount


def test_recording_calls_the_body_once_and_runs_nothing(setting):
    x, returned = setting.put(DATA), []

    def body(p):
        returned.append((dpl.for_each(p, x, adding(1)), dpl.reduce(p, x), dpl.inclusive_scan(p, x)))

    with dpl.trace() as t:
        step = setting.record(body)

    assert t.kernels == []
    check(x, DATA)
    assert step() is step(times=3) is None
    check(x, DATA + 4)
    assert len(returned) == 1
    assert all(isinstance(future, dpl.Future) for future in returned[0])


def test_a_run_returns_the_values_of_its_last_round(setting):
    x = setting.put(DATA)

    def body(p):
        dpl.for_each(p, x, adding(1))
        return dpl.reduce(p, x)

    step = setting.record(body)

    check(step(), (DATA + 1).sum())
    check(step(times=50), (DATA + 51).sum())


def test_futures_are_replaced_inside_tuples_lists_and_dicts(setting):
    x = setting.put(DATA)

    def body(p):
        total, sums = dpl.reduce(p, x), dpl.inclusive_scan(p, x)
        return {"numbers": [total, (dpl.count_if(p, x, is_odd), "odd")], "sums": sums, "last": sums[-1], "x": x}

    result = setting.record(body)()

    assert list(result) == ["numbers", "sums", "last", "x"]
    assert result["numbers"] == [DATA.sum(), (is_odd(DATA).sum(), "odd")]
    assert type(result["numbers"][1][0]) is int
    assert result["x"] is x
    check(result["sums"], np.cumsum(DATA))
    check(result["last"], DATA.sum())


def test_a_body_with_no_calls(setting):
    assert setting.record(lambda p: [1, None])(times=2) == [1, None]


def test_every_run_reads_the_arrays_as_they_are_then(setting):
    x, on_host = setting.put(DATA), DATA.copy()
    step = setting.record(lambda p: dpl.transform(p, (x, on_host), operator.sub))
    check(step(), ZEROS)

    setting.overwrite(x, OTHER)
    check(step(), OTHER - DATA)

    on_host[:] = 5
    check(step(), OTHER - 5)


def test_an_output_on_the_host_is_written_at_every_run(setting):
    x, out = setting.put(DATA), ZEROS.copy()
    step = setting.record(lambda p: dpl.inclusive_scan(p, x, out=out))

    for values in (DATA, OTHER):
        setting.overwrite(x, values)
        assert step(times=2) is out
        check(out, np.cumsum(values))


def test_returned_arrays_are_new_at_each_run(setting):
    x = setting.put(DATA)

    def body(p):
        dpl.for_each(p, x, adding(1))
        return dpl.inclusive_scan(p, x), dpl.copy_if(p, x, is_odd)

    step = setting.record(body)
    results = [step(times=2) for _ in range(3)]

    for run, found in enumerate(results, 1):
        values = DATA + 2 * run
        check(found, (np.cumsum(values), values[is_odd(values)]), f"run {run}")
        assert type(found[0]) is type(x)


def test_lengths_may_change_from_run_to_run(setting):
    x = setting.put(DATA)

    def body(p):
        smallest = dpl.sorted(p, dpl.copy_if(p, x, is_odd))[:100]
        return smallest, dpl.reduce(p, smallest)

    step = setting.record(body)

    for values in (DATA, DATA & ~1, DATA | 1, np.where(DATA == 501, DATA, 0), OTHER):
        setting.overwrite(x, values)
        smallest = np.sort(values[is_odd(values)])[:100]
        check(step(), (smallest, smallest.sum()))


def test_floats_get_the_bits_of_the_same_calls_unrecorded(setting):
    start = np.random.default_rng(0).random(100_003, np.float32)

    def normalising(x):
        def body(p):
            total = dpl.reduce(p, x)
            dpl.transform(p, (x, dpl.inclusive_scan(p, x)), lambda v, sums: v + sums / total, out=x)
            return total

        return body

    recorded, unrecorded, expected = setting.put(start), setting.put(start), start.astype(np.float64)
    for _ in range(3):
        total = normalising(unrecorded)(setting.home)
        expected += np.cumsum(expected) / expected.sum()

    check(setting.record(normalising(recorded))(times=3), total)
    check(recorded, unrecorded)
    np.testing.assert_allclose(np.asarray(recorded), expected, rtol=1e-4)


def test_what_a_function_captures_is_read_at_each_run(setting):
    x, amount, table = setting.put(DATA), 1, np.arange(1000)

    def look_up(v):
        return table[v] + amount

    step = setting.record(lambda p: dpl.transform(p, x, look_up))
    check(step(), DATA + 1)

    amount = 7
    check(step(), DATA + 7)

    table *= 2
    check(step(), 2 * DATA + 7)

    table = np.arange(2000)[::-1].copy()
    check(step(), 1999 - DATA + 7)


def test_a_captured_number_may_change_its_type(setting):
    x, amount = setting.put(DATA), 1

    def shifted(v):
        return v + amount

    step = setting.record(lambda p: dpl.transform(p, x, shifted))
    check(step(), DATA + 1)

    amount = 0.5
    check(step(), DATA + 0.5)


def test_rebinding_a_closure_variable_records_the_body_again(setting):
    x, function, start, recordings = setting.put(DATA), tens, 0, []

    def body(p):
        recordings.append(p)
        return dpl.reduce(p, dpl.transform(p, x, function), init=start)

    step = setting.record(body)
    assert (step(), len(recordings)) == (tens(DATA).sum(), 1)

    x = setting.put(OTHER[:777])
    assert (step(), step(), len(recordings)) == (*[tens(OTHER[:777]).sum()] * 2, 2)

    function = adding(1)
    assert (step(), len(recordings)) == ((OTHER[:777] + 1).sum(), 3)

    start = 5
    assert (step(), len(recordings)) == ((OTHER[:777] + 1).sum() + 5, 4)


global_array, global_amount = None, 0


def add_global_amount(v):
    return v + global_amount


def body_of_globals(p):
    return dpl.transform(p, global_array, add_global_amount)


def test_globals_are_never_stale(setting, monkeypatch):
    monkeypatch.setitem(globals(), "global_array", setting.put(DATA))
    step = setting.record(body_of_globals)
    check(step(), DATA)

    monkeypatch.setitem(globals(), "global_amount", 3)
    check(step(), DATA + 3)

    monkeypatch.setitem(globals(), "global_array", setting.put(OTHER[:777]))
    check(step(), OTHER[:777] + 3)


def test_a_local_that_the_body_rebinds_keeps_its_value_at_each_call(setting):
    x = setting.put(DATA)

    def body(p):
        y = x
        for digit in (1, 2, 3):
            total = dpl.reduce(p, y)
            y = dpl.transform(p, y, lambda v: 10 * v + digit + total % 7)  # noqa: B023
        return y

    expected = DATA
    for digit in (1, 2, 3):
        expected = 10 * expected + digit + expected.sum() % 7
    step = setting.record(body)

    check(step(), expected)
    check(step(times=2), expected)


def test_a_recording_keeps_its_arrays_alive(setting):
    arrays = [setting.put(DATA)]
    step = setting.record(lambda p: dpl.inclusive_scan(p, arrays.pop()))
    gc.collect()
    others = [setting.put(ZEROS) for _ in range(3)]

    check(step(), np.cumsum(DATA))
    assert not any(np.asarray(each).any() for each in others)


@pytest.mark.parametrize("wait", [operator.methodcaller("result"), bool, float], ids=["result", "bool", "float"])
def test_waiting_inside_the_body_raises_and_names_the_line(setting, wait):
    x = setting.put(DATA)

    def body(p):
        dpl.for_each(p, x, adding(1))
        wait(dpl.reduce(p, x))

    with pytest.raises(RuntimeError, match=rf"test_recordings\.py\D+{body.__code__.co_firstlineno + 2}\b"):
        dpl.record(setting.policy, body)

    check(x, DATA)
    assert setting.record(lambda p: dpl.reduce(p, x))() == DATA.sum()


def test_an_error_of_the_bodys_own_is_raised_by_record(setting):
    x = setting.put(DATA)

    def body(p):
        dpl.for_each(p, x, adding(1))
        raise LookupError

    with pytest.raises(LookupError):
        dpl.record(setting.policy, body)

    assert dpl.reduce(setting.home, x) == DATA.sum()


def below_three(v):
    if v >= 3:
        raise ArithmeticError("too large")
    return v


def test_an_error_ends_the_run_and_the_recording_runs_again(setting):
    rounds, out = setting.put(ZEROS), setting.put(ZEROS)

    def body(p):
        dpl.for_each(p, rounds, adding(1))
        return dpl.inclusive_scan(p, dpl.transform(p, rounds, below_three), out=out)

    step = setting.record(body)

    for _ in range(2):
        with pytest.raises(ArithmeticError, match="too large"):
            step(times=20)
        check(rounds, ZEROS + 3)
        check(out, np.cumsum(ZEROS + 2))

        setting.overwrite(rounds, ZEROS)
        check(step(), np.cumsum(ZEROS + 1))
    setting.policy.wait()


def test_an_error_is_raised_though_the_body_drops_its_future(setting):
    x = setting.put(ZEROS + 3)

    def body(p):
        dpl.transform(p, x, below_three)
        return dpl.reduce(p, x)

    with pytest.raises(ArithmeticError, match="too large"):
        setting.record(body)()


def test_a_warm_recording_compiles_nothing(setting):
    x = setting.put(DATA)
    step = setting.record(lambda p: dpl.reduce(p, dpl.copy_if(p, x, is_odd)))
    step()
    setting.overwrite(x, OTHER)

    with dpl.trace() as t:
        total = step(times=3)

    assert (total, t.compiles) == (OTHER[is_odd(OTHER)].sum(), [])


def test_under_nowait_runs_are_pending_futures_that_keep_their_order(backend):
    x, amount = on(backend, DATA), 0

    def shifted(v):
        return v + amount

    def body(p):
        dpl.for_each(p, x, shifted)
        return dpl.inclusive_scan(p, x)

    def start_again():
        dpl.copy(backend, DATA, out=x)
        return ()

    def calls():
        nonlocal amount
        amount = 1
        first = step(times=3)
        amount = 10
        return first, step(), dpl.reduce(backend.nowait, first), dpl.reduce(backend.nowait, x)

    step = dpl.record(backend.nowait, body)
    first, second, total_of_first, total = behind_gate(backend, calls, start_again)

    check(first.result(), np.cumsum(DATA + 3))
    check(second.result(), np.cumsum(DATA + 13))
    assert (total_of_first.result(), total.result()) == (np.cumsum(DATA + 3).sum(), (DATA + 13).sum())


def test_a_run_comes_after_pending_calls_on_another_policy(backend):
    x, other = on(backend, ZEROS), dpl.device_policy("host")
    step = dpl.record(backend.nowait, lambda p: dpl.reduce(p, x))

    def start_again():
        dpl.fill(backend, x, 0)
        return ()

    _, total = behind_gate(other, lambda: (dpl.fill(other.nowait, x, 3), step()), start_again)

    assert total.result() == 3 * N


def test_a_strict_recording_refuses_an_operand_elsewhere(device):
    with pytest.raises(dpl.AccessError):
        dpl.record(device.strict, lambda p: dpl.reduce(p, DATA))()


@contextlib.contextmanager
def interrupted():
    """Press Ctrl-C soon after the block starts, and expect that to end it."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    presser = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    gc.disable()  # Python drops a signal that arrives during a finaliser.
    try:
        with pytest.raises(KeyboardInterrupt):
            presser.start()
            try:
                yield
            finally:
                presser.cancel()
                presser.join()
    finally:
        gc.enable()
        signal.signal(signal.SIGINT, previous)


def test_ctrl_c_ends_a_run_of_many_rounds(backend):
    many, rounds = 10**6, on(backend, ZEROS)

    def body(p):
        dpl.for_each(p, rounds, adding(1))
        return dpl.reduce(p, rounds)

    step = dpl.record(backend, body)
    step()

    with interrupted():
        step(times=many)

    assert dpl.reduce(backend, rounds) < many * N
    dpl.fill(backend, rounds, 0)
    assert step(times=3) == 3 * N


def test_ctrl_c_ends_a_run_whose_kernel_does_not_return(backend):
    gate, x = Gate(backend), on(backend, DATA)

    def body(p):
        dpl.for_each(p, range(1), gate.spin)
        return dpl.inclusive_scan(p, x)

    step = dpl.record(backend, body)
    step(times=2)

    with gate.shut(), interrupted():
        step(times=2)

    assert not gate.was_forced
    check(step(), np.cumsum(DATA))
    assert dpl.reduce(backend.nowait, x).result(60) == DATA.sum()
