"""What a stream asks of an order: the rest of an epoch, and each worker's share of it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from enum import Enum, auto

from .._kernels.arrays import Ints
from .geometry import Window
from .progress import Progress


class Sharing(Enum):
    """How a rank's workers share its samples."""

    TURNS = auto()  # They take turns to make a whole step's batch.
    PARTS = auto()  # Each makes the part of every step that is in its blocks. A loader joins them.
    REGROUPED = auto()  # They take turns, once the samples of a turn each are grouped by block.


class Plan(ABC):
    """An item is one sample of one worker's share, counted from the plan's start."""

    start: Progress
    shuffle: str  # "none", "global" or "window".
    ranks: int
    workers: int
    batch: int
    sharing = Sharing.TURNS

    @abstractmethod
    def after(self, steps: int) -> Progress:
        """The progress once every rank has taken `steps` steps."""

    @abstractmethod
    def padding(self, rank: int) -> int:
        """How many of a rank's last samples are repeats."""

    @abstractmethod
    def count(self, rank: int, worker: int) -> int:
        """How many samples a worker yields if the workers take turns."""

    def short_batch_end(self, rank: int, worker: int) -> int | None:
        """The item at which a batch ends that has lent a sample to the last step."""
        return None

    def rank_short_batch_end(self, rank: int) -> int | None:
        """As `short_batch_end`, but counted in all of the rank's samples."""
        return None

    def first_item(self, rank: int, worker: int, taken: int) -> int:
        """Where a worker goes on after `taken` batches."""
        item, short_end = taken * self.batch, self.short_batch_end(rank, worker)
        return item - (short_end is not None and item > short_end)

    @abstractmethod
    def samples(self, rank: int, worker: int, first: int, stop: int) -> Ints:
        """A worker's samples from its item `first` to `stop`, if the workers take turns."""

    @abstractmethod
    def windows(self, rank: int, worker: int, taken: int) -> Iterator[Window]:
        """A worker's samples after `taken` of its batches, as it should hold them in memory."""

    @abstractmethod
    def rank_samples(self, rank: int) -> Ints:
        """A rank's samples, in the order of delivery."""

    @abstractmethod
    def step_samples(self, step: int) -> Ints:
        """The samples of one step: those of rank 0, then those of rank 1, and so on."""
