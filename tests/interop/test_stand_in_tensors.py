"""Tensors that the test machines cannot make, through a stand-in for PyTorch."""

import sys
import types

import numpy as np
import pytest

import pydpl as dpl


class Tensor:
    """Contiguous int64s on an Intel GPU. PyTorch's number for it is no position in dpctl's list."""

    __module__ = "torch"
    layout, device = "strided", types.SimpleNamespace(type="xpu", index=7)
    requires_grad = is_nested = is_cuda = is_cpu = False
    _version = 0

    def __init__(self, memory, size, dtype="torch.int64"):
        self.memory, self.shape, self.dtype = memory, (size,), dtype

    def data_ptr(self):
        return self.memory._pointer if self.shape[0] else 0

    def stride(self):
        return (1,)

    def is_conj(self):
        return False

    is_neg = is_conj

    def new_empty(self, size):
        return Tensor(self.memory, size)

    def __dlpack__(self, stream=None, max_version=None):
        raise TypeError("stream must be ``int`` or ``none``")


@pytest.fixture
def queued(monkeypatch):
    """The work that is on PyTorch's current stream."""
    work = []
    stream = types.SimpleNamespace(synchronize=lambda: work and work.pop()())
    xpu = types.SimpleNamespace(current_stream=lambda device: stream)
    monkeypatch.setitem(sys.modules, "torch", types.SimpleNamespace(strided="strided", xpu=xpu, Tensor=Tensor))
    return work


def test_a_tensor_on_an_intel_gpu_is_used_in_place_after_its_streams_work(sycl, queued):
    import dpctl.memory

    memory = dpctl.memory.MemoryUSMDevice(8 * 5, queue=dpctl.SyclQueue(sycl.queue.sycl_device))
    memory.memset(0)
    queued.append(lambda: memory.copy_from_host(np.arange(5).view(np.uint8)))
    policy = dpl.device_policy(sycl.device).strict

    assert dpl.reduce(policy, Tensor(memory, 5)) == 10
    assert dpl.route(Tensor(memory, 0), policy) == "direct"


def test_a_tensor_that_no_sycl_device_owns_is_refused(sycl, queued):
    values = np.arange(5)
    with pytest.raises(TypeError, match="Copy it to the host"):
        dpl.reduce(sycl, Tensor(types.SimpleNamespace(_pointer=values.ctypes.data), 5))


@pytest.mark.parametrize("name", ["float8_e5m2", "rational"])
def test_a_dtype_that_is_not_numpys_own_is_refused_by_name(queued, monkeypatch, name):
    """NumPy's example of another package's dtype stands for those that importing JAX registers."""
    core = "_core" if np.__version__ >= "2" else "core"
    monkeypatch.setitem(np.sctypeDict, "rational", pytest.importorskip(f"numpy.{core}._rational_tests").rational)

    with pytest.raises(TypeError, match=f"torch.{name}"):
        dpl.reduce(dpl.par, Tensor(None, 0, f"torch.{name}"))
