"""Several axes, a start for each line, scans from the end, and extremes, ranks and bounds along an axis."""

import functools
import itertools
import math
import operator

import numpy as np
import pytest
from effort import STRESS, seeds
from samples import affine, affine_maps, awkward, check, compose, fewer_tens, integers, on, tens

import pydpl as dpl

EXTENTS = (0, 1, 1, 2, 3, 4, 5, 8, 17, 64, 132, 301, 2100)


def drawn(seed, most=60_000):
    """Return a random generator and a shape."""
    chance = np.random.default_rng(seed)
    while math.prod(shape := tuple(chance.choice(EXTENTS, chance.integers(1, 5)).tolist())) > most:
        pass
    return chance, shape


def strided(policy, chance, x):
    """Return a copy where the policy runs. Each rank of strides costs a compile, so only stress tries them all."""
    if STRESS == 1 and (x.ndim != 2 or chance.integers(2)):
        return on(policy, x)
    steps = tuple(slice(None, None, step) for step in chance.choice([1, 1, -1, 2], x.ndim).tolist())
    order = chance.permutation(x.ndim)
    room = np.zeros([extent * abs(step.step) for extent, step in zip(x.shape, steps, strict=True)], x.dtype)
    if policy.device.backend == "host":
        room = np.ascontiguousarray(room.transpose(order)).transpose(np.argsort(order))
    room[steps] = x
    return dpl.asarray(room, policy)[steps]


def scanned(x, axis, starts):
    """Return the starts, and then each prefix of affine maps."""
    prefixes = [starts[..., None]]
    for row in np.moveaxis(x[..., None], axis % x.ndim, 0):
        prefixes.append(affine(prefixes[-1], row))
    return np.stack(prefixes, axis % x.ndim)[..., 0]


def starts_for(shape, axes):
    others = np.delete(shape, axes).astype(int)
    return affine_maps(others.prod()).reshape(others) + 1


def test_reductions_over_any_axes_fold_in_c_order(implementation):
    for seed in seeds(40):
        chance, shape = drawn(seed, 20_000)
        x = affine_maps(math.prod(shape)).reshape(shape)
        axes = chance.permutation(x.ndim)[: chance.integers(x.ndim + 1)]
        starts, keepdims, kept = starts_for(shape, axes), bool(seed % 2), x.ndim - len(axes)
        rows = np.moveaxis(x, sorted(axes), range(kept, x.ndim)).reshape(*starts.shape, np.take(shape, axes).prod())
        expected = scanned(rows, -1, starts)[..., -1]

        given = tuple((axes - x.ndim * (seed % 3 == 0)).tolist())
        found = dpl.reduce(
            implementation, strided(implementation, chance, x), affine, init=starts, axis=given, keepdims=keepdims
        )

        check(found, np.expand_dims(expected, given) if keepdims else expected, (shape, given))


def test_scans_from_either_end_start_each_line_from_its_init(implementation):
    for seed in seeds(40):
        chance, shape = drawn(seed)
        x, axis = affine_maps(math.prod(shape)).reshape(shape), int(chance.integers(-len(shape), len(shape)))
        starts, reverse, data = starts_for(shape, axis), seed % 3 > 0, strided(implementation, chance, x)
        flip = functools.partial(np.flip, axis=axis if reverse else ())
        prefixes, options = scanned(flip(x), axis, starts), {"init": starts, "axis": axis, "reverse": reverse}

        if seed % 2:
            found, dropped = dpl.inclusive_scan(implementation, data, affine, **options), 0
        else:
            found, dropped = dpl.exclusive_scan(implementation, data, affine, out=data, **options), -1

        check(found, flip(np.delete(prefixes, dropped, axis)), (shape, axis, reverse))


def test_every_policy_takes_the_keywords(policy):
    x = integers(60).reshape(3, 4, 5)
    check(dpl.reduce(policy, x, axis=(0, 2), keepdims=True), x.sum((0, 2), keepdims=True))
    check(dpl.reduce(policy, x, keepdims=True), x.sum(keepdims=True))
    check(dpl.inclusive_scan(policy, x, reverse=True), x.ravel()[::-1].cumsum()[::-1])
    check(dpl.inclusive_scan(policy, x, axis=1, init=x[:, 0].copy()), x.cumsum(1) + x[:, :1])
    check(dpl.max_element(policy, x, axis=1), x.argmax(1))
    check(dpl.top_k(policy, x, 2, axis=2)[0], np.sort(x)[..., :-3:-1])


def test_seq_folds_several_axes_strictly_in_order():
    x = np.random.default_rng(0).normal(size=(30, 4, 50)).astype("f4")
    check(dpl.reduce(dpl.seq, x, axis=(0, 2)), x.transpose(1, 0, 2).reshape(4, -1).cumsum(1)[:, -1])


