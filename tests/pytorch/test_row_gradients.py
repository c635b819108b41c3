"""Gradients through `views.rows`, and of functions that make small arrays."""

import operator

import numpy as np
import pytest
import torch
from effort import only_under_stress
from torch_oracles import assert_same, scanned

import pydpl as dpl
from pydpl import views


def unit(v):
    return v / np.linalg.norm(v)


@pytest.mark.parametrize("width", [3, 40, 300])
def test_rows_of_any_length_in_and_out(backend, random, width):
    x = random(2, width, 3).transpose(1, 2)
    assert_same(dpl.transform(backend, views.rows(x), unit), x / x.norm(dim=-1, keepdim=True), x)


def test_a_norm_of_zero_has_a_gradient_of_zero(backend, random):
    x = random(2, 3)
    x.data[0] = 0
    assert_same(dpl.transform(backend, views.rows(x), np.linalg.norm), x.norm(dim=1), x)


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16], ids=str)
@pytest.mark.one_in(2)
def test_a_loop_over_a_long_row_beside_a_broadcast_one(backend, random, dtype):
    def horner(row, weights, label):
        total = 0.0
        for item in row[::50]:
            total = total * 0.5 + float(item)
        return total + float(row[label]) * float(weights[-1])

    x, w = random(4, 400, dtype=dtype), random(400, dtype=dtype)
    labels = torch.tensor([0, 50, 399, -2], device=x.device)
    result = dpl.transform(backend, views.broadcast(views.rows(x), views.rows(w), labels), horner)
    wide = x.double()
    expected = wide[:, ::50] @ 0.5 ** torch.arange(7, -1, -1).to(wide) + wide[range(4), labels] * w[-1].double()
    assert_same(result, expected, x, w, **{"rtol": 0.03, "atol": 0.03} if dtype is torch.bfloat16 else {})


@pytest.mark.parametrize(("order", "reverse"), [(4, True), (2, False)])
@pytest.mark.one_in(2)
def test_products_of_matrices(backend, random, order, reverse):
    x, start = random(7, order, order), random(order, order)
    result = dpl.inclusive_scan(backend, views.rows(x, 2), operator.matmul, init=start, reverse=reverse)
    assert_same(result, scanned(torch.matmul, x, start, reverse=reverse), x, start)


@only_under_stress
def test_a_matrix_recurrence_along_an_axis(backend, random):
    def after(first, second):
        return second[0] @ first[0], second[0] @ first[1] + second[1]

    def of_batches(first, second):
        return second[0] @ first[0], (second[0] @ first[1][..., None])[..., 0] + second[1]

    a, b, h = random(3, 5, 2, 2), random(3, 5, 2), random(3, 2)
    result = dpl.inclusive_scan(backend, (views.rows(a, 2), views.rows(b)), after, axis=1, init=(np.eye(2), h))
    assert_same(result[1], scanned(of_batches, (a, b), (torch.eye(2).to(a), h), axis=1)[1], a, b, h)


def test_rows_are_gathered_and_added_up(backend, random):
    table, indices = random(5, 3), [4, 0, 4, -1]
    assert_same(dpl.gather(backend, views.rows(table), indices), table[indices], table)
    assert_same(dpl.reduce(backend, views.rows(table)), table.sum(0), table)


def test_small_arrays_whose_size_is_captured_and_whose_index_varies(backend, random):
    def spread(v, slot):
        cells = np.zeros(size)
        for k in range(size):
            cells[(slot + k) % size] += v ** (k + 1)
        return cells

    x = random(4)
    for size in (2, 3):
        rows = [torch.stack([v ** ((k - slot) % size + 1) for k in range(size)]) for slot, v in enumerate(x)]
        assert_same(dpl.transform(backend, (x, range(4)), spread), torch.stack(rows), x)


def test_a_function_may_not_write_to_its_row(backend, random):
    def doubled(row):
        row[0] *= 2
        return row[0]

    x = random(2, 3)
    before = x.tolist()
    with pytest.raises(dpl.CompileError, match="cannot write to a row"):
        dpl.transform(backend, views.rows(x), doubled)
    assert x.tolist() == before


def test_rows_under_torch_compile(backend, random):
    fast = torch.compile(lambda x: dpl.transform(backend, views.rows(x), unit), fullgraph=True, backend="aot_eager")
    x = random(2, 5, 3)
    assert_same(fast(x), x / x.norm(dim=-1, keepdim=True), x)
