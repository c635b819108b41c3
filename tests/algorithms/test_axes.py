"""`axis=` in reductions, scans and sorts."""

import gc
import math

import numpy as np
import pytest
from samples import affine, affine_maps, check, integers, on, tens

import pydpl as dpl

SHAPES = [(7,), (1, 1), (0, 3), (3, 0, 2), (5, 1), (4, 65, 3), (2, 40_001), (40_001, 2), (130, 2049), (3, 700, 5, 9)]


def grids(make=integers):
    for shape in SHAPES:
        for axis in range(-1, len(shape) - 1):
            yield make(math.prod(shape)).reshape(shape), axis


def test_sums(policy):
    for x, axis in grids():
        note = (x.shape, axis)
        check(dpl.reduce(policy, x, axis=axis), x.sum(axis), note)
        check(dpl.inclusive_scan(policy, x, axis=axis), x.cumsum(axis), note)
        check(dpl.exclusive_scan(policy, x, init=5, axis=axis), x.cumsum(axis) - x + 5, note)


def test_order_is_kept(implementation):
    for x, axis in grids(affine_maps):
        if 0 < x.shape[axis] < 3000:
            expected = x.copy()
            lines = np.moveaxis(expected[..., None], axis % x.ndim, 0)
            for i in range(1, len(lines)):
                lines[i] = affine(lines[i - 1], lines[i])
            check(dpl.inclusive_scan(implementation, x, affine, axis=axis), expected, (x.shape, axis))
            check(dpl.reduce(implementation, x, affine, axis=axis), expected.take(-1, axis), (x.shape, axis))


def test_transforms_strides_and_outputs(implementation):
    x = integers(60_000).reshape(200, 300).astype(np.uint8).T
    for axis in (0, 1):
        check(dpl.transform_reduce(implementation, x, tens, init=7, axis=axis), (x // 10).sum(axis) + 7)
        data = on(implementation, x.astype(np.int64, order="C"))
        assert dpl.inclusive_scan(implementation, data, axis=axis, out=data) is data
        check(data, x.cumsum(axis, np.int64))


@pytest.mark.one_in(2)
def test_float32_sums_are_accurate(backend):
    for axis, shape in enumerate([(1_500_000, 2), (2, 1_500_000)]):
        x = np.full(shape, 0.1, "f4")
        np.testing.assert_allclose(dpl.reduce(backend, x, axis=axis), x.sum(axis, "f8"), rtol=1e-5)
        np.testing.assert_allclose(dpl.inclusive_scan(backend, x, axis=axis), x.cumsum(axis, "f8"), rtol=1e-5)


@pytest.mark.parametrize("axis", [0, 1])
def test_seq_folds_strictly_from_left_to_right(axis):
    x = np.random.default_rng(0).normal(size=(300, 400)).astype("f4")
    check(dpl.inclusive_scan(dpl.seq, x, axis=axis), x.cumsum(axis))
    check(dpl.reduce(dpl.seq, x, axis=axis), x.cumsum(axis).take(-1, axis))


def test_sorts(backend):
    for x, axis in grids():
        data, order = on(backend, x), np.argsort(x // 10, axis, kind="stable")
        dpl.stable_sort(backend, data, key=tens, axis=axis)
        check(data, np.take_along_axis(x, order, axis), (x.shape, axis))


@pytest.mark.one_in(2)
def test_sorted_copies(implementation):
    for x, axis in grids():
        check(dpl.sorted(implementation, x, axis=axis), np.sort(x, axis), (x.shape, axis))
        check(dpl.argsort(implementation, x, axis=axis), np.argsort(x, axis, kind="stable"), (x.shape, axis))


def test_operands_larger_than_the_device_are_streamed(device, monkeypatch):
    gc.collect()
    monkeypatch.setenv("PYDPL_MEMORY_LIMIT", str(1 << 60))
    monkeypatch.setenv("PYDPL_MEMORY_LIMIT", str((1 << 60) - device._queue.place.pool.room() + (1 << 20)))
    for shape in ((2, 90_001), (90_001, 2), (3, 300, 201)):
        x = integers(math.prod(shape)).reshape(shape)
        for axis in range(x.ndim):
            check(dpl.reduce(device, np.asfortranarray(x), axis=axis), x.sum(axis), (shape, axis))
            starts, backwards = x.sum(axis), np.flip(np.flip(x, axis).cumsum(axis), axis)
            found = dpl.inclusive_scan(device, x, init=starts, axis=axis, reverse=True)
            check(found, backwards + np.expand_dims(starts, axis), (shape, axis))
            data = x.copy()
            dpl.exclusive_scan(device, data, init=5, axis=axis, out=data)
            check(data, x.cumsum(axis) - x + 5, (shape, axis))
