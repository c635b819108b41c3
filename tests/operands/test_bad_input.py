"""Errors in types, shapes and places name their cause, and come before any write."""

import numpy as np
import pytest

import pydpl as dpl

X = np.arange(6)
FROZEN = np.zeros(6, int)
FROZEN.flags.writeable = False

CALLS = {
    "short out": (ValueError, "holds 5", lambda p, out: dpl.inclusive_scan(p, X, out=out[:5])),
    "long out": (ValueError, "holds 6", lambda p, out: dpl.copy(p, X[:5], out=out)),
    "many totals": (ValueError, "holds 6", lambda p, out: dpl.reduce(p, X, out=out)),
    "two axes": (TypeError, "one integer", lambda p, out: dpl.inclusive_scan(p, [X], axis=(0, 1), out=out)),
    "ragged tuple": (ValueError, "shape", lambda p, out: dpl.transform(p, (X, X[1:]), max, out=out)),
    "float scan": (TypeError, "float64", lambda p, out: dpl.inclusive_scan(p, X / 2, out=out)),
    "float init": (TypeError, "float64", lambda p, out: dpl.inclusive_scan(p, X, init=0.5, out=out)),
    "float total": (TypeError, "float64", lambda p, out: dpl.reduce(p, X / 2, out=out[:1])),
    "float map": (TypeError, "float64", lambda p, out: dpl.for_each(p, out, lambda v: v / 2)),
    "float fill": (TypeError, "value", lambda p, out: dpl.fill(p, out, 0.5)),
    "huge fill": (OverflowError, "bounds", lambda p, out: dpl.fill(p, out, 2**63)),
    "tuple into array": (TypeError, "", lambda p, out: dpl.copy(p, (X, X), out=out)),
    "too few outs": (TypeError, "", lambda p, out: dpl.copy(p, (X, X), out=(out,))),
    "read-only out": (ValueError, "read-only", lambda p, out: dpl.copy(p, (X, X), out=(out, FROZEN))),
    "list out": (TypeError, "list", lambda p, out: dpl.copy(p, X, out=[0] * 6)),
    "list in out": ((TypeError, ValueError), "", lambda p, out: dpl.copy(p, (X, X), out=(out, [0] * 6))),
    "mask": (TypeError, "mask", lambda p, out: dpl.copy(p, np.ma.masked_less(X, 2), out=out)),
    "nulls": (TypeError, "None", lambda p, out: dpl.copy(p, [1, 2, 3, None, 5, 6], out=out)),
    "strings": (TypeError, "strings", lambda p, out: dpl.copy(p, list("abcdef"), out=out)),
    "scalar": (TypeError, "array", lambda p, out: dpl.copy(p, 3, out=out)),
    "generator": (TypeError, "generator", lambda p, out: dpl.copy(p, (v for v in X), out=out)),
    "no function": (TypeError, "function", lambda p, out: dpl.transform(p, X, 3, out=out)),
    "no policy": (TypeError, "policy", lambda p, out: dpl.inclusive_scan(X, X, out=out)),
    "bad init": (TypeError, "init", lambda p, out: dpl.inclusive_scan(p, X, init="0", out=out)),
    "tuple init": (TypeError, "init", lambda p, out: dpl.inclusive_scan(p, X, init=(0, 0), out=out)),
    "unary op": (TypeError, "", lambda p, out: dpl.inclusive_scan(p, X, lambda a: a, out=out)),
    "op without value": (TypeError, "op", lambda p, out: dpl.inclusive_scan(p, X, lambda a, b: None, out=out)),
    "not compilable": (dpl.CompileError, "", lambda p, out: dpl.transform(p, X, lambda v: len(str(v)), out=out)),
}


@pytest.mark.parametrize("case", CALLS)
def test_a_bad_call_writes_nothing(backend, case):
    error, cause, call = CALLS[case]
    out = dpl.asarray(np.full(6, -1), backend)
    with pytest.raises(error, match=cause or None):
        call(backend, out)
    assert out.tolist() == [-1] * 6


def test_a_function_may_not_write_a_read_only_capture(backend):
    def write(i):
        FROZEN[i] = 1

    with pytest.raises(ValueError, match="FROZEN"):
        dpl.for_each(backend, range(6), write)
    assert not FROZEN.any()


def test_elements_that_share_memory_cannot_be_an_output():
    memory = np.zeros(4, int)
    with pytest.raises(ValueError, match="share memory"):
        dpl.copy(dpl.par, X, out=np.lib.stride_tricks.as_strided(memory, (2, 3), (0, 8)))
    assert not memory.any()


@pytest.mark.parametrize("target", ["cuda:99", "cuda:x", "opencl:gpu:7", "nonsense", ""])
def test_an_unknown_device(target):
    with pytest.raises(dpl.DeviceError):
        dpl.device_policy(target)


def test_a_bad_setting_is_named(monkeypatch):
    monkeypatch.setenv("PYDPL_NUM_THREADS", "many")
    with pytest.raises(ValueError, match="PYDPL_NUM_THREADS"):
        dpl.reduce(dpl.par, np.ones(1 << 20, int))
