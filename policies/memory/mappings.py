"""Finds host memory that is at two addresses, because one file or block of shared memory is mapped twice.

The first mapping that pydpl sees of a file stands for it. A later one is an *alias*, and overlap and order are decided
as if its bytes were at the first one's addresses.
"""

import mmap
import weakref
from typing import Any

import numpy as np

aliases: dict[int, tuple[int, int, int]] = {}
"""By the id of each alias: its two ends, and what to add to its addresses."""
_origins: dict[int, tuple[Any, int]] = {}
"""By the id of each mapping: its file, and the address that stands for the file's first byte."""


def _file_at(address: int) -> tuple[Any, int]:
    """Return what identifies the file that is mapped at an address, and where its first byte would be."""
    with open("/proc/self/maps") as mappings:
        for line in mappings:
            extent, _, offset, device, inode = line.split()[:5]
            start, stop = (int(end, 16) for end in extent.split("-"))
            if start <= address < stop and inode != "0":
                return (device, inode), start - int(offset, 16)
    return object(), address


def _forget(identity: int) -> None:
    aliases.pop(identity, None)
    _origins.pop(identity, None)


def is_alias(holder: Any) -> bool:
    """Take note of the mapping, if any, behind a NumPy array or its base."""
    while isinstance(holder, np.ndarray | memoryview):
        holder = holder.obj if type(holder) is memoryview else holder.base
    if type(holder) is not mmap.mmap or holder.closed:
        return False
    if (identity := id(holder)) not in _origins:
        start = np.frombuffer(holder, np.uint8).ctypes.data
        file, own = _file_at(start)
        origin = next((origin for other, origin in list(_origins.values()) if other == file), own)
        if origin != own:
            aliases[identity] = start, start + len(holder), origin - own
        _origins[identity] = file, origin
        weakref.finalize(holder, _forget, identity).atexit = False
    return identity in aliases


def shift_of(address: Any) -> int:
    """A plan's arrays are never aliases."""
    found = list(aliases.values()) if type(address) is int else ()
    return next((shift for start, stop, shift in found if start <= address < stop), 0)
