"""The type that a fold works in, its initial value, its accuracy and its repeatability."""

import itertools
import operator

import numpy as np
import pytest

import pydpl as dpl


def test_init_is_applied_once(policy):
    assert dpl.reduce(policy, np.arange(10000) % 3, init=1000) == 10999


def test_zero_is_not_taken_as_the_identity(policy):
    assert dpl.inclusive_scan(policy, [-9, -12, -4, -7, -2], lambda a, b: max(a, b)).tolist() == [-9, -9, -4, -4, -2]


def test_small_types_do_not_wrap(policy):
    assert dpl.inclusive_scan(policy, np.full(7, 90, np.uint8))[-1] == 630
    assert dpl.inclusive_scan(policy, np.full(300, True))[-1] == 300


def test_a_total_is_converted_for_its_output(policy):
    out = np.zeros((), np.float32)
    assert dpl.reduce(policy, np.array([11, 12, 19], np.int32), out=out) is out
    assert out == 42.0


def test_empty_ranges(policy):
    nothing = np.empty(0, np.int64)
    assert dpl.reduce(policy, [], init=6) == 6
    assert dpl.reduce(policy, nothing) == 0
    assert dpl.reduce(policy, nothing, operator.mul) == 1
    assert dpl.reduce(policy, (nothing, nothing)) == (0, 0)
    assert dpl.exclusive_scan(policy, [4, 9], init=6).tolist() == [6, 10]
    for algorithm in (dpl.inclusive_scan, dpl.exclusive_scan, dpl.copy):
        result = algorithm(policy, dpl.asarray(nothing, policy))
        assert (result.shape, result.dtype) == ((0,), np.int64)
    with pytest.raises(ValueError, match="init"):
        dpl.reduce(policy, nothing, max)


def test_an_exclusive_scan_needs_init_unless_it_adds_or_multiplies(backend):
    assert dpl.exclusive_scan(backend, [2, 3, 4], np.multiply).tolist() == [1, 2, 6]
    with pytest.raises(ValueError, match="init"):
        dpl.exclusive_scan(backend, [2, 3, 4], lambda a, b: a + b)


def test_the_transforming_forms(backend):
    x = np.arange(1, 20_000)
    squares = np.cumsum(x * x)

    def square(v):
        return v * v

    assert dpl.transform_reduce(backend, x, square, init=2) == squares[-1] + 2
    assert np.array_equal(dpl.transform_inclusive_scan(backend, x, square), squares)
    assert np.array_equal(dpl.transform_exclusive_scan(backend, x, square, init=2), squares - x * x + 2)


def plus(a, b):
    return a + b


@pytest.mark.parametrize(
    ("element", "op", "options", "expected"),
    [
        ("bool", operator.add, {}, "int64"),
        ("int8", np.add, {}, "int64"),
        ("uint16", operator.mul, {}, "uint64"),
        ("float16", operator.add, {}, "float16"),
        ("int8", plus, {}, "int8"),
        ("int8", max, {}, "int8"),
        ("int8", plus, {"init": 1}, "int8"),
        ("int8", plus, {"init": np.int32(1)}, "int32"),
        ("int8", operator.add, {"dtype": np.int8}, "int8"),
        ("int32", operator.add, {"init": 0.5}, "float64"),
        ("float32", operator.add, {"init": 0.5}, "float32"),
        ("float32", operator.add, {"init": np.float64(0.5)}, "float64"),
        ("float32", operator.add, {"dtype": np.float64}, "float64"),
        ("int8", lambda a, b: a + np.int16(b), {}, "int16"),
        ("uint64", operator.add, {"init": np.int64(1)}, "uint64"),
        ("uint8", operator.add, {"init": np.int64(-1000)}, "int64"),
        ("complex64", operator.add, {"init": 1}, "complex64"),
    ],
)
def test_the_accumulator_type(element, op, options, expected):
    x = np.array([100, 100, 3]).astype(element)
    start = [np.dtype(expected).type(options["init"])] if "init" in options else []
    with np.errstate(over="ignore"):
        prefixes = list(itertools.accumulate([*start, *x.astype(expected)], op))[-3:]

    scanned, total = dpl.inclusive_scan(dpl.seq, x, op, **options), dpl.reduce(dpl.seq, x, op, **options)

    assert scanned.dtype == total.dtype == expected
    assert isinstance(total, np.generic)
    assert [*scanned, total] == [*prefixes, prefixes[-1]]


