"""Gives a kernel the functions of `functions.py` in place of the C library's.

While a kernel is optimised, each function is only declared, with a list of its *variants*: forms that take vectors.
LLVM calls one of those when it vectorises a loop. Afterwards the variants that it chose are defined and inlined.
So a variant may branch on all its lanes at once, and a kernel that uses a function in many places compiles quickly.
"""

import collections
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from ....compiler import render_llvm
from ....compiler.ir import Constant, Instruction, Operand, Routine, size_of
from ....compiler.program import Program
from ....compiler.types import Scalar
from . import NAMES, functions

LIST = "variants"
"""The global that keeps the declarations until LLVM has chosen."""
_SIMPLE_EXPONENTS = (-1, 0, 0.5, 1, 2)
"""LLVM does these powers with a division, a square root or less."""
_WIDEST = 64
_PURE = "readnone nounwind willreturn speculatable"
_CALL = re.compile(r"call [^@\n]*@pydpl\.(\w+)\.(float\d\d)\.(\d+)\(")


class Variant(NamedTuple):
    name: str
    machine: str
    lanes: int

    @property
    def symbol(self) -> str:
        return f"pydpl.{self.name}.{self.machine}.{self.lanes}"

    @property
    def arity(self) -> int:
        return 2 if self.name == "pow" else 1

    @property
    def kind(self) -> str:
        lane = "float" if self.machine == "float32" else "double"
        return lane if self.lanes == 1 else f"<{self.lanes} x {lane}>"

    @property
    def parameters(self) -> str:
        return ", ".join([self.kind] * self.arity)


def called_in(text: str) -> collections.Counter[Variant]:
    return collections.Counter(Variant(name, machine, int(lanes)) for name, machine, lanes in _CALL.findall(text))


class KernelModule(render_llvm.Module):
    """A kernel in which the functions are declared, if the processor has what they need."""

    def __init__(self, entry: Routine, is_possible: bool) -> None:
        super().__init__(entry)
        self.is_possible = is_possible
        self.declared: dict[Variant, None] = {}

    def render(self, name: str, passed_directly: int, attributes: str = "") -> str:
        steps = (each for routine in self.names for each in routine.instructions())
        if self.is_possible and any(_is_replaced(each.operation, each.operands, each.detail) for each in steps):
            # LLVM otherwise leaves half of a 512-bit register unused, which suits only loops that wait for memory.
            attributes += ' "prefer-vector-width"="512"'
        return super().render(name, passed_directly, attributes)

    def export(self, entry: Routine, name: str, passed_directly: int) -> None:
        super().export(entry, name, passed_directly)
        self.lines += [f"declare {v.kind} @{v.symbol}({v.parameters}) {_PURE}" for v in self.declared]
        if addresses := [f"i8* bitcast ({v.kind} ({v.parameters})* @{v.symbol} to i8*)" for v in self.declared]:
            self.lines.append(f"@{LIST} = constant [{len(addresses)} x i8*] [{', '.join(addresses)}]")

    def _expression(self, operation: str, machine: str, operands: Sequence[Operand], detail: Any) -> str:
        if not (self.is_possible and _is_replaced(operation, operands, detail)):
            return super()._expression(operation, machine, operands, detail)
        scalar = Variant(detail, machine, 1)
        vectors = [scalar._replace(lanes=lanes) for lanes in (2, 4, 8, 16) if lanes * size_of(machine) <= _WIDEST]
        self.declared.update(dict.fromkeys([scalar, *vectors]))
        listed = ",".join(f"_ZGV_LLVM_N{v.lanes}{'v' * v.arity}_{scalar.symbol}({v.symbol})" for v in vectors)
        arguments = ", ".join(map(self._typed, operands))
        return f'call {scalar.kind} @{scalar.symbol}({arguments}) "vector-function-abi-variant"="{listed}"'


def _is_replaced(operation: str, operands: Sequence[Operand], detail: Any) -> bool:
    if operation != "math" or detail not in NAMES or all(isinstance(each, Constant) for each in operands):
        return False
    return not (isinstance(last := operands[-1], Constant) and last.number in _SIMPLE_EXPONENTS)