@pytest.mark.one_in(2)
def test_an_init_of_tuples_may_mix_numbers_and_arrays(implementation):
    factors, terms, first = (integers(n, seed=seed) for seed, n in enumerate((12, 12, 3)))
    maps, state = (factors.reshape(3, 4), terms.reshape(3, 4)), (np.ones(3, int), first)
    for column in range(4):
        state = compose(state, (maps[0][:, column], maps[1][:, column]))

    check(dpl.reduce(implementation, maps, compose, init=(1, first), axis=1), state)
    check(dpl.reduce(implementation, maps, init=first, axis=1), tuple(each.sum(1) + first for each in maps))


def test_init_may_be_a_future_or_the_output_and_promotes(implementation):
    x = on(implementation, integers(12).reshape(3, 4))
    totals = dpl.reduce(implementation.nowait, x, axis=0)
    totals = dpl.reduce(implementation.nowait, x, axis=0, init=totals).result()
    assert dpl.reduce(implementation, x, axis=0, init=totals, out=totals) is totals
    check(totals, 3 * np.sum(np.asarray(x), 0))
    check(dpl.reduce(implementation, np.empty((2, 0), int), axis=1, init=[0.5, 1.5]), [0.5, 1.5])


@pytest.mark.one_in(2)
def test_shaped_views_have_axes(implementation):
    logits = np.random.default_rng(0).normal(size=(5, 700))
    top = dpl.reduce(implementation, logits, max, axis=-1, keepdims=True)
    pairs = dpl.views.broadcast(logits, top)
    total = dpl.transform_reduce(implementation, pairs, lambda v, m: math.exp(v - m), axis=-1)
    np.testing.assert_allclose(total, np.exp(logits - logits.max(-1, keepdims=True)).sum(-1))

    table, expected = (
        dpl.views.transform(dpl.views.indices((6, 70)), lambda i, j: i * j % 11),
        np.outer(range(6), range(70)),
    )
    expected %= 11
    check(dpl.inclusive_scan(implementation, table, axis=0, reverse=True), expected[::-1].cumsum(0)[::-1])
    check(dpl.max_element(implementation, table, axis=1), expected.argmax(1))
    check(dpl.top_k(implementation, table, 3, axis=1)[1], np.argsort(-expected, 1, kind="stable")[:, :3])


def test_elements_may_be_arrays(implementation):
    matrices = integers(3 * 40 * 4, 3).reshape(3, 40, 2, 2)
    rows, starts = dpl.views.rows(matrices, 2), matrices[:, 7].copy()
    products = list(itertools.accumulate(matrices.swapaxes(0, 1)[::-1], np.matmul, initial=starts))

    found = dpl.inclusive_scan(implementation, rows, operator.matmul, axis=1, init=starts, reverse=True)

    check(found, np.stack(products[:0:-1], 1))


@pytest.mark.one_in(2)
def test_lines_whose_memory_is_in_several_pieces(implementation):
    x = integers(4 * 40 * 3).reshape(4, 40, 3)
    for part in (x[:, :5, :2], x[:, :, :2]):
        check(dpl.reduce(implementation, part, axis=(1, 2)), part.sum((1, 2)))


def test_long_narrow_columns_are_summed(implementation):
    for shape in [(2, 1 << 17, 3), (1, 65_540, 2), (1, 65_540, 18)]:
        x = integers(math.prod(shape)).reshape(shape)
        check(dpl.reduce(implementation, x, axis=1, init=x[:, 0].copy()), x.sum(1) + x[:, 0], shape)


def test_a_few_long_rows_may_overlap_their_output():
    memory = integers(3 * 600_000 + 5)
    x, out = memory[:-5].reshape(3, -1), memory[5:].reshape(3, -1)
    expected = x.cumsum(1)
    check(dpl.inclusive_scan(dpl.par, x, axis=1, out=out), expected)


@pytest.mark.one_in(2)
def test_extremes_agree_with_numpy(implementation):
    for seed in seeds(25):
        chance, shape = drawn(seed)
        x, axis = awkward(math.prod(shape), "f4").reshape(shape), int(chance.integers(len(shape)))
        x = np.nan_to_num(x) if seed % 2 else x
        if shape[axis]:
            check(dpl.min_element(implementation, x, axis=axis), x.argmin(axis), (shape, axis))
            check(dpl.minmax_element(implementation, x, axis=axis), (x.argmin(axis), x.argmax(axis)), (shape, axis))


LINES_TO_RANK = [
    ((3, 0), 1, 2), ((0, 5), 1, 2), ((4, 5), 1, 0), ((4, 5), 0, 9), ((1, 300), 1, 7), ((70, 130), 1, 3),
    ((3, 20_011), 1, 50), ((2, 9001, 3), 1, 1), ((2, 1_100_000), 1, 20), ((5, 6000), 1, 1000),
]  # fmt: skip


@pytest.mark.one_in(2)
def test_top_k_is_the_start_of_a_stable_sort(implementation):
    for shape, axis, k in LINES_TO_RANK:
        for x in (integers(math.prod(shape), 3000).reshape(shape), np.arange(math.prod(shape)).reshape(shape)):
            positions = np.argsort(-tens(x), axis, kind="stable").take(range(min(k, shape[axis])), axis)
            found = dpl.top_k(implementation, x, k, key=tens, axis=axis)
            check(found, (np.take_along_axis(x, positions, axis), positions), (shape, axis, k))


