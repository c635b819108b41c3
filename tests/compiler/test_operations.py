"""Each operator and function on every pair of edge values, against Python on NumPy scalars."""

import itertools
import math
import random

import numpy as np
import pytest
from differential import (
    INTEGERS,
    IS_NUMPY_1,
    REALS,
    compare,
    edge_values,
    every_pair,
    function_of,
    in_python,
    mismatches,
    split_by_validity,
)
from effort import STRESS

import pydpl as dpl

SYMBOLS = ["+", "-", "*", "/", "//", "%", "&", "|", "^", "<<", ">>", "<", "<=", "==", "!=", ">", ">="]
BINARY = [
    *(f"a {symbol} b" for symbol in SYMBOLS),
    *(f"np.{name}(a, b)" for name in ["fmod", "gcd", "lcm", "copysign", "heaviside", "logical_and", "logical_xor"]),
    # NumPy does not say which zero wins a tie, and its versions differ.
    *(f"np.{name}(a, b) + False" for name in ("minimum", "maximum", "fmin", "fmax", "nextafter")),
    *("divmod(a, b)[1]", "np.where(a, a, b)", "(a, 1) < (b, 2) and a == a"),
]
UNARY = [
    *("-a", "+a", "~a", "abs(a)", "not a", "bool(a)", "a.real", "a.imag"),
    *(
        f"np.{name}(a)"
        for name in [
            "sqrt",
            "sign",
            "square",
            "rint",
            "fabs",
            "signbit",
            "isnan",
            "isinf",
            "isfinite",
        ]
    ),
    *(
        f"np.{name}(a)"
        for name in ["logical_not", "bitwise_count", "conj", "nan_to_num", "bool_", "float16", "float32", "float64"]
        if hasattr(np, name)
    ),
    # NumPy 1 rounds an integer to a float.
    *(f"np.{name}({'a * 1.0' if IS_NUMPY_1 else 'a'})" for name in ("floor", "ceil", "trunc")),
    *("np.modf(a)[0]", "np.frexp(a)[0]", "np.frexp(a)[1]", "np.ldexp(a, 3)", "np.isposinf(a)", "np.complex64(a)"),
]
WITH_PYTHON_NUMBERS = [
    template.format(symbol, number)
    for symbol in ("+", "-", "*", "/", "//", "%", "&", ">>", "<", "==")
    for number in ("True", "3", "-3", "1000", "0.1", "2**63", "2**64")
    for template in ("a {} ({})", "({1}) {0} a")
]
SAME_TYPE = ["min(a, b)", "max(a, b)", "a and b", "a or b", "a if a > b else b", "(a, b)[int(a < b)]"]
MIXED = list(itertools.permutations([*REALS, "float16"], 2))
random.Random(0).shuffle(MIXED)
MIXED = list(dict.fromkeys([("int64", "uint64"), ("uint8", "int8"), ("int32", "float32"), *MIXED[: 4 * STRESS]]))


def check(policy, expressions, columns, ulps=0):
    valid, refused = split_by_validity(expressions, columns)
    compare(policy, valid, columns, ulps=ulps)
    accepted = []
    for expression in refused:
        try:
            dpl.transform(policy, columns, function_of(expression))
            accepted.append(expression)
        except (dpl.CompileError, OverflowError):
            pass
    assert not accepted


def exact_power(left, right):
    """A power of floats is a library function, and is tested with those that round."""
    return [] if np.promote_types(left, right).kind == "f" else ["a ** (b & 7)"]


def pairs_of(left, right=None):
    return every_pair(edge_values(left), edge_values(right or left))


@pytest.mark.parametrize("dtype", [*REALS, "float16"])
@pytest.mark.one_in(2)
def test_operations_on_one_type(backend, dtype):
    check(backend, BINARY + UNARY + SAME_TYPE + exact_power(dtype, dtype), pairs_of(dtype))


@pytest.mark.parametrize(("left", "right"), MIXED)
def test_operations_on_two_types(backend, left, right):
    check(backend, BINARY + exact_power(left, right), pairs_of(left, right))


@pytest.mark.parametrize("dtype", [*REALS, "float16"] if STRESS > 1 else ["bool", "int8", "uint64", "float32"])
@pytest.mark.one_in(2)
def test_python_numbers_are_weak(backend, dtype):
    check(backend, WITH_PYTHON_NUMBERS, (edge_values(dtype),) * 2)


@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64", "uint64", "float16", "float32", "float64"])
def test_casts_to_integers(backend, dtype):
    values = edge_values(dtype)
    expressions = [f"np.{target}(a)" for target in INTEGERS]
    if values.dtype.kind == "f":
        # What a float that is out of range becomes depends on the processor.
        values = values[(values > -1) & (values < 127)]
    compare(backend, [*expressions, "a.astype('i2')", "a.astype(float)"], (values, values))


