"""On a GPU, calls that PyTorch keeps track of are on its current stream and do not wait, so graphs capture them."""

import gc
import operator
import time

import pytest
import torch
from torch_oracles import affine, scanned

import pydpl as dpl


@pytest.fixture
def backend(cuda):
    return cuda


def test_they_follow_the_current_stream_and_do_not_wait(backend, random):
    source, start = random(5000), random()

    def step(x):
        total = dpl.reduce(backend, dpl.inclusive_scan(backend, x, init=start))
        return total, torch.autograd.grad(total, x)[0]

    expected = step(source * 2)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        step(source * 3)
        torch.cuda._sleep(400_000_000)
        found = step(source * 2)
        assert not stream.query()
        torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_they_keep_no_memory(backend, random):
    a, b = random(4, 4096, 64), random(4, 4096, 64)

    def allocated():
        """Autograd's thread may still hold its last pass's tensors, so that pass is one with only a 512-byte seed."""
        gc.collect()
        torch.autograd.grad(a.sum(), a)
        return torch.cuda.memory_allocated()

    before = allocated()
    for _ in range(3):
        result = dpl.inclusive_scan(backend, (a, b), affine, axis=1)
        assert allocated() == pytest.approx(before + a.nbytes + b.nbytes, abs=512)
        torch.autograd.grad(result[1].sum(), (a, b))
        del result
    assert allocated() == pytest.approx(before, abs=512)


def test_an_error_is_raised_once_by_the_next_call_that_waits(backend, random):
    x = random(5)
    dpl.gather(dpl.auto, x, torch.tensor([7], device="cuda"))
    with pytest.raises(IndexError, match="out of range"):
        dpl.reduce(backend, dpl.views.iota(4))
    dpl.gather(dpl.auto, x, torch.tensor([4], device="cuda"))
    assert dpl.reduce(backend, dpl.views.iota(4)) == 6


@pytest.mark.parametrize("is_warm", [True, False])
def test_a_graph_captures_forward_and_backward(backend, random, is_warm):
    dtype = torch.float64 if is_warm else torch.float32
    a, b, start = random(3, 40_000, dtype=dtype), random(3, 40_000, dtype=dtype), random(dtype=dtype)
    indices, offsets = torch.arange(9000, device="cuda") * 13, torch.tensor([0, 5, 5, 9000], device="cuda")

    def step():
        _, h = dpl.inclusive_scan(backend, (a.tanh(), b), affine, axis=1, init=(1, start))
        pieces = dpl.segmented_reduce(dpl.auto, dpl.gather(backend, h, indices), offsets, max, init=start)
        loss = dpl.transform_reduce(backend, pieces, lambda v: v * v)
        return loss.detach(), *torch.autograd.grad(loss, (a, b, start))

    if is_warm:
        with torch.cuda.stream(torch.cuda.Stream()):
            step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        captured = step()
    for _ in range(3):
        for each in (a, b, start):
            each.data.normal_()
        graph.replay()
        torch.testing.assert_close(captured, step(), rtol=0, atol=0)


@pytest.mark.parametrize("follows_data", [False, True])
def test_a_graph_captures_calls_without_gradients(backend, random, follows_data):
    policy, x, out = dpl.auto if follows_data else backend, random(100_000).detach(), random(100_000).detach()

    def step():
        dpl.inclusive_scan(policy, x, out=out)
        pairs = dpl.views.zip((x, dpl.views.repeat(2, len(x))))
        return (
            dpl.reduce(policy, x, max),
            dpl.transform(policy, dpl.views.iota(3), lambda i: x[i]),
            dpl.copy(policy, pairs),
        )

    step(), step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        largest, first, _ = step()
        with pytest.raises(RuntimeError, match="cannot trace or capture sort"):
            dpl.sort(policy, x)
    for _ in range(2):
        x.normal_()
        graph.replay()
        torch.testing.assert_close([out, largest, first], [x.cumsum(0), x.max(), x[:3]])


def test_a_future_that_nobody_collects_does_not_spoil_a_capture(backend, random):
    x = random(5).detach()
    dpl.inclusive_scan(backend.nowait, x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        time.sleep(0.2)
        doubled = x * 2
    graph.replay()
    assert torch.equal(doubled, x * 2)


def test_an_error_in_a_replay_is_raised_by_the_next_call_that_waits(backend, random):
    x, indices = random(5).detach(), torch.tensor([1], device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        chosen = dpl.gather(backend, x, indices)
    indices += 10
    graph.replay()
    with pytest.raises(IndexError, match="out of range"):
        dpl.reduce(backend, x)
    indices -= 9
    graph.replay()
    assert dpl.reduce(backend, chosen) == x[2].item()


def test_cuda_tensors_under_a_host_policy(backend, random):
    x = random(6)
    dpl.inclusive_scan(dpl.par, x, operator.mul).sum().backward()
    torch.testing.assert_close(x.grad, torch.autograd.grad(scanned(torch.mul, x).sum(), x)[0])
