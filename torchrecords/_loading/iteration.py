"""One iteration of a stream in one process, by a plain loop or by a loader of someone else's."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from torch.utils.data import get_worker_info

from .._arguments import integer
from .._epochs.passes import Pass
from .epochs import Start
from .finishing import Missing
from .pipeline import Pipeline
from .rank import WHOLE, Rank


class Iteration(Iterator[Any]):
    """Its state is for torchdata's StatefulDataLoader."""

    def __init__(self, pipeline: Pipeline, start: Start) -> None:
        loaders, self._taken = start.of_pass, start.taken
        self._is_counted_by_trainer = bool(loaders and loaders.is_counted_by_trainer)
        is_shared_out = loaders and loaders.is_shared_out
        self._rank = WHOLE if is_shared_out else start.rank or pipeline.schedule.rank()
        self._worker, workers = worker_and_count()
        self._own_pipeline = self._pipeline = pipeline
        if loaders:
            _refuse_what_would_be_wrong(loaders, self._rank)
            size = start.progress.size - start.progress.position
            self._pipeline = dealing(
                pipeline, size, self._rank, loaders.batch_size, loaders.drops_last
            )
        self._plan = self._pipeline.schedule.plan(start.progress, self._rank, workers)
        self._items: Iterator[Any] | None = None  # Made late: a state may come first.
        if loaders and loaders.batches_done:
            self._leave_out(loaders.batches_done)

    def __next__(self) -> Any:
        if self._items is None:
            self._items = in_this_process(self._rest())
        for item in self._items:
            self._taken.items += 1
            if item is not Missing.BATCH:
                return item
        self._taken.is_over = True
        raise StopIteration

    def state_dict(self) -> dict[str, Any]:
        state = self._pipeline.schedule.dump(self._plan.start)
        return {**state, "topology": self._topology(self._pipeline), "taken": self._taken.items}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        start = self._pipeline.schedule.load(state)
        if self._is_counted_by_trainer and start.epoch < self._plan.start.epoch:
            return  # It was saved on the last batch of an epoch, which the trainer has closed.
        if state.get("topology") == self._topology(self._own_pipeline):
            self._pipeline = self._own_pipeline
        if state.get("topology") != self._topology(self._pipeline):
            raise ValueError(
                f"The state was saved with [ranks, workers, batch size] {state.get('topology')}, "
                f"and this run has {self._topology(self._pipeline)}. Only RecordLoader resumes "
                "under another topology."
            )
        self._plan = self._pipeline.schedule.plan(start, self._rank, self._plan.workers)
        self._taken.items, self._items = integer("taken", state["taken"]), None

    def _rest(self) -> Iterator[Any]:
        steps, items = divmod(self._taken.items, self._items_in_a_step())
        rest = self._pipeline.batches(self._plan, self._rank.number, self._worker, steps)
        return islice(rest, items, None) if items else rest

    def _leave_out(self, steps: int) -> None:
        """The loader begins with its first worker, whoever's turn it is after those steps."""
        workers = self._plan.workers
        self._worker = (self._worker + steps) % workers
        self._taken.items = len(range(self._worker, steps, workers)) * self._items_in_a_step()

    def _items_in_a_step(self) -> int:
        return 1 if self._pipeline.is_batched else self._plan.batch

    def _topology(self, pipeline: Pipeline) -> list[int]:
        return [self._plan.ranks, self._plan.workers, pipeline.schedule.batch]


def dealing(
    pipeline: Pipeline, size: int, rank: Rank, batch_size: int | None, drops_last: bool
) -> Pipeline:
    """For single samples that a loader batches in each worker, so that only its last is short."""
    if batch_size is None or pipeline.is_batched:
        return pipeline
    remainder, ranks = pipeline.schedule.remainder, rank.world_size
    if size % ranks == 0:
        remainder = "keep"
    elif remainder == "even" and (drops_last or size % (ranks * batch_size) < ranks):
        remainder = "pad"  # Only equal counts then give the loaders equal steps.
    schedule = replace(pipeline.schedule, batch=batch_size, remainder=remainder)
    return replace(pipeline, schedule=schedule)


def worker_and_count() -> tuple[int, int]:
    info = get_worker_info()
    return (info.id, info.num_workers) if info else (0, 1)


def in_this_process(items: Iterator[Any]) -> Iterator[Any]:
    process = os.getpid()
    for item in items:
        yield item
        if process != os.getpid():
            raise RuntimeError(
                "This iteration began before a fork, and its threads stayed in the parent. Call "
                "iter() again in this process."
            )


def looks_refused(rank: Rank) -> RuntimeError:
    return RuntimeError(
        f"Rank {rank.number} has twice in a row taken one batch and left the loader. That uses up "
        "an epoch, and other ranks may not have done the same. To look at a batch without moving "
        "on, use next(iter(loader.dataset)). To move on, call set_epoch on every rank."
    )


def _refuse_what_would_be_wrong(loaders: Pass, rank: Rank) -> None:
    if loaders.refusal:
        raise ValueError(loaders.refusal)
    if loaders.follows_looks and rank.world_size > 1:
        raise looks_refused(rank)
