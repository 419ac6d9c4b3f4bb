"""What is left of an epoch, and each consumer's part of it."""

from typing import NamedTuple

from ..._kernels.arrays import Ints
from ..permutation import make_key, permute
from ..progress import Progress
from .deal import Deal
from .window import Geometry, Neighbours, Window, WindowOrder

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


class Plan:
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
        """The progress once every rank has taken `steps` steps."""
        start, position = self.start, self.deal.start + steps * self.deal.step_size
        if position >= self.deal.end:
            return start._replace(position=self._size, layout=Layout(self.shuffle))
        return start._replace(position=position)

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
        shuffled = self.shuffle == "global"
        return permute(positions, self._size, self._key) if shuffled else positions
