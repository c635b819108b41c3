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


class DistributedOperandError(Error):
    """A distributed array was met where one in a single place is needed. Its team can collect it."""

    def __init__(self, label: str, team: Any) -> None:
        super().__init__(f"{label} is distributed, but one array is needed here. Collect it with np.asarray.")
        self.team = team
