"""oneDPL on TBB, both from PyPI, on NumPy arrays."""

import ctypes
import functools
import sys
from pathlib import Path

from ..clocks import Wall
from .build import UnavailableError, shared_library


class OneDpl:
    def __init__(self, folder):
        headers, libraries = Path(sys.prefix, "include"), Path(sys.prefix, "lib")
        if not all((headers / "oneapi" / each).is_dir() for each in ("dpl", "tbb")):
            raise UnavailableError("oneDPL is missing. Install it: pip install onedpl-devel tbb-devel")
        # Without -fopenmp-simd the compiler ignores the pragmas that make par_unseq use SIMD.
        options = ["-march=native", "-fopenmp-simd", "-fPIC", "-DNDEBUG", "-DONEDPL_USE_TBB_BACKEND=1", f"-I{headers}"]
        options += [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-ltbb"]
        self._library = shared_library("g++", "onedpl.cpp", options, folder)

    def clock(self, name, x, out):
        """Return a clock of one of the functions in onedpl.cpp. Its result is the number of elements written.

        A sort is timed on a fresh copy of `x` in `out`.
        """
        function = getattr(self._library, f"{name}_{x.dtype}")
        function.restype = ctypes.c_int64
        work = functools.partial(function, x.ctypes, out.ctypes, ctypes.c_int64(x.size))
        return OnFreshCopy(work, x, out) if name.endswith("sort") else Wall(work)


class OnFreshCopy(Wall):
    """For work that changes `data` in place. `original` is copied there first, outside the timing."""

    def __init__(self, work, original, data):
        super().__init__(work)
        self.original, self.data = original, data

    def measure(self):
        self.data[...] = self.original
        return super().measure()
