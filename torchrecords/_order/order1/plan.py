"""What is left of an epoch in order 1, and each worker's part of it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._kernels.arrays import Ints
from ..geometry import Geometry, Window
from ..permutation import make_key, permute
from ..plan import Plan
from ..progress import Progress
from .deal import Deal
from .window import Neighbours, WindowOrder

MOST_DEALS = 48  # Keeps a state under 4 KB. Past it the last deal's order is kept, and read slowly.


class Layout(NamedTuple):
    shuffle: str  # "none", "global" or "window".
    geometry: Geometry | None = None  # This and the deals fix a window order once it has begun.
    deals: tuple[Deal, ...] = ()


class Topology(NamedTuple):
    ranks: int
    workers: int
    batch: int
    remainder: str


class DealtPlan(Plan):
    def __init__(
        self,
        seed: int,
        progress: Progress,
        shuffle: str,
        topology: Topology,
        geometry: Geometry,
        samples: Neighbours | None = None,
    ) -> None:
        ranks, workers, batch, self._remainder = topology
        self.ranks, self.workers, self.batch = ranks, workers, batch
        size, layout = progress.size, progress.layout or Layout(shuffle)
        dropped = (size - progress.position) % (ranks * batch) if self._remainder == "drop" else 0
        self.deal = Deal(ranks, workers, batch, progress.position, size - dropped)
        self.geometry = layout.geometry or geometry
        self._size, self._key = size, make_key("global", seed, progress.epoch)
        self._windows, self._own_lanes = None, False
        if layout.shuffle == "window":
            deals = layout.deals
            if not self._continues(deals) and len(deals) < MOST_DEALS:
                deals += (self.deal,)
            layout = Layout("window", self.geometry, deals)
            self._windows = WindowOrder(size, seed, progress.epoch, self.geometry, deals, samples)
            self._own_lanes = self._continues(deals)
        self.start, self.shuffle = progress._replace(layout=layout), layout.shuffle

    def _continues(self, deals: tuple[Deal, ...]) -> bool:
        if not deals or deals[-1]._replace(start=self.deal.start) != self.deal:
            return False
        return (self.deal.start - deals[-1].start) % self.deal.step_size == 0

    def after(self, steps: int) -> Progress:
        start, position = self.start, self.deal.start + steps * self.deal.step_size
        if position >= self.deal.end:
            return start._replace(position=self._size, layout=Layout(self.shuffle))
        return start._replace(position=position)

    def padding(self, rank: int) -> int:
        shares = self.deal.shares(self.deal.full_steps)
        return int(shares[0] - shares[rank]) if self._remainder == "pad" else 0

    def count(self, rank: int, worker: int) -> int:
        has_last_step = worker == self.deal.full_steps % self.deal.workers
        return self._own(rank, worker) + has_last_step * self.padding(rank)

    def samples(self, rank: int, worker: int, first: int, stop: int) -> Ints:
        return self._records_at(self.deal.positions(rank, worker, first, stop))

    def windows(self, rank: int, worker: int, taken: int) -> Iterator[Window]:
        first = taken * self.batch
        while first < self.count(rank, worker):
            yield (window := self._window(rank, worker, first))
            first += len(window.samples)

    def rank_samples(self, rank: int) -> Ints:
        count = sum(self.count(rank, worker) for worker in range(self.workers))
        return self._records_at(self.deal._replace(workers=1).positions(rank, 0, 0, count))

    def step_samples(self, step: int) -> Ints:
        turn, worker = divmod(step, self.workers)
        first, ranks = turn * self.batch, range(self.ranks)
        stops = [min(first + self.batch, self.count(rank, worker)) for rank in ranks]
        return np.concatenate([self.samples(rank, worker, first, stops[rank]) for rank in ranks])

    def _window(self, rank: int, worker: int, first: int) -> Window:
        if self._windows and self._own_lanes and first < self._own(rank, worker):
            position = self.deal.positions(rank, worker, first, first + 1)[0]
            return self._windows.window_at(int(position))
        stop = min(first + self.geometry.window, self.count(rank, worker))
        return Window.of(self.samples(rank, worker, first, stop))

    def _own(self, rank: int, worker: int) -> int:
        return int(self.deal.dealt(self.deal.end)[rank * self.deal.workers + worker])

    def _records_at(self, positions: Ints) -> Ints:
        if self._windows:
            return self._windows.records(positions)
        shuffled = self.shuffle == "global"
        return permute(positions, self._size, self._key) if shuffled else positions


def set_back(progress: Progress, position: int) -> Progress:
    """Another place in the same epoch, with the deals that had been made by then."""
    deals = tuple(deal for deal in progress.layout.deals if deal.start <= position)
    return progress._replace(position=position, layout=progress.layout._replace(deals=deals))
