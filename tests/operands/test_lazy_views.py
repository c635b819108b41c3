"""Views, as inputs and outputs."""

import numpy as np
import pytest

import pydpl as dpl
from pydpl import views

N = 20_001


@pytest.mark.parametrize("arguments", [(5,), (0,), (-3,), (2, N), (10, -10, -3), (2**62, 2**63 - 1, 2**60)], ids=str)
def test_iota_is_range(backend, arguments):
    assert dpl.copy(backend, views.iota(*arguments)).tolist() == list(range(*arguments))


def test_iota_has_a_dtype():
    assert dpl.copy(dpl.par, views.iota(3, dtype=np.float32)).dtype == np.float32
    assert dpl.copy(dpl.par, views.iota(2**64 - 2, 2**64, dtype=np.uint64)).tolist() == [2**64 - 2, 2**64 - 1]
    with pytest.raises(OverflowError):
        views.iota(300, dtype=np.uint8)


def test_views_fuse_into_one_kernel(backend):
    data, order = np.arange(N) % 13, np.random.default_rng(0).permutation(N)
    x, indices = dpl.asarray((data, order), backend)
    rows = views.zip(views.reverse(x), views.permute(x, indices), views.repeat(2, N), views.iota(N))

    with dpl.trace() as t:
        result = dpl.inclusive_scan(backend, views.transform(rows, lambda a, b, c, i: a * b + c * i))

    assert np.array_equal(result, np.cumsum(data[::-1] * data[order] + 2 * np.arange(N)))
    assert (len(t.kernels), t.transfers) == (1, [])


@pytest.mark.parametrize("key", [np.s_[3:], np.s_[:-4:3], np.s_[::-1], np.s_[15:2:-4], np.s_[5:5], np.s_[99:]], ids=str)
def test_every_view_has_a_length_and_slices(key):
    x = np.arange(20) * 10
    cases = [
        (views.iota(5, 45, 2), np.arange(5, 45, 2)),
        (views.repeat(4, 20), np.full(20, 4)),
        (views.transform(views.enumerate(x), lambda i, v: v - i), x - np.arange(20)),
        (views.reverse(x), x[::-1]),
        (views.reverse(x.reshape(4, 5).T), x.reshape(4, 5).T.ravel()[::-1]),
        (views.permute(x, np.arange(20) % 7 - 3), x[np.arange(20) % 7 - 3]),
    ]
    for view, expected in cases:
        assert len(view[key]) == len(expected[key])
        assert np.array_equal(dpl.copy(dpl.par, view[key]), expected[key])
        assert np.array_equal(dpl.copy(dpl.par, view[key][1::2]), expected[key][1::2])


def test_a_view_gives_single_elements(backend):
    view = views.enumerate(dpl.asarray([5, 6, 7], backend))
    assert view[-1] == (2, 7)
    assert list(view) == [(0, 5), (1, 6), (2, 7)]
    assert np.asarray(view).tolist() == [[0, 5], [1, 6], [2, 7]]
    with pytest.raises(IndexError):
        view[3]


def test_writable_views(backend):
    x, order = np.arange(N), np.random.default_rng(0).permutation(N)
    backwards, shuffled, halved = np.zeros(N, int), np.full(N + 1, -1), np.zeros(N)
    out = (
        views.reverse(backwards),
        views.permute(shuffled, order),
        views.transform_output(halved, lambda v: v / 2),
        views.discard(N),
    )

    assert dpl.inclusive_scan(backend, (x, x, x, x), out=out) is out

    assert np.array_equal(backwards[::-1], np.cumsum(x))
    assert np.array_equal(shuffled[order], np.cumsum(x))
    assert shuffled[-1] == -1
    assert np.array_equal(halved, np.cumsum(x) / 2)


def test_a_permutation_in_place(backend):
    x, order = np.arange(N), np.random.default_rng(0).permutation(N)
    dpl.copy(backend, views.permute(x, order), out=x)
    assert np.array_equal(x, order)
    dpl.copy(backend, x, out=views.permute(x, order))
    assert np.array_equal(x, np.arange(N))


def test_for_each_stores_through_a_zip(backend):
    a, b = np.arange(N), np.ones(N)
    dpl.for_each(backend, views.zip(a, b), lambda u, v: (u + 1, u * v))
    assert np.array_equal(a, np.arange(N) + 1)
    assert np.array_equal(b, np.arange(N))


@pytest.mark.parametrize("index", [3, -4])
def test_an_index_out_of_range_writes_nothing_outside(backend, index):
    memory = dpl.zeros(9, np.int64, backend)
    with pytest.raises(IndexError):
        dpl.copy(backend, [1, 1], out=views.permute(memory[3:6], [0, index]))
    assert memory[:3].tolist() == memory[6:].tolist() == [0, 0, 0]


def test_a_view_reads_its_captures_at_each_call():
    scale = 2
    view = views.transform(range(4), lambda v: v * scale)
    assert dpl.reduce(dpl.par, view) == 12
    scale = 5
    assert dpl.reduce(dpl.par, view) == 30


def test_a_result_lives_with_the_first_array_or_else_with_the_policy(device):
    resident, host = dpl.asarray(np.arange(3), device), np.arange(3)
    assert type(dpl.copy(device, views.iota(3))) is dpl.Array
    assert type(dpl.copy(device, range(3))) is np.ndarray
    assert type(dpl.copy(dpl.par, views.enumerate(resident))[0]) is dpl.Array
    assert type(dpl.copy(device, (host, resident))[1]) is np.ndarray
    for table, library in ((host, np.ndarray), (resident, dpl.Array)):
        assert type(dpl.transform(device, views.iota(3), lambda i, table=table: table[i])) is library


@pytest.mark.parametrize(
    ("error", "make"),
    [
        (ValueError, lambda: views.zip([1], [1, 2])),
        (ValueError, lambda: views.repeat(1, -1)),
        (ValueError, lambda: views.iota(0, 5, 0)),
        (TypeError, lambda: views.iota(1.5)),
        (TypeError, lambda: views.permute([1], [0.0])),
        (TypeError, lambda: views.transform([1], 3)),
        (TypeError, lambda: dpl.reduce(dpl.par, views.discard(3))),
        (TypeError, lambda: dpl.fill(dpl.par, views.iota(3), 1)),
    ],
)
def test_bad_views_are_refused(error, make):
    with pytest.raises(error):
        make()
