"""Puts a kernel's object file in executable memory, without LLVM, which takes longer to import than all of pydpl.

It knows only what LLVM's JIT makes of a kernel on x86-64: constant sections that refer to each other, and to the C
library, by absolute 64-bit addresses. Any other file is left to LLVM.
"""

import ctypes
import mmap
import struct
from typing import NamedTuple

_X86_64_OBJECT = b"\x7fELF\x02\x01", b"\x01\x00\x3e\x00"
_SYMBOL_TABLE, _RELOCATIONS, _CONSTANTS = 2, 4, 1
_WRITABLE, _LOADED = 1, 2
_ABSOLUTE_64 = 1
_libc = ctypes.CDLL(None)


class _Section(NamedTuple):
    kind: int
    flags: int
    start: int
    size: int
    link: int
    info: int
    alignment: int


class _BeyondError(Exception):
    """The file needs a real linker."""


class _ObjectFile:
    def __init__(self, code: bytes) -> None:
        if (code[:6], code[16:20]) != _X86_64_OBJECT:
            raise _BeyondError
        self.code = code
        first, count = struct.unpack_from("<Q12xH", code, 40)
        self.sections = [_Section(*each) for each in struct.iter_unpack("<4xIQ8xQQIIQ8x", code[first:][: 64 * count])]
        table = next(each for each in self.sections if each.kind == _SYMBOL_TABLE)
        names = self.contents(self.sections[table.link])
        self.symbols = [
            (names[name : names.index(0, name)].decode(), section, value)
            for name, section, value in struct.iter_unpack("<I2xHQ8x", self.contents(table))
        ]

    def contents(self, section: _Section) -> bytes:
        return self.code[section.start : section.start + section.size]

    def laid_out(self) -> tuple[bytearray, dict[int, int]]:
        """Return the code and its constants in a row, and by its number where each section starts."""
        image, starts = bytearray(), {}
        for number, section in enumerate(self.sections):
            if section.flags & _WRITABLE or section.alignment > mmap.PAGESIZE:
                raise _BeyondError
            if section.flags & _LOADED and section.kind == _CONSTANTS:  # Which leaves out the unwinding tables.
                image += bytes(-len(image) % max(1, section.alignment))
                starts[number] = len(image)
                image += self.contents(section)
        return image, starts

    def relocate(self, image: bytearray, starts: dict[int, int], base: int) -> None:
        for section in self.sections:
            if section.kind == _RELOCATIONS and section.info in starts:
                for offset, kind, symbol, addend in struct.iter_unpack("<QIIq", self.contents(section)):
                    if kind != _ABSOLUTE_64:
                        raise _BeyondError
                    address = _address_of(self.symbols[symbol], starts, base) + addend
                    struct.pack_into("<Q", image, starts[section.info] + offset, address)


def _address_of(symbol: tuple[str, int, int], starts: dict[int, int], base: int) -> int:
    name, section, value = symbol
    if section in starts:
        return base + starts[section] + value
    if section or not hasattr(_libc, name):
        raise _BeyondError
    return ctypes.cast(_libc[name], ctypes.c_void_p).value or 0


def link(code: bytes, function: str) -> tuple[int, mmap.mmap] | None:
    """Return the address of a function in an object file and its memory, or None if the file is beyond this linker."""
    try:
        file = _ObjectFile(code)
        image, starts = file.laid_out()
        memory = mmap.mmap(-1, len(image), mmap.MAP_PRIVATE)
        base = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        file.relocate(image, starts, base)
    except _BeyondError:
        return None
    memory[:] = image
    if _libc.mprotect(ctypes.c_void_p(base), ctypes.c_size_t(len(image)), mmap.PROT_READ | mmap.PROT_EXEC):
        return None
    return _address_of(next(each for each in file.symbols if each[0] == function), starts, base), memory
