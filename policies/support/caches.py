"""What is remembered about types and kernels. It is all dropped now and then, which keeps memory bounded.

Nothing else refers to a kernel but the calls and recordings that use it, so one that is no longer used is unloaded.
The others come back from the disk cache.
"""

import functools
import itertools
import weakref
from collections.abc import Callable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])
MOST_KERNELS = 1024

_functions: list[Any] = []
_tables: "weakref.WeakValueDictionary[int, Table]" = weakref.WeakValueDictionary()
_loaded = itertools.count(1)


class Table(dict[Any, Any]):
    def __init__(self) -> None:
        _tables[id(self)] = self


def remembered(function: F) -> F:
    _functions.append(cached := functools.cache(function))
    return cast(F, cached)


def note_new_kernel() -> None:
    if next(_loaded) % MOST_KERNELS == 0:
        for function in _functions:
            function.cache_clear()
        for table in list(_tables.values()):
            table.clear()
