"""`indices`, `broadcast` and `stencil`, against NumPy and `np.pad`."""

import math
import pickle

import numpy as np
import pytest

import pydpl as dpl
from pydpl import views

BOUNDARIES = [None, "edge", "wrap", "reflect", "symmetric", -7]
GRID = np.arange(12.0).reshape(3, 4) ** 2


def laplacian(w):
    return w[-1, 0] + w[1, 0] + w[0, -1] + w[0, 1] - 4 * w[0, 0]


def laplacian_of(x, mode):
    padded = np.pad(x, 1, mode)
    return padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:] - 4 * x


def test_indices_are_numpys(backend):
    found = dpl.copy(backend, views.indices((3, 1, 5)))
    assert np.array_equal([np.asarray(each) for each in found], np.indices((3, 1, 5)))
    assert dpl.copy(backend, views.indices((3, 0, 5)))[0].shape == (3, 0, 5)


def test_a_shaped_view_has_a_shape_and_flat_slices():
    cells = views.indices((2, 3))
    assert (cells.shape, cells.ndim, len(cells)) == ((2, 3), 2, 6)
    assert list(cells[4::-3]) == [(1, 1), (0, 1)]
    assert np.array_equal(pickle.loads(pickle.dumps(cells)), np.moveaxis(np.indices((2, 3)), 0, -1))
    assert views.indices(4).shape == (4,)


def test_only_views_of_shaped_views_are_shaped():
    cells = views.indices(GRID.shape)
    for view in (views.zip(cells, GRID), views.transform((GRID, cells), max), views.zip(views.iota(12), cells)):
        assert view.shape == GRID.shape
    for view in (views.zip(GRID, GRID), views.transform(GRID, abs), views.reverse(cells), cells[:]):
        assert not hasattr(view, "shape")
    assert dpl.copy(dpl.par, views.transform(GRID, abs)).shape == (12,)


def test_a_softmax_broadcasts_its_row_maximum(backend):
    logits = dpl.asarray(GRID, backend)
    top = dpl.reduce(backend, logits, max, axis=-1, keepdims=True)

    with dpl.trace() as t:
        total = dpl.transform_reduce(backend, views.broadcast(logits, top), lambda v, m: math.exp(v - m), axis=-1)

    assert np.allclose(total, np.exp(GRID - GRID.max(-1, keepdims=True)).sum(-1))
    assert not t.transfers


def test_broadcast_takes_numbers_ranges_tuples_and_views(backend):
    column = np.array([[1], [2], [3]])
    parts = views.broadcast(2, range(4), (column, -column), views.indices((2, 1, 1)), views.stencil(np.arange(6), 1))

    found = dpl.transform(backend, parts, lambda a, b, c, d, w: a * b + 10 * c[0] * c[1] + 1000 * d[0] + w[1])

    assert np.array_equal(found, 3 * np.arange(4) + 2 - 10 * column**2 + np.array([0, 1000])[:, None, None])


@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_a_radius_may_exceed_the_array(boundary):
    for size in (1, 2, 3, 10, 11, 23):
        x = np.arange(size) ** 2
        mode = {"mode": boundary} if isinstance(boundary, str) else {"constant_values": boundary}
        padded = x if boundary is None else np.pad(x, 10, **mode)
        for offset in range(-10, 11):
            found = dpl.transform(dpl.par, views.stencil(x, 10, boundary=boundary), lambda w, k=offset: w[k])
            assert np.array_equal(found, padded[10 + offset :][: max(len(padded) - 20, 0)]), (size, offset)


def test_an_empty_axis_gives_an_empty_result():
    assert dpl.transform(dpl.par, views.stencil(GRID[:0], 1, boundary="wrap"), laplacian).shape == (0, 4)
    assert dpl.transform(dpl.par, views.stencil(GRID, (2, 1)), laplacian).shape == (0, 2)
    assert dpl.copy(dpl.par, views.broadcast(GRID[:1], np.empty((0, 1))))[0].shape == (0, 4)


def test_a_recorded_stencil_may_write_its_own_input(policy):
    u = dpl.asarray(GRID.copy(), policy)
    step = dpl.record(policy, lambda p: dpl.transform(p, views.stencil(u, 1, boundary="wrap"), laplacian, out=u))

    step(times=2)

    assert np.array_equal(u, laplacian_of(laplacian_of(GRID, "wrap"), "wrap"))


