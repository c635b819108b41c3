"""Random numbers that are the same under every policy, and in plain Python.

A function makes its own generator, usually with the element's index as the stream.

>>> dpl.transform(dpl.par, range(4), lambda i: Generator(7, i).integers(1, 7))
array([6, 3, 6, 4])
>>> [int(Generator(7, i).integers(1, 7)) for i in range(4)]
[6, 3, 6, 4]
"""

import math
import operator
from typing import Any, SupportsFloat, SupportsIndex, overload

import numpy as np

from .policies.compiler import machine
from .policies.compiler.constants import Equivalent
from .policies.compiler.library import philox
from .policies.compiler.types import Node, Unsupported

__all__ = ["Generator"]

# A generator's state has the words that are left of the latest block, the next one first, and then these.
_WORDS_LEFT, _NEXT_BLOCK, _HAS_SPARE, _STATE_LENGTH = range(4, 8)
_ALL_BITS = 2**64 - 1


class _NotCapturable:
    def _pydpl_value(self) -> Equivalent:
        return Equivalent(
            Unsupported(
                "a `Generator` cannot be captured, because every element would draw the same numbers. "
                "Make one inside the function, with the element's index as its `stream`"
            )
        )


class _State(_NotCapturable, list[Any]):
    """A captured method reaches this, and not the generator as a whole."""


@machine.exact
def _as_bits(seed: SupportsIndex, stream: SupportsIndex) -> tuple[int, int]:
    key, number = operator.index(seed), operator.index(stream)
    if key < 0:
        raise ValueError("`seed` cannot be negative.")
    if key > _ALL_BITS or not -(2**63) <= number <= _ALL_BITS:
        raise OverflowError("`seed` and `stream` must each fit in 64 bits.")
    return key & _ALL_BITS, number & _ALL_BITS


def _fraction(high: int, low: int) -> float:
    """Return the first 53 bits of two words as a number from 0 up to 1."""
    return ((high << 21) | (low >> 11)) * 2.0**-53


def _spread(scale: SupportsFloat) -> float:
    if float(scale) < 0:
        raise ValueError("`scale` cannot be negative.")
    return float(scale)


def _in_kernel(seed: SupportsIndex, stream: SupportsIndex = 0) -> Any:
    key, number = _as_bits(seed, stream)
    state, spare = np.zeros(_STATE_LENGTH, np.int64), np.zeros(1)
    return machine.instance(_KERNEL_TYPE, machine.cast(key, 0), machine.cast(number, 0), state, spare)


