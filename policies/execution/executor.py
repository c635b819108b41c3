"""What an algorithm's body is given in place of the caller's policy."""

from typing import Any

from .queue import Queue


class Executor:
    __slots__ = ("__weakref__", "_is_strict", "_queue")
    _queue: Queue[Any]
    _is_strict: bool

    def __init__(self, queue: Queue[Any], strict: bool = False) -> None:
        object.__setattr__(self, "_queue", queue)
        object.__setattr__(self, "_is_strict", strict)
