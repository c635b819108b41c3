"""What is particular to `compiler="dpex"`. The rest of the suite checks its results."""

import itertools
import os

import numpy as np
import pytest
from samples import compose

import pydpl as dpl
from pydpl import stl
from pydpl.policies.backends.dpex import kernel
from pydpl.policies.backends.dpex.queues import DpexGpuQueue
from pydpl.policies.backends.dpex.render import SpirModule
from pydpl.policies.calls.policy import Policy


def test_the_old_runtime_is_told_the_architecture_unless_the_user_has(run_script, monkeypatch):
    from numpy.core._multiarray_umath import __cpu_features__ as has

    script = "import os; print(os.environ.get('CL_CONFIG_CPU_TARGET_ARCH'))"
    monkeypatch.delenv("CL_CONFIG_CPU_TARGET_ARCH", raising=False)
    assert run_script(script).stdout.strip() == ("skx" if has["AVX512_SKX"] else "core-avx2" if has["AVX2"] else "None")
    monkeypatch.setenv("CL_CONFIG_CPU_TARGET_ARCH", "corei7")
    assert run_script(script).stdout.strip() == "corei7"


def test_numba_dpex_compiles_each_primitive_once(sycl):
    from numba.core import event

    x = np.arange(1000)
    for compiles in (1, 0):
        for call, expected in [
            (lambda: dpl.transform(sycl, x, lambda v: v ^ 0x5A5), x ^ 0x5A5),
            (lambda: dpl.reduce(sycl, x, lambda a, b: b ^ a ^ 0), np.bitwise_xor.reduce(x)),
            (lambda: dpl.inclusive_scan(sycl, x, lambda a, b: b ^ 0 ^ a), np.bitwise_xor.accumulate(x)),
        ]:
            with event.install_recorder("numba_dpex:compile") as recorder, dpl.trace() as trace:
                np.testing.assert_array_equal(call(), expected)

            names = [each.data["dispatcher"].py_func.__name__ for _, each in recorder.buffer if each.is_start]
            assert names.count("run_item") == len(trace.compiles) == compiles
            assert {each.device for each in trace.kernels} == {sycl.device}


def test_another_process_finds_the_kernel_on_disk_and_needs_no_variables(run_script, tmp_path):
    script = """
        import numba_dpex, dpnp
        with dpl.trace() as trace:
            print(dpl.reduce(dpl.device_policy(compiler="dpex"), dpnp.arange(5), lambda a, b: a + b + 1))
        print(len(trace.compiles))
    """
    environment = {"PYDPL_CACHE_DIR": str(tmp_path), "PYTHONPATH": os.path.dirname(dpl.__path__[0])}

    printed = [run_script(script, env=environment, capture_output=True).stdout.split() for _ in range(2)]

    assert printed == [["14", "1"], ["14", "0"]]


@pytest.mark.parametrize("size", [1, 8193, 1_000_003])
def test_the_bits_are_those_of_the_plain_sycl_policy(sycl, size):
    plain = dpl.device_policy(sycl.device)
    x = np.random.default_rng(size).standard_normal(size, np.float32)

    assert dpl.reduce(sycl, x) == dpl.reduce(plain, x)
    assert dpl.inclusive_scan(sycl, x).tobytes() == dpl.inclusive_scan(plain, x).tobytes()
    assert dpl.transform(sycl, x, lambda v: v * v + 0.1).tobytes() == (x * x + np.float32(0.1)).tobytes()


@pytest.mark.parametrize("there", ["host", "B", "part"])
@pytest.mark.parametrize("here", ["A", "C", "sibling0"])
def test_a_scan_reaches_its_output_in_another_place(named_place, here, there):
    policy, y = dpl.device_policy(named_place(here), compiler="dpex"), dpl.zeros(10, np.int64, named_place(there))
    first, result = stl.make_direct_iterator(dpl.asarray(np.arange(10), policy)), stl.make_direct_iterator(y)

    with dpl.trace() as trace:
        end = stl.inclusive_scan(policy, first, first + 10, result)
    stl.for_each(policy, result, end, lambda v: v + 100)

    assert y.tolist() == [100 + each for each in itertools.accumulate(range(10))]
    assert [each.route for each in trace.transfers] == ["copy" if there == "host" else "host"]
    with pytest.raises(dpl.AccessError):
        stl.inclusive_scan(policy.strict, first, first + 10, result)


