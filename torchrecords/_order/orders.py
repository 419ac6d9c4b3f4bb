"""Which samples a rank gets of some steps: for each shuffle, of a mixture or of any other view."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from .._kernels.arrays import Ints, spread
from .blocks import AlignedBlocks, in_one_row_of_blocks
from .draws import Draws, EpochTurns
from .permutation import make_key, permute
from .rounds import Drawn, Layout, Rounds


class Chosen(NamedTuple):
    """Samples in the order of delivery. `drawn` says where each is, if the order has rounds."""

    numbers: Ints
    drawn: Drawn | None = None


class Order(ABC):
    rounds: Rounds | None = None

    @abstractmethod
    def chosen(self, starts: Ints, stops: Ints, firsts: Ints, lasts: Ints) -> Chosen:
        """From each step of the positions `starts` to `stops`, its samples `firsts` to `lasts`."""


class ByPosition(Order):
    """Each position has its sample, and a rank gets neighbouring positions."""

    def __init__(self, numbers_at: Callable[[Ints], Ints]) -> None:
        self._numbers_at = numbers_at

    def chosen(self, starts: Ints, stops: Ints, firsts: Ints, lasts: Ints) -> Chosen:
        return Chosen(self._numbers_at(spread(starts + firsts, lasts - firsts)))


class ByRounds(Order):
    rounds: Rounds

    def __init__(self, rounds: Rounds, numbers_of: Callable[[Drawn], Ints]) -> None:
        self.rounds, self._numbers_of = rounds, numbers_of

    def chosen(self, starts: Ints, stops: Ints, firsts: Ints, lasts: Ints) -> Chosen:
        drawn = self.rounds.drawn(starts, stops, firsts, lasts)
        return Chosen(self._numbers_of(drawn), drawn)


def order_of_samples(
    size: int,
    seed: int,
    epoch: int,
    layout: Layout,
    in_stored_order: Callable[[Ints], Ints],
    edges: Ints | None,
) -> Order:
    """`in_stored_order` and `edges` are as a View has them."""
    if layout.shuffle == "none":
        return ByPosition(lambda positions: positions)
    if layout.shuffle == "global":
        key = make_key("global", seed, epoch)
        return ByPosition(lambda positions: permute(positions, size, key))
    keys, sizes = make_key("rounds", seed, epoch), np.array([max(1, size)])
    block = max(1, min(size, layout.block))
    rounds = Rounds(EpochTurns.of_one_source(), sizes, keys[:1], size, layout)
    if edges is not None and size:
        row = AlignedBlocks(edges, layout.block, keys[1:2])
        return ByRounds(rounds, lambda drawn: row.samples(drawn.draws()))
    in_blocks = partial(in_one_row_of_blocks, size=size, block=block, key=keys[1:2])
    return ByRounds(rounds, lambda drawn: in_stored_order(in_blocks(drawn.draws())))


def order_of_draws(
    draws: Draws, seed: int, epoch: int, layout: Layout, unfinished: Ints | None, outright: bool
) -> Order:
    """A mixture's turns are never shuffled, only each source's draws. So every step has the
    weights' proportions, and what a source has given is always the start of its own order.

    With `outright` the samples are named by `Draws.numbered`, and otherwise by their positions in
    the unshuffled epoch, which takes longer.
    """
    turns = draws.in_epoch(epoch)
    if layout.shuffle == "none":
        return ByPosition(lambda at: draws.numbered(*turns.at(at)) if outright else at)
    keys = draws.keys(make_key("rounds", seed)[0])
    rounds = Rounds(turns, draws.sizes, keys, draws.length, layout, unfinished)
    numbers_of = draws.numbered if outright else turns.positions_of
    return ByRounds(rounds, lambda drawn: numbers_of(drawn.sources(), drawn.draws()))
