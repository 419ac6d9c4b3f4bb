"""RecordLoader: a DataLoader that counts what the loop has consumed."""

import itertools
import warnings
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset

from .._arguments import integer
from .._batching.frameworks import (
    lightning_overruns_epoch,
    loaded_under_lightning,
    position_under_lightning,
)
from .._containers.records import Place
from .._order.plan import Plan, Sharing
from .._order.position import Position, Step
from .._order.progress import Progress
from .._views.protocol import Keys
from .._views.walk import places
from .bundles import Bundler, as_it_is, collated
from .finishing import Missing
from .iterable import IterableRecordDataset, has_own_iter, items_for_loader, shared_with_loaders
from .rank import Rank

_iteration_numbers = itertools.count()


class RecordLoader(DataLoader[Any]):
    """Loads a stream, one epoch per iteration, and resumes it under any topology."""

    __module__ = "torchrecords"

    def __init__(
        self, stream: IterableRecordDataset, *, num_workers: int = 0, **dataloader_options: Any
    ) -> None:
        if not isinstance(stream, IterableRecordDataset):
            raise TypeError(
                f"RecordLoader takes an IterableRecordDataset, got {type(stream).__name__}. Wrap "
                "it: IterableRecordDataset(dataset, batch_size, shuffle=True)."
            )
        # Lightning's predict() makes a loader again from its attributes, `dataset` among them.
        self.stream = stream
        if dataloader_options.get("dataset") is stream:
            del dataloader_options["dataset"]
        for name in ("batch_size", "shuffle", "drop_last", "sampler", "batch_sampler"):
            if dataloader_options.pop(name, None):
                raise ValueError(
                    f"RecordLoader takes no {name}: the IterableRecordDataset batches and shuffles."
                )
        if not dataloader_options.get("in_order", True):
            raise ValueError("RecordLoader needs in_order=True, or a count is not a position.")
        dataloader_options["collate_fn"] = dataloader_options.get("collate_fn") or as_it_is
        super().__init__(stream, batch_size=None, num_workers=num_workers, **dataloader_options)
        self._pipeline, self._cursors = shared_with_loaders(stream)
        self._schedule = self._pipeline.schedule
        self._skips = 0  # How often skip() was called, so that a loop under way notices.
        self._cursor = self._cursors.add(max(1, num_workers))
        self._live: set[int] = set()  # Iterations that have yielded and can go on.
        self._served = -1  # The iteration that workers were last started for.
        self._bundler = Bundler()

    def __getstate__(self) -> dict[str, Any]:
        """A copy starts where this loader stands, and shares no iteration or worker with it."""
        own = {"_cursor": self._cursor.copy(), "_live": set(), "_bundler": Bundler()}
        return {**vars(self), **own, "_iterator": None}

    @property
    def epoch(self) -> int:
        """The epoch under way or, once its last batch is out, the next one."""
        return self._position.epoch(self._live)

    def set_epoch(self, epoch: int) -> None:
        with self._cursors.in_charge(self._cursor):
            self.stream.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Small, JSON-safe, and the same on every rank after the same number of steps."""
        position = self._position
        reached = position.reached(self._live)
        if other := position.passed_over(self._live):
            warnings.warn(
                f"This state is of the loader's latest iteration, in epoch {reached.epoch}, but an "
                f"earlier one is still open in epoch {other.epoch}. Give each loop a loader of its "
                "own, or delete the iterator that is no longer needed.",
                stacklevel=2,
            )
        if has_own_iter(self.stream) and reached.position and not reached.is_over:
            warnings.warn(
                f"{type(self.stream).__name__} overrides __iter__, and a state counts what the "
                "loop has received. If the subclass drops, adds or reorders anything, a resume "
                "repeats or loses records. Use the dataset's select() and map() instead.",
                stacklevel=2,
            )
        return self._schedule.dump(reached)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next iteration yields the rest of the saved epoch, or the next if none is left."""
        self._move(loaded_under_lightning(self._position.resumed(self._schedule.load(state))))

    def skip(self, steps: int) -> None:
        """Move on by that many steps without reading, inside a loop too. Call it on all ranks."""
        position, rank = self._position, self._schedule.rank()
        steps, reached = integer("steps", steps), position.reached(self._live)
        self._move(position.resumed(self._schedule.skipped(reached, rank, self._workers, steps)))
        self._skips += 1

    def trace(self, epoch: int, step: int) -> list[list[Place]]:
        """For each sample of one step on all ranks, the (path, record, offset) of its records.

        Steps count from 0 in each epoch. Nothing is read, and the loader does not move.
        """
        epoch, step = integer("epoch", epoch), integer("step", step)
        reached = self._position.reached(self._live)
        numbers = self._schedule.step_samples(reached, epoch, step, self._workers)
        view, keys = self._schedule.view_for(reached), Keys.of(numbers, epoch)
        return [places(view, keys[row : row + 1]) for row in range(len(keys))]

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        position, rank = self._position, self._schedule.rank()
        self._warn_of_unread_records(position, rank)
        self._cursor.workers = max(1, self.num_workers)
        self._move(self._for_lightning() or position.begun())
        iteration, start = next(_iteration_numbers), self._position.start
        return self._counted(iteration, start, rank, self._batches(iteration, start, rank))

    @property
    def _position(self) -> Position:
        return self._cursors.position(self._cursor)

    @property
    def _workers(self) -> int:
        return max(1, self.num_workers)

    def _plan(self, start: Progress, rank: Rank) -> Plan:
        return self._schedule.plan(start, rank, self._workers, not has_own_iter(self.stream))

    def _move(self, position: Position) -> None:
        self._cursors.move(self._cursor, position)

    def _warn_of_unread_records(self, position: Position, rank: Rank) -> None:
        if (left := position.cut_short()) and not self._live:
            warnings.warn(
                f"The resumed epoch {left.epoch} was left with {left.size - left.position:,} "
                "records unread. A trainer that counts steps, as Lightning does, stops early if "
                "steps have grown since the save.",
                stacklevel=3,
            )
        elif rank.world_size > 1 and position.was_ended_by_peek(self._live):
            warnings.warn(
                f"Taking one batch has used up epoch {position.start.epoch} on rank {rank.number}. "
                "Unless every rank did so, they now read different epochs. To look at a batch "
                "without moving on, use next(iter(loader.dataset)).",
                stacklevel=3,
            )

    def _for_lightning(self) -> Position | None:
        return position_under_lightning(self, self._position, self._schedule.load)

    def _batches(self, iteration: int, start: Progress, rank: Rank) -> Iterator[Any]:
        self._served = iteration
        with self._starting_at(start, rank):
            if self.num_workers:
                items = self._bundler.batches(self, super().__iter__)
                if (plan := self._plan(start, rank)).sharing is not Sharing.PARTS:
                    return items
                items = self._pipeline.joined(plan, rank.number, items)
            else:
                # torch's iterator would add only a label for its profiler, at a tenth of the time
                # of a small batch. It draws a seed too, which seeded programs count on.
                items = items_for_loader(self.stream)
                torch.empty((), dtype=torch.int64).random_(generator=self.generator)
        batches = (collated(item, self.collate_fn) for item in items)
        return _pinned(batches, self) if self.pin_memory else batches

    def _get_iterator(self) -> Any:
        """DataLoader calls this for each iteration, or only once if its workers persist."""
        return self._bundler.start_workers(self) if self.num_workers else super()._get_iterator()

    def _starting_at(self, start: Progress, rank: Rank) -> AbstractContextManager[None]:
        self._cursor.start.set((start, rank))
        return self._cursors.in_charge(self._cursor)

    def _counted(
        self, iteration: int, start: Progress, rank: Rank, batches: Iterator[Any]
    ) -> Iterator[Any]:
        if lightning_overruns_epoch():
            return
        if position := self._for_lightning():  # It may call iter() before it restores a checkpoint.
            self._move(position)
            if position.start != start:
                start = position.start
                del batches  # Ends their workers.
                batches = self._batches(iteration, start, rank)
        plan, reached, skips, number = self._plan(start, rank), start, self._skips, 0
        self._live.add(iteration)
        try:
            while True:
                if skips != self._skips:
                    skips, target = self._skips, self._position.start
                    if target.epoch != start.epoch or target.is_over:
                        return
                    del batches  # Ends their workers.
                    start = reached = target
                    plan, number = self._plan(start, rank), 0
                    batches = self._batches(iteration, start, rank)
                number += 1
                if self.persistent_workers and self._served != iteration:
                    # torch has one iterator for persistent workers, and a later iter() took it.
                    batches = self._batches(iteration, reached, rank)
                # A subclass's __iter__ may be a generator, which asks for its start only now.
                may_start = number == 1 and not self.num_workers
                try:
                    with self._starting_at(start, rank) if may_start else nullcontext():
                        batch = next(batches)
                except StopIteration:
                    break
                reached = plan.after(number)
                self._note(Step(iteration, number, start, reached))
                if batch is not Missing.BATCH:
                    yield batch
            # Only now is it over for a rank that sits out the last step.
            end = plan.after(start.size)
            self._note(Step(iteration, number, start, end))
        finally:
            self._live.discard(iteration)

    def _note(self, step: Step) -> None:
        self._move(self._position.after(step, self._live))


class _Given(IterableDataset[Any]):
    def __init__(self, items: Iterator[Any]) -> None:
        self._items = items

    def __iter__(self) -> Iterator[Any]:
        return self._items


def _pinned(batches: Iterator[Any], like: DataLoader[Any]) -> Iterator[Any]:
    """A DataLoader is torch's only public way to pin a batch of any shape."""
    options = {"pin_memory_device": like.pin_memory_device, "generator": torch.Generator()}
    return iter(DataLoader(_Given(batches), None, collate_fn=as_it_is, pin_memory=True, **options))
