"""IterableRecordDataset: a dataset's records, split over ranks and workers."""

import os
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from torch.utils.data import IterableDataset, get_worker_info

from .._arguments import integer, one_of, usable_cores
from .._batches.collate import opened
from .._batches.frameworks import warn_if_accelerate_misreads, warn_if_lightning_repeats
from .._batches.transport import speed_up_worker
from .._datasets.base import RecordDataset, require_record_dataset
from .._kernels.arrays import Ints
from .._order.plan import Progress
from .._order.position import Position
from .._order.window import Geometry
from .epochs import Cursors, Epochs
from .lane import Feed
from .rank import Rank, RankLookup

_DEFAULT_WINDOW = 64 << 20
_MOST_THREADS = 4


class IterableRecordDataset(IterableDataset[Any]):
    """Yields samples, or with `batch_size` (per rank) whole batches. One iteration is one epoch.

    shuffle:   "global", "window", or True for the one that suits the storage.
    remainder: "pad" repeats a few records so that ranks get equal counts, "drop" yields only full
               batches, and "keep" yields each record exactly once.
    """

    __module__ = "torchrecords"

    def __init__(
        self,
        dataset: RecordDataset,
        batch_size: int | None = None,
        *,
        shuffle: bool | str = False,
        seed: int = 0,
        remainder: str = "pad",
        window_bytes: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        num_threads: int | None = None,
    ) -> None:
        require_record_dataset(dataset)
        self.dataset = dataset
        self._batch = None if batch_size is None else integer("batch_size", batch_size, 1)
        self._threads = None if num_threads is None else integer("num_threads", num_threads)
        if window_bytes is None:
            window_bytes = _DEFAULT_WINDOW
        self._window_bytes = integer("window_bytes", window_bytes, 1)
        self._epochs = Epochs(
            size=len(dataset),
            identity=partial(_identity, dataset),
            seed=integer("seed", seed, None),
            shuffles=self._modes(shuffle),
            batch=self._batch or 1,
            remainder=one_of("remainder", remainder, "pad", "drop", "keep"),
            geometry=Geometry.fitting(self._window_bytes, *dataset._cost),
            rank=RankLookup(rank, world_size),
        )
        self._cursors = Cursors(Position.first(len(dataset), self._epochs.shuffles[0]))

    def _modes(self, shuffle: bool | str) -> tuple[str, ...]:
        """The mode for new epochs, then any other that a resumed one may have begun in."""
        if shuffle in (False, None):
            return ("none",)
        if shuffle in ("global", "window"):
            return (str(shuffle),)
        if shuffle != 1:
            raise ValueError(f"shuffle must be False, True, 'global' or 'window', got {shuffle!r}.")
        cost = self.dataset._cost
        return ("window", "global") if cost.compressed or cost.remote else ("global", "window")

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker cannot see who made its loader.
        warn_if_accelerate_misreads(self._epochs.rank().world_size)
        return vars(self)

    def __copy__(self) -> "IterableRecordDataset":
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _cursors=Cursors(self._cursors.stream.position))
        return twin

    def __len__(self) -> int:
        """This rank's samples or batches in a whole epoch."""
        if not self._cursors.has_loaders:
            warn_if_lightning_repeats(self._cursors.stream.position)
        rank = self._epochs.rank()
        count = self._epochs.plan(Progress(0, "none"), rank, 1).count(rank.number, 0)
        return -(-count // self._epochs.batch)

    def __repr__(self) -> str:
        epochs = self._epochs
        return (
            f"IterableRecordDataset({self.dataset!r}, batch_size={self._batch}, "
            f"shuffle={epochs.shuffles[0]!r}, seed={epochs.seed}, remainder={epochs.remainder!r})"
        )

    def set_epoch(self, epoch: int) -> None:
        """Choose the next iteration's order. Naming the epoch being resumed changes nothing."""
        self._cursors.set_epoch(integer("epoch", epoch))

    def indices(self) -> Ints:
        """This rank's record numbers for the epoch, or for what a resume leaves of it."""
        cursor, rank = self._cursors.stream, self._epochs.rank()
        plan = self._epochs.plan(cursor.position.start, rank, cursor.workers)
        return plan.rank_records(rank.number)

    @property
    def num_padded(self) -> int:
        """How many of this rank's last samples are repeats."""
        start, rank = self._cursors.stream.position.start, self._epochs.rank()
        return self._epochs.plan(start, rank, 1).padding(rank.number)

    def __iter__(self) -> Iterator[Any]:
        # First, before anything can release the GIL: a persistent worker's parent is about to be
        # told that it may go on, and so choose another epoch.
        start, rank = self._cursors.begin()
        rank = rank or self._epochs.rank()
        speed_up_worker()
        warn_if_accelerate_misreads(rank.world_size)
        info = get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        threads = self._threads
        if threads is None:
            threads = max(1, min(_MOST_THREADS, usable_cores() // workers))
        plan = self._epochs.plan(start, rank, workers)
        feed = Feed(self.dataset, plan, rank.number, worker, threads, self._window_bytes)
        return _Epoch(self._epochs, feed, batched=self._batch is not None)


def shared_with_loaders(stream: IterableRecordDataset) -> tuple[Epochs, Cursors]:
    """All that RecordLoader knows of a stream. As a method it would be part of the public API."""
    return stream._epochs, stream._cursors  # noqa: SLF001


def _identity(dataset: RecordDataset, epoch: int) -> str:
    return dataset._identity()


class _Epoch(Iterator[Any]):
    """One lane's iteration. Its state is for torchdata's StatefulDataLoader."""

    def __init__(self, epochs: Epochs, feed: Feed, batched: bool) -> None:
        self._epochs, self._feed, self._batched = epochs, feed, batched
        self._taken = 0
        self._items: Generator[Any, None, None] | None = None  # Made late: a state may come first.
        self._process = 0

    def __next__(self) -> Any:
        if self._items is None:
            self._items = _items(self._feed, self._taken * self._epochs.batch, self._batched)
            self._process = os.getpid()
        if self._process != os.getpid():
            raise RuntimeError(
                "This iteration began before a fork, and its threads stayed in the parent. Call "
                "iter() again in this process."
            )
        item = next(self._items)
        self._taken += 1
        return item

    def state_dict(self) -> dict[str, Any]:
        state = self._epochs.dump(self._feed.plan.start)
        return {**state, "topology": self._topology(), "taken": self._taken}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        start, deal = self._epochs.load(state), self._feed.plan.deal
        if state.get("topology") != self._topology():
            raise ValueError(
                f"The state was saved with [ranks, workers, batch size] {state.get('topology')}, "
                f"and this run has {self._topology()}. Only RecordLoader resumes under another "
                "topology."
            )
        plan = self._epochs.plan(start, Rank(self._feed.rank, deal.ranks), deal.workers)
        self._feed = replace(self._feed, plan=plan)
        self._taken, self._items = integer("taken", state["taken"]), None

    def _topology(self) -> list[int]:
        deal = self._feed.plan.deal
        return [deal.ranks, deal.workers, deal.batch]


def _items(feed: Feed, first: int, batched: bool) -> Generator[Any, None, None]:
    """Transforms run here, on the caller's thread and in order, so they need not be thread-safe."""
    dataset, size = feed.dataset, feed.plan.deal.batch
    with closing(feed.fetches(first)) as fetches:
        for fetched, count in fetches:
            for start in range(0, count, size):
                stop = min(start + size, count)
                part = dataset._between(fetched, start, stop)
                if batched:
                    yield dataset._batch(part, stop - start)
                else:
                    yield opened(dataset._samples(part, 1)[0])
