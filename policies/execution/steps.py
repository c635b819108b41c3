"""Where a back end sends a job's steps: into a plan, or, within host work, straight to the stream."""

import abc
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..compiler import ir
from ..memory import ordering
from ..memory.buffer import Buffer
from ..support.sizes import cell
from .jobs import Job


class Box(NamedTuple):
    """Memory in which a kernel leaves something: its addresses for kernels and for the host, and what holds it."""

    address: Any
    host_address: Any
    owner: Any

    def cells(self, parts: Sequence[str], offsets: Sequence[int]) -> tuple[Any, ...]:
        return tuple(
            cell(ir.code_of_machine(part), self.address + offset, self.host_address + offset, self.owner)
            for part, offset in zip(parts, offsets, strict=True)
        )


NO_BOX = Box(0, 0, None)


class Steps(abc.ABC):
    gates: Sequence[Box] = ()
    """The mailboxes whose status must be 0 for the next launch to do anything."""

    @abc.abstractmethod
    def allocated(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Return what a function makes for this call. It lasts until the call is over."""

    @abc.abstractmethod
    def address_of(self, function: Callable[[Any], int], memory: Any) -> Any: ...

    def packed(self, pack: Callable[..., bytes], words: Sequence[Any]) -> Any:
        return pack(*words)

    @abc.abstractmethod
    def mailbox(self, nbytes: int) -> Box: ...

    @abc.abstractmethod
    def scratch(self, nbytes: int) -> Any:
        """Return the address of memory on the device, for this call alone."""

    @abc.abstractmethod
    def launch(self, job: Job, binary: Any, box: Box, *arguments: Any, is_brief: bool = False) -> None:
        """Call the stream's `launch`. A host's returns the kernel's status, and a device's leaves it in `box`."""

    @abc.abstractmethod
    def step(self, method: str, target: Buffer, *arguments: Any) -> None:
        """Call another method of the stream, which is given the address of the buffer that it writes."""


class Immediate(Steps):
    """Each step is over when it returns. To the stream this is a call of one step."""

    has_prerequisites = has_producers = writes_operands = False
    can_fail = True

    def __init__(self, stream: Any) -> None:
        self._stream, self._held = stream, list[Any]()
        self._box, self.is_brief = NO_BOX, False

    def allocated(self, function: Callable[..., Any], *arguments: Any) -> Any:
        self._held.append(function(*arguments))
        return self._held[-1]

    def address_of(self, function: Callable[[Any], int], memory: Any) -> Any:
        return function(memory)

    def mailbox(self, nbytes: int) -> Box:
        mailbox = self._stream.place.mailboxes.take(nbytes)
        return Box(mailbox.address, mailbox.host_address, mailbox)

    def scratch(self, nbytes: int) -> Any:
        return self.allocated(self._stream.scratch, nbytes).address

    def launch(self, job: Job, binary: Any, box: Box, *arguments: Any, is_brief: bool = False) -> None:
        if self._stream.is_synchronous:
            if status := self._stream.launch(*arguments):
                raise binary.error(status, job.leaves)
            return
        self._box, self.is_brief, self._error = box, is_brief, functools.partial(binary.error, leaves=job.leaves)
        used = [(job.leaves[slot.position], slot.position in job.info.writes) for slot in job.info.used]
        self._stream.complete(self, (used, "launch", arguments))

    def step(self, method: str, target: Buffer, *arguments: Any) -> None:
        self._stream.complete(self, ([(target, True)], method, (target.address, *arguments)))

    def accesses(self, used: list[tuple[Buffer, bool]], *step: Any) -> list[ordering.Access]:
        return [ordering.access(*each) for each in used]

    def enqueue(self, stream: Any, gate: int, used: Any, method: str, arguments: tuple[Any, ...]) -> None:
        getattr(stream, method)(*arguments)

    def mailboxes(self, *state: Any) -> list[Any]:
        return [] if self._box is NO_BOX else [self._box.owner]

    def failure(self, *state: Any) -> BaseException | None:
        status = 0 if self._box is NO_BOX else self._box.owner.status.value
        return self._error(status) if status else None

    def finish(self, policy: Any, *state: Any) -> None:
        pass
