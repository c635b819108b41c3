"""Philox4x32-10 and the permutation of `shuffle`, on NumPy's arrays."""

import numpy as np


def _halves(number):
    number = np.array(number, np.uint64, ndmin=1)
    return [number.astype(np.uint32), (number >> np.uint64(32)).astype(np.uint32)]


def blocks(seed, stream, number):
    """Return four words along a last axis. The arguments broadcast."""
    counter, key = _halves(number) + _halves(stream), _halves(seed)
    for _ in range(10):
        low0, high0 = _halves(counter[0].astype(np.uint64) * np.uint64(0xD2511F53))
        low1, high1 = _halves(counter[2].astype(np.uint64) * np.uint64(0xCD9E8D57))
        counter = [high1 ^ counter[1] ^ key[0], low1, high0 ^ counter[3] ^ key[1], low0]
        key = [key[0] + np.uint32(0x9E3779B9), key[1] + np.uint32(0xBB67AE85)]
    return np.stack(np.broadcast_arrays(*counter), -1)


def _shift(line, key, length):
    mixed = (line.astype(np.uint32) ^ key) * np.uint32(0x7FEB352D)
    mixed = (mixed ^ (mixed >> np.uint32(15))) * np.uint32(0x846CA68B)
    return mixed.astype(np.int64) * length >> 32


def permutation(size, seed):
    width = 1 << size.bit_length() // 2
    row, column = np.divmod(np.arange(size), width)
    keys = blocks(seed, 2**64 - 1, np.arange(2 if size >= 2**16 else 4 if size >= 2**8 else 16))
    for first, second in keys.reshape(-1, 2):
        length = np.bincount(column)[column]
        row = (row + _shift(column, first, length)) % length
        length = np.bincount(row)[row]
        column = (column + _shift(row, second, length)) % length
    return row * width + column
