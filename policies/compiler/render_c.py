"""Typed IR to C. A routine returns a failure's number or 0, and writes its results through pointers.

Nothing that a user wrote reaches the text: variables, routines and failures are numbered.
"""

import dataclasses
import struct
from collections.abc import Mapping, Sequence

from .ir import CELLS, Constant, Instruction, Operand, Routine, Variable, callees_first, failures_of, size_of
from .types import POINTER

_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "rem": "%", "and": "&", "or": "|", "xor": "^"}
_SYMBOLS |= {"shl": "<<", "shr": ">>", "eq": "==", "ne": "!=", "lt": "<", "le": "<="}
_WRAPPING = ("add", "sub", "mul", "neg", "shl")


@dataclasses.dataclass(frozen=True)
class Dialect:
    """What differs between CUDA and OpenCL. Its prelude defines the types `int8_t` ... and `pointer_t`."""

    inline: str
    address_space: str
    bitcasts: Mapping[str, str]
    """By result type, a format for the operand."""
    float32_suffix: str
    atomics: Mapping[tuple[str, str], str]
    """By operation and type, a format for the pointer and the operands."""
    store: str = "*{} = {};"
    prefetch: str = ";"
    pins_checked_flags: bool = False
    """Intel's CPU compiler crashes on some loops that set a flag on which a failure depends, unless it is volatile."""
    marks_scalar_loops: bool = False
    """Whether a loop starts with the prelude's SCALAR_LOOP, unless its routine has called `machine.allow_simd`."""


def c_type(machine: str) -> str:
    if machine.startswith(CELLS):
        return c_type(machine.removeprefix(CELLS)) + "*"
    return {"bool": "bool", "float32": "float", "float64": "double"}.get(machine, f"{machine}_t")


def c_struct(name: str, parts: Sequence[str], pointers_as: str = POINTER) -> str:
    """Declare a struct with members p0, p1, ... It is laid out as `ir.packing` says."""
    stored = [{"bool": "uint8", POINTER: pointers_as}.get(part, part) for part in parts or ["uint8"]]
    return f"typedef struct {{ {' '.join(f'{c_type(part)} p{at};' for at, part in enumerate(stored))} }} {name};"


def members(variable: str, parts: Sequence[str]) -> list[str]:
    """Return the members of a `c_struct` as arguments for a routine."""
    return [f"({c_type(part)}){variable}.p{at}" for at, part in enumerate(parts)]


def _checked_flags(routine: Routine) -> set[Operand]:
    reassigned: set[Operand] = {each.results[0] for each in routine.instructions() if each.operation == "copy"}
    return reassigned & {each.operands[0] for each in routine.instructions() if each.operation == "require"}


