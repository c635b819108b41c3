"""Launches kernels on PyTorch's current CUDA stream, and does not wait for them.

PyTorch reuses memory in the order of that stream, so nothing has to keep a call's tensors alive. Scratch memory is
PyTorch's too, which is what lets a graph that it captures own that memory.
"""

import collections
import contextlib
import functools
import threading
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from ..policies.backends.cuda import runtime
from ..policies.backends.cuda.driver import check
from ..policies.backends.cuda.place import LEGACY_STREAM, CudaPlace
from ..policies.backends.cuda.queue import CudaQueue
from ..policies.backends.cuda.stream import BYTES_BEFORE_SLOTS, CudaStream
from ..policies.calls.policy import Policy
from ..policies.interop import tensors
from ..policies.memory.buffer import Buffer

_BYTE = np.dtype(np.uint8)
_MOST_ERRORS = 64
_current_handle = tensors.stream_finder("torch")


def _is_captured(handle: int) -> bool:
    return handle > LEGACY_STREAM and tensors.is_capturing()


class _Unwaited:
    """The calls on one GPU whose kernels report to mailboxes, and the errors that nobody has been told of yet."""

    def __init__(self) -> None:
        self.running: collections.deque[tuple[Any, Any, Any, tuple[Any, ...]]] = collections.deque()
        """Each is a stream, the event at the call's end, its plan, and that plan's state."""
        self.captured: list[tuple[Any, tuple[Any, ...]]] = []
        """A graph may run them again at any time, so their kernels and mailboxes are kept for good."""
        self.failing: list[tuple[Any, tuple[Any, ...]]] = []
        self._errors: collections.deque[BaseException] = collections.deque(maxlen=_MOST_ERRORS)
        self._lock = threading.Lock()

    def look(self, seconds: float | None) -> None:
        with self._lock:
            while self.running and self.running[0][0].wait_for_event(self.running[0][1], seconds):
                *_, work, state = self.running.popleft()
                if (error := work.failure(*state)) is not None:
                    self._errors.append(error)
                    for mailbox in work.mailboxes(*state):
                        mailbox.is_spoilt = True

    def raise_error(self, place: CudaPlace) -> None:
        """The later errors most likely follow from the first, so they are dropped."""
        self.look(None)
        with self._lock:
            for work, state in self.failing:
                if (error := work.failure(*state)) is not None:
                    self._errors.append(error)
                    for mailbox in work.mailboxes(*state):
                        place.clear_mailboxes(mailbox.address, mailbox.host_address, 4)
            errors = [self._errors.popleft() for _ in range(len(self._errors))]
        if errors:
            errors[0].add_note("It comes from an earlier call, which PyTorch differentiated, traced or captured.")
            raise errors[0]


@functools.cache
def _unwaited(place: CudaPlace) -> _Unwaited:
    found = _Unwaited()
    place.raise_unwaited = functools.partial(found.raise_error, place)
    return found


class _Stream(CudaStream):
    def scratch(self, nbytes: int) -> Buffer:
        memory = torch.empty(nbytes, dtype=torch.uint8, device=self.place.ordinal)
        return Buffer(memory.data_ptr(), (nbytes,), (1,), _BYTE, memory, place=self.place, kind="device")

    def _new_slots(self, nbytes: int) -> Any:
        """They last for one call, and start cleared, because a graph would freeze their epochs."""
        memory = self.scratch(BYTES_BEFORE_SLOTS + nbytes)
        self.clear(memory.address, memory.size)
        slots: Any = types.SimpleNamespace(
            memory=memory, address=memory.address + BYTES_BEFORE_SLOTS, room=nbytes, epoch=0, is_kept=True
        )
        self._slots = slots
        return slots

    def enqueue(self, work: Any, state: tuple[Any, ...]) -> None:
        unwaited, is_captured = _unwaited(self.place), _is_captured(self._number)
        if not is_captured and not self._is_free_for(work, state):
            self.wait_for_turn(work, state)
        with self.lock:
            try:
                work.enqueue(self, 0, *state)
            finally:
                self._slots, reports, self.in_use = None, self.in_use, []
        if is_captured:
            unwaited.captured.append(kept := (work, _without_scratch(state)))
            unwaited.failing += [kept] * work.can_fail
            return
        if work.mailboxes(*state):
            unwaited.running.append((self, self.mark(), work, _without_scratch(state)))
            unwaited.look(0)
        if reports:  # Of their times, to a trace.
            self.wait_for_native()
            for report in reports:
                report()


def _without_scratch(state: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(None if type(each) is Buffer and isinstance(each.owner, torch.Tensor) else each for each in state)


class _Policy(Policy):
    __slots__ = ()
    _stream: _Stream

    def _run(self, work: Any, state: tuple[Any, ...]) -> None:
        self._stream.within(self._stream.enqueue, work, state)

    def _call_frozen(self, *arguments: Any) -> Any:
        if tensors.is_capturing():
            raise RuntimeError("This call needs the host between its kernels, so no CUDA graph can capture it.")
        return super()._call_frozen(*arguments)


@functools.lru_cache(64)
def _policy_on(ordinal: int, handle: int) -> _Policy:
    place, native = runtime.primary_place(ordinal), torch.cuda.current_stream(ordinal)
    queue = CudaQueue(place, native, handle or LEGACY_STREAM)
    queue.stream = _Stream(place, native, handle or LEGACY_STREAM)
    return _Policy(queue)


@contextlib.contextmanager
def _relaxed(api: Any) -> Iterator[None]:
    """A capture forbids loading kernels and allocating mailboxes, though neither touches its stream."""
    relaxed = api.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    before = check(api.cuThreadExchangeStreamCaptureMode(relaxed), "capturing")
    try:
        yield
    finally:
        api.cuThreadExchangeStreamCaptureMode(before)


def launch(kernel: Callable[..., None], lists: Sequence[Sequence[Any]]) -> None:
    ordinal = lists[0][-1].get_device()
    handle = _current_handle(ordinal)
    policy = _policy_on(ordinal, handle)
    if not _is_captured(handle):
        return kernel(policy, *lists)
    with _relaxed(policy._stream.place.api):
        kernel(policy, *lists)
