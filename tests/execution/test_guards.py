"""A call is made until it has a plan, and then again with one thing changed."""

import gc
import math
import os
import threading
import types
import weakref

import numpy as np
import pytest

import pydpl as dpl
from pydpl.policies.calls import dispatch

SIZE = 40
SCALE = 2
host_only = pytest.mark.parametrize("backend", ["par"], indirect=True)
on_devices = pytest.mark.parametrize("backend", ["sycl", "cuda"], indirect=True)


def add(left, right):
    return left + right


def times(factor):
    return lambda v: v * factor


def scaled(v):
    return v * SCALE


def same(result, expected):
    result, expected = np.asarray(result), np.asarray(expected)
    return (result.dtype, result.shape, result.tobytes()) == (expected.dtype, expected.shape, expected.tobytes())


@pytest.fixture
def numbers():
    return np.random.default_rng(0).integers(1, 100, SIZE)


@pytest.fixture
def x(backend, numbers):
    return dpl.asarray(numbers.copy(), backend)


def test_a_captured_number_may_change_its_value_and_its_type(backend, warm, x, numbers):
    warm(lambda: dpl.transform(backend, x, times(2)))
    for factor in (3, -(2**55), 0.5, True, np.float32(1.5), 3):
        assert same(dpl.transform(backend, x, times(factor)), numbers * factor)
    with pytest.raises(OverflowError):
        dpl.transform(backend, x, times(2**64))


@host_only
def test_globals_defaults_attributes_and_code_are_read_at_each_call(backend, warm, x, monkeypatch):
    settings = types.ModuleType("settings")
    settings.shift, settings.round = 1, math.floor
    box = types.SimpleNamespace(shift=10)

    def helper(v, step=100):
        return scaled(v) + step

    def f(v):
        return settings.round(helper(v) / 3) + settings.shift

    def through_an_object(v):
        return f(v) + box.shift

    changes = [
        lambda: monkeypatch.setitem(globals(), "SCALE", 5),
        lambda: setattr(settings, "shift", 7),
        lambda: setattr(settings, "round", math.ceil),
        lambda: setattr(box, "shift", 20),
        lambda: setattr(helper, "__defaults__", (200,)),
        lambda: setattr(helper, "__code__", (lambda v, step: scaled(v) - step).__code__),
    ]
    for change in changes:
        for function in (f, through_an_object):
            warm(lambda function=function: dpl.transform(backend, x, function))
        change()
        for function in (f, through_an_object):
            assert dpl.transform(backend, x, function).tolist() == list(map(function, x))
    monkeypatch.delitem(globals(), "SCALE")
    with pytest.raises(dpl.CompileError, match="SCALE"):
        dpl.transform(backend, x, f)


@host_only
def test_a_property_is_read_once_for_each_call(backend, warm, x):
    class Counter:
        reads = 0

        @property
        def step(self):
            self.reads += 1
            return self.reads

    counter = Counter()
    results = [dpl.transform(backend, x, lambda v: v * 0 + counter.step)[0] for _ in range(6)]
    assert results == [1, 2, 3, 4, 5, 6]


@host_only
def test_a_captured_array_may_be_replaced_by_any_other(backend, warm):
    def last_of(table):
        return dpl.transform(backend, range(2), lambda i: table[-1 - i])

    warm(lambda: last_of(np.arange(5)))
    for table in (np.arange(5, 10), np.arange(9), np.arange(10)[::2], np.arange(5.0), np.arange(5, dtype=">i8")):
        assert last_of(table).tolist() == table[:-3:-1].tolist()
    with pytest.raises(IndexError):
        last_of(np.arange(1))


