"""Keyed permutations that are computed one element at a time, in constant memory."""

import hashlib

import numpy as np

from .._kernels import mix_in_place, permute_in_place, shuffle_in_place
from .._kernels.arrays import Ints, Words
from .._kernels.permutation import ROUNDS, scramble

Label = tuple[int | str, ...]  # A seed, and names that set one use of it apart from others.

_SORTED_UP_TO = 1024  # Feistel networks mix small domains badly, and sorting them is cheap.
_ONE, _ZERO = np.ones(1, np.int64), np.zeros(1, np.int64)


def make_key(*parts: int | str) -> Words:
    """The round keys for some numbers and labels, hashed so that no two lists of them collide."""
    text = " ".join(map(str, parts)).encode()
    return np.frombuffer(hashlib.blake2b(text, digest_size=8 * ROUNDS).digest(), "<u8")


def permute(positions: Ints, size: int, key: Words) -> Ints:
    """Where each of `positions` goes in the key's permutation of range(size)."""
    if size <= _SORTED_UP_TO:
        ranks = scramble(scramble(np.arange(size, dtype=np.uint64), key[0]), key[1])
        return np.argsort(ranks, kind="stable")[positions]
    values = positions.copy()
    permute_in_place(values, size, key)
    return values


def derived_keys(keys: Words, numbers: Ints) -> Words:
    """A key for `shuffled` from each key and number."""
    words = numbers.view(np.uint64)
    return scramble(words, keys) << np.uint64(32) | scramble(words, ~keys)


def shuffled(
    values: Ints, sizes: Ints, keys: Words, periods: Ints = _ONE, depths: Ints = _ZERO
) -> Ints:
    """Each value's image under a permutation of its own. An array of one element serves for all.

    Periods and depths make it stratified, as the kernel `shuffle_in_place` describes.
    """
    images = values.copy()
    sizes, periods, depths = map(np.ascontiguousarray, (sizes, periods, depths))
    shuffle_in_place(images, sizes, np.ascontiguousarray(keys), periods, depths)
    return images


def mixed_in_groups(sizes: Ints, keys: Words) -> Ints:
    """A permutation that shuffles groups of these sizes, which lie end to end, each by its key."""
    order = np.arange(sizes.sum())
    mix_in_place(order, sizes, keys)
    return order
