"""bfloat16 follows float16's rules. The oracle is the arithmetic of `ml_dtypes`."""

import itertools
import math

import numpy as np
import pytest
from ml_dtypes import bfloat16

import pydpl as dpl
from pydpl import views

EVERY = np.arange(2**16).astype(np.uint16).view(bfloat16)
SMALL = np.random.default_rng(0).integers(-40, 40, 5000).astype(bfloat16)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def assert_same(found, expected):
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.dtype == expected.dtype
    np.testing.assert_array_equal(found.astype(np.float64), expected.astype(np.float64))


def test_every_value_is_computed_with_and_rounded(backend):
    other, scale = np.random.default_rng(1).permutation(EVERY), bfloat16(1.5)

    def operations(a, b):
        wide = np.float32(a) * np.float32(1.001)
        return a + b, a * b - scale, a / b, np.sqrt(a), a < b, np.nextafter(a, b), bfloat16(wide), np.maximum(a, b)

    found = dpl.transform(backend, (EVERY, other), operations)
    for result, expected in zip(found, operations(EVERY, other), strict=True):
        assert_same(result, expected)


def test_promotion_is_that_of_float16():
    def mixed(v):
        weak = v * 0.5, v + 1, math.exp(v), v * np.int8(2), v * 1j
        return (*weak, v + np.float16(1), v + np.int16(1), v + np.int64(1), int(v), v == 3, np.int32(v))

    found = [each.dtype.name for each in dpl.transform(dpl.par, SMALL, mixed)]
    assert found == [*["bfloat16"] * 4, "complex64", "float32", "float32", "float64", "int64", "bool", "int32"]
    with pytest.raises(TypeError, match="same_kind"):
        dpl.copy(dpl.par, SMALL, out=np.empty(len(SMALL), np.int32))
    with pytest.raises(TypeError, match="same_kind"):
        dpl.copy(dpl.par, [1j], out=np.empty(1, bfloat16))


def test_a_float64_is_rounded_once():
    just_past_a_tie = np.array([1 + 2**-8 + 2**-40, 1 + 2**-8, -3.4e38, 1e-45, 2.0**-133])
    assert_same(
        dpl.copy(dpl.par, just_past_a_tie, out=np.empty(5, bfloat16)),
        np.array([1 + 2**-7, 1, -np.inf, 0, 2.0**-133], bfloat16),
    )


def test_sums_are_carried_in_float32(backend):
    exact = np.cumsum(abs(SMALL).astype(np.float32))
    assert_same(dpl.inclusive_scan(backend, abs(SMALL)), exact.astype(bfloat16))
    assert_same(dpl.reduce(backend, abs(SMALL), init=bfloat16(64)), bfloat16(exact[-1] + 64))


def test_every_value_is_sorted_with_nans_last(backend):
    x = np.random.default_rng(2).permutation(EVERY)
    assert np.array_equal(dpl.argsort(backend, x), np.argsort(x.astype(np.float32), kind="stable"))


def test_captured_arrays_are_read_and_written(backend):
    table, totals = dpl.asarray(SMALL, backend), dpl.zeros(3, "bfloat16", backend)
    dpl.for_each(backend, range(6), lambda i: dpl.atomic.add(totals, i % 3, table[i]))
    assert_same(totals, SMALL[:3] + SMALL[3:6])


@pytest.mark.parametrize("team", [False, True])
def test_the_other_families(team):
    policy = dpl.distributed_policy([dpl.par, dpl.seq]) if team else dpl.par
    x, singles = dpl.asarray(SMALL, policy), SMALL.astype(np.float32)
    assert_same(dpl.sorted(policy, x), np.sort(singles).astype(bfloat16))
    assert_same(dpl.copy_if(policy, x, lambda v: v > 3), SMALL[singles > 3])
    assert_same(dpl.reduce(policy, x, max), bfloat16(39))
    assert_same(dpl.reduce(policy, x, dtype="float32"), singles.sum())
    assert dpl.count(policy, x, SMALL[7]) == np.count_nonzero(singles == singles[7])
    assert dpl.min_element(policy, x) == singles.argmin()
    assert np.array_equal(dpl.histogram(policy, x, 8, (-40, 40)), np.histogram(singles, 8, (-40, 40))[0])


def test_an_operator_of_the_user_rounds_at_each_step():
    expected = np.array(list(itertools.accumulate(abs(SMALL))))
    assert_same(dpl.inclusive_scan(dpl.seq, abs(SMALL), lambda a, b: a + b), expected)
    assert_same(dpl.reduce(dpl.par, [1.0, 2.0], dtype=bfloat16), bfloat16(3))


def test_it_is_a_field_a_count_and_a_value_of_a_future():
    records = np.zeros(4, [("flag", "u1"), ("weight", bfloat16)])
    records["weight"] = SMALL[:4]
    assert_same(dpl.copy(dpl.par, records)["weight"], SMALL[:4])
    assert_same(dpl.copy(dpl.par, views.iota(300, dtype=bfloat16)), np.arange(300).astype(bfloat16))
    top = dpl.reduce(dpl.par.nowait, SMALL, max)
    assert_same(dpl.transform(dpl.par, SMALL, lambda v: v - top), SMALL - bfloat16(39))


def test_it_crosses_dlpack_both_ways(device):
    class Borrowed:
        __dlpack__ = (lent := dpl.asarray(SMALL, device)).__dlpack__
        __dlpack_device__ = lent.__dlpack_device__

    assert_same(dpl.copy(device, Borrowed()), SMALL)


def test_it_needs_no_import_by_the_user(run_script):
    run_script("""
        assert dpl.reduce(dpl.par, np.ones(3, np.float16)) == 3 and "ml_dtypes" not in sys.modules
        assert dpl.zeros(3, "bfloat16", dpl.par).dtype.name == "bfloat16"
    """)


@pytest.mark.parametrize("side", ["cuda", "cpu"])
def test_tensors_of_pytorch(cuda, torch, side):
    x = torch.tensor(SMALL.astype(np.float32), device=side).bfloat16()
    for policy in (cuda, dpl.par, dpl.auto):
        for _ in range(2):
            assert torch.equal(dpl.transform(policy, x, lambda v: v * 0.3125 + x[0]), x * 0.3125 + x[0])
        assert torch.equal(dpl.sorted(policy, x), x.sort().values)
        assert torch.equal(dpl.inclusive_scan(policy, x.float(), dtype=torch.bfloat16), x.float().cumsum(0).bfloat16())
    assert torch.equal(torch.from_dlpack(dpl.asarray(SMALL, cuda)).to(side), x)


@pytest.mark.parametrize("side", ["gpu", "cpu"])
def test_arrays_of_jax(cuda, jax, side):
    x = jax.device_put(SMALL, jax.devices(side)[0])
    for policy in (cuda, dpl.par, dpl.auto):
        doubled = dpl.transform(policy, x, lambda v: v * 2)
        assert isinstance(doubled, jax.Array) and doubled.devices() == x.devices()
        assert_same(doubled, SMALL + SMALL)
    assert_same(dpl.reduce(cuda, x, dtype=jax.numpy.bfloat16), bfloat16(SMALL.astype(np.float32).sum()))
