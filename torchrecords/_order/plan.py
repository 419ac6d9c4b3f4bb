"""What is left of an epoch, and each consumer's part of it."""

from typing import NamedTuple

from .._kernels.arrays import Ints
from .deal import Deal
from .permutation import make_key, permute
from .window import Geometry, Neighbours, Window, WindowOrder

MOST_DEALS = 48  # Keeps a state under 4 KB. Past it the last deal's order is kept, and read slowly.


class Progress(NamedTuple):
    """The first `position` records of the epoch's order are consumed."""

    epoch: int
    shuffle: str  # "none", "global" or "window".
    position: int = 0
    geometry: Geometry | None = None  # This and the deals fix a window order once it has begun.
    deals: tuple[Deal, ...] = ()


class Topology(NamedTuple):
    ranks: int
    workers: int
    batch: int
    remainder: str


class Plan:
    def __init__(
        self,
        size: int,
        seed: int,
        progress: Progress,
        topology: Topology,
        geometry: Geometry,
        samples: Neighbours | None = None,
    ) -> None:
        ranks, workers, batch, self._remainder = topology
        dropped = (size - progress.position) % (ranks * batch) if self._remainder == "drop" else 0
        self.deal = Deal(ranks, workers, batch, progress.position, size - dropped)
        self.geometry = progress.geometry or geometry
        self._size, self._key = size, make_key("global", seed, progress.epoch)
        self._windows, self._own_lanes = None, False
        if progress.shuffle == "window":
            deals = progress.deals
            if not self._continues(deals) and len(deals) < MOST_DEALS:
                deals += (self.deal,)
            progress = progress._replace(geometry=self.geometry, deals=deals)
            self._windows = WindowOrder(size, seed, progress.epoch, self.geometry, deals, samples)
            self._own_lanes = self._continues(deals)
        self.start = progress

    def _continues(self, deals: tuple[Deal, ...]) -> bool:
        if not deals or deals[-1]._replace(start=self.deal.start) != self.deal:
            return False
        return (self.deal.start - deals[-1].start) % self.deal.step_size == 0

    def after(self, steps: int) -> Progress:
        """The progress once every rank has taken `steps` steps."""
        start, position = self.start, self.deal.start + steps * self.deal.step_size
        if position >= self.deal.end:
            return Progress(start.epoch, start.shuffle, self._size)
        return Progress(start.epoch, start.shuffle, position, start.geometry, start.deals)

    def padding(self, rank: int) -> int:
        shares = self.deal.shares(self.deal.full_steps)
        return int(shares[0] - shares[rank]) if self._remainder == "pad" else 0

    def count(self, rank: int, worker: int) -> int:
        """How many records a lane yields."""
        has_last_step = worker == self.deal.full_steps % self.deal.workers
        return self._own(rank, worker) + has_last_step * self.padding(rank)

    def records(self, rank: int, worker: int, first: int, stop: int) -> Ints:
        """A lane's record numbers from its item `first` to `stop`."""
        return self._records_at(self.deal.positions(rank, worker, first, stop))

    def window(self, rank: int, worker: int, first: int) -> Window:
        """The records to hold in memory next, from a lane's item `first` on."""
        own = self._own(rank, worker)
        if self._windows and self._own_lanes and first < own:
            return self._windows.window_at(
                int(self.deal.positions(rank, worker, first, first + 1)[0])
            )
        stop = min(first + self.geometry.window, self.count(rank, worker))
        return Window.of(self.records(rank, worker, first, stop))

    def rank_records(self, rank: int) -> Ints:
        """A rank's record numbers, in the order that its workers deliver them."""
        count = sum(self.count(rank, worker) for worker in range(self.deal.workers))
        return self._records_at(self.deal._replace(workers=1).positions(rank, 0, 0, count))

    def _own(self, rank: int, worker: int) -> int:
        return int(self.deal.dealt(self.deal.end)[rank * self.deal.workers + worker])

    def _records_at(self, positions: Ints) -> Ints:
        if self._windows:
            return self._windows.records(positions)
        shuffled = self.start.shuffle == "global"
        return permute(positions, self._size, self._key) if shuffled else positions
