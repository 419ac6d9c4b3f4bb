"""Cutting a step among ranks, so that each gets the same part of the round in every step.

A step takes a run of offsets from each source. They are written as the kernel `shuffle_in_place`
takes them: the place in a period in the low bits, and the number of periods above. Sorted by
stratum, the offsets with one parity come first, among those the next bit decides, and so on. A bit
of the source's key says which parity is first at each level.
"""

from typing import NamedTuple

import numpy as np

from .._kernels.arrays import Ints, Words, offsets_of, runs_of, spread
from .._kernels.permutation import period_bits

_LEVELS = 62  # Sources that even these do not tell apart go in their own order.


class Progressions(NamedTuple):
    """Each is `count` offsets of one run, from `first` on and 2 ** `level` apart."""

    runs: Ints
    firsts: Ints
    counts: Ints
    levels: Ints

    @classmethod
    def of_runs(cls, starts: Ints, stops: Ints, periods: Ints) -> "Progressions":
        """One for each period that a run of plain offsets touches."""
        counts = (stops - 1) // periods - starts // periods + 1
        runs, whole = np.repeat(np.arange(len(counts)), counts), spread(starts // periods, counts)
        own, bits = periods[runs], period_bits(periods)[runs]
        firsts, lasts = (np.clip(ends[runs] - whole * own, 0, own) for ends in (starts, stops))
        return cls(runs, (whole << bits) + firsts, lasts - firsts, np.zeros_like(runs))

    def offsets(self) -> Ints:
        """All of them, one progression after another."""
        before = offsets_of(self.counts)
        within = np.arange(before[-1]) - np.repeat(before[:-1], self.counts)
        offsets: Ints = within << np.repeat(self.levels, self.counts)
        return offsets + np.repeat(self.firsts, self.counts)

    def rows(self, which: Ints) -> "Progressions":
        return Progressions(*(column[which] for column in self))


def share_of(whole: Progressions, steps: Ints, keys: Words, low: Ints, high: Ints) -> Progressions:
    """Of each step's offsets, once they are sorted by stratum, those from `low` to `high`.

    `steps` and `keys` have a value for each run, and `low` and `high` one for each step. A node is
    a stratum of one step. It is halved until it lies all inside that range, or all outside.
    """
    found, left, nodes = [], whole, steps[whole.runs]  # These ascend, and index `low` and `high`.
    for level in range(_LEVELS):
        totals = np.bincount(nodes, left.counts, len(low))
        is_inside = (low <= 0) & (totals <= high)
        is_cut = ~is_inside & (np.maximum(low, 0) < np.minimum(high, totals))
        found.append(left.rows(np.flatnonzero(is_inside[nodes])))
        if not is_cut.any():
            break
        rows = np.flatnonzero(is_cut[nodes] & (left.counts > 0))
        left, nodes = left.rows(rows), (np.cumsum(is_cut) - 1)[nodes[rows]]
        first_half, second_half = _halves(left, keys[left.runs], level)
        passed = np.bincount(nodes, first_half.counts).astype(np.int64)
        low, high = (np.concatenate([end[is_cut], end[is_cut] - passed]) for end in (low, high))
        left, nodes = _joined([first_half, second_half]), np.append(nodes, nodes + len(passed))
    else:
        found.append(_in_order_of_runs(left, nodes, low, high))
    share = _joined(found)
    rows = np.flatnonzero(share.counts)
    return share.rows(rows[np.argsort(share.runs[rows], kind="stable")])


def _halves(whole: Progressions, keys: Words, level: int) -> tuple[Progressions, Progressions]:
    runs, firsts, counts, levels = whole
    starts_second = (firsts ^ keys.view(np.int64)) >> level & 1
    in_first = (counts + 1 - starts_second) >> 1
    return (
        Progressions(runs, firsts + (starts_second << level), in_first, levels + 1),
        Progressions(runs, firsts + (1 - starts_second << level), counts - in_first, levels + 1),
    )


def _in_order_of_runs(tied: Progressions, nodes: Ints, low: Ints, high: Ints) -> Progressions:
    """Each progression has one offset at most."""
    edges, before = runs_of(nodes), offsets_of(tied.counts)[:-1]
    before = before - np.repeat(before[edges[:-1]], np.diff(edges))
    return tied.rows(np.flatnonzero((low[nodes] <= before) & (before < high[nodes])))


def _joined(pieces: list[Progressions]) -> Progressions:
    return Progressions(*map(np.concatenate, zip(*pieces, strict=True)))
