"""The typed IR: functions over machine scalars, with all of Python's and NumPy's rules already spelt out.

Operations, on operands of one machine type unless said:

    add sub mul neg        wrap for integers; never fused for floats
    div rem                truncate; an integer divisor is neither 0 nor an overflowing -1
    and or xor             on bools too
    shl shr                by less than the width; shr keeps the sign of signed types
    eq ne lt le            give a bool; only ne is true of NaN
    select                 condition, then the two choices
    cast bitcast           to the result's type; a float is in range of the integer it becomes
    math                   the C function named by `detail`
    offset                 a pointer, moved by int64 bytes
    load store             `detail` says whether the pointer is aligned
    atomic                 `detail` names it; pointer, then operands; gives the old value
    copy                   the only way a variable is assigned twice
    cells                  `detail` scalars of the routine's own. The result's machine type is CELLS + theirs
    get put                of one of those, given the cells and its position
    call                   of the `Routine` in `detail`; a failure there is the caller's too
    foreign indirect       host only: a call of the C function named by `detail`, or through a pointer
    prefetch               host and CUDA: a hint that the cache line at a pointer will be needed
    stack                  host only: the address of `detail` bytes that last as long as the routine
    table                  host only: the address of the constant bytes in `detail`
    shuffle                host only: the lanes of two vectors that `detail` numbers
    bypass fence           host only: a store of one whole cache line past the cache; a wait for those
    require                reports the `Failure` in `detail` unless its operand is true

On the host a machine type may be a vector, such as "int32x8", whose lanes are worked on side by side.

Each block ends in jump or branch (`detail` holds the targets), return, or fail.
"""

import copy
import dataclasses
import functools
import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from .diagnostics import Failure
from .types import NEVER, POINTER, Type

CELLS = "cells of "
_FORMATS = {
    "bool": "?",
    "int8": "b",
    "uint8": "B",
    "int16": "h",
    "uint16": "H",
    "int32": "i",
    "uint32": "I",
    "int64": "q",
    "uint64": "Q",
    "float32": "f",
    "float64": "d",
    POINTER: "Q",
}


def size_of(machine: str) -> int:
    return struct.calcsize(_FORMATS[machine])


def code_of_machine(machine: str) -> str:
    """Return how `struct` names it."""
    return _FORMATS[machine]


def machine_of(code: str) -> str:
    return next(machine for machine, each in _FORMATS.items() if each == code)


def packing(parts: Sequence[str]) -> struct.Struct:
    """Return the layout of a C struct with these members."""
    widest = max(parts, key=size_of, default="bool")
    return struct.Struct("".join(_FORMATS[part] for part in parts) + "0" + _FORMATS[widest])


def offsets(parts: Sequence[str]) -> list[int]:
    found, end = [], 0
    for size in map(size_of, parts):
        found.append(end + -end % size)
        end = found[-1] + size
    return found


class Variable(NamedTuple):
    machine: str
    name: str


@dataclasses.dataclass(frozen=True, eq=False)
class Constant:
    machine: str
    number: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[str, Any]:
        # A float by its bits, because 0.0 and -0.0 are different constants, and so are NaNs of different signs.
        return self.machine, struct.pack("d", self.number) if isinstance(self.number, float) else self.number


Operand = Variable | Constant


class Instruction(NamedTuple):
    operation: str
    results: tuple[Variable, ...]
    operands: tuple[Operand, ...]
    detail: Any = None


class Value(NamedTuple):
    """A Python-level value while it is compiled: its type, and an operand for each of the type's parts."""

    type: Any
    parts: tuple[Operand, ...] = ()

    @property
    def items(self) -> list["Value"]:
        """The items of a value whose type is `Composite`."""
        found, end = [], len(self.parts) - sum(len(item.parts) for item in self.type.items)
        for item in self.type.items:
            found.append(Value(item, self.parts[end : end + len(item.parts)]))
            end += len(item.parts)
        return found

    @property
    def known(self) -> Any:
        """The number in a one-part value if it is a constant, else None."""
        return self.parts[0].number if len(self.parts) == 1 and isinstance(self.parts[0], Constant) else None


