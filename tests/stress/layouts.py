"""Arrays in any layout and place, surrounded by bytes that nothing may touch."""

import math

import numpy as np
from elements import fields

import pydpl as dpl

ANYWHERE = ("dense", "dense", "dense", "shifted", "strided", "reversed", "misaligned", "fortran", "padded")
ON_HOST = (*ANYWHERE, "swapped")
_GUARD_BYTES = 256
_GUARD = 0x5B


def _strides(layout, shape, itemsize):
    step = {"strided": 3, "reversed": -1}.get(layout, 1) * itemsize
    axes, strides = range(len(shape)), [0] * len(shape)
    for axis in axes if layout == "fortran" else reversed(axes):
        strides[axis] = step
        step *= max(shape[axis], 1) + (layout == "padded")
    return tuple(strides)


class Guarded:
    """A copy of `values` in the `memory` of `policy`. `given` is the array to pass to an algorithm."""

    def __init__(self, values, layout, policy, memory, is_writable=True):
        self.dtype = values.dtype.newbyteorder() if layout == "swapped" else values.dtype
        self.shape, self.strides = values.shape, _strides(layout, values.shape, values.itemsize)
        reaches = [max(extent - 1, 0) * stride for extent, stride in zip(self.shape, self.strides, strict=True)]
        shift = {"shifted": values.itemsize, "misaligned": 1}.get(layout, 0)
        self.offset = _GUARD_BYTES + shift - sum(min(reach, 0) for reach in reaches)
        block = np.full(sum(map(abs, reaches)) + 3 * _GUARD_BYTES, _GUARD, np.uint8)
        for field, contents in zip(fields(self._within(block)), fields(values), strict=True):
            field[...] = contents
        self.block = dpl.asarray(block, policy, memory=memory)
        if isinstance(self.block, dpl.Array):
            self.given = dpl.Array(self.block._buffer.view(self.offset, self.shape, self.strides, self.dtype))
        else:
            self.given = self._within(block)
            self.given.flags.writeable = is_writable

    def _within(self, block):
        return np.ndarray(self.shape, self.dtype, block, self.offset, self.strides)

    def contents(self):
        """Return the elements, after checking every byte beside them, a record's padding included."""
        block = np.array(self.block)
        values = self._within(block).astype(self.dtype.newbyteorder("="), order="C")
        for field in fields(self._within(block)):
            field.view(f"V{field.itemsize}")[...] = bytes([_GUARD] * field.itemsize)
        touched = np.flatnonzero(block != _GUARD)
        assert not len(touched), (
            f"{len(touched)} bytes beside the array were written, first at {touched[0] - self.offset}"
        )
        return values


def shape_of(n, rank, rng):
    """Return a shape of about n elements, with long and short axes in any order."""
    extents = []
    for _ in range(rank - 1):
        room = max(n // math.prod(extents), 1)
        extents.append(int(rng.choice([min(room, rng.integers(1, 9)), round(room ** rng.random())])))
    return tuple(rng.permutation([*extents, n // math.prod(extents)]).tolist())
