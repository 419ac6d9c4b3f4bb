"""The draws of a mixture: whose turn each is, and which of that source's samples it takes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .._kernels.arrays import Ints, Words, rows_by_value
from .blocks import in_even_blocks
from .permutation import Label, derived_keys, make_key
from .turns import MOST_TURNS, Turns


class EpochTurns(NamedTuple):
    """The turns of one epoch, by their positions in it."""

    turns: Turns
    first: int  # The number of the epoch's first turn.
    shifts: Ints  # What to add to a source's count of turns to get its count of draws.

    @classmethod
    def of_one_source(cls) -> "EpochTurns":
        return cls(Turns([1], np.uint64(0)), 0, np.zeros(1, np.int64))

    def counts(self, position: int) -> Ints:
        """Each source's draws before a position, in all epochs.  [sources]"""
        return self.shifts + self.turns.counts(self.first + position)

    def at(self, positions: Ints) -> tuple[Ints, Ints]:
        sources, counts = self.turns.at(self.first + positions)
        return sources, counts + self.shifts[sources]

    def positions_of(self, sources: Ints, draws: Ints) -> Ints:
        return self.turns.of(sources, draws - self.shifts[sources]) - self.first

    def split(self, starts: Ints, stops: Ints) -> tuple[Ints, Ints, Ints]:
        ranges, sources, ends = self.turns.split(self.first + starts, self.first + stops)
        return ranges, sources, ends + self.shifts[sources]


class Draws:
    """Each source goes through one pass after another, and a pass is its blocks in a new order.

    A source's passes depend on its name, and on nothing of the other sources. So its count of draws
    says where it stands, under any weights.
    """

    def __init__(
        self,
        names: Sequence[str],
        sizes: Sequence[int],
        blocks: Sequence[int],
        phases: Mapping[int, Sequence[float]],
        length: int,
        label: Label,
    ) -> None:
        """`phases` maps a first epoch to weights. `label` seeds everything."""
        self.names, self.length, self.has_phases = list(names), length, len(phases) > 1
        self.sizes = np.maximum(1, np.array(sizes, np.int64))  # An empty source is never drawn.
        self.blocks = np.array(blocks, np.int64)
        self.most = MOST_TURNS // len(names) // 2  # Draws in all epochs, so that `numbered` fits.
        self._keys = np.array([make_key("source", *label, name)[0] for name in names])
        key = make_key("turns", *label)[0]
        self._turns = {first: Turns(weights, key) for first, weights in sorted(phases.items())}
        self._check(0)
        self._shifts = self._shifts_from(0, 0, np.zeros(len(names), np.int64))

    def continued(self, epoch: int, position: int, counts: Ints, blocks: Ints) -> "Draws":
        """The draws that follow if the sources have these counts at that place."""
        twin = object.__new__(Draws)
        shifts = self._shifts_from(epoch, position, counts)
        vars(twin).update(vars(self), blocks=blocks, _shifts=shifts)
        return twin

    def in_epoch(self, epoch: int) -> EpochTurns:
        self._check(epoch)
        phase = self._phase_of(epoch)
        return EpochTurns(self._turns[phase], epoch * self.length, self._shifts[phase])

    def numbered(self, sources: Ints, draws: Ints) -> Ints:
        """Numbers past any epoch's, which name the draws' samples outright for `resolved`."""
        passes, samples = self._samples(sources, draws)
        counts: Ints = passes * self.sizes[sources] + samples
        return MOST_TURNS + counts * len(self.names) + sources

    def resolved(self, numbers: Ints, epochs: Ints) -> tuple[Ints, Ints, Ints]:
        """The source, pass and sample for numbers that are positions or come from `numbered`."""
        if len(numbers) and numbers[0] >= MOST_TURNS:
            counts, sources = np.divmod(numbers - MOST_TURNS, len(self.names))
            return sources, *np.divmod(counts, self.sizes[sources])
        sources, draws = np.empty((2, len(numbers)), np.int64)
        for epoch, rows in rows_by_value(epochs):
            sources[rows], draws[rows] = self.in_epoch(epoch).at(numbers[rows])
        return sources, *self._samples(sources, draws)

    def keys(self, key: np.uint64) -> Words:
        """A key for each source that stays its own as other sources come and go."""
        return derived_keys(np.array([key]), self._keys.view(np.int64))

    def _samples(self, sources: Ints, draws: Ints) -> tuple[Ints, Ints]:
        sizes = self.sizes[sources]
        passes, slots = np.divmod(draws, sizes)
        keys = derived_keys(self._keys[sources], passes)
        return passes, in_even_blocks(slots, sizes, self.blocks[sources], keys)

    def _phase_of(self, epoch: int) -> int:
        return max(first for first in self._turns if first <= epoch)

    def _shifts_from(self, epoch: int, position: int, counts: Ints) -> dict[int, Ints]:
        phase = self._phase_of(epoch)
        shifts = {phase: counts - self._turns[phase].counts(epoch * self.length + position)}
        for later in (first for first in self._turns if first > epoch):
            self._check(later)
            turn = later * self.length
            counts = shifts[phase] + self._turns[phase].counts(turn)
            shifts[later], phase = counts - self._turns[later].counts(turn), later
        return shifts

    def _check(self, epoch: int) -> None:
        if (epoch + 1) * self.length > self.most:
            raise ValueError(
                f"A mixture of {len(self.names)} sources has at most {self.most:,} draws in all "
                f"epochs, and epoch {epoch} of length {self.length:,} ends past that. Pass a "
                "smaller length."
            )
