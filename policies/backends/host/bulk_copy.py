"""Copies dense host memory on native threads. Staging uses it, because Python threads would queue for the GIL."""

import functools
import struct
from typing import Any

from ...compiler.cache import cached
from ...compiler.memory_access import advance
from ...compiler.program import Program
from ...compiler.types import ADDRESS, PY_INT
from ...support.sizes import divide_up
from . import jit, thread_pool
from .native import call_c

_BLOCK_BYTES = 256 << 10
_ARGUMENTS = struct.Struct("QQq")


def _copy_block(source: Any, target: Any, nbytes: int, team: Any, block: int, worker: int) -> None:
    start = block * _BLOCK_BYTES
    call_c("memmove", advance(target, start), advance(source, start), min(_BLOCK_BYTES, nbytes - start))


@functools.cache
def _kernel() -> int:
    parameters = (ADDRESS, ADDRESS, PY_INT, ADDRESS, PY_INT, PY_INT)
    return jit.load_for_good(
        cached(("bulk copy", jit.target()), lambda: jit.compile_entry(Program().entry(_copy_block, *parameters), 3))
    )


def copy_bytes(source: int, target: int, nbytes: int, threads: int) -> None:
    thread_pool.run_blocks(_kernel(), _ARGUMENTS.pack(source, target, nbytes), divide_up(nbytes, _BLOCK_BYTES), threads)
