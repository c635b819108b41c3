"""Distributed arrays of several axes. The checks are run as those of team_checks.py are."""

import functools
import itertools
import operator

import numpy as np
import pytest
from samples import is_odd, tens
from team_checks import same

import pydpl as dpl
from pydpl import views

BOUNDARIES = (None, "edge", "wrap", "reflect", "symmetric", 7)


def cross(w):
    return w[-1, 0] + 2 * w[1, 0] + 3 * w[0, -1] + 4 * w[0, 1]


def far_and_near(w):
    return w[-3, 0] + 10 * w[-1, 1] + 100 * w[3, -1]


def grids(cut, shapes=((1, 3), (7, 4), (0, 2))):
    return [cut.random.integers(100, size=shape) for shape in shapes]


def check_arrays_of_several_axes(cut):
    team, a = cut.team, np.arange(84).reshape(7, 3, 4)
    x = cut(a)
    assert (x.shape, x.ndim, x.size, len(x), sum(x.sizes)) == ((7, 3, 4), 3, 84, 7, 7)
    assert all(each.shape[1:] == (3, 4) for each in x.segments)
    same(dpl.from_segments(x.segments, team), a)
    same(dpl.zeros((5, 2), int, team), np.zeros((5, 2)))
    for key in np.s_[2, -1, 1:6, ::-2, (3, 1, 2), (..., 1), (slice(1, -1), slice(None, None, -1), slice(1, 3))]:
        same(x[key], a[key])
        assert np.shape(x[key]) == a[key].shape
        a[key] += 100
        x[key] = a[key]
    x[1:, 0] = a[1:, 0] = np.arange(4)
    same(x, a)
    same(x[:, 1:].ravel(), a[:, 1:].ravel())
    with pytest.raises(ValueError, match="read-only"):
        x[0][0] = 1
    for key in (7, (0, 3), (0, 0, 0, 0), None, [1]):
        with pytest.raises(IndexError):
            x[key]


