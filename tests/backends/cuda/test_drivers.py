"""GPUs and drivers that the test machines do not have, through a stand-in for the driver. NVRTC is the real one."""

import functools
import types
from unittest import mock

import numpy as np
import pytest
from cuda.bindings import driver as bindings
from cuda_cards import GPUS, block_bytes
from pretend_gpu import pretend_gpu

import pydpl as dpl
from pydpl.command_line import info, main, probes
from pydpl.policies.backends.cuda import driver, runtime, tuning
from pydpl.policies.backends.cuda.place import LEGACY_STREAM, CudaPlace

CUDA = driver.bindings_version()
has_cuda_13 = pytest.mark.skipif(CUDA == 12, reason="CUDA 12 has no such limit")


@pytest.fixture
def machine(monkeypatch):
    """A function that installs a driver with GPUs of the given architectures, and returns its functions."""

    def install(*architectures, version=13000, shares_during_kernels=True):
        def attribute(which, ordinal):
            major, minor = divmod(architectures[ordinal], 10)
            known = {"COMPUTE_CAPABILITY_MAJOR": major, "COMPUTE_CAPABILITY_MINOR": minor}
            known["CONCURRENT_MANAGED_ACCESS"] = shares_during_kernels
            return 0, known[which.name.removeprefix("CU_DEVICE_ATTRIBUTE_")]

        api = mock.Mock(CUdevice_attribute=bindings.CUdevice_attribute, cuDeviceGetAttribute=attribute)
        api.CU_MEMHOSTALLOC_PORTABLE, api.CU_MEMHOSTALLOC_DEVICEMAP = 1, 2
        answers = {"cuDeviceGetCount": len(architectures), "cuDriverGetVersion": version, "cuDeviceGetName": b"GPU"}
        answers |= dict.fromkeys(("cuDeviceTotalMem", "cuMemGetInfo", "cuMemHostAlloc", "cuMemAllocManaged"), 1 << 30)
        for name, answer in (answers | dict.fromkeys(("cuCtxSynchronize", "cuMemFree", "cuMemFreeHost"))).items():
            getattr(api, name).return_value = 0, answer
        monkeypatch.setattr(driver, "api", lambda: api)
        monkeypatch.setattr(driver, "library", lambda **_: mock.Mock(**{"cuCtxPushCurrent_v2.return_value": 0}))
        for name in ("_device", "_refusal"):
            monkeypatch.setattr(runtime, name, functools.cache(getattr(runtime, name).__wrapped__))
        return api

    monkeypatch.setattr("pydpl.policies.calls.devices.BACKENDS", ("cuda",))
    monkeypatch.setattr(probes, "PROBE_BYTES", 1 << 10)
    return install


@pytest.mark.parametrize(
    ("architecture", "version", "words"),
    [
        (61, 13000, "sm_61.*sm_70.*newer GPU"),
        (90, 11080, r"CUDA 11\.8.*driver to release (525|580) or later\.$"),
        pytest.param(70, 13000, r"sm_70.*sm_75.*pydpl\[cuda12\]", marks=has_cuda_13),
        pytest.param(90, 12080, r"CUDA 12\.8.*driver to release 580.*pydpl\[cuda12\]", marks=has_cuda_13),
    ],
)
def test_a_gpu_that_cannot_run_kernels_is_not_listed(machine, capsys, architecture, version, words):
    machine(architecture, version=version)

    assert dpl.devices() == [dpl.device_policy().device] == [dpl.par.device]
    with pytest.raises(dpl.DeviceError, match=words) as refusal:
        dpl.device_policy("cuda:0")
    assert main(["info"]) == 0
    assert str(refusal.value) in capsys.readouterr().out


def test_the_oldest_gpu_and_driver_are_listed(machine):
    machine({12: 70, 13: 75}[CUDA], version=1000 * CUDA)

    assert [each.id for each in dpl.devices()] == ["cuda:0", "host"]


