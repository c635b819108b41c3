"""`print` in a function, and numbers in its exceptions. The oracle is the same function, run by Python."""

import numpy as np
import pytest

import pydpl as dpl

N = 3000
RECORDS = np.array(
    [(-3, 0.1, 1 / 3, 1 - 2j, True, "2021-03-01"), (4, np.nan, -np.inf, 0, False, "NaT")],
    [("i", "i1"), ("h", "f2"), ("f", "f4"), ("c", "c8"), ("b", "?"), ("t", "M8[D]")],
)


def describe(e):
    print("record", e, (e["i"], (e["f"], 2.5)), None if e["b"] else e["c"], sep=" | ", end=";")
    print(f"{e['f']=} {e['f']:{'>'}9.3f} {e['h']!s} {e['t']} {int(e['i']) * 2**60}", "%03d%%" % e["i"])  # noqa: UP031


def say(v):
    print(v)
    return v > 1


class TooFarError(Exception):
    pass


def checked(i, v):
    def refuse(k):
        raise TooFarError(k, (v, "m"))

    assert v >= 0, f"element {i} is {v:.1f}"
    if v > 1e6:
        refuse(i)
    return v


def test_print_writes_what_python_would(backend, capsys):
    for record in RECORDS:
        describe(record)
    expected = capsys.readouterr().out
    for _ in range(2):
        for k in range(len(RECORDS)):
            dpl.for_each(backend, RECORDS[k : k + 1], describe)
        assert capsys.readouterr().out == expected


def test_a_call_prints_a_thousand_lines_and_counts_the_rest(backend, capsys):
    x = np.arange(N)
    for policy in (backend, dpl.distributed_policy([backend, backend])):
        assert dpl.transform(policy.nowait, x, say).result().sum() == N - 2
        *lines, last = capsys.readouterr().out.splitlines()
        assert len(set(lines)) == len(lines) == 1000
        assert set(lines) <= set(map(str, x))
        assert last == f"... and {N - 1000} more lines"
    dpl.record(backend, lambda p: dpl.transform(p, x[:1], say))(times=3)
    assert capsys.readouterr().out == "0\n" * 3


def test_seq_prints_in_order_up_to_a_failure(capsys):
    with pytest.raises(IndexError):
        dpl.for_each(dpl.seq, np.arange(5), lambda i: print(i, (7, 8, 9)[i]))
    assert capsys.readouterr().out == "0 7\n1 8\n2 9\n"
    assert len(dpl.copy_if(dpl.par, np.arange(500), say)) == 498
    assert sorted(map(int, capsys.readouterr().out.split())) == list(range(500))


def test_print_refuses_an_array():
    with pytest.raises(dpl.CompileError, match="Print an array's elements"):
        dpl.for_each(dpl.par, np.arange(2), lambda i: print(RECORDS))


def test_numbers_reach_the_exception(backend):
    x = dpl.asarray(-np.arange(1, N + 1, dtype=np.float32), backend)
    pairs = dpl.views.enumerate(x)
    step = dpl.record(backend, lambda p: dpl.transform(p, pairs, checked))
    calls = [
        lambda: dpl.transform(backend, pairs, checked),
        lambda: dpl.transform(backend.nowait, pairs, checked).result(),
        lambda: step(times=2),
    ]
    for call in calls:
        with pytest.raises(AssertionError, match=r"element \d+ is") as caught:
            call()
        _, i, _, v = str(caught.value).split()
        assert v == f"-{int(i) + 1}.0", "the numbers are those of different elements"
    for at in (5, 2900):
        values = np.ones(N, np.float32)
        values[at] = 2e6 + at
        x[:] = values
        for call in calls:
            with pytest.raises(TooFarError) as caught:
                call()
            assert caught.value.args == (at, (2e6 + at, "m"))
