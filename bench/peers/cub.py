"""CUB, on CuPy arrays."""

import ctypes

from ..clocks import SelfTimed
from .build import shared_library


class Cub:
    def __init__(self, folder):
        self._library = shared_library("nvcc", "cub.cu", ["-arch=native", "-Xcompiler=-fPIC"], folder)

    def clock(self, name, x, out):
        """Return a clock of the device time of one of the functions in cub.cu."""
        function = getattr(self._library, f"{name}_{x.dtype}")

        def run():
            milliseconds = ctypes.c_float()
            pointers = ctypes.c_void_p(x.data.ptr), ctypes.c_void_p(out.data.ptr)
            if status := function(*pointers, ctypes.c_int(x.size), ctypes.byref(milliseconds)):
                raise RuntimeError(f"CUB's {name} failed with CUDA status {status}.")
            return milliseconds.value / 1e3

        return SelfTimed(run)
