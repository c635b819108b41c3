"""Prints what `pydpl info` finds."""

from collections.abc import Sequence

from ..policies.calls.devices import survey
from ..policies.support import settings
from ..policies.support.lazy import backend
from .probes import Probe, places_on, probe


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  " + "   ".join(map(str.ljust, row, widths)).rstrip())


def _cell(outcome: Probe) -> str:
    verdict = "FAILED" if outcome.fault else f"{outcome.bytes_per_second / 1e9:5.1f} GB/s ok"
    return f"{outcome.route:6} {verdict}"


def show_info() -> bool:
    """Print the devices, the missing back ends and a matrix of places. Return whether every result was right."""
    devices, missing = survey()
    print(f"Devices, best first (dpl.par uses {settings.thread_count()} of the host's threads)")
    _print_table([(each.id, each.backend, each.kind, f"{each.memory / 2**30:.1f} GiB", each.name) for each in devices])
    if missing:
        print("\nMissing back ends")
        _print_table(list(missing.items()))
    if any(each.backend == "cuda" for each in devices) and (refusals := backend("cuda").refusals()):
        print("\nOther GPUs", *refusals.values(), sep="\n  ")

    places = {name: policy for device in devices for name, policy in places_on(device).items()}
    print("\nFrom each row's place to each column's: the route, a copy's speed, and whether a scan arrived", flush=True)
    outcomes = {(row, column): probe(places[row], places[column]) for row in places for column in places}
    _print_table([("", *places), *((row, *(_cell(outcomes[row, column]) for column in places)) for row in places)])
    faults = [f"{row} -> {column}: {outcome.fault}" for (row, column), outcome in outcomes.items() if outcome.fault]
    if faults:
        print("\nFailures", *faults, sep="\n  ")
    return not faults
