"""RecordLoader: a DataLoader that counts what the loop has consumed."""

import itertools
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch.utils.data import DataLoader

from .._arguments import integer
from .._containers.records import Place
from .._order.plan import Plan, Sharing
from .._order.position import Position, Step
from .._order.progress import Progress
from .._trainers import lightning, transformers
from .._trainers.prepared import Prepared, seeks_when_skipped
from .bundles import Bundler, as_it_is, collated
from .finishing import Missing
from .iterable import (
    IterableRecordDataset,
    has_own_iter,
    items_for_loader,
    repeats,
    shared_with_loaders,
)
from .iteration import looks_refused
from .pinning import pinned
from .rank import Rank
from .stats import Stats, Stopwatch
from .tracing import trace

_iteration_numbers = itertools.count()


@seeks_when_skipped
class RecordLoader(DataLoader[Any]):
    """Loads a stream, one epoch per iteration, and resumes it under any topology."""

    __module__ = "torchrecords"
    use_stateful_dataloader = True  # So that Accelerate's save_state and load_state include it.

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
        self._pipeline, self._stream_epoch = shared_with_loaders(stream)
        self._schedule = self._pipeline.schedule
        self._skips = 0  # How often skip() was called, so that a loop under way notices.
        self._cursor = self._stream_epoch.add(max(1, num_workers))
        self._live: set[int] = set()  # Iterations that have yielded and can go on.
        self._served = -1  # The iteration that workers were last started for.
        self._bundler, self._stopwatch = Bundler(), Stopwatch()
        self._lightning = lightning.Follower(self._schedule.load)
        self._prepared: Prepared | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A copy starts where this loader stands, and shares no iteration or worker with it."""
        own = {"_cursor": self._cursor.copy(), "_live": set(), "_bundler": Bundler()}
        own |= {"_lightning": lightning.Follower(self._schedule.load), "_prepared": None}
        return {**vars(self), **own, "_iterator": None}

    def __len__(self) -> int:
        """This rank's steps in a whole epoch."""
        if self._prepared is None:
            return len(self.stream)
        start = self._position.start
        return self._steps_from(start.at_epoch(start.epoch))

    @property
    def epoch(self) -> int:
        """The epoch under way or, once its last batch is out, the next one."""
        return self._position.epoch(self._live)

    def set_epoch(self, epoch: int) -> None:
        with self._stream_epoch.in_charge(self._cursor):
            self.stream.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Small, JSON-safe, and the same on every rank after the same number of steps."""
        position = self._position
        reached = position.reached(self._live)
        if other := position.passed_over(self._live):
            raise RuntimeError(
                f"Two loops over this loader are open, in epochs {other.epoch} and "
                f"{reached.epoch}, and a state can describe only one. Give each loop a loader of "
                "its own, or delete the iterator that is no longer needed."
            )
        if has_own_iter(self.stream) and not self._has_counted_the_streams_own(reached):
            raise RuntimeError(
                f"{type(self.stream).__name__} overrides __iter__, so a count of what the loop has "
                "received may not be a place in the epoch. Use the dataset's select() and map() or "
                "the loader's collate_fn instead, or save states only between epochs."
            )
        return self._schedule.dump(reached)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next iteration yields the rest of the saved epoch, or the next if none is left."""
        position = self._position.resumed(self._schedule.load(state))
        self._move(lightning.loaded(position, self._steps_from))

    def skip(self, steps: int) -> None:
        """Move on by that many steps without reading, inside a loop too. Call it on all ranks."""
        position, rank = self._position, self._rank()
        steps, reached = integer("steps", steps), position.reached(self._live)
        self._move(position.resumed(self._schedule.skipped(reached, rank, self._workers, steps)))
        self._skips += 1

    def trace(self, epoch: int, step: int) -> list[list[Place]]:
        """For each sample of one step on all ranks, the (path, record, offset) of its records.

        Steps count from 0 in each epoch. Nothing is read, and the loader does not move.
        """
        epoch, step = integer("epoch", epoch), integer("step", step)
        return trace(self._schedule, self._position.start, self._rank(), self._workers, epoch, step)

    def stats(self) -> Stats:
        """Where the time of this epoch, or of the last, has gone. It prints as a table."""
        return self._stopwatch.stats()

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        position, rank = self._position, self._rank()
        self._cursor.workers = self._workers
        by_trainer = lightning.is_loading() or transformers.epoch() is not None
        if rank.world_size > 1 and not by_trainer and position.was_ended_by_looks(self._live):
            if self._stream_epoch.matters:
                raise looks_refused(rank)
            position = position.before_looks()
        # Among several ranks a look must be free even if its iterator has been kept.
        live = self._live if rank.world_size == 1 else ()
        self._move(self._for_lightning() or position.begun(live))
        iteration, start = next(_iteration_numbers), self._position.start
        self._stopwatch = Stopwatch()
        batches = self._batches(iteration, start, rank)
        batches = self._counted(iteration, start, rank, batches, not by_trainer)
        return self._as_prepared(self._prepared, batches, rank) if self._prepared else batches

    @property
    def _is_accelerate_prepared(self) -> bool:
        """Accelerate asks before it would make a loader of its own, which would shard again."""
        self._prepared = Prepared.by_caller() or self._prepared
        return True

    @_is_accelerate_prepared.setter
    def _is_accelerate_prepared(self, _: bool) -> None:
        """Accelerate sets it on all that it has prepared."""

    def _after_first(self, steps: int) -> Iterator[Any]:
        """For Accelerate's skip_first_batches. A state that was loaded has done that already."""
        position = self._position
        reached = position.reached(self._live)
        if reached.is_over or not reached.position or position.looks:
            epoch = transformers.epoch()
            start = (position.begun() if epoch is None else position.with_epoch(epoch)).start
            reached = start if start.position else self._plan(start, self._rank()).after(steps)
        self._move(position.resumed(reached).with_epoch(reached.epoch))
        return iter(self)

    @property
    def _position(self) -> Position:
        return self._stream_epoch.position(self._cursor)

    @property
    def _workers(self) -> int:
        return max(1, self.num_workers)

    def _plan(self, start: Progress, rank: Rank) -> Plan:
        return self._schedule.plan(start, rank, self._workers, not has_own_iter(self.stream))

    def _move(self, position: Position) -> None:
        self._stream_epoch.move(self._cursor, position)

    def _rank(self) -> Rank:
        """A stream that was told to read everything leaves the sharing to Accelerate."""
        lookup = self._schedule.rank
        if self._prepared and not (lookup.given and lookup.given.world_size > 1):
            return Rank(*self._prepared.rank())
        return lookup()

    def _steps_from(self, start: Progress) -> int:
        return self._schedule.steps(start, self._rank())

    def _has_counted_the_streams_own(self, reached: Progress) -> bool:
        """Whether a subclass's `__iter__` is known to have handed on each item as it came."""
        step = self._position.latest
        if step is None or step.reached != reached:
            return True
        if self.num_workers or (reached.is_over and step.iteration not in self._live):
            return reached.is_over
        return self._cursor.taken.items == step.number

    def _for_lightning(self) -> Position | None:
        return self._lightning.start(self, self._position, self._steps_from)

    def _batches(self, iteration: int, start: Progress, rank: Rank) -> Iterator[Any]:
        self._served = iteration
        with self._starting_at(start, rank):
            if self.num_workers:
                items = self._bundler.batches(self, super().__iter__, self._stopwatch)
                if (plan := self._plan(start, rank)).sharing is not Sharing.PARTS:
                    return items
                items = self._pipeline.joined(plan, rank.number, items)
            else:
                # torch's iterator would add only a label for its profiler, at a tenth of the time
                # of a small batch. It draws a seed too, which seeded programs count on.
                items = items_for_loader(self.stream)
                torch.empty((), dtype=torch.int64).random_(generator=self.generator)
        collate_fn = self.collate_fn
        batches = (collated(item, collate_fn) for item in items)
        return pinned(batches, self) if self.pin_memory else batches

    def _get_iterator(self) -> Any:
        """DataLoader calls this for each iteration, or only once if its workers persist."""
        return self._bundler.start_workers(self) if self.num_workers else super()._get_iterator()

    def _starting_at(self, start: Progress, rank: Rank) -> AbstractContextManager[None]:
        self._cursor.start.set((start, rank))
        return self._stream_epoch.in_charge(self._cursor)

    def _counted(
        self, iteration: int, start: Progress, rank: Rank, batches: Iterator[Any], may_be_look: bool
    ) -> Iterator[Any]:
        if lightning.overruns_epoch():
            return
        if position := self._for_lightning():  # It may call iter() before it restores a checkpoint.
            self._move(position)
            if position.start != start:
                start = position.start
                del batches  # Ends their workers.
                batches = self._batches(iteration, start, rank)
        plan, reached, skips, number = self._plan(start, rank), start, self._skips, 0
        has_workers, shares_workers = self.num_workers > 0, self.persistent_workers
        timed_next = self._stopwatch.next_of
        self._live.add(iteration)
        try:
            while True:
                if skips != self._skips:
                    skips, target = self._skips, self._position.start
                    if target.epoch != start.epoch or target.is_over:
                        return
                    del batches  # Ends their workers.
                    start = reached = target
                    plan, number, may_be_look = self._plan(start, rank), 0, False
                    batches = self._batches(iteration, start, rank)
                number += 1
                if shares_workers and self._served != iteration:
                    # torch has one iterator for persistent workers, and a later iter() took it.
                    batches = self._batches(iteration, reached, rank)
                # A subclass's __iter__ may be a generator, which asks for its start only now.
                may_start = number == 1 and not has_workers
                try:
                    with self._starting_at(start, rank) if may_start else nullcontext():
                        batch = timed_next(batches)
                except StopIteration:
                    break
                reached = plan.after(number)
                self._note(Step(iteration, number, start, reached, may_be_look))
                if batch is not Missing.BATCH:
                    yield batch
            # Only now is it over for a rank that sits out the last step.
            end = plan.after(start.size)
            self._note(Step(iteration, number, start, end))
        finally:
            self._live.discard(iteration)

    def _as_prepared(self, prepared: Prepared, batches: Iterator[Any], rank: Rank) -> Iterator[Any]:
        with prepared.iterating():
            for batch in batches:
                step, padding = self._position.latest, 0
                assert step
                if step.reached.is_over:
                    padding = repeats(self._schedule, self._plan(step.start, rank), rank)
                # An item that is not a batch of the stream's making is a repeat as a whole.
                rows = padding if self._pipeline.is_batched or not padding else sys.maxsize
                yield prepared.delivered(batch, step.reached.is_over, rows)

    def _note(self, step: Step) -> None:
        self._move(self._position.after(step, self._live))


def steps_left(loader: RecordLoader) -> int:
    """In the epoch of the state that it has loaded. As a method it would be part of the API."""
    return loader._steps_from(loader._position.start)  # noqa: SLF001
