"""What a view is asked for."""

from dataclasses import dataclass

import numpy as np

from .._kernels.arrays import Ints

_BRANCHED = 2**32 - 1  # Where a generator that the user spawns has its own number.


@dataclass(slots=True)
class Keys:
    """Samples. Each has an epoch of its own, as a mixture passes a source's pass number down.

    `branches` says which way they came through each view above that can reach one seed, or one
    record, in several ways. It keeps their random numbers apart.
    """

    numbers: Ints
    epochs: Ints
    branches: tuple[int | Ints, ...] = ()  # Each is one number for all samples, or one for each.

    @classmethod
    def of(cls, numbers: Ints, epoch: int = 0) -> "Keys":
        epochs = np.empty(len(numbers), np.int64)
        epochs.fill(epoch)
        return cls(numbers, epochs)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Ints | slice) -> "Keys":
        branches = self.branches
        if branches:
            branches = tuple(own if isinstance(own, int) else own[rows] for own in branches)
        return Keys(self.numbers[rows], self.epochs[rows], branches)

    def down(
        self, numbers: Ints, epochs: Ints | None = None, branch: int | Ints | None = None
    ) -> "Keys":
        """The same samples in a child's numbering."""
        branches = self.branches if branch is None else (*self.branches, branch)
        return Keys(numbers, self.epochs if epochs is None else epochs, branches)

    def seeding(self) -> list[tuple[int, ...]]:
        """For each sample, the integers that tell its random numbers from any other's."""
        columns = [np.broadcast_to(own, len(self)).tolist() for own in self.branches]
        rows = zip(self.epochs.tolist(), self.numbers.tolist(), *columns, strict=True)
        # The first way to a sample has the numbers that it would have if there were no other.
        return [(*row[:2], _BRANCHED, *row[2:]) if any(row[2:]) else row[:2] for row in rows]
