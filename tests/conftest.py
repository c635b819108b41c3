"""Policies as fixtures. A missing CUDA GPU skips a test; a missing SYCL device fails it."""

import collections
import dataclasses
import functools
import gc
import itertools
import subprocess
import sys
import textwrap

import cuda_cards
import pytest
from effort import FIRST_SEED, only_under_stress

import pydpl as dpl
from pydpl.policies.support import caches

HOST_POLICIES = {"seq": dpl.seq, "unseq": dpl.unseq, "par": dpl.par.with_threads(3), "par_unseq": dpl.par_unseq}


def pytest_addoption(parser):
    parser.addoption("--sycl-as-gpu", action="store_true", help="hold the SYCL policy under test to a GPU's ways")
    parser.addoption("--cuda-as", choices=cuda_cards.GPUS, help="hold the CUDA GPU to an older one's code and limits")
    parser.addoption("--one-in", type=int, default=1, help="run only one in so many tests, unless under stress")


def pytest_configure(config):
    config.addinivalue_line("markers", "one_in(n): slow to compile, so only `make stress` runs all of its cases")
    # The tests use thousands of kernels, and SYCL is slow to load one again.
    caches.MOST_KERNELS = sys.maxsize
    # The compiler makes many small objects, and each full collection has to walk those of all the kernels so far.
    gc.set_threshold(50_000, 20, 50)
    if gpu := config.getoption("--cuda-as"):
        cuda_cards.impose(gpu)


def pytest_collection_modifyitems(config, items):
    """Share out the cases of a `one_in` test, so that each target takes other ones. A GPU takes them all."""
    cases = collections.defaultdict(lambda: collections.defaultdict(list))
    for item in items:
        if (mark := item.get_closest_marker("one_in")) and "cuda" not in item.name:
            given = item.callspec.params
            cases[item.function, *mark.args][given.get("backend", given.get("gpu"))].append(item)
    for (_, n), by_target in cases.items():
        for first, own in enumerate(by_target.values(), FIRST_SEED):
            for number, item in enumerate(own, first):
                if number % n:
                    item.add_marker(only_under_stress)
    if (n := config.getoption("--one-in")) > 1:
        _take_a_cross_section(items, n)


def _take_a_cross_section(items, n):
    """Leave most of each target's cases in each file to `make stress`. A back end's own tests all stay."""
    turns = collections.defaultdict(lambda: itertools.count(FIRST_SEED))
    for item in items:
        given = getattr(getattr(item, "callspec", None), "params", {})
        target = next(
            (given[name] for name in ("policy", "backend", "device", "implementation") if name in given), None
        )
        is_sampled = item.path.parent.name not in ("dpex", "docs") and not item.get_closest_marker("one_in")
        if is_sampled and next(turns[item.path, str(target)]) % n:
            item.add_marker(only_under_stress)


@functools.cache
def _posing_as_gpu(has_float64):
    """The CPU device, in a context of its own, taken for a Level Zero GPU with the least that Intel's offer."""
    from pydpl.policies.backends.sycl import runtime
    from pydpl.policies.backends.sycl.place import SyclPlace
    from pydpl.policies.backends.sycl.traits import Traits

    dpctl, cpu = runtime.api(), _device_policy("sycl").device
    context, gpu = dpctl.SyclContext([cpu._native]), dataclasses.replace(cpu, kind="gpu")
    traits = Traits(needs_spirv=True, has_float64=has_float64, most_lanes=256, local_bytes=32 << 10)
    runtime._places[context, cpu._native] = SyclPlace(dpctl, gpu, cpu.id, context, traits)
    return dpl.device_policy(dpctl.SyclQueue(context, cpu._native, property=["in_order", "enable_profiling"]))


@functools.cache
def _device_policy(backend, compiler=None):
    return dpl.device_policy({"sycl": "opencl:cpu", "cuda": "cuda:0"}[backend], compiler=compiler)


