"""A device without float64. Its kernels go through a compiler that rejects `double`."""

import math

import numpy as np
import pytest

import pydpl as dpl
from pydpl.policies.compiler import machine

X = np.random.default_rng(0).normal(size=1000).astype(np.float32)


def test_python_floats_work_with_float32_data(sycl_gpu32):
    rate, table = 0.1, [0.25, 0.7]

    def blend(v):
        total = 0.0
        for weight in table:
            total += v * weight
        scale = math.sqrt(rate) / 3 + math.log(2) if rate < 0.5 else 1.0
        return v * 0.5, v * rate, v * (1 - rate), v > rate, total, v * scale, np.float16(v) * rate

    found = dpl.transform(sycl_gpu32, X, blend)

    for field, expected in zip(found, map(np.array, zip(*map(blend, X), strict=True)), strict=True):
        assert (field.dtype, field.tobytes()) == (expected.dtype, expected.tobytes())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p, out: dpl.inclusive_scan(p, np.ones(1000), dtype="f4", out=out), "an input is float64"),
        (lambda p, out: dpl.sort(p, np.arange(1000.0)[::-1].copy()), "is float64. Convert it to float32"),
        (lambda p, out: dpl.reduce(p, np.ones(9, complex)), "an input is complex128. Convert it to complex64"),
        (lambda p, out: dpl.transform(p, range(1000), lambda i: i / 2), "the result is float64"),
        (lambda p, out: dpl.transform(p, X, lambda v, t=np.ones(3): v * t[0], out=out), "an input is float64"),  # noqa: B008
        (lambda p, out: dpl.transform(p, range(1000), math.sin, out=out), "needs `sin` of a float64"),
    ],
)
def test_what_needs_float64_is_refused_before_any_write(sycl_gpu32, call, message):
    out = np.full(1000, 7, np.float32)

    with pytest.raises(dpl.CompileError, match=f"has no float64.*{message}"):
        call(sycl_gpu32, out)
    assert (out == 7).all()


def test_float64_can_still_be_kept_there(sycl_gpu32):
    x = np.arange(12.0).reshape(3, 4)

    assert np.array_equal(np.asarray(dpl.asarray(x, sycl_gpu32)[::-1, ::2]), x[::-1, ::2])


def test_sums_have_the_bits_that_they_have_with_float64(sycl_gpu, sycl_gpu32):
    x = np.random.default_rng(0).normal(size=(20_000, 2, 2)).astype(np.float32)
    x[:, 0] *= 1e6

    def sums(policy):
        return dpl.inclusive_scan(policy, x, init=0.1), dpl.reduce(policy, x.view(np.complex64), axis=0)

    for found, expected in zip(sums(sycl_gpu32), sums(sycl_gpu), strict=True):
        assert found.tobytes() == expected.tobytes()


def test_a_team_may_mix_it_with_other_devices(sycl_gpu32):
    team, x = dpl.distributed_policy([dpl.par, sycl_gpu32]), np.round(X * 8)
    spread = dpl.asarray(x, team)

    assert np.array_equal(np.asarray(dpl.inclusive_scan(team, spread)), x.cumsum())
    assert np.array_equal(dpl.histogram(team, spread, 5, weights=spread), np.histogram(x, 5, weights=x)[0])


def _hard_doubles(chance, n):
    """Every exponent; few set bits, for ties; neighbours of one, for cancellation; and the special values."""
    anything = chance.integers(2**64, size=n, dtype=np.uint64).view(np.float64)
    sparse = np.ldexp(
        chance.integers(-9, 10, n) + np.ldexp(1.0, -chance.integers(54, size=n)), chance.integers(60, size=n)
    )
    tiny = np.ldexp(chance.normal(size=n), chance.choice([-1074, -1050, -1022, -530, -149, -135, -126, 127, 1021], n))
    near = 1 + chance.integers(-9, 9, n) * 2.0**-53
    special = chance.choice([0.0, -0.0, np.inf, -np.inf, np.nan, 0.5, -0.5, 2.5, 2.0**52 - 0.5, 5e-324], n)
    return chance.permutation(np.concatenate([anything, sparse, tiny, near, special, chance.normal(size=n) * 100]))


def _operations(a, b, whole, single):
    return (
        *(a + b, a - b, a * b, a / b, -a, abs(a), np.sqrt(a), np.copysign(a, b)),
        *(np.floor(a), np.ceil(a), np.trunc(a), np.rint(a)),
        *(np.float64(whole), np.float64(np.uint64(whole)), np.float64(single), np.float64(np.float32(a))),
    ), (a == b, a != b, a < b, a <= b)


def test_float64_in_integers_is_exact(sycl_gpu32):
    chance = np.random.default_rng(0)
    a, b = _hard_doubles(chance, 30_000), _hard_doubles(chance, 30_000)
    whole = chance.integers(-(2**63), 2**63 - 1, a.size) >> chance.integers(64, size=a.size)
    single = chance.integers(2**32, size=a.size, dtype=np.uint32).view(np.float32)
    bitcast, fieldwise = machine.bitcast, machine.fieldwise

    def on_bits(a_bits, b_bits, whole, single):
        a = bitcast(a_bits, np.float64)
        numbers, tests = _operations(a, bitcast(b_bits, np.float64), whole, single)
        return fieldwise(lambda v: bitcast(v, np.uint64), numbers), tests, np.int64(a)

    numbers, tests, integers = dpl.transform(sycl_gpu32, (a.view(np.uint64), b.view(np.uint64), whole, single), on_bits)

    with np.errstate(all="ignore"):
        expected_numbers, expected_tests = _operations(a, b, whole, single)
    for position, (bits, expected) in enumerate(zip(numbers, expected_numbers, strict=True)):
        same = (bits == expected.view(np.uint64)) | (np.isnan(bits.view(np.float64)) & np.isnan(expected))
        assert same.all(), (position, a[~same][:3], b[~same][:3])
    assert np.array_equal(tests, expected_tests)
    fits = np.abs(a) < 2.0**63
    assert np.array_equal(integers[fits], a[fits].astype(np.int64))
