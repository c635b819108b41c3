"""Threads that share one call's work, and its interruption. None outlives the call."""

import contextvars
import ctypes
import threading
from collections.abc import Callable, Sequence

_NAME = "pydpl-companion"
_raise_in_thread = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_ulong, ctypes.py_object)(
    ("PyThreadState_SetAsyncExc", ctypes.pythonapi)
)


def checkpoint() -> None:
    """Entering any Python function runs signal handlers, and raises what another thread has sent to this one."""


def can_be_interrupted() -> bool:
    """Whether Ctrl-C reaches this thread: as a signal, or passed on."""
    thread = threading.current_thread()
    return thread is threading.main_thread() or thread.name == _NAME


class _Companion:
    def __init__(self, task: Callable[[], None]) -> None:
        self.task = task
        self.error: BaseException | None = None
        self._is_stopped = self._is_awaited = False
        self._working_thread: int | None = None
        self._unfinished = threading.Lock()
        self._unfinished.acquire()

    def start(self) -> bool:
        try:
            threading.Thread(target=contextvars.copy_context().run, args=(self._run,), name=_NAME).start()
        except RuntimeError:  # The interpreter is shutting down, or is out of threads.
            return False
        self._is_awaited = True
        return True

    def _run(self) -> None:
        try:
            try:
                self._working_thread = threading.get_ident()
                if not self._is_stopped:
                    self.task()
            finally:
                self._working_thread = None
                checkpoint()
        except BaseException as error:
            self.error = error
        self._unfinished.release()

    def stop(self) -> None:
        """Only the main thread gets signals, so this passes Ctrl-C on, once."""
        if not self._is_stopped:
            self._is_stopped, thread = True, self._working_thread
            if thread is not None:
                self._is_awaited = True
                _raise_in_thread(thread, KeyboardInterrupt)

    def wait(self) -> None:
        if self._is_awaited:
            with self._unfinished:
                pass


def run_together(tasks: Sequence[Callable[[], None]]) -> None:
    """Run the first task on this thread, and each other on one of its own.

    An error on this thread interrupts the others. Either way they have ended when this returns or raises.
    """
    companions = [_Companion(task) for task in tasks[1:]]
    try:
        for task in [*tasks[:1], *(each.task for each in companions if not each.start())]:
            task()
        for each in companions:
            each.wait()
    except BaseException:
        while True:
            try:
                for each in companions:
                    each.stop()
                for each in companions:
                    each.wait()
                break
            except KeyboardInterrupt:
                continue
        raise
    for each in companions:
        if each.error is not None:
            raise each.error
