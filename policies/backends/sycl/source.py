"""Writes OpenCL C: a job's compiled routines, followed by a kernel from kernels/ that calls them."""

import functools
from collections.abc import Callable, Mapping, Sequence
from importlib import resources
from typing import Any

from ...compiler import render_c
from ...compiler.ir import Routine, size_of
from ...compiler.types import PY_INT, Instance, Type
from ...execution.prologue import entry_of
from ...execution.queue import Binary
from . import soft_float


def _atomics() -> dict[tuple[str, str], str]:
    names = {"add": "add", "min": "min", "max": "max", "exchange": "xchg", "compare_exchange": "cmpxchg"}
    return {
        (operation, machine): f"{'atomic' if size_of(machine) == 4 else 'atom'}_{name}("
        f"(volatile global {machine}_t*){{0}}, {{1}}{', {2}' * (name == 'cmpxchg')})"
        for operation, name in names.items()
        for machine in ("int32", "uint32", "int64", "uint64")
    }


OPENCL = render_c.Dialect(
    inline="INLINE",
    address_space="global ",
    bitcasts={
        "float32": "as_float((uint)({}))",
        "float64": "as_double((ulong)({}))",
        **{"int32": "as_int({})", "uint32": "as_uint({})", "int64": "as_long({})", "uint64": "as_ulong({})"},
    },
    float32_suffix="",
    atomics=_atomics(),
    pins_checked_flags=True,
    marks_scalar_loops=True,
    store="STORE({}, {});",
)


@functools.cache
def _file(name: str) -> str:
    return resources.files(__package__).joinpath("kernels", f"{name}.cl").read_text()


def defines(macros: Mapping[str, Any]) -> str:
    return "".join(f"#define {name} {value}\n" for name, value in macros.items())


class Unit:
    """A kernel's text, while it is put together. `packed` are the types of the members of its struct `Packed`."""

    def __init__(self, entries: Sequence[Routine], packed: Sequence[Type], has_float64: bool) -> None:
        self._has_float64 = has_float64
        emulates = not has_float64 and soft_float.emulate(entries)
        self._routines = render_c.Source(entries, OPENCL)
        self.lines = [_file("prelude"), _file("soft_float") * emulates, self._routines.text]
        self.declare("Packed", *packed)

    @property
    def can_fail(self) -> bool:
        return bool(self._routines.failures)

    def _parts(self, types: Sequence[Type]) -> list[str]:
        parts = [part for each in types for part in each.parts]
        return parts if self._has_float64 else soft_float.held_as(parts)

    def declare(self, name: str, *members: Type) -> None:
        # A kernel's arguments may not contain pointers, so addresses travel as integers.
        self.lines.append(render_c.c_struct(name, self._parts(members), "uint64"))

    def members(self, variable: str, *types: Type) -> list[str]:
        return render_c.members(variable, self._parts(types))

    def name_of(self, routine: Routine) -> str:
        return self._routines.names[routine]

    def call(self, routine: Routine, *arguments: str) -> str:
        return f"{self._routines.names[routine]}({', '.join(arguments)})"

    def finish(self, kernel: str, macros: Mapping[str, Any]) -> Binary:
        return Binary("\n".join([*self.lines, defines(macros), _file(kernel)]), list(self._routines.failures))


def of_items(
    function: Callable[..., None], packed: Sequence[Type], prologue: Instance | None, has_float64: bool
) -> Binary:
    """Each work-item calls `function` with the packed arguments, an integer of its launch, and its own number."""
    entry = entry_of(function, packed, prologue, PY_INT, PY_INT)
    packed = [*packed, prologue] if prologue else packed
    unit = Unit([entry], packed, has_float64)
    return unit.finish("items", {"RUN_ITEM": unit.call(entry, *unit.members("packed", *packed), "step", "item")})
