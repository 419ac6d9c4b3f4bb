"""A stream's epoch, and where each of its RecordLoaders stands in it."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch.utils.data import get_worker_info

from .._epochs.epoch import Epoch
from .._epochs.passes import Pass, current_pass, number_in_worker
from .._epochs.worker_value import NO_CHANGES, WorkerValue
from .._order.position import Position
from .._order.progress import Progress
from .._trainers import transformers
from .pipeline import Pipeline
from .rank import Rank


@dataclass
class Taken:
    """How far one iteration of a stream has come."""

    items: int = 0
    is_over: bool = False


class Start(NamedTuple):
    """How an iteration of a stream begins."""

    progress: Progress
    taken: Taken  # For the iteration to keep up to date.
    rank: Rank | None = None  # If a RecordLoader is in charge.
    of_pass: Pass | None = None  # If another loader is.


class Cursor:
    """One position, and what tells the iterations that start from it where to begin."""

    def __init__(self, position: Position, workers: int, choices: int = 0) -> None:
        self.position, self.workers = position, workers
        self.choices = choices  # How many of the stream's set_epoch calls it has seen.
        self.start: WorkerValue[tuple[Progress, Rank | None]] = WorkerValue((position.start, None))
        self.taken = Taken()  # By its latest iteration in this process.

    def copy(self) -> "Cursor":
        return Cursor(self.position, self.workers, self.choices)


class _Repeat(NamedTuple):
    """The latest iteration by a plain loop, or by a wrapper that makes several in one pass."""

    within: tuple[int | None, ...]  # The epoch it counts from, and the numbers of that pass.
    epoch: int
    taken: Taken


class StreamEpoch(Epoch):
    """Each RecordLoader has a cursor of its own, so that none disturbs another.

    The stream's cursor follows whichever moved last. It serves `indices()` and other loaders, and
    a new RecordLoader goes on from it.
    """

    def __init__(self, pipeline: Pipeline) -> None:
        super().__init__(pipeline.schedule.view)
        self._pipeline = pipeline
        self._varies |= pipeline.schedule.is_shuffled
        self._yields_batches |= pipeline.is_batched
        self.stream = Cursor(Position(pipeline.schedule.first()), 1)
        self._by_thread: dict[int | None, Cursor] = {}  # Of the loaders that are in charge.
        self._latest_choice = 0
        self._repeat: _Repeat | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A spawned worker numbers its threads anew."""
        return {**super().__getstate__(), "_by_thread": self._by_thread.get(_thread())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        in_charge = state["_by_thread"]
        super().__setstate__({**state, "_by_thread": {_thread(): in_charge} if in_charge else {}})

    def __copy__(self) -> "StreamEpoch":
        return self.copy_for(self._pipeline)

    def copy_for(self, pipeline: Pipeline) -> "StreamEpoch":
        twin = StreamEpoch(pipeline)
        twin.move(twin.stream, self.stream.position)
        twin._stand_at(self.standing, self.named is not None)
        return twin

    def add(self, workers: int) -> Cursor:
        if self.stream.position.latest is None:
            self.stream.workers = workers
        return Cursor(self.stream.position, workers, self.stream.choices)

    def position(self, cursor: Cursor) -> Position:
        if cursor.choices != self.stream.choices:
            cursor.choices = self.stream.choices
            cursor.position = cursor.position.with_epoch(self._latest_choice)
        return cursor.position

    def move(self, cursor: Cursor, position: Position) -> None:
        if position.start != self.stream.position.start:
            self.stream.start.set((position.start, None))
            if position.start.epoch != self.standing:
                self._stand_at(position.start.epoch, False)
        cursor.position = self.stream.position = position
        self.stream.workers = cursor.workers

    def set(self, epoch: int) -> bool:
        """For the RecordLoader in charge if there is one, else for the stream and all loaders."""
        cursor = self._by_thread.get(_thread(), self.stream)
        if cursor is self.stream and not super().set(epoch):
            return False
        self.move(cursor, self.position(cursor).with_epoch(epoch))
        if cursor is self.stream:
            self._latest_choice = epoch
            self.stream.choices += 1
        if get_worker_info():  # A wrapper or a subclass that counts epochs in the worker.
            rank = cursor.start.get_for_iteration()[1]
            cursor.start.set((cursor.position.start, rank))
        return True

    @contextmanager
    def in_charge(self, cursor: Cursor) -> Iterator[None]:
        """Meanwhile the stream acts for one loader: on this thread, and in workers it starts."""
        self._by_thread[_thread()] = cursor
        try:
            yield
        finally:
            self._by_thread.pop(_thread(), None)

    def start(self) -> Start:
        """Of an iteration that begins now."""
        taken = Taken()
        if cursor := self._by_thread.get(_thread()):
            progress, rank = cursor.start.get_for_iteration()
            cursor.taken = taken
            return Start(progress, taken, rank)
        current = current_pass()
        changes = current.changes if current else NO_CHANGES
        progress, _ = self.stream.start.get_for_iteration(changes)
        epoch = self._named.get_for_iteration(changes)
        if epoch is None:
            epoch = current.epoch if current else self.standing
            within = (epoch, current.number, number_in_worker()) if current else (epoch,)
            if (before := self._repeat) and before.within == within:
                epoch = before.epoch + (before.taken.is_over or before.taken.items > 1)
            self._repeat = _Repeat(within, epoch, taken)
        if current and (self.named is not None or not self.matters):
            current = current._replace(follows_looks=False)
        return Start(_in_epoch(progress, epoch), taken, None, current)

    def latest_start(self) -> Progress:
        """Of the latest iteration, or of the next if that has been chosen."""
        epoch, before = self.standing, self._repeat
        if self.named is None and before and before.within == (epoch,):
            epoch = before.epoch
        return _in_epoch(self.stream.position.start, epoch)

    def epoch_in(self, state: Mapping[str, Any]) -> int | None:
        """Later epochs must be of the state's run too, and it is workers that load the state."""
        try:
            saved = self._pipeline.schedule.load(state)
        except ValueError:  # The iteration that gets it will say so.
            return None
        start = saved.at_epoch(self.stream.position.start.epoch)
        self.stream.start.set((start, None))
        self.stream.position = Position(start)
        return saved.epoch

    def refusal(self, collate_fn: Any, batch_size: int | None) -> str | None:
        return super().refusal(collate_fn, batch_size) or transformers.obstacle_to_resuming()

    def _stand_at(self, epoch: int, is_named: bool) -> None:
        self._forget_passes()
        self._family.epoch = epoch
        self._name(epoch if is_named else None)


def _in_epoch(progress: Progress, epoch: int) -> Progress:
    return progress if progress.epoch == epoch else progress.at_epoch(epoch)


def _thread() -> int | None:
    """A forked worker's main thread is the one that started it."""
    return threading.main_thread().ident if get_worker_info() else threading.get_ident()
