"""bfloat16, which is the upper half of a float32. The functions are those of `halves`."""

from typing import Any

import numpy as np

from .. import machine

_QUIET = 0x400000


def round_to_half(single: Any) -> Any:
    bits = machine.bitcast(single, np.uint32)
    to_even = bits + 0x7FFF + ((bits >> 16) & 1)
    return machine.bitcast(machine.select(single != single, bits | _QUIET, to_even) & 0xFFFF0000, np.float32)


def to_bits(single: Any) -> Any:
    return np.uint16(machine.bitcast(single, np.uint32) >> 16)


def from_bits(half: Any) -> Any:
    return machine.bitcast(np.uint32(half) << 16, np.float32)