@pytest.mark.parametrize("dtype", ["uint8", "int32", "float16", "float32", "float64"])
def test_numpy_functions_that_round(backend, dtype):
    unary = "exp exp2 expm1 log log2 log10 log1p cbrt sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh"
    expressions = [f"np.{name}(a)" for name in [*unary.split(), "arctanh", "degrees", "radians"]]
    expressions += [f"np.{name}(a, b)" for name in ("arctan2", "hypot", "float_power", "logaddexp", "logaddexp2")]
    check(backend, [*expressions, "a ** b", "a ** 2", "a ** -1.5", "2.0 ** a", "np.isclose(a, b)"], pairs_of(dtype), 16)


FLOAT_POWERS = [("float32", "int8"), ("uint8", "float16"), ("int32", "float32"), ("float32", "float64")]
FLOAT_POWERS += [pair for pair in MIXED if STRESS > 1 and np.promote_types(*pair).kind == "f"]


@pytest.mark.parametrize(("left", "right"), dict.fromkeys(FLOAT_POWERS))
def test_powers_of_two_types(backend, left, right):
    check(backend, ["a ** b", "b ** a", "pow(a, b)"], pairs_of(left, right), 16)


def test_constants_of_bytes_and_comparisons_with_none(backend):
    expressions = ['a == ord(",")', 'a - ord(b"0")', 'a in b",\\n"', 'b"0123"[b & 3]', "(a if b else None) == None"]
    compare(backend, expressions, (np.frombuffer(b"a,\n7", np.uint8), np.arange(4, dtype=np.uint8)))


@pytest.mark.parametrize("dtype", ["int16", "float32", "float64"])
def test_math_keeps_the_width_of_floats_and_never_raises(backend, dtype):
    names = [
        "sqrt",
        "exp",
        "expm1",
        "log",
        "log2",
        "log10",
        "log1p",
        "sin",
        "tan",
        "asin",
        "acosh",
        "atanh",
        "tanh",
        "erf",
        "erfc",
        "gamma",
        "lgamma",
        "fabs",
        "degrees",
    ]
    values = np.array([0, 1, 2, 5, 30, -1, 0.25, -0.75, 1000]).astype(dtype)
    function = function_of(f"({', '.join(f'math.{name}(a)' for name in names)})")
    for name, results in zip(names, dpl.transform(backend, (values, values), function), strict=True):
        assert results.dtype == (dtype if "float" in dtype else "float64")
        for value, result in zip(values, results, strict=True):
            try:
                with np.errstate(over="ignore"):
                    expected = results.dtype.type(getattr(math, name)(value))
            except (ValueError, OverflowError):
                assert not np.isfinite(result), (name, value)
            else:
                assert not len(mismatches(np.array([result]), np.array([expected]), 32)), (name, value)


def test_the_rest_of_math_on_floats(backend):
    values = np.array([0.5, -2.5, 3.5, 1e-3, 1234.5678, -7.0, 2.0**40])
    exact = [
        *("int(a)", "round(a)", "math.floor(a)", "math.ceil(a)", "math.trunc(a)", "float(a)", "a.is_integer()"),
        *(
            "math.fmod(a, b)",
            "math.remainder(a, b)",
            "math.copysign(a, b)",
            "math.nextafter(a, b)",
            "math.ulp(a)",
            "np.spacing(a)",
        ),
        *("math.frexp(a)[0]", "math.frexp(a)[1]", "math.modf(a)[0]", "math.ldexp(a, -1070)", "math.isclose(a, b)"),
        *("round(a, 2)", "np.round(a, -1)", "np.clip(a, -1, 2)", "math.fsum((a, 1e100, b, -1e100))", "sum((a, b, 1))"),
        *("math.prod((a, b))", "a.view(np.int64)", "a < float('inf')", "np.finfo(np.float32).eps", "a * math.pi"),
        # A Python integer is weak, so these are float32.
        *("int(a) * np.float32(2)", "math.floor(a) * np.float32(2)", "float(a) * np.float32(2)"),
    ]
    compare(backend, exact, every_pair(values, values))
    rounded = ["math.hypot(a, b, 2)", "math.atan2(a, b)", "math.log(abs(a), 3)", "math.dist((a, b), (b, 1))"]
    compare(backend, [*rounded, "math.pow(abs(a), 0.3)", "np.sinc(a / 2**41)"], every_pair(values, values), ulps=16)


