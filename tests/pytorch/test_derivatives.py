"""Users' functions, differentiated, against PyTorch's own autograd."""

import cmath
import math
import random as random_numbers
import types

import numpy as np
import pytest
import torch
from effort import seeds
from torch_oracles import assert_same, gradients

import pydpl as dpl


def namesakes(module, *names):
    return {name: (getattr(module, name), getattr(torch, name)) for name in names}


_UNARY = {
    **namesakes(np, "sqrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "reciprocal", "square"),
    **namesakes(np, "sin", "cos", "tan", "sinh", "cosh", "tanh", "sinc", "rad2deg", "floor", "sign"),
    **namesakes(np, "arcsin", "arccos", "arctan", "arcsinh", "arctanh"),
    **namesakes(math, "erf", "erfc", "lgamma"),
    "cbrt": (np.cbrt, lambda v: v ** (1 / 3)),
    "acosh": (lambda v: math.acosh(v + 1), lambda v: torch.acosh(v + 1)),
    "gamma": (lambda v: math.gamma(v - 2), lambda v: torch.lgamma(v - 2).exp()),
    "modf": (lambda v: math.modf(v * 7)[0], lambda v: torch.frac(v * 7)),
    "ldexp": (lambda v: math.ldexp(v, 3), lambda v: v * 8),
    "frexp": (lambda v: math.frexp(v)[0], lambda v: torch.frexp(v)[0]),
    "round": (lambda v: round(v, 1) + int(v * 9) * v, lambda v: v.round(decimals=1) + (v * 9).trunc() * v),
    "narrow": (lambda v: np.float64(np.float32(v)), lambda v: v.float().double()),
}
_BINARY = {
    **namesakes(np, "maximum", "minimum", "fmax", "fmin", "logaddexp", "logaddexp2", "hypot", "arctan2", "copysign"),
    **namesakes(np, "fmod", "remainder", "divide"),
    "power": (lambda a, b: abs(a) ** b,) * 2,
}


def assert_same_by_row(policy, pairs, *inputs):
    """Each pair is our function and PyTorch's, for one row of the inputs. One kernel tries them all."""
    scope = {f"f{k}": ours for k, (ours, _) in enumerate(pairs)}
    choice = eval(f"lambda k, e: {''.join(f'f{k}(*e) if k == {k} else ' for k in range(len(pairs)))} e[0]", scope)
    rows = torch.arange(len(pairs), device=inputs[0].device)[:, None]
    expected = torch.stack([theirs(*(each[k] for each in inputs)) for k, (_, theirs) in enumerate(pairs)])
    assert_same(dpl.transform(policy, dpl.views.broadcast(rows, inputs), choice), expected, *inputs)


def test_functions_of_one_float(backend, random):
    assert_same_by_row(backend, _UNARY.values(), random(len(_UNARY), 9).detach().sigmoid().requires_grad_())


def test_functions_of_two_floats_also_at_ties(backend, random):
    a, b = random(len(_BINARY), 9), random(len(_BINARY), 9)
    b.data[:, :2] = a.data[:, :2]
    assert_same_by_row(backend, _BINARY.values(), a, b)


def test_kinks_are_as_in_pytorch(backend, random):
    kinks = [
        (abs, abs),
        (lambda v: np.maximum(v, 0), lambda v: torch.maximum(v, torch.zeros_like(v))),
        (lambda v: np.clip(v, 0, 1), lambda v: v.clamp(0, 1)),
        (lambda v: v**0 + v**1 + v**3,) * 2,
        (np.sinc, torch.sinc),
        (lambda v: v % 1,) * 2,
        (lambda v: abs(v * 1j),) * 2,
        (lambda v: v if v > 0 else 0.0, torch.relu),
    ]
    assert_same_by_row(backend, kinks, random(4).new_tensor([[-1, 0, 1, 2]] * len(kinks)).requires_grad_())


def test_complex_functions_also_on_the_real_line(backend, random):
    pairs = [
        *namesakes(np, "exp", "log", "sqrt", "sin", "tanh", "conj", "reciprocal").values(),
        *((np.sign, torch.sgn), (abs, abs), (cmath.phase, torch.angle), (lambda z: z ** (z.real + 1) / (z + 2j),) * 2),
    ]
    x = random(len(pairs), 5, dtype=torch.complex128)
    x.data[:, 0] = 2
    assert_same_by_row(backend, pairs, x)


def test_a_function_prints_once_and_may_raise(backend, random, capsys):
    def checked(v):
        print("seen")
        assert v < 100, f"{v} is too large"
        return v * v

    x = random(2)
    assert_same(dpl.transform(backend, x, checked), x * x, x)
    assert capsys.readouterr().out == "seen\n" * 2
    with pytest.raises(AssertionError, match="is too large"):
        dpl.transform(backend, x + 200, checked)


def test_a_value_that_is_not_used_cannot_spoil_the_gradient(backend, random):
    def guarded(v):
        root, quotient = math.sqrt(v), 1 / v
        return root * quotient if v > 0 else v

    x = random(3).new_tensor([-1, 0, 4]).requires_grad_()
    dpl.transform(backend, x, guarded).sum().backward()
    assert x.grad.tolist() == [1, 1, -1 / 16]


def test_loops_longer_than_every_checkpoint(backend, random):
    def iterate(v, rate, rounds):
        for _ in range(rounds):
            v = v * 0.999 + rate * v / (1 + v * v) * 0.01
        return v

    x, rate = random(7), random(7)
    rounds = torch.tensor([0, 1, 16, 17, 256, 257, 600], device=x.device)
    expected = torch.stack([iterate(*each) for each in zip(x, rate, rounds.tolist(), strict=True)])
    assert_same(dpl.transform(backend, (x, rate, rounds), iterate), expected, x, rate)


def _expression(rng, depth):
    if not depth:
        return rng.choice(["a", "b", "c", "pair[0]", "pair[1]"])
    left, right, third = (_expression(rng, rng.randrange(depth)) for _ in range(3))
    return rng.choice(
        [
            *(f"({left} + {right})", f"({left} - 0.3 * {right})", f"m.sin({left} * {right})", f"m.tanh({left})"),
            *(f"{left} / (2 + m.cos({right}))", f"abs({left})", f"m.maximum({left}, {right})", f"min({left}, {right})"),
            *(f"({left} if {third} > 0.1 else -{right})", f"helper({left}, {right})"),
            f"(a, b, c)[{rng.randrange(3)} - (a > b) * 1]",
        ]
    )  # fmt: skip


def _statements(rng, depth, is_in_loop):
    lines = []
    for _ in range(rng.randint(1, 3)):
        kind, test = rng.randrange(8 if depth else 4), f"{_expression(rng, 1)} > 0.123"
        if kind < 2:
            lines.append(f"{rng.choice('abc')} = {_expression(rng, 2)}")
        elif kind == 2:
            lines.append(f"a, b, pair = b, pair[0], (a, {_expression(rng, 1)})")
        elif kind == 3:
            lines += [f"if {test}:", "    " + rng.choice(["return a * c, b", *["break", "continue"] * is_in_loop])]
        else:
            heads = [f"if {test}:", "else:"] if kind < 6 else [f"for _ in range({rng.choice([1, 3, 18])}):"]
            if kind == 7:
                lines, heads = [*lines, f"k{depth} = 0"], [f"while (k{depth} := k{depth} + 1) < 4 and {test}:"]
            for head in heads:
                lines += [head, *("    " + each for each in _statements(rng, depth - 1, is_in_loop or kind > 5))]
    return lines


@pytest.mark.parametrize("seed", seeds(4))
def test_generated_functions(backend, random, seed):
    body = ["pair = b, a", *_statements(random_numbers.Random(seed), 2, False), "return a + pair[0], b * c + pair[1]"]
    source = "def helper(u, v):\n    return u * 0.5 if u > v else m.cos(v)\ndef f(a, b, c):\n    " + "\n    ".join(body)
    ours, theirs = {"m": np}, {"m": torch}
    exec(source, ours)
    exec(source, theirs)
    x = random(6), random(6), random(6)
    expected = [torch.stack(column) for column in zip(*map(theirs["f"], *x), strict=True)]
    assert_same(dpl.transform(backend, x, ours["f"]), expected, *x, msg=lambda text: f"{text}\n{source}")


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.one_in(2)
def test_gradients_of_16_bit_floats_are_rounded_once(backend, random, dtype):
    x = random(50, dtype=dtype)
    dpl.transform(backend, x, lambda v: v * v + v).sum().backward()
    assert torch.equal(x.grad, (2 * x.detach().float() + 1).to(dtype))


def test_captured_values_are_those_of_the_forward_pass(backend, random):
    x, settings, table = random(3), types.SimpleNamespace(scale=2.0), np.array([1.0, 3.0])
    steps, weights = range(1, 9, 4), random(2).detach()
    y = dpl.transform(backend, x, lambda v: v * settings.scale * table[1] * steps[1] * weights[0])
    settings.scale, table[1] = 100.0, 100.0
    torch.testing.assert_close(gradients(y, x), gradients(x * 30 * weights[0], x))
    weights += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_what_has_no_derivative_is_refused_with_its_line(backend, random):
    x, seen = random(3), random(3).detach()

    def inverse_root(v):
        bits = 0x5FE6EB50C7B537A9 - (v.view(np.int64) >> 1)
        return bits.view(np.float64)

    def noting(v):
        seen[0] = v
        return v

    with pytest.raises(dpl.CompileError, match=r"no derivative(.|\n)*return bits.view"):
        dpl.transform(backend, x, inverse_root)
    with pytest.raises(dpl.CompileError, match=r"writes to a captured array(.|\n)*seen\[0\] = v"):
        dpl.transform(backend, x, noting)
    # It is no obstacle in an argument that needs no gradient.
    y = dpl.transform(backend, (x, seen.abs()), lambda v, w: v * inverse_root(w))
    assert_same(y, x * seen.abs().rsqrt(), x, rtol=0.05, atol=0)
