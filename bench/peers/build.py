"""Compiles a peer into a shared library, which is kept until its source or options change."""

import ctypes
import hashlib
import shutil
import subprocess
from pathlib import Path


class UnavailableError(Exception):
    """This machine cannot build a peer."""


def shared_library(compiler, source, options, folder):
    if shutil.which(compiler) is None:
        raise UnavailableError(f"{source} needs {compiler}, which is not on the PATH.")
    path = Path(__file__).with_name(source)
    library = folder / f"{source}-{hashlib.sha256(repr((path.read_text(), options)).encode()).hexdigest()[:12]}.so"
    if not library.exists():
        folder.mkdir(parents=True, exist_ok=True)
        command = [compiler, "-O3", "-std=c++17", "-shared", path, "-o", library, *options]
        built = subprocess.run(command, capture_output=True, text=True)
        if built.returncode:
            raise UnavailableError(f"{compiler} could not build {source}:\n{built.stderr[-2000:]}")
    return ctypes.CDLL(str(library))
