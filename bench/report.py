"""The figures that a benchmark records, and the tables that show them."""

from typing import NamedTuple


class Speed(NamedTuple):
    """Best seconds. The ratio is how many times as fast as the peer pydpl is."""

    ours: float
    peer_name: str
    peer: float
    floor: float | None

    heading = ("ours ms", "peer", "peer ms", "ratio", "floor")

    @property
    def is_met(self):
        return self.floor is None or self.peer / self.ours >= self.floor

    def cells(self):
        floor = "" if self.floor is None else f"{self.floor:.2g}x"
        return (
            f"{self.ours * 1e3:.3f}",
            self.peer_name,
            f"{self.peer * 1e3:.3f}",
            f"{self.peer / self.ours:.2f}x",
            floor,
        )


class Footprint(NamedTuple):
    """Bytes of working memory."""

    used: int
    most: int

    heading = ("used MiB", "at most MiB")

    @property
    def is_met(self):
        return self.used <= self.most

    def cells(self):
        return f"{self.used / 2**20:.2f}", f"{self.most / 2**20:.2f}"


def table(kind, rows):
    """Return the lines of a table, given (name, figure, whether the results agreed) for each row."""
    cells = [("", *kind.heading, "")]
    for name, figure, agreed in rows:
        cells.append((name, *figure.cells(), "FAILED" if not agreed else "" if figure.is_met else "MISSED"))
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in cells]
