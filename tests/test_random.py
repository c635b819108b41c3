"""`dpl.random.Generator`, in functions and in plain Python."""

import functools
import math

import numpy as np
import pytest
from philox_oracle import blocks

import pydpl as dpl
from pydpl.random import Generator

DRAWS = 200_000
WIDE = (-(2**63), 2**63), (-5, 2**32 - 5), (0, 2**32 + 1), (2**62, 2**63)


@pytest.fixture
def stats():
    return pytest.importorskip("scipy.stats")


def word_number(seed, count):
    rng = dpl.random.Generator(seed)
    for _ in range(count - 1):
        rng.bits()
    return rng.bits()


def test_the_published_words_come_out(backend):
    cases = [
        (0, 1, 0x6627E8D5),
        (0, 2, 0xE169C58D),
        (0, 3, 0xBC57AC4C),
        (0, 4, 0x9B00DBD8),
        (20111115, 10_000, 1955073260),
    ]
    seeds, counts, expected = map(list, zip(*cases, strict=True))
    found = dpl.transform(backend, (seeds, counts), word_number)
    assert found.dtype == np.uint32 and found.tolist() == expected == list(map(word_number, seeds, counts))


def test_both_halves_of_the_seed_and_of_the_stream_count():
    def words(seed, stream):
        rng = Generator(seed=seed, stream=stream)
        return rng.bits(), rng.bits(), rng.bits(), rng.bits(), rng.bits()

    seeds, streams = np.random.default_rng(0).integers(2**64, size=(2, 100), dtype=np.uint64)
    expected = np.hstack([blocks(seeds, streams, 0), blocks(seeds, streams, 1)[:, :1]])
    for given in (streams, streams.view(np.int64)):
        assert np.array_equal(np.transpose(dpl.transform(dpl.par, (seeds, given), words)), expected)
        assert np.array_equal(list(map(words, seeds, given)), expected)


def die(rng):
    return rng.integers(1, 7)


def mixture(seed, i):
    """It draws a different number of words in each element, through loops, branches and calls."""
    rng, total = Generator(seed, i), np.int64(0)
    alias = rng
    while (face := die(rng)) != 6:
        total += face if face % 2 else alias.integers(1000)
    low, high = WIDE[0] if i % 2 else WIDE[1]
    exact = total, rng.random(), rng.random(np.float32), rng.integers(low, high), rng.uniform(-1, 3), rng.bits()
    return (*exact, rng.normal(), rng.exponential(2), rng.normal(5, scale=0.5), rng.standard_normal())


def test_a_function_draws_what_plain_python_does(backend):
    function = functools.partial(mixture, 2**63 + 11)
    found, expected = dpl.transform(backend, range(300), function), zip(*map(function, range(300)), strict=True)
    for position, (column, wanted) in enumerate(zip(found, map(np.array, expected), strict=True)):
        assert np.asarray(column).dtype == wanted.dtype
        np.testing.assert_allclose(column, wanted, 0, 1e-14) if position > 5 else np.testing.assert_array_equal(
            column, wanted
        )


def test_a_generator_may_be_returned_by_a_helper_and_used_in_comprehensions():
    def made(i):
        return Generator(9, i)

    def direction(i):
        rng = made(i)
        steps = np.array([rng.normal() for _ in range(3)])
        return steps / np.linalg.norm(steps) * sum(rng.random() for _ in range(i))

    np.testing.assert_allclose(dpl.transform(dpl.par, range(9), direction), list(map(direction, range(9))), 0, 1e-14)


def test_a_new_seed_compiles_nothing():
    def total(seed):
        return dpl.transform_reduce(dpl.par, range(1000), lambda i: Generator(seed, i).random())

    first = total(1)
    with dpl.trace() as trace:
        assert total(2) != first == total(1)
    assert not trace.compiles


def test_the_floats_have_their_distributions(stats):
    def draws(i):
        rng = Generator(3, i)
        return rng.random(), rng.random("float32"), rng.normal(), rng.normal(2, 3), rng.exponential(4)

    columns = dpl.transform(dpl.par, range(DRAWS), draws)
    laws = stats.uniform(), stats.uniform(), stats.norm(), stats.norm(2, 3), stats.expon(0, 4)
    for column, law in zip(columns, laws, strict=True):
        assert stats.kstest(column, law.cdf).pvalue > 1e-3
    assert columns[0].max() < 1 and columns[1].max() < 1 and np.any(columns[0] * 2**52 % 1)
    # Neither the draws of one stream, nor their squares, nor neighbouring streams are correlated.
    related = [*columns, np.roll(columns[0], 1)], [columns[2] ** 2, (columns[3] - 2) ** 2]
    for group in related:
        assert abs(np.corrcoef(group) - np.eye(len(group))).max() < 4 / math.sqrt(DRAWS)


@pytest.mark.parametrize(("low", "high"), [(-3, 3), (0, 3 * 2**30), (0, 3 * 2**61), *WIDE])
def test_integers_have_no_bias(stats, low, high):
    """With three quarters of a power of two, a remainder or a product alone makes some values twice as likely."""
    drawn = dpl.transform(dpl.par, range(DRAWS), lambda i: Generator(4, i).integers(low, high))
    assert low <= int(drawn.min()) and int(drawn.max()) < high
    for classes in (drawn % 6, (drawn / (high - low) - low / (high - low) + 1e-12) * 6):
        assert stats.chisquare(np.bincount(classes.astype(int), minlength=6)).pvalue > 1e-3


@pytest.mark.parametrize(
    ("draw", "error"),
    [
        (lambda k: Generator(-k).bits(), ValueError),
        (lambda k: Generator(k << 64).bits(), OverflowError),
        (lambda k: Generator(0, k << 64).bits(), OverflowError),
        (lambda k: Generator(k / 2).bits(), TypeError),
        (lambda k: Generator(0).integers(k, k), ValueError),
        (lambda k: Generator(0).integers(0, 2**63 + k), ValueError),
        (lambda k: Generator(0).integers(0, k / 2), TypeError),
        (lambda k: Generator(0).normal(0, -k), ValueError),
        (lambda k: Generator(0).exponential(-k), ValueError),
        (lambda k: Generator(0).normal(np.zeros(2)), TypeError),
        (lambda k: Generator(0).random(np.float16), TypeError),
    ],
)
def test_bad_arguments_raise_as_in_plain_python(draw, error):
    with pytest.raises(error):
        draw(1)
    with pytest.raises(error):
        dpl.transform(dpl.par, [1], lambda k: draw(int(k)))


def test_a_generator_cannot_be_captured():
    rng = Generator(1)
    method, inside = rng.random, (rng, 1)
    for function in (
        lambda i: rng.random(),
        lambda i: die(rng),
        lambda i: method(),
        lambda i: inside[0].normal(),
        lambda i, default=rng: default.bits(),
        functools.partial(lambda given, i: given.random(), rng),
    ):
        with pytest.raises(dpl.CompileError, match="same numbers"):
            dpl.transform(dpl.par, range(3), function)


def test_a_generator_is_no_result():
    with pytest.raises(TypeError, match="Generator"):
        dpl.transform(dpl.par, range(3), Generator)


def test_a_device_without_float64_draws_words_and_float32(sycl_gpu32):
    def draws(i):
        rng = Generator(1, i)
        return rng.random(np.float32), rng.integers(10)

    assert np.array_equal(np.transpose(dpl.transform(sycl_gpu32, range(50), draws)), list(map(draws, range(50))))