class Generator(_NotCapturable):
    """A sequence of random numbers from Philox4x32-10, for use inside a function or in plain Python.

    `seed` is from 0 to 2**64 - 1, and `stream` is any integer of 64 bits. Each pair gives an independent sequence, and
    making a generator costs almost nothing. A generator may be passed to other functions, but not captured.

    >>> rng = Generator(0)
    >>> [f"{rng.bits():08x}" for _ in range(4)]
    ['6627e8d5', 'e169c58d', 'bc57ac4c', '9b00dbd8']
    """

    _pydpl_constructor = _in_kernel

    def __init__(self, seed: SupportsIndex, stream: SupportsIndex = 0) -> None:
        self._seed, self._stream = _as_bits(seed, stream)
        self._state, self._spare = _State([0] * _STATE_LENGTH), _State([0.0])

    def _words(self, count: int) -> Any:
        """Return the next 1, 2 or 4 words, which are all from one block."""
        state = self._state
        if state[_WORDS_LEFT] < count:
            state[0], state[1], state[2], state[3] = philox.block(self._seed, self._stream, int(state[_NEXT_BLOCK]))
            state[_WORDS_LEFT], state[_NEXT_BLOCK] = 4, state[_NEXT_BLOCK] + 1
        words = int(state[0]) & philox.WORD, int(state[1]) & philox.WORD, int(state[2]), int(state[3])
        state[0], state[1], state[2], state[3] = words[count:] + words[:count]
        state[_WORDS_LEFT] -= count
        return words[:count]

    def bits(self) -> np.uint32:
        """Return the next word.

        The key is the two halves of `seed`. The counter is the number of the block, from 0, and then `stream`. Low
        halves come first, and the four words of a block come in order.
        """
        return np.uint32(self._words(1)[0])

    @overload
    def random(self, dtype: type[np.float64] = ...) -> np.float64: ...  # type: ignore[overload-overlap]
    @overload
    def random(self, dtype: type[np.float32]) -> np.float32: ...
    @overload
    def random(self, dtype: Any) -> Any: ...
    def random(self, dtype: Any = np.float64) -> Any:
        """Return a float64 or a float32 that is uniform in [0, 1)."""
        if np.finfo(dtype).bits == 64:
            return np.float64(_fraction(*self._words(2)))
        if np.finfo(dtype).bits != 32:
            raise TypeError("`dtype` must be float32 or float64.")
        return np.float32(np.int32(self._words(1)[0] >> 8)) * np.float32(2.0**-24)

    def uniform(self, low: SupportsFloat = 0.0, high: SupportsFloat = 1.0) -> np.float64:
        """Return `low + (high - low) * random()`."""
        return float(low) + (float(high) - float(low)) * self.random()

    @machine.exact
    def integers(self, low: SupportsIndex, high: SupportsIndex | None = None) -> np.int64:
        """Return an int64 that is uniform in [low, high), with no bias. With one argument the range starts at 0."""
        first = 0 if high is None else operator.index(low)
        end = operator.index(low if high is None else high)
        if first >= end:
            raise ValueError("`low` must be less than `high`.")
        if first < -(2**63) or end > 2**63:
            raise ValueError("`low` and `high` must describe a range of int64.")
        most = (end - 1 - first) & _ALL_BITS
        return np.int64(first + (self._below((most & philox.WORD) + 1) if most <= philox.WORD else self._up_to(most)))

    def _below(self, count: int) -> int:
        """Lemire's method, for a count up to 2**32. The division is seldom reached."""
        while True:
            rest, drawn = philox.halves(self._words(1)[0] * count)
            if rest >= count or rest >= 2**32 % count:
                return drawn

    @machine.exact
    def _up_to(self, most: int) -> int:
        mask = _ALL_BITS >> (64 - most.bit_length())
        while True:
            high, low = self._words(2)
            if (drawn := ((high << 32) | low) & mask) <= most:
                return drawn

    def standard_normal(self) -> np.float64:
        """Return a float64 from the normal distribution with mean 0 and standard deviation 1."""
        # The Box-Muller transform makes two at once.
        self._state[_HAS_SPARE] ^= 1
        if not self._state[_HAS_SPARE]:
            return np.float64(self._spare[0])
        words = self._words(4)
        radius, angle = math.sqrt(-2 * math.log(1 - _fraction(*words[:2]))), math.tau * _fraction(*words[2:])
        self._spare[0] = radius * math.sin(angle)
        return np.float64(radius * math.cos(angle))

    def normal(self, loc: SupportsFloat = 0.0, scale: SupportsFloat = 1.0) -> np.float64:
        """Return a float64 from the normal distribution with mean `loc` and standard deviation `scale`."""
        return float(loc) + _spread(scale) * self.standard_normal()

    def exponential(self, scale: SupportsFloat = 1.0) -> np.float64:
        """Return a float64 from the exponential distribution with mean `scale`."""
        return np.float64(_spread(scale) * abs(math.log(1 - self.random())))


class _KernelGenerator(Node, Generator):
    """The same methods, on small arrays in place of the lists."""

    _seed: int
    _stream: int
    _state: Any
    _spare: Any


_KernelGenerator.__name__ = "Generator"  # As errors call it.
_KERNEL_TYPE = _KernelGenerator.of()
