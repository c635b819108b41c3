"""Fits kernels/groups.cl to a job: the shape of its tiles, and the job's functions under the names that it calls."""

from typing import Any, NamedTuple

from ...compiler import ir, render_c
from ...compiler.program import Program
from ...compiler.types import ADDRESS, NONE, PY_BOOL, PY_INT, Instance, Static, Type
from ...execution.c_entries import FOLD_ENTRIES, Entry, prologue_in_c, routines_of
from ...execution.jobs import JobInfo
from ...execution.queue import Binary
from ...memory.mailboxes import CONTENTS_OFFSET
from .source import Unit
from .traits import Traits

AFTER_JOB = (PY_INT, PY_INT, ADDRESS)
"""After the job come its size, the size of a chunk, and room for the chunks' totals."""
USUAL_LANES = 256
_LONGEST_RUN = 7
# A device may have more, but then fewer groups would run at once.
_MOST_LOCAL_BYTES = 32 << 10
_FAILURE_BYTES = 8


class Tile(NamedTuple):
    lanes: int
    run: int
    """The neighbours that each lane works on."""


def tile_for(value: Type, traits: Traits) -> Tile:
    """Wider elements get shorter runs, and then fewer lanes. Each lane holds its run and one value more."""
    room = (min(traits.local_bytes, _MOST_LOCAL_BYTES) - _FAILURE_BYTES) // ir.packing(value.parts).size
    lanes = max(1, min(USUAL_LANES, traits.most_lanes, 1 << room.bit_length() >> 2))
    return Tile(lanes, max(1, min(_LONGEST_RUN, room // lanes // 2 * 2 - 1)))


def of_groups(info: JobInfo, kind: Instance, prologue: Instance | None, traits: Traits) -> Binary:
    structs = {"Value": info.fold_type("accumulator"), "Carry": info.fold_type("carry"), "Flag": PY_BOOL}
    types, program, scans = {**structs, "long": PY_INT, "void": NONE}, Program(), info.primitive == "scan"
    job: Any = kind.cls
    entries = {**FOLD_ENTRIES, "load": Entry(job.load, "Value", ("long",))}
    if scans:
        entries["store"] = Entry(job.store, "void", ("long", "Value"))
    routines = {
        name: program.entry(entry.function, kind, *(types[each] for each in entry.parameters))
        for name, entry in entries.items()
    }
    opening, packed = routines_of(prologue, program), [kind, *AFTER_JOB, *filter(None, [prologue])]
    unit = Unit([*routines.values(), *opening.values()], packed, traits.has_float64)
    for name, members in structs.items():
        unit.declare(name, members)
    unit.lines.append("typedef struct { Packed packed; volatile local int* failure; } Job;")
    unit.lines += [_wrapper(unit, name, entry, routines[name], kind, types) for name, entry in entries.items()]
    parts, words = [part for each in packed for part in each.parts], unit.members("job->packed", *packed)
    own = len(kind.parts) + len(AFTER_JOB)
    targets = [f"job->packed.p{at}" for at in range(own)]
    body = prologue_in_c(prologue, opening, unit.name_of, words[own:], targets, parts)
    unit.lines.append(f"INLINE bool complete_arguments(Job* job) {{ {body} }}")
    tile = tile_for(structs["Value"], traits)
    size, chunk, totals = unit.members("job->packed", kind, *AFTER_JOB)[-len(AFTER_JOB) :]
    macros: dict[str, Any] = {"SIZE": size, "CHUNK": chunk, "TOTALS": totals}
    macros |= {"MOST_LANES": tile.lanes, "RUN": tile.run, "LOCAL_BYTES": traits.local_bytes}
    macros |= {"SCANS": int(scans), "EXCLUSIVE": int(scans and kind.field("exclusive") is Static(True))}
    macros |= {"COMMUTES": int(kind.field("fold").field("commutes").value), "RESULT_OFFSET": CONTENTS_OFFSET}
    return unit.finish("groups", macros)


def _wrapper(unit: Unit, name: str, entry: Entry, routine: ir.Routine, kind: Instance, types: dict[str, Type]) -> str:
    """Return a C function over structs, which does nothing once any lane of the group has failed."""
    returns = entry.returns
    parameters, arguments = ["const Job* job"], unit.members("job->packed", kind)
    for at, taken in enumerate(entry.parameters):
        parameters.append(f"{taken} in{at}")
        arguments += [f"in{at}"] if taken == "long" else unit.members(f"in{at}", types[taken])
    outs = [f"out{at}" for at in range(len(routine.returned))]
    body = [f"{render_c.c_type(each.machine)} {out} = 0;" for each, out in zip(routine.returned, outs, strict=True)]
    call = unit.call(routine, *arguments, *(f"&{out}" for out in outs))
    if unit.can_fail and name in ("load", "store", "combine", "chain"):
        body.append(f"if (!*job->failure) {{ const int failure = {call}; if (failure) *job->failure = failure; }}")
    else:
        body.append(f"{call};")
    if returns != "void":
        body.append(f"return ({returns}){{{', '.join(outs) or 0}}};")
    return f"INLINE {returns} {name}({', '.join(parameters)}) {{ {' '.join(body)} }}"
