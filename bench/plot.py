"""Plots throughput against size from the figures of one run or several.

python -m bench.plot sizes.svg cpu/figures.json gpu/figures.json
"""

import argparse
import json
from pathlib import Path

from .report import Point

_STYLES = {
    "pydpl": {"color": "#1f6fb4", "linewidth": 2},
    "pydpl, wall time": {"color": "#1f6fb4", "linestyle": ":"},
    "copy": {"color": "#808080", "linestyle": "--"},
}
_PEER_STYLE = {"color": "#d9730d"}


def points_in(path):
    rows = json.loads(Path(path).read_text())["Point"]
    return [Point(*(row[name] for name in Point._fields)) for row in rows if row["agreed"]]


def draw(points, path):
    """Write an SVG with a row for each device and a column for each kind of work."""
    import matplotlib
    from matplotlib.figure import Figure

    devices, works = (list(dict.fromkeys(getattr(each, name) for each in points)) for name in ("device", "work"))
    # Text stays text, which keeps the file small, and a fixed salt keeps its ids the same from run to run.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "pydpl", "font.size": 9}):
        figure = Figure(figsize=(2.8 * len(works), 2.6 * len(devices)), layout="constrained")
        grid = figure.subplots(len(devices), len(works), sharex="row", sharey="row", squeeze=False)
        for device, row in zip(devices, grid, strict=True):
            for work, axes in zip(works, row, strict=True):
                _draw_curves(axes, [each for each in points if (each.device, each.work) == (device, work)])
                axes.set(title=f"{device} {work}", xlabel="elements")
            row[0].set_ylabel("GB/s, of the bytes that must move")
            row[0].legend(frameon=False, fontsize=8)
        figure.savefig(path, format="svg", metadata={"Date": None})


def _draw_curves(axes, points):
    for side in dict.fromkeys(each.side for each in points):
        curve = sorted((each.size, each.gigabytes_per_second) for each in points if each.side == side)
        axes.loglog(*zip(*curve, strict=True), label=side, **_STYLES.get(side, _PEER_STYLE))
    axes.minorticks_off()
    axes.grid(color="#e8e8e8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("svg", help="the file to write")
    parser.add_argument("figures", nargs="+", help="a run's figures.json")
    options = parser.parse_args()
    if not (found := [point for path in options.figures for point in points_in(path)]):
        parser.error("These runs have no sweeps of sizes. Run bench/test_sizes.py.")
    draw(found, options.svg)