@pytest.mark.parametrize(("dtype", "first", "others"), [("f4", 0.0, (-0.0, 0.1, math.nan)), ("i1", 1, (2, -128))])
def test_a_number_that_is_converted_on_its_way_is_not_taken_for_the_last_one(backend, warm, dtype, first, others):
    out = dpl.empty(3, dtype, backend)
    warm(lambda: dpl.fill(backend, out, first))
    for value in (*others, first):
        dpl.fill(backend, out, value)
        assert same(out, np.full(3, value, dtype))
    if dtype == "i1":
        with pytest.raises(OverflowError):
            dpl.fill(backend, out, 128)


@host_only
def test_an_initial_value_in_an_array_is_read_at_each_call(backend, x):
    init = np.zeros((), np.int64)
    for value in range(6):
        init[()] = value
        assert dpl.reduce(backend, x, init=init) == x.sum() + value


@host_only
def test_options_are_told_apart(backend, warm, x):
    grid = x.reshape(2, 4, 5)
    warm(lambda: dpl.reduce(backend, x, dtype=np.int64))
    for _ in range(3):
        assert same(dpl.reduce(backend, x, dtype=np.float32), x.sum(dtype=np.float32))
        assert same(dpl.reduce(backend, x, dtype=np.dtype("i1")), x.sum(dtype="i1"))
        for axis in (0, 1, 2, None):
            assert same(dpl.reduce(backend, grid, axis=axis), grid.sum(axis))


@pytest.mark.parametrize("axis", [0, 1])
def test_folds_along_an_axis_answer_for_their_own_data(backend, numbers, axis):
    for start in range(5):
        grid = numbers.reshape(5, 8) + start
        x = dpl.asarray(grid, backend)
        assert same(dpl.reduce(backend, x, init=start, axis=axis), grid.sum(axis) + start)
        assert same(dpl.inclusive_scan(backend, x, init=start, axis=axis), grid.cumsum(axis) + start)


@host_only
def test_keywords_and_policies_are_told_apart(backend, warm, x):
    first, expected = int(x[0]), np.where(x == x[0], 0, x)
    warm(lambda: dpl.replace_copy(backend, x, old=first, new=0))
    assert same(dpl.replace_copy(backend, x, new=0, old=first), expected)
    assert same(dpl.replace_copy(backend, x, new=first, old=0), x)
    with pytest.raises(TypeError):
        dpl.replace_copy(backend, x, old=first, out=x)

    tenths = np.full(1000, 0.1, np.float32)
    warm(lambda: dpl.reduce(backend, tenths))
    assert dpl.reduce(dpl.seq, tenths) == tenths.cumsum()[-1] != dpl.reduce(backend, tenths)


@host_only
def test_a_function_that_changes_while_its_call_is_planned_is_not_remembered_wrongly(backend, x, monkeypatch):
    helper = scaled

    def call():
        return dpl.transform(backend, x, lambda v: helper(v))

    def interfering(*arguments):
        nonlocal helper
        helper = abs  # As another thread might.
        return original(*arguments)

    original = dispatch.Algorithm._planned
    with monkeypatch.context() as patch:
        patch.setattr(dispatch.Algorithm, "_planned", interfering)
        backend._plans.clear()
        call(), call(), call()
    assert helper is abs
    assert same(call(), x)
    helper = scaled
    assert same(call(), 2 * x)


def misaligned(numbers):
    array = np.empty(numbers.nbytes + 1, np.uint8)[1:].view(numbers.dtype)
    array[:] = numbers
    return array


@host_only
@pytest.mark.parametrize(
    "changed",
    [
        lambda x: x[:-1],
        lambda x: x[:0],
        lambda x: x[::-1],
        lambda x: np.repeat(x, 2)[::2],
        lambda x: np.broadcast_to(x[:1], x.shape),
        lambda x: x.reshape(5, 8).T,
        lambda x: x.astype(">i8"),
        lambda x: x.view(np.uint64),
        misaligned,
    ],
)
def test_an_input_may_change_its_layout(backend, warm, x, changed):
    warm(lambda: dpl.inclusive_scan(backend, x, add))
    for _ in range(4):
        x += 1
        assert same(dpl.inclusive_scan(backend, changed(x), add), changed(x).cumsum())


