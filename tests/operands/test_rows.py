"""`views.rows`, and arrays as the elements of algorithms."""

import dataclasses
import itertools
import operator
from typing import NamedTuple

import numpy as np
import pytest

import pydpl as dpl
from pydpl import views
from pydpl.views import rows

_random = np.random.default_rng(0)
POINTS, LONG = _random.random((2500, 3)), _random.random((7, 1000))
MATRICES = _random.random((2500, 2, 2))
MATRICES /= MATRICES.sum(-1, keepdims=True)
PRODUCTS = np.array(list(itertools.accumulate(MATRICES, np.matmul)))
PICKS = _random.integers(0, 7, 20)


def assert_close(found, expected):
    if isinstance(found, tuple):
        for pair in zip(found, expected, strict=True):
            assert_close(*pair)
    else:
        assert np.shape(found) == np.shape(expected)
        np.testing.assert_allclose(np.asarray(found), expected, rtol=1e-9)


def softmax(v):
    weights = np.exp(v - v.max())
    return weights / weights.sum()


def test_matrices_multiply_in_order(policy):
    assert_close(dpl.inclusive_scan(policy, rows(MATRICES, 2), operator.matmul), PRODUCTS)


def test_init_and_out_may_be_plain_arrays(backend):
    out = np.empty_like(MATRICES)
    assert dpl.exclusive_scan(backend, rows(MATRICES, 2), operator.matmul, init=np.eye(2), out=out) is out
    assert_close(out, [np.eye(2), *PRODUCTS[:-1]])
    assert_close(dpl.reduce(backend, rows(POINTS), init=np.ones(3)), POINTS.sum(0) + 1)
    assert_close(dpl.reduce(backend, rows(POINTS), out=np.empty(3)), POINTS.sum(0))


def test_a_scan_may_overwrite_its_rows(backend):
    data = dpl.asarray(MATRICES.copy(), backend)
    dpl.inclusive_scan(backend, rows(data, 2), operator.matmul, out=rows(data, 2))
    assert_close(data, PRODUCTS)


def test_an_operator_takes_tuples_of_arrays_and_may_change_them(backend):
    def then(first, second):
        shift = first[1]
        shift @= second[0].T
        shift += second[1]
        return second[0] @ first[0], shift

    expected = POINTS[0, :2]
    for matrix, shift in zip(MATRICES[1:], POINTS[1:, :2], strict=True):
        expected = matrix @ expected + shift
    assert_close(dpl.reduce(backend, (rows(MATRICES, 2), rows(POINTS[:, :2])), then)[1], expected)


def by_index(p):
    keys, expected = np.arange(len(POINTS)) % 5, np.zeros((5, 3))
    np.add.at(expected, keys, POINTS)
    return dpl.reduce_by_index(p, keys, rows(POINTS), size=5), expected


def in_order(p):
    small = (POINTS * 3).astype(int)
    return dpl.unique_copy(p, rows(dpl.sorted(p, rows(small)))), np.unique(small, axis=0)


def records(p):
    table = np.zeros(5, [("at", "f8", 3), ("weight", "f8")])
    table["at"], table["weight"] = POINTS[:5], 2
    return dpl.transform(p, table, lambda e: e["weight"] * e["at"] / e["at"].sum()), [
        2 * v / v.sum() for v in POINTS[:5]
    ]


def pending(p):
    kept, mean = dpl.copy_if(p.nowait, rows(POINTS), lambda v: v[0] > 0.5), dpl.reduce(p.nowait, rows(POINTS))
    found = dpl.transform_reduce(p.nowait, rows(kept), lambda v: v - mean / len(POINTS))
    return found.result(), (POINTS[POINTS[:, 0] > 0.5] - POINTS.mean(0)).sum(0)


