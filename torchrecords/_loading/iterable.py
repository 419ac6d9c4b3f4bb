"""IterableRecordDataset: a dataset's records, split over ranks and workers."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from torch.utils.data import Dataset, IterableDataset

from .._arguments import integer, one_of
from .._batching.rows import LEFT_OUT, decoded, each_sample
from .._datasets.advice import reader_that_advises
from .._datasets.base import view_of
from .._kernels.arrays import Ints
from .._order.plan import Plan, Sharing
from .._trainers import accelerate, dataloader
from .._views.keys import Keys
from .._views.mapped import has_map
from .._views.protocol import View, require_records_for_collate
from .._views.walk import build
from .epochs import Start, StreamEpoch, Taken
from .iteration import Iteration, dealing, in_this_process, worker_and_count
from .pipeline import Pipeline
from .rank import WHOLE, Rank, RankLookup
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
        self._shared_epoch = StreamEpoch(self._pipeline)
        if self._schedule.mode == "window":
            warn_if_windows_cannot_mix(view, self._schedule.window_bytes, self._schedule.batch)

    def __copy__(self) -> "IterableRecordDataset":
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _shared_epoch=copy.copy(self._shared_epoch))
        return twin

    def __len__(self) -> int:
        """This rank's samples or batches in a whole epoch."""
        schedule, start = self._schedule, self._shared_epoch.stream.position.start
        start, rank = start.at_epoch(start.epoch), schedule.rank()
        if accelerate.shares_out():
            return schedule.steps(start, WHOLE)
        if schedule.remainder == "drop" and (rows := dataloader.batch_size_of_caller(self)):
            dealt = dealing(self._pipeline, start.size, rank, rows, True).schedule
            if dealt.remainder == "drop" and dealt is not schedule:
                return dealt.steps(start, rank) * rows
        return schedule.steps(start, rank)

    def __repr__(self) -> str:
        schedule = self._schedule
        return (
            f"IterableRecordDataset({self.dataset!r}, batch_size={self._batch}, "
            f"shuffle={schedule.mode!r}, seed={schedule.seed}, "
            f"remainder={schedule.remainder!r})"
        )

    def set_epoch(self, epoch: int) -> None:
        """Choose the next iteration's order. Naming the epoch being resumed changes nothing."""
        is_the_users = self._shared_epoch.set(integer("epoch", epoch))
        if not is_the_users and accelerate.is_starting_a_pass():
            _admit_to_accelerate(self)

    def indices(self) -> Ints:
        """This rank's record numbers for the epoch, or for what a resume leaves of it."""
        epoch, rank = self._shared_epoch, self._schedule.rank()
        return self._schedule.indices(epoch.latest_start(), rank, epoch.stream.workers)

    @property
    def num_padded(self) -> int:
        """How many of this rank's last samples are repeats."""
        start, rank = self._shared_epoch.latest_start(), self._schedule.rank()
        return repeats(self._schedule, self._schedule.plan(start, rank, 1), rank)

    def __iter__(self) -> Iterator[Any]:
        return Iteration(self._pipeline, self._shared_epoch.start())


def shared_with_loaders(stream: IterableRecordDataset) -> tuple[Pipeline, StreamEpoch]:
    """All that RecordLoader knows of a stream. As a method it would be part of the public API."""
    return stream._pipeline, stream._shared_epoch  # noqa: SLF001


def rebatched(
    stream: IterableRecordDataset,
    batch_size: int | None,
    collate_fn: Callable[[list[Any]], Any] | None,
    remainder: str,
) -> IterableRecordDataset:
    """A copy of the stream with those three arguments changed."""
    pipeline, epoch = shared_with_loaders(stream)
    _check_batching(pipeline.schedule.view, batch_size, collate_fn)
    schedule = replace(pipeline.schedule, batch=batch_size or 1, remainder=remainder)
    pipeline = Pipeline(schedule, batch_size is not None, collate_fn, pipeline.threads)
    own = {"_batch": batch_size, "_schedule": schedule, "_pipeline": pipeline}
    twin = object.__new__(type(stream))
    vars(twin).update(vars(stream), **own, _shared_epoch=epoch.copy_for(pipeline))
    return twin


def has_own_iter(stream: IterableRecordDataset) -> bool:
    return type(stream).__iter__ is not IterableRecordDataset.__iter__


def items_for_loader(stream: IterableRecordDataset) -> Iterator[Any]:
    """As `iter(stream)`, but with `Missing.BATCH` left in, or with parts if the plan has those."""
    if has_own_iter(stream):
        return iter(stream)
    pipeline, epoch = shared_with_loaders(stream)
    start, (worker, workers) = epoch.start(), worker_and_count()
    rank = start.rank or pipeline.schedule.rank()
    plan = pipeline.schedule.plan(start.progress, rank, workers, joins=True)
    if plan.sharing is Sharing.PARTS:
        return pipeline.parts(plan, rank.number, worker)
    return in_this_process(pipeline.batches(plan, rank.number, worker, 0))


def repeats(schedule: Schedule, plan: Plan, rank: Rank) -> int:
    """How many of a rank's last samples are padding. One that a map leaves out never arrives."""
    padding, view = plan.padding(rank.number), schedule.view_for(plan.start)
    if not padding or not has_map(view):
        return padding
    plan = schedule.plan(plan.start, rank, 1)
    count = plan.count(rank.number, 0)
    keys = Keys.of(plan.samples(rank.number, 0, count - padding, count), plan.start.epoch)
    rows = decoded(build(view, keys, reader_that_advises(view)))
    return sum(sample is not LEFT_OUT for sample in each_sample(rows))


def _admit_to_accelerate(stream: IterableRecordDataset) -> None:
    """Only rank 0 may go on to read, and the others would then wait for it in vain."""
    (pipeline, epoch), loader = shared_with_loaders(stream), accelerate.calling_loader()
    if refusal := epoch.refusal(loader.collate_fn, loader.batch_size):
        raise ValueError(refusal)
    schedule = pipeline.schedule

    def first_batches() -> Iterator[Any]:
        stored_order = replace(pipeline, schedule=replace(schedule, shuffle="none"), threads=0)
        items = Iteration(stored_order, Start(schedule.first(), Taken(), WHOLE))
        while group := list(islice(items, loader.batch_size or 1)):
            yield loader.collate_fn(group if loader.batch_size else group[0])

    if not has_own_iter(stream):
        accelerate.admit_stream(loader, len(schedule.view), first_batches())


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
