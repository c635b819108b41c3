"""Atomic operations as compare-and-swap loops on an element's bits. `element` is a 0-d array.

Devices swap 32 or 64 bits at a time, so a narrower element is swapped within the aligned word around it,
and its neighbours are put back as they were found.
"""

from typing import Any

from . import machine
from .element_bits import decode, encode, load_bits, load_word, position_in_word, swap_word


def _swap_bits(element: Any, expected: Any, wanted: Any) -> Any:
    """Store `wanted` if the element holds `expected`. Return what it held."""
    if machine.bit_width(expected) >= 32:
        return swap_word(element, expected, wanted)
    shift = position_in_word(element)
    word = load_word(element)
    mask = machine.like(word, (1 << machine.bit_width(expected)) - 1) << shift
    while True:
        neighbours = word & ~mask
        assumed = neighbours | (machine.cast(expected, word) << shift)
        word = swap_word(element, assumed, neighbours | (machine.cast(wanted, word) << shift))
        held = machine.cast(word >> shift, expected)
        if word == assumed or held != expected:
            return held


def combine(element: Any, operator: Any, value: Any, settles: bool) -> Any:
    """`settles` says that a value which has no effect now can have none later, as with a minimum."""
    seen = load_bits(element)
    while True:
        old = decode(element, seen)
        wanted = encode(element, operator(old, value))
        if settles and wanted == seen:
            return old
        held = _swap_bits(element, seen, wanted)
        if held == seen:
            return old
        seen = held


def _second(old: Any, value: Any) -> Any:
    return value


def exchange(element: Any, value: Any) -> Any:
    return combine(element, _second, value, False)


def compare_exchange(element: Any, expected: Any, value: Any) -> Any:
    return decode(element, _swap_bits(element, encode(element, expected), encode(element, value)))