CALLS = {
    "turned": lambda p: (
        dpl.copy(p, rows(MATRICES.transpose(1, 0, 2)[..., ::-1])),
        MATRICES.transpose(1, 0, 2)[..., ::-1],
    ),
    "gather": lambda p: (dpl.gather(p, rows(POINTS), PICKS), POINTS[PICKS]),
    "copy_if": lambda p: (
        dpl.copy_if(p, rows(POINTS), lambda v: v[0] > 0.5, out=np.empty_like(POINTS)),
        POINTS[POINTS[:, 0] > 0.5],
    ),
    "key": lambda p: (dpl.sorted(p, rows(POINTS), key=np.linalg.norm), POINTS[np.argsort((POINTS**2).sum(1))]),
    "axis": lambda p: (dpl.reduce(p, rows(MATRICES), axis=0, init=MATRICES[0]), MATRICES.sum(0) + MATRICES[0]),
    "moments": lambda p: (
        dpl.transform_reduce(p, rows(POINTS), lambda v: (np.outer(v, v), v, 1)),
        (POINTS.T @ POINTS, POINTS.sum(0), len(POINTS)),
    ),
    "segments": lambda p: (dpl.segmented_reduce(p, rows(POINTS), [0, 100, 2500]), np.add.reduceat(POINTS, [0, 100])),
    "broadcast": lambda p: (
        dpl.transform(p, views.broadcast(rows(POINTS[:, None]), rows(POINTS[:4])), np.dot),
        POINTS @ POINTS[:4].T,
    ),
    "long result": lambda p: (dpl.transform(p, rows(LONG), softmax), list(map(softmax, LONG))),
    "long gather": lambda p: (dpl.gather(p, rows(LONG), PICKS), LONG[PICKS]),
    "long key": lambda p: (dpl.argsort(p, rows(LONG), key=lambda v: v.sum()), LONG.sum(1).argsort()),
    "no rows": lambda p: (dpl.transform(p, rows(POINTS[:0]), lambda v: 2 * v), POINTS[:0]),
    "empty rows": lambda p: (dpl.transform(p, rows(POINTS[:, :0]), np.sum), np.zeros(len(POINTS))),
    **{each.__name__: each for each in (by_index, in_order, records, pending)},
}


@pytest.mark.one_in(2)
@pytest.mark.parametrize("name", CALLS)
def test_algorithms_take_rows(backend, name):
    assert_close(*CALLS[name](backend))


def shift_and_turn(v):
    v -= v.mean()
    v[1:] = v[:-1]
    v[:-2] = 2 * v[2:]
    v[:50] = v[:50][::-1]


@pytest.mark.parametrize("length", [3, 100, 1000])
@pytest.mark.one_in(2)
def test_a_row_is_read_before_it_is_assigned_to(backend, length):
    as_rows, captured, expected = (LONG[:, :length].copy() for _ in range(3))
    for row in expected:
        shift_and_turn(row)
    dpl.for_each(backend, rows(as_rows), shift_and_turn)
    dpl.for_each(backend, range(len(captured)), lambda i: shift_and_turn(captured[i]))
    assert_close((as_rows, captured), (expected, expected))


def test_an_expression_keeps_the_values_that_it_was_made_of():
    def clear(i):
        doubled = 2 * table[i]
        table[i] = 0
        return doubled.sum()

    def clear_under_another_name(i):
        doubled = 2 * table[i]
        alias[i] = 0
        return doubled.sum()

    for function in (clear, clear_under_another_name):
        table = alias = LONG[:, :100].copy()
        assert_close(dpl.transform(dpl.par, range(7), function), 2 * LONG[:, :100].sum(1))
        table = alias = LONG.copy()
        with pytest.raises(dpl.CompileError, match="too long for a temporary"):
            dpl.transform(dpl.par, range(7), function)


@pytest.mark.parametrize("table", [POINTS[:7], LONG], ids=["short", "long"])
def test_a_function_may_give_a_row_or_none(table):
    def odd_row(i):
        return table[i] if i % 2 else None

    with pytest.raises(TypeError, match="None"):
        dpl.transform(dpl.par, range(7), odd_row)
    changed, expected = np.zeros_like(table), np.zeros_like(table)
    changed[:, 0] = expected[:, 0] = range(7)
    expected[1::2] = table[1::2]
    dpl.for_each(dpl.par, rows(changed), lambda v: odd_row(int(v[0])))
    assert_close(changed, expected)


