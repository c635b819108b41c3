"""Maps that move or replace elements."""

import numpy as np
import pytest
from samples import SMALL, check, integers, is_odd, on, records, tens

import pydpl as dpl


def test_copies(policy):
    for n in (*SMALL, 300_007):
        x, order = integers(n, 30), np.random.default_rng(n).permutation(n)
        check(dpl.gather(policy, x, order - n // 2), x[order - n // 2], n)
        check(dpl.scatter(policy, x, 2 * order, out=np.full(2 * n, -1))[::2][order], x, n)
        check(dpl.adjacent_difference(policy, x), np.diff(x, prepend=0), n)
        check(dpl.reverse_copy(policy, x), x[::-1], n)
        check(dpl.rotate_copy(policy, x, n // 3), np.roll(x, -(n // 3)), n)
        check(dpl.replace_copy(policy, x, 7, -1), np.where(x == 7, -1, x), n)
        check(dpl.replace_copy_if(policy, x, is_odd, -1), np.where(x % 2, -1, x), n)
        check(dpl.transform_if(policy, x, tens, is_odd, out=np.full(n, -1)), np.where(x % 2, x // 10, -1), n)


def test_writes_in_place(policy):
    for n in (*SMALL, 300_007):
        x, k = integers(n, 30), n // 3
        for change, arguments, expected in (
            (dpl.reverse, (), x[::-1]),
            (dpl.rotate, (k,), np.roll(x, -k)),
            (dpl.rotate, (n,), x),
            (dpl.shift_left, (k,), np.r_[x[k:], x[n - k :]]),
            (dpl.shift_right, (k,), np.r_[x[:k], x[: n - k]]),
            (dpl.shift_right, (n + 1,), x),
            (dpl.replace, (7, -1), np.where(x == 7, -1, x)),
            (dpl.replace_if, (is_odd, -1), np.where(x % 2, -1, x)),
        ):
            for data in (x.copy(), on(policy, x)):
                assert change(policy, data, *arguments) is None
                check(data, expected, (change, n))
        one, other = x.copy(), on(policy, -x)
        dpl.swap_ranges(policy, one, other)
        check((one, other), (-x, x), n)


def test_an_output_may_be_the_input(backend):
    x = np.random.default_rng(0).permutation(70_001)
    for write, arguments in (
        (dpl.gather, (x,)),
        (dpl.scatter, (x,)),
        (dpl.adjacent_difference, ()),
        (dpl.reverse_copy, ()),
        (dpl.rotate_copy, (30_000,)),
    ):
        data = on(backend, x)
        assert write(backend, data, *arguments, out=data) is data
        check(data, write(backend, x, *arguments, out=np.empty_like(x)), write)


def test_shapes_strides_and_records(implementation):
    grid, table = integers(600).reshape(20, 30)[::2, ::-3], records(99)
    flat, picks = grid.ravel(), integers(12, 99).reshape(3, 4)
    check(dpl.adjacent_difference(implementation, grid), np.diff(flat, prepend=0).reshape(grid.shape))
    check(dpl.gather(implementation, table, picks), table[picks])
    dpl.reverse(implementation, grid)
    dpl.rotate(implementation, grid, 7)
    check(grid.ravel(), np.roll(flat[::-1], -7))


@pytest.mark.parametrize("index", [5, -6, 2**62])
def test_an_index_out_of_range_raises_and_nothing_outside_is_written(backend, index):
    memory = on(backend, np.zeros(15, np.int64))
    with pytest.raises(IndexError):
        dpl.gather(backend, memory[5:10], [0, index])
    with pytest.raises(IndexError):
        dpl.scatter(backend, [0, 1], [0, index], out=memory[5:10])
    assert not np.asarray(memory).any()


def test_a_gather_of_nothing_has_the_shape_of_its_indices(backend):
    assert dpl.gather(backend, [1, 2], np.empty((0, 3), int)).shape == (0, 3)
