"""Sorts, sorted copies and selection by rank."""

import collections
import contextlib
import itertools
import operator

import numpy as np
import pytest
from samples import SIZES, SMALL, awkward, check, fewer_tens, integers, on, records, stable_order, tens

import pydpl as dpl

ORDERS = {"key": {"key": tens}, "comp": {"comp": fewer_tens}, "reverse": {"key": tens, "reverse": True}}


def patterns(n):
    yield integers(n, 2**40) - 2**39
    if n < 100_000:
        yield from (integers(n, 30), np.arange(n), -np.arange(n), np.full(n, 5))


def test_sort(policy):
    for n in SIZES:
        for x in patterns(n):
            data = on(policy, x)
            assert dpl.sort(policy, data) is None
            check(data, np.sort(x), n)


@pytest.mark.parametrize("name", ORDERS)
def test_stable_sort_keeps_ties_in_order(backend, name):
    for n in SIZES:
        x = integers(n, 30_000)
        expected = x[stable_order(x // 10, name == "reverse")]
        dpl.stable_sort(backend, x, **ORDERS[name])
        check(x, expected, n)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "f2", "i4", "f4", "u8", "f8", "c8", "M8[s]"])
def test_every_type_is_in_numpys_order(implementation, dtype):
    for n in (0, 100, 40_001):
        x = awkward(n, dtype)
        check(dpl.sorted(implementation, x), x[stable_order(x)], n)


def test_floats_sort_stably_in_both_directions(backend):
    for n in (100, 40_001, 300_007):
        for x in (awkward(n, "f4"), integers(n).astype("f4")):
            check(dpl.sorted(backend, x, reverse=True), x[stable_order(x, True)], n)
            check(dpl.argsort(backend, x), stable_order(x), n)


def test_values_move_with_their_keys(policy):
    for n in SIZES:
        x = integers(n, 3000)
        for sort in (dpl.stable_sort_by_key, dpl.sort_by_key):
            keys, values = on(policy, x), np.arange(n)
            sort(policy, keys, values)
            check((keys, x[values]), (np.sort(x), np.sort(x)), n)
            if sort is dpl.stable_sort_by_key:
                check(values, stable_order(x), n)


def test_tuples_and_records_sort_by_field(implementation):
    for n in (100, 40_001):
        table = records(n)
        order = np.lexsort((table["weight"], table["tag"]))
        check(dpl.sorted(implementation, table), table[order], n)
        narrow = (table["tag"].astype("i2") - 2, table["weight"].astype("f4"))
        check(dpl.sorted(implementation, narrow), tuple(each[order] for each in narrow), n)
        check(dpl.argsort(implementation, table, key=lambda e: -e.weight), stable_order(-table["weight"]), n)


def test_strided_and_swapped_operands_sort_in_place(implementation):
    memory = integers(90_000).reshape(300, 300)
    for part in (np.s_[::2, ::-3], np.s_[:, 7], np.s_[::-1, ::-1]):
        expected = memory.copy()
        expected[part] = np.sort(memory[part], axis=None).reshape(memory[part].shape)
        dpl.sort(implementation, memory[part])
        check(memory, expected)
    swapped, viewed = integers(5000).astype(">i8"), integers(5000)
    dpl.sort(implementation, swapped)
    dpl.sort(implementation, dpl.views.reverse(viewed))
    assert swapped.tolist() == viewed[::-1].tolist() == sorted(integers(5000))


def test_an_output_or_a_captured_table_may_be_the_input(implementation):
    x = np.random.default_rng(0).permutation(20_000)
    data = on(implementation, x)
    assert dpl.argsort(implementation, data, out=data) is data
    check(data, np.argsort(x))
    data = on(implementation, x)
    dpl.sort(implementation, data, key=lambda v: data[v])
    check(data, np.argsort(x))
    memory = on(implementation, np.r_[x, 0])
    check(dpl.sorted(implementation, memory[:-1], out=memory[1:]), np.arange(20_000))


