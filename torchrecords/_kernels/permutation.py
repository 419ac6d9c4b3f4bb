"""A Feistel network with cycle walking: the twin of `native/permutation.c`."""

import numpy as np

from .arrays import Ints, Words

ROUNDS = 6

_32 = np.uint64(32)
_MULTIPLIERS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)


def scramble(values: Words, key: np.uint64) -> Words:
    """32 well-mixed bits for each value."""
    mixed: Words = (values ^ key) * _MULTIPLIERS[0]
    return (mixed ^ mixed >> _32) * _MULTIPLIERS[1] >> _32


def permute_in_place(values: Ints, size: int, key: Words) -> None:
    """Replace each value by its image under the key's permutation of range(size)."""
    words = values.view(np.uint64)
    words[:] = _feistel(words, size, key)
    # The network's domain is a little larger than `size`: walk on from whatever lands outside.
    while len(outside := np.flatnonzero(words >= size)):
        words[outside] = _feistel(words[outside], size, key)


def _feistel(values: Words, size: int, key: Words) -> Words:
    """Permutes pairs (high, low), where low has `bits` bits and high is below `rows`."""
    bits = np.uint64(size.bit_length() // 2)
    mask = np.uint64((1 << int(bits)) - 1)
    rows = np.uint64(-(-size >> int(bits)))
    high, low = values >> bits, values & mask
    for number in range(0, ROUNDS, 2):
        low ^= scramble(high, key[number]) & mask
        high = (high + (scramble(low, key[number + 1]) * rows >> _32)) % rows
    permuted: Words = high << bits | low
    return permuted
