"""IterableRecordDataset: a dataset's records, split over ranks and workers."""

import hashlib
import inspect
import os
import warnings
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import Any

from torch.utils.data import IterableDataset, get_worker_info

from .._arguments import ambient_rank, integer, one_of, usable_cores
from .._batches.collate import opened
from .._datasets.base import RecordDataset, require_record_dataset
from .._kernels.arrays import Ints
from .._order.plan import Plan, Progress, Topology
from .._order.state import Subject, dump_state, load_state
from .._order.window import Geometry
from .lane import Feed
from .start import Start

_DEFAULT_WINDOW = 64 << 20
_MOST_THREADS = 4


class IterableRecordDataset(IterableDataset[Any]):
    """Yields samples, or with `batch_size` (per rank) whole batches. One iteration is one epoch.

    shuffle:   "global", "window", or True for the one that suits the storage.
    remainder: "pad" repeats a few records so that ranks get equal counts, "drop" yields only full
               batches, and "keep" yields each record exactly once.
    """

    __module__ = "torchrecords"

    def __init__(
        self,
        dataset: RecordDataset,
        batch_size: int | None = None,
        *,
        shuffle: bool | str = False,
        seed: int = 0,
        remainder: str = "pad",
        window_bytes: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        num_threads: int | None = None,
    ) -> None:
        require_record_dataset(dataset)
        self.dataset = dataset
        self._batch = None if batch_size is None else integer("batch_size", batch_size, 1)
        self._seed = integer("seed", seed, None)
        self._remainder = one_of("remainder", remainder, "pad", "drop", "keep")
        self._threads = None if num_threads is None else integer("num_threads", num_threads)
        if window_bytes is None:
            window_bytes = _DEFAULT_WINDOW
        self._window_bytes = integer("window_bytes", window_bytes, 1)
        self._geometry = Geometry.fitting(self._window_bytes, *dataset._cost)
        self._shuffles = self._modes(shuffle)
        if (rank is None) != (world_size is None):
            raise ValueError("Pass both rank and world_size, or neither.")
        self._given_rank = self._parents_rank = None
        if rank is not None:
            self._given_rank = integer("rank", rank), integer("world_size", world_size, 1)
            self._rank()
        self._workers = 1  # RecordLoader sets this, so that `indices` can follow its lanes.
        self._start = Start(Progress(0, self._shuffles[0]))

    def _modes(self, shuffle: bool | str) -> tuple[str, ...]:
        """The mode for new epochs, then any other that a resumed one may have begun in."""
        if shuffle in (False, None):
            return ("none",)
        if shuffle in ("global", "window"):
            return (str(shuffle),)
        if shuffle != 1:
            raise ValueError(f"shuffle must be False, True, 'global' or 'window', got {shuffle!r}.")
        cost = self.dataset._cost
        return ("window", "global") if cost.compressed or cost.remote else ("global", "window")

    def __getstate__(self) -> dict[str, Any]:
        # torch.distributed is not initialised in a spawned worker.
        return {**self.__dict__, "_parents_rank": self._rank()}

    def __len__(self) -> int:
        """This rank's samples or batches in a whole epoch."""
        plan = self._plan(Progress(0, "none"), 1)
        return -(-plan.count(self._rank()[0], 0) // (self._batch or 1))

    def __repr__(self) -> str:
        return (
            f"IterableRecordDataset({self.dataset!r}, batch_size={self._batch}, "
            f"shuffle={self._shuffles[0]!r}, seed={self._seed}, remainder={self._remainder!r})"
        )

    def set_epoch(self, epoch: int) -> None:
        """Choose the next iteration's order. Naming the epoch being resumed changes nothing."""
        self._start.set_epoch(Progress(integer("epoch", epoch), self._shuffles[0]))

    def indices(self) -> Ints:
        """This rank's record numbers for the epoch, or for what a resume leaves of it."""
        return self._plan(self._start.progress, self._workers).rank_records(self._rank()[0])

    @property
    def num_padded(self) -> int:
        """How many of this rank's last samples are repeats."""
        return self._plan(self._start.progress, 1).padding(self._rank()[0])

    def __iter__(self) -> Iterator[Any]:
        info = get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        rank, ranks = self._rank()
        if ranks > 1:
            _warn_if_sharded_again()
        threads = self._threads
        if threads is None:
            threads = max(1, min(_MOST_THREADS, usable_cores() // workers))
        plan = self._plan(self._start.for_iteration(in_worker=bool(info)), workers)
        return _Epoch(self, Feed(self.dataset, plan, rank, worker, threads, self._window_bytes))

    def _rank(self) -> tuple[int, int]:
        inherited = self._parents_rank if get_worker_info() else None
        rank, ranks = self._given_rank or inherited or ambient_rank()
        if not 0 <= rank < ranks:
            raise ValueError(f"rank must be below world_size, got {rank} and {ranks}.")
        return rank, ranks

    def _plan(self, progress: Progress, workers: int) -> Plan:
        topology = Topology(self._rank()[1], workers, self._batch or 1, self._remainder)
        return Plan(len(self.dataset), self._seed, progress, topology, self._geometry)

    @cached_property
    def _subject(self) -> Subject:
        digest = hashlib.sha256(self.dataset._identity().encode()).hexdigest()[:16]
        return Subject(len(self.dataset), digest, self._seed)


class _Epoch(Iterator[Any]):
    """One lane's iteration. Its state is for torchdata's StatefulDataLoader."""

    def __init__(self, stream: IterableRecordDataset, feed: Feed) -> None:
        self._stream, self._feed = stream, feed
        self._taken = 0
        self._items: Generator[Any, None, None] | None = None  # Made late: a state may come first.
        self._process = 0

    def __next__(self) -> Any:
        if self._items is None:
            first = self._taken * (self._stream._batch or 1)
            self._items = _items(self._feed, first, batched=self._stream._batch is not None)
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
        state = dump_state(self._stream._subject, self._feed.plan.start)
        return {**state, "topology": list(self._feed.plan.deal[:3]), "taken": self._taken}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        stream, here = self._stream, list(self._feed.plan.deal[:3])
        progress = load_state(state, stream._subject, stream._shuffles)
        if state.get("topology") != here:
            raise ValueError(
                f"The state was saved with [ranks, workers, batch size] {state.get('topology')}, "
                f"and this run has {here}. Only RecordLoader resumes under another topology."
            )
        self._feed = replace(self._feed, plan=stream._plan(progress, here[1]))
        self._taken, self._items = integer("taken", state["taken"]), None


def _items(feed: Feed, first: int, batched: bool) -> Generator[Any, None, None]:
    """Transforms run here, on the caller's thread and in order, so they need not be thread-safe."""
    dataset, size = feed.dataset, feed.plan.deal.batch
    with closing(feed.fetches(first)) as fetches:
        for fetched, count in fetches:
            for start in range(0, count, size):
                stop = min(start + size, count)
                part = dataset._between(fetched, start, stop)
                if batched:
                    yield dataset._batch(part, stop - start)
                else:
                    yield opened(dataset._samples(part, 1)[0])


def _warn_if_sharded_again() -> None:
    """Accelerate's wrappers leave no mark on a dataset, but they are among our callers."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__name__") == "accelerate.data_loader":
            warnings.warn(
                "This stream is already sharded by rank, and accelerator.prepare() shards it "
                "again, which loses records. Leave its loader out of prepare(), or pass rank=0 and "
                "world_size=1.",
                stacklevel=3,
            )
            return
