"""No gradient is dropped silently, and under `no_grad` everything works."""

import numpy as np
import pytest
import torch

import pydpl as dpl
from pydpl import views

DROPPING = {
    "captured": lambda p, x, plain: dpl.transform(p, plain, lambda v: v * x[0]),
    "captured beside an input": lambda p, x, plain: dpl.transform(p, x, lambda v: v * x[0]),
    "captured by a predicate": lambda p, x, plain: dpl.count_if(p, x, lambda v: v > x[0]),
    "input with out": lambda p, x, plain: dpl.inclusive_scan(p, x, out=plain),
    "init with out": lambda p, x, plain: dpl.inclusive_scan(p, plain, init=x[0], out=plain),
    "as out": lambda p, x, plain: dpl.inclusive_scan(p, plain, out=x),
    "sort": lambda p, x, plain: dpl.sort(p, x),
    "fill": lambda p, x, plain: dpl.fill(p, x, 1),
    "fill with": lambda p, x, plain: dpl.fill(p, plain, x[0]),
    "sorted": lambda p, x, plain: dpl.sorted(p, x),
    "reverse_copy of a view": lambda p, x, plain: dpl.reverse_copy(p, views.zip((x, views.iota(4)))),
    "stencil": lambda p, x, plain: dpl.transform(p, views.stencil(x, 1), lambda w: w[1]),
    "weights": lambda p, x, plain: dpl.histogram(p, plain, 2, (0, 1), weights=x),
    "list": lambda p, x, plain: dpl.copy(p, [x[0].cpu(), x[1].cpu()]),
    "asarray": lambda p, x, plain: dpl.asarray(x, p),
    "recording": lambda p, x, plain: dpl.record(p, lambda q: dpl.inclusive_scan(q, x))(),
}


@pytest.mark.parametrize("name", DROPPING)
def test_it_raises_with_the_way_out(backend, random, name):
    x, plain = random(4), random(4).detach()
    before = x.tolist(), plain.tolist()
    with pytest.raises(TypeError, match=r"detach\(\).*no_grad"):
        DROPPING[name](backend, x, plain)
    assert (x.tolist(), plain.tolist()) == before


@pytest.mark.parametrize("name", DROPPING)
@pytest.mark.one_in(3)
def test_it_works_under_no_grad_but_its_plan_is_no_loophole(backend, random, name):
    x, plain = random(4), random(4).detach()
    with torch.no_grad():
        for _ in range(2):
            DROPPING[name](backend, x, plain)
    with pytest.raises(TypeError, match="no_grad"):
        DROPPING[name](backend, x, plain)


def test_a_call_has_a_gradient_only_in_grad_mode(backend, random):
    x = random(4)
    for _ in range(2):
        with torch.no_grad():
            assert not dpl.inclusive_scan(backend, x).requires_grad
            assert type(dpl.reduce(backend, x)) is np.float64
        total = dpl.reduce(backend, x)
        assert (total.shape, total.requires_grad) == ((), True)
    assert dpl.inclusive_scan(backend.nowait, x).result().grad_fn is not None


def test_no_grad_holds_for_a_call_that_another_thread_finishes(backend, random):
    x, value = random(300_000), random()
    with torch.no_grad():
        future = dpl.fill(backend.nowait, x, value)
    future.result()
    assert (x == value).all()


def test_positions_need_no_gradient(backend, random):
    x = random(5)
    assert dpl.max_element(backend, x) == x.argmax()
    assert dpl.transform(backend, x, lambda v: v > 0).tolist() == (x > 0).tolist()


def test_a_write_raises_the_version(backend, random):
    x = random(4)
    y = x * x
    with torch.no_grad():
        dpl.fill(backend, x, 1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_second_derivatives_raise(backend, random):
    x = random(4)
    (first,) = torch.autograd.grad(dpl.inclusive_scan(backend, x).sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="no second derivatives"):
        first.sum().backward()


def test_pytorch_is_imported_by_nobody_but_the_user(run_script):
    run_script("""
        dpl.copy(dpl.auto, dpl.views.iota(0)), dpl.device_policy("host")
        assert not {"torch", "pydpl.pytorch"} & sys.modules.keys()
    """)


def test_dtype_takes_pytorchs():
    assert dpl.zeros(2, torch.int16, dpl.par).dtype == dpl.copy(dpl.par, views.iota(2, dtype=torch.int16)).dtype == "i2"


def test_a_jax_tracer_is_refused():
    tracer = type("DynamicJaxprTracer", (type("Tracer", (), {"__module__": "jax._src.core", "__array__": None}),), {})
    with pytest.raises(TypeError, match=r"outside `jax\.jit`"):
        dpl.inclusive_scan(dpl.par, tracer())
