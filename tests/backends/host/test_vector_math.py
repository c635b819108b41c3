"""The host's own exp, log, sin and their kin. The oracles are NumPy in a wider type, and mpmath."""

import math
import platform
import re

import numpy as np
import pytest
from effort import FIRST_SEED, STRESS, only_under_stress

import pydpl as dpl
from pydpl.policies.backends.host import jit

MOST_ULPS = {
    "exp": 1.1,
    "expm1": 2,
    "log": 1.5,
    "log1p": 1.5,
    "sin": 1.6,
    "cos": 1.6,
    "tanh": 2.7,
    "erf": 1.5,
    "pow": 1,
}
WIDER = {np.float32: np.float64, np.float64: np.longdouble}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
each_width = pytest.mark.parametrize("dtype", WIDER)


def of_one(x):
    return np.exp(x), np.expm1(x), np.log(x), np.log1p(x), np.sin(x), np.cos(x), np.tanh(x), math.erf(x)


def special(dtype):
    limits = np.finfo(dtype)
    edges = [limits.max, limits.tiny, limits.smallest_subnormal, limits.eps, 1, 2, 3, 0.5, 1 / limits.eps + 1]
    edges = np.array([*edges, *np.log(edges[:3]), 2**18, 2**44, math.pi, math.pi / 2, 0, np.inf, np.nan], dtype)
    edges = np.concatenate([edges, np.nextafter(edges, 0), np.nextafter(edges, np.inf)])
    return np.concatenate([edges, -edges])


def arguments(dtype, count=4000 * STRESS):
    rng = np.random.default_rng(FIRST_SEED)
    ranges = [rng.uniform(-end, end, count) for end in (0.1, 1, 2, 7, 1.1 * np.log(np.finfo(dtype).max), 3e5)]
    near_zeros_of_sines = np.rint(2 ** rng.uniform(0, 45, count)) * (math.pi / 2)
    plain = np.concatenate([*ranges, near_zeros_of_sines, rng.uniform(0.9, 1.1, count)]).astype(dtype)
    return np.concatenate([special(dtype), plain, np.frombuffer(rng.bytes(count * dtype().itemsize), dtype)])


def pairs(dtype):
    x, edges, rng = arguments(dtype), special(dtype), np.random.default_rng(FIRST_SEED)
    to_any_result = rng.uniform(-1.1, 1.1, len(x)) * np.log(np.finfo(dtype).max) / np.log(abs(x))
    exponents = [np.tile(edges, len(edges)), rng.permutation(x), to_any_result, rng.integers(-9, 9, len(x))]
    return np.concatenate([edges.repeat(len(edges)), x, x, x]), np.concatenate(exponents).astype(dtype)


def ulps(found, exact):
    """Infinities, NaN and zeros must be exact, with their signs."""
    nearest = exact.astype(found.dtype)
    is_same = ((found == nearest) & (np.signbit(found) == np.signbit(nearest))) | (np.isnan(found) & np.isnan(nearest))
    limits = np.finfo(found.dtype)
    unit = np.ldexp(exact.dtype.type(1), np.maximum(np.frexp(exact)[1] - 1, limits.minexp) - limits.nmant)
    errors = np.nan_to_num(abs(found - exact) / unit, nan=np.inf)
    return np.where(np.isfinite(nearest) & (exact != 0), errors, np.where(is_same, 0, np.inf))


def exact_erf(x):
    mpmath = pytest.importorskip("mpmath")
    rounded = np.array([math.erf(each) for each in x.tolist()])
    if x.dtype == np.float32:
        return rounded
    with mpmath.workprec(80):
        return rounded - np.array([each - mpmath.erf(at) for at, each in zip(x, rounded, strict=True)], np.longdouble)


def assert_accurate(name, found, exact, *given):
    errors = ulps(found, exact)
    worst = errors.argmax()
    assert errors[worst] <= MOST_ULPS[name], (name, [each[worst] for each in given], found[worst])


def skip_without_wider(dtype):
    if np.finfo(WIDER[dtype]).nmant < np.finfo(dtype).nmant + 10:
        pytest.skip("this machine has no wider float")


@each_width
def test_each_function_keeps_to_its_bound(dtype):
    skip_without_wider(dtype)
    x = arguments(dtype)
    *found, erf = dpl.transform(dpl.par, x, of_one)
    for name, result in zip(MOST_ULPS, found, strict=False):
        assert_accurate(name, result, getattr(np, name)(x.astype(WIDER[dtype])), x)
    some = np.r_[: len(special(dtype)), len(special(dtype)) : len(x) : 10]
    assert_accurate("erf", erf[some], exact_erf(x[some]), x[some])


