"""Keyed permutations that are computed one element at a time, in constant memory."""

import hashlib

import numpy as np
from numpy.typing import NDArray

from .._kernels.arrays import Ints

Words = NDArray[np.uint64]

_ROUNDS = 6
_SORTED_UP_TO = 1024  # Feistel networks mix small domains badly, and sorting them is cheap.
_32 = np.uint64(32)
_MULTIPLIERS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)


def make_key(*parts: int | str) -> Words:
    """The round keys for some numbers and labels, hashed so that no two lists of them collide."""
    text = " ".join(map(str, parts)).encode()
    return np.frombuffer(hashlib.blake2b(text, digest_size=8 * _ROUNDS).digest(), "<u8")


def scramble(values: Words, key: np.uint64) -> Words:
    """32 well-mixed bits for each value."""
    mixed: Words = values ^ key
    mixed *= _MULTIPLIERS[0]
    mixed ^= mixed >> _32
    mixed *= _MULTIPLIERS[1]
    mixed >>= _32
    return mixed


def permute(positions: Ints, size: int, key: Words) -> Ints:
    """Where each of `positions` goes in the key's permutation of range(size)."""
    if size <= _SORTED_UP_TO:
        ranks = scramble(scramble(np.arange(size, dtype=np.uint64), key[0]), key[1])
        return np.argsort(ranks, kind="stable")[positions]
    values = _feistel(positions.view(np.uint64), size, key)
    # The network's domain is a little larger than `size`: walk on from whatever lands outside.
    while len(outside := np.flatnonzero(values >= size)):
        values[outside] = _feistel(values[outside], size, key)
    return values.view(np.int64)


def _feistel(values: Words, size: int, key: Words) -> Words:
    """Permutes pairs (high, low), where low has `bits` bits and high is below `rows`."""
    bits = np.uint64(size.bit_length() // 2)
    mask = np.uint64((1 << int(bits)) - 1)
    rows = np.uint64(-(-size >> int(bits)))
    high, low = values >> bits, values & mask
    for number in range(0, _ROUNDS, 2):
        low ^= scramble(high, key[number]) & mask
        high += scramble(low, key[number + 1]) * rows >> _32
        np.minimum(high, high - rows, out=high)  # Modulo `rows`: the wrong choice wraps to huge.
    permuted: Words = high << bits | low
    return permuted
