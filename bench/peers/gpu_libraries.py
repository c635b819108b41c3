"""CuPy, PyTorch and JAX under the same names: `put` and `get` move an array, and the rest compute."""

import os
from types import SimpleNamespace

import numpy as np


def _cupy():
    import cupy

    def top_k(x, k):
        indices = cupy.argpartition(x, len(x) - k)[-k:]
        indices = indices[cupy.argsort(-x[indices])]
        return x[indices], indices

    return SimpleNamespace(put=cupy.asarray, get=cupy.asnumpy, sort=cupy.sort, argsort=cupy.argsort, top_k=top_k)


def _torch():
    import torch

    if not torch.cuda.is_available():
        return None
    return SimpleNamespace(
        put=lambda x: torch.as_tensor(x, device="cuda"),
        get=lambda x: x.cpu().numpy(),
        sort=lambda x: torch.sort(x).values,
        argsort=lambda x: torch.argsort(x, stable=True),
        top_k=torch.topk,
    )


def _jax():
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    if jax.default_backend() != "gpu":
        return None

    def compiled(function, **options):
        """JAX may return before it has launched anything, so waiting for the device is not enough."""
        jitted = jax.jit(function, **options)
        return lambda *arguments: jax.block_until_ready(jitted(*arguments))

    return SimpleNamespace(
        put=lambda x: jax.device_put(x).block_until_ready(),
        get=np.asarray,
        sort=compiled(lambda x: jax.numpy.sort(x)),
        argsort=compiled(lambda x: jax.numpy.argsort(x)),
        top_k=compiled(lambda x, k: jax.lax.top_k(x, k), static_argnums=1),
    )


def installed():
    """Return, by name, those that can use the GPU."""
    found = {}
    for name, load in {"CuPy": _cupy, "PyTorch": _torch, "JAX": _jax}.items():
        try:
            library = load()
        except ImportError:
            continue
        if library is not None:
            found[name] = library
    return found
