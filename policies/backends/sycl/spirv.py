"""OpenCL C to SPIR-V, by the Clang library that comes with Intel's OpenCL runtime."""

import ctypes
import functools
import os
from typing import Any

from ...compiler.cache import cached
from ...support.errors import CompileError, DeviceError
from .bootstrap import find_library

_LIBRARY = "libcommon_clang.so"
_LANGUAGE, _VERSION = b"-cl-std=CL1.2 -cl-fp32-correctly-rounded-divide-sqrt", b"120"
_EXTENSIONS = "-cl-ext=-all,+cl_khr_int64_base_atomics,+cl_khr_int64_extended_atomics"
# Left to itself it uses SPIR-V extensions so new that its own runtime refuses them.
_OUTPUT = "-emit-spirv --spirv-ext=-all"
# The result is a C++ object. These are its methods' places in its virtual table.
_SIZE, _DATA, _LOG, _RELEASE = 0, 1, 4, 5


def is_available() -> bool:
    return find_library(_LIBRARY) is not None


def from_source(text: str, has_float64: bool) -> bytes:
    path = find_library(_LIBRARY)
    if path is None:
        raise DeviceError(
            f"A Level Zero device takes only SPIR-V, and the compiler for that, {_LIBRARY}, is missing. "
            'Install the extra, pip install "pydpl[sycl]", or use the same GPU as "opencl:gpu".'
        )
    options = f"{_EXTENSIONS}{',+cl_khr_fp64' * has_float64} {_OUTPUT}"
    return cached(("spirv", path, os.stat(path).st_mtime_ns, options, text), lambda: _compile(path, text, options))


@functools.cache
def _library(path: str) -> Any:
    return ctypes.CDLL(path)


def _compile(path: str, text: str, options: str) -> bytes:
    result = ctypes.c_void_p()
    no_headers, no_precompiled_header = (None, 0, None), (None, ctypes.c_size_t(0))
    status = _library(path).Compile(
        text.encode(), *no_headers, *no_precompiled_header, _LANGUAGE, options.encode(), _VERSION, ctypes.byref(result)
    )
    if not result:
        raise DeviceError(f"{path} failed with status {status}, and gave no log.")
    methods = ctypes.cast(result, ctypes.POINTER(ctypes.POINTER(ctypes.c_void_p)))[0]

    def call(method: int, returns: Any) -> Any:
        return ctypes.CFUNCTYPE(returns, ctypes.c_void_p)(methods[method])(result)

    try:
        if status:
            log = (call(_LOG, ctypes.c_char_p) or b"").decode(errors="replace").strip()
            raise CompileError(f"The kernel could not be compiled to SPIR-V. The compiler says:\n{log}")
        return ctypes.string_at(call(_DATA, ctypes.c_void_p), call(_SIZE, ctypes.c_size_t))
    finally:
        call(_RELEASE, None)
