"""Keyed permutations: the twin of `native/permutation.c`."""

import numpy as np

from .arrays import Ints, Words

ROUNDS = 6
RANKED_UP_TO = 16  # A Feistel network mixes so few values badly.

_1, _32 = np.uint64(1), np.uint64(32)
_MULTIPLIERS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
_POWERS_OF_TWO = _1 << np.arange(64, dtype=np.uint64)


def scramble(values: Words, key: np.uint64 | Words) -> Words:
    """32 well-mixed bits for each value."""
    mixed: Words = (values ^ key) * _MULTIPLIERS[0]
    return (mixed ^ mixed >> _32) * _MULTIPLIERS[1] >> _32


def permute_in_place(values: Ints, size: int, key: Words) -> None:
    """Replace each value by its image under the key's permutation of range(size)."""
    words = values.view(np.uint64)
    sizes = np.array([size], np.uint64)
    words[:] = _feistel(words, sizes, key)
    # The network's domain is a little larger than `size`: walk on from whatever lands outside.
    while len(outside := np.flatnonzero(words >= size)):
        words[outside] = _feistel(words[outside], sizes, key)


def _feistel(values: Words, sizes: Words, key: Words) -> Words:
    """Permutes pairs (high, low), where low has `bits` bits and high is below `rows`."""
    bits = np.searchsorted(_POWERS_OF_TWO, sizes, "right").astype(np.uint64) >> _1
    mask = (_1 << bits) - _1
    rows = (sizes + mask) >> bits
    high, low = values >> bits, values & mask
    for number in range(0, ROUNDS, 2):
        low ^= scramble(high, key[number]) & mask
        high = (high + (scramble(low, key[number + 1]) * rows >> _32)) % rows
    permuted: Words = high << bits | low
    return permuted


def period_bits(periods: Ints) -> Ints:
    """How many bits a place in a period takes."""
    return np.searchsorted(_POWERS_OF_TWO, periods.astype(np.uint64))


def shuffle_in_place(values: Ints, sizes: Ints, keys: Words, periods: Ints, depths: Ints) -> None:
    """Replace each value by its image under its key's permutation of range(its size).

    A value's low `period_bits` are its place in a period, and its other bits count whole periods.
    The range is halved once for each of the low bits, and on up to `depth`. A bit of the key says
    whether the even or the odd values go to the first half. What is left is permuted at random.
    An array of one element serves for all values.
    """
    count, bits = len(values), period_bits(periods)
    rest, first = values.astype(np.uint64), np.zeros(count, np.uint64)
    size, strata = (np.broadcast_to(own, count).astype(np.uint64) for own in (sizes, periods))
    key, (each, longer) = np.broadcast_to(keys, count), np.divmod(size, strata)
    for level in range(int(max(depths.max(initial=0), bits.max(initial=0)))):
        flip, odd, in_period = key >> np.uint64(level) & _1, rest & _1, level < bits
        of_strata = ((strata + _1 - flip) >> _1) * each + ((longer + _1 - flip) >> _1)
        half = np.where(in_period, of_strata, (size + _1 - flip) >> _1)
        is_halved, is_second = in_period | (level < depths), odd != flip
        first += half * (is_halved & is_second)
        size = np.where(is_halved, np.where(is_second, size - half, half), size)
        strata, longer = (strata + _1 - odd) >> _1, (longer + _1 - odd) >> _1
        rest = np.where(is_halved, rest >> _1, rest)
    key = key + first * _MULTIPLIERS[1]
    few = np.flatnonzero(size <= RANKED_UP_TO)
    rest[few] = _ranks(rest[few], size[few], key[few])
    outside = np.flatnonzero(size > RANKED_UP_TO)
    while len(outside):
        round_keys = key[outside] + np.arange(ROUNDS, dtype=np.uint64)[:, None] * _MULTIPLIERS[0]
        rest[outside] = _feistel(rest[outside], size[outside], round_keys)
        outside = outside[rest[outside] >= size[outside]]
    values[:] = first + rest


def _ranks(values: Words, sizes: Words, keys: Words) -> Words:
    """Where each value comes when the numbers below its size are sorted by their hashes."""
    others = np.arange(RANKED_UP_TO, dtype=np.uint64)[:, None]
    is_before = scramble(others, keys) << _32 | others < scramble(values, keys) << _32 | values
    ranks: Words = (is_before & (others < sizes)).sum(axis=0, dtype=np.uint64)
    return ranks


def mix_in_place(values: Ints, sizes: Ints, keys: Words) -> None:
    """A Fisher-Yates shuffle of each group of values. The groups lie end to end."""
    firsts = np.repeat(np.cumsum(sizes) - sizes, sizes)
    within = (np.arange(len(values)) - firsts).astype(np.uint64)
    others = scramble(within, np.repeat(keys, sizes)) * (within + _1) >> _32
    mixed = values.tolist()
    for own, other in enumerate((firsts + others.astype(np.int64)).tolist()):
        mixed[own], mixed[other] = mixed[other], mixed[own]
    values[:] = mixed