def check_flat_calls_on_grids(cut):
    team = cut.team
    for a in grids(cut):
        x = cut(a)
        mapped = dpl.transform(team, x, tens)
        assert mapped.shape == a.shape and (mapped.sizes == x.sizes or not a.size)
        same(mapped, a // 10)
        same(dpl.inclusive_scan(team, x[:, 1:], reverse=True), np.cumsum(a[:, 1:].ravel()[::-1])[::-1])
        same(dpl.copy_if(team, x, is_odd), a[a % 2 == 1])
        for key in np.s_[:, (slice(None), slice(1, None))]:
            same(dpl.remove_if(team, cut(a)[key], is_odd), a[key][a[key] % 2 == 0])
        same(dpl.transform(team, cut(np.arange(len(a))), lambda i, x=x: x[i, 1]), a[:, 1])
        dpl.copy(team, cut(a[:, 1:].ravel()), out=x[:, :-1])
        same(x, np.c_[a[:, 1:], a[:, -1:]])
        dpl.sort(team, y := cut(a))
        same(y, np.sort(a, None).reshape(a.shape))


def check_stencils(cut):
    team = cut.team
    for a, boundary in itertools.product(grids(cut, ((2, 3), (13, 4))), BOUNDARIES):
        how = {"mode": boundary} if isinstance(boundary, str) else {"constant_values": boundary}
        padded = a if boundary is None else np.pad(a, ((3, 3), (1, 1)), **how)
        expected = padded[:-6, 1:-1] + 10 * padded[2:-4, 2:] + 100 * padded[6:, :-2]
        windows = views.stencil(x := cut(a), (3, 1), boundary=boundary)
        same(dpl.transform(team, windows, far_and_near, out=None if boundary is None else x), expected)
    u, v = cut(a), cut(a)
    step = dpl.record(team, lambda p: dpl.transform(p, views.stencil(u, 1), cross, out=u[1:-1, 1:-1]))
    step(times=2)
    for _ in range(2):
        a[1:-1, 1:-1] = a[:-2, 1:-1] + 2 * a[2:, 1:-1] + 3 * a[1:-1, :-2] + 4 * a[1:-1, 2:]
    same(u, a)
    assert dpl.transform_reduce(team, views.stencil(v[:, 1:], 1), cross) == np.sum(
        dpl.transform(dpl.seq, views.stencil(np.asarray(v)[:, 1:], 1), cross)
    )


def check_recordings_see_what_has_changed(cut):
    team, scale = cut.team, [1]

    def iteration(p, u, v, table):
        dpl.transform(p, views.stencil(u, 1, boundary="wrap"), cross, out=v)
        total = dpl.reduce(p, v)
        dpl.transform(p, v, lambda each: (each + total) * scale[0] % 101, out=u)
        if table is not None:
            dpl.transform(p, u, lambda each: table[each % 7, 0], out=v)
            dpl.copy(p, v, out=u)
        return total

    for is_captured in (False, True):
        a, b = cut.random.integers(100, size=(2, 7, 4))
        u, v = cut(a), cut(b)
        step = dpl.record(team, functools.partial(iteration, u=u, v=v, table=v if is_captured else None))
        for times, scale[0] in ((1, 1), (3, 1), (3, 2)):
            u[0] = a[0] = times
            assert step(times) == [iteration(dpl.seq, a, b, b if is_captured else None) for _ in range(times)][-1]
            same(u, a)

    def count_down(left):
        if left == 0:
            raise ValueError("none left")
        return left - 1

    x = cut(np.array([9, 9, 9, 3]))
    step = dpl.record(team, lambda p: dpl.transform(p, x, count_down, out=x))
    with pytest.raises(ValueError, match="none left"):
        step(times=8)
    assert min(x[:3]) >= 5
    x[:] = 9
    same(step(times=4), [5] * 4)


def check_coordinates_and_broadcasts(cut):
    team, a = cut.team, cut.random.integers(100, size=(7, 4))
    x = cut(a)
    for other in (cut(a[:, :1]), a[:, :1], cut(a[0])):
        same(dpl.transform(team, views.broadcast(x, other), operator.sub), a - np.asarray(other))
    same(dpl.transform(team, views.indices((7, 4)), operator.sub), np.subtract(*np.indices((7, 4))))


def doubled(row):
    return 2 * row


def check_rows(cut):
    team, a = cut.team, cut.random.integers(100, size=(7, 3))
    x = cut(a)
    sums = dpl.transform(team, views.rows(x), np.sum)
    assert sums.sizes == x.sizes
    same(sums, a.sum(1))
    same(dpl.inclusive_scan(team, views.rows(x)), a.cumsum(0))
    same(dpl.record(team, lambda p: dpl.reduce(p, views.rows(x)))(times=2), a.sum(0))
    same(dpl.transform(team, views.rows(x), doubled, out=cut(a)), 2 * a)
    dpl.for_each(team, views.rows(x[::-1]), doubled)
    same(x, 2 * a)


def check_lines(cut):
    team = cut.team
    for a in grids(cut, ((1, 3, 2), (7, 2, 4))):
        x, starts = cut(a), cut.random.integers(9, size=a.shape)
        for axis in (0, 2):
            init = starts.take(0, axis)
            same(dpl.reduce(team, x, axis=axis, init=cut(init)), init + a.sum(axis))
            same(dpl.exclusive_scan(team, x, axis=axis, init=init), np.expand_dims(init, axis) + a.cumsum(axis) - a)
            same(dpl.sorted(team, x, axis=axis), np.sort(a, axis))
        same(dpl.reduce(team, x, axis=(0, 1), keepdims=True), a.sum((0, 1), keepdims=True))
        same(dpl.inclusive_scan(team, x, axis=0, reverse=True, out=cut(a)), a[::-1].cumsum(0)[::-1])
        assert dpl.reduce(team, x, axis=-1).sizes == x.sizes
        dpl.sort(team, x[::-1], axis=2)
        same(x, np.sort(a))


GRID_CHECKS = {name.removeprefix("check_"): each for name, each in list(globals().items()) if name.startswith("check_")}