@host_only
def test_an_array_may_change_in_place(backend, warm, x):
    out = np.zeros(SIZE, np.int64)
    warm(lambda: dpl.transform(backend, x, scaled, out=out))
    out.dtype = np.dtype(">i8")
    assert dpl.transform(backend, x, scaled, out=out).tolist() == (x * 2).tolist()
    out.dtype, out.flags.writeable, before = np.dtype(np.int64), False, out.tobytes()
    with pytest.raises(ValueError, match="read-only"):
        dpl.transform(backend, x, scaled, out=out)
    assert out.tobytes() == before
    with pytest.raises(TypeError, match="masked"):
        dpl.transform(backend, np.ma.array(x), scaled, out=np.zeros_like(x))


@host_only
def test_the_fields_of_records_may_be_renamed_in_place(backend, warm):
    records = np.array([(1, 2), (3, 4)], [("left", "i8"), ("right", "i8")])

    def lefts():
        return dpl.transform(backend, records, lambda record: record.left).tolist()

    assert warm(lefts) == [1, 3]
    records.dtype.names = ("right", "left")
    assert lefts() == [2, 4]


@on_devices
def test_a_slice_that_is_not_aligned_as_the_last_one_was(backend, warm, x, numbers):
    warm(lambda: dpl.inclusive_scan(backend, x[:32], add))
    for start in (1, 2, 3, 1, 1, 2):
        assert same(dpl.inclusive_scan(backend, x[start : start + 32], add), numbers[start : start + 32].cumsum())


@pytest.mark.parametrize("first_shift", [0, SIZE, -SIZE])
def test_an_output_may_move_onto_its_input_and_off_it(backend, warm, first_shift):
    def shifted_by(shift):
        memory = dpl.asarray(np.arange(4 * SIZE), backend)
        dpl.inclusive_scan(backend, memory[SIZE : 2 * SIZE], add, out=memory[SIZE + shift : 2 * SIZE + shift])
        expected = np.arange(4 * SIZE)
        expected[SIZE + shift : 2 * SIZE + shift] = expected[SIZE : 2 * SIZE].cumsum()
        assert same(memory, expected), shift

    warm(lambda: shifted_by(first_shift))
    for shift in (*range(-SIZE, SIZE + 3, 2), *[0] * 9, 2, SIZE):
        shifted_by(shift)


def test_an_output_may_become_a_captured_array(backend, warm, x, numbers):
    def mirrored(table, out):
        return dpl.transform(backend, range(SIZE), lambda i: table[-1 - i], out=out)

    warm(lambda: mirrored(x, dpl.empty(SIZE, np.int64, backend)))
    for turn in range(5):
        assert same(mirrored(x, x), numbers[:: 1 if turn % 2 else -1])


def test_one_array_passed_twice_may_become_two(backend, warm, x, numbers):
    warm(lambda: dpl.transform(backend, (x, x), add))
    assert same(dpl.transform(backend, (x, dpl.asarray(-3 * numbers, backend)), add), -2 * numbers)


@host_only
def test_the_fields_of_records_are_found_in_other_arrays(backend, warm):
    def records(start):
        return np.array([(start + i, 0.5 * i) for i in range(4)], [("count", "i2"), ("weight", "f8")])

    warm(lambda: dpl.reverse_copy(backend, records(0)))
    assert same(dpl.reverse_copy(backend, records(7)), records(7)[::-1])


def test_each_call_gets_a_result_of_its_own_or_its_own_out(backend, warm, x, numbers):
    earlier = warm(lambda: dpl.transform(backend, x, times(2)))
    later = dpl.transform(backend, x, times(3))
    assert type(later) is type(x)
    assert same(earlier, 2 * numbers)
    warm(lambda: dpl.transform(backend, x, times(2), out=earlier))
    assert dpl.transform(backend, x, times(2), out=later) is later


