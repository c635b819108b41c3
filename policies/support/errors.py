"""The errors that pydpl adds to Python's own."""

from typing import Any


class Error(Exception):
    """The base of pydpl's errors."""


class CompileError(Error, TypeError):
    """A function uses something that cannot run in a kernel."""


class AccessError(Error):
    """A strict policy was given an operand that its device cannot reach."""


class DeviceError(Error):
    """A device is missing, or its driver reported a failure."""


class ReadOnlyError(ValueError):
    def __init__(self, label: str) -> None:
        super().__init__(label)
        self.label = label

    def __str__(self) -> str:
        return f"{self.label} would be written, but it is read-only. Pass a writable array or a copy."


class TrackedTensorError(Exception):
    """A tensor was met that PyTorch keeps track of. A policy hands the call to `pydpl.pytorch`, if it can."""

    at: str | None = None
    """Where a transcript finds the tensor."""

    def __init__(self, message: str, tensor: Any = None, label: str = "") -> None:
        super().__init__(message)
        self.tensor, self.label = tensor, label

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args


class GradientError(TrackedTensorError, TypeError):
    """It requires gradients, and grad mode is on."""


class GraphError(TrackedTensorError, RuntimeError):
    """It is being traced, or its stream is being captured."""


class DistributedOperandError(Error):
    """A distributed array was met where one in a single place is needed. Its team can collect it."""

    def __init__(self, label: str, team: Any) -> None:
        super().__init__(f"{label} is distributed, but one array is needed here. Collect it with np.asarray.")
        self.team = team
