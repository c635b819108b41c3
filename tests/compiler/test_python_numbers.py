"""Python's integers and floats inside a function give Python's answer, or raise OverflowError."""

import bisect
import math
import operator
import random

import generated
import numpy as np
import pytest
from differential import REALS, compare, define, edge_values, every_pair, function_of, in_python
from effort import STRESS, seeds

import pydpl as dpl
from pydpl.policies.compiler.program import Program
from pydpl.policies.compiler.types import INT32
from pydpl.policies.operands.capture import capture
from pydpl.policies.operands.slots import specialise

MASK = 2**64 - 1
PAIRS = [("int64", "uint64"), ("uint64", "float64"), ("float32", "int64"), ("bool", "uint32"), ("int8", "float16")]
PAIRS += [("int32", "uint16"), ("int16", "uint8")]


def around_the_limits(dtype):
    """Return the values of a type that lie around 0, 2**24, 2**53, 2**63 and 2**64."""
    near = [sign * (2**power + step) for power in (0, 24, 53, 63, 64) for step in (-1, 0, 1) for sign in (1, -1)]
    kind = np.dtype(dtype).kind
    if kind == "f":
        values = [*map(float, near), 0.5, -2.5, 2.0**63 - 1024, 2.0**64 - 2048]
        return np.unique(np.array([v for v in values if abs(v) <= float(np.finfo(dtype).max)], dtype))
    if kind == "b":
        return edge_values(dtype)
    info = np.iinfo(dtype)
    return np.array(sorted({v for v in [*near, 7, -3, info.min, info.max] if info.min <= v <= info.max}), dtype)


def exactly(value):
    """Return what tells any two numbers apart, in types that an array holds."""
    return value < 0, np.uint64(abs(value))


@pytest.mark.parametrize(
    ("expression", "dtype", "value"),
    [
        ("int(a) / 2**63", "int64", -3),
        ("int(a) % (2**64 - 59)", "int64", -3),
        ("float(int(a % 3) - 1)", "uint64", 0),
        ("int(a % 3) - 1", "uint64", 0),
        ("-int(a)", "uint64", 2**63),
        ("int(a) > 2.0**53", "int64", 2**53 + 1),
        ("float(a) < 10**23", "float64", 1e23),
        ("round(float(a), 2)", "float64", 2.675),
        ("round(int(a), -1)", "int64", 2**62 + 1),
        ("operator.index(a)", "uint64", 2**63 + 5),
        ("int(a) in range(-2**63, 2**63 - 1, 3)", "int64", 2**62 + 1),
        ("np.subtract(int(a), 1)", "uint64", 0),
        ("np.uint64(1 << int(a))", "uint8", 63),
        ("float((-1, 2**63)[a])", "int8", 0),
        ("math.ldexp(1.0, int(a) * 3)", "int64", -2),
        ("int(float(a))", "float64", 2.0**63 - 1024),
        ("min(int(a), 10**30)", "int64", -2),
        ("10**30 if a else 0.5", "int64", 0),
        ("pow(int(a), 3, 2**64 - 59)", "int8", -2),
    ],
)
def test_pythons_answer(policy, expression, dtype, value):
    columns, function = (np.array([value], dtype),) * 2, function_of(expression)
    assert dpl.transform(policy, columns, function).tolist() == in_python(function, columns)


@pytest.mark.parametrize(
    "expression",
    [
        *("int(a) * 4", "int(a) + int(a)", "-int(a) * 3 < 0", "int(a) ** 2 % 7", "1 << int(a)", "int(a) * 8 >> 1"),
        *("sum((int(a),) * 5) > 0", "math.lcm(a, 5)", "len(range(np.uint64(a) * 3, 0, -1))", "int(a) * int(a) & -2"),
        "(int(a) << 3 >> 8) & 2**57 - 1",
    ],
)
def test_what_leaves_64_bits_raises(expression):
    with pytest.raises(OverflowError):
        dpl.transform(dpl.par, (np.array([0, 2**62]),) * 2, function_of(expression))


