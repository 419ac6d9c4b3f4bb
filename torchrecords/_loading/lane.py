"""One worker's share of one rank's epoch: from the plan, through fetches, to batches."""

from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from typing import Any, TypeVar

from .._batching.rows import batch_of, batches_of, decoded, samples_of
from .._batching.threads import one_torch_thread
from .._order.order1.plan import Plan
from .._views.mapped import has_work_for_threads, runs_in_order
from .._views.protocol import View
from .._views.rows import Joined, Rows
from .fetching import Fetcher, Job
from .readahead import Pool, close
from .window_buffer import Contents, WindowBuffer, within_bytes

_T = TypeVar("_T")

_REMOTE_PARTS_AT_ONCE = 16
_SINGLE_SAMPLES_AT_ONCE = 8  # Handing a job to a thread costs more than a light map does.


@dataclass(frozen=True)
class LaneReader:
    view: View
    plan: Plan
    rank: int
    worker: int
    threads: int
    window_bytes: int
    batched: bool
    collate_fn: Callable[[list[Any]], Any] | None

    def items(self, first: int) -> Generator[Any, None, None]:
        """The lane's batches or samples, from its sample `first` on."""
        has_work = has_work_for_threads(self.view) or self.collate_fn is not None
        prepare = one_torch_thread() if has_work else None
        pools = [pool := Pool(self.threads, "read", prepare)]
        try:
            size, cost = self.plan.deal.batch, self.view.cost()
            fetcher = Fetcher(self.view, self.plan.start.epoch, size, pool)
            if self._uses_windows():
                parts = Pool(
                    _REMOTE_PARTS_AT_ONCE if cost.remote else self.threads, "window", prepare
                )
                planner, loader = (Pool(min(1, self.threads), name) for name in ("plan", "load"))
                pools += [parts, planner, loader]
                planned = _one_ahead(self._contents(first), planner)
                windows = _one_ahead(self._windows(planned, parts), loader)
                jobs = self._jobs_by_window(fetcher, windows)
            else:
                jobs = self._jobs_from_files(fetcher, first)
            fetches = fetcher.results(jobs)
            if has_work:
                pieces = _cut(fetches, size if self.batched else _SINGLE_SAMPLES_AT_ONCE)
                yield from self._worked_ahead(pieces, pool)
            elif self.batched:
                for rows in _cut(fetches, size, several=True):
                    yield from batches_of(rows, size)
            else:
                yield from map(self._finish, _cut(fetches, 1))
            # glibc gives a new thread the heap of the last that ended. In this order each pool gets
            # its own back in the next epoch; otherwise all heaps grow to the size of a window.
            for idle in reversed(pools):
                close([idle])
        finally:
            close(pools)

    def _uses_windows(self) -> bool:
        cost, shuffle = self.view.cost(), self.plan.shuffle
        if shuffle == "global":
            return cost.compressed or cost.remote
        return shuffle == "window" or cost.wants_windows

    def _jobs_from_files(self, fetcher: Fetcher, first: int) -> Iterator[Job]:
        count = self.plan.count(self.rank, self.worker)
        while first < count:
            stop = min(first + fetcher.size(), count)
            yield fetcher.job(partial(self.plan.records, self.rank, self.worker, first, stop), None)
            first = stop

    def _jobs_by_window(self, fetcher: Fetcher, windows: Iterator[WindowBuffer]) -> Iterator[Job]:
        # Plain local files can serve the first batches while the first window is still loading.
        may_go_ahead, done = not self.view.cost().wants_windows, 0
        for window in windows:
            at = 0
            while at < len(window.samples):
                may_go_ahead = may_go_ahead and not window.is_loaded()
                if not may_go_ahead:
                    window.wait()
                size = fetcher.size() - (done + at) % self.plan.deal.batch
                yield fetcher.job(
                    window.samples[at : at + size].copy, None if may_go_ahead else window
                )
                at += size
            done += len(window.samples)
            del window  # The next step starts to load a third.

    def _contents(self, first: int) -> Iterator[Contents]:
        while first < self.plan.count(self.rank, self.worker):
            window = self.plan.window(self.rank, self.worker, first)
            first += len(window.samples)
            yield from within_bytes(self.view, window, self.plan.start.epoch, self.window_bytes)

    def _windows(self, planned: Iterator[Contents], parts: Pool) -> Iterator[WindowBuffer]:
        # A local window may inflate on from where the one before ends. Remote ones overlap to hide
        # their latency, but the first has the network to itself, as training waits for it.
        may_overlap = False
        for contents in planned:
            yield (window := WindowBuffer(contents, parts))
            if not may_overlap:
                window.wait()
            may_overlap = self.view.cost().remote
            del window

    def _worked_ahead(self, pieces: Iterable[Rows], pool: Pool) -> Iterator[Any]:
        """The threads decode images, and run the user's code unless there is a transform."""
        if runs_in_order(self.view):
            ready = pool.in_order(
                (partial(decoded, piece) for piece in pieces), pool.size + 1, True
            )
            return map(self._finish, _cut(ready, self.plan.deal.batch))
        jobs = (partial(self._finish_each, piece) for piece in pieces)
        return _until_a_failure(pool.in_order(jobs, pool.size + 1, user_code=True))

    def _finish_each(self, rows: Rows) -> tuple[list[Any], Exception | None]:
        items = []
        try:
            for piece in _cut([rows], self.plan.deal.batch):
                items.append(self._finish(piece))
        except Exception as error:
            return items, error
        return items, None

    def _finish(self, rows: Rows) -> Any:
        return batch_of(rows, self.collate_fn) if self.batched else samples_of(rows)[0]


def _one_ahead(items: Iterator[_T], pool: Pool) -> Iterator[_T]:
    """The pool's one thread makes the next item while this one is in use."""
    made = pool.in_order(repeat(partial(next, items, None)), depth=1)
    return iter(made.__next__, None)


def _until_a_failure(results: Iterable[tuple[list[Any], Exception | None]]) -> Iterator[Any]:
    for items, error in results:
        yield from items
        if error:
            raise error


def _cut(fetches: Iterable[Rows], size: int, several: bool = False) -> Iterator[Rows]:
    """Pieces of `size` rows, or of several times that. One may span fetches."""
    begun: list[Rows] = []
    missing = size
    for rows in fetches:
        at, count = 0, len(rows)
        while count - at >= missing:
            stop = count - (count - at) % size if several and not begun else at + missing
            yield Joined.end_to_end([*begun, rows.between(at, stop)])
            begun, at, missing = [], stop, size
        if at < count:
            begun.append(rows.between(at, count))
            missing -= count - at
    if begun:
        yield Joined.end_to_end(begun)