def test_the_rest_of_math_on_integers(backend):
    values = np.array([0, 1, 2, 12, 18, 20, 61])
    expressions = [
        *("math.gcd(a, -b, 6)", "math.lcm(a, b)", "math.isqrt(a << 56)", "math.factorial(a % 21)", "math.comb(a, b)"),
        *("math.perm(a, b % 9)", "int(a).bit_length()", "(-a).bit_count()", "round(a * 5, -1)", "int(a) ** 3"),
        *("pow(int(a) - 9, int(b), 1000003)", "pow(int(a) + 2**40, int(b), 2**61 - 1)", "int(a) / (int(b) + 1)"),
        *("a in (1, 12)", "a not in range(0, 20, 6)", "any((a, b))", "all((a, b))", "np.iinfo(np.int16).max - a"),
        *("len(range(a, b, -3))", "max((a, b, b - a), key=abs)", "np.reciprocal(a | 1)", "int(a * 0 + 2) ** -1"),
    ]
    compare(backend, expressions, every_pair(values, values))


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_numbers(backend, dtype):
    exact = ["a + b", "a - b", "a == b", "a != b", "-a", "a.real", "a.imag", "a.conjugate()", "bool(a)", "a + 1j"]
    exact += ["np.isnan(a)", "np.isinf(a)", "np.less(a, b)", "np.maximum(a, b)", "a // b", "a & b", "a.real + 1j"]
    check(backend, exact, pairs_of(dtype))
    finite = edge_values(dtype)[1:-2]
    rounded = ["a * b", "a / b", "a * 0.5", "a * np.float64(3)", "abs(a)", "a ** 3", "a ** b", "np.angle(a)"]
    functions = [
        "sqrt",
        "exp",
        "log",
        "sin",
        "cos",
        "tan",
        "sinh",
        "cosh",
        "tanh",
        *["sign"] * (not IS_NUMPY_1),  # It was the sign of the real part.
        "square",
        "reciprocal",
        "log2",
        "log10",
        "exp2",
    ]
    compare(backend, rounded + [f"np.{name}(a)" for name in functions], every_pair(finite, finite), ulps=32)


@pytest.mark.parametrize(
    ("left", "right"), [("M8[s]", "M8[ms]"), ("M8[D]", "m8[h]"), ("m8[us]", "m8[us]"), ("m8[m]", "int32")]
)
def test_times(backend, left, right):
    expressions = [f"a {symbol} b" for symbol in ["+", "-", "*", "/", "//", "%", "<", "<=", ">", ">="]]
    expressions += ["a == b", "a != b"] * (left[0] == right[0])
    expressions += ["np.isnat(a)", "-a", "abs(a)", "a * 2.5", "a + np.timedelta64(90, 's')", "a.astype(np.int64)"]
    if right != "int32":
        expressions += [f"np.{name}(a, b)" for name in ("minimum", "maximum", "fmin", "fmax")]
    if left.startswith("M"):
        expressions += ["a >= np.datetime64('1970-01-02')", "a.astype('M8[W]')", "a.astype('M8[M]')"]
        expressions += ["a.astype('M8[Y]').astype('M8[h]')", "a.astype('M8[M]') <= a"]
    columns = pairs_of(left, right)
    compare(backend, split_by_validity(expressions, columns)[0], columns)


def test_months_follow_the_calendar(backend):
    days = np.arange(-200_000, 200_000).astype("M8[D]")
    months, day_of_month = dpl.transform(backend, days, lambda t: (t.astype("M8[M]"), t - t.astype("M8[M]")))
    np.testing.assert_array_equal(months, days.astype("M8[M]"), strict=True)
    np.testing.assert_array_equal(day_of_month, days - days.astype("M8[M]"), strict=True)


def test_every_float16_survives_a_round_trip_and_rounds_as_numpy_does(backend):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    results = dpl.transform(backend, halves, lambda v: (v, v * 1.001, np.float16(np.float64(v) * (1 + 2.0**-11))))
    with np.errstate(all="ignore"):
        expected = halves, halves * 1.001, (halves.astype(np.float64) * (1 + 2.0**-11)).astype(np.float16)
    assert [len(mismatches(*pair)) for pair in zip(results, expected, strict=True)] == [0, 0, 0]


@pytest.mark.parametrize(
    ("expression", "dtype", "value"),
    [
        ("a + 300", "uint8", 1),
        ("a + int(b) * -1", "uint32", 1),
        ("a * 2**64", "int64", 1),
        ("np.int8(int(a))", "int32", 200),
        ("a ** b", "int32", -1),
        ("int(a)", "float32", np.nan),
        ("math.floor(a)", "float64", np.inf),
        ("1 << int(a)", "int8", -1),
    ],
)
def test_errors_are_pythons(backend, expression, dtype, value):
    columns = (np.array([0, value], dtype),) * 2
    with pytest.raises((OverflowError, ValueError)) as in_interpreter:
        in_python(function_of(expression), columns)
    with pytest.raises(in_interpreter.type):
        dpl.transform(backend, columns, function_of(expression))
