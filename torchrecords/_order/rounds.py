"""The shuffle of order 2, which gives every topology the same steps and each rank its own blocks.

An epoch's positions are cut into rounds. A round shuffles the next slots of each source's row of
blocks. It cuts them into as many strata as a step takes from that source, and its positions go to
the strata in turn. They do so in an order that halves the round again and again, so a stretch of
any other length covers it nearly as evenly. Within a stratum the order is random.

A step is a stretch of positions, whatever the topology. Sorted by stratum and cut into equal parts,
it gives each rank samples from the same part of the round in every step.
"""

from typing import NamedTuple

import numpy as np

from .._kernels.arrays import Array, Ints, Words, offsets_of, runs_of, spread
from .draws import EpochTurns
from .permutation import derived_keys, mixed_in_groups, shuffled
from .strata import Progressions, share_of

_SMALLEST_STRATUM_BITS = 3  # With fewer than about four slots in one, little is left to chance.


class Layout(NamedTuple):
    """With the seed, this fixes an epoch's order. Only a window shuffle has the numbers."""

    shuffle: str  # "none", "global" or "window".
    block: int = 0  # The samples in a block.
    lanes: int = 0  # The blocks in a round, which the whole job has open.
    depth: int = 0  # How often a round is halved into strata.
    step: int = 0  # The samples in a step on all ranks, when the epoch began.


class _Runs(NamedTuple):
    """Each is the draws that one step takes from one source's part of one round."""

    steps: Ints
    rounds: Ints
    sources: Ints
    starts: Ints  # This and the next count from the part's first slot.
    stops: Ints
    firsts: Ints  # The part's first slot, how many it has, and how they are stratified.
    sizes: Ints
    periods: Ints
    depths: Ints


class Drawn:
    """Some samples of an epoch, in the order of delivery."""

    def __init__(self, runs: _Runs, keys: Words, share: Progressions) -> None:
        self._runs, self._keys, counts = runs, keys, share.counts
        of_runs = runs.sizes, runs.periods, runs.depths
        sizes, periods, depths = (np.repeat(own[share.runs], counts) for own in of_runs)
        own_keys = np.repeat(keys[share.runs], counts)
        slots = shuffled(share.offsets(), sizes, own_keys, periods, depths)
        order = _mixed_within_steps(runs, keys, share)
        self._which, self._slots = np.repeat(share.runs, counts).take(order), slots.take(order)

    def sources(self) -> Ints:
        return self._runs.sources.take(self._which)

    def draws(self) -> Ints:
        """Each one's slot, counted through all of its source's passes."""
        return self._runs.firsts.take(self._which) + self._slots

    def rounds(self) -> Ints:
        """The round of the epoch that each is in. They ascend."""
        return self._runs.rounds.take(self._which)

    def places(self) -> Array:
        """Where in its round each one's slot is, from 0 to 1."""
        jitter = (self._keys / 2.0**64).take(self._which)
        places: Array = (self._slots + jitter) / self._runs.sizes.take(self._which)
        return places


