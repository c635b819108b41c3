"""Every kind of callable gives what calling it in Python gives."""

import dataclasses
import enum
import functools
import math
import operator
from collections import namedtuple
from typing import NamedTuple

import numpy as np
import pytest
from differential import define

import pydpl as dpl

X = np.array([3, -1, 4, 0, -5, 9], np.int64)
Pair = namedtuple("Pair", "low high", defaults=[7])


class Span(NamedTuple):
    start: int
    stop: int

    @property
    def length(self):
        return self.stop - self.start

    def holds(self, v):
        return self.start <= v < self.stop

    def __call__(self, v):
        return v * self.length


class Mode(enum.IntEnum):
    ON = 1


@dataclasses.dataclass
class Affine:
    scale: int
    shift: float = 0.5
    label: object = dataclasses.field(default_factory=dict)

    def __call__(self, v):
        return self.scaled(v) + self.offset

    def scaled(self, v):
        return v * self.scale

    @property
    def offset(self):
        return self.shift * 2

    @staticmethod
    def double(v):
        return v * 2

    @classmethod
    def shifted(cls, v):
        return v + cls.shift


def weigh(v, weight=2, *, bias=1):
    return v * weight + bias


def apply(function, *arguments):
    return function(*arguments)


def decorated(function):
    @functools.wraps(function)
    def wrapper(*arguments, **keywords):
        return function(*arguments, **keywords) + 1

    return wrapper


def with_inner_functions(v):
    if v > 0:  # noqa: SIM108
        step = v
    else:
        step = -v

    def up(w: int, times=2) -> int:
        return w + step * times

    def twice(w):
        return up(up(w), times=weigh(v))

    return twice(1) + (lambda: step)()


def with_named_tuples(v):
    pair = Pair(high=v, low=v - 1)._replace(low=2 * v)
    low, high = pair
    return low + high + Pair(v).high + pair[v % 2] + pair[-1]


def with_none(v):
    best = None
    for k in range(v):
        if k % 3 == 2 and (best is None or k > best):
            best = k
    return -1 if best is None else best


def with_two_ways_round(v):
    total, k = 0, 0
    while k < 6:
        k += 1
        if k % 2:
            total += v * 0.5
            continue
    return total


def with_a_first_round_only(v):
    total = 0
    while True:
        for step in range(v):
            total += step + 1
            break
        v -= 1
        if v <= 0:
            return total


def with_none_compared(v):
    odd, positive = v if v % 2 else None, v if v > 0 else None
    return int(odd == 1) + 2 * int(v != positive) + 4 * int(odd == positive) + 8 * (odd in (3, 9))


def with_match(v):
    match v:
        case 0 | 3:
            return 10
        case other if other < 0:
            return other
    return 1


def with_tuple_loops(v):
    total = 0
    for at, (left, right) in enumerate(zip((v, v + 1), (2, 3), strict=True)):
        total += at + left * right
    return total


def using(model, v):
    return model.scale * v + model.offset + model.scaled(v)


MODEL, WINDOW, PLUS_ONE = Affine(3), Span(0, 4), decorated(weigh)
CALLABLES = {
    "no source": define("f = lambda v: v * v"),
    "defaults": weigh,
    "keywords": lambda v: weigh(bias=v, v=3),
    "partial": functools.partial(weigh, weight=5, bias=-1),
    "partial of operator": functools.partial(operator.sub, 10),
    "nested partial": functools.partial(apply, functools.partial(max, 2)),
    "object": MODEL,
    "method": MODEL.scaled,
    "static method": Affine.double,
    "class method": Affine.shifted,
    "object handed on": lambda v: using(MODEL, v) + MODEL(v),
    "callable named tuple": WINDOW,
    "methods of a named tuple": lambda v: WINDOW.holds(v) + WINDOW.length + Span(v, 9).stop,
    "decorated": PLUS_ONE,
    "decorated with keywords": lambda v: PLUS_ONE(v, bias=v),
    "operator": operator.neg,
    "abs": abs,
    "type": float,
    "scalar type": np.float32,
    "ufunc": np.sign,
    "math": math.fabs,
    "module handed on": lambda v: apply(lambda xp: xp.sign(v), np),
    "enum": lambda v: v + int(Mode.ON),
    "function as a value": lambda v: apply(weigh, v, 4) + apply(lambda w: w - v, 1),
    "inner functions": with_inner_functions,
    "named tuples": with_named_tuples,
    "none": with_none,
    "a type that changes on one path of a loop": with_two_ways_round,
    "a `for` loop that never repeats, in a `while` loop": with_a_first_round_only,
    "equality with what may be None": with_none_compared,
    "match": with_match,
    "tuple loops": with_tuple_loops,
    "bool as an index": lambda v: (5, 6)[bool(v > 0)],
}