def test_shaped_views_take_futures(backend):
    p = backend.nowait
    grid, total = dpl.copy(p, dpl.asarray(GRID, backend)), dpl.reduce(p, dpl.asarray(GRID, backend))
    shares = views.transform(views.broadcast(grid, total), lambda v, t: v / t)
    kept = dpl.copy_if(p, grid, lambda v: v > 50)

    right = dpl.transform(p, views.stencil(shares, (0, 1), boundary=total), lambda w: w[0, 1])
    steps = dpl.transform(p, views.stencil(kept, 1), lambda w: w[1] - w[-1])

    assert np.array_equal(right.result(), np.c_[GRID[:, 1:] / GRID.sum(), [GRID.sum()] * 3])
    assert steps.result().tolist() == [36, 40]
    assert shares.shape == GRID.shape


def test_stencils_nest_and_fold(backend):
    once = views.transform(views.stencil(GRID.T, 1, boundary="reflect"), laplacian)
    twice = views.transform(views.stencil(once, 1, boundary="edge"), laplacian)
    expected = laplacian_of(laplacian_of(GRID.T, "reflect"), "edge")

    assert dpl.reduce(backend, twice, max) == expected.max()
    assert np.array_equal(dpl.inclusive_scan(backend, once, axis=0), laplacian_of(GRID.T, "reflect").cumsum(0))


def test_a_window_may_hold_records_and_a_constant_is_cast():
    cells = np.rec.fromarrays([GRID, GRID > 20], names="height,is_wet")
    found = dpl.transform(dpl.par, views.stencil(cells, 1, boundary=0), lambda w: w[1, 0].is_wet * w[0, -1].height)
    assert np.array_equal(found, np.pad(GRID > 20, 1)[2:, 1:-1] * np.pad(GRID, 1)[1:-1, :-2])


def test_a_captured_shaped_view_is_indexed_as_an_array():
    table = views.transform(views.broadcast(GRID[:, :1], GRID[0]), lambda a, b: a - b)

    found = dpl.transform(dpl.par, views.indices((4, 3)), lambda j, i: table[i, j] + table[-1][j] * table.shape[1])

    expected = GRID[:, :1] - GRID[0]
    assert np.array_equal(found, (expected + 4 * expected[-1]).T)
    with pytest.raises(IndexError):
        dpl.transform(dpl.par, [4], lambda j: table[0, j])


def test_an_offset_past_the_radius_raises(backend):
    for offset in (2, -2, -(2**63)):
        with pytest.raises(IndexError, match="radius of 1"):
            dpl.transform(backend, views.stencil(GRID, (2, 1), boundary="wrap"), lambda w, k=offset: w[2, k])


@pytest.mark.parametrize(
    ("error", "text", "make"),
    [
        (ValueError, "do not broadcast", lambda: views.broadcast(GRID, GRID.T)),
        (TypeError, "at least one", views.broadcast),
        (ValueError, "negative", lambda: views.indices((2, -1))),
        (TypeError, "integer", lambda: views.indices((2, 1.5))),
        (ValueError, "int64", lambda: views.indices((2**32, 2**31))),
        (ValueError, "negative", lambda: views.stencil(GRID, -1)),
        (ValueError, "has 3 numbers", lambda: views.stencil(GRID, (1, 1, 1))),
        (ValueError, "'mirror'", lambda: views.stencil(GRID, 1, boundary="mirror")),
        (TypeError, "number", lambda: views.stencil(GRID, 1, boundary=GRID)),
        (ValueError, "one shape", lambda: views.zip(views.indices((4, 3)), GRID)),
        (ValueError, "one shape", lambda: dpl.copy(dpl.par, (views.indices((4, 3)), GRID))),
        (ValueError, "broadcast", lambda: dpl.fill(dpl.par, views.broadcast(GRID.copy(), np.ones(4)), 0)),
        (TypeError, "cannot stand", lambda: dpl.transform(dpl.par, views.stencil(GRID, 1, boundary=(1, 2)), laplacian)),
        (ValueError, "inf", lambda: dpl.transform(dpl.par, views.stencil([[1]], 1, boundary=-np.inf), laplacian)),
        (TypeError, "window", lambda: dpl.copy(dpl.par, views.stencil(GRID, 1))),
        (dpl.CompileError, "for each", lambda: dpl.transform(dpl.par, views.stencil(GRID, 1), lambda w: w[0])),
    ],
)
def test_misuse_is_refused(error, text, make):
    with pytest.raises(error, match=f"(?i){text}"):
        make()