@dataclasses.dataclass(eq=False)
class Routine:
    """One function, compiled for one list of argument types. Block 0 is its entry."""

    parameters: list[Variable] = dataclasses.field(default_factory=list)
    blocks: list[list[Instruction]] = dataclasses.field(default_factory=lambda: [[]])
    result: Value = Value(NEVER)  # noqa: RUF009
    """Constant parts are known to callers; `return` gives the others."""
    reads: set[int] = dataclasses.field(default_factory=set)
    writes: set[int] = dataclasses.field(default_factory=set)
    can_fail: bool = False
    loops: bool = False
    back_edges: set[int] = dataclasses.field(default_factory=set)
    """The blocks whose jump repeats a loop."""
    user_loops: dict[int, Operand | None] = dataclasses.field(default_factory=dict)
    """The first block of each loop that a user wrote, and the most rounds that it has, if it is a `for` loop."""
    prints: bool = False
    is_rare: bool = False
    """Whether it almost never runs, and so is kept out of the way."""
    is_called: bool = False
    """Whether it is too long to be copied into each of its callers."""
    independent: bool = False
    """Whether no iteration of its loop touches memory that another one writes."""
    allows_simd: bool = False
    """Whether its loops may be vectorised by a compiler that gets some loops wrong."""
    steering: set[Operand] = dataclasses.field(default_factory=set)
    """The parameters that choose among a small array's registers, which costs nothing if they are constants."""
    wishes: set[Operand] = dataclasses.field(default_factory=set)
    """The lengths and strides that it would be much faster for knowing."""
    is_lazy: bool = False
    """Whether it puts off reading memory for an expression, and so must know which writes could change that."""
    origin: tuple[Any, tuple[Value, ...]] | None = None
    """For one of pydpl's own functions: that function, and the types and constants that it was compiled for."""
    lines: dict[tuple[int, int], Any] = dataclasses.field(default_factory=dict)
    """The user's line for each instruction, by its block and its position there."""

    @property
    def result_type(self) -> Type:
        found: Type = self.result.type
        return found

    @property
    def returned(self) -> list[Variable]:
        return [part for part in self.result.parts if isinstance(part, Variable)]

    def instructions(self) -> Iterator[Instruction]:
        return (instruction for block in self.blocks for instruction in block)


def callees_first(roots: Sequence[Routine]) -> list[Routine]:
    order: dict[Routine, None] = {}

    def visit(routine: Routine) -> None:
        if routine not in order:
            for instruction in routine.instructions():
                if instruction.operation == "call":
                    visit(instruction.detail)
            order[routine] = None

    for root in roots:
        visit(root)
    return list(order)


def copy_of(root: Routine, copies: dict[Routine, Routine]) -> Routine:
    """Return a routine that a back end may rewrite. `copies` has those of the callees that have one already."""
    for routine in callees_first([root]):
        if routine not in copies:
            fields = {
                name: copy.copy(value) for name, value in vars(routine).items() if type(value) in (list, set, dict)
            }
            fields["blocks"] = [
                [each._replace(detail=copies[each.detail]) if each.operation == "call" else each for each in block]
                for block in routine.blocks
            ]
            copies[routine] = dataclasses.replace(routine, **fields)
    return copies[root]


def failures_of(roots: Sequence[Routine]) -> list[Failure]:
    """List what the routines can report. A kernel reports a failure by its position here, plus one."""
    instructions = (each for routine in callees_first(roots) for each in routine.instructions())
    return list(dict.fromkeys(each.detail for each in instructions if each.operation in ("require", "fail")))


@functools.cache
def cell_packing(parts: tuple[str, ...]) -> struct.Struct:
    """Return the layout of a value in working memory, where each part takes 8 bytes."""
    return struct.Struct("=" + "".join(f"{_FORMATS[part]}{8 - size_of(part)}x" for part in parts))


def inlined_size(root: Routine) -> int:
    """Count the instructions that `root` would have with every call inlined, copies and jumps aside."""
    sizes: dict[Routine, int] = {}
    for routine in callees_first([root]):
        sizes[routine] = sum(
            sizes[each.detail] if each.operation == "call" else each.operation not in ("copy", "jump", "return")
            for each in routine.instructions()
        )
    return sizes[root]
