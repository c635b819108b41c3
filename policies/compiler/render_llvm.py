"""Typed IR to LLVM IR text.

A routine returns a failure's number or 0, and stores its results through pointers. Were they one struct, LLVM would
not see through it, and would test for failure again at every level of inlined calls. Intel's CPU compiler also
crashes on such a struct when it is carried round a loop.
"""

import struct
from collections.abc import Sequence
from typing import Any

from .ir import CELLS, Constant, Instruction, Operand, Routine, Variable, callees_first, failures_of, offsets, size_of
from .types import POINTER

_INTEGER = {"div": "{}div", "rem": "{}rem", "lt": "icmp {}lt", "le": "icmp {}le", "eq": "icmp eq", "ne": "icmp ne"}
_FLOAT = {"eq": "fcmp oeq", "ne": "fcmp une", "lt": "fcmp olt", "le": "fcmp ole"}
_INTRINSICS = ("sqrt", "fabs", "floor", "ceil", "trunc", "rint", "copysign")
_NAMED_TYPES = {"bool": "i1", "float32": "float", "float64": "double"}
_ACCESS_GROUP = ", !llvm.access.group !0"
_KEEP_LOOPS = '"no-builtin-memcpy" "no-builtin-memmove"'
"""For a few kilobytes, the C library copies with a string instruction, which is several times slower."""


def _number_type(machine: str) -> str:
    lane, _, lanes = machine.partition("x")
    if lanes:
        return f"<{lanes} x {_number_type(lane)}>"
    return _NAMED_TYPES.get(machine) or f"i{8 * size_of(machine)}"


def _sign(machine: str) -> str:
    return "s" if machine.startswith("int") else "u"


def _literal(constant: Constant) -> str:
    lane, _, lanes = constant.machine.partition("x")
    if lanes:
        return _vector_literal(lane, [constant.number] * int(lanes))
    if constant.machine.startswith("float"):
        return f"0x{struct.pack('>d', constant.number).hex().upper()}"
    return "null" if constant.machine == POINTER else str(int(constant.number))


def _vector_literal(lane: str, numbers: Sequence[Any]) -> str:
    return f"<{', '.join(f'{_number_type(lane)} {_literal(Constant(lane, number))}' for number in numbers)}>"


def _cast(source: str, target: str) -> str:
    source, target = source.partition("x")[0], target.partition("x")[0]
    if POINTER in (source, target):
        return "ptrtoint" if source == POINTER else "inttoptr"
    wider = source == "bool" or size_of(target) > size_of(source)
    if source.startswith("float"):
        return ("fpext" if wider else "fptrunc") if target.startswith("float") else f"fpto{_sign(target)}i"
    if target.startswith("float"):
        return f"{_sign(source)}itofp"
    if wider:
        return "sext" if _sign(source) == "s" else "zext"
    return "bitcast" if size_of(target) == size_of(source) else "trunc"


def render(entry: Routine, name: str, passed_directly: int, attributes: str = "") -> str:
    return Module(entry).render(name, passed_directly, attributes)


