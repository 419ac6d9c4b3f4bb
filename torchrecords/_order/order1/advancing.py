"""The draws of an advancing mixture: whose turn each is, and which sample of that source."""

from collections.abc import Sequence

import numpy as np

from ..._kernels.arrays import Ints, Words, rows_by_value
from ..._kernels.permutation import scramble
from ..permutation import make_key, permute
from .window import shuffled_in_blocks

_ROUND_BITS = 8


class Turns:
    """An endless sequence of sources, any stretch of which has the weights' proportions.

    The sources are the leaves of a binary tree, and each node gives its lighter side every so many
    of its turns. So a turn takes a step for each level, and not for each source.
    """

    def __init__(self, weights: Sequence[float]) -> None:
        self._sources, self._depth = len(weights), (len(weights) - 1).bit_length()
        sums = np.zeros(2 << self._depth)  # Node n has the children 2n and 2n + 1.
        sums[1 << self._depth :][: len(weights)] = weights
        for node in range((1 << self._depth) - 1, 0, -1):
            sums[node] = sums[2 * node] + sums[2 * node + 1]
        left, right = sums[0::2], sums[1::2]
        self._right_is_lighter = right < left
        self._shares = np.minimum(left, right) / np.where(left + right, left + right, 1)

    def at(self, positions: Ints) -> tuple[Ints, Ints]:
        """Each position's source, and how many turns that source had before it."""
        nodes = np.ones_like(positions)
        for _ in range(self._depth):
            before = self._of_lighter(nodes, positions)
            to_lighter = self._of_lighter(nodes, positions + 1) > before
            positions = np.where(to_lighter, before, positions - before)
            nodes = 2 * nodes + (to_lighter == self._right_is_lighter[nodes])
        return nodes - (1 << self._depth), positions

    def counts(self, turns: int) -> Ints:
        """How many of the first `turns` each source has.  [sources]"""
        counts = np.array([turns], np.int64)
        for level in range(self._depth):
            nodes = np.arange(1 << level, 2 << level)
            lighter = self._of_lighter(nodes, counts)
            right = np.where(self._right_is_lighter[nodes], lighter, counts - lighter)
            counts = np.stack([counts - right, right], axis=1).ravel()
        return counts[: self._sources]

    def _of_lighter(self, nodes: Ints, turns: Ints) -> Ints:
        return (turns * self._shares[nodes] + 0.5).astype(np.int64)


def jittered(numbers: Ints, length: int, key: Words) -> Ints:
    """A permutation of range(length) that moves each number within its round of 256.

    Turns are periodic, which would give ranks that take every nth draw different mixtures. Flipping
    bits keeps aligned stretches together, so they still have the proportions.
    """
    moved = numbers
    for bits, salt in zip((_ROUND_BITS, 3), key, strict=False):
        flips = scramble((moved >> bits).view(np.uint64), salt).view(np.int64)
        moved = moved ^ flips & (1 << bits) - 1
    return np.where(numbers >> _ROUND_BITS < length >> _ROUND_BITS, moved, numbers)


def in_passes(draws: Ints, size: int, block: int, seed: int, source: int) -> tuple[Ints, Ints]:
    """The sample and the pass of each of a source's draws. A pass is its blocks in a new order."""
    passes, samples = np.divmod(draws, size)
    for number, rows in rows_by_value(passes):
        label = ("advance", seed, source, number)
        if block == 1:
            samples[rows] = permute(samples[rows], size, make_key(*label))
        else:
            samples[rows] = shuffled_in_blocks(samples[rows], size, block, label)
    return samples, passes