def test_no_gpu_is_listed_without_nvrtc(machine, monkeypatch):
    machine(90)
    monkeypatch.setattr(driver, "_nvrtc", driver._nvrtc.__wrapped__)
    monkeypatch.setattr("cuda.bindings.nvrtc.nvrtcVersion", mock.Mock(side_effect=RuntimeError("not found")))

    assert dpl.devices() == [dpl.par.device]
    with pytest.raises(dpl.DeviceError, match=r"NVRTC.*pip install"):
        dpl.device_policy("cuda")


def test_an_old_gpu_does_not_hide_a_new_one(machine, monkeypatch, capsys):
    machine(61, 75)
    monkeypatch.setattr(runtime, "primary_place", str)
    monkeypatch.setattr(runtime, "CudaQueue", "a queue on {}".format)
    monkeypatch.setattr(info, "places_on", lambda device: {"host": dpl.par})

    assert [each.id for each in dpl.devices()] == ["cuda:1", "host"]
    assert runtime.queue_on("cuda") == "a queue on 1"
    with pytest.raises(dpl.DeviceError, match="sm_61"):
        dpl.device_policy("cuda:0")
    assert main(["info"]) == 0
    assert "cuda:0 (GPU) cannot be used. It is sm_61" in capsys.readouterr().out


def managed_array(monkeypatch, values, stream):
    """Return a place, and another library's array in its managed memory."""
    place = CudaPlace(runtime._device(0), "cuda:0", 1, lambda address: (place, "shared"))
    monkeypatch.setattr(runtime, "place_of_address", place._locate)
    interface = values.__array_interface__ | {"stream": stream}
    return place, types.SimpleNamespace(__cuda_array_interface__=interface)


def test_an_array_that_names_no_stream_waits_for_the_default_one(machine, monkeypatch):
    machine(90)
    place, array = managed_array(monkeypatch, values := np.zeros(32, np.int64), stream=None)
    place.wait_for_stream = lambda stream: values.fill(stream == LEGACY_STREAM)

    assert dpl.reduce(dpl.seq, array) == 32


@pytest.mark.parametrize("shares", [False, True])
def test_managed_memory_waits_for_the_whole_gpu_only_where_it_must(machine, monkeypatch, shares):
    api = machine(87, shares_during_kernels=shares)
    place, array = managed_array(monkeypatch, values := np.ones(32, np.int64), stream=LEGACY_STREAM)
    place.wait_for_stream = mock.Mock()

    for _ in range(3):
        api.cuCtxSynchronize.reset_mock()
        assert dpl.reduce(dpl.seq, array) == values.sum()
        assert api.cuCtxSynchronize.called != shares


@pytest.mark.parametrize(
    ("shares", "expected"), [(False, ["cuMemHostAlloc", "cuMemFreeHost"]), (True, ["cuMemAllocManaged", "cuMemFree"])]
)
def test_shared_memory_is_pinned_where_managed_memory_is_unsafe(machine, shares, expected):
    api = machine(87, shares_during_kernels=shares)
    place = CudaPlace(runtime._device(0), "cuda:0", 1, None)

    place.free(place.allocate(8, "shared")[1], "shared")

    assert [name for name, *_ in api.method_calls if "Alloc" in name or "Free" in name] == expected


@pytest.mark.parametrize(
    ("primitive", "call"),
    [("radix_pass", dpl.sorted), ("merge", lambda policy, x: dpl.merge(policy, x, x))],
    ids=["radix_pass", "merge"],
)
def test_the_blocks_that_tuning_counts_on_fit_beside_their_static_shared_memory(monkeypatch, primitive, call):
    monkeypatch.setattr(tuning, "MOST_FOR_SMALL_TILES", 0)
    policy = pretend_gpu("sm_86")

    call(policy.nowait, dpl.empty(1 << 16, np.int64, policy)).result()

    kernel = next(kernel for name, _, kernel, _ in policy._queue.built if name == primitive)
    taken = block_bytes(kernel, driver.compile_for(kernel.text, "sm_86"), 86)
    assert GPUS["sm_86"].shared_bytes // taken == kernel.shape.blocks_per_multiprocessor == 2
