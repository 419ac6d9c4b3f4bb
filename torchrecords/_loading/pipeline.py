"""Carrying out a plan in one process: reading, finishing, and the threads for both."""

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from typing import Any

from .._batching.threads import one_torch_thread
from .._order.plan import Plan
from .._views.mapped import has_work_for_threads, needs_no_threads
from .cores import cores_of_rank
from .finishing import Finisher
from .parts import Part, chunk_size, joined_parts, parts_of
from .readahead import Pools
from .reader import Reader
from .schedule import Schedule

_MOST_READING_THREADS = 4


@dataclass(frozen=True)
class Pipeline:
    schedule: Schedule
    is_batched: bool
    collate_fn: Callable[[list[Any]], Any] | None
    threads: int | None

    def batches(self, plan: Plan, rank: int, worker: int, taken: int) -> Generator[Any, None, None]:
        """A worker's batches or samples after the first `taken`, if the workers take turns."""
        finisher, short_end = self._finisher(plan), plan.short_batch_end(rank, worker)
        if short_end is not None:
            short_end -= plan.first_item(rank, worker, taken)
        with self._pools(plan, finisher.has_work) as pools:
            rows = self._reader(plan, rank, worker).rows(taken, pools)
            yield from finisher.items(rows, short_end, pools.main)

    def parts(self, plan: Plan, rank: int, worker: int) -> Generator[Part, None, None]:
        """What a worker sends to `joined`, if the workers make parts."""
        view = self.schedule.view
        with self._pools(plan, has_work_for_threads(view)) as pools:
            placed = self._reader(plan, rank, worker).placed_rows(pools)
            size = chunk_size(view, plan)
            yield from parts_of(view, placed, size, pools.main, self.collate_fn is not None)

    def joined(self, plan: Plan, rank: int, parts: Iterable[Part]) -> Generator[Any, None, None]:
        """A rank's batches or samples, from the parts of all its workers."""
        finisher = self._finisher(plan, are_mapped=True)
        with self._pools(plan, True) if finisher.has_work else Pools(0, None) as pools:
            rows = joined_parts(self.schedule.view, plan, rank, parts)
            yield from finisher.items(rows, plan.rank_short_batch_end(rank), pools.main)

    def _reader(self, plan: Plan, rank: int, worker: int) -> Reader:
        view = self.schedule.view_for(plan.start)
        return Reader(view, plan, rank, worker, self.schedule.window_bytes)

    def _finisher(self, plan: Plan, are_mapped: bool = False) -> Finisher:
        view, batch = self.schedule.view_for(plan.start), plan.batch if self.is_batched else None
        return Finisher(view, batch, self.collate_fn, plan.ranks == 1, are_mapped)

    def _pools(self, plan: Plan, has_work: bool) -> Pools:
        threads = self.threads
        if threads is None:  # A few suffice to read and parse. Other work gets all of its share.
            share = max(1, cores_of_rank() // plan.workers)
            threads = share if has_work else min(share, _MOST_READING_THREADS)
        if needs_no_threads(self.schedule.view):
            threads = 0
        return Pools(threads, one_torch_thread() if has_work else None)