def test_failures_that_depend_on_the_data_are_raised(backend, warm, x):
    def checked(limit, error):
        def check(v):
            if v > limit:
                raise error("too large")
            return v

        return check

    warm(lambda: dpl.transform(backend, x, checked(100, KeyError)))
    for error in (KeyError, OSError):
        with pytest.raises(error, match="too large"):
            dpl.transform(backend, x, checked(0, error))
    assert same(dpl.transform(backend, x, checked(100, KeyError)), x)


@host_only
def test_too_short_an_out_is_refused_with_nothing_written_past_it(backend, warm, x):
    def above(limit):
        return dpl.copy_if(backend, x, lambda v: v > limit, out=memory[:5])

    memory = np.zeros(SIZE, np.int64)
    warm(lambda: above(100))
    with pytest.raises(ValueError, match="holds 5 elements"):
        above(0)
    assert not memory[5:].any()


@on_devices
def test_an_operand_may_move_out_of_reach(backend, warm, x, numbers):
    for policy in (backend, backend.strict):
        warm(lambda policy=policy: dpl.reduce(policy, x))
    for _ in range(5):
        numbers += 1
        assert dpl.reduce(backend, numbers) == numbers.sum()
        with pytest.raises(dpl.AccessError):
            dpl.reduce(backend.strict, numbers)


@on_devices
def test_a_new_result_is_of_the_kind_of_memory_that_its_input_is(backend, warm, numbers):
    for memory in ("device", "shared", "host"):
        x = dpl.asarray(numbers, backend, memory=memory)
        assert warm(lambda x=x: dpl.transform(backend, x, scaled)).memory == memory


def test_pending_work_on_an_operand_comes_first(backend, warm, x):
    warm(lambda: dpl.reduce(backend, x))
    gate = np.zeros(1, np.int64)

    def wait_for_gate(_):
        while not dpl.atomic.fetch_add(gate, 0, 0):
            pass

    dpl.for_each(dpl.seq.nowait, range(1), wait_for_gate)
    dpl.fill(dpl.seq.nowait, x, 1)
    threading.Timer(0.2, gate.fill, [1]).start()
    assert dpl.reduce(backend, x) == SIZE


def test_a_planned_call_is_traced(backend, warm, x):
    with dpl.trace() as trace:
        warm(lambda: dpl.inclusive_scan(backend, x, add))
    assert [(each.name, each.device) for each in trace.kernels] == [("scan", backend.device)] * 3


@host_only
def test_debugging_may_be_switched_on_later(backend, warm, x, monkeypatch):
    monkeypatch.setenv("PYDPL_DEBUG", "0")
    warm(lambda: dpl.copy_if(backend, x, lambda v: v > 50))
    monkeypatch.setenv("PYDPL_DEBUG", "1")
    kept = dpl.copy_if(backend, x, lambda v: v > 50)
    assert set(kept.base[len(kept) :].tobytes()) == {0xA5}


@on_devices
def test_debugging_checks_the_pointers_of_a_planned_call(backend, warm, x, monkeypatch):
    monkeypatch.setenv("PYDPL_DEBUG", "1")
    warm(lambda: dpl.for_each(backend, x, scaled))
    monkeypatch.setattr(type(backend._queue.place), "recognises", lambda place, address: False)
    with pytest.raises(dpl.AccessError, match="PYDPL_DEBUG"):
        dpl.for_each(backend, x, scaled)


@pytest.mark.parametrize("backend", ["par_unseq"], indirect=True)
def test_the_thread_count_is_read_at_each_call(backend, warm, monkeypatch):
    x = np.ones(1 << 21, np.int64)
    warm(lambda: dpl.reduce(backend, x))
    monkeypatch.setenv("PYDPL_NUM_THREADS", "none")
    with pytest.raises(ValueError, match="PYDPL_NUM_THREADS"):
        dpl.reduce(backend, x)


