"""The disk cache of everything that needs the compiler. A missing, stale or damaged entry is built again.

Entries hold native code, so only a folder that belongs to this user, and that nobody else can write, is used.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..support import settings
from ..support.forks import compiling
from ..support.tracing import log

T = TypeVar("T")
MOST_BYTES = 512 << 20
_WRITES_BETWEEN_TRIMS = 128


def _read(*path: str) -> bytes:
    # Without pathlib, whose import would add a tenth to pydpl's.
    with open(os.path.join(*path), "rb", buffering=0) as file:
        return file.readall()


def _remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


@functools.cache
def _version() -> bytes | None:
    """A digest of pydpl's own source, on which every kernel depends, or None where that is not in plain files."""
    digest = hashlib.sha256(f"{sys.implementation.cache_tag} {np.__version__}".encode())
    try:
        _read(__file__)
        for folder, subfolders, files in os.walk(os.path.abspath(os.path.join(__file__, "../../..")), followlinks=True):
            subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
            for name in sorted(files):
                digest.update(_read(folder, name))
    except OSError as error:
        log.debug("not caching kernels on disk, because pydpl's source cannot be read: %s", error)
        return None
    return digest.digest()


def cached(key: tuple[Any, ...], build: Callable[[], T]) -> T:
    """Return what `build` gave for `key` in any process. `repr(key)` must say all that it depends on."""
    with compiling:
        if (version := _version()) is None or (folder := _private_folder()) is None:
            return build()
        name = hashlib.sha256(version + repr(key).encode()).hexdigest()
        with contextlib.suppress(OSError), open(os.path.join(folder, name), "rb", buffering=0) as file:
            # The file too, because whoever can write the folder's parent may have swapped the folder by now.
            if _is_private(os.fstat(file.fileno())) and (entry := file.readall())[:32] == _seal(name, entry[32:]):
                stored: T = pickle.loads(entry[32:])
                return stored
        built = build()
        _write(folder, name, pickle.dumps(built))
        return built


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.getuid() and not status.st_mode & 0o022


def _seal(name: str, payload: bytes) -> bytes:
    return hashlib.sha256(name.encode() + payload).digest()


def _private_folder() -> str | None:
    parent = settings.cache_directory()
    folder = os.path.join(parent, f"kernels-{os.getuid()}")
    try:
        os.makedirs(parent, 0o700, exist_ok=True)
        os.makedirs(folder, 0o700, exist_ok=True)
        status = os.lstat(folder)
    except OSError as error:
        log.debug("not caching kernels on disk: %s", error)
        return None
    if not _is_private(status):
        _warn_of_shared(folder)
        return None
    return folder


@functools.cache
def _warn_of_shared(folder: str) -> None:
    log.warning("Not caching kernels in %s: others can write there. Set PYDPL_CACHE_DIR to your own folder.", folder)


def _write(folder: str, name: str, payload: bytes) -> None:
    import tempfile

    try:
        # Renamed into place, so that a process that races this one reads a whole entry or none.
        descriptor, temporary = tempfile.mkstemp(dir=folder)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(_seal(name, payload) + payload)
            os.replace(temporary, os.path.join(folder, name))
        finally:
            _remove(temporary)
        # Names are hashes, so this spreads the trimming over processes that write only a few entries each.
        if int(name, 16) % _WRITES_BETWEEN_TRIMS == 0:
            trim(folder)
    except OSError as error:
        log.debug("could not store a kernel in %s: %s", folder, error)


def trim(folder: str) -> None:
    """Delete the entries that were used longest ago, until the rest fit in MOST_BYTES."""
    entries = []
    for entry in os.scandir(folder):
        with contextlib.suppress(FileNotFoundError):  # Another process has renamed or trimmed it.
            entries.append((entry.stat(), entry.path))
    kept = 0
    for status, path in sorted(entries, key=lambda entry: -max(entry[0].st_atime, entry[0].st_mtime)):
        kept += status.st_size
        if kept > MOST_BYTES:
            _remove(path)
