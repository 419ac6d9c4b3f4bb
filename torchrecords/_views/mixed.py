"""Views drawn from by weight: one fixed sequence of draws, or the next draws in each epoch."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from .._kernels.arrays import Ints, rows_by_value
from .._order.mixing import draw
from .._order.order1.advancing import Turns, in_passes, jittered
from .._order.permutation import make_key
from .concatenated import Joining
from .protocol import Cost, Keys, Route, View

# An advancing mixture reads each source in blocks of this many stored bytes. A source that fits
# between two checkpoints of a compressed file is read whole anyway, so it is shuffled throughout.
BLOCK_BYTES = 2 << 20
_SMALL_SOURCE = 512 << 10
_GRAINS_IN_A_RUN = 8  # Windows cut runs again, and what any cut goes through is read twice.


class Mixture(Joining):
    """The same draws in every epoch. Weights sum to 1."""

    def __init__(
        self, children: Sequence[View], weights: list[float], length: int, seed: int
    ) -> None:
        self.children, self._weights, self._length = tuple(children), weights, length
        self._seed, self._sizes = seed, [len(child) for child in children]

    def __len__(self) -> int:
        return self._length

    def identity(self, epoch: int) -> str:
        return f"{[child.identity(0) for child in self.children]} {self._weights} {self._seed}"

    def cost(self) -> Cost:
        # Each source is read at random whatever the order of draws, so windows would not help.
        pairs = zip(self._weights, self.children, strict=True)
        return Cost(math.fsum(weight * child.cost().sample_bytes for weight, child in pairs))

    def route(self, keys: Keys) -> Route:
        return self.routed(keys, self._shares(keys))

    def unsteady(self) -> str:
        return "MixedDataset"

    def _shares(self, keys: Keys) -> Iterator[tuple[int, Ints | slice, Keys]]:
        for source, rows, numbers, passes in draw(
            keys.numbers, self._sizes, self._weights, self._seed
        ):
            # No epoch has as many passes as draws, so each pass gets a number of its own.
            yield source, rows, Keys(numbers, keys.epochs[rows] * self._length + passes)


class AdvancingMixture(Joining):
    """`phases` maps a first epoch to weights that sum to 1."""

    varies = True

    def __init__(
        self, children: Sequence[View], phases: Mapping[int, list[float]], length: int, seed: int
    ) -> None:
        self.children, self._length, self._seed = tuple(children), length, seed
        self.phases = dict(sorted(phases.items()))
        self._sizes = [len(child) for child in children]
        self._blocks = [_block_of(child) for child in children]
        self._first_epochs = np.array(list(self.phases))
        self._turns = [Turns(weights) for weights in self.phases.values()]
        self._drawn_before = [np.zeros(len(children), np.int64)]  # For each phase and source.
        for turns, epochs in zip(self._turns, np.diff(self._first_epochs).tolist(), strict=False):
            self._drawn_before.append(self._drawn_before[-1] + turns.counts(epochs * length))

    def __len__(self) -> int:
        return self._length

    def identity(self, epoch: int) -> str:
        begun = {first: weights for first, weights in self.phases.items() if first <= epoch}
        sources = [child.identity(0) for child in self.children]
        return f"advance/1 {sources} {self._blocks} {begun} {self._seed}"

    def cost(self) -> Cost:
        """By the first phase alone: it decides a window order, and later phases may change."""
        costs = [child.cost() for child in self.children]
        return Cost.of_all(costs, self.phases[0])

    def route(self, keys: Keys) -> Route:
        return self.routed(keys, self._shares(keys))

    def strata(self, numbers: Ints, epoch: int) -> Ints:
        return self._draws(numbers, epoch)[0]

    def unsteady(self) -> str:
        return "MixedDataset"

    def _shares(self, keys: Keys) -> Iterator[tuple[int, Ints | slice, Keys]]:
        sources, draws = np.empty((2, len(keys)), np.int64)
        for epoch, rows in rows_by_value(keys.epochs):
            sources[rows], draws[rows] = self._draws(keys.numbers[rows], epoch)
        for source, rows in rows_by_value(sources):
            size, block = self._sizes[source], self._blocks[source]
            positions, passes = in_passes(draws[rows], size, block, self._seed, source)
            yield source, rows, Keys(self.children[source].in_stored_order(positions), passes)

    def _draws(self, numbers: Ints, epoch: int) -> tuple[Ints, Ints]:
        """Each sample's source, and how many draws that source had before it in all epochs."""
        phase = int(np.searchsorted(self._first_epochs, epoch, "right")) - 1
        numbers = jittered(numbers, self._length, make_key("turns", self._seed, epoch))
        earlier = (epoch - int(self._first_epochs[phase])) * self._length
        sources, draws = self._turns[phase].at(earlier + numbers)
        return sources, draws + self._drawn_before[phase][sources]


def _block_of(source: View) -> int:
    cost = source.cost()
    if cost.sample_bytes * len(source) <= _SMALL_SOURCE:
        return 1
    block_bytes = max(BLOCK_BYTES, _GRAINS_IN_A_RUN * cost.grain)
    return max(1, int(block_bytes / cost.sample_bytes))
