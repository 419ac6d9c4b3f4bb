"""The mixture whose every epoch has the next draws."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from .._kernels.arrays import Ints, rows_by_value
from .._order.draws import Draws
from .advancing_order1 import AdvancingMixtureInOrder1
from .keys import Keys
from .mixed import Mixture, Recipe
from .protocol import Cost, View, digest
from .stored import stored_views

# A source is read in blocks of this many stored bytes. One that fits between two checkpoints of a
# compressed file is read whole anyway, so it is shuffled throughout.
BLOCK_BYTES = 2 << 20
_SMALL_SOURCE = 512 << 10
_UNITS_IN_A_BLOCK = 8  # Windows cut blocks again, and what any cut goes through is read twice.
_BLOCKS_IN_A_SHORT_EPOCH = 32
_LARGEST_DECODED_BLOCK = 128 << 20  # Row groups are large, and a window has to hold several blocks.


class AdvancingMixture(Mixture):
    varies = True

    def __init__(self, children: Sequence[View], recipe: Recipe) -> None:
        super().__init__(children, recipe)
        # By the first phase alone, so that later ones are free to change.
        shares = [weight or 1 / len(children) for weight in recipe.phases[0]]
        pairs = zip(children, shares, strict=True)
        blocks = [_block_of(child, share * recipe.length) for child, share in pairs]
        sizes = [len(child) for child in children]
        self._draws = Draws(recipe.names, sizes, blocks, recipe.phases, recipe.length, recipe.label)

    def identity(self, epoch: int) -> str:
        recipe, sources = self.recipe, [digest(child, 0) for child in self.children]
        settings = f"{self._draws.blocks.tolist()} {recipe.begun(epoch)} {recipe.seed} {len(self)}"
        return f"advance/2 {recipe.names} {sources} {settings}"

    def cost(self) -> Cost:
        shares = np.mean(list(self.recipe.phases.values()), axis=0).tolist()
        return Cost.of_all([child.cost() for child in self.children], shares)

    def draws(self) -> Draws:
        return self._draws

    def in_order_1(self) -> View:
        children = [child.in_order_1() for child in self.children]
        return AdvancingMixtureInOrder1(children, replace(self.recipe, outer_names=()))

    def _shares(self, keys: Keys) -> Iterator[tuple[int, Ints | slice, Keys]]:
        sources, passes, positions = self._draws.resolved(keys.numbers, keys.epochs)
        for source, rows in rows_by_value(sources):
            numbers = self.children[source].in_stored_order(positions[rows])
            yield source, rows, keys[rows].down(numbers, passes[rows], self._branches[source])


def _block_of(source: View, draws_in_an_epoch: float) -> int:
    """How many neighbouring samples the source gives in a row."""
    cost = source.cost()
    if cost.sample_bytes * len(source) <= _SMALL_SOURCE:
        return 1
    in_grains = _UNITS_IN_A_BLOCK * cost.unit_bytes
    if any(stored.source.cost.decoded for stored in stored_views(source)):
        in_grains = min(in_grains, _LARGEST_DECODED_BLOCK)
    block = max(BLOCK_BYTES, in_grains) / cost.sample_bytes
    if draws_in_an_epoch < len(source) / 2:  # The source may be sorted.
        block = min(block, draws_in_an_epoch / _BLOCKS_IN_A_SHORT_EPOCH)
    return max(1, min(int(block), len(source)))
