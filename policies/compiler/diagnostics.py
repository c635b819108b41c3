"""Errors found while compiling, and errors that a kernel reports while running."""

import builtins
import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..support.errors import CompileError
from .code import Location


class NestingError(CompileError, ValueError):
    """Something is nested past the depth that the manual states."""


class ShapeError(CompileError, ValueError):
    """Arrays in a function do not fit together. Where lengths are not constants, that is found when it runs."""


class AssignedFieldError(Exception):
    """A function assigns to a field of a dataclass, so its program is compiled again with that field in a box."""


SHAPE_ERROR, LINEAR_ALGEBRA_ERROR = "ShapeError", "np.linalg.LinAlgError"
_OTHER_EXCEPTIONS = {SHAPE_ERROR: ShapeError, LINEAR_ALGEBRA_ERROR: np.linalg.LinAlgError}


def exception_named(name: str) -> type[BaseException] | None:
    found = _OTHER_EXCEPTIONS.get(name) or getattr(builtins, name, None)
    return found if isinstance(found, type) and issubclass(found, BaseException) else None


class RefusalError(CompileError):
    """Why something cannot be compiled. On its way out it collects the user's lines that led there."""

    def __init__(self, reason: str, *where: Location, error: type[CompileError] = CompileError) -> None:
        super().__init__(reason)
        self.reason = reason
        self.where = list(where)
        self.error = error

    def for_user(self) -> CompileError:
        if not self.where:
            return self.error(f"{self.reason}.")
        innermost, *callers = self.where
        trail = "".join(f"\n  called from {each}" for each in callers[:4])
        return self.error(f"Cannot compile this function: {self.reason}.\n  {innermost}{trail}")


class Failure(NamedTuple):
    """An exception that a kernel can report. The kernel has only its number, never its text."""

    exception: str | int
    """The name of a built-in class, or the slot of a captured one."""
    arguments: tuple[Any, ...]
    where: Location | None
    keywords: tuple[tuple[str, Any], ...] = ()
    template: str = ""
    """If the arguments have numbers that only the kernel knows: how to make them all."""
    journal: int = -1
    """Then the slot of the journal that those are left in."""

    @property
    def fingerprint(self) -> int:
        return int.from_bytes(hashlib.sha256(repr(self).encode()).digest()[:7])

    def instance(self, operands: Sequence[Any]) -> BaseException:
        cls: Any = exception_named(self.exception) if isinstance(self.exception, str) else operands[self.exception]
        error: BaseException
        try:
            error = cls(*self.arguments, **dict(self.keywords))
        except Exception:
            # Its constructor wanted a value that stayed in the kernel. The class is what callers catch.
            error = cls.__new__(cls, *self.arguments)
        if self.where is not None:
            error.add_note(f"Raised in a kernel by\n  {self.where}")
        return error