def test_the_output_takes_part_in_the_type():
    x = np.full(3, 100, np.int8)
    assert dpl.inclusive_scan(dpl.seq, x, out=np.empty(3, np.int8)).tolist() == [100, -56, 44]
    assert dpl.inclusive_scan(dpl.seq, x, plus, out=np.empty(3, np.int32)).tolist() == [100, 200, 300]
    assert dpl.inclusive_scan(dpl.seq, np.float32([2**24, 1, 1]), out=np.empty(3))[-1] == 2**24 + 2


def test_tuples_promote_field_by_field(backend):
    counts, weights = dpl.inclusive_scan(backend, (np.full(300, 1, np.int8), np.full(300, 0.5, "f4")), init=(1, 2))
    assert (counts.dtype, weights.dtype) == (np.int64, np.float32)
    assert (counts[-1], weights[-1]) == (301, 152)


def test_an_init_that_does_not_fit_is_refused():
    with pytest.raises(OverflowError):
        dpl.reduce(dpl.par, np.ones(3, np.int8), plus, init=1000)


def test_float16_is_carried_in_float32(backend):
    x = np.ones(5000, np.float16)
    assert dpl.reduce(backend, x) == 5000
    assert np.array_equal(dpl.inclusive_scan(backend, x), np.arange(1, 5001).astype(np.float16))


def test_min_and_max_propagate_nan(backend):
    x = np.random.default_rng(0).random(20_000)
    x[9000] = np.nan
    assert np.isnan(dpl.reduce(backend, x, max))
    np.testing.assert_array_equal(dpl.inclusive_scan(backend, x, min), np.minimum.accumulate(x))


def test_seq_folds_from_left_to_right():
    x = np.random.default_rng(0).standard_normal(40_000, np.float32)
    expected = np.array(list(itertools.accumulate(x)))
    assert dpl.inclusive_scan(dpl.seq, x).tobytes() == expected.tobytes()
    assert dpl.reduce(dpl.seq, x) == expected[-1]


def test_float32_sums_stay_accurate(backend):
    n = 2**26 if backend.device.kind == "gpu" else 2**23
    x = dpl.asarray(np.full(n, 0.1, np.float32), backend)
    exact = np.arange(1, n + 1) * np.float64(np.float32(0.1))

    assert abs(dpl.reduce(backend, x) / exact[-1] - 1) <= 1e-5
    assert np.abs(np.asarray(dpl.inclusive_scan(backend, x)) / exact - 1).max() <= 1e-5


def test_small_float32_terms_are_not_lost_after_a_large_one(backend):
    x = np.full(100_000, 0.99, np.float32)
    x[0] = 2**24
    exact = np.cumsum(x, dtype=np.float64)
    for n in (300, 5000, 100_000):
        assert abs(dpl.reduce(backend, x[:n]) / exact[n - 1] - 1) <= 1e-5
        assert np.abs(dpl.inclusive_scan(backend, x[:n]) / exact[:n] - 1).max() <= 1e-5


def float_results(policy, x):
    return np.asarray(dpl.inclusive_scan(policy, x)).tobytes(), dpl.reduce(policy, x).tobytes()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_same_bits_for_any_thread_count(dtype):
    x = np.random.default_rng(0).standard_normal(700_001, dtype)
    assert len({float_results(dpl.par.with_threads(count), x) for count in (1, 2, 3, 7, 16)}) == 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_same_bits_every_run(backend, dtype):
    n = 5_000_001 if backend.device.kind == "gpu" else 300_000
    x = dpl.asarray(np.random.default_rng(0).standard_normal(n, dtype), backend)
    assert len({float_results(backend, x) for _ in range(20)}) == 1


def test_a_0d_array_in_any_place_stands_for_its_element(policy, device):
    start, x = dpl.asarray(np.array(5, np.int8), device), np.arange(4)

    assert dpl.reduce(policy, x, init=start) == 5 + x.sum()
    assert dpl.reduce(policy.nowait, x, init=start).result() == 5 + x.sum()
