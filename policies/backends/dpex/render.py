"""Typed IR to the dialect of LLVM IR that translates to SPIR-V."""

from ...compiler import render_llvm
from ...compiler.ir import Routine, size_of


class SpirModule(render_llvm.Module):
    star = " addrspace(1)*"
    """Every address is of global memory."""

    def _alignment(self, machine: str, is_aligned: bool) -> int:
        return size_of(machine) if is_aligned else 1

    def _math_name(self, name: str, machine: str, arity: int) -> str:
        """OpenCL's function of that name, mangled as C++ does it."""
        return f"_Z{len(name)}{name}{('f' if machine == 'float32' else 'd') * arity}"

    def _inlining(self, routine: Routine) -> str:
        # However large: on a routine with many results that is left as a call, Intel's compiler exhausts the memory.
        return "alwaysinline"
