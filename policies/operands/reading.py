"""How the walk over a call's arguments gets at their values.

There is one walk (arguments.py and capture.py). This plain `Reading` just hands it the values. A `Transcript` also
writes down the checks and fetches, which become the straight-line code that reads later calls. So each method is
told `at`, an expression for the value in that code.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from ..compiler.constants import number_of
from ..interop.foreign import as_buffer
from ..memory.buffer import Buffer

MISSING = object()


class UnusualError(Exception):
    """A transcript cannot repeat how this value is read. The arguments are frozen by a plain reading first."""


class Stored(NamedTuple):
    """A captured number that kernels find in memory, so that it can change without a new plan or graph."""

    code: str
    """As `struct` has it."""
    address: int


def is_future(value: Any) -> bool:
    return hasattr(type(value), "_pydpl_call")


class Reading:
    is_transcribed = False

    def __init__(self, resolve: Callable[[Any], Any] | None = None) -> None:
        self._resolve, self.waits = resolve, resolve is not None
        self.operands = 0
        """How many arrays and ranges the argument at hand has shown so far."""
        self.is_writing = False
        """Whether the argument at hand is one that the call writes."""
        self.touched: list[tuple[Any, bool]] = []
        """The buffers and the unresolved futures that have been met, and whether each may be written."""

    def follow(self, at: str, step: str) -> str:
        """Return a name for `step`, in which {} stands for `at`."""
        return at

    def require(self, at: str, condition: str, *constants: Any) -> None:
        """In `condition`, {0} stands for `at` and the other numbers for the constants."""

    def require_code(self, at: str, function: Any) -> None:
        pass

    def unusual(self) -> None:
        pass

    def own_range(self, at: str, operand: Any) -> None:
        """Meet an operand that makes its own range, as a distributed array does."""
        self.unusual()

    def value(self, at: str, value: Any) -> Any:
        """Return something that may differ in later calls, and that the plan only hands on."""
        return value

    def integer(self, at: str, value: int) -> Any:
        return value

    def number(self, at: str, value: Any) -> tuple[Any, ...]:
        """Return the machine parts of a number."""
        return number_of(value)[1]  # type: ignore[index]

    def integers(self, at: str, value: range) -> Any:
        return value

    def stored(self, at: str, number: Stored) -> Any:
        return number

    def array(self, at: str, array: Any, label: str) -> Buffer:
        return as_buffer(array, label)

    def buffer(self, at: str, buffer: Buffer) -> Buffer:
        return buffer

    def future(self, at: str, future: Any) -> tuple[str | None, Any]:
        """Return what stands for a future, which may still be one, and where that is read, if it has to be."""
        return at, future if self._resolve is None else self._resolve(future)

    def touch(self, leaves: Iterable[Any], is_written: bool) -> None:
        self.touched += [(leaf, is_written) for leaf in leaves if isinstance(leaf, Buffer) or is_future(leaf)]


def waiting() -> Reading:
    """Return a reading that takes futures for their results."""
    return Reading(lambda future: future.result())


def resolved(value: Any) -> Any:
    return value.result() if is_future(value) else value
