"""The files that a run leaves: its figures as JSON and as Markdown tables, and the plot."""

import importlib.metadata
import json
import os
import platform

import pydpl as dpl

from . import plot
from .report import KINDS, Point, markdown

_PACKAGES = ("numpy", "llvmlite", "numba", "onedpl-devel", "dpctl", "dpnp", "cuda-bindings", "cupy-cuda13x")


def _setting(command):
    installed = {each.name.lower(): each.version for each in importlib.metadata.distributions() if each.name}
    return {
        "command": command,
        "devices": [f"{device.id} ({device.name})" for device in dpl.devices()],
        "cores": len(os.sched_getaffinity(0)),
        "python": platform.python_version(),
        "packages": [f"{name} {installed[name]}" for name in _PACKAGES if name in installed],
    }


def write(folder, rows, command):
    """Write the files, given (name, figure, whether the results agreed) for each row. Yield a line about each."""
    setting = _setting(command)
    by_kind = {kind: [row for row in rows if isinstance(row[1], kind)] for kind in KINDS}
    figures = {
        kind.__name__: [{"name": name, "agreed": agreed, **figure._asdict()} for name, figure, agreed in chosen]
        for kind, chosen in by_kind.items()
    }
    lines = [f"- {name}: {', '.join(each) if isinstance(each, list) else each}" for name, each in setting.items()]
    for kind, chosen in by_kind.items():
        lines += ["", f"## {kind.title}", "", *markdown(kind, chosen)] if chosen else []

    folder.mkdir(parents=True, exist_ok=True)
    raw, table, picture = folder / "figures.json", folder / "figures.md", folder / "sizes.svg"
    raw.write_text(json.dumps({"setting": setting, **figures}, indent=1) + "\n")
    table.write_text("\n".join(["# Benchmarks", "", *lines, ""]))
    yield f"Wrote {table} and {raw}."
    picture.unlink(missing_ok=True)  # It would be taken for this run's.
    if by_kind[Point] and (points := plot.points_in(raw)):
        try:
            plot.draw(points, picture)
            yield f"Wrote {picture}."
        except ImportError:
            yield f"No plot without matplotlib. Where that is installed: python -m bench.plot {picture} {raw}"
