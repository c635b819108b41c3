"""A pending future is a value on the device. Most calls here are made behind a gate, so none of them may wait."""

import operator

import numpy as np
import pytest
from queue_gate import behind_gate
from samples import check, integers, is_odd, on, stable_order, tens

import pydpl as dpl

N = 20_001
DATA = integers(N)
SUMS = np.cumsum(DATA)
ODD = DATA[is_odd(DATA)]
UNTOUCHED = np.full(N, -1)


@pytest.fixture
def pending(backend):
    """A function that runs `calls(p, *arrays)` behind a gate, on copies of the arrays that live on the device."""

    def run(calls, *arrays):
        return behind_gate(backend, lambda *copies: calls(backend.nowait, *copies), lambda: on(backend, arrays))

    return run


def check_all(futures, expected):
    for position, (future, wanted) in enumerate(zip(futures, expected, strict=True)):
        check(future.result(), wanted, f"future {position}")


def test_as_an_input(pending):
    def calls(p, x):
        sums = dpl.inclusive_scan(p, x)
        return dpl.reduce(p, sums), dpl.transform(p, (sums, x), operator.sub), dpl.inclusive_scan(p, sums)

    check_all(pending(calls, DATA), [SUMS.sum(), SUMS - DATA, np.cumsum(SUMS)])


def test_as_an_output(pending):
    def calls(p, x):
        scanned, filled = dpl.inclusive_scan(p, x), dpl.inclusive_scan(p, x)
        before = dpl.reduce(p, scanned)
        return before, dpl.transform(p, x, tens, out=scanned), dpl.fill(p, filled, 7), scanned, filled

    before, returned, _, scanned, filled = pending(calls, DATA)

    check_all([before, returned, scanned, filled], [SUMS.sum(), tens(DATA), tens(DATA), np.full(N, 7)])


def test_as_an_init_and_as_a_value(pending):
    def calls(p, x, y):
        total = dpl.reduce(p, x)
        return dpl.reduce(p, x, init=total), dpl.exclusive_scan(p, x, init=total), dpl.fill(p, y, total), y

    twice, scanned, _, filled = pending(calls, DATA, UNTOUCHED)

    check_all([twice, scanned], [2 * DATA.sum(), DATA.sum() + SUMS - DATA])
    check(filled, np.full(N, DATA.sum()))


VIEWS = {
    "transform": (lambda x: dpl.views.transform(x, tens), tens),
    "reverse": (dpl.views.reverse, lambda x: x[::-1]),
    "enumerate": (lambda x: dpl.views.transform(dpl.views.enumerate(x), operator.sub), lambda x: np.arange(len(x)) - x),
    "zip": (lambda x: dpl.views.zip(x, x), lambda x: (x, x)),
    "permute": (lambda x: dpl.views.permute(x, x), lambda x: x[x]),
}


@pytest.mark.parametrize("name", VIEWS)
def test_as_part_of_a_view(pending, name):
    view, oracle = VIEWS[name]

    def calls(p, x):
        return [dpl.copy(p, view(source)) for source in (dpl.transform(p, x, tens), dpl.copy_if(p, x, is_odd))]

    check_all(pending(calls, DATA), [oracle(tens(DATA)), oracle(ODD)])


def test_as_a_captured_number(pending):
    def calls(p, x):
        total, how_many = dpl.reduce(p, x), dpl.count_if(p, x, is_odd)
        return [dpl.transform(p, x, lambda v: total - v * how_many)]

    check_all(pending(calls, DATA), [DATA.sum() - DATA * len(ODD)])


def test_as_a_captured_array(pending):
    def calls(p, x):
        sums, odd = dpl.inclusive_scan(p, x), dpl.copy_if(p, x, is_odd)
        return [dpl.transform(p, x, lambda v: sums[v] + odd[-1 - v] + len(odd))]

    check_all(pending(calls, DATA), [SUMS[DATA] + ODD[-1 - DATA] + len(ODD)])


def test_a_variable_that_is_rebound_gives_each_call_its_own_future(pending):
    def calls(p, x):
        results = []
        for _ in range(3):
            total = dpl.reduce(p, x)
            x = dpl.transform(p, x, lambda v: total % 100 + v)  # noqa: B023
            results.append(x)
        return results

    expected = [DATA]
    for _ in range(3):
        expected.append(expected[-1].sum() % 100 + expected[-1])
    check_all(pending(calls, DATA), expected[1:])


def test_on_another_policy(pending):
    other = dpl.device_policy("host").nowait

    def calls(p, x):
        total = dpl.reduce(other, dpl.copy_if(p, x, is_odd))
        return total, dpl.reduce(p, x, init=total)

    check_all(pending(calls, DATA), [ODD.sum(), ODD.sum() + DATA.sum()])


def test_a_blocking_call_and_a_finished_future(backend):
    x = on(backend, DATA)
    odd, total = dpl.copy_if(backend.nowait, x, is_odd), dpl.reduce(backend.nowait, x)

    assert dpl.reduce(backend, odd, init=total) == ODD.sum() + DATA.sum()
    assert odd.done()
    check_all([dpl.reduce(backend.nowait, odd, init=total), odd[2], odd[:3]], [ODD.sum() + DATA.sum(), ODD[2], ODD[:3]])