class VariantModule(render_llvm.Module):
    """The definition of a variant. Each variable of the function's routines becomes a vector."""

    def __init__(self, variant: Variant, has_avx512: bool) -> None:
        super().__init__(Program().entry(getattr(functions, variant.name), *[Scalar(variant.machine)] * variant.arity))
        self.variant, self.lanes, self.has_avx512 = variant, variant.lanes, has_avx512
        self._numbers: dict[Sequence[Constant], int] = {}

    def export(self, entry: Routine, name: str, passed_directly: int) -> None:
        parameters = [f"{self.variant.kind} %{each.name}" for each in entry.parameters]
        self.lines.append(f"define {self.variant.kind} @{name}({', '.join(parameters)}) #0 {{")
        self._allocate_results(entry)
        self._call(entry, entry.returned, parameters)
        self.lines += [f"  ret {self.variant.kind} %{entry.returned[0].name}", "}"]

    def _widened(self, machine: str) -> str:
        return machine if self.lanes == 1 else f"{machine}x{self.lanes}"

    def _type(self, machine: str) -> str:
        return super()._type(self._widened(machine))

    def _value(self, operand: Operand) -> str:
        if isinstance(operand, Constant):
            operand = Constant(self._widened(operand.machine), operand.number)
        return super()._value(operand)

    def _math_name(self, name: str, machine: str, arity: int) -> str:
        return f"llvm.{name}.{f'v{self.lanes}' * (self.lanes > 1)}f{machine[5:]}"

    def _instruction(self, instruction: Instruction) -> None:
        if instruction.operation != "branch":
            return super()._instruction(instruction)
        flags = self._let(f"bitcast {self._typed(instruction.operands[0])} to i{self.lanes}")
        is_any = self._let(f"icmp ne i{self.lanes} {flags}, 0")
        rarely = '!prof !{!"branch_weights", i32 1, i32 1000}'
        self.lines.append("  br i1 {}, label %b{}, label %b{}, {}".format(is_any, *instruction.detail, rarely))

    def _expression(self, operation: str, machine: str, operands: Sequence[Operand], detail: Any) -> str:
        if operation != "look_up":
            return super()._expression(operation, machine, operands, detail)
        look_up = self._permuted if self.has_avx512 and self.lanes > 1 else self._loaded
        return look_up(operands[0], detail)

    def _permuted(self, position: Operand, table: Sequence[Constant]) -> str:
        """A table fills two registers, from which one instruction picks."""
        full = len(table) // 2
        entry, integer = self._lane_types(table[0], position)
        entries, integers = f"<{full} x {entry}>", f"<{full} x {integer}>"
        low, high = (f"{entries} <{self._listed(half)}>" for half in (table[:full], table[full:]))
        permute = f"{entries} @llvm.x86.avx512.vpermi2var.{'ps' if entry == 'float' else 'pd'}.512"
        self.declarations[f"declare {permute}({entries}, {integers}, {entries})"] = None
        positions = self._let(_resized(self._typed(position), self.lanes, full))
        picked = self._let(f"call {permute}({low}, {integers} {positions}, {high})")
        return _resized(f"{entries} {picked}", full, self.lanes)

    def _loaded(self, position: Operand, table: Sequence[Constant]) -> str:
        entry, integer = self._lane_types(table[0], position)
        array, name = f"[{len(table)} x {entry}]", f"@table{self._numbers.setdefault(table, len(self._numbers))}"
        self.declarations[f"{name} = private unnamed_addr constant {array} [{self._listed(table)}]"] = None
        masked = self._let(f"and {self._typed(position)}, {self._value(Constant(position.machine, len(table) - 1))}")
        positions = self._let(f"bitcast {self._type(position.machine)} {masked} to <{self.lanes} x {integer}>")
        vector, gathered = f"<{self.lanes} x {entry}>", "undef"
        for lane in range(self.lanes):
            at = self._let(f"extractelement <{self.lanes} x {integer}> {positions}, i32 {lane}")
            at = self._let(f"getelementptr {array}, {array}* {name}, i32 0, {integer} {at}")
            loaded = self._let(f"load {entry}, {entry}* {at}")
            gathered = self._let(f"insertelement {vector} {gathered}, {entry} {loaded}, i32 {lane}")
        return f"bitcast {vector} {gathered} to {self.variant.kind}"

    def _lane_types(self, *operands: Operand) -> list[str]:
        return [render_llvm.Module._type(self, each.machine) for each in operands]

    def _listed(self, table: Sequence[Constant]) -> str:
        (entry,) = self._lane_types(table[0])
        return ", ".join(f"{entry} {render_llvm.Module._value(self, each)}" for each in table)


def _resized(vector: str, lanes: int, wanted: int) -> str:
    chosen = ", ".join(f"i32 {lane if lane < lanes else 'undef'}" for lane in range(wanted))
    return f"shufflevector {vector}, {vector}, <{wanted} x i32> <{chosen}>"
