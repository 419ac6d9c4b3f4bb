"""What packs, buckets and spans are planned from: a size for each sample, known beforehand."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from .._kernels.arrays import Array, Ints
from .._kernels.crc import crc32c
from .._kernels.packing import MOST_RECORDS
from .._platform import usable_cores
from .._schemas.lookup import Query
from .protocol import View

_T = TypeVar("_T")

_MOST_THREADS = 8


class Sizes:
    """The length of one feature in each of a view's samples."""

    def __init__(self, view: View, names: Sequence[str], are_lengths: bool = True) -> None:
        self.names, self._count = list(names), len(view)
        self._lookups = view.columns([Query(n, are_lengths, to_cut=are_lengths) for n in names])

    def take(self, numbers: Ints) -> Ints:
        return self.combined([lookup.take(numbers) for lookup in self._lookups])

    def combined(self, columns: list[Array]) -> Ints:
        return np.asarray(columns[0], np.int64)

    def renew(self, numbers: Ints) -> None:
        for lookup in self._lookups:
            lookup.renew(numbers)

    def stored(self, number: int) -> dict[str, float]:
        """One sample's lengths or numbers, by name."""
        values = (lookup.take(np.array([number]))[0].item() for lookup in self._lookups)
        return dict(zip(self.names, values, strict=True))

    def scan(
        self, work: Callable[[int, Ints], _T], order: Callable[[Ints], Ints] | None = None
    ) -> tuple[list[_T], str]:
        """`work(first, sizes)` for each stretch of MOST_RECORDS, and a digest of all sizes.

        `order` gives the sample at each position, if that is not the position itself.
        """

        def one(first: int) -> tuple[_T, int]:
            stop = min(first + MOST_RECORDS, self._count)
            if order:
                sizes = self.take(order(np.arange(first, stop)))
            else:
                sizes = self.combined([lookup.between(first, stop) for lookup in self._lookups])
            return work(first, sizes), crc32c(sizes.astype("<u4").ravel())

        pool = ThreadPoolExecutor(min(_MOST_THREADS, usable_cores()), "torchrecords-plan")
        try:
            done = list(pool.map(one, range(0, self._count, MOST_RECORDS)))
        except BaseException:
            pool.shutdown(wait=False)  # Ctrl-C does not wait for a stretch to be planned.
            raise
        pool.shutdown()
        digest = crc32c(np.array([crc for _, crc in done], "<u4"))
        return [result for result, _ in done], f"{digest:08x}"


class EachLength(Sizes):
    """A row for each sample, with the length of each feature."""

    def combined(self, columns: list[Array]) -> Ints:
        return np.stack(columns, axis=1, dtype=np.int64, casting="unsafe")


class Longest(Sizes):
    """The length of each sample's longest feature."""

    def combined(self, columns: list[Array]) -> Ints:
        longest: Ints = np.maximum.reduce(columns, dtype=np.int64)
        return longest


class Numbers(Sizes):
    """A stored number, such as a duration, rounded up to a unit that divides `budget` finely."""

    def __init__(self, view: View, name: str, budget: float) -> None:
        super().__init__(view, [name], are_lengths=False)
        self._scale = 2.0 ** (31 - math.frexp(budget)[1])  # A power of two rounds nothing itself.
        self.capacity = int(budget * self._scale)

    def combined(self, columns: list[Array]) -> Ints:
        """What is negative or not a number counts as too large."""
        units = np.ceil(np.asarray(columns[0], np.float64) * self._scale)
        fits = (units >= 0) & (units <= self.capacity)
        return np.where(fits, units, self.capacity + 1).astype(np.int64)
