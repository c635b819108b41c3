"""Exceptions that functions raise, and the errors for those that cannot be compiled."""

import collections
import functools
import itertools
import math
import re
import time
import typing

import numpy as np
import pytest
from differential import define

import pydpl as dpl
from pydpl.policies.backends.cuda.source import CUDA
from pydpl.policies.backends.sycl.source import OPENCL
from pydpl.policies.compiler import render_c, render_llvm
from pydpl.policies.compiler.program import Program
from pydpl.policies.compiler.types import INT64
from pydpl.policies.operands.capture import capture
from pydpl.policies.operands.slots import specialise

X = np.arange(5000)


class LimitError(Exception):
    def __init__(self, value, *, unit="m"):
        super().__init__(f"{value:d} {unit} is too far")


def test_raise_gives_the_class_the_message_and_the_line(policy):
    def checked(v):
        if v == 4321:
            raise LimitError(12, unit="km") from None
        if v < 0:
            raise KeyError
        return v

    with pytest.raises(LimitError, match="12 km is too far") as caught:
        dpl.transform(policy, X, checked)
    assert f"line {checked.__code__.co_firstlineno + 2}" in caught.value.__notes__[0]
    with pytest.raises(KeyError):
        dpl.transform(policy, -X, checked)
    assert dpl.transform(policy, X[:3], checked).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("statement", "error", "message"),
    [
        ('raise ValueError(f"{name!s}: {v:5d} exceeds {2.5:.2f}")', ValueError, "size:     7 exceeds 2.50"),
        ('raise ValueError("%s: %d, 5%%" % (name, v))', ValueError, "size: 7, 5%"),
        ('raise ValueError("{}: {n:x}".format(name, n=v) + str(v))', ValueError, "size: 77"),
        ("raise LimitError(v, unit=name)", LimitError, "7 size is too far"),
        ("raise ValueError(int(v), None)", ValueError, "(7, None)"),
        ("assert v < 0, name", AssertionError, "size"),
        ("assert v < 0", AssertionError, ""),
        ("return range(1, 5, v - 7)[0]", ValueError, "range() arg 3 must not be zero"),
    ],
)
def test_messages(statement, error, message):
    function = define(f"def f(v):\n if v == 7: {statement}\n return v", {"name": "size", "LimitError": LimitError})
    with pytest.raises(error) as caught:
        dpl.transform(dpl.par, X, function)
    assert str(caught.value) == message


def test_assert_works_although_pytest_rewrites_it(backend):
    table = np.ones(3)

    def checked(v):
        assert v >= 0 and (np.isfinite(v) or not table[0]) and v != 9
        for k in range(2):
            assert 0 <= k < 50 - abs(v), f"{'far' + ''} too large: {v}"
        assert v != 8, "eight" if table is not None else "none"
        assert table.shape[0] == len(table)
        return v + 1

    assert dpl.transform(backend, X[:3], checked).tolist() == [1, 2, 3]
    for value, message in [(-1, ""), (9, ""), (49, "far too large: 49"), (8, "eight")]:
        with pytest.raises(AssertionError) as caught:
            dpl.transform(backend, np.array([1, value]), checked)
        assert str(caught.value) == message


def test_a_variable_that_was_not_assigned_raises(backend):
    def last_below(v):
        for k in range(v):  # noqa: B007
            pass
        return k

    assert dpl.transform(backend, X[1:4], last_below).tolist() == [0, 1, 2]
    with pytest.raises(UnboundLocalError, match="'k'"):
        dpl.transform(backend, X[:4], last_below)


