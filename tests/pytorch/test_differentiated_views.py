"""Gradients through `gather`, `copy` and the views."""

import collections
import math

import numpy as np
import pytest
import torch
from torch_oracles import assert_same

import pydpl as dpl
from pydpl import views


def test_gather_adds_up_repeated_indices_with_the_same_bits(backend, random):
    x, other = random(3, 4), random(3, 4)
    indices = (torch.arange(6000, device=x.device) * 7 % 23 - 11).reshape(2, -1)
    result = dpl.gather(backend, (x, other), indices)
    seed = random(2, 3000).detach()
    assert torch.equal(*(torch.autograd.grad(result[0], x, seed, retain_graph=True)[0] for _ in range(2)))
    assert_same(result[0], x.flatten()[indices], x, other)


def test_copy_is_a_new_tensor(backend, random):
    x = random(4, 3)
    result = dpl.copy(dpl.auto, x.T)
    assert result.data_ptr() != x.data_ptr()
    assert_same(result, x.T, x)


def test_a_softmax_through_broadcast(backend, random):
    logits, scale = random(3, 5), random(5)
    scaled = views.transform(views.broadcast(logits, scale, 0.5), lambda v, s, half: v * s * half)
    top = dpl.reduce(backend, scaled, max, axis=-1, keepdims=True)
    total = dpl.transform_reduce(backend, views.broadcast(scaled, top), lambda v, m: math.exp(v - m), axis=-1)
    assert_same(total.log() + top[:, 0], (logits * scale / 2).logsumexp(-1), logits, scale)


def test_flat_views_beside_other_libraries_arrays(backend, random):
    Row = collections.namedtuple("Row", "backwards chosen count plain constant window")
    x, plain = random(2, 3), np.arange(6.0).reshape(2, 3)
    flat, chosen = x.flatten(), [0, 0, 5, -1, 2, 3]
    operands = Row(
        views.reverse(x)[::-1][:6],
        views.permute(views.transform(x, lambda v: v * v), chosen),
        views.iota(1, 13, 2, dtype=np.float32),
        plain,
        views.repeat(2, 6),
        views.transform(views.stencil(plain, 1, boundary="edge"), lambda w: w[0, 1]),
    )
    result = dpl.transform(
        backend, operands, lambda e: e.backwards * e.count + e.chosen * e.plain * e.constant + e.window
    )
    others = [x.new_tensor(each) for each in (range(1, 13, 2), plain.ravel(), [1, 2, 2, 4, 5, 5])]
    assert_same(result, (flat * others[0] + flat[chosen] ** 2 * others[1] * 2 + others[2]).reshape(2, 3), x)


def test_shapes_are_checked(backend, random):
    with pytest.raises(ValueError, match="one shape"):
        dpl.copy(backend, (random(2, 3), random(3, 2)))
    with pytest.raises(ValueError, match="`init` has shape"):
        dpl.inclusive_scan(backend, random(2, 3), axis=0, init=random(2))
    with pytest.raises(TypeError, match="must be integers"):
        dpl.gather(backend, random(3), [0.5])


@pytest.mark.parametrize("name", ["seq", "unseq", "sycl", "cuda"])
@pytest.mark.one_in(2)
def test_cpu_tensors_under_other_policies(named_policy, name, backend):
    x = torch.arange(1.0, 6, dtype=torch.float64, requires_grad=True)
    assert_same(dpl.inclusive_scan(named_policy(name), x, np.multiply), x.cumprod(0), x)
