"""Turns OpenCL C into a kernel that dpctl can submit: directly, or through SPIR-V."""

import hashlib
from typing import Any

from ...support.errors import CompileError, DeviceError
from . import spirv
from .build_log import build_log
from .place import SyclPlace

KERNEL_NAME = "run"
# Without it a GPU's float32 division and square root may be a few bits off NumPy's.
_EXACT_DIVISION = {
    "opencl": "-cl-fp32-correctly-rounded-divide-sqrt",
    "level_zero": "-ze-fp32-correctly-rounded-divide-sqrt",
}


def build_kernel(place: SyclPlace, text: str) -> Any:
    if not place.traits.needs_spirv:
        return load_kernel(place, text)
    if place.device._native.is_cpu:  # As when it stands in for a GPU.
        text = "#define SPIRV_ON_CPU\n" + text
    return load_kernel(place, spirv.from_source(text, place.has_float64))


def load_kernel(place: SyclPlace, code: str | bytes, name: str = KERNEL_NAME) -> Any:
    """`code` is OpenCL C, or SPIR-V. dpctl never frees what a driver has built, so nothing is built twice."""
    key = hashlib.sha256(code.encode() if isinstance(code, str) else code).digest(), name
    if key not in place.built:
        place.built[key] = _built(place, code, name)
    return place.built[key]


def _built(place: SyclPlace, code: str | bytes, name: str) -> Any:
    programs, form = place.dpctl.program, "source" if isinstance(code, str) else "spirv"
    # The first name is dpctl's coming one, beside which the second is deprecated.
    create = getattr(programs, f"create_kernel_bundle_from_{form}", None) or getattr(
        programs, f"create_program_from_{form}"
    )
    refusal = getattr(programs, "SyclKernelBundleCompilationError", None) or programs.SyclProgramCompilationError
    try:
        bundle = create(place.handle, code, _EXACT_DIVISION[place.device._native.backend.name])
    except refusal:
        log = build_log(place.device.name, code, _EXACT_DIVISION["opencl"])
        reason = f"The compiler says:\n{log}" if log else "Its driver gave no log. DPCTL_VERBOSITY=error may show more."
        raise CompileError(f"{place} could not build the kernel. {reason}") from None
    # dpctl would hand out a missing kernel, and crash on its launch.
    if not bundle.has_sycl_kernel(name):
        raise DeviceError(f"{place} built a program without its kernel.")
    return bundle.get_sycl_kernel(name)
