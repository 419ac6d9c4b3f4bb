"""One lane's records, read and parsed ahead of the loop: straight from the files, or by window."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np

from .._datasets.base import RecordDataset, SourceDataset
from .._kernels.arrays import Ints
from .._order.plan import Plan
from .._order.window import Window
from .._sources.source import RecordSource
from .readahead import read_ahead
from .window_buffer import NOTHING, Held, load

# Small batches are fetched several at a time: each hand-over of the GIL costs about as much as
# parsing a hundred records, and a fetch has dozens of them.
_FETCH_RECORDS = 16_384
_REMOTE_PARTS_AT_ONCE = 16
_SIZE_SAMPLES = 1024

Fetch = tuple[Any, int]  # What `RecordDataset._fetch` returns, and how many records that is.


@dataclass(frozen=True)
class Feed:
    dataset: RecordDataset
    plan: Plan
    rank: int
    worker: int
    threads: int
    window_bytes: int

    def fetches(self, first: int) -> Generator[Fetch, None, None]:
        """From the lane's item `first` on. Every fetch but the last holds whole batches."""
        dataset, cost, batch = self.dataset, self.dataset._cost, self.plan.deal.batch
        fitting = min(_FETCH_RECORDS, int(dataset._fetch_bytes / max(1, cost.record_bytes)))
        size, count = batch * max(1, fitting // batch), self.plan.count(self.rank, self.worker)
        ahead = partial(read_ahead, threads=self.threads, depth=self.threads + 1)
        long_reads = self.plan.start.shuffle == "window" or cost.compressed or cost.remote

        def fetch(at: int) -> Fetch:
            numbers = self.plan.records(self.rank, self.worker, at, min(at + size, count))
            return dataset._fetch(numbers), len(numbers)

        if long_reads and isinstance(dataset, SourceDataset):
            with closing(self._held(dataset._source, first, count)) as windows:
                yield from ahead(partial(_decode, dataset), _cut(windows, batch, size))
        else:
            yield from ahead(fetch, range(first, count, size))

    def _held(self, source: RecordSource, first: int, count: int) -> Generator[Held, None, None]:
        """The next window loads while this one is in use."""
        threads = _REMOTE_PARTS_AT_ONCE if source.cost.remote else max(1, self.threads)
        loader = ThreadPoolExecutor(threads, "torchrecords-window")
        windows = self._windows(source, first, count)

        def load_next(_: None) -> Held:
            window = next(windows, None)
            return load(source, *window, loader) if window else NOTHING

        with closing(read_ahead(load_next, repeat(None), min(1, self.threads), 1)) as loaded:
            try:
                yield from iter(loaded.__next__, NOTHING)
            finally:
                loader.shutdown(cancel_futures=True)

    def _windows(
        self, source: RecordSource, first: int, count: int
    ) -> Iterator[tuple[Window, float]]:
        """Each window, and about how many bytes it takes."""
        while first < count:
            window = self.plan.window(self.rank, self.worker, first)
            first += len(window.picks)
            # Windows are sized by the mean record. One of much larger records is read in pieces.
            sample: Ints = window.records[:: max(1, len(window.records) // _SIZE_SAMPLES)]
            size = float(source.sizes(sample).mean()) * len(window.records)
            pieces = min(round(size / self.window_bytes + 0.25), len(window.picks))
            if pieces > 1:
                for numbers in np.array_split(window.records[window.picks], pieces):
                    yield Window.of(numbers), size / pieces
            else:
                yield window, size


def _decode(dataset: SourceDataset, held: Held) -> Fetch:
    return dataset._decode(*held.gathered()), len(held)


def _cut(windows: Iterator[Held], batch: int, size: int) -> Iterator[Held]:
    """Pieces of up to `size` records. A batch may begin in one window and end in a later one."""
    rest = NOTHING
    for window in windows:
        start = min(len(window), -len(rest) % batch)
        whole = len(window) - (len(window) - start) % batch
        rest = rest.copied_with(window.between(0, start))
        if len(rest) == batch:
            yield rest
            rest = NOTHING
        yield from (window.between(at, min(at + size, whole)) for at in range(start, whole, size))
        rest = rest.copied_with(window.between(whole, len(window)))
        del window  # The next step starts to load a third.
    if len(rest):
        yield rest
