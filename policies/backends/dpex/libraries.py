"""Lets the old wheels that numba-dpex needs be imported with no LD_LIBRARY_PATH, and run on newer processors.

They were built for conda, and do not say where pip puts Intel's libraries. The loader looks for none that the
process already has, so each is loaded by its path just before the package that needs it.
"""

import ctypes
import os
import sys
from typing import Any

from ..sycl.bootstrap import find_library

_OLD_RUNTIME = "libsycl.so.7"
# The rest of MKL uses these without naming them, so their symbols must be global.
_MKL_BASE = ("libmkl_core.so.2", "libmkl_tbb_thread.so.2", "libmkl_intel_ilp64.so.2")
_MKL = (*_MKL_BASE, *(f"libmkl_sycl_{part}.so.4" for part in ("blas", "lapack", "dft", "rng", "stats", "vm")))
# In order: each may need those before it. Without libOpenCL dpctl imports, but finds no device.
_RUNTIME = ("libintlc.so.5", "libimf.so", "libsvml.so", "libirng.so", "libOpenCL.so.1", _OLD_RUNTIME)
_NEEDS = {"dpctl": _RUNTIME, "dpnp": (*_RUNTIME, "libtbb.so.12", *_MKL)}
_ARCHITECTURES = {"avx512vl": "skx", "avx2": "core-avx2"}
"""The runtime's names for processors that have these flags, best first."""


class _Preloader:
    """A finder that finds nothing. It is on `sys.meta_path` to hear of an import before it happens."""

    def __init__(self, folder: str) -> None:
        self.folder = folder

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        for library in _NEEDS.get(name, ()):
            # MKL's parts refer to each other, and ctypes.CDLL would insist on binding them at once.
            mode = os.RTLD_LAZY | (os.RTLD_GLOBAL if library in _MKL_BASE else os.RTLD_LOCAL)
            # If one fails to load, the import that follows names it.
            ctypes.CDLL(None).dlopen(os.fsencode(os.path.join(self.folder, library)), mode)


def _name_the_architecture() -> None:
    """On a processor that it does not know, such as Zen 5, the old runtime's compiler aborts the process."""
    with open("/proc/cpuinfo") as description:
        flags = next((line for line in description if line.startswith("flags")), "").split()
    if found := next((name for flag, name in _ARCHITECTURES.items() if flag in flags), None):
        os.environ.setdefault("CL_CONFIG_CPU_TARGET_ARCH", found)


def prepare_old_runtime() -> None:
    """Arrange for `import dpctl`, `dpnp` and `numba_dpex` to work, if the old runtime is installed. Loads nothing."""
    if (runtime := find_library(_OLD_RUNTIME)) is not None:
        _name_the_architecture()
        sys.meta_path.insert(0, _Preloader(os.path.dirname(runtime)))
