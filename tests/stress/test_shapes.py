"""Maps over n-d arrays with drawn ranks, strides and boundaries, most of them large enough to be cut into tiles."""

import math

import numpy as np
import pytest
from effort import seeds

import pydpl as dpl
from pydpl import views
from pydpl.policies.execution.tiling import FEWEST_TO_REORDER

BOUNDARIES = [None, "edge", "wrap", "reflect", "symmetric", -7]
MARGIN = -1


@pytest.fixture(params=["par", "sycl", "sycl_gpu", "cuda"])
def gpu(request, named_policy):
    """Each way of walking an array."""
    return request.getfixturevalue("sycl_gpu") if request.param == "sycl_gpu" else named_policy(request.param)


def drawn_shape(rng, rank):
    size = rng.integers(1, 50) if rng.random() < 0.15 else int(FEWEST_TO_REORDER * rng.uniform(1.5, 2))
    even = size ** (1 / rank)
    extents = [
        rng.integers(1, 6) if rng.random() < 0.2 else math.ceil(even * rng.uniform(0.7, 1.4)) for _ in range(rank)
    ]
    return tuple(rng.permutation([*extents[1:], math.ceil(size / math.prod(extents[1:]))]).tolist())


class Strided:
    """Random integers, with their axes in a drawn order and with drawn steps, in memory that has margins."""

    def __init__(self, rng, shape, policy):
        order = rng.permutation(len(shape)) if rng.random() < 0.6 else np.arange(len(shape))
        steps = rng.choice([1, 1, 1, 1, -1, 2], len(shape))
        margins = rng.integers(0, 2, len(shape)) * (rng.random() < 0.5)
        whole = np.full([shape[axis] * abs(steps[axis]) + margins[axis] for axis in order], MARGIN, np.int32)
        keys = tuple(slice(margin, None) for margin in margins), tuple(slice(None, None, step) for step in steps)
        self._within = lambda array: array.transpose(np.argsort(order))[keys[0]][keys[1]]
        self.values = self._within(whole)[...] = rng.integers(0, 1000, shape, np.int32)
        self._whole = dpl.asarray(whole, policy)
        is_numpy = isinstance(self._whole, np.ndarray)
        self.given = self._within(whole) if is_numpy else dpl.Array(self._whole._buffer.rearranged(self._within))

    def assert_holds(self, expected):
        whole = np.array(self._whole)
        assert np.array_equal(self._within(whole), expected)
        self._within(whole)[...] = MARGIN
        assert (whole == MARGIN).all()


@pytest.mark.one_in(6)
@pytest.mark.parametrize("seed", seeds(18))
def test_a_stencil_reads_what_np_pad_gives(gpu, seed):
    rng = np.random.default_rng(seed)
    rank, boundary = int(rng.choice([1, 2, 2, 3, 3, 4])), BOUNDARIES[(seed + seed // 6) % 6]
    x, radius = Strided(rng, drawn_shape(rng, rank), gpu), rng.choice([0, 1, 1, 2, 7], rank)
    first, second = (tuple(rng.integers(-radius, radius + 1).tolist()) for _ in range(2))
    mode = {"mode": boundary} if isinstance(boundary, str) else {"constant_values": boundary}
    padded = x.values if boundary is None else np.pad(x.values, np.c_[radius, radius], **mode)
    shape = tuple(np.maximum(padded.shape - 2 * radius, 0).tolist())
    one, other = (
        padded[tuple(slice(start, start + extent) for start, extent in zip(radius + offsets, shape, strict=True))]
        for offsets in (first, second)
    )
    view = views.transform(views.stencil(x.given, radius, boundary=boundary), lambda w: w[first] - 1000 * w[second])
    out = x if shape == x.values.shape and rng.random() < 0.3 else Strided(rng, shape, gpu)

    assert view.shape == shape
    if rng.random() < 0.4:
        assert dpl.reduce(gpu, view) == (one - 1000 * other).sum()
    dpl.copy(gpu, view, out=out.given)
    out.assert_holds(one - 1000 * other)


@pytest.mark.one_in(6)
@pytest.mark.parametrize("seed", seeds(24))
def test_a_map_follows_any_strides(gpu, seed):
    rng = np.random.default_rng(seed)
    shape = drawn_shape(rng, int(rng.choice([2, 2, 3, 4])))
    smaller = tuple(extent if rng.random() < 0.6 else 1 for extent in shape[rng.integers(2) :])
    x, y, out = Strided(rng, shape, gpu), Strided(rng, smaller, gpu), Strided(rng, shape, gpu)

    match (seed + seed // 6) % 4:
        case 0:
            dpl.copy(gpu, x.given, out=out.given)
            out.assert_holds(x.values)
        case 1:
            dpl.transform(gpu, views.broadcast(x.given, y.given), lambda a, b: a - 1000 * b, out=out.given)
            out.assert_holds(x.values - 1000 * y.values)
        case 2:
            source = views.zip(views.indices(shape), x.given, views.iota(x.values.size))
            dpl.transform(gpu, source, lambda at, v, i: at[0] + 7 * at[-1] + v * i % 1000, out=out.given)
            at, numbers = np.indices(shape), np.arange(x.values.size).reshape(shape)
            out.assert_holds(at[0] + 7 * at[-1] + x.values * numbers % 1000)
        case 3:
            dpl.transform_if(gpu, x.given, lambda v: v + 1, lambda v: v > 500, out=out.given)
            out.assert_holds(np.where(x.values > 500, x.values + 1, out.values))
