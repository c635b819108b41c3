"""The random function Philox4x32-10, from "Parallel random numbers: as easy as 1, 2, 3" (Salmon and others, 2011).

This runs in kernels and in plain Python. A word is an integer below 2**32. A product of two words may wrap in a
kernel, so both halves of it are masked.
"""

WORD = 0xFFFFFFFF
Block = tuple[int, int, int, int]


def halves(number: int) -> tuple[int, int]:
    """Return the low word, and then the high one."""
    return number & WORD, (number >> 32) & WORD


def _after_rounds(rounds: int, a: int, b: int, c: int, d: int, low_key: int, high_key: int) -> Block:
    """`rounds` is a constant, so a kernel has no loop here."""
    first, second = a * 0xD2511F53, c * 0xCD9E8D57
    a, b, c, d = (
        ((second >> 32) & WORD) ^ b ^ low_key,
        second & WORD,
        ((first >> 32) & WORD) ^ d ^ high_key,
        first & WORD,
    )
    if rounds == 1:
        return a, b, c, d
    return _after_rounds(rounds - 1, a, b, c, d, (low_key + 0x9E3779B9) & WORD, (high_key + 0xBB67AE85) & WORD)


def block(seed: int, stream: int, number: int) -> Block:
    """Return four words of a stream. Only the lowest 64 bits of each argument matter."""
    return _after_rounds(10, *halves(number), *halves(stream), *halves(seed))
