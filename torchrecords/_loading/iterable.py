"""IterableRecordDataset: a dataset's records, split over ranks and workers."""

import os
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import replace
from typing import Any

from torch.utils.data import Dataset, IterableDataset, get_worker_info

from .._arguments import integer, one_of
from .._batching.frameworks import warn_if_accelerate_misreads, warn_if_lightning_repeats
from .._batching.transport import speed_up_worker
from .._datasets.base import view_of
from .._kernels.arrays import Ints
from .._order.position import Position
from .._views.bucketed import Bucketed
from .._views.protocol import View, descendants
from .epochs import Cursors
from .lane import LaneReader
from .rank import Rank, RankLookup
from .schedule import Schedule
from .sizing import (
    default_threads,
    default_window_bytes,
    geometry_of,
    has_strata,
    warn_if_windows_cannot_mix,
)


class IterableRecordDataset(IterableDataset[Any]):
    """Yields samples, or with `batch_size` (per rank) whole batches. One iteration is one epoch.

    shuffle:   "global", "window", or True for the one that suits the storage.
    remainder: "pad" repeats a few records so that ranks get equal counts, "drop" yields only full
               batches, and "keep" yields each record exactly once.
    collate_fn: makes a batch from the list of its samples, on the read-ahead threads.
    """

    __module__ = "torchrecords"

    def __init__(
        self,
        dataset: Dataset[Any],
        batch_size: int | None = None,
        *,
        shuffle: bool | str = False,
        seed: int = 0,
        remainder: str = "pad",
        window_bytes: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        num_threads: int | None = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
    ) -> None:
        self.dataset, view = dataset, view_of(dataset)
        self._batch = None if batch_size is None else integer("batch_size", batch_size, 1)
        self._collate_fn = _checked_batching(view, self._batch, collate_fn)
        self._threads = None if num_threads is None else integer("num_threads", num_threads)
        if window_bytes is None:
            window_bytes = default_window_bytes(view)
        self._window_bytes = integer("window_bytes", window_bytes, 1)
        self._schedule = Schedule(
            view=view,
            seed=integer("seed", seed, None),
            shuffles=_modes(shuffle, view),
            batch=self._batch or 1,
            remainder=one_of("remainder", remainder, "pad", "drop", "keep"),
            geometry=geometry_of(view, self._window_bytes),
            rank=RankLookup(rank, world_size),
        )
        self._cursors = Cursors(Position(self._schedule.first()))
        if self._schedule.shuffles[0] == "window":
            geometry, batch = self._schedule.geometry, self._schedule.batch
            warn_if_windows_cannot_mix(view, geometry, self._window_bytes, batch)

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker cannot see who made its loader.
        warn_if_accelerate_misreads(self._schedule.rank().world_size)
        return vars(self)

    def __copy__(self) -> "IterableRecordDataset":
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _cursors=Cursors(self._cursors.stream.position))
        return twin

    def __len__(self) -> int:
        """This rank's samples or batches in a whole epoch."""
        if self._schedule.is_shuffled and not self._cursors.has_loaders:
            warn_if_lightning_repeats(self._cursors.stream.position)
        start = self._cursors.stream.position.start
        return self._schedule.steps(start.at_epoch(start.epoch), self._schedule.rank())

    def __repr__(self) -> str:
        schedule = self._schedule
        return (
            f"IterableRecordDataset({self.dataset!r}, batch_size={self._batch}, "
            f"shuffle={schedule.shuffles[0]!r}, seed={schedule.seed}, "
            f"remainder={schedule.remainder!r})"
        )

    def set_epoch(self, epoch: int) -> None:
        """Choose the next iteration's order. Naming the epoch being resumed changes nothing."""
        self._cursors.set_epoch(integer("epoch", epoch))

    def indices(self) -> Ints:
        """This rank's record numbers for the epoch, or for what a resume leaves of it."""
        cursor, rank = self._cursors.stream, self._schedule.rank()
        plan = self._schedule.plan(cursor.position.start, rank, cursor.workers)
        return plan.rank_records(rank.number)

    @property
    def num_padded(self) -> int:
        """How many of this rank's last samples are repeats."""
        start, rank = self._cursors.stream.position.start, self._schedule.rank()
        return self._schedule.plan(start, rank, 1).padding(rank.number)

    def __iter__(self) -> Iterator[Any]:
        # First, before anything can release the GIL: a persistent worker's parent is about to be
        # told that it may go on, and so choose another epoch.
        start, rank = self._cursors.begin()
        rank = rank or self._schedule.rank()
        speed_up_worker()
        warn_if_accelerate_misreads(rank.world_size)
        info = get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        threads = self._threads
        if threads is None:
            threads = default_threads(self._schedule.view, workers, self._collate_fn is not None)
        plan = self._schedule.plan(start, rank, workers)
        reader = LaneReader(
            self._schedule.view,
            plan,
            rank.number,
            worker,
            threads,
            self._window_bytes,
            batched=self._batch is not None,
            collate_fn=self._collate_fn,
        )
        return _Epoch(self._schedule, reader)


def shared_with_loaders(stream: IterableRecordDataset) -> tuple[Schedule, Cursors]:
    """All that RecordLoader knows of a stream. As a method it would be part of the public API."""
    return stream._schedule, stream._cursors  # noqa: SLF001


def _modes(shuffle: bool | str, view: View) -> tuple[str, ...]:
    """The mode for new epochs, then any other that a resumed one may have begun in."""
    if shuffle in (False, None):
        return ("none",)
    if shuffle in ("global", "window"):
        return (str(shuffle),)
    if shuffle != 1:
        raise ValueError(f"shuffle must be False, True, 'global' or 'window', got {shuffle!r}.")
    if view.cost().wants_windows or has_strata(view):
        return ("window", "global")
    return ("global", "window")


def _checked_batching(view: View, batch: int | None, collate_fn: Any) -> Any:
    if batch is not None and any(isinstance(inner, Bucketed) for inner in descendants(view)):
        raise ValueError("The samples of bucket() are whole batches already. Pass batch_size=None.")
    if collate_fn is not None and not callable(collate_fn):
        raise TypeError(f"collate_fn must be callable, got {collate_fn!r}.")
    if collate_fn is not None and batch is None:
        raise ValueError(
            "collate_fn makes batches, so it needs a batch_size. For samples, use map."
        )
    return collate_fn


class _Epoch(Iterator[Any]):
    """One lane's iteration. Its state is for torchdata's StatefulDataLoader."""

    def __init__(self, schedule: Schedule, reader: LaneReader) -> None:
        self._schedule, self._reader = schedule, reader
        self._taken = 0
        self._items: Generator[Any, None, None] | None = None  # Made late: a state may come first.
        self._process = 0

    def __next__(self) -> Any:
        if self._items is None:
            self._items = self._reader.items(self._taken * self._schedule.batch)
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
        state = self._schedule.dump(self._reader.plan.start)
        return {**state, "topology": self._topology(), "taken": self._taken}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        start, deal = self._schedule.load(state), self._reader.plan.deal
        if state.get("topology") != self._topology():
            raise ValueError(
                f"The state was saved with [ranks, workers, batch size] {state.get('topology')}, "
                f"and this run has {self._topology()}. Only RecordLoader resumes under another "
                "topology."
            )
        plan = self._schedule.plan(start, Rank(self._reader.rank, deal.ranks), deal.workers)
        self._reader = replace(self._reader, plan=plan)
        self._taken, self._items = integer("taken", state["taken"]), None

    def _topology(self) -> list[int]:
        deal = self._reader.plan.deal
        return [deal.ranks, deal.workers, deal.batch]
