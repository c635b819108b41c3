"""Plain PyTorch loops, and the comparison of a call's values and gradients with theirs."""

import torch


def affine(left, right):
    return left[0] * right[0], left[1] * right[0] + right[1]


def tensors_of(result):
    return [each for item in result for each in tensors_of(item)] if isinstance(result, tuple | list) else [result]


def fieldwise(function, *values):
    if isinstance(values[0], tuple):
        return tuple(fieldwise(function, *items) for items in zip(*values, strict=True))
    return function(*values)


def scanned(op, x, init=None, axis=0, reverse=False, exclusive=False):
    """`x` is a tensor or a tuple of them, and `op` takes whole slices of it."""
    length, totals, total = tensors_of(x)[0].shape[axis], [], init
    if not length:
        return x
    for i in range(length)[:: -1 if reverse else 1]:
        item = fieldwise(lambda tensor, i=i: tensor.select(axis, i), x)
        before, total = total, item if total is None else op(total, item)
        totals.append(fieldwise(lambda one, like: one + torch.zeros_like(like), before, item) if exclusive else total)
    return fieldwise(lambda *slices: torch.stack(slices[:: -1 if reverse else 1], axis), *totals)


def gradients(result, inputs, retain_graph=True):
    """Return those of a sum of the result with fixed, uneven weights."""
    loss = 0
    for number, tensor in enumerate(tensors_of(result)):
        parts = torch.view_as_real(tensor) if tensor.is_complex() else tensor
        weights = torch.cos(torch.arange(parts.numel(), device=parts.device).double() + number).reshape(parts.shape)
        loss = loss + (parts * weights).sum()
    return torch.autograd.grad(loss, inputs, allow_unused=True, materialize_grads=True, retain_graph=retain_graph)


def assert_same(result, expected, *inputs, **tolerances):
    torch.testing.assert_close(tensors_of(result), tensors_of(expected), **tolerances)
    torch.testing.assert_close(gradients(result, inputs, False), gradients(expected, inputs), **tolerances)
