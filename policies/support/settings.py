"""The environment variables that pydpl reads. Each is read when it is needed, so a program may set it late."""

import os

from .cpu_quota import cores_in_quota


def _read(name: str) -> str:
    # Some are read on every call, and `os.environ.get` raises two exceptions on its way to finding nothing.
    stored = getattr(os.environ, "_data", None)
    return "" if stored is not None and name.encode() not in stored else os.environ.get(name, "")


def _positive_integer(name: str, meaning: str) -> int | None:
    text = _read(name).strip()
    if not text:
        return None
    if not text.isdecimal() or int(text) < 1:
        raise ValueError(f"{name} is {text!r}. Set it to a positive whole number ({meaning}), or unset it.")
    return int(text)


def thread_count() -> int:
    if _read("PYDPL_NUM_THREADS") and (chosen := _positive_integer("PYDPL_NUM_THREADS", "of threads")):
        return chosen
    cores, allowed = len(os.sched_getaffinity(0)), cores_in_quota()
    return cores if cores < allowed else allowed


def memory_limit() -> int | None:
    return _positive_integer("PYDPL_MEMORY_LIMIT", "of bytes")


def debug() -> bool:
    return _read("PYDPL_DEBUG") not in ("", "0")


def cache_directory() -> str:
    if chosen := os.environ.get("PYDPL_CACHE_DIR"):
        return chosen
    return os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "pydpl")
