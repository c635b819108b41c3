"""Compiles a peer into a shared library."""

import ctypes
import shutil
import subprocess
from pathlib import Path


class UnavailableError(Exception):
    """This machine cannot build a peer."""


def shared_library(compiler, source, options, folder):
    if shutil.which(compiler) is None:
        raise UnavailableError(f"{source} needs {compiler}, which is not on the PATH.")
    library = folder / f"{source}.so"
    command = [compiler, "-O3", "-std=c++17", "-shared", Path(__file__).with_name(source), "-o", library, *options]
    built = subprocess.run(command, capture_output=True, text=True)
    if built.returncode:
        raise UnavailableError(f"{compiler} could not build {source}:\n{built.stderr[-2000:]}")
    return ctypes.CDLL(str(library))