class Rounds:
    def __init__(
        self,
        turns: EpochTurns,
        sizes: Ints,
        keys: Words,
        positions: int,
        layout: Layout,
        unfinished: Ints | None = None,
    ) -> None:
        """An epoch of `positions`, from sources of these `sizes`. A global shuffle is one round.

        `unfinished` has the part that each source was in when the weights changed, as `parts_at`
        gives them. The source finishes that part first.
        """
        self._turns, self._sizes, self._keys = turns, sizes, keys
        self._positions, self._layout = positions, layout
        count = max(1, -(-positions // (layout.lanes * layout.block))) if layout.lanes else 1
        self.length = max(1, -(-positions // count))  # Even lengths, so that none is a sliver.
        self._unfinished = np.zeros((4, len(sizes)), np.int64) if unfinished is None else unfinished

    def drawn(self, starts: Ints, stops: Ints, firsts: Ints, lasts: Ints) -> Drawn:
        """From each step of the positions `starts` to `stops`, those from `firsts` to `lasts` of
        its samples once they are sorted by stratum.
        """
        runs = self._runs(starts, stops)
        keys = derived_keys(self._keys[runs.sources], runs.firsts)
        share = Progressions.of_runs(runs.starts, runs.stops, runs.periods)
        if (lasts - firsts < stops - starts).any():
            share = share_of(share, runs.steps, keys, firsts, lasts)
        return Drawn(runs, keys, share)

    def parts_at(self, position: int) -> Ints:
        """The first slot, the end, the period and the depth of the part that each source has begun
        and not finished at a position, or zeros.  [4, sources]
        """
        draws, sources = self._turns.counts(position), np.arange(len(self._sizes))
        parts = self._parts(position // self.length, sources, draws)
        begun: Ints = parts * ((parts[0] < draws) & (draws < parts[1]))
        return begun

    def _runs(self, starts: Ints, stops: Ints) -> _Runs:
        found = []
        for number in range(int(starts[0]) // self.length, int(stops[-1] - 1) // self.length + 1):
            begin, end = number * self.length, (number + 1) * self.length
            inside = np.flatnonzero((starts < end) & (stops > begin))
            ranges = np.maximum(starts[inside], begin), np.minimum(stops[inside], end)
            own, sources, (draws, ends) = self._turns.split(*ranges)
            which, draws, ends = self._cut_where_parts_end(sources, draws, ends)
            steps, sources = inside[own[which]], sources[which]
            firsts, lasts, *strata = self._parts(number, sources, draws)
            within = draws - firsts, ends - firsts
            rounds = np.full_like(steps, number)
            found.append(_Runs(steps, rounds, sources, *within, firsts, lasts - firsts, *strata))
        return _Runs(*map(np.concatenate, zip(*found, strict=True)))

    def _cut_where_parts_end(self, sources: Ints, starts: Ints, stops: Ints) -> tuple[Ints, ...]:
        """Runs of draws, cut at the end of each pass and of each unfinished part: the run that each
        piece is from, and its two ends.
        """
        sizes = self._sizes[sources]
        counts = (stops - 1) // sizes - starts // sizes + 1
        which, passes = np.repeat(np.arange(len(counts)), counts), spread(starts // sizes, counts)
        starts = np.maximum(starts[which], passes * sizes[which])
        stops = np.minimum(stops[which], (passes + 1) * sizes[which])
        middles = np.clip(self._unfinished[1, sources[which]], starts, stops)
        starts = np.stack([starts, middles], axis=1).ravel()
        stops = np.stack([middles, stops], axis=1).ravel()
        kept = np.flatnonzero(starts < stops)
        return which[kept >> 1], starts[kept], stops[kept]

    def _parts(self, number: int, sources: Ints, draws: Ints) -> Ints:
        """The part of round `number` that each draw is in. No part spans two passes.  [4, draws]"""
        begin, end = (min(self._positions, edge * self.length) for edge in (number, number + 1))
        firsts, lasts = (self._turns.counts(edge)[sources] for edge in (begin, end))
        in_a_step = np.rint((lasts - firsts) / max(1, end - begin) * self._layout.step)
        sizes, unfinished = self._sizes[sources], self._unfinished[:, sources]
        pass_start = draws // sizes * sizes
        firsts = np.maximum(np.maximum(firsts, pass_start), unfinished[1])
        lasts = np.minimum(lasts, pass_start + sizes)
        bits = np.frexp(np.maximum(lasts - firsts, 1))[1].astype(np.int64)
        depths = np.clip(bits - _SMALLEST_STRATUM_BITS, 0, self._layout.depth)
        periods = np.maximum(1, in_a_step.astype(np.int64))
        return np.where(draws < unfinished[1], unfinished, (firsts, lasts, periods, depths))


def _mixed_within_steps(runs: _Runs, keys: Words, share: Progressions) -> Ints:
    """A random order for each step's samples, in which an earlier round's still come first."""
    firsts = runs_of(runs.steps + runs.rounds)  # Both ascend.
    bounds = offsets_of(share.counts)[np.searchsorted(share.runs, firsts)]
    firsts = firsts[:-1]
    return mixed_in_groups(np.diff(bounds), derived_keys(keys[firsts], runs.starts[firsts]))
