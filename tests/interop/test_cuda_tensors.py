"""PyTorch, JAX and CuPy arrays, on the GPU and on the host. Only machines with a GPU have these libraries."""

import numpy as np
import pytest
from each_family import VALUES, check_reads, check_writes

import pydpl as dpl


@pytest.fixture(params=["gpu", "cpu"])
def side(request):
    return request.param


@pytest.fixture
def on_torch(torch, side):
    return lambda values: torch.tensor(values, device={"gpu": "cuda"}.get(side, side))


@pytest.fixture
def on_jax(jax, side):
    return lambda values: jax.device_put(values, jax.devices(side)[0])


@pytest.fixture
def near(cuda, side):
    """The policy that must reach the arrays with no copy."""
    return (cuda if side == "gpu" else dpl.par).strict


def test_every_family_takes_and_gives_tensors(cuda, torch, on_torch):
    x = on_torch(VALUES)
    for policy in (cuda, dpl.par):
        check_reads(policy, x, lambda result: type(result) is torch.Tensor and result.device == x.device)
        check_writes(policy, lambda: on_torch(VALUES), lambda tensor: tensor.cpu().numpy())


def test_every_family_takes_and_gives_cupy_arrays(cuda, cupy):
    for policy in (cuda, dpl.par):
        check_reads(policy, cupy.asarray(VALUES), lambda result: type(result) is cupy.ndarray)
        check_writes(policy, lambda: cupy.asarray(VALUES), cupy.asnumpy)


def test_every_family_takes_and_gives_jax_arrays(cuda, jax, on_jax):
    x = on_jax(VALUES.astype(np.int32))
    for policy in (cuda, dpl.par):
        check_reads(policy, x, lambda result: isinstance(result, jax.Array) and result.devices() == x.devices())


@pytest.mark.parametrize("dtype", ["?", "u1", "u4", "f2", "c8"])
def test_element_types_are_kept(near, on_torch, on_jax, dtype):
    values = VALUES.astype(dtype).reshape(3, 4)
    from_torch, from_jax = dpl.copy(near, on_torch(values).T), dpl.copy(near, on_jax(values))
    np.testing.assert_array_equal(from_torch.cpu().numpy(), values.T, strict=True)
    np.testing.assert_array_equal(np.asarray(from_jax), values, strict=True)


def test_lazy_conjugates_and_negations_are_what_they_show(near, on_torch):
    values = VALUES * (1 + 2j)
    x = on_torch(0 * values)
    dpl.copy(near.nowait, on_torch(values), out=x)

    conjugated = dpl.copy(near.nowait, x.conj())

    assert conjugated.result().tolist() == values.conj().tolist()
    assert x.conj().imag.is_neg()
    assert dpl.reduce(near, x.conj().imag) == -values.imag.sum()
    with pytest.raises(ValueError, match="read-only"):
        dpl.fill(near, x.conj(), 1j)


def test_tensors_that_would_lose_something_are_refused(near, torch, on_torch):
    x = on_torch([1.0, 2.0])
    refused = [
        (x.clone().requires_grad_(), "detach"),
        ([torch.nn.Parameter(x)], "detach"),
        (x.to(torch.float8_e5m2), "float"),
        (x.to_sparse(), "dense"),
        (x.to("meta"), "no memory"),
    ]
    for tensor, remedy in refused:
        with pytest.raises(TypeError, match=remedy):
            dpl.sorted(near, tensor)
    with pytest.raises(TypeError, match="no memory"):
        torch.vmap(lambda row: dpl.reduce(near, row))(x[None])
    assert dpl.reduce(dpl.par, x.shape) == 2


def test_jax_arrays_are_never_written(near, on_jax):
    x = on_jax(np.ones(4, np.float32))

    def write(i):
        x[i] = 0

    for call in (dpl.sort, lambda p, x: dpl.copy(p, x, out=x), lambda p, x: dpl.for_each(p, range(4), write)):
        for operand in (x, dpl.asarray(x, near)):
            with pytest.raises(ValueError, match="read-only"):
                call(near, operand)
    assert x.tolist() == [1] * 4


def test_what_jax_cannot_lend_is_refused(near, jax, on_jax):
    x = on_jax(np.ones(4, np.float32))
    with pytest.raises(TypeError, match=r"astype|float32"):
        dpl.reduce(near, x.astype("float8_e5m2"))
    with pytest.raises(TypeError):
        jax.jit(lambda traced: dpl.reduce(near, traced))(x)
    x.delete()
    with pytest.raises(ValueError, match="deleted"):
        dpl.reduce(near, x)


def test_jaxs_pending_work_comes_first(near, jax, on_jax):
    steps = 20_000
    slowly = jax.jit(lambda x: jax.lax.fori_loop(0, steps, lambda i, v: jax.numpy.roll(v, 1) + 1, x))
    x = on_jax(np.zeros(10_000, np.int32))
    dpl.reduce(near, slowly(x))
    assert dpl.reduce(near, slowly(x + 1)) == 10_000 * (steps + 1)
    assert dpl.reduce(near.nowait, slowly(x + 2)).result() == 10_000 * (steps + 2)


def test_a_wide_result_is_not_narrowed_for_jax(near, on_jax):
    x = on_jax(np.full(3, 2**30, np.int32))
    assert np.asarray(dpl.inclusive_scan(near, x)).tolist() == [2**30, 2**31, 3 * 2**30]
    assert np.asarray(dpl.indices_if(near, x, lambda v: v < 0)).dtype == np.int64


def test_jax_uses_an_array_with_no_copy(cuda, jax):
    x = dpl.asarray(VALUES.astype(np.int32), cuda)
    for borrowed in (jax.dlpack.from_dlpack(x), jax.numpy.asarray(x)):
        assert borrowed.unsafe_buffer_pointer() == x.__cuda_array_interface__["data"][0]
        assert borrowed.tolist() == VALUES.tolist()
