"""What a SYCL device can do, as far as its kernels depend on it."""

from typing import Any, NamedTuple

BACKENDS = ("level_zero", "opencl")
"""The SYCL back ends that can be given a kernel, best first."""


class Traits(NamedTuple):
    needs_spirv: bool
    """Whether its driver has no compiler for OpenCL C."""
    has_float64: bool
    most_lanes: int
    """The work-items in a group."""
    local_bytes: int


def traits_of(native: Any) -> Traits:
    needs_spirv = native.backend.name == "level_zero"
    return Traits(needs_spirv, native.has_aspect_fp64, native.max_work_group_size, native.local_mem_size)
