"""The gradients of scans and reductions, against plain PyTorch loops."""

import itertools
import operator

import numpy as np
import pytest
import torch
from torch_oracles import affine, assert_same, fieldwise, gradients, scanned, tensors_of

import pydpl as dpl
from pydpl.pytorch import line_starts


def matrix_product(order):
    """Return the product of square matrices that are tuples, by rows."""
    cells = [(i, j) for i in range(order) for j in range(order)]
    sums = (" + ".join(f"a[{i * order + k}] * b[{k * order + j}]" for k in range(order)) for i, j in cells)
    return eval(f"lambda a, b: ({', '.join(sums)})")


def with_zeros(tensor):
    tensor.data.view(-1)[2::5] = 0
    return tensor


def with_ties(tensor):
    tensor.data.round_()
    return tensor


OPERATORS = {
    "sum": (operator.add, torch.add, lambda make: make()),
    "product": (operator.mul, torch.mul, lambda make: with_zeros(make())),
    "logaddexp": (np.logaddexp, torch.logaddexp, lambda make: make()),
    "max": (max, torch.maximum, lambda make: with_ties(make())),
    "affine": (affine, affine, lambda make: (make(), make())),
    "complex": (affine, affine, lambda make: (make(dtype=torch.complex128), make(dtype=torch.complex128))),
    "2x2": (matrix_product(2), matrix_product(2), lambda make: tuple(make() for _ in range(4))),
    "4x4": (matrix_product(4), matrix_product(4), lambda make: tuple(make() for _ in range(16))),
}


def example(name, random, *shape):
    return OPERATORS[name][2](lambda **options: random(*shape, **options))


@pytest.mark.parametrize("name", [name for name in OPERATORS if name != "4x4"])
@pytest.mark.one_in(2)
def test_a_scan_of_each_operator(backend, random, name):
    ours, theirs, _ = OPERATORS[name]
    for length in (0, 1, 2, 13):
        x = example(name, random, length)
        assert_same(dpl.inclusive_scan(backend, x, ours), scanned(theirs, x), *tensors_of(x))


@pytest.mark.parametrize(
    ("name", "exclusive", "reverse"), [*itertools.product(OPERATORS, [False, True], [False, True])]
)
@pytest.mark.one_in(17)
def test_every_axis_with_a_start_for_each_line(backend, random, name, exclusive, reverse):
    ours, theirs, _ = OPERATORS[name]
    scan, shape = dpl.exclusive_scan if exclusive else dpl.inclusive_scan, (3, 5, 4)
    for axis in (0, 1, 2):
        x, init = example(name, random, *shape), example(name, random, *shape[:axis], *shape[axis + 1 :])
        result = scan(backend, x, ours, init=init, axis=axis - 3, reverse=reverse)
        assert_same(result, scanned(theirs, x, init, axis, reverse, exclusive), *tensors_of((x, init)))


def recurrence_gradients(a, b, h, seed):
    """Of `h[i] = a[i] * h[i - 1] + b[i]` along the first axis, by hand, for lengths that autograd is slow at."""
    a, h, total = a.detach().cpu().numpy(), h.detach().cpu().numpy(), seed.cpu().numpy().copy()
    for i in range(len(a) - 2, -1, -1):
        total[i] += a[i + 1] * total[i + 1]
    earlier = np.concatenate([np.zeros_like(h[:1]), h[:-1]])
    return [torch.from_numpy(each).to(b.device) for each in (total * earlier, total)]


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.one_in(2)
def test_lengths_around_the_tiles(backend, random, axis):
    for length, lines in [(63, 5), (65, 8), (1023, 1), (1024, 4), (1025, 3), (4096, 32), (4097, 2), (70_001, 1)]:
        shape = (length, lines)[:: 1 - 2 * axis]
        a, b, seed = random(*shape).detach().tanh().requires_grad_(), random(*shape), random(*shape).detach()
        _, h = dpl.inclusive_scan(backend, (a, b), affine, axis=axis)
        found = torch.autograd.grad(h, (a, b), seed, retain_graph=True)
        expected = recurrence_gradients(*(each.movedim(axis, 0) for each in (a, b, h, seed)))
        torch.testing.assert_close([each.movedim(axis, 0) for each in found], expected)
        assert all(map(torch.equal, found, torch.autograd.grad(h, (a, b), seed))), "the bits differ between runs"


