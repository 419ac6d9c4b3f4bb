"""The advancing mixture of order 1. Its draws are a stored format, and must never change."""

from collections.abc import Iterator, Sequence

import numpy as np

from .._kernels.arrays import Ints, rows_by_value
from .._order.order1.advancing import Turns, in_passes, jittered
from .._order.permutation import make_key
from .keys import Keys
from .mixed import Mixture, Recipe
from .protocol import Cost, View

BLOCK_BYTES = 2 << 20
_SMALL_SOURCE = 512 << 10
_UNITS_IN_A_BLOCK = 8


class AdvancingMixtureInOrder1(Mixture):
    varies = True

    def __init__(self, children: Sequence[View], recipe: Recipe) -> None:
        super().__init__(children, recipe)
        self._blocks = [_block_of(child) for child in children]
        self._first_epochs = np.array(list(recipe.phases))
        self._turns = [Turns(weights) for weights in recipe.phases.values()]
        self._drawn_before = [np.zeros(len(children), np.int64)]  # For each phase and source.
        for turns, epochs in zip(self._turns, np.diff(self._first_epochs).tolist(), strict=False):
            self._drawn_before.append(self._drawn_before[-1] + turns.counts(epochs * len(self)))

    def identity(self, epoch: int) -> str:
        sources = [child.identity(0) for child in self.children]
        return f"advance/1 {sources} {self._blocks} {self.recipe.begun(epoch)} {self.recipe.seed}"

    def cost(self) -> Cost:
        return Cost.of_all([child.cost() for child in self.children], self.recipe.phases[0])

    def strata(self, numbers: Ints, epoch: int) -> Ints:
        return self._draws(numbers, epoch)[0]

    def _shares(self, keys: Keys) -> Iterator[tuple[int, Ints | slice, Keys]]:
        sources, draws = np.empty((2, len(keys)), np.int64)
        for epoch, rows in rows_by_value(keys.epochs):
            sources[rows], draws[rows] = self._draws(keys.numbers[rows], epoch)
        for source, rows in rows_by_value(sources):
            child, block = self.children[source], self._blocks[source]
            positions, passes = in_passes(draws[rows], len(child), block, self.recipe.seed, source)
            yield source, rows, keys[rows].down(child.in_stored_order(positions), passes)

    def _draws(self, numbers: Ints, epoch: int) -> tuple[Ints, Ints]:
        """Each sample's source, and how many draws that source had before it in all epochs."""
        phase = int(np.searchsorted(self._first_epochs, epoch, "right")) - 1
        numbers = jittered(numbers, len(self), make_key("turns", self.recipe.seed, epoch))
        earlier = (epoch - int(self._first_epochs[phase])) * len(self)
        sources, draws = self._turns[phase].at(earlier + numbers)
        return sources, draws + self._drawn_before[phase][sources]


def _block_of(source: View) -> int:
    cost = source.cost()
    if cost.sample_bytes * len(source) <= _SMALL_SOURCE:
        return 1
    return max(1, int(max(BLOCK_BYTES, _UNITS_IN_A_BLOCK * cost.unit_bytes) / cost.sample_bytes))