@pytest.mark.parametrize(
    ("statement", "construct"),
    [
        ("print(v, file=None)", "print"),
        ("v = {v: 1}[1]", "keys of a dict must be constants"),
        ("d = {}; d['a'] = v", "cannot gain a key"),
        ("[v].append(v)", "cannot grow"),
        ("w = [v]; w += [v]", "cannot grow"),
        ("w = [k for k in range(3) if k < v]", "comprehension with `if`"),
        ("w = [v, (v, v)]", "share a type"),
        ("w = [[v], [v]]; w[0] = [1]", "cannot be replaced"),
        ("w = np.zeros(3) + np.ones(2)", r"shapes are \(3,\) and \(2,\)"),
        ("w = np.eye(3) @ np.ones(2)", "as long as a column"),
        ("w = (np.zeros(3) if v else np.zeros(2))[0] + 1", "no common type"),
        ("w = np.zeros(257)", "may have 256 elements"),
        ("w = 1 if np.zeros(2) else 0", "ambiguous"),
        ("w = np.zeros(2, int); w += 0.5", "same_kind"),
        ("a, b = np.zeros(2), np.ones(2); w = a if v else b; w[0] = 1; v = a[0]", "changed since"),
        ("w = table if v else np.ones(len(table), int); w[0] = 1", "copy of a row"),
        ("v = len({v})", "set"),
        ("w = (k for k in range(v))", "generator can be used once"),
        ("v = [k for k in range(v)]", "length of a list must be fixed"),
        ("import os", "import"),
        ("try: v = v + 1\n    except Exception: pass", "try"),
        ("with v: pass", "with"),
        ("yield v", "yield"),
        ("global total; total = v", "global"),
        ("v.real = 1", "attribute"),
        ("del v", "del"),
        ("v = missing", "missing"),
        ("v = v.nothing", "nothing"),
        ("v = v + 'a'", "str"),
        ("v = v @ v", "matmul"),
        ("v = str(v) == '1'", "not a constant"),
        ("v = f'{v}' != '...'", "not a constant"),
        ("v = bool('%d' % v)", "not a constant"),
        ("v = v.dtype == 'int64'", "cannot be compared"),
        ("v = type(v) == int", "cannot be compared"),
        ("v = ord('ab')", "ord"),
        ("v = np.random.rand()", "rand"),
        ("v = np.zeros(v)", "must be fixed"),
        ("v = lookup['z']", "no key `z`"),
        ("v = (v, 0.5 * v)[v]", "share a type"),
        ("v = table[v / 2]", "integer"),
        ("v = table[v, v]", "too many"),
        ("table[v] = 1j", "same_kind"),
        ("w = (v if v else (v, v))[0] + 1", "no common type"),
        ("a, b, c = v, v", "unpacked"),
        ("v = math.sqrt(v, v)", "sqrt"),
        ("v = f(v - 1)", "recursion"),
        ("g = lambda: v; v = 1", "inner function"),
    ],
)
def test_what_cannot_be_compiled_is_named_with_its_file_and_line(statement, construct):
    names = {"np": np, "math": math, "table": np.zeros(3), "lookup": {1: 2}}
    exec(compile(f"\n\ndef f(v):\n    w = v\n    {statement}\n    return w", "model.py", "exec"), names)
    out = np.full(3, -1)
    with pytest.raises(dpl.CompileError, match=construct) as caught:
        dpl.transform(dpl.par, X[:3], names["f"], out=out)
    assert 'File "model.py", line 5' in str(caught.value)
    assert (out == -1).all()


def test_an_error_in_a_helper_shows_the_caller_too():
    function = define("def helper(v):\n return open(v)\ndef f(v):\n return helper(v)")
    with pytest.raises(dpl.CompileError, match=r"(?s)open.*line 2, in helper.*called from.*line 4, in f"):
        dpl.transform(dpl.par, X, function)


def chain(body, depth):
    steps = [f"def f{n + 1}(v): return {body.format(f'f{n}')}" for n in range(depth)]
    return "\n".join(["def f0(v): return v * v + 1", *steps, f"f = f{depth}"])


RUNAWAYS = {
    "mutual recursion": "def g(v): return f(v)\ndef f(v): return g(v - 1) if v else 0",
    "recursion by argument": "def g(h, v): return h(h, v - 1) + h(h, v - 2)\nf = lambda v: g(g, v)",
    "inner recursion": "def f(v):\n def g(n): return g(n - 1) if n else 0\n return g(v)",
    "doubling calls": chain("{0}({0}(v))", 40),
    "deep calls": chain("{}(v)", 500),
    "doubling tuples": "def f(v):\n" + " v = (v, v)\n" * 60 + " return v",
    "doubling empty tuples": "def f(v):\n t = ()\n" + " t = (t, t)\n" * 60 + " return t",
    "a long function": "def f(v):\n" + " v = v * v + 1\n" * 30_000 + " return v",
    "repeated tuples": "f = lambda v: (v,) * 1000 * 1000 * 1000",
    "growing tuples": "def f(v):\n t = ()\n for _ in range(v): t += (v,)\n return len(t)",
    "captured tuples": "t = (1,)\nfor _ in range(60): t = (t, t)\nf = lambda v: len(t)",
}


@pytest.mark.parametrize("name", RUNAWAYS)
def test_runaway_functions_are_refused_quickly(name):
    began = time.process_time()
    with pytest.raises(dpl.CompileError):
        dpl.transform(dpl.par, X, define(RUNAWAYS[name]))
    assert time.process_time() - began < 5