@each_width
def test_powers_keep_to_their_bound(dtype):
    skip_without_wider(dtype)
    x, y = (np.where(np.isnan(each), np.nan, each) for each in pairs(dtype))  # C lets a signalling NaN spoil 1**y.
    assert_accurate("pow", dpl.transform(dpl.par, (x, y), np.power), x.astype(WIDER[dtype]) ** y, x, y)


@each_width
def test_a_power_that_a_float_can_hold_is_exact(dtype):
    most = 2 / np.finfo(dtype).eps
    cases = [(base, k, base**k) for base in range(-300, 300) for k in range(54) if abs(base**k) <= most]
    cases += [(root**2, 0.5, root) for root in range(4000)] + [(2, k, 2.0**k) for k in range(-149, 128)]
    x, y, expected = np.array(cases, dtype).T.copy()
    assert np.array_equal(dpl.transform(dpl.par, (x, y), np.power), expected)


def test_whole_logarithms_come_out_as_in_python():
    cases = [(float(base**k), float(base)) for base in range(2, 17) for k in range(1, 64) if base**k < 2**64]
    x, base = np.array(cases).T.copy()
    assert dpl.transform(dpl.par, (x, base), lambda a, b: math.log(a, b)).tolist() == [
        math.log(*case) for case in cases
    ]


@each_width
def test_a_value_depends_on_neither_its_position_nor_its_neighbours(dtype):
    for given, function in (([arguments(dtype)], of_one), (pairs(dtype), np.power)):

        def mapped(part, given=given, function=function):
            chosen = tuple(each[part].copy() for each in given)
            return np.atleast_2d(dpl.transform(dpl.par, chosen if len(chosen) > 1 else chosen[0], function))

        whole, order = mapped(slice(None)), np.random.default_rng(0).permutation(len(given[0]))
        # Short ranges are left to the scalar function, or to narrow vectors.
        for part in [order, *np.split(order[:3000], 1000), *np.split(order[:3000], 200)]:
            assert mapped(part).tobytes() == whole[:, part].tobytes()


@pytest.mark.skipif(not jit.has_feature("avx2"), reason="the names of the vectors are those of x86")
def test_loops_are_vectorised_through_branches_and_folds(monkeypatch, tmp_path):
    monkeypatch.setenv("PYDPL_CACHE_DIR", str(tmp_path))
    texts, define = [], jit._define_variants
    monkeypatch.setattr(jit, "_define_variants", lambda module: (texts.append(str(module)), define(module)))
    x = np.linspace(-1, 1, 1001, dtype=np.float32)

    entropies = dpl.transform(dpl.par, x, lambda p: -p * math.log(p) if p > 0 else 0)
    total = dpl.transform_reduce(dpl.par, x, lambda v: math.exp(v - 1))

    np.testing.assert_allclose(entropies, np.where(x > 0, -x * np.log(x), 0), 1e-6)
    assert total == pytest.approx(np.exp(x - 1).sum(), 1e-6)
    assert [bool(re.search(r"call <(8|16) x float> @pydpl", text)) for text in texts] == [True, True]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are features of x86")
@pytest.mark.parametrize(("processor", "features"), [("haswell", "+avx2,+fma"), ("x86-64", "+sse2")])
def test_older_processors_have_the_functions_too(run_script, processor, features):
    if not all(jit.has_feature(each[1:]) for each in features.split(",")):
        pytest.skip("this processor is older still")
    run_script(f"""
        from pydpl.policies.backends.host import jit
        target = (jit.target()[0], "{processor}", "{features}")
        jit.target = lambda: target

        x = np.random.default_rng(0).uniform(0, 50, 1001)
        found = dpl.transform(dpl.par, x, lambda v: (np.exp(v), np.log(np.float32(v))))
        np.testing.assert_array_max_ulp(found[0], np.exp(x), 2)
        np.testing.assert_array_max_ulp(found[1], np.log(x.astype(np.float32).astype(float)).astype(np.float32), 2)
    """)


@only_under_stress
@pytest.mark.parametrize("name", list(MOST_ULPS)[:-1])
def test_every_float32_keeps_to_the_bound(name):
    """The oracle is the float64 function, which the tests above hold to its own bound."""
    function = getattr(np, name, math.erf)

    def error(bits):
        x = np.uint32(bits).view(np.float32)
        found, exact = function(x), function(np.float64(x))
        binade = (exact.view(np.uint64) & (0x7FF << 52)).view(np.float64)
        if not np.isfinite(np.float32(exact)):
            return 0.0 if found == np.float32(exact) or (found != found and exact != exact) else math.inf
        return abs(found - exact) / max(binade * 2.0**-23, 2.0**-149)

    assert dpl.transform_reduce(dpl.par, range(2**32), error, max) <= MOST_ULPS[name]
