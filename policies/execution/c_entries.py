"""What kernels written in C call by name: the functions of a reduce or scan, and the prologue."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..compiler.ir import Routine
from ..compiler.program import Program
from ..compiler.render_c import c_type
from ..compiler.types import POINTER, Instance
from .prologue import Prologue


class Entry(NamedTuple):
    """A function of the job and some parameters. Types are named as in C."""

    function: Callable[..., Any]
    returns: str
    parameters: tuple[str, ...] = ()


def _combine(job: Any, left: Any, right: Any) -> Any:
    return job.fold.combine(left, right)


def _chain(job: Any, left: Any, right: Any) -> Any:
    return job.fold.chain(left, right)


def _widen(job: Any, value: Any) -> Any:
    return job.fold.widen(value)


def _narrow(job: Any, value: Any) -> Any:
    return job.fold.narrow(value)


def _is_seeded(job: Any) -> Any:
    return job.seeded


def _seed(job: Any) -> Any:
    return job.seed


FOLD_ENTRIES = {
    "combine": Entry(_combine, "Value", ("Value", "Value")),
    "chain": Entry(_chain, "Carry", ("Carry", "Carry")),
    "widen": Entry(_widen, "Carry", ("Value",)),
    "narrow": Entry(_narrow, "Value", ("Carry",)),
    "is_seeded": Entry(_is_seeded, "Flag"),
    "seed": Entry(_seed, "Carry"),
}


def late_positions(prologue: Instance | None) -> list[int]:
    return [each.value for each in prologue.field("positions").items] if prologue else []


def routines_of(prologue: Instance | None, program: Program) -> dict[str, Routine]:
    """Compile the parts of a prologue that have anything to do."""
    if prologue is None:
        return {}
    needed = {"proceeds": prologue.field("gates").items, "late_values": late_positions(prologue)}
    return {name: program.entry(getattr(Prologue, name), prologue) for name in needed if needed[name]}


def prologue_in_c(
    prologue: Instance | None,
    routines: dict[str, Routine],
    name_of: Callable[[Routine], str],
    given: Sequence[str],
    arguments: Sequence[str],
    parts: Sequence[str],
    condition: str = "true",
) -> str:
    """Return the body of a function that completes `arguments` from what the prologue is `given`, or returns false."""
    body = []
    for name, routine in routines.items():
        results = {f"{name}{at}": c_type(part.machine) for at, part in enumerate(routine.returned)}
        body += [f"{kind} {each};" for each, kind in results.items()]
        body.append(f"{name_of(routine)}({', '.join([*given, *(f'&{each}' for each in results)])});")
        body += ["if (!proceeds0) return false;"] * (name == "proceeds")
    for number, at in enumerate(late_positions(prologue)):
        body.append(f"{arguments[at]} {'+' * (parts[at] == POINTER)}= late_values{number};")
    return " ".join([*body, f"return {condition};"])
