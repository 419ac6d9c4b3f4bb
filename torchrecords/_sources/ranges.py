"""Some stretches of a RecordSource as a sequence of their own."""

import numpy as np

from .._formats.records import Place, Records
from .._kernels.arrays import Allocator, Ints, new_buffer, offsets_of
from .source import ReadCost, RecordSource


class RecordRanges(RecordSource):
    def __init__(self, source: RecordSource, ranges: list[range]) -> None:
        self._source = source
        self._firsts = offsets_of(np.array([len(stretch) for stretch in ranges], np.int64))
        self._shifts = np.array([stretch.start for stretch in ranges]) - self._firsts[:-1]

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def __repr__(self) -> str:
        return repr(self._source)

    @property
    def cost(self) -> ReadCost:
        return self._source.cost

    def identity(self) -> str:
        return f"{self._source.identity()} {self._firsts.tolist()} {self._shifts.tolist()}"

    def read(self, numbers: Ints, allocate: Allocator = new_buffer) -> Records:
        return self._source.read(self._outer(numbers), allocate)

    def sizes(self, numbers: Ints) -> Ints:
        return self._source.sizes(self._outer(numbers))

    def locate(self, number: int) -> Place:
        return self._source.locate(int(self._outer(np.array([number]))[0]))

    def _outer(self, numbers: Ints) -> Ints:
        shifts: Ints = self._shifts[np.searchsorted(self._firsts, numbers, "right") - 1]
        return numbers + shifts
