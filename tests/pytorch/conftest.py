import importlib.util

import pytest

if importlib.util.find_spec("torch") is None:
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture(params=["par", "cuda"])
def backend(request, named_policy):
    """The back ends whose devices PyTorch has tensors on."""
    return named_policy(request.param)


@pytest.fixture
def random(backend):
    """A function from a shape to a random tensor where `backend` runs, which requires gradients."""
    import torch

    torch.set_num_threads(1)  # Idle ones spin, which slows the tests that run beside these.
    generator = torch.Generator().manual_seed(0)
    device = "cuda" if backend.device.backend == "cuda" else "cpu"

    def make(*shape, dtype=torch.float64):
        return torch.randn(shape, dtype=dtype, generator=generator).to(device).requires_grad_()

    return make
