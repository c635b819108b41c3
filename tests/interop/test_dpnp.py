"""dpnp's arrays in pydpl, and pydpl's in dpnp."""

import numpy as np
import pytest
from each_family import VALUES, check_reads, check_writes

import pydpl as dpl

N = 1 << 20


def address(x):
    interface = x.__sycl_usm_array_interface__
    return interface["data"][0] + interface["offset"] * x.dtype.itemsize


def slowly_add_three(dpnp, x):
    """Queues far more work than a call takes, so that one that did not wait would see old values."""
    noise = dpnp.ones(N, dtype="f4", sycl_queue=x.sycl_queue)
    for _ in range(40):
        noise = dpnp.sin(noise)
    x += (noise > -9) * 3


@pytest.fixture(params=["default queue", "own queue", "own context"])
def queue(request, dpnp):
    import dpctl

    device = dpctl.SyclDevice("opencl:cpu")
    if request.param == "default queue":
        return dpnp.empty(0, device=device).sycl_queue
    return (
        dpctl.SyclQueue(device)
        if request.param == "own queue"
        else dpctl.SyclQueue(dpctl.SyclContext([device]), device)
    )


@pytest.mark.parametrize("name", ["sycl", "par"])
def test_every_family_takes_and_gives_dpnp_arrays(dpnp, named_policy, name):
    policy, x = named_policy(name), dpnp.asarray(VALUES)
    check_reads(policy, x, lambda result: type(result) is dpnp.ndarray and result.sycl_queue == x.sycl_queue)
    check_writes(policy, lambda: dpnp.asarray(VALUES), dpnp.asnumpy)


@pytest.mark.parametrize("memory", ["device", "shared", "host"])
def test_arrays_are_used_in_place_and_results_combine_with_them(dpnp, sycl, queue, memory):
    policy = sycl if queue.sycl_context == sycl.queue.sycl_context else dpl.device_policy(queue)
    x = dpnp.asarray(VALUES, sycl_queue=queue, usm_type=memory)

    with dpl.trace() as t:
        result = dpl.inclusive_scan(policy.strict, x)

    assert t.transfers == []
    assert result.usm_type == memory
    assert np.array_equal(dpnp.asnumpy(result - x), np.cumsum(VALUES) - VALUES)
    assert np.array_equal(dpnp.asnumpy(dpl.inclusive_scan(sycl, x) - x), np.cumsum(VALUES) - VALUES)


KEYS = [np.s_[::-1, 1::2], np.s_[1:, 2], np.s_[3:], np.s_[1, 1, ...]]


@pytest.mark.parametrize("key", KEYS, ids=str)
def test_views_of_dpnp_arrays(dpnp, sycl, key):
    expected = VALUES.reshape(3, 4).copy()
    x = dpnp.asarray(expected)

    dpl.inclusive_scan(sycl.strict, x[key], out=x[key])

    expected[key] = np.cumsum(expected[key]).reshape(expected[key].shape)
    assert np.array_equal(dpnp.asnumpy(x), expected)


@pytest.mark.parametrize("dtype", ["?", "u2", "f2", "c8"])
def test_element_types_are_kept(dpnp, dtype):
    result = dpl.copy(dpl.par, dpnp.asarray(VALUES.astype(dtype)))
    np.testing.assert_array_equal(dpnp.asnumpy(result), VALUES.astype(dtype), strict=True)


def test_the_array_type_under_dpnps_is_a_library_of_its_own(dpnp, sycl):
    x = dpnp.asarray(VALUES).get_array()
    result = dpl.inclusive_scan(sycl.strict, x)
    assert type(result) is type(x)
    assert np.array_equal(dpnp.asnumpy(result + x), np.cumsum(VALUES) + VALUES)


def test_what_dpnp_cannot_hold_or_may_not_change(dpnp, sycl):
    x = dpnp.asarray(VALUES)
    with pytest.raises(TypeError, match="Pass `out`"):
        dpl.gather(sycl, dpl.views.transform(x, lambda v: v * np.timedelta64(1, "s")), [0])
    x.flags.writable = False
    with pytest.raises(ValueError, match="read-only"):
        dpl.fill(sycl, x, 0)


@pytest.mark.parametrize("how", ["blocking", "nowait", "host", "wrapped", "captured"])
def test_dpnps_pending_work_comes_first(dpnp, sycl, queue, how):
    policy = {"nowait": sycl.nowait, "host": dpl.par}.get(how, dpl.device_policy(sycl.device))
    x = dpnp.zeros(N, dtype=np.int64, sycl_queue=queue)
    operand = dpl.asarray(x, dpl.device_policy(queue)) if how == "wrapped" else x
    if how == "captured":
        operand = dpl.views.transform(range(N), lambda i: x[i])
    dpl.reduce(policy, operand)
    policy.wait()

    slowly_add_three(dpnp, x)
    total = dpl.reduce(policy, operand)

    assert (total.result() if how == "nowait" else total) == 3 * N


@pytest.fixture(params=["asarray", "from_dlpack"])
def borrow(request, dpnp):
    return getattr(dpnp, request.param)


@pytest.mark.parametrize("key", [np.s_[:], *KEYS], ids=str)
def test_dpnp_uses_an_array_in_place_beside_its_own(dpnp, sycl, borrow, key):
    expected = VALUES.reshape(3, 4).copy()
    x = dpl.asarray(expected, sycl)

    borrowed = borrow(x[key])
    borrowed += dpnp.ones(borrowed.shape, dtype=x.dtype)

    expected[key] += 1
    assert np.array_equal(x, expected)


def test_dpnp_uses_an_array_of_another_context_in_place(dpnp, named_place):
    x = dpl.asarray(VALUES, named_place("B"), memory="shared")
    borrowed = dpnp.asarray(x, copy=False)
    assert (address(borrowed), borrowed.usm_type) == (address(x), "shared")
    assert int(borrowed.sum()) == VALUES.sum()


def test_a_borrowers_work_comes_first(dpnp, sycl, borrow):
    x = dpl.zeros(N, np.int64, sycl)
    dpl.reduce(sycl, x)
    slowly_add_three(dpnp, borrow(x))
    assert dpl.reduce(sycl, x) == 3 * N


def test_a_borrower_sees_pydpls_pending_work(dpnp, sycl, borrow):
    x = dpl.zeros(N, np.int64, sycl)
    dpl.inclusive_scan(sycl.nowait, np.ones(N, np.int64), out=x)
    assert int(borrow(x)[-1]) == N


def test_dpnp_may_hold_the_last_reference(dpnp, run_script):
    """It lets go in a task on its queue. In a process of its own, since the fault would be a deadlock."""
    run_script("""
        import dpnp
        policy = dpl.device_policy("opencl:cpu")
        for borrow in (dpnp.asarray, dpnp.from_dlpack) * 3:
            doubled = 2 * borrow(dpl.asarray(np.ones(1 << 20, np.int64), policy))
            overwritten = dpl.zeros(1 << 20, np.int64, policy)
            assert int(doubled.sum()) == 2 << 20
        pending = 2 * dpnp.asarray(dpl.zeros(1 << 20, np.int64, policy))
    """)


def test_dpnps_scalars_stand_for_numbers(dpnp, sycl):
    x = dpnp.asarray(VALUES)
    assert dpl.reduce(sycl, (x, x), init=(x.max(), 0)) == (VALUES.sum() + 9, VALUES.sum())
    assert dpl.histogram(sycl, x, 3, (x.min(), x.max())).tolist() == np.histogram(VALUES, 3)[0].tolist()
