"""Records of the kernels, transfers and compiles behind a call."""

import contextlib
import contextvars
import dataclasses
import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .memory.place import Device

log = logging.getLogger("pydpl")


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


_open: list[Trace] = []
# Work that runs later on another thread reports to the traces that were open when it was asked for.
_inherited: contextvars.ContextVar[tuple[Trace, ...] | None] = contextvars.ContextVar("traces", default=None)


@contextlib.contextmanager
def trace() -> Iterator[Trace]:
    """Record the kernels, transfers and compiles of every call made, by any thread, inside the block.

    >>> with trace() as t:
    ...     _ = dpl.reduce(dpl.par, np.ones(10))
    >>> [kernel.name for kernel in t.kernels], t.transfers
    (['reduce'], [])
    """
    recording = Trace()
    _open.append(recording)
    try:
        yield recording
    finally:
        _open.remove(recording)


def listeners() -> tuple[Trace, ...]:
    inherited = _inherited.get()
    return tuple(_open) if inherited is None else inherited


def detached_context() -> contextvars.Context:
    """Return a context in which work reports to the traces that are open now, even after they close."""
    context = contextvars.copy_context()
    context.run(_inherited.set, listeners())
    return context


def record_kernel(name: str, device: "Device", seconds: float) -> None:
    for listener in listeners():
        listener.kernels.append(KernelRecord(name, device, seconds))


def record_compile(name: str, seconds: float) -> None:
    log.debug("compiled %s in %.3f s", name, seconds)
    for listener in listeners():
        listener.compiles.append(CompileRecord(name, seconds))


def record_transfer(transfer: TransferRecord, what: str, reason: str) -> None:
    log.debug(
        "transfer of %s, %d bytes from %s to %s, by route %r: %s",
        *(what, transfer.nbytes, transfer.source, transfer.target, transfer.route, reason),
    )
    for listener in listeners():
        listener.transfers.append(transfer)
