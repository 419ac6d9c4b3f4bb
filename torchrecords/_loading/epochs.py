"""Where a stream and each of its loaders stand."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch.utils.data import get_worker_info

from .._batching.frameworks import warn_if_accelerate_replaced_loader
from .._batching.worker_value import WorkerValue
from .._order.position import Position
from .._order.progress import Progress
from .rank import Rank


class Cursor:
    """One position, and what tells the iterations that start from it where to begin."""

    def __init__(self, position: Position, workers: int, epochs_named: int = 0) -> None:
        self.position, self.workers = position, workers
        self.epochs_named = epochs_named  # How many of the stream's set_epoch calls it has seen.
        self.start: WorkerValue[tuple[Progress, Rank | None]] = WorkerValue((position.start, None))

    def copy(self) -> "Cursor":
        return Cursor(self.position, self.workers, self.epochs_named)


class Cursors:
    """Each loader of a stream has a cursor of its own, so that none disturbs another.

    The stream's follows whichever moved last. It serves `indices()` and iterating without a
    RecordLoader, and a new loader goes on from it.
    """

    def __init__(self, position: Position) -> None:
        self.stream = Cursor(position, 1)
        self.has_loaders = False
        self._by_thread: dict[int | None, Cursor] = {}  # Of the loaders that are in charge.
        self._named_epoch = 0
        self._has_begun_in_worker = False

    def __getstate__(self) -> dict[str, Any]:
        """A spawned worker numbers its threads anew."""
        return {**vars(self), "_by_thread": self._by_thread.get(_thread())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        in_charge = state["_by_thread"]
        vars(self).update(state, _by_thread={_thread(): in_charge} if in_charge else {})

    def add(self, workers: int) -> Cursor:
        self.has_loaders = True
        if self.stream.position.latest is None:
            self.stream.workers = workers
        return Cursor(self.stream.position, workers, self.stream.epochs_named)

    def position(self, cursor: Cursor) -> Position:
        if cursor.epochs_named != self.stream.epochs_named:
            cursor.epochs_named = self.stream.epochs_named
            cursor.position = cursor.position.with_epoch(self._named_epoch)
        return cursor.position

    def move(self, cursor: Cursor, position: Position) -> None:
        if position.start != self.stream.position.start:
            self.stream.start.set((position.start, None))
        cursor.position = self.stream.position = position
        self.stream.workers = cursor.workers

    def set_epoch(self, epoch: int) -> None:
        """For the loader in charge if there is one, else for the stream and all its loaders."""
        cursor = self._by_thread.get(_thread(), self.stream)
        self.move(cursor, self.position(cursor).with_epoch(epoch))
        if cursor is self.stream:
            self._named_epoch = epoch
            self.stream.epochs_named += 1
            if self.has_loaders:
                warn_if_accelerate_replaced_loader()
        if get_worker_info():  # A wrapper or a subclass that counts epochs in the worker.
            cursor.start.set((cursor.position.start, None))

    @contextmanager
    def in_charge(self, cursor: Cursor) -> Iterator[None]:
        """Meanwhile the stream acts for one loader: on this thread, and in workers it starts."""
        self._by_thread[_thread()] = cursor
        try:
            yield
        finally:
            self._by_thread.pop(_thread(), None)

    def begin(self) -> tuple[Progress, Rank | None]:
        """Where an iteration of the stream starts, and for which rank if a loader has said."""
        start = self._by_thread.get(_thread(), self.stream).start
        if self._has_begun_in_worker:
            return start.get()
        # A new worker may get here late, after its parent has chosen the next epoch.
        self._has_begun_in_worker = get_worker_info() is not None
        return start.get_unrefreshed()


def _thread() -> int | None:
    """A forked worker's main thread is the one that started it."""
    return threading.main_thread().ident if get_worker_info() else threading.get_ident()