@pytest.mark.one_in(2)
def test_top_k_takes_nans_tuples_and_comparisons(implementation):
    x, labels = awkward(3 * 5000, "f4").reshape(3, -1), integers(3 * 5000).reshape(3, -1)
    order = np.lexsort((labels, x), axis=1)[:, :9]
    values = tuple(np.take_along_axis(each, order, 1) for each in (x, labels))
    check(dpl.top_k(implementation, (x, labels), 9, reverse=True, axis=1), (values, order))
    check(
        dpl.top_k(implementation, labels, 4, comp=fewer_tens, axis=1)[1], np.argsort(-tens(labels), 1, "stable")[:, :4]
    )


def test_rows_of_any_length_are_sorted_stably(cuda):
    for shape in [(700, 2), (300, 16), (90, 18), (20, 257), (5, 4353), (3, 8705), (3, 17_500), (2, 40_000)]:
        x = integers(math.prod(shape)).reshape(shape)
        data, order = on(cuda, x), np.argsort(tens(x), 1, kind="stable")
        check(dpl.argsort(cuda, data, key=tens, axis=1), order, shape)
        dpl.stable_sort(cuda, data, key=tens, axis=1)
        check(data, np.take_along_axis(x, order, 1), shape)


@pytest.mark.parametrize("length", [100, 9000, 17_500, 40_000, 70_000])
def test_a_sort_of_rows_that_fails_leaves_each_a_permutation(cuda, length):
    x = np.random.default_rng(0).permutation(2 * length).reshape(2, length)
    x[1, [0, -1]] = -2, -1  # These two meet only in the last merge.

    def fails(a, b):
        assert a + b != -3 or min(a, b) != -2
        return a < b

    with pytest.raises(AssertionError):
        dpl.sort(cuda, data := on(cuda, x), comp=fails, axis=1)
    check(np.sort(np.asarray(data)), np.sort(x))


def test_each_line_of_values_is_sought_in_its_own_line(implementation):
    for seed in seeds(15):
        chance, shape = drawn(seed, 3000)
        axis = int(chance.integers(len(shape)))
        x = np.sort(integers(math.prod(shape), 20).reshape(shape), axis)
        values = chance.integers(-1, 21, (*shape[:axis], seed % 4, *shape[axis + 1 :]))
        pairs = np.expand_dims(x, axis), np.expand_dims(values, axis + 1)
        check(dpl.lower_bound(implementation, x, values, axis=axis), np.less(*pairs).sum(axis + 1), (shape, axis))
        check(dpl.upper_bound(implementation, x, values, axis=axis), np.less_equal(*pairs).sum(axis + 1), (shape, axis))


def test_a_lone_key_is_sought_in_every_line():
    assert dpl.binary_search(dpl.par, [[1, 2], [3, 4]], 3, axis=1).tolist() == [False, True]
    assert dpl.lower_bound(dpl.par, [1, 2, 3], 3, axis=0) == 2


GRID = np.arange(6).reshape(2, 3)
MISTAKES = {
    "repeated axis": (ValueError, "twice", lambda out: dpl.reduce(dpl.par, GRID, axis=(0, -2), out=out[0])),
    "missing axis": (np.exceptions.AxisError, "axis 2", lambda out: dpl.reduce(dpl.par, GRID, axis=(0, 2))),
    "init of a reduce": (ValueError, "shape", lambda out: dpl.reduce(dpl.par, GRID, axis=0, init=[1, 2], out=out[0])),
    "init of a scan": (ValueError, "shape", lambda out: dpl.inclusive_scan(dpl.par, GRID, axis=1, init=GRID, out=out)),
    "init with no axis": (TypeError, "axis", lambda out: dpl.inclusive_scan(dpl.par, GRID, init=[1, 2], out=out)),
    "float init": (TypeError, "float64", lambda out: dpl.exclusive_scan(dpl.par, GRID, axis=1, init=[0.5, 1], out=out)),
    "empty axes": (ValueError, "init", lambda out: dpl.reduce(dpl.par, np.empty((0, 3, 2)), max, axis=(0, 2))),
    "empty extreme": (ValueError, "empty axis", lambda out: dpl.min_element(dpl.par, GRID[:0], axis=0)),
    "lines of values": (ValueError, "shape", lambda out: dpl.lower_bound(dpl.par, GRID, GRID.T, axis=1, out=out)),
    "axes of top_k": (TypeError, "one integer", lambda out: dpl.top_k(dpl.par, GRID, 1, axis=(0, 1))),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_raised_before_any_write(mistake):
    (error, words, call), out = MISTAKES[mistake], np.full((2, 3), -1)
    with pytest.raises(error, match=words):
        call(out)
    assert (out == -1).all()
