"""Puts a kernel's object file in executable memory, without LLVM, which takes longer to import than all of pydpl.

It knows only what LLVM's JIT makes of a kernel on x86-64: constant sections that refer to each other, and call the C
library. Any other file is left to LLVM.
"""

import ctypes
import mmap
import struct
from typing import NamedTuple

_X86_64_OBJECT = b"\x7fELF\x02\x01", b"\x01\x00\x3e\x00"
_SYMBOL_TABLE, _RELOCATIONS, _CONSTANTS = 2, 4, 1
_WRITABLE, _LOADED = 1, 2
_ABSOLUTE_64, _RELATIVE_32, _CALL_32 = 1, 2, 4
_JUMP_TO_NEXT_WORD = b"\xff\x25\x00\x00\x00\x00"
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
        self.jumps: dict[tuple[str, int, int], int] = {}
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
        # The C library may be further away than a call can reach, so calls go by way of these jumps.
        for symbol in self.symbols:
            if symbol[0] and not symbol[1]:
                self.jumps[symbol] = len(image)
                image += _JUMP_TO_NEXT_WORD + struct.pack("<Q", _address_of(symbol, starts, 0))
        return image, starts

    def relocate(self, image: bytearray, starts: dict[int, int], base: int) -> None:
        for section in self.sections:
            if section.kind == _RELOCATIONS and section.info in starts:
                for offset, kind, number, addend in struct.iter_unpack("<QIIq", self.contents(section)):
                    symbol, at = self.symbols[number], starts[section.info] + offset
                    if kind == _ABSOLUTE_64:
                        struct.pack_into("<Q", image, at, _address_of(symbol, starts, base) + addend)
                    elif kind == _CALL_32 and symbol in self.jumps:
                        struct.pack_into("<i", image, at, self.jumps[symbol] + addend - at)
                    elif kind in (_RELATIVE_32, _CALL_32) and symbol[1] in starts:
                        struct.pack_into("<i", image, at, _address_of(symbol, starts, 0) + addend - at)
                    else:
                        raise _BeyondError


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
