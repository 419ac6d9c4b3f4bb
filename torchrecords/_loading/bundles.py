"""Asking a loader's workers for several batches at a time, when the loop is fast enough to gain.

A request and its reply wake five threads, which costs more than reading a batch of small records.
The loop still gets one batch from each worker in turn, so no order depends on the bundles' sizes.
"""

import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from torch._utils import ExceptionWrapper
from torch.utils.data import DataLoader, Dataset, get_worker_info

from .._epochs.passes import Uncounted
from .._timing import TRANSFER, WAITING, stage
from .finishing import Missing
from .iterable import IterableRecordDataset, items_for_loader
from .parts import Part
from .stats import Stopwatch
from .transport import packed, take_over_worker

_SECONDS = 0.01  # A bundle holds as many batches as the loop takes in this time.
_MOST_BATCHES = 16
_ENOUGH_BYTES = 8 << 20
_OPTIONS = (
    "num_workers", "pin_memory", "timeout", "multiprocessing_context", "generator",
    "prefetch_factor", "persistent_workers", "pin_memory_device",
)  # fmt: skip


class _Request(NamedTuple):
    iteration: int
    stop: int  # How many batches of the iteration the worker should then have sent.


class _Bundle(NamedTuple):
    worker: int
    batches: list[Any]
    timings: list[dict[str, float]]  # Of each thread, in this iteration so far.
    is_last: bool = False
    error: ExceptionWrapper | None = None  # What came in place of the next batch.


class _WorkerSide(Dataset[_Bundle], Uncounted):
    """A worker's side. It is map-style, as only such a dataset is shown the requests."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        self._stream, self._collate = loader.dataset, loader.collate_fn
        self._init_worker: Callable[[int], None] | None = loader.worker_init_fn
        self._batches: Iterator[Any] = iter(())
        self._worker, self._iteration, self._sent = 0, -1, 0
        self._stopwatch = Stopwatch()

    def start(self, worker: int) -> None:
        """The user's code expects the worker's dataset to be the stream."""
        self._worker = worker
        take_over_worker()
        object.__setattr__(get_worker_info(), "dataset", self._stream)
        if self._init_worker:
            self._init_worker(worker)

    def __getitem__(self, request: _Request) -> _Bundle:
        batches: list[Any] = []
        is_last, error = False, None
        try:
            self._fill(batches, request)
        except StopIteration:
            is_last = True
        except Exception:
            self._batches, is_last = iter(()), True
            where = f"in DataLoader worker process {self._worker}"
            error = ExceptionWrapper(where=where)  # type: ignore[no-untyped-call]
        return _Bundle(self._worker, batches, self._stopwatch.timings.by_thread(), is_last, error)

    def _fill(self, batches: list[Any], request: _Request) -> None:
        if request.iteration != self._iteration:
            assert isinstance(self._stream, IterableRecordDataset)
            self._iteration, self._sent, self._batches = request.iteration, 0, iter(())
            self._batches = _packed(items_for_loader(self._stream), self._collate)
            self._stopwatch = Stopwatch()
        size = 0
        while self._sent < request.stop and size < _ENOUGH_BYTES:
            batch, added = self._stopwatch.next_of(self._batches)
            batches.append(batch)
            self._sent, size = self._sent + 1, size + added


def _packed(items: Iterator[Any], collate_fn: Callable[[Any], Any]) -> Iterator[tuple[object, int]]:
    for item in items:
        item = collated(item, collate_fn)
        with stage(TRANSFER):
            item = packed(item)
        yield item


class _ParentSide:
    """The parent's side of one iteration."""

    def __init__(self, number: int, workers: int, prefetch: int) -> None:
        self._number, self._workers, self._prefetch = number, workers, prefetch
        self._taken, self._is_over = 0, False

    def requests(self) -> Iterator[_Request]:
        """torch gives them to the workers in turn."""
        stop, taken, then = 0, 0, time.monotonic()
        while not self._is_over:
            now = time.monotonic()
            rate = (self._taken - taken) / max(now - then, 1e-9)
            count, taken, then = min(int(rate * _SECONDS), _MOST_BATCHES), self._taken, now
            # A worker whose bundles are cut short by their bytes must not be left behind.
            furthest = taken // self._workers + (self._prefetch + 1) * count
            stop = max(stop + 1, min(stop + count, furthest))
            yield from [_Request(self._number, stop)] * self._workers

    def batches(self, bundles: Iterator[_Bundle], stopwatch: Stopwatch) -> Iterator[Any]:
        waiting: list[deque[Any]] = [deque() for _ in range(self._workers)]
        ends: dict[int, ExceptionWrapper | None] = {}
        turns = deque(range(self._workers))
        while turns:
            worker = turns.popleft()
            while not waiting[worker] and worker not in ends:
                with stage(WAITING):
                    bundle = next(bundles)
                stopwatch.of_workers[self._number, bundle.worker] = bundle.timings
                waiting[bundle.worker] += bundle.batches
                bundle.batches.clear()
                if bundle.is_last:
                    ends.setdefault(bundle.worker, bundle.error)
            if waiting[worker]:
                turns.append(worker)
                self._taken += 1
                yield waiting[worker].popleft()
            elif error := ends[worker]:
                error.reraise()  # type: ignore[no-untyped-call]
        self._is_over = True
        with stage(WAITING):
            deque(bundles, 0)  # So that torch ends its workers.


class Bundler:
    """The sampler of a DataLoader that stands in for a stream's, and what undoes its bundles."""

    def __init__(self) -> None:
        self._begun = 0
        self._latest: _ParentSide | None = None

    def __iter__(self) -> Iterator[_Request]:
        assert self._latest
        return self._latest.requests()

    def start_workers(self, loader: DataLoader[Any]) -> Iterator[_Bundle]:
        side, options = _WorkerSide(loader), {name: getattr(loader, name) for name in _OPTIONS}
        options |= {"sampler": self, "collate_fn": as_it_is, "worker_init_fn": side.start}
        return iter(DataLoader(side, None, **options))

    def batches(
        self, loader: DataLoader[Any], begin: Callable[[], Iterator[Any]], stopwatch: Stopwatch
    ) -> Iterator[Any]:
        """`begin` calls `start_workers`, or sets persistent ones going again."""
        self._begun += 1
        self._latest = _ParentSide(self._begun, loader.num_workers, loader.prefetch_factor or 1)
        return self._latest.batches(begin(), stopwatch)


def collated(item: Any, collate_fn: Callable[[Any], Any]) -> Any:
    """A DataLoader's `collate_fn` is for whole batches only."""
    return item if isinstance(item, Missing | Part) else collate_fn(item)


def as_it_is(batch: Any) -> Any:
    return batch