def test_policies_on_one_sycl_queue_share_its_order_and_its_errors():
    import dpctl

    native = dpctl.SyclQueue("opencl:cpu")
    policy, plain = dpl.device_policy(native, compiler="dpex"), dpl.device_policy(native)
    assert policy.queue is native
    assert policy == dpl.device_policy(plain, compiler="dpex") == dpl.device_policy(policy, compiler="dpex") != plain
    assert dpl.device_policy(plain.strict.nowait, compiler="dpex") == policy.strict.nowait
    assert isinstance(dpl.device_policy(plain.nowait, compiler="dpex"), dpl.NowaitPolicy)
    assert "compiler='dpex'" in repr(policy)

    def refuse(v):
        raise KeyError("refused")

    dpl.for_each(policy.nowait, np.ones(3), refuse)
    with pytest.raises(KeyError, match="refused"):
        plain.wait()


def test_a_team_may_have_it_as_a_member(sycl):
    team = dpl.distributed_policy([sycl, dpl.par])
    x = dpl.asarray(np.arange(100), team)
    np.testing.assert_array_equal(dpl.inclusive_scan(team, x), np.arange(100).cumsum())
    with pytest.raises(ValueError, match="one SYCL device"):
        dpl.device_policy(team, compiler="dpex")


@pytest.mark.parametrize("target", ["host", "cuda:0", dpl.par], ids=str)
def test_only_sycl_devices_are_targets(target):
    with pytest.raises(ValueError, match="one SYCL device"):
        dpl.device_policy(target, compiler="dpex")


@pytest.mark.parametrize("size", [1, 255, 256, 257, 64 * 256, 64 * 256 + 1, 8192 * 256 + 77])
def test_the_schedule_for_gpus(sycl, size):
    policy = Policy(DpexGpuQueue(sycl._queue))
    random = np.random.default_rng(size)
    scales, shifts = random.choice([-1, 1], size), random.integers(-9, 9, size)
    signs = np.cumprod(scales)
    expected = signs * (5 + np.cumsum(shifts * signs))

    np.testing.assert_array_equal(dpl.inclusive_scan(policy, (scales, shifts), compose, init=(1, 5))[1], expected)
    assert dpl.reduce(policy, (scales, shifts), compose, init=(1, 5)) == (signs[-1], expected[-1])
    np.testing.assert_array_equal(dpl.transform(policy, shifts, abs), abs(shifts))


def test_float64_is_refused_on_a_device_without_it(sycl, monkeypatch):
    monkeypatch.setattr(sycl._queue.place, "has_float64", False)
    assert dpl.transform(sycl, np.float32([1, 2]), lambda v: v * 0.5 - 7).tolist() == [-6.5, -6]
    with pytest.raises(dpl.CompileError, match="has no float64"):
        dpl.transform(sycl, np.int32([1, 2]), lambda v: np.float32(v / 3))


def test_what_the_translator_to_spirv_refuses_is_a_compile_error(sycl, monkeypatch):
    monkeypatch.setattr(SpirModule, "_math_name", lambda *arguments: "llvm.aarch64.neon.frecpe.f64")
    with pytest.raises(dpl.CompileError, match=r"(?s)numba-dpex could not.*frecpe"):
        dpl.transform(sycl, np.ones(3), lambda v: np.cbrt(v) - 11)


def test_no_name_or_string_of_the_users_reaches_the_kernel(sycl, monkeypatch):
    binaries, compile_entry = [], kernel.compile_entry
    monkeypatch.setattr(kernel, "compile_entry", lambda *given: binaries.append(compile_entry(*given)) or binaries[-1])

    def secret_function(secret_value):
        assert secret_value < 2, "secret words"

    with pytest.raises(AssertionError, match="secret words"):
        dpl.for_each(sycl, np.arange(3), secret_function)
    (binary,) = binaries
    assert b"secret" not in binary.code[1]
