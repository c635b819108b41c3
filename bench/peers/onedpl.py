"""oneDPL on TBB, both from PyPI, on NumPy arrays."""

import ctypes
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
        """Return a clock of one of the functions in onedpl.cpp."""
        function = getattr(self._library, f"{name}_{x.dtype}")
        return Wall(lambda: function(x.ctypes, out.ctypes, ctypes.c_int64(x.size)))
