"""The errors that pydpl adds to Python's own."""


class Error(Exception):
    """The base of pydpl's errors."""


class CompileError(Error, TypeError):
    """A function uses something that cannot run in a kernel."""


class AccessError(Error):
    """A strict policy was given an operand that its device cannot reach."""


class DeviceError(Error):
    """A device is missing, or its driver reported a failure."""
