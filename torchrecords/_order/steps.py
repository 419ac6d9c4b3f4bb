"""How what is left of an epoch is cut into steps, and a step into one part for each rank."""

import numpy as np

from .._kernels.arrays import Ints


class Steps:
    """A step is `ranks * batch` positions in a row, except at the end of the epoch.

    There `remainder` decides. "even" lets a last step with fewer positions than ranks borrow from
    the step before, and pads only where that step has none to spare.
    """

    def __init__(self, start: int, size: int, ranks: int, batch: int, remainder: str) -> None:
        self.start, self.ranks, self.batch = start, ranks, batch
        self.full, rest = divmod(size - start, ranks * batch)
        if remainder == "drop":
            rest = 0
        self.end = start + self.full * ranks * batch + rest
        self.count = self.full + bool(rest)
        leaves_a_rank_out = remainder == "even" and 0 < rest < ranks
        self._borrowed = ranks - rest if leaves_a_rank_out and self.full and batch > 1 else 0
        self._last = rest + self._borrowed
        self._pads = remainder == "pad" or (leaves_a_rank_out and not self._borrowed)

    def count_for(self, rank: int) -> int:
        """How many steps a rank takes. With "keep" it may sit out the last."""
        return self.full + bool(self.last_share(rank) + self.padding(rank))

    def edges(self, steps: Ints) -> Ints:
        """The first position of each step. The step after the last starts at the end."""
        edges: Ints = np.minimum(self.start + steps * (self.ranks * self.batch), self.end)
        edges -= self._borrowed * (steps == self.full)
        return edges

    def edge(self, step: int) -> int:
        return int(self.edges(np.array([min(step, self.count)]))[0])

    def holding(self, position: int) -> int:
        """The step that a position before the end is in."""
        if position >= self.end - self._last:
            return self.full
        return (position - self.start) // (self.ranks * self.batch)

    def before(self, rank: int, steps: Ints) -> Ints:
        """How many positions of each step go to the ranks before `rank`."""
        each, extra = np.divmod(self.edges(steps + 1) - self.edges(steps), self.ranks)
        before: Ints = rank * each + np.minimum(rank, extra)
        return before

    def shares(self, rank: int, steps: Ints) -> Ints:
        return self.before(rank + 1, steps) - self.before(rank, steps)

    def last_share(self, rank: int) -> int:
        """A rank's samples in a partial last step, without padding."""
        return (self._last + self.ranks - 1 - rank) // self.ranks

    def padding(self, rank: int) -> int:
        """1 if the rank ends with a repeat, so that it has as many samples as the others."""
        return self.last_share(0) - self.last_share(rank) if self._pads else 0

    def repeated(self, rank: int) -> int:
        """Which of the last step's samples a rank pads with."""
        return rank % self._last

    def lends(self, rank: int) -> int:
        """1 if the rank's batch in the last full step is one short, for the sake of the next."""
        return int(rank >= self.ranks - self._borrowed)
