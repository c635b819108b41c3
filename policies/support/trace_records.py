"""A trace, and the records that it holds."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING

from .tracing import open_traces

if TYPE_CHECKING:
    from ..memory.place import Device


@dataclasses.dataclass(frozen=True)
class KernelRecord:
    name: str
    device: "Device"
    seconds: float


@dataclasses.dataclass(frozen=True)
class TransferRecord:
    route: str
    nbytes: int
    seconds: float
    source: str
    target: str


@dataclasses.dataclass(frozen=True)
class CompileRecord:
    name: str
    seconds: float


@dataclasses.dataclass(eq=False)
class Trace:
    """What ran while a `trace()` block was open. `print` shows it as a table."""

    kernels: list[KernelRecord] = dataclasses.field(default_factory=list)
    transfers: list[TransferRecord] = dataclasses.field(default_factory=list)
    compiles: list[CompileRecord] = dataclasses.field(default_factory=list)

    def __str__(self) -> str:
        rows = [("compile", c.name, "", c.seconds) for c in self.compiles]
        rows += [("transfer", t.route, f"{t.nbytes:,} B, {t.source} -> {t.target}", t.seconds) for t in self.transfers]
        rows += [("kernel", k.name, k.device.id, k.seconds) for k in self.kernels]
        table = [("event", "name", "where", "ms"), *((*row[:3], f"{row[3] * 1e3:.3f}") for row in rows)]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        return "\n".join("  ".join([*map(str.ljust, row[:3], widths), row[3].rjust(widths[3])]) for row in table)


@contextlib.contextmanager
def trace() -> Iterator[Trace]:
    """Record the kernels, transfers and compiles of every call made, by any thread, inside the block.

    >>> with trace() as t:
    ...     _ = dpl.reduce(dpl.par, np.ones(10))
    >>> [kernel.name for kernel in t.kernels], t.transfers
    (['reduce'], [])
    """
    recording = Trace()
    open_traces.append(recording)
    try:
        yield recording
    finally:
        open_traces.remove(recording)