class Module:
    """The text of a routine and all that it calls, for the host. A subclass adapts it to a device."""

    star = "*"
    """What makes a pointer type. Typed pointers are read by old and new LLVMs alike."""

    def __init__(self, entry: Routine) -> None:
        self.entry = entry
        self.names = {routine: f"@r{number}" for number, routine in enumerate(callees_first([entry]))}
        self.failures = {failure: number for number, failure in enumerate(failures_of([entry]), start=1)}
        self.lines: list[str] = []
        self.declarations: dict[str, None] = {}
        self.independent_loops = 0
        self._temporaries = 0
        self._tables: dict[bytes, int] = {}
        self._reassigned: set[Variable] = set()

    def render(self, name: str, passed_directly: int, attributes: str = "") -> str:
        """Return a module that exports `i32 name(i8* packed, ...)`, which gives a failure's number or 0.

        The entry's last `passed_directly` parameters are the `...`; the others are read from `packed`, a C struct.
        """
        for routine in self.names:
            self.routine(routine)
        self.export(self.entry, name, passed_directly)
        metadata = ["!0 = distinct !{}", '!1 = !{!"llvm.loop.parallel_accesses", !0}']
        metadata += [f"!{loop} = distinct !{{!{loop}, !1}}" for loop in range(2, 2 + self.independent_loops)]
        return "\n".join(
            [*self.lines, *self.declarations, f"attributes #0 = {{ nounwind {_KEEP_LOOPS} {attributes} }}", *metadata]
        )

    def _type(self, machine: str) -> str:
        if machine.startswith(CELLS):
            return self._type(machine.removeprefix(CELLS)) + "*"
        return f"i8{self.star}" if machine == POINTER else _number_type(machine)

    def _alignment(self, machine: str, is_aligned: bool) -> int:
        """One host kernel serves aligned and misaligned arrays alike."""
        return 1

    def _let(self, expression: str) -> str:
        self._temporaries += 1
        self.lines.append(f"  %t{self._temporaries} = {expression}")
        return f"%t{self._temporaries}"

    def _value(self, operand: Operand) -> str:
        if isinstance(operand, Constant):
            return _literal(operand)
        kind = self._type(operand.machine)
        return self._let(f"load {kind}, {kind}* %{operand.name}") if operand in self._reassigned else f"%{operand.name}"

    def _typed(self, operand: Operand) -> str:
        return f"{self._type(operand.machine)} {self._value(operand)}"

    def _pointer_to(self, pointer: Operand, machine: str) -> str:
        kind = self._type(machine) + self.star
        return f"{kind} {self._let(f'bitcast {self._typed(pointer)} to {kind}')}"

    def _result_cells(self, routine: Routine) -> list[tuple[str, str]]:
        """Return the type and name of the memory for each result. The callee and its callers use the same names."""
        return [
            (self._type(each.machine), f"%{self.names[routine][1:]}.{at}") for at, each in enumerate(routine.returned)
        ]

    def _result_pointers(self, routine: Routine) -> list[str]:
        return [f"{kind}* {cell}" for kind, cell in self._result_cells(routine)]

    def _allocate_results(self, *callees: Routine) -> None:
        for callee in dict.fromkeys(callees):
            self.lines += [f"  {cell} = alloca {kind}" for kind, cell in self._result_cells(callee)]

    def export(self, entry: Routine, name: str, passed_directly: int) -> None:
        split = len(entry.parameters) - passed_directly
        packed = [parameter.machine for parameter in entry.parameters[:split]]
        direct = [f"{self._type(each.machine)} %{each.name}" for each in entry.parameters[split:]]
        address = self._type(POINTER)
        self.lines.append(f"define i32 @{name}({', '.join([f'{address} %packed', *direct])}) #0 {{")
        self._allocate_results(entry)
        loaded = []
        for kind, offset in zip(map(self._type, packed), offsets(packed), strict=True):
            at = self._let(f"getelementptr i8, {address} %packed, i64 {offset}")
            at = self._let(f"bitcast {address} {at} to {kind}{self.star}")
            loaded.append(f"{kind} {self._let(f'load {kind}, {kind}{self.star} {at}')}")
        self._group = ""
        status = self._call(entry, (), loaded + direct)
        self.lines += [f"  ret i32 {status}", "}"]

    def routine(self, routine: Routine) -> None:
        self._routine = routine
        self._group = _ACCESS_GROUP if routine.independent else ""
        self._reassigned = {each.results[0] for each in routine.instructions() if each.operation == "copy"}
        parameters = [f"{self._type(each.machine)} %{each.name}" for each in routine.parameters]
        head = f"i32 {self.names[routine]}({', '.join(parameters + self._result_pointers(routine))})"
        self.lines.append(f"define internal {head} {self._inlining(routine)} #0 {{")
        self._allocate_results(*(each.detail for each in routine.instructions() if each.operation == "call"))
        self.lines += [f"  %{each.name} = alloca {self._type(each.machine)}" for each in sorted(self._reassigned)]
        for each in routine.instructions():
            if each.operation == "stack":
                self.lines.append(f"  %{each.results[0].name} = alloca i8, i32 {each.detail}, align 64")
            elif each.operation == "cells":
                kind, name = self._type(each.results[0].machine)[:-1], each.results[0].name
                self.lines.append(f"  %{name}.all = alloca [{each.detail} x {kind}]")
        self.lines.append("  br label %b0")
        self.independent_loops += routine.independent
        for number, block in enumerate(routine.blocks):
            self.lines.append(f"b{number}:")
            for instruction in block:
                self._instruction(instruction)
            if routine.independent and number in routine.back_edges:
                self.lines[-1] += f", !llvm.loop !{1 + self.independent_loops}"
        self.lines.append("}")

    def _inlining(self, routine: Routine) -> str:
        return "noinline cold" if routine.is_rare else "noinline" if routine.is_called else "alwaysinline"

    def _return(self, status: str, results: Sequence[Operand] = ()) -> None:
        for result, pointer in zip(results, self._result_pointers(self._routine), strict=False):
            self.lines.append(f"  store {self._typed(result)}, {pointer}")
        self.lines.append(f"  ret i32 {status}")

    def _return_unless(self, condition: str, status: str) -> None:
        self._temporaries += 1
        label = self._temporaries
        self.lines += [f"  br i1 {condition}, label %ok{label}, label %failed{label}", f"failed{label}:"]
        self._return(status)
        self.lines.append(f"ok{label}:")

    def _instruction(self, instruction: Instruction) -> None:
        operation, results, operands, detail = instruction
        match operation:
            case "prefetch":
                self.declarations["declare void @llvm.prefetch.p0i8(i8*, i32, i32, i32)"] = None
                self.lines.append(
                    f"  call void @llvm.prefetch.p0i8({self._typed(operands[0])}, i32 0, i32 {detail}, i32 1)"
                )
            case "stack":
                pass  # Allocated at the routine's entry.
            case "copy":
                source = self._typed(operands[0])
                self.lines.append(f"  store {source}, {self._type(results[0].machine)}* %{results[0].name}")
            case "store":
                target = self._pointer_to(operands[0], operands[1].machine)
                alignment = self._alignment(operands[1].machine, detail)
                self.lines.append(f"  store {self._typed(operands[1])}, {target}, align {alignment}{self._group}")
            case "put":
                kind, cell = self._cell(*operands[:2])
                self.lines.append(f"  store {self._typed(operands[2])}, {kind}* {cell}")
            case "cells":
                kind, name = self._type(results[0].machine), results[0].name
                self.lines.append(f"  %{name} = bitcast [{detail} x {kind[:-1]}]* %{name}.all to {kind}")
            case "bypass":
                target = self._pointer_to(operands[0], operands[1].machine)
                self.lines.append(f"  store {self._typed(operands[1])}, {target}, align 64, !nontemporal !{{i32 1}}")
            case "fence":
                self.declarations["declare void @llvm.x86.sse.sfence()"] = None
                self.lines.append("  call void @llvm.x86.sse.sfence()")
            case "atomic" if detail == "release":
                target, size = self._pointer_to(operands[0], operands[1].machine), size_of(operands[1].machine)
                self.lines.append(f"  store atomic {self._typed(operands[1])}, {target} release, align {size}")
            case "call":
                status = self._call(detail, results, [self._typed(each) for each in operands])
                if detail.can_fail:
                    self._return_unless(self._let(f"icmp eq i32 {status}, 0"), status)
            case "require":
                self._return_unless(self._value(operands[0]), str(self.failures[detail]))
            case "fail":
                self._return(str(self.failures[detail]))
            case "return":
                self._return("0", operands)
            case "jump":
                self.lines.append(f"  br label %b{detail[0]}")
            case "branch":
                self.lines.append(f"  br {self._typed(operands[0])}, label %b{detail[0]}, label %b{detail[1]}")
            case _:
                expression = self._expression(operation, results[0].machine, operands, detail)
                self.lines.append(f"  %{results[0].name} = {expression}")

    def _cell(self, cells: Operand, position: Operand) -> tuple[str, str]:
        kind = self._type(cells.machine)[:-1]
        return kind, self._let(f"getelementptr inbounds {kind}, {self._typed(cells)}, {self._typed(position)}")

    def _call(self, callee: Routine, results: Sequence[Variable], arguments: list[str]) -> str:
        """Define `results`, and return the status."""
        passed = ", ".join(arguments + self._result_pointers(callee))
        status = self._let(f"call i32 {self.names[callee]}({passed}){self._group}")
        for result, (kind, cell) in zip(results, self._result_cells(callee), strict=False):
            self.lines.append(f"  %{result.name} = load {kind}, {kind}* {cell}")
        return status

    def _expression(self, operation: str, machine: str, operands: Sequence[Operand], detail: Any) -> str:
        kind = self._type(machine)
        match operation:
            case "shuffle":
                vectors = ", ".join(map(self._typed, operands))
                return f"shufflevector {vectors}, <{len(detail)} x i32> {_vector_literal('int32', detail)}"
            case "table":
                array, name = f"[{len(detail)} x i8]", f"@table{self._tables.setdefault(detail, len(self._tables))}"
                text = "".join(f"\\{byte:02X}" for byte in detail)
                self.declarations[f'{name} = private constant {array} c"{text}", align 64'] = None
                return f"bitcast {array}* {name} to i8*"
            case "select":
                return f"select {', '.join(map(self._typed, operands))}"
            case "cast" | "bitcast":
                how = _cast(operands[0].machine, machine) if operation == "cast" else operation
                return f"{how} {self._typed(operands[0])} to {kind}"
            case "get":
                return "load {0}, {0}* {1}".format(*self._cell(*operands))
            case "offset":
                return f"getelementptr i8, {', '.join(map(self._typed, operands))}"
            case "load":
                alignment = self._alignment(machine, detail)
                return f"load {kind}, {self._pointer_to(operands[0], machine)}, align {alignment}{self._group}"
            case "atomic":
                return self._atomic(detail, machine, operands)
            case "math":
                # C's errno is no part of the language, so these have no side effects.
                return self._external(self._math_name(detail, machine, len(operands)), kind, operands, " readnone")
            case "foreign":
                return self._external(detail, kind, operands, "")
            case "indirect":
                signature = f"{kind} ({', '.join(self._type(each.machine) for each in operands[1:])})*"
                function = self._let(f"bitcast {self._typed(operands[0])} to {signature}")
                return f"call {kind} {function}({', '.join(map(self._typed, operands[1:]))})"
            case "neg":
                return (
                    f"fneg {self._typed(operands[0])}"
                    if "float" in machine
                    else f"sub {kind} zeroinitializer, {self._value(operands[0])}"
                )
        source = operands[0].machine
        if source.startswith("float"):
            name = _FLOAT.get(operation, f"f{operation}")
        elif operation == "shr":
            name = "ashr" if _sign(source) == "s" else "lshr"
        else:
            name = _INTEGER.get(operation, operation).format(_sign(source))
        return f"{name} {self._typed(operands[0])}, {self._value(operands[1])}"

    def _math_name(self, name: str, machine: str, arity: int) -> str:
        return f"llvm.{name}.f{machine[5:]}" if name in _INTRINSICS else name + "f" * (machine == "float32")

    def _external(self, name: str, kind: str, operands: Sequence[Operand], attributes: str) -> str:
        self.declarations[
            f"declare {kind} @{name}({', '.join(self._type(o.machine) for o in operands)}){attributes}"
        ] = None
        return f"call {kind} @{name}({', '.join(map(self._typed, operands))})"

    def _atomic(self, name: str, machine: str, operands: Sequence[Operand]) -> str:
        kind, target = self._type(machine), self._pointer_to(operands[0], machine)
        if name == "acquire":
            return f"load atomic {kind}, {target} acquire, align {size_of(machine)}"
        values = ", ".join(map(self._typed, operands[1:]))
        if name == "compare_exchange":
            return f"extractvalue {{{kind}, i1}} {self._let(f'cmpxchg {target}, {values} acq_rel acquire')}, 0"
        if name in ("min", "max") and _sign(machine) == "u":
            name = f"u{name}"
        name = "xchg" if name == "exchange" else f"f{name}" if "float" in machine else name
        return f"atomicrmw {name} {target}, {values} acq_rel"