@host_only
def test_calls_that_keep_differing_do_not_fill_the_table(backend, warm, x, monkeypatch):
    monkeypatch.setattr(dispatch, "_MOST_ENTRIES", 10)
    for rank in range(1, 30):
        assert dpl.reduce(backend, x.reshape(*[1] * rank, -1)) == x.sum()
    assert len(backend._plans) < 15
    assert warm(lambda: dpl.reduce(backend, x)) == x.sum()


def test_new_lengths_views_and_pending_futures_keep_the_plan(backend, slow_calls):
    def calls(size):
        x = numbers[:size]
        kept = dpl.copy_if(backend.nowait, dpl.views.transform(x, times(size)), lambda v: v > 0)
        return dpl.reduce(backend, dpl.inclusive_scan(backend, dpl.views.reverse(x))), kept.result()

    numbers = dpl.asarray(np.ones(1000, np.int64), backend)
    calls(100), calls(101)  # Read from its end, an array may or may not be aligned.
    slow_calls.clear()
    for size in range(102, 200):
        total, kept = calls(size)
        assert (total, kept.tolist()) == (size * (size + 1) // 2, [size] * size)
    assert slow_calls == []


def test_no_array_is_kept_alive(backend, warm):
    def call():
        table, x = (dpl.asarray(np.arange(SIZE), backend) for _ in range(2))
        result = dpl.transform(backend, x, lambda i: table[i])
        dpl.transform_reduce(backend, x, lambda i: i, lambda a, b: a + b + table[0])
        arrays = (table, x, result)
        owners.extend(weakref.ref(each if type(each) is np.ndarray else each._buffer.owner) for each in arrays)

    owners = []
    warm(call)
    gc.collect()
    assert [owner() for owner in owners] == [None] * 9


def test_threads_share_a_plan_and_nothing_else(backend, warm, x, numbers):
    def work(factor):
        totals[factor] = {int(dpl.transform_reduce(backend, x, times(factor))) for _ in range(100)}

    totals = {}
    warm(lambda: work(0))
    threads = [threading.Thread(target=work, args=(factor,)) for factor in range(1, 5)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert totals == {factor: {factor * numbers.sum()} for factor in range(5)}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:.*fork:RuntimeWarning")
def test_a_forked_child_runs_plans_on_the_host_and_refuses_a_device(backend, warm, x, numbers):
    warm(lambda: dpl.reduce(backend, x))
    if not (child := os.fork()):
        status = 2
        try:
            status = int(dpl.reduce(backend, x) != numbers.sum())
        except dpl.DeviceError:
            status = 3
        finally:
            os._exit(status)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == (0 if backend.device.backend == "host" else 3)


@pytest.mark.parametrize("backend", ["cuda"], indirect=True)
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_work_that_another_library_has_queued_comes_first(backend, warm, library):
    module = pytest.importorskip(library)
    x = module.zeros(1 << 26, dtype=module.int32, **({"device": "cuda"} if library == "torch" else {}))
    warm(lambda: dpl.inclusive_scan(backend, x[-SIZE:], add))
    stream = module.cuda.stream(module.cuda.Stream()) if library == "torch" else module.cuda.Stream(non_blocking=True)
    with stream:
        for _ in range(50):
            x += 1
        result = dpl.inclusive_scan(backend, x[-SIZE:], add)
        assert type(result) is type(x)
        assert result.tolist() == list(range(50, 50 * SIZE + 1, 50))


@pytest.mark.parametrize("backend", ["sycl"], indirect=True)
def test_work_that_dpnp_has_queued_comes_first(backend, warm):
    dpnp = pytest.importorskip("dpnp")
    x = dpnp.zeros(1 << 22, dtype="i4", sycl_queue=backend.queue)
    warm(lambda: dpl.inclusive_scan(backend, x[-SIZE:], add))
    for _ in range(5):
        x += 1
    result = dpl.inclusive_scan(backend, x[-SIZE:], add)
    assert type(result) is type(x)
    assert dpnp.asnumpy(result).tolist() == list(range(5, 5 * SIZE + 1, 5))
