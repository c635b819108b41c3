"""exp, log and their kin on the host: alone on one thread, and inside formulas on all cores."""

import math

import numpy as np
import pytest

import pydpl as dpl

from ..clocks import BackToBack, Wall

IN_CACHE, LARGE = 2**16, 10**7
RATE, VOLATILITY = 0.03, 0.2

each_width = pytest.mark.parametrize("dtype", ["float32", "float64"])


def uniform(low, high, size, dtype):
    return np.random.default_rng(int(high)).uniform(low, high, size).astype(dtype)


@each_width
@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "power", "erf"])
def test_one_function_on_one_thread(compare, name, dtype):
    library, ufunc = (
        ("SciPy", pytest.importorskip("scipy.special").erf) if name == "erf" else ("NumPy", getattr(np, name))
    )
    given = tuple(uniform(0.1, high, IN_CACHE, dtype) for high in (5, 3)[: ufunc.nin])
    x, function, outputs = (
        given if len(given) > 1 else given[0],
        getattr(np, name, math.erf),
        np.empty((2, IN_CACHE), dtype),
    )
    found, expected = outputs

    ours = BackToBack(lambda: dpl.transform(dpl.unseq, x, function, out=found))
    compare(ours, {library: BackToBack(lambda: ufunc(*given, out=expected))}, floor=1, rounds=5)

    np.testing.assert_array_max_ulp(found, expected, 6)


def formulas(exp, log, log1p, sqrt, tanh, erf, maximum, number):
    """The same formulas for numbers and for arrays. `number` keeps Numba from widening float32."""
    half, one, cubic, slope, root_half = map(number, (0.5, 1, 0.044715, math.sqrt(2 / math.pi), math.sqrt(0.5)))
    zero, rate, volatility, growth = map(number, (0, RATE, VOLATILITY, RATE + VOLATILITY**2 / 2))

    def gelu(x):
        return half * x * (one + tanh(slope * (x + cubic * x * x * x)))

    def softplus(x):
        return maximum(x, zero) + log1p(exp(-abs(x)))

    def black_scholes(spot, strike, years):
        spread = volatility * sqrt(years)
        d1 = (log(spot / strike) + growth * years) / spread
        in_shares, in_cash = one + erf(d1 * root_half), one + erf((d1 - spread) * root_half)
        return half * (spot * in_shares - strike * exp(-rate * years) * in_cash)

    return {"gelu": gelu, "softplus": softplus, "black_scholes": black_scholes}


INTERVALS = {"gelu": [(-6, 6)], "softplus": [(-20, 20)], "black_scholes": [(50, 150), (60, 140), (0.2, 3)]}


@each_width
@pytest.mark.parametrize("name", INTERVALS)
def test_a_formula_on_all_cores(compare, name, dtype):
    numba, special = pytest.importorskip("numba"), pytest.importorskip("scipy.special")
    given, number = tuple(uniform(*each, LARGE, dtype) for each in INTERVALS[name]), np.dtype(dtype).type
    of_numbers = formulas(math.exp, math.log, math.log1p, math.sqrt, math.tanh, math.erf, max, number)[name]
    of_arrays = formulas(np.exp, np.log, np.log1p, np.sqrt, np.tanh, special.erf, np.maximum, number)[name]
    compiled = numba.vectorize([f"{dtype}({', '.join([dtype] * len(given))})"], target="parallel")(of_numbers)
    found, spare = np.empty((2, LARGE), dtype)

    peers = {"NumPy": Wall(lambda: of_arrays(*given)), "Numba": Wall(lambda: compiled(*given, out=spare))}
    for peer in peers.values():
        peer()
    ours = Wall(lambda: dpl.transform(dpl.par, given if len(given) > 1 else given[0], of_numbers, out=found))
    compare(ours, dict(sorted(peers.items(), key=lambda each: each[1].best)), floor=3, rounds=3)

    np.testing.assert_allclose(found, peers["NumPy"].result, atol=1000 * np.finfo(dtype).eps)
