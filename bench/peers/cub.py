"""CUB, on CuPy arrays."""

import ctypes

import pytest

from ..clocks import SelfTimed
from .build import shared_library


def build(architecture, folder):
    return shared_library("nvcc", "cub.cu", [f"-arch=sm_{architecture}", "-Xcompiler=-fPIC"], folder)


class Cub:
    def __init__(self, folder):
        cupy = pytest.importorskip("cupy")
        self._library = build(cupy.cuda.Device().compute_capability, folder)
        self._count = cupy.zeros(1, "int32")

    @property
    def count(self):
        """The length of the latest result that has one of its own."""
        return int(self._count[0])

    def clock(self, name, x, out, keys=None, firsts=None):
        """Return a clock of the device time of one of the functions in cub.cu."""
        function = getattr(self._library, f"{name}_{x.dtype}")

        def run():
            milliseconds = ctypes.c_float()
            arrays = (x, out, keys, firsts, self._count)
            pointers = (ctypes.c_void_p(0 if each is None else each.data.ptr) for each in arrays)
            if status := function(*pointers, ctypes.c_int(x.size), ctypes.byref(milliseconds)):
                raise RuntimeError(f"CUB's {name} failed with CUDA status {status}.")
            return milliseconds.value / 1e3

        return SelfTimed(run)
