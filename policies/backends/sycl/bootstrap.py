"""Makes Intel's CPU runtime from PyPI visible. The file that should announce it names a path that does not exist."""

import os
import sys

_VARIABLE = "OCL_ICD_FILENAMES"


def find_library(name: str) -> str | None:
    """Return the path of one of Intel's libraries. Wheels put them in lib/, two levels above site-packages."""
    folders = [os.path.normpath(os.path.join(each, "../..")) for each in sys.path if each.endswith("-packages")]
    folders.append(os.path.join(sys.prefix, "lib"))
    return next((path for each in folders if os.path.exists(path := os.path.join(each, name))), None)


def announce_cpu_runtime() -> None:
    """Add the runtime to OpenCL's list of drivers. This loads nothing.

    It must happen when pydpl is imported: the list is read once, at the first device query, which may be the user's.
    """
    found = find_library("libintelocl.so")
    listed = [path for path in os.environ.get(_VARIABLE, "").split(":") if path]
    if found is not None and found not in listed:
        os.environ[_VARIABLE] = ":".join([*listed, found])
