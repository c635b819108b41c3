"""The CUDA driver and NVRTC, started on first use, with their status codes turned into exceptions."""

import ctypes
import functools
import sys
from pathlib import Path
from typing import Any

from ...memory.device_place import forked_error
from ...support import forks
from ...support.errors import CompileError, DeviceError

MOST_ARGUMENT_BYTES = 32_764
"""Of one kernel, since CUDA 12.1."""
_INSTALL = (
    'Install the extra: pip install "pydpl[cuda]" (in a checkout, pip install ".[cuda]"). '
    "If the driver is older than release 580, or PyTorch or CuPy is built for CUDA 12, the extra is cuda12."
)
_USE_CUDA_12 = 'CUDA 12: pip install "pydpl[cuda12]" (in a checkout, pip install ".[cuda12]")'
_OUT_OF_MEMORY = 2
_FIRST_DRIVERS = {12: 525, 13: 580}
"""By the major version of CUDA."""
_OLDEST_ARCHITECTURE = 70
"""The kernels' tiles wait for each other, with instructions that older GPUs lack."""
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


def bindings_version() -> int:
    """Return the major version of CUDA that cuda-bindings is for."""
    from cuda.bindings import driver

    return int(driver.CUDA_VERSION) // 1000


def _load_nvrtc_12() -> None:
    """Unless one is loaded, the bindings take the newest NVRTC, and installing cuda12 does not remove CUDA 13's."""
    paths = (Path(folder, "nvidia/cuda_nvrtc/lib/libnvrtc.so.12") for folder in sys.path)
    if (path := next(filter(Path.exists, paths), None)) is not None:
        ctypes.CDLL(str(path))


@functools.cache
def _nvrtc() -> tuple[Any, tuple[int, ...]]:
    try:
        from cuda.bindings import nvrtc

        if bindings_version() == 12:
            _load_nvrtc_12()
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


def known_architectures() -> list[int]:
    """Return those for which NVRTC can build the kernels, oldest first."""
    return sorted(each for each in _nvrtc()[0].nvrtcGetSupportedArchs()[1] if each >= _OLDEST_ARCHITECTURE)


def why_unusable(ordinal: int) -> str | None:
    """Return why a GPU cannot run what NVRTC compiles, and the cure, or None if it can. Without NVRTC it raises."""
    major, oldest = max(compiler_version()[0], bindings_version()), known_architectures()[0]
    if (architecture := architecture_of(ordinal)) < _OLDEST_ARCHITECTURE:
        return (
            f"It is sm_{architecture}, and pydpl needs sm_{_OLDEST_ARCHITECTURE} or later. "
            "Use a newer GPU, or a host policy."
        )
    if architecture < oldest:
        return f"It is sm_{architecture}, and CUDA {major} compiles only for sm_{oldest} and later. Use {_USE_CUDA_12}."
    version = check(api().cuDriverGetVersion(), "asking for the driver's version")
    if version // 1000 < major:
        release = f"release {_FIRST_DRIVERS[major]} or later" if major in _FIRST_DRIVERS else "a release that does"
        return (
            f"Its driver supports CUDA {version // 1000}.{version % 1000 // 10}, but not CUDA {major}. "
            f"Update the NVIDIA driver to {release}{f', or use {_USE_CUDA_12}' * (version // 1000 == 12)}."
        )
    return None


def compile_source(text: str, architecture: int) -> bytes:
    """Return machine code for an architecture or, for a GPU newer than NVRTC, PTX for the driver to finish."""
    known = [each for each in known_architectures() if each <= architecture]
    if not known:
        raise DeviceError(f"This GPU is sm_{architecture}, which is too old for NVRTC {compiler_version()}.")
    return compile_for(text, f"sm_{architecture}" if architecture in known else f"compute_{known[-1]}")


def compile_for(text: str, target: str) -> bytes:
    """A target such as "sm_90" gives machine code, and one such as "compute_90" gives PTX."""
    nvrtc, form = _nvrtc()[0], "CUBIN" if target.startswith("sm_") else "PTX"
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
