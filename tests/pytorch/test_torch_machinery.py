"""`torch.compile`, checkpoints, autocast, and the checks of an operator."""

import collections
import functools
import math
import operator
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from effort import STRESS
from torch._dynamo.testing import CompileCounterWithBackend
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint
from torch_oracles import affine, assert_same, scanned

import pydpl as dpl
from pydpl import views

SCALE = 2.0


@pytest.fixture(autouse=True)
def _forget_compiled_graphs():
    yield
    torch.compiler.reset()


def compiled(function, **options):
    return torch.compile(function, **{"fullgraph": True, "backend": "aot_eager"} | options)


def layer(policy, a, b):
    return dpl.inclusive_scan(policy, (a.tanh(), b), affine, axis=1)[1]


def test_one_graph_serves_every_shape(backend, random):
    counter = CompileCounterWithBackend("aot_eager")
    step = compiled(layer, dynamic=True, backend=counter)
    for shape in [(2, 5, 3), (4, 9, 6)]:
        a, b = random(*shape), random(*shape)
        assert_same(step(backend, a, b), scanned(affine, (a.tanh(), b), axis=1)[1], a, b)
    assert counter.frame_count == 1


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_inductor(backend, random, mode):
    if backend.device.backend != "cuda" and STRESS == 1:
        pytest.skip("on the host, set PYDPL_STRESS to 2 or more")
    step = torch.compile(lambda a, b: layer(dpl.auto, a, b).sin(), fullgraph=True, mode=mode)
    for _ in range(4):
        a, b = random(2, 70, 8), random(2, 70, 8)
        found = step(a, b)
        found.sum().backward()
        expected = scanned(affine, (a.tanh(), b), axis=1)[1].sin()
        torch.testing.assert_close([found, a.grad, b.grad], [expected, *torch.autograd.grad(expected.sum(), (a, b))])


def test_a_function_made_while_tracing_captures_tensors_sizes_and_globals(backend, random, monkeypatch):
    def step(x, table):
        shifted, n = table + 1, x.shape[0]

        def scaled(v, power=2):
            return v**power * SCALE / n

        return dpl.transform(backend, x, lambda v: scaled(v) * shifted[1] + math.sin(v) * np.pi)

    fast = compiled(step, dynamic=True, backend=(counter := CompileCounterWithBackend("aot_eager")))
    for length, scale in [(5, 2.0), (7, 2.0), (7, 3.0)]:
        monkeypatch.setitem(globals(), "SCALE", scale)
        x, table = random(length), random(3).detach()
        assert_same(fast(x, table), x**2 * scale / length * (table[1] + 1) + x.sin() * np.pi, x)
    assert counter.frame_count == 1


def test_methods_objects_and_partials_are_never_stale(backend, random):
    Pair = collections.namedtuple("Pair", "value weight")

    class Shift:
        amount = 1.0

        def __call__(self, v):
            return v + self.amount

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.policy, self.rate, self.shift = backend, 2.0, Shift()

        def weighted(self, extra, e):
            return e.value * e.weight * self.rate * extra

        def forward(self, x):
            pairs = Pair(x, views.transform(x, self.shift))
            return dpl.transform_reduce(self.policy.strict, pairs, functools.partial(self.weighted, 3))

    model, x = Model(), random(4)
    fast = compiled(model)
    for model.rate, Shift.amount in [(2.0, 1.0), (5.0, 1.0), (5.0, 4.0)]:
        assert_same(fast(x), (x * (x + Shift.amount) * model.rate * 3).sum(), x)


def test_each_family_is_traced(backend, random):
    def step(x, y, keys):
        policy = dpl.device_policy(backend)
        return (
            dpl.gather(policy, x, keys),
            dpl.reduce_by_index(policy, keys, x, size=x.shape[0]),
            dpl.segmented_reduce(policy, x, [0, 2, 5]),
            dpl.inclusive_scan_by_segment(policy, keys, x, operator.mul),
            dpl.transform_reduce(policy, views.broadcast(x[:, None], y), operator.mul, axis=0, keepdims=True),
        )

    fast = compiled(step, dynamic=True)
    for length in (5, 8):
        x, y = random(length), random(3)
        keys = torch.arange(length, device=x.device) // 2
        assert_same(fast(x, y, keys), step(x, y, keys), x, y)


def test_without_gradients_a_graph_has_out_and_0_d_results(backend, random):
    def step(x, out):
        return dpl.inclusive_scan(backend, x, out=out), dpl.reduce(backend, x)

    x, out = random(5).detach(), random(5).detach()
    result, total = compiled(step)(x, out)
    torch.testing.assert_close([result, out, total], [x.cumsum(0), x.cumsum(0), x.sum()])


def test_other_algorithms_run_between_graphs(backend, random):
    def step(x):
        return dpl.reverse_copy(backend, views.transform(x * 2, lambda v: -v)) + 1

    x = random(5).detach()
    torch.testing.assert_close(compiled(step, fullgraph=False)(x), 1 - 2 * x.flip(0))
    torch.compiler.reset()
    with pytest.raises(RuntimeError, match="reverse_copy is not a map"):
        compiled(step)(x)


def test_a_captured_parameter_is_refused_there_too(backend, random):
    x, weight = random(4), random(1)
    with pytest.raises((TypeError, RuntimeError), match="requires gradients"):
        compiled(lambda: dpl.transform(backend, x, lambda v: v * weight[0]))()


class Noting(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.calls += [(function, args)] * (function.namespace == "pydpl")
        return function(*args, **kwargs or {})


def test_opcheck(backend, random):
    a, b = random(2, 5, 3), random(2, 5, 3)
    with Noting() as noted:
        dpl.inclusive_scan(backend, (a, b), affine, axis=1)[1].sum().backward()
    forward, (backward, arguments) = noted.calls
    torch.library.opcheck(*forward)
    torch.library.opcheck(backward, torch.utils._pytree.tree_map_only(torch.Tensor, torch.detach, arguments))


def test_only_the_inputs_and_the_result_are_kept(backend, random):
    a, b, kept = random(2, 5, 3), random(2, 5, 3), []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: kept.append(tensor) or tensor, lambda tensor: tensor):
        result = dpl.inclusive_scan(backend, (a, b), affine, axis=1)
    assert [each.data_ptr() for each in kept] == [each.data_ptr() for each in (a, b, *result)]


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_a_checkpoint_under_autocast(backend, random, use_reentrant):
    a, b = random(2, 5, 3), random(2, 5, 3)
    with torch.autocast(a.device.type):
        checkpoint(layer, backend, a, b, use_reentrant=use_reentrant).sum().backward()
    expected = scanned(affine, (a.tanh(), b), axis=1)[1]
    torch.testing.assert_close([a.grad, b.grad], torch.autograd.grad(expected.sum(), (a, b)))


def test_the_example_learns(capsys):
    program = runpy.run_path(str(Path(__file__).parents[2] / "examples/gated_linear_rnn.py"))
    torch.set_num_threads(1)
    program["main"](steps=12, backend="aot_eager")
    first, last = map(float, re.findall(r"\d+\.\d+", capsys.readouterr().out))
    assert last < 0.8 * first