def test_lines_are_also_found_by_division(backend, random, monkeypatch):
    monkeypatch.setattr(line_starts, "MOST_WITHOUT_DIVISION", 0)
    x = random(2, 5, 3)
    assert_same(dpl.inclusive_scan(backend, x, operator.mul, axis=1, reverse=True), x.flip(1).cumprod(1).flip(1), x)


def test_fractions_find_the_starts_of_lines_up_to_their_limit():
    most = line_starts.MOST_WITHOUT_DIVISION - 1
    for length, inner in [(1, 1), (1, 7), (most, 1), (3, 1), (2, most // 2), (4099, 2049), (7, most // 21)]:
        plane, size = length * inner, most - most % (length * inner)
        near = np.add.outer([0, inner, plane - inner, plane, size - plane + inner, size - inner, size], range(-2, 3))
        i = np.clip(near.ravel(), 0, size - 1)
        for is_reversed in (False, True):
            marks = line_starts.marks_of(size, line_starts.geometry_of((length, inner), 0, is_reversed), True, True)
            _, (is_first, _) = dpl.gather(dpl.seq, marks, i)
            assert is_first.tolist() == (i % plane // inner == (length - 1) * is_reversed).tolist(), (length, inner)


def test_a_long_float32_sum_keeps_its_accuracy(backend, random):
    x = random(300_000, dtype=torch.float32)
    (dpl.inclusive_scan(backend, x) * 0.1).sum().backward()
    torch.testing.assert_close(x.grad, 0.1 * torch.arange(len(x), 0, -1, device=x.device), rtol=1e-5, atol=0)


def test_bfloat16_inputs_with_a_float32_state(backend, random):
    a, b = (
        random(2, 40, 8, dtype=torch.bfloat16).detach().tanh().requires_grad_(),
        random(2, 40, 8, dtype=torch.bfloat16),
    )
    result = dpl.inclusive_scan(backend, (a, b), affine, axis=1, dtype=torch.float32)
    assert_same(result[1], scanned(affine, (a.float(), b.float()), axis=1)[1], a, b)


def test_init_may_be_the_only_tensor_that_needs_a_gradient(backend, random):
    a, b, start = random(6).detach(), random(6).detach(), random()
    result = dpl.inclusive_scan(backend, (a, b), affine, init=(1, start))
    assert_same(result, scanned(affine, (a, b), (1, start)), start)


def test_a_transform_scan_with_a_number_as_init_and_an_integer_field(backend, random):
    def larger(left, right):
        return left if left[0] >= right[0] else right

    x = random(9)
    values, positions = dpl.transform_inclusive_scan(
        backend, dpl.views.enumerate(x), lambda i, v: (v * v, i), larger, init=(-1.0, -1)
    )
    assert_same((values, positions), tuple(torch.cummax(x * x, 0)), x)


@pytest.mark.parametrize("name", ["sum", "product", "affine", "max"])
@pytest.mark.one_in(2)
def test_reductions(backend, random, name):
    ours, theirs, _ = OPERATORS[name]
    x, init = example(name, random, 3, 2, 4), example(name, random, 1, 2, 1)
    total = fieldwise(lambda each: each[-1], scanned(theirs, fieldwise(torch.flatten, x)))
    assert_same(dpl.reduce(backend, x, ours), total, *tensors_of(x))
    starts = fieldwise(torch.flatten, init)
    by_line = scanned(theirs, fieldwise(lambda each: each.permute(0, 2, 1).reshape(12, 2), x), starts)
    result = dpl.reduce(backend, x, ours, axis=(2, 0), init=init, keepdims=True)
    assert_same(result, fieldwise(lambda each: each[-1].reshape(1, 2, 1), by_line), *tensors_of((x, init)))


def test_an_empty_reduction_is_its_init(backend, random):
    x, init = random(0), random()
    assert_same(dpl.reduce(backend, x, max, init=init), init + x.sum(), x, init)
    with pytest.raises(ValueError, match="needs `init`"):
        dpl.reduce(backend, x, max)


def by_segment(theirs, x, offsets, init, exclusive=False):
    pieces = (fieldwise(lambda each, ends=ends: each[slice(*ends)], x) for ends in itertools.pairwise(offsets))
    return [scanned(theirs, piece, init, exclusive=exclusive) for piece in pieces]


def joined(pieces):
    return fieldwise(lambda *each: torch.cat(each), *pieces)


@pytest.mark.parametrize(("name", "exclusive"), [("affine", False), ("sum", True), ("max", True), ("4x4", False)])
@pytest.mark.one_in(4)
def test_segmented_scans(backend, random, name, exclusive):
    ours, theirs, _ = OPERATORS[name]
    x, init, offsets = example(name, random, 12), example(name, random), [2, 3, 3, 8, 10]
    ends = [fieldwise(lambda each, part=part: each[part], x) for part in (slice(2), slice(10, None))]
    result = dpl.segmented_scan(backend, x, offsets, ours, init=init, exclusive=exclusive)
    expected = joined([ends[0], *by_segment(theirs, x, offsets, init, exclusive), ends[1]])
    assert_same(result, expected, *tensors_of((x, init)))


def test_a_nan_stays_in_its_segment(backend, random):
    x = random(6)
    x.data[4] = float("nan")
    keys = torch.tensor([5, 5, 5, 1, 1, 5], device=x.device)
    (found,) = gradients(dpl.inclusive_scan_by_segment(backend, keys, x, operator.mul), x)
    (expected,) = gradients(joined(by_segment(torch.mul, x, [0, 3, 5, 6], None)), x)
    torch.testing.assert_close(found[[0, 1, 2, 5]], expected[[0, 1, 2, 5]])


@pytest.mark.parametrize("name", ["sum", "affine"])
def test_reductions_by_offsets_and_by_index(backend, random, name):
    ours, theirs, _ = OPERATORS[name]
    x, init, offsets = example(name, random, 9), example(name, random), [0, 4, 4, 5, 9]
    started = [joined([fieldwise(torch.atleast_1d, init), each]) for each in by_segment(theirs, x, offsets, init)]
    expected, inputs = joined([fieldwise(lambda each: each[-1:], piece) for piece in started]), tensors_of((x, init))
    assert_same(dpl.segmented_reduce(backend, x, offsets, ours, init=init), expected, *inputs)
    shuffled = fieldwise(lambda each: each[[5, 0, 1, 6, 4, 7, 2, 8, 3]], x)
    assert_same(dpl.reduce_by_index(backend, [3, 0, 0, 3, 2, 3, 0, 3, 0], shuffled, ours, init=init), expected, *inputs)


def test_reduce_by_segment(backend, random):
    x = random(5)
    keys, totals = dpl.reduce_by_segment(
        backend, torch.tensor([11, 12, 20, 31, 30], device=x.device), x, eq=lambda a, b: a // 10 == b // 10
    )
    assert keys.tolist() == [11, 20, 31]
    assert_same(totals, torch.stack([x[:2].sum(), x[2], x[3:].sum()]), x)


def test_gradcheck(backend, random):
    def layer(a, b, start):
        return dpl.inclusive_scan(backend, (a, b), affine, init=(1, start))

    assert torch.autograd.gradcheck(layer, (random(5), random(5), random()))
