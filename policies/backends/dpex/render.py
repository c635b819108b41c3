"""Typed IR to the dialect of LLVM IR that translates to SPIR-V.

A routine returns its status, and writes its results through pointers: Intel's CPU compiler crashes on a struct that
is carried round a loop, which is what the optimiser makes of the host's convention.
"""

from collections.abc import Sequence

from ...compiler import render_llvm
from ...compiler.ir import Operand, Routine, Variable, size_of


class SpirModule(render_llvm.Module):
    star = " addrspace(1)*"
    """Every address is of global memory."""

    def _alignment(self, machine: str, is_aligned: bool) -> int:
        return size_of(machine) if is_aligned else 1

    def _math_name(self, name: str, machine: str, arity: int) -> str:
        """OpenCL's function of that name, mangled as C++ does it."""
        return f"_Z{len(name)}{name}{('f' if machine == 'float32' else 'd') * arity}"

    def _returns(self, routine: Routine) -> str:
        return "i32"

    def _open(self, routine: Routine, parameters: list[str]) -> None:
        outputs = [f"{self._type(each.machine)}* %out{at}" for at, each in enumerate(routine.returned)]
        head = f"i32 {self.names[routine]}({', '.join(parameters + outputs)})"
        # However large: on a routine with many results that is left as a call, Intel's compiler exhausts the memory.
        self.lines.append(f"define internal {head} alwaysinline #0 {{")
        results = (result for each in routine.instructions() if each.operation == "call" for result in each.results)
        self.lines += [f"  %{each.name}.slot = alloca {self._type(each.machine)}" for each in results]

    def _return(self, status: str, results: Sequence[Operand] = ()) -> None:
        for at, result in enumerate(results):
            value = self._typed(result)
            self.lines.append(f"  store {value}, {self._type(result.machine)}* %out{at}")
        self.lines.append(f"  ret i32 {status}")

    def _call(self, callee: Routine, results: Sequence[Variable], arguments: list[str]) -> str:
        slots = [f"{self._type(each.machine)}* %{each.name}.slot" for each in results]
        status = self._let(f"call i32 {self.names[callee]}({', '.join(arguments + slots)})")
        for result, slot in zip(results, slots, strict=True):
            self.lines.append(f"  %{result.name} = load {self._type(result.machine)}, {slot}")
        return status
