"""Forward and backward passes of scans on PyTorch's tensors, in wall time."""

import os

import numpy as np
import pytest

import pydpl as dpl

from ..clocks import CupyWall, Wall

FORWARD_ARRAYS, BACKWARD_ARRAYS = 3, 5
"""That any kernels must move: `a`, `b` and `h`; and `a`, `h` and the three gradients."""


def affine(first, second):
    return first[0] * second[0], first[1] * second[0] + second[1]


def recurrence_inputs(torch, shape, dtype):
    a, b, seed = (torch.rand(shape, device="cuda").to(getattr(torch, dtype)) for _ in range(3))
    return a.mul_(0.9).requires_grad_(), b.requires_grad_(), seed


def training_step(torch, gpu, a, b, seed, axis):
    def step():
        _, h = dpl.inclusive_scan(gpu, (a, b), affine, axis=axis)
        return h.detach(), *torch.autograd.grad(h, (a, b), seed)

    return CupyWall(step)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("shape", "axis"), [((8, 4096, 2048), 1), ((8, 4096, 2048), 2), ((1, 65536, 64), 1)], ids=["middle", "last", "long"]
)
def test_gpu_training_a_recurrence(compare, gpu, torch, shape, axis, dtype):
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    inputs = recurrence_inputs(torch, shape, dtype)
    arrays = [jax.dlpack.from_dlpack(each.detach()) for each in inputs]

    @jax.jit
    def step(a, b, seed):
        h, pull = jax.vjp(lambda a, b: jax.lax.associative_scan(affine, (a, b), axis=axis)[1], a, b)
        return h, *pull(seed)

    ours, theirs = training_step(torch, gpu, *inputs, axis), Wall(lambda: jax.block_until_ready(step(*arrays)))
    compare(ours, {"JAX": theirs}, floor=2)

    tolerance = 1e-4 if dtype == "float32" else 0.1
    for own, other in zip(ours.result, theirs.result, strict=True):
        torch.testing.assert_close(own, torch.from_dlpack(other), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("axis", [1, 2], ids=["middle", "last"])
def test_gpu_training_a_recurrence_against_copies(compare, gpu, torch, axis, dtype):
    a, b, seed = recurrence_inputs(torch, (8, 4096, 2048), dtype)
    source = seed.repeat((FORWARD_ARRAYS + BACKWARD_ARRAYS) // 2, 1, 1)
    target, ours = torch.empty_like(source), training_step(torch, gpu, a, b, seed, axis)

    compare(ours, {"a copy of as many bytes": CupyWall(lambda: target.copy_(source))}, floor=0.6)

    assert torch.equal(ours.result[2].select(axis, -1), seed.select(axis, -1))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_gpu_training_logaddexp(compare, gpu, torch, dtype):
    x, seed = (torch.randn(256, 65536, device="cuda").to(getattr(torch, dtype)) for _ in range(2))

    def step(scan, x):
        y = scan(x.requires_grad_())
        return y.detach(), *torch.autograd.grad(y, x, seed.to(y.dtype))

    ours = CupyWall(lambda: step(lambda x: dpl.inclusive_scan(gpu, x, np.logaddexp, axis=1, dtype=torch.float32), x))
    compare(ours, {"torch.logcumsumexp": CupyWall(lambda: step(lambda x: x.logcumsumexp(1), x))}, floor=2)

    for own, exact in zip(ours.result, step(lambda x: x.logcumsumexp(1), x.detach().double()), strict=True):
        torch.testing.assert_close(own.double(), exact, rtol=0.01, atol=1e-3)
