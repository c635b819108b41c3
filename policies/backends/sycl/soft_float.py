"""Kernels for a device without float64.

Work on float32 data still meets float64: Python's floats are that wide, and so is the carry of a sum. There are few
such operations, so they are done exactly, in integers (kernels/soft_float.cl), and no result differs by a bit.
Arrays of float64 would be slow that way, and are refused.
"""

import ctypes
import struct
from collections.abc import Iterator, Sequence

from ...compiler.ir import Constant, Instruction, Operand, Routine, Variable, callees_first
from ...compiler.types import Composite, Instance, Memory, Stream, Type, scalar_type
from ...execution.jobs import Copy, JobInfo
from ...operands.nodes import Scratch
from ...support.errors import CompileError

_WIDE, _BITS = "float64", "uint64"
_ARITHMETIC = ("add", "sub", "mul", "div", "neg", "eq", "ne", "lt", "le")
_FUNCTIONS = ("fabs", "copysign", "sqrt", "rint", "floor", "ceil", "trunc")


def refuse_wide_arrays(info: JobInfo, kind: Instance, device: str) -> None:
    """Raise if a job, of the specialised type `kind`, does more than copy an operand's float64."""
    if kind.cls is Copy and all(type(each) is Stream and each.dtype == kind.items[0].dtype for each in kind.items):  # type: ignore[attr-defined]
        return
    for array in _operands(kind):
        element = scalar_type(array.dtype)
        if _WIDE in element.parts and not (info.reads | info.writes).isdisjoint(array.slots):
            role = "an input" if info.writes.isdisjoint(array.slots) else "the result"
            raise CompileError(
                f"{device} has no float64, but {role} is {element}. Convert it to "
                f"{'complex64' if element.kind == 'c' else 'float32'}, or use a policy on another device."
            )


def _operands(root: Type) -> Iterator[Memory]:
    """Yield the arrays, except pydpl's own and the captured lists, which hold Python's numbers."""
    if isinstance(root, Memory) and not getattr(root, "weak", False):
        yield root
    elif isinstance(root, Composite) and getattr(root, "cls", None) is not Scratch:
        for item in root.items:
            yield from _operands(item)


def held_as(parts: Sequence[str]) -> list[str]:
    return [_BITS if part == _WIDE else part for part in parts]


def emulate(roots: Sequence[Routine]) -> bool:
    """Rewrite routines to hold each float64 as its bits. Return whether they now call into soft_float.cl."""
    computes = False
    for routine in callees_first(roots):
        routine.parameters = list(map(_variable, routine.parameters))
        routine.result = routine.result._replace(parts=tuple(map(_operand, routine.result.parts)))
        for block in routine.blocks:
            for at, instruction in enumerate(map(_folded, block)):
                function = _function_for(instruction)
                if function is not None:
                    instruction, computes = instruction._replace(operation="math", detail=f"soft_{function}"), True
                results, operands = map(_variable, instruction.results), map(_operand, instruction.operands)
                block[at] = instruction._replace(results=tuple(results), operands=tuple(operands))
    return computes


def _variable(variable: Variable) -> Variable:
    return variable._replace(machine=variable.machine.replace(_WIDE, _BITS))


def _operand(operand: Operand) -> Operand:
    if isinstance(operand, Variable):
        return _variable(operand)
    return Constant(_BITS, int.from_bytes(struct.pack(">d", operand.number))) if operand.machine == _WIDE else operand


def _folded(instruction: Instruction) -> Instruction:
    """Work out the likes of `math.log(2)` here."""
    numbers = [each.number for each in instruction.operands if isinstance(each, Constant) and each.machine == _WIDE]
    if instruction.operation != "math" or len(numbers) < len(instruction.operands):
        return instruction
    function = ctypes.CFUNCTYPE(*[ctypes.c_double] * (1 + len(numbers)))((instruction.detail, ctypes.CDLL("libm.so.6")))
    return Instruction("copy", instruction.results, (Constant(_WIDE, function(*numbers)),))


def _function_for(instruction: Instruction) -> str | None:
    """Return None if the instruction is as good for bits as for a float64."""
    operation, results, operands, detail = instruction
    if operation == "cast":
        source, target = operands[0].machine, results[0].machine
        if source == _WIDE:
            return "to_float" if target == "float32" else "to_integer"
        if target == _WIDE:
            return "from_float" if source == "float32" else "from_signed" if source[0] == "i" else "from_unsigned"
    if not operands or operands[0].machine != _WIDE:
        return None
    if operation == "math" and detail not in _FUNCTIONS:
        raise CompileError(
            f"The device has no float64, but a function needs `{detail}` of a float64, a Python float or an integer. "
            "Convert the argument with np.float32, or work the value out before the call."
        )
    return detail if operation == "math" else operation if operation in _ARITHMETIC else None
