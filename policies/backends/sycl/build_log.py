"""Why a driver refused a kernel. dpctl drops the log, so the build is repeated through OpenCL itself."""

import contextlib
import ctypes
from collections.abc import Iterator
from ctypes import byref, c_char_p, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

_ALL_DEVICE_TYPES, _DEVICE_NAME, _BUILD_LOG = 0xFFFFFFFF, 0x102B, 0x1183


def build_log(device_name: str, code: str | bytes, options: str) -> str:
    """Return the log for OpenCL C or SPIR-V, or "". A GPU's OpenCL and Level Zero drivers share a compiler."""
    try:
        opencl = ctypes.CDLL("libOpenCL.so.1")
    except OSError:
        return ""
    named = (each for each in _devices(opencl) if _text(opencl.clGetDeviceInfo, each, _DEVICE_NAME) == device_name)
    if (device := next(named, None)) is None:
        return ""
    with contextlib.ExitStack() as cleanup:

        def create(kind: str, function: Any, *arguments: Any) -> c_void_p:
            function.restype = c_void_p
            handle = c_void_p(function(*arguments, None))
            cleanup.callback(getattr(opencl, f"clRelease{kind}"), handle)
            return handle

        context = create("Context", opencl.clCreateContext, None, 1, byref(device), None, None)
        if isinstance(code, str):
            lines = byref(c_char_p(code.encode()))
            program = create("Program", opencl.clCreateProgramWithSource, context, 1, lines, None)
        else:
            program = create("Program", opencl.clCreateProgramWithIL, context, code, c_size_t(len(code)))
        opencl.clBuildProgram(program, 1, byref(device), options.encode(), None, None)
        return _text(opencl.clGetProgramBuildInfo, program, device, _BUILD_LOG)


def _devices(opencl: Any) -> Iterator[c_void_p]:
    for platform in _handles(opencl.clGetPlatformIDs):
        yield from _handles(opencl.clGetDeviceIDs, platform, c_uint64(_ALL_DEVICE_TYPES))


def _handles(query: Any, *arguments: Any) -> list[c_void_p]:
    count = c_uint()
    query(*arguments, 0, None, byref(count))
    found = (c_void_p * count.value)()
    query(*arguments, count, found, None)
    return list(map(c_void_p, found))


def _text(query: Any, *arguments: Any) -> str:
    size = c_size_t()
    query(*arguments, size, None, byref(size))
    found = ctypes.create_string_buffer(size.value + 1)
    query(*arguments, size, found, None)
    return found.value.decode(errors="replace").strip()
