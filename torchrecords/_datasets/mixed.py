"""MixedDataset: several datasets drawn from by weight."""

import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._arguments import integer
from .._formats.records import Place
from .._kernels.arrays import Ints
from .._order.mixing import draw
from .._sources.source import ReadCost
from .base import RecordDataset, require_record_dataset

_Fetched = list[tuple[RecordDataset, Ints, Any]]  # Each source, its rows, and what it fetched.


class MixedDataset(RecordDataset):
    """A fixed sequence of `length` draws, each from a source chosen in proportion to `weights`.

    A source runs through one shuffled pass after another. `length` defaults to the sources' total.
    """

    __module__ = "torchrecords"

    def __init__(
        self,
        datasets: Sequence[RecordDataset],
        weights: Sequence[float],
        *,
        length: int | None = None,
        seed: int = 0,
    ) -> None:
        self._datasets, given = list(datasets), [float(weight) for weight in weights]
        for dataset in self._datasets:
            require_record_dataset(dataset)
        if len(given) != len(self._datasets):
            raise ValueError(f"Got {len(self._datasets)} datasets and {len(given)} weights.")
        if not all(0 <= weight < math.inf for weight in given) or not any(given):
            raise ValueError(f"weights must be finite, not negative and not all 0, got {given}.")
        self._weights = [weight / math.fsum(given) for weight in given]
        self._sizes = [len(dataset) for dataset in self._datasets]
        drawn = [(size, w) for size, w in zip(self._sizes, self._weights, strict=True) if w]
        if not all(size for size, _ in drawn):
            raise ValueError(f"An empty dataset needs weight 0; the lengths are {self._sizes}.")
        self._seed = integer("seed", seed, None)
        self._length = sum(self._sizes) if length is None else integer("length", length)
        covering = max(round(size / weight) for size, weight in drawn)
        if length is None and covering > self._length:
            warnings.warn(
                f"With its default length of {self._length:,}, this mixture never draws some "
                f"records, in any epoch. A length of about {covering:,} reaches them all.",
                stacklevel=2,
            )

    def __len__(self) -> int:
        return self._length

    def __repr__(self) -> str:
        pairs = zip(self._weights, self._datasets, strict=True)
        sources = ", ".join(f"{weight:.1%} {dataset!r}" for weight, dataset in pairs)
        return f"MixedDataset({self._length:,} draws: {sources})"

    @property
    def _cost(self) -> ReadCost:
        # Each source is read at random whatever the order of draws, so windows would not help.
        pairs = zip(self._weights, self._datasets, strict=True)
        return ReadCost(math.fsum(weight * dataset._cost.record_bytes for weight, dataset in pairs))

    def _identity(self) -> str:
        sources = [dataset._identity() for dataset in self._datasets]
        return f"{sources} {self._weights} {self._seed}"

    def _draw(self, numbers: Ints) -> Iterator[tuple[RecordDataset, Ints, Ints]]:
        for source, rows, records in draw(numbers, self._sizes, self._weights, self._seed):
            yield self._datasets[source], rows, records

    def _locate(self, number: int) -> Place:
        dataset, _, records = next(self._draw(np.array([number])))
        return dataset._locate(int(records[0]))

    def _fetch(self, numbers: Ints) -> _Fetched:
        return [(source, rows, source._fetch(drawn)) for source, rows, drawn in self._draw(numbers)]

    def _between(self, fetched: _Fetched, start: int, stop: int) -> _Fetched:
        parts = []
        for source, rows, part in fetched:
            first, last = np.searchsorted(rows, [start, stop]).tolist()
            if first < last:
                parts.append((source, rows[first:last] - start, source._between(part, first, last)))
        return parts

    def _samples(self, fetched: _Fetched, count: int) -> list[Any]:
        samples: list[Any] = [None] * count
        for source, rows, part in fetched:
            for row, sample in zip(rows.tolist(), source._samples(part, len(rows)), strict=True):
                samples[row] = sample
        return samples