def doubled(pair, times):
    return functools.reduce(lambda inner, _: pair(inner, inner), range(times), X)


WIDE_OPERANDS = {
    "fields": lambda: np.zeros(3, [(f"field{number}", "u1") for number in range(5000)]),
    "a field that is an array": lambda: np.zeros(1, [("image", "u1", (1000, 1000))]),
    "arrays": lambda: (X,) * 5000,
    "doubling tuples": lambda: doubled(lambda *pair: pair, 60),
    "doubling views": lambda: doubled(dpl.views.zip, 60),
}


@pytest.mark.parametrize("name", WIDE_OPERANDS)
def test_operands_with_too_many_fields_are_refused(name):
    with pytest.raises(dpl.CompileError, match="1,024 fields"):
        dpl.copy(dpl.par, WIDE_OPERANDS[name]())


NESTED = {
    "tuples": lambda inner: (inner,),
    "zipped views": dpl.views.zip,
    "mapped views": lambda inner: dpl.views.transform(inner, abs),
    "records": lambda inner: inner.view([("field", inner.dtype)]),
}


@pytest.mark.parametrize("name", NESTED)
def test_operands_that_are_nested_too_deeply_are_refused(name):
    def nested(depth):
        return functools.reduce(lambda inner, _: NESTED[name](inner), range(depth), X[:3])

    assert dpl.count_if(dpl.par, nested(32), lambda _: True) == 3
    for depth in (65, 150):
        with pytest.raises(ValueError, match="nested"):
            dpl.copy(dpl.par, nested(depth))


def test_a_long_operator_is_not_copied_into_every_place_that_uses_it():
    function = define("def f(a, b):\n" + " a = (a ^ 5) + b\n" * 600 + " return a")
    entry = Program().entry(lambda f, v: f(v, v), specialise(capture(function).type, {}), INT64)
    assert render_llvm.render(entry, "kernel", 1).count("noinline") == 1
    assert dpl.inclusive_scan(dpl.seq, X, function).tolist() == list(itertools.accumulate(X.tolist(), function))


class Money(typing.NamedTuple):
    amount: int
    rate: float = 1.0

    def __add__(self, other):
        return Money(self.amount + other.amount)

    def __lt__(self, other):
        return self.rate < other.rate


def test_a_named_tuples_own_operators_are_never_ignored():
    captured, fields = Money(2), Money(X, X / 2)
    for f in (lambda v: (Money(v) + Money(v)).amount, lambda v: Money(v) < captured):
        assert dpl.transform(dpl.par, X, f).tolist() == list(map(f, X))
    assert dpl.transform(dpl.par, fields, lambda m: m < Money(99)).tolist() == (X / 2 < 1).tolist()
    assert dpl.transform(dpl.par, fields, lambda m: Money(m.amount)[0] + captured.amount).tolist() == (X + 2).tolist()


def test_an_assignment_inside_a_generator_is_refused():
    with pytest.raises(dpl.CompileError, match="`:=` in a comprehension"):
        dpl.transform(dpl.par, X, lambda v: sum((twice := 2 * v + k) * twice for k in range(3)))


def test_a_misspelt_field_is_shown_the_others():
    with pytest.raises(dpl.CompileError, match="Its fields are `tag`, `weight`"):
        dpl.transform(dpl.par, np.zeros(1, [("tag", "u1"), ("weight", "f4")]), lambda e: e.wieght)


def call(function, v):
    return function(v)


def test_names_and_strings_stay_out_of_kernel_source(backend):
    source = """
def secret_helper(double, secret_é):
    if double < 0:
        raise SecretError('secret "); */ %s {0} \\n')
    return SecretPair(double, secret_é).secret_left + secret_é + secret_global + secret_table[0]['secret */ "; }']
f = lambda __kernel: secret_helper(__kernel, 1)
"""
    names = {
        "secret_global": 2,
        "secret_table": np.zeros(1, [('secret */ "; }', "i8")]),
        "SecretError": type("secret_error", (Exception,), {}),
        "SecretPair": collections.namedtuple("secret_pair", "secret_left secret_right"),
    }
    function = define(source, names)
    assert dpl.transform(backend, X[:2], function).tolist() == [3, 4]
    with pytest.raises(names["SecretError"], match=re.escape('secret "); */ %s {0} \n')):
        dpl.transform(backend, [-1], function)
    entry = Program().entry(call, specialise(capture(function).type, {}), INT64)
    texts = [render_c.Source([entry], dialect).text for dialect in (OPENCL, CUDA)]
    assert "secret" not in "".join(texts) + render_llvm.render(entry, "kernel", 1)