@pytest.mark.parametrize("name", CALLABLES)
def test_callable(name):
    function = CALLABLES[name]
    np.testing.assert_array_equal(dpl.transform(dpl.par, X, function), np.array([function(v) for v in X]), strict=True)


def test_callables_on_each_backend(backend):
    functions = tuple(CALLABLES.values())
    together = define(
        f"f = lambda v: ({', '.join(f'every[{at}](v)' for at in range(len(functions)))})", {"every": functions}
    )
    for function, results in zip(functions, dpl.transform(backend, X, together), strict=True):
        assert results.tolist() == [function(v) for v in X]


def test_numba_functions():
    numba = pytest.importorskip("numba")
    cube = numba.njit(lambda v: v**3)
    assert dpl.transform(dpl.par, X, numba.njit(lambda v: cube(v) + 1)).tolist() == (X**3 + 1).tolist()


@pytest.mark.parametrize(
    "function",
    [
        operator.sub,
        np.maximum,
        min,
        divmod,
        lambda a, b, c=2: a - b * c,
        Span,
        functools.partial(lambda k, a, b: k * a - b, 3),
    ],
)
def test_a_tuple_is_unpacked_for_several_required_parameters(function):
    y = X[::-1] + 10
    expected = [function(a, b) for a, b in zip(X, y, strict=True)]
    assert np.transpose(dpl.transform(dpl.par, (X, y), function)).tolist() == np.array(expected).tolist()


@pytest.mark.parametrize("function", [np.ldexp, math.ldexp])
def test_a_tuple_is_unpacked_for_a_function_of_unlike_arguments(function):
    assert dpl.transform(dpl.par, ([3, 5], [2, -1]), function).tolist() == [12, 2.5]


def test_records(backend):
    point = np.dtype([("x", "f4"), ("y", "f4")])
    records = np.zeros(4, [("tag", "u1"), ("w", ">f8"), ("at", point), ("v", "i2", 3)])
    records["tag"], records["w"], records["at"]["y"] = [1, 2, 3, 4], [0.5, 1.5, -2, 8], [4, 3, 2, 1]
    records["v"] = np.arange(12).reshape(4, 3)

    def fields(e):
        return e.w * e["tag"], e.at.y, e["v"][e.tag % 3], e[0], records[-1]["w"] + records["tag"][1]

    expected = records["w"] * records["tag"], records["at"]["y"], [1, 5, 6, 10], records["tag"], [10] * 4
    assert [each.tolist() for each in dpl.transform(backend, records, fields)] == [list(each) for each in expected]


def test_getters():
    records = np.array([(1, (2.5,)), (3, (4.5,))], [("n", "i4"), ("inner", [("w", "f8")])])
    assert dpl.transform(dpl.par, records, operator.attrgetter("inner.w")).tolist() == [2.5, 4.5]
    assert dpl.transform(dpl.par, records, operator.itemgetter("n")).tolist() == [1, 3]
    swapped = dpl.transform(dpl.par, (X, -X), operator.itemgetter(-1, 0))
    assert np.array_equal(swapped, (-X, X))


def test_branches_and_loop_variables_promote(backend):
    def promoted(small, real):
        total = 0
        for _ in range(small):
            total += real
        return total, (small if small else real), (small if small else np.uint8(200)), (1 if small else 2.5)

    results = dpl.transform(backend, (np.int8([0, 3]), np.float32([0.5, 1.5])), promoted)
    assert [each.dtype for each in results] == ["float32", "float32", "int16", "float64"]
    assert [each.tolist() for each in results] == [[0, 4.5], [0.5, 3], [200, 3], [2.5, 1]]


def test_a_range_may_span_more_than_63_bits(backend):
    def last_of_five(start, stop, step):
        last, rounds = 0, 0
        for value in range(start, stop, step):
            last, rounds = value, rounds + 1
            if rounds == 5:
                break
        return last, rounds

    low, high = -(2**63), 2**63 - 1
    cases = [(-1, high, 1), (low, high, 1), (low, high, 2**62), (high, low, -1), (high, low, low), (3, 9, 4), (9, 3, 1)]
    found = dpl.transform(backend, tuple(np.array(cases).T), last_of_five)
    assert list(zip(*(each.tolist() for each in found), strict=True)) == [last_of_five(*case) for case in cases]
