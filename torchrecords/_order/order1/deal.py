"""How a stretch of an epoch's positions is dealt to ranks and their workers.

Each step gives every rank a contiguous batch, and steps go to a rank's workers in rotation. A last,
partial step is split as evenly as it can be. One worker of one rank is a lane.
"""

from typing import NamedTuple

import numpy as np

from ..._kernels.arrays import Ints, offsets_of


class Deal(NamedTuple):
    ranks: int
    workers: int
    batch: int
    start: int
    end: int

    @property
    def step_size(self) -> int:
        return self.ranks * self.batch

    @property
    def full_steps(self) -> int:
        return (self.end - self.start) // self.step_size

    @property
    def leftover(self) -> int:
        return (self.end - self.start) % self.step_size

    def shares(self, step: int) -> Ints:
        """How many positions each rank gets in a step.  [ranks]"""
        size = self.step_size if step < self.full_steps else self.leftover
        return (size + np.arange(self.ranks - 1, -1, -1)) // self.ranks

    def dealt(self, position: int) -> Ints:
        """How many positions before `position` each lane has had.  [ranks * workers]"""
        step, rest = divmod(min(position, self.end) - self.start, self.step_size)
        turns = (step + np.arange(self.workers - 1, -1, -1)) // self.workers
        counts = np.tile(turns * self.batch, (self.ranks, 1))
        shares = self.shares(step)
        counts[:, step % self.workers] += np.clip(rest - offsets_of(shares)[:-1], 0, shares)
        return counts.ravel()

    def lanes(self, positions: Ints) -> tuple[Ints, Ints]:
        """Each position's lane, and how many positions that lane had before it."""
        step, within = _divmod(positions - self.start, self.step_size)
        rank, row = _divmod(within, self.batch)
        if len(last := np.flatnonzero(step == self.full_steps)):
            firsts = offsets_of(self.shares(self.full_steps))[:-1]
            rank[last] = np.searchsorted(firsts, within[last], "right") - 1
            row[last] = within[last] - firsts[rank[last]]
        turn, worker = _divmod(step, self.workers)
        return rank * self.workers + worker, turn * self.batch + row

    def positions(self, rank: int, worker: int, first: int, stop: int) -> Ints:
        """The positions of one lane's items from `first` to `stop`.

        An item beyond the lane's share of the last step is padding: it repeats one from that step.
        """
        turn, row = _divmod(np.arange(first, stop), self.batch)
        step = turn * self.workers + worker
        within = rank * self.batch + row
        if len(last := np.flatnonzero(step == self.full_steps)):
            shares = self.shares(self.full_steps)
            own = shares[:rank].sum() + row[last]
            within[last] = np.where(row[last] < shares[rank], own, rank % self.leftover)
        return self.start + step * self.step_size + within


def _divmod(values: Ints, divisor: int) -> tuple[Ints, Ints]:
    """NumPy vectorises division by a scalar, but not its remainder."""
    quotients = values // divisor
    return quotients, values - quotients * divisor
