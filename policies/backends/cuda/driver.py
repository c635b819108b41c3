"""The CUDA driver and NVRTC, started on first use, with their status codes turned into exceptions."""

import ctypes
import functools
from typing import Any

from ...memory.device_place import forked_error
from ...support import forks
from ...support.errors import CompileError, DeviceError

_INSTALL = 'Install the extra: pip install "pydpl[cuda]" (in a checkout, pip install ".[cuda]").'
_OUT_OF_MEMORY = 2
_FIRST_DRIVERS = {13: 580}
"""By the major version of CUDA."""
_started_in: list[int] = []


@functools.cache
def _bindings() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise DeviceError(f"The CUDA back end needs cuda-bindings. {_INSTALL}") from error
    try:
        (status,) = driver.cuInit(0)
    except Exception as error:
        raise DeviceError("No NVIDIA driver was found. CUDA needs an NVIDIA GPU and its driver.") from error
    if status:
        raise DeviceError(
            f"The NVIDIA driver did not start ({status.name}). Check `nvidia-smi` and CUDA_VISIBLE_DEVICES."
        )
    _started_in.append(forks.count)
    return driver


def api() -> Any:
    if _started_in and _started_in[0] != forks.count:
        raise forked_error("CUDA")
    return _bindings()


@functools.cache
def library(holds_interpreter: bool = False) -> Any:
    """The driver itself, for the few calls that every launch makes. They cost a third of what they do through `api`."""
    return (ctypes.PyDLL if holds_interpreter else ctypes.CDLL)("libcuda.so.1")


def require(status: int, doing: str) -> None:
    if not status:
        return
    code = _bindings().CUresult(status)
    meaning = _bindings().cuGetErrorString(code)[1]
    message = f"CUDA failed while {doing}: {(meaning or b'unknown error').decode()} ({code.name})."
    raise MemoryError(message) if status == _OUT_OF_MEMORY else DeviceError(message)


def check(outcome: tuple[Any, ...], doing: str) -> Any:
    """Return the last value of a driver call's outcome, or raise for its status."""
    if outcome[0]:
        require(int(outcome[0]), doing)
    return outcome[-1]


@functools.cache
def _nvrtc() -> tuple[Any, tuple[int, ...]]:
    try:
        from cuda.bindings import nvrtc

        return nvrtc, tuple(nvrtc.nvrtcVersion()[1:])
    except Exception as error:
        raise DeviceError(f"The CUDA back end needs NVRTC, NVIDIA's run-time compiler. {_INSTALL}") from error


def compiler_version() -> tuple[int, ...]:
    return _nvrtc()[1]


def attribute_of(ordinal: int, name: str) -> int:
    attribute = getattr(api().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(check(api().cuDeviceGetAttribute(attribute, ordinal), "describing a device"))


def architecture_of(ordinal: int) -> int:
    return 10 * attribute_of(ordinal, "COMPUTE_CAPABILITY_MAJOR") + attribute_of(ordinal, "COMPUTE_CAPABILITY_MINOR")


def why_unusable(ordinal: int) -> str | None:
    """Return why a GPU cannot run what NVRTC compiles, and the cure, or None if it can. Without NVRTC it raises."""
    nvrtc, (major, *_) = _nvrtc()
    architecture, oldest = architecture_of(ordinal), min(nvrtc.nvrtcGetSupportedArchs()[1])
    if architecture < oldest:
        return (
            f"It is sm_{architecture}, and CUDA {major} compiles only for sm_{oldest} and later. "
            "Use a newer GPU, or a host policy."
        )
    version = check(api().cuDriverGetVersion(), "asking for the driver's version")
    if version // 1000 < major:
        release = f"release {_FIRST_DRIVERS[major]} or later" if major in _FIRST_DRIVERS else "a release that does"
        return (
            f"Its driver supports CUDA {version // 1000}.{version % 1000 // 10}, but not CUDA {major}. "
            f"Update the NVIDIA driver to {release}."
        )
    return None


def compile_source(text: str, architecture: int) -> bytes:
    """Return machine code for an architecture or, for a GPU newer than NVRTC, PTX for the driver to finish."""
    nvrtc = _nvrtc()[0]
    known = [each for each in nvrtc.nvrtcGetSupportedArchs()[1] if each <= architecture]
    if not known:
        raise DeviceError(f"This GPU is sm_{architecture}, which is too old for NVRTC {compiler_version()}.")
    form = "CUBIN" if architecture in known else "PTX"
    target = f"sm_{architecture}" if form == "CUBIN" else f"compute_{max(known)}"
    # Without fused multiply-adds, arithmetic rounds as NumPy's does.
    options = [f"-arch={target}".encode(), b"-std=c++17", b"--fmad=false", b"-default-device", b"-w"]
    program = nvrtc.nvrtcCreateProgram(text.encode(), b"kernel.cu", 0, [], [])[1]
    try:
        if nvrtc.nvrtcCompileProgram(program, len(options), options)[0]:
            log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
            nvrtc.nvrtcGetProgramLog(program, log)
            raise CompileError(f"NVRTC could not compile the kernel:\n{log.decode(errors='replace').rstrip(chr(0))}")
        code = bytearray(getattr(nvrtc, f"nvrtcGet{form}Size")(program)[1])
        getattr(nvrtc, f"nvrtcGet{form}")(program, code)
        return bytes(code)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