class Source:
    """The C text of some routines and all that they call."""

    def __init__(self, roots: Sequence[Routine], dialect: Dialect) -> None:
        self.dialect = dialect
        self.names = {routine: f"r{number}" for number, routine in enumerate(callees_first(roots))}
        self.failures = {failure: number for number, failure in enumerate(failures_of(roots), start=1)}
        self.text = "\n".join(map(self._routine, self.names))

    def _routine(self, routine: Routine) -> str:
        parameters = [f"{c_type(each.machine)} {each.name}" for each in routine.parameters]
        parameters += [f"{c_type(each.machine)}* out{at}" for at, each in enumerate(routine.returned)]
        lines = [f"{self.dialect.inline} int {self.names[routine]}({', '.join(parameters) or 'void'}) {{"]
        # Declared first, because C++ forbids a goto past an initialisation.
        variables = dict.fromkeys(result for each in routine.instructions() for result in each.results)
        pinned = _checked_flags(routine) if routine.loops and self.dialect.pins_checked_flags else set()
        lines += [f"  {'volatile ' * (each in pinned)}{c_type(each.machine)} {each.name};" for each in variables]
        cells = [(each.results[0], each.detail) for each in routine.instructions() if each.operation == "cells"]
        lines += [f"  {c_type(each.machine)[:-1]} {each.name}_cells[{count}];" for each, count in cells]
        scalar = routine.back_edges if self.dialect.marks_scalar_loops and not routine.allows_simd else set()
        heads = {edge: routine.blocks[edge][-1].detail[0] for edge in scalar}
        for number, block in enumerate(routine.blocks):
            lines.append(f"b{number}:;" * (number > 0) + f" SCALAR_LOOP(b{number})" * (number in heads.values()))
            lines += [f"  {self._statement(each)}" for each in block]
            if number in heads:
                lines[-1] = f"  REPEAT(b{heads[number]});"
        return "\n".join([*lines, "}"])

    def _value(self, operand: Operand) -> str:
        if isinstance(operand, Variable):
            return operand.name
        if operand.machine.startswith("float"):
            code = "f" if operand.machine == "float32" else "d"
            bits = Constant(f"uint{operand.machine[5:]}", int.from_bytes(struct.pack(f">{code}", operand.number)))
            return self.dialect.bitcasts[operand.machine].format(self._value(bits))
        return f"({c_type(operand.machine)}){int(operand.number) % 2**64:#x}UL"

    def _statement(self, instruction: Instruction) -> str:
        operation, results, operands, detail = instruction
        values = [self._value(operand) for operand in operands]
        match operation:
            case "store":
                return self._store(values[0], values[1], operands[1].machine, detail)
            case "put":
                return "{}[{}] = {};".format(*values)
            case "atomic" if (detail, results[0].machine) not in self.dialect.atomics:
                return self._add_by_swapping(results[0], *values)
            case "call":
                call = f"{self.names[detail]}({', '.join([*values, *(f'&{each.name}' for each in results)])})"
                return f"{{ int failure = {call}; if (failure) return failure; }}" if detail.can_fail else f"{call};"
            case "prefetch":
                return self.dialect.prefetch.format(values[0])
            case "require":
                return f"if (!{values[0]}) return {self.failures[detail]};"
            case "fail":
                return f"return {self.failures[detail]};"
            case "return":
                return "".join(f"*out{at} = {value}; " for at, value in enumerate(values)) + "return 0;"
            case "jump":
                return f"goto b{detail[0]};"
            case "branch":
                return f"if ({values[0]}) goto b{detail[0]}; else goto b{detail[1]};"
        return f"{results[0].name} = {self._expression(instruction, values)};"

    def _expression(self, instruction: Instruction, values: list[str]) -> str:
        operation, (result,), _, detail = instruction
        kind = c_type(result.machine)
        match operation:
            case "copy" | "cast":
                return f"({kind}){values[0]}"
            case "bitcast":
                return self.dialect.bitcasts[result.machine].format(values[0])
            case "select":
                return "{} ? {} : {}".format(*values)
            case "cells":
                return f"{result.name}_cells"
            case "get":
                return "{}[{}]".format(*values)
            case "offset":
                return " + ".join(values)
            case "load":
                return self._load(values[0], result.machine, detail)
            case "math":
                return f"{detail}{self.dialect.float32_suffix * (kind == 'float')}({', '.join(values)})"
            case "atomic":
                return f"({kind}){self.dialect.atomics[detail, result.machine].format(*values)}"
        if operation in _WRAPPING and "int" in result.machine:
            # Signed overflow is undefined in C, and narrow types would be promoted to signed int.
            values = [f"(uint{max(32, 8 * size_of(result.machine))}_t){value}" for value in values]
        return (
            f"({kind})(-{values[0]})" if operation == "neg" else f"({kind})({f' {_SYMBOLS[operation]} '.join(values)})"
        )

    def _add_by_swapping(self, old: Variable, pointer: str, value: str) -> str:
        """Atomic float addition, for a dialect that has no instruction for it."""
        bits = f"uint{old.machine[5:]}"
        as_bits, as_float = self.dialect.bitcasts[bits].format, self.dialect.bitcasts[old.machine].format
        swap = self.dialect.atomics["compare_exchange", bits].format(pointer, "seen", as_bits(f"{old.name} + {value}"))
        return (
            f"{{ {bits}_t seen, held = *{self._at(pointer, bits)}; "
            f"do {{ seen = held; {old.name} = {as_float('seen')}; held = {swap}; }} while (held != seen); }}"
        )

    def _at(self, pointer: str, machine: str) -> str:
        return f"(({self.dialect.address_space}{c_type(machine)}*){pointer})"

    def _load(self, pointer: str, machine: str, aligned: bool) -> str:
        if aligned:
            return f"*{self._at(pointer, machine)}"
        size = size_of(machine)
        bits = " | ".join(f"(uint{8 * size}_t){self._at(pointer, 'uint8')}[{at}] << {8 * at}" for at in range(size))
        return self.dialect.bitcasts[machine].format(bits) if "float" in machine else f"({c_type(machine)})({bits})"

    def _store(self, pointer: str, value: str, machine: str, aligned: bool) -> str:
        if aligned:
            return self.dialect.store.format(self._at(pointer, machine), value)
        bits = self.dialect.bitcasts[f"uint{machine[5:]}"].format(value) if "float" in machine else value
        writes = (
            f"{self._at(pointer, 'uint8')}[{at}] = (uint8_t)({bits} >> {8 * at});" for at in range(size_of(machine))
        )
        return " ".join(writes)