def test_only_a_size_compiles_again():
    def f(i):
        return np.full(size, i).sum() + shift + (table[i] ** 2).sum()

    for size, shift, table, is_new in [
        (2, 0, LONG, True),
        (2, 5, POINTS, False),
        (3, 1, LONG, True),
        (2, 7, LONG, False),
    ]:
        with dpl.trace() as trace:
            assert_close(dpl.transform(dpl.par, [1, 2], f), [f(1), f(2)])
        assert is_new or not trace.compiles, (size, shift, len(table))


def test_a_recording_sees_a_new_size(backend):
    data, size = dpl.asarray(np.zeros(4), backend), 2
    step = dpl.record(backend, lambda p: dpl.transform(p, data, lambda v: v + np.ones(size).sum(), out=data))
    step(times=2)
    size = 5
    step()
    assert data.tolist() == [9] * 4


@pytest.mark.one_in(2)
@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda v: v[3], IndexError),
        (lambda v: [1, 2][int(9 * v[0])], IndexError),
        (lambda v: np.zeros(40)[int(50 * v[0])], IndexError),
        (lambda v: np.linalg.inv(np.outer(v[:2], (1, 0))), np.linalg.LinAlgError),
        (lambda v: np.linalg.solve(np.diag(v * (v < 0.9)), v), np.linalg.LinAlgError),
        (lambda v: v + LONG[0], ValueError),
        (lambda v: v[: int(2 * v[0])].max(), ValueError),
        (lambda v: {0: 1.0}[int(2 * v[0])], KeyError),
    ],
)
def test_errors_are_pythons(backend, function, error):
    with pytest.raises(error):
        list(map(function, POINTS))
    with pytest.raises(error):
        dpl.transform(backend, rows(POINTS), function)


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, "too few axes", lambda: rows(POINTS, 3)),
        (ValueError, "negative", lambda: rows(POINTS, -1)),
        (TypeError, "array of numbers", lambda: rows(views.iota(3))),
        (ValueError, "must end in those axes", lambda: dpl.copy(dpl.par, rows(POINTS), out=np.empty((2500, 4)))),
        (ValueError, "rows of shape", lambda: dpl.copy(dpl.par, rows(POINTS), out=rows(np.empty((2500, 4))))),
        (ValueError, "fit a row", lambda: dpl.copy(dpl.par, rows(LONG), out=rows(np.empty((7, 999))))),
        (TypeError, "same_kind", lambda: dpl.copy(dpl.par, rows(POINTS), out=np.empty((2500, 3), int))),
        (dpl.CompileError, "axis=", lambda: dpl.reduce(dpl.par, rows(LONG))),
        (dpl.CompileError, "gather those", lambda: dpl.sorted(dpl.par, rows(LONG), key=np.sum)),
        (dpl.CompileError, "256 elements", lambda: dpl.transform(dpl.par, rows(LONG), lambda v: v.copy()[0])),
        (TypeError, "no array can hold", lambda: dpl.transform(dpl.par, [1], lambda v: {"v": v})),
    ],
)
def test_misuse_is_refused(error, message, call):
    with pytest.raises(error, match=message):
        call()


class Span(NamedTuple):
    low: float
    high: float

    def hull(self, other):
        return Span(min(self.low, other.low) - MARGIN, max(self.high, other.high))


@dataclasses.dataclass
class Tally:
    count: int
    total: float

    def __add__(self, other):
        return Tally(self.count + other.count, self.total + other.total)


MARGIN = 0


def test_elements_keep_their_methods(backend):
    x = POINTS[:, 0]
    assert_close(dpl.reduce(backend, Span(x, x), lambda a, b: a.hull(b)), (x.min(), x.max()))
    found = dpl.transform_reduce(backend, x, lambda v: Tally(1, v), lambda a, b: a + b, init=Tally(0, 0.0))
    assert_close(found, (len(x), x.sum()))


def test_what_a_method_uses_is_never_stale(monkeypatch):
    spans = Span(np.zeros(1), np.ones(1))
    for margin in (1, 1, 2):
        monkeypatch.setitem(globals(), "MARGIN", margin)
        assert dpl.transform(dpl.par, spans, lambda span: span.hull(span).low).tolist() == [-margin]
