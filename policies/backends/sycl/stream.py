"""A SYCL queue as a stream. dpctl has no graphs, so a recording is a loop of submissions."""

import ctypes
import functools
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...execution.call import Work
from ...execution.stream import Stream
from ...memory import ordering
from ...memory.buffer import NDArray
from ...memory.mailboxes import CONTENTS_OFFSET, Mailbox
from ...support import tracing
from ...support.errors import DeviceError
from . import waiting
from .place import SyclPlace

_CANCELLED = -1


class SyclStream(Stream):
    place: SyclPlace
    is_synchronous = False

    def __init__(self, place: SyclPlace, native: Any = None) -> None:
        self.native = native or self._new_native(place)
        self._is_adopted, self.is_in_order = native is not None, self.native.is_in_order
        super().__init__(place, self._is_adopted and self.is_in_order)
        self.own_work = (None, *[waiting.work_on(self.native)] * self.is_in_order)
        self._last: list[Any] = []
        """The event of the last submission."""
        self._awaited: list[Any] = []
        """Other queues' events, which the next submission follows."""

    def _new_native(self, place: SyclPlace) -> Any:
        """Reuse the queue of a policy that is gone, because Intel's CPU runtime keeps 11 KB of each for ever."""
        try:
            native = place.spare_queues.pop()
        except IndexError:
            native = place.dpctl.SyclQueue(
                place.context, place.device._native, property=["in_order", "enable_profiling"]
            )
        weakref.finalize(self, place.spare_queues.append, native).atexit = False
        return native

    def _dependencies(self) -> list[Any]:
        awaited, self._awaited = self._awaited, []
        return awaited if self.is_in_order else awaited + self._last

    def launch(self, kernel: Any, launches: Sequence[tuple[int, ...]], mailbox: Mailbox | None, packed: bytes) -> None:
        """Each launch is its number of groups, their lanes, and the kernel's last arguments."""
        place, native = self.place, self.native
        if kernel.fits_by_value:
            argument = place.dpctl.RawKernelArg(packed)
        else:
            self.in_use.append(in_memory := place.mailboxes.take(len(packed)))
            ctypes.memmove(in_memory.host_address + CONTENTS_OFFSET, packed, len(packed))
            argument = ctypes.c_ulonglong(in_memory.address + CONTENTS_OFFSET)
        status = place.status_word(mailbox.address) if mailbox else place.unused_status
        events, began = [], time.perf_counter()
        try:
            for groups, lanes, *integers in launches:
                arguments = [argument, *kernel.status_arguments(status), *map(ctypes.c_longlong, integers)]
                self._last = [
                    native.submit_async(kernel.native, arguments, [groups * lanes], [lanes], self._dependencies())
                ]
                events += self._last
        except place.dpctl.SyclKernelSubmitError as error:
            raise DeviceError(f"{place} refused a kernel: {error}") from error
        if traces := tracing.listeners():
            self.in_use.append(functools.partial(self._report, traces, kernel.name, events, began))

    def _report(self, traces: Any, name: str, events: list[Any], began: float) -> None:
        seconds = time.perf_counter() - began
        if self.native.has_enable_profiling:
            seconds = sum(event.profiling_info_end - event.profiling_info_start for event in events) / 1e9
        tracing.record_kernel(name, self.place.device, seconds, traces)

    def upload(self, address: int, table: NDArray) -> None:
        target, source = self.place.usm(address, table.nbytes), table.view(np.uint8)
        self._last = [self.native.memcpy_async(target, source, table.nbytes, self._dependencies())]

    def mark(self) -> Any:
        """Without a submission, unless the call has made none and must still come after something."""
        if self._awaited:
            self._last = [self.native.submit_barrier(self._dependencies())]
        return self._last[0] if self._last else self.place.dpctl.SyclEvent()

    def follow(self, event: Any) -> None:
        with self.lock:
            self._awaited.append(event)

    def follow_owner(self, pending: Any) -> bool:
        other = getattr(pending, "__self__", None)
        if getattr(pending, "__func__", None) is not waiting.wait_for_queue or not other.is_in_order:  # type: ignore[union-attr]
            return False
        if other != self.native:
            self.follow(other.submit_barrier())  # type: ignore[union-attr]
        return True

    def wait_for_event(self, event: Any, seconds: float | None) -> bool:
        return waiting.wait_for(event, seconds)

    def end_of_blocking_call(self, work: Work) -> Callable[[], Any]:
        # A brief call is waited for in the cheapest way, which is deaf to Ctrl-C.
        is_brief = work.is_brief and not (self._is_adopted or ordering.busy or work.has_prerequisites)
        return self.mark().wait if is_brief else functools.partial(waiting.wait_for, self.mark())

    def wait_for_native(self) -> None:
        self.place.check_usable()
        waiting.wait_for_queue(self.native)

    def cancel(self, mailboxes: Sequence[Mailbox]) -> None:
        """Work-items that have not started then do nothing. A call of several steps may need them all to end."""
        if len(mailboxes) == 1:
            mailboxes[0].status.value = _CANCELLED