def test_a_captured_range_does_not_wrap():
    steps = range(2**63, 2**63 + 5)
    with pytest.raises(OverflowError):
        dpl.transform(dpl.par, range(5), lambda i: steps[i])


def test_an_operator_on_python_integers_raises_too():
    whole = dpl.views.transform(np.array([2**62]), int)
    with pytest.raises(OverflowError):
        dpl.transform(dpl.par, (whole, whole), operator.mul)


def test_a_hash_that_is_masked_may_pass_through_any_size(backend):
    source = """
def fnv(a):
    h = 0xCBF29CE484222325
    for shift in range(0, 64, 8):
        h = ((h ^ (int(a) >> shift & 255)) * 0x100000001B3) & MASK
    return h
def polynomial(a):
    h = 0
    for k in range(20):
        h = h * 1000003 + int(a) - k
    return h % SIZE
def mixed(x):
    x = (x + 0x9E3779B97F4A7C15) % 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & MASK
    return (x << 17 | x >> 47) & MASK
f = lambda a, b: (fnv(a), polynomial(a), mixed(int(b)), (int(a) * 6364136223846793005 >> 33) & 0x7FFFFFFF)
"""
    function = define(source, {"MASK": MASK, "SIZE": 2**32})
    columns = every_pair(around_the_limits("int64"), around_the_limits("uint64")[::3])
    results = [each.tolist() for each in dpl.transform(backend, columns, function)]
    assert list(zip(*results, strict=True)) == in_python(function, columns)


def test_counters_and_small_integers_need_no_check():
    def steps(v):
        count = 0
        for i in range(v):
            for _ in range(3):
                count += 1 if v > i + 1 else 2
        return count - 1, int(v) * int(v) + 7, (int(v) << 8) // 3

    def doubling(v):
        count = 1
        for _ in range(v):
            count += count
        return count

    def can_fail(function):
        return Program().entry(lambda f, v: f(v), specialise(capture(function).type, {}), INT32).can_fail

    assert not can_fail(steps)
    assert dpl.transform(dpl.par, np.int32([62]), doubling).tolist() == [2**62]
    with pytest.raises(OverflowError):
        dpl.transform(dpl.par, np.int32([64]), doubling)


@pytest.mark.parametrize("seed", seeds(len(PAIRS)))
def test_generated_expressions(backend, seed):
    """Each expression runs on the rows where every step of it stays in 64 bits, and must raise or agree on another."""
    if STRESS == 1 and seed >= 3 and backend.device.backend == "sycl":
        pytest.skip("the narrow types add only casts, and SYCL is slow to compile")
    rng = random.Random(seed)
    columns = every_pair(*map(around_the_limits, PAIRS[seed] if seed < len(PAIRS) else rng.choices(REALS, k=2)))
    expressions = generated.on_python_numbers(rng, 12)
    outcomes = [[generated.in_64_bits(each, a, b) for each in expressions] for a, b in zip(*columns, strict=True)]
    shown = [f"exactly({each})" if generated.is_whole(each) else f"(False, {each})" for each in expressions]
    guarded = ", ".join(f"{each} if rows >> {at} & 1 else (False, False)" for at, each in enumerate(shown))
    function = define(f"f = lambda a, b, rows: ({guarded})", {"exactly": exactly})
    rows = np.array([sum(fits << at for at, (_, fits) in enumerate(row)) for row in outcomes])
    results = dpl.transform(backend, (*columns, rows), function)
    for at, (expression, (negative, values)) in enumerate(zip(expressions, results, strict=True)):
        for row, (expected, fits) in enumerate(each[at] for each in outcomes):
            found = values[row].item() * (-1 if negative[row] else 1)
            assert not fits or found == expected, f"{expression} at {columns[0][row]!r}, {columns[1][row]!r}"
    risky = [(row, at) for row, each in enumerate(outcomes) for at, one in enumerate(each) if one.overflows]
    for row, at in rng.sample(risky, min(len(risky), 60)):
        one_row = (*(column[row : row + 1] for column in columns), np.array([1 << at]))
        try:
            negative, values = dpl.transform(backend, one_row, function)[at]
        except OverflowError:
            continue
        assert values.item() * (-1 if negative.item() else 1) == outcomes[row][at].value, (
            f"{expressions[at]} at {one_row}"
        )


