"""From OpenCL C to a kernel, directly and through SPIR-V, and which devices that makes usable."""

import struct
import types

import numpy as np
import pytest

import pydpl as dpl
from pydpl.policies.backends.sycl import building, runtime, spirv
from pydpl.policies.backends.sycl.place import SyclPlace

SOUND = "kernel void run(global float* x) { x[0] = x[1] / x[2]; }"
OP_EXTENSION, OP_CAPABILITY, FLOAT64_CAPABILITY = 10, 17, 10


@pytest.fixture(params=["source", "spirv"])
def form(request):
    return request.param


@pytest.fixture
def policy(form, sycl, sycl_gpu):
    return sycl if form == "source" else sycl_gpu


def test_a_failed_build_shows_the_log(policy):
    with pytest.raises(dpl.CompileError, match="undeclared identifier 'misspelt'"):
        building.build_kernel(policy._queue.place, "kernel void run(global int* x) { *x = misspelt; }")


def test_so_does_one_that_only_the_driver_refuses(policy):
    with pytest.raises(dpl.CompileError, match=r"(?s)could not build the kernel.*never_defined"):
        building.build_kernel(
            policy._queue.place, "int never_defined(int); kernel void run(global int* x) { *x = never_defined(*x); }"
        )


def test_the_coming_names_of_dpctl_are_preferred(policy, form, monkeypatch):
    programs, used = runtime.api().program, []
    name = f"create_kernel_bundle_from_{form}"
    create = getattr(programs, name, None) or getattr(programs, f"create_program_from_{form}")

    class BundleError(Exception):
        pass

    def create_bundle(queue, code, options):
        used.append(type(code))
        try:
            return create(queue, code, options)
        except Exception:
            raise BundleError from None

    coming = types.SimpleNamespace(**{name: create_bundle}, SyclKernelBundleCompilationError=BundleError)
    monkeypatch.setattr(runtime.api(), "program", coming)
    monkeypatch.setattr(policy._queue, "kernels", {})
    monkeypatch.setattr(policy._queue.place, "built", {})

    assert dpl.reduce(policy, np.arange(10)) == 45
    assert used == [str if form == "source" else bytes]
    with pytest.raises(dpl.CompileError, match="absent"):
        building.build_kernel(policy._queue.place, "void absent(void); kernel void run(void) { absent(); }")


def test_arithmetic_through_spirv_rounds_as_numpy_does(sycl_gpu):
    a, b, c = np.random.default_rng(0).random((3, 10_000), np.float32)

    found = dpl.transform(sycl_gpu, (a, b, c), lambda a, b, c: (a * b + c, a / b, np.sqrt(c)))

    assert np.array_equal(found, (a * b + c, a / b, np.sqrt(c)))


def test_atomics_work_through_spirv(sycl_gpu):
    counts, highest, sums = np.zeros(3, np.int64), np.zeros(3, np.int32), np.zeros(3)

    def tally(v):
        dpl.atomic.add(counts, v % 3, 1)
        dpl.atomic.max(highest, v % 3, np.int32(v))
        dpl.atomic.add(sums, v % 3, 0.5)

    dpl.for_each(sycl_gpu, range(3000), tally)

    assert (counts.tolist(), highest.tolist(), sums.tolist()) == ([1000] * 3, [2997, 2998, 2999], [500] * 3)


def _instructions(module):
    words, at = struct.unpack(f"{len(module) // 4}I", module), 5
    while at < len(words):
        yield words[at] & 0xFFFF, words[at + 1 : at + (words[at] >> 16)]
        at += words[at] >> 16


def test_spirv_uses_no_extension_and_float64_only_if_allowed(sycl):
    wide = SOUND.replace("float", "double")

    assert OP_EXTENSION not in dict(_instructions(spirv.from_source(SOUND, True)))
    assert (OP_CAPABILITY, (FLOAT64_CAPABILITY,)) in _instructions(spirv.from_source(wide, True))
    with pytest.raises(dpl.CompileError, match="requires cl_khr_fp64"):
        spirv.from_source(wide, False)


class Posing:
    """A device that gives another back end's name, and is otherwise the real one."""

    is_gpu, parent_device = True, None

    def __init__(self, real, backend):
        self.real, self.filter_string = real, f"{backend}:gpu:0"
        self.backend = types.SimpleNamespace(name=backend)

    def __getattr__(self, name):
        return getattr(self.real, name)


@pytest.fixture
def posing_as(sycl, monkeypatch):
    """A function that adds a GPU of some back end to dpctl's, and returns its place."""
    dpctl, real = runtime.api(), sycl.device._native
    get_devices, make_queue = dpctl.get_devices, dpctl.SyclQueue
    monkeypatch.setattr(runtime, "_devices", dict(runtime._devices))

    def add(name):
        added = Posing(real, name)
        monkeypatch.setattr(dpctl, "get_devices", lambda backend: [added] if backend == name else get_devices(backend))
        api = types.SimpleNamespace(**vars(dpctl))
        api.SyclQueue = lambda context, device, **options: make_queue(context, real, **options)
        place = SyclPlace(api, runtime._describe(added), added.filter_string, dpctl.SyclContext([real]))
        monkeypatch.setattr(runtime, "usual_place", lambda native: {added: place}[native])
        return place

    return add


def test_a_level_zero_gpu_is_listed_and_is_given_spirv(posing_as):
    place, given = posing_as("level_zero"), []
    programs = place.dpctl.program

    def create(queue, code, options):
        given.append(options)
        return programs.create_program_from_spirv(queue, code)

    place.dpctl.program = types.SimpleNamespace(create_program_from_spirv=create, SyclProgramCompilationError=OSError)

    assert next(device.id for device in dpl.devices() if device.backend != "cuda") == "level_zero:gpu:0"
    assert dpl.inclusive_scan(dpl.device_policy("level_zero:gpu:0"), np.arange(5)).tolist() == [0, 1, 3, 6, 10]
    assert given == ["-ze-fp32-correctly-rounded-divide-sqrt"]


def test_without_the_spirv_compiler_it_is_not_listed_and_says_why(posing_as, monkeypatch):
    place = posing_as("level_zero")
    monkeypatch.setattr(spirv, "find_library", lambda name: None)

    assert place.device not in dpl.devices()
    with pytest.raises(dpl.DeviceError, match=r"takes only SPIR-V.*pydpl\[sycl\]"):
        dpl.reduce(dpl.device_policy(place.device), np.arange(5))


def test_another_sycl_back_end_is_refused(posing_as):
    place = posing_as("hip")

    assert place.device not in dpl.devices()
    with pytest.raises(dpl.DeviceError, match="hip back end"):
        dpl.device_policy(place.device)