def test_nth_element_and_partial_sort(implementation):
    for n in SIZES[1:]:
        for x in patterns(n):
            expected = np.sort(x // 10)
            for k in {0, n // 3, n - 1}:
                data = on(implementation, x)
                dpl.nth_element(implementation, data, k, key=tens)
                keys = np.asarray(data) // 10
                assert keys[: k + 1].max() == keys[k] == keys[k:].min() == expected[k], (n, k)
                check(np.sort(data), np.sort(x), (n, k))
            data = x.copy()
            dpl.partial_sort(implementation, data, n // 3, key=tens)
            check((data[: n // 3] // 10, np.sort(data)), (expected[: n // 3], np.sort(x)), n)


def test_plain_numbers_are_ranked_too(implementation):
    for x in (awkward(40_001, "f4"), integers(40_001).astype("f4")):
        for k in (0, 9000, len(x)):
            data = x.copy()
            dpl.partial_sort(implementation, data, k)
            np.testing.assert_array_equal(data[:k], np.sort(x)[:k])
            check(np.sort(data.view("i4")), np.sort(x.view("i4")))


def test_top_k_and_partial_sort_copy_are_stable(implementation):
    for n in SIZES:
        for x in patterns(n):
            ascending, descending = stable_order(x // 10), stable_order(x // 10, True)
            for k in (0, 1, 100, n // 3) if n > 100_000 else (0, 1, 100, n // 3, n + 1):
                check(dpl.partial_sort_copy(implementation, x, k, key=tens), x[ascending[:k]], (n, k))
                check(dpl.top_k(implementation, x, k, key=tens), (x[descending[:k]], descending[:k]), (n, k))


def test_selection_by_rank_takes_linear_work(implementation):
    calls, n = np.zeros(1, np.int64), 400_000

    def counted(a, b):
        dpl.atomic.add(calls, 0, 1)
        return a < b

    dpl.nth_element(implementation, integers(n, 2**40), n // 2, comp=counted)
    dpl.partial_sort_copy(implementation, integers(n, 2**40), 10, comp=counted)
    assert n < calls[0] < 10 * n


@pytest.mark.parametrize("fault", range(4), ids=["always", "or equal", "erratic", "raises"])
def test_a_bad_comparison_leaves_a_permutation(implementation, fault):
    def faulty(a, b):
        if fault == 3 and a + b == 999:
            raise KeyError("faulty")
        return True if fault == 0 else a <= b if fault == 1 else (a * 31 + b * 17) % 5 < 2

    for n in SMALL:
        x = integers(n)
        for rearrange, arguments in (
            (dpl.sort, ()),
            (dpl.nth_element, (n // 2,)),
            (dpl.inplace_merge, (n // 2,)),
            (dpl.segmented_sort, (np.linspace(0, n, 30).astype(np.int64),)),
        ):
            data = on(implementation, x)
            with contextlib.suppress(ValueError, KeyError):
                rearrange(implementation, data, *arguments, comp=faulty)
            check(np.sort(data), np.sort(x), (n, rearrange))


def test_a_key_that_raises_leaves_a_permutation(implementation):
    table = np.arange(999)
    for n in (3000, 40_001):
        x = on(implementation, integers(n))
        with pytest.raises(IndexError):
            dpl.sort(implementation, x, key=lambda v: table[v])
        with pytest.raises(IndexError):
            dpl.segmented_sort(implementation, x, np.linspace(0, n, 12).astype(np.int64), key=lambda v: table[v])
        check(np.sort(x), np.sort(integers(n)))


def test_a_key_sees_the_fields_of_named_tuples(implementation):
    points = collections.namedtuple("Point", "x y")(np.array([2, 1]), np.array([3, 4]))
    check(dpl.sorted(implementation, points, key=lambda point: point.x), (np.array([1, 2]), np.array([4, 3])))


def test_a_plain_comparison_keeps_ties_in_order(implementation):
    x = integers(40_001)
    plain = (operator.lt, operator.gt, lambda p, q: p < q, lambda p, q: p > q, lambda p, q: q < p, lambda p, q: q > p)
    for comp, reverse in itertools.product(plain, (False, True)):
        found = dpl.argsort(implementation, x, key=tens, comp=comp, reverse=reverse)
        check(found, stable_order(x // 10, reverse != comp(1, 0)))


@pytest.mark.parametrize("distinct", [1, 2**8, 2**16, 2**24])
def test_a_sorted_copy_ends_in_out_after_any_number_of_passes(backend, distinct):
    for n, order in itertools.product((5, 20_000, 40_000), ({}, {"comp": fewer_tens})):
        x = integers(n, distinct)
        data, out = dpl.asarray(x.copy(), backend), dpl.empty(n, x.dtype, backend)
        assert dpl.sorted(backend, data, out=out, **order) is out
        check(out, x[stable_order(x // 10 if order else x, False)])
        check(data, x)
        check(dpl.sorted(backend, data, out=data, **order), np.asarray(out))


def test_a_refused_comparison_leaves_out_alone(backend):
    data, out = dpl.asarray(np.arange(5), backend), dpl.zeros(5, np.int64, backend)
    with pytest.raises(dpl.CompileError):
        dpl.sorted(backend, data, comp=lambda p, q: str(p) < str(q), out=out)
    assert out.tolist() == [0] * 5