KEYS = [0, 5, -1, np.s_[:100], np.s_[7:-7], np.s_[-3:], np.s_[5:5], np.s_[len(ODD) - 2 : N], np.s_[N:]]


def test_elements_and_slices(pending):
    def calls(p, x):
        sources = dpl.inclusive_scan(p, x), dpl.copy_if(p, x, is_odd)
        return [source[key] for source in sources for key in KEYS]

    check_all(pending(calls, DATA), [source[key] for source in (SUMS, ODD) for key in KEYS])


def test_elements_and_slices_feed_later_calls(pending):
    def calls(p, x):
        sources = dpl.inclusive_scan(p, x), dpl.copy_if(p, x, is_odd)
        slices = [dpl.reduce(p, source[key]) for source in sources for key in KEYS[3:]]
        return *slices, *(dpl.reduce(p, x, init=source[2:][-1]) for source in sources)

    slices = [source[key].sum() for source in (SUMS, ODD) for key in KEYS[3:]]
    check_all(pending(calls, DATA), [*slices, DATA.sum() + SUMS[-1], DATA.sum() + ODD[-1]])


def test_a_slice_is_a_view(pending):
    def calls(p, x):
        odd = dpl.copy_if(p, x, is_odd)
        return odd, dpl.fill(p, odd[-10:], 0)

    check(pending(calls, DATA)[0].result(), np.concatenate([ODD[:-10], np.zeros(10, np.int64)]))


def test_the_fields_of_a_tuple(pending):
    def calls(p, x):
        parts, totals = dpl.partition_copy(p, x, is_odd), dpl.reduce(p, (x, dpl.inclusive_scan(p, x)))
        return parts[0], parts[-1][:5], totals[1], dpl.reduce(p, parts[1], init=totals[0])

    even = DATA[~is_odd(DATA)]
    check_all(pending(calls, DATA), [ODD, even[:5], SUMS.sum(), even.sum() + DATA.sum()])


def test_the_fields_of_a_tuple_of_numbers_that_has_arrived(backend):
    x = on(backend, DATA)
    totals, ends = (
        dpl.reduce(backend.nowait, (x, dpl.inclusive_scan(backend, x))),
        dpl.minmax_element(backend.nowait, x),
    )
    backend.wait()

    assert (totals[1].result(), totals[:1].result()) == (SUMS.sum(), (DATA.sum(),))
    assert ends[-1].result() == DATA.argmax()


def test_an_element_past_the_end_of_what_was_kept(pending):
    def calls(p, x):
        odd = dpl.copy_if(p, x, is_odd)
        missing = odd[len(ODD)]
        return missing, dpl.reduce(p, x, init=missing), odd[len(ODD) - 1]

    missing, dependant, last = pending(calls, DATA)

    assert isinstance(missing.exception(), IndexError)
    assert isinstance(dependant.exception(), IndexError)
    assert last.result() == ODD[-1]


def in_place(algorithm):
    return lambda p, x: dpl.copy(p, (algorithm(p, x), x)[1])


def runs(x):
    """Return where each run of equal elements starts, and its length."""
    starts = np.flatnonzero(np.diff(x, prepend=-1))
    return starts, np.diff(starts, append=len(x))


def sums_by_key(x):
    keys, counts = np.unique(x, return_counts=True)
    return keys, keys * counts


def largest(x):
    indices = stable_order(x, reverse=True)[:10]
    return x[indices], indices


def merged_with_itself(p, x):
    ordered = dpl.sorted(p, x)
    return dpl.merge(p, ordered, ordered)


CONSUMERS = {
    "transform": (lambda p, x: dpl.transform(p, x, tens), tens),
    "adjacent_difference": (dpl.adjacent_difference, lambda x: np.diff(x, prepend=0)),
    "reverse": (in_place(dpl.reverse), lambda x: x[::-1]),
    "reduce": (dpl.reduce, np.sum),
    "inclusive_scan": (dpl.inclusive_scan, np.cumsum),
    "count_if": (lambda p, x: dpl.count_if(p, x, is_odd), len),
    "is_sorted": (dpl.is_sorted, lambda x: bool((np.diff(x) >= 0).all())),
    "find": (lambda p, x: dpl.find(p, x, 501), lambda x: x.tolist().index(501) if 501 in x else None),
    "max_element": (dpl.max_element, lambda x: int(x.argmax()) if len(x) else None),
    "copy_if": (lambda p, x: dpl.copy_if(p, dpl.transform(p, x, tens), is_odd), lambda x: tens(x)[is_odd(tens(x))]),
    "unique_copy": (dpl.unique_copy, lambda x: x[runs(x)[0]]),
    "sort": (in_place(dpl.sort), np.sort),
    "argsort": (dpl.argsort, stable_order),
    "top_k": (lambda p, x: dpl.top_k(p, x, 10), largest),
    "merge": (merged_with_itself, lambda x: np.sort(x).repeat(2)),
    "lower_bound": (lambda p, x: dpl.lower_bound(p, dpl.sorted(p, x), x), lambda x: np.searchsorted(np.sort(x), x)),
    "run_length_encode": (dpl.run_length_encode, lambda x: (x[runs(x)[0]], runs(x)[1])),
    "reduce_by_key": (lambda p, x: dpl.reduce_by_key(p, x, x), sums_by_key),
    "histogram": (lambda p, x: dpl.histogram(p, x, 8, (0, 1024)), lambda x: np.histogram(x, 8, (0, 1024))[0]),
}
SOURCES = {
    "none": DATA & ~1,
    "one": np.where(np.arange(N) == 77, 501, DATA & ~1),
    "half": DATA,
    "all": DATA | 1,
}
"""By how many of their elements are odd."""


