"""IterableRecordDataset: a dataset's records, split over ranks and workers."""

import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from torch.utils.data import Dataset, IterableDataset, get_worker_info

from .._arguments import integer, one_of
from .._batching.frameworks import warn_if_accelerate_misreads, warn_if_lightning_repeats
from .._batching.transport import speed_up_worker
from .._datasets.base import view_of
from .._kernels.arrays import Ints
from .._order.plan import Plan, Sharing
from .._order.position import Position
from .._views.protocol import View, require_records_for_collate
from .epochs import Cursors
from .finishing import Missing
from .pipeline import Pipeline
from .rank import Rank, RankLookup
from .schedule import Schedule
from .sizing import warn_if_windows_cannot_mix


class IterableRecordDataset(IterableDataset[Any]):
    """Yields samples, or with `batch_size` (per rank) whole batches. One iteration is one epoch.

    shuffle:    "global", "window", or True for the one that suits the data.
    remainder:  "even" gives ranks equal steps and repeats nothing, "pad" repeats a few records so
                that ranks get equal counts, "drop" yields only full batches, and "keep" may leave a
                rank one step short.
    lanes:      how many blocks the whole job has open in a window shuffle.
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
        remainder: str = "even",
        window_bytes: int | None = None,
        lanes: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        num_threads: int | None = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
    ) -> None:
        self.dataset, view = dataset, view_of(dataset)
        self._batch = None if batch_size is None else integer("batch_size", batch_size, 1)
        _check_batching(view, self._batch, collate_fn)
        self._schedule = Schedule(
            view=view,
            seed=integer("seed", seed, None),
            shuffle=_mode(shuffle),
            batch=self._batch or 1,
            remainder=one_of("remainder", remainder, "even", "pad", "drop", "keep"),
            given_window_bytes=_optional("window_bytes", window_bytes, 1),
            lanes=_optional("lanes", lanes, 1),
            rank=RankLookup(rank, world_size),
        )
        threads = _optional("num_threads", num_threads, 0)
        self._pipeline = Pipeline(self._schedule, self._batch is not None, collate_fn, threads)
        self._cursors = Cursors(Position(self._schedule.first()))
        if self._schedule.mode == "window":
            warn_if_windows_cannot_mix(view, self._schedule.window_bytes, self._schedule.batch)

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
            f"shuffle={schedule.mode!r}, seed={schedule.seed}, "
            f"remainder={schedule.remainder!r})"
        )

    def set_epoch(self, epoch: int) -> None:
        """Choose the next iteration's order. Naming the epoch being resumed changes nothing."""
        self._cursors.set_epoch(integer("epoch", epoch))

    def indices(self) -> Ints:
        """This rank's record numbers for the epoch, or for what a resume leaves of it."""
        cursor, rank = self._cursors.stream, self._schedule.rank()
        return self._schedule.indices(cursor.position.start, rank, cursor.workers)

    @property
    def num_padded(self) -> int:
        """How many of this rank's last samples are repeats."""
        start, rank = self._cursors.stream.position.start, self._schedule.rank()
        return self._schedule.plan(start, rank, 1).padding(rank.number)

    def __iter__(self) -> Iterator[Any]:
        return _Epoch(self._pipeline, *_begin(self, joins=False))


def shared_with_loaders(stream: IterableRecordDataset) -> tuple[Pipeline, Cursors]:
    """All that RecordLoader knows of a stream. As a method it would be part of the public API."""
    return stream._pipeline, stream._cursors  # noqa: SLF001


def has_own_iter(stream: IterableRecordDataset) -> bool:
    return type(stream).__iter__ is not IterableRecordDataset.__iter__


def items_for_loader(stream: IterableRecordDataset) -> Iterator[Any]:
    """As `iter(stream)`, but with `Missing.BATCH` left in, or with parts if the plan has those."""
    if has_own_iter(stream):
        return iter(stream)
    pipeline, (plan, rank, worker) = shared_with_loaders(stream)[0], _begin(stream, joins=True)
    if plan.sharing is Sharing.PARTS:
        return pipeline.parts(plan, rank, worker)
    return _in_this_process(pipeline.batches(plan, rank, worker, 0))


def _begin(stream: IterableRecordDataset, joins: bool) -> tuple[Plan, int, int]:
    """The plan of an iteration that starts now, and the rank and the worker that it is for."""
    pipeline, cursors = shared_with_loaders(stream)
    # First, before anything can release the GIL: a persistent worker's parent is about to be
    # told that it may go on, and so choose another epoch.
    start, rank = cursors.begin()
    rank = rank or pipeline.schedule.rank()
    speed_up_worker()
    warn_if_accelerate_misreads(rank.world_size)
    info = get_worker_info()
    worker, workers = (info.id, info.num_workers) if info else (0, 1)
    return pipeline.schedule.plan(start, rank, workers, joins), rank.number, worker


def _in_this_process(items: Iterator[Any]) -> Iterator[Any]:
    process = os.getpid()
    for item in items:
        yield item
        if process != os.getpid():
            raise RuntimeError(
                "This iteration began before a fork, and its threads stayed in the parent. Call "
                "iter() again in this process."
            )


def _mode(shuffle: bool | str) -> str:
    if shuffle in (False, None):
        return "none"
    if shuffle in ("global", "window"):
        return str(shuffle)
    if shuffle != 1:
        raise ValueError(f"shuffle must be False, True, 'global' or 'window', got {shuffle!r}.")
    return "auto"


def _optional(name: str, value: int | None, least: int) -> int | None:
    return None if value is None else integer(name, value, least)


def _check_batching(view: View, batch: int | None, collate_fn: Any) -> None:
    if batch is not None and view.yields_batches:
        raise ValueError("The samples of bucket() are whole batches already. Pass batch_size=None.")
    if collate_fn is None:
        return
    if not callable(collate_fn):
        raise TypeError(f"collate_fn must be callable, got {collate_fn!r}.")
    if view.yields_batches:
        require_records_for_collate(view)
    elif batch is None:
        raise ValueError(
            "collate_fn makes batches, so it needs a batch_size. For samples, use map."
        )


class _Epoch(Iterator[Any]):
    """One worker's iteration. Its state is for torchdata's StatefulDataLoader."""

    def __init__(self, pipeline: Pipeline, plan: Plan, rank: int, worker: int) -> None:
        self._pipeline, self._plan, self._rank, self._worker = pipeline, plan, rank, worker
        self._taken = 0
        self._items: Iterator[Any] | None = None  # Made late: a state may come first.

    def __next__(self) -> Any:
        if self._items is None:
            items = self._pipeline.batches(self._plan, self._rank, self._worker, self._taken)
            self._items = _in_this_process(items)
        while True:
            item = next(self._items)
            self._taken += 1
            if item is not Missing.BATCH:
                return item

    def state_dict(self) -> dict[str, Any]:
        state = self._pipeline.schedule.dump(self._plan.start)
        return {**state, "topology": self._topology(), "taken": self._taken}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        schedule = self._pipeline.schedule
        start = schedule.load(state)
        if state.get("topology") != self._topology():
            raise ValueError(
                f"The state was saved with [ranks, workers, batch size] {state.get('topology')}, "
                f"and this run has {self._topology()}. Only RecordLoader resumes under another "
                "topology."
            )
        self._plan = schedule.plan(start, Rank(self._rank, self._plan.ranks), self._plan.workers)
        self._taken, self._items = integer("taken", state["taken"]), None

    def _topology(self) -> list[int]:
        return [self._plan.ranks, self._plan.workers, self._plan.batch]