def test_a_quotient_of_integers_is_rounded_once(backend):
    rng = np.random.default_rng(0)
    a, b = (
        rng.integers(2**64, size=20_000, dtype=np.uint64) >> rng.integers(64, size=20_000, dtype=np.uint64)
        for _ in "ab"
    )
    # Half of them are ties, or next to one.
    b[::2] = b[::2] % 1000 + 1
    a[::2] = (a[::2] % 2**53 | 2**53 | 1) * b[::2] + rng.integers(3, size=10_000, dtype=np.uint64) - 1
    compare(backend, ["int(a) / (int(b) or 1)", "int(np.int64(a)) / (int(b) or 1)"], (a, b))


def test_round_of_a_python_float_rounds_its_exact_value(backend):
    rng = np.random.default_rng(0)
    digits = np.concatenate([rng.integers(-4, 8, 6000), rng.integers(-290, 300, 2000)])
    ties = np.array([float(f"{k}5e{-n - 1}") for k, n in zip(rng.integers(-9999, 9999, 8000), digits, strict=True)])
    others = np.array([0.0, -0.0, -0.001, 1e300, 5e-324, np.inf, np.nan, 2.0**52 + 1, 0.1 + 0.2])
    more = every_pair(others, np.array([-400, -20, 0, 2, 17, 323, 400]))
    values = np.concatenate([ties, ties * rng.random(8000) * 1e9, more[0]])
    compare(backend, ["round(float(a), int(b))"], (values, np.concatenate([digits, digits, more[1]])))


def test_algorithms_compare_integers_with_floats_by_value(policy):
    whole, real = np.array([2**53, 2**53 + 1, 2**63 - 1]), np.array([2.0**53, 2.0**53, 2.0**63])
    assert dpl.mismatch(policy, whole, real) == 1
    assert dpl.count(policy, whole, 2.0**53) == 1
    assert dpl.upper_bound(policy, whole, real).tolist() == [bisect.bisect(whole.tolist(), v) for v in real.tolist()]
    assert not dpl.includes(policy, real, whole[1:2])


def test_sorted_ranges_are_not_rounded_to_a_common_type(backend):
    assert dpl.set_union(backend, np.uint64([1, 5]), np.int64([-4])).tolist() == [-4, 1, 5]
    with pytest.raises(OverflowError, match="one type"):
        dpl.set_union(backend, np.uint64([2**63 + 1, 2**63 + 3]), np.int64([4]))


@pytest.mark.parametrize("dtype", ["uint8", "int64"])
def test_clip_takes_limits_outside_the_type(backend, dtype):
    x, low, high = edge_values(dtype), -5, 2**63 + 1

    def clipped(v):
        return np.clip(v, low, 300), np.clip(v, 1, high), np.clip(v, -(10**30), 10**30), np.clip(v, a_min=3, a_max=None)

    limits = [(low, 300), (1, high), (-(10**30), 10**30), (3, math.inf)]
    for result, (least, most) in zip(dpl.transform(backend, x, clipped), limits, strict=True):
        assert (result.dtype, result.tolist()) == (x.dtype, [max(least, min(v, most)) for v in x.tolist()])


def test_the_sign_of_a_nan_is_kept(backend):
    columns = (np.array([0.0, 1.0]),) * 2
    choices = ['float("nan") if a else -float("nan")', 'np.float32("-nan") if a else np.float32("nan")']
    compare(backend, [f"np.signbit({each})" for each in choices], columns)
    for constant in ("1e999 * 0", "-(1e999 * 0)"):
        compare(backend, [f"np.copysign(b, {constant})"], columns)