@pytest.mark.parametrize("name", CONSUMERS)
@pytest.mark.one_in(2)
def test_a_result_of_unknown_length_flows_on(pending, name):
    consume, oracle = CONSUMERS[name]

    found = pending(lambda p, *xs: [consume(p, dpl.copy_if(p, x, is_odd)) for x in xs], *SOURCES.values())

    for future, (kept, x) in zip(found, SOURCES.items(), strict=True):
        expected = oracle(x[is_odd(x)])
        if expected is None or isinstance(expected, int):
            assert (type(future.result()), future.result()) == (type(expected), expected), kept
        else:
            check(future.result(), expected, kept)


def test_only_the_filled_part_of_an_out_flows_on(pending):
    def calls(p, x, out):
        return dpl.reduce(p, dpl.copy_if(p, x, is_odd, out=out)), out

    total, out = pending(calls, DATA, UNTOUCHED)

    assert total.result() == ODD.sum()
    check(out, np.concatenate([ODD, UNTOUCHED[len(ODD) :]]))


@pytest.mark.parametrize("length", [100, 16_385, 300_001])
def test_float_bits_do_not_depend_on_whether_the_length_is_known(backend, pending, length):
    def calls(p, x):
        kept = dpl.copy_if(p, x, lambda v: v > 0)
        return dpl.reduce(p, kept), dpl.inclusive_scan(p, kept)

    x = np.full(1_000_003, -1, np.float32)
    x[:length] = 1 + np.random.default_rng(0).random(length, np.float32)

    check_all(pending(calls, x), calls(backend, on(backend, x)))


def test_errors_that_only_the_length_reveals(pending):
    def calls(p, x, even, out):
        odd, nothing = dpl.copy_if(p, x, is_odd), dpl.copy_if(p, even, is_odd)
        return dpl.reduce(p, nothing, max), dpl.transform(p, (odd, x), operator.sub, out=out), out

    empty, mismatched, out = pending(calls, DATA, SOURCES["none"], UNTOUCHED)

    assert isinstance(empty.exception(), ValueError)
    assert isinstance(mismatched.exception(), ValueError)
    check(out, UNTOUCHED)


def refusing(v):
    if v < 0:
        raise ArithmeticError("a negative element")
    return v


def capturing(p, failed, x, out):
    total = dpl.reduce(p, failed)
    return dpl.transform(p, x, lambda v: total - v, out=out)


DEPENDANTS = {
    "input": lambda p, failed, x, out: dpl.inclusive_scan(p, failed, out=out),
    "init": lambda p, failed, x, out: dpl.exclusive_scan(p, x, init=dpl.reduce(p, failed), out=out),
    "view": lambda p, failed, x, out: dpl.copy(p, dpl.views.reverse(failed), out=out),
    "captured": capturing,
    "element": lambda p, failed, x, out: dpl.fill(p, out, failed[0]),
    "slice": lambda p, failed, x, out: dpl.copy_if(p, failed[:100], is_odd, out=out),
    "sort": lambda p, failed, x, out: dpl.sorted(p, failed, out=out),
    "output": lambda p, failed, x, out: dpl.transform(p, x, tens, out=failed),
}


@pytest.mark.parametrize("role", DEPENDANTS)
def test_a_failure_reaches_its_dependants_and_no_other_call(backend, pending, role):
    def calls(p, bad, x, out):
        failed = dpl.transform(p, bad, refusing)
        return failed, DEPENDANTS[role](p, failed, x, out), dpl.reduce(p, x), out

    failed, dependant, independent, out = pending(calls, np.append(DATA[1:], -1), DATA, UNTOUCHED)

    for future in (failed, dependant):
        with pytest.raises(ArithmeticError, match="a negative element"):
            future.result()
    check(out, UNTOUCHED)
    assert independent.result() == DATA.sum()
    backend.wait()


def test_a_failure_reaches_a_later_call_on_any_policy(backend):
    failed, out = dpl.transform(backend.nowait, on(backend, -1 - DATA), refusing), UNTOUCHED.copy()

    assert isinstance(dpl.inclusive_scan(dpl.par.nowait, failed, out=out).exception(), ArithmeticError)
    with pytest.raises(ArithmeticError, match="a negative element"):
        dpl.inclusive_scan(backend, failed, out=out)
    assert isinstance(failed.exception(), ArithmeticError)
    check(out, UNTOUCHED)
