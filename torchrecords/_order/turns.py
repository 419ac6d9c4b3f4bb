"""Whose turn each draw of a mixture is, computed from the weights and the draw's number alone."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from .._kernels.arrays import Ints
from .._kernels.permutation import scramble

MOST_TURNS = 1 << 62
_FINEST = 1 << 30  # The largest denominator of a share, so that products fit in 64 bits.


class Turns:
    """An endless random sequence of sources, any stretch of which has the weights' proportions.

    The sources are the leaves of a binary tree, in which node n has the children 2n and 2n + 1. A
    node cuts its turns into intervals, and gives one turn of each, at random, to its lighter child.
    """

    def __init__(self, weights: Sequence[float], key: np.uint64) -> None:
        self._sources, self._depth = len(weights), (len(weights) - 1).bit_length()
        self._first_leaf = leaves = 1 << self._depth
        sums = [0.0] * leaves + list(weights) + [0.0] * (leaves - len(weights))
        self._lighter, self._parts, self._wholes = np.ones((3, leaves), np.int64)
        for node in range(leaves - 1, 0, -1):
            left, right = sums[2 * node : 2 * node + 2]
            sums[node] = left + right
            if left and right:
                share = Fraction(min(left, right) / sums[node]).limit_denominator(_FINEST)
                share = max(share, Fraction(1, _FINEST))
                self._parts[node], self._wholes[node] = share.numerator, share.denominator
                self._lighter[node] = right < left
            else:  # Intervals of one turn, so that the only child with a weight gets them all.
                self._lighter[node] = bool(right)
        self._keys = scramble(np.arange(leaves, dtype=np.uint64), key) << np.uint64(32)

    def at(self, turns: Ints) -> tuple[Ints, Ints]:
        """Each turn's source, and how many turns that source had before it."""
        nodes = np.ones_like(turns)
        for _ in range(self._depth):
            interval, chosen = self._intervals(nodes, turns)
            to_lighter = turns == chosen
            turns = np.where(to_lighter, interval, turns - interval - (chosen < turns))
            nodes = 2 * nodes + (to_lighter == self._lighter[nodes])
        return nodes - self._first_leaf, turns

    def of(self, sources: Ints, counts: Ints) -> Ints:
        """The inverse of `at`: the turn that each source has after `counts` earlier ones."""
        nodes, turns = sources + self._first_leaf, counts
        for _ in range(self._depth):
            nodes, side = nodes >> 1, nodes & 1
            parts, wholes = self._parts[nodes], self._wholes[nodes]
            is_lighter = side == self._lighter[nodes]
            start_of_interval = -_scaled(-turns * is_lighter, wholes, parts)
            among_all = turns + _scaled(turns, parts, np.maximum(1, wholes - parts))
            turns = np.where(is_lighter, start_of_interval, among_all)
            _, chosen = self._intervals(nodes, turns)
            turns = np.where(is_lighter, chosen, turns + (chosen <= turns))
        return turns

    def split(self, starts: Ints, stops: Ints) -> tuple[Ints, Ints, Ints]:
        """For each range of turns, in order, and each source with a turn in it: the range's number,
        the source, and the source's counts at both ends.  [runs], [runs], [2, runs]
        """
        ranges, ends = np.arange(len(starts)), np.stack([starts, stops])
        nodes = np.ones_like(ranges)
        for _ in range(self._depth):
            interval, chosen = self._intervals(nodes, ends)
            of_lighter, lighter = interval + (chosen < ends), 2 * nodes + self._lighter[nodes]
            ends = np.stack([of_lighter, ends - of_lighter], axis=2).reshape(2, -1)
            nodes = np.stack([lighter, lighter ^ 1], axis=1).ravel()
            kept = np.flatnonzero(ends[0] < ends[1])
            ranges, nodes, ends = ranges[kept >> 1], nodes[kept], ends[:, kept]
        return ranges, nodes - self._first_leaf, ends

    def counts(self, turns: int) -> Ints:
        """How many of the first `turns` each source has.  [sources]"""
        _, sources, ends = self.split(np.zeros(1, np.int64), np.array([turns]))
        counts = np.zeros(self._sources, np.int64)
        counts[sources] = ends[1]
        return counts

    def _intervals(self, nodes: Ints, turns: Ints) -> tuple[Ints, Ints]:
        """The number of each turn's interval, and the turn in it that the lighter child gets."""
        parts, wholes = self._parts[nodes], self._wholes[nodes]
        periods, within = np.divmod(turns, wholes)
        intervals, rest = np.divmod(within * parts, wholes)
        intervals += periods * parts
        behind = rest // parts
        length = behind - (rest - wholes) // parts
        chance = scramble(intervals.view(np.uint64), self._keys[nodes]).view(np.int64)
        return intervals, turns - behind + (chance * length >> 32)


def _scaled(numbers: Ints, times: Ints, over: Ints) -> Ints:
    """`numbers * times // over`, whose product need not fit in 64 bits."""
    quotients, rests = np.divmod(numbers, over)
    return quotients * times + rests * times // over
