"""Where and how algorithms run. Internal: programs use the names that `pydpl` exports."""

import sys

_NEWEST_MINOR_VERSION = 15

# Each release changes the bytecode, at times only in its meaning, which the compiler could not notice.
if sys.version_info[:2] > (3, _NEWEST_MINOR_VERSION):
    raise ImportError(
        "pydpl compiles functions from their bytecode, "
        f"and knows only that of Python 3.11 to 3.{_NEWEST_MINOR_VERSION}. "
        f"This is Python {sys.version_info[0]}.{sys.version_info[1]}. Update pydpl, or use one of those versions."
    )
