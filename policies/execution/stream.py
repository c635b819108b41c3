"""Runs calls in order on one device.

A call's steps are enqueued by the thread that makes it, behind events for whatever it must follow. A blocking call
then waits once. Only a call that needs the host first goes to the stream's worker thread, and so do those behind it.
"""

import atexit
import bisect
import collections
import contextlib
import contextvars
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from ..memory import ordering
from ..memory.buffer import AllOf, Buffer
from ..memory.place import Place
from ..memory.pool import allocate
from ..support import settings, tracing
from ..support.errors import DeviceError
from ..support.threads import Worker
from .call import Call, Uncollected, Work

T = TypeVar("T")
MOST_BYTES_KEPT = 4 << 20
"""Of scratch memory, by a stream that has nothing to do."""
_BYTE = np.dtype(np.uint8)
_MOST_UNCOLLECTED = 64
_CALLS_BETWEEN_LOOKS = 32
_GRACE_SECONDS = 0.25
_IDLE_LOOK_SECONDS, _EAGER_LOOK_SECONDS = 0.05, 0.0002

_streams: weakref.WeakSet["Stream"] = weakref.WeakSet()
_finishing = threading.RLock()
"""One for all streams, because finishing a call may mean finishing another stream's first."""


class Stream:
    """As it stands, this is the host's, where a step is over when it returns. A device's has events too."""

    is_synchronous = True
    own_work: tuple[Any, ...] = (None,)
    """The forms of an owner's pending work that this stream comes after anyway."""
    has_large_memory = False

    def __init__(self, place: Place, is_users: bool = False) -> None:
        self.place = place
        self.is_users = is_users
        """Whether the program puts work of its own on it, which must find a call's steps there already."""
        self.ledger = ordering.Ledger()
        self.lock = threading.RLock()
        """Held while a call's steps are enqueued, so that calls can share scratch memory."""
        self.in_use: list[Any] = []
        """What the steps enqueued so far hold besides their operands, and the reports of their times."""
        self.callbacks = Worker("pydpl-callbacks")
        self._worker = Worker("pydpl-stream")
        self._last_deferred: Call | None = None
        self._errors: collections.deque[Uncollected] = collections.deque()
        self._scratch: Buffer | None = None
        _streams.add(self)

    # What a device's back end supplies, besides the methods that its steps call.

    def within(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call a function that talks to the driver."""
        return function(*arguments)

    def mark(self) -> Any:
        """Return an event for the end of what has been enqueued."""

    def follow(self, event: Any) -> None:
        """Make what is enqueued from now on wait for an event of the same place."""

    def follow_owner(self, pending: Any) -> bool:
        """Do the same for another library's pending work, or return False if only the host can wait for that."""
        return False

    def wait_for_event(self, event: Any, seconds: float | None) -> bool:
        return True

    def end_of_blocking_call(self, work: Work) -> Callable[[], Any]:
        """Return a wait for what has been enqueued."""
        return tuple

    def wait_for_native(self) -> None:
        """Wait for what other code has put on the native queue."""

    def cancel(self, mailboxes: Sequence[Any]) -> None:
        """Ask the kernels of an interrupted call to end soon."""

    def repeater(self, enqueue: Callable[[Any], None]) -> Callable[[int], None]:
        """Return a function that enqueues the steps of `enqueue(stream)` a number of times, as cheaply as can be."""
        return self.looping(enqueue)

    def looping(self, enqueue: Callable[[Any], None]) -> Callable[[int], None]:
        def repeat(times: int) -> None:
            for _ in range(times):
                enqueue(self)

        return repeat

    def scratch(self, nbytes: int) -> Buffer:
        """Return memory for one call. On a device the next call gets it too, since that runs only afterwards."""
        block = self._scratch
        if block is None or block.size < nbytes:
            self._scratch = block = None
            block = allocate(self.place, (nbytes,), _BYTE)
            self._scratch = None if self.is_synchronous or settings.memory_limit() else block
            self.has_large_memory |= nbytes > MOST_BYTES_KEPT
        return block

    def release_large_memory(self) -> None:
        self.has_large_memory = False
        if (block := self._scratch) is not None and block.size > MOST_BYTES_KEPT:
            self._scratch = None

    # Order.

    def _obstacles(self, work: Work, state: tuple[Any, ...]) -> tuple[list[Call], list[Callable[[], None]]]:
        """Follow all that a call comes after. Return the calls and the owners that only the host can wait for."""
        producers, owners = work.prerequisites(*state) if work.has_prerequisites else ((), ())
        calls = []
        if len(ordering.busy) > (self.ledger in ordering.busy):
            earlier = [*producers, *ordering.conflicts(work.accesses(*state), self.ledger)]
            calls = [each for each in earlier if not (each.stream is self or each.is_done or self._follow_call(each))]
        return calls, [each for each in _flattened(owners) if not self.follow_owner(each)] if owners else []

    def _follow_call(self, call: Call) -> bool:
        if call.stream.place is not self.place or not call.is_enqueued or (event := call.event) is None:
            return False
        self.within(self.follow, event)
        return True

    def wait_for_turn(self, work: Work, state: tuple[Any, ...]) -> None:
        """Wait until a blocking call's steps can be enqueued."""
        if self.ledger.calls and (self.is_synchronous or self._last_deferred is not None):
            self.drain()
        if work.has_prerequisites or len(ordering.busy) > (self.ledger in ordering.busy):
            _wait_for(*self._obstacles(work, state))
            if work.has_producers:
                _raise_producers_error(work, state, waits=False)

    def drain(self) -> None:
        """Wait for the calls made so far or, on a worker, for those before the one that it is running."""
        if self.ledger.calls and (last := self.ledger.newest()) is not None:
            last.wait()

    def wait(self) -> None:
        """Wait for all work and callbacks, and raise the first error that nobody has collected."""
        self.drain()
        with _finishing:  # Whoever finished the last call has handed over its callbacks.
            pass
        self.callbacks.flush()
        self.wait_for_native()
        if self.place.raise_unwaited:
            self.place.raise_unwaited()
        while self._errors:
            with _finishing:
                error = self._errors.popleft().collect() if self._errors else None
            if error is not None:
                raise error

    # Blocking calls on a device.

    def _is_free_for(self, work: Work, state: tuple[Any, ...]) -> bool:
        """Whether a call comes after nothing but what is on this stream already. That is the usual case."""
        busy = ordering.busy
        is_alone = self._last_deferred is None and len(busy) <= (self.ledger in busy)
        return is_alone and (not work.has_prerequisites or work.follows_only(self, *state))

    def run(self, work: Work, state: tuple[Any, ...]) -> None:
        if self.is_synchronous or not self._is_free_for(work, state):
            self.wait_for_turn(work, state)
        self.complete(work, state)

    def complete(self, work: Work, state: tuple[Any, ...]) -> None:
        """Enqueue a call whose turn it is, wait for it, and raise its error."""
        if held := self.within(self._enqueue_and_wait, work, state):
            _report(held)
        if self.ledger.calls:
            self.finish_ended()
        elif self.has_large_memory:
            self.release_large_memory()
        try:
            if self.place.raise_unwaited:
                self.place.raise_unwaited()
            if work.has_producers:
                _raise_producers_error(work, state, waits=True)
            if work.can_fail and (error := work.failure(*state)) is not None:
                raise error
        except BaseException:
            _spoil(work, state)
            raise

    def _enqueue_and_wait(self, work: Work, state: tuple[Any, ...]) -> Sequence[Any]:
        held: list[Any] = []
        try:
            if self.is_synchronous:
                work.enqueue(self, 0, *state)
                return held
            with self.lock:
                work.enqueue(self, 0, *state)
                held, self.in_use = self.in_use, []
                wait = self.end_of_blocking_call(work)
            wait()
        except BaseException:
            if not self.is_synchronous:
                self._abandon(work, state, held)
            raise
        return held

    def _abandon(self, work: Work, state: tuple[Any, ...], held: list[Any]) -> None:
        """A kernel cannot be stopped. Most end soon. One that does not stays on as a call that has no future."""
        call = Call(self, work, state)
        call.is_abandoned, call.error = True, KeyboardInterrupt()
        _spoil(work, state)
        with self.lock:
            self.ledger.add(call)
            self.cancel(work.mailboxes(*state))
            call.held, self.in_use = [*held, *self.in_use], []
            with contextlib.suppress(DeviceError):
                call.event = self.mark()
        _watch()
        call.wait(_GRACE_SECONDS)

    # Calls under `nowait`.

    def submit(self, call: Call) -> None:
        work, state = call.work, call.state
        with self.lock:
            if is_free := not self.is_synchronous and self._is_free_for(work, state):
                self.ledger.add(call)
                self.within(self._enqueue, call, work.prerequisites(*state)[0] if work.is_gated else ())
        if not is_free:
            self._submit_behind_others(call)
        elif not _is_watching:
            _watch()
        if call.number % _CALLS_BETWEEN_LOOKS == 0:
            self.finish_ended()

    def _submit_behind_others(self, call: Call) -> None:
        work, state = call.work, call.state
        calls, owners = self._obstacles(work, state) if ordering.busy or work.has_prerequisites else ((), ())
        if self.is_users and (calls or owners or self._last_deferred) and self._must_not_defer(work, bool(calls)):
            self.drain()
            _wait_for(calls, owners)
            calls = owners = ()
        with self.lock:
            is_quick = not self.is_synchronous or (work.is_brief and not self.ledger.calls)
            if calls or owners or self._last_deferred is not None or not is_quick:
                return self._defer(call, lambda: self._start_after(call, calls, owners))
            if not self.is_synchronous:
                self.ledger.add(call)
            self._start(call)

    def _must_not_defer(self, work: Work, follows_another_stream: bool) -> bool:
        """On the user's stream the caller waits instead, unless the call is held up by others and only reads."""
        return work.writes_operands or not (follows_another_stream or self._last_deferred)

    def submit_host_work(self, call: Call, is_on_device: bool) -> None:
        """Run `call.work.run()`, which makes blocking calls, after the earlier calls."""
        if self.is_users and is_on_device and self._must_not_defer(call.work, bool(self._earlier_elsewhere(call))):
            return self._run_host_work(call)
        with self.lock:
            self._defer(call, lambda: self._run_host_work(call))

    def _earlier_elsewhere(self, call: Call) -> list[Call]:
        producers = [each for each in call.work.prerequisites()[0] if each.stream is not self and not each.is_done]
        return [*producers, *ordering.conflicts(call.accesses(), self.ledger)]

    def _defer(self, call: Call, start: Callable[[], None]) -> None:
        traces, unstarted = tracing.listeners(), threading.Lock()

        def on_worker() -> None:
            ordering.running.set(call.number)
            tracing.report_to(traces)
            try:
                start()
            finally:
                with self.lock:
                    if self._last_deferred is call:
                        self._last_deferred = None
                unstarted.release()

        unstarted.acquire()
        call.unstarted, before = unstarted, self._last_deferred
        try:
            self.ledger.add(call)
            self._last_deferred = call
            self._worker.put(lambda: contextvars.Context().run(on_worker))
        except BaseException:  # Ctrl-C. Nothing may be left waiting for a call that will never run.
            self._last_deferred = before
            self.ledger.remove(call)
            raise

    def _start_after(self, call: Call, calls: Sequence[Call], owners: Sequence[Callable[[], None]]) -> None:
        try:
            _wait_for(calls, owners)
        except Exception as error:
            call.fail(error)
        if self.is_synchronous:
            return self._start(call)
        with self.lock:
            self._start(call)

    def _start(self, call: Call) -> None:
        producers = call.work.prerequisites(*call.state)[0] if call.work.has_producers else ()
        self.within(self._enqueue, call, producers)
        if self.is_synchronous:
            return self._finish([call])
        _watch()

    def _enqueue(self, call: Call, producers: Sequence[Call]) -> None:
        """`producers` are those whose failure it may yet inherit."""
        try:
            if producers or call.error is not None:
                call.producers = producers
                if (
                    error := next((each.error for each in (call, *producers) if each.error is not None), None)
                ) is not None:
                    raise error
            call.work.enqueue(self, 0, *call.state)
        except Exception as error:
            call.fail(error, [call, *producers])
        except BaseException as interrupt:
            call.is_abandoned, call.error, call.pending_result = True, type(interrupt)(), None
            raise
        finally:
            if not self.is_synchronous:
                if self.in_use:
                    call.held, self.in_use = self.in_use, []
                call.event = self.mark()

    def _run_host_work(self, call: Call) -> None:
        try:
            self.drain()
            call.result = call.work.run()
        except BaseException as error:
            if call.unstarted is None and not isinstance(error, Exception):
                raise
            call.fail(error, call.work.prerequisites()[0])
        self._publish([call])

    def failed(self, error: BaseException) -> Call:
        """Return a call that has failed before it could start."""
        call = Call(self, None, ())
        call.fail(error)
        self._publish([call])
        return call

    def succeeded(self, result: Any) -> Call:
        """Return a call whose work another library keeps in order."""
        call = Call(self, None, ())
        call.result, call.has_result = result, True
        self._publish([call])
        return call

    # Finishing.

    def wait_for_call(self, call: Call, seconds: float | None) -> bool:
        """Wait for a call that is enqueued, and finish it and those before it."""
        try:
            if call.event is None:  # It is being enqueued, or that was interrupted.
                with self.lock:
                    call.event = call.event or self.within(self.mark)
            if not self.wait_for_event(call.event, seconds):
                return False
        except DeviceError as error:
            call.fail(error)
        with _finishing:
            if not call.is_done:
                self._finish(self.ledger.through(call))
        return True

    def finish_ended(self) -> None:
        """Finish the calls whose kernels have ended. Never waits."""
        while calls := self.ledger.oldest(2 * _CALLS_BETWEEN_LOOKS):
            count = bisect.bisect(calls, False, key=self._is_running)
            if not (count and self.wait_for_call(calls[count - 1], 0)) or count < len(calls):
                return

    def finish_in_background(self) -> None:
        """As `finish_ended`, on the watcher's thread, whose settings a back end may change for good."""
        self.finish_ended()

    def _is_running(self, call: Call) -> bool:
        try:
            return call.event is None or not call.is_enqueued or not self.wait_for_event(call.event, 0)
        except DeviceError:
            return False

    def _finish(self, calls: list[Call]) -> None:
        """Work out the results of calls that have ended. None of them may wait for another's memory meanwhile."""
        token = ordering.running.set(calls[0].number) if calls[0].number >= 0 else None
        try:
            for call in calls:
                if (work := call.work) is None:
                    continue
                if call.error is None:
                    try:
                        for each in call.producers:
                            each.value()
                        if work.can_fail and (error := work.failure(*call.state)) is not None:
                            raise error
                        call.result = work.finish(None, *call.state)
                    except Exception as error:
                        call.fail(error, call.producers)
                if call.error is not None:
                    _spoil(work, call.state)
                if held := call.held:
                    call.held = ()
                    _report(held)
                call.has_result, call.work, call.state, call.producers = call.error is None, None, (), ()
        finally:
            if token is not None:
                ordering.running.reset(token)
        self._publish(calls)

    def _publish(self, calls: list[Call]) -> None:
        with _finishing:
            for call in calls:
                if call.uncollected is not None:
                    self._errors = collections.deque((each for each in self._errors if each.error), _MOST_UNCOLLECTED)
                    self._errors.append(call.uncollected)
                if (work := call.work) is not None:  # Host work.
                    call.has_result = call.error is None
                    for dependant in work.dependants:
                        dependant.ledger.forget_index()
                    call.work = None
                call.is_done = True
                if call.callbacks:
                    for callback in call.callbacks:
                        self.callbacks.put(callback)
                    call.callbacks = ()
            if calls[0].number < 0:
                calls[0].pending_result = None
                return
            self.ledger.remove(*calls)
            if self.has_large_memory and not self.ledger.calls:
                self.release_large_memory()

    def call_back(self, call: Call, callback: Callable[[], object]) -> bool:
        """Have `callback` called once the call is done, or return False if it already is."""
        with _finishing:
            if call.is_done:
                return False
            call.callbacks = [*call.callbacks, callback]
        _watcher_is_needed.set()
        return True


def _flattened(owners: Iterable[Any]) -> list[Any]:
    found: list[Any] = []
    for pending in owners:
        for each in _flattened(pending) if type(pending) is AllOf else () if pending is None else (pending,):
            if each not in found:
                found.append(each)
    return found


def _wait_for(calls: Sequence[Call], owners: Sequence[Callable[[], None]]) -> None:
    for call in calls:
        call.wait()
    for wait in owners:
        wait()


def _raise_producers_error(work: Work, state: tuple[Any, ...], *, waits: bool) -> None:
    for producer in work.prerequisites(*state)[0]:
        if waits:
            producer.wait()
        if producer.error is not None:
            producer.collect()
            raise producer.error


def _spoil(work: Work, state: tuple[Any, ...]) -> None:
    for mailbox in work.mailboxes(*state):
        mailbox.is_spoilt = True


def _report(held: Sequence[Any]) -> None:
    for each in held:
        if callable(each):
            each()


_watcher = Worker("pydpl-watcher")
"""The thread that finishes the calls that nobody waits for."""
_watcher_is_needed = threading.Event()
_is_watching = False


def _watch() -> None:
    """Have a thread finish the calls that nobody waits for, which lets their operands go and runs their callbacks."""
    global _is_watching
    if not _is_watching:
        _watcher.put(_finish_calls_as_they_end)
        _is_watching = True


def _watched_calls() -> list[Call]:
    calls = [call for ledger in tuple(ordering.busy) for call in tuple(ledger.calls.values())]
    is_leaving = not threading.main_thread().is_alive()
    return [call for call in calls if not (call.stream.is_synchronous or (call.is_abandoned and is_leaving))]


def _finish_calls_as_they_end() -> None:
    global _is_watching
    pause = _IDLE_LOOK_SECONDS
    while True:
        if _watcher_is_needed.wait(pause):
            _watcher_is_needed.clear()
            pause = _EAGER_LOOK_SECONDS
        for ledger in tuple(ordering.busy):
            for oldest in ledger.oldest(1):
                oldest.stream.finish_in_background()
        _is_watching = False  # First, so that a call made from here on starts another round or is seen by this one.
        if not (calls := _watched_calls()):
            return
        _is_watching = True
        is_awaited = any(call.callbacks for call in calls)
        pause = min(1.1 * pause, _IDLE_LOOK_SECONDS / 10) if is_awaited else _IDLE_LOOK_SECONDS
        oldest = calls = None  # type: ignore[assignment]


@atexit.register
def _log_uncollected() -> None:
    for call in _watched_calls():
        call.wait()
    for stream in list(_streams):
        for each in list(stream._errors):
            each.log()


def _forget_parents_calls() -> None:
    """No thread of a forked child would ever finish them."""
    global _is_watching, _watcher_is_needed
    _finishing._at_fork_reinit()  # type: ignore[attr-defined]
    _is_watching, _watcher_is_needed = False, threading.Event()
    for stream in list(_streams):
        stream.lock, stream._last_deferred = threading.RLock(), None
        for call in list(stream.ledger.calls.values()):
            call.error = DeviceError("This call was still pending when the process was forked.")
            call.is_done, call.pending_result = True, None
            stream.ledger.remove(call)
        while stream._errors:
            stream._errors.pop().collect()


os.register_at_fork(after_in_child=_forget_parents_calls)
