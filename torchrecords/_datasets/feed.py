"""One lane's records, read and parsed ahead of the loop: a batch at a time, or a window."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise, repeat
from typing import Any

import numpy as np

from .._formats.records import Records, RecordSource
from .._kernels.arrays import Buffer, Ints
from .._order.plan import Plan
from .base import RecordDataset, SourceDataset
from .readahead import read_ahead

_PLANNED_AT_ONCE = 32_768  # Record numbers.
_PART_BYTES = 4 << 20  # A window is read in parts: side by side, and checked while still in cache.
_REMOTE_PARTS_AT_ONCE = 16
_SIZE_SAMPLES = 1024


@dataclass(frozen=True, eq=False)
class _Held:
    """Records in memory, in the order that they will be delivered."""

    buffers: list[Buffer]
    table: Ints  # [4, records]: number, buffer, start, size

    def __len__(self) -> int:
        return int(self.table.shape[1])

    def between(self, start: int, stop: int) -> "_Held":
        return _Held(self.buffers, self.table[:, start:stop])

    def records(self) -> Records:
        return Records.gathered(self.buffers, *self.table[1:])

    def joined(self, other: "_Held") -> "_Held":
        """These records, copied so that their window can go, and then the others."""
        own = self.records()
        rows = [self.table[0], np.full(len(own), len(other.buffers)), own.starts, own.sizes]
        return _Held([*other.buffers, own.buffer], np.hstack([np.stack(rows), other.table]))


_NOTHING = _Held([], np.empty((4, 0), np.int64))


@dataclass(frozen=True)
class Feed:
    dataset: RecordDataset
    plan: Plan
    rank: int
    worker: int
    batch: int  # Records in each fetch but the last.
    threads: int
    window_bytes: int

    def fetches(self, first: int) -> Generator[tuple[Any, int], None, None]:
        """What `dataset._fetch` would return, and its count, from the lane's item `first` on."""
        dataset, traits, depth = self.dataset, self.dataset._traits, 2 * self.threads
        long_reads = self.plan.start.shuffle == "window" or traits.compressed or traits.remote
        if not long_reads or not isinstance(dataset, SourceDataset):
            numbers = self._batches(first)
            yield from read_ahead(
                lambda n: (dataset._fetch(n), len(n)), numbers, self.threads, depth
            )
            return

        def decode(held: _Held) -> tuple[Any, int]:
            return dataset._decode(held.records(), held.table[0]), len(held)

        with closing(self._windows(dataset._source, first)) as windows:
            yield from read_ahead(decode, self._cut(windows), self.threads, depth)

    def _batches(self, first: int) -> Iterator[Ints]:
        count = self.plan.count(self.rank, self.worker)
        stride = self.batch * max(1, _PLANNED_AT_ONCE // self.batch)
        for at in range(first, count, stride):
            numbers = self.plan.records(self.rank, self.worker, at, min(at + stride, count))
            yield from (numbers[i : i + self.batch] for i in range(0, len(numbers), self.batch))

    def _cut(self, windows: Iterator[_Held]) -> Iterator[_Held]:
        rest = _NOTHING
        for window in windows:
            window = rest.joined(window) if len(rest) else window
            whole = len(window) - len(window) % self.batch
            yield from (window.between(at, at + self.batch) for at in range(0, whole, self.batch))
            rest = window.between(whole, len(window)).joined(_NOTHING)
            del window  # The next step starts to load a third.
        if len(rest):
            yield rest

    def _windows(self, source: RecordSource, first: int) -> Generator[_Held, None, None]:
        """The next window loads while this one is in use."""
        threads = max(1, self.threads)
        if source.traits.remote:
            threads = _REMOTE_PARTS_AT_ONCE
        elif self.plan.start.shuffle == "none":
            threads = 1  # One inflater, going straight on, inflates each byte once.
        groups = self._groups(source, first)
        loader = ThreadPoolExecutor(threads, "torchrecords-window")

        def load_next(_: object) -> _Held:
            numbers = next(groups, None)
            return _NOTHING if numbers is None else _load(source, numbers, loader)

        with closing(read_ahead(load_next, repeat(None), min(1, self.threads), 1)) as windows:
            try:
                yield from iter(windows.__next__, _NOTHING)
            finally:
                loader.shutdown(cancel_futures=True)

    def _groups(self, source: RecordSource, first: int) -> Iterator[Ints]:
        count, width = self.plan.count(self.rank, self.worker), self.plan.geometry.window
        while first < count:
            numbers = self.plan.window(self.rank, self.worker, first, min(first + width, count))
            first += len(numbers)
            # Windows are sized by the mean record. One of much larger records is read in pieces.
            sample = numbers[:: max(1, len(numbers) // _SIZE_SAMPLES)]
            pieces = round(source.sizes(sample).mean() * len(numbers) / self.window_bytes + 0.25)
            yield from np.array_split(numbers, min(len(numbers), max(1, pieces)))


def _load(source: RecordSource, numbers: Ints, loader: ThreadPoolExecutor) -> _Held:
    order = np.argsort(numbers)
    ordered = numbers[order]
    stride = max(1, int(_PART_BYTES / max(1, source.traits.record_bytes)))
    cuts = list(pairwise([*range(0, len(order), stride), len(order)]))
    table = np.empty((4, len(numbers)), np.int64)
    table[0] = numbers

    def read(part: int) -> Buffer:
        rows = slice(*cuts[part])
        records, places = source.read(ordered[rows]), order[rows]
        table[1, places], table[2, places], table[3, places] = part, records.starts, records.sizes
        return records.buffer

    return _Held(list(loader.map(read, range(len(cuts)))), table)