@pytest.fixture
def named_policy(request):
    """A function from "seq", "unseq", "par", "par_unseq", "sycl" or "cuda" to that policy."""

    def find(name):
        if name in HOST_POLICIES:
            return HOST_POLICIES[name]
        if name in request.config.getoption("--without"):
            pytest.skip(f"--without {name}")
        if name == "cuda" and not any(device.backend == "cuda" for device in dpl.devices()):
            pytest.skip("no CUDA GPU")
        if name == "sycl" and request.config.getoption("--sycl-as-gpu"):
            return _posing_as_gpu(True)
        return _device_policy(name, request.config.getoption("--sycl-compiler") if name == "sycl" else None)

    return find


@pytest.fixture(params=[*HOST_POLICIES, "sycl", "cuda"])
def policy(request, named_policy):
    """Every policy."""
    return named_policy(request.param)


@pytest.fixture(params=["par", "sycl", "cuda"])
def backend(request, named_policy):
    """One policy of each back end, for what does not depend on how the host schedules its work."""
    return named_policy(request.param)


@pytest.fixture(params=["sycl", "cuda"])
def device(request, named_policy):
    """Each policy whose memory is not the host's."""
    return named_policy(request.param)


@pytest.fixture
def sycl(named_policy):
    return named_policy("sycl")


@pytest.fixture
def sycl_gpu(sycl):
    """The SYCL CPU device with a GPU's kernels, limits and SPIR-V."""
    return _posing_as_gpu(True)


@pytest.fixture
def sycl_gpu32(sycl):
    """As `sycl_gpu`, and without float64."""
    return _posing_as_gpu(False)


@pytest.fixture(params=["cuda"])
def cuda(request, named_policy):
    """Parametrised so that `-k cuda` selects every test that needs a GPU."""
    return named_policy(request.param)


@functools.cache
def _policy_in_new_cuda_context():
    from cuda.bindings import driver

    device = driver.cuDeviceGet(0)[1]
    # CUDA 13 added a first parameter.
    status, _ = driver.cuCtxCreate(*[None] * (driver.CUDA_VERSION >= 13000), 0, device)
    assert not status
    status, stream = driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
    assert not status
    driver.cuCtxPopCurrent()
    return dpl.device_policy(stream)


@pytest.fixture
def other_context(cuda):
    """A policy in a second context on the GPU."""
    return _policy_in_new_cuda_context()


@functools.cache
def _sycl_places():
    import dpctl

    root = dpctl.SyclDevice("opencl:cpu")
    found = {
        name: dpl.device_policy(dpctl.SyclQueue(dpctl.SyclContext([root]), root, property="in_order")) for name in "BCD"
    }
    if root.max_compute_units > 1:
        parts = root.create_sub_devices(partition=(1, 1))
        shared = dpctl.SyclContext(parts)
        found["part"] = dpl.device_policy(parts[0])
        found |= {f"sibling{i}": dpl.device_policy(dpctl.SyclQueue(shared, part)) for i, part in enumerate(parts)}
    return {"A": _device_policy("sycl", None), **found}


@pytest.fixture
def named_place(request, named_policy):
    """A function from a name to a policy in that place.

    "A" to "D" are SYCL contexts on one device. "part" is a sub-device, and "sibling0" and "sibling1" are two
    that share a context. "cuda" and "cuda2" are contexts on one GPU.
    """

    def find(name):
        if name in ("host", "cuda"):
            return named_policy("par" if name == "host" else name)
        named_policy("cuda" if name == "cuda2" else "sycl")
        if name == "cuda2":
            return _policy_in_new_cuda_context()
        return _sycl_places().get(name) or pytest.skip("one core cannot be divided")

    return find


@pytest.fixture
def run_script():
    """A function that runs source in a new interpreter, with `np` and `dpl` imported, and expects it to succeed."""

    def run(source, *arguments, **options):
        program = "import sys, numpy as np, pydpl as dpl\n" + textwrap.dedent(source)
        options = options or {"capture_output": True}
        done = subprocess.run([sys.executable, "-c", program, *arguments], text=True, timeout=120, **options)
        assert done.returncode == 0, done.stderr
        return done

    return run
