"""Writes the polynomials and tables of the host's vector math. Run it with no arguments; it needs mpmath.

A polynomial is the weighted least-squares fit at Chebyshev's nodes, which errs little more than the best one. Its
coefficients are rounded one at a time, and the later ones are fitted again to make up for each rounding.
"""

import textwrap
from pathlib import Path

import mpmath as mp
import numpy as np

TARGET = Path(__file__).parents[1] / "policies/backends/host/vector_math/coefficients.py"
TABLE_BYTES = 128
NODES = 64

HEAD = '''\
"""Written by tools/derive_coefficients.py. Polynomials start at their constant term."""
'''


def fit(function, weight, low, high, terms, rounded):
    """Return a polynomial that keeps `weight * (polynomial - function)` small from `low` to `high`."""
    nodes = [(low + high + (high - low) * mp.cospi((k + mp.mpf(0.5)) / NODES)) / 2 for k in range(NODES)]
    columns = [mp.matrix([weight(x) * x**power for x in nodes]) for power in range(terms)]
    rest, found = mp.matrix([weight(x) * function(x) for x in nodes]), []
    for first, column in enumerate(columns):
        normal = mp.matrix([[mp.fdot(a, b) for a in columns[first:]] for b in columns[first:]])
        found.append(rounded(mp.lu_solve(normal, [mp.fdot(a, rest) for a in columns[first:]])[0]))
        rest -= found[-1] * column
    return found


def pieces(number, count, rounded):
    """Return floats whose sum is `number`, each the nearest to what the earlier ones leave."""
    first = rounded(number)
    return [first] if count == 1 else [first, *pieces(number - first, count - 1, rounded)]


def logarithm_tables(dtype, entries, rounded):
    """For each interval of `_split` in functions.py: a reciprocal of its middle, and minus the logarithm of that."""
    limits, half = np.finfo(dtype), entries // 2
    middles = [1 + mp.mpf(k) / (entries if k > 0 else 2 * entries) for k in range(-half, half)]
    reciprocals = [rounded(1 / middle) for middle in middles]
    # On this grid, any exponent times the first piece of log(2), plus a first piece from the table, is exact.
    grid = mp.mpf(2) ** (limits.nexp - limits.nmant - 1)

    def on_grid(number):
        first = mp.nint(number / grid) * grid
        return [float(first), rounded(number - first)]

    firsts, seconds = zip(*(on_grid(-mp.log(each)) for each in reciprocals), strict=True)
    return {"LOG_2": on_grid(mp.ln2), "RECIPROCALS": reciprocals, "LOGS": firsts, "LOG_ERRORS": seconds}


def constants(dtype):
    def rounded(number):
        return float(dtype(float(number)))

    def polynomial(function, weight, low, high, terms):
        return fit(function, weight, mp.mpf(low), mp.mpf(high), terms[dtype is np.float64], rounded)

    def exp_tail(r):
        return (mp.expm1(r) - r) / r**2

    entries, epsilon = TABLE_BYTES // dtype().itemsize, float(np.finfo(dtype).eps)
    powers = [mp.mpf(2) ** (mp.mpf(k) / entries) for k in range(entries)]
    step, octave, gap, angle = 0.501 * mp.ln2 / entries, 0.501 * mp.ln2, 0.501 / entries, 0.82**2
    saturated = 6.0 if dtype is np.float64 else 4.0
    return {
        "TABLE_STEP": pieces(mp.ln2 / entries, 2, rounded),
        "POWERS": map(rounded, powers),
        "POWER_ERRORS": [rounded(each / rounded(each) - 1) for each in powers],
        "SHORT_EXP": polynomial(exp_tail, lambda r: r**2, -step, step, (2, 6)),
        "OCTAVE": pieces(mp.ln2, 2, rounded),
        "LONG_EXP": polynomial(exp_tail, abs, -octave, octave, (5, 11)),
        "HALF_EXP": polynomial(lambda r: 2 * exp_tail(2 * r), abs, -octave / 2, octave / 2, (5, 11)),
        **logarithm_tables(dtype, entries, rounded),
        "SHORT_LOG": polynomial(lambda r: (mp.log1p(r) - r) / r**2, abs, -gap, gap, (3, 8)),
        "LONG_LOG": polynomial(lambda r: (mp.log1p(r) - r + r**2 / 2) / r**3, lambda r: r**2, -gap, gap, (3, 9)),
        "RIGHT_ANGLE": pieces(mp.pi / 2, 3, rounded),
        "SINE": polynomial(lambda s: (mp.sinc(mp.sqrt(s)) - 1) / s, abs, 0, angle, (3, 6)),
        "COSINE": polynomial(lambda s: (mp.cos(mp.sqrt(s)) - 1) / s, abs, 0, angle, (4, 7)),
        "NEAR_ERF": polynomial(lambda s: mp.erf(mp.sqrt(s)) / mp.sqrt(s) - 1, lambda s: 1, 0, 1, (7, 13)),
        "FAR_ERF": polynomial(
            lambda t: mp.log(mp.erfc(1 + t)), lambda t: mp.erfc(1 + t) + epsilon, 0, saturated - 1, (7, 18)
        ),
        "ERF_IS_ONE": [saturated],
    }


def written(name, by_width):
    lines = [f"{name} = ("]
    for numbers in by_width:
        text = textwrap.fill(", ".join(map(repr, numbers)) + ",", 111, break_on_hyphens=False)
        if "\n" in text:
            lines += ["    (", textwrap.indent(text, " " * 8), "    ),"]
        else:
            lines.append(f"    ({text[:-1]})," if " " in text else f"    {text}")
    return "\n".join([*lines, ")"])


def main():
    mp.mp.dps = 120
    single, double = constants(np.float32), constants(np.float64)
    blocks = [written(name, (single[name], double[name])) for name in single]
    TARGET.write_text(
        "\n".join([HEAD, "# Each name has a value for float32, then one for float64.", "# fmt: off", *blocks, ""])
    )


if __name__ == "__main__":
    main()
