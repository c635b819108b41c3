"""The figures that a benchmark records, and the tables that show them."""

from typing import NamedTuple


class Speed(NamedTuple):
    """Best seconds. The ratio is how many times as fast as the peer pydpl is."""

    ours: float
    peer_name: str
    peer: float
    floor: float | None

    title = "Speed, best of each"
    heading = ("ours ms", "peer", "peer ms", "ratio", "floor")

    @property
    def is_met(self):
        return self.floor is None or self.peer / self.ours >= self.floor

    def cells(self):
        floor = "" if self.floor is None else f"{self.floor:.3g}x"
        return (
            _milliseconds(self.ours),
            self.peer_name,
            _milliseconds(self.peer),
            f"{self.peer / self.ours:.2f}x",
            floor,
        )


class Footprint(NamedTuple):
    """Bytes of working memory."""

    used: int
    most: int

    title = "Working memory"
    heading = ("used MiB", "at most MiB")

    @property
    def is_met(self):
        return self.used <= self.most

    def cells(self):
        return f"{self.used / 2**20:.2f}", f"{self.most / 2**20:.2f}"


class Point(NamedTuple):
    """One side's best seconds at one size of a sweep."""

    device: str
    work: str
    side: str
    size: int
    bytes_moved: int
    seconds: float

    title = "Throughput by size, GB/s"

    @property
    def gigabytes_per_second(self):
        return self.bytes_moved / self.seconds / 1e9


KINDS = (Speed, Footprint, Point)


def _milliseconds(seconds):
    return f"{seconds * 1e3:.3f}" if seconds >= 1e-4 else f"{seconds * 1e3:.4f}"


def _cells_of_sweeps(rows):
    """A row for each sweep and size, and a column for each side."""
    sides, speeds = list(dict.fromkeys(point.side for _, point, _ in rows)), {}
    for name, point, agreed in rows:
        speeds.setdefault((name, f"{point.size:,}", agreed), {})[point.side] = f"{point.gigabytes_per_second:.2f}"
    yield "", "elements", *sides, ""
    for (name, size, agreed), found in speeds.items():
        yield name, size, *(found.get(side, "") for side in sides), "" if agreed else "FAILED"


def _cells(kind, rows):
    if kind is Point:
        return list(_cells_of_sweeps(rows))
    cells = [("", *kind.heading, "")]
    for name, figure, agreed in rows:
        cells.append((name, *figure.cells(), "FAILED" if not agreed else "" if figure.is_met else "MISSED"))
    return cells


def table(kind, rows):
    """Return the lines of a table, given (name, figure, whether the results agreed) for each row."""
    cells = _cells(kind, rows)
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in cells]


def markdown(kind, rows):
    """As `table`."""
    heading, *body = _cells(kind, rows)
    cells = [heading, ["---"] * len(heading), *((f"`{name}`", *rest) for name, *rest in body)]
    return [f"| {' | '.join(row)} |" for row in cells]
