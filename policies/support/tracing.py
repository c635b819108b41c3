"""Reports the kernels, transfers and compiles behind a call, to open traces and to the log."""

import contextvars
import sys
from typing import TYPE_CHECKING, Any

from .lazy import importer

if TYPE_CHECKING:
    from .trace_records import Trace
    from .trace_records import TransferRecord as TransferRecord

__getattr__ = _record_class = importer(globals(), {".trace_records": "CompileRecord KernelRecord TransferRecord"})


class _Log:
    """The logger "pydpl". Until somebody has imported `logging`, nobody can have asked for debugging messages."""

    _logger: Any = None

    def debug(self, *message: Any) -> None:
        if "logging" in sys.modules:
            self.__getattr__("debug")(*message, stacklevel=2)

    def __getattr__(self, method: str) -> Any:
        if self._logger is None:
            import logging

            self._logger = logging.getLogger("pydpl")
        return getattr(self._logger, method)


log = _Log()


open_traces: list["Trace"] = []
# Work that runs later on another thread reports to the traces that were open when it was asked for.
_inherited: contextvars.ContextVar[tuple["Trace", ...] | None] = contextvars.ContextVar("traces", default=None)


def listeners() -> tuple["Trace", ...]:
    inherited = _inherited.get()
    return inherited if inherited is not None else tuple(open_traces) if open_traces else ()


def report_to(traces: tuple["Trace", ...]) -> None:
    """Make the work in this context report to these traces, even after they close."""
    _inherited.set(traces)


def record_kernel(name: str, device: Any, seconds: float, traces: tuple["Trace", ...] | None = None) -> None:
    for listener in listeners() if traces is None else traces:
        listener.kernels.append(_record_class("KernelRecord")(name, device, seconds))


def record_compile(name: str, seconds: float) -> None:
    log.debug("compiled %s in %.3f s", name, seconds)
    for listener in listeners():
        listener.compiles.append(_record_class("CompileRecord")(name, seconds))


def record_transfer(transfer: "TransferRecord", what: str, reason: str) -> None:
    log.debug(
        "transfer of %s, %d bytes from %s to %s, by route %r: %s",
        *(what, transfer.nbytes, transfer.source, transfer.target, transfer.route, reason),
    )
    for listener in listeners():
        listener.transfers.append(transfer)
